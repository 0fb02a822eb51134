//! Webhooks: telling an application that a turn has finished, or that something waits for a person.
//!
//! A delivery is stored in the commit that stores its event, so none is lost. It may arrive more than once.

mod deliver;
mod signature;

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

pub(crate) use self::deliver::Couriers;
pub use self::signature::WebhookSecret;
use crate::agent::{Agent, AgentId};
use crate::conversation::ConversationId;
use crate::event::{Entry, Event, EventKind, now};
use crate::settings::BadValue;
use crate::store::{Change, StoreError};
use crate::{Bridge, Error};

const MAX_URL_BYTES: usize = 2_000;

gangway_protocol::random_id!(
    /// The same for every attempt at one delivery.
    DeliveryId,
    "msg_"
);

#[async_trait]
pub trait Deliveries {
    async fn agents_with_due_deliveries(&self, now: Timestamp) -> Result<Vec<AgentId>, StoreError>;

    /// The one that has been due the longest, with its body.
    async fn due_delivery(
        &self,
        agent: &AgentId,
        now: Timestamp,
    ) -> Result<Option<(Delivery, String)>, StoreError>;

    /// The newest few first.
    async fn deliveries(&self, agent: &AgentId) -> Result<Vec<Delivery>, StoreError>;
}

/// An http:// or https:// URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct WebhookUrl(String);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WebhookDelivery")]
pub struct Delivery {
    pub id: DeliveryId,
    /// That of its event.
    #[serde(rename = "type")]
    pub kind: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub attempts: u32,
    /// Null once it has arrived or is given up.
    #[schemars(with = "Option<String>")]
    pub next_attempt: Option<Timestamp>,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
}

/// An agent's webhook, for its operator.
#[derive(Serialize, JsonSchema)]
pub struct Webhook {
    pub url: Option<WebhookUrl>,
    /// What its deliveries are signed with.
    pub secret: Option<String>,
    /// The newest first.
    pub deliveries: Vec<Delivery>,
}

#[derive(Serialize)]
struct Payload<'a> {
    agent: &'a AgentId,
    conversation: Option<&'a ConversationId>,
    #[serde(flatten)]
    event: Event,
}

impl TryFrom<String> for WebhookUrl {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        let is_fit = |url: &Url| {
            let has_no_login = url.username().is_empty() && url.password().is_none();
            matches!(url.scheme(), "http" | "https")
                && has_no_login
                && url.as_str().parse::<http::Uri>().is_ok()
        };
        let url = Url::parse(&text).ok().filter(|url| is_fit(url) && url.as_str().len() <= MAX_URL_BYTES);
        url.map(|url| Self(url.into())).ok_or_else(|| {
            let advice = "write it like https://app.example.com/hooks, with no user or password";
            BadValue(format!("{advice}, in up to {MAX_URL_BYTES} bytes"))
        })
    }
}

impl Agent {
    /// What to commit with these entries, so that the agent's webhook hears of those that concern it.
    pub(crate) fn deliveries(&self, conversation: Option<&ConversationId>, entries: &[Entry]) -> Vec<Change> {
        let delivery = |entry: &Entry| {
            let kind = match entry.kind {
                EventKind::TurnFinished(_) => "turn.finished",
                EventKind::PendingOpened(_) => "pending.opened",
                _ => return None,
            };
            let event = Event::live(entry.turn.clone(), entry.kind.clone());
            let body = serde_json::to_string(&Payload { agent: &self.id, conversation, event }).ok()?;
            let (id, at) = (DeliveryId::random(), now());
            let delivery =
                Delivery { id, kind: kind.to_owned(), at, attempts: 0, next_attempt: Some(at), error: None };
            Some(Change::AddDelivery { agent: self.id.clone(), delivery, body })
        };
        entries.iter().filter(|_| self.settings.webhook_url.is_some()).filter_map(delivery).collect()
    }
}

impl Bridge {
    /// The agent need not exist yet.
    pub async fn webhook(&self, agent: &AgentId) -> Result<Webhook, Error> {
        let url = self.settings_for_write(agent).await?.webhook_url;
        let secret = url.as_ref().map(|url| self.webhook_secret(url).to_string());
        Ok(Webhook { url, secret, deliveries: self.store.deliveries(agent).await? })
    }

    /// One for each URL, so that no receiver can sign for another.
    fn webhook_secret(&self, url: &WebhookUrl) -> WebhookSecret {
        let derived = || WebhookSecret(self.records.vault.derive("a webhook", url.0.as_bytes()).to_vec());
        self.records.defaults.webhook_secret.clone().unwrap_or_else(derived)
    }
}
