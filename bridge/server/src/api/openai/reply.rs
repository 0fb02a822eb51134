//! An answer in OpenAI's shapes, whole or in chunks.

use axum::response::Response;
use axum::response::sse::Event;
use futures::{StreamExt, stream};
use gangway_core::model::Usage;
use schemars::JsonSchema;
use serde::Serialize;

use super::narrator::Piece;
use super::{Pieces, error_body};
use crate::api::error::ApiError;
use crate::api::events;

gangway_protocol::random_id!(CompletionId, "chatcmpl-");

#[derive(Clone, Serialize, JsonSchema)]
pub struct Heading {
    id: CompletionId,
    /// Seconds since 1970.
    created: i64,
    /// The model that answered.
    model: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChatCompletion")]
pub struct Completion {
    #[serde(flatten)]
    heading: Heading,
    object: &'static str,
    choices: [Choice; 1],
    usage: Tokens,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChatChoice")]
struct Choice {
    index: u32,
    message: Text,
    finish_reason: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChatCompletionChunk")]
pub struct Chunk {
    #[serde(flatten)]
    heading: Heading,
    object: &'static str,
    choices: Vec<ChunkChoice>,
    /// In a last chunk of its own, with `include_usage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Tokens>,
}

#[derive(Serialize, JsonSchema)]
struct ChunkChoice {
    index: u32,
    delta: Text,
    finish_reason: Option<&'static str>,
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "ChatText")]
struct Text {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    /// The model's reasoning, and the calls as they run.
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
}

/// Of all the requests that the answer took.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ChatUsage")]
struct Tokens {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    prompt_tokens_details: PromptDetails,
}

#[derive(Serialize, JsonSchema)]
struct PromptDetails {
    cached_tokens: u64,
}

impl Heading {
    pub fn new(model: String) -> Self {
        Self { id: CompletionId::random(), created: jiff::Timestamp::now().as_second(), model }
    }

    fn chunk(&self, choices: Vec<ChunkChoice>, usage: Option<Tokens>) -> serde_json::Result<String> {
        serde_json::to_string(&Chunk {
            heading: self.clone(),
            object: "chat.completion.chunk",
            choices,
            usage,
        })
    }

    fn delta(&self, delta: Text, finish_reason: Option<&'static str>) -> serde_json::Result<String> {
        self.chunk(vec![ChunkChoice { index: 0, delta, finish_reason }], None)
    }
}

impl Text {
    fn of_assistant(content: String) -> Self {
        Self { role: Some("assistant"), content: Some(content), reasoning_content: None }
    }
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            prompt_tokens: usage.total().saturating_sub(usage.output_tokens),
            completion_tokens: usage.output_tokens,
            total_tokens: usage.total(),
            prompt_tokens_details: PromptDetails { cached_tokens: usage.cache_read_tokens },
        }
    }
}

pub fn whole(heading: Heading, pieces: Vec<Piece>) -> Completion {
    let (mut content, mut end) = (String::new(), ("stop", Usage::default()));
    for piece in pieces {
        match piece {
            Piece::Content(text) => content += &text,
            Piece::Reasoning(_) => {}
            Piece::End { finish_reason, usage } => end = (finish_reason, usage),
        }
    }
    let choices = [Choice { index: 0, message: Text::of_assistant(content), finish_reason: end.0 }];
    Completion { heading, object: "chat.completion", choices, usage: end.1.into() }
}

/// Once the stream has begun, an error can only be one of its messages. SDKs raise it.
pub fn streamed(heading: Heading, pieces: Pieces, wants_usage: bool) -> Response {
    let first = heading.delta(Text::of_assistant(String::new()), None);
    let write = move |piece: Result<Piece, ApiError>| match piece {
        Ok(Piece::Content(text)) => {
            vec![heading.delta(Text { content: Some(text), ..Text::default() }, None)]
        }
        Ok(Piece::Reasoning(text)) => {
            vec![heading.delta(Text { reasoning_content: Some(text), ..Text::default() }, None)]
        }
        Ok(Piece::End { finish_reason, usage }) => {
            let last = heading.delta(Text::default(), Some(finish_reason));
            let usage = wants_usage.then(|| heading.chunk(Vec::new(), Some(usage.into())));
            [last].into_iter().chain(usage).chain([Ok("[DONE]".to_owned())]).collect()
        }
        Err(error) => vec![Ok(error_body(error.status, &error.problem).to_string()), Ok("[DONE]".to_owned())],
    };
    let messages = stream::iter([first]).chain(pieces.map(write).flat_map(stream::iter));
    events::respond(messages.map(|data| Ok(Event::default().data(data?))))
}
