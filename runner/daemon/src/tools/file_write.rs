//! `file_write`: replacing or extending a file without harm to what it held.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use gangway_protocol::text;
use gangway_protocol::tools::file_read::LineEnding;
use gangway_protocol::tools::file_write::{FileWrite, FileWriteDetails, WriteOutcome};

use super::{Failure, Report, Run, blocking, editing};
use crate::context::Context;
use crate::diff;
use crate::encoding::{BYTE_ORDER_MARK, TextEncoding, line_ending_name};
use crate::file::{self, Content, Saved, name};

const MAX_CONTENT_BYTES: usize = 50_000_000;

impl Run for FileWrite {
    async fn run(self, context: &Context) -> Result<Report<FileWriteDetails>, Failure> {
        let written = context.resolve(&self.file_path);
        let (machine, conversation) = (context.machine.clone(), context.conversation().map(str::to_owned));
        let must_have_read = context.read_before_overwrite();
        editing::exclusively(context, move |_| {
            let (path, conversation) = (name::locate(&written), conversation.as_deref());
            let may_replace = !must_have_read || machine.files_seen.contains(conversation, &path);
            let change =
                write(&self, &path, may_replace).map_err(|error| Failure::of_file("write", &path, &error))?;
            // To add to a file is not to know what it holds.
            if !self.append || change.outcome == WriteOutcome::Created {
                machine.files_seen.record(conversation, &path);
            }
            Ok(change.report(&path))
        })
        .await
    }

    async fn diff(self, context: &Context) -> Result<String, Failure> {
        let written = context.resolve(&self.file_path);
        blocking(move || {
            let path = name::locate(&written);
            let old = old_text(&path).map_err(|error| Failure::of_file("read", &path, &error))?;
            let kept = old.as_deref().filter(|_| self.append).unwrap_or_default();
            let new = format!("{kept}{}", self.content);
            diff::unified(&path, old.as_deref(), Some(&new))
                .map_err(|error| Failure::of_file("compare", &path, &error))
        })
        .await
    }
}

fn old_text(path: &Path) -> io::Result<Option<String>> {
    let old = match Content::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    Ok(Some(match TextEncoding::detect(&old)? {
        Some(encoding) => encoding.decode(&old.read_all(MAX_CONTENT_BYTES as u64)?).0.into_owned(),
        None => format!("({} of binary data)\n", text::size(old.size())),
    }))
}

struct Change {
    outcome: WriteOutcome,
    bytes_written: u64,
    size: u64,
    encoding: TextEncoding,
    /// What the writer may not expect.
    remarks: Vec<String>,
}

fn write(call: &FileWrite, path: &Path, may_replace: bool) -> io::Result<Change> {
    check(call)?;
    let old = match Content::open(path) {
        Ok(old) => old,
        // Some files under /proc and /sys can be written but not read.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !call.append => Vec::new().into(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return save(path, &call.content, TextEncoding::PLAIN, Vec::new());
        }
        Err(error) => return Err(error),
    };
    if call.append {
        append(path, &old, &call.content)
    } else if may_replace {
        replace(path, &old, &call.content)
    } else {
        Err(io::Error::other(
            "this conversation has not read it, and `read_before_overwrite` is on. Call `file_read` on it first",
        ))
    }
}

fn check(call: &FileWrite) -> io::Result<()> {
    let reason = if call.file_path.ends_with('/') {
        "`file_path` ends in a slash. Name a file, and its folders are made".to_owned()
    } else if call.content.len() > MAX_CONTENT_BYTES {
        format!(
            "`content` is over {}. Write it in parts, with `append`",
            text::size(MAX_CONTENT_BYTES as u64)
        )
    } else {
        return editing::refuse_cut_text("`content`", &call.content);
    };
    Err(io::Error::other(reason))
}

