//! Showing how a file's text changes.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;

use crate::file::name;

/// After this long the comparison settles for a diff that is right, but longer than it need be.
const PATIENCE: Duration = Duration::from_secs(2);

/// A unified diff, which is empty if nothing changes. `None` stands for a file that does not exist. This blocks.
pub fn unified(path: &Path, old: Option<&str>, new: Option<&str>) -> String {
    let label = |text: Option<&str>| text.map_or_else(|| "/dev/null".to_owned(), |_| name::show(path));
    TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(old.unwrap_or_default(), new.unwrap_or_default())
        .unified_diff()
        .header(&label(old), &label(new))
        .to_string()
}
