use gangway_protocol::tools::{Offer, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::is_within;
use super::{BridgeTool, Work};

const MAX_TEXT_BYTES: usize = 8_000;

/// Tell the user something now, in the middle of long work, and carry on. It is not for your final answer.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotifyUser {
    text: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NotifyUserDetails {}

impl Tool for NotifyUser {
    const NAME: &'static str = "notify_user";
    const OFFER: Offer = Offer::OnDemand;
    type Details = NotifyUserDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    /// So that messages arrive in the order given.
    fn parallel(&self) -> bool {
        false
    }
}

impl BridgeTool for NotifyUser {
    fn work(self) -> Result<Work, String> {
        let fits = is_within(&self.text, MAX_TEXT_BYTES);
        fits.then_some(Work::Notify(self.text))
            .ok_or_else(|| format!("`text` takes 1 to {MAX_TEXT_BYTES} bytes"))
    }
}
