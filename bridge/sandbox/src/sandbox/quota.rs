//! One sandbox's disk limit: what was measured, and what it may still do when it is over.

use std::time::{Duration, Instant};

use gangway_core::sandbox::Home;
use gangway_core::settings::Settings;
use gangway_protocol::frames::Call;

use crate::config::MEBIBYTE;

/// Growth that counts as none, such as a log line or a browser saving its profile.
const SLACK_BYTES: u64 = MEBIBYTE;

/// How often it may be stopped for growing while over the limit before it is no longer started.
const MAX_STRIKES: u32 = 3;

/// Checks in a row that run out of time before it counts as over its limit. The first may be the fault of the others
/// that were measured with it.
const MAX_MISSES: u32 = 2;

const HARMLESS_TOOLS: [&str; 3] = ["file_list", "file_read", "process"];

/// Enough to find what is large, end what writes, and delete.
const CLEANING_COMMANDS: [&str; 20] = [
    "rm", "rmdir", "du", "df", "ls", "find", "cd", "pwd", "cat", "head", "tail", "sort", "grep", "wc",
    "stat", "echo", "true", "ps", "kill", "pkill",
];

pub struct Quota {
    limit: u64,
    measured: Option<(Instant, u64)>,
    /// The least that it has held since it went over the limit.
    low_mark: Option<u64>,
    strikes: u32,
    /// Checks in a row that ran out of time.
    misses: u32,
    /// Whether it may have written since it was measured.
    pub is_stale: bool,
}

pub struct Growth {
    pub bytes_per_second: f64,
    /// It was known to be over its limit, and grew all the same.
    pub is_defiant: bool,
}

impl Quota {
    pub fn new(settings: &Settings) -> Self {
        let limit = limit_of(settings);
        Self { limit, measured: None, low_mark: None, strikes: 0, misses: 0, is_stale: false }
    }

    pub fn reconfigure(&mut self, settings: &Settings) {
        if std::mem::replace(&mut self.limit, limit_of(settings)) < self.limit {
            self.misses = 0;
        }
    }

    /// An agent can reset its own sandbox, so what keeps its files must keep its strikes.
    pub fn reset(&mut self, home: Home) {
        if home == Home::Wipe {
            (self.measured, self.low_mark, self.strikes, self.misses) = (None, None, 0, 0);
        }
        self.is_stale = true;
    }

    pub fn used(&self) -> Option<u64> {
        self.measured.map(|(_, bytes)| bytes)
    }

    pub fn is_over(&self) -> bool {
        self.misses >= MAX_MISSES || self.used().is_some_and(|bytes| bytes > self.limit)
    }

    pub fn is_slow_to_measure(&self) -> bool {
        self.misses > 0
    }

    pub fn is_older_than(&self, age: Duration) -> bool {
        self.measured.is_none_or(|(at, _)| at.elapsed() >= age)
    }

    pub fn record(&mut self, now: Instant, bytes: u64) -> Growth {
        self.misses = 0;
        let earlier = self.measured.replace((now, bytes));
        let grown = earlier.filter(|(_, before)| bytes > before + SLACK_BYTES);
        self.is_stale |= grown.is_some() || earlier.is_none();
        let is_defiant = self.is_over() && self.low_mark.is_some_and(|low| bytes > low + SLACK_BYTES);
        // After a strike the mark is set afresh, since it writes on until the stop reaches it.
        self.low_mark = (self.is_over() && !is_defiant).then(|| self.low_mark.unwrap_or(bytes).min(bytes));
        self.strikes = if self.is_over() { self.strikes + u32::from(is_defiant) } else { 0 };
        let rate = |(then, before): (Instant, u64)| (bytes - before) as f64 / (now - then).as_secs_f64();
        Growth { bytes_per_second: grown.map_or(0.0, rate), is_defiant }
    }

    /// Takes a check that ran out of time. Files that cannot be counted could hide any growth, so they count as that.
    pub fn miss(&mut self, is_running: bool) -> Growth {
        let is_defiant = is_running && self.misses >= MAX_MISSES;
        self.misses += 1;
        self.strikes += u32::from(is_defiant);
        self.is_stale |= self.misses < MAX_MISSES;
        Growth { bytes_per_second: 0.0, is_defiant }
    }

