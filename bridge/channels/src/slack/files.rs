//! Files, in both directions.

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::{self, Api};
use super::post;
use crate::http;
use crate::platform::{Failure, Place, Result, Upload};

const PAGE_START: &[u8] = b"<!doctype html";

#[derive(Deserialize)]
struct Slot {
    upload_url: String,
    file_id: String,
}

#[derive(Deserialize)]
struct Info {
    file: File,
}

#[derive(Deserialize)]
struct File {
    size: Option<usize>,
    url_private_download: Option<String>,
    url_private: Option<String>,
}

pub async fn upload(api: &Api, place: &Place, file: &Upload) -> Result<()> {
    // Nobody sees the file before the last step, so until then it is safe to start over.
    let id = store(api, file).await.map_err(|failure| match failure {
        Failure::Unknown(why) => Failure::Unreachable(why),
        other => other,
    })?;
    let files = json!([{"id": id, "title": file.name}]).to_string();
    let mut form = post::form_for(place, "channel_id");
    form.push(("files", &files));
    api.call::<IgnoredAny>("files.completeUploadExternal", &form).await.map(drop)
}

/// Goes by the file's id, since that is all that an event from a shared channel gives.
pub async fn download(api: &Api, id: &str, max_bytes: u64) -> Result<Bytes> {
    let Info { file } = api.call("files.info", &[("file", id)]).await?;
    let request = file.url_private_download.or(file.url_private).and_then(|url| api.get_private(&url));
    let request = request.ok_or_else(|| Failure::Refused("it is not stored in Slack".to_owned()))?;
    let bytes = http::download(request, max_bytes).await?;
    // A token that may not read the file gets a sign-in page, with status 200. A person's own page has the right size.
    let start = bytes.trim_ascii_start().get(..PAGE_START.len());
    if start.is_some_and(|start| start.eq_ignore_ascii_case(PAGE_START)) && file.size != Some(bytes.len()) {
        let remedy = api::lacks_scopes("files:read");
        return Err(Failure::Refused(format!("Slack sent its sign-in page, most likely since {remedy}")));
    }
    Ok(bytes)
}

/// Returns the file's id.
async fn store(api: &Api, Upload { name, bytes }: &Upload) -> Result<String> {
    let form = [("filename", name.as_str()), ("length", &bytes.len().to_string())];
    let Slot { upload_url, file_id } = api.call("files.getUploadURLExternal", &form).await?;
    // The URL is its own authority, so it gets no token.
    let request = api.client.post(upload_url).header(CONTENT_TYPE, "application/octet-stream");
    let response = request.body(bytes.clone()).timeout(http::TRANSFER_PATIENCE).send().await?;
    let said = format!("Slack's file server answered {}", response.status());
    match response.status() {
        status if status.is_success() => Ok(file_id),
        StatusCode::TOO_MANY_REQUESTS => Err(api::wait(response.headers())),
        status if status.is_server_error() => Err(Failure::Unreachable(said)),
        _ => Err(Failure::Refused(said)),
    }
}
