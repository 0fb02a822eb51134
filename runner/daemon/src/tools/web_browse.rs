use gangway_protocol::tools::web_browse::{WebBrowse, WebBrowseDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for WebBrowse {
    async fn run(self, _context: &Context) -> Result<Report<WebBrowseDetails>, Failure> {
        Err(Failure("`web_browse` is not built yet.".to_owned()))
    }
}
