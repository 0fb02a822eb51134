//! Tool calls on standard error: what each does, the start of its output, and how it ended.

use std::collections::HashMap;

use gangway_core::agent::AgentId;
use gangway_core::message::{CallId, ToolResult};
use gangway_protocol::text;
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::send_file::SentFile;
use gangway_protocol::tools::web_screenshot::WebScreenshot;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::client::shell_result::ShellResult;
use crate::commands::own_command;
use crate::screen::{self, ACTIVE, BAD, BOLD, DIM, GOOD, WARNING, one_line};

/// With its marks and a duration, a line still fits a terminal of 80 columns.
const COLUMNS: usize = 68;

/// An error has its remedy at the end, so it may wrap.
const ERROR_COLUMNS: usize = 400;

const MAX_OUTPUT_LINES: usize = 5;

const MAX_HELD_LINE_BYTES: usize = 4_096;

pub struct Calls {
    agent: AgentId,
    running: HashMap<CallId, Running>,
    /// The call that the last line was about.
    newest: Option<CallId>,
}

struct Running {
    subject: String,
    since: Timestamp,
    unfinished_line: String,
    lines_shown: usize,
}

impl Calls {
    pub fn new(agent: AgentId) -> Self {
        Self { agent, running: HashMap::new(), newest: None }
    }

    pub fn is_any_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn start(&mut self, call: &CallId, tool: &str, arguments: &Map<String, Value>, at: Timestamp) {
        let known = gangway_core::tools::gist(arguments);
        let subject = known.map_or_else(|| Value::from(arguments.clone()).to_string(), str::to_owned);
        let (tool, subject) = (one_line(tool, COLUMNS / 2), subject.trim().replace('\n', " ↵ "));
        anstream::eprintln!(
            "{ACTIVE}●{ACTIVE:#} {BOLD}{tool}{BOLD:#} {}",
            one_line(&subject, COLUMNS.saturating_sub(tool.len()))
        );
        self.newest = Some(call.clone());
        self.running.insert(
            call.clone(),
            Running { subject, since: at, unfinished_line: String::new(), lines_shown: 0 },
        );
    }

    pub fn output(&mut self, call: &CallId, text: &str) {
        if let Some(running) = self.running.get_mut(call) {
            running.print(text);
        }
    }

    pub fn finish(&mut self, call: &CallId, tool: &str, result: &ToolResult, at: Timestamp) {
        let Some(mut running) = self.running.remove(call) else { return };
        let shell = ShellResult::read(result);
        if let Some(ShellResult { details, .. }) = &shell
            && running.lines_shown == 0
            && running.unfinished_line.is_empty()
        {
            running.print(&format!("{}\n{}", details.stdout, details.stderr));
        }
        running.print("\n");

        let (style, mark) = if result.is_error { (BAD, '✗') } else { (GOOD, '✓') };
        let saved =
            result.details.get("path").and_then(Value::as_str).filter(|_| tool == WebScreenshot::NAME);
        let mut outcome = match (&shell, saved) {
            (Some(shell), _) => {
                shell.details.exit_code.map_or("stopped".to_owned(), |code| format!("exit {code}"))
            }
            (None, Some(path)) => format!("saved {}", one_line(path, ERROR_COLUMNS)),
            (None, None) if result.is_error => one_line(&result.content, ERROR_COLUMNS),
            // A link is of use only whole.
            (None, None) if tool == "preview" => one_line(&summary(result), usize::MAX),
            (None, None) => one_line(&summary(result), COLUMNS),
        };
        // Calls that run side by side end in any order.
        if self.newest.replace(call.clone()).as_ref() != Some(call) {
            outcome = format!("{}: {outcome}", one_line(&running.subject, COLUMNS / 2));
        }
        let seconds = at.duration_since(running.since).as_secs_f64();
        anstream::eprintln!("  {style}{mark}{style:#} {outcome} {DIM}({seconds:.1} s){DIM:#}");
        for note in shell.iter().flat_map(|shell| &shell.notes) {
            screen::tell(WARNING, &format!("    {}", one_line(note, ERROR_COLUMNS)));
        }
        saved.inspect(|path| self.say_how_to_fetch(path));
    }

    pub fn file_sent(&self, SentFile { name, path, size, caption }: &SentFile) {
        let caption = caption.as_ref().map(|caption| format!(": {caption}")).unwrap_or_default();
        let line = format!("Sent you {name} ({}){caption}", text::size(*size));
        screen::tell(BOLD, &format!("  {}", one_line(&line, usize::MAX)));
        self.say_how_to_fetch(path);
    }

    fn say_how_to_fetch(&self, path: &str) {
        // The agent chose the path, and this line is made to be pasted into a shell.
        let source = format!("{}:{path}", self.agent);
        if let Ok(source) = shlex::try_quote(&source)
            && !source.contains(char::is_control)
        {
            screen::tell(DIM, &format!("    To fetch it: {} cp {source} .", own_command()));
        }
    }
}

impl Running {
    fn print(&mut self, output: &str) {
        for piece in output.split_inclusive('\n') {
            if self.lines_shown > MAX_OUTPUT_LINES {
                return;
            }
            self.unfinished_line += text::head(piece, MAX_HELD_LINE_BYTES - self.unfinished_line.len());
            if !piece.ends_with('\n') {
                continue;
            }
            let line = std::mem::take(&mut self.unfinished_line);
            let last_drawn = one_line(line.trim_end().rsplit('\r').next().unwrap_or_default(), COLUMNS);
            if !last_drawn.is_empty() {
                let shown = if self.lines_shown < MAX_OUTPUT_LINES { &last_drawn } else { "…" };
                screen::tell(DIM, &format!("  │ {shown}"));
                self.lines_shown += 1;
            }
        }
    }
}

/// A page's title, a folder's or a file's size, or else the first line.
fn summary(result: &ToolResult) -> String {
    let detail = |name| result.details.get(name).unwrap_or(&Value::Null);
    match (detail("title").as_str(), detail("entries").as_array(), detail("size").as_u64()) {
        (Some(title), ..) if !title.is_empty() => title.to_owned(),
        (_, Some(entries), _) => format!("{} listed", entries.len()),
        (.., Some(size)) if detail("status").is_null() => text::size(size),
        _ => result.content.trim().lines().next().unwrap_or_default().to_owned(),
    }
}
