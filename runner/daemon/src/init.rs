//! Being process 1: setting up the sandbox, and reaping its orphans.

use std::io;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use gangway_protocol::secure::PublicKey;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::egress::{self, Egress, Mode};
use crate::machine::Machine;
use crate::{connect, pod, serve, system};

const WORKER_THREADS: usize = 2;

const BLOCKING_THREADS: usize = 4;

/// In a pod, `bridge` is the key of the one that may dial the link.
pub fn run(is_direct: bool, bridge: Option<PublicKey>) -> io::Result<()> {
    tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::INFO)
        .with_writer(io::stderr)
        .init();
    // The agent can rewrite every file here, so nothing is run or loaded until the capability is gone.
    let egress = Arc::new(Egress::new(match (is_direct, &bridge) {
        (true, _) => Mode::Direct,
        // The init container has set it up.
        (false, Some(_)) => Mode::Redirect,
        (false, None) => egress::capture_connections(),
    }));
    system::drop_network_administration()?;
    system::withstand_signals();
    // This only fails if a provider is installed already.
    #[expect(deprecated, reason = "the other provider needs a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let runtime = start_all_threads()?;
    let outcome = runtime.block_on(async {
        egress.listen().await?;
        let machine = Arc::new(Machine { egress, ..Machine::default() });
        let mut child_died = signal(SignalKind::child())?;
        let mut stop = std::pin::pin!(system::stop_requested()?);
        let door = match bridge {
            Some(bridge) => pod::door(bridge).await?,
            None => serve::Door::Socket(connect::listen()?),
        };
        tokio::spawn(serve::accept_links(door, machine.clone()));
        loop {
            tokio::select! {
                _ = child_died.recv() => system::reap_children_of_this_thread(),
                () = &mut stop => break,
            }
        }
        tokio::spawn(async move { machine.shut_down().await }).await.map_err(io::Error::other)
    });
    runtime.shutdown_background();
    outcome
}

/// Threads count as processes, so none can be started once the agent has reached its limit.
fn start_all_threads() -> io::Result<Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()))
        .enable_all()
        .build()?;
    let all_started = Arc::new(Barrier::new(BLOCKING_THREADS));
    for _ in 0..BLOCKING_THREADS {
        let all_started = all_started.clone();
        runtime.spawn_blocking(move || all_started.wait());
    }
    Ok(runtime)
}
