//! The OpenAI-compatible entrance, as chat apps use it.

use axum::Router;
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{StreamExt, TryStreamExt};
use gangway_tests::client::{Client, outcome};
use gangway_tests::provider::{CACHED_TOKENS, INPUT_TOKENS, MODELS, OUTPUT_TOKENS, Provider, Step};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks, eventually, python};
use image::ImageFormat;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

use crate::files::documents::picture;
use crate::tenancy::new_user;

const ROUTE: &str = "/v1/chat/completions";

/// Messages that take turns, the user's first.
fn chat(texts: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages = roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text}));
    json!({"model": "gangway", "messages": messages.collect::<Vec<_>>()})
}

fn with(mut request: Value, name: &str, value: Value) -> Value {
    request[name] = value;
    request
}

fn post(client: &Client, request: &Value) -> RequestBuilder {
    client.request(Method::POST, ROUTE).json(request)
}

async fn answer(client: &Client, request: Value) -> String {
    client.post(ROUTE, request).await["choices"][0]["message"]["content"].as_str().unwrap().to_owned()
}

/// The data of each message of the stream.
async fn open_stream(client: &Client, request: Value) -> futures::stream::BoxStream<'static, String> {
    let response = post(client, &with(request, "stream", json!(true))).send().await.unwrap();
    let messages =
        sse_stream::SseStream::from_bytes_stream(response.error_for_status().unwrap().bytes_stream());
    messages.try_filter_map(async |message| Ok(message.data)).map(Result::unwrap).boxed()
}

async fn chunks(client: &Client, request: Value) -> Vec<Value> {
    let mut all: Vec<_> = open_stream(client, request).await.collect().await;
    assert_eq!(all.pop().unwrap(), "[DONE]");
    all.iter().map(|data| serde_json::from_str(data).unwrap()).collect()
}

fn joined(chunks: &[Value], field: &str) -> String {
    chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"][field].as_str()).collect()
}

/// The first line of each message of the user's, and each result.
fn history(provider: &Provider) -> (Vec<String>, Vec<String>) {
    let seen = provider.last();
    let first_line = |text: &str| text.lines().next().unwrap().to_owned();
    let results = seen.results.iter().map(|result| first_line(&result.content));
    (seen.user_texts.iter().map(|text| first_line(text)).collect(), results.collect())
}

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

async fn count(client: &Client, list: &str) -> usize {
    client.get(list).await["data"].as_array().unwrap().len()
}

