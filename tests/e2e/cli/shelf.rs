//! Memories, skills, profiles, tasks and schedules on the command line.

use std::fs;

use gangway_tests::bridge::{ADMIN_KEY, Bridge};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::terminal::Terminal;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{Ended, pipe_into, run};

/// In `line`, a `+` stands for a space within an argument.
async fn gangway(bridge: &Bridge, line: &str) -> Ended {
    let words: Vec<_> = line.split(' ').map(|word| word.replace('+', " ")).collect();
    run(&bridge.install, &words.iter().map(String::as_str).collect::<Vec<_>>()).await
}

async fn printed(bridge: &Bridge, line: &str) -> String {
    gangway(bridge, line).await.with(0).stdout
}

async fn json(bridge: &Bridge, line: &str) -> Value {
    serde_json::from_str(&printed(bridge, &format!("{line} --json")).await).unwrap()
}

fn on_demand(name: &str, arguments: Value) -> Step {
    Step::call("tool_call", json!({"name": name, "arguments": arguments}))
}

#[tokio::test]
async fn what_an_agent_keeps_is_saved_listed_changed_and_deleted() {
    let bridge = Bridge::start().await;
    let folder = bridge.install.folder();
    fs::create_dir_all(folder.join("kit/scripts")).unwrap();
    let utf16 = "\u{feff}Grüße\r\nzwei\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (path, content) in [
        ("Short Note.md", &utf16[..]),
        ("open.md", b"---\nname: open\nText"),
        ("empty.md", b""),
        ("tides.md", b"---\nname: Tides (beta)\n---\nText"),
        ("packed.skill", b"PK\x03\x04\x00\x00"),
        ("kit/SKILL.md", b"---\r\nname: Tides\r\ndescription: Caf\xe9 hours\r\n---\r\nRun it.\r\n"),
        ("kit/scripts/run.sh", b"echo \xff"),
    ] {
        fs::write(folder.join(path), content).unwrap();
    }
    printed(&bridge, "agents create a timezone=Asia/Tokyo").await;

    assert_eq!(json(&bridge, "memories list a").await, json!({"data": []}));
    printed(&bridge, "memories save a Größe --file Short+Note.md").await;
    printed(&bridge, "memories save a größe --type user --description A+greeting").await;
    assert_eq!(printed(&bridge, "memories show a größe").await, "Grüße\nzwei\n");
    assert_has!(printed(&bridge, "memories list a").await, "Z  A greeting\n");
    pipe_into(&bridge.install, &["memories", "save", "a", "piped", "-f", "-"], "a\x1b[2Jb").await.with(0);
    assert_eq!(printed(&bridge, "memories show a piped").await, "ab\n");

    assert_eq!(json(&bridge, "skills add a kit").await["folder"], "/root/skills/tides");
    assert_eq!(bridge.agent("a").download("skills/tides/scripts/run.sh").await, b"echo \xff");
    assert_has!(printed(&bridge, "skills list a").await, "agent    Café hours\n");
    assert_has!(printed(&bridge, "skills add a Short+Note.md").await, "/short-note");
    printed(&bridge, "profiles add a kit/SKILL.md --name pilot").await;
    assert_has!(printed(&bridge, "profiles show a pilot").await, "---\nRun it.\n");

    printed(&bridge, "tasks add a Sound").await;
    printed(&bridge, "tasks add a Chart --after 1 --owner ann").await;
    assert_has!(printed(&bridge, "tasks list a").await, "2   pending  1      ann    Chart\n");

    let job = json(&bridge, "schedules add a Report --at 2099-01-31T07:00").await;
    let id = job["id"].as_str().unwrap();
    assert_has!(printed(&bridge, "schedules list a").await, "Sat 2099-01-31 07:00 Asia/Tokyo");
    printed(&bridge, &format!("schedules pause a {id}")).await;
    assert_has!(printed(&bridge, &format!("schedules show a {id}")).await, "next run      paused\n");
    assert_has!(printed(&bridge, &format!("schedules resume a {id}")).await, "07:00");

    for (line, why) in [
        ("memories save b note Text", "gangway agents create b"),
        ("memories save a ../keys Text", "is not a name"),
        ("memories save a größe -f empty.md", "is empty"),
        ("skills add a open.md", "close it with a line of ---"),
        ("skills add a tides.md", "is not a name"),
        ("skills add a packed.skill", "it is not text"),
        ("skills add a kit/scripts", "no SKILL.md"),
        ("skills add a missing.md", "cannot read missing.md"),
        ("skills delete a commit", "bundled"),
        ("tasks set a 2 --status completed", "waits for 1"),
        ("tasks set a 2", "--status"),
        ("schedules add a Report", "--schedule"),
        ("schedules add a Report --at 2001-01-01T00:00", "never comes"),
    ] {
        let ended = gangway(&bridge, line).await;
        assert_ne!(ended.code, 0, "{line}");
        assert_has!(ended.stderr, why);
    }
    printed(&bridge, "tasks set a 1 --status completed --output Deep").await;
    assert_has!(printed(&bridge, "tasks show a 1").await, "output        Deep\n");
    printed(&bridge, "tasks delete a 1").await;
    assert_eq!(json(&bridge, "tasks show a 2").await["dependencies"], json!([]));

    for (kind, name) in
        [("memories", "größe"), ("skills", "tides"), ("profiles", "pilot"), ("tasks", "2"), ("schedules", id)]
    {
        assert_eq!(json(&bridge, &format!("{kind} delete a {name}")).await, json!({"deleted": name}));
        gangway(&bridge, &format!("{kind} show a {name}")).await.with(1);
    }
}

#[tokio::test]
async fn the_prompt_runs_skills_and_shows_tasks_and_plans() {
    let provider = Provider::start().await;
    let bridge = provider.setup().start().await;
    let tasks = json!([{"title": "Sound", "label": "Sounding"}, {"title": "Chart\x1b[2J it"}]);
    provider.script([
        on_demand("task", json!({"action": "create", "tasks": tasks})),
        on_demand("task", json!({"action": "update", "id": "1", "status": "in_progress"})),
        on_demand("plan", json!({"action": "enter", "plan": "# Dredge\n1. Dig"})),
        Step::text("Submitted."),
        Step::text("Dug."),
    ]);
    let mut terminal = Terminal::run(&bridge.install, &["chat"], ADMIN_KEY);
    terminal.expect("> ").await;
    for (typed, answer) in
        [("/tasks\n", "no tasks"), ("/skills\n", "/save-skill"), ("/revue\n", "There is no command or skill")]
    {
        terminal.press(typed).await.expect(answer).await;
        terminal.expect("> ").await;
    }
    let shown = terminal.press("/rev\t\n").await.expect("allow / deny:").await;
    for part in ["[ ] Sound", "[>] Sounding", "[ ] Chart", "Approve this plan?", "│ # Dredge", "│ 1. Dig"]
    {
        assert_has!(shown, part);
    }
    assert_lacks!(shown, "\x1b[2J");
    assert_has!(provider.seen()[0].user_texts[0], "Follow the skill `review`");
    terminal.press("always\n").await.expect("answer allow or deny").await;
    terminal.expect("allow / deny:").await;
    terminal.press("y\n").await.expect("Dug.").await;
    terminal.expect("> ").await;
    terminal.press("/tasks\n").await.expect("[>] Sounding").await;
}
