//! Jobs and skills in a chat.

use gangway_tests::assert_has;
use gangway_tests::chat::{Fake, Fault, Say};
use gangway_tests::clock::Clock;
use gangway_tests::provider::Step;
use rustix::process::Signal;

use super::Bot;

pub async fn a_jobs_answer_reaches_its_chat_once_and_a_skill_is_a_command<F: Fake>() {
    let clock = Clock::starting_at("2027-01-04T00:00Z");
    let mut bot = Bot::<F>::start_from(|setup| clock.install(setup), "", "").await;
    let board = &bot.fake.board().clone();
    let create = r#"{"name": "cron", "arguments": {"action": "create", "name": "Tea", "schedule": "0 7 * * *", "prompt": "tea"}}"#;
    bot.fake.say(Say::mention(1, &format!("call tool_call {create}")));
    let made = board.shows("Result: Scheduled").await;

    bot.bridge.stop(Signal::KILL);
    clock.set("2027-01-04T07:02Z");
    board.plan("You said tea", Fault::RateLimit(std::time::Duration::from_secs(1)));
    bot.bridge.start_again().await;
    assert_eq!(board.shows("You said tea").await.spot, made.spot);

    bot.fake.say(Say::after(&made, 1, "!new"));
    board.shows("This is a new conversation").await;
    bot.provider.script([Step::text("Tea again")]);
    clock.set("2027-01-05T07:02Z");
    let again = board.shows("Tea again").await;
    bot.fake.say(Say::after(&again, 1, "cancel that"));
    board.shows("You said cancel that").await;
    assert_eq!(bot.request_about("cancel that").assistant_texts, ["Tea again"]);

    clock.set("2027-01-06T12:00Z");
    assert_eq!(board.shows("missed its run").await.spot, made.spot);
    assert_eq!((board.count("You said tea"), board.count("Tea again")), (1, 1));

    bot.fake.say(Say::direct(2, "!skill"));
    assert_has!(board.shows("To run a skill").await.text, "save-skill");
    for (typed, heard) in [
        ("!review one", "main one: one"),
        ("!skill review two", "main one: two"),
        ("!skill x", "no such skill"),
    ] {
        bot.fake.say(Say::direct(2, typed));
        board.shows(heard).await;
    }
    board.assert_no_violations();
}
