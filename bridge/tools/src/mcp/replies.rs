//! What servers answer, in the bridge's own terms.

use base64::prelude::{BASE64_STANDARD, Engine};
use gangway_core::mcp::{Failure, Resource, ServerName, ServerTool};
use gangway_core::reply::{Part, Reply};
use gangway_core::secrets::Redactor;
use gangway_protocol::text;
use serde_json::Value;

use super::Result;

/// Of each thing that a list says of a resource, but its address.
const MAX_FACT_BYTES: usize = 300;

pub fn tool(listed: &Value) -> Option<ServerTool> {
    Some(ServerTool {
        name: listed["name"].as_str()?.to_owned(),
        description: listed["description"].as_str().unwrap_or_default().to_owned(),
        parameters: listed["inputSchema"].clone(),
    })
}

pub fn resource(server: &ServerName, listed: &Value) -> Option<Resource> {
    let fact = |name: &str| {
        let given = listed[name].as_str().filter(|given| !given.trim().is_empty())?;
        Some(crate::service::one_line(given, MAX_FACT_BYTES))
    };
    Some(Resource {
        server: server.clone(),
        uri: listed["uri"].as_str().or(listed["uriTemplate"].as_str())?.to_owned(),
        name: fact("name").unwrap_or_default(),
        description: fact("description"),
        media_type: fact("mimeType"),
    })
}

/// The result of a call, or the contents of a resource.
pub fn reply(result: Value, redactor: &Redactor) -> Result<Reply> {
    let structured = result.get("structuredContent").filter(|value| !value.is_null()).cloned();
    let blocks = result["content"].as_array().or(result["contents"].as_array());
    if blocks.is_none() && structured.is_none() {
        return Err(Failure::Lost("its result is of a kind that this client does not know".to_owned()));
    }
    let parts = blocks.into_iter().flatten().map(|block| part(block, redactor)).collect();
    Ok(Reply { parts, structured, is_error: result["isError"] == true })
}

fn part(block: &Value, redactor: &Redactor) -> Part {
    let block = block.get("resource").unwrap_or(block);
    if let Some(text) = block["text"].as_str() {
        return Part::Text(text.to_owned());
    }
    let Some(encoded) = block["data"].as_str().or(block["blob"].as_str()) else {
        return Part::Text(match block["uri"].as_str() {
            Some(uri) => format!("[A resource, to read with `mcp_resource`: {uri}]"),
            None => {
                format!("[Left out: content of the type {}]", text::preview(&block["type"].to_string(), 40))
            }
        });
    };
    let Ok(bytes) = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")) else {
        return Part::Text("[Left out: binary content that is not base64]".to_owned());
    };
    // It is bound for the sandbox, which must not get the server's headers or tokens this way either.
    let readable = String::from_utf8_lossy(&bytes);
    if redactor.text(readable.to_string()) != readable {
        return Part::Text("[Left out: binary content that holds a secret]".to_owned());
    }
    let media_type = block["mimeType"].as_str().unwrap_or("application/octet-stream").to_owned();
    Part::Binary { media_type, bytes: bytes.into() }
}
