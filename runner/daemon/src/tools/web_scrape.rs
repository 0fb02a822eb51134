use gangway_protocol::tools::web_scrape::{WebScrape, WebScrapeDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for WebScrape {
    async fn run(self, _context: &Context) -> Result<Report<WebScrapeDetails>, Failure> {
        Err(Failure("`web_scrape` is not built yet.".to_owned()))
    }
}
