//! `file_read`: telling what a file is, and showing it in the way that suits that.

mod excerpt;
mod lines;
mod notebook;
pub mod pdf;

use std::io;
use std::path::Path;

use gangway_protocol::frames::FileErrorKind;
use gangway_protocol::text;
use gangway_protocol::tools::file_read::{FileKind, FileRead, FileReadDetails, LineEnding};

use self::excerpt::{Excerpt, Numbered};
use self::lines::Text;
use self::notebook::Notebook;
use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::encoding::{self, PDF_START, SAMPLE_BYTES, TextEncoding};
use crate::file::{self, Content, name};
use crate::picture::{self, Picture};

type Reading = Report<FileReadDetails>;

impl Run for FileRead {
    async fn run(self, context: &Context) -> Result<Reading, Failure> {
        let written = context.resolve(&self.file_path);
        let path = blocking(move || name::locate(&written)).await;
        let reading = read(self, &path, context).await.map_err(|error| failure(&path, &error))?;
        context.machine.files_seen.record(context.conversation(), &path);
        Ok(reading)
    }
}

enum Format {
    Text(Text),
    Notebook(Notebook),
    /// Named as one, and shown as text so that it can be mended.
    BrokenNotebook(Text, io::Error),
    Pdf,
    Picture(Picture, Option<&'static str>),
    Binary(Option<&'static str>),
}

async fn read(call: FileRead, path: &Path, context: &Context) -> io::Result<Reading> {
    let owned_path = path.to_owned();
    let (size, format) = blocking(move || identify(&owned_path)).await?;
    if call.pages.as_ref().is_some_and(|pages| !pages.is_empty()) && !matches!(format, Format::Pdf) {
        context.note("`pages` was ignored, since this is not a PDF.".to_owned());
    }
    let mut reading = match format {
        Format::Text(text) => read_text(text, call, context).await?,
        Format::BrokenNotebook(text, error) => {
            context.note(format!("Shown as text, since it cannot be read as a notebook: {error}."));
            read_text(text, call, context).await?
        }
        Format::Notebook(notebook) => notebook.read(call, context).await?,
        Format::Pdf => pdf::read(path, call, context).await?,
        Format::Picture(picture, media_type) => show_picture(picture, media_type, size),
        Format::Binary(media_type) => describe_binary(media_type, size),
    };
    (reading.details.path, reading.details.size) = (name::show(path), size);
    Ok(reading)
}

/// Goes by content, since names lie. Only a notebook, which is also text, needs its extension.
fn identify(path: &Path) -> io::Result<(u64, Format)> {
    let content = Content::open(path)?;
    let (size, start) = (content.size(), content.read(0, SAMPLE_BYTES)?);
    let media_type = encoding::binary_type(&start).map(|found| found.mime_type());
    let format = match TextEncoding::detect(&content)? {
        None if start.starts_with(PDF_START) => Format::Pdf,
        None if picture::is_picture(&start) => {
            let picture = picture::for_model(&content.read_all(picture::MAX_FILE_BYTES)?);
            Format::Picture(picture.map_err(io::Error::other)?, media_type)
        }
        None => Format::Binary(media_type),
        Some(encoding) => {
            let text = Text { line_ending: encoding.line_ending(&content)?, content, encoding };
            let is_notebook =
                path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"));
            match is_notebook.then(|| Notebook::parse(&text)) {
                Some(Ok(notebook)) => Format::Notebook(notebook),
                Some(Err(error)) => Format::BrokenNotebook(text, error),
                None => Format::Text(text),
            }
        }
    };
    Ok((size, format))
}

async fn read_text(text: Text, call: FileRead, context: &Context) -> io::Result<Reading> {
    if text.encoding != TextEncoding::PLAIN {
        context.note(format!("Read as {}.", text.encoding));
    }
    if let Some(ending @ (LineEnding::Crlf | LineEnding::Cr)) = text.line_ending {
        context.note(format!("Lines end in {}.", encoding::line_ending_name(ending)));
    }
    let budget = context.budget();
    blocking(move || {
        let layout = Numbered { size: text.content.size(), total_lines: text.count_lines()? };
        let details = FileReadDetails {
            encoding: Some(text.encoding.charset.name()),
            bom: text.encoding.bom,
            line_ending: text.line_ending,
            total_lines: layout.total_lines,
            ..FileReadDetails::default()
        };
        if text.is_empty() {
            let details = FileReadDetails { text: Some(String::new()), ..details };
            return Ok(Report::new("The file is empty.".to_owned(), details));
        }
        Ok(report(Excerpt::take(&text, &layout, &call, budget)?, details))
    })
    .await
}

fn report(excerpt: Excerpt, details: FileReadDetails) -> Reading {
    let details = FileReadDetails { text: Some(excerpt.text), next: excerpt.next, ..details };
    // Without a number, a blank line leaves nothing to see.
    let content = if excerpt.content.is_empty() { "(a blank line)".to_owned() } else { excerpt.content };
    Report { truncated: excerpt.is_cut, ..Report::new(content, details) }
}

fn show_picture(picture: Picture, media_type: Option<&'static str>, size: u64) -> Reading {
    let Picture { image, width, height, shown_width, shown_height } = picture;
    let mut content = format!("An image of {width}×{height} px ({})", text::size(size));
    if (shown_width, shown_height) != (width, height) {
        content += &format!(", shown at {shown_width}×{shown_height}");
    }
    let (kind, width, height) = (FileKind::Image, Some(width), Some(height));
    let details = FileReadDetails { kind, media_type, width, height, ..FileReadDetails::default() };
    Report { images: vec![image], ..Report::new(content + ".", details) }
}

fn describe_binary(media_type: Option<&'static str>, size: u64) -> Reading {
    let content = format!(
        "A binary file ({}, {}), which cannot be shown. Examine or convert it in `terminal`, starting with `file`.",
        media_type.unwrap_or("of unknown type"),
        text::size(size)
    );
    Report::new(content, FileReadDetails { kind: FileKind::Binary, media_type, ..FileReadDetails::default() })
}

fn failure(path: &Path, error: &io::Error) -> Failure {
    let explained = file::explain("read", path, error);
    let remedy = match explained.kind {
        FileErrorKind::NotFound => " `file_list` shows what a folder holds.",
        FileErrorKind::NotAFile if error.kind() == io::ErrorKind::IsADirectory => " Use `file_list`.",
        FileErrorKind::TooLarge => " Make a smaller copy in `terminal`.",
        _ if error.kind() == io::ErrorKind::Unsupported => " Use `terminal`, which has a timeout.",
        _ => "",
    };
    Failure(explained.message + remedy)
}
