//! Taking secrets out of text. It stops accidents: an agent that holds a secret can always disguise it.

use std::cmp::Reverse;

use serde_json::Value;

/// A shorter value would blot out ordinary text.
const MIN_SECRET_BYTES: usize = 4;

/// Tools show a text of many lines with numbers or prefixes between them, so its longer lines count by themselves.
const MIN_LINE_BYTES: usize = 16;

/// Every form costs time for all output, so only this many lines count, over all secrets: a few private keys.
const MAX_LINES: usize = 256;

/// Each form of each secret with what stands in for it, longest first.
#[derive(Clone, Default)]
pub struct Redactor(Vec<(String, String)>);

impl Redactor {
    pub fn new<'a>(secrets: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut forms, mut lines_left) = (Vec::new(), MAX_LINES);
        for (name, value) in secrets.map(|(name, value)| (name, value.trim())) {
            let in_json = Value::from(value).to_string();
            let whole =
                [value, in_json.trim_matches('"')].into_iter().filter(|form| form.len() >= MIN_SECRET_BYTES);
            let lines: Vec<_> = value
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= MIN_LINE_BYTES)
                .take(lines_left)
                .collect();
            lines_left -= lines.len();
            forms.extend(whole.chain(lines).map(|form| (form.to_owned(), format!("[secret {name}]"))));
        }
        forms.sort_by(|(a, _), (b, _)| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup_by(|(a, _), (b, _)| a == b);
        Self(forms)
    }

    pub fn text(&self, text: String) -> String {
        if self.0.is_empty() { text } else { self.scan(&text, End::Final).0 }
    }

    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// For a text that comes in pieces. What might be the start of a secret stays in `held` until more comes.
    pub fn piece(&self, held: &mut String, piece: String) -> String {
        if self.0.is_empty() {
            return piece;
        }
        let text = std::mem::take(held) + &piece;
        let (safe, rest) = self.scan(&text, End::Open);
        rest.clone_into(held);
        safe
    }

    /// Returns the redacted text, and its end if that has to wait.
    fn scan<'a>(&self, mut rest: &'a str, end: End) -> (String, &'a str) {
        // Most secrets are absent from most texts, and finding that out is quick.
        let candidates: Vec<_> =
            self.0.iter().filter(|(form, _)| end == End::Open || rest.contains(form)).collect();
        let mut redacted = String::with_capacity(rest.len());
        while let Some(next) = rest.chars().next() {
            if end == End::Open
                && candidates.iter().any(|(form, _)| form.len() > rest.len() && form.starts_with(rest))
            {
                break;
            }
            let found = candidates.iter().find(|(form, _)| rest.starts_with(form));
            let (taken, after) = rest.split_at(found.map_or(next.len_utf8(), |(form, _)| form.len()));
            redacted += found.map_or(taken, |(_, stand_in)| stand_in);
            rest = after;
        }
        (redacted, rest)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Final,
    Open,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor() -> Redactor {
        let key = "-----BEGIN-----\nthe first long line of a key\nend\n";
        Redactor::new(
            [("SHORT", "secret"), ("LONG", "secret-語-two"), ("KEY", key), ("PIN", "12"), ("Q", "a\"b\\c")]
                .into_iter(),
        )
    }

    #[test]
    fn secrets_are_replaced_by_their_names_however_the_text_is_split() {
        let text =
            "secret-語-two, secrets, 12,  2\tthe first long line of a key, {\"q\": \"a\\\"b\\\\c\"} sec.";
        let expected = "[secret LONG], [secret SHORT]s, 12,  2\t[secret KEY], {\"q\": \"[secret Q]\"} sec.";
        assert_eq!(redactor().text(text.to_owned()), expected);
        let mut held = String::new();
        assert_eq!(
            text.chars().map(|next| redactor().piece(&mut held, next.into())).collect::<String>(),
            expected
        );
    }
}
