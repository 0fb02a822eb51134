//! Which tools an agent has, on whose credentials, and how its model finds them.

use gangway_tests::bridge::Setup;
use gangway_tests::chat::Fake as _;
use gangway_tests::chat::telegram::{self, Telegram};
use gangway_tests::client::Client;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::services::{Answer, Fake};
use gangway_tests::{assert_has, assert_lacks};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Rig, rows, set_secret};
use crate::tenancy::new_user;

const SHOP: &str = "title = 'Café'\r\nsummary = 'orders'\r\nbase_url = 'https://shop.example'\r\n\
    auth.headers = { X-Key = '{auth.token}' }\r\n[tools.get_order]\r\nabout = 'Get an order.'\r\n\
    request = 'GET /orders/{id}'\r\nparameters.id = ''\r\nfields = ['state']\r\n\
    query = { n = '{n}', sum = '{sum}' }\r\nparameters.n = { type = 'integer', max = 9 }\r\n\
    parameters.sum = { type = 'number', min = 1 }\r\n";

#[tokio::test]
async fn all_services_cost_little_prompt_and_everyday_requests_find_their_tool() {
    let provider = Provider::start().await;
    let rig = Rig::with(|_| provider.setup()).await;
    provider.script([Step::text("Hello."), Step::text("Hello.")]);
    rig.bridge.agent("bare").conversation("c").say("Hello").await;
    rig.agent.conversation("c").say("Hello").await;
    let seen = provider.seen();
    assert_eq!(seen[0].tools, seen[1].tools);
    assert_has!(seen[1].system, "- google_sheets: ");
    let growth = seen[1].system.len() - seen[0].system.len();
    assert!(growth < 2_000, "{growth}");

    let (requests, mut missed) = (rows(include_str!("requests.txt")), Vec::new());
    for (tool, request) in &requests {
        let found =
            rig.agent.call("tool_search", json!({"query": request})).await["details"]["tools"].clone();
        if !found.as_array().unwrap().iter().take(3).any(|name| name == tool) {
            missed.push(format!("{request}: {found}"));
        }
    }
    assert!(requests.len() >= 30 && missed.is_empty(), "{missed:#?}");
    assert_has!(rig.says("tool_search", json!({"query": "notion"})).await, "There are also: notion_");

    rig.agent.configure(json!({"tools": ["*", "github_get_me", "!slack_*"], "integrations": ["!x"]})).await;
    let listed = rig.bridge.client.get("/v1/agents/ann/tools").await.to_string();
    assert!(listed.contains("github_get_me") && !listed.contains("github_get_issue"));
    assert_eq!(
        rig.agent.call("tool_search", json!({"query": "slack twitter"})).await["details"]["tools"],
        json!([])
    );
    for tool in ["slack_list_users", "x_read_timeline"] {
        let (_, refusal) =
            rig.bridge.client.send(Method::POST, &format!("/v1/agents/ann/tools/{tool}"), json!({})).await;
        assert_has!(refusal.to_string(), "switched off");
    }
}

#[tokio::test]
async fn the_operators_credentials_take_a_grant_and_an_admins_answer() {
    let fake = Fake::start().await;
    fake.usually(|seen| Answer::ok(json!({"login": seen.header("authorization")})));
    let bridge = fake.serve(Setup::default()).env("GITHUB_TOKEN", "of-the-operator").start().await;
    let agent = bridge.agent("ann");
    assert_has!(agent.call("github_get_me", json!({})).await["content"], "has no credentials");
    let github = async || bridge.client.get("/v1/agents/ann/integrations").await["data"][1].clone();
    assert_has!(github().await["missing"], "granted_tools");
    for wrong in [
        json!({"granted_tools": ["!github_get_me"]}),
        json!({"granted_tools": ["github"]}),
        json!({"integrations": ["gihtub"]}),
    ] {
        assert_eq!(bridge.client.send(Method::PATCH, &agent.path, wrong).await.0, StatusCode::BAD_REQUEST);
    }

    agent.configure(json!({"granted_tools": ["github_get_me", "github_add_comment"]})).await;
    assert_eq!(github().await["usable_tools"], json!(["github_add_comment", "github_get_me"]));
    assert_has!(agent.call("github_get_me", json!({})).await["content"], "[secret GITHUB_TOKEN]");
    assert_has!(agent.call("github_list_repositories", json!({})).await["content"], "has no credentials");
    assert_eq!(fake.take()[0].header("authorization"), "Bearer of-the-operator");

    let user = new_user(&bridge, "ann").await;
    assert_eq!(
        user.send(Method::PATCH, &agent.path, json!({"granted_tools": ["*"]})).await.0,
        StatusCode::FORBIDDEN
    );
    let comment = async || {
        let arguments = json!({"owner": "a", "repo": "b", "number": 12, "body": "Hi"});
        user.send(Method::POST, "/v1/agents/ann/tools/github_add_comment", arguments).await.1
    };
    let answer = async |client: &Client, decision: &str| {
        let pending = user.get("/v1/agents/ann/pending").await["data"][0].clone();
        assert_eq!(pending["summary"], "github_add_comment a/b");
        assert_has!(pending["detail"], "\"number\": 12");
        let route = format!("/v1/agents/ann/pending/{}", pending["id"].as_str().unwrap());
        client.send(Method::POST, &route, json!({"decision": decision})).await.0
    };
    // What a user has always allowed on their own account does not carry over to the operator's.
    set_secret(&agent, "GITHUB_TOKEN", "of-the-user").await;
    comment().await;
    assert!(answer(&user, "always").await.is_success());
    assert_eq!(comment().await["is_error"], false);
    assert_eq!(fake.take()[0].header("authorization"), "Bearer of-the-user");
    user.ok(Method::DELETE, "/v1/agents/ann/secrets/GITHUB_TOKEN", Value::Null).await;
    comment().await;
    assert_eq!(answer(&user, "allow").await, StatusCode::FORBIDDEN);
    assert!(fake.take().is_empty() && answer(&bridge.client, "allow").await.is_success());
    assert_eq!(comment().await["is_error"], false);
    assert_eq!(fake.take()[0].header("authorization"), "Bearer of-the-operator");
}

