//! `gangway migrate`: moves an install's store from SQLite to PostgreSQL.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use gangway_store::{Database, DatabaseUrl, Install};

use crate::config::Config;
use crate::data_folder::KeyFile;

pub async fn run(config: Config) -> anyhow::Result<ExitCode> {
    let url = config
        .database()?
        .context("name the PostgreSQL database to move to, in GANGWAY_DATABASE or as `database`")?;
    let place = config.data_folder.0.display();
    ensure!(
        config.data_folder.has_store(),
        "there is no SQLite store in {place}: it has been moved already, or GANGWAY_DATA_DIR names another folder"
    );
    let folder = config.data_folder.take()?;
    let source = folder.open_database().await?;
    let install = source.install().await?.context("no bridge has run on the SQLite store")?;
    let id = install.id.clone();
    let counts = copy(&source, install, &url).await.with_context(|| format!("nothing was moved to {url}"))?;
    source.close_whole().await?;
    let kept = folder.retire_store()?;
    folder.note_shared_install(&id)?;

    println!("Moved the store to {url}:");
    for (table, rows) in counts.into_iter().filter(|(_, rows)| *rows > 0) {
        println!("  {rows:>10}  {table}");
    }
    println!("The old store is kept as {}. Start the bridge with the same `database`.", kept.display());
    for (file, variable) in [(KeyFile::Secret, "GANGWAY_SECRET_KEY"), (KeyFile::Admin, "GANGWAY_API_KEY")] {
        if config.environment.secret(variable)?.is_none() && config.data_folder.key(file)?.is_some() {
            println!("Further bridges need the content of {place}/{} in {variable}.", file.name());
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn copy(
    source: &Database,
    install: Install,
    url: &DatabaseUrl,
) -> anyhow::Result<Vec<(&'static str, u64)>> {
    let target = Database::connect(url, 1).await?;
    // An earlier move that was cut off after its commit has left the very same store there.
    let is_repeat = target.install().await? == Some(install);
    ensure!(is_repeat || !target.is_used().await?, "it holds an install already: choose an empty database");
    if let Some(address) = target.running_bridge(None).await? {
        bail!("the bridge with the cluster address {address} is running on it: stop it first");
    }
    target.migrate().await?;
    Ok(source.copy_into(&target).await?)
}
