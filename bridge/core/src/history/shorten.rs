//! Making a history fit its room: first by cutting results, then by replacing its oldest messages.
//!
//! Any change to the start of a request spoils the provider's cache, so each goes well below the limit. Of the
//! room, results that the model has not seen yet may keep two thirds, and all that it has seen one third.

use gangway_protocol::text;

use super::size::{BYTES_PER_TOKEN, FRAME_TOKENS, MAX_MESSAGES, Room, message_tokens};
use super::{History, leave_out_images};
use crate::message::{CallResult, Message, UserMessage};
use crate::prompt;

/// What is left of an old result, or of a message that could not be sent: its start, its end, and a notice.
pub const STUB_BYTES: usize = 400;

const MAX_SUMMARY_BYTES: usize = 24_000;

/// What [`History::cut_results`] left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cuts {
    pub old_results: usize,
    /// Those that the model has not seen yet.
    pub new_results: usize,
    pub images: usize,
}

impl Room {
    /// With the words around it.
    pub fn summary_bytes(self) -> usize {
        MAX_SUMMARY_BYTES.min((self.for_seen() / 2 - FRAME_TOKENS) * BYTES_PER_TOKEN)
    }

    fn for_seen(self) -> usize {
        self.rest / 3
    }

    fn for_unseen(self) -> usize {
        self.rest - self.for_seen()
    }
}

impl History {
    /// Cuts old results and leaves out old images, oldest first, and cuts new results if they alone are too large.
    pub fn cut_results(&mut self, room: Room) -> Cuts {
        let mut cuts = Cuts::default();
        let unseen = self.unseen_results();
        if let Some(message) = unseen.and_then(|index| self.messages.get_mut(index)) {
            cut_unseen(message, room.for_unseen(), &mut cuts);
        }
        let before = cuts;
        let mut excess = self.weights(room).iter().sum::<usize>().saturating_sub(room.for_seen());
        for (index, message) in self.messages.iter_mut().enumerate() {
            if excess > 0 && index != self.request && Some(index) != unseen {
                let tokens = message_tokens(message);
                cuts.images += leave_out_images(message, usize::MAX);
                if let Message::Results(results) = message {
                    cuts.old_results += cut_each(results, STUB_BYTES);
                }
                excess = excess.saturating_sub(tokens.saturating_sub(message_tokens(message)));
            }
        }
        // New results come after all reasoning, so cutting only those leaves it valid.
        if cuts != before {
            self.forget_reasoning();
        }
        cuts
    }

    /// How many of the oldest messages must make way for a summary, if cutting results was not enough. What stays
    /// starts with a whole exchange, or within the current turn with a whole round.
    pub fn surplus(&self, room: Room) -> Option<usize> {
        let weights = self.weights(room);
        if weights.iter().sum::<usize>() <= room.for_seen() && weights.len() <= MAX_MESSAGES / 2 {
            return None;
        }
        let (mut kept, mut surplus) = (0, weights.len());
        for (index, message) in self.messages.iter().enumerate().rev().take(MAX_MESSAGES / 4) {
            kept += weights[index];
            match message {
                _ if kept > room.for_seen() / 2 => break,
                Message::User(_) => surplus = index,
                Message::Assistant(_) if index > self.request => surplus = index,
                Message::Assistant(_) | Message::Results(_) => {}
            }
        }
        Some(surplus)
    }

    /// Replaces the oldest `count` messages, except the user's current one. Without a new summary the one before
    /// stays, and the model is told that something is missing.
    pub fn replace_oldest(&mut self, count: usize, summary: Option<String>, room: Room) {
        let heading = if summary.is_some() { prompt::SUMMARY_HEADING } else { prompt::DROPPED_HEADING };
        self.summary = summary.unwrap_or_else(|| std::mem::take(&mut self.summary));
        cut(&mut self.summary, room.summary_bytes() - heading.len());
        let note = UserMessage { text: format!("{heading}{}", self.summary), images: Vec::new() };

        // The note follows a request whose work it tells of, or else the model would start that work again.
        let request = self.messages.drain(..count).nth(self.request);
        self.request = if request.is_some() { 0 } else { self.request - count + 1 };
        self.messages.splice(..0, request.into_iter().chain([Message::User(note)]));
        self.forget_reasoning();
    }

    /// Where the results are that no reply follows yet.
    fn unseen_results(&self) -> Option<usize> {
        let last = self.messages.iter().rposition(|message| !matches!(message, Message::User(_)))?;
        (last > self.request && matches!(self.messages[last], Message::Results(_))).then_some(last)
    }

    /// What each message takes of the room for what the model has seen.
    fn weights(&self, room: Room) -> Vec<usize> {
        let unseen = self.unseen_results();
        let weights =
            self.messages.iter().map(message_tokens).enumerate().map(|(index, tokens)| match index {
                _ if index == self.request => 0,
                _ if Some(index) == unseen => tokens.saturating_sub(room.for_unseen()),
                _ => tokens,
            });
        weights.collect()
    }
}

/// Cuts the middle out of a text that is too long, and says so in it. Returns whether it was.
pub fn cut(text: &mut String, max_bytes: usize) -> bool {
    let is_too_long = text.len() > max_bytes;
    if is_too_long {
        let notice = text::cut_notice("the context window has no room for the rest");
        *text = text::around_notice(text, &notice, text, max_bytes);
    }
    is_too_long
}

/// The largest size to which texts of these lengths can be cut so as to fit in `total` together. It is no less
/// than that of a stub.
pub fn fair_share(lengths: impl Iterator<Item = usize>, mut total: usize) -> usize {
    let mut lengths: Vec<_> = lengths.collect();
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = total / (lengths.len() - index);
        if *length > share {
            return share.max(STUB_BYTES);
        }
        total -= length;
    }
    usize::MAX
}

/// Images stay unless they take more than half of the room.
fn cut_unseen(message: &mut Message, max_tokens: usize, cuts: &mut Cuts) {
    let text_bytes = |message: &Message| match message {
        Message::Results(results) => results.iter().map(|result| result.content.len()).collect::<Vec<_>>(),
        Message::User(_) | Message::Assistant(_) => Vec::new(),
    };
    let beside_text = |message: &Message| {
        message_tokens(message)
            - text_bytes(message).iter().map(|bytes| bytes / BYTES_PER_TOKEN).sum::<usize>()
    };
    while message_tokens(message) > max_tokens
        && beside_text(message) > max_tokens / 2
        && leave_out_images(message, 1) > 0
    {
        cuts.images += 1;
    }
    let total = max_tokens.saturating_sub(beside_text(message)) * BYTES_PER_TOKEN;
    let share = fair_share(text_bytes(message).into_iter(), total);
    if message_tokens(message) > max_tokens
        && let Message::Results(results) = message
    {
        cuts.new_results = cut_each(results, share);
    }
}

/// Returns how many were too long.
fn cut_each(results: &mut [CallResult], max_bytes: usize) -> usize {
    results.iter_mut().map(|result| usize::from(cut(&mut result.content, max_bytes))).sum()
}
