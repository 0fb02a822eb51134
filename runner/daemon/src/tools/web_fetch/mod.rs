//! The sandbox's half of `web_fetch`: getting a document as text.
//!
//! The text goes into `details`, and `content` is only its heading. The bridge shows a part of it, or has a model
//! read it.

pub mod html;
mod markdown;

use std::io::Write;
use std::time::Duration;

use gangway_protocol::tools::http_request::Incomplete;
use gangway_protocol::tools::web_fetch::{WebFetch, WebFetchDetails};
use gangway_protocol::{portion, text};
use reqwest::{Response, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};

use super::details::within_field;
use super::file_read::pdf;
use super::http_request::{self, Body, Decoded, Headers, client, download, header};
use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::encoding::PDF_START;

/// For redirects and the body together.
const PATIENCE: Duration = Duration::from_secs(30);

/// A host without HTTPS may leave that port unanswered.
const HTTPS_PATIENCE: Duration = Duration::from_secs(10);

const MAX_URL_BYTES: usize = 2_000;

impl Run for WebFetch {
    async fn run(self, context: &Context) -> Result<Report<WebFetchDetails>, Failure> {
        let deadline = Instant::now() + PATIENCE;
        let mut response = timeout_at(deadline, request(&self, context))
            .await
            .map_err(|_| Failure(format!("No answer within {} s.", PATIENCE.as_secs())))??;
        let (status, url, headers) =
            (response.status(), response.url().clone(), http_request::as_text(response.headers()));
        let body = Body::receive(&mut response, deadline).await;
        drop(response);
        if let Some(meaning) = explain(status) {
            context.note(format!("HTTP {status}: {meaning}."));
        }

        let (body, decoded, headers) = blocking(move || {
            let body = body.decompress(&headers);
            let decoded = Decoded::of(&body.bytes, &headers);
            (body, decoded, headers)
        })
        .await;
        let mut details = WebFetchDetails {
            url: text::preview(url.as_str(), MAX_URL_BYTES),
            status: Some(status.as_u16()),
            ..WebFetchDetails::default()
        };
        let mut truncated = body.incomplete.is_some();
        if let Some(why) = body.incomplete {
            let why = match why {
                Incomplete::TimedOut => format!("it was still coming after {} s", PATIENCE.as_secs()),
                other => http_request::explain(other, 0),
            };
            context.note(format!("This is only the start of the body: {why}."));
        }
        let whole = match decoded {
            Some(decoded) => {
                decoded.note_encoding(context);
                details.encoding = Some(decoded.encoding.charset.name().to_owned());
                if self.raw || !is_html(&headers, &decoded.text) {
                    decoded.text
                } else {
                    let page = html::convert(decoded.text, &url, context).await;
                    (details.title, details.needs_browser) = (page.title, page.needs_browser);
                    page.text
                }
            }
            None => match read_pdf(&body.bytes, context).await {
                Some((text, has_more)) => {
                    truncated |= has_more;
                    text
                }
                None => {
                    let (description, path) =
                        blocking(move || download::describe(&body, &url, &headers)).await;
                    details.path = path;
                    description
                }
            },
        };
        details.total_chars = portion::count(&whole);
        let rest = portion::split(&whole, self.offset).1;
        details.text = within_field(portion::split(rest, self.max_chars).0).to_owned();
        Ok(Report { is_error: !status.is_success(), truncated, ..Report::new(details.heading(), details) })
    }
}

/// Tries HTTPS first. A URL that asks for it is never sent in the clear.
async fn request(call: &WebFetch, context: &Context) -> Result<Response, Failure> {
    let url = client::parse_url(&call.full_url())?;
    let with_scheme = |scheme| {
        let mut other = url.clone();
        other.set_scheme(scheme).map_or_else(|()| url.clone(), |()| other)
    };
    let is_guess = !call.has_scheme();
    context.watch_egress();
    // A port speaks one of the two, so only a guess can be wrong about it.
    if !is_guess && (url.scheme() == "https" || url.port().is_some()) {
        return client::get(url, context).await;
    }
    match timeout(HTTPS_PATIENCE, client::get(with_scheme("https"), context)).await {
        Ok(Ok(response)) => Ok(response),
        // Nobody asked for plain HTTP, and whoever forged a certificate would be glad of it.
        Ok(Err(failure)) if is_guess && client::is_about_certificate(&failure) => Err(failure),
        Ok(Err(_)) | Err(_) => {
            // What became of the first try is of no interest now.
            context.watch_egress();
            client::get(with_scheme("http"), context).await
        }
    }
}

fn explain(status: StatusCode) -> Option<&'static str> {
    Some(match status {
        _ if status.is_success() => return None,
        StatusCode::UNAUTHORIZED => {
            "this needs a login. `web_browse` keeps logins, and `http_request` can send credentials"
        }
        StatusCode::FORBIDDEN => {
            "the site refuses this request. It may need a login or a browser, so try `web_browse`"
        }
        StatusCode::TOO_MANY_REQUESTS => "the site wants fewer requests, so wait before the next",
        _ => "what follows is the server's message, and not the page",
    })
}

/// Goes by the label, since HTML that is served as plain text is meant to be read as source.
fn is_html(headers: &Headers, body: &str) -> bool {
    let start = text::head(body.trim_start(), "<!doctype html".len()).to_ascii_lowercase();
    match header(headers, "content-type").to_ascii_lowercase().as_str() {
        // Servers give this label to whatever a script prints.
        label if label.contains("html") => {
            !(start.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(body).is_ok())
        }
        "" | "application/octet-stream" => start == "<!doctype html" || start.starts_with("<html"),
        _ => false,
    }
}

/// The text of a PDF, and whether it has more pages. `None` for another body, and for one that cannot be read.
async fn read_pdf(body: &[u8], context: &Context) -> Option<(String, bool)> {
    let body = body.starts_with(PDF_START).then(|| body.to_vec())?;
    let reading = async {
        let file = blocking(move || {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(&body).map(|()| file)
        });
        pdf::text_from_start(file.await?.path(), context).await
    };
    reading.await.inspect_err(|error| context.note(format!("Its text cannot be read: {error}."))).ok()
}
