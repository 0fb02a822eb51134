//! Which model a turn gets, and on whose key.

use crate::agent::{Agent, AgentId};
use crate::model::{Keys, ModelName};
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::{Bridge, Error};

impl Bridge {
    /// Whether the agent's user may give up the agent's own model for the default one.
    pub fn check_default_model(&self, agent: &Agent) -> Result<(), Error> {
        let default = self.records.defaults.settings.model.as_ref();
        agent.check_model(&self.models.resolve(default, agent.provider_keys())?)
    }

    /// The models to offer an agent's user, the default first. The agent need not exist yet.
    pub async fn models_on_offer(&self, agent: &AgentId) -> Result<Vec<ModelName>, Error> {
        let (settings, secrets) = match self.agent(agent).await {
            Ok(agent) => (agent.settings, agent.secrets),
            Err(Error::NoSuchAgent(_)) => (self.records.defaults.settings.clone(), Secrets::default()),
            Err(other) => return Err(other),
        };
        let keys = provider_keys(&settings, &secrets);
        let named = settings.models.patterns().filter(|glob| !glob.contains(['*', '?']));
        let named =
            named.filter_map(|name| self.models.resolve(Some(&name.to_owned().try_into().ok()?), keys).ok());
        let mut models = Vec::from_iter(self.models.resolve(settings.model.as_ref(), keys).ok());
        for model in self.models.offered(keys).into_iter().chain(named) {
            if settings.models.matches(model.as_str()) && !models.contains(&model) {
                models.push(model);
            }
        }
        Ok(models)
    }

    /// The model that a skill, a profile or a call names. A name with no provider, such as `sonnet`, is only a wish.
    pub(crate) async fn model_named(
        &self,
        agent: &Agent,
        name: Option<&str>,
    ) -> Result<Option<ModelName>, Error> {
        let Some(name) = name.map(str::trim).filter(|name| !name.is_empty()) else { return Ok(None) };
        if !name.contains('/') {
            return Ok(self
                .models_on_offer(&agent.id)
                .await?
                .into_iter()
                .find(|model| model.name().to_lowercase().contains(&name.to_lowercase())));
        }
        let model =
            ModelName::try_from(name.to_owned()).map_err(|error| Error::Invalid(error.to_string()))?;
        self.choose_model(agent, self.unless_default(agent, Some(model))).map(Some)
    }

    /// For asking again for a model that was chosen before. The default is allowed even if `models` does not list it.
    pub(crate) fn unless_default(&self, agent: &Agent, model: Option<ModelName>) -> Option<ModelName> {
        model.filter(|model| self.choose_model(agent, None).ok().as_ref() != Some(model))
    }

    pub fn choose_model(&self, agent: &Agent, wanted: Option<ModelName>) -> Result<ModelName, Error> {
        if let Some(model) = &wanted {
            agent.check_model(model)?;
        }
        Ok(self.models.resolve(wanted.as_ref().or(agent.settings.model.as_ref()), agent.provider_keys())?)
    }
}

impl Agent {
    pub(crate) fn provider_keys(&self) -> Keys<'_> {
        provider_keys(&self.settings, &self.secrets)
    }

    /// Whether the agent's user may choose this model.
    pub fn check_model(&self, model: &ModelName) -> Result<(), Error> {
        let is_allowed =
            self.settings.model.as_ref() == Some(model) || self.settings.models.matches(model.as_str());
        is_allowed.then_some(()).ok_or_else(|| Error::ModelNotAllowed(model.clone()))
    }
}

fn provider_keys<'a>(settings: &Settings, secrets: &'a Secrets) -> Keys<'a> {
    if settings.own_key_only { Keys::OwnOnly(secrets) } else { Keys::OwnFirst(secrets) }
}
