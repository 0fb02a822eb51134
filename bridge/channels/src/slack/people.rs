//! People's names and workspaces, which events leave out.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Instrument;

use super::api::Api;

/// Half of the three seconds in which an event must be acknowledged.
const PATIENCE: Duration = Duration::from_millis(1_500);

/// People change their names.
const LIFE: Duration = Duration::from_hours(1);

/// So that a rate limit or a missing scope does not cost a request for each message.
const LIFE_OF_FAILURE: Duration = Duration::from_mins(1);

const MAX_KNOWN: usize = 5_000;

type Lookup = Shared<BoxFuture<'static, Option<Profile>>>;

pub struct People {
    api: Api,
    known: Mutex<HashMap<String, (Instant, Lookup)>>,
}

#[derive(Clone, Default)]
pub struct Profile {
    pub name: Option<String>,
    /// Their own, which in a shared channel need not be the bot's.
    pub workspace: Option<String>,
    pub is_bot: bool,
}

impl People {
    pub fn new(api: Api) -> Self {
        Self { api, known: Mutex::default() }
    }

    /// Blank if Slack does not answer soon. The lookup then goes on, for the next message.
    pub async fn profile(&self, id: &str) -> Profile {
        tokio::time::timeout(PATIENCE, self.lookup(id)).await.ok().flatten().unwrap_or_default()
    }

    fn lookup(&self, id: &str) -> Lookup {
        let mut known = self.known.lock();
        if let Some((since, lookup)) = known.get(id)
            && since.elapsed() < if let Some(None) = lookup.peek() { LIFE_OF_FAILURE } else { LIFE }
        {
            return lookup.clone();
        }
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        let lookup = ask(self.api.clone(), id.to_owned()).in_current_span().boxed().shared();
        tokio::spawn(lookup.clone());
        known.insert(id.to_owned(), (Instant::now(), lookup.clone()));
        lookup
    }
}

async fn ask(api: Api, id: String) -> Option<Profile> {
    let answer = api.call::<Value>("users.info", &[("user", &id)]).await;
    let answer = answer.inspect_err(|failure| tracing::warn!(%failure, "cannot look up a person")).ok()?;
    let user = &answer["user"];
    let names = [&user["profile"]["display_name"], &user["profile"]["real_name"], &user["name"]];
    Some(Profile {
        name: names.into_iter().filter_map(Value::as_str).find(|name| !name.is_empty()).map(str::to_owned),
        workspace: user["team_id"].as_str().map(str::to_owned),
        is_bot: user["is_bot"] == true,
    })
}
