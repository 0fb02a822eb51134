//! Sending a request and following its redirects. Credentials go to the service's own hosts and to no other.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use gangway_core::integrations::Order;
use gangway_core::outbound::OutboundError;
use gangway_core::sandbox::{ByteStream, read_whole};
use gangway_core::secrets::Redactor;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Service;
use super::request::Prepared;
use crate::service::root_cause;

const MAX_REDIRECTS: usize = 5;

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// False if another host gave it, which had no credentials.
    pub is_own: bool,
}

/// Each is a clause.
pub enum Trouble {
    /// Nothing was sent.
    Unsent(String),
    /// It may have arrived.
    Lost(String),
    /// It arrived, and its answer is of no use.
    Unusable(String),
}

impl Service {
    pub(super) async fn transmit(
        &self,
        mut request: Prepared,
        order: &Order<'_>,
        redactor: &Redactor,
        max_bytes: usize,
    ) -> Result<Answer, Trouble> {
        // Once another host has had a say in where it goes, it gets no credentials again.
        let mut is_own = true;
        for _ in 0..=MAX_REDIRECTS {
            is_own &= self.owns(&request.url);
            let sent = if is_own {
                self.send(&request).await
            } else {
                send_elsewhere(&request, order, redactor).await
            };
            let (head, body) = sent?.into_parts();
            let next = head.headers.get(LOCATION).and_then(|to| request.url.join(to.to_str().ok()?).ok());
            match next.filter(|_| head.status.is_redirection()) {
                None => {
                    let unread =
                        |why| Trouble::Unusable(format!("its answer, of HTTP {}, {why}", head.status));
                    let body = read_whole(body, max_bytes).await.map_err(unread)?;
                    return Ok(Answer { status: head.status, headers: head.headers, body, is_own });
                }
                Some(next) if request.method == Method::GET => request.url = next,
                // These two say that nothing was done.
                Some(next) if matches!(head.status.as_u16(), 307 | 308) && self.owns(&next) => {
                    request.url = next
                }
                Some(_) => {
                    return Err(Trouble::Unusable(format!(
                        "it redirected a write, with HTTP {}",
                        head.status
                    )));
                }
            }
        }
        Err(Trouble::Unusable("it redirects on and on".to_owned()))
    }

    /// Straight to the service, since the operator vouches for it.
    pub(super) async fn execute(&self, request: Request<Bytes>) -> Result<Response<ByteStream>, Trouble> {
        let request =
            reqwest::Request::try_from(request).map_err(|error| Trouble::Unsent(root_cause(error)))?;
        let response = self.client.execute(request).await.map_err(|error| match error.is_connect() {
            true => Trouble::Unsent(root_cause(error)),
            false => Trouble::Lost(root_cause(error)),
        })?;
        let mut answer = Response::new(());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        let body = response.bytes_stream().map_err(|error| std::io::Error::other(root_cause(error)));
        Ok(answer.map(|()| body.boxed()))
    }

    async fn send(&self, request: &Prepared) -> Result<Response<ByteStream>, Trouble> {
        self.execute(build(request, request.headers.clone())?).await
    }

    fn owns(&self, url: &Url) -> bool {
        let is_listed = self.manifest.hosts.iter().any(|host| url.host_str() == Some(host));
        url.origin() == self.base_url.origin()
            || (is_listed && url.scheme() == "https" && url.port().is_none())
    }
}

/// Under the agent's egress policy, and with none of the service's headers.
async fn send_elsewhere(
    request: &Prepared,
    order: &Order<'_>,
    redactor: &Redactor,
) -> Result<Response<ByteStream>, Trouble> {
    let written = percent_decode_str(request.url.as_str()).decode_utf8_lossy();
    if redactor.text(written.to_string()) != written {
        return Err(Trouble::Unusable(
            "it points to another host, at an address that holds a secret".to_owned(),
        ));
    }
    let media_type = request.headers.get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone()));
    let sent =
        order.bridge.outbound.send(order.agent, build(request, HeaderMap::from_iter(media_type))?).await;
    sent.map_err(|(OutboundError::Refused(why) | OutboundError::Failed(why))| {
        Trouble::Unusable(format!("it points to another host. {}", why.trim_end_matches('.')))
    })
}

fn build(
    Prepared { method, url, body, .. }: &Prepared,
    mut headers: HeaderMap,
) -> Result<Request<Bytes>, Trouble> {
    // Google refuses a POST that does not state its length, even of nothing.
    if method != Method::GET && method != Method::DELETE {
        headers.insert(CONTENT_LENGTH, body.len().into());
    }
    let built = Request::builder().method(method).uri(url.as_str()).body(body.clone());
    let mut request = built.map_err(|error| Trouble::Unsent(error.to_string()))?;
    *request.headers_mut() = headers;
    Ok(request)
}
