//! Connecting the bridge to a server on the sandbox's own loopback, for previews.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use gangway_protocol::channel::{CHUNK_BYTES, Channel};
use gangway_protocol::frames::PortReply;
use gangway_protocol::link::MAX_PORT_CHANNELS;
use gangway_protocol::pod::LINK_PORT;
use tokio::io::{BufReader, copy_buf};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::egress::redirect;
use crate::machine::Machine;

/// On loopback, only a server whose queue is full keeps a connection waiting.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// A server that does not read can hold a connection that the bridge has given up, so this side counts too.
static PLACES: Semaphore = Semaphore::const_new(MAX_PORT_CHANNELS + MAX_PORT_CHANNELS / 2);

pub async fn serve(port: u16, mut channel: Channel, machine: &Machine) -> io::Result<()> {
    if [redirect::ENTRY.port(), LINK_PORT].contains(&port)
        || machine.browser.control_port().await == Some(port)
    {
        return channel.sender.send(&PortReply::Reserved).await;
    }
    let Ok(_place) = PLACES.try_acquire() else { return channel.sender.send(&PortReply::Busy).await };
    // Node takes `localhost` to mean only the second.
    let addresses: [SocketAddr; 2] = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    match timeout(CONNECT_PATIENCE, TcpStream::connect(addresses.as_slice())).await {
        Ok(Ok(socket)) => {
            channel.sender.send(&PortReply::Connected).await?;
            carry(socket, channel).await
        }
        Ok(Err(_)) => channel.sender.send(&PortReply::Closed).await,
        Err(_) => channel.sender.send(&PortReply::Busy).await,
    }
}

/// Copies both ways until either side ends, since HTTP has no use for a half-close.
async fn carry(mut socket: TcpStream, channel: Channel) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (from_server, mut to_server) = socket.split();
    let (from_bridge, mut to_bridge) = channel.into_stream().into_inner();
    let mut from_server = BufReader::with_capacity(CHUNK_BYTES, from_server);
    let mut from_bridge = BufReader::with_capacity(CHUNK_BYTES, from_bridge);
    let inward = async {
        // A server that refuses an upload stops reading it, and its answer must still get out.
        let _ = copy_buf(&mut from_bridge, &mut to_server).await;
        copy_buf(&mut from_bridge, &mut tokio::io::sink()).await
    };
    tokio::select! {
        copied = inward => copied.map(drop),
        copied = copy_buf(&mut from_server, &mut to_bridge) => copied.map(drop),
    }
}
