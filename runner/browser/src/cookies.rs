//! Keeps cookies across restarts. Chromium forgets session cookies, and writes the others only now and then.

use std::io;
use std::path::PathBuf;

use chromiumoxide::cdp::browser_protocol::storage::{ClearCookiesParams, GetCookiesParams, SetCookiesParams};
use chromiumoxide::types::MethodId;
use chromiumoxide::{Command, Method};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::fs;
use tokio::io::AsyncWriteExt;

use crate::chromium;
use crate::devtools::Session;
use crate::error::{Error, Result};

/// Cookies as Chromium gives them, with whatever attributes its version has. As a command, it sets them.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Jar {
    cookies: Vec<Map<String, Value>>,
}

impl Jar {
    /// Gives a new browser the saved cookies, in place of its own older ones.
    pub async fn restore(browser: &Session) -> Result<Self> {
        let saved = fs::read(path()).await.ok().and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        let Some(saved) = saved else { return Ok(Self::default()) };
        browser.call(ClearCookiesParams::default()).await?;
        if let Err(Error::Refused(_)) = browser.call(Self { cookies: saved.cookies.clone() }).await {
            // One cookie that Chromium no longer accepts must not cost the others.
            for cookie in &saved.cookies {
                let _ = browser.call(Self { cookies: vec![cookie.clone()] }).await;
            }
        }
        Ok(saved)
    }

    /// Saves the browser's cookies, if they differ from these.
    pub async fn update(&mut self, browser: &Session) -> io::Result<()> {
        let mut current: Self =
            browser.call_for(GetCookiesParams::default()).await.map_err(io::Error::other)?;
        for cookie in &mut current.cookies {
            if cookie.get("session") == Some(&Value::Bool(true)) {
                cookie.remove("expires");
            }
        }
        if current != *self {
            let draft = path().with_extension("new");
            fs::create_dir_all(chromium::folder()).await?;
            let mut file =
                fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft).await?;
            file.write_all(&serde_json::to_vec(&current)?).await?;
            file.flush().await?;
            fs::rename(draft, path()).await?;
            *self = current;
        }
        Ok(())
    }
}

impl Method for Jar {
    fn identifier(&self) -> MethodId {
        SetCookiesParams::IDENTIFIER.into()
    }
}

impl Command for Jar {
    type Response = IgnoredAny;
}

fn path() -> PathBuf {
    chromium::folder().join("cookies.json")
}
