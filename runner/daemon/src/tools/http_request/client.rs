//! Making the request, and keeping it to what lies outside the sandbox.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use gangway_protocol::text;
use gangway_protocol::tools::http_request::{HttpRequest, Method};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue,
    TRANSFER_ENCODING,
};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Proxy, Response};
use serde::de::IgnoredAny;
use url::{Host, Url};

use super::redirect;
use crate::context::Context;
use crate::egress::redirect::OWN_ADDRESS;
use crate::egress::{Egress, Mode, proxy};
use crate::tools::{Failure, blocking};

pub const MAX_QUOTED_BYTES: usize = 300;

/// Some APIs refuse a request that has none.
const USER_AGENT: &str = concat!("Gangway/", env!("CARGO_PKG_VERSION"));

/// Some sites have their pages as Markdown, which needs no converting.
const READABLE_TYPES: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

/// What `/etc/hosts` commonly calls loopback, besides all that ends in `localhost`.
const LOOPBACK_NAMES: [&str; 4] = ["localhost.localdomain", "localhost6", "ip6-localhost", "ip6-loopback"];

pub fn parse_url(written: &str) -> Result<Url, Failure> {
    let quoted = text::preview(written, MAX_QUOTED_BYTES);
    if !written.contains("://") {
        return Err(Failure(format!("`url` must start with http:// or https://, and `{quoted}` does not.")));
    }
    let url =
        Url::parse(written).map_err(|error| Failure(format!("`{quoted}` is not a valid `url`: {error}.")))?;
    check_destination(&url).map_err(|reason| Failure(format!("Refused {quoted}: {reason}.")))?;
    Ok(url)
}

pub async fn send(call: HttpRequest, url: Url, context: &Context) -> Result<Response, Failure> {
    let headers = headers(&call, context)?;
    let method = match call.method {
        Method::Get => reqwest::Method::GET,
        Method::Post => reqwest::Method::POST,
        Method::Put => reqwest::Method::PUT,
        Method::Delete => reqwest::Method::DELETE,
        Method::Patch => reqwest::Method::PATCH,
        Method::Head => reqwest::Method::HEAD,
    };
    let client = client_for(context).await?;
    let mut request = client.request(method, url).headers(headers);
    if let Some(body) = call.body {
        request = request.body(body);
    }
    let (mut response, cookies) =
        redirect::follow(&client, request.build().map_err(failure)?, context).await?;
    redirect::show_cookies(cookies, &mut response, context);
    Ok(response)
}

/// Asks for a document to read.
pub async fn get(url: Url, context: &Context) -> Result<Response, Failure> {
    let client = client_for(context).await?;
    let request = client.get(url).header(ACCEPT, READABLE_TYPES).header(ACCEPT_ENCODING, "gzip, br");
    Ok(redirect::follow(&client, request.build().map_err(failure)?, context).await?.0)
}

async fn client_for(context: &Context) -> Result<Client, Failure> {
    let egress = context.machine.egress.clone();
    blocking(move || client(&egress)).await.map_err(failure)
}

/// A client serves one call, so that a changed policy or certificate store counts at once. This blocks.
fn client(egress: &Arc<Egress>) -> reqwest::Result<Client> {
    let proxy = (egress.mode == Mode::Proxy).then(|| Proxy::all(proxy::url())).transpose()?;
    let builder = || {
        proxy
            .iter()
            .cloned()
            .fold(Client::builder().no_proxy(), ClientBuilder::proxy)
            .dns_resolver(Resolver(egress.clone()))
            .redirect(Policy::none())
            .user_agent(USER_AGENT)
            // Left to reqwest, decompression would hide headers and pass over the spellings that it does not know.
            .no_gzip()
            .no_deflate()
            .no_brotli()
    };
    // An image without certificates can still speak plain HTTP.
    builder().build().or_else(|_| builder().tls_certs_only([]).build())
}

/// The runner is static, so it cannot use the C library's name lookup.
struct Resolver(Arc<Egress>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let egress = self.0.clone();
        Box::pin(async move {
            let addresses = egress.addresses_of(name.as_str()).await?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

pub fn check_destination(url: &Url) -> Result<(), &'static str> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http:// and https:// are supported");
    }
    let is_own_address = |address: IpAddr| {
        let address = address.to_canonical();
        address.is_loopback() || address.is_unspecified() || address == OWN_ADDRESS
    };
    // Parsing has brought every spelling of an address to one form.
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => is_own_address(address.into()),
        Some(Host::Ipv6(address)) => is_own_address(address.into()),
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            name.rsplit('.').next() == Some("localhost") || LOOPBACK_NAMES.contains(&name)
        }
        None => false,
    };
    if is_local {
        return Err("this tool is for external URLs. To reach localhost, use curl in `terminal`");
    }
    Ok(())
}

fn headers(call: &HttpRequest, context: &Context) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for (name, value) in call.headers.iter().flatten() {
        let bad = |why| Failure(format!("The header `{}` {why}.", text::preview(name, MAX_QUOTED_BYTES)));
        let name = HeaderName::try_from(name.trim()).map_err(|_| bad("has a space or a sign in its name"))?;
        let value = HeaderValue::from_bytes(value.trim().as_bytes())
            .map_err(|_| bad("has a line break or a control character in its value"))?;
        // A miscounted length would cut the body short, or leave the server waiting.
        if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
            context.note(format!("The header `{name}` was ignored: the length comes from `body`."));
            continue;
        }
        headers.try_append(name, value).map_err(|_| bad("is one too many"))?;
    }
    match call.body.as_deref().unwrap_or_default().trim_start() {
        // Some servers insist on a length with these methods.
        "" if matches!(call.method, Method::Post | Method::Put | Method::Patch) => {
            headers.insert(CONTENT_LENGTH, call.body.as_ref().map_or(0, String::len).into());
        }
        body if body.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(body).is_ok() => {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        // Servers ignore a form that is not labelled as one.
        body if is_form(body) => {
            headers
                .entry(CONTENT_TYPE)
                .or_insert(HeaderValue::from_static("application/x-www-form-urlencoded"));
        }
        _ => {}
    }
    Ok(headers)
}

fn is_form(body: &str) -> bool {
    let is_name =
        |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "_-.[]%".contains(letter));
    !body.contains('\n')
        && body.split('&').all(|field| field.split_once('=').is_some_and(|(name, _)| is_name(name)))
}

/// The innermost cause is the one that says something.
pub fn failure(error: reqwest::Error) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let remedy = if cause.contains("UnknownIssuer") {
        " To trust its issuer, put that certificate in /usr/local/share/ca-certificates and run \
         `update-ca-certificates`."
    } else {
        ""
    };
    Failure(format!("The request failed: {cause}.{remedy}"))
}

/// rustls's error comes wrapped in several that hide its type.
pub fn is_about_certificate(failure: &Failure) -> bool {
    failure.0.contains("invalid peer certificate")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_localhost_is_refused() {
        let hosts = "localhost LOCALHOST. app.localhost ip6-localhost 127.0.0.1 127.9.9.9. 127.1 2130706433 0x7f.1 \
                     0177.0.0.1 0 0.0.0.0 [::1] [::] [::ffff:127.0.0.1] user@localhost ①②⑦.0.0.1 198.18.0.1";
        for host in hosts.split(' ') {
            assert!(
                parse_url(&format!("http://{host}:8000/")).unwrap_err().0.contains("`terminal`"),
                "{host}"
            );
        }
        for host in ["localhost.site.test", "notlocalhost", "localhost@site.test"] {
            assert!(parse_url(&format!("https://{host}/")).is_ok(), "{host}");
        }
    }
}
