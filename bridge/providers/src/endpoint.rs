//! A provider's address and key. No other file sees the key.

use reqwest::header::HeaderValue;
use reqwest::{Client, Method, RequestBuilder, redirect};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use crate::config::{ProviderConfig, SetupError};
use crate::failure::root_cause;
use crate::vendor::{Access, Vendor};
use crate::wire::Protocol;

/// Later versions refuse `temperature` on every model.
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Endpoint {
    /// Where the operator sets the key, for messages.
    pub key_setting: String,
    /// Likewise for the address.
    pub url_setting: String,
    protocol: Protocol,
    base_url: Url,
    key: Option<SecretString>,
    client: Client,
}

pub enum Readiness {
    Ready(Box<Endpoint>),
    /// This variable is not set.
    Lacks(String),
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
        let built_in_variable = |suffix| is_built_in.then(|| format!("{}_{suffix}", name.to_uppercase()));
        let table_key = |key| format!("{key} of [providers.{name}]");

        let url_variable = built_in_variable("BASE_URL");
        let (url, url_setting) = match (url_variable.as_ref().and_then(read), &config.base_url, url_variable)
        {
            (url, None, Some(variable)) | (url @ Some(_), _, Some(variable)) => (url, variable),
            (_, url, _) => (url.clone(), table_key("base_url")),
        };
        let url = match (url, vendor.access) {
            (Some(url), _) => url,
            (None, Access::Key { base_url }) => base_url.to_owned(),
            (None, Access::Address) => return Ok(Readiness::Lacks(url_setting)),
            (None, Access::Configuration) => return Err(SetupError::NoBaseUrl(name.to_owned())),
        };

        let key_variable = config.api_key_env.clone().or_else(|| built_in_variable("API_KEY"));
        let key = key_variable.as_ref().and_then(read);
        let key_setting = key_variable.unwrap_or_else(|| table_key("api_key_env"));
        let needs_key = config.api_key_env.is_some() || matches!(vendor.access, Access::Key { .. });
        if key.is_none() && needs_key {
            return Ok(Readiness::Lacks(key_setting));
        }
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(SetupError::MalformedKey(key_setting));
        }

        let base_url =
            parse_base_url(&url, vendor).ok_or(SetupError::MalformedBaseUrl(url_setting.clone()))?;
        let client = client_for(&base_url).map_err(|error| SetupError::Client(root_cause(&error)))?;
        let (protocol, key) = (vendor.protocol, key.map(SecretString::from));
        Ok(Readiness::Ready(Box::new(Self { key_setting, url_setting, protocol, base_url, key, client })))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}/{path}", self.base_url.path().trim_end_matches('/')));
        let request = self.client.request(method, url);
        let key = self.key.as_ref().map(ExposeSecret::expose_secret);
        match (self.protocol, key) {
            (Protocol::Anthropic, _) => {
                let request = request.header("anthropic-version", ANTHROPIC_VERSION);
                let Some(mut key) = key.and_then(|key| HeaderValue::from_str(key).ok()) else {
                    return request;
                };
                key.set_sensitive(true);
                request.header("x-api-key", key)
            }
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        }
    }

    /// Some servers quote the key that they were sent.
    pub fn redact(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key.expose_secret(), "[key]"))
    }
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
