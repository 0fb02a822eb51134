//! The state of a working tree.

use gangway_protocol::text;
use gangway_protocol::tools::git::{ChangedFile, FileChange, Git, GitDetails, GitStatus};

use super::repository::{Repository, fields};
use super::{Outcome, numstat, paragraphs};
use crate::tools::{Failure, Report};

/// The file in git's folder by which each unfinished command is known. A rebase can also leave those of the others.
const UNFINISHED: [(&str, &str); 6] = [
    ("rebase-apply/applying", "am"),
    ("rebase-apply", "rebase"),
    ("rebase-merge", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

const SHORT_COMMIT_BYTES: usize = 10;

pub async fn report(repository: &Repository<'_>, call: &Git) -> Outcome {
    let status = read(repository, &call.paths).await?;
    if status.files.iter().any(|file| file.unstaged == Some(FileChange::Modified)) {
        note_filters(repository);
    }
    note_missing_paths(repository, call, status.files.is_empty());
    Ok(Report::new(describe(&status), GitDetails { status: Some(status), ..Default::default() }))
}

pub fn note_filters(repository: &Repository) {
    if repository.has_filters_off() {
        let note =
            "Filters, such as that of Git LFS, were not run. A file that has one may only seem changed.";
        repository.context.note(note.to_owned());
    }
}

/// A mistyped path must not pass for one without changes.
pub fn note_missing_paths(repository: &Repository, call: &Git, found_nothing: bool) {
    for path in call.paths.iter().filter(|path| found_nothing && !repository.locate(path).exists()) {
        repository.context.note(format!("There is no {path} in {repository}."));
    }
}

pub async fn read(repository: &Repository<'_>, paths: &[String]) -> Result<GitStatus, Failure> {
    // To look inside a submodule, git would run there under the submodule's own configuration.
    let options =
        ["--porcelain=v2", "--branch", "-z", "--untracked-files=normal", "--ignore-submodules=dirty"];
    let output = repository.git(["status"]).with(options).paths(paths).output().await?;
    let own_folder = repository.git(["rev-parse", "--absolute-git-dir"]).path().await?;
    let in_progress =
        UNFINISHED.iter().find(|(file, _)| own_folder.join(file).exists()).map(|(_, command)| *command);
    let (mut fields, mut status) = (fields(&output), GitStatus { in_progress, ..Default::default() });
    while let Some(record) = fields.next() {
        let Some((kind, rest)) = record.split_once(' ') else { continue };
        let path_after = |columns: usize| rest.splitn(columns + 1, ' ').last().unwrap_or_default().to_owned();
        let [staged, unstaged] = [0, 1].map(|side| rest.chars().nth(side).and_then(change));
        let only = |change, path| ChangedFile { path, from: None, staged: None, unstaged: Some(change) };
        match kind {
            "#" => read_header(rest, &mut status),
            "1" => status.files.push(ChangedFile { path: path_after(7), from: None, staged, unstaged }),
            "2" => {
                status.files.push(ChangedFile { path: path_after(8), from: fields.next(), staged, unstaged })
            }
            "u" => status.files.push(only(FileChange::Conflicted, path_after(9))),
            "?" => status.files.push(only(FileChange::Untracked, path_after(0))),
            _ => {}
        }
    }
    Ok(status)
}

fn read_header(header: &str, status: &mut GitStatus) {
    match header.split(' ').collect::<Vec<_>>()[..] {
        ["branch.oid", "(initial)"] | ["branch.head", "(detached)"] => {}
        ["branch.oid", commit] => status.commit = Some(commit.to_owned()),
        ["branch.head", branch] => status.branch = Some(branch.to_owned()),
        ["branch.upstream", upstream] => status.upstream = Some(upstream.to_owned()),
        ["branch.ab", ahead, behind] => {
            [status.ahead, status.behind] =
                [ahead, behind].map(|count| count.trim_start_matches('-').parse().ok());
        }
        _ => {}
    }
}

fn change(letter: char) -> Option<FileChange> {
    Some(match letter {
        'A' => FileChange::Added,
        'M' => FileChange::Modified,
        'D' => FileChange::Deleted,
        'R' => FileChange::Renamed,
        'C' => FileChange::Copied,
        'T' => FileChange::TypeChanged,
        _ => return None,
    })
}

pub fn conflicts(status: &GitStatus) -> Vec<String> {
    let conflicted = status.files.iter().filter(|file| file.unstaged == Some(FileChange::Conflicted));
    conflicted.map(|file| file.path.clone()).collect()
}

pub fn describe(status: &GitStatus) -> String {
    let mut sections = ["Conflicts", "Staged", "Not staged", "Untracked"].map(|title| (title, String::new()));
    for ChangedFile { path, from, staged, unstaged } in &status.files {
        for (side, change) in [(1, staged), (2, unstaged)] {
            let (section, line) = match change {
                None => continue,
                Some(FileChange::Conflicted) => (0, path.clone()),
                Some(FileChange::Untracked) => (3, path.clone()),
                Some(FileChange::Added) => (side, format!("added {path}")),
                Some(FileChange::Modified) => (side, format!("modified {path}")),
                Some(FileChange::Deleted) => (side, format!("deleted {path}")),
                Some(FileChange::TypeChanged) => (side, format!("changed the type of {path}")),
                Some(FileChange::Renamed) => (side, format!("renamed {}", numstat::renamed(from, path))),
                Some(FileChange::Copied) => (side, format!("copied {}", numstat::renamed(from, path))),
            };
            sections[section].1 += &format!("  {line}\n");
        }
    }
    let filled = sections.iter().filter(|(_, lines)| !lines.is_empty());
    let files: String = filled.map(|(title, lines)| format!("{title}:\n{lines}")).collect();
    let files = if files.is_empty() { "No uncommitted changes." } else { &files };
    paragraphs([&position(status), &way_on(status).unwrap_or_default(), files])
}

fn position(GitStatus { branch, commit, upstream, ahead, behind, .. }: &GitStatus) -> String {
    let branch = branch.as_ref().map_or_else(|| "On no branch".to_owned(), |branch| format!("On {branch}"));
    let commit = commit.as_ref().map(|commit| format!(" at {}", text::head(commit, SHORT_COMMIT_BYTES)));
    let upstream = upstream.as_ref().map(|upstream| match ahead.zip(*behind) {
        Some((0, 0)) => format!(", level with {upstream}"),
        Some((ahead, behind)) => format!(", {ahead} ahead of and {behind} behind {upstream}"),
        None => format!(", whose upstream {upstream} does not exist"),
    });
    format!(
        "{branch}{}{}.",
        commit.as_deref().unwrap_or(", with no commit yet"),
        upstream.unwrap_or_default()
    )
}

fn way_on(status: &GitStatus) -> Option<String> {
    let command = status.in_progress?;
    let resolve =
        if conflicts(status).is_empty() { "To finish," } else { "Edit the files with conflicts, then" };
    let finish = match command {
        "merge" => "`commit` with `all`".to_owned(),
        _ => format!("run `git add -u && git {command} --continue` in `terminal`"),
    };
    Some(format!("The {command} is unfinished. {resolve} {finish}. To undo it, run `git {command} --abort`."))
}
