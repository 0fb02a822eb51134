//! One outside service: where it is, its key, and a bounded exchange with it.

use std::time::Duration;

use gangway_core::web::WebError;
use gangway_protocol::text;
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::Url;

use crate::config::{ConfigError, Variables};

const PATIENCE: Duration = Duration::from_secs(30);

/// Names Gangway, in the form that sites expect of a program that reads their pages.
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; Gangway/", env!("CARGO_PKG_VERSION"), ")");

pub struct Facts {
    pub name: &'static str,
    /// `None` for one that people run themselves.
    pub base_url: Option<&'static str>,
    pub url_variable: &'static str,
    pub key_variable: Option<&'static str>,
    /// Once decompressed.
    pub max_reply_bytes: usize,
}

pub struct Service {
    pub facts: Facts,
    base_url: String,
    key: SecretString,
    client: Client,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: String,
}

impl Service {
    pub fn new(
        facts: Facts,
        configured_url: Option<&str>,
        variables: Variables,
    ) -> Result<Self, ConfigError> {
        let base_url = variables(facts.url_variable).or(configured_url.or(facts.base_url).map(str::to_owned));
        let base_url = base_url
            .as_deref()
            .and_then(parse_base_url)
            .ok_or(ConfigError::BadUrl { service: facts.name, variable: facts.url_variable })?;
        let key = |variable| variables(variable).ok_or(ConfigError::NoKey { service: facts.name, variable });
        Ok(Self {
            base_url: base_url.as_str().trim_end_matches('/').to_owned(),
            key: facts.key_variable.map(key).transpose()?.unwrap_or_default().into(),
            // A redirect would take the key along.
            client: Client::builder()
                .redirect(Policy::none())
                .timeout(PATIENCE)
                .user_agent(USER_AGENT)
                .build()?,
            facts,
        })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.base_url))
    }

    pub fn key(&self) -> &str {
        self.key.expose_secret()
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, WebError> {
        let Facts { name, max_reply_bytes, .. } = self.facts;
        let unreachable = |error| WebError(format!("{name} gave no answer: {}.", root_cause(error)));
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&piece);
            if body.len() > max_reply_bytes {
                return Err(WebError(format!("{name} sent over {}.", text::size(max_reply_bytes as u64))));
            }
        }
        Ok(Reply { status: response.status(), body: String::from_utf8_lossy(&body).into_owned() })
    }
}

impl Facts {
    /// Reads a successful reply. Nothing of another is passed on, since it may quote the key.
    pub fn json<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T, WebError> {
        self.check(reply.status)?;
        serde_json::from_str(&reply.body).map_err(|_| self.not_understood())
    }

    pub fn check(&self, status: StatusCode) -> Result<(), WebError> {
        let meaning = match (status.as_u16(), self.key_variable) {
            (200, _) => return Ok(()),
            (401 | 403, Some(variable)) => format!(" The operator should check {variable}."),
            (402 | 432 | 433, _) => " Its quota is used up.".to_owned(),
            (429, _) => " It wants fewer requests, so wait before the next.".to_owned(),
            (300..=308 | 404, _) => " The operator should check its `base_url`.".to_owned(),
            _ => String::new(),
        };
        Err(WebError(format!("{} answered HTTP {}.{meaning}", self.name, status.as_u16())))
    }

    pub fn not_understood(&self) -> WebError {
        WebError(format!("{} sent a reply of an unknown form.", self.name))
    }
}

pub fn parse_base_url(text: &str) -> Option<Url> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none())
}

/// Without the URL, which can hold a password or a token.
pub fn root_cause(error: reqwest::Error) -> String {
    gangway_core::root_cause(&error.without_url())
}

/// A service's text, on one line and bounded.
pub fn one_line(given: &str, max_bytes: usize) -> String {
    let words =
        given.split(|next: char| next.is_whitespace() || next.is_control()).filter(|word| !word.is_empty());
    text::preview(&words.collect::<Vec<_>>().join(" "), max_bytes)
}
