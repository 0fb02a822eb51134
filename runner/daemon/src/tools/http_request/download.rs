//! Saving a binary body under a name of its own.

use std::fs;
use std::io;
use std::path::PathBuf;

use gangway_browser::downloads_folder;
use gangway_protocol::frames::FileError;
use gangway_protocol::text;
use gangway_protocol::tools::http_request::Incomplete;
use percent_encoding::percent_decode_str;
use url::Url;

use super::charset::parameter;
use super::{Body, Headers, header};
use crate::{encoding, file};

/// Well within a file system's 255, with a number and an ending.
const MAX_NAME_BYTES: usize = 150;

/// Saves a body, and says what it is and where it went. This blocks.
pub fn describe(body: &Body, url: &Url, headers: &Headers) -> (String, Option<String>) {
    let kind = encoding::binary_type(&body.bytes).map_or("of unknown type", |found| found.mime_type());
    let what = format!("The body is binary ({kind}, {})", text::size(body.bytes.len() as u64));
    match save(&body.bytes, url, header(headers, "content-disposition"), body.incomplete)
        .map(file::name::show)
    {
        Ok(path) => (format!("{what}, and was saved as {path}"), Some(path)),
        Err(error) => (format!("{what}, and was not saved. {error}"), None),
    }
}

/// Never replaces a file.
fn save(
    body: &[u8],
    url: &Url,
    disposition: &str,
    incomplete: Option<Incomplete>,
) -> Result<PathBuf, FileError> {
    let mut name = suggested_name(url, disposition);
    if !name.contains('.') {
        name.extend([".", encoding::binary_type(body).map_or("bin", |found| found.extension())]);
    }
    name.extend(incomplete.map(|_| ".partial"));
    create(&name, body).map_err(|error| file::explain("write in", &downloads_folder::path(), &error))
}

fn create(name: &str, body: &[u8]) -> io::Result<PathBuf> {
    let path = downloads_folder::claim_name(name)?;
    fs::write(&path, body).inspect_err(|_| drop(fs::remove_file(&path)))?;
    Ok(path)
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
