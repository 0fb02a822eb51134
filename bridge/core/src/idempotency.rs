//! Idempotency keys: a request that is sent again joins or repeats the outcome of the first.
//!
//! A key is stored with a random seed before the work starts, and the work takes its ids from that seed. So a
//! repeat, even after a crash, finds the turn or the calls that the first request made.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::OwnedSemaphorePermit;

use crate::agent::AgentId;
use crate::event::now;
use crate::message::CallId;
use crate::resent::ExchangeId;
use crate::turn::TurnId;
use crate::{Bridge, Error};

pub(crate) const KEY_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

gangway_protocol::random_id!(
    /// The same for every request with one idempotency key.
    Seed,
    ""
);

impl Seed {
    /// For the work that a call starts, so that it is found again.
    pub(crate) fn of_call(call: &CallId) -> Self {
        let digest = digest(&[call.as_str().as_bytes()]);
        Self::from_bits(std::array::from_fn(|byte| digest[byte]))
    }

    /// The id of the turn that a message with this seed starts.
    pub fn turn(&self) -> TurnId {
        TurnId::from_bits(self.bits(0))
    }

    pub(crate) fn exchange(&self) -> ExchangeId {
        ExchangeId::from_bits(self.bits(0))
    }

    pub(crate) fn call(&self, index: usize) -> CallId {
        CallId::from_bits(self.bits(index))
    }

    fn bits(&self, index: usize) -> gangway_protocol::id::Bits {
        let digest = digest(&[self.as_str().as_bytes(), &(index as u64).to_be_bytes()]);
        std::array::from_fn(|byte| digest[byte])
    }
}

/// A key, as the store holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct IdempotencyRecord {
    /// A hash of the agent, the route and the key.
    pub id: String,
    pub agent: AgentId,
    /// A hash of the request.
    pub fingerprint: String,
    pub seed: Seed,
    /// Sealed. Only for work that cannot be found again from the seed.
    pub outcome: Option<String>,
}

/// The right to answer a request with an idempotency key. Others with that key wait until it is dropped.
pub struct Claim {
    bridge: Bridge,
    record: IdempotencyRecord,
    is_first: bool,
    _turn: Option<OwnedSemaphorePermit>,
}

impl Bridge {
    /// Fails if the key was used for another request.
    pub async fn claim(
        &self,
        agent: &AgentId,
        route: &str,
        key: &[u8],
        request: &[&[u8]],
    ) -> Result<Claim, Error> {
        let agent = self.agent_for_write(agent).await?.id;
        let id = hex::encode(digest(&[agent.as_str().as_bytes(), route.as_bytes(), key]));
        let turn = self.claims.take(&id, 1).await;
        let new = IdempotencyRecord {
            id,
            agent,
            fingerprint: hex::encode(digest(request)),
            seed: Seed::random(),
            outcome: None,
        };
        let record = self.store.claim_idempotency_key(&new, now(), now() - KEY_LIFE).await?;
        if record.fingerprint != new.fingerprint {
            return Err(Error::KeyReused);
        }
        Ok(Claim { bridge: self.clone(), is_first: record.seed == new.seed, record, _turn: turn })
    }
}

impl Claim {
    pub fn seed(&self) -> Seed {
        self.record.seed.clone()
    }

    /// What an earlier request passed to [`Self::remember`].
    pub fn outcome(&self) -> Option<Vec<u8>> {
        self.bridge.records.vault.open(&self.record.id, self.record.outcome.as_deref()?)
    }

    pub async fn remember(self, outcome: &[u8]) -> Result<(), Error> {
        let sealed = self.bridge.records.vault.seal(&self.record.id, outcome);
        Ok(self.bridge.store.set_idempotent_outcome(&self.record.id, &sealed).await?)
    }

    /// Frees the key of a request that was refused, for a corrected one, unless an earlier request did work under it.
    pub async fn release(self) -> Result<(), Error> {
        if self.is_first {
            self.bridge.store.delete_idempotency_key(&self.record.id).await?;
        }
        Ok(())
    }
}

fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let with_length =
        |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), with_length).finalize().into()
}
