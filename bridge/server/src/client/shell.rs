//! Opening an interactive terminal.

use gangway_core::agent::AgentId;
use gangway_protocol::frames::WindowSize;
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, Upgraded};
use serde::Serialize;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::{Client, ClientError, Result, SANDBOX_PATIENCE, send};

pub type ShellSocket = WebSocketStream<Upgraded>;

#[derive(Serialize)]
struct Terminal {
    columns: Option<u16>,
    rows: Option<u16>,
    term: Option<String>,
}

impl Client {
    pub async fn open_shell(
        &self,
        agent: &AgentId,
        size: Option<WindowSize>,
        term: Option<String>,
    ) -> Result<ShellSocket> {
        let request = || {
            self.in_agent(Method::GET, agent, "/shell")
                .query(&Terminal {
                    columns: size.map(|size| size.columns),
                    rows: size.map(|size| size.rows),
                    term: term.clone(),
                })
                .header(CONNECTION, "upgrade")
                .header(UPGRADE, "websocket")
                .header(SEC_WEBSOCKET_VERSION, "13")
                .header(SEC_WEBSOCKET_KEY, generate_key())
        };
        let response = self.as_own_act(agent, async || send(request(), SANDBOX_PATIENCE).await).await?;
        let upgraded = response.upgrade().await.map_err(ClientError::broken)?;
        Ok(WebSocketStream::from_raw_socket(upgraded, Role::Client, None).await)
    }
}
