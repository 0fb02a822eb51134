//! Python and Node interpreters that keep their state.
//!
//! Each runs a driver, which takes one JSON line for each piece of code on descriptor 3 and answers with one there.
//! So the code has the standard streams to itself.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use futures::StreamExt;
use gangway_protocol::programs::Program;
use gangway_protocol::tools::repl::Language;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use crate::context::Context;
use crate::resident::{Pool, Resident};
use crate::shell::script_file::ScriptFile;
use crate::shell::transcript::Transcript;
use crate::system;

/// An idle one takes 10 to 50 MB of the sandbox's memory before it holds any data.
const MAX_INTERPRETERS: usize = 8;

/// Room for the most text and figures that a driver sends.
const MAX_REPLY_BYTES: usize = 24_000_000;

/// By conversation and language.
pub type Interpreters = Pool<(Option<String>, Language), Interpreter, MAX_INTERPRETERS>;

pub struct Interpreter {
    pub process: Resident,
    pub transcript: Arc<Transcript>,
    channel: Framed<UnixStream, LinesCodec>,
    /// What is still to be sent of a request.
    unsent: io::Cursor<Vec<u8>>,
    _driver: ScriptFile,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub value: Option<String>,
    pub error: Option<String>,
    /// PNG files in base64.
    pub figures: Vec<String>,
    /// How many more there were.
    pub figures_left_out: usize,
}

impl Interpreter {
    pub fn start(language: Language, context: &Context) -> io::Result<Self> {
        let (program, driver) = match language {
            Language::Python => (Program::Python, ScriptFile::new("repl.py", include_str!("driver.py"))?),
            Language::Node => (Program::Node, ScriptFile::new("repl.cjs", include_str!("driver.cjs"))?),
        };
        let (transcript, stdout) = Transcript::start(format!("{}.log", context.id()))?;
        let stderr = stdout.try_clone()?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let child = context.start(program, |command| {
            system::pass_descriptor(command, theirs.into());
            command.arg(driver.path()).stdin(Stdio::null()).stdout(stdout).stderr(stderr)
        })?;
        Ok(Self {
            process: Resident::new(child)?,
            transcript,
            channel: Framed::new(
                UnixStream::from_std(ours)?,
                LinesCodec::new_with_max_length(MAX_REPLY_BYTES),
            ),
            unsent: io::Cursor::default(),
            _driver: driver,
        })
    }

    /// The code runs once [`Self::reply`] is awaited. The interpreter moves to `folder` if that has changed.
    pub fn submit(&mut self, code: &str, folder: &Path) {
        let request = serde_json::json!({"code": code, "folder": folder.to_string_lossy()});
        self.unsent = io::Cursor::new(format!("{request}\n").into_bytes());
    }

    /// `None` if the interpreter has died or makes no sense. This may be dropped and called again.
    pub async fn reply(&mut self) -> Option<Reply> {
        let exchange = async {
            self.channel.get_mut().write_all_buf(&mut self.unsent).await.ok()?;
            serde_json::from_str(&self.channel.next().await?.ok()?).ok()
        };
        tokio::select! {
            biased;
            reply = exchange => reply,
            // A forked child may hold the channel open.
            _ = self.process.child.wait() => None,
        }
    }
}
