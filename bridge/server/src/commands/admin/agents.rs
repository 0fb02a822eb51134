//! `gangway agents`.

use std::process::ExitCode;
use std::str::FromStr;

use anyhow::{Context, ensure};
use gangway_core::agent::AgentId;
use gangway_core::pending::PendingId;
use gangway_core::permissions::RuleId;
use gangway_core::settings::Settings;
use reqwest::Method;
use serde_json::{Value, json};

use super::output::{Output, Table, cell, time};
use super::{Options, has_agent, require_agent, route, usage};
use crate::client::Client;
use crate::client::pending::read_answer;
use crate::config::Config;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List all agents
    List,
    /// Show an agent's settings and the state of its sandbox
    Show { agent: AgentId },
    /// Create an agent
    Create {
        agent: AgentId,
        /// Such as max_rounds=50 or egress_allow=pypi.org,github.com
        #[arg(value_name = "NAME=VALUE")]
        settings: Vec<Setting>,
    },
    /// Change an agent's settings
    Set {
        agent: AgentId,
        /// The value null returns a setting to its default
        #[arg(value_name = "NAME=VALUE", required = true)]
        settings: Vec<Setting>,
    },
    /// Delete an agent with its files, conversations, keys and secrets
    Delete {
        agent: AgentId,
        /// Confirm that they are to go
        #[arg(long)]
        yes: bool,
    },
    /// Stop an agent's sandbox until its next call
    Stop { agent: AgentId },
    /// Give an agent a new container, which keeps only /root
    Reset {
        agent: AgentId,
        /// Empty /root too
        #[arg(long)]
        wipe: bool,
    },
    /// Sum the usage of one agent or of all by day; with --json, print each line of the ledger
    Usage { agent: Option<AgentId> },
    /// List an agent's calls, connections and approvals, oldest first
    Audit { agent: AgentId },
    /// List the approvals and questions that wait for a person
    Pending { agent: AgentId },
    /// Answer an approval or a question
    Answer {
        agent: AgentId,
        #[arg(value_parser = |id: &str| PendingId::try_from(id.to_owned()))]
        id: PendingId,
        /// For an approval allow, always, deny or never; for a question, any text
        #[arg(value_name = "DECISION|TEXT", required = true, allow_negative_numbers = true)]
        words: Vec<String>,
    },
    /// List the answers of always and never that an agent remembers
    Rules { agent: AgentId },
    /// Forget one of those answers
    Forget {
        agent: AgentId,
        #[arg(value_parser = |id: &str| RuleId::try_from(id.to_owned()))]
        id: RuleId,
    },
}

#[derive(Clone)]
pub struct Setting {
    name: String,
    value: Value,
}

impl FromStr for Setting {
    type Err = anyhow::Error;

