//! Which of a database's bridges has which duty. This is for PostgreSQL alone.

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::ownership::{Duty, Leases, Owner, Peer};
use gangway_core::store::StoreError;
use gangway_protocol::frames::Epoch;
use sqlx::Row;

use crate::open::next_epoch;
use crate::statement::{Need, query};
use crate::{SqlStore, rows};

type Result<T> = std::result::Result<T, StoreError>;

#[async_trait]
impl Leases for SqlStore {
    async fn claim(&self, duty: &Duty) -> Result<Owner<Epoch, Peer>> {
        loop {
            let sql = "SELECT bridge, address, owners.epoch FROM owners JOIN bridges ON bridges.epoch = bridge \
                       WHERE duty = $1";
            let owner = self.one(query(sql).bind(name(duty)), |row| {
                let peer = Peer { epoch: Epoch(row.try_get("bridge")?), address: row.try_get("address")? };
                Ok((peer, Epoch(row.try_get("epoch")?)))
            });
            match owner.await? {
                Some((peer, epoch)) if peer.epoch == self.epoch => return Ok(Owner::Here(epoch)),
                Some((peer, _)) => return Ok(Owner::Elsewhere(peer)),
                None => {}
            }
            let sql = "INSERT INTO owners (duty, bridge, epoch) SELECT $1, $2, epoch FROM install ON CONFLICT (duty) \
                       DO UPDATE SET bridge = excluded.bridge, epoch = excluded.epoch WHERE owners.bridge IS NULL";
            let take = query(sql).bind(name(duty)).bind(self.epoch.0).needing(Need::Row);
            match self.transact(&[next_epoch(), take]).await {
                Err(StoreError::Gone) => {}
                taken => return Ok(Owner::Here(Epoch(taken?.number))),
            }
        }
    }

    async fn release(&self, duty: &Duty) -> Result<()> {
        let delete = query("DELETE FROM owners WHERE duty = $1 AND bridge = $2");
        self.write([delete.bind(name(duty)).bind(self.epoch.0)]).await.map(drop)
    }

    async fn mark_as_orphan(&self, agent: &AgentId) -> Result<()> {
        let insert = query("INSERT INTO owners (duty) VALUES ($1) ON CONFLICT DO NOTHING");
        self.write([insert.bind(agent.as_str())]).await.map(drop)
    }

    async fn orphans(&self) -> Result<Vec<AgentId>> {
        let Some(sharing) = &self.sharing else { return Ok(Vec::new()) };
        let (count, rank) = sharing.heartbeat.count_and_rank(self.epoch);
        // The shares go round, since a bridge that is still starting takes none. Turns under way come first.
        let sql = "SELECT duty FROM owners WHERE bridge IS NULL AND duty NOT LIKE '*%' \
                   AND (abs(hashtext(duty)::bigint) + extract(epoch FROM now())::bigint / 2) % $1 = $2 \
                   ORDER BY NOT EXISTS (SELECT 1 FROM turns WHERE agent = duty AND input IS NOT NULL)";
        self.all(query(sql).bind(count).bind(rank), |row| rows::id(row, "duty")).await
    }

    async fn confirm(&self) -> Result<()> {
        match &self.sharing {
            Some(sharing) => sharing.heartbeat.confirm().await,
            None => Ok(()),
        }
    }

    async fn outlast(&self, peer: &Peer) {
        let Some(sharing) = &self.sharing else { return std::future::pending().await };
        let mut standing = sharing.heartbeat.standing.clone();
        standing.mark_unchanged();
        // The list in hand, and the one on its way, may be from before that bridge began.
        let watching = async {
            standing.changed().await?;
            standing.changed().await?;
            standing.wait_for(|standing| !standing.bridges.contains_key(&peer.epoch.0)).await.map(drop)
        };
        // It fails if this bridge's own lease is over, which ends its connections too.
        let _ = watching.await;
    }
}

impl SqlStore {
    /// Resolves once another bridge has ended this one's lease.
    pub async fn superseded(&self) {
        let Some(sharing) = &self.sharing else { return std::future::pending().await };
        let _ = sharing.heartbeat.standing.clone().wait_for(|standing| standing.is_over).await;
    }

    /// Ends this bridge's lease, so that the others need not wait for that. It can write no more.
    pub async fn leave(&self) -> Result<()> {
        if self.sharing.is_none() {
            return Ok(());
        }
        // The slots go apart and first, as a write locks them first, or the two could deadlock.
        for sql in ["DELETE FROM write_slots WHERE bridge = $1", "DELETE FROM bridges WHERE epoch = $1"] {
            self.all(query(sql).bind(self.epoch.0), |_| Ok(())).await?;
        }
        Ok(())
    }
}

/// No agent's id begins with a star.
fn name(duty: &Duty) -> String {
    match duty {
        Duty::Agent(agent) => agent.to_string(),
        Duty::Bots => "*bots".to_owned(),
        Duty::Reconciliation => "*reconciliation".to_owned(),
        Duty::Renewal(service) => format!("*renewal:{service}"),
    }
}
