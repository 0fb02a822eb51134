//! A page's outline, and the refs by which it names controls.
//!
//! A number is never given out twice to one conversation, whatever page, tab or run of the sandbox it is in. So an
//! old ref finds its own element or nothing.

use std::fs;
use std::path::PathBuf;

use gangway_protocol::text;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::chromium;
use crate::error::{Error, Result};
use crate::frames::{Argument, Frame, unless_detached};
use crate::read::{FRAME_MARK, MAX_TEXT_BYTES};
use crate::tab::Tab;

/// How many new refs one frame can get in one outline.
const MAX_NEW_REFS: u64 = 50_000;

const MAX_QUOTED_BYTES: usize = 40;

/// Tabs take turns at the file that holds the first unused number.
static COUNTER_FILE: Mutex<()> = Mutex::new(());

/// Names one element of one document, as `e7`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ref(u64);

#[derive(Default)]
pub struct Outline {
    pub text: String,
    /// Whether the page has more than this.
    pub is_cut: bool,
}

impl Ref {
    pub fn parse(given: &str) -> Result<Self> {
        let name = given.trim().trim_matches(['[', ']']).trim_start_matches("ref=");
        let number = name.strip_prefix('e').unwrap_or(name).parse();
        number.map(Self).map_err(|_| Error::BadRef(text::preview(given, MAX_QUOTED_BYTES)))
    }
}

impl Tab {
    pub async fn outline(&mut self) -> Result<Outline> {
        let mut outline = Outline::default();
        if self.shows_failure()? {
            return Ok(outline);
        }
        let frames = self.frames().await?;
        let next_ref = self.next_ref.get_or_insert_with(first_unused);
        outline.append(&frames[0], &frames, "", next_ref).await?;
        mark_used(*next_ref);
        Ok(outline)
    }
}

impl Outline {
    /// Adds a frame's lines, with those of its own frames in their places.
    async fn append(
        &mut self,
        frame: &Frame,
        frames: &[Frame],
        indent: &str,
        next_ref: &mut u64,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Own {
            text: String,
            next_ref: u64,
            is_cut: bool,
        }
        if self.text.len() > MAX_TEXT_BYTES {
            self.is_cut = true;
            return Ok(());
        }
        let (children, owners) = frame.children(frames);
        let limits = [json!(next_ref), json!(MAX_NEW_REFS)].map(Argument::Json);
        let arguments: Vec<_> = limits.into_iter().chain(owners).collect();
        // If the answer never comes, the script may still have used these.
        *next_ref = next_ref.saturating_add(MAX_NEW_REFS);
        let own: Own = frame.run("readOutline", &arguments).await?;
        *next_ref = own.next_ref;
        self.is_cut |= own.is_cut;

        for line in own.text.lines() {
            let child = line.split_once(FRAME_MARK).and_then(|(inner, number)| {
                Some((inner, children.get(number.trim_end_matches(FRAME_MARK).parse::<usize>().ok()?)?))
            });
            let Some((inner, child)) = child else {
                self.text.extend([indent, line, "\n"]);
                continue;
            };
            let indent = format!("{indent}{inner}");
            if unless_detached(Box::pin(self.append(child, frames, &indent, next_ref)).await)?.is_none() {
                self.text.extend([&indent, "(it could not be read)\n"]);
            }
        }
        Ok(())
    }
}

fn counter_path() -> PathBuf {
    chromium::folder().join("next-ref")
}

fn read_counter() -> u64 {
    fs::read_to_string(counter_path()).ok().and_then(|number| number.parse().ok()).unwrap_or(1)
}

fn first_unused() -> u64 {
    let _turn = COUNTER_FILE.lock();
    read_counter()
}

fn mark_used(next_ref: u64) {
    let _turn = COUNTER_FILE.lock();
    if next_ref > read_counter() {
        // On a full disk the tab's own count still holds for as long as it is open.
        let _ = fs::write(counter_path(), next_ref.to_string());
    }
}
