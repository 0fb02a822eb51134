//! A model's history, as it follows from a conversation's log. Whatever the log holds, the history is valid for
//! every provider.

use gangway_protocol::id::BootId;

use crate::conversation::ConversationKey;
use crate::dispatch::{OpenCall, Stage};
use crate::event::{Entry, EventKind, Memo};
use crate::feed::EVENTS_PER_READ;
use crate::message::{AssistantMessage, Call, CallId, CallResult, Image, Message, ToolResult, UserMessage};
use crate::model::{Ending, ModelName, Prompt};
use crate::store::{Page, Store, StoreError};
use crate::turn::StopReason;
use crate::turn::repeats::Repeats;

/// Past either limit the oldest images are left out, down to half of it. Leaving any out spoils the provider's
/// cache, so it is done seldom and in bulk.
const MAX_IMAGES: usize = 40;

/// In base64. The smallest request that providers take is 20 MB.
const MAX_IMAGE_BYTES: usize = 16_000_000;

#[derive(Default)]
pub struct History {
    pub prompt: Prompt,
    /// How far the newest turn has come.
    pub turn: Progress,
    model: Option<ModelName>,
    messages: Vec<Message>,
    /// The calls of the last reply, until all have results.
    round: Vec<Slot>,
}

#[derive(Default)]
pub struct Progress {
    pub replies: u32,
    pub cut_off_replies: u32,
    pub repeats: Repeats,
    pub was_warned: bool,
    /// Why the next reply is the last, if it is.
    pub last_reply: Option<StopReason>,
}

struct Slot {
    call: Call,
    stage: Stage,
    result: Option<CallResult>,
}

