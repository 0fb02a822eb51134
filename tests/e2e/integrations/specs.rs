//! Every tool, called with all of its parameters and with the fewest, against its vendor's own spec.

use std::collections::BTreeSet;

use gangway_tests::client::content;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::services::spec::Spec;
use gangway_tests::services::{Answer, SERVICES, Seen};
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Map, Value, json};

use super::{MARK, Rig, rows, set_secret, token};

const NO_UPLOADS: &str = "SOURCES.md: Slack's spec is of 2020, and lacks both upload calls";
const NO_DATA_SOURCE: &str =
    "SOURCES.md: page creation rejects the `data_source_id` parent that the SDK sends";
const NO_CONTENT: &str =
    "SOURCES.md: page creation types its content wrongly. Notion's guide has this field for it";
const OWN_EXAMPLES: &str =
    "SOURCES.md: the schema for sending is at odds with the spec's own examples, which have this";
const GRAPH_PAGING: &str =
    "not in SOURCES.md: the spec's reply has `paging.cursors`, and its request no way to use them";

/// Where a tool departs from the spec: the tool, words of the fault, and the spec's defect.
const EXCEPTIONS: [(&str, &str, &str); 10] = [
    ("slack_upload_file", "files_getUploadURLExternal: there is no such", NO_UPLOADS),
    ("slack_upload_file", "files_completeUploadExternal: there is no such", NO_UPLOADS),
    ("notion_add_row", "body.parent.data_source_id is unknown", NO_DATA_SOURCE),
    ("notion_add_row", "body.parent: \"page_id\" is a required", NO_DATA_SOURCE),
    ("notion_add_row", "body.markdown is unknown", NO_CONTENT),
    ("notion_create_page", "body.markdown is unknown", NO_CONTENT),
    ("whatsapp_send_file", "body.document.caption is unknown", OWN_EXAMPLES),
    ("whatsapp_send_file", "body.document.filename is unknown", OWN_EXAMPLES),
    ("whatsapp_list_templates", "parameters.after is unknown", GRAPH_PAGING),
    ("whatsapp_list_templates", "parameters.limit is unknown", GRAPH_PAGING),
];

#[tokio::test]
async fn every_tool_keeps_to_its_spec_and_leaks_no_credential() {
    let provider = Provider::start().await;
    let rig = Rig::with(|_| provider.setup()).await;
    set_secret(&rig.agent, "WHATSAPP_APP_SECRET", &token("the app")).await;
    rig.agent.upload("report.txt", "Low tide at six.").await;
    let url = rig.fake.url();
    rig.fake.usually(move |seen| reply(seen, &url));
    let (chat, table) = (rig.agent.conversation("c"), rows(include_str!("operations.txt")));
    let schemas = rig.bridge.client.get(&format!("{}/tools?all=true&format=anthropic", rig.agent.path)).await;
    let (mut faults, mut called) = (BTreeSet::new(), 0);

    for (service, ..) in SERVICES {
        let spec = Spec::of(service);
        let is_its = |tool: &&Value| tool["name"].as_str().unwrap().starts_with(&format!("{service}_"));
        for tool in schemas["data"].as_array().unwrap().iter().filter(is_its) {
            let (name, schema) = (tool["name"].as_str().unwrap(), &tool["input_schema"]);
            let (_, operations) =
                table.iter().find(|(tool, _)| *tool == name).unwrap_or_else(|| panic!("no row for {name}"));
            for has_all in [true, false] {
                let mut arguments = samples(service, schema, has_all);
                let mut result = chat.call(name, arguments.clone().into()).await;
                if let Some((_, choices)) = content(&result).split_once("give at least one of `") {
                    let first = choices.split('`').next().unwrap();
                    arguments.insert(first.to_owned(), sample(service, first, &schema["properties"][first]));
                    result = chat.call(name, arguments.clone().into()).await;
                }
                assert_eq!(result["is_error"], false, "{name}: {result}");
                let operations = operations.split_whitespace().filter(|it| has_all || !it.ends_with('?'));
                let (operations, seen) =
                    (Vec::from_iter(operations.map(|it| it.trim_end_matches('?'))), rig.fake.take());
                assert_eq!(seen.len(), operations.len(), "{name}: {seen:?}");
                for (operation, request) in operations.into_iter().zip(seen) {
                    assert_has!(request.whole() + request.header("authorization"), token(service));
                    let found = spec
                        .iter()
                        .filter(|_| operation != "-")
                        .flat_map(|it| it.faults(operation, &request, &arguments));
                    faults.extend(found.map(|fault| (name, format!("{operation}: {fault}"))));
                }
            }
            called += 1;
        }
        if spec.is_none() {
            faults.extend(
                EXCEPTIONS.iter().filter(|it| it.0.starts_with(service)).map(|it| (it.0, it.1.to_owned())),
            );
        }
    }
    assert!(called >= 110 && called == table.len(), "{called} tools for {} rows", table.len());
    let excuses = |(tool, words, _): &(&str, &str, &str), (name, fault): &(&str, String)| {
        tool == name && fault.contains(words)
    };
    let unexcused: Vec<_> =
        faults.iter().filter(|fault| !EXCEPTIONS.iter().any(|it| excuses(it, fault))).collect();
    let unused: Vec<_> =
        EXCEPTIONS.iter().filter(|it| !faults.iter().any(|fault| excuses(it, fault))).collect();
    assert!(unexcused.is_empty() && unused.is_empty(), "{unexcused:#?}\nunused: {unused:#?}");

    // Every reply has echoed the token. These also go by way of a model, and fail or are too long to show.
    let through = |name: &str| Step::call("tool_call", json!({"name": name, "arguments": {}}));
    let long = json!({"login": token("github"), "name": "a".repeat(30_000)});
    rig.fake.script([Answer::status(400, json!({"description": token("telegram")})), Answer::ok(long)]);
    provider.script([through("telegram_get_me"), through("github_get_me"), Step::text("Done.")]);
    chat.say("Who am I?").await;
    let requests = provider.seen();
    assert_has!(requests[1].results[0].content, "[secret TELEGRAM_BOT_TOKEN]");
    assert_has!(requests[2].results[1].content, "/var/tmp/gangway/");
    assert_lacks!(format!("{requests:?}"), MARK);
    let search = "grep -rlas 't0k[3]n' /root /tmp /var/tmp /run /etc /proc/[0-9]*/environ; env | grep 't0k[3]n'; \
                  grep -rl secret /root/downloads /var/tmp/gangway | wc -l";
    assert!(rig.agent.shell(search).await.trim().parse::<u32>().unwrap() > 10);
    for route in ["conversations/c/events?limit=1000", "audit?limit=1000", "integrations", "secrets"] {
        assert_lacks!(rig.bridge.client.get(&format!("{}/{route}", rig.agent.path)).await.to_string(), MARK);
    }
    assert_lacks!(rig.bridge.install.log(), MARK);
    rig.bridge.install.assert_not_on_disk(MARK);
}

