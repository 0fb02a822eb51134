//! What the provider is told to answer.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Step {
    /// A reply, or an error's status and message.
    pub(super) outcome: Result<Reply, (u16, String)>,
    pub(super) gate: Option<Arc<Notify>>,
}

#[derive(Clone)]
pub(super) struct Reply {
    pub text: String,
    /// Each tool's name, and the text of its arguments.
    pub calls: Vec<(String, String)>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Normal,
    Length,
    Refusal,
    Stall,
    Drop,
}

impl Step {
    pub fn text(text: impl Into<String>) -> Self {
        Self::reply(text, Vec::new(), End::Normal)
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    /// A `terminal` call.
    pub fn shell(command: &str) -> Self {
        Self::call("terminal", serde_json::json!({"command": command, "timeout": 120}))
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let calls = calls.into_iter().map(|(tool, arguments)| (tool.to_owned(), arguments.to_string()));
        Self::reply("", calls.collect(), End::Normal)
    }

    /// No text and no calls.
    pub fn empty() -> Self {
        Self::text("")
    }

    pub fn refusal() -> Self {
        Self::reply("", Vec::new(), End::Refusal)
    }

    /// A call that the token limit ends.
    pub fn cut_off_call(tool: &str, arguments: &str) -> Self {
        Self::reply("", vec![(tool.to_owned(), arguments.to_owned())], End::Length)
    }

    /// A call whose arguments need not be JSON, in a reply that ends normally.
    pub fn raw_call(tool: &str, arguments: &str) -> Self {
        Self::reply("", vec![(tool.to_owned(), arguments.to_owned())], End::Normal)
    }

    /// In the vendor's shape. It asks for hardly any wait before a retry.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { outcome: Err((status, message.into())), gate: None }
    }

    /// Sends the text, then stays silent.
    pub fn stall_after(text: impl Into<String>) -> Self {
        Self::reply(text, Vec::new(), End::Stall)
    }

    /// Sends the text, then closes the stream with no end marker.
    pub fn drop_after(text: impl Into<String>) -> Self {
        Self::reply(text, Vec::new(), End::Drop)
    }

    /// Puts text before the reply's calls.
    pub fn saying(mut self, text: impl Into<String>) -> Self {
        self.outcome.as_mut().expect("an error says nothing").text = text.into();
        self
    }

    /// Holds the answer until notified. The request shows as seen in the meantime.
    pub fn after(self, gate: Arc<Notify>) -> Self {
        Self { gate: Some(gate), ..self }
    }

    fn reply(text: impl Into<String>, calls: Vec<(String, String)>, end: End) -> Self {
        Self { outcome: Ok(Reply { text: text.into(), calls, end }), gate: None }
    }
}

impl Reply {
    /// The reasoning that every reply starts with.
    pub const THOUGHT: &str = "Let me think.";

    pub fn is_broken_off(&self) -> bool {
        matches!(self.end, End::Stall | End::Drop)
    }
}

/// Text in the two fragments that it is streamed in, or fewer if it is too short.
pub(super) fn fragments(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|fragment| !fragment.is_empty())
}

/// A server-sent event that is named for its type.
pub(super) fn named_event(data: Value) -> String {
    format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap())
}
