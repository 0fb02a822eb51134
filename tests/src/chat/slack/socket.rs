//! Socket Mode: tickets that work once, and envelopes that come again until they are acknowledged.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Server;

const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(3);

const PING_INTERVAL: Duration = Duration::from_secs(1);

/// Connections are numbered from 1, and only the newest gets envelopes.
#[derive(Default)]
pub struct Link {
    pub tickets: HashSet<String>,
    /// The reason for a `disconnect` that is to be sent.
    pub farewell: Option<&'static str>,
    envelopes: Vec<Envelope>,
    newest: usize,
    dropped: usize,
    deaf: usize,
}

struct Envelope {
    kind: &'static str,
    payload: String,
    attempts: u32,
    /// On which connection, and when.
    sent: Option<(usize, Instant)>,
    is_acknowledged: bool,
}

impl Link {
    pub fn queue(&mut self, kind: &'static str, payload: &str) {
        let payload = payload.to_owned();
        self.envelopes.push(Envelope { kind, payload, attempts: 0, sent: None, is_acknowledged: false });
    }

    pub fn is_acknowledged(&self) -> bool {
        self.envelopes.iter().all(|envelope| envelope.is_acknowledged)
    }

    pub fn drop_connection(&mut self) {
        self.dropped = self.newest;
    }

    pub fn go_deaf(&mut self) {
        self.deaf = self.newest;
    }

    /// What this connection is to send now.
    fn due(&mut self, connection: usize) -> Vec<String> {
        if connection != self.newest || connection <= self.deaf.max(self.dropped) {
            return Vec::new();
        }
        let mut frames = Vec::new();
        for (index, envelope) in self.envelopes.iter_mut().enumerate() {
            let Envelope { kind, payload, attempts, sent, is_acknowledged } = envelope;
            // Only events are tried again.
            let is_due = sent.is_none_or(|(on, at)| {
                *kind == "events_api" && (on != connection || at.elapsed() > ACKNOWLEDGEMENT_PATIENCE)
            });
            if is_due && !*is_acknowledged {
                // By hand, since a test's payload need not be JSON that can be read.
                frames.push(format!(
                    r#"{{"envelope_id":"{index}","type":"{kind}","payload":{payload},"accepts_response_payload":false,"retry_attempt":{attempts}}}"#
                ));
                (*attempts, *sent) = (*attempts + 1, Some((connection, Instant::now())));
            }
        }
        frames.extend(
            self.farewell.take().map(|reason| json!({"type": "disconnect", "reason": reason}).to_string()),
        );
        frames
    }

    fn acknowledge(&mut self, frame: &str) -> Option<()> {
        let index: usize =
            serde_json::from_str::<Value>(frame).ok()?["envelope_id"].as_str()?.parse().ok()?;
        self.envelopes.get_mut(index)?.is_acknowledged = true;
        Some(())
    }
}

pub async fn open(
    State(server): State<Server>,
    Query(query): Query<HashMap<String, String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    if !server.state().link.tickets.remove(&query["ticket"]) {
        server.board.violation("a ticket was used twice");
        return StatusCode::UNAUTHORIZED.into_response();
    }
    upgrade.on_upgrade(async |socket| drop(serve(server, socket).await))
}

async fn serve(server: Server, mut socket: WebSocket) -> Result<(), axum::Error> {
    let connection = {
        let link = &mut server.state().link;
        link.newest += 1;
        link.newest
    };
    server.board.connected();
    let hello = json!({"type": "hello", "num_connections": 1, "connection_info": {"app_id": "A0001"}});
    socket.send(Message::text(hello.to_string())).await?;
    let mut pings = tokio::time::interval(PING_INTERVAL);
    while connection > server.state().link.dropped {
        if connection <= server.state().link.deaf {
            std::future::pending::<()>().await;
        }
        let frames = server.state().link.due(connection);
        for frame in frames {
            socket.send(Message::text(frame)).await?;
        }
        tokio::select! {
            frame = socket.recv() => match frame.transpose()? {
                Some(Message::Text(text)) => {
                    let known = server.state().link.acknowledge(&text);
                    known.unwrap_or_else(|| server.board.violation(format!("not an acknowledgement: {text}")));
                }
                Some(Message::Close(_)) | None => break,
                Some(_) => {}
            },
            _ = pings.tick() => socket.send(Message::Ping(Default::default())).await?,
            () = tokio::time::sleep(Duration::from_millis(20)) => {}
        }
    }
    Ok(())
}
