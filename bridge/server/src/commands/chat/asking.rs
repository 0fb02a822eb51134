//! Getting a person's answer to an approval or a question, and handing it in.

use std::io;

use gangway_core::pending::{Pending, Request};

use super::keyboard::Keyboard;
use super::{Chat, pending};
use crate::client::ClientError;
use crate::screen::{self, BAD, BOLD, WARNING};

impl Chat {
    /// Asks until the bridge has an answer, and then leaves it to the events to tell. It returns if the person would
    /// rather answer later.
    pub(super) async fn ask(&self, keyboard: &Keyboard, pending: Pending) -> anyhow::Result<()> {
        loop {
            // What was typed before the prompt showed was not meant for it.
            keyboard.discard()?;
            screen::write(anstream::stderr(), format!("{BOLD}{}:{BOLD:#} ", pending::options(&pending)))?;
            let unfinished = UnfinishedLine(Some(keyboard));
            let Some(typed) = keyboard.line().await? else { return Ok(()) };
            unfinished.finish();
            let answer = match pending::understand(&pending, &typed) {
                _ if typed.is_empty() => continue,
                Ok(answer) => answer,
                Err(error) => {
                    screen::tell(BAD, &format!("  Not taken, since {error}."));
                    continue;
                }
            };
            let answered = self.once_reachable(async |client| {
                match client.answer(&self.key.agent, &pending.id, &answer).await {
                    Err(error @ ClientError::Broken(_)) => Err(error),
                    outcome => Ok(outcome),
                }
            });
            match answered.await? {
                Err(error) if !error.has_code("not_pending") => {
                    screen::tell(BAD, &format!("  Not taken: {error}."))
                }
                _ => return std::future::pending().await,
            }
        }
    }

    pub(super) fn say_how_to_answer(&self, pending: &Pending) {
        let (example, others) = match pending.request {
            Request::Approval(_) => ("allow", format!(" ({})", pending::options(pending))),
            Request::Question(_) => ("'…'", String::new()),
        };
        let command = format!("{} --answer {example} --pending {}", self.command(), pending.id);
        screen::tell(WARNING, &format!("The turn waits. To answer{others}: {command}"));
    }
}

/// Tidies up after a prompt that ends with no answer, so that half of one does not start the next line.
struct UnfinishedLine<'a>(Option<&'a Keyboard>);

impl UnfinishedLine<'_> {
    fn finish(mut self) {
        self.0 = None;
    }
}

impl Drop for UnfinishedLine<'_> {
    fn drop(&mut self) {
        if let Some(keyboard) = self.0 {
            // A terminal that is gone needs no tidying.
            let _ = (keyboard.discard(), screen::write(io::stderr(), "\n"));
        }
    }
}
