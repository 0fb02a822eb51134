//! Differences, counted and as a patch.

use std::collections::HashSet;

use gangway_protocol::text;
use gangway_protocol::tools::git::{FileChange, Git, GitDetails, GitStatus, LineCounts};

use super::repository::{MAX_OUTPUT_BYTES, Repository};
use super::{Outcome, numstat, status};
use crate::tools::Report;

pub async fn report(repository: &Repository<'_>, call: &Git) -> Outcome {
    let diff = || {
        repository.git(["diff"]).with(numstat::OWN_DIFF).flag("--cached", call.staged).with(&call.revision)
    };
    let mut numstat = numstat::read(diff().with(numstat::OPTIONS).paths(&call.paths)).await?;
    if call.revision.is_none() {
        let status = status::read(repository, &call.paths).await?;
        drop_touched(&mut numstat, &status, &[]);
        note_what_is_left_out(repository, &status, call.staged);
    } else if !call.staged && numstat.iter().any(|file| file.added.is_none()) {
        // This fails for a range of commits, in which the working tree has no part.
        let staged = numstat::read(diff().with(["--cached"]).with(numstat::OPTIONS).paths(&call.paths)).await;
        if let Ok(staged) = staged {
            let status = status::read(repository, &call.paths).await?;
            drop_touched(&mut numstat, &status, &staged);
        }
    }
    status::note_missing_paths(repository, call, numstat.is_empty());
    if numstat.is_empty() {
        let patch = (!call.numstat).then(String::new);
        return Ok(Report::new("No differences.".to_owned(), GitDetails { patch, ..Default::default() }));
    }
    if !call.staged {
        status::note_filters(repository);
    }
    let summary = numstat::describe(&numstat);
    if call.numstat {
        return Ok(Report::new(summary, GitDetails { numstat, ..Default::default() }));
    }

    let layout = [&format!("--unified={}", call.context), "--src-prefix=a/", "--dst-prefix=b/"];
    let (mut patch, truncated) = diff().with(layout).paths(&call.paths).start_of_output().await?;
    if truncated {
        patch.truncate(memchr::memrchr(b'\n', &patch).map_or(0, |end| end + 1));
        let size = text::size(MAX_OUTPUT_BYTES);
        repository.context.note(format!("The diff stops at {size}. Give `paths` for the rest."));
    } else if str::from_utf8(&patch).is_err() {
        repository
            .context
            .note("Bytes that are not UTF-8 are shown as \u{fffd}, so this would not apply.".to_owned());
    }
    let patch = String::from_utf8_lossy(&patch).into_owned();
    let content = format!("{summary}\n\n{patch}");
    Ok(Report {
        truncated,
        ..Report::new(content, GitDetails { numstat, patch: Some(patch), ..Default::default() })
    })
}

/// With the index left as it is, git counts a binary file that was only touched.
fn drop_touched(numstat: &mut Vec<LineCounts>, status: &GitStatus, staged: &[LineCounts]) {
    let changed = status.files.iter().map(|file| &file.path).chain(staged.iter().map(|file| &file.path));
    let changed: HashSet<_> = changed.collect();
    numstat.retain(|file| file.added.is_some() || changed.contains(&file.path));
}

fn note_what_is_left_out(repository: &Repository, status: &GitStatus, is_staged: bool) {
    let (mut other_side, mut untracked) = (0, 0);
    for file in &status.files {
        match if is_staged { file.unstaged } else { file.staged } {
            _ if file.unstaged == Some(FileChange::Untracked) => untracked += 1,
            change => other_side += usize::from(change.is_some()),
        }
    }
    if other_side > 0 {
        let (side, files) =
            (if is_staged { "unstaged" } else { "staged" }, text::counted(other_side, "file"));
        repository.context.note(format!("Not shown: {side} changes to {files}. Use staged={}.", !is_staged));
    }
    if untracked > 0 {
        repository
            .context
            .note(format!("Not shown: {}. See `status`.", text::counted(untracked, "untracked path")));
    }
}
