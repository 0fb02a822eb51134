use gangway_browser::Patience;
use gangway_protocol::portion::{self, Portion};
use gangway_protocol::tools::web_snapshot::{WebSnapshot, WebSnapshotDetails};

use super::web_page::{self, CallTab};
use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for WebSnapshot {
    async fn run(self, context: &Context) -> Result<Report<WebSnapshotDetails>, Failure> {
        let address = web_page::given(&self.url).map(|url| web_page::address(url, context)).transpose()?;
        let mut tab = CallTab::take(context).await?;
        match &address {
            Some(address) => tab.open_page(address, Patience::FULL).await?,
            None => tab.require_page()?,
        }
        let outline = tab.outline().await?;
        let visit = tab.finish().await?;
        if outline.is_cut {
            context.note("The page is too large to outline whole. Selectors reach the rest.".to_owned());
        }

        let heading = web_page::heading(&visit) + "\n";
        let (whole, room) = (outline.text.trim_end(), context.budget().saturating_sub(heading.len()));
        let portion =
            Portion::take(portion::split(whole, self.offset).1, self.offset, portion::count(whole), room);
        let shown = if whole.is_empty() {
            "The page shows nothing.".to_owned()
        } else {
            portion.with_notice(" and no `url`")
        };
        let details =
            WebSnapshotDetails { visit, text: portion.text.to_owned(), next_offset: portion.next_offset };
        Ok(Report {
            truncated: outline.is_cut || portion.next_offset.is_some(),
            ..Report::new(heading + &shown, details)
        })
    }
}
