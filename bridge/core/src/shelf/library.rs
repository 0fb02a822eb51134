//! The skills and profiles that every agent has, and none can change.

use std::collections::BTreeMap;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;
use super::profile::Profile;
use super::skill::Skill;
use crate::Error;

const BUNDLED_SKILLS: [&str; 4] = [
    include_str!("../../skills/commit.md"),
    include_str!("../../skills/research.md"),
    include_str!("../../skills/review.md"),
    include_str!("../../skills/save-skill.md"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Bundled,
    Operator,
    Agent,
}

#[derive(Clone)]
pub struct Library {
    pub(crate) skills: BTreeMap<Name, Skill>,
    pub(super) profiles: BTreeMap<Name, Profile>,
    /// The files beside each skill's own, by their paths within its folder.
    pub(crate) files: BTreeMap<Name, Vec<(String, Bytes)>>,
}

impl Library {
    pub fn bundled() -> Result<Self, Error> {
        let parse = |content| {
            Skill::parse(content, None, None, Source::Bundled).map(|skill| (skill.name.clone(), skill))
        };
        let skills = BUNDLED_SKILLS.into_iter().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { skills, profiles: BTreeMap::new(), files: BTreeMap::new() })
    }

    /// It takes the place of a bundled one of its name.
    pub fn add_skill(
        &mut self,
        file_name: &str,
        content: &str,
        files: Vec<(String, Bytes)>,
    ) -> Result<(), Error> {
        let skill = Skill::parse(content, None, Some(file_name), Source::Operator)?;
        let name = skill.name.clone();
        self.files.insert(name.clone(), files);
        match self.skills.insert(name.clone(), skill) {
            Some(Skill { source: Source::Operator, .. }) => Err(twice(&name)),
            _ => Ok(()),
        }
    }

    pub fn add_profile(&mut self, file_name: &str, content: &str) -> Result<(), Error> {
        let profile = Profile::parse(content, None, Some(file_name), Source::Operator)?;
        self.profiles
            .insert(profile.name.clone(), profile)
            .map_or(Ok(()), |earlier| Err(twice(&earlier.name)))
    }
}

/// Refuses to change what the library has under this name, if anything.
pub(super) fn check_not_shared(name: &Name, source: Option<Source>) -> Result<(), Error> {
    let whose = match source {
        None | Some(Source::Agent) => return Ok(()),
        Some(Source::Bundled) => "bundled",
        Some(Source::Operator) => "the operator's",
    };
    Err(Error::Forbidden(format!(
        "`{name}` is {whose}, so it cannot be replaced or deleted: save a copy under another name"
    )))
}

fn twice(name: &Name) -> Error {
    Error::Invalid(format!("another file has the name `{name}` too"))
}
