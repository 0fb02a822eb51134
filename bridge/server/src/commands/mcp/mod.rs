//! `gangway mcp`: joins a client on standard input and output to an agent's MCP endpoint.
//!
//! Messages pass as they are, so the client and the bridge agree on a version between themselves.

mod input;
mod relay;

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationId;
use rmcp::model::ErrorCode;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;

use self::input::{Line, Lines};
use self::relay::Relay;
use super::DEFAULT_AGENT;
use super::stop_requested;
use crate::client::mcp::{Endpoint, own_version};
use crate::config::Config;

/// As much as the bridge takes.
const MAX_LINE_BYTES: usize = 70_000_000;

const MAX_OPEN_REQUESTS: usize = 128;

const MAX_UNWRITTEN_MESSAGES: usize = 16;

/// For each step of leaving. A client waits about two seconds before it sends a signal.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// The agent, which is made if need be
    #[arg(long, short, default_value = DEFAULT_AGENT)]
    agent: AgentId,
    /// A conversation, for a `cd` that lasts and a browser tab of its own
    #[arg(long, short)]
    conversation: Option<ConversationId>,
}

/// A request that has no answer yet.
struct Open {
    task: AbortHandle,
    /// Resolves once the bridge has it.
    sent: oneshot::Receiver<()>,
    is_in_session: bool,
}

pub async fn run(config: Config, Options { agent, conversation }: Options) -> anyhow::Result<ExitCode> {
    let (output, unwritten) = mpsc::channel(MAX_UNWRITTEN_MESSAGES);
    let relay = Arc::new(Relay::connect(config, Endpoint { agent, conversation }, output).await?);
    let (mut writing, mut tasks) = (tokio::spawn(write(unwritten)), JoinSet::new());
    let stop = stop_requested()?;
    let outcome = tokio::select! {
        outcome = read(&relay, &mut tasks) => outcome,
        // The client has stopped reading.
        _ = &mut writing => Ok(()),
        () = stop => Ok(()),
    };
    // Dropping a request's connection or ending its session is what ends its command.
    tasks.shutdown().await;
    let _ = timeout(EXIT_PATIENCE, relay.leave()).await;
    drop(relay);
    if !writing.is_finished() {
        let _ = timeout(EXIT_PATIENCE, writing).await;
    }
    outcome?;
    // Returning would wait for the thread that reads standard input.
    std::process::exit(0)
}

async fn read(relay: &Arc<Relay>, tasks: &mut JoinSet<()>) -> anyhow::Result<()> {
    let mut lines = FramedRead::new(tokio::io::stdin(), Lines::of_at_most(MAX_LINE_BYTES));
    let mut open = HashMap::<String, Open>::new();
    while let Some(line) = lines.next().await {
        let line = line.context("cannot read a message from standard input")?;
        while tasks.try_join_next().is_some() {}
        open.retain(|_, request| !request.task.is_finished());
        let message = match line {
            Line::Message(message) => message,
            Line::Blank => continue,
            Line::Unreadable(problem) => {
                relay.refuse(&Value::Null, ErrorCode::PARSE_ERROR, &problem).await;
                continue;
            }
        };
        let (sending, sent) = oneshot::channel();
        match (message["method"].as_str(), message.get("id")) {
            (Some("notifications/cancelled"), None) => {
                let Some(request) = open.remove(&message["params"]["requestId"].to_string()) else {
                    continue;
                };
                let relay = relay.clone();
                tasks.spawn(async move {
                    if request.is_in_session {
                        // On a connection of its own, it could overtake the request.
                        let _ = request.sent.await;
                        relay.pass(&message, sending).await;
                    }
                    request.task.abort();
                });
            }
            (Some(_), Some(id)) if open.len() >= MAX_OPEN_REQUESTS => {
                let problem = format!("{MAX_OPEN_REQUESTS} requests are under way: wait for their answers");
                relay.refuse(id, ErrorCode::INVALID_REQUEST, &problem).await;
            }
            (Some(method), Some(id)) if method != "initialize" => {
                let (id, relay) = (id.to_string(), relay.clone());
                let is_in_session = own_version(&message).is_none() && relay.has_session();
                let task = tasks.spawn(async move { relay.pass(&message, sending).await });
                open.insert(id, Open { task, sent, is_in_session });
            }
            // These are quick, and what follows may depend on them.
            _ => relay.pass(&message, sending).await,
        }
    }
    let _ = timeout(EXIT_PATIENCE, async { while tasks.join_next().await.is_some() {} }).await;
    Ok(())
}

async fn write(mut messages: mpsc::Receiver<Value>) -> std::io::Result<()> {
    let mut output = tokio::io::stdout();
    while let Some(message) = messages.recv().await {
        output.write_all(format!("{message}\n").as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}
