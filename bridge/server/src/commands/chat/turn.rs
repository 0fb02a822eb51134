//! Seeing one turn through, across Ctrl-C and restarts of the bridge.

use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::StreamExt;
use gangway_core::event::{Event, EventKind, Seq};
use gangway_core::turn::{StopReason, TurnId};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{SetOnce, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Chat;
use super::view::View;
use crate::client::{Client, ClientError, Events};

/// How long a bridge may take to come back.
const RESTART_PATIENCE: Duration = Duration::from_secs(120);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

const SPINNER_STEP: Duration = Duration::from_millis(100);

enum Update {
    Event(Box<Event>),
    Disconnected,
}

impl Chat {
    /// Says why the turn stopped, or `None` if the user would not wait for that.
    pub(super) async fn take_turn(&mut self, message: &str) -> anyhow::Result<Option<StopReason>> {
        let turn = SetOnce::new();
        let ending = self.show_turn(message, &turn).await;
        self.has_begun |= turn.initialized();
        ending
    }

    async fn show_turn(&self, message: &str, turn: &SetOnce<TurnId>) -> anyhow::Result<Option<StopReason>> {
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut view = View::new(self.key.agent.clone());
        let mut spinner = tokio::time::interval(SPINNER_STEP);
        let (sender, mut updates) = mpsc::channel(1);
        let cancel = CancellationToken::new();
        let mut following = std::pin::pin!(self.follow(message, turn, sender));
        let mut cancelling = std::pin::pin!(async {
            cancel.cancelled().await;
            let turn = turn.wait().await;
            self.once_reachable(async |client| client.cancel_turn(&self.key, turn).await).await?;
            // The stream tells how the turn ends.
            std::future::pending().await
        });
        loop {
            tokio::select! {
                biased;
                _ = interrupts.recv() => {
                    if cancel.is_cancelled() {
                        view.notice("Left without waiting. The turn may still be running.")?;
                        return Ok(None);
                    }
                    view.notice("Cancelling. Press Ctrl-C again to leave at once.")?;
                    cancel.cancel();
                }
                Some(update) = updates.recv() => match update {
                    Update::Disconnected => view.disconnected()?,
                    Update::Event(event) => {
                        view.show(&event)?;
                        if let EventKind::TurnFinished(turn) = event.kind {
                            return Ok(turn.stop_reason);
                        }
                    }
                },
                failed = &mut following => return failed,
                failed = &mut cancelling => return failed,
                _ = spinner.tick() => view.spin(),
            }
        }
    }

    /// Sends the message and passes on its turn's events. It only returns if it fails.
    async fn follow<T>(
        &self,
        message: &str,
        turn: &SetOnce<TurnId>,
        updates: mpsc::Sender<Update>,
    ) -> anyhow::Result<T> {
        let client = Client::connect(&self.config).await?;
        let mut events = client.say(&self.key, message, self.model.as_ref()).await?;
        let Some(Event { turn: Some(id), seq: Some(mut seen), .. }) = events.next().await.transpose()? else {
            anyhow::bail!("the bridge hung up before it named the turn");
        };
        turn.set(id.clone())?;
        loop {
            match events.next().await {
                Some(Ok(event)) if event.turn.as_ref() == Some(&id) => {
                    seen = event.seq.unwrap_or(seen);
                    updates.send(Update::Event(event.into())).await?;
                }
                Some(Ok(_of_another_turn)) => {}
                Some(Err(ClientError::Broken(_))) | None => {
                    updates.send(Update::Disconnected).await?;
                    events = self.resume(&id, seen).await?;
                }
                Some(Err(error)) => return Err(error.into()),
            }
        }
    }

    async fn resume(&self, turn: &TurnId, seen: Seq) -> anyhow::Result<Events> {
        sleep(RETRY_PAUSE).await;
        self.once_reachable(async |client| {
            // The stream of a deleted conversation would stay silent for good.
            client.turn(&self.key, turn).await?;
            client.follow(&self.key, seen).await
        })
        .await
    }

    /// Finds the bridge anew for each attempt, since it may come back at another address.
    async fn once_reachable<T>(
        &self,
        request: impl AsyncFn(Client) -> Result<T, ClientError>,
    ) -> anyhow::Result<T> {
        let deadline = Instant::now() + RESTART_PATIENCE;
        loop {
            let error = match Client::connect(&self.config).await {
                Ok(client) => match request(client).await {
                    Err(error @ ClientError::Broken(_)) => anyhow!(error),
                    answered => return Ok(answered?),
                },
                Err(error) => error,
            };
            if Instant::now() >= deadline {
                return Err(error).context("gave up waiting, though the next bridge will finish the turn");
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
