//! Keeping a result's `details` within what the bridge accepts.

use gangway_protocol::text;

/// For the one long field of a result, as JSON. It leaves the other fields ample room below the bridge's 2 MB.
pub const MAX_FIELD_BYTES: usize = 1_100_000;

/// The most bytes that `text` takes inside a JSON string.
pub fn json_length(text: &str) -> usize {
    let length = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => r"\n".len(),
        ..b' ' => r"\u0000".len(),
        _ => 1,
    };
    text.bytes().map(length).sum()
}

/// The start of a text that fits in the long field.
pub fn within_field(text: &str) -> &str {
    let mut start = text::head(text, MAX_FIELD_BYTES);
    while json_length(start) > MAX_FIELD_BYTES {
        start = text::head(start, start.len() * 3 / 4);
    }
    start
}
