//! The host names in a connection's first bytes, by which a server that hosts many sites picks one.
//!
//! Nothing is held back while it is read, so no protocol can stall here. It is enough to stop the piece that
//! completes a TLS greeting or a header, since a server cannot act before it has that.

use bytes::{Buf, BytesMut};

/// Many times the size of a real greeting or request head.
const MAX_OPENING_BYTES: usize = 128 * 1024;

const RECORD_HEADER_BYTES: usize = 5;

const HANDSHAKE_RECORD: u8 = 22;

const CLIENT_HELLO: u8 = 1;

const SERVER_NAME_EXTENSION: [u8; 2] = [0, 0];

#[derive(Default)]
pub struct Opening {
    stage: Stage,
    unread: BytesMut,
    total_bytes: usize,
}

/// It began as TLS or HTTP, but which host it asks for cannot be told.
#[derive(Debug, PartialEq)]
pub struct Unreadable;

#[derive(Default)]
enum Stage {
    #[default]
    Unknown,
    Tls {
        handshake: Vec<u8>,
    },
    Text(Head),
    Over,
}

/// What may be the head of an HTTP request.
#[derive(Default)]
struct Head {
    line: Vec<u8>,
    is_http: bool,
}

impl Opening {
    /// Takes the next bytes from the sandbox, and returns the names that they complete.
    pub fn read(&mut self, bytes: &[u8]) -> Result<Vec<String>, Unreadable> {
        let mut names = Vec::new();
        if let Stage::Over = self.stage {
            return Ok(names);
        }
        self.unread.extend_from_slice(bytes);
        self.total_bytes += bytes.len();
        if let Stage::Unknown = self.stage {
            self.stage = match *self.unread {
                [] | [20..=23] => return Ok(names),
                // Any type of record, since some servers skip others on their way to the greeting.
                [20..=23, 3, ..] => Stage::Tls { handshake: Vec::new() },
                [b'A'..=b'Z' | b'a'..=b'z' | b'\r' | b'\n', ..] => Stage::Text(Head::default()),
                _ => Stage::Over,
            };
        }
        let is_too_long = self.total_bytes > MAX_OPENING_BYTES;
        let (is_over, must_end) = match &mut self.stage {
            Stage::Tls { handshake } => (read_records(&mut self.unread, handshake, &mut names)?, true),
            Stage::Text(head) => {
                (head.read(&self.unread.split(), &mut names), is_too_long && head.could_be_http())
            }
            Stage::Unknown | Stage::Over => (true, false),
        };
        if is_too_long && must_end && !is_over {
            return Err(Unreadable);
        }
        if is_over || is_too_long {
            *self = Self { stage: Stage::Over, ..Self::default() };
        }
        Ok(names)
    }
}

/// Returns whether the greeting is complete.
fn read_records(
    unread: &mut BytesMut,
    handshake: &mut Vec<u8>,
    names: &mut Vec<String>,
) -> Result<bool, Unreadable> {
    while let Some(([kind, _, _], mut rest)) = unread.split_first_chunk() {
        if *kind != HANDSHAKE_RECORD {
            return Err(Unreadable);
        }
        let Some(record) = take_field::<2>(&mut rest) else { break };
        handshake.extend_from_slice(record);
        unread.advance(RECORD_HEADER_BYTES + record.len());
        let Some((&CLIENT_HELLO, mut message)) = handshake.split_first() else { return Err(Unreadable) };
        if let Some(hello) = take_field::<3>(&mut message) {
            *names = server_names(hello).ok_or(Unreadable)?;
            return Ok(true);
        }
    }
    Ok(false)
}

/// All of them, although only one is lawful, since servers differ in which they take.
fn server_names(mut hello: &[u8]) -> Option<Vec<String>> {
    let _version_and_random = hello.split_off(..34)?;
    let _session = take_field::<1>(&mut hello)?;
    let _ciphers = take_field::<2>(&mut hello)?;
    let _compression = take_field::<1>(&mut hello)?;
    let mut extensions = if hello.is_empty() { hello } else { take_field::<2>(&mut hello)? };
    let mut names = Vec::new();
    while !extensions.is_empty() {
        let (kind, mut extension) = (extensions.split_off(..2)?, take_field::<2>(&mut extensions)?);
        if kind == SERVER_NAME_EXTENSION {
            let mut list = take_field::<2>(&mut extension)?;
            while let Some(_kind) = list.split_off_first() {
                names.push(String::from_utf8_lossy(take_field::<2>(&mut list)?).into_owned());
            }
        }
    }
    Some(names)
}

/// Takes a length of so many bytes off the front, and then the field that it measures.
fn take_field<'a, const LENGTH_BYTES: usize>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = bytes.split_off(..LENGTH_BYTES)?.get_uint(LENGTH_BYTES);
    bytes.split_off(..length as usize)
}