#[tokio::test]
async fn a_wrong_path_or_parameter_is_a_fault_in_each_format_of_spec() {
    let rig = Rig::start().await;
    let calls = [
        ("discord", "create_message", json!({"channel_id": "1", "text": "a"}), "content"),
        ("slack", "chat_postMessage", json!({"channel": "C1", "text": "a"}), "channel"),
        ("telegram", "sendMessage", json!({"chat_id": "1", "text": "a"}), "text"),
        ("gmail", "users.messages.send", json!({"to": "a@b.example", "subject": "a", "text": "a"}), "raw"),
    ];
    for (service, operation, arguments, field) in calls {
        rig.fake.script([Answer::ok(json!({"ok": true}))]);
        rig.says(&format!("{service}_send_message"), arguments.clone()).await;
        let (right, Some(spec)) = (rig.fake.take().remove(0), Spec::of(service)) else { continue };
        let mut misspelt = right.clone();
        misspelt.body["contnet"] = misspelt.body.as_object_mut().unwrap().remove(field).unwrap();
        let wrong = [
            misspelt,
            Seen { path: format!("{}s", right.path), ..right.clone() },
            Seen { query: vec![("a".into(), "b".into())], ..right.clone() },
        ];
        let faults = |request| spec.faults(operation, request, arguments.as_object().unwrap());
        assert_eq!(faults(&right), [""; 0]);
        assert!(wrong.iter().all(|request| !faults(request).is_empty()), "{service}");
    }
}

/// One reply with all that any tool needs in order to go on. It echoes the request's credentials.
fn reply(seen: &Seen, url: &str) -> Answer {
    let echo = format!("{} {}", seen.header("authorization"), seen.path);
    let upload_url = if echo.contains("github") {
        "repos/an-owner/a-repo/releases/7/assets{?name,label}"
    } else {
        "upload"
    };
    Answer::ok(json!({
        "ok": true, "id": "42", "name": echo, "title": echo, "text": echo, "sha": "abc", "file_id": "F1", "threadId": "t1",
        "documentId": "d1", "parents": ["p1"], "messages": [{"id": "m1"}], "upload_url": format!("{url}/{upload_url}"),
        "url": format!("{url}/media"), "file": {"name": "a.txt", "url_private": format!("{url}/private")},
        "result": {"file_path": "documents/a.txt"},
        "data": if seen.path.contains("/attachments/") { json!("c2VjcmV0") } else { json!({"id": "43"}) },
    }))
}

/// The widest page with all parameters, and the narrowest with the fewest.
fn samples(service: &str, schema: &Value, has_all: bool) -> Map<String, Value> {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let given = schema["properties"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| has_all || is_required(name) || *name == "limit");
    let value = |name: &str, schema| {
        if name == "limit" && !has_all { json!(1) } else { sample(service, name, schema) }
    };
    given.map(|(name, schema)| (name.clone(), value(name, schema))).collect()
}

fn sample(service: &str, name: &str, schema: &Value) -> Value {
    let id = |base: usize| (base + name.len()).to_string();
    match (name, schema["type"].as_str().unwrap()) {
        ("limit", _) => json!(500),
        ("page", _) => json!("500.0.1234567890123456"),
        ("file_path" | "image_path", _) => json!("report.txt"),
        ("attachments", _) => json!(["report.txt"]),
        ("since" | "until" | "time" | "start" | "due" | "due_before", _) => json!("2031-03-09T14:30"),
        ("end", _) => json!("2031-03-10"),
        ("to" | "cc" | "bcc" | "attendees", "array") => json!(["Ann <ann@a.example>"]),
        ("ts" | "thread_ts", _) => json!("1900000000.000100"),
        ("email", _) => json!("ann@a.example"),
        ("username", _) => json!("@somebody"),
        ("owner", _) => json!("an-owner"),
        ("path", _) => json!("docs/a b.md"),
        ("rows", _) => json!([["a", 1, true]]),
        ("comments", _) => json!([{"path": "a.rs", "line": 3, "body": "Why?"}]),
        (_, "string") if schema["enum"].is_array() => schema["enum"][0].clone(),
        (_, "string")
            if ["discord", "x"].contains(&service) && (name.ends_with("_id") || name == "reply_to") =>
        {
            json!(id(1_000))
        }
        (_, "string") => json!(format!("a-{name}")),
        (_, "integer") => json!(7),
        (_, "boolean") => json!(true),
        (_, "array") => json!(["one", "two"]),
        _ => json!({}),
    }
}
