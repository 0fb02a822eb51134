//! Acting on a page.

use std::path::PathBuf;
use std::time::Duration;

use chromiumoxide::cdp::browser_protocol::dom::SetFileInputFilesParams;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};
use crate::frames::{Argument, Element, unless_detached};
use crate::input::{self, Chord, Point};
use crate::screenshot::WINDOW;
use crate::settle::Patience;
use crate::tab::Tab;
use crate::target::{Attempt, Target, Visibility};

/// A link with a `download` attribute shows no sign of life until its server answers.
const DOWNLOAD_LINK_PATIENCE: Duration = Duration::from_secs(5);

/// Further than any page is long.
const ALL_THE_WAY: i32 = 10_000_000;

#[derive(Debug)]
pub enum Step {
    Click(Target),
    Hover(Target),
    /// Replaces a field's text.
    Type(Target, String),
    /// Chooses an option by its value or its label.
    Select(Target, String),
    Upload(Target, PathBuf),
    Press(Option<Target>, Chord),
    /// Turns the wheel over a target, or over the middle of the window.
    Scroll(Option<Target>, Scroll),
    ScrollTo(Target),
    WaitFor(Target),
    Pause(Duration),
}

/// How many pixels down.
#[derive(Clone, Copy, Debug)]
pub struct Scroll(i32);

impl Scroll {
    pub const ONE_SCREEN: Self = Self(WINDOW.height.cast_signed());

    pub fn parse(given: &str) -> Option<Self> {
        Some(Self(match given.trim().to_lowercase().as_str() {
            "down" => Self::ONE_SCREEN.0,
            "up" => -Self::ONE_SCREEN.0,
            "bottom" => ALL_THE_WAY,
            "top" => -ALL_THE_WAY,
            pixels => pixels.parse().ok()?,
        }))
    }
}

impl Tab {
    /// Does a step and waits for its effects. If it opens a new tab, that becomes the page that calls act on.
    pub async fn perform(&mut self, step: &Step, patience: Patience) -> Result<()> {
        let (page, known_pages) = (self.session()?, self.page_ids());
        if !matches!(step, Step::WaitFor(_) | Step::Pause(_)) {
            self.acted_at = Instant::now();
            self.ask_watcher("reset()").await?;
        }
        self.state.send_modify(|state| state.follows_new_tabs = true);
        match self.dispatch(step).await {
            // A button may close the tab that it is in, and leave the one that opened it.
            Err(Error::Gone) if matches!(step, Step::Click(_) | Step::Press(..)) && page.has_ended() => {}
            outcome => outcome?,
        }
        self.ask_watcher("painted()").await?;
        let settled = self.settle(patience).await;
        if self.page_ids().last().is_some_and(|current| !known_pages.contains(current)) {
            self.note("A new tab opened, and is now this conversation's page.");
        }
        settled
    }

    fn page_ids(&self) -> Vec<String> {
        self.state.borrow().pages.iter().map(|page| page.id.clone()).collect()
    }

    async fn dispatch(&self, step: &Step) -> Result<()> {
        match step {
            Step::Click(target) => self.click(target).await,
            Step::Hover(target) => {
                let point = self.point_at(target).await?;
                input::move_mouse(&self.session()?, point).await
            }
            Step::Type(target, text) => self.fill(target, text).await,
            Step::Select(target, option) => {
                self.prepare(target, Visibility::Preferred, "chooseOption", json!(option)).await
            }
            Step::Upload(target, file) => self.upload(target, file.display().to_string()).await,
            Step::Press(target, chord) => {
                if let Some(target) = target {
                    self.prepare(target, Visibility::Required, "focusOn", Value::Null).await?;
                }
                chord.press(&self.session()?).await
            }
            Step::Scroll(target, Scroll(down)) => {
                let point = match target {
                    Some(target) => self.point_at(target).await?,
                    None => Point { x: f64::from(WINDOW.width) / 2.0, y: f64::from(WINDOW.height) / 2.0 },
                };
                // The wheel acts on what was last painted.
                self.ask_watcher("painted()").await?;
                input::turn_wheel(&self.session()?, point, *down).await
            }
            Step::ScrollTo(target) => {
                self.prepare(target, Visibility::Preferred, "reveal", Value::Null).await
            }
            Step::WaitFor(target) => self
                .when_ready(target, Visibility::Required, |_| async { Ok(Attempt::Ready(())) })
                .await
                .map(drop),
            Step::Pause(duration) => {
                sleep(*duration).await;
                Ok(())
            }
        }
    }

    /// Runs a script's function on the target until it reports that it is done.
    async fn prepare(
        &self,
        target: &Target,
        visibility: Visibility,
        function: &'static str,
        value: Value,
    ) -> Result<()> {
        let value = &value;
        let attempt = |element: Element| async move { element.run(function, [value.clone()]).await };
        self.when_ready(target, visibility, attempt).await.map(|(_, ())| ())
    }

    async fn point_at(&self, target: &Target) -> Result<Point> {
        Ok(self.when_ready(target, Visibility::Required, |element| element.aim(false)).await?.1)
    }

    async fn click(&self, target: &Target) -> Result<()> {
        let (element, point) =
            self.when_ready(target, Visibility::Required, |element| element.aim(true)).await?;
        if element.run("startsDownload", []).await? {
            self.state.send_modify(|state| state.expect(DOWNLOAD_LINK_PATIENCE));
        }
        input::click(&element.frame.session, point).await
    }

    async fn fill(&self, target: &Target, text: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Field {
            needs_keys: bool,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum Content {
            AsTyped,
            Holds(String),
        }
        let prepare = |element: Element| async move { element.run("prepareField", [json!(text)]).await };
        let (field, Field { needs_keys }) = self.when_ready(target, Visibility::Required, prepare).await?;
        if needs_keys {
            input::type_text(&field.frame.session, text).await?;
        }
        match unless_detached(field.run("checkField", [json!(text)]).await)? {
            Some(Content::Holds(other)) if other.is_empty() => Err(Error::Blocked(
                "The field did not take the text, and is empty. Check its format; a date is 2030-12-31"
                    .to_owned(),
            )),
            Some(Content::Holds(other)) => {
                self.note(format!("The page changed what was typed: the field holds {other:?}."));
                Ok(())
            }
            Some(Content::AsTyped) | None => Ok(()),
        }
    }

    async fn upload(&self, target: &Target, file: String) -> Result<()> {
        let find_input = |element: Element| async move {
            let input = element.frame.find("fileInputOf", &[Argument::Element(&element)]).await?;
            let blocked =
                || Attempt::Blocked("it is not an enabled input[type=file], which may be hidden".to_owned());
            Ok(input.map_or_else(blocked, Attempt::Ready))
        };
        let (_, input) = self.when_ready(target, Visibility::Preferred, find_input).await?;
        let choose = SetFileInputFilesParams {
            object_id: Some(input.handle),
            ..SetFileInputFilesParams::new(vec![file])
        };
        input.frame.session.call(choose).await.map(drop)
    }
}
