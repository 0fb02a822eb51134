//! What the people on a fake platform see, and the faults that a test has planned.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Person, Spot};
use crate::PATIENCE;

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    posts: Vec<Posted>,
    typing: Vec<Spot>,
    whispers: Vec<(Person, String)>,
    faults: Vec<(String, Fault)>,
    limited_until: Vec<(Spot, Instant)>,
    violations: Vec<String>,
    connections: usize,
}

/// A message of the bot's.
#[derive(Clone, Debug)]
pub struct Posted {
    pub id: String,
    pub spot: Spot,
    /// As it was sent.
    pub markup: String,
    /// As a person reads it, without escapes or invisible characters. Marks of style may remain.
    pub text: String,
    /// Labels, with the data behind them.
    pub buttons: Vec<(String, String)>,
    pub file: Option<(String, Vec<u8>)>,
    pub edits: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Take the message, and drop the connection instead of answering.
    TakeAndDrop,
    /// Take the message, and never answer.
    TakeAndHang,
    /// Answer 429 with this wait.
    RateLimit(Duration),
}

impl Board {
    /// Plans a fault for the next new message that contains this.
    pub fn plan(&self, part: &str, fault: Fault) {
        self.0.lock().faults.push((part.to_owned(), fault));
    }

    /// For a fake, at each new message: the fault to act out. It also notes a send that ignores a rate limit.
    pub fn fault_for(&self, spot: &Spot, text: &str) -> Option<Fault> {
        self.check_limit(spot);
        let mut state = self.0.lock();
        let index = state.faults.iter().position(|(part, _)| text.contains(part))?;
        let (_, fault) = state.faults.remove(index);
        if let Fault::RateLimit(wait) = fault {
            state.limited_until.push((spot.clone(), Instant::now() + wait));
        }
        Some(fault)
    }

    pub fn post(&self, posted: Posted) {
        self.0.lock().posts.push(posted);
    }

    /// Takes the new text and buttons. Returns false if there is no such message.
    pub fn edit(&self, new: Posted) -> bool {
        self.check_limit(&new.spot);
        let mut state = self.0.lock();
        let old = state.posts.iter_mut().find(|old| old.id == new.id);
        old.map(|old| *old = Posted { edits: old.edits + 1, spot: old.spot.clone(), ..new }).is_some()
    }

    pub fn typing(&self, spot: Spot) {
        self.0.lock().typing.push(spot);
    }

    /// Something that only this person sees.
    pub fn whisper(&self, person: Person, text: &str) {
        self.0.lock().whispers.push((person, text.to_owned()));
    }

    /// A request that the real platform would refuse, that breaks its rules, or that would ping someone.
    pub fn violation(&self, what: impl ToString) {
        self.0.lock().violations.push(what.to_string());
    }

    /// The bot has begun to listen, anew or again.
    pub fn connected(&self) {
        self.0.lock().connections += 1;
    }

    pub fn connections(&self) -> usize {
        self.0.lock().connections
    }

    pub fn posts(&self) -> Vec<Posted> {
        self.0.lock().posts.clone()
    }

    pub fn count(&self, part: &str) -> usize {
        self.posts().iter().filter(|post| post.text.contains(part)).count()
    }

    pub fn has_typed(&self, spot: &Spot) -> bool {
        self.0.lock().typing.contains(spot)
    }

    pub fn has_whispered(&self, person: Person, part: &str) -> bool {
        self.0.lock().whispers.iter().any(|(to, text)| *to == person && text.contains(part))
    }

    /// Waits for a message that contains this.
    pub async fn shows(&self, part: &str) -> Posted {
        self.shows_one(part, |post| post.text.contains(part)).await
    }

    pub async fn shows_one(&self, what: &str, is_wanted: impl Fn(&Posted) -> bool) -> Posted {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.assert_no_violations();
            let posts = self.posts();
            if let Some(post) = posts.iter().find(|post| is_wanted(post)) {
                return post.clone();
            }
            let texts: Vec<_> = posts.iter().map(|post| (&post.spot, &post.text)).collect();
            assert!(Instant::now() < deadline, "{what:?} never showed among {texts:#?}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub fn assert_no_violations(&self) {
        assert_eq!(self.0.lock().violations, [""; 0]);
    }

    fn check_limit(&self, spot: &Spot) {
        if self
            .0
            .lock()
            .limited_until
            .iter()
            .any(|(limited, until)| limited == spot && Instant::now() < *until)
        {
            self.violation("a request came before its rate limit was over");
        }
    }
}
