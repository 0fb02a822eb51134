//! The question that each action puts to a server.

use std::path::Path;

use gangway_protocol::text;
use gangway_protocol::tools::lsp::{Action, Lsp};
use serde_json::json;

use super::listing::Finding;
use super::place::{self, Target};
use crate::language_server::messages::{Hover, Location, OneOrMany, Position, Symbol, path_of};
use crate::language_server::{Checked, Server, Trouble};
use crate::tools::Failure;

const MAX_NAME_BYTES: usize = 80;

pub enum Question {
    /// About the first of these targets of which the server knows anything.
    At {
        action: Action,
        line: u32,
        targets: Vec<(Target, Position)>,
    },
    Symbols,
    Diagnostics,
}

pub enum Answer {
    Found {
        heading: String,
        findings: Vec<Finding>,
    },
    /// See [`Checked`].
    Silent,
    Blind,
}

impl Question {
    pub fn new(call: &Lsp, source: &str) -> Result<Self, Failure> {
        let number = match (call.action, call.line.filter(|line| *line > 0)) {
            (Action::Symbols, _) => return Ok(Self::Symbols),
            (Action::Diagnostics, _) => return Ok(Self::Diagnostics),
            (_, None) => return Err(Failure("This action needs `line`, and at best `column`.".to_owned())),
            (_, Some(number)) => number,
        };
        let line = source.lines().nth(number as usize - 1).ok_or_else(|| {
            Failure(format!("`line` is {number}, but the file ends at line {}.", source.lines().count()))
        })?;
        let locate = |target: Target| {
            let position = target.position(number, line);
            (target, position)
        };
        let targets: Vec<_> =
            place::targets(line, call.column.filter(|column| *column > 0)).into_iter().map(locate).collect();
        if targets.is_empty() {
            return Err(Failure(format!("Line {number} has no name to ask about. Lines count from 1.")));
        }
        Ok(Self::At { action: call.action, line: number, targets })
    }

    pub async fn put(&self, server: &mut Server, path: &Path) -> Result<Answer, Trouble> {
        let (heading, findings) = match self {
            Self::At { action, line, targets } => first_known(*action, *line, targets, server, path).await?,
            Self::Symbols => {
                let symbols: Option<_> = server.ask("textDocument/documentSymbol", path, json!({})).await?;
                let mut findings = flatten(symbols.unwrap_or_default(), None, path);
                findings.sort();
                (counted(findings.len(), "symbol"), findings)
            }
            Self::Diagnostics => {
                let mut problems = match server.check().await? {
                    Checked::Found(problems) => problems,
                    Checked::Silent => return Ok(Answer::Silent),
                    Checked::Blind => return Ok(Answer::Blind),
                };
                problems.sort_by_key(|problem| (problem.severity.unwrap_or(1), problem.range.start));
                let findings = problems.iter().map(|problem| Finding {
                    path: path.to_owned(),
                    position: problem.range.start,
                    text: Some(problem.describe()),
                });
                (counted(problems.len(), "problem"), findings.collect())
            }
        };
        Ok(Answer::Found { heading, findings })
    }
}

async fn first_known(
    action: Action,
    line: u32,
    targets: &[(Target, Position)],
    server: &mut Server,
    path: &Path,
) -> Result<(String, Vec<Finding>), Trouble> {
    let name = |(target, _): &(Target, Position)| {
        format!("`{}` at {line}:{}", text::preview(&target.text, MAX_NAME_BYTES), target.column)
    };
    let names = |targets: &[_]| targets.iter().map(name).collect::<Vec<_>>().join(", ");
    let noun = match action {
        Action::Definition => "definition",
        Action::References => "reference",
        _ => "description",
    };
    for (tried, target) in targets.iter().enumerate() {
        let findings = ask_at(action, target.1, server, path).await?;
        if !findings.is_empty() {
            let others = match &targets[tried + 1..] {
                [] => String::new(),
                others => format!(" (give `column` for {})", names(others)),
            };
            return Ok((format!("{} for {}{others}", counted(findings.len(), noun), name(target)), findings));
        }
    }
    Ok((format!("{} for {}", counted(0, noun), names(targets)), Vec::new()))
}

async fn ask_at(
    action: Action,
    position: Position,
    server: &mut Server,
    path: &Path,
) -> Result<Vec<Finding>, Trouble> {
    let mut params = json!({"position": position});
    let method = match action {
        Action::Definition => "textDocument/definition",
        Action::References => {
            params["context"] = json!({"includeDeclaration": true});
            "textDocument/references"
        }
        _ => {
            let hover: Option<Hover> = server.ask("textDocument/hover", path, params).await?;
            let text = hover.map(Hover::text).filter(|text| !text.is_empty());
            return Ok(Vec::from_iter(text.map(|text| Finding {
                path: path.to_owned(),
                position,
                text: Some(text),
            })));
        }
    };
    let locations: Option<OneOrMany<Location>> = server.ask(method, path, params).await?;
    let mut findings: Vec<_> = (locations.into_iter().flat_map(OneOrMany::into_vec))
        .map(|Location { uri, range }| Finding {
            path: path_of(&uri).unwrap_or_else(|| uri.into()),
            position: range.start,
            text: None,
        })
        .collect();
    findings.sort();
    findings.dedup();
    Ok(findings)
}

/// The JSON parser has bounded the depth.
fn flatten(symbols: Vec<Symbol>, parent: Option<&str>, path: &Path) -> Vec<Finding> {
    let mut findings = Vec::new();
    for symbol in symbols {
        let name = match parent.or(symbol.container_name.as_deref()).filter(|parent| !parent.is_empty()) {
            Some(parent) => format!("{}.{}", text::preview(parent, MAX_NAME_BYTES), symbol.name),
            None => symbol.name.clone(),
        };
        let text = Some(format!("{} {name}", symbol.kind()));
        findings.push(Finding { path: path.to_owned(), position: symbol.start(), text });
        findings.extend(flatten(symbol.children.unwrap_or_default(), Some(&name), path));
    }
    findings
}

fn counted(count: usize, noun: &str) -> String {
    if count == 0 { format!("no {noun}s") } else { text::counted(count, noun) }
}
