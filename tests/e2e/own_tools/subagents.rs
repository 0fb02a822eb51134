use gangway_tests::client::{Agent, content};
use gangway_tests::provider::{MODELS, OUTPUT_TOKENS, Step};
use gangway_tests::{assert_has, assert_lacks, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{decide, events_of_type, list, obedient, orders, shell};

/// One round that starts a sub-agent for each command.
fn delegating(commands: &[String]) -> String {
    let call = |command: &String| [json!("subagent"), json!({"task": orders([shell(command)])})];
    orders([commands.iter().flat_map(call).collect()])
}

async fn until_lines(agent: &Agent, file: &str, count: usize) {
    eventually("all have begun", async || {
        agent.shell(&format!("touch {file}; cat {file}")).await.lines().count() == count
    })
    .await;
}

#[tokio::test]
async fn three_run_at_once_outlast_a_crash_and_stop_with_their_parent() {
    let provider = obedient().await;
    let mut bridge = provider.setup().agent("parallel_turns = 1").start().await;
    let commands = ["a", "b", "c"]
        .map(|name| format!("echo {name} >>ran; until [ -e go ]; do sleep .05; done; echo {name}"));
    let turn = bridge.agent("a").conversation("c").queue(&delegating(&commands)).await;
    until_lines(&bridge.agent("a"), "ran", 3).await;

    bridge.crash_and_restart().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));
    agent.shell("touch go").await;
    let turn = chat.wait(&turn).await;
    assert_eq!(turn["text"], "Done. Done. a Done. b Done. c");
    assert_eq!(agent.shell("sort ran").await, "a\nb\nc\n");
    assert_eq!(turn["usage"]["output_tokens"], 8 * OUTPUT_TOKENS);
    let charged = list(&agent, "usage").await.into_iter().filter(|line| line["turn"] == turn["id"]);
    assert_eq!(charged.count(), 8);
    let child = events_of_type(&chat, "call.finished").await[0]["result"]["details"]["conversation"].clone();
    let child = agent.conversation(child.as_str().unwrap());
    assert_eq!(events_of_type(&child, "call.finished").await.len(), 1);
    assert_eq!(list(&agent, "conversations").await.len(), 1);

    let mut live = chat.follow(u64::MAX).await;
    chat.queue(&delegating(&vec!["echo >>again; sleep 4321".to_owned(); 3])).await;
    assert_eq!(
        live.through("call.output").await.pop().unwrap()["text"],
        "terminal echo >>again; sleep 4321\n"
    );
    until_lines(&agent, "again", 3).await;
    let cancelled = bridge.client.post(&format!("{}/cancel", chat.path), Value::Null).await;
    assert_eq!(cancelled["data"][0]["stop_reason"], "cancelled");
    assert_lacks!(agent.shell("ps -eo args").await, "sleep 4321");
    assert_eq!(chat.say("Hello").await["text"], "Done.");

    bridge.client.ok(Method::DELETE, &chat.path, Value::Null).await;
    assert_eq!(bridge.client.send(Method::GET, &child.path, Value::Null).await.0, 404);

    // A parent that can no longer take its sub-agent up does not leave it running.
    let turn = chat.queue(&delegating(&["echo >>left; sleep 4321".to_owned()])).await;
    until_lines(&agent, "left", 1).await;
    agent.configure(json!({"tools": ["!subagent"]})).await;
    bridge.crash_and_restart().await;
    assert_has!(bridge.agent("a").conversation("c").wait(&turn).await["text"], "The outcome is unknown");
    assert_lacks!(bridge.agent("a").shell("ps -eo args").await, "sleep 4321");
}

