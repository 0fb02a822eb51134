use std::net::SocketAddr;
use std::process::Stdio;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, Client};
use gangway_tests::{assert_has, assert_lacks, eventually, python};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{SERVER, add_server, check_resources, said, sum};
use crate::tenancy::new_user;

struct Remote {
    address: SocketAddr,
    _process: Child,
}

impl Remote {
    async fn start() -> Self {
        let mut command = Command::new(python::interpreter());
        command.args(["-c", &python::read(SERVER), "http"]).env_clear().stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
        Self { address: format!("127.0.0.1:{port}").parse().unwrap(), _process: process }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Returns every grant of tokens so far.
    async fn control(&self, order: Value) -> Vec<Value> {
        serde_json::from_value(Client::new(&self.url(""), "").post("/control", order).await).unwrap()
    }
}

/// Follows the link at the end of a text, as a browser would. Returns the last address, and its page.
async fn open_link(bridge: &Bridge, text: &str) -> (String, String) {
    let link =
        text.split_whitespace().last().filter(|word| word.starts_with("http://127.0.0.1:")).expect(text);
    let response = bridge.client.http.get(link).send().await.unwrap();
    (response.url().to_string(), response.text().await.unwrap())
}

#[tokio::test]
async fn servers_are_reached_over_http_with_headers_or_oauth() {
    let remote = Remote::start().await;
    let headers = json!({"Authorization": "Bearer the-operators-token", "X-User": "${USER_KEY:-nobody}"});
    let servers = json!({"mcpServers": {
        "notes": {"type": "http", "url": remote.url("/mcp")},
        "open": {"url": remote.url("/open"), "headers": headers},
        "old": {"type": "sse", "url": remote.url("/sse"), "headers": headers},
    }});
    let setup = Setup::default().agent("permissions = 'full'").file("mcp.json", servers.to_string());
    let mut bridge = setup.route(&remote.address.to_string(), remote.address).start().await;
    let ann = bridge.agent("ann");
    check_headers_and_limits(&remote, &bridge.agent("hal")).await;

    let refusal = sum(&ann, "notes").await;
    assert_has!(refusal, "needs the user to sign in");
    let (callback, page) = open_link(&bridge, &refusal).await;
    assert_has!(page, "The agent ann is signed in to notes.");
    assert_has!(open_link(&bridge, &callback).await.1, "expired or was used");
    assert_eq!(sum(&ann, "notes").await, "5");
    check_resources(&ann, "notes").await;
    assert_has!(said(&ann, "mcp__notes__headers", json!({})).await, "'Bearer [secret notes]'");
    assert_has!(sum(&bridge.agent("bob"), "notes").await, "needs the user to sign in");

    remote.control(json!({"revoke": ["access"]})).await;
    assert_eq!(futures::future::join_all([(); 4].map(|()| sum(&ann, "notes"))).await, ["5"; 4]);
    bridge.crash_and_restart().await;
    let ann = bridge.agent("ann");
    assert_eq!(sum(&ann, "notes").await, "5");
    let grants = remote.control(json!({"revoke": ["access", "refresh"]})).await;
    assert_eq!(grants.iter().map(|grant| &grant["how"]).collect::<Vec<_>>(), ["code", "refresh"]);
    assert_eq!(grants[0]["resource"], remote.url("/mcp"));
    for token in ["access", "refresh"].map(|kind| grants[1][kind].as_str().unwrap()) {
        bridge.install.assert_not_on_disk(token);
        assert_lacks!(bridge.install.log(), token);
    }
    assert_has!(open_link(&bridge, &sum(&ann, "notes").await).await.1, "is signed in");
    assert_eq!(sum(&ann, "notes").await, "5");
    assert_eq!(ann.sandbox().await["state"], "none");

    check_configured_client(&remote, &bridge).await;
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let request = bridge.client.request(Method::POST, "/v1/agents/ann/mcp").json(&list);
    let listed = request.header("accept", "application/json, text/event-stream").send().await.unwrap();
    assert_has!(listed.text().await.unwrap(), "mcp__notes__add");
}

async fn check_headers_and_limits(remote: &Remote, agent: &Agent) {
    for server in ["open", "old"] {
        let echoed = said(agent, &format!("mcp__{server}__headers"), json!({})).await;
        assert_has!(echoed, &format!("'authorization': '[secret {server}]'"));
        assert_has!(echoed, "'x-user': 'nobody'");
        check_resources(agent, server).await;
        assert_has!(
            said(agent, &format!("mcp__{server}__flood"), json!({"size": 9_000_000})).await,
            "over 8"
        );
        assert_eq!(sum(agent, server).await, "5");
    }

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("log");
    add_server(agent, "hasty", json!({"url": remote.url("/open"), "timeout_seconds": 2})).await;
    let wait = async || said(agent, "mcp__hasty__wait", json!({"file": file})).await;
    eventually("a call is given up", async || wait().await.contains("`timeout_seconds`") && file.exists())
        .await;
    eventually("the server stops", async || std::fs::read_to_string(&file).unwrap().contains("stopped"))
        .await;

    add_server(agent, "barred", json!({"url": "http://barred.test/mcp"})).await;
    let listed = said(agent, "mcp_resource", json!({"action": "list"})).await;
    for part in ["# barred\nThe MCP server `barred` is unavailable", "egress_allow", "# open\n- notes://"] {
        assert_has!(listed, part);
    }
}

async fn check_configured_client(remote: &Remote, bridge: &Bridge) {
    let client = json!({"client_id": "ours", "client_secret": "the-clients-secret", "scope": "notes",
        "token_endpoint_auth_method": "client_secret_basic",
        "redirect_uris": [format!("{}/v1/mcp-servers/callback", bridge.client.url)]});
    remote.control(json!({"client": client})).await;
    let (cat, oauth) =
        (bridge.agent("cat"), json!({"clientId": "ours", "clientSecret": "the-clients-secret"}));
    add_server(&cat, "notes", json!({"url": remote.url("/mcp"), "oauth": oauth})).await;
    let user = new_user(bridge, "cat").await;
    let link = user.post("/v1/agents/cat/mcp-servers/notes/login", Value::Null).await;
    assert_has!(open_link(bridge, link["url"].as_str().unwrap()).await.1, "is signed in");
    remote.control(json!({"revoke": ["access"]})).await;
    assert_eq!(sum(&cat, "notes").await, "5");
    let grant = remote.control(json!({})).await.pop().unwrap();
    assert_eq!((&grant["how"], &grant["client_id"]), (&json!("refresh"), &json!("ours")));

    let command = async |arguments: &[&str]| {
        String::from_utf8(bridge.install.run(&[&["mcp-servers"], arguments].concat()).await.stdout).unwrap()
    };
    assert_has!(
        command(&["list", "cat"]).await,
        "notes (http, signed in): ready\n  mcp__notes__add (external)"
    );
    assert_has!(command(&["logout", "cat", "notes"]).await, "Signed out");
    assert_has!(command(&["list", "cat"]).await, "notes (http): needs sign in");
    assert_has!(open_link(bridge, &command(&["login", "cat", "notes"]).await).await.1, "is signed in");
}

#[tokio::test]
async fn a_sign_in_may_come_back_to_another_bridge() {
    let remote = Remote::start().await;
    let servers = json!({"mcpServers": {"notes": {"url": remote.url("/mcp")}}});
    let setup =
        Setup::default().postgres().agent("permissions = 'full'").file("mcp.json", servers.to_string());
    let front = setup.route(&remote.address.to_string(), remote.address).start().await;
    let mut owner = front.install.guest();
    std::fs::write(owner.folder().join("mcp.json"), servers.to_string()).unwrap();
    owner.set_env("GANGWAY_PUBLIC_URL", &front.client.url);
    let owner = owner.start().await;
    let ann = crate::bridges::owned_by(&owner, "ann", &front).await;
    let (callback, page) = open_link(&front, &sum(&ann, "notes").await).await;
    assert!(callback.starts_with(&front.client.url) && page.contains("is signed in"), "{callback}: {page}");
    assert_eq!(sum(&ann, "notes").await, "5");
}
