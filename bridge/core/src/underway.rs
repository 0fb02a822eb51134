//! The live events that no stored one has taken the place of yet, for a follower that joins in mid-turn.

use gangway_protocol::text;

use crate::event::{Event, EventKind, Seq};
use crate::message::CallId;
use crate::turn::TurnId;

/// Of one reply's text, or its reasoning. A longer one is shown once it is stored.
const MAX_REPLY_BYTES: usize = 256_000;
/// Of each stream of a call: a few screens.
const MAX_OUTPUT_BYTES: usize = 16_000;

#[derive(Clone, Default)]
pub struct Underway {
    /// The newest stored event that has been allowed for.
    as_of: Seq,
    /// One for each text, which its pieces are added to.
    events: Vec<Event>,
}

/// What a stored event is the end of.
pub enum Ended {
    Reply,
    Call(CallId),
    Turn(TurnId),
}

impl Ended {
    pub fn by(kind: &EventKind) -> Option<Self> {
        match kind {
            EventKind::AssistantMessage { .. } => Some(Self::Reply),
            EventKind::CallFinished { call, .. } => Some(Self::Call(call.clone())),
            EventKind::TurnFinished(turn) => Some(Self::Turn(turn.id.clone())),
            _ => None,
        }
    }
}

impl Underway {
    pub fn add(&mut self, event: &Event) {
        if event.kind == EventKind::TextReset {
            return self.events.retain(|kept| !is_reply(kept));
        }
        if !self.events.iter_mut().any(|kept| extend(&mut kept.kind, &event.kind)) {
            self.events.push(event.clone());
        }
    }

    /// Forgets what the stored events up to `newest` tell in full.
    pub fn settle(&mut self, ended: impl IntoIterator<Item = Ended>, newest: Seq) {
        for ended in ended {
            self.events.retain(|kept| match &ended {
                Ended::Reply => !is_reply(kept),
                Ended::Call(id) => !matches!(&kept.kind, EventKind::CallOutput { call, .. } if call == id),
                Ended::Turn(id) => kept.turn.as_ref() != Some(id),
            });
        }
        self.as_of = self.as_of.max(newest);
    }

    /// For a copy, which the log may have overtaken since it was made.
    pub fn allow_for(&mut self, stored: &Event) {
        if let Some(seq) = stored.seq.filter(|seq| *seq > self.as_of) {
            self.settle(Ended::by(&stored.kind), seq);
        }
    }

    pub fn take(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }
}

fn is_reply(event: &Event) -> bool {
    matches!(event.kind, EventKind::TextDelta { .. } | EventKind::ReasoningDelta { .. })
}

/// Returns whether the piece belongs to this text.
fn extend(kept: &mut EventKind, piece: &EventKind) -> bool {
    use EventKind::{CallOutput, ReasoningDelta, TextDelta};
    match (kept, piece) {
        (TextDelta { text }, TextDelta { text: more })
        | (ReasoningDelta { text }, ReasoningDelta { text: more }) => {
            text.push_str(text::head(more, MAX_REPLY_BYTES.saturating_sub(text.len())));
        }
        (CallOutput { call, stream, text, .. }, CallOutput { call: of, stream: on, text: more, .. })
            if call == of && stream == on =>
        {
            text.push_str(more);
            text.drain(..text.len() - text::tail(text, MAX_OUTPUT_BYTES).len());
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use gangway_protocol::frames::OutputStream;

    use super::*;
    use crate::event::now;

    fn event(seq: Option<Seq>, kind: EventKind) -> Event {
        Event { seq, kind, turn: None, at: now() }
    }

    #[test]
    fn pieces_are_joined_and_bounded_until_their_stored_event_comes() {
        let (mut underway, call, tool) = (Underway::default(), CallId::random(), String::new);
        let delta = |text: &str| EventKind::TextDelta { text: text.to_owned() };
        let output = |text| EventKind::CallOutput {
            call: call.clone(),
            tool: tool(),
            stream: OutputStream::Stdout,
            text,
        };
        let reply =
            EventKind::AssistantMessage { text: tool(), calls: Vec::new(), usage: Default::default() };
        let left =
            |underway: &Underway| underway.clone().take().into_iter().map(|it| it.kind).collect::<Vec<_>>();

        underway.settle([Ended::Reply], 5);
        let flood = "語".repeat(MAX_OUTPUT_BYTES);
        for kind in
            [delta("void"), EventKind::TextReset, delta("a"), output(flood), delta("b"), output("!".into())]
        {
            underway.add(&event(None, kind));
        }
        let tail = output("語".repeat(MAX_OUTPUT_BYTES / 3) + "!");
        underway.allow_for(&event(Some(5), reply.clone()));
        assert_eq!(left(&underway), [delta("ab"), tail.clone()]);
        underway.allow_for(&event(Some(6), reply));
        assert_eq!(left(&underway), [tail]);
        underway.settle([Ended::Call(call)], 7);
        assert_eq!(left(&underway), []);
    }
}
