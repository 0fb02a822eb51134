//! `gangway keys`.

use std::process::ExitCode;

use anyhow::Context;
use gangway_core::agent::AgentId;
use gangway_core::keys::KeyId;
use reqwest::Method;
use serde_json::{Value, json};

use super::output::{cell, time};
use super::{Options, require_agent, route};
use crate::client::Client;
use crate::config::Config;
use crate::screen::{self, DIM};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make a key that reaches only this agent, and print it
    Create {
        agent: AgentId,
        /// Without this, it lasts until it is revoked
        #[arg(long, value_name = "SECONDS")]
        expires_in: Option<u32>,
    },
    /// List an agent's keys
    List { agent: AgentId },
    /// Revoke a key, by the id that `list` shows
    Revoke { agent: AgentId, id: String },
}

pub async fn run(config: Config, Options { action, output }: Options<Action>) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config).await?;
    let (Action::Create { agent, .. } | Action::List { agent } | Action::Revoke { agent, .. }) = &action;
    require_agent(&client, agent).await?;
    let keys = route(agent, "/keys");
    match action {
        Action::Create { expires_in, .. } => {
            let made = client.ask(Method::POST, &keys, Some(json!({"expires_in": expires_in}))).await?;
            output.one(&made, &cell(&made["key"]))?;
            if !output.json {
                screen::tell(DIM, &format!("This key is shown only now. Its id is {}.", cell(&made["id"])));
            }
        }
        Action::List { .. } => {
            let row = |key: &Value| [cell(&key["id"]), time(&key["created_at"]), time(&key["expires_at"])];
            output.list(client.pages(&keys), ["ID", "CREATED", "EXPIRES"], row).await?;
        }
        Action::Revoke { id, .. } => {
            // It may be the key itself, which must get into neither a URL nor a message.
            let id =
                KeyId::try_from(id).ok().context("that is not a key's id: `gangway keys list` shows them")?;
            client.ask(Method::DELETE, &format!("{keys}/{id}"), None).await?;
            output.one(&json!({"deleted": id}), &format!("Revoked {id}."))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
