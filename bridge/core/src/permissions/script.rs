//! Finding the commands in a shell script. What is not understood is never taken for harmless.

use tree_sitter::{Node, Parser};

use super::command::{self, Inner, Reach, Word, is_in, spell};
use super::part::Part;
use super::pattern::Pattern;

/// A longer script is not parsed, so that judging one is always quick.
const MAX_SCRIPT_BYTES: usize = 64_000;

const MAX_PARTS: usize = 256;

/// How many commands behind the wrappers of one are read.
const MAX_WRAPPED: usize = 16;

/// How many scripts within scripts, as in `bash -c`, are read.
const MAX_DEPTH: u8 = 3;

/// Syntax that runs nothing but the commands inside it.
const STRUCTURE: &str = "program list pipeline subshell negated_command redirected_statement if_statement elif_clause \
    else_clause while_statement do_group case_statement case_item function_definition command_substitution \
    process_substitution command_name concatenation string string_content raw_string ansi_c_string word number \
    simple_expansion variable_name special_variable_name comment heredoc_redirect heredoc_start heredoc_body \
    heredoc_content heredoc_end herestring_redirect file_descriptor extglob_pattern brace_expression \
    variable_assignments test_operator binary_expression unary_expression parenthesized_expression regex array";

const KEYWORDS: &str = "! } if then elif else fi for select while until do done case esac function";

pub fn parts(script: &str) -> Vec<Part> {
    read(script, MAX_DEPTH)
}

fn read(script: &str, depth: u8) -> Vec<Part> {
    let mut parser = Parser::new();
    let is_ready = depth > 0
        && script.len() <= MAX_SCRIPT_BYTES
        && parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
    let Some(tree) = is_ready.then(|| parser.parse(script, None)).flatten() else {
        return vec![Part::unknown()];
    };
    let mut reader = Reader { script, depth, parts: Vec::new() };
    let mut is_understood = !tree.root_node().has_error() && !has_doubtful_spaces(script);
    let mut nodes = vec![tree.root_node()];
    while let Some(node) = nodes.pop() {
        if reader.parts.len() >= MAX_PARTS {
            is_understood = false;
            break;
        }
        is_understood &= reader.visit(node);
        nodes.extend(children(node).into_iter().rev());
    }
    reader.parts.extend((!is_understood).then(Part::unknown));
    reader.parts
}

/// Whether the parser would end a word where bash does not.
fn has_doubtful_spaces(script: &str) -> bool {
    let joins_words = |(at, _): (usize, &str)| {
        let (before, after) = script.split_at(at);
        let is_in_word = |next: char| !next.is_whitespace();
        before.ends_with(is_in_word) && after.trim_start_matches("\\\n").starts_with(is_in_word)
    };
    script.contains(|next: char| next.is_control() && !matches!(next, '\n' | '\t'))
        || script.match_indices("\\\n").any(joins_words)
        || script.contains("\n\\")
}

struct Reader<'a> {
    script: &'a str,
    depth: u8,
    parts: Vec<Part>,
}

impl<'a> Reader<'a> {
    /// Adds what the node itself does, and returns whether it is understood.
    fn visit(&mut self, node: Node) -> bool {
        let text = self.text(node);
        let fields = |name| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
        match node.kind() {
            "command" => self.command(node),
            "file_redirect" => {
                let targets = fields("destination");
                let is_copy = |target: &Node| text.contains(">&") && target.kind() == "number";
                let is_file = |target: &&Node| !is_copy(target) && self.text(**target) != "/dev/null";
                let operator = targets.first().and_then(Node::prev_sibling).map(|sign| sign.kind());
                if let Some(target) = targets.first().filter(is_file).filter(|_| operator != Some("<")) {
                    self.parts.push(Part::written(format!("> {}", self.word(*target).text)));
                }
                // The parser takes arguments that follow a redirection for more of its target.
                return targets.len() <= 1;
            }
            "heredoc_redirect" => return fields("argument").is_empty() && !self.hides_commands(node),
            "comment" => {
                let before = self.script.get(..node.start_byte()).unwrap_or_default();
                return before.is_empty() || before.ends_with([' ', '\t', '\n', ';']);
            }
            // The parser pairs backticks within backticks, and within quotes within them, otherwise than bash does.
            "command_substitution" if text.starts_with('`') => {
                return !text.contains(['\\', '#']) && text.matches('`').count() == 2;
            }
            "word" | "string_content" | "regex" | "extglob_pattern" => {
                let is_split = node.kind() == "word" && text.contains('\n');
                return !is_split && !has_substitution(text);
            }
            "for_statement" => {
                // A loop can set a variable that programs obey, and by custom those have capitals.
                let name = fields("variable").first().map_or("", |name| self.text(*name));
                self.parts
                    .extend(name.contains(char::is_uppercase).then(|| Part::written(format!("{name}="))));
            }
            "variable_assignment" if node.parent().is_some_and(|parent| is_command(parent.kind())) => {}
            "compound_statement" if text.starts_with('{') => {}
            "expansion" if is_plain_expansion(text) => {}
            // Within one, the parser passes over much that bash runs.
            "expansion" if text.contains(['(', '`', '\\', '\n']) => return false,
            kind if is_in(STRUCTURE, kind) => {}
            // Assignments, tests and arithmetic, which can all change what a later command does.
            _ => self.parts.push(Part::written(text.to_owned())),
        }
        true
    }

