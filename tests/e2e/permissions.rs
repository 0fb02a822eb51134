//! Presets, rules, approvals, and the tools that talk to the user.

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, Client, Conversation, Events, content, outcome};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use crate::tenancy::set_secret;

async fn start(settings: &str) -> (Provider, Bridge) {
    let provider = Provider::start().await;
    let bridge = provider.setup().agent(settings).start().await;
    (provider, bridge)
}

fn pending_path(agent: &Agent, id: &Value) -> String {
    format!("{}/pending/{}", agent.path, id.as_str().unwrap())
}

async fn decide(agent: &Agent, id: &Value, decision: &str) -> (StatusCode, Value) {
    agent.client.send(Method::POST, &pending_path(agent, id), json!({"decision": decision})).await
}

/// Answers the approval that the turn waits for, and returns the turn when it next ends or waits.
async fn go_on(chat: &Conversation, turn: &Value, decision: &str) -> Value {
    assert_eq!(turn["status"], "waiting", "{turn}");
    assert_eq!(decide(&chat.agent, &turn["pending"][0]["id"], decision).await.0, StatusCode::OK);
    chat.wait(turn).await
}

async fn with_own_key(agent: &Agent) -> Agent {
    agent.configure(json!({})).await;
    let key = agent.client.post(&format!("{}/keys", agent.path), json!({})).await;
    Agent { client: Client::new(&agent.client.url, key["key"].as_str().unwrap()), path: agent.path.clone() }
}

fn last_results(provider: &Provider, count: usize) -> Vec<String> {
    let results = provider.last().results;
    results[results.len() - count..].iter().map(|result| result.content.clone()).collect()
}

#[tokio::test]
async fn an_approval_shows_what_would_happen_and_allows_it_once() {
    let (provider, bridge) = start("permissions = 'ask'").await;
    let agent = bridge.agent("ann");
    let chat = agent.conversation("c");
    agent.upload("notes.txt", b"caf\xe9 cr\xe8me\nold\n".to_vec()).await;
    let write = json!({"file_path": "notes.txt", "content": "café crème\nnew\n"});
    let script = "echo ran >> count\nrm -rf build";
    provider.script([
        Step::calls([("file_list", json!({"directory_path": "."})), ("file_write", write)]),
        Step::shell(script),
        Step::shell(script),
        Step::text("Done."),
    ]);

    let turn = chat.say("Go").await;
    let asked = &turn["pending"][0];
    assert_eq!((&asked["kind"], &asked["summary"]), (&json!("approval"), &json!("file_write notes.txt")));
    assert_has!(asked["diff"], "+++ /root/notes.txt\n@@ -1,2 +1,2 @@\n café crème\n-old\n+new\n");
    assert_eq!(agent.download("notes.txt").await, b"caf\xe9 cr\xe8me\nold\n");
    let listed = &agent.client.get(&format!("{}/pending", agent.path)).await["data"][0];
    assert_eq!(
        (&listed["id"], &listed["turn"], &listed["conversation"]),
        (&asked["id"], &turn["id"], &json!("c"))
    );

    let second = go_on(&chat, &turn, "allow").await;
    assert_eq!(decide(&agent, &asked["id"], "deny").await.1["error"]["code"], "not_pending");
    assert_eq!(second["pending"][0]["summary"], "terminal echo ran >> count ↵ rm -rf build");
    assert_eq!(second["pending"][0]["detail"], script);
    assert_has!(second["pending"][0]["warning"], "deletes whole folders");
    let done = go_on(&chat, &go_on(&chat, &second, "allow").await, "deny").await;
    assert_eq!((&done["text"], &done["pending"]), (&json!("Done."), &json!([])));
    assert_has!(last_results(&provider, 1)[0], "the user denied this call");
    assert_eq!(agent.download("count").await, b"ran\n");
    assert_eq!(agent.download("notes.txt").await, b"caf\xe9 cr\xe8me\nnew\n");

    let events = chat.events().await;
    let types: Vec<_> = events.iter().skip(3).take(6).map(|event| &event["type"]).collect();
    let expected = "call.started call.finished pending.opened pending.closed call.started call.finished";
    assert_eq!(types, expected.split(' ').collect::<Vec<_>>());
    let audit = agent.client.get(&format!("{}/audit", agent.path)).await;
    let approvals = audit["data"].as_array().unwrap().iter().filter(|entry| entry["type"] == "approval");
    let outcomes: Vec<_> = approvals.map(|entry| &entry["closing"]["outcome"]).collect();
    assert_eq!(outcomes, ["allowed", "allowed", "denied"]);
}

