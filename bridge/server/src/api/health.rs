//! Probes, which need no key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aide::axum::routing::get_with;
use axum::Json;
use axum::http::StatusCode;
use gangway_store::SqlStore;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::Mutex;
use tracing::Instrument;

use super::error::ApiError;
use super::openapi::about;
use super::{Result, Routes};
use crate::data_folder::DataFolder;
use crate::engine::Engine;

/// How long a verdict stands. Anyone may ask, and each check is a write to disk.
const VERDICT_LIFE: Duration = Duration::from_secs(2);

/// For the store and the engine, which are asked together.
const CHECK_PATIENCE: Duration = Duration::from_secs(3);

/// What a bridge cannot work without.
pub struct Essentials {
    pub data_folder: DataFolder,
    pub store: Arc<SqlStore>,
    pub engine: Engine,
    /// That of an agent with none of its own.
    pub image: String,
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
    version: &'static str,
}

const HEALTHY: Json<Health> = Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") });

/// A failure says only what is wrong. Its cause goes to the log, since anyone may ask.
type Verdict = std::result::Result<(), &'static str>;

struct Readiness {
    essentials: Essentials,
    latest: Mutex<Option<(Instant, Verdict)>>,
}

pub fn routes(essentials: Essentials) -> Routes {
    let readiness = Arc::new(Readiness { essentials, latest: Mutex::default() });
    Routes::new()
        .api_route("/healthz", get_with(async || HEALTHY, about("health", "Whether the bridge is running")))
        .api_route(
            "/readyz",
            get_with(
                move || ready(readiness),
                about(
                    "readiness",
                    "Whether its store can be written, and its engine answers and has the image",
                ),
            ),
        )
}

async fn ready(readiness: Arc<Readiness>) -> Result<Json<Health>> {
    // In a task of its own, or callers that hang up would each start a check and leave no verdict.
    let verdict = tokio::spawn(async move { readiness.verdict().await }.in_current_span());
    let not_ready = |problem| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", problem);
    verdict.await.map_err(gangway_core::Error::from)?.map(|()| HEALTHY).map_err(not_ready)
}

impl Readiness {
    async fn verdict(&self) -> Verdict {
        let mut latest = self.latest.lock().await;
        if let Some((_, verdict)) = latest.filter(|(at, _)| at.elapsed() < VERDICT_LIFE) {
            return verdict;
        }
        let verdict = self.essentials.check().await;
        *latest = Some((Instant::now(), verdict));
        verdict
    }
}

impl Essentials {
    async fn check(&self) -> Verdict {
        // A small write can still fit the store's files when a turn's would not.
        let room = async { self.data_folder.check_room() };
        let store = async { Ok(self.store.check_writable().await?) };
        let engine = async { self.engine.describe().await.map(drop) };
        let image = self.engine.check_image(&self.image);
        let silent = match self.engine {
            Engine::Docker(_) => "Docker does not answer: see the bridge's log",
            Engine::Kubernetes(_) => "Kubernetes does not answer: see the bridge's log",
        };
        let (room, store, engine, image) = tokio::join!(
            judge(room, "the disk that holds the store is full: free some space"),
            judge(store, "the store cannot be written: see the bridge's log"),
            judge(engine, silent),
            judge(image, "the sandbox image is missing: restart the bridge, which builds or pulls it"),
        );
        room.and(store).and(engine).and(image)
    }
}

async fn judge(check: impl Future<Output = anyhow::Result<()>>, problem: &'static str) -> Verdict {
    let outcome = tokio::time::timeout(CHECK_PATIENCE, check).await.unwrap_or_else(|late| Err(late.into()));
    outcome.inspect_err(|error| tracing::warn!(%error, "not ready")).map_err(|_| problem)
}
