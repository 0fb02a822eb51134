//! Markdown with front matter, as skills and profiles are written for this and other products.

use std::collections::{HashMap, HashSet};

use gangway_protocol::text;
use serde_json::{Value, json};

use super::{Name, one_line};
use crate::Error;

/// The most that the Agent Skills format allows.
const MAX_DESCRIPTION_BYTES: usize = 1_024;
/// Claude Code's names for tools, where lower case does not make ours of them.
const OTHER_NAMES: [(&str, &[&str]); 14] = [
    ("bash", &["terminal", "process"]),
    ("read", &["file_read", "file_list"]),
    ("ls", &["file_list"]),
    ("write", &["file_write"]),
    ("edit", &["file_edit", "file_patch"]),
    ("multiedit", &["file_edit", "file_patch"]),
    ("notebookread", &["file_read"]),
    ("notebookedit", &["notebook_edit"]),
    ("webfetch", &["web_fetch"]),
    ("websearch", &["web_search"]),
    ("todowrite", &["task"]),
    ("askuserquestion", &["ask_user"]),
    ("agent", &["subagent"]),
    ("Task", &["subagent"]),
];

pub(super) struct Document {
    /// By their names in lower case, with `_` for `-`.
    fields: HashMap<String, Value>,
    pub body: String,
}

impl Document {
    pub fn parse(content: &str) -> Result<Self, Error> {
        let content = content.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = content.trim_start().split_inclusive('\n');
        let (head, body): (String, String) = if lines.next().is_some_and(|first| first.trim() == "---") {
            if !lines.clone().any(|line| line.trim_end() == "---") {
                return Err(Error::Invalid(
                    "the front matter has no end: close it with a line of ---".to_owned(),
                ));
            }
            (lines.by_ref().take_while(|line| line.trim_end() != "---").collect(), lines.collect())
        } else {
            (String::new(), content)
        };
        if body.trim().is_empty() {
            return Err(Error::Invalid("there are no instructions after the front matter".to_owned()));
        }
        let fields =
            serde_saphyr::from_str::<HashMap<String, Value>>(&head).unwrap_or_else(|_| by_lines(&head));
        let fields = fields
            .into_iter()
            .map(|(name, value)| (name.trim().to_lowercase().replace(['-', ' '], "_"), value));
        Ok(Self { fields: fields.collect(), body: body.trim().to_owned() })
    }

    /// The first of these that there is: the name given, the document's own, and that of its file.
    pub fn name(&self, given: Option<&Name>, of_file: Option<&str>) -> Result<Name, Error> {
        let own = self.text("name");
        let missing = || Err(Error::Unnamed);
        given.cloned().map(Ok).or_else(|| own.as_deref().or(of_file).map(str::parse)).unwrap_or_else(missing)
    }

    /// What it is for and when to use it, or else its first line.
    pub fn description(&self) -> String {
        let said = ["description", "when_to_use"].iter().filter_map(|name| self.text(name));
        let said = said.reduce(|what, when| format!("{what} {when}"));
        let first = || self.body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
        text::preview(&one_line(&said.unwrap_or_else(first)), MAX_DESCRIPTION_BYTES)
    }

