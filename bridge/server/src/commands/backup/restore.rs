//! `gangway restore`.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gangway_sandbox::docker::{Engine, Homes};
use gangway_store::SqlStore;

use super::archive::{self, Checked, Name};
use super::files_of;
use crate::commands::stop_requested;
use crate::commands::{CANCELLED, build_image};
use crate::config::Config;
use crate::data_folder::{DataFolder, OwnedFolder};
use crate::screen::{self, WARNING};

const MAX_KEY_BYTES: u64 = 4_096;

#[derive(clap::Args)]
pub struct Options {
    /// A file that `gangway backup` made
    file: PathBuf,
}

pub async fn run(config: Config, Options { file }: Options) -> anyhow::Result<ExitCode> {
    let cannot = || format!("cannot restore {}", file.display());
    let backup = Checked::open(&file).await.with_context(cannot)?;
    let engine = config.engine().await?.into_docker()?;
    let folder = config.data_folder.take()?;
    if folder.is_restoring() {
        undo(&folder, &engine).await?;
    }
    let unused_install = unused_install(&config.data_folder).await.with_context(cannot)?;
    let image = build_image::ensure_default(&engine, &config.defaults.settings).await?;

    let stop = stop_requested()?;
    let restored = tokio::select! {
        restored = restore(&backup, &folder, &engine, image, unused_install) => Some(restored),
        () = stop => None,
    };
    if folder.is_restoring()
        && let Err(error) = undo(&folder, &engine).await
    {
        screen::tell(WARNING, &format!("The next restore will remove what this one left: {error:#}"));
    }
    let Some(homes) = restored.transpose().with_context(cannot)? else { return Ok(CANCELLED.into()) };

    let (made, place) = (backup.manifest.created_at, config.data_folder.0.display());
    println!("Restored the store of {made:.0} and {} into {place}.", files_of(homes));
    if config.database()?.is_some() {
        screen::tell(WARNING, "It is in SQLite: move it to the database with `gangway migrate`.");
    }
    if backup.manifest.needs_secret_key {
        screen::tell(
            WARNING,
            "Start the bridge with the original's GANGWAY_SECRET_KEY: the backup does not hold it.",
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// The id of the install that is here, if a bridge has run and made nothing worth keeping.
async fn unused_install(folder: &DataFolder) -> anyhow::Result<Option<String>> {
    let Some(store) = folder.read_store().await? else { return Ok(None) };
    let (is_used, holdings) = (store.is_used().await?, store.holdings().await?);
    store.close().await;
    ensure!(
        !is_used,
        "the install in {} is not empty: choose a new folder with GANGWAY_DATA_DIR, or empty this one with \
         `gangway purge --yes`",
        folder.0.display()
    );
    Ok(Some(holdings.install))
}

/// Returns the number of homes.
async fn restore(
    backup: &Checked,
    folder: &OwnedFolder,
    engine: &Engine,
    image: String,
    unused_install: Option<String>,
) -> anyhow::Result<usize> {
    let (store_path, mut store_file) = folder.begin_restore()?;
    let (mut keys, mut packed_homes) = (Vec::new(), Vec::new());
    for (name, member) in &backup.members {
        match name {
            Name::Key(key) => keys.push((*key, io::read_to_string(member.content().take(MAX_KEY_BYTES))?)),
            Name::Home(agent) => packed_homes.push((agent, member)),
            Name::Store => drop(archive::copy(member.content(), &mut store_file).await?),
        }
    }
    store_file.sync_all()?;
    drop(store_file);
    let store = SqlStore::open_sqlite(&store_path).await.context("its store does not open")?;
    let holdings = store.into_new_install().await?;
    folder.note_restored_install(&holdings.install)?;

    let sandboxes: HashMap<_, _> = holdings.sandboxes.into_iter().collect();
    let mut homes = Homes::new(engine.clone(), &holdings.install, image);
    for (agent, member) in &packed_homes {
        let sandbox = sandboxes.get(agent).with_context(|| format!("its store has no agent {agent}"))?;
        let written = homes.write(sandbox, archive::pieces(member.content())).await;
        written.with_context(|| format!("the files of agent {agent}"))?;
    }
    homes.tidy().await;
    if let Some(install) = unused_install {
        engine.purge(&install).await?;
    }
    folder.finish_restore(&keys)?;
    Ok(packed_homes.len())
}

async fn undo(folder: &OwnedFolder, engine: &Engine) -> anyhow::Result<()> {
    if let Some(install) = folder.restored_install() {
        engine.purge(&install).await?;
    }
    folder.end_restore()
}
