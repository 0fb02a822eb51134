//! Signatures as Standard Webhooks has them, so that its libraries can check ours.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::settings::BadValue;

const PREFIX: &str = "whsec_";
const MIN_KEY_BYTES: usize = 24;

#[derive(Clone)]
pub struct WebhookSecret(pub(super) Vec<u8>);

impl WebhookSecret {
    pub(super) fn sign(&self, id: &str, seconds: i64, body: &str) -> String {
        // HMAC takes a key of any length.
        let signer = Hmac::<Sha256>::new_from_slice(&self.0);
        let signature = signer
            .map(|signer| signer.chain_update(format!("{id}.{seconds}.{body}")).finalize().into_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(signature.unwrap_or_default()))
    }
}

impl std::str::FromStr for WebhookSecret {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let key = BASE64_STANDARD.decode(text.strip_prefix(PREFIX).unwrap_or(text)).ok();
        let advice = || {
            BadValue(format!(
                "use at least {MIN_KEY_BYTES} bytes in base64, as from `openssl rand -base64 32`"
            ))
        };
        key.filter(|key| key.len() >= MIN_KEY_BYTES).map(Self).ok_or_else(advice)
    }
}

impl fmt::Display for WebhookSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{PREFIX}{}", BASE64_STANDARD.encode(&self.0))
    }
}
