//! Applying a patch to the files or to the index.

use gangway_protocol::tools::git::{Git, GitDetails};

use super::repository::Repository;
use super::{Outcome, numstat, options, paragraphs};
use crate::tools::{Failure, Report};

pub async fn apply(repository: &Repository<'_>, call: &Git) -> Outcome {
    let patch = options::required("patch", &call.patch, call)?;
    // Models drop the last line break, without which git calls a patch corrupt.
    let patch = format!("{}\n", patch.strip_suffix('\n').unwrap_or(patch));
    let apply = || repository.git(["apply", "--whitespace=nowarn"]).input(&patch);
    let reply = apply().flag("--cached", call.staged).flag("--check", call.dry_run).run().await?;
    if !reply.is_success {
        let advice = "Read the files again, or use `file_patch`, which tolerates wrong line counts.";
        return Err(Failure(paragraphs([
            "The patch does not apply, and nothing was changed.",
            &reply.said(),
            advice,
        ])));
    }
    let numstat = numstat::read(apply().with(numstat::OPTIONS)).await?;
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
