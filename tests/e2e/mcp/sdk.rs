use gangway_tests::bridge::Bridge;
use gangway_tests::{assert_has, assert_lacks, python};
use reqwest::Method;
use serde_json::json;

use crate::sdks::PNG;

#[tokio::test]
async fn the_official_sdk_works_over_both_transports_as_documented() {
    let bridge = Bridge::start().await;
    let ann = bridge.agent("ann");
    ann.shell(&format!("base64 -d >dot.png <<<{PNG}")).await;
    let secret = json!({"value": "hunter2-hunter2", "env": true});
    bridge.client.ok(Method::PUT, "/v1/agents/ann/secrets/TOKEN", secret).await;
    bridge.agent("careful").configure(json!({"permissions": "ask"})).await;

    let [over_http, over_stdio] = python::examples("docs/mcp.md").try_into().unwrap();
    assert_eq!(python::run(&bridge, &over_http, &[]).await, "Linux\n0\n");
    assert_has!(python::run(&bridge, &over_stdio, &[]).await, "file_read");

    let report = python::run(&bridge, &python::read("tests/python/mcp_client.py"), &[]).await;
    assert_eq!(report.matches("passed ").count(), 4, "{report}");
    assert_has!(bridge.client.get("/v1/agents/ann/audit").await.to_string(), "exec sleep 1000");
    assert_lacks!(bridge.install.log(), "ERROR");
}
