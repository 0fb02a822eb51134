//! That every message runs once, and every answer arrives once.

use std::time::Duration;

use gangway_tests::bridge::Setup;
use gangway_tests::chat::{Fake, Fault, Say, Spot};
use gangway_tests::provider::Step;
use gangway_tests::{assert_has, eventually};
use rustix::process::Signal;

use super::Bot;
use crate::bridges::owned_by;

/// The fakes report a message that is too long, or that would ping.
pub async fn a_long_answer_arrives_whole_and_once_despite_faults<F: Fake>() {
    let bot = Bot::<F>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    let prose = "my_file_name has 2*3 <b items. @everyone <!channel> <@1234> @someone [x](tg://user?id=1)";
    let lines: Vec<_> = (0..500).map(|line| format!("line {line:03} 🙂 a<b && c")).collect();
    bot.provider.answer_with({
        let answer = format!("{prose}\n\n```rust\n{}\n```\n\n**The end.**", lines.join("\n"));
        move |_| Step::text(answer.clone())
    });
    board.plan("line 250", Fault::TakeAndDrop);
    board.plan("line 499", Fault::RateLimit(Duration::from_secs(3)));
    fake.say(Say::direct(1, "Go"));
    board.shows("The end.").await;

    let posts = board.posts();
    assert_has!(posts[0].text, "my_file_name has 2*3 <b items. @everyone <!channel> <@1234> @someone");
    let is_closed = |markup: &str| markup.matches("```").count() == 2 || markup.contains("</pre>");
    assert!(posts.iter().filter(|post| post.text.contains("line ")).all(|post| is_closed(&post.markup)));
    let shown: String = posts.iter().map(|post| post.text.replace("```", "\n") + "\n").collect();
    assert_eq!(shown.lines().filter(|line| line.starts_with("line ")).collect::<Vec<_>>(), lines);

    let undelivered = bot.status().await["undelivered"].clone();
    let outcomes: Vec<_> = undelivered.as_array().unwrap().iter().map(|one| &one["outcome"]).collect();
    assert_eq!(outcomes, ["unknown"][usize::from(F::HAS_NONCES)..]);
    board.assert_no_violations();
}

pub async fn neither_a_crash_nor_a_lost_connection_loses_or_repeats_anything<F: Fake>() {
    let mut bot = Bot::<F>::start("", "").await;
    let board = &bot.fake.board().clone();
    bot.fake.say(Say::mention(1, "run echo ran >> marks; until [ -e go ]; do sleep 0.05; done; cat marks"));
    bot.fake.repeat();
    board.shows("terminal echo ran").await;

    bot.bridge.stop(Signal::KILL);
    bot.fake.say(Say::direct(2, "while it was down"));
    bot.bridge.start_again().await;
    board.shows("You said while it was down").await;
    bot.fake.repeat();
    bot.agent(1).upload("go", "").await;
    assert_eq!(board.shows("Result:").await.text, "Result: ran");

    board.plan("unanswered", Fault::TakeAndHang);
    bot.fake.say(Say::direct(2, "unanswered"));
    board.shows("You said unanswered").await;
    bot.bridge.crash_and_restart().await;
    for (break_it, text) in [(F::drop_connection as fn(&F), "after a drop"), (F::go_deaf, "after silence")] {
        bot.fake.say(Say::direct(2, &format!("not yet {text}")));
        board.shows(&format!("You said not yet {text}")).await;
        let before = board.connections();
        break_it(&bot.fake);
        bot.fake.say(Say::direct(2, text));
        board.shows(&format!("You said {text}")).await;
        assert!(board.connections() > before);
    }

    let counts = ["Result:", "terminal echo", "while it was down", "unanswered", "You said"]
        .map(|part| board.count(part));
    assert_eq!(counts, [1, 1, 1, 1, 6]);
    if !F::HAS_NONCES {
        let conversations = bot.bridge.client.get(&format!("{}/conversations", bot.agent(2).path)).await;
        let direct = bot.agent(2).conversation(conversations["data"][0]["id"].as_str().unwrap());
        let is_noted =
            async || serde_json::json!(direct.events().await).to_string().contains("may not have reached");
        eventually("the doubt is on record", is_noted).await;
    }
    board.assert_no_violations();
}

pub async fn of_several_bridges_one_connects_and_another_takes_over<F: Fake>() {
    let mut bot = Bot::<F>::start_from(Setup::postgres, "permissions = 'ask'", "").await;
    let (other, board) = (bot.bridge.another().await, &bot.fake.board().clone());
    let agent = owned_by(&other, &format!("{}:{}", F::NAME, F::id(1)), &bot.bridge).await;
    assert_eq!(other.client.get("/v1/channels").await["data"][0]["state"], "connected");

    let file = Some(("note.txt".to_owned(), b"sent".to_vec()));
    bot.fake.say(Say { file, ..Say::direct(1, "run cp attachments/*/note.txt .") });
    bot.fake.press(1, &board.shows("may I?").await, "Allow");
    board.shows("Result: (no output)").await;
    agent.configure(serde_json::json!({"permissions": "full"})).await;
    bot.fake.say(Say::direct(1, r#"call send_file {"file_path": "note.txt"}"#));
    assert_eq!(board.shows_one("the file", |post| post.file.is_some()).await.file.unwrap().1, b"sent");
    bot.fake.say(Say::direct(1, "!status"));
    board.shows(": running\n").await;

    bot.fake.say(Say::direct(2, "run echo ran >> marks; until [ -e go ]; do sleep 0.05; done; cat marks"));
    let asked =
        board.shows_one("buttons", |post| post.spot == Spot::Direct(2) && !post.buttons.is_empty()).await;
    bot.fake.press(2, &asked, "Allow");
    board.shows("Allowed by Person 2").await;
    assert_eq!(board.connections(), 1);
    bot.bridge.stop(Signal::TERM);
    bot.fake.say(Say::direct(1, "in between"));
    other.agent(&format!("{}:{}", F::NAME, F::id(2))).upload("go", "").await;
    board.shows("You said in between").await;
    assert_eq!(board.shows("Result: ran").await.text, "Result: ran");
    assert_eq!(["Result: ran", "You said", "Result: (no output)"].map(|part| board.count(part)), [1; 3]);
    board.assert_no_violations();
}
