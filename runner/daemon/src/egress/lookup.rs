//! Looking up real addresses on an ordinary network. The runner is static, so it cannot use the C library for that.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, TYPE};
use tokio::io::AsyncReadExt;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::dns;

const MAX_FILE_BYTES: u64 = 4_000_000;

/// As in the C library.
const MAX_SERVERS: usize = 3;

/// For each server, since a datagram can get lost.
const ATTEMPTS: usize = 2;

const ANSWER_PATIENCE: Duration = Duration::from_secs(3);

/// Follows `/etc/hosts`, and then the servers and search domains of `/etc/resolv.conf`.
pub async fn addresses_of(name: &str) -> io::Result<Vec<IpAddr>> {
    let listed = listed_in(&read("/etc/hosts").await, name);
    if !listed.is_empty() {
        return Ok(listed);
    }
    let configuration = read("/etc/resolv.conf").await;
    let servers: Vec<IpAddr> = values(&configuration, "nameserver")
        .filter_map(|server| server.parse().ok())
        .take(MAX_SERVERS)
        .collect();
    for candidate in candidates(name, values(&configuration, "search")) {
        for kind in [TYPE::A, TYPE::AAAA] {
            let found = ask_any(&servers, &candidate, kind).await?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
    }
    Err(io::Error::other(format!("the name {name} does not resolve")))
}

/// A file that cannot be read says nothing.
async fn read(path: &str) -> String {
    let mut bytes = Vec::new();
    if let Ok(file) = tokio::fs::File::open(path).await {
        let _ = file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Each line's first word, and its others.
fn entries(file: &str) -> impl Iterator<Item = (&str, std::str::SplitWhitespace<'_>)> {
    file.lines().filter_map(|line| {
        let mut words = line.split(['#', ';']).next()?.split_whitespace();
        Some((words.next()?, words))
    })
}

fn values<'a>(file: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    entries(file).filter(move |(first, _)| *first == key).flat_map(|(_, values)| values)
}

fn listed_in(hosts: &str, name: &str) -> Vec<IpAddr> {
    let is_wanted = |listed: &str| listed.eq_ignore_ascii_case(name.trim_end_matches('.'));
    entries(hosts)
        .filter_map(|(address, mut names)| address.parse().ok().filter(|_| names.any(is_wanted)))
        .collect()
}

/// The full names to ask for, in order.
fn candidates<'a>(name: &str, domains: impl Iterator<Item = &'a str>) -> Vec<String> {
    let domains = domains.filter(|domain| *domain != "." && !name.ends_with('.'));
    let mut names: Vec<_> = domains.map(|domain| format!("{name}.{domain}")).collect();
    names.insert(if name.contains('.') { 0 } else { names.len() }, name.to_owned());
    names
}

async fn ask_any(servers: &[IpAddr], name: &str, kind: TYPE) -> io::Result<Vec<IpAddr>> {
    let mut query = Packet::new_query(rand::random());
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    let name = Name::new(name).map_err(io::Error::other)?;
    query.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
    for server in servers.repeat(ATTEMPTS) {
        if let Ok(Ok(found)) = timeout(ANSWER_PATIENCE, ask(server, &query)).await {
            return Ok(found);
        }
    }
    Err(io::Error::other("no name server in /etc/resolv.conf answers"))
}

async fn ask(server: IpAddr, query: &Packet<'_>) -> io::Result<Vec<IpAddr>> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect((server, dns::PORT)).await?;
    socket.send(&query.build_bytes_vec().map_err(io::Error::other)?).await?;
    let mut reply = [0; dns::MAX_PACKET_BYTES];
    let length = socket.recv(&mut reply).await?;
    let reply = Packet::parse(&reply[..length]).map_err(io::Error::other)?;
    let is_answer = matches!(reply.rcode(), simple_dns::RCODE::NoError | simple_dns::RCODE::NameError);
    if reply.id() != query.id() || !is_answer {
        return Err(io::ErrorKind::InvalidData.into());
    }
    // The server has followed any aliases, so every address in its answer is the name's.
    let addresses = reply.answers.iter().filter_map(|record| match &record.rdata {
        RData::A(found) => Some(Ipv4Addr::from_bits(found.address).into()),
        RData::AAAA(found) => Some(Ipv6Addr::from_bits(found.address).into()),
        _ => None,
    });
    Ok(addresses.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_domains_come_first_only_for_a_name_without_a_dot() {
        let order = |name| candidates(name, values("# search no\nsearch a.test . ; b\n", "search")).join(" ");
        assert_eq!(order("db"), "db.a.test db");
        assert_eq!(order("db.test"), "db.test db.test.a.test");
        assert_eq!(order("db."), "db.");
    }
}
