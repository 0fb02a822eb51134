//! Reading a text file however its editor saved it.

use std::io::{self, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const MAX_FILE_BYTES: u64 = 4_000_000;

/// The file's text, without a byte order mark and with `\n` for every line end.
pub fn read(path: &Path) -> io::Result<String> {
    read_from(std::fs::File::open(path)?)
}

/// Like [`read`], where `-` is standard input.
pub fn read_argument(path: &Path) -> io::Result<String> {
    if path.as_os_str() == "-" { read_from(io::stdin()) } else { read(path) }
}

/// Like [`read`], for a file that need not exist.
pub fn read_optional(path: &Path) -> io::Result<Option<String>> {
    match read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn read_from(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {MAX_FILE_BYTES} bytes")));
    }
    let text = Some(decode(&bytes)).filter(|text| !text.contains('\0'));
    text.ok_or_else(|| io::Error::other("it is not text: if it is an archive, unpack it"))
}

fn decode(bytes: &[u8]) -> String {
    // A byte order mark overrides the guess.
    guess_encoding(bytes).decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [0, 1..=255, ..] => UTF_16BE,
        [1..=255, 0, ..] => UTF_16LE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, true);
            detector.guess(None, Utf8Detection::Deny)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        let (text, windows) = ("# Grüße\nport = 1\n", "# Grüße\r\nport = 1\r\n");
        let utf16 =
            |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for saved in [
            format!("\u{feff}{windows}").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            utf16(&format!("\u{feff}{windows}"), u16::to_le_bytes),
            utf16(text, u16::to_be_bytes),
            b"# Gr\xfc\xdfe\r\nport = 1\r\n".to_vec(),
        ] {
            assert_eq!(decode(&saved), text);
        }
    }
}
