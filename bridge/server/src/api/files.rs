//! Files in and out of a sandbox, streamed.

use aide::axum::routing::get_with;
use aide::transform::TransformOperation;
use axum::Json;
use axum::body::HttpBody;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt};
use gangway_core::Bridge;
use gangway_core::event::SavedFile;
use gangway_protocol::frames::MAX_FILE_BYTES;
use schemars::JsonSchema;
use serde::Deserialize;

use super::extract::{Path, Query, check_size};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

pub fn routes() -> Routes {
    Routes::new().api_route(
        "/v1/agents/{agent}/files",
        get_with(get, describe_get)
            .put_with(put, about("put_file", "Write the body to a file, all or nothing")),
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FileQuery {
    /// Absolute, or relative to /root.
    path: String,
}

async fn get(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<FileQuery>,
) -> Result<Response> {
    let (file, bytes) = bridge.sandboxes.download(&bridge.agent(&path.agent).await?, &query.path).await?;
    // An agent wrote it, so a browser must never show it as a page of this origin.
    let inert = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_DISPOSITION, "attachment"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((inert, [(CONTENT_LENGTH, file.size)], Body::from_stream(bytes)).into_response())
}

async fn put(
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<FileQuery>,
    body: Body,
) -> Result<Json<SavedFile>> {
    check_size(body.size_hint().lower(), MAX_FILE_BYTES)?;
    let agent = bridge.agent_for_write(&path.agent).await?;
    let bytes = body.into_data_stream().map_err(std::io::Error::other).boxed();
    Ok(Json(SavedFile::from(&bridge.sandboxes.upload(&agent, &query.path, bytes).await?)))
}

fn describe_get(operation: TransformOperation) -> TransformOperation {
    operation.with(about("get_file", "Read a file")).response::<200, Bytes>()
}
