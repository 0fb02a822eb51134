//! A result of `terminal`, taken apart for a person.

use gangway_core::message::ToolResult;
use gangway_protocol::tools::terminal::TerminalDetails;

pub struct ShellResult {
    pub details: TerminalDetails,
    /// What the result says beside the output and the exit code, such as that a connection was refused.
    pub notes: Vec<String>,
}

impl ShellResult {
    /// `None` for the result of another tool, or of a command that could not run.
    pub fn read(result: &ToolResult) -> Option<Self> {
        let details: TerminalDetails = serde_json::from_value(result.details.clone().into()).ok()?;
        // Notes are the lines in brackets after the output, whose own last line may be in brackets too.
        let last_printed = details.stderr.lines().last().or(details.stdout.lines().last());
        let footer = result.content.lines().rev().take_while(|line| Some(*line) != last_printed);
        let mut notes: Vec<_> = footer
            .map_while(|line| line.strip_prefix('['))
            .map(|note| note.strip_suffix(']').unwrap_or(note).to_owned())
            .filter(|note| !note.starts_with("Exit code "))
            .collect();
        notes.reverse();
        // The bridge wrote this result itself, as for a call that was lost.
        if notes.is_empty() && details.exit_code.is_none() {
            notes.push(result.content.clone());
        }
        Some(Self { details, notes })
    }
}