#[tokio::test]
async fn a_chat_keeps_its_results_when_continued_edited_regenerated_or_stopped() {
    let provider = Provider::start().await;
    let mut bridge =
        provider.setup().agent("instructions = 'Be the agent.'").agent("max_timeout = 600").start().await;
    let conversations = "/v1/agents/openai:default/conversations";

    provider.script([Step::shell("mkdir d; cd d; echo first").saying("Looking."), Step::text("One.")]);
    let mut request = with(chat(&["1"]), "tools", json!([{"type": "function", "function": {"name": "own"}}]));
    request["messages"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({"role": "system", "content": "Be the app."}));
    let first = bridge.client.post(ROUTE, with(request, "temperature", json!(0.2))).await;
    assert_eq!(
        first["choices"],
        json!([{"index": 0, "message": {"role": "assistant", "content": "One."}, "finish_reason": "stop"}])
    );
    assert_eq!((&first["object"], &first["model"]), (&json!("chat.completion"), &json!(MODELS[0])));
    let prompt_tokens = 2 * (INPUT_TOKENS + CACHED_TOKENS);
    let usage = json!({
        "prompt_tokens": prompt_tokens, "completion_tokens": 2 * OUTPUT_TOKENS,
        "total_tokens": prompt_tokens + 2 * OUTPUT_TOKENS, "prompt_tokens_details": {"cached_tokens": 2 * CACHED_TOKENS},
    });
    assert_eq!(first["usage"], usage);
    let seen = provider.last();
    assert_has!(seen.system.split_once("Be the agent.").unwrap().1, "Be the app.");
    assert!(seen.tools.contains(&"terminal".to_owned()) && !seen.tools.contains(&"own".to_owned()));

    bridge.crash_and_restart().await;
    let client = &bridge.client;
    provider.script([Step::shell("echo second; false").saying("Looking."), Step::text("Two.")]);
    let request =
        with(chat(&["1", "<think>x</think>\nOne. ", "2"]), "stream_options", json!({"include_usage": true}));
    let second = chunks(client, request).await;
    let two = &joined(&second, "content");
    assert_eq!(two, "Looking.\n\nTwo.");
    assert_has!(joined(&second, "reasoning_content"), "\n\n▸ `terminal echo second; false`\n\n✗ `");
    assert_eq!(second[second.len() - 2]["choices"][0]["finish_reason"], "stop");
    assert_eq!(
        (&second[second.len() - 1]["choices"], &second[second.len() - 1]["usage"]),
        (&json!([]), &usage)
    );
    assert_eq!(history(&provider), (texts(&["1", "2"]), texts(&["first", "second"])));
    assert_eq!(count(client, conversations).await, 1);

    provider.script([Step::shell("pwd"), Step::text("Two again.")]);
    assert_eq!(answer(client, chat(&["1", "One.", "2"])).await, "Two again.");
    assert_eq!(history(&provider), (texts(&["1", "2"]), texts(&["first", "/root/d"])));

    provider.answer_with(|_| Step::text("Fine."));
    for (resent, users, results, conversation_count) in [
        (&["1", "One.", "2", two, "3"][..], &["1", "2", "3"][..], &["first", "second"][..], 2),
        (&["1", "One.", "2", "Two again.", "3"], &["1", "2", "3"], &["first", "/root/d"], 2),
        (&["1", "One.", "2", "Two again.", "edited"], &["1", "2", "edited"], &["first", "/root/d"], 3),
        (
            &["1", "One.", "2", "Two again.", "edited", "Fine.", "4", "Elsewhere.", "5"],
            &["1", "2", "edited", "4", "5"],
            &["first", "/root/d"],
            4,
        ),
        (&["other", "One.", "2"], &["other", "2"], &[], 5),
        (&["1", "Rewritten.", "2"], &["1", "2"], &["first"], 6),
    ] {
        answer(client, chat(resent)).await;
        assert_eq!(history(&provider), (texts(users), texts(results)), "{resent:?}");
        assert_eq!(count(client, conversations).await, conversation_count, "{resent:?}");
    }
    assert_eq!(provider.last().assistant_texts, ["Looking.", "Rewritten."]);

    answer(client, chat(&["<context>found</context> Why?"])).await;
    answer(client, chat(&["Why?", "Fine.", "And?"])).await;
    assert_eq!(history(&provider).0, ["<context>found</context> Why?", "And?"]);

    let agent = bridge.agent("openai:default");
    // Its timeout outlasts the test's patience, so that only the hanging up can end it.
    let endless = json!({"command": "echo begun; touch /root/begun; sleep 1234", "timeout": 600});
    provider.script([Step::call("terminal", endless)]);
    let stream = open_stream(client, chat(&["slow"])).await;
    eventually("it runs", async || agent.shell("ls").await.contains("begun")).await;
    drop(stream);
    eventually("it ends", async || !agent.shell("ps -eo args").await.contains("sleep 1234")).await;
    let stopped =
        json!({"messages": [{"role": "user", "content": "slow"}, {"role": "user", "content": "stop"}]});
    answer(client, stopped).await;
    assert_eq!(history(&provider), (texts(&["slow", "stop"]), texts(&["begun"])));

    provider.script([Step::stall_after("Roses are red")]);
    let mut stream = open_stream(client, chat(&["a poem"])).await;
    while !stream.next().await.unwrap().contains("Roses") {}
    drop(stream);
    // The first goes on in the conversation, and the second is that regenerated.
    for _ in 0..2 {
        answer(client, chat(&["a poem", "Roses are"])).await;
        assert_has!(provider.last().user_texts.concat(), "this much of it: \"Roses are\"");
    }
}

