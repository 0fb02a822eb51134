//! A fake Discord with one server, one text channel and the threads in it.

mod gateway;
mod messages;
mod objects;
mod rest;
mod schema;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::gateway::{Link, Session};
pub use self::objects::{BOT_ROLE, OTHER_ROLE, OWNER};
use super::{Board, Fake, Person, Posted, Say, Spot};
use crate::bridge::Setup;
use crate::site::Site;

pub const TOKEN: &str = "the-bot.of-the.discord-tests";

/// What the token of every interaction starts with.
pub const INTERACTION_TOKEN: &str = "token-of-interaction-";

pub struct Discord {
    server: Arc<Server>,
    _site: Site,
}

/// What an operator sets in Discord.
pub struct Settings {
    pub has_content_intent: bool,
    pub is_in_server: bool,
    pub may_start_threads: bool,
    pub may_read_history: bool,
    /// The team that owns the application, and whether each member has accepted.
    pub team: Option<Vec<(Person, bool)>>,
}

struct Server {
    board: Board,
    world: Mutex<World>,
    /// Wakes the connection.
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct World {
    address: String,
    settings: Settings,
    last_id: u64,
    session: Option<Session>,
    link: Link,
    /// Everyone's, by id.
    messages: HashMap<String, Value>,
    /// The last that a person wrote.
    newest: Value,
    /// Messages' ids, by their nonce.
    nonces: HashMap<String, String>,
    threads: Vec<String>,
    files: HashMap<String, Vec<u8>>,
    commands: Vec<Value>,
    /// Those that can still be answered, by token.
    interactions: HashMap<String, Interaction>,
}

struct Interaction {
    person: Person,
    is_press: bool,
    is_deferred: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            has_content_intent: true,
            is_in_server: true,
            may_start_threads: true,
            may_read_history: true,
            team: None,
        }
    }
}

impl Fake for Discord {
    const NAME: &str = "discord";

    const HAS_NONCES: bool = true;

    async fn start() -> Self {
        tokio::task::spawn_blocking(schema::load).await.unwrap();
        let (board, world, changed) = Default::default();
        let server = Arc::new(Server { board, world, changed });
        let router = Router::new()
            .route("/gateway/", get(gateway::open))
            .route("/resume/", get(gateway::open))
            .route("/attachments/{id}", get(rest::attachment))
            .fallback(rest::answer)
            .layer(DefaultBodyLimit::max(25 << 20));
        let site = Site::serve(router.with_state(server.clone())).await;
        server.world.lock().address = site.address.to_string();
        Self { server, _site: site }
    }

    fn board(&self) -> &Board {
        &self.server.board
    }

    fn connect(&self, setup: Setup) -> Setup {
        let base_url = format!("http://{}", self.server.world.lock().address);
        setup.env("DISCORD_BOT_TOKEN", TOKEN).env("DISCORD_BASE_URL", &base_url)
    }

    fn id(person: Person) -> String {
        objects::person_id(person)
    }

    fn channel_id() -> String {
        objects::channel_id(&Spot::Channel)
    }

    fn say(&self, say: Say) {
        self.server.change(|world| {
            let id = world.new_id();
            let mention = if say.mentions_bot { format!("<@{}> ", objects::BOT) } else { String::new() };
            let mut author = objects::person(say.from);
            author["bot"] = say.is_from_bot.into();
            let mut message = objects::message(&id, &say.spot, author, &(mention + &say.text));
            if let Some(earlier) = say.follows.filter(|earlier| !matches!(earlier.spot, Spot::Thread(_))) {
                objects::make_reply(&mut message, &world.messages[&earlier.id]);
            }
            if let Some((name, bytes)) = say.file {
                let url = format!("http://{}/attachments/{id}?hm=signature", world.address);
                message["attachments"] =
                    json!([{"id": id, "filename": name, "size": bytes.len(), "url": url, "proxy_url": url}]);
                world.files.insert(id, bytes);
            }
            world.newest = message.clone();
            world.publish(message);
        });
    }

    fn repeat(&self) {
        self.server.change(|world| world.publish(world.newest.clone()));
    }

    fn touch(&self) {
        self.server.change(|world| world.dispatch("MESSAGE_UPDATE", world.newest.clone()));
    }

    fn press(&self, person: Person, message: &Posted, label: &str) {
        let (_, data) = message.buttons.iter().find(|(shown, _)| shown == label).unwrap();
        self.interact(person, &message.spot, 3, json!({"component_type": 2, "custom_id": data}));
    }

    fn drop_connection(&self) {
        self.server.change(|world| world.link = Link::None);
    }

    fn go_deaf(&self) {
        self.server.change(|world| world.link = Link::Deaf);
    }
}

impl Discord {
    pub fn set(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.server.world.lock().settings);
    }

    /// Gives a slash command, once the bot has registered it.
    pub async fn command(&self, person: Person, spot: &Spot, name: &str, argument: Option<&str>) {
        let find = || self.server.world.lock().commands.iter().find(|one| one["name"] == name).cloned();
        crate::eventually("the command is registered", async || find().is_some()).await;
        let mut data = json!({"id": "1", "type": 1, "name": name});
        if let Some(value) = argument {
            let option = &find().unwrap()["options"][0];
            data["options"] = json!([{"type": 3, "name": option["name"].as_str().unwrap(), "value": value}]);
        }
        self.interact(person, spot, 2, data);
    }

    /// Sends any event.
    pub fn dispatch(&self, name: &str, data: Value) {
        self.server.change(|world| world.dispatch(name, data));
    }

    /// Closes the connection with this code.
    pub fn close(&self, code: u16) {
        self.server.change(|world| world.link = Link::Closing(code));
    }

    /// Asks the bot to connect again.
    pub fn move_connection(&self) {
        self.server.change(|world| world.link = Link::Moving);
    }

    /// As when the bot has been away for long.
    pub fn forget_session(&self) {
        self.server.change(|world| (world.session, world.link) = (None, Link::None));
    }

    fn interact(&self, person: Person, spot: &Spot, kind: u8, data: Value) {
        self.server.change(|world| {
            let id = world.new_id();
            let token = format!("{INTERACTION_TOKEN}{id}");
            // One that has to wait for a resume is past its three seconds by then.
            if let Link::Open(_) = world.link {
                world
                    .interactions
                    .insert(token.clone(), Interaction { person, is_press: kind == 3, is_deferred: false });
            }
            world.dispatch("INTERACTION_CREATE", objects::interaction(&id, &token, person, spot, kind, data));
        });
    }
}

impl Server {
    fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let outcome = change(&mut self.world.lock());
        self.changed.send_replace(());
        outcome
    }
}

impl World {
    fn new_id(&mut self) -> String {
        self.last_id += 1;
        (objects::FIRST_FREE_ID + self.last_id).to_string()
    }
}
