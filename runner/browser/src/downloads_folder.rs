//! The folder that downloads go to, from a page or a plain request.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use gangway_protocol::HOME;

/// How many files may share a name, told apart by a number.
const MAX_NAMESAKES: u32 = 10_000;

pub fn path() -> PathBuf {
    Path::new(HOME).join("downloads")
}

/// Makes an empty file with this name, or with a number added if that is taken.
pub fn claim_name(name: &str) -> io::Result<PathBuf> {
    let folder = path();
    fs::create_dir_all(&folder)?;
    let namesakes = (2..=MAX_NAMESAKES).map(|number| numbered(name, number));
    for path in std::iter::once(name.to_owned()).chain(namesakes).map(|name| folder.join(name)) {
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|_| path),
        }
    }
    Err(io::Error::other(format!("there are {MAX_NAMESAKES} files of this name, so delete some")))
}

/// The number goes before all extensions, and after a version, which it would otherwise turn into another.
fn numbered(name: &str, number: u32) -> String {
    let mut dots = name.match_indices('.').map(|(at, _)| at);
    let start = dots.find(|at| !name.as_bytes().get(at + 1).is_some_and(u8::is_ascii_digit));
    let (stem, extensions) = name.split_at(start.or(name.rfind('.')).unwrap_or(name.len()));
    format!("{stem}-{number}{extensions}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_leaves_version_and_extensions_whole() {
        let names = ["notes", "a.7z", "tool-1.2.3.tar.gz"].map(|name| numbered(name, 2));
        assert_eq!(names, ["notes-2", "a-2.7z", "tool-1.2.3-2.tar.gz"]);
    }
}
