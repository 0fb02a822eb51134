//! `gangway purge`.

use std::process::ExitCode;

use crate::config::Config;

#[derive(clap::Args)]
pub struct Options {
    /// Confirm that every agent's files and conversations are to go
    #[arg(long)]
    yes: bool,
}

pub async fn run(config: Config, options: Options) -> anyhow::Result<ExitCode> {
    let path = config.data_folder.0.display();
    anyhow::ensure!(
        options.yes,
        "this removes every agent of the install in {path}, for good: add --yes to go ahead"
    );
    if !config.data_folder.has_store() {
        println!("There is no install in {path}.");
        return Ok(ExitCode::SUCCESS);
    }
    let folder = config.data_folder.take()?;
    // The store goes last, since it alone knows which containers are this install's.
    let purged = config.engine().await?.purge(folder.open_store().await?.install()).await?;
    folder.erase()?;
    println!("Removed {} containers, {} volumes and the data in {path}.", purged.containers, purged.volumes);
    Ok(ExitCode::SUCCESS)
}
