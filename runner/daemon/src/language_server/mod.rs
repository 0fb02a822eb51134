//! Language servers: starting one for a project, and keeping its view of the files true.

pub mod catalog;
mod connection;
mod diagnostics;
pub mod disk;
pub mod messages;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use self::catalog::Launch;
use self::connection::Connection;
pub use self::connection::Trouble;
pub use self::diagnostics::Checked;
use self::disk::Survey;
use self::messages::uri_of;
use crate::context::Context;
use crate::program;
use crate::resident::{Pool, Resident};
use crate::shell::transcript::Transcript;
use crate::tools::blocking;

/// Each can take hundreds of megabytes of the sandbox's memory.
const MAX_SERVERS: usize = 4;

/// Longer than the pauses within a piece of work.
const MAX_IDLE: Duration = Duration::from_secs(10 * 60);

/// Some servers only search the files that are open, but each is read again for every question.
const MAX_OPEN_FILES: usize = 16;

/// How long a server gets to finish loading or indexing, before it is asked all the same.
const WORK_PATIENCE: Duration = Duration::from_secs(30);

/// How long a server gets to answer, before it is taken to hang.
const ANSWER_PATIENCE: Duration = Duration::from_secs(40);

/// For answers that can be done without.
const COURTESY_PATIENCE: Duration = Duration::from_secs(2);

const REPEAT_INTERVAL: Duration = Duration::from_millis(200);

pub type Servers = Pool<Launch, Server, MAX_SERVERS>;

pub struct Server {
    pub process: Resident,
    /// Its standard error.
    pub complaints: Arc<Transcript>,
    launch: Launch,
    connection: Connection,
    /// `None` until it has been initialized.
    capabilities: Option<Value>,
    /// The least recently used first.
    documents: Vec<Document>,
    /// One count for all files, so that a file that is opened again never repeats a version.
    last_version: i64,
    survey: Option<Survey>,
    /// Whether it has shown that it can.
    has_found_problems: bool,
    last_used: Instant,
}

#[derive(Clone)]
struct Document {
    path: PathBuf,
    language_id: String,
    text: Arc<str>,
    version: i64,
}

