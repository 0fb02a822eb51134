//! The two tokens, calls to the Web API, and what their failures mean.

use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::text;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::config::Variables;
use crate::http;
use crate::platform::{Failure, Result};

const BASE_URL: &str = "https://slack.com/api";

/// Slack's own and GovSlack's, under which files are kept.
const DOMAINS: [&str; 2] = [".slack.com", ".slack-gov.com"];

/// For a rate limit that names no wait. Slack counts by the minute.
const DEFAULT_WAIT: Duration = Duration::from_secs(30);

const MAX_CODE_BYTES: usize = 100;

const BOT: Kind = Kind {
    suffix: "BOT_TOKEN",
    prefix: "xoxb-",
    origin: "the Bot User OAuth Token from the app's OAuth & Permissions page",
};

const APP: Kind = Kind {
    suffix: "APP_TOKEN",
    prefix: "xapp-",
    origin: "an app-level token with the scope connections:write, from the app's Basic Information page",
};

/// Cheap to clone.
#[derive(Clone)]
pub struct Api {
    pub client: reqwest::Client,
    base_url: Arc<str>,
    bot_token: SecretString,
    app_token: SecretString,
}

/// One of the two kinds of token.
#[derive(PartialEq)]
struct Kind {
    /// Of its variable's name.
    suffix: &'static str,
    prefix: &'static str,
    origin: &'static str,
}

impl Api {
    /// `None` if neither token is set.
    pub fn new(variables: &Variables) -> Result<Option<Self>> {
        let (bot, app) = (variables.token(BOT.suffix)?, variables.token(APP.suffix)?);
        if bot.is_none() && app.is_none() {
            return Ok(None);
        }
        if bot.as_ref().is_some_and(|bot| APP.fits(bot)) && app.as_ref().is_some_and(|app| BOT.fits(app)) {
            return Err(Failure::Refused(
                "SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped: the bot's starts with xoxb-, and the app's with xapp-"
                    .to_owned(),
            ));
        }
        let (bot_token, app_token) = (BOT.require(bot)?, APP.require(app)?);
        let base_url = variables.base_url(BASE_URL)?.into();
        Ok(Some(Self { client: http::client()?, base_url, bot_token, app_token }))
    }

    /// As a form, which every method takes, while only some take JSON.
    pub async fn call<T: DeserializeOwned>(&self, method: &str, form: &[(&str, &str)]) -> Result<T> {
        Ok(self.request(&BOT, method, form).await?.0)
    }

    /// Also returns the bot token's scopes, if Slack names them.
    pub async fn call_for_scopes<T: DeserializeOwned>(
        &self,
        method: &str,
    ) -> Result<(T, Option<Vec<String>>)> {
        let (answer, headers) = self.request(&BOT, method, &[]).await?;
        let scopes = headers.get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok());
        Ok((answer, scopes.map(|all| all.split(',').map(|scope| scope.trim().to_owned()).collect())))
    }

    /// It holds a ticket, which is a secret.
    pub async fn socket_url(&self) -> Result<SecretString> {
        #[derive(Deserialize)]
        struct Opened {
            url: String,
        }
        let (Opened { url }, _) = self.request(&APP, "apps.connections.open", &[]).await?;
        Ok(url.into())
    }

    /// A request that bears the bot's token, unless the URL is not Slack's.
    pub fn get_private(&self, url: &str) -> Option<RequestBuilder> {
        let url = Url::parse(url).ok().filter(|url| is_slacks(url, &self.base_url))?;
        Some(self.client.get(url).bearer_auth(self.bot_token.expose_secret()))
    }

    async fn request<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        method: &str,
        form: &[(&str, &str)],
    ) -> Result<(T, HeaderMap)> {
        let token = if *kind == APP { &self.app_token } else { &self.bot_token };
        let request = self.client.post(format!("{}/{method}", self.base_url));
        let response = request.bearer_auth(token.expose_secret()).form(form).send().await?;
        let (status, headers) = (response.status(), response.headers().clone());
        if status == StatusCode::TOO_MANY_REQUESTS {
            return Err(wait(&headers));
        }
        if status.is_server_error() {
            return Err(Failure::Unknown(format!("Slack answered {status}")));
        }
        let answer: Value = serde_json::from_slice(&http::answer(response).await?).unwrap_or_default();
        if answer["ok"] == false {
            return Err(kind.failure(&answer, &headers));
        }
        let foreign =
            format!("the answer to {method} ({status}) is not Slack's: check SLACK_BASE_URL and any proxy");
        if !status.is_success() {
            return Err(Failure::Unreachable(foreign));
        }
        let read = T::deserialize(&answer).ok().filter(|_| answer["ok"] == true);
        Ok((read.ok_or(Failure::Unknown(foreign))?, headers))
    }
}

