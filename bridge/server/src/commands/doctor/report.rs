//! The doctor's findings, a line each as they come.

use std::process::ExitCode;

use anstyle::Style;

use crate::screen::{self, BAD, DIM, GOOD, WARNING};

#[derive(Default)]
pub struct Report {
    failures: usize,
    warnings: usize,
}

impl Report {
    /// Records a check that says what it found. Returns whether it passed.
    pub fn check(&mut self, subject: &str, outcome: anyhow::Result<String>) -> bool {
        self.require(subject, outcome.map(|found| ((), found))).is_some()
    }

    /// Records a check that also yields what later ones need.
    pub fn require<T>(&mut self, subject: &str, outcome: anyhow::Result<(T, String)>) -> Option<T> {
        let (needed, found) = outcome.inspect_err(|error| self.fail(subject, error)).ok()?;
        self.pass(subject, &found);
        Some(needed)
    }

    pub fn pass(&self, subject: &str, found: &str) {
        line(GOOD, "ok", subject, found);
    }

    pub fn skip(&self, subject: &str, why: &str) {
        line(DIM, "skip", subject, why);
    }

    pub fn warn(&mut self, subject: &str, warning: &str) {
        self.warnings += 1;
        line(WARNING, "warn", subject, warning);
    }

    pub fn fail(&mut self, subject: &str, error: &anyhow::Error) {
        self.failures += 1;
        line(BAD, "FAIL", subject, &format!("{error:#}"));
    }

    pub fn conclude(self) -> ExitCode {
        match (self.failures, self.warnings) {
            (0, 0) => anstream::println!("\nAll is well."),
            (0, _) => anstream::println!("\nThe bridge can run, but see the warnings."),
            (1, _) => anstream::println!("\n1 check failed."),
            (failures, _) => anstream::println!("\n{failures} checks failed."),
        }
        if self.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn line(style: Style, verdict: &str, subject: &str, text: &str) {
    anstream::println!("{style}{verdict:<4}{style:#}  {subject:<13}  {}", screen::one_line(text, usize::MAX));
}
