//! Following redirects. reqwest would do it too, but would hide a login's cookie and a body that was dropped.

use gangway_protocol::text;
use reqwest::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, HeaderValue, LOCATION,
    PROXY_AUTHORIZATION, SET_COOKIE,
};
use reqwest::{Client, Method, Request, Response, StatusCode};
use url::Url;

use super::client::{MAX_QUOTED_BYTES, check_destination, failure};
use crate::context::Context;
use crate::tools::Failure;

const MAX_REDIRECTS: usize = 10;

/// Of all the redirects together.
const MAX_COOKIES: usize = 20;

/// The answer at the end of the redirects, with the cookies that its own host set on the way.
pub async fn follow(
    client: &Client,
    mut request: Request,
    context: &Context,
) -> Result<(Response, Vec<HeaderValue>), Failure> {
    let mut cookies: Vec<(Url, HeaderValue)> = Vec::new();
    for _ in 0..=MAX_REDIRECTS {
        let copy = request.try_clone().ok_or_else(|| Failure("The body cannot be sent again.".to_owned()))?;
        let response = client.execute(copy).await.map_err(failure)?;
        let Some(destination) = destination(&response) else {
            cookies.retain(|(url, _)| url.host() == request.url().host());
            return Ok((response, cookies.into_iter().map(|(_, cookie)| cookie).collect()));
        };
        check_destination(&destination).map_err(|reason| refusal(&destination, reason))?;
        let set = response.headers().get_all(SET_COOKIE).iter().take(MAX_COOKIES - cookies.len());
        cookies.extend(set.map(|cookie| (request.url().clone(), cookie.clone())));
        redirect(&mut request, response.status(), destination, context);
    }
    Err(refusal(request.url(), &format!("that is over {MAX_REDIRECTS} redirects")))
}

fn destination(response: &Response) -> Option<Url> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| is_redirect)?;
    response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok()
}

/// Changes a request as a browser would.
fn redirect(request: &mut Request, status: StatusCode, destination: Url, context: &Context) {
    let method = request.method();
    let becomes_get = match status {
        StatusCode::SEE_OTHER => !matches!(*method, Method::GET | Method::HEAD),
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => method == Method::POST,
        _ => false,
    };
    if becomes_get {
        context.note(format!("The {method} got HTTP {status}. This answer is to a GET without the body."));
        (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
        for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING] {
            request.headers_mut().remove(name);
        }
    }
    if destination.origin() != request.url().origin() {
        for name in [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, HOST] {
            if request.headers_mut().remove(&name).is_some() {
                context.note(format!("The header `{name}` did not follow the redirect to another origin."));
            }
        }
    }
    *request.url_mut() = destination;
}

/// They go before the answer's own, which may replace them.
pub fn show_cookies(mut cookies: Vec<HeaderValue>, response: &mut Response, context: &Context) {
    if cookies.is_empty() {
        return;
    }
    context.note("A redirect set a cookie that was not sent on. Pass it in `headers`.".to_owned());
    let headers = response.headers_mut();
    cookies.extend(headers.get_all(SET_COOKIE).iter().cloned());
    headers.remove(SET_COOKIE);
    headers.extend(cookies.into_iter().map(|cookie| (SET_COOKIE, cookie)));
}

fn refusal(destination: &Url, reason: &str) -> Failure {
    let destination = text::preview(destination.as_str(), MAX_QUOTED_BYTES);
    Failure(format!("The request redirects to {destination}, which was refused: {reason}."))
}
