//! `gangway exec`: one call of `terminal`, in a conversation of its own so that it can be watched and cancelled.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationKey;
use gangway_core::event::{Event, EventKind};
use gangway_core::message::ToolResult;
use gangway_protocol::frames::OutputStream;
use gangway_protocol::text;
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::terminal::{Outcome, Terminal};
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{CANCELLED, DEFAULT_AGENT};
use crate::client::shell_result::ShellResult;
use crate::client::{Client, ClientError, Events};
use crate::config::Config;
use crate::screen::{self, Rest, WARNING};

/// As `timeout` exits.
const TIMED_OUT: u8 = 124;

/// Twice what a sandbox saves of one stream.
const MAX_SAVED_BYTES: usize = 32_000_000;

const CANCEL_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// The agent, which is made if need be
    #[arg(long, short, default_value = DEFAULT_AGENT)]
    agent: AgentId,
    /// Seconds until the command is killed [default: the agent's maximum]
    #[arg(long, short, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// A program and its arguments, or as one argument a bash script
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

pub async fn run(config: Config, options: Options) -> anyhow::Result<ExitCode> {
    let client = Client::connect(&config).await?;
    let script = match options.command.as_slice() {
        [script] => script.clone(),
        words => shlex::try_join(words.iter().map(String::as_str))?,
    };
    let timeout = match options.timeout {
        Some(seconds) => Some(seconds),
        None => client.max_timeout(&options.agent).await?,
    };
    let conversation = format!("exec-{}", hex::encode(rand::random::<[u8; 12]>())).parse()?;
    let key = ConversationKey { agent: options.agent, conversation };

    let mut interrupts = signal(SignalKind::interrupt())?;
    let mut outputs = [OutputStream::Stdout, OutputStream::Stderr].map(Output::new);
    let arguments = json!({"command": script, "timeout": timeout});
    let called = call(&client, &key, &arguments, &mut outputs, &mut interrupts).await;
    let finishing = async {
        // This also stops a command that is still running. Failing to tidy up should not hide the outcome.
        let _ = client.delete_conversation(&key).await;
        match called? {
            Some(result) => report(&client, &key.agent, &result, outputs).await,
            None => Ok(CANCELLED.into()),
        }
    };
    tokio::select! {
        exit_code = finishing => exit_code,
        _ = interrupts.recv() => Ok(CANCELLED.into()),
    }
}

/// `None` after a second Ctrl-C.
async fn call(
    client: &Client,
    key: &ConversationKey,
    arguments: &Value,
    outputs: &mut [Output; 2],
    interrupts: &mut Signal,
) -> anyhow::Result<Option<ToolResult>> {
    let is_watched = outputs.iter().any(|output| output.is_live);
    let events = if is_watched { client.follow(key, 0).await? } else { futures::stream::empty().boxed() };
    tokio::select! {
        result = client.call(key, Terminal::NAME, arguments) => match result {
            Err(error @ ClientError::Broken(_)) => Err(error).context("the command may have run, or still be running"),
            result => Ok(Some(result?)),
        },
        Err(error) = watch(events, outputs) => Err(error),
        () = cancel_on_interrupt(client, key, interrupts) => Ok(None),
    }
}

async fn watch(mut events: Events, outputs: &mut [Output; 2]) -> anyhow::Result<()> {
    // If the stream breaks, the result still has all the output.
    while let Some(Ok(Event { kind, .. })) = events.next().await {
        if let EventKind::CallOutput { stream, text, .. } = kind
            && let Some(output) = outputs.iter_mut().find(|output| output.stream == stream && output.is_live)
        {
            output.shown += &text;
            output.write(&text)?;
        }
    }
    Ok(())
}

/// Cancels at the first Ctrl-C, and returns at the second.
async fn cancel_on_interrupt(client: &Client, key: &ConversationKey, interrupts: &mut Signal) {
    interrupts.recv().await;
    let insisting = async {
        // While the sandbox starts there is no conversation to cancel yet.
        while client.cancel_conversation(key).await.is_err() {
            tokio::time::sleep(CANCEL_PAUSE).await;
        }
        std::future::pending::<Infallible>().await
    };
    tokio::select! {
        _ = insisting => {}
        _ = interrupts.recv() => {}
    }
}

async fn report(
    client: &Client,
    agent: &AgentId,
    result: &ToolResult,
    [stdout, stderr]: [Output; 2],
) -> anyhow::Result<ExitCode> {
    let ShellResult { details, mut notes } = ShellResult::read(result).context(result.content.clone())?;
    let mut is_incomplete = false;
    for (output, text, file) in
        [(stdout, details.stdout, details.stdout_file), (stderr, details.stderr, details.stderr_file)]
    {
        // The notice of a cut says whether the file has it all. The command may have printed such a line too.
        let mut notices = text.lines().filter(|_| result.truncated).filter_map(text::find_cut_notice);
        let notice = notices.find(|notice| notice.contains(file.as_deref().unwrap_or("could not be saved")));
        if let Some(notice) = notice.filter(|notice| !notice.contains("the whole is in")) {
            is_incomplete = true;
            notes.push(format!(
                "{} is incomplete. {notice} Write it to a file, and use `gangway cp`.",
                output.name()
            ));
        }
        match file {
            Some(file) => {
                let saved = client.download_text(agent, &file, MAX_SAVED_BYTES).await;
                output.finish(&saved.context("the command ran, but its output could not be fetched")?)?;
            }
            None => output.finish(&text)?,
        }
    }
    notes.iter().for_each(|text| note(text));
    Ok(match details.outcome {
        Outcome::TimedOut => TIMED_OUT.into(),
        Outcome::Cancelled => CANCELLED.into(),
        // A pipeline must not take part of the output for all of it.
        _ if is_incomplete && !result.is_error => ExitCode::FAILURE,
        _ => details
            .exit_code
            .and_then(|code| u8::try_from(code).ok())
            .map_or(ExitCode::FAILURE, ExitCode::from),
    })
}

fn note(text: &str) {
    screen::tell(WARNING, &format!("gangway: {text}"));
}

/// One of our own two streams, which stands for the command's.
struct Output {
    stream: OutputStream,
    /// Live output can have holes, which only a person can be asked to overlook.
    is_live: bool,
    shown: String,
}

impl Output {
    fn new(stream: OutputStream) -> Self {
        let is_live = match stream {
            OutputStream::Stdout => io::stdout().is_terminal(),
            OutputStream::Stderr => io::stderr().is_terminal(),
        };
        Self { stream, is_live, shown: String::new() }
    }

    fn name(&self) -> &'static str {
        match self.stream {
            OutputStream::Stdout => "Standard output",
            OutputStream::Stderr => "Standard error",
        }
    }

    fn write(&self, text: &str) -> anyhow::Result<()> {
        match self.stream {
            OutputStream::Stdout => screen::write(io::stdout(), text),
            OutputStream::Stderr => screen::write(io::stderr(), text),
        }
    }

    fn finish(self, whole: &str) -> anyhow::Result<()> {
        match Rest::of(whole, &self.shown) {
            Rest::Follows(rest) => self.write(rest),
            // A call that was lost has no output but what was shown.
            Rest::Corrects("") => Ok(()),
            Rest::Corrects(rest) => {
                self.write("\n")?;
                note("The live view missed some output. Here it is again, from the first gap.");
                self.write(rest)
            }
        }
    }
}
