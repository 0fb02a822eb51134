use gangway_protocol::tools::web_screenshot::{WebScreenshot, WebScreenshotDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for WebScreenshot {
    async fn run(self, _context: &Context) -> Result<Report<WebScreenshotDetails>, Failure> {
        Err(Failure("`web_screenshot` is not built yet.".to_owned()))
    }
}
