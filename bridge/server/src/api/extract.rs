//! Extractors that refuse bad input in the API's own error shape, naming the field.

use std::time::Duration;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use futures::TryStreamExt;
use gangway_protocol::text;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Result;
use super::error::ApiError;

/// For a body that holds no file.
const SMALL_BODY_BYTES: usize = 1_000_000;

/// For a body that may hold 50 MB of files, in base64 or with JSON's escapes.
pub const LARGE_BODY_BYTES: usize = 70_000_000;

/// A parsed value takes about 100 bytes however short it was written, so their number needs its own limit.
const MAX_VALUES: usize = 100_000;

/// How long a body may stand still.
const BODY_PATIENCE: Duration = Duration::from_secs(60);

/// A JSON object, whatever the content type says, since `curl -d` says otherwise. An empty body is `{}`.
pub struct Body<T, const MAX_BYTES: usize = SMALL_BODY_BYTES>(pub T);

pub struct Path<T>(pub T);

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync, const MAX_BYTES: usize> FromRequest<S> for Body<T, MAX_BYTES> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        parse(&read_body(request.into_body(), MAX_BYTES).await?).map(Self)
    }
}

pub async fn read_body(body: axum::body::Body, max_bytes: usize) -> Result<Vec<u8>> {
    check_size(body.size_hint().lower(), max_bytes as u64)?;
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    loop {
        let Ok(Ok(next)) = tokio::time::timeout(BODY_PATIENCE, chunks.try_next()).await else {
            return Err(ApiError::bad_request("the body broke off or stalled: send it again"));
        };
        let Some(chunk) = next else { return Ok(bytes) };
        check_size((bytes.len() + chunk.len()) as u64, max_bytes as u64)?;
        bytes.extend_from_slice(&chunk);
    }
}

pub fn check_size(bytes: u64, max_bytes: u64) -> Result<()> {
    if bytes <= max_bytes {
        return Ok(());
    }
    let message = format!(
        "this route takes at most {}: send less, or put it in files of its own",
        text::size(max_bytes)
    );
    Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message))
}

/// Reads a value that has passed as JSON already, naming the field that is wrong.
pub fn from_value<T: DeserializeOwned>(value: &serde_json::Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(wrong_field)
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let malformed = |problem: &dyn std::fmt::Display| {
        ApiError::new(
            StatusCode::BAD_REQUEST,
            "malformed_json",
            format!("the body must be one JSON object in UTF-8: {problem}"),
        )
    };
    let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        // Serde would take a list for a struct's fields in order.
        json @ [b'{', ..] => json,
        _ => return Err(malformed(&"it does not start with `{`")),
    };
    if count_values(json) > MAX_VALUES {
        let message = format!("the body holds over {MAX_VALUES} JSON values: send such data as a file");
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message));
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        if error.inner().is_data() { wrong_field(error) } else { malformed(error.inner()) }
    })?;
    reader.end().map_err(|error| malformed(&error))?;
    Ok(value)
}

/// The `base64` command breaks its lines, and some libraries leave out the padding.
pub fn decode_base64(mut text: String) -> std::result::Result<Vec<u8>, base64::DecodeError> {
    text.retain(|next| !next.is_ascii_whitespace());
    BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='))
}

/// Counts what comes before each value: a comma or a bracket, outside strings.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut rest) = (0, json);
    while let Some((next, after)) = rest.split_first() {
        count += usize::from(matches!(next, b',' | b'[' | b'{'));
        rest = if *next == b'"' { after_string(after) } else { after };
    }
    count
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

fn wrong_field(error: serde_path_to_error::Error<serde_json::Error>) -> ApiError {
    // The field says where, and a client of the command line never saw the JSON.
    let place = format!(" at line {} column {}", error.inner().line(), error.inner().column());
    ApiError::bad_request(error.to_string().trim_end_matches(&place))
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, "bad_id", error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::bad_request(error.body_text()))
    }
}

impl<T: JsonSchema, const MAX_BYTES: usize> OperationInput for Body<T, MAX_BYTES> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::Json::<T>::operation_input(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for Path<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::extract::Path::<T>::operation_input(context, operation);
    }
}

impl<T: JsonSchema> OperationInput for Query<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        axum::extract::Query::<T>::operation_input(context, operation);
    }
}
