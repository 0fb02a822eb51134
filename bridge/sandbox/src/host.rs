//! What all of an install's sandboxes share, and how a link to one is opened.

use std::sync::Arc;
use std::time::Duration;

use gangway_core::agent::SandboxId;
use gangway_core::records::Records;
use gangway_core::sandbox::SandboxError;
use gangway_core::settings::Settings;
use gangway_protocol::HOME;
use gangway_protocol::frames::{Call, CallContext, Epoch, Intent};
use gangway_protocol::id::CallId;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::backend::Backend;
use crate::config::{Limit, SandboxConfig};
use crate::egress::{Egress, Rules};
use crate::room::Room;
use crate::session::{Session, SessionError};
use crate::shape::Shape;

/// It fails only if the write does, so an image needs no `rm` to pass.
const WRITE_PROBE: &str = "true >.gangway-probe || exit 1; rm -f .gangway-probe; exit 0";

const PROBE_PATIENCE: Duration = Duration::from_secs(10);

const MAX_PROBE_RESULT_BYTES: usize = 500;

pub struct Host {
    pub config: SandboxConfig,
    pub backend: Box<dyn Backend>,
    pub egress: Egress,
    pub records: Arc<Records>,
    pub room: Arc<Room>,
    /// The limits that the engine cannot enforce, and so is not asked to.
    pub unenforced: Vec<Limit>,
}

/// A session that is kept alive, and whose connections are served, until this is dropped.
pub struct Link {
    pub session: Session,
    pub rules: watch::Sender<Option<Rules>>,
    pub ended: CancellationToken,
}

impl Host {
    pub fn shape(&self, settings: &Settings) -> Shape {
        Shape::of(settings, &self.config).without(&self.unenforced)
    }

    pub fn default_shape(&self) -> Shape {
        self.shape(&self.records.defaults.settings)
    }

    pub async fn link(
        self: &Arc<Self>,
        id: &SandboxId,
        epoch: Epoch,
        rules: Option<Rules>,
    ) -> Result<Link, SessionError> {
        let transport = self.backend.connect(id).await?;
        let (host, (rules, current_rules)) = (self.clone(), watch::channel(rules));
        let serve_egress = move |channel| {
            let (host, rules) = (host.clone(), current_rules.clone());
            async move { host.egress.serve(channel, rules, &host.records).await }
        };
        let session = Session::open(transport, epoch, serve_egress).await?;
        let ended = CancellationToken::new();
        let (beating, ending) = (session.clone(), ended.clone().drop_guard());
        tokio::spawn(async move {
            beating.keep_alive().await;
            drop(ending);
        });
        Ok(Link { session, rules, ended })
    }

    /// Adds the runner's own account to a failure to link.
    pub async fn explain(&self, id: &SandboxId, error: SessionError) -> SandboxError {
        let said = self.backend.last_words(id).await;
        let said = if said.is_empty() { said } else { format!(" (its runner said: {said})") };
        SandboxError::Unavailable(format!("cannot reach the sandbox: {error}{said}"))
    }
}

impl Link {
    /// Fails if a new sandbox cannot write to its home, as can happen under user mapping or SELinux. Any other
    /// trouble is left for the first call to report.
    pub async fn probe_home(&self) -> Result<(), SandboxError> {
        let context = CallContext {
            working_directory: HOME.to_owned(),
            max_result_bytes: MAX_PROBE_RESULT_BYTES,
            deadline: PROBE_PATIENCE,
            ..CallContext::default()
        };
        let (tool, arguments) = ("terminal".to_owned(), json!({"command": WRITE_PROBE}));
        let call = Call { id: CallId::random(), tool, arguments, context, intent: Intent::Run };
        let probed =
            timeout(PROBE_PATIENCE, self.session.call(&call, &CancellationToken::new(), &drop)).await;
        let Ok(Ok(delivery)) = probed else { return Ok(()) };
        let _ = delivery.stored.send(());
        let result = delivery.finished.result;
        if result.details.get("exit_code") != Some(&json!(1)) {
            return Ok(());
        }
        let said = gangway_protocol::text::head(&result.content, MAX_PROBE_RESULT_BYTES);
        let cause = said
            .lines()
            .find_map(|line| line.rsplit_once(": "))
            .map_or("no reason given", |(_, cause)| cause);
        Err(SandboxError::Unavailable(format!(
            "the sandbox cannot write to {HOME} ({cause}): check the host's free space, and the engine's user \
             mapping and SELinux policy for volumes"
        )))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.session.close();
    }
}
