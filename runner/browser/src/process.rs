//! Chromium's processes: starting them, and making sure that none is left.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use gangway_protocol::text;
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result};

/// Holds the runner's own proxy, where it has one. The usual variables could be the image's, and lead nowhere.
pub const PROXY_VARIABLE: &str = "GANGWAY_PROXY";

/// In order of preference. The headless shell starts fastest and has the fewest services of its own.
const PROGRAMS: [&str; 5] =
    ["chromium-headless-shell", "chrome-headless-shell", "chromium", "chromium-browser", "google-chrome"];

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-port=0",
    // Chromium's sandbox needs privileges that the container withholds, and the container is the boundary.
    "--no-sandbox",
    // A page and all its frames share one process, and so one session.
    "--disable-site-isolation-trials",
    "--disable-features=IsolateSandboxedIframes,BackForwardCache,Translate,OptimizationHints,MediaRouter,\
     AutofillServerCommunication,NetworkTimeServiceQuerying,HttpsUpgrades",
    // It makes no connections but those of its pages.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--disable-quic",
    "--disable-breakpad",
    "--no-first-run",
    "--no-pings",
    // Every tab acts as if it were in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-gpu",
    "--disable-smooth-scrolling",
    "--hide-scrollbars",
    "--mute-audio",
    "--password-store=basic",
];

/// Set before Chromium starts anything, so that all of it dies before the runner when memory runs out.
const AS_MEMORY_VICTIM: &str = r#"echo 1000 > /proc/self/oom_score_adj; exec "$0" "$@""#;

/// What a Chromium that was killed leaves in its profile, and would take for another one at work.
const LOCKS: [&str; 3] = ["SingletonLock", "SingletonSocket", "SingletonCookie"];

const START_PATIENCE: Duration = Duration::from_secs(30);

const MAX_STARTUP_LOG_BYTES: u64 = 256_000;

const MAX_QUOTED_LOG_BYTES: usize = 1_500;

/// A group of processes that is killed when this is dropped, or when its leader ends.
pub struct Process {
    pub devtools_url: String,
    ended: CancellationToken,
    kill: DropGuard,
}

impl Process {
    pub async fn start(profile: &Path, chosen: Option<&str>) -> Result<Self> {
        let program = match chosen {
            Some(chosen) => find_program(&[chosen]).ok_or_else(|| Error::NoSuchProgram(chosen.to_owned()))?,
            None => find_program(&PROGRAMS).ok_or(Error::NotInstalled)?,
        };
        for lock in LOCKS {
            // Usually there is none.
            let _ = std::fs::remove_file(profile.join(lock));
        }
        let mut child = Command::new("/bin/sh")
            .args(["-c", AS_MEMORY_VICTIM])
            .arg(program)
            .args(FLAGS)
            .arg(proxy_flag())
            .arg(format!("--user-data-dir={}", profile.display()))
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| Error::Launch(error.to_string()))?;
        let stderr = child.stderr.take().ok_or_else(|| Error::Launch("it has no stderr".to_owned()))?;
        let (kill, ended) = (CancellationToken::new(), CancellationToken::new());
        tokio::spawn(supervise(child, kill.clone(), ended.clone().drop_guard()));
        let kill = kill.drop_guard();

        let (mut stderr, mut log) = (BufReader::new(stderr), String::new());
        let outcome = match timeout(START_PATIENCE, read_devtools_url(&mut stderr, &mut log)).await {
            Ok(Some(devtools_url)) => {
                // Chromium would block on a full pipe.
                tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
                return Ok(Self { devtools_url, ended, kill });
            }
            Ok(None) => "it ended at once",
            Err(_) => "it never became ready",
        };
        Err(Error::Launch(format!(
            "{outcome}, and printed:\n{}",
            text::tail(log.trim(), MAX_QUOTED_LOG_BYTES)
        )))
    }

    /// Lets it end by itself for a while, then kills it.
    pub async fn end_within(&self, patience: Duration) {
        if timeout(patience, self.ended.cancelled()).await.is_err() {
            self.kill.token().cancel();
            self.ended.cancelled().await;
        }
    }
}

fn proxy_flag() -> String {
    std::env::var(PROXY_VARIABLE)
        .map_or("--no-proxy-server".to_owned(), |url| format!("--proxy-server={url}"))
}

/// An absolute path stands for itself.
fn find_program(names: &[&str]) -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|path| path.is_file())
}

async fn supervise(mut leader: Child, kill: CancellationToken, _ended: DropGuard) {
    let group = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    kill.run_until_cancelled(leader.wait()).await;
    if let Some(group) = group {
        // After a clean exit the group is empty.
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
    // This reaps the leader. The others are orphans by now, which process 1 reaps.
    let _ = leader.wait().await;
}

async fn read_devtools_url(stderr: &mut BufReader<ChildStderr>, log: &mut String) -> Option<String> {
    let mut lines = stderr.take(MAX_STARTUP_LOG_BYTES).split(b'\n');
    loop {
        let line = lines.next_segment().await.ok()??;
        let line = String::from_utf8_lossy(&line);
        if let Some(url) = line.strip_prefix("DevTools listening on ") {
            return Some(url.trim().to_owned());
        }
        log.extend([&line, "\n"]);
    }
}
