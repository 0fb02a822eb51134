//! `send_file`: setting a copy aside for the user, since a model often deletes a file right after it sends it.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use gangway_protocol::tools::send_file::{SendFile, SentFile};
use gangway_protocol::{HOME, text};

use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::file::{self, name};

/// Below the home folder, so that copies outlast a reset and are backed up.
const FOLDER: &str = ".gangway/sent";

const MAX_AGE: Duration = Duration::from_hours(7 * 24);

impl Run for SendFile {
    async fn run(self, context: &Context) -> Result<Report<SentFile>, Failure> {
        let (written, id) = (context.resolve(&self.file_path), context.id().clone());
        let caption = self.caption.map(|caption| text::preview(caption.trim(), SentFile::MAX_CAPTION_BYTES));
        blocking(move || {
            let (path, copies) = (name::locate(&written), Path::new(HOME).join(FOLDER));
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            remove_old(&copies);
            let copy = copies.join(id.as_str()).join(&name);
            let size = set_aside(&path, &copy).map_err(|error| Failure::of_file("send", &path, &error))?;
            let content = format!("Sent {} ({}) to the user.", name::show(&path), text::size(size));
            let caption = caption.filter(|caption| !caption.is_empty());
            Ok(Report::new(content, SentFile { name, path: name::show(copy), size, caption }))
        })
        .await
    }
}

fn set_aside(path: &Path, copy: &Path) -> io::Result<u64> {
    let original = file::open(path)?;
    if original.metadata()?.len() > SentFile::MAX_BYTES {
        return Err(file::too_large(SentFile::MAX_BYTES));
    }
    fs::create_dir_all(copy.with_file_name(""))?;
    let copying = io::copy(&mut original.take(SentFile::MAX_BYTES), &mut fs::File::create(copy)?);
    copying.inspect_err(|_| drop(fs::remove_file(copy)))
}

fn remove_old(copies: &Path) {
    for entry in fs::read_dir(copies).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().map(|made| made.elapsed());
        if age.is_some_and(|age| age.is_ok_and(|age| age > MAX_AGE)) {
            // What stays is tried again at the next call.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
