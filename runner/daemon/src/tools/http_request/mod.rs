//! `http_request`: one exchange with a server outside the sandbox.

mod body;
mod charset;
pub mod client;
pub mod download;
mod redirect;

use std::collections::BTreeMap;
use std::time::Duration;

use gangway_protocol::text;
use gangway_protocol::tools::http_request::{HttpRequest, HttpRequestDetails, Incomplete};
use reqwest::header::HeaderMap;
use tokio::time::{Instant, timeout_at};
use url::Url;

pub use self::body::Body;
use self::body::MAX_BODY_BYTES;
use super::details::within_field;
use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::encoding::TextEncoding;
use crate::file::name;
use crate::spill::Spill;

/// A whole cookie fits, and the hundred headers that a reply may have stay within the limit on `details`.
const MAX_HEADER_VALUE_BYTES: usize = 4_200;

pub type Headers = BTreeMap<String, String>;

impl Run for HttpRequest {
    async fn run(self, context: &Context) -> Result<Report<HttpRequestDetails>, Failure> {
        context.watch_egress();
        let (url, seconds) = (client::parse_url(&self.url)?, self.timeout);
        let deadline = Instant::now() + Duration::from_secs(seconds.into());
        let mut response = timeout_at(deadline, client::send(self, url.clone(), context)).await.map_err(|_| {
            Failure(format!("No answer within {seconds} s, though the request may have arrived. `timeout` allows longer."))
        })??;

        let (status, final_url, headers) =
            (response.status(), response.url().clone(), as_text(response.headers()));
        let mut head = format!("HTTP {}", status.as_u16());
        head.extend(status.canonical_reason().map(|reason| format!(" {reason}")));
        if location(&final_url) != location(&url) {
            head += &format!("\nRedirected to {final_url}");
        }
        for (name, values) in &headers {
            head.extend(values.split('\n').map(|value| format!("\n{name}: {value}")));
        }

        let body = Body::receive(&mut response, deadline).await;
        drop(response);
        let details = HttpRequestDetails {
            status: status.as_u16(),
            url: final_url.to_string(),
            headers,
            body: None,
            size: 0,
            encoding: None,
            path: None,
            incomplete: None,
        };
        let (mut report, shown) =
            blocking(move || interpret(body, &final_url, Report::new(head, details))).await;
        if let Some(why) = report.details.incomplete {
            context.note(format!("This is only the start of the body: {}.", explain(why, seconds)));
        }
        if let Some(text) = shown {
            add_text(&mut report, &text, context).await;
        }
        Ok(report)
    }
}

/// A text body.
pub struct Decoded {
    pub text: String,
    pub encoding: TextEncoding,
    has_invalid_bytes: bool,
}

impl Decoded {
    /// `None` for a body that is not text. This blocks.
    pub fn of(body: &[u8], headers: &Headers) -> Option<Self> {
        let encoding = charset::of_body(body, header(headers, "content-type"))?;
        let (text, has_invalid_bytes) = encoding.decode(body);
        Some(Self { text: text.replace('\0', "␀"), encoding, has_invalid_bytes })
    }

    pub fn note_encoding(&self, context: &Context) {
        let charset = self.encoding.charset.name();
        if self.has_invalid_bytes {
            context.note(format!("Bytes that are not valid {charset} are shown as \u{fffd}."));
        } else if self.encoding.charset != TextEncoding::PLAIN.charset {
            context.note(format!("The body was read as {charset}."));
        }
    }
}

/// Decompresses the body. A text is returned, and anything else is saved and described.
fn interpret(
    body: Body,
    url: &Url,
    mut report: Report<HttpRequestDetails>,
) -> (Report<HttpRequestDetails>, Option<Decoded>) {
    let details = &mut report.details;
    let body = body.decompress(&details.headers);
    (details.size, details.incomplete, report.truncated) =
        (body.bytes.len() as u64, body.incomplete, body.incomplete.is_some());
    if let Some(decoded) = Decoded::of(&body.bytes, &details.headers) {
        return (report, Some(decoded));
    }
    let (description, path) = download::describe(&body, url, &details.headers);
    report.content += &format!("\n\n{description}");
    (report.is_error, details.path) = (path.is_none(), path);
    (report, None)
}

/// A long body is cut here, so that the file that holds it has no headers and can be parsed.
async fn add_text(report: &mut Report<HttpRequestDetails>, body: &Decoded, context: &Context) {
    let Decoded { text, encoding, .. } = body;
    body.note_encoding(context);
    (report.details.body, report.details.encoding) =
        (Some(within_field(text).to_owned()), Some(encoding.charset.name()));

    report.content += "\n\n";
    let room = context.budget().saturating_sub(report.content.len()).max(context.budget() / 2);
    if text.len() <= room {
        report.content += if text.is_empty() { "(no body)" } else { text };
        return;
    }
    let mut spill = Spill::new(format!("{}.body", context.id()));
    spill.write(text.as_bytes()).await;
    report.content += &text::around_notice(text, &spill.notice(text.len() as u64), text, room);
    report.details.path = (!spill.is_empty()).then(|| name::show(spill.path()));
    report.truncated = true;
}

pub fn explain(why: Incomplete, seconds: u32) -> String {
    match why {
        Incomplete::TimedOut => format!("it was still coming after {seconds} s, and `timeout` allows longer"),
        Incomplete::TooLarge => {
            format!("it is over {}, so fetch it with curl in `terminal`", text::size(MAX_BODY_BYTES as u64))
        }
        Incomplete::Broken => "it broke off, or its compression is damaged".to_owned(),
    }
}

/// All of a URL that a redirect can change. Its credentials are taken out when it is sent.
fn location(url: &Url) -> (&str, &str) {
    (url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterQuery])
}

pub fn header<'a>(headers: &'a Headers, name: &str) -> &'a str {
    headers.get(name).map_or("", String::as_str)
}

pub fn as_text(headers: &HeaderMap) -> Headers {
    let decode = |value: &reqwest::header::HeaderValue| {
        // Older servers send Latin-1, which is what the standard once said.
        let text = str::from_utf8(value.as_bytes())
            .map_or_else(|_| encoding_rs::mem::decode_latin1(value.as_bytes()), Into::into);
        text::preview(&text, MAX_HEADER_VALUE_BYTES)
    };
    let values = |name| headers.get_all(name).iter().map(decode).collect::<Vec<_>>().join("\n");
    headers.keys().map(|name| (name.to_string(), values(name))).collect()
}
