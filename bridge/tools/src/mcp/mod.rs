//! The MCP client: the only place that knows rmcp's.

mod connection;
mod http;
mod plain;
mod replies;
mod sign_in;
mod sse;
mod stdio;
mod streamable;
mod tokens;
mod wire;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use gangway_core::agent::AgentId;
use gangway_core::mcp::{Callback, Failure, Key, McpClient, Resource, ServerName, ServerTool, Target};
use gangway_core::reply::Reply;
use gangway_core::secrets::Redactor;
use gangway_protocol::text;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use self::connection::Connection;
use self::sign_in::SignIns;
use self::tokens::Tokens;

/// How long an unused connection, and with it a server in a sandbox, is kept.
const IDLE_LIFE: Duration = Duration::from_secs(5 * 60);

const SWEEP_INTERVAL: Duration = Duration::from_secs(15);

/// Of one list of tools or resources.
const MAX_PAGES: usize = 50;
const MAX_LISTED: usize = 2_000;
const MAX_LIST_BYTES: usize = 2_000_000;

const MAX_FAILURE_BYTES: usize = 2_500;

type Result<T> = std::result::Result<T, Failure>;

type Slots = Mutex<HashMap<Key, Arc<Slot>>>;

pub struct Mcp {
    slots: Arc<Slots>,
    tokens: Arc<Tokens>,
    sign_ins: SignIns,
}

struct Slot {
    /// Locked while connecting, so that calls which come together start one server.
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    used: Mutex<Instant>,
}

impl Mcp {
    pub fn start() -> Arc<Self> {
        let slots = Arc::default();
        tokio::spawn(close_idle(Arc::downgrade(&slots)));
        Arc::new(Self { slots, tokens: Arc::default(), sign_ins: SignIns::default() })
    }

    /// `None` if the server does not have the capability.
    async fn request(
        &self,
        target: &Target,
        capability: &str,
        method: &str,
        parameters: Value,
    ) -> Result<Option<(Value, Redactor)>> {
        let new = || Arc::new(Slot { connection: Default::default(), used: Instant::now().into() });
        let slot = self.slots.lock().entry(target.key()).or_insert_with(new).clone();
        let asking = async {
            let _awake = connection::lease(target);
            let connection = self.connect(&slot, target).await?;
            if !connection.offers(capability) {
                return Ok(None);
            }
            connection.request(method, parameters, target.timeout).await.map(Some)
        };
        let outcome = asking.await;
        *slot.used.lock() = Instant::now();
        let redactor = target.redactor().await;
        let Some(mut result) = outcome.map_err(|failure| showable(failure, &redactor))? else {
            return Ok(None);
        };
        redactor.json(&mut result);
        Ok(Some((result, redactor)))
    }

    async fn connect(&self, slot: &Slot, target: &Target) -> Result<Arc<Connection>> {
        let mut kept = slot.connection.lock().await;
        if let Some(connection) = kept.clone()
            && connection.serves(target).await
        {
            return Ok(connection);
        }
        *kept = None;
        Ok(kept.insert(Arc::new(Connection::open(target, &self.tokens).await?)).clone())
    }

    async fn list(&self, target: &Target, capability: &str, method: &str, field: &str) -> Result<Vec<Value>> {
        let (mut all, mut bytes, mut parameters) = (Vec::new(), 0, json!({}));
        for _ in 0..MAX_PAGES {
            let Some((mut page, _)) = self.request(target, capability, method, parameters).await? else {
                return Ok(all);
            };
            bytes += page.to_string().len();
            all.append(page.get_mut(field).and_then(Value::as_array_mut).unwrap_or(&mut Vec::new()));
            if all.len() > MAX_LISTED || bytes > MAX_LIST_BYTES {
                break;
            }
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => parameters = json!({"cursor": cursor}),
                None => return Ok(all),
            }
        }
        let size = text::size(MAX_LIST_BYTES as u64);
        Err(Failure::Unavailable(format!(
            "its list of {capability} is over {MAX_LISTED} entries, {MAX_PAGES} pages or {size}"
        )))
    }

    async fn ask(&self, target: &Target, capability: &str, method: &str, parameters: Value) -> Result<Reply> {
        let answer = self.request(target, capability, method, parameters).await?;
        let (result, redactor) = answer.ok_or_else(|| Failure::Refused(format!("it has no {capability}")))?;
        replies::reply(result, &redactor)
    }
}

#[async_trait]
impl McpClient for Mcp {
    async fn tools(&self, target: &Target) -> Result<Vec<ServerTool>> {
        Ok(self
            .list(target, "tools", "tools/list", "tools")
            .await?
            .iter()
            .filter_map(replies::tool)
            .collect())
    }

    async fn call(&self, target: &Target, tool: &str, arguments: Map<String, Value>) -> Result<Reply> {
        self.ask(target, "tools", "tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    async fn resources(&self, target: &Target) -> Result<Vec<Resource>> {
        let mut all = self.list(target, "resources", "resources/list", "resources").await?;
        match self.list(target, "resources", "resources/templates/list", "resourceTemplates").await {
            // Many servers do not know the method.
            Err(Failure::Refused(_)) => {}
            templates => all.extend(templates?),
        }
        Ok(all.iter().filter_map(|listed| replies::resource(&target.name, listed)).collect())
    }

    async fn read(&self, target: &Target, uri: &str) -> Result<Reply> {
        self.ask(target, "resources", "resources/read", json!({"uri": uri})).await
    }

    fn disconnect(&self, key: &Key) {
        self.slots.lock().remove(key);
        self.sign_ins.void(key);
    }

    async fn begin_sign_in(&self, target: &Target, challenge: Option<&str>) -> Result<String> {
        match self.sign_ins.begin(target, challenge).await {
            Err(failure) => Err(showable(failure, &target.redactor().await)),
            link => link,
        }
    }

    async fn finish_sign_in(&self, callback: Callback) -> Result<(AgentId, ServerName)> {
        self.sign_ins.finish(callback).await
    }
}

async fn close_idle(slots: Weak<Slots>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(slots) = slots.upgrade() else { return };
        slots.lock().retain(|_, slot| Arc::strong_count(slot) > 1 || slot.used.lock().elapsed() < IDLE_LIFE);
    }
}

/// Redacted before it is cut, so that no half of a secret is left.
fn showable(failure: Failure, redactor: &Redactor) -> Failure {
    let fit = |why| text::preview(&redactor.text(why), MAX_FAILURE_BYTES);
    match failure {
        Failure::NeedsSignIn { .. } => failure,
        Failure::Unavailable(why) => Failure::Unavailable(fit(why)),
        Failure::Refused(why) => Failure::Refused(fit(why)),
        Failure::Lost(why) => Failure::Lost(fit(why)),
    }
}
