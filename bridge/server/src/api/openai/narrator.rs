//! Telling a turn's events as the text of one answer.

use std::sync::Arc;

use axum::http::StatusCode;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use gangway_core::event::{Event, EventKind, Seq};
use gangway_core::links::Target;
use gangway_core::message::ToolResult;
use gangway_core::model::Usage;
use gangway_core::pending::PendingId;
use gangway_core::resent::ExchangeRecord;
use gangway_core::store::StoreError;
use gangway_core::turn::{StopReason, Turn};
use gangway_core::{Bridge, Error};
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::file_read::FileRead;

use super::config::Progress;
use super::request::without_reasoning;
use super::{OpenaiConfig, Pieces, prompts};
use crate::api::Result;
use crate::api::error::ApiError;

const STARTS_AGAIN: &str = "*(The reply broke off, and starts again.)*";

pub enum Piece {
    Content(String),
    Reasoning(String),
    End { finish_reason: &'static str, usage: Usage },
}

pub struct Narrator {
    bridge: Bridge,
    config: Arc<OpenaiConfig>,
    is_streamed: bool,
    /// Whether a program will parse the answer, so that nothing may stand beside the output.
    is_for_program: bool,
    /// `None` for a plain chat.
    exchange: Option<ExchangeRecord>,
    /// All content so far.
    answer: String,
    /// What of the current reply is in `answer`.
    streamed: String,
    /// The newest reply's text, and whether it is in `answer`.
    last_reply: (String, bool),
    /// Whether the reasoning so far ends inside a paragraph.
    is_reasoning: bool,
    pieces: Vec<Piece>,
}

impl Narrator {
    pub fn new(bridge: Bridge, config: Arc<OpenaiConfig>, is_streamed: bool, is_for_program: bool) -> Self {
        let (exchange, answer, streamed, last_reply, is_reasoning, pieces) = Default::default();
        Self {
            bridge,
            config,
            is_streamed,
            is_for_program,
            exchange,
            answer,
            streamed,
            last_reply,
            is_reasoning,
            pieces,
        }
    }

    pub fn of_exchange(self, exchange: ExchangeRecord) -> Self {
        Self { exchange: Some(exchange), ..self }
    }

    pub fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    /// The pieces end with [`Piece::End`], or with an error.
    pub fn tell(
        mut self,
        events: BoxStream<'static, std::result::Result<Event, Error>>,
        remark: Option<String>,
    ) -> Pieces {
        self.paragraph(&remark.unwrap_or_default());
        let batches = stream::try_unfold((self, Some(events)), |(mut narrator, events)| async move {
            let Some(mut events) = events else { return Ok::<_, ApiError>(None) };
            narrator.hear(events.try_next().await?.ok_or(Error::Store(StoreError::Gone))?).await?;
            let pieces = std::mem::take(&mut narrator.pieces);
            let events = Some(events).filter(|_| !matches!(pieces.last(), Some(Piece::End { .. })));
            Ok(Some((stream::iter(pieces).map(Ok), (narrator, events))))
        });
        batches.try_flatten().boxed()
    }

    async fn hear(&mut self, Event { seq, kind, .. }: Event) -> Result<()> {
        let seq = seq.unwrap_or_default();
        match kind {
            EventKind::PendingOpened(pending) => {
                self.show_last_reply();
                self.paragraph(&prompts::pending(&pending));
                self.end("stop", Usage::default(), Some((pending.id, seq))).await?;
            }
            EventKind::TurnFinished(turn) => self.finish(turn).await?,
            _ if self.is_for_program => {}
            EventKind::TextDelta { text } if self.is_streamed && !text.is_empty() => {
                if self.streamed.is_empty() {
                    self.end_paragraph();
                }
                self.streamed += &text;
                self.content(text);
            }
            EventKind::ReasoningDelta { text } if self.is_streamed && !text.is_empty() => {
                self.is_reasoning = true;
                self.pieces.push(Piece::Reasoning(text));
            }
            EventKind::TextReset if !self.streamed.is_empty() => {
                self.streamed.clear();
                self.paragraph(STARTS_AGAIN);
            }
            EventKind::AssistantMessage { text, .. } => {
                self.last_reply = (text, false);
                // One who waits for the whole answer is spared the remarks between calls.
                if self.is_streamed {
                    self.show_last_reply();
                }
            }
            EventKind::CallStarted { tool, arguments, .. } => {
                self.progress(&prompts::call(&tool, &arguments))
            }
            EventKind::CallFinished { tool, result, .. } => self.show_result(&tool, &result, seq).await?,
            EventKind::FileSent(file) => {
                let url = self.link(Target::File(file.path.clone())).await?;
                self.paragraph(&prompts::file(&file, &url));
            }
            EventKind::Notice { text, call: Some(_) } => self.paragraph(&text),
            EventKind::Notice { text, call: None } => self.progress(&text),
            _ => {}
        }
        Ok(())
    }

