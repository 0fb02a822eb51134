//! Running in a Kubernetes pod, which has a network. An init container closes that, and the bridge dials the link.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use gangway_protocol::pod::{LINK_PORT, REPORT_PATH};
use gangway_protocol::secure::{Identity, PublicKey, Seed};
use gangway_protocol::{RUNNER_FOLDER, RUNNER_PATH};
use tokio::net::TcpListener;

use crate::egress::redirect;
use crate::serve::Door;

const SEED_FILE: &str = "link.key";

/// The init container's work. It runs from the operator's image, and if it fails, no code of the agent's starts.
pub fn prepare(is_direct: bool) -> io::Result<()> {
    if !is_direct {
        let refusal = |error| io::Error::other(format!("cannot close the pod's network: {error}"));
        redirect::set_up(Some(LINK_PORT)).map_err(refusal)?;
    }
    std::fs::copy("/proc/self/exe", RUNNER_PATH)?;
    let seed: Seed = rand::random();
    std::fs::write(Path::new(RUNNER_FOLDER).join(SEED_FILE), seed)?;
    std::fs::write(REPORT_PATH, Identity::new(&seed)?.public.to_string())
}

/// Listens for the holder of this key alone.
pub async fn door(bridge: PublicKey) -> io::Result<Door> {
    let seed = std::fs::read(Path::new(RUNNER_FOLDER).join(SEED_FILE))?;
    let identity = Identity::new(&seed.try_into().map_err(|_| io::ErrorKind::InvalidData)?)?;
    // The first serves both families, where the kernel has both.
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, LINK_PORT).into(), (Ipv4Addr::UNSPECIFIED, LINK_PORT).into()];
    Ok(Door::Port { listener: TcpListener::bind(addresses.as_slice()).await?, identity, bridge })
}