#[tokio::test]
async fn no_tool_takes_the_updates_of_the_running_bot() {
    let platform = Telegram::start().await;
    let bridge = platform.connect(Setup::default()).agent("permissions = 'full'").start().await;
    let (granted, holder) = (bridge.agent("granted"), bridge.agent("holder"));
    assert_has!(granted.call("telegram_get_me", json!({})).await["content"], "has no credentials");
    granted.configure(json!({"granted_tools": ["telegram_*"]})).await;
    set_secret(&holder, "TELEGRAM_BOT_TOKEN", telegram::TOKEN).await;
    let calls = [
        ("telegram_read_updates", json!({})),
        ("telegram_confirm_updates", json!({"update_id": 1})),
        ("telegram_set_webhook", json!({"url": "https://a.example"})),
        ("telegram_delete_webhook", json!({})),
    ];
    for agent in [&granted, &holder] {
        for (tool, arguments) in &calls {
            assert_has!(agent.call(tool, arguments.clone()).await["content"], "would take its messages away");
        }
    }
    assert!(platform.requests("setWebhook").is_empty());
}

#[tokio::test]
async fn an_operators_manifest_is_checked_at_start_and_listed() {
    let saved: Vec<_> = format!("\u{feff}{SHOP}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rig = Rig::with(|fake| {
        Setup::default().file("integrations/shop.toml", saved).env("SHOP_BASE_URL", &fake.url())
    })
    .await;
    let run =
        async |arguments: &[&str]| String::from_utf8(rig.bridge.install.run(arguments).await.stdout).unwrap();
    let listed: Value = serde_json::from_str(&run(&["integrations", "list", "--json"]).await).unwrap();
    let shop = listed["data"].as_array().unwrap().iter().find(|service| service["name"] == "shop").unwrap();
    assert_eq!(
        [&shop["title"], &shop["enabled"], &shop["tools"]],
        [&json!("Café"), &json!(false), &json!(["shop_get_order"])]
    );
    assert_has!(run(&["integrations", "list", "ann"]).await, "set the secret SHOP_TOKEN");
    assert_has!(run(&["integrations", "show", "slack"]).await, "api.slack.com/apps");

    set_secret(&rig.agent, "SHOP_TOKEN", "of-the-shop\n").await;
    assert_lacks!(run(&["integrations", "list", "ann"]).await, "SHOP_TOKEN");
    rig.fake.script([Answer::ok(json!({"state": "sent", "other": 1}))]);
    assert_eq!(rig.says("shop_get_order", json!({"id": 7})).await, r#"{"state":"sent"}"#);
    let seen = rig.fake.take().remove(0);
    assert_eq!(
        [&seen.path, seen.header("x-key"), seen.header("authorization")],
        ["/orders/7", "of-the-shop", ""]
    );

    for (arguments, words) in
        [(json!({"id": 7, "n": "10"}), "at most 9"), (json!({"id": 7, "sum": 0.5}), "at least 1")]
    {
        assert_has!(rig.fails("shop_get_order", arguments).await, words);
    }

    let broken = Setup::default().file("integrations/shop.toml", SHOP.replace("fields", "feilds")).install();
    let refusal = broken.run(&["serve"]).await;
    assert!(!refusal.status.success());
    assert_has!(String::from_utf8_lossy(&refusal.stderr), "shop.toml: line 9: unknown field `feilds`");
}
