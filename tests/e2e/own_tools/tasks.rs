use gangway_tests::assert_has;
use gangway_tests::client::content;
use reqwest::Method;
use serde_json::{Value, json};

use super::{events_of_type, list, obedient, orders};

#[tokio::test]
async fn tasks_keep_their_order_show_as_events_and_make_room_when_finished() {
    let provider = obedient().await;
    let mut bridge = provider.setup().start().await;
    let chat = bridge.agent("a").conversation("c");
    let tasks = json!([{"title": "Build", "label": "Building"}, {"title": "Test", "dependencies": ["Build", 1], "owner": "me"}]);
    let update =
        |id, status| json!(["task", {"action": "update", "id": id, "status": status, "output": "Green"}]);
    let turn = chat
        .say(&orders([
            json!(["task", {"action": "create", "tasks": tasks}]),
            update(1, "in_progress"),
            update(2, "completed"),
        ]))
        .await;
    assert_has!(turn["text"], "task 2 waits for 1");
    let shown = events_of_type(&chat, "tasks.changed").await;
    assert_eq!(shown.len(), 2);
    assert_eq!(
        shown[1]["tasks"],
        json!([
            {"id": "1", "title": "Build", "label": "Building", "status": "in_progress"},
            {"id": "2", "title": "Test", "label": null, "status": "pending"},
        ])
    );

    bridge.crash_and_restart().await;
    let agent = bridge.agent("a");
    let task = async |arguments| content(&agent.call("task", arguments).await).to_owned();
    assert_eq!(
        task(json!({"action": "list"})).await,
        "1. [in_progress] Build\n2. [pending] Test (owner: me) (waits for 1)"
    );
    assert_eq!(
        task(json!({"action": "stop", "id": "#1", "output": "", "owner": ""})).await,
        "1. [cancelled] Build"
    );
    assert_eq!(task(json!({"action": "get", "id": 1})).await, "1. [cancelled] Build\nOutput: Green");
    assert_has!(
        task(json!({"action": "create", "tasks": [{"title": "a"}, {"title": "b", "dependencies": ["9"]}]}))
            .await,
        "no task \"9\""
    );
    assert_has!(task(json!({"action": "update", "id": 2})).await, "give a `status`");
    assert_eq!(content(&bridge.agent("b").call("task", json!({"action": "list"})).await), "There are none.");

    let create = |count| json!({"action": "create", "tasks": vec![json!({"title": "More"}); count]});
    for count in [50, 50, 50, 49] {
        assert_has!(task(create(count)).await, "[pending] More");
    }
    let all = list(&agent, "tasks").await;
    assert_eq!((all.len(), &all[0]["id"], &all[199]["id"]), (200, &json!("2"), &json!("201")));
    assert_has!(task(create(1)).await, "limit of 200");
    bridge.client.ok(Method::PATCH, "/v1/agents/a/tasks/2", json!({"status": "completed"})).await;
    assert_eq!(bridge.client.post("/v1/agents/a/tasks", json!({"title": "Mine"})).await["id"], "202");
    bridge.client.ok(Method::DELETE, "/v1/agents/a/tasks/202", Value::Null).await;
    assert_eq!(list(&agent, "tasks").await.len(), 199);
}
