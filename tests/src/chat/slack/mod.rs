//! A fake Slack: the Web API, Socket Mode and the file servers. The app has the scopes of the documented manifest.

mod messages;
mod socket;
mod web;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::{Board, Fake, Person, Posted, Say, Spot};
use crate::bridge::Setup;
use crate::site::Site;

pub const BOT_TOKEN: &str = "xoxb-1-secret-of-the-bot";
pub const APP_TOKEN: &str = "xapp-1-secret-of-the-app";
/// How the ticket in each socket's URL starts.
pub const TICKET: &str = "secret-ticket";
pub const WORKSPACE: &str = "T0001";
/// A person from another organisation, with which the channel is shared.
pub const OUTSIDER: Person = 9;

const BOT: &str = "U0B07";
const CHANNEL: &str = "C0001";

pub struct Slack {
    server: Server,
    site: Site,
}

/// Cheap to clone.
#[derive(Clone, Default)]
struct Server {
    board: Board,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    address: String,
    serial: u32,
    scopes: Vec<String>,
    link: socket::Link,
    /// The newest message of a person.
    newest: Value,
    /// Of the people's messages, by `ts`.
    spots: HashMap<String, Spot>,
    /// The `ts` of each message that has the bot's reaction.
    reactions: HashSet<String>,
    /// Names and contents, by id.
    files: HashMap<String, (String, Vec<u8>)>,
    calls: Vec<String>,
    troubles: Vec<(&'static str, Trouble)>,
}

/// What can go wrong with one request.
#[derive(Clone, Copy)]
pub enum Trouble {
    /// `ok: false`, with this code.
    Error(&'static str),
    BadGateway,
    Hang,
    SignInPage,
}

/// The bot's scopes in the manifest of `docs/slack.md`.
pub fn documented_scopes() -> Vec<String> {
    let (_, rest) = include_str!("../../../../docs/slack.md").split_once("```json").unwrap();
    let manifest: Value = serde_json::from_str(rest.split_once("```").unwrap().0).unwrap();
    serde_json::from_value(manifest["oauth_config"]["scopes"]["bot"].clone()).unwrap()
}

impl Slack {
    pub fn revoke_scopes(&self) {
        self.server.state().scopes.clear();
    }

    /// Plans trouble for the next call of a method, or the next `upload` or `download`.
    pub fn plan(&self, method: &'static str, trouble: Trouble) {
        self.server.state().troubles.push((method, trouble));
    }

    pub fn calls(&self, method: &str) -> usize {
        self.server.state().calls.iter().filter(|called| *called == method).count()
    }

    /// Whether every envelope is acknowledged and every reaction taken back.
    pub fn is_settled(&self) -> bool {
        let state = self.server.state();
        state.link.is_acknowledged() && state.reactions.is_empty()
    }

    /// Delivers an envelope of any type, with this JSON as its payload.
    pub fn deliver(&self, kind: &'static str, payload: &str) {
        self.server.state().link.queue(kind, payload);
    }

    pub fn disconnect(&self, reason: &'static str) {
        self.server.state().link.farewell = Some(reason);
    }

    /// `/gangway` and this text.
    pub fn command(&self, person: Person, spot: &Spot, text: &str) {
        let trigger = format!("13345224609.738474920.{:032x}", self.server.state().next());
        let payload = json!({
            "command": "/gangway", "text": text, "team_id": WORKSPACE, "user_id": Self::id(person),
            "channel_id": address(spot).0, "trigger_id": trigger,
        });
        self.deliver("slash_commands", &payload.to_string());
    }
}

impl Fake for Slack {
    const NAME: &str = "slack";

    async fn start() -> Self {
        let server = Server::default();
        let router = Router::new()
            .route("/api/{method}", post(web::call))
            .route("/upload/{file}", post(web::upload))
            .route("/files-pri/{file}", get(web::download))
            .route("/link", get(socket::open));
        let site = Site::serve(router.with_state(server.clone())).await;
        *server.state() =
            State { address: site.address.to_string(), scopes: documented_scopes(), ..State::default() };
        Self { server, site }
    }

    fn board(&self) -> &Board {
        &self.server.board
    }

    fn connect(&self, setup: Setup) -> Setup {
        let base_url = format!("http://{}/api", self.site.address);
        setup
            .env("SLACK_BOT_TOKEN", BOT_TOKEN)
            .env("SLACK_APP_TOKEN", APP_TOKEN)
            .env("SLACK_BASE_URL", &base_url)
    }

