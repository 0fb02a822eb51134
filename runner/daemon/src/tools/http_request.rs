use gangway_protocol::tools::http_request::{HttpRequest, HttpRequestDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for HttpRequest {
    async fn run(self, _context: &Context) -> Result<Report<HttpRequestDetails>, Failure> {
        Err(Failure("`http_request` is not built yet.".to_owned()))
    }
}
