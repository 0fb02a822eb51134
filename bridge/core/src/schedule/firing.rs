//! Starting the jobs that are due. An occurrence's turn is queued in the commit that advances its job, so it runs once.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::timing::{Due, local};
use super::{Job, Maker, Run, RunStatus, StoredJob};
use crate::agent::AgentId;
use crate::bounds::Bounds;
use crate::conversation::ConversationKey;
use crate::event::{Entry, EventKind, now};
use crate::idempotency::Seed;
use crate::mailbox::Unprompted;
use crate::queue::Errand;
use crate::shelf::{Item, Shelf};
use crate::store::{Change, StoreError};
use crate::{Bridge, Error, NewMessage, prompt};

/// For an occurrence that finds its agent or its conversation busy.
const RETRY: Duration = Duration::from_secs(10);

impl Bridge {
    /// Each agent's start apart from the others', since a job can wait long for its shelf, or for a skill's files.
    pub(crate) async fn start_due_jobs(&self) -> Result<(), StoreError> {
        let mut due: HashMap<AgentId, Vec<String>> = HashMap::new();
        for (agent, id) in self.store.due_items(now()).await? {
            due.entry(agent).or_default().push(id);
        }
        for (agent, ids) in due {
            if !self.starting_jobs.lock().insert(agent.clone()) {
                continue;
            }
            let bridge = self.clone();
            self.tasks.spawn(async move {
                for id in ids {
                    if let Err(error) = bridge.start_job(&agent, &id).await {
                        tracing::error!(%agent, job = id, %error, "cannot start a job");
                    }
                }
                bridge.starting_jobs.lock().remove(&agent);
            });
        }
        Ok(())
    }

    async fn start_job(&self, agent: &AgentId, id: &str) -> Result<(), Error> {
        let Some(_hold) = self.hold_unless_elsewhere(agent).await? else { return Ok(()) };
        let agent = self.agent(agent).await?;
        let (mut shelf, now) = (self.hold_shelf(&agent).await, now());
        let stored =
            shelf.find::<StoredJob>(id).await?.filter(|stored| stored.due_at().is_some_and(|at| at <= now));
        let Some(StoredJob { job, maker, .. }) = stored else { return Ok(()) };
        let job = shelf.with_outcome(job).await?;
        let first = job.next_run.unwrap_or(now);
        let grace = Duration::from_secs(job.grace_seconds.into());
        let due = Due::at(now, first, job.parsed_schedule().as_ref(), grace);
        let is_running = job.last_run.as_ref().is_some_and(|run| run.status == RunStatus::Running);
        let mut advanced = Job { next_run: due.next, enabled: due.next.is_some(), ..job.clone() };
        if is_running {
            // It keeps the run that is under way as its last.
            shelf.put(&StoredJob { job: advanced, maker, retry_at: None })?;
            return shelf.commit().await;
        }

        let why_not = if due.is_stale {
            format!("it could not start within {} minutes of its time", job.grace_seconds / 60)
        } else {
            match shelf.queue_run(advanced.clone(), &maker, first, due.latest).await {
                Ok(()) => return Ok(()),
                Err(Error::TooFast { .. } | Error::QueueFull(_) | Error::Sandbox(_)) => {
                    shelf.put(&StoredJob { job, maker, retry_at: Some(now + RETRY) })?;
                    return shelf.commit().await;
                }
                Err(error @ Error::Store(_)) => return Err(error),
                Err(refusal) => refusal.to_string(),
            }
        };
        // One word of it is enough for a job that goes on missing its runs.
        let is_news =
            !agent.settings.suspended && job.last_run.is_none_or(|run| run.status != RunStatus::Missed);
        let notice = format!(
            "The job {:?} missed its run of {}: {why_not}.",
            job.name,
            local(due.latest, &job.timezone.0)
        );
        advanced.last_run =
            Some(Run { at: due.latest, status: RunStatus::Missed, turn: None, reason: Some(why_not) });
        let stored = StoredJob { job: advanced, maker, retry_at: None };
        shelf.put(&stored)?;
        if is_news { shelf.commit_with_notice(&stored, notice).await } else { shelf.commit().await }
    }
}

impl Shelf<'_> {
    async fn queue_run(
        &mut self,
        mut job: Job,
        maker: &Maker,
        first: Timestamp,
        due: Timestamp,
    ) -> Result<(), Error> {
        self.bridge.tools.find(crate::tools::cron::NAME, &self.agent.settings).map_err(Error::NoSuchTool)?;
        let (seed, key) = (Seed::random(), self.key_of(&job));
        job.last_run =
            Some(Run { at: due, status: RunStatus::Running, turn: Some(seed.turn()), reason: None });
        let zone = &job.timezone.0;
        let missed_since = (first < due).then(|| local(first, zone));
        let message = NewMessage {
            text: job.prompt.clone(),
            preface: prompt::for_job(&job.name, job.id.as_str(), &local(due, zone), missed_since.as_deref()),
            author: Some(job.id.to_string()),
            sender: maker.sender.clone(),
            reply_to: maker.reply_to.clone(),
            seed: Some(seed.clone()),
            ..NewMessage::default()
        };
        self.put(&StoredJob { job, maker: maker.clone(), retry_at: None })?;
        let mut changes = std::mem::take(&mut self.changes);
        changes.extend(maker.reply_to.as_ref().map(|to| to.mail(&key, Unprompted::Turn(seed.turn()))));
        self.bridge.send_on_errand(&key, message, Some(Errand { bounds: Bounds::of_job(), changes })).await?;
        self.bridge.announce_mail();
        Ok(())
    }

    async fn commit_with_notice(mut self, stored: &StoredJob, notice: String) -> Result<(), Error> {
        let key = self.key_of(&stored.job);
        self.changes.push(Change::OpenConversation);
        self.changes.extend(
            stored.maker.reply_to.as_ref().map(|to| to.mail(&key, Unprompted::Notice(notice.clone()))),
        );
        let entry = Entry { turn: None, kind: EventKind::notice(notice), memo: None };
        self.bridge.feeds.get(&key).commit(&*self.bridge.store, vec![entry], self.changes).await?;
        self.bridge.announce_mail();
        Ok(())
    }

    fn key_of(&self, job: &Job) -> ConversationKey {
        ConversationKey { agent: self.agent.id.clone(), conversation: job.conversation.clone() }
    }
}
