//! One bot: keeping it connected, and taking up what an earlier bridge left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gangway_core::Bridge;
use gangway_core::mailbox::Mailbox;
use gangway_core::ownership::Duty;
use gangway_core::store::StoreError;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::Instrument;

use crate::agents::Agents;
use crate::config::{ChannelConfig, Setup};
use crate::intake::Intake;
use crate::lanes::Lanes;
use crate::outbox::Outbox;
use crate::platform::{Failure, Identity, Platform};
use crate::relay::Relayed;
use crate::status::{Health, Status};

const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// Long enough to stay under Discord's 1,000 logins a day.
const MAX_PAUSE: Duration = Duration::from_secs(120);

/// No platform's limit lasts longer, and a wrong header must not switch a bot off until the next start.
const MAX_WAIT: Duration = Duration::from_hours(24);

const STORE_RETRY: Duration = Duration::from_secs(1);

const EXPIRY_INTERVAL: Duration = Duration::from_mins(10);

/// All the bots of a bridge. Cheap to clone.
#[derive(Clone)]
pub struct Channels {
    mailbox: Arc<dyn Mailbox>,
    healths: Arc<[Arc<Health>]>,
}

pub struct Channel {
    /// Such as `discord`.
    pub name: &'static str,
    pub config: ChannelConfig,
    pub platform: Box<dyn Platform>,
    pub identity: Identity,
    /// What the mailbox files this bot's things under. Another token's bot finds none of them.
    pub bot: String,
    /// For reading. All else goes through `agents`.
    pub bridge: Bridge,
    pub agents: Agents,
    pub mailbox: Arc<dyn Mailbox>,
    pub health: Arc<Health>,
    /// One for each person, whose messages so reach their agent in order.
    pub lanes: Lanes,
    pub outbox: Outbox,
    pub relayed: Mutex<Vec<Relayed>>,
}

/// Pauses that grow while something keeps failing.
#[derive(Default)]
pub struct Backoff(Duration);

impl Channels {
    /// Returns at once. A platform that is down delays nothing else. Of several bridges, one at a time runs them.
    pub fn start(setups: Vec<Setup>, bridge: &Bridge, mailbox: Arc<dyn Mailbox>) -> Self {
        let start = |setup: Setup| {
            let health = Arc::new(Health::new(setup.name));
            let span = tracing::error_span!("channel", channel = setup.name);
            tokio::spawn(run(setup, bridge.clone(), mailbox.clone(), health.clone()).instrument(span));
            health
        };
        let healths = setups.into_iter().map(start).collect();
        tokio::spawn(expire(mailbox.clone()));
        Self { mailbox, healths }
    }

    pub fn is_empty(&self) -> bool {
        self.healths.is_empty()
    }

    pub async fn statuses(&self) -> Result<Vec<Status>, StoreError> {
        futures::future::try_join_all(self.healths.iter().map(|health| health.status(&*self.mailbox))).await
    }
}

async fn run(
    Setup { name, config, platform }: Setup,
    bridge: Bridge,
    mailbox: Arc<dyn Mailbox>,
    health: Arc<Health>,
) {
    if insist(|| bridge.records.ownership.acquire(&Duty::Bots)).await.is_none() {
        return;
    }
    health.begin();
    let mut backoff = Backoff::default();
    let identity = loop {
        match platform.identify().await {
            Ok(identity) => break identity,
            Err(failure) if !bear(&failure, &health, &mut backoff).await => return,
            Err(_) => {}
        }
    };
    identity.advice.iter().for_each(|advice| tracing::warn!(advice, "the bot's set-up is incomplete"));
    let bot = format!("{name}:{}", identity.id);
    health.identified(&bot, &identity.name);
    let (lanes, outbox, relayed) = Default::default();
    let channel = Arc::new(Channel {
        name,
        config,
        platform,
        identity,
        bot,
        agents: Agents(bridge.clone()),
        bridge,
        mailbox,
        health,
        lanes,
        outbox,
        relayed,
    });
    insist(|| channel.resume_outbox()).await;
    insist(|| channel.resume_inbox()).await;
    tokio::spawn(channel.clone().deliver_unprompted().in_current_span());
    let intake = Intake(channel.clone());
    loop {
        let start = Instant::now();
        let failure = channel.platform.listen(&channel.identity, &intake).await;
        if start.elapsed() > MAX_PAUSE {
            backoff = Backoff::default();
        }
        if !bear(&failure, &channel.health, &mut backoff).await {
            return;
        }
    }
}

/// Notes a failure, and if another try is worth it, waits for that and returns true.
async fn bear(failure: &Failure, health: &Health, backoff: &mut Backoff) -> bool {
    health.failed(failure);
    match failure {
        Failure::Refused(_) => return false,
        Failure::Wait(wait) => tokio::time::sleep(MAX_WAIT.min(*wait)).await,
        _ => tokio::time::sleep(backoff.next()).await,
    }
    true
}

async fn expire(mailbox: Arc<dyn Mailbox>) {
    loop {
        if let Err(error) = mailbox.expire_mail(gangway_core::event::now()).await {
            tracing::error!(%error, "cannot delete old chat messages");
        }
        tokio::time::sleep(EXPIRY_INTERVAL).await;
    }
}

impl Channel {
    pub async fn note<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        self.mailbox.note(&self.bot, key).await?.as_deref().map(from_json).transpose()
    }

    pub async fn set_note(&self, key: &str, value: &impl Serialize) -> Result<(), StoreError> {
        self.mailbox.set_note(&self.bot, key, &to_json(value)).await
    }
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, MAX_PAUSE);
        self.0
    }
}

/// Tries until the store is back, as after a full disk. `None` if that is not the trouble.
pub async fn insist<T, F: Future<Output = Result<T, StoreError>>>(attempt: impl Fn() -> F) -> Option<T> {
    loop {
        let error = match attempt().await {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        tracing::error!(%error, "cannot go on with a chat");
        if !matches!(error, StoreError::Full | StoreError::Unavailable(_)) {
            return None;
        }
        tokio::time::sleep(STORE_RETRY).await;
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    // Only a map whose keys are not text can fail.
    serde_json::to_string(value).unwrap_or_default()
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T, StoreError> {
    serde_json::from_str(json).map_err(|error| StoreError::Unreadable(error.to_string()))
}
