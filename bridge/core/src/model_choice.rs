//! Which model a turn gets, and on whose key.

use crate::agent::Agent;
use crate::model::{Keys, ModelName};
use crate::{Bridge, Error};

impl Bridge {
    /// Whether the agent's user may give up the agent's own model for the default one.
    pub fn check_default_model(&self, agent: &Agent) -> Result<(), Error> {
        let default = self.records.defaults.settings.model.as_ref();
        agent.check_model(&self.models.resolve(default, agent.provider_keys())?)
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
        if self.settings.own_key_only { Keys::OwnOnly(&self.secrets) } else { Keys::OwnFirst(&self.secrets) }
    }

    /// Whether the agent's user may choose this model.
    pub fn check_model(&self, model: &ModelName) -> Result<(), Error> {
        let is_allowed =
            self.settings.model.as_ref() == Some(model) || self.settings.models.matches(model.as_str());
        is_allowed.then_some(()).ok_or_else(|| Error::ModelNotAllowed(model.clone()))
    }
}
