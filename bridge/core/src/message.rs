//! A conversation as a model sees it, in the one form that every provider's is converted from and to.

pub use gangway_protocol::id::CallId;
pub use gangway_protocol::result::{Image, ImageType, ToolResult};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::ModelName;

/// One step of a history.
///
/// A history starts with `User` and does not end with `Assistant`. An `Assistant` with calls is followed at once
/// by a `Results` that answers each of them, in order. `User` may follow anything, another `User` included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(UserMessage),
    Assistant(AssistantMessage),
    Results(Vec<CallResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserMessage {
    /// Never blank.
    pub text: String,
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    /// The model that wrote it, and the only one that its opaque fields may be sent to.
    pub model: ModelName,
    /// In the order written. In a history, at least one is a call or text that is not blank.
    pub blocks: Vec<Block>,
}

impl AssistantMessage {
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match &block.content {
            Content::Text(text) if !text.trim().is_empty() => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Leaves out all that is bound to the prefix and the model that it was written under.
    pub fn forget_reasoning(&mut self) {
        self.blocks.retain(|block| !matches!(block.content, Content::Reasoning(_)));
        for block in &mut self.blocks {
            block.opaque = None;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub content: Content,
    /// What the provider attached and wants back unchanged, such as a signature. Only its adapter looks inside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    /// The readable part of the model's reasoning, which may be empty.
    Reasoning(String),
    Call(Call),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Unique, and valid as a call id on every provider.
    pub id: CallId,
    /// The id that the provider gave, which may be empty or repeat.
    pub provider_id: String,
    /// As the model wrote it, so it may name no tool.
    pub tool: String,
    pub arguments: Arguments,
}

impl Call {
    /// A call that no model made.
    pub fn new(tool: String, arguments: Map<String, Value>) -> Self {
        Self {
            id: CallId::random(),
            provider_id: String::new(),
            tool,
            arguments: Arguments::Object(arguments),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    Object(Map<String, Value>),
    /// Text that is not a JSON object. Such a call never runs, and is replayed with `{}`.
    Malformed(String),
}

impl Arguments {
    /// Reads arguments as a model wrote them. Writing nothing is how some say that there are none.
    pub fn parse(text: &str) -> Self {
        if text.trim().is_empty() {
            return Self::Object(Map::new());
        }
        serde_json::from_str(text).map_or_else(|_| Self::Malformed(text.to_owned()), Self::Object)
    }

    pub fn to_object(&self) -> Map<String, Value> {
        match self {
            Self::Object(object) => object.clone(),
            Self::Malformed(_) => Map::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub call: CallId,
    /// Never empty.
    pub content: String,
    pub is_error: bool,
    pub images: Vec<Image>,
}

impl CallResult {
    pub fn new(call: CallId, result: ToolResult) -> Self {
        Self { call, content: result.content, is_error: result.is_error, images: result.images }
    }
}
