//! Seeing one turn through, across Ctrl-C and restarts of the bridge.

use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::future::{Fuse, FusedFuture};
use futures::{FutureExt, StreamExt};
use gangway_core::event::{Event, EventKind, Seq, now};
use gangway_core::pending::PendingId;
use gangway_core::turn::{StopReason, TurnId};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{SetOnce, mpsc};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Chat;
use super::keyboard::Keyboard;
use super::view::View;
use crate::client::pending::Waiting;
use crate::client::{Client, ClientError, Events};

/// How long a bridge may take to come back.
const RESTART_PATIENCE: Duration = Duration::from_secs(120);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

const SPINNER_STEP: Duration = Duration::from_millis(100);

/// How a turn comes to be followed.
pub enum Start<'a> {
    Message(&'a str),
    /// It was found waiting, and may have had its answer since.
    Found(Waiting),
}

pub enum Ending {
    Finished(Option<StopReason>),
    /// For an answer that is to come some other way.
    Waiting,
    /// The user would not wait for the end.
    Left,
}

enum Update {
    Event(Box<Event>),
    Disconnected,
    /// The turn is queued behind someone else's, which waits for this.
    Behind(PendingId),
}

impl Chat {
    pub(super) async fn take_turn(&mut self, start: Start<'_>) -> anyhow::Result<Ending> {
        let turn = SetOnce::new();
        let ending = self.show_turn(start, &turn).await;
        self.has_begun |= turn.initialized();
        ending
    }

    async fn show_turn(&self, start: Start<'_>, turn: &SetOnce<TurnId>) -> anyhow::Result<Ending> {
        let keyboard = Keyboard::open();
        let (mut asking, mut asked) = (std::pin::pin!(Fuse::terminated()), None);
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut view = View::new(self.key.agent.clone());
        let mut spinner = tokio::time::interval(SPINNER_STEP);
        let (sender, mut updates) = mpsc::channel(1);
        let cancel = CancellationToken::new();
        let mut following = std::pin::pin!(self.follow(start, turn, sender));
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
                    asking.set(Fuse::terminated());
                    if cancel.is_cancelled() {
                        view.notice("Left without waiting. The turn may still be running.")?;
                        return Ok(Ending::Left);
                    }
                    view.notice("Cancelling. Press Ctrl-C again to leave at once.")?;
                    cancel.cancel();
                }
                Some(update) = updates.recv() => match update {
                    Update::Disconnected => view.disconnected()?,
                    Update::Behind(id) => {
                        view.notice(&format!("This is queued behind a turn that waits for an answer to {id}."))?;
                        if keyboard.is_none() {
                            return Ok(Ending::Waiting);
                        }
                    }
                    Update::Event(event) => {
                        if let EventKind::PendingClosed(_) | EventKind::TurnFinished(_) = event.kind {
                            asking.set(Fuse::terminated());
                        }
                        view.show(&event)?;
                        match (event.kind, &keyboard) {
                            (EventKind::TurnFinished(turn), _) => return Ok(Ending::Finished(turn.stop_reason)),
                            (EventKind::PendingOpened(_), _) if cancel.is_cancelled() => {}
                            (EventKind::PendingOpened(pending), Some(keyboard)) => {
                                asking.set(self.ask(keyboard, *pending.clone()).fuse());
                                asked = Some(pending);
                            }
                            (EventKind::PendingOpened(pending), None) => {
                                self.say_how_to_answer(&pending);
                                return Ok(Ending::Waiting);
                            }
                            _ => {}
                        }
                    }
                },
                put_off = &mut asking => {
                    put_off?;
                    asked.inspect(|pending| self.say_how_to_answer(pending));
                    return Ok(Ending::Waiting);
                }
                failed = &mut following => return failed,
                failed = &mut cancelling => return failed,
                _ = spinner.tick(), if asking.is_terminated() => view.spin(),
            }
        }
    }

    /// Passes on a turn's events. It only returns if it fails.
    async fn follow<T>(
        &self,
        start: Start<'_>,
        turn: &SetOnce<TurnId>,
        updates: mpsc::Sender<Update>,
    ) -> anyhow::Result<T> {
        let client = Client::connect(&self.config).await?;
        let (id, mut seen, mut events, first) = match start {
            Start::Message(message) => {
                let waiting = client.waiting(&self.key).await?;
                let mut events = client.say(&self.key, message, self.model.as_ref()).await?;
                let Some(Event { turn: Some(id), seq: Some(seen), .. }) = events.next().await.transpose()?
                else {
                    anyhow::bail!("the bridge hung up before it named the turn");
                };
                let ahead = waiting.filter(|waiting| waiting.turn != id);
                (id, seen, events, ahead.map(|ahead| Update::Behind(ahead.pending)))
            }
            Start::Found(Waiting { turn: id, pending, seen }) => {
                let open =
                    client.turn(&self.key, &id).await?.pending.into_iter().find(|open| open.id == pending);
                let kind = open.map(|open| EventKind::PendingOpened(open.into()));
                let event = kind.map(|kind| Event { seq: None, kind, turn: None, at: now() });
                (
                    id,
                    seen,
                    client.follow(&self.key, seen).await?,
                    event.map(|event| Update::Event(event.into())),
                )
            }
        };
        turn.set(id.clone())?;
        if let Some(first) = first {
            updates.send(first).await?;
        }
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
    pub(super) async fn once_reachable<T>(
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
