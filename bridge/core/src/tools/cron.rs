use async_trait::async_trait;
use gangway_protocol::text;
use gangway_protocol::tools::{Offer, Risk, Subject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::edit::{self, Edit, needed};
use crate::Error;
use crate::message::ToolResult;
use crate::schedule::{Job, MAX_DELAY_SECONDS, MAX_GRACE_SECONDS, MIN_GRACE_SECONDS, Maker, NewJob, local};
use crate::settings::BadValue;
use crate::shelf::Shelf;

pub(crate) const NAME: &str = "cron";
/// Enough to show that a schedule means what was meant.
const SHOWN_RUNS: usize = 3;

/// Schedule a reminder or recurring work. When it is due you get its prompt in this conversation, and your answer goes to the
/// user. Give one of `schedule`, `at` and `delay_seconds`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cron {
    action: Action,
    /// To delete.
    id: Option<String>,
    name: Option<String>,
    /// What to do then, such as "Tell the user to call the dentist."
    prompt: Option<String>,
    /// Five crontab fields, such as "15 8 * * 1-5".
    schedule: Option<String>,
    /// A local date and time, such as "2030-01-31T07:00".
    at: Option<String>,
    #[schemars(range(min = 1, max = MAX_DELAY_SECONDS))]
    delay_seconds: Option<u32>,
    /// Such as Europe/Berlin. By default, the zone of the time on the user's messages.
    timezone: Option<String>,
    /// How late a run may still start. By default, an hour.
    #[schemars(range(min = MIN_GRACE_SECONDS, max = MAX_GRACE_SECONDS))]
    grace_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    List,
    Delete,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CronDetails {
    /// Those listed, or the one acted on.
    pub jobs: Vec<Job>,
}

impl Tool for Cron {
    const NAME: &'static str = NAME;
    const OFFER: Offer = Offer::OnDemand;
    type Details = CronDetails;

    fn risk(&self) -> Risk {
        match self.action {
            Action::List => Risk::Read,
            Action::Create | Action::Delete => Risk::Write,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        edit::subjects(self.action)
    }
}

#[async_trait]
impl Edit for Cron {
    async fn apply(&self, shelf: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error> {
        let (content, jobs) = match self.action {
            Action::Create => {
                let input = scope.input().await?;
                let maker = input.map(|input| Maker { sender: input.sender, reply_to: input.reply_to });
                let job = shelf.add_job(self.new_job(scope)?, maker.unwrap_or_default()).await?;
                if let Some((skill, _)) = shelf.skill_called(&job.prompt).await?
                    && skill.user_only
                    && scope.turn.is_some()
                {
                    let name = skill.name;
                    return Err(Error::Forbidden(format!(
                        "only the user can run or schedule the skill `{name}`"
                    )));
                }
                let runs = job.upcoming(SHOWN_RUNS).into_iter().map(|time| local(time, &job.timezone.0));
                let then = if job.schedule.is_some() { ", and so on" } else { "" };
                (
                    format!("Scheduled {} for {}{then}.", job.id, runs.collect::<Vec<_>>().join(", ")),
                    vec![job],
                )
            }
            Action::List => {
                let jobs = shelf.jobs().await?;
                (edit::lines(jobs.iter().map(line)), jobs)
            }
            Action::Delete => {
                let job = shelf.delete_job(needed("id", &self.id)?.trim()).await?;
                (format!("Deleted {} ({}).", job.id, job.name), vec![job])
            }
        };
        Ok(ToolResult::new(content, &CronDetails { jobs }))
    }
}

impl Cron {
    fn new_job(&self, scope: &Scope<'_>) -> Result<NewJob, Error> {
        let invalid = |error: BadValue| Error::Invalid(error.to_string());
        let zone = self.timezone.clone().filter(|zone| !zone.is_empty());
        Ok(NewJob {
            name: self.name.clone(),
            prompt: needed("prompt", &self.prompt)?.to_owned(),
            schedule: self.schedule.clone(),
            at: self.at.clone(),
            delay_seconds: self
                .delay_seconds
                .map(|given| i64::from(given).try_into())
                .transpose()
                .map_err(invalid)?,
            timezone: zone.map(TryInto::try_into).transpose().map_err(invalid)?,
            grace_seconds: self
                .grace_seconds
                .map(|given| i64::from(given).try_into())
                .transpose()
                .map_err(invalid)?,
            conversation: scope.conversation.cloned(),
        })
    }
}

fn line(job: &Job) -> String {
    let time = |time| local(time, &job.timezone.0);
    let state = match (job.enabled, job.next_run) {
        (true, Some(next)) => format!("enabled, next {}", time(next)),
        (_, Some(_)) => "paused by the user".to_owned(),
        (_, None) => "over".to_owned(),
    };
    let last = job.last_run.as_ref().map_or("never run".to_owned(), |run| {
        format!(
            "last {} {} {}",
            time(run.at),
            edit::word(run.status),
            run.reason.as_deref().unwrap_or_default()
        )
    });
    let when = job.schedule.as_deref().unwrap_or("once");
    format!(
        "- {} {:?} ({when}): {state}; {}. Prompt: {:?}",
        job.id,
        job.name,
        last.trim_end(),
        text::preview(&job.prompt, 120)
    )
}
