//! Several bridges on one PostgreSQL.

mod forwarding;
mod takeover;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::Agent;
use gangway_tests::{assert_has, eventually, postgres};
use reqwest::Method;
use serde_json::json;

use crate::operations::run;

/// The figure on the line of a metric, or 0 if there is none yet.
async fn metric(bridge: &Bridge, name: &str) -> f64 {
    let page = bridge.client.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).unwrap_or_default()
}

/// Whether this bridge answers for the agent itself. It does if nobody owned it.
pub async fn owns(bridge: &Bridge, agent: &str) -> bool {
    let before = metric(bridge, "gangway_forwarded_total").await;
    bridge.agent(agent).configure(json!({})).await;
    metric(bridge, "gangway_forwarded_total").await == before
}

/// The agent, made by `owner` and reached through `front`.
pub async fn owned_by(owner: &Bridge, agent: &str, front: &Bridge) -> Agent {
    assert!(owns(owner, agent).await && !owns(front, agent).await);
    front.agent(agent)
}

#[tokio::test]
async fn an_idle_agent_is_released_once_its_sandbox_has_stopped_and_goes_to_whoever_is_asked() {
    let setup = Setup::default().postgres().tables("[cluster]\nrelease_seconds = 1").sandbox("pool = 1");
    let first = setup.start().await;
    let second = first.another().await;
    let owners = || {
        postgres::psql(
            first.install.database().unwrap(),
            "SELECT duty FROM owners WHERE duty !~ '^[*]' ORDER BY 1",
        )
    };
    first.agent("working").shell("echo kept >note").await;
    first.agent("connected").configure(json!({})).await;
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello});
    let opened =
        second.client.request(Method::POST, "/v1/agents/connected/mcp").json(&hello).send().await.unwrap();
    assert_eq!(opened.headers().get_all("x-request-id").iter().count(), 1);
    first.agent("idle").configure(json!({})).await;
    eventually("only the idle one is released", async || owners() == "connected\nworking").await;
    let end = second.client.request(Method::DELETE, "/v1/agents/connected/mcp");
    let ended = end.header("mcp-session-id", &opened.headers()["mcp-session-id"]).send().await.unwrap();
    assert_eq!(ended.status(), 204);

    second.agent("working").stop_sandbox().await;
    eventually("it is released", async || owners().is_empty()).await;
    assert_eq!(second.agent("working").shell("cat note; echo again >>note").await, "kept\n");
    assert!(!owns(&first, "working").await);
    assert_eq!(first.agent("working").shell("cat note").await, "kept\nagain\n");
    // Each bridge keeps its own spare, and leaves the other's alone.
    eventually("both pools are full", async || first.install.containers().len() == 3).await;
}

#[tokio::test]
async fn a_bridge_that_could_not_work_with_the_others_is_refused() {
    let first = Setup::default().postgres().start().await;
    for (name, value, expected) in [
        ("GANGWAY_SECRET_KEY_FILE", "", "has another GANGWAY_SECRET_KEY"),
        ("GANGWAY_CLUSTER_LISTEN", "0.0.0.0:0", "give this host's address in GANGWAY_CLUSTER_ADDRESS"),
        ("GANGWAY_CLUSTER_ADDRESS", "http://bridge", "must be a host"),
    ] {
        let mut stranger = first.install.guest();
        stranger.set_env(name, value);
        assert_has!(run(&stranger, &["serve"], 1).await, expected);
    }
    assert_has!(
        run(&first.install.guest(), &["purge", "--yes"], 1).await,
        "a bridge is running with the cluster address 127.0.0.1:"
    );
    assert_eq!(metric(&first, "gangway_bridges").await, 1.0);
}
