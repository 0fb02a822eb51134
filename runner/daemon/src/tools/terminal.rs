use gangway_protocol::tools::terminal::{Terminal, TerminalDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for Terminal {
    async fn run(self, _context: &Context) -> Result<Report<TerminalDetails>, Failure> {
        Err(Failure("`terminal` is not built yet.".to_owned()))
    }
}
