//! The chat bots, against fake platforms and real sandboxes. Every platform passes the same suite.

/// Makes the shared tests for one fake.
macro_rules! suite {
    ($fake:ty) => {
        suite!($fake: people::two_people_work_at_once_each_on_their_own_computer);
        suite!($fake: people::a_shared_place_is_quoted_and_only_people_who_address_the_bot_wake_it);
        suite!($fake: delivery::a_long_answer_arrives_whole_and_once_despite_faults);
        suite!($fake: delivery::neither_a_crash_nor_a_lost_connection_loses_or_repeats_anything);
        suite!($fake: delivery::of_several_bridges_one_connects_and_another_takes_over);
        suite!($fake: unprompted::a_jobs_answer_reaches_its_chat_once_and_a_skill_is_a_command);
    };
    ($fake:ty: $module:ident::$test:ident) => {
        #[tokio::test]
        async fn $test() {
            super::$module::$test::<$fake>().await;
        }
    };
}

mod delivery;
mod discord;
mod people;
mod shared_layer;
mod slack;
mod telegram;
mod unprompted;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::chat::Fake;
use gangway_tests::eventually;
use gangway_tests::provider::{Provider, Seen, Step};
use serde_json::Value;

const ADMIN: u32 = 3;

const STRANGER: u32 = 4;

/// A bridge whose bot lets in the people 1 and 2, and the admin.
struct Bot<F> {
    fake: F,
    provider: Provider,
    bridge: Bridge,
}

impl<F: Fake> Bot<F> {
    /// `agent` and `channel` are lines for those tables.
    async fn start(agent: &str, channel: &str) -> Self {
        Self::start_from(|setup| setup, agent, channel).await
    }

    async fn start_from(adjust: impl FnOnce(Setup) -> Setup, agent: &str, channel: &str) -> Self {
        let (fake, provider) = (F::start().await, Provider::start().await);
        provider.answer_with(obey);
        let table = format!("[channels.{}]\nadmins = ['{}']\n{channel}", F::NAME, F::id(ADMIN));
        let allow = (format!("{}_ALLOW", F::NAME.to_uppercase()), format!("{}, {}", F::id(1), F::id(2)));
        let setup =
            provider.setup().agent(agent).tables(&table).env(&allow.0, &allow.1).env("GANGWAY_LOG", "debug");
        let bridge = fake.connect(adjust(setup)).start().await;
        let bot = Self { fake, provider, bridge };
        eventually("the bot connects", async || bot.status().await["state"] == "connected").await;
        bot
    }

    async fn status(&self) -> Value {
        self.bridge.client.get("/v1/channels").await["data"][0].clone()
    }

    fn agent(&self, person: u32) -> gangway_tests::client::Agent {
        self.bridge.agent(&format!("{}:{}", F::NAME, F::id(person)))
    }

    /// The newest request of a turn whose message contains this.
    fn request_about(&self, part: &str) -> Seen {
        self.provider.seen().into_iter().rfind(|seen| order(seen).contains(part)).unwrap()
    }
}

/// The newest message, without what the bridge puts around it.
fn order(seen: &Seen) -> &str {
    let (_, message) = seen.user_texts.last().unwrap().split_once("\n\n").unwrap();
    message.rsplit_once("\n\n").map_or(message, |(text, _)| text)
}

/// A model that does as it is told: `run COMMAND`, `call TOOL JSON`, or else it says `You said` and the message.
fn obey(seen: &Seen) -> Step {
    let newest = seen.body["messages"].as_array().unwrap().last().unwrap();
    let has_result = newest["content"][0]["type"] == "tool_result";
    match order(seen).split_once(' ') {
        _ if has_result => Step::text(format!("Result: {}", seen.results.last().unwrap().content)),
        Some(("run", command)) => Step::shell(command),
        Some(("call", call)) => call.split_once(' ').map(|(tool, json)| Step::raw_call(tool, json)).unwrap(),
        _ => Step::text(format!("You said {}", order(seen))),
    }
}