#[tokio::test]
async fn a_request_that_is_sent_again_runs_nothing_twice() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    let (client, agent) = (&bridge.client, bridge.agent("openai:default"));

    provider
        .script([Step::shell("echo ran >>runs; until [ -e go ]; do sleep .05; done"), Step::text("Done.")]);
    tokio::select! {
        _ = post(client, &chat(&["work"])).send() => panic!("it cannot have ended"),
        () = eventually("it runs", async || agent.shell("ls").await.contains("runs")) => {}
    }
    agent.shell("touch go").await;
    let (_, retried) = outcome(post(client, &chat(&["work"])).header("x-stainless-retry-count", 1)).await;
    assert_eq!(retried["choices"][0]["message"]["content"], "Done.");

    provider.script([Step::shell("echo keyed >>runs"), Step::text("Keyed.")]);
    for _ in 0..2 {
        let (_, keyed) = outcome(post(client, &chat(&["work"])).header("idempotency-key", "k")).await;
        assert_eq!(keyed["choices"][0]["message"]["content"], "Keyed.");
    }
    assert_eq!(outcome(post(client, &chat(&["other"])).header("idempotency-key", "k")).await.0, 409);
    assert_eq!(agent.shell("cat runs").await, "ran\nkeyed\n");
}

#[tokio::test]
async fn approvals_and_questions_are_answered_in_the_chat() {
    let provider = Provider::start().await;
    let rule = r#"rules = [{ tool = "terminal", match = "id*", decision = "ask", admin = true }]"#;
    let setup = provider.setup().agent("permissions = 'ask'").agent(rule);
    let bridge = setup.tables("[openai]\nprogress = 'content'").start().await;
    let client = &bridge.client;
    let mut said = texts(&[]);
    let mut say = async |text: &str| {
        said.push(text.to_owned());
        let reply = chunks(client, chat(&said.iter().map(String::as_str).collect::<Vec<_>>())).await;
        said.push(joined(&reply, "content"));
        said.last().unwrap().clone()
    };

    provider.script([
        Step::call("file_write", json!({"file_path": "a.md", "content": "```\nx\n"})).saying("I will write."),
        Step::shell("cat a.md"),
        Step::call("ask_user", json!({"question": "Which?", "choices": ["Red", "Blue"]})),
        Step::shell("id -u"),
        Step::text("All done."),
    ]);
    let asked = say("go").await;
    assert!(asked.starts_with("I will write.\n\n**May I run this?** `file_write a.md`"), "{asked}");
    assert_has!(asked, "````diff\n");
    assert_has!(asked, "**allow**, **always** (for `/root/*`), **deny**, **never** (for `/root/a.md`)");
    assert!(
        say("Yes.").await.starts_with("> ▸ `file_write a.md`\n\n**May I run this?** `terminal cat a.md`")
    );
    assert!(say("yes, but ask me first").await.ends_with("Which?\n\n1. Red\n2. Blue"));
    assert_has!(say("2").await, "Only an admin can allow it.");
    let refused = say("allow").await;
    assert!(refused.starts_with("Not done: ") && refused.contains("`terminal id -u`"), "{refused}");

    let pending = client.get("/v1/agents/openai:default/pending").await;
    let route = format!("/v1/agents/openai:default/pending/{}", pending["data"][0]["id"].as_str().unwrap());
    client.post(&route, json!({"decision": "allow"})).await;
    assert!(say("allow").await.ends_with("`terminal id -u`\n\nAll done."));
    let (users, results) = history(&provider);
    assert_eq!(users, ["go"]);
    assert_has!(results[1], "denied this call, and said: yes, but ask me first");
    assert_eq!(results[2..], ["The user answered: Blue", "0"]);

    // As from an app that compares models: all ask in the same words before any is answered.
    let (compared, mut asked) = ([MODELS[0], MODELS[0], MODELS[1]], String::new());
    for model in compared {
        provider.script([Step::shell("touch each")]);
        asked = answer(client, with(chat(&["compare"]), "model", json!(model))).await;
    }
    for model in compared {
        provider.script([Step::text("Touched.")]);
        answer(client, with(chat(&["compare", &asked, "allow"]), "model", json!(model))).await;
        assert!(model.ends_with(&provider.last().model), "{model}");
        assert_eq!(history(&provider).0, ["compare"], "{model}");
    }

    provider.script([Step::shell("touch unseen"), Step::text("Left.")]);
    answer(client, chat(&["tidy"])).await;
    answer(client, chat(&["tidy", "Shall I give you some tips?", "yes"])).await;
    assert_has!(history(&provider).1[0], "denied this call, and said: yes");
}

