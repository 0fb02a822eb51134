//! Sending the deliveries that are due. Each agent's go one at a time, so a slow receiver delays only its own.

use std::collections::HashSet;
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Request, StatusCode};
use parking_lot::Mutex;

use super::Delivery;
use crate::agent::{Agent, AgentId};
use crate::event::now;
use crate::store::{Change, Commit, StoreError};
use crate::{Bridge, Error};

/// After each failed attempt but the last. They come to a little over a day.
const PAUSES: [Duration; 8] = [
    Duration::from_secs(5),
    Duration::from_mins(1),
    Duration::from_mins(5),
    Duration::from_mins(30),
    Duration::from_hours(2),
    Duration::from_hours(5),
    Duration::from_hours(10),
    Duration::from_hours(10),
];
const MAX_ASKED_PAUSE: Duration = Duration::from_hours(1);
/// For the connection and the head of the answer.
const PATIENCE: Duration = Duration::from_secs(15);
/// Each holds a connection.
const MAX_COURIERS: usize = 256;

/// The agents whose deliveries are being sent.
#[derive(Default)]
pub(crate) struct Couriers(Mutex<HashSet<AgentId>>);

struct Failure {
    why: String,
    /// The least time until another attempt. `None` if there is no point in one.
    pause: Option<Duration>,
}

impl Bridge {
    pub(crate) async fn send_due_deliveries(&self) -> Result<(), StoreError> {
        for agent in self.store.agents_with_due_deliveries(now()).await? {
            let mut busy = self.couriers.0.lock();
            if busy.len() < MAX_COURIERS && busy.insert(agent.clone()) {
                let bridge = self.clone();
                self.tasks.spawn(async move {
                    if let Err(error) = bridge.deliver_all(&agent).await {
                        tracing::error!(%agent, %error, "cannot go on with webhooks");
                    }
                    bridge.couriers.0.lock().remove(&agent);
                });
            }
        }
        Ok(())
    }

    async fn deliver_all(&self, id: &AgentId) -> Result<(), Error> {
        let Some(_hold) = self.hold_unless_elsewhere(id).await? else { return Ok(()) };
        while let Some((delivery, body)) = self.store.due_delivery(id, now()).await? {
            self.records.ownership.confirm().await?;
            let failure = self.attempt(&self.agent(id).await?, &delivery, body).await.err();
            let usual = PAUSES.get(delivery.attempts as usize);
            let pause = failure.as_ref().and_then(|failure| Some(failure.pause?.max(*usual?)));
            let error = failure.map(|failure| failure.why);
            if let Some(error) = &error {
                tracing::warn!(agent = %id, delivery = %delivery.id, error, is_final = pause.is_none(), "a webhook failed");
            }
            let next_attempt = pause.map(|pause| now() + pause);
            let tried = Delivery { attempts: delivery.attempts + 1, next_attempt, error, ..delivery };
            self.store.commit(Commit::outside_log(vec![Change::UpdateDelivery(tried)])).await?;
        }
        Ok(())
    }

    async fn attempt(&self, agent: &Agent, delivery: &Delivery, body: String) -> Result<(), Failure> {
        let for_good = |why: String| Failure { why, pause: None };
        let for_now = |why: String| Failure { why, pause: Some(Duration::ZERO) };
        let url = agent.settings.webhook_url.as_ref();
        let url = url.ok_or_else(|| for_good("The agent no longer has a `webhook_url`.".to_owned()))?;
        let (id, seconds) = (delivery.id.as_str(), now().as_second());
        let request = Request::post(&url.0)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", self.webhook_secret(url).sign(id, seconds, &body))
            .body(body.into())
            .map_err(|error| for_good(error.to_string()))?;
        let response = tokio::time::timeout(PATIENCE, self.outbound.send(agent, request))
            .await
            .map_err(|_| for_now(format!("No answer came within {} s.", PATIENCE.as_secs())))?
            .map_err(|error| for_now(error.to_string()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let pause = Duration::from_secs(asked.unwrap_or(0)).min(MAX_ASKED_PAUSE);
        Err(Failure {
            why: format!("The answer was {status}."),
            pause: (status != StatusCode::GONE).then_some(pause),
        })
    }
}
