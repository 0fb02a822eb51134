//! Making a result of what an MCP server or a service returns.

use bytes::Bytes;
use futures::StreamExt;
use gangway_protocol::{HOME, SPILL_FOLDER, text};
use serde_json::{Value, json};

use crate::message::{CallId, ToolResult};
use crate::sandbox::SandboxError;
use crate::secrets::Redactor;
use crate::tools::Scope;

const MAX_FILES: usize = 8;

/// Every record of the call holds its details.
const MAX_STRUCTURED_BYTES: usize = 200_000;

const MAX_TYPE_BYTES: usize = 100;
/// Linux takes 255.
const MAX_NAME_BYTES: usize = 200;

pub struct Reply {
    pub parts: Vec<Part>,
    pub structured: Option<Value>,
    pub is_error: bool,
}

pub enum Part {
    Text(String),
    Binary {
        media_type: String,
        bytes: Bytes,
    },
    /// One that was asked for, and so is kept under its name.
    File {
        name: String,
        media_type: String,
        bytes: Bytes,
    },
}

impl Part {
    /// A body as text if it is that, with no secret in it.
    pub(crate) fn of_bytes(media_type: &str, bytes: Bytes, redactor: &Redactor) -> Self {
        match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => Self::Text(redactor.text(text.to_owned())),
            _ => Self::Binary { media_type: media_type.to_owned(), bytes: redactor.bytes(bytes) },
        }
    }
}

pub(crate) async fn present(Reply { parts, structured, is_error }: Reply, scope: &Scope<'_>) -> ToolResult {
    let (mut lines, mut files, mut images, mut truncated) = (Vec::new(), Vec::new(), Vec::new(), false);
    let has_text = parts.iter().any(|part| matches!(part, Part::Text(_)));
    let mut binaries = 0;
    for part in parts {
        let (path, media_type, bytes) = match part {
            Part::Text(text) => {
                lines.push(text);
                continue;
            }
            Part::Binary { media_type, bytes } => (spill_path(extension(&media_type)), media_type, bytes),
            Part::File { name, media_type, bytes } => (download_path(&name), media_type, bytes),
        };
        let media_type = text::preview(&media_type, MAX_TYPE_BYTES);
        binaries += 1;
        let what = format!("{media_type}, {}", text::size(bytes.len() as u64));
        let saved = match binaries {
            ..=MAX_FILES => save(scope, path, bytes).await.map_err(|error| error.to_string()),
            _ => Err(format!("a result can have {MAX_FILES} files")),
        };
        truncated |= saved.is_err();
        lines.push(match saved {
            Ok(path) => {
                // The sandbox decodes and scales it, so that no provider is sent a picture that it would refuse.
                if media_type.starts_with("image/") {
                    let file = scope.bridge.sandboxes.inspect(scope.agent, &path).await;
                    images.extend(file.ok().and_then(|file| file.image));
                }
                files.push(path.clone());
                format!("[{what}, saved as {path}]")
            }
            Err(why) => format!("[{what}, left out: {why}]"),
        });
    }
    let written = structured.as_ref().map(ToString::to_string);
    let structured =
        structured.filter(|_| written.as_ref().is_some_and(|it| it.len() <= MAX_STRUCTURED_BYTES));
    lines.extend(written.filter(|_| !has_text));
    let mut content = lines.join("\n");
    if content.len() > scope.max_bytes {
        let size = text::size(content.len() as u64);
        let notice = text::cut_notice(&match save(scope, spill_path("txt"), content.clone().into()).await {
            Ok(path) => format!("all {size} are in {path}"),
            Err(_) => format!("{size} in all, which could not be saved"),
        });
        (content, truncated) = (text::around_notice(&content, &notice, &content, scope.max_bytes), true);
    }
    let details = json!({"structured": structured, "files": files});
    ToolResult { is_error, truncated, images, ..ToolResult::new(content, &details) }
}

async fn save(scope: &Scope<'_>, path: String, bytes: Bytes) -> Result<String, SandboxError> {
    scope.bridge.sandboxes.upload(scope.agent, &path, futures::stream::iter([Ok(bytes)]).boxed()).await?;
    Ok(path)
}

fn spill_path(extension: &str) -> String {
    format!("{SPILL_FOLDER}/{}.{extension}", CallId::random())
}

/// In a folder of its own, so that a name which a stranger chose replaces nothing.
fn download_path(name: &str) -> String {
    let name = name.replace(|next: char| next.is_control() || "/\\".contains(next), "_");
    let name = text::tail(&name, MAX_NAME_BYTES).trim().trim_start_matches('.');
    format!("{HOME}/downloads/{:08x}/{}", rand::random::<u32>(), if name.is_empty() { "file" } else { name })
}

fn extension(media_type: &str) -> &str {
    let subtype = media_type.split(['/', '+', ';']).nth(1).unwrap_or_default();
    let is_word =
        (1..=5).contains(&subtype.len()) && subtype.chars().all(|next| next.is_ascii_alphanumeric());
    if is_word { subtype } else { "bin" }
}
