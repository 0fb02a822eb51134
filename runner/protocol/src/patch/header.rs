//! The lines before a file's hunks: which file it is, and what becomes of it.

use super::{Operation, Reader, Section};

pub const GIT: &str = "diff --git ";

pub const NO_FILE: &str = "/dev/null";

/// Git's lines that change nothing.
const REMARKS: [&str; 4] = ["index ", "old mode ", "similarity index ", "dissimilarity index "];

#[derive(Default)]
struct Header {
    /// From `diff --git`, if both sides name the same file.
    git_path: Option<String>,
    is_new: bool,
    is_deleted: bool,
    is_copy: bool,
    from: Option<String>,
    to: Option<String>,
    executable: Option<bool>,
}

pub(super) fn read(reader: &mut Reader) -> Result<Section, String> {
    let unnamed = reader.problem("does not say which file it is about. Add `--- a/path` and `+++ b/path`");
    let mut header = Header::default();
    if let Some(names) = reader.peek(0).and_then(|line| line.strip_prefix(GIT)) {
        header.git_path = git_path(names);
        reader.advance();
        while let Some(line) = reader.peek(0)
            && header.take_in(line).map_err(|problem| reader.problem(problem))?
        {
            reader.advance();
        }
    }
    let executable = header.executable;
    let by_git = header.operation();
    let Some((old, new)) = reader.names() else {
        return Ok(Section { operation: by_git.ok_or(unnamed)?, executable, hunks: Vec::new() });
    };
    let by_names = match operation(old, new, by_git.as_ref()).map_err(|problem| reader.problem(problem))? {
        Operation::Change(path) if is_dated_as_missing(new) && !is_dated_as_missing(old) => {
            Operation::Delete(path)
        }
        other => other,
    };
    // Git has no `---` and `+++` for a bare rename, so other names after one are the next file's.
    let operation = match by_git {
        Some(by_git) if by_git.paths() != by_names.paths() => {
            return Ok(Section { operation: by_git, executable, hunks: Vec::new() });
        }
        Some(Operation::Change(_)) | None => by_names,
        Some(by_git) => by_git,
    };
    reader.advance();
    reader.advance();
    Ok(Section { operation, executable, hunks: Vec::new() })
}

impl Header {
    /// Whether the line is one of git's.
    fn take_in(&mut self, line: &str) -> Result<bool, &'static str> {
        let after = |starts: &[&str]| starts.iter().find_map(|start| line.strip_prefix(start));
        let is_special =
            |mode| line.ends_with(mode) && (line.starts_with("index ") || line.contains("mode "));
        if is_special(" 120000") || is_special(" 160000") {
            return Err("is about a symbolic link or a submodule. Use `git apply` in `terminal`");
        }
        if let Some(mode) = after(&["new file mode ", "new mode "]) {
            self.is_new |= line.starts_with("new file");
            self.executable = Some(mode.trim_end().ends_with("755"));
        } else if line.starts_with("deleted file mode ") {
            self.is_deleted = true;
        } else if let Some(path) = after(&["rename from ", "copy from "]) {
            (self.from, self.is_copy) = (Some(name(path)?), line.starts_with("copy"));
        } else if let Some(path) = after(&["rename to ", "copy to "]) {
            self.to = Some(name(path)?);
        } else {
            return Ok(after(&REMARKS).is_some());
        }
        Ok(true)
    }

    fn operation(self) -> Option<Operation> {
        Some(match self.from.zip(self.to) {
            Some((from, to)) if self.is_copy => Operation::Copy { from, to },
            Some((from, to)) => Operation::Rename { from, to },
            None if self.is_new => Operation::Create(self.git_path?),
            None if self.is_deleted => Operation::Delete(self.git_path?),
            None => Operation::Change(self.git_path?),
        })
    }
}

/// `diff -N` dates a file that does not exist at the start of 1970, in local time.
fn is_dated_as_missing(line: &str) -> bool {
    line.contains("\t1970-01-01 ") || line.contains("\t1969-12-31 ")
}

