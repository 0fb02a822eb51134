//! The task list on standard error.

use anstyle::Style;
use gangway_core::shelf::task::{TaskLine, TaskStatus};

use crate::screen::{self, ACTIVE, DIM, one_line};

/// With its mark, a line still fits a terminal of 80 columns.
const COLUMNS: usize = 72;

/// The list is printed at each change, so older ones are only counted.
const MAX_FINISHED_LINES: usize = 8;

pub fn show(tasks: &[TaskLine]) {
    let is_finished = |task: &&TaskLine| matches!(task.status, TaskStatus::Completed | TaskStatus::Cancelled);
    let mut to_skip = tasks.iter().filter(is_finished).count().saturating_sub(MAX_FINISHED_LINES);
    if to_skip > 0 {
        screen::tell(DIM, &format!("  … {to_skip} finished earlier"));
    }
    for task in tasks {
        if to_skip > 0 && is_finished(&task) {
            to_skip -= 1;
            continue;
        }
        let (style, mark, words) = match task.status {
            TaskStatus::Pending => (Style::new(), ' ', &task.title),
            TaskStatus::InProgress => (ACTIVE, '>', task.label.as_ref().unwrap_or(&task.title)),
            TaskStatus::Completed => (DIM, 'x', &task.title),
            TaskStatus::Cancelled => (DIM.strikethrough(), '-', &task.title),
        };
        screen::tell(style, &format!("  [{mark}] {}", one_line(words, COLUMNS)));
    }
}
