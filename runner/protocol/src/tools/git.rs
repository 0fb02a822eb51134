use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Offer, Risk, Subject, Tool, number, unless_blank};

/// Time to end git and its hooks after the timeout.
const ENDING_ALLOWANCE: Duration = Duration::from_secs(15);

/// Work in a git repository: status, diff, apply a patch, commit, push, pull, and add or remove a worktree. For
/// anything else, such as clone, log or switch, run git in `terminal`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Git {
    pub action: GitAction,
    /// Any folder in the repository; by default the working directory.
    #[serde(default, deserialize_with = "unless_blank")]
    pub repository: Option<String>,
    /// status, diff, commit: only these files or folders, from the repository's root. No wildcards.
    #[serde(default)]
    pub paths: Vec<String>,
    /// diff: show what is staged, not what is unstaged. apply: change the index and leave the files alone.
    #[serde(default)]
    pub staged: bool,
    /// diff: what to compare with, such as `HEAD` or `main...topic`. worktree_add: where a new branch starts (HEAD).
    #[serde(default, deserialize_with = "unless_blank")]
    pub revision: Option<String>,
    /// diff: lines around each change.
    #[serde(default = "number::<3>")]
    #[schemars(range(max = 1_000))]
    pub context: u32,
    /// diff: only count each file's added and removed lines.
    #[serde(default)]
    pub numstat: bool,
    /// apply: a unified diff, with paths from the repository's root. All of it applies, or none.
    #[serde(default, deserialize_with = "unless_blank")]
    pub patch: Option<String>,
    /// apply: only check that it would apply.
    #[serde(default)]
    pub dry_run: bool,
    /// commit: the message.
    #[serde(default, deserialize_with = "unless_blank")]
    pub message: Option<String>,
    /// commit: every change, new files too. Without this or `paths`, what is staged is committed.
    #[serde(default)]
    pub all: bool,
    /// push, pull: a remote's name, not a URL; by default the branch's own, or `origin`.
    #[serde(default, deserialize_with = "unless_blank")]
    pub remote: Option<String>,
    /// push: by default the current one. pull: by default the upstream. worktree_add: made if it is new.
    /// worktree_remove: the worktree's branch.
    #[serde(default, deserialize_with = "unless_blank")]
    pub branch: Option<String>,
    /// push: overwrite the remote branch, unless it has commits that yours never had. worktree_remove: discard
    /// uncommitted changes, and with `delete_branch` unmerged commits.
    #[serde(default)]
    pub force: bool,
    /// pull: rebase instead of merging.
    #[serde(default)]
    pub rebase: bool,
    /// worktree_add, worktree_remove: its folder; by default `../REPOSITORY-BRANCH` beside the repository.
    #[serde(default, deserialize_with = "unless_blank")]
    pub worktree: Option<String>,
    /// worktree_remove: delete its branch too.
    #[serde(default)]
    pub delete_branch: bool,
    /// Seconds, with hooks.
    #[serde(default = "number::<120>")]
    #[schemars(range(min = 1, max = 600))]
    pub timeout: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GitAction {
    Status,
    Diff,
    Apply,
    Commit,
    Push,
    Pull,
    WorktreeAdd,
    WorktreeRemove,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct GitDetails {
    /// Its root. Absolute.
    pub repository: String,
    /// For `status`, and after `commit` and `pull`.
    pub status: Option<GitStatus>,
    /// What was compared, applied, committed or pulled.
    pub numstat: Vec<LineCounts>,
    /// Whether `numstat` or the files of `status` stop early, as they do after several thousand.
    pub lists_are_cut: bool,
    /// For `diff`, unless it is over about 500 KB.
    pub patch: Option<String>,
    /// The one that was pushed, or is in the worktree.
    pub branch: Option<String>,
    /// The folder that was added or removed.
    pub worktree: Option<String>,
    pub problem: Option<GitProblem>,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct GitStatus {
    /// Null if HEAD is detached.
    pub branch: Option<String>,
    /// Null before the first.
    pub commit: Option<String>,
    pub upstream: Option<String>,
    /// Commits that the upstream lacks, as of the last fetch.
    pub ahead: Option<u32>,
    pub behind: Option<u32>,
    /// The git command that is unfinished: `merge`, `rebase`, `am`, `cherry-pick` or `revert`.
    pub in_progress: Option<&'static str>,
    pub files: Vec<ChangedFile>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ChangedFile {
    pub path: String,
    /// What it was renamed or copied from.
    pub from: Option<String>,
    pub staged: Option<FileChange>,
    pub unstaged: Option<FileChange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileChange {
    Added,
    Modified,
    Deleted,
    Renamed,
    Copied,
    TypeChanged,
    Untracked,
    Conflicted,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct LineCounts {
    pub path: String,
    /// What it was renamed or copied from.
    pub from: Option<String>,
    /// Null for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GitProblem {
    Conflict,
    Rejected,
}

impl GitAction {
    pub fn name(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Diff => "diff",
            Self::Apply => "apply",
            Self::Commit => "commit",
            Self::Push => "push",
            Self::Pull => "pull",
            Self::WorktreeAdd => "worktree_add",
            Self::WorktreeRemove => "worktree_remove",
        }
    }
}

impl Git {
    pub fn folder(&self) -> &str {
        self.repository.as_deref().unwrap_or(".")
    }
}

impl Tool for Git {
    const NAME: &'static str = "git";
    const OFFER: Offer = Offer::OnDemand;
    type Details = GitDetails;

    fn risk(&self) -> Risk {
        use GitAction::*;
        match self.action {
            Status | Diff => Risk::Read,
            Apply if self.dry_run => Risk::Read,
            Apply => Risk::Write,
            // These run the repository's hooks.
            Commit | Pull | WorktreeAdd | WorktreeRemove => Risk::Execute,
            Push => Risk::External,
        }
    }

    fn subjects(&self) -> Vec<Subject> {
        let force = self.force.then_some("--force");
        let words = [Some(self.action.name()), force, self.remote.as_deref(), self.branch.as_deref()];
        vec![Subject::Action {
            words: words.into_iter().flatten().collect::<Vec<_>>().join(" "),
            folders: [self.folder().to_owned()].into_iter().chain(self.worktree.clone()).collect(),
        }]
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.timeout.into()) + ENDING_ALLOWANCE
    }
}
