//! `http_request` with a secret that is bound to hosts.

use gangway_tests::provider::{Provider, Step};
use gangway_tests::services::{Answer, Fake};
use gangway_tests::{assert_has, assert_lacks, eventually};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{MARK, Rig};

#[tokio::test]
async fn a_bound_secret_goes_from_the_bridge_to_its_hosts_and_nowhere_else() {
    let (provider, other) = (Provider::start().await, Fake::start().await);
    let mut rig = Rig::with(|fake| {
        provider.setup().route("api.test:80", fake.site.address).route("other.test:80", other.site.address)
    })
    .await;
    let (value, route) = (format!("a+b {MARK}/="), "/v1/agents/ann/secrets/KEY");
    for wrong in [
        json!({"value": "a", "hosts": ["*"]}),
        json!({"value": "a", "hosts": ["*.com"]}),
        json!({"value": "a", "hosts": ["a.test"], "env": true}),
    ] {
        assert_eq!(rig.bridge.client.send(Method::PUT, route, wrong).await.0, StatusCode::BAD_REQUEST);
    }
    rig.bridge
        .client
        .ok(Method::PUT, route, json!({"value": value, "hosts": ["api.test", "*.unrouted.test"]}))
        .await;
    let request = |url: &str, more: Value| {
        let mut arguments = json!({"url": url, "secret": "KEY"});
        arguments.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        arguments
    };

    rig.fake.usually(|seen| {
        Answer::bytes(format!("{} {} {:?}", seen.header("authorization"), seen.path, seen.query))
    });
    let result = rig.agent.call("http_request", request("http://api.test/a", Value::Null)).await;
    assert_eq!(
        (&result["details"]["status"], &result["details"]["body"]),
        (&json!(200), &json!("Bearer [secret KEY] /a []"))
    );
    let placed = json!({"method": "POST", "headers": {"X-Key": "Key {secret}", "Host": "other.test"}, "body": "{secret}"});
    assert_lacks!(
        rig.says("http_request", request("http://api.test/{secret}?key={secret}", placed)).await,
        MARK
    );
    let seen = rig.fake.take().remove(1);
    assert_eq!(
        [seen.header("x-key"), seen.header("authorization"), seen.header("host")],
        [&format!("Key {value}"), "", "api.test"]
    );
    assert_eq!((seen.field("key"), &seen.bytes[..]), (Some(value.clone()), &b"{secret}"[..]));

    rig.fake.script([Answer::redirect(302, "/b"), Answer::redirect(302, "http://other.test/")]);
    assert_has!(
        rig.says("http_request", request("http://api.test/", Value::Null)).await,
        "location: http://other.test/"
    );
    let refused = [
        (request("http://other.test/", Value::Null), "may not go to that host"),
        (request("http://api.test@other.test/", Value::Null), "may not go to that host"),
        (request("http://a.unrouted.test/", Value::Null), "only over https"),
        (request("https://a.unrouted.test/", Value::Null), "egress_allow"),
        (
            request("http://api.test/", json!({"secret": "GITHUB_TOKEN"})),
            "there is no secret \"GITHUB_TOKEN\" to send",
        ),
    ];
    for (arguments, words) in refused {
        assert_has!(rig.fails("http_request", arguments).await, words);
    }
    assert!(rig.fake.take().len() == 2 && other.take().is_empty());
    assert_eq!(rig.agent.sandbox().await["state"], "none");

    rig.fake.script([Answer::bytes([b"\xff\0", value.as_bytes()].concat())]);
    let saved = rig.agent.call("http_request", request("http://api.test/", Value::Null)).await;
    assert_eq!(rig.agent.download(saved["details"]["path"].as_str().unwrap()).await, b"\xff\0[secret KEY]");

    rig.says("http_request", request("http://api.test/", json!({"secret": ""}))).await;
    assert_eq!(rig.fake.take().pop().unwrap().header("authorization"), "");

    // Even a GET is external, and its approval outlasts the bridge.
    rig.agent.configure(json!({"permissions": "sandbox"})).await;
    provider
        .script([Step::call("http_request", request("http://api.test/", Value::Null)), Step::text("Done.")]);
    let waiting = rig.agent.conversation("c").say("Go").await;
    assert_eq!(waiting["pending"][0]["risk"], "external");
    rig.bridge.crash_and_restart().await;
    let pending = format!("/v1/agents/ann/pending/{}", waiting["pending"][0]["id"].as_str().unwrap());
    rig.bridge.client.post(&pending, json!({"decision": "allow"})).await;
    eventually("the turn goes on", async || provider.count() == 2).await;
    let seen = provider.seen();
    assert_has!(seen[0].system, "KEY to api.test, *.unrouted.test");
    assert_has!(seen[1].results[0].content, "Bearer [secret KEY]");
    assert_lacks!(format!("{seen:?} {}", rig.bridge.install.log()), MARK);
    rig.bridge.install.assert_not_on_disk(MARK);
}
