//! From SQLite to PostgreSQL, and back.

use gangway_core::ownership::Leases;
use gangway_core::store::{Change, Commit, Store};
use gangway_core::turn::{Turn, TurnId};
use sqlx::Row;

use super::{Place, key, notice, queue};
use crate::Database;
use crate::schema::TABLES;
use crate::statement::query;

/// Every row of every table, in no order that depends on how it is stored.
async fn contents(database: &Database) -> Vec<(&'static str, Vec<String>)> {
    let mut all = Vec::new();
    for table in TABLES {
        let rows = database.all(query(format!("SELECT * FROM {table}")), |row| {
            let value = |index| {
                format!("{:?}", (row.try_get::<String, _>(index).ok(), row.try_get::<i64, _>(index).ok()))
            };
            Ok((0..row.len()).map(value).collect())
        });
        all.extend(rows.await.unwrap().into_iter().map(|row| (table, row)));
    }
    all.sort();
    all
}

#[tokio::test]
async fn a_copy_holds_all_that_the_original_did_and_its_unfinished_turns_find_an_owner() {
    let (home, away) = (Place::sqlite().await, Place::postgres().await);
    let (Place::Sqlite(folder), Place::Postgres(url)) = (&home, &away) else { unreachable!() };
    let original = home.store_with_an_agent().await;
    original.commit(notice("queued", vec![queue(&Turn::queued(TurnId::random()))])).await.unwrap();
    // More rows than one batch takes, and then more bytes.
    let mut many = notice("🙂 \0 \\ '", Vec::new());
    many.entries = vec![many.entries.remove(0); 1_200];
    original.commit(many).await.unwrap();
    for _ in 0..3 {
        original.commit(notice(&"large ".repeat(400_000), Vec::new())).await.unwrap();
    }
    let mut child = key();
    child.conversation = "a-child".parse().unwrap();
    let adopted = notice("of a sub-agent", vec![Change::SetParent(key().conversation)]);
    original.commit(Commit { conversation: Some(child), ..adopted }).await.unwrap();

    let moved = Database::connect(&url.as_str().parse().unwrap(), 1).await.unwrap();
    moved.migrate().await.unwrap();
    let counts = original.database.copy_into(&moved).await.unwrap();
    assert!(counts.contains(&("events", 1_205)), "{counts:?}");
    let back = moved.snapshot(&folder.path().join("back.db")).await.unwrap();
    let held = contents(&original.database).await;
    assert!(contents(&moved).await == held && contents(&back).await == held);

    let bridge = away.open(None).await.unwrap();
    assert_eq!((bridge.install(), bridge.orphans().await.unwrap()), (original.install(), vec![key().agent]));
}
