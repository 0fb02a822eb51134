//! One connection to the gateway, and the session that outlives it.
//!
//! One half reads the socket, so that heartbeats and interactions are answered in time. The other hands the events to
//! intake in order, and only then moves the stored session past them. The shard is never left to reconnect by itself,
//! since it would do so without a pause, and from the last event that was read and not the last that was taken.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::FuturesUnordered;
use gangway_core::root_cause;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};
use twilight_gateway::error::ReceiveMessageErrorType;
use twilight_gateway::{ConfigBuilder, Intents, Message, Session, Shard, ShardId};
use twilight_model::gateway::{CloseCode, OpCode};

use super::Discord;
use super::api::BAD_TOKEN;
use super::application::{Application, SWITCH_ON_CONTENT};
use super::interaction::Interaction;
use super::message::Created;
use crate::intake::Intake;
use crate::platform::{Failure, Identity, Result};

/// The shard notices a missed heartbeat. This is for a socket that stalls before the first, or in a write.
const MAX_SILENCE: Duration = Duration::from_secs(120);

/// Discord moves connections now and then. Only one that is moved sooner than this counts as a failure.
const SETTLED: Duration = Duration::from_secs(60);

/// Events that are read and not yet taken.
const MAX_BACKLOG: usize = 1_000;

/// What it takes to resume.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Position {
    session: String,
    url: Option<String>,
    sequence: u64,
    /// A session keeps those that it began with.
    intents: Intents,
}

#[derive(Deserialize)]
struct Gateway {
    url: String,
    session_start_limit: StartLimit,
}

#[derive(Deserialize)]
struct StartLimit {
    remaining: u32,
    reset_after: u64,
}

#[derive(Deserialize)]
struct Frame<'a> {
    op: u8,
    s: Option<u64>,
    t: Option<&'a str>,
    #[serde(borrow)]
    d: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: String,
}

enum Event {
    Ready(Ready),
    Message(Box<Created>),
    /// With the way to its person, for the line that answers it.
    Interaction(Box<Interaction>, oneshot::Sender<String>),
    Heartbeat,
    Other,
}

/// Why a connection is over.
enum End {
    Moved,
    Lost(String),
    NeverMade(String),
    SessionRefused,
    Fatal(String),
}

/// Work beside the connection, which no event waits for.
type Chores<'a> = mpsc::UnboundedSender<BoxFuture<'a, ()>>;

impl Discord {
    /// Returns `Ok` if Discord only asked for a new connection.
    pub(super) async fn connect(&self, bot: &Identity, intake: &Intake) -> Result<()> {
        let application = Application::fetch(&self.api).await?;
        let intents = application.intents();
        let mut position = intake.position::<Option<Position>>().await?.flatten();
        position.take_if(|position| position.intents != intents);
        let shard = self.shard(position.as_ref(), intents).await?;

        let start = Instant::now();
        let (events, backlog) = mpsc::channel(MAX_BACKLOG);
        let (chores, undone) = mpsc::unbounded_channel();
        let _ = chores.send(self.register_commands(&application.id).boxed());
        let (end, taken, ()) = tokio::join!(
            self.read(shard, intake, events, chores),
            self.take(backlog, &mut position, intents, bot, intake),
            run_chores(undone),
        );
        taken?;
        let why = match end {
            End::Moved if start.elapsed() > SETTLED => return Ok(()),
            End::Fatal(remedy) => return Err(Failure::Refused(remedy)),
            End::Moved => "Discord asked for a new connection".to_owned(),
            End::Lost(why) => why,
            End::NeverMade(why) => {
                // The session's own server may be gone, and the main one can resume it too.
                intake.set_position(&position.map(|position| Position { url: None, ..position })).await?;
                format!("cannot connect to Discord's gateway: {why}")
            }
            End::SessionRefused => {
                intake.set_position(&None::<Position>).await?;
                "Discord has ended the session, so what was written while the bot was away is missed"
                    .to_owned()
            }
        };
        Err(Failure::Unreachable(why))
    }

