//! A model's history, as it follows from a conversation's checkpoint and log. Whatever they hold, the history is
//! valid for every provider.

mod checkpoint;
mod shorten;
mod size;
#[cfg(test)]
mod tests;
mod transcript;

use gangway_protocol::tools::Tool;
use gangway_protocol::tools::send_file::SentFile;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::shorten::Cuts;
use self::size::Gauge;
pub use self::size::{Room, bytes_for_one_message};
pub use self::transcript::SummaryRequest;
use crate::bounds::Limit;
use crate::dispatch::{OpenCall, Stage};
use crate::event::{Entry, EventKind, Memo};
use crate::message::{AssistantMessage, Call, CallId, CallResult, Image, Message, ToolResult, UserMessage};
use crate::model::{Ending, ModelName, Prompt, Usage};
use crate::pending::{Closing, Outcome};
use crate::plan;
use crate::tools::skill::{Skill, SkillDetails};
use crate::tools::sleep::Sleep;
use crate::tools::structured_output::StructuredOutput;
use crate::turn::StopReason;
use crate::turn::repeats::Repeats;

/// Past either limit the oldest images are left out, down to half of it. Leaving any out spoils the provider's
/// cache, so it is done seldom and in bulk.
const MAX_IMAGES: usize = 40;

/// In base64. The smallest request that providers take is 20 MB.
const MAX_IMAGE_BYTES: usize = 16_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    pub prompt: Prompt,
    /// The part of `prompt` that lists the shelf, until the list is to be made anew.
    #[serde(default)]
    pub index: Option<String>,
    /// How far the newest turn has come.
    pub turn: Progress,
    model: Option<ModelName>,
    messages: Vec<Message>,
    /// Where in `messages` the user's message of the newest turn is.
    request: usize,
    /// The newest summary, which stays if the next one fails.
    summary: String,
    gauge: Gauge,
    /// The calls of the last reply, until all have results.
    #[serde(skip)]
    round: Vec<Slot>,
    /// Roughly how many have come since the checkpoint.
    #[serde(skip)]
    unsaved_events: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub replies: u32,
    pub cut_off_replies: u32,
    /// How many requests since the last reply were refused as too large.
    pub overflows: u32,
    pub repeats: Repeats,
    pub was_warned: bool,
    /// Why the next reply is the last, if it is.
    pub last_reply: Option<StopReason>,
    pub files: Vec<SentFile>,
    pub output: Option<Value>,
    /// How often the model was told that the output is missing.
    pub reminders: u32,
    /// From the skills that it has run.
    pub limits: Vec<Limit>,
    pub model: Option<ModelName>,
}

struct Slot {
    call: Call,
    stage: Stage,
    result: Option<CallResult>,
}

impl History {
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// For another conversation to start from.
    pub fn into_messages(mut self) -> Vec<Message> {
        self.close_round();
        self.forget_reasoning();
        self.messages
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
        self.unsaved_events += 1;
        match (entry.kind, entry.memo) {
            (
                EventKind::TurnStarted { model, .. },
                Some(Memo::Opening { earlier, message, prompt, index }),
            ) => {
                self.index = index.or(self.index.take());
                self.messages.extend(earlier);
                self.open_turn(model, prompt, message);
            }
            (EventKind::CallStarted { call, .. }, Some(Memo::SentTo(boot))) => {
                self.set_stage(&call, Stage::SentTo(boot))
            }
            (EventKind::PendingClosed(closing), Some(Memo::Interjection(message))) => {
                self.settle(&closing, Some(message))
            }
            (EventKind::PendingClosed(closing), _) => self.settle(&closing, None),
            (EventKind::FileSent(file), _) => self.turn.files.push(file),
            (EventKind::CallFinished { call, tool, result }, _) => self.answer(&call, &tool, result),
            (EventKind::AssistantMessage { usage, .. }, Some(Memo::Reply { message, ending })) => {
                self.add_reply(message, ending, usage);
            }
            (_, Some(Memo::RepeatWarning(text))) => {
                self.turn.was_warned = true;
                self.add_user_message(UserMessage { text, images: Vec::new() });
            }
            (_, Some(Memo::Reminder(text))) => {
                self.turn.reminders += 1;
                self.add_user_message(UserMessage { text, images: Vec::new() });
            }
            (_, Some(Memo::LastReply { instruction, reason })) => {
                self.turn.last_reply = Some(reason);
                self.add_user_message(UserMessage { text: instruction, images: Vec::new() });
            }
            (_, Some(Memo::ForgetImages)) => self.forget_images(usize::MAX),
            (_, Some(Memo::ForgetReasoning)) => self.forget_reasoning(),
            (_, Some(Memo::Overflow(overflow))) => {
                self.turn.overflows += 1;
                self.gauge.overflow = Some(overflow);
            }
            (_, Some(Memo::TooLarge)) => self.withdraw_request(),
            _ => {}
        }
    }

