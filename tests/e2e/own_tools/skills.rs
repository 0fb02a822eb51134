use gangway_tests::client::content;
use gangway_tests::provider::{MODELS, Step};
use gangway_tests::{assert_has, assert_lacks};
use reqwest::Method;
use serde_json::{Value, json};

use super::{events_of_type, list, obedient, orders, shell};

#[tokio::test]
async fn a_skill_is_listed_and_run_by_the_user_or_the_model_with_its_tools_and_model() {
    let provider = obedient().await;
    let bridge = provider.setup().start().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));
    let skill = format!(
        "---\nname: look-up\ndescription: Use when: asked\nallowed-tools: Read, memory\nmodel: {}\n---\nLook for $ARGUMENTS.",
        MODELS[2]
    );
    assert_has!(content(&agent.call("skill", json!({"action": "save", "content": skill})).await), "/look-up");

    for (message, first_steps) in [
        ("/look_up the  keys", vec![]),
        (
            "Hello",
            vec![Step::call(
                "tool_call",
                json!({"name": "skill", "arguments": {"action": "run", "name": "look-up", "args": "the  keys"}}),
            )],
        ),
    ] {
        provider.script(first_steps);
        provider.script([
            Step::shell("true"),
            Step::call("memory", json!({"action": "list"})),
            Step::text("Found."),
        ]);
        assert_eq!(chat.say(message).await["text"], "Found.");
        let seen = provider.last();
        assert!(MODELS[2].ends_with(&seen.model), "{}", seen.model);
        let [.., refused, allowed] = &seen.results[..] else { panic!("too few results") };
        assert_has!(refused.content, "`terminal` is not among the tools of the skill `look-up`");
        assert_eq!(allowed.content, "There are none.");
    }
    let seen = provider.last();
    assert_has!(seen.system, "\n- look-up: Use when: asked");
    assert_has!(seen.user_texts[0], "Look for the  keys.");
    assert_has!(seen.results[2].content, "Look for the  keys.");
    assert_eq!(events_of_type(&chat, "message.user").await[0]["text"], "/look_up the  keys");

    assert_eq!(
        chat.say(&format!("/etc/hosts\n{}", orders([shell("echo free")]))).await["text"],
        "Done. free"
    );
    assert!(MODELS[0].ends_with(&provider.last().model));

    let moving = format!("---\nname: move\nmodel: {}\n---\nGo on.", MODELS[2]);
    agent.call("skill", json!({"action": "save", "content": moving})).await;
    let call = |name, arguments| Step::call("tool_call", json!({"name": name, "arguments": arguments}));
    provider.script([
        call("skill", json!({"action": "run", "name": "move"})),
        call("subagent", json!({"task": "Help"})),
        Step::text("Helped."),
        Step::text("Moved."),
    ]);
    assert_eq!(chat.say("Move").await["text"], "Moved.");
    let of_subagent = provider.seen().into_iter().find(|seen| seen.system.contains("You are a sub-agent"));
    assert!(MODELS[2].ends_with(&of_subagent.unwrap().model));

    agent.configure(json!({"models": []})).await;
    assert_eq!(
        bridge
            .client
            .send(Method::POST, &format!("{}/messages", chat.path), json!({"text": "/look-up"}))
            .await
            .0,
        403
    );
    let other = bridge.agent("b");
    assert_has!(
        content(&other.call("skill", json!({"action": "run", "name": "look-up"})).await),
        "has no skill"
    );
}

#[tokio::test]
async fn folders_load_as_they_are_and_only_an_agents_own_skills_can_be_changed() {
    let provider = obedient().await;
    let install = provider.setup().install();
    let folder = install.folder().join("skills/greet/scripts");
    std::fs::create_dir_all(&folder).unwrap();
    let text = "\u{feff}---\r\ndescription: Grüße\r\ndisable-model-invocation: true\r\n---\r\nRun scripts/hi.sh.\r\n";
    std::fs::write(
        folder.with_file_name("SKILL.md"),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();
    std::fs::write(folder.join("hi.sh"), "echo hi").unwrap();
    std::fs::write(install.folder().join("skills/broken.md"), "---\nname: x\n").unwrap();
    assert_has!(
        String::from_utf8_lossy(&install.run(&["serve"]).await.stderr),
        "broken.md: the front matter has no end"
    );
    std::fs::remove_file(install.folder().join("skills/broken.md")).unwrap();
    let bridge = install.start().await;
    let (agent, chat) = (bridge.agent("a"), bridge.agent("a").conversation("c"));

    let run = format!("/greet\n{}", orders([shell("sh /root/.skills/greet/scripts/hi.sh")]));
    assert_eq!(chat.say(&run).await["text"], "Done. hi");
    assert_has!(provider.last().user_texts[0], "\"/root/.skills/greet\"");
    assert_lacks!(provider.last().system, "greet");
    assert_has!(
        chat.say(&orders([json!(["skill", {"action": "run", "name": "greet"}])])).await["text"],
        "only the user"
    );
    let schedule = json!(["cron", {"action": "create", "prompt": "/greet", "delay_seconds": 1}]);
    assert_has!(chat.say(&orders([schedule])).await["text"], "only the user");
    chat.say(&orders([json!(["subagent", {"task": "/greet"}])])).await;
    let of_subagent = provider.seen().into_iter().find(|seen| seen.system.contains("You are a sub-agent"));
    assert!(of_subagent.unwrap().user_texts[0].starts_with("/greet"));

    agent.shell("mkdir -p kit/long; { echo '# Long'; seq 9000; echo The end.; } >kit/long/SKILL.md").await;
    assert_has!(content(&agent.call("skill", json!({"action": "save", "path": "kit/long"})).await), "/long");
    let (mut whole, mut offset) = (String::new(), Some(0));
    while let Some(from) = offset {
        let part =
            content(&agent.call("skill", json!({"action": "run", "name": "long", "offset": from})).await)
                .to_owned();
        offset =
            part.rsplit_once("`offset` ").map(|(_, next)| next.trim_end_matches(']').parse::<u32>().unwrap());
        whole += &part;
    }
    assert!(
        whole.contains("\"/root/kit/long\"") && whole.contains("\n4500\n") && whole.ends_with("The end.")
    );

    let sources: Vec<_> = list(&agent, "skills")
        .await
        .iter()
        .map(|it| format!("{} {}", it["name"], it["source"]).replace('"', ""))
        .collect();
    assert_eq!(
        sources,
        [
            "commit bundled",
            "greet operator",
            "long agent",
            "research bundled",
            "review bundled",
            "save-skill bundled"
        ]
    );
    for (method, name, body, status) in [
        (Method::DELETE, "review", Value::Null, 403),
        (Method::PUT, "greet", json!({"content": "Mine"}), 403),
        (Method::PUT, "huge", json!({"content": "a".repeat(64_001)}), 400),
        (Method::PUT, "odd", json!({"content": "---\nmodel: none/x\n---\nx"}), 400),
        (Method::DELETE, "long", Value::Null, 204),
        (Method::DELETE, "long", Value::Null, 404),
    ] {
        assert_eq!(
            bridge.client.send(method, &format!("/v1/agents/a/skills/{name}"), body).await.0,
            status,
            "{name}"
        );
    }
    agent.configure(json!({"rules": [{"tool": "file_read", "match": "kit/*", "decision": "deny"}]})).await;
    assert_has!(
        content(&agent.call("skill", json!({"action": "save", "path": "kit/long"})).await),
        "denies it"
    );
}
