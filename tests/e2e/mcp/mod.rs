//! The MCP server: through the official SDK, as plain HTTP, and through `gangway mcp`.

mod http;
mod sdk;
mod stdio;

use gangway_tests::client::Agent;
use gangway_tests::eventually;
use serde_json::{Value, json};

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

fn initialize(version: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    request(
        "initialize",
        json!({"protocolVersion": version, "capabilities": {"elicitation": {}}, "clientInfo": client}),
    )
}

fn call(tool: &str, arguments: Value) -> Value {
    request("tools/call", json!({"name": tool, "arguments": arguments}))
}

fn shell(command: &str) -> Value {
    call("terminal", json!({"command": command, "timeout": 600}))
}

/// A command that outlasts any wait of a test, and notes its process in a file.
fn endless(file: &str) -> Value {
    shell(&format!("echo $$ >{file}; exec sleep 1000"))
}

async fn until_running(agent: &Agent, file: &str) {
    agent.shell(&format!("until [ -s {file} ]; do sleep 0.05; done; kill -0 $(cat {file})")).await;
}

async fn until_ended(agent: &Agent, file: &str) {
    let look = format!("kill -0 $(cat {file}) || echo ended");
    eventually("the command ends", async || agent.shell(&look).await == "ended\n").await;
}

fn text(answer: &Value) -> &Value {
    &answer["result"]["content"][0]["text"]
}