    /// The setting's own type says how to read its value. Whether that is allowed is for the bridge to say.
    fn from_str(written: &str) -> anyhow::Result<Self> {
        let (name, text) = written.split_once('=').context("write it as NAME=VALUE")?;
        let value = match (&json!(Settings::default())[name], serde_json::from_str(text)) {
            (_, Ok(Value::Null)) => Value::Null,
            (Value::Array(_), Ok(list @ Value::Array(_))) => list,
            (Value::Array(_), Err(error)) if text.contains('{') => {
                anyhow::bail!(
                    r#"write it as JSON, like [{{"tool": "terminal", "decision": "ask"}}] ({error})"#
                )
            }
            (Value::Array(_), _) => text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect(),
            (Value::String(_), _) => text.into(),
            // A number may be grouped as in `gangway.toml`.
            (_, Err(_)) => text.replace('_', "").parse::<u64>().map_or_else(|_| text.into(), Value::from),
            (_, Ok(value)) => value,
        };
        Ok(Self { name: name.to_owned(), value })
    }
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config).await?;
    if let Action::Show { agent }
    | Action::Set { agent, .. }
    | Action::Delete { agent, .. }
    | Action::Stop { agent }
    | Action::Reset { agent, .. }
    | Action::Pending { agent }
    | Action::Answer { agent, .. }
    | Action::Rules { agent }
    | Action::Forget { agent, .. }
    | Action::Audit { agent } = &action
    {
        require_agent(&client, agent).await?;
    }
    let body = |settings: Vec<Setting>| Some(settings.into_iter().map(|set| (set.name, set.value)).collect());
    match action {
        Action::List => {
            let row =
                |agent: &Value| [cell(&agent["id"]), time(&agent["created_at"]), cell(&agent["overrides"])];
            output.list(client.pages("/v1/agents"), ["AGENT", "CREATED", "OWN SETTINGS"], row).await
        }
        Action::Show { agent } => show(&client, &agent, output).await,
        Action::Create { agent, settings } => {
            let is_new = !has_agent(&client, &agent).await?;
            ensure!(is_new, "there is an agent `{agent}` already: change it with `gangway agents set`");
            let created = client.ask(Method::PUT, &route(&agent, ""), body(settings)).await?;
            output.one(&created, &format!("Created agent {agent}."))
        }
        Action::Set { agent, settings } => {
            let changed = client.ask(Method::PATCH, &route(&agent, ""), body(settings)).await?;
            output.one(&changed, &format!("Changed agent {agent}."))
        }
        Action::Delete { agent, yes } => {
            ensure!(
                yes,
                "this deletes the files and conversations of {agent}, for good: add --yes to go ahead"
            );
            client.ask(Method::DELETE, &route(&agent, ""), None).await?;
            output.one(&json!({"deleted": agent}), &format!("Deleted agent {agent}."))
        }
        Action::Stop { agent } => {
            let sandbox = client.ask(Method::POST, &route(&agent, "/sandbox/stop"), None).await?;
            output.one(&sandbox, &format!("The sandbox of {agent} is stopped until its next call."))
        }
        Action::Reset { agent, wipe } => {
            let reset = route(&agent, "/sandbox/reset");
            let sandbox = client.ask(Method::POST, &reset, Some(json!({"wipe": wipe}))).await?;
            let home = if wipe { "emptied" } else { "kept" };
            output.one(&sandbox, &format!("Reset the sandbox of {agent}, and {home} /root."))
        }
        Action::Usage { agent } => usage::print(&client, agent.as_ref(), output).await,
        Action::Audit { agent } => {
            let entries = client.pages(&route(&agent, "/audit"));
            output.list(entries, ["TIME", "WHAT", "OUTCOME", "DETAILS"], audit_row).await
        }
        Action::Pending { agent } => {
            let row = |open: &Value| {
                let field = |name: &str| cell(&open[name]);
                [
                    field("id"),
                    field("kind"),
                    field("conversation"),
                    time(&open["expires_at"]),
                    field("summary"),
                ]
            };
            let headings = ["ID", "KIND", "CONVERSATION", "EXPIRES", "SUMMARY"];
            output.list(client.pages(&route(&agent, "/pending")), headings, row).await
        }
        Action::Answer { agent, id, words } => {
            let open = client.open_pending(&agent).await?.into_iter().find(|open| open.pending.id == id);
            let open = open
                .with_context(|| format!("{id} waits for no answer: see `gangway agents pending {agent}`"))?;
            let closing = client.answer(&agent, &id, &read_answer(&open.pending, &words.join(" "))?).await?;
            let closing = json!(closing);
            output.one(&closing, &format!("{}: {}.", open.pending.summary, cell(&closing["outcome"])))
        }
        Action::Rules { agent } => {
            let row =
                |rule: &Value| ["id", "decision", "by_admin", "tool", "match"].map(|name| cell(&rule[name]));
            let headings = ["ID", "DECISION", "BY ADMIN", "TOOL", "MATCH"];
            output.list(client.pages(&route(&agent, "/rules")), headings, row).await
        }
        Action::Forget { agent, id } => {
            client.ask(Method::DELETE, &route(&agent, &format!("/rules/{id}")), None).await?;
            output.one(&json!({"forgotten": id}), &format!("Forgot {id}."))
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn show(client: &Client, id: &AgentId, output: Output) -> anyhow::Result<()> {
    let mut agent = client.ask(Method::GET, &route(id, ""), None).await?;
    let sandbox = client.ask(Method::GET, &route(id, "/sandbox"), None).await?;
    let (created, state) = (time(&agent["created_at"]), cell(&sandbox["state"]));
    agent["sandbox"] = sandbox;
    output.one(&agent, &format!("Agent {id}, created {created}. Sandbox: {state}.\n"))?;
    if output.json {
        return Ok(());
    }
    let row = |name: &String| {
        let source = if agent["overrides"].get(name).is_some() { "agent" } else { "default" };
        [name.clone(), source.to_owned(), cell(&agent[name])]
    };
    let defaults = json!(Settings::default());
    let rows = defaults.as_object().into_iter().flat_map(|settings| settings.keys()).map(row);
    Table::new(["SETTING", "FROM", "VALUE"]).print(rows.collect())
}

fn audit_row(entry: &Value) -> [String; 4] {
    let field = |name: &str| cell(&entry[name]);
    if entry["type"] == "call" {
        let outcome =
            entry["is_error"].as_bool().map_or("running", |failed| if failed { "error" } else { "ok" });
        return [time(&entry["at"]), field("tool"), outcome.to_owned(), field("arguments")];
    }
    if entry["type"] == "approval" {
        let closing = &entry["closing"];
        let answer =
            closing["decision"].as_str().map(|decision| format!("{decision} by {}: ", cell(&closing["by"])));
        let details = answer.unwrap_or_default() + &field("summary");
        return [time(&entry["at"]), field("type"), cell(&closing["outcome"]), details];
    }
    let reason = entry["reason"].as_str().unwrap_or_default();
    let details = format!("{}:{} ×{} {reason}", field("host"), field("port"), field("count"));
    [time(&entry["at"]), field("type"), field("verdict"), details]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_as_its_settings_type() {
        for (written, value) in [
            ("max_rounds=5", json!(5)),
            ("instructions=5", json!("5")),
            ("instructions=a=b, c", json!("a=b, c")),
            ("instructions=null", Value::Null),
            ("model=ollama/qwen3:8b", json!("ollama/qwen3:8b")),
            ("daily_tokens=100", json!(100)),
            ("daily_tokens=2_000_000", json!(2_000_000)),
            ("image=my_image", json!("my_image")),
            ("egress_allow=", json!([])),
            ("egress_allow=[::1]:80, a.test", json!(["[::1]:80", "a.test"])),
            (r#"tools=["a,b"]"#, json!(["a,b"])),
        ] {
            assert_eq!(written.parse::<Setting>().unwrap().value, value, "{written}");
        }
    }
}