    async fn finish(&mut self, turn: Turn) -> Result<()> {
        if let Some(failure) = failure(&turn) {
            // The turn may have run commands, which an SDK's own retry would run again.
            return Err(failure.with_header("x-should-retry", false));
        }
        let text = turn.output.filter(|_| self.is_for_program).map_or(turn.text, |output| output.to_string());
        if self.last_reply.0 != text {
            self.last_reply = (text, false);
        }
        self.show_last_reply();
        let finish_reason = match turn.stop_reason {
            Some(StopReason::MaxTokens) => "length",
            Some(StopReason::Refusal) => "content_filter",
            _ => "stop",
        };
        self.end(finish_reason, turn.usage, None).await
    }

    /// `usage` counts only for a plain chat.
    async fn end(
        &mut self,
        finish_reason: &'static str,
        usage: Usage,
        awaits: Option<(PendingId, Seq)>,
    ) -> Result<()> {
        let usage = match &self.exchange {
            Some(exchange) => {
                self.bridge.close_exchange(exchange, &without_reasoning(&self.answer), awaits).await?
            }
            None => usage,
        };
        self.pieces.push(Piece::End { finish_reason, usage });
        Ok(())
    }

    async fn show_result(&mut self, tool: &str, result: &ToolResult, seq: Seq) -> Result<()> {
        if result.is_error {
            self.progress(&prompts::failure(&result.content));
        }
        // What the agent only looks at is its own business, and often the user's own upload.
        let conversation = self.exchange.as_ref().map(|exchange| exchange.key.conversation.clone());
        let Some(conversation) = conversation.filter(|_| tool != FileRead::NAME) else { return Ok(()) };
        for index in 0..result.images.len() {
            let url = self.link(Target::Image { conversation: conversation.clone(), seq, index }).await?;
            self.paragraph(&format!("![{}]({url})", tool.replace('_', " ")));
        }
        Ok(())
    }

    async fn link(&self, target: Target) -> Result<String> {
        let exchange = self.exchange.as_ref().ok_or(Error::Store(StoreError::Gone))?;
        Ok(self.bridge.make_link(&exchange.key.agent, target, self.config.link_life()).await?.0)
    }

    /// Adds what of it was not streamed: the end that might have been a secret, or all that a slow client missed.
    fn show_last_reply(&mut self) {
        if std::mem::replace(&mut self.last_reply.1, true) {
            return;
        }
        let (streamed, whole) = (std::mem::take(&mut self.streamed), self.last_reply.0.clone());
        match rest_of(&whole, &streamed).filter(|_| !streamed.is_empty()) {
            Some(rest) => self.content(rest.to_owned()),
            None => self.paragraph(&whole),
        }
    }

    fn progress(&mut self, line: &str) {
        match self.config.progress {
            _ if !self.is_streamed => {}
            Progress::Reasoning => {
                let gap = if std::mem::take(&mut self.is_reasoning) { "\n\n" } else { "" };
                self.pieces.push(Piece::Reasoning(format!("{gap}{line}\n\n")));
            }
            Progress::Content => self.paragraph(&format!("> {line}")),
            Progress::Off => {}
        }
    }

    fn paragraph(&mut self, text: &str) {
        if !text.is_empty() {
            self.end_paragraph();
            self.content(text.to_owned());
        }
    }

    fn end_paragraph(&mut self) {
        if !self.answer.is_empty() {
            self.content("\n\n".to_owned());
        }
    }

    fn content(&mut self, text: String) {
        if !text.is_empty() {
            self.answer += &text;
            self.pieces.push(Piece::Content(text));
        }
    }
}

/// What follows `start` in `whole`. White space can differ, since a stored reply has some between its blocks.
fn rest_of<'a>(whole: &'a str, start: &str) -> Option<&'a str> {
    let mut signs = start.chars().filter(|next| !next.is_whitespace());
    let rest = signs.try_fold(whole, |rest, next| rest.trim_start().strip_prefix(next))?;
    let sent_space = start.strip_prefix(start.trim_end()).unwrap_or_default();
    Some(rest.strip_prefix(sent_space).unwrap_or(rest))
}

fn failure(turn: &Turn) -> Option<ApiError> {
    let code = turn.error.as_ref().map(|error| error.code.as_str());
    let (status, code) = match (turn.stop_reason?, code) {
        (StopReason::Budget, _) | (_, Some("provider_quota")) => {
            (StatusCode::TOO_MANY_REQUESTS, "insufficient_quota")
        }
        (_, Some("context_overflow")) => (StatusCode::BAD_REQUEST, "context_length_exceeded"),
        (_, Some("provider_refused")) => (StatusCode::BAD_REQUEST, "provider_refused"),
        (_, Some("provider_not_set_up")) => (StatusCode::BAD_REQUEST, "provider_not_set_up"),
        (_, Some("provider_key_refused")) => (StatusCode::BAD_GATEWAY, "provider_key_refused"),
        (_, Some("provider_unavailable")) => (StatusCode::BAD_GATEWAY, "provider_unavailable"),
        (_, Some("no_output")) => (StatusCode::BAD_GATEWAY, "no_output"),
        (_, Some(_)) => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        (_, None) => return None,
    };
    Some(ApiError::new(status, code, &turn.text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_reply_follows_what_was_streamed() {
        assert_eq!(rest_of("one\n\ntwo three", "onetwo "), Some("three"));
        assert_eq!(rest_of("one two", "one"), Some(" two"));
        assert_eq!(rest_of("one\n", "one\n"), Some(""));
        assert_eq!(rest_of("one two three", "one three"), None);
    }
}