impl Server {
    pub fn start(launch: Launch, context: &Context) -> io::Result<Self> {
        let (complaints, stderr) = Transcript::start(format!("{}.log", context.id()))?;
        let mut command = context.command(&launch.program);
        command.args(&launch.arguments).current_dir(&launch.root);
        let mut child = program::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr))?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self {
            process: Resident::new(child)?,
            complaints,
            connection: Connection::new(input, output, workspace_folders(&launch.root)),
            launch,
            capabilities: None,
            documents: Vec::new(),
            last_version: 0,
            survey: None,
            has_found_problems: false,
            last_used: Instant::now(),
        })
    }

    pub fn is_usable(&mut self) -> bool {
        self.capabilities.is_some() && !self.connection.news().borrow().is_closed && self.process.is_alive()
    }

    pub fn is_idle(&self) -> bool {
        self.last_used.elapsed() > MAX_IDLE
    }

    /// Whether it is still loading, indexing or checking.
    pub fn is_working(&self) -> bool {
        !self.connection.news().borrow().tasks.is_empty()
    }

    /// Whether every change to the project's files is noticed.
    pub fn sees_all_changes(&self) -> bool {
        self.survey.as_ref().is_none_or(|survey| survey.is_whole)
    }

    /// Lets it save its caches. It is killed as it is dropped, whatever it does.
    pub async fn shut_down(mut self) {
        let _ = timeout(COURTESY_PATIENCE, async {
            let _ = self.connection.request("shutdown", Value::Null).await;
            let _ = self.connection.notify("exit", Value::Null).await;
            self.process.child.wait().await
        })
        .await;
    }

    /// Brings the server up to date with the disk, and has it ready for questions about a file.
    pub async fn prepare(&mut self, path: &Path, language_id: &str, text: Arc<str>) -> Result<(), Trouble> {
        self.last_used = Instant::now();
        let (root, open): (_, Vec<_>) =
            (self.launch.root.clone(), self.documents.iter().map(|open| open.path.clone()).collect());
        let (survey, texts) = blocking(move || {
            (Survey::of(&root), open.iter().map(|path| disk::read_source(path).ok()).collect::<Vec<_>>())
        })
        .await;
        if self.capabilities.is_none() {
            self.initialize().await?;
        }
        self.report_changes(survey).await?;
        for (document, now) in self.documents.clone().into_iter().zip(texts) {
            match if document.path == path { Some(text.clone()) } else { now.map(Arc::from) } {
                Some(now) if now == document.text => {}
                Some(now) => self.change(&document.path, now).await?,
                None => self.close(&document.path).await?,
            }
        }
        match self.documents.iter().position(|open| open.path == path) {
            Some(at) => self.documents[at..].rotate_left(1),
            None => {
                let language_id = language_id.to_owned();
                self.open(Document { path: path.to_owned(), language_id, text, version: 0 }).await?;
                self.catch_up().await;
            }
        }
        if self.documents.len() > MAX_OPEN_FILES {
            self.close(&self.documents[0].path.clone()).await?;
        }
        let mut news = self.connection.news().subscribe();
        // The caller is told if it is still at work.
        let _ = timeout(WORK_PATIENCE, news.wait_for(|news| news.tasks.is_empty() || news.is_closed)).await;
        Ok(())
    }

    /// Asks about a file, which is added to `params`.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        method: &str,
        path: &Path,
        mut params: Value,
    ) -> Result<T, Trouble> {
        params["textDocument"] = identify(path);
        serde_json::from_value(self.request(method, params).await?).map_err(Trouble::Garbled)
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value, Trouble> {
        let asking = async {
            loop {
                match self.connection.request(method, params.clone()).await {
                    Err(trouble) if trouble.is_passing() => sleep(REPEAT_INTERVAL).await,
                    answer => return answer,
                }
            }
        };
        timeout(ANSWER_PATIENCE, asking).await.unwrap_or(Err(Trouble::Hung))
    }

    async fn initialize(&mut self) -> Result<(), Trouble> {
        let params = json!({
            "processId": null,
            "clientInfo": {"name": "Gangway"},
            "rootUri": uri_of(&self.launch.root),
            "workspaceFolders": workspace_folders(&self.launch.root),
            "capabilities": {
                "textDocument": {
                    "synchronization": {"didSave": true},
                    "definition": {"linkSupport": true},
                    "references": {},
                    "hover": {"contentFormat": ["markdown", "plaintext"]},
                    "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
                    "publishDiagnostics": {"versionSupport": true},
                    "diagnostic": {},
                },
                "workspace": {
                    "configuration": true,
                    "workspaceFolders": true,
                    "didChangeWatchedFiles": {"dynamicRegistration": true},
                },
                "window": {"workDoneProgress": true},
                "experimental": {"serverStatusNotification": true},
            },
        });
        let answer = self.request("initialize", params).await?;
        self.connection.notify("initialized", json!({})).await?;
        self.capabilities = Some(answer["capabilities"].clone());
        Ok(())
    }

    /// Servers cache the files that are not open, and count on the client to watch them.
    async fn report_changes(&mut self, survey: Survey) -> Result<(), Trouble> {
        let changes: Vec<_> = (self.survey.iter().flat_map(|earlier| survey.changes_since(earlier)))
            .map(|(path, change)| json!({"uri": uri_of(path), "type": change as u8}))
            .collect();
        if !changes.is_empty() {
            self.connection.notify("workspace/didChangeWatchedFiles", json!({"changes": changes})).await?;
        }
        self.survey = Some(survey);
        Ok(())
    }

    /// Returns once the server has dealt with all that it was sent, which its refusal of an unknown method shows.
    async fn catch_up(&mut self) {
        let _ = timeout(COURTESY_PATIENCE, self.connection.request("$/gangway/ping", json!({}))).await;
    }

    async fn open(&mut self, mut document: Document) -> Result<(), Trouble> {
        document.version = self.next_version(&document.path);
        let Document { path, language_id, text, version } = &document;
        let item =
            json!({"uri": uri_of(path), "languageId": language_id, "version": version, "text": &**text});
        self.connection.notify("textDocument/didOpen", json!({"textDocument": item})).await?;
        self.documents.push(document);
        Ok(())
    }

    async fn change(&mut self, path: &Path, text: Arc<str>) -> Result<(), Trouble> {
        let version = self.next_version(path);
        let params = json!({"textDocument": {"uri": uri_of(path), "version": version}, "contentChanges": [{"text": &*text}]});
        self.connection.notify("textDocument/didChange", params).await?;
        if let Some(document) = self.documents.iter_mut().find(|open| open.path == path) {
            (document.text, document.version) = (text, version);
        }
        self.report_saved(path).await
    }

    /// Some checks only run on a save.
    async fn report_saved(&self, path: &Path) -> Result<(), Trouble> {
        if matches!(self.capability("/textDocumentSync/save"), Value::Null | Value::Bool(false)) {
            return Ok(());
        }
        self.connection.notify("textDocument/didSave", json!({"textDocument": identify(path)})).await
    }

    async fn close(&mut self, path: &Path) -> Result<(), Trouble> {
        self.connection.notify("textDocument/didClose", json!({"textDocument": identify(path)})).await?;
        self.documents.retain(|open| open.path != path);
        self.connection.news().send_modify(|news| drop(news.published.remove(path)));
        Ok(())
    }

    /// Forgets what was published about the file's earlier versions.
    fn next_version(&mut self, path: &Path) -> i64 {
        self.connection.news().send_modify(|news| drop(news.published.insert(path.to_owned(), None)));
        self.last_version += 1;
        self.last_version
    }

    fn capability(&self, pointer: &str) -> &Value {
        self.capabilities.as_ref().and_then(|all| all.pointer(pointer)).unwrap_or(&Value::Null)
    }
}

fn identify(path: &Path) -> Value {
    json!({"uri": uri_of(path)})
}

fn workspace_folders(root: &Path) -> Value {
    json!([{"uri": uri_of(root), "name": root.file_name().unwrap_or_default().to_string_lossy()}])
}
