//! Pictures of a page.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chromiumoxide::cdp::browser_protocol::page::{
    CaptureScreenshotParams, CaptureScreenshotReturns, Viewport,
};
use serde::Deserialize;
use tokio::time::Instant;

use crate::error::{Error, Result};
use crate::settle::Patience;
use crate::tab::Tab;

pub const WINDOW: Size = Size { width: 1_280, height: 800 };

/// Painting a tall page without a graphics card takes a while.
const CAPTURE_PATIENCE: Duration = Duration::from_secs(45);

/// In pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

pub struct Screenshot {
    pub png: Vec<u8>,
    pub size: Size,
}

impl Tab {
    /// Gets the whole page ready to be pictured, and measures it.
    pub async fn unfold(&mut self) -> Result<Size> {
        self.acted_at = Instant::now();
        if self.main_frame().await?.run("loadLazyImages", &[]).await? {
            self.settle(Patience::BRIEF).await?;
        }
        self.main_frame().await?.run("measure", &[]).await
    }

    /// What the window shows.
    pub async fn capture_window(&self) -> Result<Screenshot> {
        self.capture(CaptureScreenshotParams::default(), WINDOW).await
    }

    /// This much of the page, from its top left corner.
    pub async fn capture_top(&self, size: Size) -> Result<Screenshot> {
        let clip =
            Viewport { x: 0.0, y: 0.0, width: size.width.into(), height: size.height.into(), scale: 1.0 };
        let request = CaptureScreenshotParams::builder().clip(clip).capture_beyond_viewport(size != WINDOW);
        self.capture(request.build(), size).await
    }

    async fn capture(&self, request: CaptureScreenshotParams, size: Size) -> Result<Screenshot> {
        let reply: CaptureScreenshotReturns = self.session()?.call_within(CAPTURE_PATIENCE, request).await?;
        let png = BASE64_STANDARD.decode(&reply.data).map_err(|error| Error::Refused(error.to_string()))?;
        Ok(Screenshot { png, size })
    }
}

impl Size {
    pub fn within(self, limit: Self) -> Self {
        Self { width: self.width.min(limit.width), height: self.height.min(limit.height) }
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}×{} px", self.width, self.height)
    }
}
