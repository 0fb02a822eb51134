//! `gangway chat`.

mod answer;
mod calls;
mod prompt;
mod turn;
mod view;

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::Context;
use gangway_core::agent::AgentId;
use gangway_core::conversation::{ConversationId, ConversationKey};
use gangway_core::model::ModelName;
use gangway_core::turn::StopReason;

use super::serve::own_command;
use super::{CANCELLED, DEFAULT_AGENT};
use crate::client::Client;
use crate::config::Config;
use crate::screen::{self, DIM};

/// The bridge takes no longer text.
const MAX_PIPED_BYTES: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The agent, which is made if need be
    #[arg(long, short, default_value = DEFAULT_AGENT)]
    agent: AgentId,
    /// The conversation to continue, or the name for a new one
    #[arg(long, short)]
    conversation: Option<ConversationId>,
    /// The model, as provider/name [default: the agent's]
    #[arg(long, short, value_parser = |name: &str| ModelName::try_from(name.to_owned()))]
    model: Option<ModelName>,
    /// What to say. Without it, standard input is the message, or on a terminal you get a prompt
    message: Vec<String>,
}

struct Chat {
    config: Config,
    key: ConversationKey,
    model: Option<ModelName>,
    /// Whether the bridge has accepted a message, so that there is something to continue.
    has_begun: bool,
}

pub async fn run(config: Config, options: Options) -> anyhow::Result<ExitCode> {
    let Options { agent, conversation, model, message } = options;
    // Before anyone types, or a pipe is drained.
    Client::connect(&config).await?;
    let is_named = conversation.is_some();
    let key = ConversationKey { agent, conversation: conversation.map_or_else(new_conversation, Ok)? };
    let mut chat = Chat { config, key, model, has_begun: false };
    if message.is_empty() && io::stdin().is_terminal() {
        return prompt::converse(chat).await;
    }

    // Reading it could wait for ever on a pipe that a caller merely left open.
    if !message.is_empty()
        && !io::stdin().is_terminal()
        && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
    {
        screen::tell(
            screen::WARNING,
            "Standard input is ignored beside a message. Pipe in the whole message instead.",
        );
    }
    let message = if message.is_empty() { piped_message()? } else { message.join(" ") };
    let ending = chat.take_turn(&message).await;
    if !is_named {
        chat.say_how_to_continue();
    }
    Ok(match ending? {
        Some(StopReason::Error) => ExitCode::FAILURE,
        Some(StopReason::Cancelled) | None => CANCELLED.into(),
        Some(_) => ExitCode::SUCCESS,
    })
}

impl Chat {
    fn say_how_to_continue(&self) {
        if !self.has_begun {
            return;
        }
        let ConversationKey { agent, conversation } = &self.key;
        let agent = if agent.as_str() == DEFAULT_AGENT { String::new() } else { format!(" --agent {agent}") };
        let model = self.model.as_ref().map(|model| format!(" --model {model}")).unwrap_or_default();
        let command = format!("{} chat{agent}{model} --conversation {conversation}", own_command());
        screen::tell(DIM, &format!("To continue: {command}"));
    }
}

/// Short enough to type.
fn new_conversation() -> anyhow::Result<ConversationId> {
    Ok(format!("chat-{}", hex::encode(rand::random::<[u8; 5]>())).parse()?)
}

fn piped_message() -> anyhow::Result<String> {
    const REMEDY: &str = "put it in the sandbox with `gangway cp`, and name it in the message";

    let mut bytes = Vec::new();
    io::stdin().take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes).context("cannot read standard input")?;
    anyhow::ensure!(
        bytes.len() as u64 <= MAX_PIPED_BYTES,
        "standard input is too long for a message: {REMEDY}"
    );
    let text =
        String::from_utf8(bytes).ok().with_context(|| format!("standard input is not text: {REMEDY}"))?;
    anyhow::ensure!(
        !text.trim().is_empty(),
        "there is no message: give one as an argument or on standard input"
    );
    Ok(text.trim_end().to_owned())
}
