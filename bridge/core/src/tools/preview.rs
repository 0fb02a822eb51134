use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gangway_protocol::tools::{Offer, Risk, Subject, Tool};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BridgeTool, Scope, Task, Work};
use crate::links::{DEFAULT_LIFE_SECONDS, MAX_LIFE_SECONDS};
use crate::message::ToolResult;
use crate::sandbox::PortError;

/// Get a link with which the user can open a web server or app that runs on your computer, in their own browser. Start
/// the server in the background first. Anyone who has the link can use the server, until the link expires.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    /// Where it serves plain HTTP on localhost.
    #[schemars(range(min = 1))]
    port: u16,
    /// Seconds.
    #[serde(default = "default_life")]
    #[schemars(range(min = 1, max = MAX_LIFE_SECONDS))]
    expires_in: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PreviewDetails {
    pub url: String,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

const fn default_life() -> u32 {
    DEFAULT_LIFE_SECONDS
}

impl Preview {
    /// A visitor can do whatever the server can, and some servers run any code.
    pub const RISK: Risk = Risk::Execute;

    pub fn subject(port: u16) -> Subject {
        Subject::Action { words: port.to_string(), folders: Vec::new() }
    }
}

impl Tool for Preview {
    const NAME: &'static str = "preview";
    const OFFER: Offer = Offer::OnDemand;
    type Details = PreviewDetails;

    fn risk(&self) -> Risk {
        Self::RISK
    }

    fn subjects(&self) -> Vec<Subject> {
        vec![Self::subject(self.port)]
    }
}

impl BridgeTool for Preview {
    fn work(self) -> Result<Work, String> {
        Ok(Work::Task(Arc::new(self)))
    }
}

#[async_trait]
impl Task for Preview {
    async fn run(&self, Scope { bridge, agent, .. }: &Scope<'_>) -> ToolResult {
        let port = self.port;
        match bridge.sandboxes.connect(agent, port).await {
            Ok(_) => {}
            Err(PortError::Closed | PortError::Stopped) => {
                return ToolResult::error(format!(
                    "No link was made: nothing listens on localhost:{port}. Start the server with `terminal` in \
                     the background, wait until it is ready, and call this again."
                ));
            }
            Err(error) => return ToolResult::error(format!("No link was made: {error}.")),
        }
        match bridge.make_preview(&agent.id, port, Duration::from_secs(self.expires_in.into())).await {
            Ok((url, expires_at)) => ToolResult::new(
                format!(
                    "{url}\nGive the user this link. It works until {expires_at}, while the server runs. You \
                     yourself still use http://localhost:{port}/."
                ),
                &PreviewDetails { url, expires_at },
            ),
            Err(error) => ToolResult::error(format!("No link was made: {error}.")),
        }
    }
}