/// Keeps the encoding, since whatever reads the file expects it. Line endings are as given, so they can be mended.
fn replace(path: &Path, old: &Content, text: &str) -> io::Result<Change> {
    let Some(encoding) = TextEncoding::detect(old)? else {
        return save(path, text, TextEncoding::PLAIN, vec!["It was a binary file before.".to_owned()]);
    };
    if text.contains(char::REPLACEMENT_CHARACTER) && encoding.decode(&old.read(0, MAX_CONTENT_BYTES)?).1 {
        return Err(io::Error::other(format!(
            "it has bytes that are not valid {}, and the \u{fffd} in `content` would destroy them. Change it in \
             `terminal`, or write the characters that were meant",
            encoding.charset.name()
        )));
    }
    let mut remarks = Vec::new();
    if let Some(ending @ (LineEnding::Crlf | LineEnding::Cr)) = encoding.line_ending(old)?
        && has_only_lf(text)
    {
        remarks.push(format!("Its lines ended in {}, and now end in LF as given.", line_ending_name(ending)));
    }
    if let Err(lacking) = encoding.encode(text) {
        remarks.push(format!("It was {encoding}, which has no `{lacking}`, so it is now UTF-8."));
        return save(path, text, TextEncoding::PLAIN, remarks);
    }
    save(path, text, encoding, remarks)
}

fn save(path: &Path, text: &str, encoding: TextEncoding, remarks: Vec<String>) -> io::Result<Change> {
    let mut bytes = encode(text, encoding)?;
    if encoding.bom {
        bytes = [encoding.mark(), bytes].concat().into();
    }
    let size = bytes.len() as u64;
    let (outcome, bytes_written) = match file::write_atomically(path, &bytes)? {
        Saved::Created => (WriteOutcome::Created, size),
        Saved::Replaced => (WriteOutcome::Replaced, size),
        Saved::Unchanged => (WriteOutcome::Unchanged, 0),
    };
    Ok(Change { outcome, bytes_written, size, encoding, remarks })
}

/// Follows the file's encoding and line endings, since a mixture serves nobody.
fn append(path: &Path, old: &Content, text: &str) -> io::Result<Change> {
    let encoding = TextEncoding::detect(old)?.ok_or_else(|| {
        io::Error::other("it is a binary file, which added text would damage. Use `terminal`")
    })?;
    let (mut text, mut remarks) = (Cow::from(text), Vec::new());
    if let Some(ending @ (LineEnding::Crlf | LineEnding::Cr)) = encoding.line_ending(old)?
        && has_only_lf(&text)
    {
        text = text.replace('\n', if ending == LineEnding::Cr { "\r" } else { "\r\n" }).into();
        remarks.push(format!("The new lines end in {}, as the others do.", line_ending_name(ending)));
    }
    if !text.is_empty() && !text.starts_with(['\r', '\n']) && ends_inside_a_line(old, encoding)? {
        remarks.push("The file had no final newline, so the text continues its last line.".to_owned());
    }
    let bytes = encode(&text, encoding)?;
    file::append(path, &bytes)?;
    let outcome = if bytes.is_empty() { WriteOutcome::Unchanged } else { WriteOutcome::Appended };
    let bytes_written = bytes.len() as u64;
    Ok(Change { outcome, bytes_written, size: old.size() + bytes_written, encoding, remarks })
}

fn has_only_lf(text: &str) -> bool {
    text.contains('\n') && !text.contains('\r')
}

fn ends_inside_a_line(content: &Content, encoding: TextEncoding) -> io::Result<bool> {
    let unit = encoding.unit_bytes();
    let last = content.read(content.size().saturating_sub(unit as u64), unit)?;
    Ok(content.size() > encoding.mark().len() as u64 && !encoding.decode(&last).0.ends_with(['\r', '\n']))
}

/// Leaves out a leading mark where the file has one of its own.
fn encode(text: &str, encoding: TextEncoding) -> io::Result<Cow<'_, [u8]>> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).filter(|_| encoding.bom).unwrap_or(text);
    encoding.encode_for_file(text)
}

impl Change {
    fn report(self, path: &Path) -> Report<FileWriteDetails> {
        let Self { outcome, bytes_written, size, encoding, mut remarks } = self;
        let (path, written, whole) = (name::show(path), text::size(bytes_written), text::size(size));
        if encoding != TextEncoding::PLAIN {
            remarks.insert(0, format!("It is still in {encoding}."));
        }
        let summary = match outcome {
            WriteOutcome::Created => format!("Created {path} ({whole})."),
            WriteOutcome::Replaced => format!("Replaced {path} ({whole})."),
            WriteOutcome::Appended => format!("Appended {written} to {path} (now {whole})."),
            WriteOutcome::Unchanged => format!("Left {path} unchanged: it has this content already."),
        };
        remarks.insert(0, summary);
        let details =
            FileWriteDetails { path, outcome, bytes_written, size, encoding: encoding.charset.name() };
        Report::new(remarks.join(" "), details)
    }
}
