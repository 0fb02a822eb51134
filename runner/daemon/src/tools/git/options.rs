//! Checking a call's options before git sees them.

use gangway_protocol::text;
use gangway_protocol::tools::git::{Git, GitAction};

use crate::tools::Failure;

/// Each is looked up on disk, and all go on one command line.
const MAX_PATHS: usize = 1_000;

/// An option of another action is refused, since a `dry_run` that was passed over would push.
pub fn check(call: &Git) -> Result<(), Failure> {
    use GitAction::*;
    let options: [(&str, bool, &[GitAction]); 14] = [
        ("paths", !call.paths.is_empty(), &[Status, Diff, Commit]),
        ("staged", call.staged, &[Diff, Apply]),
        ("revision", call.revision.is_some(), &[Diff, WorktreeAdd]),
        ("numstat", call.numstat, &[Diff]),
        ("patch", call.patch.is_some(), &[Apply]),
        ("dry_run", call.dry_run, &[Apply]),
        ("message", call.message.is_some(), &[Commit]),
        ("all", call.all, &[Commit]),
        ("remote", call.remote.is_some(), &[Push, Pull]),
        ("branch", call.branch.is_some(), &[Push, Pull, WorktreeAdd, WorktreeRemove]),
        ("force", call.force, &[Push, WorktreeRemove]),
        ("rebase", call.rebase, &[Pull]),
        ("worktree", call.worktree.is_some(), &[WorktreeAdd, WorktreeRemove]),
        ("delete_branch", call.delete_branch, &[WorktreeRemove]),
    ];
    if let Some((name, _, actions)) =
        options.iter().find(|(_, is_given, of)| *is_given && !of.contains(&call.action))
    {
        let actions = actions.iter().map(|action| action.name()).collect::<Vec<_>>().join(", ");
        return Err(Failure(format!(
            "Nothing was done: `{name}` is not for {}, only for {actions}.",
            call.action.name()
        )));
    }
    for (name, value) in [("remote", &call.remote), ("branch", &call.branch), ("revision", &call.revision)] {
        if let Some(value) =
            value.as_deref().filter(|value| value.starts_with('-') || value.contains(char::is_control))
        {
            return Err(not_a_name(name, value));
        }
    }
    if call.paths.len() > MAX_PATHS {
        return Err(Failure(format!("`paths` takes at most {MAX_PATHS}. Name their folders instead.")));
    }
    if call.paths.iter().any(|path| path.is_empty() || path.contains('\0')) {
        return Err(Failure("Each of `paths` must be the name of a file or folder.".to_owned()));
    }
    Ok(())
}

pub fn required<'a>(name: &str, value: &'a Option<String>, call: &Git) -> Result<&'a str, Failure> {
    value.as_deref().ok_or_else(|| Failure(format!("{} needs `{name}`.", call.action.name())))
}

pub fn not_a_name(parameter: &str, value: &str) -> Failure {
    Failure(format!(
        "`{parameter}` takes the name of one {parameter}, which {:?} is not.",
        text::preview(value, 200)
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_past_the_limit_is_refused() {
        let with_paths = |count: usize| -> Git {
            let paths = vec!["file"; count];
            serde_json::from_value(json!({"action": "status", "paths": paths})).unwrap()
        };
        assert!(check(&with_paths(MAX_PATHS)).is_ok());
        assert!(check(&with_paths(MAX_PATHS + 1)).unwrap_err().0.contains("at most 1000"));
    }
}
