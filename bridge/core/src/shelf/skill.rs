//! Skills: instructions that are kept under a name, for a model or a user to call up.

use std::collections::BTreeMap;

use futures::StreamExt;
use gangway_protocol::HOME;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::Document;
use super::library::check_not_shared;
use super::{Item, Name, Shelf, Source, no_such};
use crate::agent::AgentId;
use crate::{Bridge, Error};

pub const MAX_SKILL_BYTES: usize = 64_000;
/// The longest path on Linux.
const MAX_FOLDER_BYTES: usize = 4_096;
const ARGUMENTS: &str = "$ARGUMENTS";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Skill {
    pub name: Name,
    pub source: Source,
    /// What it is for, and when to use it.
    pub description: String,
    /// The only tools for the rest of a turn that runs it. Null for all.
    pub tools: Option<Vec<String>>,
    /// The model for the rest of that turn.
    pub model: Option<String>,
    /// Whether only a user can run it.
    pub user_only: bool,
    /// Where in the sandbox its other files are.
    pub folder: Option<String>,
    /// As it was written, with its front matter.
    pub content: String,
}

impl Item for Skill {
    const KIND: &'static str = "skill";
    const MAX_COUNT: usize = 100;

    fn name(&self) -> &str {
        self.name.as_str()
    }
}

impl Skill {
    pub(super) fn parse(
        content: &str,
        name: Option<&Name>,
        of_file: Option<&str>,
        source: Source,
    ) -> Result<Self, Error> {
        if content.len() > MAX_SKILL_BYTES {
            let advice = "move the rest to other files of its folder";
            return Err(Error::Invalid(format!("a skill has at most {MAX_SKILL_BYTES} bytes: {advice}")));
        }
        let document = Document::parse(content)?;
        Ok(Self {
            name: document.name(name, of_file)?,
            source,
            description: document.description(),
            tools: document.tools(),
            model: document.model(),
            user_only: document.is_set("disable_model_invocation"),
            folder: None,
            content: content.to_owned(),
        })
    }
}

impl Bridge {
    /// An agent that its first message is yet to make has the shared ones.
    pub async fn skills(&self, agent: &AgentId) -> Result<Vec<Skill>, Error> {
        match self.agent(agent).await {
            Err(Error::NoSuchAgent(_)) if self.records.defaults.auto_create => {
                Ok(self.records.defaults.library.skills.values().cloned().collect())
            }
            found => self.shelf(&found?).skills().await,
        }
    }
}

impl Shelf<'_> {
    /// With the bundled ones and the operator's, in the order of their names.
    pub async fn skills(&self) -> Result<Vec<Skill>, Error> {
        let own = self.all::<Skill>().await?.into_iter().map(|skill| (skill.name.clone(), skill));
        let all: BTreeMap<_, _> = own.chain(self.bridge.records.defaults.library.skills.clone()).collect();
        Ok(all.into_values().collect())
    }

    pub async fn skill(&self, name: &Name) -> Result<Skill, Error> {
        self.find_skill(name).await?.ok_or_else(|| no_such::<Skill>(name.as_str()))
    }

    /// `folder` is where its other files are in the sandbox. Without one, a skill that is replaced keeps its own.
    pub async fn save_skill(
        &mut self,
        name: Option<&Name>,
        content: &str,
        folder: Option<&str>,
    ) -> Result<Skill, Error> {
        let folder = folder.map(|folder| self.words("folder", folder, MAX_FOLDER_BYTES)).transpose()?;
        let of_folder = folder.as_deref().and_then(|folder| folder.trim_end_matches('/').rsplit('/').next());
        let skill =
            Skill::parse(&self.text("content", content, usize::MAX)?, name, of_folder, Source::Agent)?;
        self.check_own_skill(&skill.name)?;
        self.bridge.model_named(self.agent, skill.model.as_deref()).await?;
        let earlier = self.find::<Skill>(skill.name.as_str()).await?;
        let skill = Skill { folder: folder.or(earlier.and_then(|earlier| earlier.folder)), ..skill };
        self.save(&skill).await.map(|()| skill)
    }

    pub async fn delete_skill(&mut self, name: &Name) -> Result<Skill, Error> {
        // One of the agent's own may lie hidden under one that the operator has added since.
        self.remove(name.as_str()).await.or_else(|error| self.check_own_skill(name).and(Err(error)))
    }

    /// The skill that a message such as `/review the parser` calls for, and the rest of the message.
    pub async fn skill_called<'t>(&self, text: &'t str) -> Result<Option<(Skill, &'t str)>, Error> {
        let is_on = self.agent.settings.tools.matches("skill");
        let Some(command) = text.trim().strip_prefix('/').filter(|_| is_on) else { return Ok(None) };
        let (word, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        // Telegram's commands cannot hold a dash.
        for name in [word.to_owned(), word.replace('_', "-")].iter().filter_map(|word| word.parse().ok()) {
            if let Some(skill) = self.find_skill(&name).await? {
                return Ok(Some((skill, arguments.trim())));
            }
        }
        Ok(None)
    }

    /// What a model is told to do. The files of an operator's skill are put in the sandbox first.
    pub(crate) async fn instructions(&self, skill: &Skill, arguments: &str) -> Result<String, Error> {
        let body = Document::parse(&skill.content)?.body;
        let mut text = format!("[Follow the skill `{}`.", skill.name);
        if let Some(folder) = self.unpack(skill).await?.as_ref().or(skill.folder.as_ref()) {
            text += &format!(" Its files are in {folder:?}, and its relative paths start there.");
        }
        if let Some(tools) = &skill.tools {
            text += &format!(" For the rest of this turn your tools are limited to: {}.", tools.join(", "));
        }
        // Long arguments in many places could come to any size.
        let is_inserted =
            (1..=MAX_SKILL_BYTES / arguments.len().max(1)).contains(&body.matches(ARGUMENTS).count());
        text += &format!("]\n\n{}", if is_inserted { body.replace(ARGUMENTS, arguments) } else { body });
        if !is_inserted && !arguments.is_empty() {
            text += &format!("\n\n[Its arguments]\n{arguments}");
        }
        Ok(text)
    }

    async fn unpack(&self, skill: &Skill) -> Result<Option<String>, Error> {
        let Some(files) =
            self.bridge.records.defaults.library.files.get(&skill.name).filter(|files| !files.is_empty())
        else {
            return Ok(None);
        };
        let folder = format!("{HOME}/.skills/{}", skill.name);
        for (path, bytes) in files {
            let bytes = futures::stream::iter([Ok(bytes.clone())]).boxed();
            self.bridge.sandboxes.upload(self.agent, &format!("{folder}/{path}"), bytes).await?;
        }
        Ok(Some(folder))
    }

    async fn find_skill(&self, name: &Name) -> Result<Option<Skill>, Error> {
        match self.bridge.records.defaults.library.skills.get(name) {
            Some(shared) => Ok(Some(shared.clone())),
            None => self.find(name.as_str()).await,
        }
    }

    fn check_own_skill(&self, name: &Name) -> Result<(), Error> {
        check_not_shared(
            name,
            self.bridge.records.defaults.library.skills.get(name).map(|skill| skill.source),
        )
    }
}
