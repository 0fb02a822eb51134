//! The shared suite on Discord, and what is special to it.

use gangway_tests::bridge::Setup;
use gangway_tests::chat::discord::{BOT_ROLE, Discord, INTERACTION_TOKEN, OTHER_ROLE, OWNER, TOKEN};
use gangway_tests::chat::{Fake, Say, Spot};
use gangway_tests::{assert_has, assert_lacks, eventually};
use rustix::process::Signal;
use serde_json::json;

use super::Bot;

suite!(Discord);

#[tokio::test]
async fn doctor_checks_the_token_and_says_what_is_left_to_do() {
    let fake = Discord::start().await;
    fake.set(|settings| (settings.has_content_intent, settings.is_in_server) = (false, false));
    let doctor = async |token: &str| {
        // Without an image, the slow checks of a sandbox are left out.
        let setup = fake.connect(Setup::default().agent("image = 'gangway-absent:1'"));
        String::from_utf8(setup.env("DISCORD_BOT_TOKEN", token).install().run(&["doctor"]).await.stdout)
            .unwrap()
    };
    let good = doctor(TOKEN).await;
    for part in
        ["ok    discord", "the bot is Gangway", "oauth2/authorize?client_id=", "Message Content Intent"]
    {
        assert_has!(good, part);
    }
    let bad = doctor("a.wrong.token").await;
    assert_has!(bad, "Discord refused DISCORD_BOT_TOKEN: press Reset Token");
    assert_lacks!(bad, "a.wrong.token");
    assert_eq!(fake.board().connections(), 0);
    fake.board().assert_no_violations();
}

#[tokio::test]
async fn slash_commands_work_even_when_they_have_expired() {
    let mut bot = Bot::<Discord>::start("", "").await;
    let board = &bot.fake.board().clone();
    bot.fake.say(Say::mention(1, "hello"));
    let thread = board.shows("You said hello").await.spot;
    bot.fake.command(1, &thread, "auto", Some("off")).await;
    assert_eq!(board.shows("Auto-approve is off").await.spot, thread);
    eventually("the command is answered", async || board.has_whispered(1, "/auto")).await;

    bot.bridge.stop(Signal::KILL);
    bot.fake.drop_connection();
    bot.fake.command(2, &Spot::Channel, "new", None).await;
    bot.bridge.start_again().await;
    assert_eq!(board.shows("This is a new conversation").await.spot, Spot::Channel);
    assert!(!board.has_whispered(2, ""));
    assert_eq!(board.count("Auto-approve"), 1);

    assert_has!(bot.bridge.install.log(), "cannot answer an interaction");
    for token in [TOKEN, INTERACTION_TOKEN] {
        assert_lacks!(bot.bridge.install.log(), token);
        bot.bridge.install.assert_not_on_disk(token);
    }
}

#[tokio::test]
async fn only_its_own_role_wakes_it_and_it_makes_do_with_few_permissions() {
    let bot = Bot::<Discord>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    fake.dispatch("MESSAGE_CREATE", json!({"id": []}));
    fake.say(Say::in_channel(1, &format!("<@&{OTHER_ROLE}> lunch")));
    fake.say(Say::in_channel(1, &format!("<@&{BOT_ROLE}> ask <@{}> of <@&{OTHER_ROLE}>", Discord::id(2))));
    let answer = board.shows("You said ask @Person 2 of @Cooks").await;
    assert!(matches!(answer.spot, Spot::Thread(_)));
    fake.say(Say::after(&answer, 1, &format!("<@{}> look", Discord::id(2))));

    fake.set(|settings| (settings.may_start_threads, settings.may_read_history) = (false, false));
    fake.say(Say::mention(1, "no thread"));
    let answer = board.shows("You said no thread").await;
    assert_eq!(answer.spot, Spot::Channel);
    fake.say(Say::after(&answer, 1, "a reply"));
    board.shows("You said a reply").await;
    assert_eq!(bot.provider.count(), 3);
}

#[tokio::test]
async fn owners_are_let_in_and_mentions_work_without_the_content_intent() {
    let mut bot = Bot::<Discord>::start("", "").await;
    let board = &bot.fake.board().clone();
    bot.fake.say(Say::direct(OWNER, "mine"));
    board.shows("You said mine").await;

    bot.bridge.stop(Signal::TERM);
    let before = board.connections();
    bot.fake.set(|it| (it.team, it.has_content_intent) = (Some(vec![(5, true), (6, false)]), false));
    bot.bridge.start_again().await;
    eventually("the bot connects", async || board.connections() > before).await;
    bot.fake.say(Say::direct(6, "invited"));
    assert_eq!(board.shows("This bot is private").await.spot, Spot::Direct(6));
    bot.fake.say(Say::mention(5, "accepted"));
    let answer = board.shows("You said accepted").await;
    bot.fake.say(Say::after(&answer, 5, "unreadable"));
    bot.fake.say(Say::direct(5, "last"));
    board.shows("You said last").await;
    assert_eq!(bot.provider.count(), 3);
    assert_has!(bot.bridge.install.log(), "switch on Message Content Intent");
}

#[tokio::test]
async fn it_resumes_or_starts_afresh_as_told_and_stops_at_a_fatal_close() {
    let bot = Bot::<Discord>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    fake.move_connection();
    fake.say(Say::direct(1, "while moving"));
    board.shows("You said while moving").await;

    let before = board.connections();
    fake.forget_session();
    eventually("the bot identifies again", async || board.connections() > before).await;
    fake.say(Say::direct(1, "afresh"));
    board.shows("You said afresh").await;

    fake.close(4004);
    eventually("the bot stops", async || bot.status().await["state"] == "stopped").await;
    assert_has!(bot.status().await["problem"].to_string(), "DISCORD_BOT_TOKEN");
    assert_lacks!(bot.bridge.install.log(), TOKEN);
}
