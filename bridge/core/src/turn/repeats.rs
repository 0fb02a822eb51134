//! Noticing a model that goes round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::message::{Call, CallResult};

/// The longest cycle that is looked for, in rounds.
const MAX_PERIOD: usize = 4;

const CYCLES_TO_WARN: usize = 3;

const CYCLES_TO_STOP: usize = 5;

/// A fingerprint of each round of a turn. Results count too, so polling something that changes is no repeat.
#[derive(Default, Serialize, Deserialize)]
pub struct Repeats(Vec<u64>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repetition {
    None,
    Suspected,
    Stuck,
}

impl Repeats {
    pub fn add_round<'a>(&mut self, round: impl Iterator<Item = (&'a Call, &'a CallResult)>) {
        let mut hasher = DefaultHasher::new();
        for (call, result) in round {
            // Files that a call saves are named after it, which makes no result new.
            let content = result.content.replace(call.id.as_str(), "");
            (&call.tool, call.arguments.to_object(), content).hash(&mut hasher);
            result.images.iter().for_each(|image| image.data.hash(&mut hasher));
        }
        self.0.push(hasher.finish());
    }

    pub fn judge(&self) -> Repetition {
        let cycles = |period| {
            let mut newest_first = self.0.rchunks_exact(period);
            newest_first
                .next()
                .map_or(0, |last| 1 + newest_first.take_while(|earlier| *earlier == last).count())
        };
        match (1..=MAX_PERIOD).map(cycles).max().unwrap_or(0) {
            ..CYCLES_TO_WARN => Repetition::None,
            CYCLES_TO_WARN..CYCLES_TO_STOP => Repetition::Suspected,
            CYCLES_TO_STOP.. => Repetition::Stuck,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cycles_that_reach_the_newest_round_count() {
        for (rounds, expected) in [
            ("", Repetition::None),
            ("aa", Repetition::None),
            ("xaaa", Repetition::Suspected),
            ("aaaaa", Repetition::Stuck),
            ("aaaab", Repetition::None),
            ("xababab", Repetition::Suspected),
            ("abcabcabcabcabc", Repetition::Stuck),
            ("abacadaeafag", Repetition::None),
        ] {
            assert_eq!(Repeats(rounds.bytes().map(u64::from).collect()).judge(), expected, "{rounds}");
        }
    }
}
