//! The `[providers]` and `[models]` tables of the configuration.

use std::num::NonZeroU32;

use gangway_core::model::ModelName;
use serde::{Deserialize, Serialize};

use crate::wire::Protocol;

/// `[providers.NAME]`. Under a built-in name, what is left out keeps that vendor's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub protocol: Option<Protocol>,
    pub base_url: Option<String>,
    /// The name of the variable that holds the key.
    pub api_key_env: Option<String>,
    /// How long an answer may take to start.
    pub first_byte_seconds: Option<NonZeroU32>,
    /// How long it may then be silent.
    pub idle_seconds: Option<NonZeroU32>,
    /// How long one reply may take, with its retries.
    pub total_seconds: Option<NonZeroU32>,
    pub max_retries: Option<u8>,
}

/// `[models."provider/name"]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub context_tokens: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub vision: Option<bool>,
    /// In the vendor's own words, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    pub temperature: Option<f64>,
}

/// None of these quotes a value, since a key pasted in the wrong place is a common cause.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("{0:?} cannot name a provider: use only letters, digits, - and _")]
    MalformedName(String),
    #[error("[providers.{0}] needs a base_url, such as \"http://127.0.0.1:8080/v1\"")]
    NoBaseUrl(String),
    #[error("{0} must be an http:// or https:// URL with no user or password in it")]
    MalformedBaseUrl(String),
    #[error("api_key_env of [providers.{0}] must name a variable, such as MY_KEY, and not be the key itself")]
    MalformedVariable(String),
    #[error("{0} holds characters that no key has: set it to the key alone")]
    MalformedKey(String),
    #[error(
        "[models.\"{0}\"] names an unknown provider: correct it, or add [providers.{provider}]",
        provider = .0.provider()
    )]
    ModelWithoutProvider(ModelName),
    #[error("cannot make an HTTPS client ({0}): install the system's CA certificates")]
    Client(String),
}
