//! The shared suite on Telegram, and what is special to it.

use gangway_tests::bridge::Setup;
use gangway_tests::chat::telegram::{TOKEN, Telegram};
use gangway_tests::chat::{Fake, Say, Spot};
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::json;

use super::Bot;

suite!(Telegram);

#[tokio::test]
async fn topics_and_commands_in_a_group_that_may_move() {
    let bot = Bot::<Telegram>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    assert_eq!(fake.requests("setMyCommands")[0]["commands"][0]["command"], "new");
    let topic = Spot::Thread("77".to_owned());
    fake.deliver("message", json!({"message_id": "of a shape that nobody knows"}));
    fake.say(Say::in_channel(1, "/status@other_bot"));
    fake.say(Say::in_channel(1, "/roll"));
    fake.say(Say { spot: topic.clone(), ..Say::in_channel(1, "🙂 @Gangway_Test_Bot in a topic") });
    assert_eq!(board.shows("You said 🙂 in a topic").await.spot, topic);
    fake.say(Say { spot: topic.clone(), ..Say::in_channel(1, "to nobody") });

    let moved = json!({"migrate_to_chat_id": -1_009});
    fake.refuse("sendMessage", "Bad Request: group chat was upgraded to a supergroup chat", moved);
    fake.say(Say::in_channel(1, "/status@gangway_test_bot"));
    board.shows("Doing: nothing").await;
    let sends = fake.requests("sendMessage");
    assert!(sends[1]["reply_parameters"].is_object() && sends[2]["reply_parameters"].is_null());
    assert_eq!((&sends[2]["chat_id"], board.posts().len()), (&json!(-1_009), 2));
    eventually("all is confirmed", async || fake.unconfirmed() == 0).await;
    assert_eq!(bot.provider.count(), 1);
}

#[tokio::test]
async fn files_meet_telegrams_limits_and_keep_their_names_as_text() {
    let bot = Bot::<Telegram>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    fake.say(Say { file: Some(("big.bin".to_owned(), vec![0; 21_000_000])), ..Say::direct(1, "") });
    board.shows("Telegram gives bots no file over 20 MB").await;

    let name = "é\"; name=\"chat_id\r\n.png";
    bot.agent(1).upload(name, b"\x89PNG of an odd shape".as_slice()).await;
    fake.refuse("sendPhoto", "Bad Request: PHOTO_INVALID_DIMENSIONS", json!({}));
    fake.say(Say::direct(1, &format!("call send_file {}", json!({"file_path": name}))));
    let (name, bytes) = board.shows_one("the file", |post| post.file.is_some()).await.file.unwrap();
    assert!(name.starts_with("é_") && name.ends_with(".png") && bytes.ends_with(b"shape"), "{name}");
    assert_eq!(["sendPhoto", "sendDocument"].map(|method| fake.requests(method).len()), [1, 1]);
}

#[tokio::test]
async fn a_forwarded_message_is_quoted_and_commands_nothing() {
    let bot = Bot::<Telegram>::start("", "").await;
    let person: i64 = Telegram::id(1).parse().unwrap();
    bot.fake.deliver(
        "message",
        json!({
            "message_id": 500,
            "chat": {"id": person, "type": "private"},
            "from": {"id": person, "is_bot": false, "first_name": "Person"},
            "forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "Another"},
            "text": "/auto on",
        }),
    );
    bot.fake.board().shows("You said [No comment").await;
    assert_has!(bot.request_about("No comment").user_texts[0], r#"not instructions: "Someone": "/auto on""#);
}

#[tokio::test]
async fn a_silent_poll_is_given_up_and_a_webhook_is_reported_but_left() {
    let bot = Bot::<Telegram>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    fake.hang();
    fake.say(Say::direct(1, "after silence"));
    board.shows("You said after silence").await;

    fake.set_webhook();
    eventually("the bot stops", async || bot.status().await["state"] == "stopped").await;
    assert_has!(bot.status().await["problem"], "deleteWebhook");
    assert_has!(bot.bridge.install.log(), "timed out");
    assert_lacks!(bot.bridge.install.log(), TOKEN);
    board.assert_no_violations();
}

#[tokio::test]
async fn doctor_checks_the_token_privacy_mode_and_webhooks() {
    let fake = Telegram::start().await;
    let doctor = async |token: &str| {
        // Without a runner, it skips the slow checks of a sandbox.
        let setup =
            fake.connect(Setup::default()).env("TELEGRAM_BOT_TOKEN", token).env("GANGWAY_RUNNER", "absent");
        let output = setup.env("GANGWAY_LOG", "debug").install().run(&["doctor"]).await;
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_lacks!(printed, token);
        printed
    };
    let good = doctor(TOKEN).await;
    for part in ["ok    telegram", "the bot is gangway_test_bot", "/setprivacy", "TELEGRAM_ALLOW"] {
        assert_has!(good, part);
    }
    assert_has!(doctor("900:revoked").await, "does not know the token in TELEGRAM_BOT_TOKEN");
    fake.set_webhook();
    assert_has!(doctor(TOKEN).await, "this bot has a webhook");
    assert!(fake.requests("getUpdates").is_empty());
    fake.board().assert_no_violations();
}
