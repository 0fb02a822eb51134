//! What the browser tools have in common: their turn on the tab, and how they describe a page.

use std::ops::{Deref, DerefMut};

use gangway_browser::{Address, Error, Matches, Opened, Patience, Reading, Selector, Tab, Turn};
use gangway_protocol::programs::Program;
use gangway_protocol::text;
use gangway_protocol::tools::web_page::{self, Visit};

use super::Failure;
use crate::context::Context;

const MAX_DETAILS_TEXT_BYTES: usize = 50_000;

/// The conversation's tab. However the call ends, what happened in the tab is noted in its result.
pub struct CallTab<'a> {
    turn: Turn<'a>,
    context: &'a Context,
}

/// Part of a result's content.
#[derive(Default)]
pub struct Passage {
    pub text: String,
    pub is_cut: bool,
}

impl<'a> CallTab<'a> {
    pub async fn take(context: &'a Context) -> Result<Self, Failure> {
        context.watch_egress();
        let program = context.programs().get(&Program::Chromium).map(String::as_str);
        Ok(Self { turn: context.machine.browser.turn(context.conversation(), program).await?, context })
    }

    /// Opens an address that must be a page, and waits for it.
    pub async fn open_page(&mut self, address: &Address, patience: Patience) -> Result<(), Failure> {
        match self.open(address).await? {
            Opened::Page => Ok(self.settle(patience).await?),
            Opened::Download => Err(Failure("That URL is a download rather than a page.".to_owned())),
        }
    }

    /// Ends the turn.
    pub async fn finish(self) -> Result<Visit, Failure> {
        let (visit, ()) = tokio::join!(self.visit(), self.save_cookies());
        Ok(visit?)
    }
}

pub fn address(url: &str, context: &Context) -> Result<Address, Failure> {
    Ok(Address::parse(url, |path| context.resolve(path))?)
}

/// Models often send an empty string for what they mean to leave out.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

pub fn optional_selector(text: &Option<String>) -> Result<Option<Selector>, Error> {
    given(text).map(Selector::parse).transpose()
}

pub fn heading(visit: &Visit) -> String {
    web_page::heading(&visit.url, visit.status, &visit.title)
}

impl Passage {
    pub fn of_page(reading: &Reading) -> Self {
        let text = match reading.text.trim() {
            "" => "The page shows no text.".to_owned(),
            text if reading.is_cut => {
                format!(
                    "{text}\n{}",
                    text::cut_notice("the page goes on; `web_scrape` can read a part of it")
                )
            }
            text => text.to_owned(),
        };
        Self { text, is_cut: reading.is_cut }
    }

    pub fn of_matches(matches: &Matches, selector: &Selector, attribute: Option<&str>) -> Self {
        let Matches { elements, values, is_cut } = matches;
        let count =
            format!("{elements} {} for `{selector}`", if *elements == 1 { "match" } else { "matches" });
        let mut text = match attribute {
            _ if *elements == 0 => format!("No match for `{selector}`."),
            Some(name) if values.is_empty() => format!("{count}, but none has the attribute `{name}`."),
            Some(name) if values.len() < *elements && !is_cut => {
                format!("{count}, {} with the attribute `{name}`:", values.len())
            }
            _ => format!("{count}:"),
        };
        let has_long_values = values.iter().any(|value| value.contains('\n'));
        for (number, value) in (1..).zip(values) {
            text += &if has_long_values {
                format!("\n\n{number}.\n{value}")
            } else {
                format!("\n{number}. {value}")
            };
        }
        if *is_cut {
            text += &format!("\n{}", text::cut_notice("there is more; use a narrower selector"));
        }
        Self { text, is_cut: *is_cut }
    }

    pub fn for_details(&self) -> String {
        text::preview(&self.text, MAX_DETAILS_TEXT_BYTES)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error.to_string())
    }
}

impl Deref for CallTab<'_> {
    type Target = Tab;

    fn deref(&self) -> &Tab {
        &self.turn
    }
}

impl DerefMut for CallTab<'_> {
    fn deref_mut(&mut self) -> &mut Tab {
        &mut self.turn
    }
}

impl Drop for CallTab<'_> {
    fn drop(&mut self) {
        for note in self.take_notes() {
            self.context.note(note);
        }
    }
}