#[tokio::test]
async fn images_go_in_and_screenshots_and_files_come_out_as_links() {
    let provider = Provider::start().await;
    let site =
        Site::serve(Router::new().route("/a.png", get(async || picture(4, 4, ImageFormat::Png)))).await;
    let bridge = provider.setup().route("site.test:80", site.address).start().await;
    let client = &bridge.client;
    let showing = |urls: &[&str]| {
        let images = urls.iter().map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
        let content: Vec<_> = [json!({"type": "text", "text": "Look."})].into_iter().chain(images).collect();
        json!({"messages": [{"role": "user", "content": content}]})
    };
    let data_url =
        &format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture(4, 4, ImageFormat::Png)));

    provider.script([
        Step::shell("echo '<h1>Hi</h1>' >'a](b).html'"),
        Step::call("web_screenshot", json!({"url": "file:///root/a](b).html"})),
        Step::call("send_file", json!({"file_path": "a](b).html"})),
        Step::text("There."),
    ]);
    let text = answer(client, showing(&[data_url, "http://site.test/a.png"])).await;
    assert_eq!(provider.seen()[0].images, 2);
    let [screenshot, file, "There."] = text.split("\n\n").collect::<Vec<_>>()[..] else { panic!("{text}") };
    let follow = async |markdown: &str, start: &str| {
        let url = markdown.strip_prefix(start).unwrap().split_once(')').unwrap().0;
        client.http.get(url).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap()
    };
    assert!(image::load_from_memory(&follow(screenshot, "![web screenshot](").await).unwrap().width() > 100);
    assert_eq!(follow(file, r"[a\]\(b\).html](").await, "<h1>Hi</h1>\n");

    let (status, refused) = client.send(Method::POST, ROUTE, showing(&["http://hidden.test/a.png"])).await;
    assert_eq!(status, 400);
    assert_has!(refused["error"]["message"], "`egress_allow`");

    provider.script([Step::text("A square.")]);
    answer(client, with(showing(&[data_url]), "model", json!("gangway:plain"))).await;
    assert_eq!(provider.last().images, 1);
}

