//! How many lines each file gains and loses.

use gangway_protocol::text::counted;
use gangway_protocol::tools::git::LineCounts;

use super::repository::{Invocation, fields};
use crate::tools::Failure;

/// No program that a configuration names makes or converts a diff, and none runs in a submodule.
pub const OWN_DIFF: [&str; 6] = [
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--find-renames",
    "--submodule=short",
    "--ignore-submodules=dirty",
];

pub const OPTIONS: [&str; 2] = ["--numstat", "-z"];

/// Runs git, which has been given [`OPTIONS`].
pub async fn read(git: Invocation<'_>) -> Result<Vec<LineCounts>, Failure> {
    let output = git.output().await?;
    let (mut fields, mut files) = (fields(&output), Vec::new());
    while let Some(record) = fields.next() {
        // The tabs between the columns have been escaped, like those in a name.
        let [added, removed, path] = record.splitn(3, r"\t").collect::<Vec<_>>()[..] else { continue };
        let (from, path) = match path {
            "" => (fields.next(), fields.next().unwrap_or_default()),
            _ => (None, path.to_owned()),
        };
        files.push(LineCounts { path, from, added: added.parse().ok(), removed: removed.parse().ok() });
    }
    Ok(files)
}

pub fn describe(files: &[LineCounts]) -> String {
    let [added, removed] = files.iter().fold([0, 0], |[added, removed], file| {
        [added + file.added.unwrap_or(0), removed + file.removed.unwrap_or(0)]
    });
    let line = |file: &LineCounts| match file.added.zip(file.removed) {
        Some((added, removed)) => format!("\n  +{added} -{removed} {}", renamed(&file.from, &file.path)),
        None => format!("\n  binary {}", renamed(&file.from, &file.path)),
    };
    format!(
        "{}, +{added} -{removed}:{}",
        counted(files.len(), "file"),
        files.iter().map(line).collect::<String>()
    )
}

pub fn renamed(from: &Option<String>, path: &str) -> String {
    from.as_ref().map_or_else(|| path.to_owned(), |from| format!("{from} -> {path}"))
}
