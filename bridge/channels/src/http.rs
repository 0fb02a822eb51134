//! What the adapters that use reqwest share.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use gangway_protocol::text;
use reqwest::multipart::Part;

use crate::platform::{Failure, Result, Upload};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// For a request that carries no file.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(30);

pub const TRANSFER_PATIENCE: Duration = Duration::from_secs(180);

/// A client that repeats nothing by itself, and whose requests take [`REQUEST_PATIENCE`] at most unless they say otherwise.
pub fn client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().connect_timeout(CONNECT_PATIENCE).timeout(REQUEST_PATIENCE);
    Ok(builder
        .retry(reqwest::retry::never())
        // After a redirect it would pass on the URL, which can hold a token.
        .referer(false)
        .user_agent(concat!("Gangway/", env!("CARGO_PKG_VERSION")))
        .build()?)
}

pub async fn download(request: reqwest::RequestBuilder, max_bytes: u64) -> Result<Bytes> {
    let mut response = request.timeout(TRANSFER_PATIENCE).send().await?;
    if !response.status().is_success() {
        return Err(Failure::Refused(format!("its server answered {}", response.status())));
    }
    let mut file = BytesMut::new();
    while let Some(piece) = response.chunk().await? {
        file.extend_from_slice(&piece);
        if file.len() as u64 > max_bytes {
            return Err(Failure::Refused(format!("it is over the limit of {}", text::size(max_bytes))));
        }
    }
    Ok(file.freeze())
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl Upload {
    /// Without what could end the name, or the header that it stands in.
    pub fn safe_name(&self) -> String {
        self.name.replace(|next: char| next.is_control() || matches!(next, '"' | '\\'), "_")
    }

    pub fn as_part(&self) -> Part {
        Part::stream_with_length(self.bytes.clone(), self.bytes.len() as u64).file_name(self.safe_name())
    }
}

impl From<reqwest::Error> for Failure {
    /// Leaves out the URL, which can hold a token.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        match root_cause(&error) {
            cause if error.is_builder() => Self::Refused(cause),
            cause if error.is_connect() => Self::Unreachable(format!("cannot connect: {cause}")),
            cause => Self::Unknown(cause),
        }
    }
}
