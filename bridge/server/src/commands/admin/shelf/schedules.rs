//! `gangway schedules`.

use std::path::PathBuf;
use std::process::ExitCode;

use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationId;
use gangway_core::schedule::JobId;
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Shelf, given_or_read};
use crate::commands::admin::Options;
use crate::commands::admin::output::cell;
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List an agent's jobs, the next to run first
    List { agent: AgentId },
    /// Show all of a job
    Show(Which),
    /// Schedule a prompt
    Add(New),
    /// Keep a job from running
    Pause(Which),
    /// Let a paused job run again
    Resume(Which),
    /// Delete a job. A run that has begun goes on
    Delete(Which),
}

#[derive(clap::Args)]
pub struct Which {
    agent: AgentId,
    #[arg(value_parser = |id: &str| JobId::try_from(id.to_owned()))]
    id: JobId,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true))]
pub struct New {
    agent: AgentId,
    /// What the agent is told. /name runs a skill
    #[arg(required_unless_present = "file")]
    prompt: Option<String>,
    /// Take the prompt from a file, or with - from standard input
    #[arg(long, short, conflicts_with = "prompt")]
    file: Option<PathBuf>,
    /// Repeat it, by five crontab fields such as '15 8 * * 1-5'
    #[arg(long, value_name = "CRONTAB", group = "when")]
    schedule: Option<String>,
    /// Run it once, at a time such as 2030-01-31T07:00
    #[arg(long, value_name = "TIME", group = "when")]
    at: Option<String>,
    /// Run it once, after this long
    #[arg(long, value_name = "SECONDS", group = "when")]
    delay: Option<u32>,
    /// An IANA name [default: the agent's]
    #[arg(long)]
    timezone: Option<String>,
    /// [default: the start of the prompt]
    #[arg(long)]
    name: Option<String>,
    /// How late a run may still start [default: 3600]
    #[arg(long, value_name = "SECONDS")]
    grace: Option<u32>,
    /// Where it runs and answers [default: a new one]
    #[arg(long, short)]
    conversation: Option<ConversationId>,
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let agent = match &action {
        Action::List { agent } | Action::Add(New { agent, .. }) => agent,
        Action::Show(job) | Action::Pause(job) | Action::Resume(job) | Action::Delete(job) => &job.agent,
    };
    let shelf = Shelf::open(&config, agent, "schedules", output).await?;
    match action {
        Action::List { .. } => {
            let row = |job: &Value| {
                [cell(&job["id"]), schedule(job), next_run(job), last_run(job), cell(&job["name"])]
            };
            shelf.list(["ID", "SCHEDULE", "NEXT", "LAST", "NAME"], row).await?;
        }
        Action::Show(Which { id, .. }) => {
            let job = shelf.get(id).await?;
            let facts = [
                ("name", cell(&job["name"])),
                ("schedule", schedule(&job)),
                ("next run", next_run(&job)),
                ("last run", last_run(&job)),
                ("reason", cell(&job["last_run"]["reason"])),
                ("grace", format!("{} s", job["grace_seconds"])),
                ("conversation", cell(&job["conversation"])),
                ("prompt", cell(&job["prompt"])),
            ];
            shelf.show_facts(&job, &facts)?;
        }
        Action::Add(new) => {
            let body = json!({
                "prompt": given_or_read(new.prompt, new.file)?,
                "schedule": new.schedule,
                "at": new.at,
                "delay_seconds": new.delay,
                "timezone": new.timezone,
                "name": new.name,
                "grace_seconds": new.grace,
                "conversation": new.conversation,
            });
            let job = shelf.add(body).await?;
            output.one(&job, &format!("Added {}. Next run: {}.", cell(&job["id"]), next_run(&job)))?;
        }
        Action::Pause(Which { id, .. }) => {
            let job = shelf.change(Method::PATCH, &id, json!({"enabled": false})).await?;
            output.one(&job, &format!("Paused {id}."))?;
        }
        Action::Resume(Which { id, .. }) => {
            let job = shelf.change(Method::PATCH, &id, json!({"enabled": true})).await?;
            output.one(&job, &format!("Resumed {id}. Next run: {}.", next_run(&job)))?;
        }
        Action::Delete(Which { id, .. }) => shelf.delete(id).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn schedule(job: &Value) -> String {
    job["schedule"].as_str().unwrap_or("once").to_owned()
}

fn next_run(job: &Value) -> String {
    let is_paused = job["enabled"] == false && !job["next_run"].is_null();
    if is_paused { "paused".to_owned() } else { in_its_zone(job, &job["next_run"]) }
}

fn last_run(job: &Value) -> String {
    match &job["last_run"] {
        Value::Null => cell(&Value::Null),
        run => format!("{} {}", in_its_zone(job, &run["at"]), cell(&run["status"])),
    }
}

fn in_its_zone(job: &Value, time: &Value) -> String {
    let zoned = || time.as_str()?.parse::<Timestamp>().ok()?.in_tz(job["timezone"].as_str()?).ok();
    zoned().map_or_else(|| cell(time), |time| time.strftime("%a %F %H:%M %Q").to_string())
}
