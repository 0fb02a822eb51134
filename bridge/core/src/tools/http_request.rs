//! `http_request` with a `secret`. The bridge makes such a request itself, so that the secret enters no sandbox.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gangway_protocol::text;
use gangway_protocol::tools::http_request::{HttpRequest, HttpRequestDetails, Method};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use serde_json::json;
use url::{Position, Url};

use super::{BridgeTool, Scope, Task, Work};
use crate::host_pattern::Host;
use crate::message::ToolResult;
use crate::outbound::Confidential;
use crate::reply::{Part, Reply, present};
use crate::sandbox::read_whole;
use crate::secrets::{Redactor, in_url};

const PLACEHOLDER: &str = "{secret}";
/// As it stands in the path of a parsed URL.
const ENCODED_PLACEHOLDER: &str = "%7Bsecret%7D";
const MAX_BODY_BYTES: usize = 20_000_000;
/// Every record of the call holds its details.
const MAX_DETAILED_BYTES: usize = 1_000_000;
const MAX_REDIRECTS: usize = 5;
/// The connection sets the first three. With the others, an echo of the secret could come back past recognition.
const REFUSED_HEADERS: [&str; 5] =
    ["host", "content-length", "transfer-encoding", "accept-encoding", "range"];

impl BridgeTool for HttpRequest {
    fn work(self) -> Result<Work, String> {
        Ok(if self.secret.is_some() { Work::Task(Arc::new(self)) } else { Work::Sandbox })
    }
}

#[async_trait]
impl Task for HttpRequest {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult {
        let (url, secret) = match destination(self, scope) {
            Ok(found) => found,
            Err(why) => return ToolResult::error(format!("Not run: {why}.")),
        };
        let (name, encoded) = (self.secret.as_deref().unwrap_or_default(), in_url(secret));
        // Other secrets are taken out of the result like any, and must not be out of a file, which that could ruin.
        let redactor = Redactor::new([(name, secret), (name, encoded.as_str())].into_iter());
        let exchanging = tokio::time::timeout(
            Duration::from_secs(self.timeout.into()),
            exchange(self, url, secret, scope),
        );
        match exchanging.await {
            Ok(Ok((url, response))) => describe(&url, response, &redactor, scope).await,
            Ok(Err(why)) => ToolResult::error(redactor.text(why)),
            Err(_) => ToolResult::error(format!(
                "No answer came in {} s. The request may have arrived.",
                self.timeout
            )),
        }
    }
}

/// The URL and the secret, if the one is among the hosts of the other.
fn destination<'a>(call: &HttpRequest, scope: &Scope<'a>) -> Result<(Url, &'a str), String> {
    let (name, secrets) = (call.secret.as_deref().unwrap_or_default(), &scope.agent.secrets);
    let choice = || format!("those bound to hosts are [{}]", secrets.bindings().join("; "));
    let unknown = || format!("there is no secret {:?} to send; {}", text::preview(name, 140), choice());
    let (secret, hosts) = secrets.bound(name).ok_or_else(unknown)?;
    let url = Url::parse(call.url.trim()).map_err(|error| format!("`url` is wrong: {error}"))?;
    let host = url.host_str().and_then(|host| Host::parse(host.trim_matches(['[', ']'])));
    let to = host.zip(url.port_or_known_default());
    if !to.is_some_and(|(host, port)| hosts.iter().any(|bound| bound.matches(&host, port))) {
        return Err(format!("{name} may not go to that host; {}", choice()));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("with a `secret`, the `url` takes no user or password".to_owned());
    }
    Ok((url, secret))
}

