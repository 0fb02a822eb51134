//! Saving a binary body under a name of its own.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use gangway_protocol::frames::FileError;
use gangway_protocol::text;
use gangway_protocol::tools::http_request::Incomplete;
use percent_encoding::percent_decode_str;
use url::Url;

use super::charset::parameter;
use crate::{encoding, file};

const FOLDER: &str = "/root/downloads";

/// Well within a file system's 255, with a number and an ending.
const MAX_NAME_BYTES: usize = 150;

const MAX_NAMESAKES: usize = 10_000;

/// Never replaces a file. This blocks.
pub fn save(
    body: &[u8],
    url: &Url,
    disposition: &str,
    incomplete: Option<Incomplete>,
) -> Result<PathBuf, FileError> {
    let name = suggested_name(url, disposition);
    let (stem, extension) = match name.split_once('.') {
        Some(parts) => parts,
        None => (&*name, encoding::binary_type(body).map_or("bin", |found| found.extension())),
    };
    let ending = format!(".{extension}{}", if incomplete.is_some() { ".partial" } else { "" });
    create(stem, &ending, body).map_err(|error| file::explain("write in", Path::new(FOLDER), &error))
}

fn create(stem: &str, ending: &str, body: &[u8]) -> io::Result<PathBuf> {
    fs::create_dir_all(FOLDER)?;
    for number in 1..=MAX_NAMESAKES {
        let number = if number == 1 { String::new() } else { format!("-{number}") };
        let path = Path::new(FOLDER).join(format!("{stem}{number}{ending}"));
        match fs::File::create_new(&path) {
            Ok(mut file) => {
                file.write_all(body).inspect_err(|_| drop(fs::remove_file(&path)))?;
                return Ok(path);
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other(format!("it has {MAX_NAMESAKES} files of this name, so delete some")))
}

/// The server chooses it, so it is cut down to one visible name that a shell takes without quotes.
fn suggested_name(url: &Url, disposition: &str) -> String {
    let extended = parameter(disposition, "filename*").and_then(|value| value.rsplit('\'').next());
    let suggested = extended.or_else(|| parameter(disposition, "filename")).unwrap_or(url.path());
    let decoded = percent_decode_str(suggested).decode_utf8_lossy();
    let last = decoded.rsplit(['/', '\\']).next().unwrap_or_default();
    let safe = last.replace(|character: char| !character.is_alphanumeric() && !".-".contains(character), "_");
    let name = text::tail(&safe, MAX_NAME_BYTES).trim_matches(['.', '-']);
    if name.is_empty() { "download" } else { name }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_name_is_one_harmless_name() {
        for (path, disposition, name) in [
            ("/a/My%20Report.pdf?x=1", "", "My_Report.pdf"),
            ("/", "inline", "download"),
            ("/get", "attachment; filename=\"../../.bashrc\"", "bashrc"),
            ("/get", "attachment; filename=x.zip; filename*=UTF-8''caf%C3%A9.zip", "café.zip"),
            ("/get", "attachment; filename=..", "download"),
        ] {
            let url = Url::parse(&format!("http://site.test{path}")).unwrap();
            assert_eq!(suggested_name(&url, disposition), name);
        }
    }
}
