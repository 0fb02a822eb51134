//! What is the same on every platform, tried on the one whose fake is simplest.

use gangway_tests::chat::telegram::Telegram;
use gangway_tests::chat::{Fake, Posted, Say, Spot};
use gangway_tests::provider::{MODELS, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::json;

use super::{ADMIN, STRANGER};

type Bot = super::Bot<Telegram>;

impl Bot {
    /// Says something, and waits for a new message that contains `part`.
    async fn hears(&self, say: Say, part: &str) -> Posted {
        let (board, before) = (self.fake.board(), self.fake.board().posts());
        self.fake.say(say);
        board
            .shows_one(part, |post| post.text.contains(part) && before.iter().all(|old| old.id != post.id))
            .await
    }

    async fn tell(&self, text: &str, part: &str) -> Posted {
        self.hears(Say::direct(1, text), part).await
    }
}

#[tokio::test]
async fn commands_change_the_conversation_and_the_model() {
    let bot = Bot::start("", "").await;
    bot.tell("/start", "/forget Forget your answers").await;
    bot.tell("/help", "I have a Linux computer").await;
    bot.tell("one", "You said one").await;
    assert_lacks!(bot.tell("/model nobody/nothing", "I cannot do that").await.text, "..");
    bot.tell(&format!("/model {}", MODELS[1]), MODELS[1]).await;
    let status = bot.tell("/status", "Doing: nothing").await.text;
    assert_has!(status, format!("Agent: telegram:{}\nModel: {}", Telegram::id(1), MODELS[1]));
    bot.tell("/model default", MODELS[0]).await;
    bot.tell("/stop", "Nothing of yours is running").await;
    bot.tell("/new", "This is a new conversation").await;
    bot.tell("two", "You said two").await;
    assert_eq!((bot.request_about("two").user_texts.len(), bot.provider.count()), (1, 2));
}

#[tokio::test]
async fn always_and_never_hold_until_forgotten_and_auto_approve_asks_nothing() {
    let bot = Bot::start("permissions = 'ask'", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    fake.press(1, &bot.tell("run echo one", "may I?").await, "Always");
    board.shows("Result: one").await;
    board.shows("Allowed by Person 1, and from now on echo *").await;
    bot.tell("run echo two", "Result: two").await;
    fake.press(1, &bot.tell("run touch a", "may I?").await, "Never");
    board.shows("the user denied this call").await;
    bot.tell("run touch b", "never to allow").await;

    bot.tell("/forget", "Answers forgotten: 2.").await;
    bot.tell("run echo three", "may I?").await;
    bot.tell("/auto", "Auto-approve is off").await;
    bot.tell("/status", "waiting for an answer").await;
    bot.tell("/auto on", "Auto-approve is on").await;
    board.shows("Result: three").await;
    bot.tell("/status", "ask, with auto-approve on").await;
    bot.tell("/auto off", "Auto-approve is off").await;
}

#[tokio::test]
async fn a_wait_ends_by_a_message_or_by_a_button_from_before_a_crash() {
    let mut bot = Bot::start("permissions = 'ask'", "").await;
    bot.tell(r#"call ask_user {"question": "Which colour?"}"#, "reply with your answer").await;
    bot.fake.say(Say::direct(1, "Green"));
    let board = &bot.fake.board().clone();
    board.shows("Answered by Person 1: Green").await;
    assert_has!(board.shows("The user answered").await.text, "Green");
    bot.tell("run touch a", "may I?").await;
    assert_has!(bot.tell("Not that", "denied this call, and said").await.text, "Not that");

    let asked = bot.tell("run echo later", "may I?").await;
    // Once this is answered, the buttons are on record as sent.
    bot.tell("/status", "waiting for an answer").await;
    bot.bridge.crash_and_restart().await;
    bot.fake.press(1, &asked, "Allow");
    board.shows("Result: later").await;
    assert_eq!(board.shows("Allowed by Person 1").await.id, asked.id);
    bot.fake.press(1, &asked, "Deny");
    eventually("a late press is refused", async || board.has_whispered(1, "no answer any more")).await;
    assert_eq!(["Allowed by", "Result:"].map(|part| board.count(part)), [1, 3]);
}

#[tokio::test]
async fn a_channel_can_share_one_agent() {
    let bot = Bot::start("", "agent_per = 'channel'").await;
    bot.hears(Say::mention(1, "one"), "You said one").await;
    bot.hears(Say::mention(2, "two"), "You said two").await;
    assert_eq!(bot.request_about("two").user_texts.len(), 2);
    bot.hears(Say::mention(2, "/auto on"), "only an admin").await;
    bot.hears(Say::mention(ADMIN, "/auto on"), "Auto-approve is on").await;
    bot.tell("alone", "You said alone").await;
    let agents = bot.bridge.client.get("/v1/agents").await;
    let ids: Vec<_> = agents["data"].as_array().unwrap().iter().map(|agent| agent["id"].clone()).collect();
    assert_eq!(ids, [Telegram::channel_id(), Telegram::id(1)].map(|id| format!("telegram:{id}")));
}

#[tokio::test]
async fn new_leaves_the_work_in_other_threads_and_stop_reaches_it() {
    let bot = Bot::start("permissions = 'ask'", "").await;
    let in_topic = |text| Say { spot: Spot::Thread("77".to_owned()), ..Say::mention(1, text) };
    bot.hears(in_topic("run true"), "may I?").await;
    bot.hears(Say::mention(1, "/new"), "This is a new conversation").await;
    bot.hears(in_topic("/status"), "waiting for an answer").await;
    bot.hears(Say::mention(1, "/stop"), "Stopped.").await;
}

#[tokio::test]
async fn a_stranger_is_told_once_in_each_chat() {
    let bot = Bot::start("", "").await;
    bot.hears(Say::direct(STRANGER, "hello"), "This bot is private").await;
    bot.hears(Say::mention(STRANGER, "hello"), &Telegram::channel_id()).await;
}

#[tokio::test]
async fn an_answer_that_a_limit_cut_short_says_so() {
    let bot = Bot::start("max_rounds = 1", "").await;
    bot.provider
        .answer_with(|seen| if seen.results.is_empty() { Step::shell("true") } else { Step::text("So far") });
    assert_has!(bot.tell("Go", "So far").await.text, "I hit a limit before I was done");
}

#[tokio::test]
async fn a_person_who_echoes_the_bot_runs_out_of_turns() {
    let bot = Bot::start("", "max_turns = 3").await;
    let mut echo = "hello".to_owned();
    for _ in 0..3 {
        echo = bot.tell(&echo, "You said").await.text;
    }
    echo = bot.tell(&echo, "max_turns").await.text;
    bot.fake.say(Say::direct(1, &echo));
    bot.tell("/status", "Doing: nothing").await;
    bot.hears(Say::direct(2, "me too"), "You said me too").await;
    assert_eq!(bot.provider.count(), 4);
}

#[tokio::test]
async fn notices_arrive_and_what_cannot_be_sent_has_a_stand_in() {
    let bot = Bot::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    fake.refuse("sendMessage", "Bad Request: can't parse entities: Unexpected end tag", json!({}));
    assert_eq!(bot.tell("**a** & `b`", "You said").await.markup, "You said a & b");

    let notice = bot.tell(r#"call notify_user {"text": "**Half** way"}"#, "Half way").await;
    assert_eq!((notice.markup.as_str(), notice.spot), ("<b>Half</b> way", Spot::Direct(1)));
    bot.agent(1).shell("truncate -s 51000000 big").await;
    let apology = bot.tell(r#"call send_file {"file_path": "big"}"#, "I could not send big").await.text;
    assert_has!(apology, "Telegram takes 50");
    assert_eq!((board.count("You said"), &bot.status().await["undelivered"]), (1, &json!([])));
}
