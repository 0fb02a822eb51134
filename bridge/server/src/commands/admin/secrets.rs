//! `gangway secrets`.

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gangway_core::agent::AgentId;
use gangway_core::secrets::SecretName;
use reqwest::Method;
use rustix::termios::{self, LocalModes, OptionalActions};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::output::{cell, time};
use super::{Options, require_agent, route};
use crate::client::Client;
use crate::commands::CANCELLED;
use crate::commands::stop_requested;
use crate::config::Config;

/// More than the bridge takes, so that it is the one to name the limit.
const MAX_INPUT_BYTES: u64 = 100_000;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Set a secret to what is piped in, or typed unseen
    Set {
        agent: AgentId,
        name: String,
        /// Give it to the agent's commands as an environment variable
        #[arg(long)]
        env: bool,
        /// Let `http_request` send it to this host, such as api.example.com; can be repeated
        #[arg(long = "host", value_name = "HOST", conflicts_with = "env")]
        hosts: Vec<String>,
        /// Taken only so that it can be refused without being printed.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List an agent's secrets, without their values
    List { agent: AgentId },
    /// Delete a secret
    Delete { agent: AgentId, name: String },
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config).await?;
    let (Action::Set { agent, .. } | Action::List { agent } | Action::Delete { agent, .. }) = &action;
    require_agent(&client, agent).await?;
    let secrets = route(agent, "/secrets");
    let route_of = |name: &str| SecretName::try_from(name.to_owned()).map(|_| format!("{secrets}/{name}"));
    match action {
        Action::Set { name, env, hosts, value, .. } => {
            ensure!(
                value.is_empty() && !name.contains('='),
                "an argument shows in `ps` and in the shell's history: pipe the value in, or leave it out to be asked"
            );
            let secret = route_of(&name)?;
            let Some(value) = read_value(&name).await? else { return Ok(CANCELLED.into()) };
            let set = client
                .ask(Method::PUT, &secret, Some(json!({"value": value, "env": env, "hosts": hosts})))
                .await?;
            let reach =
                if env { "Commands get it as a variable" } else { "Without --env, commands do not get it" };
            output.one(&set, &format!("Set {name}. {reach}."))?;
        }
        Action::List { .. } => {
            let row = |secret: &Value| {
                let hosts =
                    Some(&secret["hosts"]).filter(|hosts| hosts.get(0).is_some()).unwrap_or(&Value::Null);
                [cell(&secret["name"]), cell(&secret["env"]), time(&secret["updated_at"]), cell(hosts)]
            };
            output.list(client.pages(&secrets), ["NAME", "ENV", "UPDATED", "HOSTS"], row).await?;
        }
        Action::Delete { name, .. } => {
            client.ask(Method::DELETE, &route_of(&name)?, None).await?;
            output.one(&json!({"deleted": name}), &format!("Deleted {name}."))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The value without its last line break, or `None` after Ctrl-C.
async fn read_value(name: &str) -> anyhow::Result<Option<String>> {
    let input = if io::stdin().is_terminal() {
        ask_unseen(name).await
    } else {
        io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)).map(Some)
    };
    let Some(input) = input.context("cannot read the value as text")? else { return Ok(None) };
    let value = input.strip_suffix("\r\n").or(input.strip_suffix('\n')).unwrap_or(&input);
    ensure!(
        !value.is_empty(),
        "the value is empty, so nothing was set: pipe it in, or type it at a terminal"
    );
    Ok(Some(value.to_owned()))
}

async fn ask_unseen(name: &str) -> io::Result<Option<String>> {
    let (stop, usual) = (stop_requested()?, termios::tcgetattr(io::stdin())?);
    let mut unseen = usual.clone();
    unseen.local_modes.remove(LocalModes::ECHO);
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &unseen)?;
    eprint!("Value of {name} (not shown): ");
    // The runtime would wait at exit for a thread of its own that is still reading.
    let (sender, line) = oneshot::channel();
    std::thread::spawn(|| sender.send(io::stdin().lines().next().unwrap_or(Ok(String::new()))));
    let line = tokio::select! {
        line = line => line.ok(),
        () = stop => None,
    };
    eprintln!();
    // The flush keeps the further lines of a paste from reaching the shell.
    termios::tcsetattr(io::stdin(), OptionalActions::Flush, &usual)?;
    line.transpose()
}
