//! The messages of an interactive terminal, on the link and on the API's WebSocket.

use serde::{Deserialize, Serialize};

use crate::frames::WindowSize;

/// The most terminal bytes in one message on the link, which leaves room for their encoding.
pub const PIECE_BYTES: usize = 32 * 1024;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShellInput {
    Typed(#[serde(with = "encoded")] Vec<u8>),
    Resize(WindowSize),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShellOutput {
    Printed(#[serde(with = "encoded")] Vec<u8>),
    /// Keeps an idle terminal open through proxies, and shows its sender whether anyone is still there.
    Heartbeat,
    End(ShellEnd),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShellEnd {
    /// For a shell that a signal ended, 128 and the signal's number.
    ExitCode(u8),
    Error(String),
}

pub mod encoded {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
