//! Serving previews: requests for a host under `preview_url` go to a server in a sandbox, and never to the API.

mod headers;
mod page;
mod proxy;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use gangway_core::Bridge;
use gangway_core::addresses::Addresses;
use gangway_core::ownership::Duty;

use self::headers::Names;
use self::page::Page;
use crate::cluster::forward;

/// Outside all of the API's layers, so that a preview gets none of its headers, and is in none of its logs.
pub fn in_front_of(api: Router, bridge: Bridge) -> Router {
    Router::new().fallback_service(api).layer(middleware::from_fn_with_state(bridge, divert))
}

async fn divert(State(bridge): State<Bridge>, request: Request, api: Next) -> Response {
    let named = request.headers().get_all(HOST).iter().filter_map(|host| host.as_bytes().try_into().ok());
    let found = (request.uri().authority().cloned().into_iter().chain(named))
        .find_map(|host: Authority| Some((label(host.host(), &bridge.addresses)?, host)));
    match found {
        Some((label, host)) => visit(&bridge, &label, host, request).await.into_response(),
        None => api.run(request).await,
    }
}

async fn visit(bridge: &Bridge, label: &str, host: Authority, request: Request) -> Result<Response, Page> {
    let (agent, preview) = bridge.open_preview(label).await?;
    let names = Names { scheme: bridge.addresses.preview_url.scheme(), host, port: preview.port };
    let here = async |request| {
        let connection = bridge.sandboxes.connect(&agent, preview.port).await?;
        proxy::exchange(request, connection, &names, preview.time_left()).await
    };
    let duty = Duty::Agent(agent.id.clone());
    Ok(forward::at_owner(bridge, &duty, request, |request| here(request).map(IntoResponse::into_response))
        .await?)
}

/// All that stands before the domain of previews, unless the host is the bridge's own.
fn label(host: &str, addresses: &Addresses) -> Option<String> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let label = host.strip_suffix(addresses.preview_url.domain())?.strip_suffix('.')?;
    let is_own = url::Url::parse(&addresses.public_url).is_ok_and(|own| own.host_str() == Some(&host));
    (!is_own).then(|| label.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_under_the_domain_is_a_preview_but_the_bridges_own() {
        let addresses = Addresses {
            public_url: "https://agents.example.test/base".to_owned(),
            preview_url: "https://*.example.test".parse().unwrap(),
        };
        for (host, expected) in [
            ("a.example.test", Some("a")),
            ("A.Example.Test.", Some("a")),
            ("a.agents.example.test", Some("a.agents")),
            ("Agents.example.test.", None),
            ("example.test", None),
            ("anexample.test", None),
            ("127.0.0.1", None),
        ] {
            assert_eq!(label(host, &addresses).as_deref(), expected, "{host}");
        }
    }
}