/// A redirect is followed only for a read, and only within the same origin.
async fn exchange(
    call: &HttpRequest,
    mut url: Url,
    secret: &str,
    scope: &Scope<'_>,
) -> Result<(Url, Response<Bytes>), String> {
    let headers = headers(call, secret).map_err(|why| format!("Not run: {why}."))?;
    let mut redirects = 0;
    loop {
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let target = target.replace(ENCODED_PLACEHOLDER, PLACEHOLDER).replace(PLACEHOLDER, &in_url(secret));
        let mut request = Request::builder()
            .method(json!(call.method).as_str().unwrap_or_default())
            .uri(format!("{}{target}", &url[..Position::BeforePath]))
            .extension(Confidential)
            .body(call.body.clone().unwrap_or_default().into())
            .map_err(|error| format!("Not run: `url` is wrong: {error}."))?;
        *request.headers_mut() = headers.clone();
        let response =
            scope.bridge.outbound.send(scope.agent, request).await.map_err(|error| error.to_string())?;
        let next = response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
        let may_follow = matches!(call.method, Method::Get | Method::Head) && redirects < MAX_REDIRECTS;
        match next
            .filter(|next| may_follow && response.status().is_redirection() && next.origin() == url.origin())
        {
            Some(next) => (url, redirects) = (next, redirects + 1),
            None => {
                let (head, body) = response.into_parts();
                let unread = |why| format!("The answer was HTTP {}, and its body {why}.", head.status);
                let body = read_whole(body, MAX_BODY_BYTES).await.map_err(unread)?;
                return Ok((url, Response::from_parts(head, body)));
            }
        }
    }
}

fn headers(call: &HttpRequest, secret: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]);
    let given = || call.headers.iter().flatten().map(|(name, value)| (name.as_str(), value.as_str()));
    let is_placed = given().any(|(_, value)| value.contains(PLACEHOLDER))
        || [PLACEHOLDER, ENCODED_PLACEHOLDER].iter().any(|mark| call.url.contains(mark));
    for (name, value) in given().chain((!is_placed).then_some(("authorization", "Bearer {secret}"))) {
        let wrong = || format!("the header {:?} cannot be sent so", text::preview(name, 80));
        let name = HeaderName::try_from(name).map_err(|_| wrong())?;
        if !REFUSED_HEADERS.contains(&name.as_str()) {
            let mut value = HeaderValue::try_from(value.replace(PLACEHOLDER, secret)).map_err(|_| wrong())?;
            value.set_sensitive(name == AUTHORIZATION);
            headers.insert(name, value);
        }
    }
    Ok(headers)
}

async fn describe(
    url: &Url,
    response: Response<Bytes>,
    redactor: &Redactor,
    scope: &Scope<'_>,
) -> ToolResult {
    let (head, body) = response.into_parts();
    let mut headers = BTreeMap::<String, String>::new();
    for (name, value) in &head.headers {
        let value = redactor.text(String::from_utf8_lossy(value.as_bytes()).into_owned());
        headers.entry(name.to_string()).and_modify(|all| *all += &format!("\n{value}")).or_insert(value);
    }
    let lines: String = headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
    let (size, media_type) = (body.len() as u64, headers.get(CONTENT_TYPE.as_str()));
    let body = match head.headers.get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity") {
        Some(_) => Part::Text("[Left out: the body came compressed, though that was declined]".to_owned()),
        None => Part::of_bytes(media_type.map_or("application/octet-stream", String::as_str), body, redactor),
    };
    let text = match &body {
        Part::Text(text) => Some(text::head(text, MAX_DETAILED_BYTES).to_owned()),
        _ => None,
    };
    let parts = vec![Part::Text(format!("HTTP {}{lines}\n", head.status)), body];
    let result = present(Reply { parts, structured: None, is_error: false }, scope).await;
    let details = HttpRequestDetails {
        status: head.status.as_u16(),
        url: redactor.text(url.to_string()),
        headers,
        encoding: text.as_ref().map(|_| "UTF-8"),
        body: text,
        size,
        path: result.details.get("files").and_then(|files| files[0].as_str()).map(str::to_owned),
        incomplete: None,
    };
    ToolResult { details: ToolResult::new(String::new(), &details).details, ..result }
}
