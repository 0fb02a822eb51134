//! CSS selectors, checked before anything is done with them.

use gangway_protocol::text;

use crate::error::{Error, Result};

/// The parser recurses into brackets, and no selector that is meant to match something comes near this.
const MAX_BRACKETS: usize = 64;

const MAX_QUOTED_BYTES: usize = 200;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Selector(String);

impl Selector {
    /// Catches most mistakes without a browser, so that a slip in the last step stops a call before its first.
    pub fn parse(given: &str) -> Result<Self> {
        let selector = Self(given.trim().to_owned());
        if given.matches(['(', '[', '{']).count() > MAX_BRACKETS {
            return Err(selector.rejected());
        }
        // Chromium knows many more pseudo-classes than this parser, so it has the last word on those.
        if given.contains(':') || scraper::Selector::parse(given).is_ok() {
            Ok(selector)
        } else {
            Err(selector.rejected())
        }
    }

    /// Recognises Chromium's own verdict in a script's failure.
    pub(crate) fn blame(&self, error: Error) -> Error {
        match error {
            Error::Refused(reason) if reason.starts_with("SyntaxError") => self.rejected(),
            other => other,
        }
    }

    fn rejected(&self) -> Error {
        Error::BadSelector(self.to_string())
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&text::preview(&self.0, MAX_QUOTED_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_browser_would_take_is_refused() {
        for good in ["a[href$='.pdf' i], #x > .y", "input:checked", "li:has(> a):nth-child(2)", "#\\31 23"] {
            assert!(Selector::parse(good).is_ok(), "{good}");
        }
        for bad in ["", "div[[", "//a[@href]", "text=Send", "a >", &":is(".repeat(10_000)] {
            assert!(Selector::parse(bad).is_err(), "{bad}");
        }
    }
}
