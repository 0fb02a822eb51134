//! `gangway backup`, and in [`restore`] its opposite.

mod archive;
pub mod restore;

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use gangway_core::agent::{AgentId, SandboxId};
use gangway_protocol::text;
use gangway_sandbox::docker::Homes;
use gangway_store::Database;

use self::archive::{Name, Writer, pieces};
use super::stop_requested;
use super::{CANCELLED, build_image};
use crate::config::Config;
use crate::data_folder::KeyFile;
use crate::screen::{self, WARNING};

/// A copy of a home fails if a file shrinks under it, or if its carrier is removed, as by `docker container prune`.
const MAX_TRIES: u32 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// Where to write it. A file that is there is replaced once the new one is whole
    file: PathBuf,
}

pub async fn run(config: Config, Options { file }: Options) -> anyhow::Result<ExitCode> {
    let outcome = back_up(&config, &file).await;
    outcome.with_context(|| format!("{} was not written", file.display()))
}

async fn back_up(config: &Config, file: &Path) -> anyhow::Result<ExitCode> {
    let folder = &config.data_folder;
    let store = match config.database()? {
        Some(url) => {
            let database = Database::connect(&url, 1).await.with_context(|| format!("cannot use {url}"))?;
            ensure!(database.install().await?.is_some(), "there is no install in {url}");
            database
        }
        None => folder.check_is_not_shared().and(folder.read_store().await)?.ok_or_else(|| {
            anyhow!(
                "there is no install in {}: name its data folder with GANGWAY_DATA_DIR",
                folder.0.display()
            )
        })?,
    };
    let target = checked_target(file, &folder.0)?;
    let given_key = config.environment.secret("GANGWAY_SECRET_KEY")?;
    let needs_secret_key = given_key.is_some() || folder.key(KeyFile::Secret)?.is_none();
    let engine = config.engine().await?.into_docker()?;
    let image = build_image::ensure_default(&engine, &config.defaults.settings).await?;

    let stop = stop_requested()?;
    // Beside the target, since a full data disk is one reason to make a backup.
    let scratch = tempfile::Builder::new()
        .prefix(".gangway-backup-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(target.with_file_name(""))?;
    let snapshot = scratch.path().join("store");
    let holdings = store.snapshot(&snapshot).await.context("cannot copy the store")?.holdings().await?;
    let mut homes = Homes::new(engine, &holdings.install, image);
    let writing = async {
        let mut writer = Writer::new(scratch.path(), needs_secret_key)?;
        for name in KeyFile::ALL {
            if let Some(key) = folder.key(name)?.filter(|key| Some(key) != given_key.as_ref()) {
                writer.add(&Name::Key(name), pieces(key.as_bytes())).await?;
            }
        }
        let mut count = 0;
        for (agent, sandbox) in &holdings.sandboxes {
            let added = add_home(&mut writer, &mut homes, agent, sandbox).await;
            count += usize::from(added.with_context(|| format!("cannot copy the files of agent {agent}"))?);
        }
        writer.add(&Name::Store, pieces(File::open(&snapshot)?)).await?;
        anyhow::Ok((count, writer.finish(&target)?))
    };
    let written = tokio::select! {
        written = writing => Some(written),
        () = stop => None,
    };
    homes.tidy().await;
    let Some((count, size)) = written.transpose()? else { return Ok(CANCELLED.into()) };

    println!("Wrote {} ({}): the store and {}.", file.display(), text::size(size), files_of(count));
    if needs_secret_key {
        screen::tell(
            WARNING,
            "GANGWAY_SECRET_KEY is not in the backup. Keep it too: agents' secrets need it.",
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// The target is replaced by a rename, which must not hit a device or one of the install's own files.
fn checked_target(file: &Path, data_folder: &Path) -> anyhow::Result<PathBuf> {
    let target = std::path::absolute(file)?;
    let Ok(existing) = target.canonicalize() else {
        let folder = target.with_file_name("");
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        return Ok(target);
    };
    ensure!(existing.is_file(), "it is not a plain file: name one, such as gangway.tar");
    let is_in_data_folder = existing.parent() == data_folder.canonicalize().ok().as_deref();
    ensure!(!is_in_data_folder, "it would replace a file in the data folder: choose another name");
    Ok(existing)
}

/// Returns whether the sandbox has a home.
async fn add_home(
    writer: &mut Writer,
    homes: &mut Homes,
    agent: &AgentId,
    sandbox: &SandboxId,
) -> anyhow::Result<bool> {
    let (name, mut tries) = (Name::Home(agent.clone()), 1);
    while homes.exists(sandbox).await? {
        match async { writer.add(&name, homes.read(sandbox).await?).await }.await {
            Ok(()) => return Ok(true),
            Err(error) if tries == MAX_TRIES => return Err(error),
            Err(_) => tries += 1,
        }
    }
    Ok(false)
}

fn files_of(agents: usize) -> String {
    format!("the files of {agents} agent{}", if agents == 1 { "" } else { "s" })
}
