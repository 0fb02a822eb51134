//! Committing what is staged, everything, or some paths.

use gangway_protocol::tools::git::{Git, GitDetails, GitProblem};

use super::repository::Repository;
use super::{Outcome, numstat, options, paragraphs, status};
use crate::tools::{Failure, Report};

pub async fn commit(repository: &Repository<'_>, call: &Git) -> Outcome {
    let message = options::required("message", &call.message, call)?;
    if call.all && !call.paths.is_empty() {
        return Err(Failure("Give either `all` or `paths`.".to_owned()));
    }
    if let Some(refusal) = refuse_conflict_markers(repository).await? {
        return Ok(refusal);
    }
    // `commit` finds deletions by itself, and `add` fails on one that is staged already.
    let present: Vec<_> = call
        .paths
        .iter()
        .filter(|path| repository.locate(path).symlink_metadata().is_ok())
        .cloned()
        .collect();
    if call.all || !present.is_empty() {
        repository.git(["add", "--all"]).paths(&present).output().await?;
    }
    let commit = repository.git(["commit", "--quiet", "--cleanup=whitespace", "--file=-"]);
    let reply = commit.input(message).paths(&call.paths).run().await?;
    let status = status::read(repository, &[]).await?;
    let state = status::describe(&status);
    if !reply.is_success {
        let is_empty = reply.stderr.is_empty() && status.files.iter().all(|file| file.staged.is_none());
        let why = match is_empty {
            true if call.all || status.files.is_empty() => "There are no changes.".to_owned(),
            true if call.paths.is_empty() => "Nothing is staged, so give `all` or `paths`.".to_owned(),
            true => "Those paths have no changes.".to_owned(),
            false if reply.said().is_empty() => "A hook refused it, and gave no reason.".to_owned(),
            false => reply.said(),
        };
        let content = paragraphs(["Nothing was committed.", &why, &state]);
        return Ok(Report {
            is_error: true,
            ..Report::new(content, GitDetails { status: Some(status), ..Default::default() })
        });
    }
    let show = repository.git(["show", "--format=", "--first-parent", "--no-show-signature"]);
    let numstat = numstat::read(show.with(numstat::OWN_DIFF).with(numstat::OPTIONS)).await?;
    let content = paragraphs([&format!("Committed {}", numstat::describe(&numstat)), &reply.said(), &state]);
    Ok(Report::new(content, GitDetails { status: Some(status), numstat, ..Default::default() }))
}

/// Adding a file tells git that its conflict is resolved, whatever it holds.
async fn refuse_conflict_markers(repository: &Repository<'_>) -> Result<Option<Report<GitDetails>>, Failure> {
    let status = status::read(repository, &[]).await?;
    let conflicts = status::conflicts(&status);
    if conflicts.is_empty() {
        return Ok(None);
    }
    let check = repository.git(["diff", "--check", "HEAD"]).paths(&conflicts).run().await?;
    let markers: Vec<_> =
        check.stdout.lines().filter(|line| line.ends_with(": leftover conflict marker")).collect();
    let content = paragraphs(["Nothing was committed.", &markers.join("\n"), &status::describe(&status)]);
    let details =
        GitDetails { status: Some(status), problem: Some(GitProblem::Conflict), ..Default::default() };
    Ok((!markers.is_empty()).then(|| Report { is_error: true, ..Report::new(content, details) }))
}
