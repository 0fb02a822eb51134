use gangway_tests::client::{Agent, content};
use gangway_tests::extras::Extra;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, assert_lacks, eventually, python};
use reqwest::Method;
use serde_json::{Value, json};

use super::{SERVER, add_server, check_resources, said, sum};
use crate::tenancy::{new_user, set_secret};

#[tokio::test]
async fn a_server_runs_in_the_sandbox_when_needed_and_comes_back() {
    let provider = Provider::start().await;
    let notes = json!({"command": "python3", "args": ["server.py"], "env": {"KEY": "${NOTES_KEY}"},
        "autoApprove": ["add"], "risk": {"*": "execute", "add": "external", "wait": "read"}});
    let file = format!("\u{feff}{}", json!({"mcpServers": {"notes": notes}}));
    let file: Vec<_> = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut bridge = provider.setup().env("NOTES_KEY", "of-the-bridge").file("mcp.json", file).start().await;
    let ann = bridge.agent("ann");

    provider.script([Step::text("Hello.")]);
    ann.conversation("plain").say("Hi").await;
    assert_has!(provider.seen()[0].system, "mcp__notes__*");
    assert_has!(said(&ann, "mcp__notes__where", json!({})).await, "needs the agent's secret NOTES_KEY");
    set_secret(&ann, "NOTES_KEY", "of-the-agent").await;
    // Its server says that it only reads.
    assert_has!(sum(&ann, "notes").await, "waits for a person");
    assert_eq!(ann.sandbox().await["state"], "none");

    assert_has!(said(&ann, "mcp__notes__where", json!({})).await, "can't open file '/root/server.py'");
    Extra::Mcp.install(&ann).await;
    ann.upload("server.py", python::read(SERVER)).await;
    ann.configure(json!({"rules": [{"tool": "mcp__notes__a*", "decision": "allow"}]})).await;
    assert_eq!(sum(&ann, "notes").await, "5");
    let place = said(&ann, "mcp__notes__where", json!({})).await;
    assert_has!(place, ann.shell("cat /proc/sys/kernel/hostname").await.trim());
    assert_has!(place, "'KEY': '[secret NOTES_KEY]'");
    assert_lacks!(place, "of-the-bridge");
    check_results(&ann).await;
    check_resources(&ann, "notes").await;
    check_models_view(&provider, &ann).await;

    let chat = ann.conversation("waiting");
    let wait =
        |file| Step::call("tool_call", json!({"name": "mcp__notes__wait", "arguments": {"file": file}}));
    provider.script([wait("cancelled")]);
    let turn = chat.queue("Wait").await;
    until_written(&ann, "cancelled", "begun").await;
    ann.client
        .post(&format!("{}/turns/{}/cancel", chat.path, turn["id"].as_str().unwrap()), Value::Null)
        .await;
    until_written(&ann, "cancelled", "stopped").await;
    assert_eq!(said(&ann, "mcp__notes__where", json!({})).await, place);

    let crashed = said(&ann, "mcp__notes__crash", json!({})).await;
    assert!(crashed.contains("outcome is unknown") && crashed.contains("code 3"), "{crashed}");
    assert_eq!(sum(&ann, "notes").await, "5");
    ann.stop_sandbox().await;
    assert_eq!(sum(&ann, "notes").await, "5");

    provider.script([wait("once"), Step::text("Unsure.")]);
    let turn = chat.queue("Again").await;
    until_written(&ann, "once", "begun").await;
    bridge.crash_and_restart().await;
    let ann = bridge.agent("ann");
    assert_eq!(ann.conversation("waiting").wait(&turn).await["text"], "Unsure.");
    assert_has!(provider.last().results.pop().unwrap().content, "outcome is unknown");
    ann.shell("while pgrep -f 'server[.]py'; do sleep 0.05; done").await;
    assert_eq!(ann.shell("grep -c begun once").await, "1\n");
}

