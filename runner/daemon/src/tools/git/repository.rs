//! Running git in one repository.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gangway_protocol::programs::Program;
use gangway_protocol::text;
use gangway_protocol::tools::git::Git;
use gangway_protocol::tools::{Risk, Tool};

use super::{options, paragraphs};
use crate::context::{self, Context};
use crate::file::name;
use crate::program::{Bounds, End, Ran};
use crate::tools::{Failure, blocking};

/// With its numstat, a diff this long still fits in the file that keeps what a result leaves out.
pub const MAX_OUTPUT_BYTES: u64 = 8_000_000;

const SETTINGS: [&str; 4] = ["-c", "color.ui=false", "-c", "core.quotePath=false"];

/// These keep git from running a monitor or a hook, and a diff from writing the index.
const INERT_SETTINGS: [&str; 6] =
    ["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "-c", "diff.autoRefreshIndex=false"];

/// These keep a status from writing the index, and a partial clone from fetching, which runs what its remote names.
const INERT_VARIABLES: [(&str, &str); 4] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_ALLOW_PROTOCOL", ""),
    (EMPTY_VARIABLE, ""),
];

const EMPTY_VARIABLE: &str = "GANGWAY_EMPTY";

#[derive(Clone)]
pub struct Repository<'a> {
    pub context: &'a Context,
    /// Where git runs. From a folder further down, `apply` would pass over files without a word.
    pub root: PathBuf,
    /// Whether git may run no program that a configuration names. A call that is not `execute` has no right to.
    is_inert: bool,
    /// The options that turn off each filter.
    without_filters: Vec<OsString>,
    started: Instant,
    timeout: Duration,
}

/// One run of git, as it is put together.
pub struct Invocation<'a> {
    repository: &'a Repository<'a>,
    arguments: Vec<OsString>,
    input: &'a str,
}

/// A run that ended by itself.
pub struct Reply {
    pub is_success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Repository<'a> {
    pub async fn find(call: &Git, context: &'a Context) -> Result<Self, Failure> {
        let written = context.resolve(call.folder());
        let mut repository = Self {
            context,
            root: blocking(move || name::locate(&written)).await,
            is_inert: matches!(call.risk(), Risk::Read | Risk::Write),
            without_filters: Vec::new(),
            started: Instant::now(),
            timeout: Duration::from_secs(call.timeout.into()),
        };
        let root = repository.git(["rev-parse", "--show-toplevel"]).path().await;
        repository.root = root.map_err(|Failure(why)| {
            Failure(format!(
                "Could not use {repository} as `repository`, a folder in a git working tree.\n{why}"
            ))
        })?;
        if repository.is_inert {
            repository.turn_off_filters().await?;
        }
        Ok(repository)
    }

    pub fn git<const N: usize>(&self, arguments: [&str; N]) -> Invocation<'_> {
        Invocation { repository: self, arguments: Vec::new(), input: "" }.with(arguments)
    }

    pub fn has_filters_off(&self) -> bool {
        !self.without_filters.is_empty()
    }

    /// Where one of a call's `paths` is.
    pub fn locate(&self, path: &str) -> PathBuf {
        name::locate(&context::resolve(path, || self.root.clone()))
    }

    /// The full name of a branch, which nothing can take for an option, a tag or a refspec.
    pub async fn branch_reference(&self, branch: &str) -> Result<String, Failure> {
        let reference = format!("refs/heads/{branch}");
        let is_valid = self.git(["check-ref-format", &reference]).run().await?.is_success;
        let is_plain = !branch.starts_with(['-', '+']) && !["HEAD", "@"].contains(&branch);
        if is_valid && is_plain { Ok(reference) } else { Err(options::not_a_name("branch", branch)) }
    }

    /// The commit that a name of ours stands for, if any.
    pub async fn commit_of(&self, name: &str) -> Result<Option<String>, Failure> {
        self.git(["rev-parse", "--verify", "--quiet", name]).answer().await
    }

    async fn turn_off_filters(&mut self) -> Result<(), Failure> {
        let listing = self.git(["config", "--null", "--name-only", "--list"]).output().await?;
        for key in listing.split(|byte| *byte == 0).filter(|key| key.starts_with(b"filter.")) {
            // Unlike `-c`, this takes a name that has an equals sign in it.
            let option = [b"--config-env=", key, b"=", EMPTY_VARIABLE.as_bytes()].concat();
            self.without_filters.push(OsString::from_vec(option));
        }
        Ok(())
    }
}

