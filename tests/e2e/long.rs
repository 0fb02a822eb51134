//! Conversations that outgrow the window of a provider that refuses what does not fit.

use std::sync::Arc;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::Conversation;
use gangway_tests::provider::{MODELS, OUTPUT_TOKENS, Provider, Seen, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::{Value, json};
use tokio::sync::Notify;

const WINDOW: u64 = 32_000;
const SUMMARY: &str = "They spoke of tides.";

#[tokio::test]
async fn thirty_large_results_fit_a_small_window_in_turn_or_at_once_on_every_protocol() {
    let (provider, setup) = provider_with(WINDOW, WINDOW).await;
    let bridge = setup.agent("max_rounds = 40").start().await;
    let call = |number| ("terminal", json!({"command": format!("echo number {number}; seq 10000 13300")}));
    for (number, model) in MODELS.into_iter().take(3).enumerate() {
        let earlier = provider.count();
        provider.script((0..30).map(|number| Step::calls([call(number)])).chain([Step::text("Read.")]));
        let conversation = bridge.agent("ann").conversation(&number.to_string());
        let turn = conversation.send(json!({"text": "Read it all", "model": model})).await;
        assert_eq!((&turn["text"], &turn["rounds"]), (&json!("Read."), &json!(30)), "{turn}");

        let requests = provider.seen().split_off(earlier);
        for (number, seen) in requests[1..].iter().enumerate() {
            assert!(seen.user_texts[0].starts_with("Read it all"));
            let newest = &seen.results[number].content;
            assert!(newest.contains(&format!("number {number}\n")) && newest.len() > 19_000, "{newest}");
        }
        assert_has!(requests[30].results[0].content, "no room for the rest");
        let changes =
            requests.windows(2).filter(|pair| !pair[1].results.starts_with(&pair[0].results)).count();
        assert!(changes <= 15, "{changes}");
        assert_eq!(notices(&conversation).await.matches("old results cut").count(), changes);
        assert_lacks!(json!(conversation.events().await).to_string(), "no room for the rest");

        provider.script([Step::calls((0..30).map(call)), Step::text("Skimmed.")]);
        let conversation = bridge.agent("ann").conversation(&format!("{number}-at-once"));
        assert_eq!(conversation.send(json!({"text": "Again", "model": model})).await["text"], "Skimmed.");
        assert_has!(provider.last().results[29].content, "number 29");
        assert_has!(notices(&conversation).await, "new results cut: 30");
    }
    assert_eq!(provider.take_overflows(), 0);
}

#[tokio::test]
async fn a_summary_is_charged_and_survives_a_cancel_a_crash_and_a_failure() {
    let (provider, setup) = provider_with(WINDOW, WINDOW).await;
    let mut bridge = setup.start().await;
    let main = |bridge: &Bridge| bridge.agent("ann").conversation("main");
    let summaries = || provider.seen().into_iter().filter(is_for_summary).count();
    let never = || Step::text("Lost.").after(Arc::new(Notify::new()));

    provider.script([essay(100_000), never(), never(), Step::text(SUMMARY), never(), Step::text("Yes.")]);
    main(&bridge).say("Tell me of tides").await;
    main(&bridge).queue("Never mind").await;
    eventually("a summary is asked for", async || summaries() == 1).await;
    bridge.client.post(&format!("{}/cancel", main(&bridge).path), Value::Null).await;
    let turn = main(&bridge).queue("Is that all?").await;
    for requests in [3, 5] {
        eventually("the request is held", async || provider.count() == requests).await;
        bridge.crash_and_restart().await;
    }
    let turn = main(&bridge).wait(&turn).await;
    assert_eq!((&turn["text"], &turn["usage"]["output_tokens"]), (&json!("Yes."), &json!(2 * OUTPUT_TOKENS)));
    assert_eq!(bridge.client.get("/v1/usage").await["data"].as_array().unwrap().len(), 3);
    assert_has!(provider.seen()[3].user_texts[0], "User: Tell me of tides");
    let seen = provider.last();
    assert!(seen.user_texts[0].ends_with(SUMMARY) && seen.assistant_texts.is_empty());
    assert_has!(seen.user_texts.last(), "Is that all?");
    assert_eq!(notices(&main(&bridge)).await.matches("replaced by a summary").count(), 1);

    provider.script([essay(100_000), Step::error(400, "Not today"), Step::text("Still here.")]);
    main(&bridge).say("More").await;
    assert_eq!(main(&bridge).say("And now?").await["text"], "Still here.");
    let note = &provider.last().user_texts[0];
    assert!(note.contains("were dropped") && note.ends_with(SUMMARY), "{note}");
    assert_has!(notices(&main(&bridge)).await, "dropped, since a summary failed");

    provider.script([essay(100_000)]);
    main(&bridge).say("More").await;
    bridge.agent("ann").configure(json!({"daily_tokens": 1})).await;
    assert_eq!(main(&bridge).say("And now?").await["stop_reason"], "budget");
    assert_eq!((summaries(), provider.take_overflows()), (4, 0));
}

#[tokio::test]
async fn a_window_that_is_smaller_than_configured_is_learned_from_refusals() {
    let (provider, setup) = provider_with(16_000, 200_000).await;
    provider.answer_with(|seen| if is_for_summary(seen) { Step::text(SUMMARY) } else { essay(4_000) });
    let bridge = setup.start().await;
    for (number, model) in MODELS.into_iter().enumerate() {
        let conversation = bridge.agent("ann").conversation(&number.to_string());
        for _ in 0..25 {
            let turn = conversation.send(json!({"text": "Go on", "model": model})).await;
            assert_eq!(turn["stop_reason"], "end_turn", "{turn}");
        }
        assert_eq!(provider.take_overflows(), 1, "{model}");
        assert!(notices(&conversation).await.matches("replaced by a summary").count() >= 2);
    }
}

#[tokio::test]
async fn what_can_never_fit_gets_an_error_and_the_conversation_goes_on() {
    for (configured, overflows) in [(WINDOW, 0), (200_000, 1)] {
        let (provider, setup) = provider_with(WINDOW, configured).await;
        provider.answer_with(|_| essay(4_000));
        let bridge = setup.start().await;
        let conversation = bridge.agent("ann").conversation("main");
        conversation.say("Remember the tides").await;
        let turn = conversation.say(&"word ".repeat(40_000)).await;
        assert_eq!(turn["error"]["code"], "context_overflow");
        assert_has!(turn["error"]["message"], "as an attachment");
        assert_eq!(conversation.say("Sorry").await["stop_reason"], "end_turn");
        assert!(provider.last().user_texts[0].starts_with("Remember the tides"));
        assert_eq!((provider.count(), provider.take_overflows()), (2, overflows));

        let long = "word ".repeat(19_000);
        bridge.agent("ann").configure(json!({"instructions": long, "tools_md": long})).await;
        assert_has!(conversation.say("Hi").await["error"]["message"], "shorten `instructions`");
        bridge.agent("ann").configure(json!({"instructions": null, "tools_md": null})).await;
        assert_eq!(conversation.say("Hi").await["stop_reason"], "end_turn");

        let earlier = provider.count();
        provider.answer_with(|_| Step::error(400, "prompt is too long"));
        assert_eq!(conversation.say("Hi").await["error"]["code"], "context_overflow");
        assert!(provider.count() - earlier <= 12);
        provider.answer_with(|_| Step::text("Back."));
        assert_eq!(conversation.say("Hi").await["text"], "Back.");
    }
}

#[tokio::test]
async fn an_old_conversation_reads_no_more_events_than_a_young_one() {
    const TURNS: usize = 90;

    let provider = Provider::start().await;
    provider.answer_with(|_| Step::text("Yes."));
    let bridge = provider.setup().env("GANGWAY_LOG", "info,gangway_core::history=debug").start().await;
    let conversation = bridge.agent("ann").conversation("main");
    for _ in 0..TURNS {
        conversation.say("Well?").await;
        // A call that is refused for its arguments is logged like any other.
        conversation.call("terminal", json!({})).await;
    }
    assert_eq!(provider.last().user_texts.len(), TURNS);
    assert_eq!(conversation.events().await.len(), 6 * TURNS);
    let log = bridge.install.log();
    let lines = log.lines().filter(|line| line.contains("history loaded"));
    let read: Vec<_> =
        lines.map(|line| serde_json::from_str::<Value>(line).unwrap()["events"].as_u64().unwrap()).collect();
    assert!(read.len() == TURNS && read.iter().all(|events| *events <= 110), "{read:?}");
}

/// A provider with a real window, and a bridge that is told of another or the same.
async fn provider_with(real: u64, configured: u64) -> (Provider, Setup) {
    let provider = Provider::start().await;
    provider.limit_window(real);
    let tables = MODELS.map(|model| format!("[models.\"{model}\"]\ncontext_tokens = {configured}"));
    let setup = provider.setup().tables(&tables.join("\n"));
    (provider, setup)
}

fn essay(bytes: usize) -> Step {
    Step::text("tide ".repeat(bytes / 5))
}

fn is_for_summary(seen: &Seen) -> bool {
    seen.system.starts_with("Summarise")
}

async fn notices(conversation: &Conversation) -> String {
    let events = conversation.events().await;
    events.iter().filter(|event| event["type"] == "notice").map(|event| event["text"].to_string()).collect()
}
