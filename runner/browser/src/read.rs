//! Reading a page, through all its frames.

use std::collections::HashSet;

use gangway_protocol::text;
use gangway_protocol::tools::web_browse::Link;
use serde::Deserialize;
use serde_json::json;

use crate::error::Result;
use crate::frames::{Argument, Frame, unless_detached};
use crate::selector::Selector;
use crate::tab::Tab;

/// Stands on both sides of a frame's number in its parent's text, as in `scripts/markdown.js`.
pub const FRAME_MARK: char = '\x05';

/// For all frames together. The script has its own limit for each.
pub const MAX_TEXT_BYTES: usize = 8_000_000;

const MAX_LINKS: usize = 2_000;

const MAX_MATCHES: usize = 5_000;

/// Links and matches also travel as fields, of which a result may hold only so much, even with JSON's escapes.
const MAX_LIST_BYTES: usize = 250_000;

/// What can be seen on a page.
#[derive(Default, Deserialize)]
pub struct Reading {
    /// As Markdown.
    pub text: String,
    pub links: Vec<Link>,
    /// Whether the page has more text than this.
    pub is_cut: bool,
    /// Whether the page has more links than these.
    #[serde(skip)]
    pub has_more_links: bool,
}

#[derive(Default, Deserialize)]
pub struct Matches {
    /// How many elements match, whether or not they have the attribute.
    pub elements: usize,
    pub values: Vec<String>,
    /// Whether there is more than `values` holds.
    pub is_cut: bool,
}

impl Tab {
    pub async fn read(&self) -> Result<Reading> {
        let mut reading = Reading::default();
        if self.shows_failure()? {
            return Ok(reading);
        }
        let frames = self.frames().await?;
        reading.append(&frames[0], &frames).await?;

        let (mut seen, mut bytes) = (HashSet::new(), 0);
        reading.links.retain(|link| seen.insert(link.url.clone()));
        reading.links.retain(|link| {
            bytes += link.text.len() + link.url.len();
            bytes <= MAX_LIST_BYTES
        });
        reading.links.truncate(MAX_LINKS);
        reading.has_more_links = reading.links.len() < seen.len();
        Ok(reading)
    }

    /// The text, or an attribute, of each element that matches.
    pub async fn matches(&self, selector: &Selector, attribute: Option<&str>) -> Result<Matches> {
        let arguments = [json!(selector), json!(attribute), json!(MAX_MATCHES)].map(Argument::Json);
        let (mut all, mut room) = (Matches::default(), MAX_LIST_BYTES);
        for frame in self.frames().await? {
            let found =
                frame.run::<Matches>("readMatches", &arguments).await.map_err(|error| selector.blame(error));
            let found =
                if frame.owner.is_some() { unless_detached(found)?.unwrap_or_default() } else { found? };
            all.elements += found.elements;
            all.is_cut |= found.is_cut;
            for value in found.values {
                if room == 0 || all.values.len() == MAX_MATCHES {
                    all.is_cut = true;
                    break;
                }
                all.is_cut |= value.len() > room;
                all.values.push(text::preview(&value, room));
                room = room.saturating_sub(value.len());
            }
        }
        Ok(all)
    }
}

impl Reading {
    /// Adds a frame's text, with that of its own frames in their places.
    async fn append(&mut self, frame: &Frame, frames: &[Frame]) -> Result<()> {
        if self.text.len() > MAX_TEXT_BYTES {
            self.is_cut = true;
            return Ok(());
        }
        let (children, owners) = frame.children(frames);
        let mut arguments = vec![Argument::Json(json!(MAX_LINKS + 1))];
        arguments.extend(owners);
        let own: Self = frame.run("readMarkdown", &arguments).await?;
        self.links.extend(own.links);
        self.is_cut |= own.is_cut;

        let mut pieces = own.text.split(FRAME_MARK);
        while let Some(text) = pieces.next() {
            self.text += text;
            if let Some(child) = pieces.next().and_then(|number| children.get(number.parse::<usize>().ok()?))
                && unless_detached(Box::pin(self.append(child, frames)).await)?.is_none()
            {
                self.text += "[frame that could not be read]";
            }
        }
        Ok(())
    }
}