/// What the lines `---` and `+++` ask for.
fn operation(old_line: &str, new_line: &str, by_git: Option<&Operation>) -> Result<Operation, &'static str> {
    let (old, new) = (name(old_line)?, name(new_line)?);
    // Git knows its prefixes, which can be any or none.
    if let Some([from, to]) = by_git.map(Operation::paths) {
        let is = |name: &str, path| name == path || name == NO_FILE || below_first_folder(name) == Some(path);
        if is(&old, from) && is(&new, to) {
            let (from, to) = (from.to_owned(), to.to_owned());
            return Ok(match () {
                () if old == NO_FILE => Operation::Create(to),
                () if new == NO_FILE => Operation::Delete(from),
                () if from == to => Operation::Change(to),
                () => Operation::Rename { from, to },
            });
        }
    }
    let bare = |name: &str, prefix| name.strip_prefix(prefix).unwrap_or(name).to_owned();
    let (from, to) = (bare(&old, "a/"), bare(&new, "b/"));
    let has_times = old_line.contains('\t') && new_line.contains('\t');
    Ok(match below_first_folder(&new) {
        _ if old == NO_FILE && new == NO_FILE => return Err("names no file, and nor does the next"),
        _ if old == NO_FILE => Operation::Create(to),
        _ if new == NO_FILE => Operation::Delete(from),
        _ if old == new => Operation::Change(new),
        _ if from == to => Operation::Change(to),
        _ if from != old && to != new => Operation::Rename { from, to },
        // `diff` compared two folders, or a file with its backup.
        Some(path) if has_times && below_first_folder(&old) == Some(path) => {
            Operation::Change(path.to_owned())
        }
        _ if old.strip_prefix(&new).is_some_and(|end| [".orig", ".bak", ".old", "~"].contains(&end)) => {
            Operation::Change(new)
        }
        _ => {
            return Err(
                "names another file than the next line. Give both the same path, or to rename, write \
                        `--- a/old` and `+++ b/new`",
            );
        }
    })
}

fn below_first_folder(path: &str) -> Option<&str> {
    Some(path.split_once('/')?.1)
}

/// Names can have spaces, so only where both are the same is it known where the first one ends.
fn git_path(names: &str) -> Option<String> {
    let (old, new) = names.split_at_checked(names.len() / 2)?;
    let (old, new) = (name(old).ok()?, name(new.strip_prefix(' ')?).ok()?);
    if old == new {
        return Some(new);
    }
    let path = below_first_folder(&new)?;
    (below_first_folder(&old)? == path && !path.is_empty()).then(|| path.to_owned())
}

/// A name without its quotes, or the time after it.
fn name(written: &str) -> Result<String, &'static str> {
    let name = match written.trim_start().strip_prefix('"') {
        Some(quoted) => String::from_utf8(unquote(quoted).ok_or("has a name whose quoting is broken")?)
            .map_err(|_| "has a name that is not UTF-8. Write it without quotes, as `file_list` shows it")?,
        None => written.split('\t').next().unwrap_or_default().trim().to_owned(),
    };
    if name.is_empty() || name.ends_with('/') { Err("lacks a file's name") } else { Ok(name) }
}

/// The bytes up to the closing quote, with C's escapes undone.
fn unquote(quoted: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut name) = (quoted.bytes(), Vec::new());
    loop {
        name.push(match bytes.next()? {
            b'"' => return Some(name),
            b'\\' => match bytes.next()? {
                first @ b'0'..=b'3' => {
                    u8::from_str_radix(str::from_utf8(&[first, bytes.next()?, bytes.next()?]).ok()?, 8)
                        .ok()?
                }
                itself @ (b'"' | b'\\') => itself,
                // These stand for the controls from BEL on, in order.
                letter => b'\x07' + b"abtnvfr".iter().position(|known| *known == letter)? as u8,
            },
            byte => byte,
        });
    }
}
