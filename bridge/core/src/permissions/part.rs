//! What rules are matched against: each command, path or URL of a call.

use gangway_protocol::tools::Subject;
use gangway_protocol::{HOME, destructive};
use url::Url;

use super::pattern::Pattern;
use super::script;

#[derive(Debug, Default)]
pub struct Part {
    /// The ways to write it. A rule that allows must match one.
    pub names: Vec<String>,
    /// What else it may amount to. A rule that restricts also applies if it matches one of these.
    pub likenesses: Vec<String>,
    /// The starts of commands or paths whose rest is only known when they run.
    pub known_starts: Vec<String>,
    /// What "always" and "never" remember for it. With none, they remember the whole call.
    pub usual: Option<Pattern>,
    pub is_tree: bool,
    is_url: bool,
    /// Services take `Acme/Secret` for `acme/secret`, so a rule that restricts must too.
    may_ignore_case: bool,
}

impl Part {
    pub fn of(subject: &Subject, working_directory: &str) -> Vec<Self> {
        match subject {
            Subject::Script(text) => script::parts(text),
            Subject::Code(_) => vec![Self::unknown()],
            Subject::Path(path) => vec![Self::path(path, working_directory)],
            Subject::Tree(path) => vec![Self::tree(path, working_directory)],
            Subject::Url(url) => vec![Self::url(url)],
            Subject::Action { words, folders } => vec![Self::action(words, folders, working_directory)],
        }
    }

    /// Stands for a call that names nothing.
    pub fn nameless() -> Self {
        Self { usual: Some(Pattern::anything()), ..Self::default() }
    }

    /// Stands for commands that could be anything.
    pub fn unknown() -> Self {
        Self { known_starts: vec![String::new()], ..Self::default() }
    }

    pub fn written(text: String) -> Self {
        Self { usual: Some(Pattern::exactly(&text)), names: vec![text], ..Self::default() }
    }

    pub fn is(&self, pattern: &Pattern) -> bool {
        let matches =
            |name: &String| if self.is_url { pattern.matches_url(name) } else { pattern.matches(name) };
        *pattern == Pattern::anything() || self.names.iter().any(matches)
    }

    pub fn is_exactly(&self, pattern: &Pattern) -> bool {
        self.names.iter().any(|name| pattern.is_exactly(name))
    }

    pub fn resembles(&self, pattern: &Pattern) -> bool {
        self.is(pattern)
            || self.likenesses.iter().any(|likeness| pattern.matches(likeness))
            || (self.may_ignore_case && self.names.iter().any(|name| pattern.matches_in_any_case(name)))
    }

    pub fn may_turn_out(&self, pattern: &Pattern) -> bool {
        self.known_starts.iter().any(|start| pattern.may_match_from(start))
    }

    /// What it plainly destroys.
    pub fn warning(&self) -> Option<&'static str> {
        self.likenesses.iter().find_map(|likeness| destructive::effect_of_line(likeness))
    }

    /// A rule on a folder can restrict it, but only one on its words can allow it.
    fn action(words: &str, folders: &[String], working_directory: &str) -> Self {
        let is_elsewhere = folders.is_empty();
        let folders = folders.iter().map(|folder| Self::path(folder, working_directory));
        let likenesses = folders.flat_map(|folder| [folder.names, folder.likenesses]).flatten().collect();
        Self { likenesses, may_ignore_case: is_elsewhere, ..Self::written(words.to_owned()) }
    }

    /// It may turn out to read any file below it.
    fn tree(written: &str, working_directory: &str) -> Self {
        let mut part = Self { is_tree: true, ..Self::path(written, working_directory) };
        part.known_starts =
            part.names.iter().map(|name| format!("{}/", name.trim_end_matches('/'))).collect();
        if part.known_starts.iter().any(|start| format!("{HOME}/").starts_with(start)) {
            // Patterns for the home folder need not name it.
            part.known_starts.push(String::new());
        }
        part
    }

    /// Links are not followed, since only the sandbox knows them.
    fn path(written: &str, working_directory: &str) -> Self {
        let whole = match written.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{HOME}{rest}"),
            _ if written.starts_with('/') => written.to_owned(),
            _ => format!("{working_directory}/{written}"),
        };
        let mut steps = Vec::new();
        for step in whole.split('/') {
            match step {
                "" | "." => {}
                ".." => drop(steps.pop()),
                _ => steps.push(step),
            }
        }
        let absolute = format!("/{}", steps.join("/"));
        let mut part = Self::written(absolute.clone());
        if let Some(relative) = absolute.strip_prefix(&format!("{HOME}/")) {
            part.names.extend([format!("~/{relative}"), relative.to_owned()]);
        }
        // So that a rule against what is in a folder also keeps it from being listed or searched.
        part.likenesses = part.names.iter().map(|name| format!("{name}/")).collect();
        if let [folders @ .., _] = steps.as_slice()
            && !folders.is_empty()
        {
            part.usual = Some(Pattern::starting_with(&format!("/{}/", folders.join("/"))));
        }
        part
    }

    fn url(written: &str) -> Self {
        let written = written.trim();
        let has_scheme = |url: &Url| url.has_host() || url.scheme() == "file";
        let parsed = Url::parse(written).ok().filter(has_scheme);
        let Some(mut url) = parsed.or_else(|| Url::parse(&format!("https://{written}")).ok()) else {
            return Self::written(written.to_owned());
        };
        let host = url.host_str().map(|host| host.trim_end_matches('.').to_owned());
        // These only fail on a URL that cannot have such parts.
        let _ = (url.set_username(""), url.set_password(None), url.set_host(host.as_deref()));
        let mut part = Self { is_url: true, ..Self::written(url.to_string()) };
        match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => {
                part.likenesses = Self::path(&path.to_string_lossy(), HOME).names
            }
            _ => {
                let bare = url.as_str().split_once("://").map_or("", |(_, rest)| rest);
                part.likenesses = ["", "http://", "https://"].map(|scheme| format!("{scheme}{bare}")).into();
                part.usual = url.join("/").ok().map(|site| Pattern::starting_with(site.as_str()));
            }
        }
        part
    }
}
