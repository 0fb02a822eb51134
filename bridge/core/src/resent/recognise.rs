//! Finding the place in a conversation that a resent chat has come to.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Enclosure, Exchange, ExchangeRecord, Said};
use crate::agent::AgentId;
use crate::event::{EventKind, Seq};
use crate::model::ModelName;
use crate::store::Page;
use crate::{Bridge, Error};

/// How many exchanges before its own a record knows. An edit further back goes unnoticed.
const MAX_TRAIL: usize = 200;
/// How far back from a chat's end a known exchange is looked for.
const MAX_UNKNOWN_EXCHANGES: usize = 20;
/// Clients drop the start of a long chat. What is left must be too much text to agree with another by chance.
const MIN_BYTES_OF_A_TAIL: usize = 200;

/// Stands for a text, whatever a client does to its white space.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark(pub String);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Marks(Mark, Mark);

/// `known` counts the chat's exchanges up to and including that of `record`.
pub(super) enum Place {
    /// Its conversation has gone no further, and any later exchanges have no answers.
    End {
        record: ExchangeRecord,
        known: usize,
    },
    /// The history up to the event `end` is the chat's.
    Branch {
        record: ExchangeRecord,
        known: usize,
        end: Seq,
        is_edited: bool,
    },
    Unknown,
}

/// How a record's exchange compares with the one that was resent, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    /// Some clients wrap the newest message in search results, and later resend it bare.
    OtherMessage,
    /// The client stopped listening, or the turn failed.
    NoAnswer,
    OtherAnswer,
}

impl Mark {
    pub fn of_answer(text: &str) -> Self {
        Self::of(text, &[])
    }

    pub(super) fn of_said(said: &Said) -> Self {
        Self::of(&said.text, &said.enclosures)
    }

    fn of(text: &str, enclosures: &[Enclosure]) -> Self {
        let words = text.split_whitespace().map(str::as_bytes);
        let hash = words.chain(enclosures.iter().map(Enclosure::as_bytes));
        Self(hex::encode(
            &hash.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update(" ")).finalize()[..8],
        ))
    }
}

impl Marks {
    pub fn of(exchange: &Exchange) -> Self {
        Self(Mark::of_said(&exchange.asked), Mark::of_answer(&exchange.answer))
    }
}

/// The part of a trail that a record keeps.
pub(super) fn newest(trail: &[Marks]) -> &[Marks] {
    &trail[trail.len().saturating_sub(MAX_TRAIL)..]
}

impl Bridge {
    pub(super) async fn place_of(
        &self,
        agent: &AgentId,
        model: &ModelName,
        earlier: &[Exchange],
        trail: &[Marks],
    ) -> Result<Place, Error> {
        for known in (1..=earlier.len()).rev().take(MAX_UNKNOWN_EXCHANGES) {
            let Some((likeness, record)) =
                self.record_of(agent, model, &earlier[..known], &trail[..known]).await?
            else {
                continue;
            };
            // A turn that waits can only be answered where it is.
            let is_edited = likeness == Likeness::OtherAnswer && record.awaits.is_none();
            let has_more_answers = earlier[known..].iter().any(|exchange| !exchange.answer.trim().is_empty());
            return Ok(match self.store.start_of_next_exchange(&record).await? {
                None if !is_edited && !has_more_answers => Place::End { record, known },
                next => Place::Branch { record, known, end: next.unwrap_or(Seq::MAX), is_edited },
            });
        }
        Ok(Place::Unknown)
    }

    /// The exchange that an earlier try of this very request began.
    pub(super) async fn unanswered_exchange(
        &self,
        agent: &AgentId,
        trail: &[Marks],
        asked: &Mark,
    ) -> Result<Option<ExchangeRecord>, Error> {
        let mut records = self.store.exchanges_like(agent, asked, asked).await?.into_iter();
        let newest = records.find(|record| record.asked == *asked && record.trail == newest(trail));
        Ok(newest.filter(|record| record.answered.is_none()))
    }