#[tokio::test]
async fn always_and_never_are_remembered_until_they_are_forgotten() {
    let (provider, mut bridge) = start("permissions = 'workspace'").await;
    let chat = bridge.agent("ann").conversation("c");
    provider.script([
        Step::shell("echo one"),
        Step::shell("echo two"),
        Step::shell("touch a"),
        Step::text("Done."),
    ]);
    let second = go_on(&chat, &chat.say("Go").await, "always").await;
    assert_eq!(second["pending"][0]["never"], json!(["touch *"]));
    assert_eq!(go_on(&chat, &second, "never").await["text"], "Done.");

    bridge.crash_and_restart().await;
    let agent = bridge.agent("ann");
    assert_eq!(agent.shell("echo three").await, "three\n");
    assert_has!(agent.said("echo four; touch b").await, "never to allow `touch *`");
    assert_has!(agent.said("echo five > b").await, "waits for a person");
    assert_has!(bridge.agent("bob").said("echo six").await, "waits for a person");

    agent.said("rm a\u{202e}b\u{200b}").await;
    let open = agent.client.get(&format!("{}/pending", agent.path)).await;
    let disguised = open["data"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["summary"] == r"terminal rm a\u{202e}b\u{200b}");
    assert_eq!(disguised.unwrap()["always"], json!([]));

    let rules = format!("{}/rules", agent.path);
    let first = agent.client.get(&rules).await["data"][0].clone();
    assert_eq!((&first["match"], &first["decision"]), (&json!("echo *"), &json!("allow")));
    let rule = format!("{rules}/{}", first["id"].as_str().unwrap());
    let (status, _) = with_own_key(&agent).await.client.send(Method::DELETE, &rule, Value::Null).await;
    assert_eq!(status, StatusCode::NOT_FOUND, "an admin's answer is not the user's to forget");
    agent.client.ok(Method::DELETE, &rule, Value::Null).await;
    assert_has!(agent.said("echo seven").await, "waits for a person");
}

#[tokio::test]
async fn a_waiting_turn_lets_its_sandbox_sleep_and_survives_a_crash() {
    let provider = Provider::start().await;
    let rule = "rules = [{ tool = 'terminal', match = 'cat *', decision = 'ask' }]";
    let mut bridge = provider.setup().agent(rule).sandbox("idle_stop_seconds = 1").start().await;
    let chat = bridge.agent("ann").conversation("c");
    let command = |text: &str| ("terminal", json!({"command": text}));
    provider.script([
        Step::calls([command("echo once >> a"), command("cat a")]),
        Step::text("1"),
        Step::text("2"),
    ]);
    let turn = chat.send(json!({"text": "Go", "author": "Ann"})).await;
    let behind = chat.queue("From someone else").await;
    eventually("the sandbox stops", async || chat.agent.sandbox().await["state"] == "stopped").await;

    bridge.crash_and_restart().await;
    let chat = bridge.agent("ann").conversation("c");
    assert_eq!(chat.wait(&turn).await, turn);
    assert_eq!(chat.agent.sandbox().await["state"], "stopped");
    assert_eq!(go_on(&chat, &turn, "allow").await["text"], "1");
    assert_eq!(chat.wait(&behind).await["text"], "2");
    assert_eq!(last_results(&provider, 1)[0].matches("once").count(), 1);
}

#[tokio::test]
async fn a_wait_ends_by_a_message_a_cancel_a_suspension_or_the_clock() {
    let (provider, bridge) = start("permissions = 'ask'").await;
    let agent = bridge.agent("ann");
    let chat = agent.conversation("c");
    let command = |text: &str| ("terminal", json!({"command": text}));
    provider.script([Step::calls([command("touch a"), command("touch b")]), Step::text("Understood.")]);
    let turn = chat.say("Go").await;
    for _repeat in 0..2 {
        let message = agent.client.request(Method::POST, &format!("{}/messages", chat.path));
        let (_, same) =
            outcome(message.header("idempotency-key", "k").json(&json!({"text": "No, stop"}))).await;
        assert_eq!((&same["id"], &same["text"]), (&turn["id"], &json!("Understood.")));
    }
    let results = last_results(&provider, 2);
    assert_has!(results[0], "denied this call, and said: No, stop");
    assert_has!(results[1], "stepped in");

    provider.script([
        Step::shell("touch c"),
        Step::shell("touch d"),
        Step::shell("touch e"),
        Step::text("Late."),
    ]);
    assert_eq!(chat.say("Again").await["status"], "waiting");
    let cancelled = agent.client.post(&format!("{}/cancel", chat.path), Value::Null).await;
    assert_eq!(cancelled["data"][0]["stop_reason"], "cancelled");

    let turn = chat.say("Again").await;
    agent.configure(json!({"suspended": true})).await;
    assert_eq!(chat.wait(&turn).await["stop_reason"], "cancelled");

    agent.configure(json!({"suspended": false, "pending_seconds": 1})).await;
    let turn = chat.queue("Again").await;
    eventually("it expires", async || chat.wait(&turn).await["text"] == "Late.").await;
    assert_has!(last_results(&provider, 1)[0], "nobody answered in time");
    assert_eq!(agent.client.get(&format!("{}/pending", agent.path)).await["data"], json!([]));
    assert_eq!(agent.sandbox().await["state"], "none");
}

