//! The gateway: its handshake, heartbeats, and sessions that replay what the bot has missed.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::extract::{Query, State, WebSocketUpgrade};
use axum::http::Uri;
use axum::response::Response;
use serde_json::{Value, json};

use super::{Server, TOKEN, World, objects};
use crate::chat::Board;

const HEARTBEAT_MILLISECONDS: u32 = 1_000;

const GUILD_MESSAGES: u64 = 1 << 9;
const DIRECT_MESSAGES: u64 = 1 << 12;
const MESSAGE_CONTENT: u64 = 1 << 15;

pub struct Session {
    id: String,
    intents: u64,
    /// The first has the sequence number 1.
    events: Vec<Value>,
}

/// What becomes of the connection that has the session.
#[derive(Clone, Default, PartialEq)]
pub enum Link {
    #[default]
    None,
    /// With the connection's id.
    Open(String),
    Deaf,
    Moving,
    Closing(u16),
}

struct Connection {
    id: String,
    is_at_resume_url: bool,
    /// How many events of the session it has had, once it has one.
    sent: Option<usize>,
    is_deaf: bool,
}

/// Frames to send, or else the end of the connection, with a close code or without a word.
type Step = Result<Vec<Value>, Option<u16>>;

pub async fn open(
    State(server): State<Arc<Server>>,
    Query(query): Query<HashMap<String, String>>,
    uri: Uri,
    upgrade: WebSocketUpgrade,
) -> Response {
    if json!(query) != json!({"v": "10", "encoding": "json"}) {
        server.board.violation(format!("the gateway does not speak {uri}"));
    }
    let id = server.world.lock().new_id();
    let connection =
        Connection { id, is_at_resume_url: uri.path() == "/resume/", sent: None, is_deaf: false };
    upgrade.on_upgrade(move |socket| connection.serve(socket, server))
}

impl Connection {
    async fn serve(mut self, mut socket: WebSocket, server: Arc<Server>) {
        let mut changed = server.changed.subscribe();
        let mut step = Ok(vec![frame(10, json!({"heartbeat_interval": HEARTBEAT_MILLISECONDS}))]);
        while let Ok(frames) = step {
            for frame in frames {
                // A broken socket shows at the next read.
                let _ = socket.send(Message::text(frame.to_string())).await;
            }
            step = tokio::select! {
                _ = changed.changed() => self.catch_up(&mut server.world.lock()),
                message = socket.recv() => self.receive(message.and_then(Result::ok), &server),
            };
        }
        server.change(|world| {
            if world.link == Link::Open(self.id) {
                world.link = Link::None;
            }
        });
        if let Err(Some(code)) = step {
            let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
            while let Some(Ok(_)) = socket.recv().await {}
        }
    }

    fn receive(&mut self, message: Option<Message>, server: &Server) -> Step {
        match message.ok_or(None)? {
            _ if self.is_deaf => Ok(Vec::new()),
            Message::Text(json) => {
                let frame = serde_json::from_str(&json).unwrap_or_default();
                server.change(|world| self.answer(&frame, world, &server.board))
            }
            Message::Close(Some(CloseFrame { code: 1000 | 1001, .. })) => {
                server.world.lock().session = None;
                Err(None)
            }
            _ => Ok(Vec::new()),
        }
    }

    fn answer(&mut self, request: &Value, world: &mut World, board: &Board) -> Step {
        let data = &request["d"];
        let token = data["token"].as_str().unwrap_or_default().trim_start_matches("Bot ");
        match request["op"].as_u64() {
            Some(1) => return Ok(vec![frame(11, Value::Null)]),
            Some(2 | 6) if token != TOKEN => return Err(Some(4004)),
            Some(2) if self.sent.is_none() && data["properties"]["os"].is_string() => {
                let intents = data["intents"].as_u64().ok_or(Some(4013))?;
                if intents & MESSAGE_CONTENT != 0 && !world.settings.has_content_intent {
                    board.violation("the bot asked for an intent that is switched off");
                    return Err(Some(4014));
                }
                world.start_session(intents);
                self.sent = Some(0);
            }
            Some(6) if self.sent.is_none() => {
                let Some(session) = world.session.as_ref().filter(|session| data["session_id"] == session.id)
                else {
                    return Ok(vec![frame(9, false.into())]);
                };
                let sequence = data["seq"].as_u64().map(|sequence| sequence as usize);
                self.sent = sequence.filter(|sequence| *sequence <= session.events.len());
                if self.sent.is_none() || !self.is_at_resume_url {
                    board
                        .violation(format!("a resume from {sequence:?}, which is ahead or at the wrong URL"));
                    return Err(Some(4007));
                }
                world.dispatch("RESUMED", json!({}));
            }
            _ => {
                board.violation(format!("the gateway did not expect {request}"));
                return Err(Some(4001));
            }
        }
        world.link = Link::Open(self.id.clone());
        board.connected();
        Ok(Vec::new())
    }

    fn catch_up(&mut self, world: &mut World) -> Step {
        let Some(sent) = self.sent.as_mut().filter(|_| !self.is_deaf) else { return Ok(Vec::new()) };
        match (&world.link, &world.session) {
            (Link::Open(id), Some(Session { events, .. })) if *id == self.id => {
                Ok(events[std::mem::replace(sent, events.len())..].to_vec())
            }
            (Link::Deaf | Link::Moving, _) => {
                self.is_deaf = true;
                Ok((world.link == Link::Moving).then(|| frame(7, Value::Null)).into_iter().collect())
            }
            (Link::Closing(code), _) => Err(Some(*code)),
            _ => Err(None),
        }
    }
}

impl World {
    /// Without a session, the event is lost.
    pub(super) fn dispatch(&mut self, name: &str, data: Value) {
        if let Some(Session { events, .. }) = &mut self.session {
            events.push(json!({"t": name, "s": events.len() + 1, "op": 0, "d": data}));
        }
    }

    /// Tells the bot as much of a new message as its intents let it know.
    pub(super) fn publish(&mut self, mut message: Value) {
        self.messages.insert(message["id"].as_str().unwrap().to_owned(), message.clone());
        let intents = self.session.as_ref().map_or(0, |session| session.intents);
        let is_direct = message["guild_id"].is_null();
        let people = message["mentions"].as_array().unwrap().iter().chain([&message["author"]]);
        let is_about_bot = people.map(|user| &user["id"]).any(|id| id == objects::BOT);
        if intents & MESSAGE_CONTENT == 0 && !is_direct && !is_about_bot {
            (message["content"], message["attachments"]) = ("".into(), json!([]));
        }
        if intents & if is_direct { DIRECT_MESSAGES } else { GUILD_MESSAGES } != 0 {
            self.dispatch("MESSAGE_CREATE", message);
        }
    }

    fn start_session(&mut self, intents: u64) {
        let id = self.new_id();
        let ready = json!({
            "v": 10, "user": objects::bot(), "guilds": [{"id": objects::SERVER, "unavailable": true}],
            "session_id": id, "resume_gateway_url": format!("ws://{}/resume", self.address),
            "application": {"id": objects::APPLICATION, "flags": 0},
        });
        self.session = Some(Session { id, intents, events: Vec::new() });
        self.dispatch("READY", ready);
        self.dispatch(
            "GUILD_CREATE",
            json!({"id": objects::SERVER, "name": "A server", "roles": objects::roles()}),
        );
    }
}

fn frame(op: u8, data: Value) -> Value {
    json!({"t": null, "s": null, "op": op, "d": data})
}
