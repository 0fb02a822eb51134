use async_trait::async_trait;
use gangway_protocol::portion::{self, Portion};
use gangway_protocol::tools::{Offer, Risk, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::edit::{self, Edit, needed};
use crate::Error;
use crate::message::ToolResult;
use crate::model::ModelName;
use crate::shelf::skill::{self, MAX_SKILL_BYTES};
use crate::shelf::{Name, Shelf};

const FILE: &str = "SKILL.md";

/// Run a skill, which gives you instructions to follow, or save one for later conversations. A skill is Markdown. Its
/// front matter has `name`, a `description` of when to use it, and optionally `allowed-tools` and `model`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skill {
    action: Action,
    name: Option<String>,
    /// To run it with. They take the place of $ARGUMENTS.
    args: Option<String>,
    /// The Markdown to save.
    content: Option<String>,
    /// Instead of `content`: a folder with a SKILL.md and other files, which stay where they are.
    path: Option<String>,
    /// The character at which to read on in long instructions.
    offset: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Run,
    Save,
    List,
    Delete,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SkillDetails {
    /// Those listed, or the one acted on, without their content.
    pub skills: Vec<skill::Skill>,
    /// Whether it was run, so that its tools are the turn's from now on.
    pub is_running: bool,
    /// The model that the turn goes on with, if the skill names one.
    pub model: Option<ModelName>,
}

impl Tool for Skill {
    const NAME: &'static str = "skill";
    const OFFER: Offer = Offer::OnDemand;
    type Details = SkillDetails;

    fn risk(&self) -> Risk {
        match self.action {
            Action::Run | Action::List => Risk::Read,
            Action::Save | Action::Delete => Risk::Write,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        edit::subjects(self.action)
    }
}

#[async_trait]
impl Edit for Skill {
    async fn apply(&self, shelf: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error> {
        let name = || needed("name", &self.name)?.trim_start_matches('/').parse::<Name>();
        let (content, skills) = match self.action {
            Action::Run => return self.run(shelf.skill(&name()?).await?, shelf, scope).await,
            Action::Save => {
                let name = edit::filled(self.name.as_deref()).map(|_| name()).transpose()?;
                let skill = match (edit::filled(self.content.as_deref()), edit::filled(self.path.as_deref()))
                {
                    (Some(content), None) => shelf.save_skill(name.as_ref(), content, None).await?,
                    (None, Some(path)) => {
                        let file = format!("{}/{FILE}", path.trim_end_matches(FILE).trim_end_matches('/'));
                        let (file, content) = scope.read_text(&file, MAX_SKILL_BYTES).await?;
                        shelf.save_skill(name.as_ref(), &content, file.rsplit_once('/').unzip().0).await?
                    }
                    _ => return Err(Error::Invalid("give either `content` or `path`".to_owned())),
                };
                (format!("Saved. The user can run it as /{}.", skill.name), vec![skill])
            }
            Action::List => {
                let skills = shelf.skills().await?;
                let line = |skill: &skill::Skill| edit::entry(&skill.name, skill.source, &skill.description);
                (edit::lines(skills.iter().map(line)), skills)
            }
            Action::Delete => {
                let skill = shelf.delete_skill(&name()?).await?;
                (format!("Deleted `{}`.", skill.name), vec![skill])
            }
        };
        Ok(ToolResult::new(content, &SkillDetails::of(skills)))
    }
}

impl Skill {
    async fn run(
        &self,
        skill: skill::Skill,
        shelf: &Shelf<'_>,
        scope: &Scope<'_>,
    ) -> Result<ToolResult, Error> {
        if skill.user_only && scope.turn.is_some() {
            return Err(Error::Forbidden(format!("only the user can run this skill, as /{}", skill.name)));
        }
        let model = scope.bridge.model_named(scope.agent, skill.model.as_deref()).await?;
        let text = shelf.instructions(&skill, self.args.as_deref().unwrap_or_default()).await?;
        let offset = self.offset.unwrap_or(0);
        let part =
            Portion::take(portion::split(&text, offset).1, offset, portion::count(&text), scope.max_bytes);
        let details = SkillDetails { is_running: true, model, ..SkillDetails::of(vec![skill]) };
        Ok(ToolResult {
            truncated: part.next_offset.is_some(),
            ..ToolResult::new(part.with_notice(""), &details)
        })
    }
}

impl SkillDetails {
    fn of(mut skills: Vec<skill::Skill>) -> Self {
        skills.iter_mut().for_each(|skill| skill.content.clear());
        Self { skills, is_running: false, model: None }
    }
}
