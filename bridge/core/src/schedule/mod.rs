//! Jobs: prompts that the bridge runs as turns at set times, in the conversation where they were made.

mod firing;
mod timing;

use std::time::Duration;

use gangway_protocol::text;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::timing::Schedule;
pub(crate) use self::timing::local;
use crate::Error;
use crate::conversation::{ConversationId, ConversationKey};
use crate::event::now;
use crate::mailbox::ReplyTo;
use crate::settings::{Within, Zone};
use crate::shelf::{Item, Shelf, one_line};
use crate::turn::{StopReason, TurnId};

const MAX_PROMPT_BYTES: usize = 8_000;
const MAX_NAME_BYTES: usize = 100;
/// A reminder is still of use an hour late, and a morning's report is not in the evening.
const DEFAULT_GRACE_SECONDS: u32 = 3_600;
/// Ten years.
pub const MAX_DELAY_SECONDS: u32 = 315_360_000;
pub const MIN_GRACE_SECONDS: u32 = 60;
/// A week.
pub const MAX_GRACE_SECONDS: u32 = 604_800;

gangway_protocol::random_id!(
    /// A job's id.
    JobId,
    "job_"
);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub prompt: String,
    /// Five crontab fields. Null for a job that runs once.
    pub schedule: Option<String>,
    pub timezone: Zone,
    /// How late a run may still start.
    pub grace_seconds: u32,
    /// Where its turns run.
    pub conversation: ConversationId,
    /// False while it is paused, and once it will not run again.
    pub enabled: bool,
    /// Null once it will not run again.
    #[schemars(with = "Option<String>")]
    pub next_run: Option<Timestamp>,
    pub last_run: Option<Run>,
}

/// What became of an occurrence. Whether its answer was delivered is another matter.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// When it was due.
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub status: RunStatus,
    pub turn: Option<TurnId>,
    /// Why it did not succeed.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Missed,
}

/// One of `schedule`, `at` and `delay_seconds` says when.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob {
    /// The start of the prompt unless given.
    pub name: Option<String>,
    pub prompt: String,
    /// Five crontab fields.
    pub schedule: Option<String>,
    /// A date and time, in `timezone` unless it has an offset.
    pub at: Option<String>,
    pub delay_seconds: Option<Within<1, MAX_DELAY_SECONDS>>,
    /// The agent's unless given.
    pub timezone: Option<Zone>,
    /// How late a run may still start: an hour unless given.
    pub grace_seconds: Option<Within<MIN_GRACE_SECONDS, MAX_GRACE_SECONDS>>,
    /// Where its turns run: one named after the job unless given.
    pub conversation: Option<ConversationId>,
}

/// Who made a job, and so gets its answers and is asked for its approvals.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Maker {
    pub(crate) sender: Option<String>,
    pub(crate) reply_to: Option<ReplyTo>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredJob {
    job: Job,
    maker: Maker,
    /// When to try again to start the occurrence that is due.
    retry_at: Option<Timestamp>,
}

impl Item for StoredJob {
    const KIND: &'static str = "job";
    const MAX_COUNT: usize = 50;

    fn name(&self) -> &str {
        self.job.id.as_str()
    }

    fn due_at(&self) -> Option<Timestamp> {
        self.retry_at.or(self.job.next_run).filter(|_| self.job.enabled)
    }

    fn finished_at(&self) -> Option<Timestamp> {
        self.job.last_run.as_ref().map(|run| run.at).filter(|_| self.job.next_run.is_none())
    }
}

impl Job {
    /// Its next few runs.
    pub(crate) fn upcoming(&self, count: usize) -> Vec<Timestamp> {
        let schedule = self.parsed_schedule();
        std::iter::successors(self.next_run, |time| schedule.as_ref()?.after(*time)).take(count).collect()
    }

    fn parsed_schedule(&self) -> Option<Schedule> {
        Schedule::parse(self.schedule.as_ref()?, &self.timezone.0).ok()
    }
}

