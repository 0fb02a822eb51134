use std::time::Duration;

use gangway_protocol::tools::{Offer, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BridgeTool, Work};

/// Wait, at no cost, before you go on. For a background command use `process`, and for longer waits `cron`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sleep {
    #[schemars(range(min = 1, max = 600))]
    seconds: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SleepDetails {
    /// How long it really was, which a restart of the bridge can add to.
    pub seconds: u64,
}

impl Tool for Sleep {
    const NAME: &'static str = "sleep";
    const OFFER: Offer = Offer::OnDemand;
    type Details = SleepDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    /// The calls after it are meant to come after it.
    fn parallel(&self) -> bool {
        false
    }
}

impl BridgeTool for Sleep {
    fn work(self) -> Result<Work, String> {
        Ok(Work::Sleep(Duration::from_secs(self.seconds.into())))
    }
}
