//! What holds of both kinds of store.

use gangway_core::agent::AgentId;
use gangway_core::store::{Change, Checkpoint, Page, Store, StoreError};
use gangway_core::title::Title;
use gangway_core::turn::{Turn, TurnId, TurnStatus};
use sqlx::Row;

use super::{EVERYTHING, Place, add_agent, agent, key, notice, own, queue};
use crate::OpenError;
use crate::schema::{TABLE_OF_MIGRATIONS, TABLES, TABLES_OF_BRIDGES};
use crate::statement::query;

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        on_both!(sqlite: $($test)*);
        on_both!(postgres: $($test)*);
    };
    ($kind:ident: $($test:ident)*) => {
        mod $kind {
            $(
                #[tokio::test]
                async fn $test() {
                    super::$test(super::Place::$kind().await).await;
                }
            )*
        }
    };
}

on_both!(
    events_count_from_one_without_gaps_and_come_back_as_written,
    a_commit_to_a_finished_turn_changes_nothing,
    an_agent_is_added_once_and_deleted_with_all_that_it_owns,
    only_the_newest_checkpoint_is_kept_and_it_goes_with_its_conversation,
    a_former_owner_cannot_write,
    a_newer_store_is_refused,
    agents_are_listed_in_the_order_of_bytes,
    a_title_may_come_from_any_text,
    the_list_of_tables_is_whole,
);

async fn events_count_from_one_without_gaps_and_come_back_as_written(place: Place) {
    let store = place.store_with_an_agent().await;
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

async fn a_commit_to_a_finished_turn_changes_nothing(place: Place) {
    let store = place.store_with_an_agent().await;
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

async fn an_agent_is_added_once_and_deleted_with_all_that_it_owns(place: Place) {
    let store = place.store_with_an_agent().await;
    let first = store.agent(&key().agent).await.unwrap().unwrap();
    assert_eq!(store.add_agent(agent()).await.unwrap(), first);
    store.commit(notice("queued", vec![queue(&Turn::queued(TurnId::random()))])).await.unwrap();

    store.delete_agent(&key().agent).await.unwrap();
    assert_eq!(store.events(&key(), &EVERYTHING).await.unwrap(), []);
    assert_eq!(store.conversations_with_unfinished_turns(None).await.unwrap(), []);
    assert!(matches!(store.commit(notice("late", Vec::new())).await, Err(StoreError::Gone)));
}

async fn only_the_newest_checkpoint_is_kept_and_it_goes_with_its_conversation(place: Place) {
    let store = place.store_with_an_agent().await;
    for (seq, text) in [(1, "first"), (2, "second")] {
        let checkpoint = Checkpoint(text.to_owned());
        store.commit(notice(text, vec![Change::SetCheckpoint(checkpoint.clone())])).await.unwrap();
        assert_eq!(store.checkpoint(&key()).await.unwrap(), Some((seq, checkpoint)));
    }
    store.delete_conversation(&key()).await.unwrap();
    assert_eq!(store.checkpoint(&key()).await.unwrap(), None);
}

async fn a_former_owner_cannot_write(place: Place) {
    let former = place.store_with_an_agent().await;
    let earlier = own(&former, &key().agent).await;
    let owner = place.open(Some(former.epoch())).await.unwrap();
    assert!(own(&owner, &key().agent).await > earlier);
    assert_eq!(owner.install(), former.install());
    assert!(matches!(former.commit(notice("stale", Vec::new())).await, Err(StoreError::Superseded)));
    assert!(matches!(former.forget_secrets().await, Err(StoreError::Superseded)));
    assert_eq!(owner.commit(notice("fresh", Vec::new())).await.unwrap(), 1);
}

async fn a_newer_store_is_refused(place: Place) {
    let store = place.store_with_an_agent().await;
    let from_the_future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
                           SELECT 999, 'later', true, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    store.write([query(from_the_future)]).await.unwrap();
    assert!(matches!(place.open(None).await, Err(OpenError::Newer)));
}

async fn agents_are_listed_in_the_order_of_bytes(place: Place) {
    let store = place.open(None).await.unwrap();
    let ids = ["1", "B", "Z", "a", "a-c", "a_a", "ab"].map(|id| id.parse::<AgentId>().unwrap());
    for id in ids.iter().rev() {
        add_agent(&store, id).await;
    }
    let listed = store.agents(&Page { after: Some(ids[0].clone()), limit: 10 }).await.unwrap();
    assert_eq!(Vec::from_iter(listed.into_iter().map(|agent| agent.id)), ids[1..]);
}

async fn a_title_may_come_from_any_text(place: Place) {
    let store = place.store_with_an_agent().await;
    let title = Title::try_from("🙂 '; --".to_owned()).unwrap();
    let changes = vec![Change::SetTitle(title), Change::SetWorkingDirectory("/a\0b".to_owned())];
    store.commit(notice("titled", changes)).await.unwrap();
    let conversation = store.conversation(&key()).await.unwrap().unwrap();
    assert_eq!(
        (conversation.title.as_deref(), &*conversation.working_directory),
        (Some("🙂 '; --"), "/a\u{fffd}b")
    );
}

/// One that it lacked would be left out of a migration or a backup.
async fn the_list_of_tables_is_whole(place: Place) {
    let store = place.open(None).await.unwrap();
    let names = query(match place {
        Place::Sqlite(_) => "SELECT name FROM sqlite_master WHERE type = 'table'",
        Place::Postgres(_) => "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema",
    });
    let mut found: Vec<String> = store.all(names, |row| Ok(row.try_get(0)?)).await.unwrap();
    let mut listed = [&TABLES[..], &TABLES_OF_BRIDGES, &[TABLE_OF_MIGRATIONS]].concat();
    found.sort();
    listed.sort_unstable();
    assert_eq!(found, listed);
}

#[tokio::test]
async fn the_events_of_turns_are_found_without_stepping_over_direct_calls() {
    let place = Place::sqlite().await;
    let store = place.store_with_an_agent().await;
    let explain = query(format!("EXPLAIN QUERY PLAN {}", crate::queries::ENTRIES));
    let explain = explain.bind("a").bind("c").bind(0_i64).bind(1_i64);
    let plan: String = store.one(explain, |row| Ok(row.try_get("detail")?)).await.unwrap().unwrap();
    assert!(plan.contains("events_of_turns (agent=? AND conversation=? AND seq>?)"), "{plan}");
}
