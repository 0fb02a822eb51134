//! The tools of services, against a fake of their APIs.

mod access;
mod content;
mod oauth;
mod paging;
mod secrets;
mod specs;
mod trouble;

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::services::{Fake, SERVICES};
use serde_json::{Value, json};

use crate::tenancy::set_secret;

/// Every token has this in it, so that one search finds any.
const MARK: &str = "t0k3n";

struct Rig {
    fake: Fake,
    bridge: Bridge,
    /// It has a token of its own for every service, and is never asked.
    agent: Agent,
}

impl Rig {
    async fn start() -> Self {
        Self::with(|_| Setup::default()).await
    }

    async fn with(setup: impl FnOnce(&Fake) -> Setup) -> Self {
        let fake = Fake::start().await;
        let bridge = fake.serve(setup(&fake)).start().await;
        let agent = bridge.agent("ann");
        agent.configure(json!({"permissions": "full"})).await;
        for (service, name, _) in SERVICES {
            set_secret(&agent, name, &token(service)).await;
        }
        set_secret(&agent, "WHATSAPP_PHONE_NUMBER_ID", "700001").await;
        set_secret(&agent, "WHATSAPP_ACCOUNT_ID", "700002").await;
        Self { fake, bridge, agent }
    }

    /// The text of a call that must succeed.
    async fn says(&self, tool: &str, arguments: Value) -> String {
        let result = self.agent.call(tool, arguments).await;
        assert_eq!(result["is_error"], false, "{tool}: {result}");
        content(&result).to_owned()
    }

    /// The text of a call that must fail.
    async fn fails(&self, tool: &str, arguments: Value) -> String {
        let result = self.agent.call(tool, arguments).await;
        assert_eq!(result["is_error"], true, "{tool}: {result}");
        content(&result).to_owned()
    }
}

fn token(service: &str) -> String {
    format!("17:{MARK}-of-{service}")
}

/// The lines of a table, each as its first word and the rest.
fn rows(table: &str) -> Vec<(&str, &str)> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').map_or((line, ""), |(first, rest)| (first, rest.trim()))).collect()
}
