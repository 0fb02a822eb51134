//! Speaking to the token endpoint of an OAuth 2 server.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use gangway_core::secrets::MAX_VALUE_BYTES;
use http::Request;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde_json::Value;
use url::form_urlencoded;

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";

pub struct TokenRequest<'a> {
    pub endpoint: &'a str,
    pub client_id: &'a str,
    pub client_secret: Option<&'a str>,
    /// Whether the client's secret goes in a header, and not in the body.
    pub is_basic: bool,
    /// The standard asks for a form.
    pub is_json: bool,
}

impl TokenRequest<'_> {
    pub fn with(&self, grant: &[(&str, &str)]) -> Result<Request<Bytes>, http::Error> {
        let (mut request, mut fields) = (Request::post(self.endpoint).header(ACCEPT, JSON), grant.to_vec());
        match self.client_secret {
            Some(secret) if self.is_basic => {
                let encoded =
                    |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let pair = [self.client_id, secret].map(encoded).join(":");
                request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
            }
            secret => {
                fields.push(("client_id", self.client_id));
                fields.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        let (media_type, body) = match self.is_json {
            true => (JSON, Value::from_iter(fields).to_string()),
            false => (FORM, form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()),
        };
        request.header(CONTENT_TYPE, media_type).body(body.into())
    }
}

/// One of the tokens in an answer, if it can be kept among an agent's secrets.
pub fn token(answer: &Value, name: &str) -> Option<String> {
    answer[name].as_str().filter(|token| (1..=MAX_VALUE_BYTES).contains(&token.len())).map(str::to_owned)
}
