//! Which model a turn gets.

use crate::agent::Agent;
use crate::model::ModelName;
use crate::{Bridge, Error};

impl Bridge {
    pub(crate) fn choose_model(&self, agent: &Agent, wanted: Option<ModelName>) -> Result<ModelName, Error> {
        if let Some(model) = &wanted {
            agent.check_model(model)?;
        }
        Ok(self.models.resolve(wanted.as_ref().or(agent.settings.model.as_ref()))?)
    }
}

impl Agent {
    /// Whether the agent's user may choose this model.
    pub fn check_model(&self, model: &ModelName) -> Result<(), Error> {
        let is_allowed =
            self.settings.model.as_ref() == Some(model) || self.settings.models.matches(model.as_str());
        is_allowed.then_some(()).ok_or_else(|| Error::ModelNotAllowed(model.clone()))
    }
}
