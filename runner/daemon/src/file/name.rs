//! File names as text. A name is any bytes, and a model can only write back what it was shown.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// How many of a folder's names are compared with one that is not there as written.
const MAX_COMPARED_NAMES: usize = 100_000;

/// A path on one line, with escapes such as `\n` and `\xe9` for what text cannot hold.
pub fn show(path: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for chunk in path.as_ref().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        shown += &chunk.invalid().escape_ascii().to_string();
    }
    shown
}

/// The path that a written one means. A name that is not there as written stands for the one name in its folder
/// that looks the same when shown: macOS, for one, stores accents apart from their letters.
pub fn locate(written: &Path) -> PathBuf {
    let is_there = |path: &Path| path.symlink_metadata().is_ok();
    if is_there(written) || written.as_os_str().len() > super::MAX_QUOTED_PATH_BYTES {
        return written.to_owned();
    }
    written.iter().fold(PathBuf::new(), |folder, name| {
        let as_written = folder.join(name);
        if is_there(&as_written) {
            return as_written;
        }
        look_alike(&folder, name).map_or(as_written, |name| folder.join(name))
    })
}

fn look_alike(folder: &Path, written: &OsStr) -> Option<OsString> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && *byte != b'\\';
    if written.as_bytes().iter().all(is_plain) {
        return None;
    }
    let wanted = appearance(written);
    let names = fs::read_dir(folder).ok()?.take(MAX_COMPARED_NAMES).flatten().map(|entry| entry.file_name());
    let mut alike = names.filter(|name| appearance(name) == wanted);
    alike.next().filter(|_| alike.next().is_none())
}

fn appearance(name: &OsStr) -> String {
    show(name).nfc().map(|character| if character.is_whitespace() { ' ' } else { character }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_by_how_it_looks() {
        let folder = tempfile::tempdir().unwrap();
        for (stored, written) in [
            (&b"caf\xe9"[..], r"caf\xe9"),
            (b"two\nlines", r"two\nlines"),
            ("re\u{301}sume\u{301}".as_bytes(), "résumé"),
            ("9.41\u{202f}AM".as_bytes(), "9.41 AM"),
        ] {
            let stored = folder.path().join(OsStr::from_bytes(stored));
            fs::create_dir(&stored).unwrap();
            assert_eq!(locate(&folder.path().join(written).join("new é")), stored.join("new é"));
        }
        let literal = folder.path().join(r"two\nlines");
        fs::create_dir(&literal).unwrap();
        assert_eq!(locate(&literal), literal);
    }
}
