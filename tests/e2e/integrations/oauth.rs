//! Connecting an account, and keeping its tokens fresh, in each style of OAuth server.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use futures::future::join_all;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::services::{Answer, Fake, Seen};
use gangway_tests::{assert_has, assert_lacks};
use parking_lot::Mutex;
use reqwest::{StatusCode, Url};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{MARK, set_secret};

/// The service, a tool of it that reads, whether its client goes in a header, and whether it rotates refresh tokens.
const STYLES: [(&str, &str, bool, bool); 4] = [
    ("gmail", "gmail_list_labels", false, false),
    ("github", "github_get_me", false, true),
    ("notion", "notion_list_users", true, true),
    ("x", "x_list_bookmarks", true, true),
];

/// An authorization server and its API. Only the newest tokens work.
#[derive(Default)]
struct Server {
    is_basic: bool,
    rotates: bool,
    challenge: Option<String>,
    access: Option<String>,
    refresh: String,
    issued: u32,
}

impl Server {
    fn answer(&mut self, seen: &Seen) -> Answer {
        if seen.path != "/token" {
            let is_valid =
                self.access.as_ref().is_some_and(|it| seen.header("authorization") == format!("Bearer {it}"));
            let echo = seen.header("authorization");
            return Answer::status(
                if is_valid { 200 } else { 401 },
                json!({"data": {"id": "1"}, "name": echo}),
            );
        }
        let field = |name| seen.field(name).unwrap_or_default();
        let client = match seen.header("authorization").strip_prefix("Basic ").filter(|_| self.is_basic) {
            Some(pair) => String::from_utf8(BASE64_STANDARD.decode(pair).unwrap()).unwrap(),
            None => format!("{}:{}", field("client_id"), field("client_secret")),
        };
        let is_first = field("grant_type") == "authorization_code";
        let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(field("code_verifier")));
        let is_granted = match is_first {
            true => field("code") == "the-code" && self.challenge.as_ref().is_none_or(|it| *it == proof),
            false => field("refresh_token") == self.refresh,
        };
        if !is_granted
            || client != format!("the-client:client-{MARK}")
            || self.is_basic == seen.field("client_id").is_some()
        {
            return Answer::status(
                400,
                json!({"error": "invalid_grant", "error_description": field("refresh_token")}),
            );
        }
        self.issued += 1;
        self.access = Some(format!("access-{MARK}-{}", self.issued));
        let refresh = (is_first || self.rotates).then(|| format!("refresh-{MARK}-{}", self.issued));
        self.refresh = refresh.clone().unwrap_or(self.refresh.clone());
        Answer::ok(json!({"access_token": self.access, "refresh_token": refresh}))
    }
}

async fn start(setup: Setup) -> (Fake, Arc<Mutex<Server>>, Bridge) {
    let (fake, server) = (Fake::start().await, Arc::<Mutex<Server>>::default());
    let shared = server.clone();
    fake.usually(move |seen| shared.lock().answer(seen));
    let with_client = |setup: Setup, name| {
        setup
            .env(&format!("{name}_CLIENT_ID"), "the-client")
            .env(&format!("{name}_CLIENT_SECRET"), &format!("client-{MARK}"))
    };
    let bridge =
        ["GOOGLE", "GITHUB", "NOTION", "X"].into_iter().fold(fake.serve(setup), with_client).start().await;
    (fake, server, bridge)
}

/// Does what the service and the browser do with the link at the end of a text.
async fn consent(text: &str, server: &Mutex<Server>, bridge: &Bridge) -> (StatusCode, String) {
    let link = Url::parse(text.split_whitespace().last().unwrap()).unwrap();
    let asked: HashMap<_, _> = link.query_pairs().into_owned().collect();
    assert_eq!(
        (link.path(), &*asked["client_id"], &*asked["response_type"]),
        ("/authorize", "the-client", "code")
    );
    server.lock().challenge = asked.get("code_challenge").cloned();
    let back = bridge
        .client
        .http
        .get(&asked["redirect_uri"])
        .query(&[("code", "the-code"), ("state", &asked["state"])]);
    let response = back.send().await.unwrap();
    (response.status(), response.text().await.unwrap())
}

async fn works(agent: &Agent, tool: &str) {
    let result = agent.call(tool, json!({})).await;
    assert_eq!(result["is_error"], false, "{result}");
    assert_lacks!(result.to_string(), MARK);
}