    pub fn model(&self) -> Option<String> {
        self.text("model").filter(|model| model != "inherit")
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Names and globs, as in the `tools` setting. `None` if it restricts nothing.
    pub fn tools(&self) -> Option<Vec<String>> {
        let listed =
            |names: [&str; 2]| names.iter().find_map(|name| self.text(name)).map(|text| tool_names(&text));
        let removed = listed(["disallowed_tools", "disallowedtools"]).into_iter().flatten();
        if ["allowed_tools", "tools"]
            .iter()
            .any(|name| self.fields.get(*name).is_some_and(|it| it == "[]" || *it == json!([])))
        {
            return Some(vec!["!*".to_owned()]);
        }
        let is_all =
            |names: &Vec<String>| ["all", "all tools", "inherit"].contains(&names.join(" ").as_str());
        let allowed = listed(["allowed_tools", "tools"]).filter(|names| !is_all(names)).unwrap_or_default();
        Some(allowed.into_iter().chain(removed.map(|name| format!("!{name}"))).collect::<Vec<_>>())
            .filter(|tools| !tools.is_empty())
    }

    fn text(&self, name: &str) -> Option<String> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = match self.fields.get(name)? {
            Value::Null => return None,
            Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
            // Tools as switches: `{write: false}` leaves all others on.
            Value::Object(switches) if name == "tools" => {
                let off = switches.iter().filter(|(_, is_on)| is_on.as_bool() == Some(false));
                let mut names: Vec<_> = off.map(|(tool, _)| format!("!{tool}")).collect();
                if names.is_empty() {
                    names.extend(switches.keys().cloned());
                }
                names.join(", ")
            }
            other => plain(other),
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// Much front matter is not YAML, most often for a colon in a description. It is still plain what it means.
fn by_lines(head: &str) -> HashMap<String, Value> {
    let mut fields: Vec<(String, String)> = Vec::new();
    for line in head.lines().filter(|line| !line.starts_with('#')) {
        let field = line.split_once(':').filter(|_| line.starts_with(char::is_alphabetic));
        match (field, fields.last_mut()) {
            (Some((name, value)), _) => {
                let is_prose = name.trim().eq_ignore_ascii_case("description");
                let value = value.split(" #").next().filter(|_| !is_prose).unwrap_or(value);
                fields.push((name.to_owned(), value.trim().trim_start_matches(['|', '>', '-']).to_owned()));
            }
            (None, Some((_, value))) => *value += &format!("\n{}", line.trim().trim_start_matches("- ")),
            (None, None) => {}
        }
    }
    fields.into_iter().map(|(name, value)| (name, value.trim().trim_matches(['"', '\'']).into())).collect()
}

/// What follows a name in brackets, as in `Bash(git status:*)`, is dropped: it is the operator's rules that judge commands.
pub(crate) fn tool_names(list: &str) -> Vec<String> {
    let (mut depth, mut in_comment) = (0_usize, false);
    let outside_brackets = |next: char| {
        in_comment = next != '\n' && (in_comment || (next == '#' && depth == 0));
        if in_comment {
            return ' ';
        }
        let is_outside = depth == 0 && next != '(';
        depth = (depth + usize::from(next == '(')).saturating_sub(usize::from(next == ')'));
        if is_outside && !",[]\"'".contains(next) { next } else { ' ' }
    };
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for word in list.chars().map(outside_brackets).collect::<String>().split_whitespace() {
        let (sign, word) = word.strip_prefix('!').map_or(("", word), |rest| ("!", rest));
        let lower = match word.strip_prefix("mcp__") {
            // A server's name stands for all its tools.
            Some(server) if !server.contains("__") && !server.contains('*') => format!("{word}__*"),
            Some(_) => word.to_owned(),
            None => word.to_lowercase(),
        };
        let ours = OTHER_NAMES.iter().find(|(other, _)| *other == word || *other == lower);
        for name in ours.map_or(&[lower.as_str()][..], |(_, ours)| ours) {
            let name = format!("{sign}{name}");
            if seen.insert(name.clone()) {
                names.push(name);
            }
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_reads_alike_however_it_is_written() {
        for content in [
            "---\nname: Fix It\ndescription: \"Use when: it fails\"\nallowed-tools: Bash(git add:*), Read\n---\nBody\n---\nMore",
            "\u{feff}\r\n--- \r\nName: fix-it\r\ndescription: Use when: it fails\r\ntools: [Bash, Read]\r\n---\r\n\r\nBody\r\n---\r\nMore\r\n",
            "---\nname: fix-it\ndescription: >-\n  Use when:\n  it fails\ntools:\n  - Bash(a) \n  - Read\nmodel: inherit\n---\nBody\n---\nMore",
            "---\rname: 'fix-it'\rdescription: Use when: it\r  fails\rallowed_tools:\r- bash\r- read\r---\rBody\r---\rMore",
            "---\nname: fix-it\ndescription: 'Use when:'\nwhen_to_use: it fails\nallowed-tools: Bash(a) Bash(b (c)) Read\n---\nBody\n---\nMore",
        ] {
            let document = Document::parse(content).unwrap();
            assert_eq!(document.name(None, Some("file")).unwrap().as_str(), "fix-it", "{content}");
            assert_eq!(document.description(), "Use when: it fails", "{content}");
            assert_eq!(
                document.tools().unwrap(),
                ["terminal", "process", "file_read", "file_list"],
                "{content}"
            );
            assert_eq!((document.model(), document.body.as_str()), (None, "Body\n---\nMore"), "{content}");
        }
    }

    #[test]
    fn a_tool_that_is_switched_off_or_commented_out_is_not_given() {
        for (head, expected) in [
            ("tools:\n  write: false\n  bash: true", Some("!file_write")),
            ("tools:\n  grep: true", Some("grep")),
            ("description: a: b\ntools:\n  - Grep # not Write\n  # - Bash\n  - Glob", Some("grep glob")),
            (
                "tools: mcp__wiki, mcp__db__Query, !Bash",
                Some("mcp__wiki__* mcp__db__Query !terminal !process"),
            ),
            ("tools: All tools", None),
            ("tools: []", Some("!*")),
            ("description: a: b\ntools: [] # none", Some("!*")),
        ] {
            let tools = Document::parse(&format!("---\n{head}\n---\nx")).unwrap().tools();
            assert_eq!(tools.map(|tools| tools.join(" ")).as_deref(), expected, "{head}");
        }
    }

    #[test]
    fn front_matter_is_optional_but_must_end() {
        let bare = Document::parse("# Title\nText").unwrap();
        assert_eq!((bare.description().as_str(), bare.tools()), ("Title", None));
        assert!(bare.name(None, None).is_err());
        assert_eq!(
            Document::parse("---\ndisallowedTools: Task, task\n---\nx").unwrap().tools().unwrap(),
            ["!subagent", "!task"]
        );
        for content in ["---\nname: a\nText", "---\nname: a\n---\n", ""] {
            assert!(Document::parse(content).is_err(), "{content}");
        }
    }
}
