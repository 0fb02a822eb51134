//! The shared suite on Slack, and what only Slack has.

use gangway_tests::bridge::Setup;
use gangway_tests::chat::slack::{
    APP_TOKEN, BOT_TOKEN, OUTSIDER, Slack, TICKET, Trouble, WORKSPACE, documented_scopes,
};
use gangway_tests::chat::{Fake, Say, Spot};
use gangway_tests::provider::Provider;
use gangway_tests::{assert_has, assert_lacks, eventually};

use super::{Bot, obey};

suite!(Slack);

/// All that a command prints. With no image, `doctor` starts no sandbox.
async fn output(setup: Setup, command: &str) -> String {
    let output = setup.agent("image = 'gangway-absent:1'").install().run(&[command]).await;
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_lacks!(printed, "secret-");
    printed
}

#[tokio::test]
async fn doctor_checks_both_tokens_and_asks_for_the_scopes_of_the_manifest() {
    let fake = Slack::start().await;
    let setup = || fake.connect(Setup::default());
    let healthy = output(setup(), "doctor").await;
    assert_has!(healthy, "the bot is gangway");
    assert_lacks!(healthy, "lacks");
    for (variable, wrong) in [("SLACK_BOT_TOKEN", "xoxb-secret-"), ("SLACK_APP_TOKEN", "xapp-secret-")] {
        let refused = output(setup().env(variable, wrong), "doctor").await;
        assert_has!(refused, format!("{variable} was refused (invalid_auth): set it to"));
    }
    fake.revoke_scopes();
    assert_has!(output(setup(), "doctor").await, format!("lacks {}: add", documented_scopes().join(", ")));
    assert_eq!(fake.board().connections(), 0);
    fake.board().assert_no_violations();
}

#[tokio::test]
async fn tokens_that_cannot_work_stop_the_start() {
    let fake = Slack::start().await;
    for (bot, app, problem) in [
        (BOT_TOKEN, "", "SLACK_APP_TOKEN is not set"),
        ("", APP_TOKEN, "SLACK_BOT_TOKEN is not set"),
        (APP_TOKEN, BOT_TOKEN, "are swapped"),
        ("xoxp-secret-", APP_TOKEN, "SLACK_BOT_TOKEN does not start with xoxb-"),
    ] {
        let setup = fake.connect(Setup::default()).env("SLACK_BOT_TOKEN", bot).env("SLACK_APP_TOKEN", app);
        assert_has!(output(setup, "serve").await, problem);
    }
}

#[tokio::test]
async fn a_workspace_lets_in_only_its_own_people() {
    let (fake, provider) = (Slack::start().await, Provider::start().await);
    provider.answer_with(obey);
    let _bridge = fake.connect(provider.setup().env("SLACK_ALLOW", WORKSPACE)).start().await;
    let board = fake.board();
    fake.say(Say::mention(OUTSIDER, "from outside"));
    assert_has!(board.shows("This bot is private").await.text, Slack::id(OUTSIDER));
    fake.say(Say::mention(1, "from inside"));
    board.shows("You said from inside").await;
    assert_eq!(fake.calls("users.info"), 2);

    fake.plan("users.info", Trouble::Hang);
    fake.say(Say::direct(2, "without a name"));
    board.shows("You said without a name").await;
    assert_eq!(provider.count(), 2);

    fake.command(1, &Spot::Direct(1), "new");
    assert_eq!(board.shows("This is a new conversation").await.spot, Spot::Direct(1));
    fake.say(Say::direct(1, "afresh"));
    board.shows("You said afresh").await;
    fake.command(1, &Spot::Channel, "nonsense");
    assert_eq!(board.shows("`!stop`").await.spot, Spot::Channel);
    board.assert_no_violations();
}

#[tokio::test]
async fn the_socket_outlasts_strange_events_and_refreshes_but_not_a_refusal() {
    let mut bot = Bot::<Slack>::start("", "").await;
    let board = &bot.fake.board().clone();
    bot.fake.deliver("events_api", r#"{"event": {"type": "message", "text": "\ud83d"}}"#);
    bot.fake.deliver("events_api", "[]");
    bot.fake.deliver("of_the_future", "{}");
    bot.fake.disconnect("refresh_requested");
    eventually("it connects anew", async || board.connections() == 2).await;
    eventually("all is acknowledged", async || bot.fake.is_settled()).await;
    assert_lacks!(bot.bridge.install.log(), "the bot is not connected");

    bot.fake.plan("apps.connections.open", Trouble::BadGateway);
    bot.fake.disconnect("too_many_websockets");
    bot.fake.say(Say::direct(1, "still there"));
    board.shows("You said still there").await;

    bot.fake.disconnect("link_disabled");
    eventually("it stops", async || bot.status().await["state"] == "stopped").await;
    assert_has!(bot.status().await["problem"], "Socket Mode was switched off");

    bot.bridge.crash_and_restart().await;
    eventually("it connects", async || bot.status().await["state"] == "connected").await;
    bot.fake.plan("apps.connections.open", Trouble::Error("token_revoked"));
    bot.fake.drop_connection();
    eventually("it stops", async || bot.status().await["state"] == "stopped").await;
    assert_has!(bot.status().await["problem"], "SLACK_APP_TOKEN was refused");
    for secret in [BOT_TOKEN, APP_TOKEN, TICKET] {
        assert_lacks!(bot.bridge.install.log(), secret);
    }
    board.assert_no_violations();
}

#[tokio::test]
async fn files_and_posts_survive_what_slack_does_to_them() {
    let bot = Bot::<Slack>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    let page = ("page.html".to_owned(), b"<!DOCTYPE html>mine".to_vec());
    let with_page = |text| Say { file: Some(page.clone()), ..Say::direct(1, text) };

    fake.plan("download", Trouble::SignInPage);
    fake.say(with_page(""));
    assert_has!(board.shows("did not arrive").await.text, "files:read");
    fake.say(with_page("run cp attachments/*/page.html .; cat page.html"));
    board.shows("Result: <!DOCTYPE html>mine").await;
    eventually("the reaction is taken back", async || fake.is_settled()).await;
    assert_eq!(fake.calls("reactions.add"), 1);

    fake.plan("files.getUploadURLExternal", Trouble::Error("internal_error"));
    fake.plan("upload", Trouble::BadGateway);
    fake.plan("chat.postMessage", Trouble::Error("invalid_blocks"));
    fake.say(Say::direct(1, r#"call send_file {"file_path": "page.html", "caption": "**Plain** <!here>"}"#));
    board.shows("Plain <!here>").await;
    assert_eq!(Vec::from_iter(board.posts().into_iter().filter_map(|post| post.file)), [page]);

    (0..4).for_each(|_| fake.plan("upload", Trouble::BadGateway));
    fake.say(Say::direct(1, r#"call send_file {"file_path": "page.html", "caption": "Behind the file"}"#));
    board.shows("I could not send `page.html`: Slack's file server").await;
    assert_eq!(bot.status().await["undelivered"], serde_json::json!([]));
    assert_lacks!(bot.bridge.install.log(), BOT_TOKEN);
    board.assert_no_violations();
}
