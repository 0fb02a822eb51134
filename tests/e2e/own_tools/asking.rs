use gangway_tests::client::content;
use gangway_tests::provider::{MODELS, OUTPUT_TOKENS, Step};
use gangway_tests::{assert_has, assert_lacks};
use image::ImageFormat;
use serde_json::json;

use super::{obedient, orders};
use crate::files::documents::picture;
use crate::tenancy::set_secret;

#[tokio::test]
async fn another_request_condenses_a_file_or_looks_at_a_picture_within_the_permissions() {
    let provider = obedient().await;
    let models = format!("[models.'{}']\ncontext_tokens = 32000\nvision = false", MODELS[0]);
    let bridge = provider.setup().tables(&models).start().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));
    set_secret(&agent, "TOKEN", "hunter2hunter2").await;
    agent.shell("{ seq 20000; echo hunter2hunter2 the end; } >log; seq 200000 >huge").await;

    let turn = chat.say(&orders([json!(["brief", {"file_path": "log", "max_tokens": 400}])])).await;
    let asked: Vec<_> =
        provider.seen().into_iter().filter(|seen| seen.system.starts_with("Condense")).collect();
    let read: String = asked
        .iter()
        .map(|seen| seen.user_texts[0].replace("<text>\n", "").replace("\n</text>", ""))
        .collect();
    assert!(
        asked.len() > 1
            && read.starts_with("1\n2\n")
            && read.ends_with(" the end\n")
            && read.lines().count() == 20_001
    );
    assert_lacks!(read, "hunter2");
    assert_has!(asked[0].system, format!("at most {} words", 300_usize.div_ceil(asked.len())));
    assert_eq!(turn["usage"]["output_tokens"], (2 + asked.len() as u64) * OUTPUT_TOKENS);
    assert_has!(content(&agent.call("brief", json!({"file_path": "huge"})).await), "this covers the first");
    provider.script([Step::text("Short."), Step::refusal()]);
    assert_eq!(content(&agent.call("brief", json!({"text": "Long."})).await), "Short.");
    assert_has!(content(&agent.call("brief", json!({"text": "Long."})).await), "declined");

    agent.upload("a.bmp", picture(8, 8, ImageFormat::Bmp)).await;
    let describe = async |path| {
        content(&agent.call("describe_image", json!({"file_path": path, "question": "What?"})).await)
            .to_owned()
    };
    assert_has!(describe("a.bmp").await, "`vision_model`");
    agent.configure(json!({"vision_model": MODELS[1], "rules": [{"tool": "file_read", "match": "huge", "decision": "deny"}]})).await;
    provider.script([Step::text("A black square.")]);
    assert_eq!(describe("a.bmp").await, "A black square.");
    let seen = provider.last();
    assert!(MODELS[1].ends_with(&seen.model) && seen.images == 1 && seen.user_texts == ["What?"]);
    assert_has!(describe("log").await, "That is no PNG");
    assert_has!(content(&agent.call("brief", json!({"file_path": "huge"})).await), "denies it");

    let config = agent.call("config", json!({})).await;
    let (details, settings) = (&config["details"], bridge.client.get(&agent.path).await);
    assert_eq!((&details["model"], &details["secrets"][0]["name"]), (&json!(MODELS[0]), &json!("TOKEN")));
    assert!(
        details["settings"]
            .as_object()
            .unwrap()
            .iter()
            .all(|(name, value)| settings.get(name) == Some(value))
    );
    assert_lacks!(config.to_string(), "hunter2");
}
