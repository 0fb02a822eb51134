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
use gangway_core::model::{Delta, Keys, ModelError, ModelErrorKind, ModelName, ModelRequest, Models, Reply};
use gangway_core::usage::Payer;

pub use crate::body::read_reply;
use crate::catalog::Model;
pub use crate::config::{ModelConfig, ProviderConfig, SetupError};
use crate::endpoint::{Endpoint, Readiness, usual_key_name};
pub use crate::format::{Format, FormatError};
use crate::provider::Provider;
use crate::vendor::{BUILT_IN, Vendor};
pub use crate::wire::Protocol;

const OWN_KEYS_ONLY: &str = "This agent may use only provider keys of its own (`own_key_only`).";

/// Every provider that is built in or configured.
pub struct Providers {
    /// Those that have an address, in the order in which a default model is looked for.
    reachable: Vec<Provider>,
    /// The names of those that the operator has not set up, each with the variable that would do it.
    lacking: Vec<(String, String)>,
    /// Each provider's name with that of a secret in which an agent can have its own key. The first found wins.
    key_names: Vec<(String, String)>,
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
        let (reachable, lacking, key_names) = Default::default();
        let mut this = Self { reachable, lacking, key_names, models: models.clone() };
        for name in built_in.chain(configured) {
            let config = providers.get(name).cloned().unwrap_or_default();
            let vendor = Vendor::configured(name, config.protocol);
            let key_names = [usual_key_name(name)].into_iter().chain(config.api_key_env.clone());
            this.key_names.extend(key_names.map(|key_name| (name.to_owned(), key_name)));
            let (lacking, endpoint) = match Endpoint::set_up(name, &vendor, &config, variable)? {
                Readiness::Ready(endpoint) => (None, Some(endpoint)),
                Readiness::LacksKey(endpoint) => (Some(endpoint.key_setting.clone()), Some(endpoint)),
                Readiness::LacksAddress(variable) => (Some(variable), None),
            };
            this.lacking.extend(lacking.map(|variable| (name.to_owned(), variable)));
            this.reachable.extend(endpoint.map(|endpoint| Provider::new(name, vendor, *endpoint, &config)));
        }
        match models.keys().find(|model| !this.names().any(|name| name == model.provider())) {
            Some(model) => Err(SetupError::ModelWithoutProvider(model.clone())),
            None => Ok(this),
        }
    }

    /// The names of the providers that are set up.
    pub fn ready(&self) -> Vec<&str> {
        let names = self.reachable.iter().map(|provider| provider.name.as_str());
        names.filter(|name| self.lacking_variable(name).is_none()).collect()
    }

    /// Tries a provider's address and key with a request that costs nothing. `Some` is a warning.
    pub async fn check(&self, provider: &str) -> Result<Option<String>, ModelError> {
        let provider = self.provider(provider, Keys::Operator)?;
        let warning = provider.check().await?;
        Ok(warning.or_else(|| self.small_window_warning(&provider)))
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

    fn lacking_variable(&self, provider: &str) -> Option<&str> {
        self.lacking.iter().find(|(name, _)| name == provider).map(|(_, variable)| variable.as_str())
    }

    fn reachable(&self, name: &str) -> Option<&Provider> {
        self.reachable.iter().find(|provider| provider.name == name)
    }

    /// The name and the value of the agent's key for this provider.
    fn own_key<'a>(&'a self, provider: &str, keys: Keys<'a>) -> Option<(&'a str, &'a str)> {
        let mut names = self.key_names.iter().filter(|(name, _)| name == provider);
        names.find_map(|(_, secret)| Some((secret.as_str(), keys.own(secret)?)))
    }

    /// Those that these keys open.
    fn usable<'a>(&'a self, keys: Keys<'a>) -> impl Iterator<Item = &'a Provider> {
        self.reachable.iter().filter(move |Provider { name, .. }| {
            let is_shared = !matches!(keys, Keys::OwnOnly(_)) && self.lacking_variable(name).is_none();
            is_shared || self.own_key(name, keys).is_some()
        })
    }

    /// A provider, holding the key that it is to use.
    fn provider(&self, name: &str, keys: Keys<'_>) -> Result<Provider, ModelError> {
        let found = self.usable(keys).find(|provider| provider.name == name);
        let mut provider = found.ok_or_else(|| not_set_up(self.why_unusable(name, keys)))?.clone();
        if let Some((secret, key)) = self.own_key(name, keys) {
            let malformed =
                |error| ModelError { kind: ModelErrorKind::BadKey, message: format!("{name}: {error}.") };
            provider.endpoint = provider.endpoint.with_own_key(secret, key).map_err(malformed)?;
        }
        Ok(provider)
    }

    fn why_unusable(&self, name: &str, keys: Keys<'_>) -> String {
        let secret = usual_key_name(name);
        match (self.reachable(name), self.lacking_variable(name), keys) {
            (Some(_), _, Keys::OwnOnly(_)) => format!("{OWN_KEYS_ONLY} Set its secret {secret}."),
            (Some(_), Some(variable), Keys::OwnFirst(_)) => format!(
                "{name} is not set up. Set {variable} and restart the bridge, or set this agent's secret {secret}."
            ),
            (_, Some(variable), _) => format!("{name} is not set up. Set {variable} and restart the bridge."),
            (_, None, _) => format!(
                "There is no provider {name:?}. Use one of {}, or add [providers.{name}] to gangway.toml.",
                self.names().collect::<Vec<_>>().join(", ")
            ),
        }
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

    fn why_no_default_model(&self, keys: Keys<'_>) -> String {
        if let Some(Provider { name, .. }) = self.usable(keys).next() {
            return format!("{name} has no default model. Set GANGWAY_MODEL to {name}/ and a model's name.");
        }
        if let Keys::OwnOnly(_) = keys {
            let secrets: Vec<_> =
                self.reachable.iter().map(|provider| usual_key_name(&provider.name)).collect();
            return format!("{OWN_KEYS_ONLY} Set one of its secrets {}.", secrets.join(", "));
        }
        let variables: Vec<_> = self.lacking.iter().map(|(_, variable)| variable.as_str()).collect();
        format!("No model provider is set up. Set one of {} and restart the bridge.", variables.join(", "))
    }
}

