use std::time::Duration;

use gangway_browser::{Opened, Patience, Reading};
use gangway_protocol::text;
use gangway_protocol::tools::web_browse::{WebBrowse, WebBrowseDetails};
use gangway_protocol::tools::web_page::Visit;

use super::web_page::{self, CallTab, Passage};
use super::{Failure, Report, Run};
use crate::context::Context;

const WAIT_FOR_PATIENCE: Duration = Duration::from_secs(15);

impl Run for WebBrowse {
    async fn run(self, context: &Context) -> Result<Report<WebBrowseDetails>, Failure> {
        let address = web_page::address(&self.url, context)?;
        let wait_for = web_page::optional_selector(&self.wait_for)?;
        let mut tab = CallTab::take(context).await?;
        if tab.open(&address).await? == Opened::Download {
            return Ok(download_report(tab.download_visit(&address)));
        }
        let mut is_awaited_missing = false;
        if let Some(selector) = &wait_for
            && !tab.wait_for(selector, WAIT_FOR_PATIENCE).await?
        {
            is_awaited_missing = true;
            let seconds = WAIT_FOR_PATIENCE.as_secs();
            context.note(format!(
                "Nothing matched `{selector}` within {seconds} s. This is the page without it."
            ));
        }
        tab.settle(if wait_for.is_some() { Patience::BRIEF } else { Patience::FULL }).await?;
        let reading = tab.read().await?;
        let mut visit = tab.finish().await?;
        visit.settled &= !is_awaited_missing;

        let page = Passage::of_page(&reading);
        let mut content = format!("{}\n{}", web_page::heading(&visit), page.text);
        let mut truncated = page.is_cut;
        let mut details = WebBrowseDetails { visit, text: page.for_details(), links: Vec::new() };
        if self.extract_links {
            content += &list_links(&reading);
            truncated |= reading.has_more_links;
            details.links = reading.links;
        }
        Ok(Report { truncated, ..Report::new(content, details) })
    }
}

/// The tab's notes say where the file is, or what became of it.
fn download_report(visit: Visit) -> Report<WebBrowseDetails> {
    let content = format!("{}\nThis is a download rather than a page.", web_page::heading(&visit));
    let is_error = visit.downloads.is_empty();
    Report {
        is_error,
        ..Report::new(content, WebBrowseDetails { visit, text: String::new(), links: Vec::new() })
    }
}

fn list_links(reading: &Reading) -> String {
    if reading.links.is_empty() {
        return "\n\nThe page has no links.".to_owned();
    }
    let mut list = "\n\nLinks:".to_owned();
    list.extend(reading.links.iter().map(|link| format!("\n- [{}]({})", link.text, link.url)));
    if reading.has_more_links {
        list += &format!("\n{}", text::cut_notice("there are more links; `web_scrape` can pick some"));
    }
    list
}