    /// Says that it is over its limit, if it is.
    pub fn excess(&self) -> Option<String> {
        if self.misses >= MAX_MISSES {
            let words =
                "the sandbox holds too many files to measure against its disk limit (the `disk_mb` setting)";
            return Some(words.to_owned());
        }
        let used = self.used().filter(|_| self.is_over())?;
        Some(format!(
            "the sandbox holds {} MB, over its disk limit of {} MB (the `disk_mb` setting)",
            used.div_ceil(MEBIBYTE),
            self.limit / MEBIBYTE
        ))
    }

    /// Why it may not be started, if it may not.
    pub fn bar(&self) -> Option<String> {
        let excess = self.excess().filter(|_| self.strikes >= MAX_STRIKES)?;
        Some(format!("{excess}, and kept growing: have it reset with `wipe`, or the limit raised"))
    }

    /// A note for a call that may run, or the reason why it may not. This steers a model and stops no attacker, who
    /// can replace `rm`: the strikes do that.
    pub fn admit(&self, call: &Call) -> Result<Option<String>, String> {
        let Some(excess) = self.excess() else { return Ok(None) };
        let command = call.arguments["command"].as_str().filter(|_| call.tool == "terminal");
        if HARMLESS_TOOLS.contains(&call.tool.as_str()) || command.is_some_and(only_cleans) {
            return Ok(Some(format!("When last measured, {excess}. It is measured again in a few seconds.")));
        }
        Err(format!(
            "Not run: {excess}. Delete files first. Until a few seconds after that, only {} run, and `terminal` \
             with these commands and no redirection or substitution: {}.",
            HARMLESS_TOOLS.join(", "),
            CLEANING_COMMANDS.join(", ")
        ))
    }
}

fn limit_of(settings: &Settings) -> u64 {
    u64::from(settings.disk_mb.get()) * MEBIBYTE
}

fn only_cleans(script: &str) -> bool {
    let script = script.replace("2>&1", "").replace("2>/dev/null", "").replace(">/dev/null", "");
    let mut programs =
        script.split([';', '&', '|', '\n']).filter_map(|command| command.split_whitespace().next());
    !["`", "$(", "<(", ">", "-exec"].iter().any(|escape| script.contains(escape))
        && programs.all(|program| CLEANING_COMMANDS.contains(&program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_that_look_and_delete_count_as_cleaning() {
        for script in ["rm -rf a 'b c' && echo done", "du -sh /* 2>/dev/null | sort -h", "cd x\nfind -delete"]
        {
            assert!(only_cleans(script), "{script}");
        }
        for script in ["cp a b", "rm a; dd of=b", "cat a >b", "echo $(cp a b)", "find -exec cp {} b +"] {
            assert!(!only_cleans(script), "{script}");
        }
    }

    #[test]
    fn growing_while_over_the_limit_is_a_strike_however_slowly_and_the_third_bars_it() {
        let mut quota = Quota { limit: 10 * MEBIBYTE, ..Quota::new(&Settings::default()) };
        let mut strikes_in = |sizes: &[u64]| {
            let strikes =
                sizes.iter().filter(|size| quota.record(Instant::now(), *size * MEBIBYTE).is_defiant);
            (strikes.count(), quota.bar().is_some())
        };
        assert_eq!(strikes_in(&[1, 9, 50, 50, 20]), (0, false));
        assert_eq!(strikes_in(&[21, 22, 30, 30]), (1, false));
        assert_eq!(strikes_in(&[40, 40, 50]), (2, true));
        assert_eq!(strikes_in(&[5, 50]), (0, false));
    }

    #[test]
    fn files_that_cannot_be_counted_bar_it_and_only_a_reset_that_wipes_them_lifts_that() {
        let mut quota = Quota::new(&Settings::default());
        let mut after_miss = |is_running| (quota.miss(is_running).is_defiant, quota.is_over());
        assert_eq!([true, true, false].map(&mut after_miss), [(false, false), (false, true), (false, true)]);
        assert_eq!([true; 3].map(after_miss), [(true, true); 3]);
        quota.reset(Home::Keep);
        quota.reconfigure(&Settings::default());
        assert!(quota.bar().unwrap().contains("too many files"));
        quota.reset(Home::Wipe);
        assert_eq!((quota.bar(), quota.excess()), (None, None));
    }
}
