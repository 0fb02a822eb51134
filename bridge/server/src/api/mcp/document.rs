//! The route's entries in the OpenAPI document. What the messages mean is the protocol's to say.

use aide::openapi::{MediaType, Response, SchemaObject, StatusCode};
use aide::transform::TransformOperation;
use schemars::{Schema, json_schema};

use crate::api::error::ErrorBody;
use crate::api::openapi::about;

const JSON: &str = "application/json";
const STREAM: &str = "text/event-stream";

pub fn post(operation: TransformOperation) -> TransformOperation {
    let mut operation =
        operation.with(about("send_mcp_message", "Send a JSON-RPC message to the agent's MCP server"));
    if let Some(body) = operation.inner_mut().request_body.as_mut().and_then(|body| body.as_item_mut()) {
        body.content.insert(JSON.to_owned(), media(message()));
    }
    let answer = [(JSON, media(message())), (STREAM, MediaType::default())];
    operation
        .with(respond(200, "The answer, or a stream of messages that ends with it.", answer))
        .with(respond(202, "A notification or a response was taken.", []))
        .with(refusals)
}

pub fn get(operation: TransformOperation) -> TransformOperation {
    operation
        .with(about("follow_mcp_session", "Follow the MCP session that Mcp-Session-Id names"))
        .with(respond(200, "A stream of messages.", [(STREAM, MediaType::default())]))
        .with(refusals)
}

pub fn delete(operation: TransformOperation) -> TransformOperation {
    operation
        .with(about("end_mcp_session", "End the MCP session that Mcp-Session-Id names, and cancel its calls"))
        .with(respond(204, "It has ended.", []))
        .with(refusals)
}

fn refusals(operation: TransformOperation) -> TransformOperation {
    let error = aide::generate::in_context(|context| context.schema.subschema_for::<ErrorBody>());
    let either = [(JSON, media(json_schema!({"anyOf": [error, message()]})))];
    operation
        .with(respond(400, "An error of the API, or of JSON-RPC.", either.clone()))
        .with(respond(404, "No such agent or session; or as a JSON-RPC error, no such method.", either))
        .with(respond(405, "Outside a session, only POST is taken.", [(JSON, media(error))]))
}

fn respond<const N: usize>(
    status: u16,
    description: &str,
    content: [(&str, MediaType); N],
) -> impl FnOnce(TransformOperation) -> TransformOperation {
    let content = content.into_iter().map(|(kind, media)| (kind.to_owned(), media)).collect();
    let response = Response { description: description.to_owned(), content, ..Response::default() };
    move |mut operation| {
        let responses = &mut operation.inner_mut().responses.get_or_insert_default().responses;
        responses.insert(StatusCode::Code(status), aide::openapi::ReferenceOr::Item(response));
        operation
    }
}

fn message() -> Schema {
    json_schema!({
        "description": "A JSON-RPC message of the Model Context Protocol.",
        "type": "object",
        "properties": {
            "jsonrpc": {"const": "2.0"},
            "id": {"type": ["string", "integer", "null"]},
            "method": {"type": "string"},
            "params": {"type": "object"},
            "result": {"type": "object"},
            "error": {"type": "object", "required": ["code", "message"]},
        },
        "required": ["jsonrpc"],
    })
}

fn media(json_schema: Schema) -> MediaType {
    let schema = SchemaObject { json_schema, external_docs: None, example: None };
    MediaType { schema: Some(schema), ..MediaType::default() }
}
