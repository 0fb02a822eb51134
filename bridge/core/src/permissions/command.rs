//! What is known of programs: which run other commands, and how widely an answer about one can be remembered.

use super::pattern::Pattern;

/// Programs that run the command in their arguments, each with its short options that take a value, and the number
/// of operands before that command.
const WRAPPERS: [(&str, &str, usize); 20] = [
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("chroot", "", 1),
    ("command", "", 0),
    ("coproc", "", 0),
    ("doas", "Cu", 0),
    ("env", "Cu", 0),
    ("exec", "a", 0),
    ("flock", "Ew", 1),
    ("ionice", "cn", 0),
    ("nice", "n", 0),
    ("nohup", "", 0),
    ("setsid", "", 0),
    ("stdbuf", "eio", 0),
    ("strace", "EIOPSUXabeopsu", 0),
    ("sudo", "CDRTUghprtu", 0),
    ("time", "fo", 0),
    ("timeout", "ks", 1),
    ("watch", "nq", 0),
    ("xargs", "EILPadns", 0),
];

const SHELLS: &str = "bash sh dash zsh ash ksh su";

/// Programs that run or destroy whatever they are given, so that only the very same use of one is remembered.
const OPEN_ENDED: &str =
    "python node deno bun perl ruby php lua pwsh eval source trap find awk gawk sed ssh rm dd mv chmod chown";

/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str =
    "git gh npm npx pnpm yarn pip uv uvx poetry cargo go apt apt-get docker kubectl make";

pub struct Word {
    /// Without its quotes if it is fixed, and otherwise as written.
    pub text: String,
    /// Whether its value is known before the script runs.
    pub is_fixed: bool,
}

/// What a command runs besides its own program.
pub enum Inner<'a> {
    Command(&'a [Word]),
    /// These words, joined.
    Script(&'a [Word]),
    /// Whatever comes on its input.
    Input,
}

/// How widely "always" and "never" can reach.
pub enum Reach {
    Pattern(Pattern),
    ThisCommand,
    /// Its words do not say what it does.
    WholeScript,
}

impl Word {
    pub fn program(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The program without a version, as in `python3.12`.
    fn family(&self) -> &str {
        self.program().trim_end_matches(|last: char| last.is_ascii_digit() || last == '.')
    }

    fn is_name(&self) -> bool {
        self.is_fixed && !self.text.starts_with('-')
    }

    fn has_option(&self, letter: char) -> bool {
        self.text
            .strip_prefix('-')
            .is_some_and(|letters| !letters.starts_with('-') && letters.contains(letter))
    }

    fn is_open_ended(&self) -> bool {
        self.text == "."
            || [SHELLS, OPEN_ENDED].iter().any(|list| is_in(list, self.family()))
            || WRAPPERS.iter().any(|(name, ..)| *name == self.program())
    }
}

pub fn inner<'a>(program: &str, arguments: &'a [Word]) -> Vec<Inner<'a>> {
    match program {
        "eval" | "trap" => vec![Inner::Script(arguments)],
        "command" if arguments.first().is_some_and(|first| matches!(&*first.text, "-v" | "-V")) => Vec::new(),
        "find" => {
            let is_start = |word: &Word| is_in("-exec -execdir -ok -okdir", &word.text);
            arguments.split(is_start).skip(1).map(Inner::Command).collect()
        }
        _ if is_in(SHELLS, program) => behind_shell(arguments).into_iter().collect(),
        _ => match WRAPPERS.iter().find(|(name, ..)| *name == program) {
            Some((_, with_value, operands)) => behind_wrapper(arguments, with_value, *operands),
            None => Vec::new(),
        },
    }
}

pub fn reach(words: &[Word]) -> Reach {
    let Some((first, arguments)) = words.split_first() else { return Reach::ThisCommand };
    if first.is_open_ended() && !arguments.iter().any(Word::is_name) {
        return Reach::WholeScript;
    }
    let length = match arguments.first().map(|second| &*second.text) {
        _ if !is_in(WITH_SUBCOMMANDS, first.family()) => 1,
        Some("run" | "exec") => 3,
        _ => 2,
    };
    match words.get(..length) {
        Some(lead) if lead.iter().all(|word| word.is_name() && !word.is_open_ended()) => {
            Reach::Pattern(Pattern::starting_with(&format!("{} ", spell(lead))))
        }
        _ => Reach::ThisCommand,
    }
}

/// Words with one space between them, and quotes only around one that could be taken for several.
pub fn spell(words: &[Word]) -> String {
    let spell_one = |word: &Word| {
        let needs_quotes =
            word.is_fixed && (word.text.is_empty() || word.text.contains([' ', '\t', '\n', '\'']));
        if needs_quotes { format!("'{}'", word.text.replace('\'', r"'\''")) } else { word.text.clone() }
    };
    words.iter().map(spell_one).collect::<Vec<_>>().join(" ")
}

pub fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn behind_shell(arguments: &[Word]) -> Option<Inner<'_>> {
    let first_operand = |from: usize| {
        let is_value = |at: usize| at > 0 && arguments[at - 1].has_option('o');
        (from..arguments.len()).find(|&at| !arguments[at].text.starts_with('-') && !is_value(at))
    };
    if let Some(option) = arguments.iter().position(|word| word.has_option('c')) {
        // With no script here, a wrapper such as `xargs` adds one.
        return Some(first_operand(option).map_or(Inner::Input, |at| Inner::Script(&arguments[at..=at])));
    }
    let file = first_operand(0);
    let options = &arguments[..file.unwrap_or(arguments.len())];
    let only_tells = options.iter().any(|word| is_in("--version --help", &word.text));
    let reads_input = file.is_none() || options.iter().any(|word| word.has_option('s'));
    (reads_input && !only_tells).then_some(Inner::Input)
}

fn behind_wrapper<'a>(arguments: &'a [Word], with_value: &str, mut operands: usize) -> Vec<Inner<'a>> {
    // Whether a long option takes a value is not known, so after each the program may be one word later.
    let (mut found, mut candidates) = (Vec::new(), 1);
    let mut rest = arguments.iter().enumerate();
    while let Some((at, word)) = rest.next().filter(|_| found.len() < candidates) {
        let is_variable = |name: &str| name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
        if let Some(name) = word.text.strip_prefix("--") {
            candidates += usize::from(!name.is_empty() && !name.contains('='));
        } else if let Some(letters) = word.text.strip_prefix('-') {
            if letters.find(|letter| with_value.contains(letter)).is_some_and(|at| at + 1 == letters.len()) {
                rest.next();
            }
        } else if operands > 0 {
            operands -= 1;
        } else if !word
            .text
            .trim_start_matches('"')
            .split_once('=')
            .is_some_and(|(name, _)| is_variable(name))
        {
            // As in `watch 'ls | wc'`.
            let is_script = word.text.contains(char::is_whitespace);
            found.push(if is_script { Inner::Script } else { Inner::Command }(&arguments[at..]));
        }
    }
    found
}
