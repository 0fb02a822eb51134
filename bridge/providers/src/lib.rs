//! Model providers: three wire protocols, with vendors as rows of data.
//!
//! A request goes from [`Providers`] to a `provider`, which has `replay` fit the history to the model and a
//! `wire` protocol write it. The answer comes back through `body` and that protocol, or else as a `failure`.

mod body;
mod catalog;
mod config;
mod endpoint;
mod failure;
mod format;
mod provider;
mod replay;
mod vendor;
mod wire;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use gangway_core::model::{Delta, ModelError, ModelErrorKind, ModelName, ModelRequest, Models, Reply};

use crate::catalog::Model;
pub use crate::config::{ModelConfig, ProviderConfig, SetupError};
use crate::endpoint::{Endpoint, Readiness};
pub use crate::format::{Format, FormatError};
use crate::provider::Provider;
use crate::vendor::{BUILT_IN, Vendor};
pub use crate::wire::Protocol;

/// Every provider that is built in or configured.
pub struct Providers {
    /// In the order in which a default model is looked for.
    ready: Vec<Provider>,
    /// The others' names, each with the variable that would set it up.
    lacking: Vec<(String, String)>,
    models: HashMap<ModelName, ModelConfig>,
}

impl Providers {
    /// `variable` looks up the environment. The program must have installed a rustls crypto provider.
    pub fn new(
        providers: &BTreeMap<String, ProviderConfig>,
        models: &HashMap<ModelName, ModelConfig>,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, SetupError> {
        let built_in = BUILT_IN.iter().map(|(name, _)| *name);
        let configured = providers.keys().map(String::as_str).filter(|name| Vendor::named(name).is_none());
        let mut this = Self { ready: Vec::new(), lacking: Vec::new(), models: models.clone() };
        for name in built_in.chain(configured) {
            let config = providers.get(name).cloned().unwrap_or_default();
            let vendor = Vendor::configured(name, config.protocol);
            match Endpoint::set_up(name, &vendor, &config, variable)? {
                Readiness::Ready(endpoint) => {
                    this.ready.push(Provider::new(name, vendor, *endpoint, &config))
                }
                Readiness::Lacks(variable) => this.lacking.push((name.to_owned(), variable)),
            }
        }
        match models.keys().find(|model| !this.names().any(|name| name == model.provider())) {
            Some(model) => Err(SetupError::ModelWithoutProvider(model.clone())),
            None => Ok(this),
        }
    }

    /// The names of the providers that are set up.
    pub fn ready(&self) -> Vec<&str> {
        self.ready.iter().map(|provider| provider.name.as_str()).collect()
    }

    /// The size of a model's window, where it is known or configured.
    pub fn context_tokens(&self, model: &ModelName) -> Option<u32> {
        let default = self.provider(model.provider()).ok().and_then(|provider| provider.vendor.silent_window);
        self.model(model).context_tokens.or(default)
    }

    /// Tries a provider's address and key with a request that costs nothing. `Some` is a warning.
    pub async fn check(&self, provider: &str) -> Result<Option<String>, ModelError> {
        let provider = self.provider(provider)?;
        let warning = provider.check().await?;
        Ok(warning.or_else(|| self.small_window_warning(provider)))
    }

    fn small_window_warning(&self, provider: &Provider) -> Option<String> {
        /// The prompt, one result of the default size and an answer need about this much.
        const USEFUL_TOKENS: u32 = 16_384;

        let default = provider.vendor.silent_window?;
        let windows = self.models_of(provider).filter_map(|model| self.context_tokens(model));
        let smallest = windows.min().unwrap_or(default);
        (smallest < USEFUL_TOKENS).then(|| {
            format!(
                "{} silently drops old messages past its window, which may be only {smallest} tokens. Start it with \
                 OLLAMA_CONTEXT_LENGTH at {USEFUL_TOKENS} or more, and set the model's context_tokens to match.",
                provider.name
            )
        })
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.ready().into_iter().chain(self.lacking.iter().map(|(name, _)| name.as_str()))
    }

    fn provider(&self, name: &str) -> Result<&Provider, ModelError> {
        self.ready.iter().find(|provider| provider.name == name).ok_or_else(|| {
            not_set_up(match self.lacking.iter().find(|(lacking, _)| lacking == name) {
                Some((_, variable)) => format!("{name} is not set up. Set {variable} and restart the bridge."),
                None => format!(
                    "There is no provider {name:?}. Use one of {}, or add [providers.{name}] to gangway.toml.",
                    self.names().collect::<Vec<_>>().join(", ")
                ),
            })
        })
    }

    fn model(&self, name: &ModelName) -> Model {
        Model::new(name.name(), self.models.get(name).cloned().unwrap_or_default())
    }

    fn models_of(&self, provider: &Provider) -> impl Iterator<Item = &ModelName> {
        self.models.keys().filter(|model| model.provider() == provider.name)
    }

    fn default_model(&self, provider: &Provider) -> Option<ModelName> {
        match provider.vendor.default_model {
            Some(model) => format!("{}/{model}", provider.name).try_into().ok(),
            None => self.models_of(provider).min_by_key(|model| model.as_str()).cloned(),
        }
    }

    fn why_no_default_model(&self) -> String {
        if let Some(Provider { name, .. }) = self.ready.first() {
            return format!("{name} has no default model. Set GANGWAY_MODEL to {name}/ and a model's name.");
        }
        let variables: Vec<_> = self.lacking.iter().map(|(_, variable)| variable.as_str()).collect();
        format!("No model provider is set up. Set one of {} and restart the bridge.", variables.join(", "))
    }
}

#[async_trait]
impl Models for Providers {
    fn resolve(&self, name: Option<&ModelName>) -> Result<ModelName, ModelError> {
        if let Some(name) = name {
            return self.provider(name.provider()).map(|_| name.clone());
        }
        let default = self.ready.iter().find_map(|provider| self.default_model(provider));
        default.ok_or_else(|| not_set_up(self.why_no_default_model()))
    }

    fn is_key_name(&self, name: &str) -> bool {
        self.names()
            .any(|provider| name == format!("{}_API_KEY", provider.to_ascii_uppercase().replace('-', "_")))
    }

    async fn reply(
        &self,
        request: ModelRequest<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        self.provider(request.model.provider())?.reply(request, &self.model(request.model), on_delta).await
    }
}

fn not_set_up(message: String) -> ModelError {
    ModelError { kind: ModelErrorKind::NotSetUp, message }
}
