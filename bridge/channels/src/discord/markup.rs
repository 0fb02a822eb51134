//! Discord's kind of Markdown.

use crate::markup::{Dialect, Setting, Style};

const MAX_CHARACTERS: usize = 2_000;

/// Keeps backticks apart, since nothing can be escaped in code.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// The longest name of an emoji, which bounds the search for its end.
const MAX_EMOJI_NAME: usize = 64;

pub struct Markup;

impl Dialect for Markup {
    /// In UTF-16, which is the strictest way to count.
    fn fits(&self, message: &str) -> bool {
        message.encode_utf16().count() <= MAX_CHARACTERS
    }

    /// Discord has no messages without markup, so plain text is escaped too.
    fn escape(&self, text: &str, setting: Setting) -> String {
        match setting {
            Setting::Code => text.to_owned(),
            Setting::Prose | Setting::Plain => text.split_inclusive('\n').map(escape_line).collect(),
        }
    }

    fn wrap(&self, style: &Style, inner: &str) -> String {
        match style {
            Style::Bold => format!("**{inner}**"),
            Style::Italic => format!("*{inner}*"),
            Style::Strike => format!("~~{inner}~~"),
            Style::Code if inner.contains('`') => {
                let pad = |is_needed| if is_needed { " " } else { "" };
                let (before, after) = (pad(inner.starts_with('`')), pad(inner.ends_with('`')));
                format!("{ZERO_WIDTH_SPACE}``{before}{}{after}``{ZERO_WIDTH_SPACE}", break_runs(inner, 1))
            }
            Style::Code => format!("`{inner}`"),
            Style::Block { language } => format!("```{language}\n{}\n```", break_runs(inner, 2)),
            Style::Quote => format!("> {}", inner.replace('\n', "\n> ")),
            Style::Link(url) if inner == format!("<{url}>") => inner.to_owned(),
            // Discord does not let one URL stand for another.
            Style::Link(url) if inner.contains("://") => format!("{inner} (<{url}>)"),
            Style::Link(url) => format!("[{inner}](<{url}>)"),
        }
    }
}

fn escape_line(line: &str) -> String {
    // The one place where a mark would start a heading, a quote or a list.
    let opening = line.trim_start();
    let after_number = opening.trim_start_matches(|next: char| next.is_ascii_digit());
    let is_numbered = after_number.len() < opening.len() && after_number.starts_with(". ");
    let (mut escaped, mut rest) = (String::new(), line);
    while let Some(next) = rest.chars().next() {
        // Within a URL a backslash would be part of it. The brackets do not show, and say where it ends.
        if let Some((url, after)) = split_url(rest) {
            escaped += &format!("<{url}>");
            rest = after;
            continue;
        }
        let after = rest.strip_prefix(next).unwrap_or_default();
        let is_mark = match next {
            '\\' | '*' | '_' | '~' | '`' | '|' | '[' | ']' | '<' => true,
            '#' | '>' | '-' => rest.len() == opening.len(),
            '.' => is_numbered && rest.len() == after_number.len(),
            ':' => starts_with_emoji_name(after),
            _ => false,
        };
        escaped.extend(is_mark.then_some('\\').into_iter().chain([next]));
        rest = after;
    }
    escaped
}

/// The URL that the text starts with, and the rest. Punctuation at its end belongs to the sentence.
fn split_url(text: &str) -> Option<(&str, &str)> {
    let address = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"))?;
    if !address.starts_with(|next: char| next.is_alphanumeric() || next == '[') {
        return None;
    }
    let word = text.split(|next: char| next.is_whitespace() || "<>\"`".contains(next)).next()?;
    let mut url = word.trim_end_matches(['.', ',', ':', ';', '!', '?', '\'', ')', ']']);
    let unclosed = url.matches('(').count().saturating_sub(url.matches(')').count());
    let closing = word.strip_prefix(url)?.bytes().take_while(|byte| *byte == b')').count();
    url = word.get(..url.len() + closing.min(unclosed))?;
    text.split_at_checked(url.len())
}

fn starts_with_emoji_name(text: &str) -> bool {
    let is_of_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_+-".contains(byte);
    let length = text.bytes().take(MAX_EMOJI_NAME).take_while(is_of_name).count();
    length > 0 && text.as_bytes().get(length) == Some(&b':')
}

/// Leaves no more than `longest` backticks in a row.
fn break_runs(code: &str, longest: usize) -> String {
    let (mut broken, mut run) = (String::new(), 0);
    for next in code.chars() {
        run = if next == '`' { run + 1 } else { 0 };
        if run > longest {
            broken.push(ZERO_WIDTH_SPACE);
            run = 1;
        }
        broken.push(next);
    }
    broken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markup::Document;

    /// Shows a zero-width space as `·`.
    fn markup(document: &Document) -> String {
        document.messages(&Markup).remove(0).markup.replace(ZERO_WIDTH_SPACE, "·")
    }

    #[test]
    fn text_shows_as_written_and_urls_stay_whole() {
        for (text, expected) in [
            (r"a_b 2*3 ~c~ ||d|| `e` C:\f", r"a\_b 2\*3 \~c\~ \|\|d\|\| \`e\` C:\\f"),
            ("<@1> <t:2> [a](b) :ok: 1:2", r"\<@1> \<t:2> \[a\](b) \:ok: 1:2"),
            ("# a #b\n > c > d\n-# e-f\n12. g. 1.5", "\\# a #b\n \\> c > d\n\\-# e-f\n12\\. g. 1.5"),
            ("See https://a.test/b_c_d?e=*~, f_", r"See <https://a.test/b_c_d?e=*~>, f\_"),
            ("(https://a.test/b_(c)).", "(<https://a.test/b_(c)>)."),
            ("https://a.test<@1> http://*", r"<https://a.test>\<@1> http://\*"),
        ] {
            assert_eq!(markup(&Document::default().plain(text)), expected);
        }
    }

    #[test]
    fn styles_are_marked_and_no_backtick_ends_code() {
        for (markdown, expected) in [
            ("**a** _b_ ~~c~~ `d_*`", "**a** *b* ~~c~~ `d_*`"),
            ("> a\n> b", "> a\n> b"),
            ("``` a``b` ```", "·``a`·`b` ``·"),
            ("``````sh\n`a` `````\n``````", "```sh\n`a` ``·``·`\n```"),
            (
                "[a](https://a.test/b_c) <https://a.test/d_e>",
                "[a](<https://a.test/b_c>) <https://a.test/d_e>",
            ),
            ("[https://a.test](https://b.test)", "<https://a.test> (<https://b.test>)"),
        ] {
            assert_eq!(markup(&Document::from_markdown(markdown)), expected);
        }
    }
}
