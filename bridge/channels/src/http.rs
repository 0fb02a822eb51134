//! What the adapters that use reqwest share.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use gangway_core::root_cause;
use gangway_protocol::text;
use reqwest::Response;
use reqwest::multipart::Part;

use crate::platform::{Failure, Result, Upload};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// For a request that carries no file.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(30);

pub const TRANSFER_PATIENCE: Duration = Duration::from_secs(180);

/// Room for the largest: a poll of 100 Telegram messages, each of full length and quoting another.
const MAX_ANSWER_BYTES: u64 = 32_000_000;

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
    let response = request.timeout(TRANSFER_PATIENCE).send().await?;
    if !response.status().is_success() {
        return Err(Failure::Refused(format!("its server answered {}", response.status())));
    }
    let too_large = || Failure::Refused(format!("it is over the limit of {}", text::size(max_bytes)));
    read_up_to(response, max_bytes).await?.ok_or_else(too_large)
}

/// The body of an API's answer, whatever its status.
pub async fn answer(response: Response) -> Result<Bytes> {
    let too_large = || Failure::Unknown(format!("the answer is over {}", text::size(MAX_ANSWER_BYTES)));
    read_up_to(response, MAX_ANSWER_BYTES).await?.ok_or_else(too_large)
}

/// `None` as soon as the body proves larger.
async fn read_up_to(mut response: Response, max_bytes: u64) -> Result<Option<Bytes>> {
    if response.content_length().is_some_and(|length| length > max_bytes) {
        return Ok(None);
    }
    let mut body = BytesMut::new();
    while let Some(piece) = response.chunk().await? {
        if (body.len() + piece.len()) as u64 > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&piece);
    }
    Ok(Some(body.freeze()))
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

#[cfg(test)]
mod tests {
    use futures::stream;
    use reqwest::Body;

    use super::*;

    fn response(body: Body) -> Response {
        tokio_tungstenite::tungstenite::http::Response::new(body).into()
    }

    #[tokio::test]
    async fn a_body_is_read_only_up_to_its_limit() {
        assert_eq!(read_up_to(response("abc".into()), 3).await.unwrap(), Some(Bytes::from("abc")));
        assert_eq!(read_up_to(response("abcd".into()), 3).await.unwrap(), None);

        let piece = Bytes::from(vec![b' '; 1_000_000]);
        let endless = stream::repeat_with(move || Ok::<_, std::io::Error>(piece.clone()));
        let failure = answer(response(Body::wrap_stream(endless))).await.unwrap_err();
        assert!(matches!(failure, Failure::Unknown(why) if why.contains("over 32.0 MB")));
    }
}
