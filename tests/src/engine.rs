//! A proxy in front of the real Docker socket, which plays an engine that is away, refuses or warns.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::bridge::Setup;

type Rule = Box<dyn FnMut(&str, &mut Value) -> Answer + Send>;

pub enum Answer {
    /// Hands the request on, with the body as the rule left it.
    Pass,
    /// The same, once this is cancelled.
    PassAfter(CancellationToken),
    Reply(u16, Value),
    HangUp,
}

impl Answer {
    pub fn refusal(message: &str) -> Self {
        Self::Reply(500, json!({"message": message}))
    }
}

pub struct EngineProxy {
    folder: TempDir,
    shared: Arc<Shared>,
    _serving: AbortOnDropHandle<()>,
}

struct Shared {
    rule: Mutex<Rule>,
    cut: Mutex<CancellationToken>,
}

impl EngineProxy {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let shared =
            Arc::new(Shared { rule: Mutex::new(Box::new(|_, _| Answer::Pass)), cut: Mutex::default() });
        let serving = shared.clone();
        let serving = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let cut = serving.cut.lock().clone();
                tokio::spawn(cut.run_until_cancelled_owned(serve(client, serving.clone())));
            }
        });
        Self { folder, shared, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Has a bridge use this proxy. Purging blocks its thread, so the test needs a runtime with another.
    pub fn before(&self, setup: Setup) -> Setup {
        setup.env("DOCKER_HOST", &format!("unix://{}/socket", self.folder.path().display()))
    }

    /// Judges each request from now on, by its first line and its JSON.
    pub fn answer_with(&self, rule: impl FnMut(&str, &mut Value) -> Answer + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Holds back the requests whose first line has all of these. The first token tells that one has come, and the
    /// second lets them go.
    pub fn hold(&self, parts: &'static [&str]) -> (CancellationToken, CancellationToken) {
        let tokens: (CancellationToken, CancellationToken) = Default::default();
        let (arrived, gate) = tokens.clone();
        self.answer_with(move |line, _| {
            if !parts.iter().all(|part| line.contains(part)) {
                return Answer::Pass;
            }
            arrived.cancel();
            Answer::PassAfter(gate.clone())
        });
        tokens
    }

    pub fn behave(&self) {
        self.answer_with(|_, _| Answer::Pass);
    }

    /// Drops every connection, and each new one until it is told otherwise.
    pub fn go_away(&self) {
        self.answer_with(|_, _| Answer::HangUp);
        std::mem::take(&mut *self.shared.cut.lock()).cancel();
    }
}

/// Serves one request, after which the connection is closed or has become a raw stream.
async fn serve(client: UnixStream, shared: Arc<Shared>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = Vec::new();
    while let Some(line) = (&mut client).lines().next_line().await?.filter(|line| !line.is_empty()) {
        head.push(line);
    }
    let length = head.iter().position(|line| line.starts_with("content-length: ")).map(|at| head.remove(at));
    let mut body = vec![0; length.map_or(0, |line| line.split_once(' ').unwrap().1.parse().unwrap())];
    client.read_exact(&mut body).await?;

    let mut json = serde_json::from_slice(&body).unwrap_or(Value::Null);
    let answer = head.first().map_or(Answer::HangUp, |line| shared.rule.lock()(line, &mut json));
    if let Answer::PassAfter(gate) = &answer {
        gate.cancelled().await;
    }
    match answer {
        Answer::HangUp => Ok(()),
        Answer::Reply(status, json) => {
            client
                .write_all(format!("HTTP/1.1 {status} Played\r\nconnection: close\r\n\r\n{json}").as_bytes())
                .await
        }
        Answer::Pass | Answer::PassAfter(_) => {
            let body = if json.is_null() { body } else { json.to_string().into_bytes() };
            head.push(format!("content-length: {}", body.len()));
            if !head.iter().any(|line| line.starts_with("upgrade: ")) {
                head.push("connection: close".to_owned());
            }
            let host = std::env::var("DOCKER_HOST").unwrap_or_else(|_| "/var/run/docker.sock".to_owned());
            let mut engine = UnixStream::connect(host.trim_start_matches("unix://")).await?;
            engine.write_all(&[head.join("\r\n").as_bytes(), b"\r\n\r\n", &body].concat()).await?;
            tokio::io::copy_bidirectional(&mut client, &mut engine).await.map(drop)
        }
    }
}