impl Shelf<'_> {
    /// The next to run first.
    pub async fn jobs(&self) -> Result<Vec<Job>, Error> {
        let mut jobs = Vec::new();
        for StoredJob { job, .. } in self.all().await? {
            jobs.push(self.with_outcome(job).await?);
        }
        jobs.sort_by_key(|job| (!job.enabled, job.next_run.is_none(), job.next_run));
        Ok(jobs)
    }

    pub async fn job(&self, id: &str) -> Result<Job, Error> {
        self.with_outcome(self.get::<StoredJob>(id).await?.job).await
    }

    pub async fn add_job(&mut self, new: NewJob, maker: Maker) -> Result<Job, Error> {
        let timezone = new.timezone.unwrap_or_else(|| self.agent.settings.timezone.clone());
        let given = |text: Option<String>| text.as_deref().map(one_line).filter(|text| !text.is_empty());
        let (schedule, now) =
            (given(new.schedule).map(|line| self.text("schedule", &line, 200)).transpose()?, now());
        let next_run = match (&schedule, given(new.at), new.delay_seconds) {
            (Some(line), None, None) => Schedule::parse_new(line, &timezone.0)?.after(now),
            (None, Some(at), None) => Some(timing::moment(&at, &timezone.0)?).filter(|at| *at > now),
            (None, None, Some(delay)) => Some(now + Duration::from_secs(delay.get().into())),
            _ => return Err(Error::Invalid("give one of `schedule`, `at` and `delay_seconds`".to_owned())),
        };
        if next_run.is_none() {
            return Err(Error::Invalid(format!(
                "that time never comes: it is now {}",
                local(now, &timezone.0)
            )));
        }
        let (id, prompt) = (JobId::random(), self.words("prompt", &new.prompt, MAX_PROMPT_BYTES)?);
        let job = Job {
            name: match given(new.name) {
                Some(name) => self.line("name", &name, MAX_NAME_BYTES)?,
                None => text::preview(&one_line(&prompt), MAX_NAME_BYTES),
            },
            conversation: match new.conversation {
                Some(conversation) => conversation,
                None => id.as_str().parse().map_err(|error| Error::Invalid(format!("{error}")))?,
            },
            grace_seconds: new.grace_seconds.map_or(DEFAULT_GRACE_SECONDS, Within::get),
            enabled: true,
            last_run: None,
            id,
            prompt,
            schedule,
            timezone,
            next_run,
        };
        self.save(&StoredJob { job: job.clone(), maker, retry_at: None }).await.map(|()| job)
    }

    /// What falls due during a pause is not made up for, unless it is the job's only run.
    pub async fn enable_job(&mut self, id: &str, enabled: bool) -> Result<Job, Error> {
        let StoredJob { mut job, maker, .. } = self.get(id).await?;
        if enabled && job.next_run.is_none() {
            return Err(Error::Invalid("this job will not run again: make a new one".to_owned()));
        }
        if let Some(schedule) = job.parsed_schedule().filter(|_| enabled && !job.enabled) {
            job.next_run = schedule.after(now());
        }
        job.enabled = enabled;
        self.put(&StoredJob { job: job.clone(), maker, retry_at: None })?;
        self.with_outcome(job).await
    }

    /// A run that has begun goes on.
    pub async fn delete_job(&mut self, id: &str) -> Result<Job, Error> {
        Ok(self.remove::<StoredJob>(id).await?.job)
    }

    /// For a chat that goes on in a new conversation, whose model should know what its jobs say.
    pub async fn move_jobs(&mut self, from: &ConversationId, to: &ConversationId) -> Result<(), Error> {
        for stored in
            self.all::<StoredJob>().await?.into_iter().filter(|stored| stored.job.conversation == *from)
        {
            let job = Job { conversation: to.clone(), ..self.with_outcome(stored.job).await? };
            self.put(&StoredJob { job, ..stored })?;
        }
        Ok(())
    }

    /// A run's turn is the one record of how it is going, so no mark on the job can be left stuck.
    async fn with_outcome(&self, mut job: Job) -> Result<Job, Error> {
        let key = ConversationKey { agent: self.agent.id.clone(), conversation: job.conversation.clone() };
        if let Some(Run { status: status @ RunStatus::Running, turn: Some(turn), reason, .. }) =
            &mut job.last_run
        {
            (*status, *reason) = match self.bridge.store.turn(&key, turn).await? {
                None => (RunStatus::Cancelled, Some("Its conversation has ended.".to_owned())),
                Some(turn) => match turn.stop_reason {
                    None => (RunStatus::Running, None),
                    Some(StopReason::EndTurn) => (RunStatus::Succeeded, None),
                    Some(StopReason::Cancelled) => (RunStatus::Cancelled, None),
                    Some(_) => (RunStatus::Failed, Some(text::preview(&turn.text, 300))),
                },
            };
        }
        Ok(job)
    }
}
