//! `git`: the real program, with arguments that stay text and results that say what to do next.

mod apply;
mod commit;
mod diff;
mod numstat;
mod options;
mod remote;
mod repository;
mod status;
mod worktree;

use gangway_protocol::tools::git::{Git, GitAction, GitDetails};

use self::repository::Repository;
use super::details::{MAX_FIELD_BYTES, json_length};
use super::{Failure, Report, Run};
use crate::context::Context;

type Outcome = Result<Report<GitDetails>, Failure>;

impl Run for Git {
    async fn run(self, context: &Context) -> Outcome {
        options::check(&self)?;
        context.watch_egress();
        let repository = Repository::find(&self, context).await?;
        let mut report = match self.action {
            GitAction::Status => status::report(&repository, &self).await,
            GitAction::Diff => diff::report(&repository, &self).await,
            GitAction::Apply => apply::apply(&repository, &self).await,
            GitAction::Commit => commit::commit(&repository, &self).await,
            GitAction::Push => remote::push(&repository, &self).await,
            GitAction::Pull => remote::pull(&repository, &self).await,
            GitAction::WorktreeAdd => worktree::add(&repository, &self).await,
            GitAction::WorktreeRemove => worktree::remove(&repository, &self).await,
        }?;
        let details = &mut report.details;
        details.repository = repository.to_string();
        details.lists_are_cut = cut(&mut details.numstat, |file| (&file.path, &file.from));
        if let Some(status) = &mut details.status {
            details.lists_are_cut |= cut(&mut status.files, |file| (&file.path, &file.from));
        }
        details.patch.take_if(|patch| json_length(patch) > MAX_FIELD_BYTES / 2);
        Ok(report)
    }
}

/// Makes a list fit in `details`, which has at most two long fields at once. Returns whether it had to.
fn cut<T>(files: &mut Vec<T>, names: fn(&T) -> (&String, &Option<String>)) -> bool {
    /// What a file takes as JSON besides its names.
    const FILE_JSON_BYTES: usize = 80;
    let mut bytes = 0;
    files.retain(|file| {
        let (path, from) = names(file);
        bytes += FILE_JSON_BYTES + json_length(path) + from.as_deref().map_or(0, json_length);
        bytes <= MAX_FIELD_BYTES / 2
    });
    bytes > MAX_FIELD_BYTES / 2
}

/// The parts that are not empty, each on lines of its own.
fn paragraphs<const N: usize>(parts: [&str; N]) -> String {
    parts.map(str::trim_end).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
