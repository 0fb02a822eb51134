//! An HTTP proxy in place of the redirect, for kernels that cannot set that up. It serves the programs that heed
//! the usual variables, and the others reach nothing.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use gangway_protocol::frames::Destination;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::{Position, Url};

pub const ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, super::redirect::ENTRY.port());

const MAX_HEAD_BYTES: usize = 128 * 1024;

const HEAD_PATIENCE: Duration = Duration::from_secs(60);

const END_OF_HEAD: &[u8] = b"\r\n\r\n";

/// What a program wants of a connection.
pub struct Wish {
    pub destination: Destination,
    /// What the program is told once it is connected.
    pub reply: &'static [u8],
    /// What the server gets before the rest of the connection.
    pub first_bytes: Vec<u8>,
}

impl Wish {
    pub fn to_reach(destination: Destination) -> Self {
        Self { destination, reply: b"", first_bytes: Vec::new() }
    }
}

pub fn url() -> String {
    format!("http://{ADDRESS}")
}

/// The variables that lead programs here.
pub fn variables() -> Vec<(&'static str, String)> {
    let own_name = std::env::var("HOSTNAME").unwrap_or_else(|_| "localhost".to_owned());
    let local = format!("localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1,{own_name}");
    let proxies = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", gangway_browser::PROXY_VARIABLE];
    let others = [("no_proxy", local.clone()), ("NO_PROXY", local), ("NODE_USE_ENV_PROXY", "1".to_owned())];
    proxies.map(|name| (name, url())).into_iter().chain(others).collect()
}

/// Reads a program's request. One that is not for a proxy is answered here.
pub async fn read_wish(socket: &mut TcpStream) -> io::Result<Wish> {
    let mut received = Vec::new();
    let length = tokio::time::timeout(HEAD_PATIENCE, read_head(socket, &mut received)).await??;
    let (head, rest) = received.split_at(length);
    let Some(mut wish) = parse(head) else {
        socket
            .write_all(b"HTTP/1.0 400 Bad Request\r\n\r\nThis proxy takes CONNECT or an http:// URL.\n")
            .await?;
        return Err(io::ErrorKind::InvalidData.into());
    };
    wish.first_bytes.extend(rest);
    Ok(wish)
}

/// Returns the head's length, since more may have come with it.
async fn read_head(socket: &mut TcpStream, received: &mut Vec<u8>) -> io::Result<usize> {
    while received.len() < MAX_HEAD_BYTES && socket.read_buf(received).await? > 0 {
        if let Some(end) = memchr::memmem::find(received, END_OF_HEAD) {
            return Ok(end + END_OF_HEAD.len());
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

fn parse(head: &[u8]) -> Option<Wish> {
    let mut lines = head.split_inclusive(|byte| *byte == b'\n').filter(|line| *line != b"\r\n");
    let mut words = str::from_utf8(lines.next()?).ok()?.split_whitespace();
    let (method, target, version) = (words.next()?, words.next()?, words.next()?);
    let is_tunnel = method == "CONNECT";
    let url = Url::parse(&if is_tunnel { format!("http://{target}") } else { target.to_owned() }).ok();
    let url = url.filter(|url| url.scheme() == "http")?;
    let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
    let wish = Wish::to_reach(Destination { host, port: url.port_or_known_default()? });
    if is_tunnel {
        return Some(Wish { reply: b"HTTP/1.1 200 Connected\r\n\r\n", ..wish });
    }
    let path = &url[Position::BeforePath..Position::AfterQuery];
    let mut first_bytes = format!("{method} {path} {version}\r\n").into_bytes();
    // One request to a connection, since the program's next could be for another host.
    let mut connection = "close";
    for line in lines {
        match line.split(|byte| *byte == b':').next()?.to_ascii_lowercase().as_slice() {
            b"connection" | b"keep-alive" | b"proxy-connection" | b"proxy-authorization" => continue,
            b"upgrade" => connection = "upgrade, close",
            _ => {}
        }
        first_bytes.extend(line);
    }
    first_bytes.extend(format!("Connection: {connection}\r\n\r\n").bytes());
    Some(Wish { first_bytes, ..wish })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_passed_on_as_if_there_were_no_proxy() {
        let wish =
            parse(b"GET http://a.test:81/x?y HTTP/1.1\r\nHost: a.test:81\r\nProxy-Connection: x\r\n\r\n")
                .unwrap();
        assert_eq!(wish.destination.to_string(), "a.test:81");
        assert_eq!(wish.first_bytes, b"GET /x?y HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\n\r\n");

        let tunnel = parse(b"CONNECT [::1]:80 HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!((tunnel.destination.to_string().as_str(), tunnel.first_bytes.len()), ("[::1]:80", 0));
        for head in ["GET / HTTP/1.1\r\n\r\n", "GET https://a.test/ HTTP/1.1\r\n\r\n", "\r\n\r\n"] {
            assert!(parse(head.as_bytes()).is_none(), "{head}");
        }
    }
}
