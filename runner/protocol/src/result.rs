//! What a call gives back.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The outcome of one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    /// The text that a model sees: never empty, and at most `max_result_bytes` with its notices.
    pub content: String,
    pub is_error: bool,
    /// Whether `content` leaves something out. It says what, and how to get it.
    pub truncated: bool,
    /// Pictures for the model. They do not count towards `max_result_bytes`.
    pub images: Vec<Image>,
    /// The same outcome as fields, for programs. Empty when the tool could not run.
    pub details: serde_json::Map<String, serde_json::Value>,
}

impl ToolResult {
    pub const MAX_IMAGES: usize = 4;

    pub fn new(content: String, details: &impl Serialize) -> Self {
        let details = match serde_json::to_value(details) {
            Ok(serde_json::Value::Object(details)) => details,
            _ => serde_json::Map::new(),
        };
        Self { is_error: false, details, ..Self::error(content) }
    }

    pub fn error(content: impl Into<String>) -> Self {
        Self {
            content: content.into(),
            is_error: true,
            truncated: false,
            images: Vec::new(),
            details: serde_json::Map::new(),
        }
    }
}

/// A picture that every provider accepts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub media_type: ImageType,
    /// The file's bytes, in base64.
    pub data: String,
}

impl Image {
    /// Providers refuse more than this on a side once a request holds many images.
    pub const MAX_SIDE: u32 = 2_000;
    /// The size of the file, before base64. It stays well below the strictest provider's 5 MB, since every
    /// later request of the conversation carries it again.
    pub const MAX_BYTES: usize = 1_500_000;

    pub fn new(media_type: ImageType, file: &[u8]) -> Self {
        Self { media_type, data: BASE64_STANDARD.encode(file) }
    }

    /// Whether `data` is base64 of a file within [`Self::MAX_BYTES`].
    pub fn is_well_formed(&self) -> bool {
        BASE64_STANDARD.decode(&self.data).is_ok_and(|file| (1..=Self::MAX_BYTES).contains(&file.len()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImageType {
    #[serde(rename = "image/png")]
    Png,
    #[serde(rename = "image/jpeg")]
    Jpeg,
}

impl ImageType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }
}
