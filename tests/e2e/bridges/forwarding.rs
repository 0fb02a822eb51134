//! Any bridge takes any request. Previews, sign-ins and bots are tried so beside their other tests.

use futures::future::join_all;
use gangway_tests::bridge::{ADMIN_KEY, Setup};
use gangway_tests::client::{Client, outcome};
use gangway_tests::provider::{Provider, Step};
use gangway_tests::terminal::Terminal;
use gangway_tests::{assert_has, eventually, postgres};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::owned_by;

#[tokio::test]
async fn turns_streams_files_and_shells_pass_through_a_bridge_that_is_not_the_owner() {
    let provider = Provider::start().await;
    let owner = provider.setup().postgres().start().await;
    let front = owner.another().await;
    let agent = owned_by(&owner, "a", &front).await;

    let held = "echo begun; until [ -e go ]; do sleep 0.05; done";
    provider.script([
        Step::shell(held),
        Step::call("ask_user", json!({"question": "Which?"})),
        Step::text("Done."),
    ]);
    let conversation = agent.conversation("c");
    let (mut events, turn) = (conversation.follow(0).await, conversation.queue("Go").await);
    assert_eq!(events.through("call.output").await.pop().unwrap()["text"], "begun\n");
    agent.upload("go", "").await;
    let asked = events.through("pending.opened").await.pop().unwrap();
    let answer = format!("{}/pending/{}", agent.path, asked["id"].as_str().unwrap());
    front.client.post(&answer, json!({"answer": "That"})).await;
    assert_eq!(conversation.wait(&turn).await["text"], "Done.");
    assert_eq!(conversation.events().await, owner.agent("a").conversation("c").events().await);

    // Far more than all buffers hold.
    let bytes = rand::random::<[u8; 1001]>().repeat(20_000);
    agent.upload("large", bytes.clone()).await;
    assert!(agent.download("large").await == bytes);
    let link = owner.client.post("/v1/agents/a/links", json!({"path": "large"})).await;
    let link = link["url"].as_str().unwrap().replace(&owner.client.url, &front.client.url);
    assert!(front.client.http.get(link).send().await.unwrap().bytes().await.unwrap() == bytes);

    let mut terminal = Terminal::run(&front.install, &["shell", "--agent", "a"], ADMIN_KEY);
    terminal.expect("# ").await;
    terminal.press("echo $((6 * 7))nd; exit 7\r").await.expect("42nd").await;
    terminal.assert_ends_restored_with(7).await;
    // With the key that only this bridge's folder holds.
    let mut local =
        tokio::process::Command::from(front.install.command(&["exec", "--agent", "a", "--", "ls"]));
    let listed = local.env_remove("GANGWAY_API_KEY").output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&listed.stdout), "go\nlarge\n", "{listed:?}");

    let key = front.client.post("/v1/agents/a/keys", json!({})).await;
    let user = Client::new(&front.client.url, key["key"].as_str().unwrap());
    provider.script([Step::shell("ls"), Step::text("Listed.")]);
    let chat = json!({"model": "gangway", "stream": true, "messages": [{"role": "user", "content": "List"}]});
    let streamed = user.request(Method::POST, "/v1/chat/completions").json(&chat).send().await.unwrap();
    assert_has!(streamed.text().await.unwrap(), "data: [DONE]");
    assert_eq!(provider.seen().pop().unwrap().results[0].content, "go\nlarge\n");
    let call = json!({"name": "terminal", "arguments": {"command": "ls"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
    assert_eq!(user.post("/v1/agents/a/mcp", call).await["result"]["content"][0]["text"], "go\nlarge\n");
    assert_eq!(user.send(Method::PUT, "/v1/agents/a", json!({"cpus": 9})).await.0, StatusCode::FORBIDDEN);

    let again = |client: &Client| {
        let call =
            client.request(Method::POST, "/v1/agents/a/tools/terminal").header("idempotency-key", "once");
        outcome(call.json(&json!({"command": "echo >>runs; wc -l <runs"})))
    };
    assert_eq!(again(&front.client).await, again(&owner.client).await);
    assert_eq!(agent.shell("wc -l <runs").await, "1\n");

    front.client.ok(Method::DELETE, &agent.path, Value::Null).await;
    assert_eq!(owner.client.get("/v1/agents").await["data"], json!([]));
    assert_eq!(owner.install.containers(), [""; 0]);
}

#[tokio::test]
async fn first_calls_through_both_bridges_at_once_share_one_sandbox() {
    let first = Setup::default().postgres().start().await;
    let second = first.another().await;
    let agents = [first.agent("a"), second.agent("a")];
    join_all(agents.iter().cycle().take(10).map(|agent| agent.shell("echo call >>calls"))).await;
    assert_eq!(
        (agents[1].shell("wc -l <calls").await.as_str(), first.install.containers().len()),
        ("10\n", 1)
    );
}

#[tokio::test]
async fn a_client_that_hangs_up_at_one_bridge_ends_its_command_at_the_other_and_a_stranger_gets_nothing() {
    let owner = Setup::default().postgres().start().await;
    let front = owner.another().await;
    let agent = owned_by(&owner, "a", &front).await;
    let mut terminal = Terminal::run(&front.install, &["shell", "--agent", "a"], ADMIN_KEY);
    terminal.press("(echo $((6 * 7))nd; exec sleep 600)\r").await.expect("42nd").await;
    drop(terminal);
    eventually("its job ends", async || agent.shell("pgrep -c sleep || true").await == "0\n").await;

    let address = postgres::psql(owner.install.database().unwrap(), "SELECT address FROM bridges LIMIT 1");
    let mut stranger = tokio::net::TcpStream::connect(address).await.unwrap();
    let request =
        format!("\x01GET /v1/agents HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {ADMIN_KEY}\r\n\r\n");
    stranger.write_all(request.as_bytes()).await.unwrap();
    let mut heard = Vec::new();
    let _ = stranger.read_to_end(&mut heard).await;
    assert!(!heard.starts_with(b"HTTP"), "{}", heard.escape_ascii());
}
