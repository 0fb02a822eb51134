//! The bridge's parts, put together. Its operations are in the modules of the things that they act on.

use std::ops::Deref;
use std::sync::Arc;

use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::Error;
use crate::feed::Feeds;
use crate::model::Models;
use crate::sandbox::Sandboxes;
use crate::settings::Settings;
use crate::store::Store;
use crate::tools::Tools;

/// Cheap to clone.
#[derive(Clone)]
pub struct Bridge(Arc<Parts>);

pub struct Parts {
    pub sandboxes: Arc<dyn Sandboxes>,
    pub defaults: Defaults,
    pub tools: Tools,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) models: Arc<dyn Models>,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) configuring: tokio::sync::Mutex<()>,
    pub(crate) tasks: TaskTracker,
}

/// What holds for an agent about which nothing else was said.
pub struct Defaults {
    pub settings: Settings,
    /// Whether any write that names an agent makes it.
    pub auto_create: bool,
}

impl Bridge {
    pub fn new(
        store: Arc<dyn Store>,
        models: Arc<dyn Models>,
        sandboxes: Arc<dyn Sandboxes>,
        defaults: Defaults,
    ) -> Self {
        let (tools, feeds, configuring, tasks) = Default::default();
        Self(Arc::new(Parts { sandboxes, defaults, tools, store, models, feeds, configuring, tasks }))
    }

    /// Takes up what an earlier bridge left unfinished. Call it once, before serving.
    pub async fn resume(&self) -> Result<(), Error> {
        for call in self.store.unfinished_direct_calls().await? {
            let bridge = self.clone();
            self.tasks.spawn(async move {
                if let Err(error) = bridge.collect_direct_call(call).await {
                    tracing::error!(%error, "cannot collect the result of an earlier call");
                }
            });
        }
        for key in self.store.conversations_with_unfinished_turns().await? {
            let feed = self.feeds.get(&key);
            self.ensure_worker(&feed, &mut *feed.work.lock().await);
        }
        Ok(())
    }

    /// Runs work to its end even if the caller stops waiting, as when a client hangs up.
    pub(crate) async fn outlive_caller<T, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        self.tasks.spawn(work(self.clone()).in_current_span()).await?
    }
}

impl Deref for Bridge {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
