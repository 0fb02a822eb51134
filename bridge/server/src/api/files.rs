//! Files in and out of a sandbox, streamed.

use aide::axum::routing::get_with;
use aide::transform::TransformOperation;
use axum::Json;
use axum::body::HttpBody;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{StreamExt, TryStreamExt};
use gangway_core::Bridge;
use gangway_core::agent::Agent;
use gangway_core::event::SavedFile;
use gangway_core::message::Image;
use gangway_core::pending::Access;
use gangway_protocol::frames::MAX_FILE_BYTES;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::Holder;
use super::extract::{Path, Query, check_size};
use super::openapi::about;
use super::{AgentPath, Result, Routes};

const UNSAFE_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn routes() -> Routes {
    Routes::new()
        .api_route("/v1/agents/{agent}/files", get_with(get, describe_get).put_with(put, describe_put))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FileQuery {
    /// Absolute, or relative to /root.
    path: String,
}

/// An agent wrote the file, so a browser must never run it as a page of this origin. Only pictures are shown.
pub async fn download(bridge: &Bridge, agent: &Agent, path: &str) -> Result<Response> {
    let (file, bytes) = bridge.sandboxes.download(agent, path).await?;
    let name = path.rsplit('/').next().unwrap_or_default();
    let (media_type, disposition) =
        match name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "png" => ("image/png", "inline"),
            "jpg" | "jpeg" => ("image/jpeg", "inline"),
            "gif" => ("image/gif", "inline"),
            "webp" => ("image/webp", "inline"),
            _ => ("application/octet-stream", "attachment"),
        };
    let disposition =
        format!("{disposition}; filename*=UTF-8''{}", utf8_percent_encode(name, UNSAFE_IN_NAME));
    let about_it = [(CONTENT_DISPOSITION, disposition), (CONTENT_LENGTH, file.size.to_string())];
    Ok((inert(media_type), about_it, Body::from_stream(bytes)).into_response())
}

pub fn picture(Image { media_type, data }: Image) -> Response {
    // Only a picture in good base64 is stored.
    (inert(media_type.as_str()), BASE64_STANDARD.decode(data).unwrap_or_default()).into_response()
}

fn inert(media_type: &'static str) -> [(HeaderName, &'static str); 3] {
    [(CONTENT_TYPE, media_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CONTENT_SECURITY_POLICY, "sandbox")]
}

async fn get(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<FileQuery>,
) -> Result<Response> {
    holder.may(&bridge, Access::Read(&query.path)).await?;
    download(&bridge, &bridge.agent(&path.agent).await?, &query.path).await
}

async fn put(
    holder: Holder,
    State(bridge): State<Bridge>,
    Path(path): Path<AgentPath>,
    Query(query): Query<FileQuery>,
    body: Body,
) -> Result<Json<SavedFile>> {
    check_size(body.size_hint().lower(), MAX_FILE_BYTES)?;
    holder.may(&bridge, Access::Write(&query.path)).await?;
    let agent = bridge.active_agent(&path.agent).await?;
    let bytes = body.into_data_stream().map_err(std::io::Error::other).boxed();
    Ok(Json(SavedFile::from(&bridge.sandboxes.upload(&agent, &query.path, bytes).await?)))
}

fn describe_get(operation: TransformOperation) -> TransformOperation {
    operation.with(about("get_file", "Read a file")).with(describe_download)
}

fn describe_put(operation: TransformOperation) -> TransformOperation {
    operation.with(about("put_file", "Write the body to a file, all or nothing")).input::<Bytes>()
}

pub fn describe_download(operation: TransformOperation) -> TransformOperation {
    operation.response_with::<200, Bytes, _>(|mut response| {
        response.inner().content.insert("image/*".to_owned(), Default::default());
        response.description("The file. Only PNG, JPEG, GIF and WebP files come as their own type.")
    })
}
