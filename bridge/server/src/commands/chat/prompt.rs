//! The interactive prompt.

use std::ops::ControlFlow;
use std::process::ExitCode;

use gangway_core::model::ModelName;
use gangway_core::shelf::skill::Skill;
use gangway_core::shelf::task::TaskLine;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Behavior, CompletionType};

use super::slash::{self, Completion, HELP};
use super::turn::{Ending, Start};
use super::{Chat, checklist, new_conversation};
use crate::client::Client;
use crate::client::pending::Waiting;
use crate::screen::{self, BAD, BOLD, DIM, ReaderLeft};

type Editor = rustyline::Editor<Completion, DefaultHistory>;

pub async fn converse(mut chat: Chat, mut waiting: Option<Waiting>) -> anyhow::Result<ExitCode> {
    // On the terminal itself, so that standard output holds only answers.
    let settings = rustyline::Config::builder().behavior(Behavior::PreferTerm).auto_add_history(true);
    let mut editor = Editor::with_config(settings.completion_type(CompletionType::List).build())?;
    anstream::eprintln!(
        "{BOLD}Talking to agent {}.{BOLD:#} {DIM}/help lists commands.{DIM:#}",
        chat.key.agent
    );
    let mut is_automatic = false;
    let exit_code = loop {
        anstream::eprintln!();
        let flow = if let Some(waiting) = waiting.take() {
            chat.see_through(Start::Found(waiting)).await
        } else {
            // It can be switched elsewhere too. While the bridge is away, the last word on it stands.
            is_automatic = chat.is_automatic().await.unwrap_or(is_automatic);
            if let Ok(skills) = chat.skills().await {
                editor.set_helper(Some(Completion { skills }));
            }
            match tokio::task::block_in_place(|| {
                read(&mut editor, if is_automatic { "auto> " } else { "> " })
            }) {
                Ok(input) => chat.respond(input.trim()).await,
                Err(ReadlineError::Interrupted) => {
                    screen::tell(DIM, "To leave, type /quit or press Ctrl-D.");
                    continue;
                }
                Err(ReadlineError::Eof) => break ExitCode::SUCCESS,
                Err(error) => return Err(error.into()),
            }
        };
        match flow {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(exit_code)) => break exit_code,
            Err(error) if error.is::<ReaderLeft>() => return Err(error),
            Err(error) => screen::tell(BAD, &format!("{error:#}")),
        }
    };
    chat.say_how_to_continue();
    Ok(exit_code)
}

fn read(editor: &mut Editor, prompt: &str) -> rustyline::Result<String> {
    let mut input = editor.readline(prompt)?;
    while let Some(start) = input.strip_suffix('\\') {
        input = format!("{start}\n{}", editor.readline("  ")?);
    }
    Ok(input)
}

impl Chat {
    async fn respond(&mut self, input: &str) -> anyhow::Result<ControlFlow<ExitCode>> {
        let words: Vec<_> = input.split_whitespace().collect();
        match words.as_slice() {
            [] => {}
            ["/quit" | "/exit"] => return Ok(ControlFlow::Break(ExitCode::SUCCESS)),
            ["/help"] => anstream::eprintln!("{HELP}"),
            ["/new"] => {
                self.say_how_to_continue();
                (self.key.conversation, self.has_begun) = (new_conversation()?, false);
                screen::tell(DIM, "This is a new conversation.");
            }
            ["/model"] => self.show_model(),
            ["/model", name] => {
                self.model = (*name != "default").then(|| (*name).to_owned().try_into()).transpose()?;
                self.show_model();
            }
            ["/auto"] => self.switch_auto_approve(!self.is_automatic().await?).await?,
            ["/auto", word @ ("on" | "off")] => self.switch_auto_approve(*word == "on").await?,
            ["/auto", _] => anyhow::bail!("Write /auto on or /auto off."),
            ["/tasks"] => self.show_tasks().await?,
            ["/skills"] => slash::list(&self.skills().await?),
            // A message may well start with a path.
            [word] if word.rfind('/') == Some(0) && !slash::names_one_of(word, &self.skills().await?) => {
                anyhow::bail!("There is no command or skill {word}. Try /help or /skills.")
            }
            _ => return self.see_through(Start::Message(input)).await,
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn see_through(&mut self, start: Start<'_>) -> anyhow::Result<ControlFlow<ExitCode>> {
        Ok(match self.take_turn(start).await? {
            Ending::Finished(_) => ControlFlow::Continue(()),
            unfinished => ControlFlow::Break(unfinished.exit_code()),
        })
    }

    async fn skills(&self) -> anyhow::Result<Vec<Skill>> {
        Ok(Client::connect(&self.config).await?.all(&self.key.agent, "skills").await?)
    }

    async fn show_tasks(&self) -> anyhow::Result<()> {
        let tasks: Vec<TaskLine> = Client::connect(&self.config).await?.all(&self.key.agent, "tasks").await?;
        if tasks.is_empty() {
            screen::tell(DIM, "The agent has no tasks.");
        }
        checklist::show(&tasks);
        Ok(())
    }

    async fn is_automatic(&self) -> anyhow::Result<bool> {
        let conversation = Client::connect(&self.config).await?.conversation(&self.key).await?;
        Ok(conversation.is_some_and(|known| known.auto_approve))
    }

    async fn switch_auto_approve(&self, is_on: bool) -> anyhow::Result<()> {
        Client::connect(&self.config).await?.set_auto_approve(&self.key, is_on).await?;
        screen::tell(
            DIM,
            if is_on { "Auto-approve is on in this conversation." } else { "Auto-approve is off." },
        );
        Ok(())
    }

    fn show_model(&self) {
        let model = self.model.as_ref().map_or("the agent's default", ModelName::as_str);
        screen::tell(DIM, &format!("The model is {model}."));
    }
}
