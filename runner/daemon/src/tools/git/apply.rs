//! Applying a patch to the files or to the index.

use gangway_protocol::patch::{Patch, Sign};
use gangway_protocol::tools::git::{Git, GitDetails, LineCounts};

use super::repository::Repository;
use super::{Outcome, numstat, options, paragraphs};
use crate::tools::{Failure, Report};

pub async fn apply(repository: &Repository<'_>, call: &Git) -> Outcome {
    let patch = options::required("patch", &call.patch, call)?;
    // Models drop the last line break, without which git calls a patch corrupt.
    let patch = format!("{}\n", patch.strip_suffix('\n').unwrap_or(patch));
    let apply = || repository.git(["apply", "--whitespace=nowarn"]).input(&patch);
    let numstat =
        numstat::read(apply().with(numstat::OPTIONS)).await.map_err(|Failure(why)| refusal(&why))?;
    if has_uncounted_changes(&patch, &numstat) {
        return Err(refusal("A hunk has more lines than its `@@` line says, and git would leave them out."));
    }
    let reply = apply().flag("--cached", call.staged).flag("--check", call.dry_run).run().await?;
    if !reply.is_success {
        return Err(refusal(&reply.said()));
    }
    let verb = match (call.dry_run, call.staged) {
        (true, _) => "Nothing was changed. It would apply to",
        (false, true) => "Staged, with the files themselves left as they were, in",
        (false, false) => "Applied to",
    };
    Ok(Report::new(
        format!("{verb} {}", numstat::describe(&numstat)),
        GitDetails { numstat, ..Default::default() },
    ))
}

fn refusal(why: &str) -> Failure {
    let advice = "Read the files again, or use `file_patch`, which tolerates wrong line counts.";
    Failure(paragraphs(["The patch does not apply, and nothing was changed.", why, advice]))
}

/// Git takes what follows a hunk's count for prose. A patch that only git can read is left to it.
fn has_uncounted_changes(patch: &str, numstat: &[LineCounts]) -> bool {
    let Ok(patch) = Patch::try_from(patch.to_owned()) else { return false };
    let hunks = patch.sections.iter().flat_map(|section| &section.hunks);
    let written: usize = hunks.map(|hunk| hunk.count(Sign::Added) + hunk.count(Sign::Removed)).sum();
    let counted: u64 = numstat.iter().flat_map(|file| [file.added, file.removed]).flatten().sum();
    written as u64 > counted
}