impl Head {
    /// Returns whether the head is complete, or has turned out not to be one.
    fn read(&mut self, bytes: &[u8], names: &mut Vec<String>) -> bool {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                if self.read_line(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']), names) {
                    return true;
                }
            }
        }
        false
    }

    fn read_line(&mut self, line: &str, names: &mut Vec<String>) -> bool {
        if line.is_empty() {
            return self.is_http;
        }
        if self.is_http {
            let host = line.split_once(':').filter(|(name, _)| name.trim().eq_ignore_ascii_case("host"));
            names.extend(host.and_then(|(_, authority)| host_of(authority.trim())));
        } else if let [_method, target, version] = *line.split_whitespace().take(4).collect::<Vec<_>>()
            && version.starts_with("HTTP/1.")
        {
            self.is_http = true;
            // A whole URL as the target outranks the header.
            let url = target.split_once("://").filter(|_| !target.starts_with('/'));
            names.extend(url.and_then(|(_, rest)| host_of(rest.split(['/', '?']).next()?)));
        }
        !self.is_http
    }

    fn could_be_http(&self) -> bool {
        self.is_http
            || self.line.split(|byte| *byte == b' ').nth(1).is_some_and(|word| word.starts_with(b"/"))
    }
}

/// What does not parse is returned whole, for the policy to refuse.
fn host_of(authority: &str) -> Option<String> {
    let parsed = authority.parse::<http::uri::Authority>();
    let host = parsed.as_ref().map_or(authority, |parsed| parsed.host().trim_matches(['[', ']']));
    (!host.is_empty()).then(|| host.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(length_bytes: usize, body: &[u8]) -> Vec<u8> {
        [&body.len().to_be_bytes()[size_of::<usize>() - length_bytes..], body].concat()
    }

    /// A greeting for these names, in records of this size.
    fn hello(names: &[&str], record_bytes: usize) -> Vec<u8> {
        let list: Vec<u8> =
            names.iter().flat_map(|name| [vec![0], field(2, name.as_bytes())].concat()).collect();
        let extensions = [vec![0, 21], field(2, &[0; 300]), vec![0, 0], field(2, &field(2, &list))].concat();
        let body = [vec![3; 34], field(1, &[]), field(2, &[19, 1]), field(1, &[0]), field(2, &extensions)];
        let message = [vec![CLIENT_HELLO], field(3, &body.concat())].concat();
        message.chunks(record_bytes).flat_map(|part| [vec![22, 3, 1], field(2, part)].concat()).collect()
    }

    /// The outcome, which must be the same however the bytes are split.
    fn names(bytes: &[u8]) -> Result<String, Unreadable> {
        let [first, others @ ..] = [1, 7, 4_000].map(|size| {
            let mut opening = Opening::default();
            let names: Result<Vec<_>, _> = bytes.chunks(size).map(|piece| opening.read(piece)).collect();
            Ok(names?.concat().join(" "))
        });
        assert!(others.iter().all(|other| *other == first), "{first:?} {others:?}");
        first
    }

    #[test]
    fn a_tls_name_is_found_across_segments_and_records() {
        for record_bytes in [1, 3, 100, 16_384] {
            assert_eq!(names(&hello(&["a.test"], record_bytes)).unwrap(), "a.test");
        }
        assert_eq!(names(&hello(&["a.test", "b.test"], 100)).unwrap(), "a.test b.test");
        assert_eq!(names(&[hello(&[], 100), vec![23, 3, 3, 0, 0]].concat()).unwrap(), "");
    }

    #[test]
    fn the_host_of_the_first_request_is_found() {
        for (head, expected) in [
            ("GET /?to=http://x.test HTTP/1.1\r\nhOsT:  a.test:8080 \r\n\r\nHost: body.test\r\n", "a.test"),
            ("\r\nGET http://u@a.test/ HTTP/1.0\nHost: [::1]:80\nHost: b c\nHost:\n\n", "a.test ::1 b c"),
            ("SSH-2.0-OpenSSH_9.2\r\nHost: a.test\r\n", ""),
            ("\0\0\0\x08Host: a.test\r\n", ""),
        ] {
            assert_eq!(names(head.as_bytes()).unwrap(), expected);
        }
    }

    #[test]
    fn an_opening_that_hides_its_name_is_unreadable_but_other_protocols_pass() {
        let padding = "a".repeat(2 * MAX_OPENING_BYTES);
        let endless =
            [vec![22, 3, 1, 0, 4, 1, 255, 255, 255], [22, 3, 1, 0, 1, 0].repeat(MAX_OPENING_BYTES / 4)];
        for bytes in [
            [vec![21, 3, 1, 0, 2, 1, 90], hello(&["a.test"], 100)].concat(),
            vec![22, 3, 1, 0, 5, 1, 0, 0, 1, 3],
            endless.concat(),
            format!("GET /{padding}").into_bytes(),
            format!("GET / HTTP/1.1\r\nPadding: {padding}").into_bytes(),
        ] {
            assert_eq!(names(&bytes), Err(Unreadable));
        }
        assert_eq!(names(padding.as_bytes()).unwrap(), "");
    }
}
