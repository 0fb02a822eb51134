//! `gangway chat`.

mod answer;
mod asking;
mod calls;
mod checklist;
mod keyboard;
mod pending;
mod prompt;
mod slash;
mod turn;
mod view;

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::Context;
use gangway_core::agent::AgentId;
use gangway_core::conversation::{ConversationId, ConversationKey};
use gangway_core::model::ModelName;
use gangway_core::pending::PendingId;
use gangway_core::turn::StopReason;

use self::turn::{Ending, Start};
use super::own_command;
use super::{CANCELLED, DEFAULT_AGENT};
use crate::client::Client;
use crate::client::pending::Waiting;
use crate::config::Config;
use crate::screen::{self, DIM};

/// The bridge takes no longer text.
const MAX_PIPED_BYTES: u64 = 1_000_000;

/// The exit code when the turn waits for an answer. In `sysexits.h` it means to try again later.
const WAITING: u8 = 75;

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
    /// In this conversation, run unasked the calls that the agent's preset would ask about
    #[arg(long)]
    auto_approve: bool,
    /// Answer what the conversation waits for, and follow its turn on: allow, always, deny, never, or a question's answer
    #[arg(
        long,
        value_name = "DECISION|TEXT",
        requires = "conversation",
        conflicts_with = "message",
        allow_negative_numbers = true
    )]
    answer: Option<String>,
    /// Give that answer only to this approval or question
    #[arg(long, value_name = "ID", requires = "answer", value_parser = |id: &str| PendingId::try_from(id.to_owned()))]
    pending: Option<PendingId>,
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
    let Options { agent, conversation, model, auto_approve, answer, pending, message } = options;
    // Before anyone types, or a pipe is drained.
    let client = Client::connect(&config).await?;
    let is_named = conversation.is_some();
    let key = ConversationKey { agent, conversation: conversation.map_or_else(new_conversation, Ok)? };
    let mut chat = Chat { config, key, model, has_begun: false };
    // Before anything ends the wait, since the turn is to be followed from there.
    let waiting = client.waiting(&chat.key).await?;
    if let Some(answer) = &answer {
        chat.hand_in(&client, waiting.as_ref(), pending, answer).await?;
    }
    if auto_approve {
        client.set_auto_approve(&chat.key, true).await?;
    }
    if message.is_empty() && answer.is_none() && io::stdin().is_terminal() {
        return prompt::converse(chat, waiting).await;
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
    let message = if message.is_empty() && answer.is_none() { piped_message()? } else { message.join(" ") };
    let start = match waiting {
        _ if !message.is_empty() => Start::Message(&message),
        Some(waiting) => Start::Found(waiting),
        None => anyhow::bail!("there is no message: give one as an argument or on standard input"),
    };
    let ending = chat.take_turn(start).await;
    if !is_named && !matches!(ending, Ok(Ending::Waiting)) {
        chat.say_how_to_continue();
    }
    Ok(ending?.exit_code())
}

impl Ending {
    fn exit_code(&self) -> ExitCode {
        match self {
            Self::Finished(Some(StopReason::Error)) => ExitCode::FAILURE,
            Self::Finished(Some(StopReason::Cancelled)) | Self::Left => CANCELLED.into(),
            Self::Finished(_) => ExitCode::SUCCESS,
            Self::Waiting => WAITING.into(),
        }
    }
}

impl Chat {
    async fn hand_in(
        &self,
        client: &Client,
        waiting: Option<&Waiting>,
        meant: Option<PendingId>,
        words: &str,
    ) -> anyhow::Result<()> {
        const NOTHING: &str = "nothing in this conversation waits for an answer";

        let open =
            client.turn(&self.key, &waiting.context(NOTHING)?.turn).await?.pending.pop().context(NOTHING)?;
        anyhow::ensure!(
            meant.is_none_or(|meant| meant == open.id),
            "that needs no answer any more, and the turn now waits for another. To see it: {}",
            self.command()
        );
        client.answer(&self.key.agent, &open.id, &pending::understand(&open, words)?).await?;
        Ok(())
    }

    fn say_how_to_continue(&self) {
        if self.has_begun {
            screen::tell(DIM, &format!("To continue: {}", self.command()));
        }
    }

    /// What opens this conversation again.
    fn command(&self) -> String {
        let ConversationKey { agent, conversation } = &self.key;
        let agent = if agent.as_str() == DEFAULT_AGENT { String::new() } else { format!(" --agent {agent}") };
        let model = self.model.as_ref().map(|model| format!(" --model {model}")).unwrap_or_default();
        format!("{} chat{agent}{model} --conversation {conversation}", own_command())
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
    Ok(text.trim_end().to_owned())
}
