//! A fake of Telegram's Bot API. Its one group is a forum.

mod rules;
mod server;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Board, Fake, Person, Posted, Say, Spot};
use crate::bridge::Setup;
use crate::site::Site;

pub const TOKEN: &str = "900:the-token-of-the-fake-telegram";

const BOT: i64 = 900;

const USERNAME: &str = "gangway_test_bot";

const GROUP: i64 = -1_001_234_567_890;

/// A person's id is this and their number.
const PEOPLE: i64 = 1_000;

pub struct Telegram {
    site: Site,
    world: Arc<World>,
}

struct World {
    board: Board,
    spec: Option<Value>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For updates, messages, files and presses alike.
    last_id: i64,
    /// Those that no offset has confirmed.
    updates: Vec<Value>,
    newest_message: Value,
    files: HashMap<String, Vec<u8>>,
    presses: HashMap<String, Person>,
    requests: Vec<(String, Value)>,
    /// Methods, with what their next call is answered.
    refusals: Vec<(String, Value)>,
    /// When each chat got a message or an edit.
    sends: Vec<(i64, Instant)>,
    has_webhook: bool,
    is_connected: bool,
    /// What happens to the poll that is open, or else to the next.
    mishap: Option<Mishap>,
    conflicts: u32,
}

enum Mishap {
    Drop,
    Hang,
}

impl Fake for Telegram {
    const NAME: &str = "telegram";

    async fn start() -> Self {
        let (board, state) = Default::default();
        let world = Arc::new(World { board, spec: super::spec("telegram.botapi.json.gz"), state });
        Self { site: Site::serve(server::router(world.clone())).await, world }
    }

    fn board(&self) -> &Board {
        &self.world.board
    }

    fn connect(&self, setup: Setup) -> Setup {
        setup
            .env("TELEGRAM_BOT_TOKEN", TOKEN)
            .env("TELEGRAM_BASE_URL", &format!("http://{}", self.site.address))
    }

    fn id(person: Person) -> String {
        user(person)["id"].to_string()
    }

    fn channel_id() -> String {
        GROUP.to_string()
    }

    fn say(&self, say: Say) {
        let state = &mut *self.world.state.lock();
        let mut message = message_in(&say.spot, state.next_id(), user(say.from));
        message["from"]["is_bot"] = say.is_from_bot.into();
        if let Some(earlier) = say.follows {
            message["reply_to_message"] = own_message(&earlier);
        }
        let mut fields = ["text", "entities"];
        if let Some((name, bytes)) = say.file {
            let id = format!("file_{}", state.next_id());
            message["document"] =
                json!({"file_id": id, "file_unique_id": id, "file_name": name, "file_size": bytes.len()});
            state.files.insert(id, bytes);
            fields = ["caption", "caption_entities"];
        }
        let text = if say.mentions_bot { format!("@{USERNAME} {}", say.text) } else { say.text };
        (message[fields[1]], message[fields[0]]) = (entities(&text), text.into());
        state.newest_message = message.clone();
        state.queue("message", message);
    }

    fn repeat(&self) {
        let state = &mut *self.world.state.lock();
        state.queue("message", state.newest_message.clone());
    }

    /// Telegram's filter spares updates from before it was set, so a bot can get one that it did not ask for.
    fn touch(&self) {
        let state = &mut *self.world.state.lock();
        state.queue("edited_message", state.newest_message.clone());
    }

    fn press(&self, person: Person, message: &Posted, label: &str) {
        let (_, data) = message.buttons.iter().find(|(own, _)| own == label).expect("no such button");
        let state = &mut *self.world.state.lock();
        let id = state.next_id().to_string();
        state.presses.insert(id.clone(), person);
        let message = own_message(message);
        let query =
            json!({"id": id, "from": user(person), "message": message, "chat_instance": "1", "data": data});
        state.queue("callback_query", query);
    }

    fn drop_connection(&self) {
        self.world.state.lock().mishap = Some(Mishap::Drop);
    }

    /// As when a second program polls for a while.
    fn go_deaf(&self) {
        self.world.state.lock().conflicts = 3;
    }
}

impl Telegram {
    /// Queues an update whose one field is `kind`.
    pub fn deliver(&self, kind: &str, content: Value) {
        self.world.state.lock().queue(kind, content);
    }

    /// Answers the next call of a method with 400.
    pub fn refuse(&self, method: &str, description: &str, parameters: Value) {
        let mut refusal = server::refusal(400, description);
        refusal["parameters"] = parameters;
        self.world.state.lock().refusals.push((method.to_owned(), refusal));
    }

    /// The fields of each call of a method.
    pub fn requests(&self, method: &str) -> Vec<Value> {
        let requests = self.world.state.lock().requests.clone();
        requests.into_iter().filter(|(own, _)| own == method).map(|(_, fields)| fields).collect()
    }

    pub fn unconfirmed(&self) -> usize {
        self.world.state.lock().updates.len()
    }

    pub fn set_webhook(&self) {
        self.world.state.lock().has_webhook = true;
    }

    /// Never answers one poll.
    pub fn hang(&self) {
        self.world.state.lock().mishap = Some(Mishap::Hang);
    }
}

impl State {
    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn queue(&mut self, kind: &str, content: Value) {
        let update = json!({"update_id": self.next_id(), kind: content});
        self.updates.push(update);
    }
}

fn user(person: Person) -> Value {
    json!({"id": PEOPLE + i64::from(person), "is_bot": false, "first_name": "Person", "last_name": person.to_string()})
}

fn bot() -> Value {
    json!({"id": BOT, "is_bot": true, "first_name": "Gangway", "username": USERNAME})
}

fn message_in(spot: &Spot, id: i64, from: Value) -> Value {
    let chat = match spot {
        Spot::Direct(person) => json!({"id": user(*person)["id"], "type": "private"}),
        _ => json!({"id": GROUP, "type": "supergroup", "title": "Group", "is_forum": true}),
    };
    let mut message = json!({"message_id": id, "date": 1_800_000_000, "chat": chat, "from": from});
    if let Spot::Thread(topic) = spot {
        let topic: i64 = topic.parse().unwrap();
        let mut opening = message_in(&Spot::Channel, topic, bot());
        opening["forum_topic_created"] = json!({"name": "Topic", "icon_color": 7_322_096});
        (message["message_thread_id"], message["is_topic_message"]) = (topic.into(), true.into());
        message["reply_to_message"] = opening;
    }
    message
}

fn own_message(posted: &Posted) -> Value {
    let mut message = message_in(&posted.spot, posted.id.parse().unwrap(), bot());
    message["text"] = posted.text.as_str().into();
    message
}

fn entities(text: &str) -> Value {
    let (mut entities, mut offset) = (Vec::new(), 0);
    for word in text.split(' ') {
        let length = word.encode_utf16().count();
        let kind = match (word.rfind('@'), word.rfind('/')) {
            (Some(0), _) => Some("mention"),
            (_, Some(0)) => Some("bot_command"),
            _ => None,
        };
        entities.extend(kind.map(|kind| json!({"type": kind, "offset": offset, "length": length})));
        offset += length + 1;
    }
    entities.into()
}
