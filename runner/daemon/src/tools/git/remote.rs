//! Pushing and pulling.

use gangway_protocol::text;
use gangway_protocol::tools::git::{Git, GitDetails, GitProblem};

use super::repository::{Reply, Repository};
use super::{Outcome, numstat, paragraphs, status};
use crate::tools::{Failure, Report};

/// A lease alone is void once a fetch has seen the commits that it is to protect.
const FORCE: [&str; 2] = ["--force-with-lease", "--force-if-includes"];

pub async fn push(repository: &Repository<'_>, call: &Git) -> Outcome {
    let branch = match &call.branch {
        Some(branch) => branch.clone(),
        None => current_branch(repository).await?,
    };
    let reference = repository.branch_reference(&branch).await?;
    if repository.commit_of(&reference).await?.is_none() {
        return Err(Failure(format!("There is no branch {branch} with a commit to push.")));
    }
    let remote = choose_remote(repository, call, &reference, "push").await?;
    let has_upstream = remote_of(repository, &reference, "upstream").await?.is_some();
    let push = repository.git(["push", "--porcelain"]).with(FORCE.iter().filter(|_| call.force));
    let push =
        push.flag("--set-upstream", !has_upstream).with(["--", &remote, &format!("{reference}:{reference}")]);
    let reply = push.run().await?;

    let verdict = reply.stdout.lines().find_map(|line| match line.split('\t').collect::<Vec<_>>()[..] {
        [flag, references, summary] if references.starts_with(&format!("{reference}:")) => {
            Some((flag, summary))
        }
        _ => None,
    });
    let Some((flag, summary)) = verdict else { return Err(failure("Nothing was pushed.", &reply)) };
    let outcome = match flag {
        "=" => format!("{remote} already has all of {branch}."),
        "*" => format!("Pushed {branch} to {remote}, where it is new."),
        "!" => format!("{remote} did not take {branch}: {summary}. {}", remedy(summary, call.force)),
        _ => format!("Pushed {branch} to {remote}: {summary}."),
    };
    let problem = (flag == "!").then_some(GitProblem::Rejected);
    let is_error = !reply.is_success;
    let content = paragraphs([&outcome, &Reply { stdout: String::new(), ..reply }.said()]);
    Ok(Report {
        is_error,
        ..Report::new(content, GitDetails { branch: Some(branch), problem, ..Default::default() })
    })
}

fn remedy(summary: &str, was_forced: bool) -> &'static str {
    match summary.starts_with("[rejected]") {
        true if was_forced => {
            "It has commits that this branch never had, which `force` does not overwrite. `pull` first."
        }
        true => {
            "It has commits that this branch lacks. `pull`, then push again; or `force`, if you rewrote them on purpose."
        }
        false => "The server refused. If the branch is protected, push another.",
    }
}

pub async fn pull(repository: &Repository<'_>, call: &Git) -> Outcome {
    let before = status::read(repository, &[]).await?;
    if before.in_progress.is_some() {
        return Err(Failure(paragraphs(["Nothing was pulled.", &status::describe(&before)])));
    }
    let current = current_branch(repository).await?;
    let remote = choose_remote(repository, call, &format!("refs/heads/{current}"), "upstream").await?;
    let follows_remote = before.upstream.is_some_and(|upstream| upstream.starts_with(&format!("{remote}/")));
    let source = match call.branch.as_ref().or((!follows_remote).then_some(&current)) {
        Some(branch) => Some(repository.branch_reference(branch).await?),
        None => None,
    };
    let pull = repository.git([
        "pull",
        "--no-edit",
        "--no-stat",
        if call.rebase { "--rebase" } else { "--no-rebase" },
    ]);
    let reply = pull.with(["--", &remote]).with(source).run().await?;

    let status = status::read(repository, &[]).await?;
    let (state, has_conflicts) = (status::describe(&status), !status::conflicts(&status).is_empty());
    let mut details =
        GitDetails { problem: has_conflicts.then_some(GitProblem::Conflict), ..Default::default() };
    let outcome = match (&before.commit, &status.commit) {
        _ if has_conflicts => {
            let conflicts: Vec<_> =
                reply.stdout.lines().filter(|line| line.starts_with("CONFLICT")).collect();
            paragraphs(["The pull stopped at conflicts.", &conflicts.join("\n")])
        }
        _ if !reply.is_success => failure("The pull failed.", &reply).0,
        (old, new) if old == new => format!("{remote} has nothing new."),
        (Some(old), Some(new)) => {
            let diff = repository.git(["diff", old, new]).with(numstat::OWN_DIFF).with(numstat::OPTIONS);
            details.numstat = numstat::read(diff.paths(&[])).await?;
            format!("Pulled from {remote}, which changed {}", numstat::describe(&details.numstat))
        }
        _ => format!("Pulled from {remote}."),
    };
    let report = Report::new(paragraphs([&outcome, &state]), GitDetails { status: Some(status), ..details });
    Ok(Report { is_error: has_conflicts || !reply.is_success, ..report })
}

fn failure(outcome: &str, reply: &Reply) -> Failure {
    let needs_login = ["terminal prompts disabled", "Authentication failed", "Permission denied (publickey"];
    let advice = match needs_login.iter().any(|sign| reply.stderr.contains(sign)) {
        true => {
            "The remote needs credentials: a credential helper, a token in its URL or an SSH key. Ask the user."
        }
        false => "",
    };
    Failure(paragraphs([outcome, &reply.said(), advice]))
}

async fn current_branch(repository: &Repository<'_>) -> Result<String, Failure> {
    let branch = repository.git(["branch", "--show-current"]).answer().await?;
    branch.ok_or_else(|| {
        Failure("HEAD is on no branch. See `status`, or run `git switch` in `terminal`.".to_owned())
    })
}

/// The remote that a branch has for a `purpose`: `push` or `upstream`.
async fn remote_of(
    repository: &Repository<'_>,
    reference: &str,
    purpose: &str,
) -> Result<Option<String>, Failure> {
    let format = format!("--format=%({purpose}:remotename)");
    repository.git(["for-each-ref", "--count=1", &format, reference]).answer().await
}

/// Only a name that the repository knows will do, since a URL can name a program to run.
async fn choose_remote(
    repository: &Repository<'_>,
    call: &Git,
    reference: &str,
    purpose: &str,
) -> Result<String, Failure> {
    let listing = repository.git(["remote"]).answer().await?.unwrap_or_default();
    let known: Vec<_> = listing.lines().filter(|name| !name.starts_with('-')).collect();
    let own = remote_of(repository, reference, purpose).await?.filter(|own| known.contains(&own.as_str()));
    let usual = if let [only] = known[..] { only } else { "origin" };
    let chosen = call.remote.as_deref().or(own.as_deref()).unwrap_or(usual);
    if known.contains(&chosen) {
        return Ok(chosen.to_owned());
    }
    let (chosen, known) =
        (text::preview(chosen, 200), if known.is_empty() { "none".to_owned() } else { known.join(", ") });
    Err(Failure(format!(
        "There is no remote named {chosen:?}; the repository has {known}. Add one with `git remote add` in `terminal`."
    )))
}