#[tokio::test]
async fn a_server_that_is_down_or_slow_costs_only_its_own_tools_and_only_the_operator_sets_one_up() {
    let bridge = gangway_tests::bridge::Bridge::start().await;
    let bob = bridge.agent("bob");
    bob.configure(json!({"permissions": "full"})).await;
    let servers = json!({"mcpServers": {
        "absent": {"command": "no-such-program", "env": {"KEY": "a-value"}},
        "off": {"command": "false", "disabled": true},
    }});
    std::fs::write(bridge.install.folder().join("more.json"), servers.to_string()).unwrap();
    let command = async |arguments: &[&str]| {
        let output = bridge.install.run(&[&["mcp-servers"], arguments].concat()).await;
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_has!(command(&["add", "bob", "more.json"]).await, "Added absent, off.");
    assert_has!(sum(&bob, "absent").await, "`no-such-program` is not in the sandbox");
    let listed = command(&["list", "bob"]).await;
    assert!(
        listed.contains("absent (stdio): failed") && listed.contains("off (stdio): disabled"),
        "{listed}"
    );
    assert_has!(command(&["login", "bob", "absent"]).await, "no sign-in");

    add_server(&bob, "slow", json!({"command": "sh", "args": ["-c", "echo begun >slow; exec sleep 1000"]}))
        .await;
    let found = said(&bob, "tool_search", json!({"query": "bash script"})).await;
    for part in ["`slow` has not answered yet", "`absent` is unavailable", r#""name":"terminal""#] {
        assert_has!(found, part);
    }
    assert_lacks!(said(&bob, "tool_search", json!({"query": "git"})).await, "MCP");

    let user = new_user(&bridge, "bob").await;
    let seen = user.get("/v1/agents/bob/mcp-servers").await;
    assert_eq!(seen["data"].as_array().unwrap().len(), 3);
    assert_lacks!(seen.to_string(), "a-value");
    for method in [Method::PUT, Method::DELETE] {
        assert_eq!(user.send(method, "/v1/agents/bob/mcp-servers/off", json!({"command": "x"})).await.0, 403);
    }
    for (name, server) in [("a__b", json!({"command": "x"})), ("a", json!({"url": "ftp://a.test"}))] {
        assert_eq!(
            bridge.client.send(Method::PUT, &format!("{}/mcp-servers/{name}", bob.path), server).await.0,
            400
        );
    }
    assert_has!(command(&["remove", "bob", "off"]).await, "Removed off.");
    assert_eq!(
        bridge.client.send(Method::POST, "/v1/agents/eve/tools/mcp__slow__add", json!({})).await.0,
        404
    );
}

async fn check_results(agent: &Agent) {
    assert_has!(said(agent, "mcp__notes__add", json!({"a": 1})).await, "`b` is missing");
    assert_eq!(agent.call("mcp__notes__add", json!({"a": 1, "b": "x"})).await["is_error"], true);
    assert_has!(said(agent, "mcp__notes__nothing", json!({})).await, "Its server has: mcp__notes__add");
    let picture = agent.call("mcp__notes__picture", json!({})).await;
    assert_eq!(picture["images"][0]["media_type"], "image/png", "{picture}");

    let flood = agent.call("mcp__notes__flood", json!({"size": 300_000})).await;
    let path = content(&flood).split_once(" are in ").unwrap().1.split_once(']').unwrap().0;
    assert_eq!((&flood["truncated"], agent.download(path).await.len()), (&json!(true), 300_000));

    let scan =
        agent.call("mcp_resource", json!({"action": "read", "server": "notes", "uri": "notes://scan"})).await;
    assert_has!(content(&scan), "application/pdf");
    assert_eq!(agent.download(scan["details"]["files"][0].as_str().unwrap()).await, [0, 1, 255]);
}

async fn check_models_view(provider: &Provider, agent: &Agent) {
    let all = agent.client.get(&format!("{}/tools?all=true", agent.path)).await;
    let names = all["data"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap());
    let odd: Vec<_> = names.filter(|name| name.starts_with("mcp__notes__odd_name")).collect();
    assert_eq!(
        [said(agent, odd[0], json!({})).await, said(agent, odd[1], json!({})).await],
        ["dotted", "plain"]
    );
    assert_lacks!(all.to_string(), "$ref");
    assert_lacks!(agent.client.get(&format!("{}/tools", agent.path)).await.to_string(), "mcp__");

    agent.configure(json!({"tools": ["*", "mcp__notes__add", "!mcp__notes__flood"]})).await;
    provider.script([
        Step::calls([
            ("mcp__notes__add", json!({"a": 1, "b": 1})),
            ("tool_search", json!({"query": "mcp__notes__*"})),
            ("tool_call", json!({"name": "mcp__notes__flood", "arguments": {"size": 1}})),
        ]),
        Step::text("Done."),
    ]);
    assert_eq!(agent.conversation("listed").say("Add").await["text"], "Done.");
    let seen = provider.last();
    assert_eq!(
        seen.tools.iter().filter(|tool| tool.starts_with("mcp__")).collect::<Vec<_>>(),
        ["mcp__notes__add"]
    );
    assert_eq!(seen.results.len(), 3);
    for (result, part) in seen.results.iter().zip(["2", "mcp__notes__wait", "switched off"]) {
        assert_has!(result.content, part);
    }
    assert_lacks!(seen.results[1].content, "flood");
}

async fn until_written(agent: &Agent, file: &str, word: &str) {
    eventually(word, async || agent.said(&format!("cat {file}")).await.contains(word)).await;
}
