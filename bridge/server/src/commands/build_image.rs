//! `gangway build-image`.

use std::process::ExitCode;

use gangway_sandbox::docker::{Engine, image};

use crate::config::Config;

pub async fn run(config: Config) -> anyhow::Result<ExitCode> {
    ensure_built(&config.engine().await?).await?;
    println!("{}", image::default_name());
    Ok(ExitCode::SUCCESS)
}

pub async fn ensure_built(engine: &Engine) -> anyhow::Result<()> {
    if !engine.has_image(&image::default_name()).await? {
        eprintln!("Building the sandbox image {}. This takes a few minutes, once.", image::default_name());
        engine.build_default_image(&|line| eprintln!("  {line}")).await?;
    }
    Ok(())
}
