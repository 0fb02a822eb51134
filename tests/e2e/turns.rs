//! The loop: rounds, limits, the queue and cancelling.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Conversation, Events};
use gangway_tests::provider::{self, Provider, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use image::ImageFormat;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::files::documents::picture;

async fn start() -> (Provider, Bridge, Conversation) {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    let conversation = bridge.agent("a").conversation("c");
    (provider, bridge, conversation)
}

fn ending(turn: &Value) -> (&str, u64, &str) {
    assert_eq!(turn["status"], "finished");
    (turn["stop_reason"].as_str().unwrap(), turn["rounds"].as_u64().unwrap(), turn["text"].as_str().unwrap())
}

fn types(events: &[Value]) -> Vec<&str> {
    let mut types: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    types.dedup_by(|a, b| a == b && (a.ends_with(".delta") || *a == "call.output"));
    types
}

#[tokio::test]
async fn plain_chat_starts_no_sandbox_and_carries_instructions_and_tools_md() {
    let provider = Provider::start().await;
    let setup = provider.setup().agent("instructions = 'Be brief.'\ntools = ['*', '!web_*']");
    let bridge = setup.file("TOOLS.md", "\u{feff}Use rg.\r\nNot grep.\r\n").start().await;
    let agent = bridge.agent("a");
    let conversation = agent.conversation("c");
    provider.script([Step::text("Hello."), Step::text("Again.")]);

    let turn = conversation.send(json!({"text": "Hi", "author": "Zoë"})).await;
    assert_eq!(ending(&turn), ("end_turn", 0, "Hello."));
    assert_eq!(turn["usage"]["output_tokens"], provider::OUTPUT_TOKENS);
    assert_eq!(agent.sandbox().await["state"], "none");
    agent.configure(json!({"instructions": "Be thorough."})).await;
    conversation.say("More").await;

    let seen = provider.seen();
    assert_has!(seen[0].system, "# Instructions\n\nBe brief.\n\n# TOOLS.md\n\nUse rg.\nNot grep.");
    assert!(seen[0].tools[0] == "terminal" && !seen[0].tools.iter().any(|tool| tool.starts_with("web_")));
    assert_has!(seen[1].system, "Be thorough.");
    assert_eq!((&seen[1].assistant_texts, seen[1].reasoning_replayed), (&vec!["Hello.".to_owned()], 0));
}

#[tokio::test]
async fn a_model_that_never_stops_gets_25_rounds_and_the_user_still_gets_an_answer() {
    let (provider, bridge, conversation) = start().await;
    provider.answer_with(|seen| {
        Step::shell(&format!("echo {} >>rounds", seen.results.len())).saying("So far, this.")
    });
    assert_eq!(ending(&conversation.say("Go on for ever").await), ("max_rounds", 25, "So far, this."));
    assert_eq!(bridge.agent("a").shell("wc -l <rounds").await, "25\n");
    let barred: Vec<_> = provider.seen().iter().map(|seen| seen.tools_barred).collect();
    assert_eq!(barred, [[false; 25].as_slice(), &[true]].concat());

    // The next message carries on from there. This time the model will not even say a word.
    bridge.agent("a").configure(json!({"max_rounds": 1})).await;
    provider.script([Step::shell("true"), Step::shell("touch barred")]);
    let silent = "The limit of rounds was reached before an answer. Send a message to carry on.";
    assert_eq!(ending(&conversation.say("Carry on").await), ("max_rounds", 1, silent));
    assert_eq!(provider.seen()[26].results.len(), 25);
    assert_eq!(bridge.agent("a").shell("ls").await, "rounds\n");
}

#[tokio::test]
async fn a_cycle_is_warned_and_then_stopped_but_polling_is_left_alone() {
    let (provider, _bridge, conversation) = start().await;
    provider.answer_with(|seen| {
        let folder = ["/opt", "/srv"][seen.results.len() % 2];
        Step::call("file_list", json!({"directory_path": folder})).saying("Stuck.")
    });
    assert_eq!(ending(&conversation.say("Look").await), ("loop", 10, "Stuck."));
    let warned = provider
        .seen()
        .iter()
        .position(|seen| seen.user_texts.iter().any(|text| text.contains("same calls")));
    assert_eq!(warned, Some(6));

    provider
        .script((0..12).map(|_| Step::shell("echo x >>count; wc -l <count")).chain([Step::text("Twelve.")]));
    assert_eq!(ending(&conversation.say("Poll").await), ("end_turn", 12, "Twelve."));
    assert_eq!(conversation.events().await.iter().filter(|event| event["type"] == "notice").count(), 2);
}

#[tokio::test]
async fn reads_run_together_and_everything_else_in_order() {
    // Neither request is answered until both have arrived.
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let meet = axum::Router::new().fallback(async move || format!("met {}", both.wait().await.is_leader()));
    let (site, provider) = (gangway_tests::site::Site::serve(meet).await, Provider::start().await);
    let bridge = provider.setup().route("site.test:80", site.address).start().await;
    let fetch = ("http_request", json!({"url": "http://site.test/"}));
    provider.script([
        Step::calls([
            ("terminal", json!({"command": "sleep 0.3; echo one >f"})),
            ("file_write", json!({"file_path": "./f", "content": "two\n", "append": true})),
            fetch.clone(),
            ("file_read", json!({"file_path": "f"})),
            fetch,
            ("file_write", json!({"file_path": "f", "content": "three"})),
            ("no_such_tool", json!({})),
            ("terminal", json!({"cmd": "true"})),
        ]),
        Step::text("Done."),
    ]);
    assert_eq!(ending(&bridge.agent("a").conversation("c").say("Go").await), ("end_turn", 1, "Done."));
    let results = provider.last().results;
    assert_eq!(
        results.iter().map(|result| result.is_error).collect::<Vec<_>>(),
        [[false; 6].as_slice(), &[true; 2]].concat()
    );
    for (index, expected) in
        [(2, "met"), (3, "one\n     2\ttwo"), (4, "met"), (6, "There is no tool"), (7, "no parameter `cmd`")]
    {
        assert_has!(results[index].content, expected);
    }
}

#[tokio::test]
async fn every_turn_ends_with_an_answer_or_a_reason_and_leaves_a_valid_history() {
    let (provider, _bridge, conversation) = start().await;
    let cut_off = || Step::cut_off_call("file_write", r##"{"file_path":"a.md","content":"# Ti"##);
    for (steps, reason, text) in [
        (vec![Step::shell("true"), Step::empty()], "end_turn", "without an answer"),
        (vec![Step::text(" \n")], "end_turn", "without an answer"),
        (vec![Step::refusal()], "refusal", ""),
        (vec![cut_off(), cut_off(), cut_off(), Step::text("Too long.")], "max_tokens", "Too long."),
        (vec![Step::error(400, "Out of order")], "error", "Out of order"),
        (vec![Step::text("語".repeat(7_000))], "end_turn", "語語"),
    ] {
        provider.script(steps);
        let turn = conversation.say(&format!("a{}", "語".repeat(7_000))).await;
        assert!(ending(&turn).0 == reason && !ending(&turn).2.is_empty(), "{turn}");
        assert_has!(turn["text"], text);
        assert_eq!(turn["error"].is_object(), reason == "error");
    }
    assert_eq!(provider.seen()[1].results[0].content, "(no output)");
}

#[tokio::test]
async fn messages_to_a_busy_conversation_queue_in_order_up_to_a_limit() {
    let (provider, bridge, conversation) = start().await;
    let gate = Arc::new(Notify::new());
    provider.script([Step::shell("echo line >>notes.txt").after(gate.clone())]);
    provider.answer_with(|seen| {
        Step::text(format!("Answer to {}", seen.user_texts.last().unwrap().lines().next().unwrap()))
    });
    let mut turns = Vec::new();
    for number in 0..32 {
        turns.push(conversation.queue(&format!("message {number}")).await);
    }
    let path = format!("{}/messages", conversation.path);
    let (status, full) = bridge.client.send(Method::POST, &path, json!({"text": "one too many"})).await;
    assert_eq!((status, &full["error"]["code"]), (StatusCode::TOO_MANY_REQUESTS, &json!("queue_full")));
    eventually("the first turn asks", async || provider.count() == 1).await;
    assert_eq!(bridge.agent("a").conversation("other").say("meanwhile").await["text"], "Answer to meanwhile");

    gate.notify_one();
    for (number, turn) in turns.iter().enumerate() {
        assert_eq!(conversation.wait(turn).await["text"], format!("Answer to message {number}"));
    }
    let last = provider.last();
    assert_eq!((last.user_texts.len(), last.assistant_texts.len(), last.results.len()), (32, 31, 1));
    assert_eq!(bridge.agent("a").shell("cat notes.txt").await, "line\n");
}

#[tokio::test]
async fn a_cancel_kills_the_command_answers_every_call_and_spares_the_next_turn() {
    let (provider, bridge, conversation) = start().await;
    let command = |command| ("terminal", json!({"command": command, "timeout": 120}));
    provider.script([
        Step::calls([command("echo first"), command("echo begun; sleep 300"), command("touch third")]),
        Step::shell("sleep 0.2; pgrep -c sleep; ls"),
        Step::text("All quiet."),
    ]);
    let mut events = conversation.follow(0).await;
    let (running, waiting) = (conversation.queue("Sleep").await, conversation.queue("Any news?").await);
    while events.through("call.output").await.pop().unwrap()["text"] != "begun\n" {}

    let cancel = format!("{}/turns/{}/cancel", conversation.path, running["id"].as_str().unwrap());
    assert_eq!(ending(&bridge.client.post(&cancel, Value::Null).await), ("cancelled", 1, "Cancelled."));
    assert_eq!(ending(&conversation.wait(&waiting).await), ("end_turn", 1, "All quiet."));
    let results: Vec<_> = provider.last().results.into_iter().map(|result| result.content).collect();
    assert_eq!(
        results,
        [
            "first\n",
            "begun\n[Cancelled, and its processes were killed.]",
            "Cancelled before it started.",
            "0\n"
        ]
    );
    assert_eq!(bridge.client.post(&cancel, Value::Null).await["stop_reason"], "cancelled");
}

#[tokio::test]
async fn cancelling_a_conversation_stops_the_model_the_queue_and_direct_calls() {
    let (provider, bridge, conversation) = start().await;
    provider.script([Step::stall_after("Thinking"), Step::text("Back.")]);
    let mut events = conversation.follow(0).await;
    conversation.queue("First").await;
    conversation.queue("Second").await;
    events.through("text.delta").await;

    let direct = conversation.call("terminal", json!({"command": "echo begun; sleep 300", "timeout": 120}));
    let (direct, cancelled) = tokio::join!(direct, async {
        events.through("call.output").await;
        bridge.client.post(&format!("{}/cancel", conversation.path), Value::Null).await
    });
    assert_eq!(direct["details"]["outcome"], "cancelled");
    let endings: Vec<_> = cancelled["data"].as_array().unwrap().iter().map(ending).collect();
    assert_eq!(endings, [("cancelled", 0, "Cancelled."); 2]);

    assert_eq!(conversation.say("Third").await["text"], "Back.");
    let seen = provider.last();
    assert_lacks!(seen.user_texts.concat(), "Second");
    assert!(seen.results.is_empty());
}

#[tokio::test]
async fn events_stream_live_and_resume_with_no_gap_or_repeat() {
    let (provider, bridge, conversation) = start().await;
    provider.script([Step::shell("echo hi").saying("Looking."), Step::text("It says hi.")]);
    let send = |body| {
        bridge.client.request(Method::POST, &format!("{}/messages", conversation.path)).json(&body).send()
    };
    let mut stream = Events::new(send(json!({"text": "Go", "stream": true})).await.unwrap());
    let streamed = stream.through("turn.finished").await;
    assert_eq!(stream.next().await, None);
    let reply = ["reasoning.delta", "text.delta", "message.assistant"].as_slice();
    let call = ["call.started", "call.output", "call.finished"].as_slice();
    assert_eq!(
        types(&streamed),
        [&["message.user", "turn.started"], reply, call, reply, &["turn.finished"]].concat()
    );
    let deltas = streamed
        .iter()
        .filter(|event| event["type"] == "text.delta")
        .map(|event| event["text"].as_str().unwrap());
    assert_eq!(deltas.collect::<String>(), "Looking.It says hi.");

    let stored = conversation.events().await;
    assert!(streamed.iter().filter(|event| event.get("seq").is_some()).eq(&stored));
    assert!(stored.iter().map(|event| event["seq"].as_u64().unwrap()).eq(1..=7));
    assert_eq!([&stored[3]["arguments"]["command"], &stored[4]["result"]["content"]], ["echo hi", "hi\n"]);
    let page = bridge.client.get(&format!("{}/events?after=2&limit=3", conversation.path)).await;
    assert_eq!(page, json!({"data": stored[2..5], "next": 5}));

    // A client that hangs up does not end its turn.
    let gate = Arc::new(Notify::new());
    provider.script([Step::text("Still here.").after(gate.clone())]);
    drop(send(json!({"text": "Bye", "stream": true})).await.unwrap());
    let mut resumed = conversation.follow(5).await;
    assert_eq!(resumed.through("turn.finished").await, stored[5..]);
    gate.notify_one();
    assert_eq!(resumed.through("turn.finished").await.pop().unwrap()["text"], "Still here.");
}

#[tokio::test]
async fn attachments_are_saved_in_the_sandbox_and_images_are_shown() {
    let (provider, bridge, conversation) = start().await;
    let agent = bridge.agent("a");
    let wide = picture(3_000, 20, ImageFormat::Png);
    agent.upload("earlier.png", wide.clone()).await;
    provider.script([Step::text("Seen.")]);
    let attachments = json!([
        {"name": "../Zoë's notes.txt", "data": "aGVs\nbG8="},
        {"name": "wide.png", "data": BASE64_STANDARD.encode(&wide)},
        {"path": "earlier.png"},
    ]);
    let turn = conversation.send(json!({"attachments": attachments})).await;

    let notes = format!("/root/attachments/{}/Zoë's notes.txt", turn["id"].as_str().unwrap());
    assert_eq!(conversation.events().await[0]["attachments"][0], json!({"path": notes, "size": 5}));
    assert_eq!(agent.download(&notes).await, b"hello");
    assert_has!(provider.seen()[0].user_texts[0], notes);
    assert_eq!(provider.seen()[0].images, 2);

    let missing = json!({"text": "And this", "attachments": [{"path": "missing.txt"}]});
    let (status, _) =
        bridge.client.send(Method::POST, &format!("{}/messages", conversation.path), missing).await;
    assert_eq!((status, conversation.events().await.len()), (StatusCode::NOT_FOUND, 4));
}

#[tokio::test]
async fn a_message_chooses_its_first_tool_and_among_the_allowed_models() {
    let (provider, bridge, conversation) = start().await;
    provider.script([Step::shell("true"), Step::text("Done.")]);
    conversation.send(json!({"text": "Go", "model": provider::MODELS[1], "tool_choice": "terminal"})).await;
    let forced: Vec<_> = provider.seen().into_iter().map(|seen| seen.forced_tool).collect();
    assert_eq!(forced, [Some("terminal".to_owned()), None]);

    bridge.agent("a").configure(json!({"models": ["anthropic/*"]})).await;
    let message = json!({"text": "Go", "model": provider::MODELS[1]});
    assert_eq!(
        bridge.client.send(Method::POST, &format!("{}/messages", conversation.path), message).await.0,
        StatusCode::FORBIDDEN
    );
}

#[tokio::test]
async fn deleting_a_busy_conversation_or_agent_ends_its_turn_and_its_streams() {
    let (provider, bridge, conversation) = start().await;
    for path in [&conversation.path, &conversation.agent.path] {
        provider.script([Step::shell("echo begun; sleep 300")]);
        let mut events = conversation.follow(0).await;
        conversation.queue("Sleep").await;
        assert_eq!(events.through("call.output").await[0]["seq"], 1);
        assert_eq!(bridge.client.send(Method::DELETE, path, Value::Null).await.0, StatusCode::NO_CONTENT);
        while events.next().await.is_some() {}
        assert_eq!(
            bridge.client.send(Method::GET, &conversation.path, Value::Null).await.0,
            StatusCode::NOT_FOUND
        );
    }
    assert_eq!(bridge.install.containers(), [""; 0]);
    assert_lacks!(bridge.install.log(), "ERROR");
}

#[tokio::test]
async fn calls_in_flight_do_not_bring_back_a_deleted_conversation() {
    let bridge = Bridge::start().await;
    let conversation = bridge.agent("a").conversation("c");
    let call = |id| json!({"type": "tool_use", "id": id, "name": "terminal", "input": {"command": "echo begun; sleep 99"}});
    let message =
        json!({"message": {"role": "assistant", "content": [call("one"), call("two"), call("three")]}});
    let mut events = conversation.follow(0).await;
    tokio::join!(
        bridge.client.send(Method::POST, "/v1/agents/a/tool-calls?format=anthropic&conversation=c", message),
        async {
            events.through("call.output").await;
            bridge.client.ok(Method::DELETE, &conversation.path, Value::Null).await
        }
    );
    assert_eq!(
        bridge.client.send(Method::GET, &conversation.path, Value::Null).await.0,
        StatusCode::NOT_FOUND
    );
}