    /// The record of the last of these exchanges.
    async fn record_of(
        &self,
        agent: &AgentId,
        model: &ModelName,
        exchanges: &[Exchange],
        trail: &[Marks],
    ) -> Result<Option<(Likeness, ExchangeRecord)>, Error> {
        let (Some(last), Some(Marks(asked, answered))) = (exchanges.last(), trail.last()) else {
            return Ok(None);
        };
        let mut alike = Vec::new();
        for record in self.store.exchanges_like(agent, asked, answered).await? {
            let Some(likeness) = compare(&record, exchanges, trail) else { continue };
            // Models that a client compares can ask for an approval in the same words, and each needs its own answer.
            let has_its_answer =
                record.awaits.is_some() && self.store.start_of_next_exchange(&record).await?.is_some();
            alike.push(((likeness, record.model != *model, has_its_answer), record));
        }
        alike.sort_by_key(|(rank, _)| *rank);
        for ((likeness, ..), record) in alike {
            if likeness != Likeness::OtherMessage || self.wraps(&record, &last.asked.text).await? {
                return Ok(Some((likeness, record)));
            }
        }
        Ok(None)
    }

    async fn wraps(&self, record: &ExchangeRecord, bare: &str) -> Result<bool, Error> {
        let first =
            self.store.events(&record.key, &Page { after: Some(record.seq - 1), limit: 1 }).await?.pop();
        let kind = first.map(|event| event.kind);
        Ok(matches!(kind, Some(EventKind::UserMessage { text, .. }) if text.contains(bare.trim())))
    }
}

fn compare(record: &ExchangeRecord, exchanges: &[Exchange], trail: &[Marks]) -> Option<Likeness> {
    let (Marks(asked, answered), before) = trail.split_last()?;
    let is_silent = exchanges.last()?.answer.trim().is_empty();
    let likeness = match (record.asked == *asked, &record.answered) {
        (true, Some(given)) if given == answered => Likeness::Same,
        (false, Some(given)) if given == answered => Likeness::OtherMessage,
        (false, _) => return None,
        (true, Some(_)) if !is_silent => Likeness::OtherAnswer,
        (true, _) => Likeness::NoAnswer,
    };
    if record.trail == newest(before) {
        return Some(likeness);
    }
    // The cut can fall between a message and its answer.
    let whole = before.get(usize::from(exchanges.first()?.asked.is_blank())..).unwrap_or_default();
    let bytes: usize =
        exchanges.iter().map(|exchange| exchange.asked.text.len() + exchange.answer.len()).sum();
    let is_tail = record.trail.ends_with(whole) && bytes >= MIN_BYTES_OF_A_TAIL;
    (is_tail && likeness <= Likeness::OtherMessage).then_some(likeness)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::ConversationKey;
    use crate::resent::ExchangeId;
    use crate::turn::TurnId;

    fn exchanges(chat: &[(&str, &str)]) -> (Vec<Exchange>, Vec<Marks>) {
        let exchange = |(asked, answer): &(&str, &str)| Exchange {
            asked: Said { text: (*asked).to_owned(), enclosures: Vec::new() },
            answer: (*answer).to_owned(),
        };
        let exchanges: Vec<_> = chat.iter().map(exchange).collect();
        let marks = exchanges.iter().map(Marks::of).collect();
        (exchanges, marks)
    }

    #[test]
    fn a_resent_chat_is_told_from_an_edited_one_and_from_another() {
        let long = &"A long answer. ".repeat(20);
        let (_, mut trail) = exchanges(&[("one", "1"), ("two", long), ("three", "Done.")]);
        let Marks(asked, answered) = trail.pop().unwrap();
        let record = ExchangeRecord {
            id: ExchangeId::random(),
            key: ConversationKey { agent: "a".parse().unwrap(), conversation: "c".parse().unwrap() },
            turn: TurnId::random(),
            model: "a/b".to_owned().try_into().unwrap(),
            seq: 1,
            reported: Default::default(),
            trail,
            asked,
            answered: Some(answered),
            awaits: None,
        };
        for (chat, expected) in [
            (&[("one", "1"), ("two", long), (" three\r\n", "\nDone.")][..], Some(Likeness::Same)),
            (&[("one", "1"), ("two", long), ("three", "Edited.")], Some(Likeness::OtherAnswer)),
            (&[("one", "1"), ("two", long), ("three", "")], Some(Likeness::NoAnswer)),
            (&[("one", "1"), ("two", long), ("3", "Done.")], Some(Likeness::OtherMessage)),
            (&[("two", long), ("three", "Done.")], Some(Likeness::Same)),
            (&[("", long), ("three", "Done.")], Some(Likeness::Same)),
            (&[("two", long), ("three", "Edited.")], None),
            (&[("edited", "1"), ("two", long), ("three", "Done.")], None),
            (&[("one", "1"), ("three", "Done.")], None),
            (&[("three", "Done.")], None),
        ] {
            let (exchanges, trail) = exchanges(chat);
            assert_eq!(compare(&record, &exchanges, &trail), expected, "{chat:?}");
        }
    }
}
