//! Turns against the scripted provider, which fails a test whose requests a vendor would refuse.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Client, Conversation, Events, outcome};
use gangway_tests::provider::{CACHED_TOKENS, INPUT_TOKENS, KEY, MODELS, OUTPUT_TOKENS, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, eventually};
use image::ImageFormat;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::files::documents::picture;

const PAGE: &str = "<title>Harbour</title><h1>High tide</h1>\
    <button onclick=\"document.querySelector('h1').textContent = 'Low tide'\">Wait</button>";

#[tokio::test]
async fn every_vendor_drives_a_turn_through_all_nine_tools() {
    let provider = Provider::start().await;
    let site = Site::serve(Router::new().route("/", get(Html(PAGE)))).await;
    let bridge = provider.setup().route("harbour.test:80", site.address).start().await;
    let url = "http://harbour.test/";

    for (number, model) in MODELS.into_iter().enumerate() {
        let file = format!("notes/{number}.txt");
        let click =
            json!({"url": url, "actions": [{"type": "click", "selector": "button"}], "extract_after": "h1"});
        provider.script([
            Step::call("file_write", json!({"file_path": file, "content": model})).saying("First a note."),
            Step::call("terminal", json!({"command": format!("tr a-z A-Z < {file}")})),
            Step::calls([
                ("file_read", json!({"file_path": file})),
                ("file_list", json!({"directory_path": "notes"})),
            ]),
            Step::call("web_browse", json!({"url": url})),
            Step::calls([
                ("web_screenshot", json!({"url": url})),
                ("web_scrape", json!({"url": url, "selector": "h1"})),
            ]),
            Step::call("web_click_extract", click),
            Step::call("http_request", json!({"url": url})),
            Step::text("All nine ran."),
        ]);
        let conversation = bridge.agent("ann").conversation(&number.to_string());
        let turn = say(&conversation, model, "Try every tool").await;
        assert_eq!((&turn["text"], &turn["rounds"]), (&json!("All nine ran."), &json!(7)));
        let usage =
            ["input_tokens", "cache_read_tokens", "output_tokens"].map(|count| turn["usage"][count].clone());
        assert_eq!(usage, [INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS].map(|count| json!(8 * count)));

        let seen = provider.last();
        let (shouted, listed) = (model.to_uppercase(), format!("{number}.txt"));
        let expected =
            [&file, &shouted, model, &listed, "Harbour", ".png", "High tide", "Low tide", "<button"];
        assert_eq!((seen.results.len(), seen.images, seen.reasoning_replayed), (9, 1, 7), "{model}");
        seen.results.iter().zip(expected).for_each(|(result, part)| assert_has!(result.content, part));
        let events = conversation.events().await;
        assert!(events.iter().all(|event| event["result"]["is_error"] != true), "{events:?}");
    }
}

#[tokio::test]
async fn one_conversation_moves_across_all_vendors_and_back() {
    let (provider, bridge) = start().await;
    let conversation = bridge.agent("ann").conversation("main");
    bridge.agent("ann").upload("dot.png", picture(8, 8, ImageFormat::Png)).await;

    for (number, model) in MODELS.into_iter().chain(MODELS.into_iter().rev()).enumerate() {
        let calls = Step::calls([("file_read", json!({"file_path": "dot.png"})), echo(model)]);
        provider.script([calls.saying("Looking."), Step::text(format!("Answer {number}"))]);
        say(&conversation, model, &format!("Question {number}")).await;

        let seen = provider.last();
        assert!(model.ends_with(&seen.model));
        let counts = [
            seen.user_texts.len(),
            seen.results.len() / 2,
            seen.images,
            seen.assistant_texts.len().div_ceil(2),
        ];
        assert_eq!(counts, [number + 1; 4], "{model}");
        assert_has!(seen.results.last().unwrap().content, model);
    }
}

#[tokio::test]
async fn a_compatible_server_works_on_each_protocol_and_never_through_a_proxy() {
    let provider = Provider::start().await;
    let proxy = Site::serve(Router::new().fallback(StatusCode::FORBIDDEN)).await;
    for protocol in ["anthropic", "openai-responses", "openai-chat"] {
        let base_url = provider.base_url("local");
        let tables = format!(
            "[providers.local]\nprotocol = \"{protocol}\"\nbase_url = \"{base_url}\"\n\
             [models.\"local/maker/small:8b\"]\nvision = false"
        );
        let setup = Setup::default().tables(&tables).env("HTTP_PROXY", &format!("http://{}", proxy.address));
        let bridge = setup.agent("max_rounds = 1").start().await;
        provider.script([Step::calls([echo("one"), echo("two")]), Step::text("Both ran.")]);
        let message = json!({"text": "Run both", "attachments": [attachment()], "tool_choice": "terminal"});
        let turn = bridge.agent("ann").conversation("main").send(message).await;
        assert_eq!(turn["text"], "Both ran.", "{protocol}: {turn}");

        let seen = provider.last();
        assert_eq!((seen.model.as_str(), seen.images, seen.tools_barred), ("maker/small:8b", 0, true));
        assert_has!(seen.user_texts[0], "cannot see");
        assert_has!(seen.results[0].content, "one");
        assert_has!(seen.results[1].content, "two");
    }
}

