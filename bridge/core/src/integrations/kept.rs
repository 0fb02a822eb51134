//! What is stored for services: the operator's renewed tokens, and what their webhooks have brought.

use async_trait::async_trait;

use crate::Bridge;
use crate::agent::AgentId;
use crate::store::StoreError;

/// The newest so many are kept of each inbox.
pub const MAX_INBOX_ENTRIES: u32 = 1_000;

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
pub trait ServiceRecords {
    async fn operator_tokens(&self, service: &str) -> Result<Option<String>>;
    async fn set_operator_tokens(&self, service: &str, sealed: &str) -> Result<()>;
    /// Takes ids and bodies, oldest first, and passes over the ids that it has.
    async fn add_to_inbox(&self, inbox: Inbox<'_>, entries: &[(String, String)]) -> Result<()>;
    /// The bodies, newest first.
    async fn inbox(&self, inbox: Inbox<'_>) -> Result<Vec<String>>;
}

#[derive(Clone, Copy)]
pub struct Inbox<'a> {
    pub service: &'a str,
    /// `None` for the operator's.
    pub agent: Option<&'a AgentId>,
}

impl Bridge {
    pub fn service_records(&self) -> &(dyn ServiceRecords + Sync) {
        &*self.store
    }

    /// What was last kept for the operator, if that came of the same `origin`: the configured token.
    pub async fn renewed_tokens(&self, service: &str, origin: &str) -> Result<Option<Vec<u8>>> {
        let sealed = self.store.operator_tokens(service).await?;
        Ok(sealed.and_then(|sealed| self.records.vault.open(&purpose(service, origin), &sealed)))
    }

    pub async fn keep_renewed_tokens(&self, service: &str, origin: &str, tokens: &[u8]) -> Result<()> {
        self.store
            .set_operator_tokens(service, &self.records.vault.seal(&purpose(service, origin), tokens))
            .await
    }
}

fn purpose(service: &str, origin: &str) -> String {
    format!("the operator's tokens for {service}, from {origin}")
}
