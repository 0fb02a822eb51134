//! Several bridges on one PostgreSQL.

use std::sync::Arc;

use futures::future::join_all;
use gangway_core::agent::AgentId;
use gangway_core::ownership::{Duty, Leases, Owner, Peer};
use gangway_core::store::{Accounts, Change, Commit, Order, Page, Span, Store, StoreError};
use gangway_core::usage::Charge;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::{EVERYTHING, Place, add_agent, key, member, notice, own};
use crate::{Member, OpenError, SqlStore};

#[tokio::test]
async fn bridges_that_start_together_make_one_install_and_each_duty_gets_one_owner() {
    let place = Place::postgres().await;
    let stores = join_all([(); 3].map(async |()| place.open(None).await.unwrap())).await;
    assert!(stores.iter().all(|store| store.install() == stores[0].install()));
    let agents = (0..20).map(|number| Duty::Agent(number.to_string().parse().unwrap()));
    for duty in agents.chain([Duty::Bots]) {
        let owners = join_all(stores.iter().map(async |store| match store.claim(&duty).await.unwrap() {
            Owner::Here(_) => store.epoch(),
            Owner::Elsewhere(peer) => peer.epoch,
        }));
        let owners = owners.await;
        assert_eq!(owners, [owners[0]; 3], "{duty:?}");
    }
}

#[tokio::test]
async fn only_the_owner_writes_until_it_releases_the_agent_or_leaves() {
    let (place, agent) = (Place::postgres().await, key().agent);
    let (first, second) = (place.store_with_an_agent().await, place.open(None).await.unwrap());
    let is_refused = async |store: &SqlStore| {
        matches!(store.commit(notice("refused", Vec::new())).await, Err(StoreError::Superseded))
    };
    let (duty, first_epoch) = (Duty::Agent(agent.clone()), own(&first, &agent).await);
    let peer = Peer { epoch: first.epoch(), address: member().address };
    assert_eq!(second.claim(&duty).await.unwrap(), Owner::Elsewhere(peer));
    second.release(&duty).await.unwrap();
    assert!(is_refused(&second).await);

    first.release(&duty).await.unwrap();
    let second_epoch = own(&second, &agent).await;
    assert!(second_epoch > first_epoch && is_refused(&first).await);
    assert_eq!(second.commit(notice("taken", Vec::new())).await.unwrap(), 1);
    assert_eq!(first.orphans().await.unwrap(), []);

    second.leave().await.unwrap();
    first.outlast(&Peer { epoch: second.epoch(), address: member().address }).await;
    assert_eq!(first.orphans().await.unwrap(), std::slice::from_ref(&agent));
    assert!(own(&first, &agent).await > second_epoch && is_refused(&second).await);
    second.superseded().await;
    assert!(matches!(second.confirm().await, Err(StoreError::Superseded)));
    assert!(matches!(second.claim(&Duty::Bots).await, Err(StoreError::Superseded)));
}

#[tokio::test]
async fn a_bridge_that_is_unlike_a_living_one_cannot_join() {
    let Place::Postgres(url) = Place::postgres().await else { unreachable!() };
    let url = url.as_str().parse().unwrap();
    let first = SqlStore::join(&url, &member()).await.unwrap();
    let elsewhere = Member { sandbox_mark: "another".to_owned(), ..member() };
    let refusal = SqlStore::join(&url, &elsewhere).await.err().unwrap();
    assert!(
        matches!(refusal, OpenError::Unlike { what: "engine or namespace for sandboxes", .. }),
        "{refusal}"
    );
    drop(first);
    SqlStore::join(&url, &elsewhere).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_who_goes_on_from_the_last_line_of_the_ledger_misses_none() {
    const WRITERS: usize = 8;
    const LINES_EACH: usize = 25;
    let place = Place::postgres().await;
    let stores = [Arc::new(place.open(None).await.unwrap()), Arc::new(place.open(None).await.unwrap())];
    let writers = (0..WRITERS).map(|number| {
        let store = stores[number % stores.len()].clone();
        tokio::spawn(async move {
            let agent: AgentId = number.to_string().parse().unwrap();
            add_agent(&store, &agent).await;
            let (conversation, turn, model, key, tokens) = Default::default();
            let charge = Charge { agent, conversation, turn, model, key, tokens, sandbox_seconds: 1.0 };
            for _ in 0..LINES_EACH {
                store.commit(Commit::outside_log(vec![Change::Charge(charge.clone())])).await.unwrap();
            }
        })
    });
    let (writers, mut seen) = (Vec::from_iter(writers), Vec::new());
    let mut is_last_look = false;
    while !is_last_look {
        is_last_look = writers.iter().all(|writer| writer.is_finished());
        let span = Span::of(Page { after: seen.last().copied(), ..EVERYTHING }, Order::Oldest);
        seen.extend(stores[0].ledger(None, &span).await.unwrap().iter().map(|line| line.id));
    }
    assert_eq!(seen.len(), WRITERS * LINES_EACH);
}

#[derive(Clone, Copy)]
enum Cut {
    BeforeCommit,
    AfterCommit,
}

#[tokio::test]
async fn a_write_whose_connection_breaks_at_its_commit_is_made_once() {
    let Place::Postgres(mut url) = Place::postgres().await else { unreachable!() };
    let (listener, planned) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Vec<Cut>>>::default());
    let server = url.port().unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let cuts = planned.clone();
    let _relaying = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server, cuts.clone()));
        }
    }));
    let store = Place::Postgres(url).store_with_an_agent().await;

    let plans = [&[Cut::AfterCommit][..], &[Cut::BeforeCommit], &[Cut::AfterCommit, Cut::BeforeCommit]];
    for (plan, seq) in plans.into_iter().zip(1..) {
        *planned.lock() = plan.to_vec();
        assert_eq!(store.commit(notice("once", Vec::new())).await.unwrap(), seq);
        assert!(planned.lock().is_empty());
    }
    assert_eq!(store.events(&key(), &EVERYTHING).await.unwrap().len(), plans.len());
}

/// Passes a connection on until a commit comes for which a cut is planned. The last that was planned comes first.
async fn relay(mut client: TcpStream, port: u16, planned: Arc<Mutex<Vec<Cut>>>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    let (mut asked, mut answered) = (Vec::new(), Vec::new());
    loop {
        let length = tokio::select! {
            length = client.read_buf(&mut asked) => length?,
            length = server.read_buf(&mut answered) => length?,
        };
        let cut = if asked.ends_with(b"COMMIT\0") { planned.lock().pop() } else { None };
        if length == 0 || matches!(cut, Some(Cut::BeforeCommit)) {
            return Ok(());
        }
        server.write_all(&std::mem::take(&mut asked)).await?;
        if cut.is_some() {
            return server.read_u8().await.map(drop);
        }
        client.write_all(&std::mem::take(&mut answered)).await?;
    }
}

#[tokio::test]
async fn orphans_do_not_wait_for_a_bridge_that_takes_none() {
    let place = Place::postgres().await;
    let (_starting, serving) = (place.open(None).await.unwrap(), place.open(None).await.unwrap());
    serving.confirm().await.unwrap();
    for number in 0..20 {
        serving.mark_as_orphan(&number.to_string().parse().unwrap()).await.unwrap();
    }
    let mut offered = std::collections::HashSet::new();
    let taking = async {
        while offered.len() < 20 {
            let share = serving.orphans().await.unwrap();
            assert!(share.len() < 20);
            offered.extend(share);
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), taking).await.unwrap();
}
