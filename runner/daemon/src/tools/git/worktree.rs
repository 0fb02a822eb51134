//! Adding and removing worktrees.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gangway_protocol::tools::git::{Git, GitDetails};

use super::repository::Repository;
use super::{Outcome, options, paragraphs};
use crate::file::name;
use crate::tools::{Failure, Report};

struct Worktree {
    folder: PathBuf,
    branch: Option<String>,
    commit: Option<String>,
}

pub async fn add(repository: &Repository<'_>, call: &Git) -> Outcome {
    let branch = options::required("branch", &call.branch, call)?;
    let exists = repository.commit_of(&repository.branch_reference(branch).await?).await?.is_some();
    if exists && call.revision.is_some() {
        return Err(Failure(format!("The branch {branch} exists. Leave out `revision`, or name a new one.")));
    }
    if !exists && call.revision.is_none() {
        let pattern = format!("refs/remotes/*/{branch}");
        let listing = repository.git(["for-each-ref", "--count=1", "--format=%(refname:short)", &pattern]);
        if let Some(theirs) = listing.answer().await? {
            return Err(Failure(format!(
                "There is no local branch {branch}, but there is {theirs}. Give that as `revision`, or HEAD to start anew."
            )));
        }
    }
    let folder = match &call.worktree {
        Some(written) => repository.context.resolve(written),
        None => {
            let mut beside = list(repository).await?.0.into_os_string();
            beside.push(format!("-{}", branch.replace('/', "-")));
            beside.into()
        }
    };
    // Git would make the branch before it found that out.
    if folder.is_file() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Failure(format!("{} exists. Give another `worktree`.", name::show(&folder))));
    }
    let start = if exists { branch } else { call.revision.as_deref().unwrap_or("HEAD") };
    let add = repository
        .git(["worktree", "add", "--quiet"])
        .with(["--no-track", "-b", branch].iter().filter(|_| !exists));
    add.with(["--"]).with([&folder]).with([start]).output().await?;

    let shown = name::show(folder.canonicalize().unwrap_or(folder));
    let on =
        if exists { format!("the branch {branch}") } else { format!("a new branch {branch} from {start}") };
    let content = format!("Added the worktree {shown}, on {on}. To work there, `cd` to it.");
    Ok(Report::new(
        content,
        GitDetails { worktree: Some(shown), branch: Some(branch.to_owned()), ..Default::default() },
    ))
}

pub async fn remove(repository: &Repository<'_>, call: &Git) -> Outcome {
    let (main, others) = list(repository).await?;
    let Worktree { folder, branch, commit } = choose(&others, repository, call)?;
    // The folder that git has run in so far may be the one that goes.
    let mut repository = repository.clone();
    repository.root = main;
    let shown = name::show(folder);
    // Git would remove it, and with it the only log that names those commits.
    if let (None, Some(commit), false) = (branch, commit, call.force) {
        let holder = repository.git(["for-each-ref", "--count=1", "--contains", commit]).answer().await?;
        if holder.is_none() {
            return Err(Failure(format!(
                "The worktree {shown} was not removed: its commit {commit} is on no branch. Make one there, or set `force`."
            )));
        }
    }
    let reply = repository
        .git(["worktree", "remove"])
        .flag("--force", call.force)
        .with(["--"])
        .with([folder])
        .run()
        .await?;
    if !reply.is_success {
        return Err(Failure(paragraphs([&format!("The worktree {shown} was not removed."), &reply.said()])));
    }
    let details = GitDetails { worktree: Some(shown.clone()), branch: branch.clone(), ..Default::default() };
    let mut report = Report::new(format!("Removed the worktree {shown}."), details);
    match branch {
        Some(branch) if call.delete_branch => {
            let reply = repository
                .git(["branch", "--delete"])
                .flag("--force", call.force)
                .with(["--", branch])
                .run()
                .await?;
            let kept = if reply.is_success { "" } else { "Its branch was kept:" };
            report.content = paragraphs([&report.content, kept, &reply.said()]);
            report.is_error = !reply.is_success;
        }
        Some(branch) => report.content += &format!(" Its branch {branch} is kept."),
        None => {}
    }
    Ok(report)
}

fn choose<'a>(
    worktrees: &'a [Worktree],
    repository: &Repository,
    call: &Git,
) -> Result<&'a Worktree, Failure> {
    let folder = call.worktree.as_ref().map(|written| name::locate(&repository.context.resolve(written)));
    let folder = folder.map(|folder| folder.canonicalize().unwrap_or(folder));
    let is_meant = |worktree: &&Worktree| {
        (folder.is_some() || call.branch.is_some())
            && folder.as_ref().is_none_or(|folder| *folder == worktree.folder)
            && (call.branch.is_none() || call.branch == worktree.branch)
    };
    worktrees.iter().find(is_meant).ok_or_else(|| {
        let line = |Worktree { folder, branch, .. }: &Worktree| {
            format!("\n  {} on {}", name::show(folder), branch.as_deref().unwrap_or("no branch"))
        };
        Failure(match worktrees {
            [] => "The repository has no worktree but its main one.".to_owned(),
            _ => format!(
                "Give the `worktree` or the `branch` of one of these:{}",
                worktrees.iter().map(line).collect::<String>()
            ),
        })
    })
}

/// The main worktree's folder, and the others.
async fn list(repository: &Repository<'_>) -> Result<(PathBuf, Vec<Worktree>), Failure> {
    let output = repository.git(["worktree", "list", "--porcelain"]).output().await?;
    let mut worktrees = Vec::new();
    for line in output.split(|byte| *byte == b'\n') {
        if let Some(folder) = line.strip_prefix(b"worktree ") {
            worktrees.push(Worktree { folder: OsStr::from_bytes(folder).into(), branch: None, commit: None });
        } else if let Some((commit, worktree)) = line.strip_prefix(b"HEAD ").zip(worktrees.last_mut()) {
            worktree.commit = Some(String::from_utf8_lossy(commit).into_owned());
        } else if let Some((branch, worktree)) =
            line.strip_prefix(b"branch refs/heads/").zip(worktrees.last_mut())
        {
            worktree.branch = Some(String::from_utf8_lossy(branch).into_owned());
        }
    }
    let mut worktrees = worktrees.into_iter();
    Ok((worktrees.next().map_or_else(|| repository.root.clone(), |main| main.folder), worktrees.collect()))
}
