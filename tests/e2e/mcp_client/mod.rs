//! The MCP client, against a server written with the official Python SDK.

mod remote;
mod stdio;

use gangway_tests::assert_has;
use gangway_tests::client::{Agent, content};
use reqwest::Method;
use serde_json::{Value, json};

const SERVER: &str = "tests/python/mcp_server.py";

async fn add_server(agent: &Agent, name: &str, server: Value) {
    agent.client.ok(Method::PUT, &format!("{}/mcp-servers/{name}", agent.path), server).await;
}

/// What a model would read of a call.
async fn said(agent: &Agent, tool: &str, arguments: Value) -> String {
    content(&agent.call(tool, arguments).await).to_owned()
}

async fn sum(agent: &Agent, server: &str) -> String {
    said(agent, &format!("mcp__{server}__add"), json!({"a": 2, "b": "3"})).await
}

async fn check_resources(agent: &Agent, server: &str) {
    let listed = said(agent, "mcp_resource", json!({"action": "list", "server": server})).await;
    assert_has!(listed, "notes://today: today; text/plain; The day's note");
    assert_has!(listed, "notes://days/{day}");
    let read =
        async |uri| agent.call("mcp_resource", json!({"action": "read", "server": server, "uri": uri})).await;
    assert_eq!(content(&read("notes://days/Monday").await), "Nothing on Monday");
    assert_eq!(read("notes://nothing").await["is_error"], true);
}
