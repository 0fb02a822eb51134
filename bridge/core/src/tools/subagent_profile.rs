use async_trait::async_trait;
use gangway_protocol::tools::{Offer, Risk, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::edit::{self, Edit, needed};
use crate::Error;
use crate::message::ToolResult;
use crate::shelf::Shelf;
use crate::shelf::profile::Profile;

/// Keep profiles for `subagent`. A profile is the sub-agent's instructions in Markdown. Its front matter has `name`, a
/// `description` of when to use it, and optionally `tools` and `model`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubagentProfile {
    action: Action,
    name: Option<String>,
    content: Option<String>,
    /// Replace the profile of this name.
    #[serde(default)]
    overwrite: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Save,
    List,
    Delete,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SubagentProfileDetails {
    /// Those listed, or the one acted on, without their content.
    pub profiles: Vec<Profile>,
}

impl Tool for SubagentProfile {
    const NAME: &'static str = "subagent_profile";
    const OFFER: Offer = Offer::OnDemand;
    type Details = SubagentProfileDetails;

    fn risk(&self) -> Risk {
        match self.action {
            Action::List => Risk::Read,
            Action::Save | Action::Delete => Risk::Write,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        edit::subjects(self.action)
    }
}

#[async_trait]
impl Edit for SubagentProfile {
    async fn apply(&self, shelf: &mut Shelf<'_>, _: &Scope<'_>) -> Result<ToolResult, Error> {
        let (content, mut profiles) = match self.action {
            Action::Save => {
                let name = edit::filled(self.name.as_deref()).map(str::parse).transpose()?;
                let profile = shelf
                    .save_profile(name.as_ref(), needed("content", &self.content)?, self.overwrite)
                    .await?;
                (format!("Saved `{}`.", profile.name), vec![profile])
            }
            Action::List => {
                let profiles = shelf.profiles().await?;
                let line =
                    |profile: &Profile| edit::entry(&profile.name, profile.source, &profile.description);
                (edit::lines(profiles.iter().map(line)), profiles)
            }
            Action::Delete => {
                let profile = shelf.delete_profile(&needed("name", &self.name)?.parse()?).await?;
                (format!("Deleted `{}`.", profile.name), vec![profile])
            }
        };
        profiles.iter_mut().for_each(|profile| profile.content.clear());
        Ok(ToolResult::new(content, &SubagentProfileDetails { profiles }))
    }
}
