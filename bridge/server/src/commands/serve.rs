//! `gangway serve`: puts the bridge together and runs it.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
use gangway_channels::{Channels, Setup};
use gangway_core::Bridge;
use gangway_core::addresses::{Addresses, PreviewUrl};
use gangway_core::model::{Keys, ModelName, Models};
use gangway_core::records::Records;
use gangway_core::store::StoreError;
use gangway_providers::Providers;
use gangway_sandbox::Fleet;
use gangway_store::SqlStore;
use gangway_tools::Mcp;
use tokio::net::TcpListener;

use super::{own_command, stop_requested};
use crate::cluster::{self, Membership};
use crate::config::Config;
use crate::prometheus::Metrics;
use crate::{api, connections, logging, preview};

/// How long requests get to finish at a stop. Turns need none: the next bridge takes them up.
const STOP_GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// Delete every agent's secrets first, for when the key that encrypted them is lost
    #[arg(long)]
    forget_secrets: bool,
}

pub async fn run(mut config: Config, options: Options) -> anyhow::Result<ExitCode> {
    // All that can fail quickly comes before the image, which can take minutes.
    let (traces, metrics) = (logging::start(&config.environment)?, Metrics::start()?);
    let (providers, egress) = (Arc::new(config.providers()?), config.egress()?);
    let (bots, services) = (config.channels()?, Arc::new(config.services()?));
    config.load_library()?;
    config.load_mcp_servers()?;
    let catalog = config.load_integrations()?;
    let configured_key = config.environment.secret("GANGWAY_API_KEY")?;
    let (database, engine) = (config.database()?, config.engine().await?);
    let (launcher, this_program) = (engine.launcher(&config)?, std::env::current_exe()?);
    let folder = config.data_folder.take()?;
    let listener = TcpListener::bind(&config.listen).await.with_context(|| {
        format!("cannot listen on {}; choose a free host:port with GANGWAY_LISTEN", config.listen)
    })?;
    let vault = folder.vault(config.environment.secret("GANGWAY_SECRET_KEY")?)?;
    let Membership { store, ownership, listener: for_peers } = match &database {
        Some(url) => Membership::of_postgres(url, &config.cluster, &folder, &vault, &engine).await?,
        None => Membership::of_sqlite(&folder).await?,
    };
    let (admin_keys, key_place) = folder.admin_keys(configured_key)?;
    if options.forget_secrets {
        store.forget_secrets().await?;
    }
    let records =
        Records::open(store.clone(), ownership, vault, config.defaults).await.map_err(with_remedy)?;
    let image = engine.ensure_image(&records.defaults.settings).await?;

    let url = url(listener.local_addr()?);
    let welcome = welcome(&url, &key_place, &providers, &bots, records.defaults.settings.model.as_ref());
    tracing::info!(install = store.install(), engine = engine.describe().await?, url, "starting");
    let backend = launcher.backend(store.install(), &config.sandbox, &records);
    let fleet = Fleet::start(config.sandbox, backend, egress, records.clone()).await?;
    let addresses = Addresses {
        public_url: config.public_url.unwrap_or_else(|| url.clone()),
        preview_url: config.preview_url.unwrap_or(PreviewUrl::on_localhost(listener.local_addr()?.port())),
    };
    let bridge = Bridge::new(records, providers, fleet.clone(), services, Mcp::start(), addresses);
    bridge.resume().await?;
    let channels = Channels::start(bots, &bridge, store.clone());

    let stop = stop_requested()?.shared();
    let access = api::Access { admin_keys, cors_origins: config.cors_origins, openai: config.openai };
    let essentials = api::Essentials { data_folder: config.data_folder, store: store.clone(), engine, image };
    let api = api::router(bridge.clone(), access, essentials, metrics, channels, catalog);
    let routes = preview::in_front_of(api, bridge.clone());
    for_peers.map(|listener| tokio::spawn(cluster::serve_peers(listener, bridge, routes.clone())));
    let serving = connections::serve(listener, routes, stop.clone());
    println!("{welcome}");
    folder.announce(&url)?;
    tokio::select! {
        () = serving => {}
        () = stop.then(|()| tokio::time::sleep(STOP_GRACE)) => {}
        () = store.superseded() => return Err(start_anew(&this_program)),
    }
    hand_over(&fleet, &store).await;
    if let Some(traces) = traces {
        traces.finish();
    }
    // Returning would drop the lock before the turns that still write to the store.
    std::process::exit(0)
}

/// What fails here costs only some running time that is not charged, and a wait for the lease to end.
async fn hand_over(fleet: &Fleet, store: &SqlStore) {
    let _ = tokio::time::timeout(STOP_GRACE, fleet.charge_running_time()).await;
    let _ = tokio::time::timeout(STOP_GRACE, store.leave()).await;
    tracing::info!("stopped; sandboxes keep running, and the next bridge takes up unfinished turns");
}

/// Replaces this process by a new bridge, since all that it remembers is out of date. Returns only if it cannot.
fn start_anew(program: &std::path::Path) -> anyhow::Error {
    tracing::error!("this bridge was silent past its lease and others have its agents, so it starts anew");
    let arguments = std::env::args_os().skip(1).filter(|argument| argument != "--forget-secrets");
    anyhow::Error::from(Command::new(program).args(arguments).exec())
        .context("this bridge lost its lease: start it again")
}

fn with_remedy(error: StoreError) -> anyhow::Error {
    match error {
        StoreError::OtherSecretKey => anyhow::anyhow!(
            "{error}: give that one in GANGWAY_SECRET_KEY or as secret.key in the data folder, or if it is lost, \
             start once with --forget-secrets"
        ),
        other => other.into(),
    }
}

/// Where this host reaches the listener.
fn url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

fn welcome(
    url: &str,
    key_place: &str,
    providers: &Providers,
    bots: &[Setup],
    model: Option<&ModelName>,
) -> String {
    let ready = Some(providers.ready().join(", ")).filter(|ready| !ready.is_empty());
    let (model, next) = match providers.resolve(model, Keys::Operator) {
        Ok(model) => (model.to_string(), r#"chat "What is installed on your computer?""#),
        Err(error) => (format!("none: {error}"), "exec --agent me -- uname -a"),
    };
    let bots: String = bots.iter().map(|bot| format!("  Bot:       {}\n", bot.name)).collect();
    format!(
        "Gangway is listening on {url}\n  Console:   {url}/\n  Admin key: in {key_place}\n  Providers: {}\n  Model:     {model}\n{bots}\
         In another terminal, try:\n  {} {next}",
        ready.as_deref().unwrap_or("none"),
        own_command(),
    )
}
