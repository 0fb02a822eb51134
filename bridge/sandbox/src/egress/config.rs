//! The `[egress]` table.

use std::collections::HashMap;
use std::fmt;
use std::net::SocketAddr;

use gangway_core::host_pattern::Host;
use gangway_core::settings::Globs;
use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EgressConfig {
    /// Services that sandboxes may reach whatever `egress_allow` says.
    pub(super) routes: HashMap<Endpoint, Route>,
    /// Ranges that names may resolve to although they are not public, as behind a resolver that makes up addresses.
    pub(super) allowed_ranges: Vec<IpNet>,
    /// An HTTP proxy for all but routes, instead of the one in `HTTPS_PROXY`.
    proxy: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the proxy for egress must be written like http://proxy.example:3128: correct [egress] proxy or HTTPS_PROXY"
)]
pub struct BadProxy;

impl EgressConfig {
    pub(super) fn proxies(&self, variable: &dyn Fn(&str) -> Option<String>) -> Result<Matcher, BadProxy> {
        let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_ascii_lowercase()));
        let proxy = self.proxy.clone().or_else(|| either_case("HTTPS_PROXY")).unwrap_or_default();
        // One that cannot be used is an error, since going round it is not what the operator wants.
        let parsed =
            Matcher::builder().all(&proxy).build().intercept(&http::Uri::from_static("https://any.invalid"));
        if !proxy.is_empty() && parsed.is_none_or(|parsed| parsed.uri().scheme_str() != Some("http")) {
            return Err(BadProxy);
        }
        Ok(Matcher::builder().all(proxy).no(either_case("NO_PROXY").unwrap_or_default()).build())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl TryFrom<String> for Endpoint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            Some(Self { host: Host::parse(host.trim_matches(['[', ']']))?, port: port.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not a host and a port: write it like wiki.test:80"))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Name(name) => write!(formatter, "{name}:{}", self.port),
            Host::Address(address) => SocketAddr::new(*address, self.port).fmt(formatter),
        }
    }
}

/// Written as its target alone, or as a table.
#[derive(Clone, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Route {
    pub to: Endpoint,
    #[serde(default = "Globs::all")]
    pub agents: Globs,
}

impl<'de> Deserialize<'de> for Route {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;

        impl<'de> de::Visitor<'de> for EitherForm {
            type Value = Route;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(r#""host:port" or { to = "host:port", agents = ["name-*"] }"#)
            }

            fn visit_str<E: de::Error>(self, to: &str) -> Result<Route, E> {
                Ok(Route { to: to.to_owned().try_into().map_err(E::custom)?, agents: Globs::all() })
            }

            fn visit_map<M: de::MapAccess<'de>>(self, table: M) -> Result<Route, M::Error> {
                Route::deserialize(MapAccessDeserializer::new(table))
            }
        }

        deserializer.deserialize_any(EitherForm)
    }
}