    async fn shard(&self, position: Option<&Position>, intents: Intents) -> Result<Shard> {
        let Gateway { url, session_start_limit: limit } = self.api.get("gateway/bot").await?;
        // One login too many, and Discord resets the token.
        if position.is_none() && limit.remaining == 0 {
            return Err(Failure::Wait(Duration::from_millis(limit.reset_after)));
        }
        let resume_url = position.and_then(|position| self.api.own_url(position.url.as_ref()?));
        let url = resume_url.or_else(|| self.api.own_url(&url)).ok_or_else(|| {
            Failure::Refused(format!(
                "the gateway {url:?} is neither Discord's nor on DISCORD_BASE_URL's host"
            ))
        })?;
        let mut config = ConfigBuilder::new(self.api.token().to_owned(), intents)
            .proxy_url(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
            .ratelimit_messages(false);
        if let Some(position) = position {
            config = config.session(Session::new(position.sequence, position.session.clone()));
        }
        Ok(Shard::with_config(ShardId::ONE, config.build()))
    }

    /// Drops the socket without a goodbye, which would end the session.
    async fn read<'a>(
        &'a self,
        mut shard: Shard,
        intake: &Intake,
        events: mpsc::Sender<(Option<u64>, Event)>,
        chores: Chores<'a>,
    ) -> End {
        let lost = || End::Lost("the connection to Discord was lost".to_owned());
        let (mut is_greeted, mut is_in_session) = (false, false);
        loop {
            let next = tokio::select! {
                next = tokio::time::timeout(MAX_SILENCE, shard.next()) => next,
                () = events.closed() => return lost(),
            };
            let json = match next {
                Ok(Some(Ok(Message::Text(json)))) => json,
                Ok(Some(Ok(Message::Close(frame)))) => {
                    return frame.and_then(|frame| closed(frame.code)).unwrap_or_else(lost);
                }
                Ok(Some(Err(error))) if matches!(error.kind(), ReceiveMessageErrorType::Reconnect) => {
                    return End::NeverMade(root_cause(&error));
                }
                Ok(Some(Err(_))) => {
                    tracing::warn!("a frame from Discord cannot be read, and is skipped");
                    continue;
                }
                Ok(None) | Err(_) => return lost(),
            };
            let Some(frame) = parse::<Frame>(&json) else { continue };
            let event = match OpCode::from(frame.op) {
                // The shard has made a second connection.
                Some(OpCode::Hello) if std::mem::replace(&mut is_greeted, true) => return lost(),
                Some(OpCode::Reconnect) => return End::Moved,
                Some(OpCode::InvalidSession) if frame.data() == Some(true) => return lost(),
                Some(OpCode::InvalidSession) => return End::SessionRefused,
                Some(OpCode::HeartbeatAck) => Event::Heartbeat,
                Some(OpCode::Dispatch) => {
                    is_in_session = true;
                    self.event(&frame, &chores).unwrap_or(Event::Other)
                }
                _ => continue,
            };
            if is_in_session {
                intake.alive();
            }
            if events.send((frame.s, event)).await.is_err() {
                return lost();
            }
        }
    }

    fn event<'a>(&'a self, frame: &Frame, chores: &Chores<'a>) -> Option<Event> {
        match frame.t? {
            "READY" => frame.data().map(Event::Ready),
            "MESSAGE_CREATE" => frame.data().map(Event::Message),
            "INTERACTION_CREATE" => {
                let interaction: Box<Interaction> = frame.data()?;
                let (deferring, (answer, line)) =
                    (interaction.defer(&self.api), oneshot::channel::<String>());
                let answering = async move {
                    if let (Some(receipt), Ok(line)) = (deferring.await, line.await) {
                        receipt.show(&self.api, &line).await;
                    }
                };
                let _ = chores.send(answering.boxed());
                Some(Event::Interaction(interaction, answer))
            }
            _ => None,
        }
    }

    async fn take(
        &self,
        mut backlog: mpsc::Receiver<(Option<u64>, Event)>,
        position: &mut Option<Position>,
        intents: Intents,
        bot: &Identity,
        intake: &Intake,
    ) -> Result<()> {
        let mut stored = position.clone();
        while let Some((sequence, event)) = backlog.recv().await {
            // An event that does nothing can as well be replayed, so it waits for the next heartbeat to be stored.
            let is_worth_storing = match event {
                Event::Ready(Ready { session_id: session, resume_gateway_url: url }) => {
                    *position = Some(Position { session, url: Some(url), sequence: 0, intents });
                    true
                }
                Event::Message(created) => match self.read_message(*created, &bot.id).await? {
                    Some(message) => intake.message(message).await.map(|()| true)?,
                    None => false,
                },
                Event::Interaction(interaction, answer) => {
                    let _ = interaction.hand_to(intake).await?.map(|line| answer.send(line));
                    true
                }
                Event::Heartbeat => true,
                Event::Other => false,
            };
            if let Some((position, sequence)) = position.as_mut().zip(sequence) {
                position.sequence = sequence;
            }
            if is_worth_storing && stored != *position {
                intake.set_position(position).await?;
                stored.clone_from(position);
            }
        }
        Ok(())
    }
}

impl Frame<'_> {
    fn data<T: DeserializeOwned>(&self) -> Option<T> {
        parse(self.d?.get())
    }
}

/// The log gets no quote from the event, which can hold a token.
fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    let what = std::any::type_name::<T>();
    serde_json::from_str(json)
        .inspect_err(|_| tracing::warn!(what, "an event from Discord cannot be read, and is skipped"))
        .ok()
}

/// Runs them side by side, until all are done and no more can come.
async fn run_chores(mut undone: mpsc::UnboundedReceiver<BoxFuture<'_, ()>>) {
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(chore) = undone.recv() => running.push(chore),
            Some(()) = running.next() => {}
            else => return,
        }
    }
}

/// `None` for a code that means only that the connection is gone.
fn closed(code: u16) -> Option<End> {
    Some(match CloseCode::try_from(code).ok()? {
        CloseCode::AuthenticationFailed => End::Fatal(BAD_TOKEN.to_owned()),
        CloseCode::DisallowedIntents => {
            End::Fatal(format!("Discord does not let the bot read messages: {SWITCH_ON_CONTENT}"))
        }
        CloseCode::ShardingRequired => End::Fatal(
            "the bot is in more servers than one connection to Discord can serve: keep it under 2,500"
                .to_owned(),
        ),
        CloseCode::InvalidSequence | CloseCode::SessionTimedOut => End::SessionRefused,
        reason if reason.can_reconnect() => End::Lost(format!("Discord closed the connection: {reason}")),
        reason => End::Fatal(format!("Discord refused the connection ({code}, {reason}): upgrade Gangway")),
    })
}
