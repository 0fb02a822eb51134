//! Socket Mode: staying connected, and acknowledging each envelope once its content is safe.

use std::convert::Infallible;
use std::time::Duration;

use futures::stream::FuturesOrdered;
use futures::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use tracing::Instrument;

use super::api::Api;
use super::events::{self, Event};
use super::people::People;
use super::post;
use crate::http;
use crate::intake::Intake;
use crate::platform::{Failure, Result};

const PING_INTERVAL: Duration = Duration::from_secs(4);

/// With this many unanswered, the connection is taken for half open.
const MAX_PINGS: u32 = 3;

/// However often Slack asks for a new connection, it gets no more than one in this time.
const MIN_LIFE: Duration = Duration::from_secs(1);

/// Envelopes that wait for a name. Further ones wait in the socket.
const MAX_WAITING: usize = 256;

type Socket = WebSocketStream<Upgraded>;

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
    envelope_id: Option<String>,
    /// Read later, so that one that cannot be is still acknowledged.
    payload: Option<Box<RawValue>>,
    reason: Option<String>,
}

pub async fn listen(api: &Api, people: &People, bot: &str, intake: &Intake) -> Result<Infallible> {
    loop {
        let mut socket = connect(api).await?;
        let earliest = Instant::now() + MIN_LIFE;
        serve(&mut socket, api, people, bot, intake).await?;
        // So that Slack sends no more events here. The connection is done with, whatever comes of it.
        let _ = send(&mut socket, Frame::Close(None)).await;
        tokio::time::sleep_until(earliest).await;
    }
}

async fn connect(api: &Api) -> Result<Socket> {
    let url = api.socket_url().await?;
    let upgrading = async {
        // Through reqwest, for its roots of trust and its proxies. HTTP/2 has no upgrades.
        let client = reqwest::Client::builder().http1_only().timeout(http::REQUEST_PATIENCE).build()?;
        let response = client
            .get(url.expose_secret().replacen("ws", "http", 1))
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, generate_key())
            .send()
            .await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(response.upgrade().await?),
            status => Err(Failure::Unreachable(format!("the handshake was answered with {status}"))),
        }
    };
    // The next attempt has another ticket, so no failure here is final.
    Ok(WebSocketStream::from_raw_socket(upgrading.await.map_err(broken)?, Role::Client, None).await)
}

/// Succeeds when Slack asks for a new connection, as it does every few hours.
async fn serve(socket: &mut Socket, api: &Api, people: &People, bot: &str, intake: &Intake) -> Result<()> {
    // Names are looked up side by side, while messages keep their order.
    let mut waiting = FuturesOrdered::new();
    let mut pings = tokio::time::interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut unanswered, mut is_ending) = (0, false);
    while !(is_ending && waiting.is_empty()) {
        tokio::select! {
            Some((id, event)) = waiting.next() => {
                hand_over(event, api, intake).await?;
                send(socket, Frame::text(json!({"envelope_id": id}).to_string())).await?;
            }
            frame = socket.next(), if !is_ending && waiting.len() < MAX_WAITING => {
                let envelope = open(frame.unwrap_or(Ok(Frame::Close(None))).map_err(broken)?)?;
                unanswered = 0;
                intake.alive();
                match envelope {
                    Some(Envelope { kind, reason, .. }) if kind == "disconnect" => {
                        check_farewell(reason.as_deref())?;
                        is_ending = true;
                    }
                    Some(Envelope { kind, envelope_id: Some(id), payload, .. }) => {
                        waiting.push_back(async move { (id, read(&kind, payload, people, bot).await) });
                    }
                    _ => {}
                }
            }
            _ = pings.tick() => {
                if unanswered == MAX_PINGS {
                    return Err(broken("Slack has stopped answering pings"));
                }
                unanswered += 1;
                send(socket, Frame::Ping(Default::default())).await?;
            }
        }
    }
    Ok(())
}

fn open(frame: Frame) -> Result<Option<Envelope>> {
    match frame {
        Frame::Text(text) => Ok(parse(&text)),
        Frame::Close(_) => Err(broken("Slack closed it")),
        _ => Ok(None),
    }
}

async fn read(kind: &str, payload: Option<Box<RawValue>>, people: &People, bot: &str) -> Option<Event> {
    events::read(kind, &parse::<Value>(payload?.get())?, people, bot).await
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    // The error's own text can quote what was sent.
    let note = |error: &serde_json::Error| tracing::warn!(kind = ?error.classify(), "cannot read an event");
    serde_json::from_str(json).inspect_err(note).ok()
}

/// Fails unless the reason for a `disconnect` is routine.
fn check_farewell(reason: Option<&str>) -> Result<()> {
    match reason {
        Some("warning" | "refresh_requested") => Ok(()),
        Some("link_disabled") => Err(Failure::Refused(
            "Socket Mode was switched off: switch it on in the app's settings, and restart the bridge"
                .to_owned(),
        )),
        Some("too_many_websockets") => {
            Err(broken("the app has too many; stop the other programs that use SLACK_APP_TOKEN"))
        }
        other => Err(broken(format!("Slack ended it ({})", other.unwrap_or("no reason")))),
    }
}

async fn hand_over(event: Option<Event>, api: &Api, intake: &Intake) -> Result<()> {
    match event {
        Some(Event::Message(message)) => intake.message(message).await?,
        Some(Event::Press(press, place)) => {
            let (api, person) = (api.clone(), press.from.id.clone());
            let Some(line) = intake.press(press).await else { return Ok(()) };
            let whispering = async move {
                if let Err(failure) = post::whisper(&api, &place, &person, &line).await {
                    tracing::warn!(%failure, "cannot answer a press");
                }
            };
            tokio::spawn(whispering.in_current_span());
        }
        None => {}
    }
    Ok(())
}

async fn send(socket: &mut Socket, frame: Frame) -> Result<()> {
    let sending = tokio::time::timeout(PING_INTERVAL * MAX_PINGS, socket.send(frame));
    sending.await.map_err(broken)?.map_err(broken)
}

fn broken(why: impl std::fmt::Display) -> Failure {
    Failure::Unreachable(format!("no Socket Mode connection: {why}"))
}