#[tokio::test]
async fn auto_approve_is_for_one_conversation_and_yields_to_rules() {
    let rules = "rules = [{ tool = 'terminal', match = 'id *', decision = 'ask', admin = true }]";
    let (provider, bridge) = start(&format!("permissions = 'ask'\n{rules}")).await;
    let admin = bridge.agent("ann");
    let user = with_own_key(&admin).await;
    let chat = user.conversation("c");
    provider.script([
        Step::shell("echo 1"),
        Step::shell("echo 2"),
        Step::shell("id"),
        Step::text("1"),
        Step::text("2"),
    ]);
    let turn = chat.say("Go").await;
    let shown = user.client.ok(Method::PATCH, &chat.path, json!({"auto_approve": true})).await;
    assert_eq!(shown["auto_approve"], true);

    let turn = chat.wait(&turn).await;
    assert_eq!(turn["pending"][0]["cause"], "admin_rule");
    assert_eq!(decide(&user, &turn["pending"][0]["id"], "allow").await.0, StatusCode::FORBIDDEN);
    assert_eq!(go_on(&admin.conversation("c"), &turn, "allow").await["text"], "1");
    chat.say("More").await;
    let events = chat.events().await;
    let starts = events.iter().filter(|event| event["type"] == "turn.started");
    assert_eq!(starts.map(|event| &event["auto_approve"]).collect::<Vec<_>>(), [false, true]);
    let elsewhere = user.conversation("other").call("terminal", json!({"command": "echo 3"})).await;
    assert_has!(content(&elsewhere), "waits for a person");
}