#[async_trait]
impl Models for Providers {
    fn resolve(&self, name: Option<&ModelName>, keys: Keys<'_>) -> Result<ModelName, ModelError> {
        let model =
            name.cloned().or_else(|| self.usable(keys).find_map(|provider| self.default_model(provider)));
        let model = model.ok_or_else(|| not_set_up(self.why_no_default_model(keys)))?;
        self.provider(model.provider(), keys).map(|_| model)
    }

    fn offered(&self, keys: Keys<'_>) -> Vec<ModelName> {
        let of_provider = |provider| {
            let mut configured: Vec<_> = self.models_of(provider).cloned().collect();
            configured.sort_by(|one, other| one.as_str().cmp(other.as_str()));
            self.default_model(provider).into_iter().chain(configured)
        };
        self.usable(keys).flat_map(of_provider).collect()
    }

    fn payer(&self, model: &ModelName, keys: Keys<'_>) -> Payer {
        if self.own_key(model.provider(), keys).is_some() { Payer::Agent } else { Payer::Operator }
    }

    fn context_tokens(&self, model: &ModelName) -> Option<u32> {
        let default = self.reachable(model.provider()).and_then(|provider| provider.vendor.silent_window);
        self.model(model).context_tokens.or(default)
    }

    fn has_vision(&self, model: &ModelName) -> bool {
        self.model(model).vision
    }

    fn is_key_name(&self, name: &str) -> bool {
        self.key_names.iter().any(|(_, key_name)| key_name == name)
    }

    async fn reply(
        &self,
        request: ModelRequest<'_>,
        keys: Keys<'_>,
        on_delta: &(dyn Fn(Delta) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        let provider = self.provider(request.model.provider(), keys)?;
        provider.reply(request, &self.model(request.model), on_delta).await
    }
}

fn not_set_up(message: String) -> ModelError {
    ModelError { kind: ModelErrorKind::NotSetUp, message }
}
