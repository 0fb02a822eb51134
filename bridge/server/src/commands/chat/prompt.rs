//! The interactive prompt.

use std::ops::ControlFlow;
use std::process::ExitCode;

use gangway_core::model::ModelName;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, DefaultEditor};

use super::{CANCELLED, Chat, new_conversation};
use crate::screen::{self, BAD, BOLD, DIM, ReaderLeft};

const HELP: &str = "\
/new            Start a new conversation. The sandbox and its files stay.
/model [NAME]   Show the model, or switch to provider/name or `default`.
/help           Show this.
/quit           Leave, as Ctrl-D does.
Ctrl-C cancels a turn. End a line with \\ to add another.";

pub async fn converse(mut chat: Chat) -> anyhow::Result<ExitCode> {
    // On the terminal itself, so that standard output holds only answers.
    let settings = rustyline::Config::builder().behavior(Behavior::PreferTerm).auto_add_history(true).build();
    let mut editor = DefaultEditor::with_config(settings)?;
    anstream::eprintln!(
        "{BOLD}Talking to agent {}.{BOLD:#} {DIM}/help lists commands.{DIM:#}",
        chat.key.agent
    );
    let exit_code = loop {
        anstream::eprintln!();
        let flow = match tokio::task::block_in_place(|| read(&mut editor)) {
            Ok(input) => chat.respond(input.trim()).await,
            Err(ReadlineError::Interrupted) => {
                screen::tell(DIM, "To leave, type /quit or press Ctrl-D.");
                continue;
            }
            Err(ReadlineError::Eof) => break ExitCode::SUCCESS,
            Err(error) => return Err(error.into()),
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

fn read(editor: &mut DefaultEditor) -> rustyline::Result<String> {
    let mut input = editor.readline("> ")?;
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
            // A message may well start with a path.
            [word] if word.rfind('/') == Some(0) => anyhow::bail!("There is no command {word}. Try /help."),
            _ if self.take_turn(input).await?.is_none() => return Ok(ControlFlow::Break(CANCELLED.into())),
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn show_model(&self) {
        let model = self.model.as_ref().map_or("the agent's default", ModelName::as_str);
        screen::tell(DIM, &format!("The model is {model}."));
    }
}
