//! Keeping a result's `details` within what the bridge accepts.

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
