//! Which agent a request is for.

use axum::http::HeaderMap;
use gangway_core::agent::AgentId;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::OpenaiConfig;
use crate::api::Result;
use crate::api::auth::Holder;
use crate::api::error::ApiError;

/// Of a name that cannot be an id as it is. A hash of the whole follows.
const MAX_SPELT_CHARACTERS: usize = 64;

/// The header outranks the field, since a chat app sets the one itself and may pass the other on from its user.
pub fn agent(
    holder: &Holder,
    config: &OpenaiConfig,
    headers: &HeaderMap,
    field: Option<&Value>,
) -> Result<AgentId> {
    if let Holder::Agent { id, .. } = holder {
        return Ok(id.clone());
    }
    let in_header = headers.get(&config.user_header.0).map(|name| name.as_bytes().trim_ascii().to_vec());
    let in_field = field.map(name_in).transpose()?.map(String::into_bytes);
    let name = in_header.into_iter().chain(in_field).find(|name| !name.is_empty());
    id_of(name.as_deref().unwrap_or(b"default"))
}

/// Some apps send their whole record of the user. One that names nobody must not pass for no user at all.
fn name_in(field: &Value) -> Result<String> {
    match field.get("id").unwrap_or(field) {
        Value::String(name) => Ok(name.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(ApiError::bad_request("user: send the user's id, as a string")),
    }
}

fn id_of(name: &[u8]) -> Result<AgentId> {
    let written = String::from_utf8_lossy(name);
    format!("openai:{written}").parse().or_else(|_| {
        let plain = |next: char| if next.is_ascii_alphanumeric() || ".@".contains(next) { next } else { '-' };
        let spelt: String = written.chars().take(MAX_SPELT_CHARACTERS).map(plain).collect();
        format!("openai:{spelt}-{}", hex::encode(&Sha256::digest(name)[..12]))
            .parse()
            .map_err(ApiError::bad_request)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_gets_an_id_of_its_own() {
        assert_eq!(id_of(b"ann@example.com").unwrap().as_str(), "openai:ann@example.com");
        let long = "a".repeat(200);
        let longer = format!("{long}a");
        let names = ["a b", "a+b", "a-b", "a/b", "語", "言", "\u{fffd}", &long, &longer].map(str::as_bytes);
        let ids: std::collections::HashSet<_> =
            names.into_iter().chain([&b"\xff"[..]]).map(|name| id_of(name).unwrap()).collect();
        assert_eq!(ids.len(), names.len() + 1);
    }
}
