//! Finding the element that an action is meant for, and waiting until it is ready.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};
use crate::frames::{Argument, Element, Frame, unless_detached};
use crate::input::Point;
use crate::outline::Ref;
use crate::selector::Selector;
use crate::tab::Tab;

const RETRY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub enum Locator {
    /// The first visible element, in any frame, that matches the selector and shows the text.
    Matching {
        selector: Option<Selector>,
        text: Option<String>,
    },
    Ref(Ref),
}

#[derive(Debug)]
pub struct Target {
    pub locator: Locator,
    /// How long to wait for it.
    pub patience: Duration,
}

/// Whether an element can be acted on yet, as the scripts report it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attempt<T> {
    Ready(T),
    Blocked(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Required,
    /// For controls that pages hide behind prettier ones.
    Preferred,
}

impl Tab {
    /// Waits for a selector to match, visibly or not, and says whether it came to.
    pub async fn wait_for(&self, selector: &Selector, patience: Duration) -> Result<bool> {
        let target =
            Target { locator: Locator::Matching { selector: Some(selector.clone()), text: None }, patience };
        match self.when_ready(&target, Visibility::Preferred, |_| async { Ok(Attempt::Ready(())) }).await {
            Err(Error::Blocked(_)) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Tries `prepare` on the target until it is ready. It is looked for afresh each time, as pages redraw.
    pub(crate) async fn when_ready<T, F: Future<Output = Result<Attempt<T>>>>(
        &self,
        target: &Target,
        visibility: Visibility,
        prepare: impl Fn(Element) -> F,
    ) -> Result<(Element, T)> {
        let started = Instant::now();
        loop {
            let attempt = async {
                let element = match self.find(target, visibility).await? {
                    Attempt::Ready(element) => element,
                    Attempt::Blocked(reason) => return Ok(Attempt::Blocked(reason)),
                };
                Ok(match prepare(element.clone()).await? {
                    Attempt::Ready(prepared) => Attempt::Ready((element, prepared)),
                    Attempt::Blocked(reason) => Attempt::Blocked(reason),
                })
            };
            let reason = match unless_detached(attempt.await)? {
                Some(Attempt::Ready(ready)) => return Ok(ready),
                Some(Attempt::Blocked(reason)) => reason,
                None => "the page keeps replacing it".to_owned(),
            };
            if started.elapsed() >= target.patience {
                return Err(Error::Blocked(format!("After {} s, {reason}", target.patience.as_secs_f32())));
            }
            sleep(RETRY).await;
        }
    }

    async fn find(&self, target: &Target, visibility: Visibility) -> Result<Attempt<Element>> {
        let frames = self.frames().await?;
        let (selector, text) = match &target.locator {
            Locator::Matching { selector, text } => (selector, text),
            Locator::Ref(reference) => return find_ref(&frames, *reference, visibility).await,
        };
        for must_be_visible in [true, false] {
            let arguments = [json!(selector), json!(text), json!(must_be_visible)].map(Argument::Json);
            for frame in &frames {
                let found = frame.find("findTarget", &arguments).await.map_err(|error| match selector {
                    Some(selector) => selector.blame(error),
                    None => error,
                });
                match unless_detached(found)?.flatten() {
                    Some(element) if must_be_visible || visibility == Visibility::Preferred => {
                        return Ok(Attempt::Ready(element));
                    }
                    Some(_) => return Ok(Attempt::Blocked("all that matches is hidden".to_owned())),
                    None => {}
                }
            }
        }
        Ok(Attempt::Blocked("nothing matches".to_owned()))
    }
}

/// An element that is gone does not come back, so it is not waited for.
async fn find_ref(frames: &[Frame], reference: Ref, visibility: Visibility) -> Result<Attempt<Element>> {
    for frame in frames {
        if let Some(element) =
            unless_detached(frame.find("findRef", &[Argument::Json(json!(reference))]).await)?.flatten()
        {
            let is_usable = visibility == Visibility::Preferred || element.run("isOnShow", []).await?;
            return Ok(if is_usable {
                Attempt::Ready(element)
            } else {
                Attempt::Blocked("it is hidden".to_owned())
            });
        }
    }
    Err(Error::StaleRef)
}

impl Element {
    /// A point in the window at which the pointer reaches this element, through every frame around it.
    pub async fn aim(self, must_be_enabled: bool) -> Result<Attempt<Point>> {
        let mut attempt = self.run("aim", [json!(must_be_enabled)]).await?;
        let mut frame = &self.frame;
        while let (Attempt::Ready(point), Some(owner)) = (&attempt, &frame.owner) {
            attempt = owner.run("aimThrough", [json!(point)]).await?;
            frame = &owner.frame;
        }
        Ok(attempt)
    }
}
