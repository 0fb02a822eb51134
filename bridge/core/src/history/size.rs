//! How large a history is, and how large it may be.
//!
//! The bridge has no tokenizer. It guesses sizes from bytes, and converts a model's window into the same guessed
//! tokens by what the provider last reported.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::History;
use crate::event::Overflow;
use crate::message::{Arguments, Content, Image, Message};

pub const BYTES_PER_TOKEN: usize = 4;

/// What a message, a call or a result costs beside its text.
pub const FRAME_TOKENS: usize = 8;

const IMAGE_TOKENS: usize = 1_600;

/// For a model whose window is unknown. If it is smaller, the provider's refusal tells.
const DEFAULT_WINDOW: usize = 128_000;

/// No more of a window is used, since every turn loads and sends all that is in it.
const MAX_WINDOW: usize = 500_000;

/// For the same reason, however small they are.
pub const MAX_MESSAGES: usize = 1_000;

/// The share of a window that a request may fill. The rest is for the reply, and for the error of the guess.
const REQUEST_PERCENT: usize = 80;

/// A prompt and a message that fill more than this share leave no room for any answer.
const HOPELESS_PERCENT: usize = 90;

/// Less could not hold a summary.
const MIN_ROOM: usize = 600;

/// What providers have told of this conversation's size.
#[derive(Default, Serialize, Deserialize)]
pub struct Gauge {
    /// The tokens of the last request and its reply.
    reported: usize,
    /// The guess for the same.
    guessed: usize,
    pub overflow: Option<Overflow>,
}

/// In guessed tokens.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// For a whole request.
    pub request: usize,
    /// For all in it but the prompt and the user's current message, which are never cut.
    pub rest: usize,
}

impl Gauge {
    /// Notes a reply. `guessed` is for the request with it.
    pub fn calibrate(&mut self, reported: u64, guessed: usize) {
        (self.reported, self.guessed) = (usize::try_from(reported).unwrap_or(usize::MAX), guessed);
    }

    /// Notes that a request of this size was answered, which disproves a refusal of a smaller one.
    pub fn accept(&mut self, guessed: usize) {
        self.overflow.take_if(|overflow| overflow.guessed_tokens <= guessed);
    }

    /// How many guessed tokens make this many real ones. A report below the guess is not believed, since some
    /// servers count only what they did not cache or drop.
    fn guessed_within(&self, tokens: usize) -> usize {
        if self.reported <= self.guessed {
            tokens
        } else if self.reported <= tokens {
            self.guessed + (tokens - self.reported)
        } else {
            self.guessed * tokens / self.reported
        }
    }
}

impl History {
    /// `window` is the model's, if it is known.
    pub fn room(&self, window: Option<u32>) -> Room {
        let mut request = self.gauge.guessed_within(request_limit(window));
        if let Some(overflow) = self.gauge.overflow.filter(|overflow| overflow.window == window) {
            request = request.min(overflow.guessed_tokens * REQUEST_PERCENT / 100);
        }
        let rest = request.saturating_sub(self.prompt_tokens() + self.request_tokens());
        Room { request: request.max(MIN_ROOM), rest: rest.max(MIN_ROOM) }
    }

    pub fn fits(&self, room: Room) -> bool {
        self.rest_tokens() <= room.rest && self.messages.len() <= MAX_MESSAGES
    }

    /// Whether the prompt and the text of the user's current message leave room for an answer.
    pub fn can_ever_fit(&self, window: u32) -> bool {
        let text = match self.messages.get(self.request) {
            Some(Message::User(message)) => text_tokens(&message.text),
            _ => 0,
        };
        self.prompt_tokens() + text <= window as usize * HOPELESS_PERCENT / 100
    }

    /// Whether shortening could mend a request that was refused as too large. If the prompt and a new message
    /// are nearly all of it, trying would only cost the conversation its past.
    pub fn is_worth_shortening(&self) -> bool {
        let (rest, all) = (self.rest_tokens(), self.tokens());
        let is_nearly_all = (all - rest) * 100 > all * HOPELESS_PERCENT;
        rest > MIN_ROOM && !(self.turn.replies == 0 && is_nearly_all)
    }

    /// Of the next request.
    pub fn tokens(&self) -> usize {
        self.prompt_tokens() + self.request_tokens() + self.rest_tokens()
    }

    pub fn prompt_tokens(&self) -> usize {
        let tools = self.prompt.tools.iter().map(|tool| {
            (tool.name.len() + tool.description.len() + json_bytes(&tool.parameters)) / BYTES_PER_TOKEN
        });
        text_tokens(&self.prompt.system) + tools.sum::<usize>()
    }

    /// Of the user's current message.
    pub fn request_tokens(&self) -> usize {
        self.messages.get(self.request).map_or(0, message_tokens)
    }

    fn rest_tokens(&self) -> usize {
        self.messages.iter().map(message_tokens).sum::<usize>() - self.request_tokens()
    }
}

/// How much text a request may hold if it has no history.
pub fn bytes_for_one_message(window: Option<u32>) -> usize {
    request_limit(window) * BYTES_PER_TOKEN
}

fn request_limit(window: Option<u32>) -> usize {
    window.map_or(DEFAULT_WINDOW, |window| MAX_WINDOW.min(window as usize)) * REQUEST_PERCENT / 100
}

/// Reasoning is not counted, since its size shows only in what the provider reports.
pub fn message_tokens(message: &Message) -> usize {
    let shown = |text: &str, images: &[Image]| text_tokens(text) + images.len() * IMAGE_TOKENS;
    match message {
        Message::User(message) => shown(&message.text, &message.images),
        Message::Results(results) => {
            results.iter().map(|result| shown(&result.content, &result.images)).sum()
        }
        Message::Assistant(reply) => {
            let blocks = reply.blocks.iter().map(|block| match &block.content {
                Content::Text(text) => text_tokens(text),
                Content::Reasoning(_) => 0,
                Content::Call(call) => match &call.arguments {
                    Arguments::Object(fields) => {
                        text_tokens(&call.tool) + object_bytes(fields) / BYTES_PER_TOKEN
                    }
                    Arguments::Malformed(_) => text_tokens(&call.tool),
                },
            });
            blocks.sum()
        }
    }
}

pub fn text_tokens(text: &str) -> usize {
    FRAME_TOKENS + text.len() / BYTES_PER_TOKEN
}

/// Nearly its length as text, found without writing it.
fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + r#""","#.len(),
        Value::Array(items) => items.iter().map(json_bytes).sum::<usize>() + "[]".len(),
        Value::Object(fields) => object_bytes(fields),
        Value::Null | Value::Bool(_) | Value::Number(_) => "null,".len(),
    }
}

fn object_bytes(fields: &Map<String, Value>) -> usize {
    let fields = fields.iter().map(|(name, value)| name.len() + r#""":"#.len() + json_bytes(value));
    fields.sum::<usize>() + "{}".len()
}
