//! `gangway doctor`: tries all that the bridge depends on, without touching the install.

mod report;
mod scratch;

use std::process::ExitCode;

use anyhow::Context;
use gangway_core::model::{Keys, Models};
use gangway_providers::Providers;
use gangway_sandbox::docker::{self, image};
use gangway_store::{Database, DatabaseUrl};

use self::report::Report;
use self::scratch::Verdict;
use super::CANCELLED;
use crate::config::Config;
use crate::engine::Engine;

pub async fn run(mut config: Config) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    report.check("configuration", check_configuration(&mut config).await);
    check_providers(&config, &mut report).await;
    check_channels(&config, &mut report).await;

    if let Some(url) = config.database().transpose() {
        report.check("database", async { check_database(&config, &url?).await }.await);
    }

    let engine = report.require("engine", connect(&config).await);
    let (mut has_image, mut launcher) = (false, None);
    match &engine {
        Some(Engine::Docker(docker)) => {
            report.check("limits", check_limits(docker).await);
            has_image = report.check("image", check_image(&config, docker).await);
        }
        Some(cluster) => {
            report.warn(
                "limits",
                "`pids` has no effect on Kubernetes. That is fine if the kubelets have podPidsLimit, which cannot be seen from here",
            );
            has_image = report.check("image", cluster.ensure_image(&config.defaults.settings).await);
        }
        None => {}
    }
    if let Some(engine) = &engine {
        launcher =
            report.require("runner", engine.launcher(&config).map(|found| (found, "found".to_owned())));
    }

    match (engine, launcher) {
        (Some(engine), Some(launcher)) if has_image => {
            if scratch::check(&config, engine, launcher, &mut report).await? == Verdict::Interrupted {
                return Ok(CANCELLED.into());
            }
        }
        _ => report.skip("sandbox", "it needs the engine, the image and the runner"),
    }
    Ok(report.conclude())
}

/// What loading the configuration leaves for `serve` to find out.
async fn check_configuration(config: &mut Config) -> anyhow::Result<String> {
    config.load_library()?;
    config.load_mcp_servers()?;
    config.load_integrations()?;
    config.egress()?;
    config.environment.secret("GANGWAY_API_KEY")?;
    let addresses = tokio::net::lookup_host(&config.listen).await.map(drop);
    addresses
        .with_context(|| format!("cannot listen on {}; set GANGWAY_LISTEN to a host:port", config.listen))?;
    Ok(format!("listens on {}, with data in {}", config.listen, config.data_folder.0.display()))
}

async fn check_providers(config: &Config, report: &mut Report) {
    let providers = match config.providers() {
        Ok(providers) => providers,
        Err(error) => return report.fail("providers", &error),
    };
    let names = providers.ready();
    let checks = futures::future::join_all(names.iter().map(|name| providers.check(name))).await;
    for (name, checked) in names.into_iter().zip(checks) {
        match checked {
            Ok(None) => report.pass("provider", &format!("{name} answers")),
            Ok(Some(warning)) => report.warn("provider", &warning),
            Err(error) => report.fail("provider", &error.into()),
        }
    }
    check_model(config, &providers, report);
}

async fn check_channels(config: &Config, report: &mut Report) {
    let bots = config.channels().inspect_err(|error| report.fail("channels", error)).unwrap_or_default();
    let checkups = futures::future::join_all(bots.iter().map(|bot| bot.check())).await;
    for (bot, checkup) in bots.iter().zip(checkups) {
        let warnings =
            report.require(bot.name, checkup.map(|it| (it.warnings, it.found)).map_err(Into::into));
        warnings.iter().flatten().for_each(|warning| report.warn(bot.name, warning));
    }
}

fn check_model(config: &Config, providers: &Providers, report: &mut Report) {
    let chosen = config.defaults.settings.model.as_ref();
    match providers.resolve(chosen, Keys::Operator) {
        Ok(model) => report.pass("model", model.as_str()),
        Err(error) if chosen.is_some() => report.fail("model", &error.into()),
        // Tools and files work without one.
        Err(error) => report.warn("model", &error.to_string()),
    }
}

async fn check_database(config: &Config, url: &DatabaseUrl) -> anyhow::Result<String> {
    let database = Database::connect(url, 1).await.with_context(|| format!("cannot use {url}"))?;
    config.data_folder.check_belongs_to(&database).await.with_context(|| format!("cannot use {url}"))?;
    Ok(match database.install().await? {
        Some(install) => format!("{url} holds the install {}", install.id),
        None => format!("{url} answers, and holds no install yet"),
    })
}

async fn connect(config: &Config) -> anyhow::Result<(Engine, String)> {
    let engine = config.engine().await?;
    let description = engine.describe().await?;
    Ok((engine, description))
}

async fn check_limits(engine: &docker::Engine) -> anyhow::Result<String> {
    let unenforced = engine.unenforced_limits().await?;
    anyhow::ensure!(
        unenforced.is_empty(),
        "this engine cannot enforce {}, so one sandbox can starve the host. Turn on those cgroup controllers, or \
         for rootless Docker delegate them to its user; `docker info` names what is missing",
        unenforced.join(", ")
    );
    Ok("memory, processors and processes are enforced".to_owned())
}

async fn check_image(config: &Config, engine: &docker::Engine) -> anyhow::Result<String> {
    let (name, remedy) = match &config.defaults.settings.image {
        Some(own) => (own.as_str().to_owned(), format!("docker pull {}", own.as_str())),
        None => (image::default_name(), "gangway build-image".to_owned()),
    };
    anyhow::ensure!(engine.has_image(&name).await?, "{name} is missing: run `{remedy}`");
    Ok(name)
}
