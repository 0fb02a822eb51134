//! `gangway purge`.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use gangway_sandbox::Purged;
use gangway_store::{Database, DatabaseUrl};

use crate::config::Config;

#[derive(clap::Args)]
pub struct Options {
    /// Confirm that every agent's files and conversations are to go
    #[arg(long)]
    yes: bool,
}

pub async fn run(config: Config, options: Options) -> anyhow::Result<ExitCode> {
    let (url, folder) = (config.database()?, config.data_folder.0.display());
    let place = url.as_ref().map_or_else(|| folder.to_string(), |url| format!("{url} and {folder}"));
    ensure!(
        options.yes,
        "this removes every agent of the install in {place}, for good: add --yes to go ahead"
    );
    let purged = match &url {
        Some(url) => purge_shared(&config, url).await?,
        None => purge_own(&config).await?,
    };
    match purged {
        Some(Purged { containers, volumes }) => {
            println!("Removed {containers} containers, {volumes} volumes and the data in {place}.")
        }
        None => println!("There is no install in {place}."),
    }
    Ok(ExitCode::SUCCESS)
}

async fn purge_own(config: &Config) -> anyhow::Result<Option<Purged>> {
    config.data_folder.check_is_not_shared()?;
    if !config.data_folder.has_store() {
        return Ok(None);
    }
    let folder = config.data_folder.take()?;
    // The store goes last, since it alone knows which containers are this install's.
    let purged = config.engine().await?.purge(folder.open_store().await?.install()).await?;
    folder.erase().map(|()| Some(purged))
}

async fn purge_shared(config: &Config, url: &DatabaseUrl) -> anyhow::Result<Option<Purged>> {
    let database = Database::connect(url, 1).await.with_context(|| format!("cannot use {url}"))?;
    let Some(install) = database.install().await? else {
        // The folder may be a further bridge's, or the database the wrong one, and then its keys are needed.
        ensure!(
            !config.data_folder.is_shared(),
            "there is no install in {url}: if it is purged, delete this data folder"
        );
        return Ok(None);
    };
    let folder = config.data_folder.take()?;
    // Or its store would be erased, and its containers left.
    config.data_folder.check_belongs_to(&database).await?;
    if let Some(address) = database.running_bridge(folder.last_epoch()).await? {
        bail!("a bridge is running with the cluster address {address}: stop it first");
    }
    let purged = config.engine().await?.purge(&install.id).await?;
    database.erase().await?;
    folder.erase().map(|()| Some(purged))
}
