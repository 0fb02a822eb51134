use gangway_core::agent::InstanceId;
use gangway_core::conversation::ConversationKey;
use gangway_core::event::{Entry, EventKind, Memo};
use gangway_core::message::UserMessage;
use gangway_core::model::ToolChoice;
use gangway_core::store::{AgentRecord, Change, Checkpoint, Commit, Page, Store, StoreError};
use gangway_core::turn::{Turn, TurnId, TurnInput, TurnStatus};
use jiff::Timestamp;
use sqlx::Row;
use tempfile::TempDir;

use crate::{OpenError, SqlStore};

const EVERYTHING: Page<u64> = Page { after: None, limit: 1_000 };

async fn open(folder: &TempDir) -> Result<SqlStore, OpenError> {
    SqlStore::open_sqlite(&folder.path().join("a store? 100%é#.db")).await
}

async fn store_with_an_agent() -> (SqlStore, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = open(&folder).await.unwrap();
    store.add_agent(agent()).await.unwrap();
    (store, folder)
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

#[tokio::test]
async fn events_count_from_one_without_gaps_and_come_back_as_written() {
    let (store, _folder) = store_with_an_agent().await;
    let first = notice("a NUL \0 and '; DROP TABLE events; --", Vec::new());
    assert_eq!(store.commit(first.clone()).await.unwrap(), 1);
    let store = std::sync::Arc::new(store);
    let mut writers = tokio::task::JoinSet::new();
    for _ in 0..20 {
        let store = store.clone();
        writers.spawn(async move { store.commit(notice("more", Vec::new())).await.unwrap() });
    }
    writers.join_all().await;
    let entries = store.entries(&key(), &EVERYTHING).await.unwrap();
    assert!(entries.iter().map(|(seq, _)| *seq).eq(1..=21));
    assert_eq!(entries[0].1, first.entries[0]);
}

#[tokio::test]
async fn a_commit_to_a_finished_turn_changes_nothing() {
    let (store, _folder) = store_with_an_agent().await;
    let (first, second) = (Turn::queued(TurnId::random()), Turn::queued(TurnId::random()));
    store.commit(notice("first", vec![queue(&first)])).await.unwrap();
    store.commit(notice("second", vec![queue(&second)])).await.unwrap();
    assert_eq!(store.unfinished_turns(&key()).await.unwrap(), [first.clone(), second.clone()]);

    let finished = Turn { status: TurnStatus::Finished, ..first.clone() };
    store.commit(notice("end", vec![Change::UpdateTurn(finished.clone())])).await.unwrap();
    let late = store.commit(notice("late", vec![Change::UpdateTurn(first.clone())])).await;
    assert!(matches!(late, Err(StoreError::Gone)));
    assert_eq!(store.events(&key(), &EVERYTHING).await.unwrap().len(), 3);
    assert_eq!(store.turn(&key(), &first.id).await.unwrap(), Some(finished));
    assert_eq!(store.unfinished_turns(&key()).await.unwrap(), [second]);
}

#[tokio::test]
async fn an_agent_is_added_once_and_deleted_with_all_that_it_owns() {
    let (store, _folder) = store_with_an_agent().await;
    let first = store.agent(&key().agent).await.unwrap().unwrap();
    assert_eq!(store.add_agent(agent()).await.unwrap(), first);
    store.commit(notice("queued", vec![queue(&Turn::queued(TurnId::random()))])).await.unwrap();

    store.delete_agent(&key().agent).await.unwrap();
    assert_eq!(store.events(&key(), &EVERYTHING).await.unwrap(), []);
    assert_eq!(store.conversations_with_unfinished_turns(None).await.unwrap(), []);
    assert!(matches!(store.commit(notice("late", Vec::new())).await, Err(StoreError::Gone)));
}

#[tokio::test]
async fn only_the_newest_checkpoint_is_kept_and_it_goes_with_its_conversation() {
    let (store, _folder) = store_with_an_agent().await;
    for (seq, text) in [(1, "first"), (2, "second")] {
        let checkpoint = Checkpoint(text.to_owned());
        store.commit(notice(text, vec![Change::SetCheckpoint(checkpoint.clone())])).await.unwrap();
        assert_eq!(store.checkpoint(&key()).await.unwrap(), Some((seq, checkpoint)));
    }
    store.delete_conversation(&key()).await.unwrap();
    assert_eq!(store.checkpoint(&key()).await.unwrap(), None);
}

#[tokio::test]
async fn the_events_of_turns_are_found_without_stepping_over_direct_calls() {
    let (store, _folder) = store_with_an_agent().await;
    let explain = sqlx::AssertSqlSafe(format!("EXPLAIN QUERY PLAN {}", crate::queries::ENTRIES));
    let query = sqlx::query(explain).bind("a").bind("c").bind(0_i64).bind(1_i64);
    let plan: String = query.fetch_one(&store.readers).await.unwrap().get("detail");
    assert!(plan.contains("events_of_turns (agent=? AND conversation=? AND seq>?)"), "{plan}");
}

#[tokio::test]
async fn a_former_owner_cannot_write() {
    let (former, folder) = store_with_an_agent().await;
    let owner = open(&folder).await.unwrap();
    assert!(owner.epoch() > former.epoch());
    assert_eq!(owner.install(), former.install());
    assert!(matches!(former.commit(notice("stale", Vec::new())).await, Err(StoreError::Superseded)));
    assert_eq!(owner.commit(notice("fresh", Vec::new())).await.unwrap(), 1);
}

#[tokio::test]
async fn a_newer_store_is_refused() {
    let (store, folder) = store_with_an_agent().await;
    let from_the_future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
                           VALUES (999, 'later', true, x'00', 0)";
    sqlx::query(from_the_future).execute(&store.writer).await.unwrap();
    assert!(matches!(open(&folder).await, Err(OpenError::Newer)));
}
