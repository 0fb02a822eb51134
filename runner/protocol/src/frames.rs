//! Every message on the link.
//!
//! The link opens with [`Hello`] and [`Greeting`], and is multiplexed from then on. Each channel carries one
//! exchange: the bridge opens one with a [`Request`], and the runner only ever with a [`Destination`].

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::id::{BootId, CallId};
use crate::programs::{LanguageServer, Programs};
use crate::result::{Image, ToolResult};

/// Raised with every change to these messages that an older peer would misread.
pub const VERSION: u32 = 1;

/// How often the bridge sends a heartbeat.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// How long either side bears silence. It is generous, since a sandbox at its limits answers slowly.
pub const HEARTBEAT_PATIENCE: Duration = Duration::from_secs(45);

/// How long counting a sandbox's files may take.
pub const COUNTING_PATIENCE: Duration = Duration::from_secs(60);

/// The largest file that goes in or out.
pub const MAX_FILE_BYTES: u64 = 2_000_000_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub epoch: Epoch,
}

/// Rises with each new owner of a sandbox, so that a former owner cannot replay a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub i64);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Greeting {
    Welcome { boot: BootId },
    OtherVersion { version: u32 },
    NewerOwner { epoch: Epoch },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Each further frame is sent back as it came.
    Heartbeat,
    /// [`CallUpdate`]s come back, and [`CallControl`]s may follow.
    Call(Box<Call>),
    /// Answered by a [`FileReply`], then the bytes.
    Download { path: String },
    /// Followed by the bytes, then answered by a [`FileReply`].
    Upload { path: String },
    /// Answered by a [`FileReply`] that holds the picture, if the file is one.
    Inspect { path: String },
    /// An interactive terminal, whose messages are in [`crate::shell`].
    Shell(Shell),
    /// Followed by a program's input as bytes, while [`PipeOutput`]s come back.
    Pipe(Pipe),
    /// A connection to the sandbox's own loopback. Answered by a [`PortReply`], then bytes go both ways, unframed.
    Port { port: u16 },
    /// Answered by a [`Usage`].
    Usage,
    /// Answered by the bytes that `/root` takes, or by null after [`COUNTING_PATIENCE`].
    SizeOfHome,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub memory_bytes: Option<u64>,
    pub pids: Option<u64>,
    pub cpu: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortReply {
    Connected,
    /// Nothing listens.
    Closed,
    Busy,
    /// The runner itself uses this port.
    Reserved,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shell {
    pub size: WindowSize,
    pub environment: BTreeMap<String, String>,
}

/// A program to run for as long as the channel is open.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Pipe {
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub folder: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PipeOutput {
    Stdout(#[serde(with = "crate::shell::encoded")] Vec<u8>),
    Stderr(#[serde(with = "crate::shell::encoded")] Vec<u8>),
    /// How it ended, or why it never started.
    End(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WindowSize {
    pub columns: u16,
    pub rows: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub tool: String,
    pub arguments: serde_json::Value,
    pub context: CallContext,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Join the call, or start it if it never arrived.
    Run,
    /// Join the call, but do not start it: whoever asked for it is gone.
    Collect,
    /// Stop the call, and do not start it.
    Cancel,
    /// Change nothing, and give as the result a diff of what the call would change.
    Preview,
}

/// What a call needs to know of its agent and conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallContext {
    /// Names the conversation's browser tab and its record of files read.
    pub conversation: Option<String>,
    pub working_directory: String,
    pub max_result_bytes: usize,
    pub deadline: Duration,
    pub read_before_overwrite: bool,
    /// Whether nobody is shown its output while it runs, so that none need be sent.
    pub is_unwatched: bool,
    /// Variables for commands. They hold secrets, which a sandbox has only while a call needs them.
    pub environment: BTreeMap<String, String>,
    pub programs: Programs,
    /// Those that the operator has added.
    pub language_servers: Vec<LanguageServer>,
    /// Lines that the result must carry, such as that an argument was lowered.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallUpdate {
    Output(Output),
    Finished(Finished),
}

/// A piece of a running command's output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub stream: OutputStream,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputStream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub result: ToolResult,
    /// Where the conversation's next call starts, if that changed.
    pub working_directory: Option<String>,
}

impl From<ToolResult> for Finished {
    fn from(result: ToolResult) -> Self {
        Self { result, working_directory: None }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallControl {
    Cancel,
    /// The result is stored, so the runner may forget the call.
    Acknowledge,
}

pub type FileReply = Result<FileInfo, FileError>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileInfo {
    /// Absolute.
    pub path: String,
    pub size: u64,
    pub image: Option<Image>,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct FileError {
    pub kind: FileErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileErrorKind {
    NotFound,
    /// A folder, pipe or device stands where a regular file is needed.
    NotAFile,
    TooLarge,
    NoSpace,
    Other,
}

/// Where a program in the sandbox wants to connect. Answered by a [`Verdict`], then bytes go both ways,
/// until they end or the bridge breaks them off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    /// The name that the program looked up, or the address if it used none.
    pub host: String,
    pub port: u16,
}

impl Destination {
    /// The sentence that tells a model of a refusal.
    pub fn refused_because(&self, reason: &str) -> String {
        format!("Egress to {self} was refused: {reason}.")
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(formatter, "[{}]:{}", self.host, self.port)
        } else {
            write!(formatter, "{}:{}", self.host, self.port)
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Connected,
    /// The policy forbids it. The reason names the setting.
    Refused {
        reason: String,
    },
    /// The policy allows it, but the name or the server is not there.
    Failed {
        reason: String,
    },
}
