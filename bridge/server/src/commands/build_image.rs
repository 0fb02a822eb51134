//! `gangway build-image`.

use std::process::ExitCode;

use gangway_core::settings::Settings;
use gangway_sandbox::docker::{Engine, image};

use crate::config::Config;

pub async fn run(config: Config) -> anyhow::Result<ExitCode> {
    ensure_built(&config.docker().await?).await?;
    println!("{}", image::default_name());
    Ok(ExitCode::SUCCESS)
}

/// Builds or pulls the image of an agent that has none of its own, and returns its name.
pub async fn ensure_default(engine: &Engine, defaults: &Settings) -> anyhow::Result<String> {
    let Some(image) = &defaults.image else {
        return ensure_built(engine).await.map(|()| image::default_name());
    };
    engine.ensure_image(image.as_str()).await?;
    Ok(image.as_str().to_owned())
}

pub async fn ensure_built(engine: &Engine) -> anyhow::Result<()> {
    if !engine.has_image(&image::default_name()).await? {
        eprintln!("Building the sandbox image {}. This takes a few minutes, once.", image::default_name());
        engine.build_default_image(&|line| eprintln!("  {line}")).await?;
    }
    Ok(())
}
