//! A model's glob.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use unicode_normalization::UnicodeNormalization;

use crate::tools::Failure;

/// Braces are compiled by recursion.
const MAX_BRACES: usize = 50;

pub struct PathPattern {
    glob: GlobSet,
    /// Nothing deeper can match.
    pub max_depth: usize,
}

impl PathPattern {
    /// As in `.gitignore`, a pattern without a slash matches at any depth. An error names `parameter`.
    pub fn new(parameter: &str, written: &str) -> Result<Self, Failure> {
        super::check_length(parameter, written)?;
        let bad = |why: &dyn std::fmt::Display| Failure(format!("`{parameter}` is not a valid glob: {why}."));
        if written.matches('{').count() > MAX_BRACES {
            return Err(bad(&format_args!("it has over {MAX_BRACES} braces")));
        }
        let pattern: String = match written.strip_prefix("./").or(written.strip_prefix('/')) {
            Some(anchored) => anchored.nfc().collect(),
            None if written.contains('/') => written.nfc().collect(),
            None => "**/".chars().chain(written.nfc()).collect(),
        };
        let build =
            |text: &str| GlobBuilder::new(text).literal_separator(true).empty_alternates(true).build();
        let mut globs = vec![build(&pattern).map_err(|error| bad(error.kind()))?];
        // Web frameworks name files like `[id].tsx`, and models copy such paths as they are.
        if pattern.contains('[') && !pattern.contains('\\') {
            globs.extend(build(&pattern.replace('[', r"\[").replace(']', r"\]")).ok());
        }
        let glob = GlobSet::new(globs).map_err(|error| bad(error.kind()))?;
        let max_depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
        Ok(Self { glob, max_depth })
    }

    pub fn matches(&self, path: &Path) -> bool {
        if path.as_os_str().as_bytes().is_ascii() {
            return self.glob.is_match(path);
        }
        // macOS stores accents apart from their letters.
        self.glob.is_match(path.to_string_lossy().nfc().collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_are_a_class_and_also_themselves() {
        let matches = |pattern: &str, path: &str| {
            PathPattern::new("pattern", pattern).is_ok_and(|pattern| pattern.matches(Path::new(path)))
        };
        assert!(matches("app/[id]/*.tsx", "app/[id]/page.tsx"));
        assert!(matches("[[...slug]].tsx", "pages/[[...slug]].tsx"));
        assert!(matches("*.[ch]", "src/main.c"));
        assert!(!matches("app/[id]/*.tsx", "app/id/page.tsx"));
    }
}
