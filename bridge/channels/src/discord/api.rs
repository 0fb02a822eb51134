//! Requests to Discord's HTTP API, and what their failures mean.
//!
//! twilight-http cannot serve here. It repeats a request after a 429 by itself, at once if the limit is global, and
//! never tells its caller of the wait.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{RETRY_AFTER, USER_AGENT};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::channel::Backoff;
use crate::http;
use crate::platform::Failure;

pub const BAD_TOKEN: &str = "Discord refused DISCORD_BOT_TOKEN: press Reset Token on the Bot page of your \
    application at https://discord.com/developers/applications, and set the variable to the new token";

/// Discord blocks requests that name themselves in another form.
const AGENT: &str = concat!("DiscordBot (gangway, ", env!("CARGO_PKG_VERSION"), ")");

/// Those of the API, the gateway and attachments.
const DOMAINS: [&str; 4] = ["discord.com", "discord.gg", "discordapp.com", "discordapp.net"];

/// For a 429 that names no wait.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// Keeps an absurd wait from overflowing a clock.
const MAX_WAIT: Duration = Duration::from_hours(24);

/// The longest rate limit that [`patiently`] sits out, since a person is waiting.
const MAX_PATIENT_WAIT: Duration = Duration::from_secs(15);

const PATIENT_REPEATS: u32 = 2;

pub type Result<T> = std::result::Result<T, Error>;

pub struct Api {
    client: reqwest::Client,
    base_url: String,
    token: SecretString,
    /// When each rate limit that was hit is over. Asking sooner can get the host's address blocked.
    limits: Mutex<HashMap<Scope, Instant>>,
}

#[derive(Debug)]
pub struct Error {
    pub failure: Failure,
    /// Discord's number for the reason of a refusal.
    pub code: Option<u32>,
}

#[derive(PartialEq, Eq, Hash)]
enum Scope {
    Global,
    Route(Method, String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    code: Option<u32>,
    message: String,
    retry_after: Option<f64>,
    global: bool,
}

impl Api {
    pub fn new(base_url: String, token: SecretString) -> Result<Self> {
        Ok(Self { client: http::client()?, base_url, token, limits: Mutex::default() })
    }

    pub fn token(&self) -> &str {
        self.token.expose_secret()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(&self.call(Method::GET, path, |request| request).await?)
    }

    /// For a request whose answer does not matter.
    pub async fn tell(&self, method: Method, path: &str, body: &Value) -> Result<()> {
        self.call(method, path, |request| request.json(body)).await.map(drop)
    }

    /// Makes one attempt. No error shows `path`, which can hold an interaction's token.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Bytes> {
        let route = Scope::Route(method.clone(), path.to_owned());
        if let Some(wait) = self.wait_for(&route) {
            return Err(Failure::Wait(wait).into());
        }
        let request = self.client.request(method, format!("{}/api/v10/{path}", self.base_url));
        let request =
            request.header(USER_AGENT, AGENT).header("authorization", format!("Bot {}", self.token()));
        let response = fill(request).send().await.map_err(Failure::from)?;
        let status = response.status();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
        let body = http::answer(response).await;
        if status.is_success() {
            return Ok(body?);
        }
        let mut complaint: Complaint = body.ok().and_then(|body| parse(&body).ok()).unwrap_or_default();
        // A 429 without Discord's JSON comes from the firewall in front of it, and is about every request.
        let scope = if complaint.global || complaint.retry_after.is_none() { Scope::Global } else { route };
        complaint.retry_after = complaint.retry_after.or(retry_after);
        let failure = complaint.failure(status);
        if let Failure::Wait(wait) = failure {
            self.limits.lock().insert(scope, Instant::now() + wait);
        }
        Err(Error { failure, code: complaint.code })
    }

    /// An attachment's URL is signed, and needs no token.
    pub async fn download(&self, url: &str, max_bytes: u64) -> crate::platform::Result<Bytes> {
        let url =
            self.own_url(url).ok_or_else(|| Failure::Refused("it is not kept at Discord".to_owned()))?;
        http::download(self.client.get(url), max_bytes).await
    }

