//! The patterns of rules, in which only `*` is special, since commands and URLs are full of `?`, `[` and `{`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text in which `*` stands for anything, `\*` for a star and `\\` for a backslash. A final ` *` also matches nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pattern(String);

impl Pattern {
    pub fn anything() -> Self {
        Self("*".to_owned())
    }

    pub fn exactly(text: &str) -> Self {
        Self(text.replace('\\', r"\\").replace('*', r"\*"))
    }

    pub fn starting_with(text: &str) -> Self {
        Self(Self::exactly(text).0 + "*")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// All that it spells out, without its stars and escapes.
    pub(crate) fn literal(&self) -> String {
        self.pieces().concat()
    }

    /// Whether it is written like a path or a URL.
    pub(super) fn is_place(&self) -> bool {
        !self.0.contains(' ') && (self.0.starts_with(['/', '~']) || self.0.contains("://"))
    }

    pub(super) fn is_exactly(&self, text: &str) -> bool {
        self.pieces() == [text]
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let pieces = self.pieces();
        fits(&pieces, text) || (self.0.ends_with(" *") && fits(&pieces, &format!("{text} ")))
    }

    pub(super) fn matches_in_any_case(&self, text: &str) -> bool {
        Self(self.0.to_lowercase()).matches(&text.to_lowercase())
    }

    /// Like [`Self::matches`], but a star in the host does not reach into the path.
    pub(super) fn matches_url(&self, url: &str) -> bool {
        match (split_url(&self.0), split_url(url)) {
            (Some((origin, path)), Some((its_origin, its_path))) => {
                Self(origin.to_lowercase()).matches(its_origin) && Self(path.to_owned()).matches(its_path)
            }
            _ => self.matches(url),
        }
    }

    /// Whether some text that starts so would match.
    pub(super) fn may_match_from(&self, start: &str) -> bool {
        match self.pieces().as_slice() {
            [whole] => whole.starts_with(start),
            [first, ..] => first.starts_with(start) || start.starts_with(first.as_str()),
            [] => false,
        }
    }

    /// The texts between the stars.
    fn pieces(&self) -> Vec<String> {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        let mut rest = self.0.chars().peekable();
        while let Some(next) = rest.next() {
            match next {
                '*' => pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(rest.next_if(|escaped| matches!(escaped, '*' | '\\')).unwrap_or('\\')),
                _ => piece.push(next),
            }
        }
        pieces.push(piece);
        pieces
    }
}

fn fits(pieces: &[String], text: &str) -> bool {
    let [first, middle @ .., last] = pieces else { return pieces == [text] };
    let between = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    let after_piece = |rest, piece: &String| str::split_once(rest, piece.as_str()).map(|(_, after)| after);
    between.and_then(|between| middle.iter().try_fold(between, after_piece)).is_some()
}

fn split_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    url.split_at_checked(scheme.len() + "://".len() + rest.find('/')?)
}
