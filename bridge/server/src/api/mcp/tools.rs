//! Tools and their results, in MCP's shapes.

use std::time::Duration;

use gangway_core::Error;
use gangway_core::links::Target;
use gangway_core::message::ToolResult;
use gangway_core::tools::Standalone;
use gangway_protocol::tools::send_file::{SendFile, SentFile};
use gangway_protocol::tools::{Risk, Tool as _};
use rmcp::model::{
    CallToolResult, ContentBlock, JsonObject, ProtocolVersion, Resource, Tool, ToolAnnotations,
};
use serde::Deserialize;

use super::server::{Context, Scope, speaks};

/// A link needs no key, so it should not last much longer than it takes a person to follow it.
const LINK_LIFE: Duration = Duration::from_secs(60 * 60);

pub fn describe(Standalone { schema, risks }: Standalone) -> Tool {
    let title = title(&schema.name);
    let only = |allowed: &[Risk]| !risks.is_empty() && risks.iter().all(|risk| allowed.contains(risk));
    let uses_the_web = ["web_", "http_", "mcp_"].iter().any(|family| schema.name.starts_with(family));
    let annotations = ToolAnnotations::with_title(&title)
        .read_only(only(&[Risk::Read]))
        .destructive(!only(&[Risk::Read]))
        .open_world(uses_the_web || !only(&[Risk::Read, Risk::Write]));
    let parameters = schema.parameters.as_object().cloned().unwrap_or_default();
    Tool::new(schema.name, schema.description, parameters).with_title(title).with_annotations(annotations)
}

/// `details` go in `_meta`, since some clients show a model `structuredContent` in place of the text and images.
pub async fn result(
    scope: &Scope,
    tool: &str,
    result: ToolResult,
    context: &Context,
) -> Result<CallToolResult, Error> {
    let ToolResult { mut content, is_error, truncated, images, details } = result;
    let mut attached: Vec<_> =
        images.into_iter().map(|image| ContentBlock::image(image.data, image.media_type.as_str())).collect();
    if tool == SendFile::NAME
        && !is_error
        && let Ok(file) = SentFile::deserialize(&details)
    {
        let (url, _) = scope.bridge.make_link(&scope.agent, Target::File(file.path), LINK_LIFE).await?;
        content += &format!("\nGive the user this link to it, which works for an hour: {url}");
        // Older clients refuse a whole result for a kind of block that they do not know.
        if speaks(context, &ProtocolVersion::V_2025_06_18) {
            let mut link = Resource::new(url, file.name).with_size(file.size);
            link.description = file.caption;
            attached.push(ContentBlock::ResourceLink(link));
        }
    }
    let mut result =
        CallToolResult::success([ContentBlock::text(content)].into_iter().chain(attached).collect());
    let meta = [("gangway/details", details.into()), ("gangway/truncated", truncated.into())];
    result.meta = Some(JsonObject::from_iter(meta.map(|(name, value)| (name.to_owned(), value))).into());
    result.is_error = Some(is_error);
    Ok(result)
}

pub fn failure(reason: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(reason)])
}

/// The name in words, where those read well enough.
fn title(name: &str) -> String {
    let words = match name {
        "file_read" => "read a file",
        "file_write" => "write a file",
        "file_edit" => "edit a file",
        "file_patch" => "apply a patch",
        "file_list" => "list a folder",
        "notebook_edit" => "edit a notebook",
        "web_browse" => "open a page",
        "web_scrape" => "scrape a page",
        "web_click_extract" => "act on a page",
        "web_snapshot" => "outline a page",
        "web_fetch" => "fetch a page",
        "http_request" => "HTTP request",
        "process" => "background processes",
        "repl" => "REPL",
        "lsp" => "language server",
        other => other,
    };
    let mut letters = words.chars().map(|letter| if letter == '_' { ' ' } else { letter });
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
