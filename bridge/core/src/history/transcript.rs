//! Asking for a summary. The old messages go as one plain text, which can be cut to any size and stay valid.

use serde_json::Value;

use super::History;
use super::shorten::{cut, fair_share};
use super::size::{BYTES_PER_TOKEN, Room, text_tokens};
use crate::message::{Content, Message, UserMessage};
use crate::model::Prompt;
use crate::prompt;

/// The share of a request's room that the transcript may fill, since no report has measured this text yet.
const TRANSCRIPT_PERCENT: usize = 75;

/// Generous, so that a summary of the length asked for need not be cut.
const BYTES_PER_WORD: usize = 10;

const SEPARATOR: &str = "\n\n";

pub struct SummaryRequest {
    pub prompt: Prompt,
    pub messages: [Message; 1],
    /// Guessed.
    pub tokens: usize,
}

impl History {
    /// A request to summarise the oldest `count` messages, which fits whatever they hold.
    pub fn summary_request(&self, count: usize, room: Room) -> SummaryRequest {
        let prompt = prompt::for_summary(room.summary_bytes() / BYTES_PER_WORD);
        let max_bytes = (room.request * TRANSCRIPT_PERCENT / 100).saturating_sub(text_tokens(&prompt.system))
            * BYTES_PER_TOKEN;
        let mut parts: Vec<_> = self.messages.iter().take(count).flat_map(parts).collect();
        let for_parts = max_bytes.saturating_sub(parts.len() * SEPARATOR.len());
        let share = fair_share(parts.iter().map(String::len), for_parts);
        for part in &mut parts {
            cut(part, share);
        }
        let mut text = parts.join(SEPARATOR);
        cut(&mut text, max_bytes);
        let tokens = text_tokens(&prompt.system) + text_tokens(&text);
        SummaryRequest { prompt, messages: [Message::User(UserMessage { text, images: Vec::new() })], tokens }
    }
}

fn parts(message: &Message) -> Vec<String> {
    match message {
        Message::User(message) => vec![format!("User: {}", message.text)],
        Message::Results(results) => {
            let label = |is_error| if is_error { "Error" } else { "Result" };
            results.iter().map(|result| format!("{}: {}", label(result.is_error), result.content)).collect()
        }
        Message::Assistant(reply) => {
            let parts = reply.blocks.iter().filter_map(|block| match &block.content {
                Content::Text(text) => Some(format!("Assistant: {text}")),
                Content::Call(call) => {
                    Some(format!("Call of {}: {}", call.tool, Value::from(call.arguments.to_object())))
                }
                Content::Reasoning(_) => None,
            });
            parts.collect()
        }
    }
}
