//! What a sandbox has lost between calls, and which conversations have yet to hear of it.

use std::collections::VecDeque;

use gangway_protocol::id::BootId;

/// A conversation that is older than this many others hears of a loss only if it is the first to call after it.
const MAX_CONVERSATIONS: usize = 32;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Processes,
    Packages,
    Everything,
}

/// Why a sandbox stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    /// Not by the bridge's doing.
    #[default]
    Unknown,
    Asked,
    Idle,
    Room,
    DiskLimit,
    DiskFloor,
    Limits,
}

#[derive(Default)]
pub struct Losses {
    pub cause: Cause,
    boot: Option<BootId>,
    /// For whoever calls next.
    unannounced: Option<Loss>,
    /// The conversations that have called, the latest last.
    untold: VecDeque<(Option<String>, Option<Loss>)>,
}

impl Losses {
    pub fn add(&mut self, loss: Loss) {
        for untold in self.untold.iter_mut().map(|(_, untold)| untold).chain([&mut self.unannounced]) {
            *untold = Some(loss).max(*untold);
        }
    }

    pub fn stopped(&mut self, cause: Cause) {
        (self.cause, self.boot) = (cause, None);
    }

    /// Notices a restart that the bridge had no part in.
    pub fn linked(&mut self, boot: &BootId) {
        if self.boot.replace(boot.clone()).is_some_and(|earlier| earlier != *boot) {
            self.cause = Cause::Unknown;
            self.add(Loss::Processes);
        }
    }

    /// The note for a call of this conversation, which is given once.
    pub fn tell(&mut self, conversation: &Option<String>) -> Option<String> {
        let position = self.untold.iter().position(|(known, _)| known == conversation);
        let own = position.and_then(|position| self.untold.remove(position)?.1);
        if self.untold.len() == MAX_CONVERSATIONS {
            self.untold.pop_front();
        }
        self.untold.push_back((conversation.clone(), None));
        Some(match own.max(self.unannounced.take())? {
            Loss::Processes => format!(
                "Before this call the sandbox {}, so its processes and browser tabs are gone. Files are kept.",
                self.cause.words()
            ),
            Loss::Packages => {
                let why = match self.cause {
                    Cause::Unknown | Cause::Asked => String::new(),
                    cause => format!(", since it {}", cause.words()),
                };
                format!(
                    "Before this call the sandbox was replaced{why}. /root is kept; processes, installed packages and \
                     all other files are gone."
                )
            }
            Loss::Everything => {
                "Before this call the sandbox was wiped, so all earlier files are gone.".to_owned()
            }
        })
    }
}

impl Cause {
    /// Follows "the sandbox".
    pub fn words(self) -> &'static str {
        match self {
            Self::Unknown => "stopped or restarted",
            Self::Asked => "was stopped",
            Self::Idle => "was stopped as idle",
            Self::Room => "was stopped to make room for another",
            Self::DiskLimit => "was stopped for growing past its disk limit (the `disk_mb` setting)",
            Self::DiskFloor => "was stopped for growing on a host that is short of disk (`min_free_disk_mb`)",
            Self::Limits => "was stopped to lower its limits",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Asked => "asked",
            Self::Idle => "idle",
            Self::Room => "room",
            Self::DiskLimit => "disk_limit",
            Self::DiskFloor => "disk_floor",
            Self::Limits => "limits",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_conversation_that_knew_the_sandbox_hears_its_worst_loss_once() {
        let mut losses = Losses::default();
        let [first, second, newcomer] = ["1", "2", "3"].map(|name| Some(name.to_owned()));
        assert_eq!((losses.tell(&first), losses.tell(&second)), (None, None));
        losses.add(Loss::Packages);
        assert!(losses.tell(&first).unwrap().contains("replaced"));
        losses.add(Loss::Processes);
        assert!(losses.tell(&first).unwrap().contains("Files are kept"));
        assert!(losses.tell(&second).unwrap().contains("replaced"));
        assert_eq!([first, second, newcomer].map(|caller| losses.tell(&caller)), [None, None, None]);
    }
}
