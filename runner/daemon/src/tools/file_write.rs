use gangway_protocol::tools::file_write::{FileWrite, FileWriteDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for FileWrite {
    async fn run(self, _context: &Context) -> Result<Report<FileWriteDetails>, Failure> {
        Err(Failure("`file_write` is not built yet.".to_owned()))
    }
}