#[tokio::test]
async fn each_request_starts_with_the_one_before_it_also_after_a_restart() {
    let (provider, mut bridge) = start().await;
    for round in 0..2 {
        for (number, model) in MODELS.into_iter().enumerate() {
            provider.script([Step::calls([echo("hello")]), Step::text("Done.")]);
            say(&bridge.agent("ann").conversation(&number.to_string()), model, "Say hello").await;
        }
        if round == 0 {
            bridge.crash_and_restart().await;
        }
    }
    for model in MODELS {
        let requests: Vec<_> =
            provider.seen().into_iter().filter(|seen| model.ends_with(&seen.model)).collect();
        assert_eq!(requests.iter().map(|seen| seen.reasoning_replayed).collect::<Vec<_>>(), [0, 1, 2, 3]);
        for pair in requests.windows(2) {
            let earlier = pair[0].body.to_string();
            assert_has!(pair[1].body.to_string(), earlier.strip_suffix("]}").unwrap());
        }
    }
}

#[tokio::test]
async fn signed_reasoning_goes_back_with_its_results_after_a_crash_in_mid_turn() {
    let (provider, mut bridge) = start().await;
    for (number, model) in MODELS.into_iter().enumerate() {
        let never = Arc::new(Notify::new());
        provider.script([Step::calls([echo("once")]), Step::text("Lost.").after(never), Step::text("Done.")]);
        let conversation = |bridge: &Bridge| bridge.agent("ann").conversation(&number.to_string());
        let turn = conversation(&bridge).send(json!({"text": "Go", "model": model, "wait": false})).await;
        eventually("the results are sent", async || provider.count() == 3 * number + 2).await;
        bridge.crash_and_restart().await;

        assert_eq!(conversation(&bridge).wait(&turn).await["text"], "Done.", "{model}");
        assert_eq!(provider.last().reasoning_replayed, 1);
    }
}

#[tokio::test]
async fn forcing_barring_and_new_instructions_leave_a_history_that_every_vendor_takes() {
    let (provider, bridge) = start().await;
    for (number, model) in MODELS.into_iter().enumerate() {
        let agent = bridge.agent("ann");
        agent.configure(json!({"max_rounds": 1, "instructions": "Be brief."})).await;
        let conversation = agent.conversation(&number.to_string());
        provider.script([Step::calls([echo("forced")]), Step::calls([echo("barred")]).saying("One more?")]);
        let turn = conversation.send(json!({"text": "Go", "model": model, "tool_choice": "terminal"})).await;
        assert_eq!(turn["stop_reason"], "max_rounds", "{turn}");
        let [first, second] = provider.seen().last_chunk().cloned().unwrap();
        assert_eq!((first.forced_tool.as_deref(), second.tools_barred), (Some("terminal"), true));

        provider.script([Step::empty(), Step::refusal(), Step::text("Fine.")]);
        say(&conversation, model, "And?").await;
        assert_eq!(
            conversation.send(json!({"text": "Well?", "model": model})).await["stop_reason"],
            "refusal"
        );
        agent.configure(json!({"instructions": "Be thorough."})).await;
        say(&conversation, model, "Again").await;
        let seen = provider.last();
        assert_has!(seen.system, "Be thorough.");
        assert_eq!((seen.results.len(), seen.reasoning_replayed), (1, 0));
    }
}

