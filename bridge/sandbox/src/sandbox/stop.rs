//! The ways in which a sandbox stops: for a while, with its container, or for good.

use gangway_core::sandbox::{Home, SandboxError};

use super::activity::Activity;
use super::losses::{Cause, Loss};
use super::{Age, Sandbox, charge};

impl Sandbox {
    pub async fn stop(&self, cause: Cause) -> Result<(), SandboxError> {
        let _step = self.steps.lock().await;
        let Some(id) = self.id() else { return Ok(()) };
        self.end(cause, self.host.backend.stop(&id)).await
    }

    /// Stops it if it is not needed at this very moment, and says whether it did.
    pub async fn stop_if(&self, cause: Cause, is_unneeded: impl FnOnce(&Activity) -> bool) -> bool {
        let (Ok(_step), Some(id)) = (self.steps.try_lock(), self.id()) else { return false };
        {
            // The link goes under the same lock as the verdict, so whoever takes a lease next waits for a new start.
            let mut state = self.state.lock();
            let is_unneeded = is_unneeded(&state.activity);
            let Some(run) = state.run.as_mut().filter(|_| is_unneeded) else { return false };
            run.link = None;
        }
        let stopped = self.end(cause, self.host.backend.stop(&id)).await;
        stopped.inspect_err(|error| tracing::warn!(sandbox = %id, %error, "cannot stop a sandbox")).is_ok()
    }

    pub async fn reset(&self, home: Home) -> Result<(), SandboxError> {
        let _step = self.steps.lock().await;
        self.remove_container(home).await?;
        let mut state = self.state.lock();
        state.quota.reset(home);
        if home == Home::Wipe && state.age == Age::Used {
            state.losses.add(Loss::Everything);
            state.age = Age::New;
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<(), SandboxError> {
        let _step = self.steps.lock().await;
        self.remove_container(Home::Wipe).await?;
        self.state.lock().age = Age::Removed;
        Ok(())
    }

    /// Ends the run by means of `ending`. Its place is free, and its time is charged, once that has worked.
    pub(super) async fn end(
        &self,
        cause: Cause,
        ending: impl Future<Output = Result<(), SandboxError>>,
    ) -> Result<(), SandboxError> {
        self.confirm_owner().await?;
        // Taken out first, so that a caller who comes meanwhile queues for a place like any other.
        let run = self.state.lock().run.take();
        let Some(mut run) = run else { return ending.await };
        run.link = None;
        if let Err(error) = ending.await {
            self.state.lock().run = Some(run);
            return Err(error);
        }
        {
            let mut state = self.state.lock();
            state.uncharged += run.counted_until.elapsed();
            state.losses.stopped(cause);
            state.quota.is_stale |= state.activity.is_leased();
        }
        drop(run);
        tracing::info!(agent = %self.agent, cause = cause.label(), "a sandbox stopped");
        metrics::counter!("gangway_sandbox_stops_total", "cause" => cause.label()).increment(1);
        charge(&self.host, &[self]).await;
        Ok(())
    }

    async fn remove_container(&self, home: Home) -> Result<(), SandboxError> {
        let Some(id) = self.id() else { return Ok(()) };
        self.end(Cause::Asked, self.host.backend.remove(&id, home)).await
    }
}
