//! Which files each conversation has read or written, for `read_before_overwrite`.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use parking_lot::Mutex;

/// For all conversations together. A file that is forgotten only has to be read again.
const MAX_FILES: usize = 10_000;

#[derive(Default)]
pub struct Seen {
    hasher: RandomState,
    oldest_first: Mutex<VecDeque<u64>>,
}

impl Seen {
    pub fn record(&self, conversation: Option<&str>, path: &Path) {
        let key = self.key(conversation, path);
        let mut keys = self.oldest_first.lock();
        keys.retain(|other| *other != key);
        if keys.len() == MAX_FILES {
            keys.pop_front();
        }
        keys.push_back(key);
    }

    pub fn contains(&self, conversation: Option<&str>, path: &Path) -> bool {
        let key = self.key(conversation, path);
        self.oldest_first.lock().contains(&key)
    }

    /// The same for every path that leads to the file.
    fn key(&self, conversation: Option<&str>, path: &Path) -> u64 {
        self.hasher.hash_one((conversation, path.canonicalize().as_deref().unwrap_or(path)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_seen_longest_ago_is_forgotten() {
        let seen = Seen::default();
        let [first, second, third] = ["/first", "/second", "/third"].map(Path::new);
        for path in [first, second, first] {
            seen.record(None, path);
        }
        seen.oldest_first.lock().resize(MAX_FILES, 0);
        seen.record(None, third);
        assert_eq!([first, second, third].map(|path| seen.contains(None, path)), [true, false, true]);
    }
}
