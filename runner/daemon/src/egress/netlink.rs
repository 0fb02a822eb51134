//! Just enough netlink to set up the redirect.
//!
//! It is done by hand because it must finish on one thread, before the runner has a runtime, and because the
//! crates for nftables need C libraries that a static binary cannot count on.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};

const HEADER_BYTES: usize = 16;

const REPLY_PATIENCE: Duration = Duration::from_secs(5);

/// Attributes, encoded.
#[derive(Clone, Default)]
pub struct Attributes(Vec<u8>);

impl Attributes {
    pub fn bytes(mut self, kind: u16, value: &[u8]) -> Self {
        self.0.extend((value.len() as u16 + 4).to_ne_bytes());
        self.0.extend(kind.to_ne_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        self
    }

    pub fn text(self, kind: u16, value: &str) -> Self {
        self.bytes(kind, &[value.as_bytes(), &[0]].concat())
    }

    /// A number in network byte order, as nftables takes them.
    pub fn number(self, kind: u16, value: i32) -> Self {
        self.bytes(kind, &value.to_be_bytes())
    }

    pub fn nested(self, kind: u16, inner: &Self) -> Self {
        self.bytes(kind | libc::NLA_F_NESTED as u16, &inner.0)
    }
}

/// Messages that are sent together.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    acknowledgements: usize,
}

impl Batch {
    /// Adds a request that the kernel acknowledges.
    pub fn request(&mut self, kind: u16, flags: i32, header: &[u8], attributes: &Attributes) {
        self.acknowledgements += 1;
        self.push(kind, flags | libc::NLM_F_ACK, &[header, &attributes.0].concat());
    }

    pub fn push(&mut self, kind: u16, flags: i32, body: &[u8]) {
        self.bytes.extend(((HEADER_BYTES + body.len()) as u32).to_ne_bytes());
        self.bytes.extend(kind.to_ne_bytes());
        self.bytes.extend(((flags | libc::NLM_F_REQUEST) as u16).to_ne_bytes());
        // The sequence number and the sender, which nothing here needs.
        self.bytes.extend([0; 8]);
        self.bytes.extend(body);
    }

    /// Sends the messages, and fails with the first that the kernel refuses. `None` is the routing protocol.
    pub fn send(self, protocol: Option<Protocol>) -> io::Result<()> {
        let socket = rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            protocol,
        )?;
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(REPLY_PATIENCE))?;
        rustix::net::send(&socket, &self.bytes, SendFlags::empty())?;
        (0..self.acknowledgements).try_for_each(|_| receive_acknowledgement(&socket))
    }
}

/// Each one is a datagram: a header, then an error number that is zero or negative.
fn receive_acknowledgement(socket: &OwnedFd) -> io::Result<()> {
    let mut reply = [0; HEADER_BYTES + size_of::<i32>()];
    rustix::net::recv(socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
