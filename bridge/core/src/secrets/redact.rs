//! Taking secrets out of text. It stops accidents: an agent that holds a secret can always disguise it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytes::Bytes;
use serde_json::Value;

/// A shorter value would blot out ordinary text.
const MIN_SECRET_BYTES: usize = 4;

/// Tools show a text of many lines with numbers or prefixes between them, so its longer lines count by themselves.
const MIN_LINE_BYTES: usize = 16;

/// Every form costs time for all output, so only this many lines count, over all secrets: a few private keys.
const MAX_LINES: usize = 256;

/// Text that agrees with a secret this far is held back without a further look, which could cost the square of its length.
const MAX_COMPARED_BYTES: usize = 256;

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
        if self.0.is_empty() { text } else { self.scan(&text, text.len()).0 }
    }

    /// For a file, which need not be text. One that holds no secret stays as it is.
    pub fn bytes(&self, bytes: Bytes) -> Bytes {
        if !self.0.iter().any(|(form, _)| memchr::memmem::find(&bytes, form.as_bytes()).is_some()) {
            return bytes;
        }
        let mut redacted = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            redacted.extend(self.text(chunk.valid().to_owned()).into_bytes());
            redacted.extend(chunk.invalid());
        }
        redacted.into()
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
        let unfinished = self.0.iter().filter_map(|(form, _)| unfinished_start(&text, form)).min();
        let (safe, rest) = self.scan(&text, unfinished.unwrap_or(text.len()));
        rest.clone_into(held);
        safe
    }

    /// Redacts as far as `end`, or to the end of a secret that crosses it, and returns the rest too.
    ///
    /// Users choose both the secrets and the text, so each form gets one linear search. Trying every form at every
    /// place would let one message keep a thread busy for a minute.
    fn scan<'a>(&self, text: &'a str, end: usize) -> (String, &'a str) {
        // Starting a search costs as much as its form is long, and most pieces are short.
        let forms = self.0.split_at(self.0.partition_point(|(form, _)| form.len() > text.len())).1;
        let mut searches: Vec<_> = forms.iter().map(|(form, _)| text.match_indices(form.as_str())).collect();
        let mut find = |form: usize| {
            let (start, _) = searches[form].next().filter(|(start, _)| *start < end)?;
            Some(Reverse((start, form)))
        };
        let mut found: BinaryHeap<_> = (0..forms.len()).filter_map(&mut find).collect();
        let (mut redacted, mut done) = (String::with_capacity(end), 0);
        while let Some(Reverse((start, index))) = found.pop() {
            let (form, stand_in) = &forms[index];
            if start + form.len() > done {
                // There is nothing between secrets that overlap.
                redacted.extend([text.get(done..start).unwrap_or_default(), stand_in.as_str()]);
                done = start + form.len();
            }
            found.extend(find(index));
        }
        redacted += text.get(done..end).unwrap_or_default();
        (redacted, text.split_at(done.max(end)).1)
    }
}

/// The first place from which the rest of the text may be the start of this form, but not all of it.
fn unfinished_start(text: &str, form: &str) -> Option<usize> {
    let (text, form) = (text.as_bytes(), form.as_bytes());
    let agrees = |start: &usize| form.starts_with(&text[*start..text.len().min(start + MAX_COMPARED_BYTES)]);
    ((text.len() + 1).saturating_sub(form.len())..text.len()).find(agrees)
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

    #[test]
    fn no_part_is_left_of_secrets_that_overlap() {
        let redactor = Redactor::new([("A", "one-two"), ("B", "two-three")].into_iter());
        assert_eq!(redactor.text("(one-two-three)".to_owned()), "([secret A][secret B])");
    }

    #[test]
    fn long_secrets_are_found_in_a_text_that_nearly_matches_them_everywhere() {
        let values: Vec<_> = (10..14).map(|number| format!("{}{number}", "a".repeat(15_000))).collect();
        let redactor = Redactor::new(values.iter().map(|value| ("S", value.as_str())));
        let filler = "a".repeat(100_000);
        let text = format!("{filler}{}.", values.concat());
        let expected = format!("{filler}{}.", "[secret S]".repeat(values.len()));
        assert_eq!(redactor.text(text.clone()), expected);
        let mut held = String::new();
        let pieces = text.as_bytes().chunks(7_000).map(|piece| String::from_utf8(piece.to_vec()).unwrap());
        let shown: String = pieces.map(|piece| redactor.piece(&mut held, piece)).collect();
        assert_eq!(shown + &held, expected);
    }
}