impl History {
    pub async fn load(store: &dyn Store, key: &ConversationKey) -> Result<Self, StoreError> {
        let mut history = Self::default();
        let mut page = Page { after: None, limit: EVENTS_PER_READ };
        loop {
            let entries = store.entries(key, &page).await?;
            let is_last = entries.len() < page.limit as usize;
            for (seq, entry) in entries {
                page.after = Some(seq);
                history.apply(entry);
            }
            if is_last {
                return Ok(history);
            }
        }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The calls that have no result yet, in order.
    pub fn open_calls(&self) -> Vec<OpenCall> {
        let open = self.round.iter().filter(|slot| slot.result.is_none());
        open.map(|slot| OpenCall { call: slot.call.clone(), stage: slot.stage.clone() }).collect()
    }

    pub fn has_images(&self) -> bool {
        self.images().next().is_some()
    }

    pub fn has_reasoning(&self) -> bool {
        self.messages.iter().any(|message| match message {
            Message::Assistant(reply) => reply.blocks.iter().any(|block| block.opaque.is_some()),
            Message::User(_) | Message::Results(_) => false,
        })
    }

    pub fn apply(&mut self, entry: Entry) {
        match (entry.kind, entry.memo) {
            (EventKind::TurnStarted { model }, Some(Memo::Opening { message, prompt })) => {
                self.open_turn(model, prompt, message);
            }
            (EventKind::CallStarted { call, .. }, Some(Memo::SentTo(boot))) => self.mark_sent(&call, boot),
            (EventKind::CallFinished { call, result, .. }, _) => self.answer(&call, result),
            (_, Some(Memo::Reply { message, ending })) => self.add_reply(message, ending),
            (_, Some(Memo::RepeatWarning(text))) => {
                self.turn.was_warned = true;
                self.add_user_message(UserMessage { text, images: Vec::new() });
            }
            (_, Some(Memo::LastReply { instruction, reason })) => {
                self.turn.last_reply = Some(reason);
                self.add_user_message(UserMessage { text: instruction, images: Vec::new() });
            }
            (_, Some(Memo::ForgetImages)) => self.forget_images(usize::MAX),
            (_, Some(Memo::ForgetReasoning)) => self.forget_reasoning(),
            _ => {}
        }
    }

    /// Takes a call's result. That of a direct call is no part of the history, and is passed over.
    pub fn answer(&mut self, id: &CallId, result: ToolResult) {
        if let Some(slot) = self.round.iter_mut().find(|slot| slot.call.id == *id) {
            slot.result = Some(CallResult::new(id.clone(), result));
            if self.round.iter().all(|slot| slot.result.is_some()) {
                self.close_round();
            }
        }
    }

    fn open_turn(&mut self, model: ModelName, prompt: Option<Prompt>, message: UserMessage) {
        if prompt.is_some() || self.model.as_ref() != Some(&model) {
            self.forget_reasoning();
        }
        self.model = Some(model);
        if let Some(prompt) = prompt {
            self.prompt = prompt;
        }
        self.add_user_message(message);
        self.turn = Progress::default();
    }

    fn add_user_message(&mut self, message: UserMessage) {
        self.close_round();
        self.messages.push(Message::User(message));
        self.limit_images();
    }

    fn add_reply(&mut self, message: AssistantMessage, ending: Ending) {
        let stage = if ending == Ending::Complete { Stage::New } else { Stage::CutOff };
        self.round = message
            .calls()
            .map(|call| Slot { call: call.clone(), stage: stage.clone(), result: None })
            .collect();
        self.turn.replies += 1;
        self.turn.cut_off_replies += u32::from(ending == Ending::CutOff);
        self.messages.push(Message::Assistant(message));
    }

    fn mark_sent(&mut self, id: &CallId, boot: BootId) {
        if let Some(slot) = self.round.iter_mut().find(|slot| slot.call.id == *id) {
            slot.stage = Stage::SentTo(boot);
        }
    }

    /// Adds the round's results. A call lacks one only if its turn had to be given up.
    fn close_round(&mut self) {
        if self.round.is_empty() {
            return;
        }
        let unknown = |call: &Call| {
            CallResult::new(
                call.id.clone(),
                ToolResult::error("The turn was interrupted; the outcome is unknown."),
            )
        };
        let answered = self
            .round
            .drain(..)
            .map(|Slot { call, result, .. }| (result.unwrap_or_else(|| unknown(&call)), call));
        let (results, calls): (Vec<_>, Vec<_>) = answered.unzip();
        self.turn.repeats.add_round(calls.iter().zip(&results));
        self.messages.push(Message::Results(results));
        self.limit_images();
    }

    fn images(&self) -> impl DoubleEndedIterator<Item = &Image> {
        self.messages.iter().flat_map(|message| match message {
            Message::User(message) => message.images.iter().collect(),
            Message::Results(results) => results.iter().flat_map(|result| &result.images).collect(),
            Message::Assistant(_) => Vec::new(),
        })
    }

    fn limit_images(&mut self) {
        let newest_within = |max_count, max_bytes| {
            let mut bytes = 0;
            let fits = |image: &&Image| {
                bytes += image.data.len();
                bytes <= max_bytes
            };
            self.images().rev().take(max_count).take_while(fits).count()
        };
        let count = self.images().count();
        if newest_within(MAX_IMAGES, MAX_IMAGE_BYTES) < count {
            self.forget_images(count - newest_within(MAX_IMAGES / 2, MAX_IMAGE_BYTES / 2));
        }
    }

    /// Leaves out the oldest `count` images.
    fn forget_images(&mut self, mut count: usize) {
        let mut forget = |text: &mut String, images: &mut Vec<Image>| {
            let forgotten = images.drain(..count.min(images.len())).count();
            count -= forgotten;
            if forgotten > 0 {
                text.push_str("\n[An image here is no longer shown.]");
            }
        };
        for message in &mut self.messages {
            match message {
                Message::User(message) => forget(&mut message.text, &mut message.images),
                Message::Results(results) => {
                    results.iter_mut().for_each(|result| forget(&mut result.content, &mut result.images));
                }
                Message::Assistant(_) => {}
            }
        }
        self.forget_reasoning();
    }

    /// Signed reasoning is bound to all that came before it, so it goes whenever any of that changes.
    fn forget_reasoning(&mut self) {
        for message in &mut self.messages {
            if let Message::Assistant(reply) = message {
                reply.forget_reasoning();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{Arguments, Block, Content, ImageType};

    fn entry(kind: EventKind, memo: Option<Memo>) -> Entry {
        Entry { turn: None, kind, memo }
    }

    fn opening(model: &str, prompt: Option<Prompt>) -> Entry {
        let message = UserMessage { text: "Go".to_owned(), images: Vec::new() };
        let model = model.to_owned().try_into().unwrap();
        entry(EventKind::TurnStarted { model }, Some(Memo::Opening { message, prompt }))
    }

    /// A signed reply with this many calls, then their results in reverse, each with an image.
    fn round(calls: usize) -> Vec<Entry> {
        let ids: Vec<_> = (0..calls).map(|_| CallId::random()).collect();
        let block = |id: &CallId| {
            let (provider_id, tool, arguments) = (String::new(), "tool".to_owned(), Arguments::parse(""));
            Block {
                content: Content::Call(Call { id: id.clone(), provider_id, tool, arguments }),
                opaque: Some(1.into()),
            }
        };
        let message = AssistantMessage {
            model: "a/m".to_owned().try_into().unwrap(),
            blocks: ids.iter().map(block).collect(),
        };
        let result =
            ToolResult { images: vec![Image::new(ImageType::Png, b"png")], ..ToolResult::error("result") };
        let finished =
            |call| entry(EventKind::CallFinished { call, tool: String::new(), result: result.clone() }, None);
        let reply = entry(EventKind::TextReset, Some(Memo::Reply { message, ending: Ending::Complete }));
        [reply].into_iter().chain(ids.into_iter().rev().map(finished)).collect()
    }

    fn history(entries: impl IntoIterator<Item = Entry>) -> History {
        let mut history = History::default();
        entries.into_iter().for_each(|entry| history.apply(entry));
        history
    }

    #[test]
    fn wherever_a_log_breaks_off_every_call_has_one_result_in_order() {
        let log = [vec![opening("a/m", None)], round(3), round(1)].concat();
        for length in 0..=log.len() {
            let history = history(log[..length].iter().cloned().chain([opening("a/m", None)]));
            for pair in history.messages().windows(2) {
                match pair {
                    [Message::Assistant(reply), Message::Results(results)] => {
                        assert!(
                            reply.calls().map(|call| &call.id).eq(results.iter().map(|result| &result.call))
                        );
                    }
                    [Message::Assistant(_), _] | [_, Message::Results(_)] => panic!("unpaired at {length}"),
                    _ => {}
                }
            }
        }
    }

    #[test]
    fn reasoning_lasts_until_the_model_or_the_prompt_changes() {
        let after =
            |next| history([vec![opening("a/m", None)], round(1), vec![next]].concat()).has_reasoning();
        assert!(after(opening("a/m", None)));
        assert!(!after(opening("b/m", None)));
        assert!(!after(opening("a/m", Some(Prompt::default()))));
    }

    #[test]
    fn the_oldest_images_make_room_in_bulk() {
        let with = |images| history((0..images).flat_map(|_| round(1)));
        assert_eq!(with(MAX_IMAGES).images().count(), MAX_IMAGES);
        let over = with(MAX_IMAGES + 1);
        assert_eq!(over.images().count(), MAX_IMAGES / 2);
        assert!(
            matches!(&over.messages()[1], Message::Results(first) if first[0].content.contains("no longer shown"))
        );
        assert!(matches!(over.messages().last(), Some(Message::Results(last)) if last[0].images.len() == 1));
    }
}
