//! What a tool can see and do while it runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::frames::{CallContext, Output};
use gangway_protocol::id::CallId;
use gangway_protocol::programs::{LanguageServer, Programs};
use gangway_protocol::result::ToolResult;
use gangway_protocol::{HOME, text};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::machine::Machine;
use crate::spill::Spill;

/// Notes may take this much of a result, and a third of a small one.
const MAX_NOTES_BYTES: usize = 2_000;

pub struct Context {
    pub machine: Arc<Machine>,
    id: CallId,
    call: CallContext,
    cancel: CancellationToken,
    output: broadcast::Sender<Output>,
    notes: Mutex<Vec<String>>,
    egress_since: Mutex<Option<Instant>>,
    new_working_directory: Mutex<Option<String>>,
}

impl Context {
    pub fn new(
        machine: Arc<Machine>,
        id: CallId,
        mut call: CallContext,
        cancel: CancellationToken,
        output: broadcast::Sender<Output>,
    ) -> Self {
        let notes = Mutex::new(std::mem::take(&mut call.notes));
        let (egress_since, new_working_directory) = Default::default();
        Self { machine, id, call, cancel, output, notes, egress_since, new_working_directory }
    }

    /// Unique, and safe in a file name.
    pub fn id(&self) -> &CallId {
        &self.id
    }

    /// `None` for all the calls that name no conversation.
    pub fn conversation(&self) -> Option<&str> {
        self.call.conversation.as_deref()
    }

    pub fn read_before_overwrite(&self) -> bool {
        self.call.read_before_overwrite
    }

    /// The agent's variables for commands.
    pub fn environment(&self) -> &BTreeMap<String, String> {
        &self.call.environment
    }

    pub fn programs(&self) -> &Programs {
        &self.call.programs
    }

    pub fn language_servers(&self) -> &[LanguageServer] {
        &self.call.language_servers
    }

    pub fn deadline(&self) -> Duration {
        self.call.deadline
    }

    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// The conversation's working directory, or the home folder if that is gone.
    pub fn working_directory(&self) -> PathBuf {
        let remembered = &self.call.working_directory;
        if remembered == HOME || Path::new(remembered).is_dir() {
            return remembered.into();
        }
        self.note(format!("The working directory {remembered} is gone, so this ran in {HOME}."));
        self.set_working_directory(HOME.to_owned());
        HOME.into()
    }

    pub fn set_working_directory(&self, directory: String) {
        *self.new_working_directory.lock() =
            Some(directory).filter(|new| *new != self.call.working_directory);
    }

    pub fn into_new_working_directory(self) -> Option<String> {
        self.new_working_directory.into_inner()
    }

    /// Makes a model's path absolute.
    pub fn resolve(&self, path: &str) -> PathBuf {
        resolve(path, || self.working_directory())
    }

    /// Adds a line to the end of the result, also if the call then fails.
    pub fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// From now on, each connection that is refused, fails or is reset is noted in the result.
    pub fn watch_egress(&self) {
        *self.egress_since.lock() = Some(Instant::now());
    }

    /// Shows output to whoever is watching. It is lost if they lag.
    pub fn stream(&self, output: Output) {
        // Nobody watches while the link is down.
        let _ = self.output.send(output);
    }

    /// How many bytes of content fit beside the notes so far.
    pub fn budget(&self) -> usize {
        self.call.max_result_bytes.saturating_sub(self.footer().len())
    }

    /// Adds the notes, and cuts a result that is over the budget.
    pub async fn fit(&self, mut result: ToolResult) -> ToolResult {
        let footer = self.footer();
        let budget = self.call.max_result_bytes.saturating_sub(footer.len());
        if result.content.len() > budget {
            let mut spill = Spill::new(format!("{}.txt", self.id));
            spill.write(result.content.as_bytes()).await;
            let notice = spill.notice(result.content.len() as u64);
            result.content = text::around_notice(&result.content, &notice, &result.content, budget);
            result.truncated = true;
        }
        if !footer.is_empty() && result.content.ends_with('\n') {
            result.content.pop();
        }
        result.content += &footer;
        result
    }

    fn footer(&self) -> String {
        let mut notes = self.notes.lock().clone();
        if let Some(since) = *self.egress_since.lock() {
            notes.extend(self.machine.egress.trouble_since(since));
        }
        let footer: String = notes.iter().map(|note| format!("\n[{note}]")).collect();
        text::preview(&footer, MAX_NOTES_BYTES.min(self.call.max_result_bytes / 3))
    }
}

/// Makes a path absolute: `~` is the home folder, and a relative one starts at `base`.
pub fn resolve(path: &str, base: impl FnOnce() -> PathBuf) -> PathBuf {
    let path = Path::new(path);
    let absolute = match path.strip_prefix("~") {
        Ok(below_home) => Path::new(HOME).join(below_home),
        Err(_) if path.is_absolute() => path.to_owned(),
        Err(_) => base().join(path),
    };
    absolute.components().collect()
}