#[tokio::test]
async fn keys_users_and_names_pick_the_agent_and_the_model() {
    let provider = Provider::start().await;
    provider.answer_with(|_| Step::text("Fine."));
    let bridge = provider.setup().agent("models = ['openai/*', 'xai/grok-old']").start().await;
    let client = &bridge.client;

    let listed = client.get("/v1/models").await;
    let ids: Vec<_> =
        listed["data"].as_array().unwrap().iter().map(|model| model["id"].as_str().unwrap()).collect();
    let names = ["gangway", MODELS[0], MODELS[1], "xai/grok-old"].map(str::to_owned);
    assert_eq!(ids, [names.clone(), names.map(|name| name + ":plain")].concat());
    assert_eq!(client.get(&format!("/v1/models/{}", MODELS[1])).await["object"], "model");
    let own = client.get("/v1/agents/new/models").await;
    assert_eq!(own["data"][0], json!({"id": MODELS[0], "is_default": true}));
    assert_eq!(count(client, "/v1/agents").await, 0);

    let plain = chunks(client, with(chat(&["a", "b", "Title?"]), "model", json!("gpt-6.2-sol:plain"))).await;
    assert_eq!(
        (joined(&plain, "content"), &plain[0]["model"]),
        ("Fine.".to_owned(), &json!("openai/gpt-6.2-sol:plain"))
    );
    let seen = provider.last();
    assert_eq!((seen.tools.len(), seen.user_texts), (0, texts(&["a", "Title?"])));
    assert_lacks!(seen.system, "Linux");
    assert_eq!(count(client, "/v1/agents/openai:default/conversations").await, 0);
    assert_eq!(count(client, "/v1/usage").await, 1);
    assert_eq!(client.post(ROUTE, with(chat(&["a"]), "model", json!("gpt-3"))).await["model"], MODELS[0]);

    let of = |user: &str| with(chat(&["a"]), "user", json!(user));
    answer(client, of("ann@example.com")).await;
    outcome(post(client, &of("ann@example.com")).header("x-openwebui-user-id", "42")).await;
    let user = new_user(&bridge, "own").await;
    let (status, _) = outcome(post(&user, &of("other")).header("x-openwebui-user-id", "other")).await;
    assert_eq!((status, user.get("/v1/models").await), (StatusCode::OK, listed));
    let agents = client.get("/v1/agents").await;
    let agents: Vec<_> = agents["data"].as_array().unwrap().iter().map(|agent| &agent["id"]).collect();
    assert_eq!(agents, ["openai:42", "openai:ann@example.com", "openai:default", "own"]);

    answer(client, with(chat(&["a", "Fine.", "b"]), "user", json!("stranger"))).await;
    assert_eq!(count(client, "/v1/agents/openai:stranger/conversations").await, 1);
    assert_eq!(bridge.install.containers().len(), 0);
}

#[tokio::test]
async fn errors_have_openais_shape() {
    let provider = Provider::start().await;
    let bridge = provider.setup().agent("models = []").start().await;
    let (client, stranger) = (&bridge.client, Client::new(&bridge.client.url, "wrong"));
    bridge.agent("openai:spent").configure(json!({"daily_tokens": 0})).await;
    let hello = |name, value| post(client, &with(chat(&["a"]), name, value));
    let part = |part| hello("messages", json!([{"role": "user", "content": [part]}]));
    provider.script([Step::error(401, "bad key"), Step::error(401, "bad key")]);

    for (request, status, kind, code) in [
        (post(&stranger, &chat(&["a"])), 401, "authentication_error", "unauthorized"),
        (stranger.request(Method::GET, "/v1/models"), 401, "authentication_error", "unauthorized"),
        (client.request(Method::GET, "/v1/models/a/b"), 404, "invalid_request_error", "model_not_found"),
        (client.request(Method::POST, ROUTE).body("{"), 400, "invalid_request_error", "malformed_json"),
        (hello("messages", json!([])), 400, "invalid_request_error", "bad_request"),
        (post(client, &chat(&[" "])), 400, "invalid_request_error", "bad_request"),
        (hello("user", json!({"name": "no id"})), 400, "invalid_request_error", "bad_request"),
        (part(json!({"type": "video"})), 400, "invalid_request_error", "bad_request"),
        (
            part(json!({"type": "image_url", "image_url": "file:///a"})),
            400,
            "invalid_request_error",
            "bad_request",
        ),
        (hello("n", json!(2)), 400, "invalid_request_error", "unsupported_value"),
        (hello("model", json!(MODELS[1])), 403, "permission_error", "model_not_allowed"),
        (hello("user", json!("spent")), 429, "insufficient_quota", "insufficient_quota"),
        (post(client, &chat(&["a"])), 502, "server_error", "provider_key_refused"),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), status, "{code}");
        assert_eq!(response.headers().contains_key("x-should-retry"), matches!(status, 429 | 502), "{code}");
        let body: Value = response.json().await.unwrap();
        let message = body["error"]["message"].as_str().unwrap();
        assert_eq!(body, json!({"error": {"message": message, "type": kind, "param": null, "code": code}}));
    }
    assert_eq!(chunks(client, chat(&["a"])).await.pop().unwrap()["error"]["code"], "provider_key_refused");

    let unread = post(&stranger, &chat(&["a"])).send().await.unwrap();
    assert_eq!(unread.headers()["connection"], "close");

    provider.script([Step::drop_after("Half a rep"), Step::text("A reply.")]);
    let mended = joined(&chunks(client, chat(&["a"])).await, "content");
    assert_eq!(mended, "Half a rep\n\n*(The reply broke off, and starts again.)*\n\nA reply.");
}

