//! Every test of `suite` runs on SQLite and on a real PostgreSQL, which `tests/run` starts.

mod copying;
mod sharing;
mod suite;

use gangway_core::agent::{AgentId, InstanceId};
use gangway_core::conversation::ConversationKey;
use gangway_core::event::{Entry, EventKind, Memo};
use gangway_core::message::UserMessage;
use gangway_core::model::ToolChoice;
use gangway_core::ownership::{Duty, Leases, Owner};
use gangway_core::store::{AgentRecord, Change, Commit, Page, Store};
use gangway_core::turn::{Turn, TurnId, TurnInput};
use gangway_protocol::frames::Epoch;
use jiff::Timestamp;
use tempfile::TempDir;

use crate::statement::query;
use crate::{Database, Member, OpenError, SqlStore};

const EVERYTHING: Page<u64> = Page { after: None, limit: 1_000 };

/// Where a store is, or can be made.
enum Place {
    Sqlite(TempDir),
    /// The URL of a schema of its own.
    Postgres(url::Url),
}

impl Place {
    async fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    async fn postgres() -> Self {
        let server =
            std::env::var("GANGWAY_TEST_POSTGRES").expect("no PostgreSQL: run the tests with tests/run");
        let schema = format!("store_{}", InstanceId::random().as_str().to_lowercase());
        let database = Database::connect(&server.parse().unwrap(), 1).await.unwrap();
        database.all(query(format!("CREATE SCHEMA {schema}")), |_| Ok(())).await.unwrap();
        Self::Postgres(
            format!("{server}?sslmode=disable&options=-c%20search_path%3D{schema}").parse().unwrap(),
        )
    }

    /// Starts a bridge, which replaces `former`.
    async fn open(&self, former: Option<Epoch>) -> Result<SqlStore, OpenError> {
        match self {
            Self::Sqlite(folder) => SqlStore::open_sqlite(&folder.path().join("a store? 100%é#.db")).await,
            Self::Postgres(url) => {
                SqlStore::join(&url.as_str().parse()?, &Member { predecessor: former, ..member() }).await
            }
        }
    }

    async fn store_with_an_agent(&self) -> SqlStore {
        let store = self.open(None).await.unwrap();
        add_agent(&store, &key().agent).await;
        store
    }
}

fn member() -> Member {
    let [address, key_mark, sandbox_mark] = ["bridge:1", "key", "engine"].map(str::to_owned);
    Member { address, key_mark, sandbox_mark, predecessor: None, connections: 4 }
}

/// Makes the store's bridge the agent's owner, and returns the epoch of that.
async fn own(store: &SqlStore, agent: &AgentId) -> Epoch {
    if store.sharing.is_none() {
        return store.epoch();
    }
    match store.claim(&Duty::Agent(agent.clone())).await.unwrap() {
        Owner::Here(epoch) => epoch,
        Owner::Elsewhere(peer) => panic!("{peer:?} owns it"),
    }
}

async fn add_agent(store: &SqlStore, id: &AgentId) {
    own(store, id).await;
    store.add_agent(AgentRecord { id: id.clone(), ..agent() }).await.unwrap();
}

fn agent() -> AgentRecord {
    let (instance, created_at) = (InstanceId::random(), Timestamp::UNIX_EPOCH);
    AgentRecord {
        id: key().agent,
        instance,
        sandbox: None,
        secrets: None,
        remembered: Vec::new(),
        created_at,
        overrides: Default::default(),
    }
}

fn key() -> ConversationKey {
    ConversationKey { agent: "a".parse().unwrap(), conversation: "c".parse().unwrap() }
}

fn notice(text: &str, mut changes: Vec<Change>) -> Commit {
    changes.push(Change::OpenConversation);
    let kind = EventKind::notice(text);
    let entries = vec![Entry { turn: Some(TurnId::random()), kind, memo: Some(Memo::ForgetImages) }];
    Commit { conversation: Some(key()), at: Timestamp::UNIX_EPOCH, entries, changes }
}

fn queue(turn: &Turn) -> Change {
    let message = UserMessage { text: "Go".to_owned(), images: Vec::new() };
    let model = "a/m".to_owned().try_into().unwrap();
    Change::QueueTurn(
        turn.clone(),
        TurnInput {
            message,
            model,
            tool_choice: ToolChoice::Tool("terminal".to_owned()),
            sender: None,
            instructions: Default::default(),
            origin: None,
            bounds: Default::default(),
            reply_to: None,
            output_schema: None,
        }
        .into(),
    )
}