    /// The URL, if it leads to Discord over TLS or to the base URL's host.
    pub fn own_url(&self, url: &str) -> Option<Url> {
        Url::parse(url).ok().filter(|url| is_own(url, &self.base_url))
    }

    fn wait_for(&self, route: &Scope) -> Option<Duration> {
        let (mut limits, now) = (self.limits.lock(), Instant::now());
        limits.retain(|_, until| *until > now);
        limits.get(route).max(limits.get(&Scope::Global)).map(|until| *until - now)
    }
}

impl Complaint {
    fn failure(&self, status: StatusCode) -> Failure {
        let said = match self.message.trim_end_matches('.') {
            "" => format!("Discord answered {status}"),
            message => format!("Discord answered {status}: {message}"),
        };
        match status {
            StatusCode::TOO_MANY_REQUESTS => {
                let wait = self.retry_after.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                Failure::Wait(wait.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT))
            }
            StatusCode::UNAUTHORIZED => Failure::Refused(BAD_TOKEN.to_owned()),
            StatusCode::FORBIDDEN => {
                Failure::Refused(format!("{said}. Check the bot's permissions against docs/discord.md"))
            }
            StatusCode::NOT_FOUND if self.code.unwrap_or_default() == 0 => {
                Failure::Refused(format!("{said}. DISCORD_BASE_URL, if it is set, must end before /api"))
            }
            _ if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT => Failure::Refused(said),
            _ => Failure::Unknown(said),
        }
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| Failure::Unknown(format!("Discord's answer cannot be read: {error}")).into())
}

/// Bears with brief trouble, for a request that is safe to repeat.
pub async fn patiently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut backoff = Backoff::default();
    for _ in 0..PATIENT_REPEATS {
        let pause = match attempt().await {
            Err(Error { failure: Failure::Wait(wait), .. }) if wait <= MAX_PATIENT_WAIT => wait,
            Err(Error { failure: Failure::Unreachable(_) | Failure::Unknown(_), .. }) => backoff.next(),
            outcome => return outcome,
        };
        tokio::time::sleep(pause).await;
    }
    attempt().await
}

fn is_own(url: &Url, base_url: &str) -> bool {
    let is_secure = |url: &Url| matches!(url.scheme(), "https" | "wss");
    let host = format!(".{}", url.domain().unwrap_or_default());
    let is_at_base = |base: Url| base.host() == url.host() && (is_secure(url) || !is_secure(&base));
    (is_secure(url) && DOMAINS.iter().any(|domain| host.ends_with(&format!(".{domain}"))))
        || Url::parse(base_url).is_ok_and(is_at_base)
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self { failure, code: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        error.failure
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_discord_and_the_base_url_are_trusted() {
        for (url, base_url, is_trusted) in [
            ("wss://gateway-us-east1-b.discord.gg", "https://discord.com", true),
            ("https://cdn.discordapp.com/a", "http://127.0.0.1:1", true),
            ("ws://127.0.0.1:2", "http://127.0.0.1:1", true),
            ("ws://discord.com", "https://discord.com", false),
            ("wss://notdiscord.gg", "https://discord.com", false),
            ("wss://discord.gg.test", "https://discord.com", false),
        ] {
            assert_eq!(is_own(&Url::parse(url).unwrap(), base_url), is_trusted, "{url}");
        }
    }

    #[test]
    fn a_status_says_whether_anything_can_have_happened() {
        for (status, body, expected) in [
            (429, r#"{"retry_after": 1.25}"#, "Wait(1.25s)"),
            (429, r#"{"retry_after": -1}"#, "Wait(5s)"),
            (401, "{}", "Refused(\"Discord refused DISCORD_BOT_TOKEN"),
            (413, r#"{"code": 40005}"#, "Refused"),
            (502, "{}", "Unknown"),
        ] {
            let failure = parse::<Complaint>(body.as_bytes()).unwrap().failure(status.try_into().unwrap());
            assert!(format!("{failure:?}").starts_with(expected), "{failure:?}");
        }
    }
}
