//! A service's signed webhook, which fills an inbox: the operator's, or that of an agent with credentials of its own.

use gangway_core::agent::{Agent, AgentId};
use gangway_core::integrations::Inbox;
use gangway_core::{Bridge, Error};
use gangway_protocol::text;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::manifest::Webhook;
use super::template::{Scope, items_of};
use super::{Catalog, Service};

/// Far more than any message, and few enough that an inbox can be read whole.
const MAX_ENTRY_BYTES: usize = 32_000;
const MAX_ID_BYTES: usize = 400;

impl Catalog {
    /// Checks the token with which a service asks whether the webhook is wanted.
    pub async fn confirm_webhook(&self, bridge: &Bridge, inbox: Inbox<'_>, token: &str) -> Result<(), Error> {
        let (service, webhook, owner) = self.webhook(bridge, inbox).await?;
        let name = webhook.verify_token.as_deref().ok_or_else(refusal)?;
        // Hashes, so that the time that a comparison takes says nothing about the token.
        let is_right = |known: &&str| Sha256::digest(known) == Sha256::digest(token);
        service.secret(owner.as_ref(), name).filter(is_right).map(drop).ok_or_else(refusal)
    }

    /// Returns once the entries are stored, so that a service which gets no answer sends them again.
    pub async fn receive(
        &self,
        bridge: &Bridge,
        inbox: Inbox<'_>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<(), Error> {
        let (service, webhook, owner) = self.webhook(bridge, inbox).await?;
        let is_signed = || {
            let given = headers.get(&webhook.signature)?.to_str().ok()?;
            let key = service.secret(owner.as_ref(), &webhook.secret)?;
            let expected = Hmac::<Sha256>::new_from_slice(key.as_bytes()).ok()?.chain_update(body);
            expected.verify_slice(&hex::decode(given.trim_start_matches("sha256=")).ok()?).ok()
        };
        is_signed().ok_or_else(refusal)?;
        let event: Value =
            serde_json::from_slice(body).map_err(|_| Error::Invalid("the body is not JSON".to_owned()))?;
        let mut found = Vec::new();
        for entries in &webhook.entries {
            for item in
                items_of(entries.items.fill(Scope::of(&event)).map_err(Error::Invalid)?.unwrap_or_default())
            {
                let id = entries.id.text(Scope::of(&item)).map_err(Error::Invalid)?;
                let id = id.map(|id| text::head(&id, MAX_ID_BYTES).replace('\0', ""));
                found.extend(id.zip(Some(item.to_string()).filter(|body| body.len() <= MAX_ENTRY_BYTES)));
            }
        }
        Ok(bridge.service_records().add_to_inbox(inbox, &found).await?)
    }

    async fn webhook(
        &self,
        bridge: &Bridge,
        inbox: Inbox<'_>,
    ) -> Result<(&Service, &Webhook, Option<Agent>), Error> {
        // A stranger is not told which services and agents there are.
        let service = self.service(inbox.service).map_err(|_| refusal())?;
        let owner = async |id: &AgentId| match bridge.agent(id).await {
            Err(Error::NoSuchAgent(_)) => Err(refusal()),
            found => found,
        };
        let owner = match inbox.agent {
            Some(id) => Some(owner(id).await?),
            None => None,
        };
        Ok((service, service.manifest.webhook.as_ref().ok_or_else(refusal)?, owner))
    }
}

fn refusal() -> Error {
    Error::Forbidden(
        "this webhook's secrets are not set, or its signature or token does not match them".to_owned(),
    )
}