impl fmt::Display for Repository<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&name::show(&self.root))
    }
}

impl<'a> Invocation<'a> {
    pub fn with(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn flag(self, flag: &str, is_set: bool) -> Self {
        self.with(is_set.then_some(flag))
    }

    /// Ends the options, and adds paths in which nothing is a wildcard or magic.
    pub fn paths(self, paths: &[String]) -> Self {
        let repository = self.repository;
        let literal = |path: &String| {
            let located = repository.locate(path);
            let inside = located.strip_prefix(&repository.root).unwrap_or(&located);
            OsString::from_vec([b":(literal)", inside.as_os_str().as_bytes()].concat())
        };
        self.with(["--"]).with(paths.iter().map(literal))
    }

    pub fn input(self, input: &'a str) -> Self {
        Self { input, ..self }
    }

    /// For a run whose failure the caller explains.
    pub async fn run(self) -> Result<Reply, Failure> {
        self.capture().await.map(Reply::from)
    }

    /// The one line that git prints, or `None` if it fails or prints none.
    pub async fn answer(self) -> Result<Option<String>, Failure> {
        let Reply { is_success, stdout, .. } = self.run().await?;
        Ok(Some(stdout.trim_end().to_owned()).filter(|line| is_success && !line.is_empty()))
    }

    pub async fn path(self) -> Result<PathBuf, Failure> {
        let mut line = self.output().await?;
        line.pop_if(|byte| *byte == b'\n');
        Ok(OsString::from_vec(line).into())
    }

    /// All that a run prints, which must succeed.
    pub async fn output(self) -> Result<Vec<u8>, Failure> {
        match self.start_of_output().await? {
            (output, false) => Ok(output),
            (_, true) => Err(Failure(format!(
                "git printed over {}. Give fewer `paths`.",
                text::size(MAX_OUTPUT_BYTES)
            ))),
        }
    }

    /// Like [`Self::output`], with whether there was more.
    pub async fn start_of_output(self) -> Result<(Vec<u8>, bool), Failure> {
        let ran = self.capture().await?;
        match ran.end {
            End::ByItself(status) if !status.success() => {
                Err(Failure(paragraphs([&format!("git failed ({status}):"), &Reply::from(ran).said()])))
            }
            end => Ok((ran.stdout, end == End::TooMuchOutput)),
        }
    }

    async fn capture(self) -> Result<Ran, Failure> {
        let Repository { context, root, is_inert, without_filters, started, timeout } = self.repository;
        let bounds =
            Bounds { time: timeout.saturating_sub(started.elapsed()), stdout_bytes: MAX_OUTPUT_BYTES };
        let running = context.run(Program::Git, self.input.as_bytes(), bounds, |command| {
            if *is_inert {
                command.args(INERT_SETTINGS).args(without_filters).envs(INERT_VARIABLES);
            }
            command.args(SETTINGS).arg("-C").arg(root).args(&self.arguments)
        });
        let ran = running.await.map_err(|error| Failure(format!("Could not run git: {error}.")))?;
        if ran.end == End::TimedOut {
            let seconds = timeout.as_secs();
            let advice = format!(
                "git was stopped after {seconds} s. See `status` for what it got done, and raise `timeout`."
            );
            return Err(Failure(paragraphs([&advice, &ran.stderr])));
        }
        Ok(ran)
    }
}

impl From<Ran> for Reply {
    fn from(Ran { end, stdout, stderr }: Ran) -> Self {
        let is_success = matches!(end, End::ByItself(status) if status.success());
        Self { is_success, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr }
    }
}

impl Reply {
    /// What git and its hooks said, less git's hints, which are about its command line.
    pub fn said(&self) -> String {
        let lines = self.stdout.lines().chain(self.stderr.lines());
        lines.filter(|line| !line.starts_with("hint:")).map(str::trim_end).collect::<Vec<_>>().join("\n")
    }
}

/// The fields of what git prints with `-z`, as names are shown.
pub fn fields(output: &[u8]) -> impl Iterator<Item = String> {
    output.split(|byte| *byte == 0).map(|field| name::show(OsStr::from_bytes(field)))
}
