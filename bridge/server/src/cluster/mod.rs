//! Being one of several bridges: joining them, and serving what they pass on.

mod config;
pub mod forward;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::serve::Listener;
use axum::{Extension, Router};
use gangway_core::Bridge;
use gangway_core::ownership::{Ownership, Purpose};
use gangway_core::secrets::Vault;
use gangway_store::{Database, DatabaseUrl, Member, SqlStore};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};

pub use self::config::ClusterConfig;
use crate::data_folder::OwnedFolder;
use crate::engine::Engine;

/// Marks a request that another bridge has passed on.
#[derive(Clone)]
pub struct FromPeer;

pub struct Membership {
    pub store: Arc<SqlStore>,
    pub ownership: Ownership,
    /// Where the other bridges dial, if there can be any.
    pub listener: Option<TcpListener>,
}

impl Membership {
    pub async fn of_sqlite(folder: &OwnedFolder) -> anyhow::Result<Self> {
        let store = Arc::new(folder.open_store().await?);
        Ok(Self { ownership: Ownership::sole(store.epoch()), store, listener: None })
    }

    pub async fn of_postgres(
        url: &DatabaseUrl,
        config: &ClusterConfig,
        folder: &OwnedFolder,
        vault: &Vault,
        engine: &Engine,
    ) -> anyhow::Result<Self> {
        let checking =
            async { folder.as_data_folder().check_belongs_to(&Database::connect(url, 1).await?).await };
        checking.await.with_context(|| format!("cannot use {url}"))?;
        let listener = TcpListener::bind(config.listen()).await.with_context(|| {
            format!(
                "cannot listen for other bridges on {}; choose a free host:port with GANGWAY_CLUSTER_LISTEN",
                config.listen()
            )
        })?;
        let member = Member {
            address: address(config.address.as_deref(), listener.local_addr()?)?,
            key_mark: hex::encode(vault.derive("the mark of a key", &[])),
            sandbox_mark: engine.mark().await?,
            predecessor: folder.last_epoch(),
            connections: config.connections(),
        };
        let store =
            Arc::new(SqlStore::join(url, &member).await.with_context(|| format!("cannot use {url}"))?);
        folder.note_shared_install(store.install())?;
        folder.note_epoch(store.epoch())?;
        tracing::info!(address = member.address, database = %url, "joined the bridges");
        let ownership = Ownership::shared(store.epoch(), store.clone(), config.release_after());
        Ok(Self { store, ownership, listener: Some(listener) })
    }
}

/// Where the others reach this bridge. A host that is given alone takes the listener's port.
fn address(given: Option<&str>, bound: SocketAddr) -> anyhow::Result<String> {
    let Some(given) = given else {
        ensure!(
            !bound.ip().is_unspecified(),
            "other bridges cannot dial {bound}: give this host's address in GANGWAY_CLUSTER_ADDRESS"
        );
        return Ok(bound.to_string());
    };
    if let Ok(ip) = given.parse::<IpAddr>() {
        return Ok(SocketAddr::new(ip, bound.port()).to_string());
    }
    let whole = given.parse::<axum::http::uri::Authority>().ok().filter(|_| !given.contains('@'));
    let whole = whole.context("the [cluster] `address` must be a host, with or without a port")?;
    Ok(format!("{}:{}", whole.host(), whole.port_u16().unwrap_or(bound.port())))
}

pub async fn serve_peers(mut listener: TcpListener, bridge: Bridge, routes: Router) {
    let routes = routes.layer(Extension(FromPeer));
    loop {
        let (socket, from) = Listener::accept(&mut listener).await;
        let serving = serve_peer(socket, bridge.clone(), routes.clone());
        tokio::spawn(async move {
            if let Err(error) = serving.await {
                tracing::debug!(%from, %error, "a connection from another bridge failed");
            }
        });
    }
}

async fn serve_peer(socket: TcpStream, bridge: Bridge, routes: Router) -> anyhow::Result<()> {
    match bridge.answer_peer(socket).await? {
        (Purpose::Bot, stream) => gangway_channels::serve_errand(bridge, stream).await?,
        (Purpose::Request, stream) => {
            // This end closes first, so that it is the one to keep the connection's trace, and the other's ports stay free.
            let mut server = http1::Builder::new();
            let connection = server
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
            connection.with_upgrades().await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_port_of_the_listener_unless_it_has_one() {
        let of = |given, bound: &str| address(given, bound.parse().unwrap()).ok();
        for (given, expected) in [
            ("10.0.0.5", "10.0.0.5:7421"),
            ("fd00::5", "[fd00::5]:7421"),
            ("[fd00::5]:9", "[fd00::5]:9"),
            ("bridge-2", "bridge-2:7421"),
            ("bridge-2:9", "bridge-2:9"),
        ] {
            assert_eq!(of(Some(given), "0.0.0.0:7421").as_deref(), Some(expected));
        }
        assert_eq!(of(None, "10.0.0.5:7421").as_deref(), Some("10.0.0.5:7421"));
        assert_eq!(
            [None, Some("http://a"), Some("a b")].map(|given| of(given, "[::]:7421")),
            [None, None, None]
        );
    }
}
