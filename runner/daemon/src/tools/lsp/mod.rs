//! `lsp`: a question about source code, put to a language server.

mod listing;
mod place;
mod question;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::text;
use gangway_protocol::tools::lsp::{Lsp, LspDetails};
use tokio::time::{Instant, timeout_at};

use self::listing::Finding;
use self::question::{Answer, Question};
use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::file::name;
use crate::language_server::catalog::{self, Choice};
use crate::language_server::{Server, Trouble, disk};
use crate::resident;

const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// Time before the call's deadline in which to end a server that hangs, and say so.
const REPORT_ALLOWANCE: Duration = Duration::from_secs(10);

const MAX_COMPLAINT_BYTES: usize = 1_500;

impl Run for Lsp {
    async fn run(self, context: &Context) -> Result<Report<LspDetails>, Failure> {
        let deadline = Instant::now() + context.deadline().saturating_sub(REPORT_ALLOWANCE);
        let written = context.resolve(&self.file_path);
        let (path, source) = blocking(move || {
            // Servers resolve links, and would answer about a path that is not the one that was asked about.
            let read =
                name::locate(&written).canonicalize().and_then(|path| Ok((disk::read_source(&path)?, path)));
            let (source, path) = read.map_err(|error| Failure::of_file("read", &written, &error))?;
            Ok::<_, Failure>((path, Arc::<str>::from(source)))
        })
        .await?;
        let question = Question::new(&self, &source)?;
        let choice = catalog::choose(&path, context)?;
        let (heading, findings) = consult(&choice, &question, &path, source, deadline, context).await?;

        let (action, total, server) = (self.action, findings.len(), choice.launch.name());
        let results = blocking(move || listing::resolve(findings, action)).await;
        let folder = context.working_directory();
        let mut content = format!("{server} found {heading}{}", if total == 0 { '.' } else { ':' });
        content.extend(results.iter().map(|result| format!("\n{}", listing::show(result, action, &folder))));
        let truncated = results.len() < total;
        if truncated {
            context.note(format!("Only the first {} are listed.", results.len()));
        }
        let details = LspDetails { server, root: name::show(&choice.launch.root), results, total };
        Ok(Report { truncated, ..Report::new(content, details) })
    }
}

/// A server that has failed is dropped, so the next call starts another.
async fn consult(
    choice: &Choice,
    question: &Question,
    path: &Path,
    source: Arc<str>,
    deadline: Instant,
    context: &Context,
) -> Result<(String, Vec<Finding>), Failure> {
    let (servers, name) = (&context.machine.language_servers, choice.launch.name());
    let mut lease = servers.lease(choice.launch.clone()).await;
    context.watch_egress();
    let server = match lease.take().and_then(|mut kept| kept.is_usable().then_some(kept)) {
        Some(kept) => lease.insert(kept),
        None => {
            let new = Server::start(choice.launch.clone(), context)
                .map_err(|error| Failure(format!("`{name}` did not start: {error}.")))?;
            servers.make_room();
            tokio::spawn(resident::close_when_idle(
                &lease,
                IDLE_CHECK_INTERVAL,
                Server::is_idle,
                Server::shut_down,
            ));
            lease.insert(new)
        }
    };
    let asking = async {
        server.prepare(path, &choice.language_id, source).await?;
        question.put(server, path).await
    };
    let install = choice.install.as_ref().map(|install| format!(" To install it whole, run `{install}`."));
    let install = install.unwrap_or_default();
    let trouble = match timeout_at(deadline, asking).await.unwrap_or(Err(Trouble::Hung)) {
        Ok(Answer::Found { heading, findings }) => {
            note_doubts(server, context);
            return Ok((heading, findings));
        }
        Ok(Answer::Silent) => {
            return Err(Failure(format!(
                "`{name}` has said nothing about this file, so whether it has problems is unknown. Try again, or \
                 run the compiler or a linter."
            )));
        }
        Ok(Answer::Blind) => format!("cannot check files, since it has no linter.{install}"),
        Err(trouble) if trouble.is_unsupported() => {
            return Err(Failure(format!("`{name}` does not offer this action.")));
        }
        Err(Trouble::Refused { message, .. }) => {
            return Err(Failure(format!(
                "`{name}` refused: {}",
                text::preview(&message, MAX_COMPLAINT_BYTES)
            )));
        }
        Err(Trouble::Garbled(error)) => format!("gave an answer that breaks the protocol: {error}."),
        Err(Trouble::Hung) => {
            "did not answer in time, and was stopped. The next call starts it again.".to_owned()
        }
        Err(Trouble::Closed) => {
            let ending = server.process.ending().await;
            let last_words = server.complaints.last_words().await;
            let last_words = text::tail(last_words.trim(), MAX_COMPLAINT_BYTES);
            format!("ended without an answer. {ending} The next call starts it again.{install}\n{last_words}")
        }
    };
    *lease = None;
    Err(Failure(format!("`{name}` {}", trouble.trim_end())))
}

fn note_doubts(server: &Server, context: &Context) {
    if server.is_working() {
        context
            .note("The server is still working through the project, so this may be incomplete.".to_owned());
    }
    if !server.sees_all_changes() {
        context
            .note("The project is too large to watch, so changes to other files may be missed.".to_owned());
    }
}