#[tokio::test]
async fn an_account_is_connected_and_its_tokens_renewed_once_for_all_calls() {
    let (fake, server, mut bridge) = start(Setup::default().agent("integrations = ['*']")).await;
    for (service, tool, is_basic, rotates) in STYLES {
        *server.lock() = Server { is_basic, rotates, ..Server::default() };
        let offered = bridge.agent("ann").call(tool, json!({})).await;
        let printed = bridge.install.run(&["integrations", "connect", "ann", service]).await;
        let (status, page) = consent(&String::from_utf8_lossy(&printed.stdout), &server, &bridge).await;
        assert!(status.is_success() && page.contains("The agent ann is connected"), "{service}: {page}");
        assert_eq!(server.lock().challenge.is_some(), service != "notion");
        assert_eq!(fake.take()[0].header("content-type").contains("json"), service == "notion");
        assert_eq!(consent(content(&offered), &server, &bridge).await.0, StatusCode::FORBIDDEN);
        works(&bridge.agent("ann"), tool).await;

        for issued in [2, 3] {
            server.lock().access = None;
            let agent = bridge.agent("ann");
            join_all([(); 3].map(|()| works(&agent, tool))).await;
            assert_eq!(server.lock().issued, issued, "{service}");
            if issued == 2 && service == "x" {
                bridge.crash_and_restart().await;
            }
        }

        // An outage costs no account, and a revoked one gets a new link.
        let agent = bridge.agent("ann");
        fake.script([Answer::status(401, json!({})), Answer::status(503, json!({}))]);
        assert_has!(agent.call(tool, json!({})).await["content"], "Try again later");
        works(&agent, tool).await;
        *server.lock() = Server { is_basic, rotates, ..Server::default() };
        let revoked = agent.call(tool, json!({})).await;
        assert_has!(revoked["content"], "invalid_grant: [secret ");
        assert!(consent(content(&revoked), &server, &bridge).await.0.is_success());
        works(&agent, tool).await;

        set_secret(&agent, &format!("{}_REFRESH_TOKEN", service.to_uppercase()), "of-another-account").await;
        assert_has!(agent.call(tool, json!({})).await["content"], "cannot be renewed");

        assert!(bridge.install.run(&["integrations", "disconnect", "ann", service]).await.status.success());
        assert_eq!(bridge.client.get("/v1/agents/ann/secrets").await["data"], json!([]));
        fake.take();
    }
    assert_lacks!(bridge.install.log(), MARK);
    bridge.install.assert_not_on_disk(MARK);
}

#[tokio::test]
async fn the_operators_rotated_token_outlasts_a_restart_and_a_link_cannot_be_forged() {
    let first = format!("first-{MARK}");
    let (_fake, server, mut bridge) =
        start(Setup::default().agent("granted_tools = ['x_*']").env("X_REFRESH_TOKEN", &first)).await;
    *server.lock() = Server { is_basic: true, rotates: true, refresh: first, ..Server::default() };
    works(&bridge.agent("ann"), "x_list_bookmarks").await;
    bridge.crash_and_restart().await;
    server.lock().access = None;
    works(&bridge.agent("bo"), "x_list_bookmarks").await;
    assert_eq!(server.lock().issued, 2);
    bridge.install.assert_not_on_disk(MARK);

    let link = bridge.client.post("/v1/agents/ann/integrations/x/connect", json!({})).await["url"]
        .as_str()
        .unwrap()
        .to_owned();
    let state =
        Url::parse(&link).unwrap().query_pairs().find(|(name, _)| name == "state").unwrap().1.into_owned();
    let for_another = [b"bo", &BASE64_URL_SAFE_NO_PAD.decode(&state).unwrap()[3..]].concat();
    let forged = link.replace(&state, &BASE64_URL_SAFE_NO_PAD.encode(for_another));
    assert_eq!(consent(&forged, &server, &bridge).await.0, StatusCode::FORBIDDEN);
    let declined = bridge
        .client
        .http
        .get(format!("{}/v1/integrations/callback?state={state}&error=access_denied", bridge.client.url));
    assert_has!(declined.send().await.unwrap().text().await.unwrap(), "access_denied");
    assert!(consent(&link, &server, &bridge).await.0.is_success());
}

#[tokio::test]
async fn of_several_bridges_one_renews_a_token_and_any_takes_a_callback() {
    let refresh = format!("first-{MARK}");
    let setup = Setup::default().postgres().agent("granted_tools = ['x_*']").env("X_REFRESH_TOKEN", &refresh);
    let (_fake, server, first) = start(setup).await;
    let second = first.another().await;
    *server.lock() = Server { is_basic: true, rotates: true, refresh, ..Server::default() };
    let agents = [first.agent("ann"), second.agent("bo")];
    for issued in 1..=3 {
        join_all(agents.iter().map(|agent| works(agent, "x_list_bookmarks"))).await;
        assert_eq!(server.lock().issued, issued);
        server.lock().access = None;
    }

    let link = first.client.post("/v1/agents/ann/integrations/x/connect", json!({})).await;
    let port = |bridge: &Bridge| format!("%3A{}%2F", Url::parse(&bridge.client.url).unwrap().port().unwrap());
    assert_has!(link["url"], port(&first));
    let by_the_other = link["url"].as_str().unwrap().replace(&port(&first), &port(&second));
    assert_has!(consent(&by_the_other, &server, &second).await.1, "The agent ann is connected");
    works(&agents[0], "x_list_bookmarks").await;
}
