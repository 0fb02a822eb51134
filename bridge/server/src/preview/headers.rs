//! The headers between a visitor and an app. The app believes that it is on localhost, and is not trusted.

use axum::http::header::{
    CONNECTION, CONTENT_LENGTH, EXPECT, FORWARDED, HOST, LOCATION, ORIGIN, REFERER, REFERRER_POLICY,
    SET_COOKIE, TRANSFER_ENCODING, UPGRADE,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use url::{Position, Url};

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// The starts of names with which an answer would reach beyond its own host or life, or command a proxy in front.
const HARMFUL: [&str; 12] = [
    "alt-svc",
    "clear-site-data",
    "expect-ct",
    "nel",
    "public-key-pins",
    "report-to",
    "set-cookie2",
    "strict-transport-security",
    "x-accel-",
    "x-lighttpd-",
    "x-reproxy-",
    "x-sendfile",
];

const OWN_HOSTS: [&str; 5] = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"];

/// What the visitor calls a preview, and the port that it is to the app.
pub struct Names<'a> {
    pub scheme: &'a str,
    pub host: Authority,
    pub port: u16,
}

pub fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub fn for_app(mut headers: HeaderMap, names: &Names<'_>) -> HeaderMap {
    let is_websocket = is_websocket(&headers);
    next_hop(&mut headers, is_websocket);
    headers.entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
    // The bridge's own server answers this.
    headers.remove(EXPECT);
    headers.remove(FORWARDED);
    // Dev servers refuse other hosts. Another page's origin stays as it is, so that they can still refuse that.
    let inside = format!("localhost:{}", names.port);
    for (name, has_path) in [(ORIGIN, false), (REFERER, true)] {
        let url = headers.get(&name).and_then(|value| Url::parse(value.to_str().ok()?).ok());
        if let Some(url) = url.filter(|url| url.host_str() == Some(names.host.host())) {
            let path = if has_path { &url[Position::BeforePath..] } else { "" };
            set(&mut headers, name, &format!("http://{inside}{path}"));
        }
    }
    set(&mut headers, HOST, &inside);
    set(&mut headers, HeaderName::from_static("x-forwarded-host"), names.host.as_str());
    set(&mut headers, HeaderName::from_static("x-forwarded-proto"), names.scheme);
    headers
}

pub fn for_visitor(mut given: HeaderMap, names: &Names<'_>, is_websocket: bool) -> HeaderMap {
    next_hop(&mut given, is_websocket);
    let mut headers = HeaderMap::new();
    for (name, value) in &given {
        let value = match *name {
            SET_COOKIE => for_one_host(value),
            LOCATION => Some(from_outside(value, names).unwrap_or_else(|| value.clone())),
            _ if HARMFUL.iter().any(|start| name.as_str().starts_with(start)) => None,
            _ => Some(value.clone()),
        };
        if let Some(value) = value {
            headers.append(name, value);
        }
    }
    // The host name is the secret.
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.insert("x-robots-tag", HeaderValue::from_static("noindex"));
    headers
}

/// Replaces what was said about one connection with what holds for the next.
fn next_hop(headers: &mut HeaderMap, is_websocket: bool) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let listed: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    if is_websocket {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    }
}

/// Without its `Domain`, a cookie goes back only to the host that set it.
fn for_one_host(cookie: &HeaderValue) -> Option<HeaderValue> {
    let is_domain = |attribute: &&[u8]| {
        let name = attribute.split(|byte| *byte == b'=').next().unwrap_or_default();
        name.trim_ascii().eq_ignore_ascii_case(b"domain")
    };
    let mut parts = cookie.as_bytes().split(|byte| *byte == b';');
    let kept: Vec<_> = parts.next().into_iter().chain(parts.filter(|part| !is_domain(part))).collect();
    HeaderValue::from_bytes(&kept.join(&b';')).ok()
}

/// The visitor's URL for one that the app has for itself.
fn from_outside(location: &HeaderValue, names: &Names<'_>) -> Option<HeaderValue> {
    let location = str::from_utf8(location.as_bytes()).ok()?;
    let scheme = if location.starts_with("//") { "http:" } else { "" };
    let url = Url::parse(&format!("{scheme}{location}")).ok()?;
    let is_own = matches!(url.scheme(), "http" | "https")
        && OWN_HOSTS.contains(&url.host_str()?)
        && url.port_or_known_default() == Some(names.port);
    is_own
        .then(|| format!("{}://{}{}", names.scheme, names.host, &url[Position::BeforePath..]))?
        .try_into()
        .ok()
}

/// Every value here is made of a URL's parts, which a header can always hold.
fn set(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    if let Ok(value) = value.try_into() {
        headers.insert(name, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names() -> Names<'static> {
        Names { scheme: "https", host: Authority::from_static("abc.example.test"), port: 8000 }
    }

    fn one(name: &'static str, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))])
    }

    #[test]
    fn the_app_sees_its_own_pages_on_localhost_and_others_as_they_are() {
        for (name, given, expected) in [
            ("origin", "https://abc.example.test", Some("http://localhost:8000")),
            ("origin", "https://abc.example.test.other.test", Some("https://abc.example.test.other.test")),
            ("origin", "null", Some("null")),
            ("referer", "https://abc.example.test/a?b", Some("http://localhost:8000/a?b")),
            ("x-forwarded-host", "other.test", Some("abc.example.test")),
            ("upgrade", "h2c", None),
        ] {
            let headers = for_app(one(name, given), &names());
            assert_eq!(headers.get(name).map(|value| value.to_str().unwrap()), expected, "{given}");
        }
    }

    #[test]
    fn an_answer_reaches_no_further_than_its_own_host() {
        for (name, given, expected) in [
            ("location", "http://localhost:8000/a?b#c", Some("https://abc.example.test/a?b#c")),
            ("location", "//[::1]:8000", Some("https://abc.example.test/")),
            ("location", "http://localhost:8001/", Some("http://localhost:8001/")),
            ("location", "../a", Some("../a")),
            ("set-cookie", "a=b; DOMAIN = example.test;Path=/;\tdomain=test", Some("a=b;Path=/")),
            ("set-cookie", "domain=a; Secure", Some("domain=a; Secure")),
            ("referrer-policy", "unsafe-url", Some("same-origin")),
            ("x-accel-redirect", "/internal", None),
            ("clear-site-data", "\"cookies\"", None),
        ] {
            let headers = for_visitor(one(name, given), &names(), false);
            assert_eq!(headers.get(name).map(|value| value.to_str().unwrap()), expected, "{given}");
        }
    }
}
