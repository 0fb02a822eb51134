//! What the loop needs from a model provider.

use std::fmt;
use std::ops::AddAssign;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::{AssistantMessage, Message};
use crate::secrets::Secrets;
use crate::usage::Payer;

#[async_trait]
pub trait Models: Send + Sync {
    /// Checks that a model's provider is set up. Without a name, picks the first such provider's default model.
    fn resolve(&self, name: Option<&ModelName>, keys: Keys<'_>) -> Result<ModelName, ModelError>;

    /// The default and the configured models of the providers that these keys open.
    fn offered(&self, keys: Keys<'_>) -> Vec<ModelName>;

    /// Whose key a request to this model would use.
    fn payer(&self, model: &ModelName, keys: Keys<'_>) -> Payer;

    /// The size of a model's window, where it is known or configured.
    fn context_tokens(&self, model: &ModelName) -> Option<u32>;

    /// A model is taken to see images unless it is configured otherwise.
    fn has_vision(&self, model: &ModelName) -> bool;

    /// Whether a secret of this name is a provider's key.
    fn is_key_name(&self, name: &str) -> bool;

    /// Asks for one reply, retrying what may pass. Dropping the future abandons the request.
    async fn reply(
        &self,
        request: ModelRequest<'_>,
        keys: Keys<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError>;
}

/// Which provider keys may be used.
#[derive(Clone, Copy, Debug)]
pub enum Keys<'a> {
    Operator,
    /// An agent's own, and the operator's where it has none.
    OwnFirst(&'a Secrets),
    OwnOnly(&'a Secrets),
}

impl<'a> Keys<'a> {
    /// The agent's secret of this name.
    pub fn own(self, name: &str) -> Option<&'a str> {
        match self {
            Self::Operator => None,
            Self::OwnFirst(secrets) | Self::OwnOnly(secrets) => secrets.value(name),
        }
    }
}

/// A provider and one of its models, as `provider/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ModelName(String);

impl ModelName {
    const MAX_BYTES: usize = 256;

    pub fn provider(&self) -> &str {
        self.0.split_once('/').map_or("", |(provider, _)| provider)
    }

    /// The provider's own name for the model, which may hold more slashes.
    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or("", |(_, name)| name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ModelName {
    type Error = MalformedModelName;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let model = Self(name);
        let is_plain = model.0.len() <= Self::MAX_BYTES && !model.0.contains(char::is_control);
        if is_plain && !model.provider().is_empty() && !model.name().is_empty() {
            Ok(model)
        } else {
            Err(MalformedModelName(gangway_protocol::text::preview(&model.0, 80)))
        }
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a model: write it as provider/name, such as anthropic/claude-sonnet-5-6")]
pub struct MalformedModelName(String);

#[derive(Clone, Copy, Debug)]
pub struct ModelRequest<'a> {
    pub model: &'a ModelName,
    pub prompt: &'a Prompt,
    pub messages: &'a [Message],
    pub tool_choice: &'a ToolChoice,
    /// The same for all requests of one conversation, for providers that route by it. It may name a user.
    pub cache_key: &'a str,
}

/// The start of every request. It is stored and replayed as it is, since caches and signatures depend on that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub system: String,
    pub tools: Vec<ToolSchema>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSchema {
    pub name: String,
    pub description: String,
    /// A JSON Schema of an object, in the subset that every provider takes: no references, unions, `const`,
    /// `format` or nullable types.
    pub parameters: serde_json::Value,
}

/// Whether a model may, must or must not call tools: `auto`, `required`, `none`, or the name of the one to call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    #[default]
    Auto,
    Required,
    None,
    #[serde(untagged)]
    Tool(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
    /// The request is being retried, so the deltas so far are void.
    Reset,
}

/// A reply whose stream reached its proper end.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub message: AssistantMessage,
    pub ending: Ending,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model finished, with or without calls.
    Complete,
    /// A token limit ended it, so its calls must not run.
    CutOff,
    /// The model or a filter refused, so its calls must not run.
    Refused,
}

/// Tokens. The four counts do not overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Input that was neither read from a cache nor written to one.
    pub input_tokens: u64,
    /// Includes reasoning.
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
}

impl Usage {
    pub fn total(&self) -> u64 {
        let counts = [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens];
        counts.into_iter().fold(0, u64::saturating_add)
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_sub(earlier.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_sub(earlier.cache_write_tokens),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub kind: ModelErrorKind,
    /// For the user: the cause and the remedy. It never holds a key.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelErrorKind {
    /// The provider is unknown, or lacks its key.
    NotSetUp,
    BadKey,
    /// Credit or a quota ran out, which waiting a little does not mend.
    Quota,
    ContextOverflow,
    /// An image in the history was refused. The loop drops the images and asks again.
    ImageRejected,
    /// Replayed reasoning was refused. The loop drops it and asks again.
    ReasoningRejected,
    /// The request was refused for another reason.
    Rejected,
    /// Rate limits, server errors, stalls or broken streams outlasted the retries.
    Unavailable,
}

impl ModelErrorKind {
    /// The `code` of an error in the API.
    pub fn code(self) -> &'static str {
        match self {
            Self::NotSetUp => "provider_not_set_up",
            Self::BadKey => "provider_key_refused",
            Self::Quota => "provider_quota",
            Self::ContextOverflow => "context_overflow",
            Self::ImageRejected | Self::ReasoningRejected | Self::Rejected => "provider_refused",
            Self::Unavailable => "provider_unavailable",
        }
    }
}
