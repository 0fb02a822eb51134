use gangway_browser::{Patience, Selector};
use gangway_protocol::tools::web_scrape::{WebScrape, WebScrapeDetails};

use super::web_page::{self, CallTab, Passage};
use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for WebScrape {
    async fn run(self, context: &Context) -> Result<Report<WebScrapeDetails>, Failure> {
        let address = web_page::address(&self.url, context)?;
        let selector = Selector::parse(&self.selector)?;
        let attribute = web_page::given(&self.attribute);
        let mut tab = CallTab::take(context).await?;
        tab.open_page(&address, Patience::FULL).await?;
        let matches = tab.matches(&selector, attribute).await?;
        let visit = tab.finish().await?;

        let found = Passage::of_matches(&matches, &selector, attribute);
        let content = format!("{}\n{}", web_page::heading(&visit), found.text);
        let details = WebScrapeDetails { visit, matches: matches.values };
        Ok(Report { truncated: found.is_cut, ..Report::new(content, details) })
    }
}
