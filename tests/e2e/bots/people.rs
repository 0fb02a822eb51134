//! Who gets which agent, who may answer what, and who wakes the bot.

use gangway_tests::chat::{Fake, Posted, Say, Spot};
use gangway_tests::{assert_has, assert_lacks, eventually};

use super::{ADMIN, Bot, STRANGER};

pub async fn two_people_work_at_once_each_on_their_own_computer<F: Fake>() {
    let bot = Bot::<F>::start("rules = [{ tool = 'terminal', match = 'cat *', decision = 'ask' }]", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());
    let has_buttons = |post: &Posted| !post.buttons.is_empty();

    fake.say(Say::direct(2, "run ls attachments; touch begun; sleep 100"));
    let file = Some(("Zoë's notes.txt".to_owned(), b"from the first person".to_vec()));
    fake.say(Say { file, ..Say::direct(1, "run cat attachments/*/Zo*notes.txt") });
    let asked = board.shows_one("buttons", has_buttons).await;
    assert_eq!(asked.spot, Spot::Direct(1));
    assert_has!(asked.text, "terminal cat attachments");
    fake.press(2, &asked, "Allow");
    eventually("the other person is refused", async || board.has_whispered(2, "Only the person")).await;
    fake.press(1, &asked, "Allow");
    assert_eq!(board.shows("Result: from the first person").await.spot, Spot::Direct(1));
    let settled = board.shows("Allowed by Person 1").await;
    assert_eq!((&settled.id, settled.buttons.len()), (&asked.id, 0));
    assert_has!(settled.text, "terminal cat attachments");
    let progress = board
        .shows_one("progress", |post| post.text.contains("Done") && post.text.contains("terminal cat"))
        .await;
    assert_eq!(progress.spot, Spot::Direct(1));

    assert!(!board.has_whispered(1, "."), "the edit says all that there is to say of a press");

    let running = board.shows("terminal ls attachments").await;
    assert!(board.has_typed(&Spot::Direct(2)));
    bot.agent(2).shell("until [ -e begun ]; do sleep 0.05; done; [ ! -e attachments ]").await;
    fake.say(Say::direct(2, "!stop"));
    assert_eq!(board.shows("Stopped.").await.spot, Spot::Direct(2));
    board.shows_one("the edit", |post| post.id == running.id && post.text.contains("Stopped")).await;
    assert_lacks!(bot.agent(2).shell("ps -eo args").await, "sleep 100");

    bot.agent(1).upload("page.html", "<h1>Hello</h1>").await;
    fake.say(Say::direct(1, r#"call web_screenshot {"url": "file:///root/page.html"}"#));
    fake.say(Say::direct(1, r#"call send_file {"file_path": "page.html", "caption": "Your page"}"#));
    fake.say(Say::direct(2, r#"call ask_user {"question": "Which one?", "choices": ["Left", "Right"]}"#));
    fake.press(ADMIN, &board.shows_one("choices", has_buttons).await, "Right");
    board.shows("The user answered: Right").await;
    board.shows("Your page").await;
    let files: Vec<_> =
        board.posts().into_iter().filter_map(|post| post.file.map(|file| (post.spot, file))).collect();
    assert!(files[0].1.1.starts_with(b"\x89PNG") && files[0].0 == Spot::Direct(1));
    assert_eq!(files[1..], [(Spot::Direct(1), ("page.html".to_owned(), b"<h1>Hello</h1>".to_vec()))]);
    board.assert_no_violations();
}

pub async fn a_shared_place_is_quoted_and_only_people_who_address_the_bot_wake_it<F: Fake>() {
    let bot = Bot::<F>::start("", "").await;
    let (fake, board) = (&bot.fake, bot.fake.board());

    fake.say(Say::in_channel(2, "@here lunch"));
    fake.say(Say { is_from_bot: true, ..Say::mention(2, "from another bot") });
    fake.say(Say::mention(1, "first & <only>"));
    fake.touch();
    fake.say(Say::mention(2, "second"));
    let (first, second) =
        (board.shows("You said first & <only>").await, board.shows("You said second").await);
    assert!(first.spot != second.spot || first.spot == Spot::Channel, "each mention has a thread of its own");

    fake.say(Say::after(&first, 2, "an aside"));
    assert_eq!(board.shows("You said an aside").await.spot, first.spot);
    fake.say(Say::after(&first, 1, "again"));
    assert_eq!(board.shows("You said again").await.spot, first.spot);
    let seen = bot.request_about("again");
    assert_eq!((seen.user_texts.len(), seen.assistant_texts.len()), (2, 1));
    assert_has!(seen.user_texts[1], r#""Person 2": "an aside""#);
    assert_lacks!(seen.user_texts[1], r#""Person 1":"#);
    assert_has!(bot.request_about("an aside").user_texts.last().unwrap(), r#""You said first & <only>""#);
    assert_has!(bot.request_about("an aside").user_texts.join("\n"), r#""Person 1": "first & <only>""#);

    fake.say(Say::direct(1, "one"));
    fake.say(Say::direct(1, "two"));
    assert_eq!(board.shows("You said two").await.spot, Spot::Direct(1));
    assert_eq!(bot.request_about("two").user_texts.len(), 2);

    fake.say(Say::direct(STRANGER, "let me in"));
    let refusal = board.shows("This bot is private").await.text;
    assert!(
        refusal.contains(&F::id(STRANGER)) && refusal.contains(&format!("{}_ALLOW", F::NAME.to_uppercase()))
    );
    assert_eq!(bot.bridge.client.get("/v1/agents").await["data"].as_array().unwrap().len(), 2);
    assert_eq!((bot.provider.count(), board.count("You said")), (6, 6));
    board.assert_no_violations();
}
