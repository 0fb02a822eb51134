//! `gangway cp`.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt};
use gangway_core::agent::AgentId;
use gangway_protocol::frames::MAX_FILE_BYTES;
use gangway_protocol::text;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use super::stop_requested;
use super::{CANCELLED, DEFAULT_AGENT};
use crate::client::{Client, ClientError, Download};
use crate::config::Config;
use crate::screen::{self, DIM};

const READ_BYTES: usize = 256 * 1024;

/// Nobody reads more on a terminal.
const MAX_SHOWN_BYTES: usize = 10_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The agent whose files are written as :PATH
    #[arg(long, short, default_value = DEFAULT_AGENT)]
    agent: AgentId,
    /// A local file, AGENT:PATH, or - for standard input
    source: String,
    /// A local file or folder, AGENT:PATH, or - for standard output
    target: String,
}

#[derive(Debug, PartialEq)]
enum Place {
    Sandbox(AgentId, String),
    /// `None` is the standard stream.
    Local(Option<PathBuf>),
}

impl Place {
    /// An agent's id may hold colons but no slash, so it ends at the last colon before the first slash.
    fn parse(written: &str, default_agent: &AgentId) -> anyhow::Result<Self> {
        if let Some(path) = written.strip_prefix(':') {
            return Ok(Self::Sandbox(default_agent.clone(), path.to_owned()));
        }
        let colon = written.split('/').next().and_then(|start| start.rfind(':'));
        Ok(match colon.map(|colon| written.split_at(colon)) {
            Some((agent, path)) if !agent.starts_with('.') => Self::Sandbox(
                agent.parse().with_context(|| format!("if it is a local file, write ./{written}"))?,
                path.trim_start_matches(':').to_owned(),
            ),
            _ => Self::Local((written != "-").then(|| written.into())),
        })
    }
}

pub async fn run(config: Config, Options { agent, source, target }: Options) -> anyhow::Result<ExitCode> {
    match (Place::parse(&source, &agent)?, Place::parse(&target, &agent)?) {
        (Place::Local(source), Place::Sandbox(agent, path)) => {
            upload(&Client::connect(&config).await?, source.as_deref(), &agent, path).await?;
        }
        (Place::Sandbox(agent, path), Place::Local(None)) => {
            print(&Client::connect(&config).await?, &agent, &path).await?;
        }
        (Place::Sandbox(agent, path), Place::Local(Some(target))) => {
            let (client, stop) = (Client::connect(&config).await?, stop_requested()?);
            // Dropping the download removes its unfinished file.
            tokio::select! {
                saved = download(&client, &agent, &path, target) => saved?,
                () = stop => return Ok(CANCELLED.into()),
            }
        }
        _ => bail!("one side must be local and the other AGENT:PATH, as in `gangway cp notes.txt me:/root/`"),
    }
    Ok(ExitCode::SUCCESS)
}

async fn upload(
    client: &Client,
    source: Option<&Path>,
    agent: &AgentId,
    mut path: String,
) -> anyhow::Result<()> {
    let bytes: Box<dyn AsyncRead + Send + Unpin> = match source {
        Some(file) => Box::new(open(file).with_context(|| format!("cannot copy {}", file.display()))?),
        None => Box::new(tokio::io::stdin()),
    };
    if is_folder(client, agent, &path).await? {
        let name =
            source.and_then(Path::file_name).context("the target is a folder, so add a name for the file")?;
        path = Path::new(&path).join(name).to_string_lossy().into_owned();
    }
    let saved = client.upload(agent, &path, ReaderStream::with_capacity(bytes, READ_BYTES).boxed()).await?;
    confirm(saved.size, &format!("{agent}:{}", saved.path));
    Ok(())
}

fn open(path: &Path) -> anyhow::Result<tokio::fs::File> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    anyhow::ensure!(!metadata.is_dir(), "it is a folder, so pack it with tar first");
    anyhow::ensure!(
        metadata.len() <= MAX_FILE_BYTES,
        "it is over {}, so split it",
        text::size(MAX_FILE_BYTES)
    );
    Ok(file.into())
}

/// It is asked beforehand, since a source such as a pipe can be read only once.
async fn is_folder(client: &Client, agent: &AgentId, path: &str) -> Result<bool, ClientError> {
    if path.is_empty() || path.ends_with('/') {
        return Ok(true);
    }
    match client.download(agent, path).await {
        Err(error) if error.has_code("unauthorized") => Err(error),
        answer => Ok(answer.is_err_and(|error| error.has_code("not_a_file"))),
    }
}

async fn print(client: &Client, agent: &AgentId, path: &str) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        let text = client.download_text(agent, path, MAX_SHOWN_BYTES).await?;
        return screen::write(io::stdout(), screen::plain(&text));
    }
    copy(client.download(agent, path).await?, io::stdout()).await.map(drop)
}

async fn download(client: &Client, agent: &AgentId, path: &str, mut target: PathBuf) -> anyhow::Result<()> {
    let pieces = client.download(agent, path).await?;
    if target.is_dir() {
        target.extend(Path::new(path).file_name());
    }
    let size =
        save(pieces, &target).await.with_context(|| format!("{} was not written", target.display()))?;
    confirm(size, &target.to_string_lossy());
    Ok(())
}

/// The target changes only once the whole file is here.
async fn save(pieces: Download, target: &Path) -> anyhow::Result<u64> {
    let existing = fs::metadata(target).ok();
    // A device or a pipe must not be replaced by a file.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return copy(pieces, File::options().write(true).open(target)?).await;
    }
    anyhow::ensure!(!target.to_string_lossy().ends_with('/'), "there is no such folder, so make it first");
    let target = target.canonicalize().or_else(|_| std::path::absolute(target))?;
    let draft = tempfile::Builder::new()
        .prefix(".gangway-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(target.with_file_name(""))?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    let size = copy(pieces, draft.as_file()).await?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(size)
}

async fn copy(mut pieces: Download, mut output: impl io::Write) -> anyhow::Result<u64> {
    let mut size = 0;
    while let Some(piece) = pieces.try_next().await? {
        screen::write(&mut output, &piece)?;
        size += piece.len() as u64;
    }
    Ok(size)
}

fn confirm(size: u64, target: &str) {
    if io::stderr().is_terminal() {
        screen::tell(DIM, &format!("Copied {} to {target}", text::size(size)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colons_in_ids_and_in_paths_are_told_apart() {
        let sandbox = |agent: &str, path: &str| Place::Sandbox(agent.parse().unwrap(), path.to_owned());
        let local = |path: &str| Place::Local(Some(path.into()));
        for (written, place) in [
            ("ada:a.txt", sandbox("ada", "a.txt")),
            ("ada:", sandbox("ada", "")),
            ("discord:42:/root/12:30.log", sandbox("discord:42", "/root/12:30.log")),
            ("discord:42:logs/12:30.log", sandbox("discord:42", "logs/12:30.log")),
            (":12:30.log", sandbox("me", "12:30.log")),
            ("./12:30.log", local("./12:30.log")),
            ("/tmp/a:b", local("/tmp/a:b")),
            ("a.txt", local("a.txt")),
            ("-", Place::Local(None)),
        ] {
            assert_eq!(Place::parse(written, &"me".parse().unwrap()).unwrap(), place);
        }
    }
}
