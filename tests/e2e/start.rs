//! Starting the bridge: configuration, the admin key and the log.

use std::os::unix::fs::PermissionsExt;

use gangway_tests::bridge::{ADMIN_KEY, Bridge, Setup};
use gangway_tests::client::Client;
use gangway_tests::provider::{self, Provider, Step};
use gangway_tests::{assert_has, assert_lacks};
use reqwest::{Method, StatusCode};
use serde_json::Value;

#[tokio::test]
async fn a_bridge_that_cannot_start_names_the_cause_and_the_remedy() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let with = |name, value: &str| Setup::default().env(name, value);
    for (setup, expected) in [
        (
            Setup::default().top("lisen = 1"),
            "gangway.toml line 3: unknown key `lisen`; the nearest known key is `listen`",
        ),
        (Setup::default().file(".env", "A=1\nnonsense here"), ".env line 2"),
        (
            with("DOCKER_HOST", "unix:///no/such/docker.sock"),
            "cannot reach Docker at unix:///no/such/docker.sock",
        ),
        (with("GANGWAY_RUNNER", "/no/such/runner"), "install gangway-runner beside gangway"),
        (
            with("GANGWAY_LISTEN", &taken.local_addr().unwrap().to_string()),
            "choose a free host:port with GANGWAY_LISTEN",
        ),
        (with("GANGWAY_DATA_DIR", "/proc/gangway"), "choose another folder with GANGWAY_DATA_DIR"),
        (with("GANGWAY_MODEL", "claude"), "GANGWAY_MODEL: \"claude\" is not a model"),
        (with("OPENAI_API_KEY_FILE", "/no/such/file"), "cannot read the file in OPENAI_API_KEY_FILE"),
        (with("HTTPS_PROXY", "socks5://127.0.0.1:1"), "correct [egress] proxy or HTTPS_PROXY"),
    ] {
        let output = setup.install().run(&["serve"]).await;
        assert_eq!(output.status.code(), Some(1));
        assert_has!(String::from_utf8_lossy(&output.stderr), expected);
    }
    let bridge = Bridge::start().await;
    assert_has!(
        String::from_utf8_lossy(&bridge.install.run(&["serve"]).await.stderr),
        "a bridge is running from"
    );
}

#[tokio::test]
async fn without_a_configured_key_one_is_made_and_kept_private() {
    let mut bridge = Setup::default().env("GANGWAY_API_KEY", "").start().await;
    let path = bridge.install.folder().join("data/admin.key");
    let key = std::fs::read_to_string(&path).unwrap();
    bridge.crash_and_restart().await;

    Client::new(&bridge.client.url, key.trim()).get("/v1/agents").await;
    assert_eq!(bridge.client.send(Method::GET, "/v1/agents", Value::Null).await.0, StatusCode::UNAUTHORIZED);
    for file in std::fs::read_dir(path.parent().unwrap()).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    assert_has!(bridge.install.log(), format!("Admin key: in {}", path.display()));
    assert_lacks!(bridge.install.log(), key.trim());
}

#[tokio::test]
async fn files_saved_on_windows_configure_it_and_the_environment_wins() {
    let utf16: Vec<_> = "\u{feff}GANGWAY_MODEL=xai/from-dotenv\r\nGANGWAY_API_KEY=loses\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let toml = "\u{feff}listen = '127.0.0.1:0'\r\ndata_dir = 'data'\r\n[agent]\r\negress_allow = []\r\nmodel = 'xai/loses'\r\n\
                instructions = '''\r\nGrüße\r\nzwei'''\r\n";
    let bridge = Setup::default().file(".env", utf16).file("gangway.toml", toml).start().await;
    let agent = bridge.agent("a").configure(serde_json::json!({})).await;
    assert_eq!([&agent["model"], &agent["instructions"]], ["xai/from-dotenv", "Grüße\nzwei"]);
}

#[tokio::test]
async fn the_log_is_structured_and_no_key_reaches_it_or_the_sandbox() {
    let provider = Provider::start().await;
    let bridge = provider.setup().env("GANGWAY_LOG", "trace").start().await;
    provider.script([
        Step::shell("env; cat /proc/1/environ"),
        Step::error(401, format!("Bad key anthropic-{}", provider::KEY)),
    ]);
    let conversation = bridge.agent("a").conversation("c");
    assert_eq!(conversation.say("Go").await["error"]["code"], "provider_key_refused");

    let log = bridge.install.log();
    let records: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    assert!(
        records
            .iter()
            .any(|record| record["message"] == "turn finished" && record["spans"][0]["conversation"] == "a/c")
    );
    for text in [log, serde_json::json!(conversation.events().await).to_string()] {
        assert!(!text.contains(ADMIN_KEY) && !text.contains(provider::KEY));
    }
}
