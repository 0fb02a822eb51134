//! What can follow a `/` at the prompt: its own commands, and the agent's skills.

use gangway_core::shelf::Name;
use gangway_core::shelf::skill::Skill;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;

use crate::screen::{self, BOLD, DIM, one_line};

pub const HELP: &str = "\
/new            Start a new conversation. The sandbox and its files stay.
/model [NAME]   Show the model, or switch to provider/name or `default`.
/auto [on|off]  Switch auto-approve for this conversation.
/tasks          Show the agent's tasks.
/skills         List its skills. /NAME runs one, and Tab completes the name.
/help           Show this.
/quit           Leave, as Ctrl-D does.
Ctrl-C cancels a turn. End a line with \\ to add another.";

const COLUMNS: usize = 80;

/// What a long name leaves to a description.
const MIN_DESCRIPTION_COLUMNS: usize = 40;

pub struct Completion {
    pub skills: Vec<Skill>,
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line.get(..cursor).unwrap_or_default().to_lowercase();
        let own = HELP.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned);
        let all = own.chain(self.skills.iter().map(|skill| format!("/{}", skill.name)));
        let fitting = all.filter(|word| typed.starts_with('/') && word.starts_with(&typed));
        Ok((0, fitting.map(|word| word + " ").collect()))
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Validator for Completion {}

impl rustyline::Helper for Completion {}

/// Whether the bridge takes this `/word` for one of these skills.
pub fn names_one_of(word: &str, skills: &[Skill]) -> bool {
    let word = word.trim_start_matches('/');
    let mut names = [word.to_owned(), word.replace('_', "-")].into_iter().flat_map(Name::try_from);
    names.any(|name| skills.iter().any(|skill| skill.name == name))
}

pub fn list(skills: &[Skill]) {
    let width = skills.iter().map(|skill| skill.name.as_str().chars().count()).max().unwrap_or(0);
    let room = COLUMNS.saturating_sub(width + "/  ".len()).max(MIN_DESCRIPTION_COLUMNS);
    for Skill { name, description, .. } in skills {
        anstream::eprintln!("{BOLD}/{:width$}{BOLD:#}  {}", name.as_str(), one_line(description, room));
    }
    screen::tell(DIM, "What you write after the name goes to the skill.");
}