    fn id(person: Person) -> String {
        format!("U{person:04}")
    }

    fn channel_id() -> String {
        CHANNEL.to_owned()
    }

    fn say(&self, Say { from, spot, text, mentions_bot, file, is_from_bot, .. }: Say) {
        let mut state = self.server.state();
        let text =
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace("@here", "<!here>");
        let text = if mentions_bot { format!("<@{BOT}> {text}") } else { text };
        let ts = state.next_ts();
        let mut event = message_event(&Self::id(from), &spot, &ts, &text);
        if let Some(file) = file {
            let id = format!("F{:04}", state.next());
            (event["subtype"], event["files"]) = ("file_share".into(), json!([{"id": id, "name": file.0}]));
            state.files.insert(id, file);
        } else if event["channel"] == CHANNEL {
            event["user_team"] = workspace_of(from).into();
        }
        if is_from_bot {
            event["bot_id"] = "B0002".into();
        }
        state.spots.insert(ts.clone(), if spot == Spot::Channel { Spot::Thread(ts) } else { spot });
        state.newest = event;
        state.publish_newest();
    }

    fn repeat(&self) {
        self.server.state().publish_newest();
    }

    fn touch(&self) {
        let mut state = self.server.state();
        let newest = state.newest.clone();
        state.publish_change(newest);
    }

    fn press(&self, person: Person, message: &Posted, label: &str) {
        let (_, action) = message.buttons.iter().find(|(shown, _)| shown == label).unwrap();
        let payload = json!({
            "type": "block_actions",
            "user": {"id": Self::id(person), "team_id": workspace_of(person)},
            "channel": {"id": address(&message.spot).0},
            "message": message_event(BOT, &message.spot, &message.id, &message.markup),
            "actions": [{"type": "button", "action_id": action, "text": {"type": "plain_text", "text": label}}],
        });
        self.deliver("interactive", &payload.to_string());
    }

    fn drop_connection(&self) {
        self.server.state().link.drop_connection();
    }

    fn go_deaf(&self) {
        self.server.state().link.go_deaf();
    }
}

impl Server {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn next(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    fn next_ts(&mut self) -> String {
        format!("1700000000.{:06}", self.next())
    }

    /// A mention comes twice, as it does for an app that also subscribes to `app_mention`.
    fn publish_newest(&mut self) {
        let mut event = self.newest.clone();
        self.publish(event.clone());
        if event["text"].as_str().unwrap().contains(BOT) && event["channel"] == CHANNEL {
            event["type"] = "app_mention".into();
            event.as_object_mut().unwrap().retain(|name, _| name != "channel_type" && name != "subtype");
            self.publish(event);
        }
    }

    fn publish_change(&mut self, message: Value) {
        let ts = self.next_ts();
        self.publish(json!({
            "type": "message", "subtype": "message_changed", "hidden": true, "channel": message["channel"],
            "ts": ts, "event_ts": ts, "message": message, "previous_message": message,
        }));
    }

    fn publish(&mut self, event: Value) {
        let payload = json!({
            "type": "event_callback", "team_id": WORKSPACE, "api_app_id": "A0001", "event_time": 1_700_000_000,
            "event_id": format!("Ev{:06}", self.next()), "is_ext_shared_channel": event["channel"] == CHANNEL,
            "event": event,
        });
        self.link.queue("events_api", &payload.to_string());
    }
}

fn message_event(user: &str, spot: &Spot, ts: &str, text: &str) -> Value {
    let (channel, thread) = address(spot);
    let mut event = json!({
        "type": "message", "user": user, "team": WORKSPACE, "text": text, "ts": ts, "event_ts": ts,
        "channel": channel, "channel_type": if channel == CHANNEL { "channel" } else { "im" },
    });
    if let Some(thread) = thread {
        event["thread_ts"] = thread.into();
    }
    if user == BOT {
        event["bot_id"] = "B0001".into();
    }
    event
}

/// The channel and the thread.
fn address(spot: &Spot) -> (String, Option<&str>) {
    match spot {
        Spot::Direct(person) => (format!("D{person:04}"), None),
        Spot::Channel => (CHANNEL.to_owned(), None),
        Spot::Thread(thread) => (CHANNEL.to_owned(), Some(thread)),
    }
}

/// Whose id or direct chat this is.
fn person_of(id: &str) -> Option<Person> {
    id.strip_prefix(['U', 'D'])?.parse().ok()
}

fn workspace_of(person: Person) -> &'static str {
    if person == OUTSIDER { "T0002" } else { WORKSPACE }
}
