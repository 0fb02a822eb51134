//! The `[openai]` table.

use std::time::Duration;

use axum::http::HeaderName;
use gangway_core::settings::Within;
use serde::Deserialize;

/// As long as a link can last, since a chat app shows an old answer's pictures for as long as it keeps the chat.
const DEFAULT_LINK_SECONDS: u32 = 604_800;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OpenaiConfig {
    pub(super) user_header: UserHeader,
    pub(super) progress: Progress,
    link_seconds: Option<Within<1, DEFAULT_LINK_SECONDS>>,
}

/// The header in which a client with the admin key names its user.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct UserHeader(pub HeaderName);

/// Where a stream shows the calls as they run.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Progress {
    #[default]
    Reasoning,
    Content,
    Off,
}

impl OpenaiConfig {
    pub(super) fn link_life(&self) -> Duration {
        Duration::from_secs(self.link_seconds.map_or(DEFAULT_LINK_SECONDS, Within::get).into())
    }
}

impl Default for UserHeader {
    fn default() -> Self {
        Self(HeaderName::from_static("x-openwebui-user-id"))
    }
}

impl TryFrom<String> for UserHeader {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse().map(Self).map_err(|_| "this is not a header's name: write it like X-User-Id")
    }
}
