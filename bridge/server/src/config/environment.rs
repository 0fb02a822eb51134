//! Variables: the process's own, and behind them those of a `.env` file.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, anyhow};

use super::saved_text;

/// Each layer hides the ones after it. It has no `Debug`, since it holds keys.
pub struct Environment([HashMap<String, String>; 2]);

impl Environment {
    pub fn load() -> anyhow::Result<Self> {
        let process = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let file = saved_text::read_optional(Path::new(".env")).context("cannot read .env")?;
        Ok(Self([process.collect(), parse(&file.unwrap_or_default())?]))
    }

    /// A variable's value. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.iter().find_map(|layer| value(layer, name))
    }

    /// A variable's value, or the content of the file that its `_FILE` form names.
    pub fn secret(&self, name: &str) -> anyhow::Result<Option<String>> {
        for layer in &self.0 {
            if let Some(secret) = value(layer, name) {
                return Ok(Some(secret));
            }
            if let Some(path) = value(layer, &format!("{name}_FILE")) {
                let secret = saved_text::read(Path::new(&path))
                    .with_context(|| format!("cannot read the file in {name}_FILE"))?;
                anyhow::ensure!(!secret.trim().is_empty(), "the file in {name}_FILE is empty");
                return Ok(Some(secret.trim().to_owned()));
            }
        }
        Ok(None)
    }

    /// Lends [`Self::secret`] to code that cannot be told of a failure, and fails afterwards if a lookup did.
    pub fn lend<T>(&self, borrower: impl FnOnce(&dyn Fn(&str) -> Option<String>) -> T) -> anyhow::Result<T> {
        let failure = OnceCell::new();
        let made = borrower(&|name| self.secret(name).map_err(|error| failure.set(error)).ok()?);
        failure.into_inner().map_or(Ok(made), Err)
    }
}

fn value(layer: &HashMap<String, String>, name: &str) -> Option<String> {
    Some(layer.get(name)?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn parse(file: &str) -> anyhow::Result<HashMap<String, String>> {
    // The parser would take `pa$sword` for `pa` and an unset variable.
    let loses_text = |line: &str| {
        let value = line
            .split_once('=')
            .filter(|(name, _)| !name.contains('#'))
            .map_or("", |(_, value)| value.trim());
        let bare = value.split(" #").next().unwrap_or_default().replace("${", "").replace(r"\$", "");
        !value.starts_with('\'') && bare.contains('$')
    };
    if let Some(index) = file.lines().position(loses_text) {
        anyhow::bail!(
            ".env line {}: put single quotes around a value that has `$`, or write a variable as ${{NAME}}",
            index + 1
        );
    }
    dotenvy::from_read_iter(file.as_bytes()).collect::<Result<_, _>>().map_err(|error| {
        // The parser's own message quotes the line, which may hold a key.
        let before = match &error {
            dotenvy::Error::LineParse(fragment, _) => file.split_once(fragment.trim()).map(|(before, _)| before),
            _ => None,
        };
        let line = before.map(|before| format!(" line {}", before.matches('\n').count() + 1)).unwrap_or_default();
        anyhow!(".env{line}: write NAME=value, with single quotes around a value that has spaces, quotes, `$` or `\\`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_line_is_named_but_not_quoted() {
        let error = parse("A=1\n\nKEY=sk-secret and more\n").unwrap_err().to_string();
        assert!(error.starts_with(".env line 3:") && !error.contains("sk-secret"), "{error}");
    }

    #[test]
    fn a_dollar_sign_never_shortens_a_value_in_silence() {
        assert!(parse("A=1\nKEY=pa$sword").unwrap_err().to_string().starts_with(".env line 2:"));
        let parsed = parse("# A=$1\nA='pa$sword'\nB=${A}! # $5").unwrap();
        assert_eq!([&parsed["A"], &parsed["B"]], ["pa$sword", "pa$sword!"]);
    }

    #[test]
    fn the_process_wins_over_the_file_in_either_form() {
        let secret = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&secret, "\u{feff}from a file\r\n").unwrap();
        let process = format!("A=process\nB_FILE={}\nC=\nD_FILE=/no/such/file", secret.path().display());
        let environment =
            Environment([parse(&process).unwrap(), parse("A=file\nB=file\nexport C='file'").unwrap()]);
        let values = ["A", "B", "C"].map(|name| environment.secret(name).unwrap().unwrap());
        assert_eq!(values, ["process", "from a file", "file"]);
        assert!(environment.lend(|variable| variable("D")).unwrap_err().to_string().contains("D_FILE"));
    }
}
