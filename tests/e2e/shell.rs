//! `gangway shell` on a real terminal, and the WebSocket behind it.

use futures::{SinkExt, StreamExt};
use gangway_tests::bridge::{ADMIN_KEY, Bridge};
use gangway_tests::terminal::Terminal;
use gangway_tests::{assert_has, eventually};
use pty_process::Size;
use reqwest::Method;
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

async fn open(bridge: &Bridge, key: &str) -> Terminal {
    let mut terminal = Terminal::run(&bridge.install, &["shell", "--agent", "a"], key);
    terminal.expect("# ").await;
    assert!(terminal.is_raw());
    terminal
}

#[tokio::test]
async fn a_shell_is_a_real_terminal_and_every_end_restores_the_users() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let secret = json!({"value": "open-sesame", "env": true});
    bridge.client.ok(Method::PUT, "/v1/agents/a/secrets/WORD", secret).await;

    let mut terminal = open(&bridge, ADMIN_KEY).await;
    terminal.press("echo $(stty size) $TERM $PWD $WORD $(cat /proc/self/oom_score_adj)\r").await;
    terminal.expect("30 100 vt100 /root open-sesame 1000").await;
    terminal.pty.resize(Size::new(40, 120)).unwrap();
    terminal.press("until stty size | grep ^40; do sleep 0.05; done\r").await.expect(" 120").await;
    terminal.press("(echo $((6 * 7))nd; exec sleep 600)\r").await.expect("42nd").await;
    terminal.press("\x03").await.expect("# ").await;
    terminal.press("seq 20000; exit 7\r").await.expect("19999\r\n20000\r\n").await;
    terminal.assert_ends_restored_with(7).await;

    let mut terminal = open(&bridge, ADMIN_KEY).await;
    terminal.press("sleep 601 & (echo $((6 * 7))nd; exec sleep 602)\r").await.expect("42nd").await;
    let client = Pid::from_raw(terminal.command.id().unwrap().cast_signed()).unwrap();
    rustix::process::kill_process(client, Signal::TERM).unwrap();
    terminal.assert_ends_restored_with(143).await;
    eventually("its jobs end", async || agent.shell("pgrep -c sleep || true").await == "0\n").await;

    let key = bridge.client.post("/v1/agents/a/keys", json!({})).await;
    let mut terminal = open(&bridge, key["key"].as_str().unwrap()).await;
    let revoke = format!("/v1/agents/a/keys/{}", key["id"].as_str().unwrap());
    bridge.client.ok(Method::DELETE, &revoke, Value::Null).await;
    terminal.expect("the key was revoked").await;
    terminal.assert_ends_restored_with(1).await;

    let mut terminal = open(&bridge, ADMIN_KEY).await;
    agent.stop_sandbox().await;
    terminal.expect("the sandbox stopped").await;
    terminal.assert_ends_restored_with(1).await;
}

#[tokio::test]
async fn what_is_not_a_terminal_or_its_messages_is_refused_with_the_remedy() {
    let bridge = Bridge::start().await;
    let (status, reply) = bridge.client.send(Method::GET, "/v1/agents/a/shell", Value::Null).await;
    assert_eq!((status.as_u16(), &reply["error"]["code"]), (400, &json!("not_a_websocket")));
    assert_has!(String::from_utf8(bridge.install.run(&["shell"]).await.stderr).unwrap(), "`gangway exec`");

    let address = bridge.client.url.trim_start_matches("http://");
    for (message, expected) in
        [(Message::text("ls"), "as binary"), (Message::binary(vec![0; 1_000_001]), "too long")]
    {
        let mut request = format!("ws://{address}/v1/agents/a/shell").into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {ADMIN_KEY}").parse().unwrap());
        let connection = TcpStream::connect(address).await.unwrap();
        let (mut socket, _) = tokio_tungstenite::client_async(request, connection).await.unwrap();
        // The bridge may hang up before it has read all of it.
        let _ = socket.send(message).await;
        let last = loop {
            if let Message::Text(last) = socket.next().await.unwrap().unwrap() {
                break last;
            }
        };
        assert_has!(serde_json::from_str::<Value>(&last).unwrap()["error"], expected);
    }
}