#[tokio::test]
async fn a_direct_call_runs_once_when_it_is_repeated_after_its_approval() {
    let (_provider, bridge) = start("permissions = 'workspace'").await;
    let agent = bridge.agent("ann");
    let call = async || agent.call("terminal", json!({"command": "echo x >> a"})).await;
    let first = call().await;
    assert_eq!((&first["is_error"], &call().await["details"]), (&json!(true), &first["details"]));
    assert_eq!(
        decide(&bridge.agent("bob"), &first["details"]["pending"], "allow").await.0,
        StatusCode::NOT_FOUND
    );
    decide(&agent, &first["details"]["pending"], "allow").await;
    assert_has!(agent.said("echo y >> a").await, "waits for a person");
    assert_eq!(call().await["is_error"], false);
    decide(&agent, &call().await["details"]["pending"], "deny").await;
    assert_has!(content(&call().await), "denied");

    let function = |name: &str, arguments: Value| json!({"id": name, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    let calls = [
        function("file_write", json!({"file_path": "a", "content": "z\n", "append": true})),
        function("terminal", json!({"command": "cat a"})),
        function("ask_user", json!({"question": "Why?"})),
    ];
    let message = json!({"message": {"role": "assistant", "tool_calls": calls}});
    let batch = async || {
        agent.client.send(Method::POST, &format!("{}/tool-calls", agent.path), message.clone()).await
    };
    let (status, refusal) = batch().await;
    let ids = &refusal["error"]["pending"];
    assert_eq!((status, ids.as_array().unwrap().len()), (StatusCode::CONFLICT, 2));
    decide(&agent, &ids[0], "allow").await;
    assert_eq!(batch().await.1["error"]["pending"], json!([ids[1]]));
    agent.client.post(&pending_path(&agent, &ids[1]), json!({"answer": "Because."})).await;
    let (_, answered) = batch().await;
    assert_has!(answered["data"][1]["content"], "x\nz");
    assert_has!(answered["data"][2]["content"], "Because.");
    assert_eq!(agent.download("a").await, b"x\nz\n");
}

#[tokio::test]
async fn an_approval_holds_only_in_its_folder_and_under_its_rules() {
    let (provider, bridge) = start(
        "permissions = 'workspace'\nrules = [{ tool = 'terminal', match = 'cd *', decision = 'allow' }]",
    )
    .await;
    let admin = bridge.agent("ann");
    let user = with_own_key(&admin).await;
    let chat = user.conversation("c");
    let run = async |command: &str| chat.call("terminal", json!({"command": command})).await;
    provider.script([Step::shell("pwd"), Step::text("Done.")]);
    let turn = chat.say("Go").await;
    let direct = run("id").await["details"]["pending"].clone();
    decide(&user, &direct, "allow").await;

    run("cd /tmp").await;
    let elsewhere = run("id").await;
    assert_has!(content(&elsewhere), "waits for a person");
    decide(&user, &elsewhere["details"]["pending"], "allow").await;
    let turn = go_on(&chat, &turn, "allow").await;
    assert_eq!(turn["pending"][0]["detail"], "In /tmp");

    admin.configure(json!({"rules": [{"tool": "terminal", "decision": "ask", "admin": true}]})).await;
    assert_has!(content(&run("id").await), "waits for a person");
    let turn = go_on(&chat, &turn, "allow").await;
    assert_eq!(turn["pending"][0]["cause"], "admin_rule");
    assert_eq!(go_on(&admin.conversation("c"), &turn, "allow").await["text"], "Done.");
    assert_has!(last_results(&provider, 1)[0], "/tmp");
}

#[tokio::test]
async fn an_answer_is_remembered_once_and_never_with_a_secret() {
    let (_provider, bridge) = start("permissions = 'ask'").await;
    let agent = bridge.agent("ann");
    set_secret(&agent, "TOKEN", "s3cr3t*value").await;
    let ask = async |command: &str| {
        agent.call("terminal", json!({"command": command})).await["details"]["pending"].clone()
    };
    let (exact, wide, twin) =
        (ask("python3 a 's3cr3t*value'").await, ask("echo 's3cr3t*value'").await, ask("echo").await);
    assert_lacks!(agent.client.get(&format!("{}/pending", agent.path)).await.to_string(), "s3cr3t");
    assert_has!(decide(&agent, &exact, "never").await.1["error"]["message"], "holds a secret");
    for id in [wide, twin] {
        assert_eq!(decide(&agent, &id, "always").await.0, StatusCode::OK);
    }
    let rules = agent.client.get(&format!("{}/rules", agent.path)).await;
    assert_eq!(
        rules["data"].as_array().unwrap().iter().map(|rule| &rule["match"]).collect::<Vec<_>>(),
        ["echo *"]
    );
}

#[tokio::test]
async fn an_agents_key_obeys_its_permissions_and_cannot_loosen_them() {
    let rules = "rules = [{ tool = '*', match = '~/private/*', decision = 'deny' }]";
    let (_provider, bridge) = start(&format!("permissions = 'read-only'\n{rules}")).await;
    let admin = bridge.agent("ann");
    let user = with_own_key(&admin).await;
    admin.upload("private/plan", "secret").await;
    admin.upload("public", "open").await;
    assert_eq!(user.download("public").await, b"open");
    assert_has!(user.said("true").await, "read-only");
    let read = user.call("file_read", json!({"file_path": "/root/x/../private/plan"})).await;
    assert_has!(content(&read), "the operator's rule for `~/private/*` denies it");

    let post = |route: &str, body: Value| {
        user.client.request(Method::POST, &format!("{}/{route}", user.path)).json(&body)
    };
    let upgrade = |request: reqwest::RequestBuilder| {
        let headers = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-version", "13")];
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        request.header("sec-websocket-key", "MDEyMzQ1Njc4OWFiY2RlZg==")
    };
    for request in [
        user.file(Method::PUT, "public").body("changed"),
        user.file(Method::GET, "private/plan"),
        post("links", json!({"path": "private/plan"})),
        post("conversations/c/messages", json!({"attachments": [{"path": "private/plan"}]})),
        post("sandbox/reset", json!({"wipe": true})),
        upgrade(user.client.request(Method::GET, &format!("{}/shell", user.path))),
        user.client.request(Method::PATCH, &user.path).json(&json!({"permissions": "full"})),
        user.client.request(Method::PATCH, &user.path).json(&json!({"rules": []})),
    ] {
        let (status, body) = outcome(request).await;
        assert_eq!(status, StatusCode::FORBIDDEN, "{body}");
    }

    admin.configure(json!({"permissions": "ask"})).await;
    let (status, refusal) = outcome(user.file(Method::PUT, "public").body("changed")).await;
    assert_eq!(status, StatusCode::CONFLICT);
    decide(&user, &refusal["error"]["pending"][0], "allow").await;
    user.upload("public", "changed").await;
    let wipe = async || outcome(post("sandbox/reset", json!({"wipe": true}))).await;
    assert_has!(wipe().await.1["error"]["message"], "what an operator's rule protects");
    admin.configure(json!({"rules": []})).await;
    assert_eq!(wipe().await.0, StatusCode::CONFLICT);
    let asked = &user.client.get(&format!("{}/pending", user.path)).await["data"][0];
    assert_has!(asked["warning"], "deletes all of the agent's files");

    let rule = |pattern: &str, decision: &str| json!({"tool": "terminal", "match": pattern, "decision": decision, "admin": decision == "ask"});
    admin.configure(json!({"rules": [rule("rm *", "deny"), rule("pip *", "ask")]})).await;
    let shell = upgrade(user.client.request(Method::GET, &format!("{}/shell", user.path)));
    assert_eq!(outcome(shell).await.0, StatusCode::FORBIDDEN);

    let slip = json!({"rules": [{"tool": "termnal", "decision": "deny"}]});
    assert_has!(
        admin.client.send(Method::PATCH, &admin.path, slip).await.1["error"]["message"],
        "matches none of"
    );
}

#[tokio::test]
async fn an_agent_asks_notifies_and_sends_files() {
    let (provider, mut bridge) = start("").await;
    let agent = bridge.agent("ann");
    let chat = agent.conversation("c");
    agent.configure(json!({})).await;
    set_secret(&agent, "TOKEN", "s3cr3t-value").await;
    provider.script([
        Step::calls([
            ("notify_user", json!({"text": "Working with s3cr3t-value"})),
            ("terminal", json!({"command": "cd /tmp; echo first > 'é report.txt'"})),
            ("send_file", json!({"file_path": "é report.txt", "caption": "Here"})),
            ("send_file", json!({"file_path": "."})),
            ("terminal", json!({"command": "echo second > 'é report.txt'"})),
            ("ask_user", json!({"question": "Which colour, s3cr3t-value?", "choices": ["red", "blue"]})),
        ]),
        Step::call("ask_user", json!({"question": "Sure?"})),
        Step::text("Done."),
    ]);
    let request = agent.client.request(Method::POST, &format!("{}/messages", chat.path));
    let mut stream = Events::new(request.json(&json!({"text": "Go", "stream": true})).send().await.unwrap());
    let events = stream.through("pending.opened").await;
    assert_lacks!(json!(events).to_string(), "s3cr3t");
    let of_type = |kind: &str| events.iter().find(|event| event["type"] == kind).unwrap();
    assert_eq!(of_type("notice")["text"], "Working with [secret TOKEN]");
    let (sent, question) = (of_type("file.sent"), of_type("pending.opened"));
    assert_eq!(
        (&sent["name"], &sent["caption"], &sent["size"]),
        (&json!("é report.txt"), &json!("Here"), &json!(6))
    );
    assert_eq!((&question["kind"], &question["choices"]), (&json!("question"), &json!(["red", "blue"])));

    bridge.crash_and_restart().await;
    let chat = bridge.agent("ann").conversation("c");
    assert_eq!(decide(&chat.agent, &question["id"], "allow").await.0, StatusCode::BAD_REQUEST);
    chat.agent.client.post(&pending_path(&chat.agent, &question["id"]), json!({"answer": "green"})).await;
    assert_eq!(chat.wait(&json!({"id": question["turn"]})).await["pending"][0]["summary"], "Sure?");
    let turn = chat.say("Yes").await;
    assert_eq!((&turn["id"], &turn["text"]), (&question["turn"], &json!("Done.")));
    let results = last_results(&provider, 4);
    assert_has!(results[0], "it is a directory");
    assert_eq!(results[2], "The user answered: green");
    assert_has!(results[3], "The user answered: Yes");
    assert_eq!(turn["files"].as_array().unwrap().len(), 1);
    assert_eq!(chat.agent.download(turn["files"][0]["path"].as_str().unwrap()).await, b"first\n");
}
