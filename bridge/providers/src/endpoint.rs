//! A provider's address and key. No other file sees the key.

use std::sync::{Arc, OnceLock};

use gangway_core::root_cause;
use reqwest::header::HeaderValue;
use reqwest::{Client, Method, RequestBuilder, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use crate::config::{ProviderConfig, SetupError};
use crate::failure::Failure;
use crate::vendor::{Access, Vendor};
use crate::wire::Protocol;

/// Later versions refuse `temperature` on every model.
const ANTHROPIC_VERSION: &str = "2023-06-01";

#[derive(Clone)]
pub struct Endpoint {
    /// Where the key is set, for messages.
    pub key_setting: String,
    /// Likewise for the address.
    pub url_setting: String,
    protocol: Protocol,
    base_url: Url,
    key: Option<SecretString>,
    /// Made at first need, since most providers that lack a key are never used.
    client: Arc<OnceLock<Result<Client, String>>>,
}

pub enum Readiness {
    Ready(Box<Endpoint>),
    /// The operator has no key for it, but an agent may.
    LacksKey(Box<Endpoint>),
    /// This variable is not set.
    LacksAddress(String),
}

impl Endpoint {
    pub fn set_up(
        name: &str,
        vendor: &Vendor,
        config: &ProviderConfig,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Readiness, SetupError> {
        if !is_word(&name.replace('-', "_")) {
            return Err(SetupError::MalformedName(name.to_owned()));
        }
        if config.api_key_env.as_deref().is_some_and(|variable| !is_word(variable)) {
            return Err(SetupError::MalformedVariable(name.to_owned()));
        }
        let read = |name: &String| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let is_built_in = !matches!(vendor.access, Access::Configuration);
        let table_key = |key| format!("{key} of [providers.{name}]");

        let url_variable = is_built_in.then(|| format!("{}_BASE_URL", name.to_uppercase()));
        let (url, url_setting) = match (url_variable.as_ref().and_then(read), &config.base_url, url_variable)
        {
            (url, None, Some(variable)) | (url @ Some(_), _, Some(variable)) => (url, variable),
            (_, url, _) => (url.clone(), table_key("base_url")),
        };
        let url = match (url, vendor.access) {
            (Some(url), _) => url,
            (None, Access::Key { base_url }) => base_url.to_owned(),
            (None, Access::Address) => return Ok(Readiness::LacksAddress(url_setting)),
            (None, Access::Configuration) => return Err(SetupError::NoBaseUrl(name.to_owned())),
        };

        let key_variable = config.api_key_env.clone().or_else(|| is_built_in.then(|| usual_key_name(name)));
        let key = key_variable.as_ref().and_then(read);
        let key_setting = key_variable.unwrap_or_else(|| table_key("api_key_env"));
        let needs_key = config.api_key_env.is_some() || matches!(vendor.access, Access::Key { .. });
        let key = key.map(|key| parse_key(&key, &key_setting)).transpose()?;

        let base_url =
            parse_base_url(&url, vendor).ok_or(SetupError::MalformedBaseUrl(url_setting.clone()))?;
        let (protocol, client) = (vendor.protocol, Arc::default());
        let endpoint = Box::new(Self { key_setting, url_setting, protocol, base_url, key, client });
        if endpoint.key.is_none() && needs_key {
            return Ok(Readiness::LacksKey(endpoint));
        }
        endpoint.client()?;
        Ok(Readiness::Ready(endpoint))
    }

    /// The same address, with the key in an agent's secret.
    pub fn with_own_key(&self, secret: &str, key: &str) -> Result<Self, SetupError> {
        let key_setting = format!("this agent's secret {secret}");
        Ok(Self { key: Some(parse_key(key.trim(), &key_setting)?), key_setting, ..self.clone() })
    }

    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{path}", self.base_url.path().trim_end_matches('/')));
        let request =
            self.client().map_err(|error| Failure::unusable(error.to_string()))?.request(method, url);
        let key = self.key.as_ref().map(ExposeSecret::expose_secret);
        Ok(match (self.protocol, key) {
            (Protocol::Anthropic, _) => {
                let request = request.header("anthropic-version", ANTHROPIC_VERSION);
                let Some(mut key) = key.and_then(|key| HeaderValue::from_str(key).ok()) else {
                    return Ok(request);
                };
                key.set_sensitive(true);
                request.header("x-api-key", key)
            }
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        })
    }

    /// Some servers quote the key that they were sent.
    pub fn redact(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key.expose_secret(), "[key]"))
    }

    fn client(&self) -> Result<&Client, SetupError> {
        let made = self.client.get_or_init(|| client_for(&self.base_url).map_err(|error| root_cause(&error)));
        made.as_ref().map_err(|cause| SetupError::Client(cause.clone()))
    }
}

/// `NAME_API_KEY`.
pub fn usual_key_name(provider: &str) -> String {
    format!("{}_API_KEY", provider.to_uppercase().replace('-', "_"))
}

fn parse_key(key: &str, setting: &str) -> Result<SecretString, SetupError> {
    let fits_a_header = key.bytes().all(|byte| byte.is_ascii_graphic());
    fits_a_header.then(|| key.into()).ok_or_else(|| SetupError::MalformedKey(setting.to_owned()))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The URL that paths such as `models` are added to.
fn parse_base_url(text: &str, vendor: &Vendor) -> Option<Url> {
    let mut url = Url::parse(text).ok()?;
    if !matches!(url.scheme(), "http" | "https") || !url.username().is_empty() || url.password().is_some() {
        return None;
    }
    let path = url.path().trim_end_matches('/').to_owned();
    // Anthropic's SDK and Ollama's own client both take a URL without the version.
    let lacks_version = match vendor.protocol {
        Protocol::Anthropic => !path.ends_with("/v1"),
        _ => matches!(vendor.access, Access::Address) && path.is_empty(),
    };
    if lacks_version {
        url.set_path(&format!("{path}/v1"));
    }
    Some(url)
}

fn client_for(url: &Url) -> reqwest::Result<Client> {
    // A redirect would carry the key and the conversation to an address that nobody configured.
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("gangway/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
