//! The three wire protocols.
//!
//! Each writes a request, assembles a stream into the body that it stands for, and parses such a body. They
//! work on JSON values, because fields that they do not know must survive, and servers differ in which they
//! leave out.

pub mod anthropic;
pub mod chat;
pub mod json;
pub mod responses;

use gangway_core::message::{Arguments, Block, Call, CallId, Content, Image};
use gangway_core::model::{Delta, Ending, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::failure::Failure;
use crate::replay::Replay;

pub type OnDelta<'a> = &'a (dyn Fn(Delta) + Send + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Anthropic,
    OpenaiResponses,
    OpenaiChat,
}

#[derive(Debug)]
pub struct Parsed {
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Ended(Ending),
    /// The model goes on if it is sent what it has written.
    Paused,
}

pub trait Assembler: Send {
    fn push(&mut self, event: &Value, on_delta: OnDelta<'_>) -> Result<Progress, Failure>;

    /// Whether the reply is whole if the server now closes the stream without its last event.
    fn may_end_unmarked(&self) -> bool {
        false
    }

    fn into_body(self: Box<Self>) -> Value;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    Ended,
}

impl Protocol {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Anthropic => "messages",
            Self::OpenaiResponses => "responses",
            Self::OpenaiChat => "chat/completions",
        }
    }

    pub(crate) fn write(self, replay: &Replay<'_>) -> Value {
        match self {
            Self::Anthropic => anthropic::request::write(replay),
            Self::OpenaiResponses => responses::request::write(replay),
            Self::OpenaiChat => chat::request::write(replay),
        }
    }

    pub(crate) fn assembler(self) -> Box<dyn Assembler> {
        match self {
            Self::Anthropic => Box::<anthropic::reply::Stream>::default(),
            Self::OpenaiResponses => Box::<responses::reply::Stream>::default(),
            Self::OpenaiChat => Box::<chat::reply::Stream>::default(),
        }
    }

    pub(crate) fn parse(self, body: &Value) -> Result<Parsed, Failure> {
        let mut parsed = match self {
            Self::Anthropic => anthropic::reply::parse(body),
            Self::OpenaiResponses => responses::reply::parse(body),
            Self::OpenaiChat => chat::reply::parse(body),
        }?;
        json::check_count(parsed.blocks.len())?;
        parsed
            .blocks
            .retain(|block| !matches!(&block.content, Content::Text(text) if text.trim().is_empty()));
        Ok(parsed)
    }

    /// The fields that a block of this protocol came with.
    pub(crate) fn fields_of(self, block: &Block) -> Map<String, Value> {
        let fields = block.opaque.as_ref().and_then(|opaque| opaque[self.path()].as_object());
        fields.cloned().unwrap_or_default()
    }

    /// The fields are filed under the protocol, since an operator can change the one that a provider speaks.
    fn block(self, content: Content, fields: Map<String, Value>) -> Block {
        Block { content, opaque: (!fields.is_empty()).then(|| json!({self.path(): fields})) }
    }

    fn not_spoken(self) -> Failure {
        Failure::unusable(format!("the answer is not a reply in the protocol {}", json!(self)))
    }
}

/// `arguments` may be JSON text, as it should be on some protocols, or a value, as it should be on the
/// others.
pub fn call(id: &Value, tool: &Value, arguments: &Value) -> Call {
    Call {
        id: CallId::random(),
        provider_id: json::text(id).to_owned(),
        tool: json::text(tool).to_owned(),
        arguments: Arguments::parse(&json::source(arguments)),
    }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type.as_str(), image.data)
}

/// Usage as both of OpenAI's protocols count it, which differ in their words for input and output.
fn openai_usage(usage: &Value, input: &str, output: &str) -> Usage {
    let all_input = json::count(&usage[format!("{input}_tokens")]);
    let details = &usage[format!("{input}_tokens_details")];
    let cache_read_tokens = json::count(&details["cached_tokens"]);
    let cache_write_tokens = json::count(&details["cache_write_tokens"]);
    // Gemini and xAI count reasoning only in the total.
    let rest = json::count(&usage["total_tokens"]).saturating_sub(all_input);
    Usage {
        input_tokens: all_input.saturating_sub(cache_read_tokens).saturating_sub(cache_write_tokens),
        output_tokens: json::count(&usage[format!("{output}_tokens")]).max(rest),
        cache_read_tokens,
        cache_write_tokens,
    }
}