impl Kind {
    fn fits(&self, token: &SecretString) -> bool {
        token.expose_secret().starts_with(self.prefix)
    }

    fn require(&self, token: Option<SecretString>) -> Result<SecretString> {
        match token {
            Some(token) if self.fits(&token) => Ok(token),
            Some(_) => Err(self.refusal(&format!("does not start with {}", self.prefix))),
            None => Err(self.refusal("is not set, and Slack needs both tokens")),
        }
    }

    fn refusal(&self, problem: &str) -> Failure {
        Failure::Refused(format!("SLACK_{} {problem}: set it to {}", self.suffix, self.origin))
    }

    /// What an answer of `ok: false` means.
    fn failure(&self, answer: &Value, headers: &HeaderMap) -> Failure {
        let field = |name: &str| text::preview(answer[name].as_str().unwrap_or("unnamed"), MAX_CODE_BYTES);
        let code = field("error");
        let said = format!("Slack answered {code}");
        match code.as_str() {
            "ratelimited" | "rate_limited" => wait(headers),
            // Slack says of these that a part of the call may have succeeded.
            "internal_error" | "fatal_error" => Failure::Unknown(said),
            "service_unavailable" | "request_timeout" | "team_added_to_org" | "org_login_required" => {
                Failure::Unreachable(said)
            }
            "invalid_blocks" | "invalid_blocks_format" => Failure::BadMarkup(said),
            "missing_scope" if *self == BOT => Failure::Refused(lacks_scopes(&field("needed"))),
            "not_in_channel" | "channel_not_found" => {
                Failure::Refused(format!("{said}: invite the bot to the channel"))
            }
            "invalid_auth"
            | "not_authed"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type"
            | "missing_scope" => self.refusal(&format!("was refused ({code})")),
            _ if *self == APP => self.refusal(&format!("was refused ({code})")),
            _ => Failure::Refused(said),
        }
    }
}

pub fn lacks_scopes(scopes: &str) -> String {
    format!(
        "SLACK_BOT_TOKEN lacks {scopes}: add that on the app's OAuth & Permissions page, and reinstall the app"
    )
}

pub fn wait(headers: &HeaderMap) -> Failure {
    let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    Failure::Wait(seconds.map_or(DEFAULT_WAIT, |seconds| Duration::from_secs(seconds.max(1).into())))
}

fn is_slacks(url: &Url, base_url: &str) -> bool {
    let is_own_host = url.domain().is_some_and(|host| DOMAINS.iter().any(|domain| host.ends_with(domain)));
    (is_own_host && url.scheme() == "https")
        || Url::parse(base_url).is_ok_and(|base| base.origin() == url.origin())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_token_goes_only_to_slack_or_the_base_url() {
        for (url, is_trusted) in [
            ("https://files.slack.com/files-pri/T1-F1/a", true),
            ("http://base.test:1/files/a", true),
            ("http://base.test:2/files/a", false),
            ("http://files.slack.com/a", false),
            ("https://notslack.com/a", false),
            ("https://files.slack.com.other.test/a", false),
            ("https://files.slack.com@other.test/a", false),
        ] {
            assert_eq!(is_slacks(&url.parse().unwrap(), "http://base.test:1/api"), is_trusted, "{url}");
        }
    }

    #[test]
    fn each_error_says_whether_anything_happened() {
        for (kind, code, start) in [
            (BOT, "ratelimited", "Wait(30s)"),
            (BOT, "fatal_error", "Unknown"),
            (BOT, "service_unavailable", "Unreachable"),
            (BOT, "invalid_blocks", "BadMarkup"),
            (BOT, "is_archived", "Refused(\"Slack answered is_archived"),
            (BOT, "token_revoked", "Refused(\"SLACK_BOT_TOKEN was refused"),
            (BOT, "missing_scope", "Refused(\"SLACK_BOT_TOKEN lacks chat:write"),
            (APP, "missing_scope", "Refused(\"SLACK_APP_TOKEN was refused"),
            (APP, "internal_error", "Unknown"),
        ] {
            let failure = kind.failure(&json!({"error": code, "needed": "chat:write"}), &HeaderMap::new());
            assert!(format!("{failure:?}").starts_with(start), "{code}: {failure:?}");
        }
    }
}