    fn command(&mut self, node: Node) {
        let is_word = |child: &Node| !child.kind().ends_with("redirect");
        let (settings, words): (Vec<_>, Vec<_>) = children(node)
            .into_iter()
            .filter(is_word)
            .partition(|child| child.kind() == "variable_assignment");
        let words: Vec<_> = words.into_iter().map(|word| self.word(word)).collect();
        let settings: String = settings.iter().map(|setting| format!("{} ", self.text(*setting))).collect();
        let mut part = Part::written(format!("{settings}{}", spell(&words)));
        // The parser took a keyword for a program, so it has misread the commands around it.
        self.parts
            .extend(words.first().filter(|first| is_in(KEYWORDS, &first.text)).map(|_| Part::unknown()));
        self.add_readings(&mut part, &words);
        match command::reach(&words) {
            _ if !settings.is_empty() => {}
            Reach::Pattern(pattern) if part.warning().is_none() => part.usual = Some(pattern),
            Reach::Pattern(_) | Reach::ThisCommand => {}
            Reach::WholeScript => part.usual = None,
        }
        // Then the same words can mean something else the next time.
        if words.iter().any(|word| !word.is_fixed) && part.usual == Some(Pattern::exactly(&part.names[0])) {
            part.usual = None;
        }
        self.parts.push(part);
    }

    /// Adds what a rule that restricts should see in a command, and in those that it runs.
    fn add_readings(&self, part: &mut Part, words: &[Word]) {
        let mut unread = vec![Inner::Command(words)];
        for _ in 0..=MAX_WRAPPED {
            match unread.pop() {
                None => return,
                Some(Inner::Command([])) => {}
                Some(Inner::Command([first, arguments @ ..])) if first.is_fixed => {
                    let line =
                        |arguments| format!("{} {}", first.program(), spell(arguments)).trim_end().to_owned();
                    part.likenesses.push(line(arguments));
                    if let Some(known) = arguments.iter().position(|word| !word.is_fixed) {
                        let lead = arguments[known].text.split(|next| "$`*?[{\"'\\".contains(next)).next();
                        part.known_starts.push(format!(
                            "{} {}",
                            line(&arguments[..known]),
                            lead.unwrap_or_default()
                        ));
                    }
                    unread.extend(command::inner(first.program(), arguments));
                }
                Some(Inner::Script(words)) if words.iter().all(|word| word.is_fixed) => {
                    let script = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
                    for inside in read(&script, self.depth - 1) {
                        part.likenesses.extend(inside.names.into_iter().chain(inside.likenesses));
                        part.known_starts.extend(inside.known_starts);
                    }
                }
                Some(_) => part.known_starts.push(String::new()),
            }
        }
        part.known_starts.extend((!unread.is_empty()).then(String::new));
    }

    fn word(&self, node: Node) -> Word {
        fn is_fixed(reader: &Reader, node: Node) -> bool {
            match node.kind() {
                "word" => !reader.text(node).contains(['*', '?', '[', '{', '$']),
                "number" | "raw_string" | "string_content" => node.named_child_count() == 0,
                "command_name" | "string" | "concatenation" => {
                    let is_dollar = |child: Node| child.kind() == "$";
                    !node.children(&mut node.walk()).any(is_dollar)
                        && children(node).into_iter().all(|child| is_fixed(reader, child))
                }
                _ => false,
            }
        }
        let written = self.text(node);
        let unquoted = shlex::split(written).and_then(|words| <[String; 1]>::try_from(words).ok());
        match unquoted.filter(|_| is_fixed(self, node)) {
            Some([text]) => Word { text, is_fixed: true },
            None => Word { text: written.to_owned(), is_fixed: false },
        }
    }

    /// The parser misses some substitutions in a here-document, and some of the lines that end one.
    fn hides_commands(&self, heredoc: Node) -> bool {
        let text_of = |kind| {
            children(heredoc)
                .into_iter()
                .find(|child| child.kind() == kind)
                .map_or("", |child| self.text(child))
        };
        let (start, body) = (text_of("heredoc_start"), text_of("heredoc_body"));
        let end = start.replace(['\'', '"', '\\'], "");
        let indent: &[char] = if self.text(heredoc).contains("<<-") { &['\t'] } else { &[] };
        let last_line = self.text(heredoc).rsplit('\n').next().map(|line| line.trim_start_matches(indent));
        let after = self.script.get(heredoc.end_byte()..).and_then(|rest| rest.chars().next());
        (end == start && has_substitution(body))
            || body.lines().any(|line| line.trim() == end)
            || last_line != Some(&end)
            || after.is_some_and(|next| next != '\n')
    }

    fn text(&self, node: Node) -> &'a str {
        self.script.get(node.byte_range()).unwrap_or_default()
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn is_command(kind: &str) -> bool {
    matches!(kind, "command" | "declaration_command")
}

/// `${NAME}`. Other forms can assign, or evaluate what a variable holds.
fn is_plain_expansion(text: &str) -> bool {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_'))
}

fn has_substitution(text: &str) -> bool {
    let unescaped = text.replace(r"\\", "").replace(r"\`", "").replace(r"\$", "");
    unescaped.contains('`') || unescaped.contains("$(")
}