#[tokio::test]
async fn a_subagents_approvals_are_its_parents_to_answer() {
    let provider = obedient().await;
    let mut bridge = provider.setup().agent("permissions = 'ask'").start().await;
    let commands = ["echo one", "echo two", "echo three"].map(str::to_owned);
    let mut turn = bridge.agent("a").conversation("c").say(&delegating(&commands)).await;
    bridge.crash_and_restart().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));
    for _ in commands {
        assert_eq!(list(&agent, "pending").await.len(), 1);
        turn = match turn["pending"][0]["summary"].as_str().unwrap() {
            "terminal echo two" => chat.say("Not two").await,
            _ => decide(&chat, &turn, "allow").await,
        };
    }
    assert_eq!(
        turn["text"],
        "Done. Done. one Done. Not run: the user denied this call, and said: Not two Done. three"
    );

    let turn = chat.say(&delegating(&["echo a".to_owned(), "echo b".to_owned()])).await;
    assert_eq!(turn["status"], "waiting");
    bridge.client.post(&format!("{}/cancel", chat.path), Value::Null).await;
    let calls = events_of_type(&chat, "call.finished").await;
    assert_eq!(calls.len(), 5);
    for finished in &calls[3..] {
        assert_eq!(finished["result"]["details"]["stop_reason"], "cancelled", "{finished}");
    }
    assert_eq!(list(&agent, "pending").await.len(), 0);

    bridge.client.ok(Method::PATCH, &chat.path, json!({"auto_approve": true})).await;
    assert_eq!(chat.say(&delegating(&["echo auto".to_owned()])).await["text"], "Done. Done. auto");
}

#[tokio::test]
async fn a_subagent_has_its_profile_and_never_more_than_its_parent() {
    let provider = obedient().await;
    let install = provider.setup().agent("tools = ['!web_search']\nmodels = ['xai/*']").install();
    std::fs::create_dir(install.folder().join("profiles")).unwrap();
    let profile =
        "---\ndescription: Reads\ntools: Read, WebSearch, git, Task\nmodel: grok\n---\nYou only read.";
    std::fs::write(install.folder().join("profiles/Reader.md"), profile).unwrap();
    let bridge = install.start().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));
    let call = |name, arguments| Step::call("tool_call", json!({"name": name, "arguments": arguments}));

    provider.script([
        call(
            "subagent",
            json!({"task": "Look", "profile": "reader", "tools": ["terminal"], "model": MODELS[0]}),
        ),
        call("terminal", json!({"command": "true"})),
        call("subagent", json!({"task": "Deeper"})),
        Step::text("Looked."),
    ]);
    assert_eq!(chat.say("A secret of the parent").await["text"], "Done. Looked.");
    let seen = provider.seen();
    assert_has!(seen[0].system, "\n- reader: Reads");
    let child = &seen[3];
    assert!(MODELS[3].ends_with(&child.model));
    assert_eq!(child.tools, ["file_read", "file_list", "tool_search", "tool_call", "git"]);
    assert_has!(child.system, "You only read.");
    assert_lacks!(child.body.to_string(), "A secret of the parent");
    assert_eq!(child.results[0].content, "Not run: `terminal` is not among the tools of this sub-agent.");
    assert_eq!(child.results[1].content, "Not run: `subagent` is not among the tools of a sub-agent.");

    for (tool, arguments, answer) in [
        ("subagent", json!({"task": "Hello"}), "Done."),
        ("subagent", json!({"task": "x", "model": MODELS[1]}), "may not use"),
        ("subagent", json!({"task": "x", "profile": "none"}), "has no profile"),
        ("subagent_profile", json!({"action": "delete", "name": "reader"}), "is the operator's"),
        ("subagent_profile", json!({"action": "save", "name": "own", "content": "One"}), "Saved"),
        ("subagent_profile", json!({"action": "save", "name": "own", "content": "Two"}), "set `overwrite`"),
        (
            "subagent_profile",
            json!({"action": "save", "name": "own", "content": "Two", "overwrite": true}),
            "Saved",
        ),
        ("subagent_profile", json!({"action": "list"}), "- own (agent): Two\n- reader (operator): Reads"),
    ] {
        assert_has!(content(&agent.call(tool, arguments).await), answer);
    }
    assert!(
        !provider.last().system.contains("plan") && !provider.last().tools.contains(&"ask_user".to_owned())
    );

    let spent: u64 =
        list(&agent, "usage").await.iter().filter(|line| !line["model"].is_null()).map(|_| 150).sum();
    agent.configure(json!({"daily_tokens": spent + 1})).await;
    assert_eq!(chat.say(&orders([json!(["subagent", {"task": "Hello"}])])).await["stop_reason"], "budget");
    assert_eq!(
        events_of_type(&chat, "call.finished").await.pop().unwrap()["result"]["details"]["stop_reason"],
        "budget"
    );
}
