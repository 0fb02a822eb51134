use gangway_protocol::tools::web_click_extract::{WebClickExtract, WebClickExtractDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for WebClickExtract {
    async fn run(self, _context: &Context) -> Result<Report<WebClickExtractDetails>, Failure> {
        Err(Failure("`web_click_extract` is not built yet.".to_owned()))
    }
}
