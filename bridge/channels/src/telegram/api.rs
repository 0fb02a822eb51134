//! Calls of the Bot API, and what their failures mean. The token is in every URL, so no URL leaves this file.

use std::time::Duration;

use bytes::Bytes;
use gangway_protocol::text;
use reqwest::multipart::Form;
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::{self, TRANSFER_PATIENCE};
use crate::platform::{Failure, Upload};

/// For a 429 that names no wait, as a proxy's may.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

const MAX_DESCRIPTION_BYTES: usize = 300;

type Result<T> = std::result::Result<T, Error>;

pub struct Api {
    client: reqwest::Client,
    base_url: String,
    token: SecretString,
}

/// A file, and the field that carries it.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub field: &'static str,
    pub file: &'a Upload,
}

pub enum Error {
    /// The group has become the supergroup with this id.
    Moved(i64),
    /// Telegram did nothing. Only its description tells one cause from another.
    Rejected(String),
    Failed(Failure),
}

#[derive(Deserialize)]
struct Reply<T> {
    result: T,
}

#[derive(Deserialize)]
struct Refusal {
    description: String,
    #[serde(default)]
    parameters: Hints,
}

#[derive(Default, Deserialize)]
struct Hints {
    retry_after: Option<u32>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub fn new(base_url: String, token: SecretString) -> std::result::Result<Self, Failure> {
        Ok(Self { client: http::client()?, base_url, token })
    }

    pub async fn call<T: DeserializeOwned>(&self, method: &str, fields: &Value) -> Result<T> {
        self.call_with(method, fields, None).await
    }

    pub async fn call_within<T: DeserializeOwned>(
        &self,
        method: &str,
        fields: &Value,
        patience: Duration,
    ) -> Result<T> {
        self.fetch(self.request(method).json(fields).timeout(patience)).await
    }

    pub async fn call_with<T: DeserializeOwned>(
        &self,
        method: &str,
        fields: &Value,
        part: Option<Part<'_>>,
    ) -> Result<T> {
        let request = self.request(method);
        self.fetch(match part {
            Some(part) => request.multipart(form(fields, part)).timeout(TRANSFER_PATIENCE),
            None => request.json(fields),
        })
        .await
    }

    pub async fn download(&self, path: &str, max_bytes: u64) -> std::result::Result<Bytes, Failure> {
        let url = format!("{}/file/bot{}/{path}", self.base_url, self.token.expose_secret());
        http::download(self.client.get(url), max_bytes).await
    }

    fn request(&self, method: &str) -> RequestBuilder {
        self.client.post(format!("{}/bot{}/{method}", self.base_url, self.token.expose_secret()))
    }

    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = request.send().await?;
        let status = response.status();
        let body = http::answer(response).await.map_err(Error::Failed)?;
        if !status.is_success() {
            // A server that is in between may quote the URL.
            let refusal = serde_json::from_slice(&body).ok().map(|Refusal { description, parameters }| {
                let description = description.replace(self.token.expose_secret(), "[token]");
                Refusal { description: text::preview(&description, MAX_DESCRIPTION_BYTES), parameters }
            });
            return Err(classify(status, refusal));
        }
        let unreadable =
            || Failure::Unknown("the answer is not the Bot API's: check TELEGRAM_BASE_URL".to_owned());
        serde_json::from_slice(&body).map(|Reply { result }| result).map_err(|_| Error::Failed(unreadable()))
    }
}

impl Error {
    /// `words` are in lower case.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Rejected(description) if description.to_lowercase().contains(words))
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        // Such as "can't parse entities" and "ENTITIES_TOO_LONG".
        let is_about_markup = error.says("entit");
        match error {
            Error::Moved(chat) => Self::Refused(format!("the group has become the supergroup {chat}")),
            Error::Rejected(description) if is_about_markup => Self::BadMarkup(description),
            Error::Rejected(description) => Self::Refused(format!("Telegram says: {description}")),
            Error::Failed(failure) => failure,
        }
    }
}

pub fn webhook_in_the_way() -> Failure {
    Failure::Refused(
        "this bot has a webhook, which gets its messages instead. Put another bot's token in TELEGRAM_BOT_TOKEN, or \
         if nothing needs the webhook, run `curl https://api.telegram.org/bot$TELEGRAM_BOT_TOKEN/deleteWebhook`. Then \
         restart the bridge"
            .to_owned(),
    )
}

/// Without a `refusal`, it was not Telegram that answered.
fn classify(status: StatusCode, refusal: Option<Refusal>) -> Error {
    Error::Failed(match (status, refusal) {
        (StatusCode::TOO_MANY_REQUESTS, refusal) => {
            let seconds = refusal.and_then(|refusal| refusal.parameters.retry_after);
            Failure::Wait(seconds.map_or(DEFAULT_WAIT, |seconds| Duration::from_secs(seconds.max(1).into())))
        }
        _ if status.is_server_error() => Failure::Unknown(format!("Telegram answered {status}")),
        (StatusCode::PAYLOAD_TOO_LARGE, _) => Failure::Refused("it is too large for Telegram".to_owned()),
        (_, None) => Failure::Unreachable(format!(
            "something other than the Bot API answered {status}: check TELEGRAM_BASE_URL and any proxy"
        )),
        // A token of the wrong form gets 404.
        (StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND, _) => Failure::Refused(
            "Telegram does not know the token in TELEGRAM_BOT_TOKEN: send /token to @BotFather, and copy all of it"
                .to_owned(),
        ),
        (StatusCode::CONFLICT, Some(refusal)) if refusal.description.to_lowercase().contains("webhook") => {
            webhook_in_the_way()
        }
        (StatusCode::CONFLICT, _) => Failure::Unreachable(
            "another program is polling with TELEGRAM_BOT_TOKEN: stop it, or give each a bot of its own".to_owned(),
        ),
        (_, Some(Refusal { description, parameters })) => {
            return parameters.migrate_to_chat_id.map_or(Error::Rejected(description), Error::Moved);
        }
    })
}

fn form(fields: &Value, Part { field, file }: Part) -> Form {
    let fields = fields.as_object().into_iter().flatten();
    // All the other fields are numbers and objects, which a form carries as JSON.
    let form = fields.fold(Form::new(), |form, (name, value)| form.text(name.clone(), value.to_string()));
    form.part(field, file.as_part())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_cannot_have_arrived_is_tried_again() {
        let says = |description: &str| json!({"description": description});
        for (status, body, expected) in [
            (429, json!({"description": "", "parameters": {"retry_after": 7}}), "Wait(7s)"),
            (429, Value::Null, "Wait(5s)"),
            (502, Value::Null, "Unknown"),
            (500, says("Internal Server Error"), "Unknown"),
            (403, Value::Null, "Unreachable"),
            (403, says("Forbidden: bot was blocked by the user"), "Refused"),
            (404, says("Not Found"), "Refused(\"Telegram does not know the token"),
            (400, says("Bad Request: can't parse entities: Unclosed start tag"), "BadMarkup"),
            (409, says("Conflict: terminated by other getUpdates request"), "Unreachable"),
            (409, says("Conflict: terminated by setWebhook request"), "Refused(\"this bot has a webhook"),
        ] {
            let error = classify(StatusCode::from_u16(status).unwrap(), serde_json::from_value(body).ok());
            let failure = format!("{:?}", Failure::from(error));
            assert!(failure.starts_with(expected), "{status}: {failure}");
        }
    }
}
