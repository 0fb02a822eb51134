//! Receiving and decompressing a body, within a limit on each.

use std::io::Read;

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use gangway_protocol::tools::http_request::Incomplete;
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::{Headers, header};
use crate::spill;

/// As sent, and again once decompressed. It is held in memory, and a text must fit in the file that it spills to.
pub const MAX_BODY_BYTES: usize = spill::MAX_FILE_BYTES as usize;

/// Each layer costs up to a whole body's work, and no honest server sends more.
const MAX_CODINGS: usize = 3;

const BROTLI_BUFFER_BYTES: usize = 8 * 1024;

const GZIP_START: &[u8] = b"\x1f\x8b";

pub struct Body {
    pub bytes: Vec<u8>,
    pub incomplete: Option<Incomplete>,
}

impl Body {
    /// Keeps what has come, however the body ends.
    pub async fn receive(response: &mut Response, deadline: Instant) -> Self {
        let mut bytes = Vec::new();
        let receiving = async {
            while bytes.len() <= MAX_BODY_BYTES
                && let Some(chunk) = response.chunk().await?
            {
                bytes.extend_from_slice(&chunk);
            }
            reqwest::Result::Ok(())
        };
        let incomplete = match timeout_at(deadline, receiving).await {
            Ok(Ok(())) => None,
            Ok(Err(_)) => Some(Incomplete::Broken),
            Err(_) => Some(Incomplete::TimedOut),
        };
        Self::capped(bytes, incomplete)
    }

    /// Undoes the codings that the headers name, and gzip around what they call text. This blocks.
    pub fn decompress(self, headers: &Headers) -> Self {
        let codings = header(headers, "content-encoding").to_ascii_lowercase();
        let body = codings.rsplit([',', '\n']).take(MAX_CODINGS).map(str::trim).fold(self, Self::undo);
        let media_type = header(headers, "content-type");
        let claims_text = media_type.starts_with("text/") || media_type.contains("json");
        if claims_text && body.bytes.starts_with(GZIP_START) { body.undo("gzip") } else { body }
    }

    fn undo(self, coding: &str) -> Self {
        let packed = self.bytes.as_slice();
        let decoder: Box<dyn Read> = match coding {
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
            "deflate" if has_zlib_header(packed) => Box::new(ZlibDecoder::new(packed)),
            "deflate" => Box::new(DeflateDecoder::new(packed)),
            "br" => Box::new(brotli_decompressor::Decompressor::new(packed, BROTLI_BUFFER_BYTES)),
            _ => Box::new(packed),
        };
        let mut bytes = Vec::new();
        let outcome = decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes);
        match outcome {
            Ok(_) => Self::capped(bytes, self.incomplete),
            // The label was wrong, or there is no body, as after HEAD.
            Err(_) if bytes.is_empty() => self,
            Err(_) => Self::capped(bytes, self.incomplete.or(Some(Incomplete::Broken))),
        }
    }

    fn capped(mut bytes: Vec<u8>, incomplete: Option<Incomplete>) -> Self {
        let incomplete = if bytes.len() > MAX_BODY_BYTES { Some(Incomplete::TooLarge) } else { incomplete };
        bytes.truncate(MAX_BODY_BYTES);
        Self { bytes, incomplete }
    }
}

/// `deflate` should have one, and some servers leave it out. Its check is in RFC 1950.
fn has_zlib_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|header| header[0] & 0x0f == 8 && u16::from_be_bytes(*header) % 31 == 0)
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    const TEXT: &[u8] = b"hello";

    fn all(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        all(GzEncoder::new(bytes, Compression::fast()))
    }

    fn decompress(name: &str, value: &str, bytes: &[u8]) -> (Vec<u8>, Option<Incomplete>) {
        let body = Body { bytes: bytes.to_vec(), incomplete: None };
        let body = body.decompress(&Headers::from([(name.to_owned(), value.to_owned())]));
        (body.bytes, body.incomplete)
    }

    #[test]
    fn every_way_that_servers_compress_is_undone() {
        for (coding, sent) in [
            ("gzip", gzip(TEXT)),
            ("X-GZIP", gzip(TEXT)),
            ("gzip, gzip", gzip(&gzip(TEXT))),
            ("gzip", [gzip(b"hel"), gzip(b"lo")].concat()),
            ("gzip", TEXT.to_vec()),
            ("deflate", all(ZlibEncoder::new(TEXT, Compression::fast()))),
            ("deflate", all(DeflateEncoder::new(TEXT, Compression::fast()))),
            ("br", b"\x0b\x02\x80hello\x03".to_vec()),
        ] {
            assert_eq!(decompress("content-encoding", coding, &sent), (TEXT.to_vec(), None), "{coding}");
        }
    }

    #[test]
    fn unlabelled_gzip_is_only_opened_where_text_was_promised() {
        assert_eq!(decompress("content-type", "text/html", &gzip(TEXT)).0, TEXT);
        assert_eq!(decompress("content-type", "application/gzip", &gzip(TEXT)).0, gzip(TEXT));
    }

    #[test]
    fn compressed_data_that_stops_short_is_marked() {
        let sent = gzip(TEXT);
        let outcome = decompress("content-encoding", "gzip", &sent[..sent.len() - 4]);
        assert_eq!(outcome, (TEXT.to_vec(), Some(Incomplete::Broken)));
    }
}
