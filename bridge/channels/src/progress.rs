//! The one message that shows how a turn is getting on.

use gangway_core::message::CallId;
use gangway_protocol::text;
use serde_json::{Map, Value};

use crate::markup::{Document, Style};

/// With the limits below, this keeps it within one message on every platform, however much is escaped.
const MAX_LINES: usize = 6;

const MAX_SUBJECT_BYTES: usize = 70;

const MAX_REMARK_BYTES: usize = 160;

#[derive(Default)]
pub struct Progress {
    pub is_auto_approved: bool,
    /// What the model last said between its calls.
    pub remark: String,
    steps: Vec<Step>,
}

struct Step {
    call: CallId,
    line: String,
    /// `None` while it runs.
    has_failed: Option<bool>,
}

impl Progress {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn start(&mut self, call: CallId, tool: &str, arguments: &Map<String, Value>) {
        let subject = gangway_core::tools::gist(arguments).unwrap_or_default();
        let line = text::preview(
            format!("{tool} {}", subject.trim().replace('\n', " ↵ ")).trim(),
            MAX_SUBJECT_BYTES,
        );
        self.steps.push(Step { call, line, has_failed: None });
    }

    /// Returns whether the call is one of those shown.
    pub fn finish(&mut self, call: &CallId, is_error: bool) -> bool {
        self.steps
            .iter_mut()
            .rfind(|step| step.call == *call)
            .map(|step| step.has_failed = Some(is_error))
            .is_some()
    }

    pub fn document(&self, heading: &str) -> Document {
        let mut shown = Document::default().bold(heading);
        if self.is_auto_approved {
            shown = shown.plain(" · auto-approve is on");
        }
        let (earlier, newest) = self.steps.split_at(self.steps.len().saturating_sub(MAX_LINES));
        if !earlier.is_empty() {
            shown = shown.plain(&format!("\n… {} earlier", earlier.len()));
        }
        for Step { line, has_failed, .. } in newest {
            let mark = has_failed.map_or("⏳", |has_failed| if has_failed { "✗" } else { "✓" });
            shown = shown.plain(&format!("\n{mark} ")).code(line);
        }
        let remark = self.remark.split_whitespace().collect::<Vec<_>>().join(" ");
        shown.plain("\n").styled(Style::Italic, &text::preview(&remark, MAX_REMARK_BYTES))
    }
}