#[tokio::test]
async fn a_late_follower_catches_up_on_the_reply_and_the_output_so_far() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    let conversation = bridge.agent("a").conversation("c");
    provider
        .script([Step::shell("echo so far; until [ -e go ]; do sleep .05; done"), Step::stall_after("Half")]);
    let mut early = conversation.follow(0).await;
    conversation.queue("go").await;
    let late = async |kind| {
        let response = conversation.stream(0).query(&[("catch_up", true)]).send().await.unwrap();
        gangway_tests::client::Events::new(response).through(kind).await
    };

    early.through("call.output").await;
    assert_eq!(late("call.output").await.pop().unwrap()["text"], "so far\n");
    conversation.agent.shell("touch go").await;
    while early.through("text.delta").await.pop().unwrap()["text"] != "lf" {}
    let events = late("text.delta").await;
    assert_eq!(events.last().unwrap()["text"], "Half");
    assert!(events.iter().all(|event| event["type"] != "call.output"));
}

#[tokio::test]
async fn the_documented_chat_works_with_the_official_sdk() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    provider.script([
        Step::shell("uname"),
        Step::text("Linux."),
        Step::shell("echo 9 GB"),
        Step::text("Plenty."),
    ]);
    let [example] = python::examples("docs/openai.md").try_into().unwrap();
    let more = r#"
import openai, pydantic
class Disk(pydantic.BaseModel):
    free: int
for model in ["gangway", "gangway:plain"]:
    assert client.chat.completions.parse(model=model, messages=messages[:1], response_format=Disk).choices[0].message.parsed.free == 9
assert "gangway:plain" in [model.id for model in client.models.list()]
assert client.models.retrieve("anthropic/claude-sonnet-5-6").owned_by == "gangway"
for stream, kind in [(False, openai.InternalServerError), (True, openai.APIError)]:
    try:
        list(client.chat.completions.create(model="gangway", messages=messages[:1], stream=stream))
    except kind as error:
        print("", error.code, end="")
"#;
    let output = json!({"name": "structured_output", "arguments": {"data": {"free": 9}}});
    provider.script([
        Step::call("tool_call", output).saying("Here."),
        Step::text("Nine."),
        Step::text("```\n{\"free\": 9}\n```"),
    ]);
    provider.script([Step::error(401, "bad key"), Step::error(401, "bad key")]);
    let printed = python::run(&bridge, &format!("{example}\n{more}"), &[]).await;
    assert_eq!(printed, "Linux.\nPlenty. provider_key_refused provider_key_refused");
    assert_eq!(provider.seen()[3].results.len(), 2);
    assert_eq!(provider.count(), 9, "the SDK must not retry a turn");
    assert_eq!(count(&bridge.client, "/v1/agents/openai:user-42/conversations").await, 1);
}
