//! Profiles: the instructions, tools and model of a kind of sub-agent.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::Document;
use super::library::check_not_shared;
use super::{Item, Name, Shelf, Source};
use crate::Error;

const MAX_PROFILE_BYTES: usize = 32_000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    pub name: Name,
    pub source: Source,
    /// What it is for, and when to use it.
    pub description: String,
    /// Null for all that its parent has.
    pub tools: Option<Vec<String>>,
    /// Null for its parent's.
    pub model: Option<String>,
    /// As it was written, with its front matter.
    pub content: String,
}

impl Item for Profile {
    const KIND: &'static str = "profile";
    const MAX_COUNT: usize = 50;

    fn name(&self) -> &str {
        self.name.as_str()
    }
}

impl Profile {
    pub(super) fn parse(
        content: &str,
        name: Option<&Name>,
        of_file: Option<&str>,
        source: Source,
    ) -> Result<Self, Error> {
        if content.len() > MAX_PROFILE_BYTES {
            return Err(Error::Invalid(format!("a profile has at most {MAX_PROFILE_BYTES} bytes")));
        }
        let document = Document::parse(content)?;
        let (description, tools, model) = (document.description(), document.tools(), document.model());
        Ok(Self {
            name: document.name(name, of_file)?,
            source,
            description,
            tools,
            model,
            content: content.to_owned(),
        })
    }

    pub(crate) fn instructions(&self) -> Result<String, Error> {
        Ok(Document::parse(&self.content)?.body)
    }
}

impl Shelf<'_> {
    /// With the operator's, in the order of their names.
    pub async fn profiles(&self) -> Result<Vec<Profile>, Error> {
        let own = self.all::<Profile>().await?.into_iter().map(|profile| (profile.name.clone(), profile));
        let all: BTreeMap<_, _> = own.chain(self.bridge.records.defaults.library.profiles.clone()).collect();
        Ok(all.into_values().collect())
    }

    pub async fn profile(&self, name: &Name) -> Result<Profile, Error> {
        match self.bridge.records.defaults.library.profiles.get(name) {
            Some(shared) => Ok(shared.clone()),
            None => self.get(name.as_str()).await,
        }
    }

    pub async fn save_profile(
        &mut self,
        name: Option<&Name>,
        content: &str,
        overwrite: bool,
    ) -> Result<Profile, Error> {
        let profile = Profile::parse(&self.text("content", content, usize::MAX)?, name, None, Source::Agent)?;
        self.check_own_profile(&profile.name)?;
        if !overwrite && self.find::<Profile>(profile.name.as_str()).await?.is_some() {
            return Err(Error::Invalid(format!(
                "there is a profile `{}`: set `overwrite` to replace it",
                profile.name
            )));
        }
        self.bridge.model_named(self.agent, profile.model.as_deref()).await?;
        self.save(&profile).await.map(|()| profile)
    }

    pub async fn delete_profile(&mut self, name: &Name) -> Result<Profile, Error> {
        self.remove(name.as_str()).await.or_else(|error| self.check_own_profile(name).and(Err(error)))
    }

    fn check_own_profile(&self, name: &Name) -> Result<(), Error> {
        check_not_shared(
            name,
            self.bridge.records.defaults.library.profiles.get(name).map(|profile| profile.source),
        )
    }
}
