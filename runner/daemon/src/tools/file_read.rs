use gangway_protocol::tools::file_read::{FileRead, FileReadDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for FileRead {
    async fn run(self, _context: &Context) -> Result<Report<FileReadDetails>, Failure> {
        Err(Failure("`file_read` is not built yet.".to_owned()))
    }
}