#[tokio::test]
async fn a_call_that_is_cut_off_or_broken_never_runs_and_the_model_is_told() {
    let (provider, bridge) = start().await;
    let agent = bridge.agent("ann");
    agent.upload("a.md", "kept").await;
    for (number, model) in MODELS.into_iter().enumerate() {
        let steps = [
            Step::cut_off_call("file_write", r##"{"file_path":"a.md","content":"# Ti"##),
            Step::cut_off_call("file_write", r#"{"file_path":"a.md","content":""}"#),
            Step::raw_call("file_write", r#"{"file_path":"a.md"}{"content":""}"#),
            Step::call("file_write", json!({"file_path": "a.md"})),
            Step::call("no such.tool", json!({})),
        ];
        let conversation = agent.conversation(&number.to_string());
        for (step, told) in steps.into_iter().zip(["limit", "limit", "JSON", "content", "no such.tool"]) {
            provider.script([step, Step::text("Sorry.")]);
            say(&conversation, model, "Write it").await;
            assert_has!(provider.last().results.last().unwrap().content, told);
        }
    }
    assert_eq!(agent.download("a.md").await, b"kept");
}

#[tokio::test]
async fn after_a_stall_or_a_broken_stream_only_that_request_is_repeated() {
    let provider = Provider::start().await;
    let tables =
        MODELS.map(|model| format!("[providers.{}]\nidle_seconds = 2", model.split('/').next().unwrap()));
    let bridge = provider.setup().tables(&tables.join("\n")).start().await;
    for (number, model) in MODELS.into_iter().enumerate() {
        provider.script([
            Step::call("terminal", json!({"command": format!("echo {number} >> runs")})),
            Step::stall_after("Stalled"),
            Step::drop_after("Dropped"),
            Step::error(503, "Overloaded"),
            Step::text("Whole."),
        ]);
        let conversation = bridge.agent("ann").conversation(&number.to_string());
        let request = bridge.client.request(Method::POST, &format!("{}/messages", conversation.path));
        let response =
            request.json(&json!({"text": "Go", "model": model, "stream": true})).send().await.unwrap();
        let events = Events::new(response).through("turn.finished").await;

        let texts = events.split(|event| event["type"] == "text.reset").map(|events| {
            let deltas = events.iter().filter(|event| event["type"] == "text.delta");
            deltas.map(|event| event["text"].as_str().unwrap()).collect::<String>()
        });
        assert_eq!(texts.collect::<Vec<_>>(), ["Stalled", "Dropped", "Whole."], "{model}");
        assert_eq!(events.last().unwrap()["text"], "Whole.");
        assert_lacks!(json!(conversation.events().await).to_string(), "Stalled");
    }
    assert_eq!(bridge.agent("ann").download("runs").await, b"0\n1\n2\n3\n");
}

#[tokio::test]
async fn a_rejected_image_or_signature_is_dropped_and_the_conversation_goes_on() {
    let (provider, bridge) = start().await;
    for (number, model) in MODELS.into_iter().enumerate() {
        let conversation = bridge.agent("ann").conversation(&number.to_string());
        provider.script([Step::text("A dot.")]);
        conversation.send(json!({"text": "See", "model": model, "attachments": [attachment()]})).await;
        assert_eq!(provider.last().images, 1);

        provider.script([
            Step::error(400, "Could not process image"),
            Step::text("Gone."),
            Step::text("Still gone."),
        ]);
        for _ in 0..2 {
            say(&conversation, model, "Look again").await;
            assert_eq!(provider.last().images, 0);
        }
        provider.script([Step::error(400, "Invalid signature"), Step::text("Afresh.")]);
        say(&conversation, model, "Think again").await;
        assert_eq!(provider.last().reasoning_replayed, 0);
    }
}

#[tokio::test]
async fn a_key_that_the_server_quotes_reaches_neither_errors_nor_logs() {
    let provider = Provider::start().await;
    let setup = provider.setup().env("GANGWAY_LOG", "trace");
    let bridge = setup.env("XAI_API_KEY", &format!("wrong-{KEY}")).start().await;
    let conversation = bridge.agent("ann").conversation("main");
    for model in MODELS {
        let vendor = model.split('/').next().unwrap();
        provider.script([500, 401].map(|status| Step::error(status, format!("I got {vendor}-{KEY}"))));
        let turn = conversation.send(json!({"text": "Hi", "model": model})).await;
        assert_eq!(turn["stop_reason"], "error");
        assert_has!(turn["error"].to_string(), format!("[key]. Check {}_API_KEY", vendor.to_uppercase()));
    }
    assert_lacks!(json!(conversation.events().await).to_string(), KEY);
    assert_has!(bridge.install.log(), "I got [key]");
    assert_lacks!(bridge.install.log(), KEY);
}

#[tokio::test]
async fn callers_with_their_own_loop_get_tools_and_results_in_five_formats() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("ann");
    agent.upload("dot.png", picture(8, 8, ImageFormat::Png)).await;
    let (name, arguments) = ("file_read", json!({"file_path": "dot.png"}));
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let chat =
        json!({"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]});
    let anthropic = json!({
        "role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": name, "input": arguments}],
    });
    let responses =
        json!([{"type": "function_call", "call_id": "c1", "name": name, "arguments": arguments.to_string()}]);
    let gemini =
        json!({"role": "model", "parts": [{"functionCall": {"id": "c1", "name": name, "args": arguments}}]});

    for (format, message, schema, id, image) in [
        (
            "anthropic",
            &anthropic,
            "/0/input_schema",
            "/0/content/0/tool_use_id",
            "/0/content/0/content/1/source/data",
        ),
        ("openai", &chat, "/0/function/parameters", "/0/tool_call_id", "/1/content/1/image_url/url"),
        ("xai", &chat, "/0/function/parameters", "/0/tool_call_id", "/1/content/1/image_url/url"),
        ("openai-responses", &responses, "/0/parameters", "/0/call_id", "/0/output/1/image_url"),
        (
            "gemini",
            &gemini,
            "/0/functionDeclarations/0/parametersJsonSchema",
            "/0/parts/0/functionResponse/id",
            "/0/parts/1/inlineData/data",
        ),
    ] {
        let tools = bridge.client.get(&format!("/v1/tools?format={format}")).await;
        assert_eq!(tools["data"].pointer(schema).unwrap()["type"], "object", "{format}");
        assert_eq!(bridge.client.get(&format!("{}/tools?format={format}", agent.path)).await, tools);

        let path = format!("{}/tool-calls?format={format}", agent.path);
        let results = &bridge.client.post(&path, json!({"message": message})).await["data"];
        assert_eq!(results.pointer(id).unwrap(), "c1", "{results}");
        assert_has!(results.pointer(image).unwrap(), BASE64_STANDARD.encode(b"\x89PNG\r\n"));

        let (status, refusal) =
            bridge.client.send(Method::POST, &path, json!({"message": {"choices": []}})).await;
        assert_eq!(status, StatusCode::BAD_REQUEST);
        assert_has!(refusal["error"]["message"], "does not fit this format");
    }
}

/// The other tests mean little unless this holds.
#[tokio::test]
async fn the_scripted_provider_refuses_invalid_requests() {
    let provider = Provider::start().await;
    let user = json!({"role": "user", "content": "Hi"});
    let said =
        |block: Value| json!({"role": "assistant", "content": [block, {"type": "text", "text": "So"}]});
    let call = json!({"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let called = |times: usize| json!({"role": "assistant", "tool_calls": vec![&call; times]});
    let result = json!({"role": "tool", "tool_call_id": "a", "content": "seen"});
    let url =
        format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture(2_001, 8, ImageFormat::Png)));
    let wide = json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]});
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "made up"});
    let reasoning = json!({"type": "reasoning", "id": "rs_0_0", "encrypted_content": "made up"});

    for (vendor, history, reason) in [
        ("anthropic", json!([user, said(thinking), user]), "Invalid `signature`"),
        ("anthropic", json!([user, said(json!({"type": "text", "text": " "})), user]), "white space"),
        ("openai", json!([user, reasoning, user]), "could not be verified"),
        ("gemini", json!([user, called(1), result]), "missing a thought_signature"),
        ("gemini", json!([{"role": "user", "content": "Hi", "store": true}]), "unknown field"),
        ("xai", json!([user, called(1), user]), "without results"),
        ("xai", json!([user, result]), "follows no such call"),
        ("xai", json!([user, called(2), result, result]), "unique"),
        ("xai", json!([wide]), "exceed 2000 pixels"),
    ] {
        let (path, mut body) = match vendor {
            "anthropic" => ("v1/messages", json!({"messages": history, "max_tokens": 9})),
            "openai" => ("/responses", json!({"input": history, "store": false})),
            _ => ("/chat/completions", json!({"messages": history})),
        };
        (body["model"], body["stream"]) = (json!("any"), json!(true));
        let key = format!("{vendor}-{KEY}");
        let request = Client::new(&provider.base_url(vendor), &key).request(Method::POST, path);
        let request = request.header("anthropic-version", "2023-06-01");
        assert_eq!(outcome(request.json(&body)).await.0, StatusCode::BAD_REQUEST);
        assert_has!(provider.take_refusals().concat(), reason);
    }
}

async fn start() -> (Provider, Bridge) {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    (provider, bridge)
}

/// Sends a message whose turn must end well.
async fn say(conversation: &Conversation, model: &str, text: &str) -> Value {
    let turn = conversation.send(json!({"text": text, "model": model})).await;
    assert_eq!(turn["stop_reason"], "end_turn", "{model}: {turn}");
    turn
}

fn echo(word: &str) -> (&'static str, Value) {
    ("terminal", json!({"command": format!("echo {word}")}))
}

fn attachment() -> Value {
    json!({"name": "dot.png", "data": BASE64_STANDARD.encode(picture(8, 8, ImageFormat::Png))})
}