    /// Takes a call's result. That of a direct call is no part of the history, and is passed over.
    pub fn answer(&mut self, id: &CallId, tool: &str, result: ToolResult) {
        self.unsaved_events += 1;
        if !result.is_error {
            self.heed(tool, &result);
        }
        if let Some(slot) = self.round.iter_mut().find(|slot| slot.call.id == *id) {
            slot.result = Some(CallResult::new(id.clone(), result));
            if self.round.iter().all(|slot| slot.result.is_some()) {
                self.close_round();
            }
        }
    }

    /// Takes note of a result that shapes the rest of its turn. These tools run in the bridge, so they can be believed.
    fn heed(&mut self, tool: &str, result: &ToolResult) {
        if tool == StructuredOutput::NAME {
            self.turn.output = result.details.get("output").cloned();
        } else if tool == Sleep::NAME {
            // To wait and look again is not to be stuck.
            self.turn.repeats = Repeats::default();
        } else if tool == Skill::NAME
            && let Ok(SkillDetails { skills, is_running: true, model }) =
                serde_json::from_value(result.details.clone().into())
        {
            let limits = skills
                .into_iter()
                .filter_map(|skill| Some(Limit::of_skill(skill.name.as_str(), skill.tools?)));
            self.turn.limits.extend(limits);
            if model.is_some() && model != self.model {
                self.forget_reasoning();
                (self.gauge.overflow, self.model, self.turn.model) = (None, model.clone(), model);
            }
        }
    }

    fn open_turn(&mut self, model: ModelName, prompt: Option<Prompt>, message: UserMessage) {
        if prompt.is_some() || self.model.as_ref() != Some(&model) {
            self.forget_reasoning();
        }
        if self.model.as_ref() != Some(&model) {
            self.gauge.overflow = None;
        }
        self.model = Some(model);
        if let Some(prompt) = prompt {
            self.prompt = prompt;
        }
        self.add_user_message(message);
        self.request = self.messages.len() - 1;
        self.turn = Progress::default();
    }

    /// Leaves only a stub of a message that no model could read, so that it does not burden later turns.
    fn withdraw_request(&mut self) {
        // Refusals that no shorter request got past say nothing of the window.
        self.gauge.overflow = None;
        if let Some(request) = self.messages.get_mut(self.request).filter(|_| self.turn.replies == 0) {
            leave_out_images(request, usize::MAX);
            if let Message::User(message) = request {
                shorten::cut(&mut message.text, shorten::STUB_BYTES);
            }
        }
    }

    fn add_user_message(&mut self, message: UserMessage) {
        self.close_round();
        self.messages.push(Message::User(message));
        self.limit_images();
    }

    fn add_reply(&mut self, message: AssistantMessage, ending: Ending, usage: Usage) {
        let stage = if ending == Ending::Complete { Stage::New } else { Stage::CutOff };
        self.round = message
            .calls()
            .map(|call| Slot { call: call.clone(), stage: stage.clone(), result: None })
            .collect();
        self.turn.replies += 1;
        self.turn.cut_off_replies += u32::from(ending == Ending::CutOff);
        self.turn.overflows = 0;
        self.gauge.accept(self.tokens());
        self.messages.push(Message::Assistant(message));
        self.gauge.calibrate(usage.total(), self.tokens());
    }

    fn set_stage(&mut self, id: &CallId, stage: Stage) {
        if let Some(slot) = self.round.iter_mut().find(|slot| slot.call.id == *id) {
            slot.stage = stage;
        }
    }

    /// Takes a person's answer for the call that waited, or else for the plan.
    fn settle(&mut self, closing: &Closing, message: Option<UserMessage>) {
        let Some(call) = &closing.call else { return self.add_user_message(plan::verdict(closing, message)) };
        if message.is_some() && closing.outcome == Outcome::Denied {
            // The rest of the round was planned before the user spoke.
            for slot in self.round.iter_mut().filter(|slot| matches!(slot.stage, Stage::New)) {
                slot.stage = Stage::Settled(
                    ToolResult::error("Not run: the user stepped in at an earlier call.").into(),
                );
            }
        }
        self.set_stage(call, Stage::after(closing, message));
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
        for message in &mut self.messages {
            count -= leave_out_images(message, count);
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

/// Leaves out a message's first `count` images and says so in it. Returns how many there were.
fn leave_out_images(message: &mut Message, count: usize) -> usize {
    let mut left_out = 0;
    let mut leave_out = |text: &mut String, images: &mut Vec<Image>| {
        let here = images.drain(..images.len().min(count - left_out)).count();
        left_out += here;
        if here > 0 {
            text.push_str("\n[An image here is no longer shown.]");
        }
    };
    match message {
        Message::User(message) => leave_out(&mut message.text, &mut message.images),
        Message::Results(results) => {
            results.iter_mut().for_each(|result| leave_out(&mut result.content, &mut result.images));
        }
        Message::Assistant(_) => {}
    }
    left_out
}
