use gangway_protocol::tools::file_list::{FileList, FileListDetails};

use super::{Failure, Report, Run};
use crate::context::Context;

impl Run for FileList {
    async fn run(self, _context: &Context) -> Result<Report<FileListDetails>, Failure> {
        Err(Failure("`file_list` is not built yet.".to_owned()))
    }
}
