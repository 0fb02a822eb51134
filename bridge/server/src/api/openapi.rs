//! The OpenAPI document, which is generated from the handlers' types.

use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::{TransformOpenApi, TransformOperation};
use axum::Json;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use gangway_core::Bridge;
use gangway_core::event::Event;
use gangway_core::tools::Tools;
use schemars::{JsonSchema, Schema, json_schema};

use super::Routes;
use super::error::ErrorBody;

pub const BEARER: &str = "key";

/// Call it before any route is made.
pub fn prepare() {
    aide::generate::extract_schemas(true);
    aide::generate::on_error(|error| tracing::error!(%error, "the OpenAPI document is incomplete"));
}

/// Adds the route that serves the document of all the others.
pub fn finish(routes: Routes, tools: &Tools) -> axum::Router<Bridge> {
    // No handler's type names these, since which applies depends on the tool.
    aide::generate::in_context(|context| {
        tools.all().iter().for_each(|tool| drop((tool.details)(&mut context.schema)))
    });
    let mut document = OpenApi::default();
    let router = routes.finish_api_with(&mut document, describe);
    // The router's mark for a parameter that may hold slashes is not OpenAPI's.
    if let Some(listed) = &mut document.paths {
        listed.paths = listed.paths.drain(..).map(|(path, item)| (path.replace("{*", "{"), item)).collect();
    }
    let document = Bytes::from(serde_json::to_vec_pretty(&document).unwrap_or_default());
    router.route("/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], document)))
}

/// Names an operation, and says what it does.
pub fn about(id: &'static str, summary: &'static str) -> impl Fn(TransformOperation) -> TransformOperation {
    move |operation| operation.id(id).summary(summary)
}

/// Adds to an operation's 200 response that it can be a stream of events.
pub fn or_event_stream(operation: TransformOperation) -> TransformOperation {
    or_stream_of(operation, json_text(schema_of::<Event>()))
}

pub fn schema_of<T: JsonSchema>() -> Schema {
    aide::generate::in_context(|context| context.schema.subschema_for::<T>())
}

/// A string that holds JSON of this schema.
pub fn json_text(content: Schema) -> Schema {
    json_schema!({"type": "string", "contentMediaType": "application/json", "contentSchema": content})
}

/// The schema of a stream is that of one server-sent event, with this `data`.
pub fn or_stream_of(operation: TransformOperation, data: Schema) -> TransformOperation {
    let json_schema = json_schema!({
        "type": "object",
        "properties": {"id": {"type": "string"}, "event": {"type": "string"}, "data": data},
        "required": ["data"],
    });
    let schema = aide::openapi::SchemaObject { json_schema, external_docs: None, example: None };
    let stream = aide::openapi::MediaType { schema: Some(schema), ..Default::default() };
    let mut operation = operation;
    let responses = operation.inner_mut().responses.iter_mut().flat_map(|responses| &mut responses.responses);
    for (_, response) in responses.filter(|(status, _)| **status == aide::openapi::StatusCode::Code(200)) {
        response
            .as_item_mut()
            .map(|response| response.content.insert("text/event-stream".to_owned(), stream.clone()));
    }
    operation
}

fn describe(api: TransformOpenApi) -> TransformOpenApi {
    let bearer = SecurityScheme::Http {
        scheme: "bearer".to_owned(),
        bearer_format: None,
        description: None,
        extensions: Default::default(),
    };
    api.title("Gangway")
        .version(env!("CARGO_PKG_VERSION"))
        .description("A Linux computer for each user's AI agent. A tool's `details` follow the schema named after it, such as `TerminalDetails`.")
        .security_scheme(BEARER, bearer)
        .default_response_with::<Json<ErrorBody>, _>(|response| response.description("An error."))
}
