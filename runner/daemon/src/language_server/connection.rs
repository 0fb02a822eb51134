//! JSON-RPC with a language server: our requests, its requests, and what it announces by itself.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::messages::{Diagnostic, path_of};

/// Parsed JSON takes many times its size, and the runner must stay small.
const MAX_MESSAGE_BYTES: usize = 8_000_000;

const MAX_HEADER_BYTES: u64 = 4_096;

const MAX_QUEUED_MESSAGES: usize = 16;

const MAX_TASKS: usize = 64;

const METHOD_NOT_FOUND: i64 = -32601;

/// Cancelled, or overtaken by a change.
const WORTH_REPEATING: std::ops::RangeInclusive<i64> = -32802..=-32800;

pub struct Connection {
    outgoing: mpsc::Sender<Value>,
    shared: Arc<Shared>,
    last_id: i64,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    /// There is one request at a time, so an answer to any other is late and of no use.
    awaited: Mutex<Option<(i64, oneshot::Sender<Answer>)>>,
    news: watch::Sender<News>,
}

type Answer = Result<Value, Trouble>;

/// What the server has said without being asked.
#[derive(Default)]
pub struct News {
    /// Only files that have an entry are listened for.
    pub published: HashMap<PathBuf, Option<Published>>,
    /// What it is working on, such as loading the project.
    pub tasks: HashSet<String>,
    pub is_closed: bool,
}

#[derive(Clone, Deserialize)]
pub struct Published {
    uri: String,
    pub version: Option<i64>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug)]
pub enum Trouble {
    Refused {
        code: i64,
        message: String,
    },
    /// Its answer does not follow the protocol.
    Garbled(serde_json::Error),
    /// It has ended, or broken the framing.
    Closed,
    Hung,
}

impl Trouble {
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Refused { code: METHOD_NOT_FOUND, .. })
    }

    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if WORTH_REPEATING.contains(code))
    }
}

impl Connection {
    /// `folders` are what the server is told when it asks for the workspace's.
    pub fn new(mut input: ChildStdin, output: ChildStdout, folders: Value) -> Self {
        let (outgoing, mut queue) = mpsc::channel::<Value>(MAX_QUEUED_MESSAGES);
        let shared = Arc::new(Shared::default());
        let (replies, listener) = (outgoing.clone(), shared.clone());
        let serving = tokio::spawn(async move {
            let writing = async {
                while let Some(mut message) = queue.recv().await {
                    message["jsonrpc"] = "2.0".into();
                    let body = message.to_string();
                    input
                        .write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
                        .await
                        .ok()?;
                }
                Some(())
            };
            let reading = async {
                let mut output = BufReader::new(output);
                while let Some(message) = receive(&mut output).await {
                    if let Some(reply) = listener.hear(message, &folders) {
                        replies.send(reply).await.ok()?;
                    }
                }
                Some(())
            };
            tokio::select! {
                _ = writing => {}
                _ = reading => {}
            }
            listener.news.send_modify(|news| news.is_closed = true);
        });
        Self { outgoing, shared, last_id: 0, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn news(&self) -> &watch::Sender<News> {
        &self.shared.news
    }

    pub async fn notify(&self, method: &str, params: Value) -> Result<(), Trouble> {
        self.send(json!({"method": method}), params).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Answer {
        self.last_id += 1;
        let (tell, answer) = oneshot::channel();
        *self.shared.awaited.lock() = Some((self.last_id, tell));
        self.send(json!({"id": self.last_id, "method": method}), params).await?;
        tokio::select! {
            biased;
            Ok(answer) = answer => answer,
            () = self.outgoing.closed() => Err(Trouble::Closed),
        }
    }

    async fn send(&self, mut message: Value, params: Value) -> Result<(), Trouble> {
        if !params.is_null() {
            message["params"] = params;
        }
        self.outgoing.send(message).await.map_err(|_| Trouble::Closed)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Option<Value>,
    method: Option<String>,
    params: Value,
    result: Value,
    error: Option<Refusal>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    code: i64,
    message: String,
}

impl Shared {
    /// Returns the reply to a request, without which many servers would wait for ever.
    fn hear(&self, message: Message, folders: &Value) -> Option<Value> {
        let Message { id, method, params, result, error } = message;
        let Some(method) = method else {
            let (_, tell) = self.awaited.lock().take_if(|(awaited, _)| id == Some(json!(awaited)))?;
            let refusal = error.map(|Refusal { code, message }| Trouble::Refused { code, message });
            // The call may have been cancelled.
            let _ = tell.send(refusal.map_or(Ok(result), Err));
            return None;
        };
        let Some(id) = id else {
            self.news.send_if_modified(|news| news.add(&method, params).is_some());
            return None;
        };
        let result = match method.as_str() {
            "workspace/configuration" => {
                json!(vec![Value::Null; params["items"].as_array().map_or(0, Vec::len)])
            }
            "workspace/workspaceFolders" => folders.clone(),
            "workspace/applyEdit" => json!({"applied": false}),
            "client/registerCapability"
            | "client/unregisterCapability"
            | "window/workDoneProgress/create"
            | "window/showMessageRequest" => Value::Null,
            refresh if refresh.ends_with("/refresh") => Value::Null,
            _ => {
                return Some(
                    json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": "not supported"}}),
                );
            }
        };
        Some(json!({"id": id, "result": result}))
    }
}

impl News {
    /// `None` if it is of no interest.
    fn add(&mut self, method: &str, params: Value) -> Option<()> {
        let (task, is_done) = match method {
            "textDocument/publishDiagnostics" => {
                let published: Published = serde_json::from_value(params).ok()?;
                let entry = self.published.get_mut(&path_of(&published.uri)?)?;
                *entry = Some(published);
                return Some(());
            }
            "$/progress" => match params["value"]["kind"].as_str()? {
                "report" => return None,
                kind => (params["token"].to_string(), kind == "end"),
            },
            // rust-analyzer has gaps between the tasks of loading a project, which this covers.
            "experimental/serverStatus" => (method.to_owned(), params["quiescent"] == true),
            _ => return None,
        };
        let is_changed = if is_done {
            self.tasks.remove(&task)
        } else {
            self.tasks.len() < MAX_TASKS && self.tasks.insert(task)
        };
        is_changed.then_some(())
    }
}

async fn receive(output: &mut (impl AsyncBufRead + Unpin)) -> Option<Message> {
    let mut headers = (&mut *output).take(MAX_HEADER_BYTES);
    let mut length = None;
    loop {
        let mut line = String::new();
        headers.read_line(&mut line).await.ok().filter(|read| *read > 0)?;
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok()
            }
            None if length.is_some() && line.trim().is_empty() => break,
            _ => {}
        }
    }
    let mut body = vec![0; length.filter(|length| *length <= MAX_MESSAGE_BYTES)?];
    output.read_exact(&mut body).await.ok()?;
    serde_json::from_slice(&body).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_is_found_after_stray_lines_and_a_huge_one_is_refused() {
        let mut output = b"Starting\n\ncontent-length: 8\r\nContent-Type: x\r\n\r\n{\"id\":1}".as_slice();
        assert_eq!(receive(&mut output).await.unwrap().id, Some(json!(1)));
        assert!(receive(&mut b"Content-Length: 99999999999\r\n\r\n{}".as_slice()).await.is_none());
    }
}
