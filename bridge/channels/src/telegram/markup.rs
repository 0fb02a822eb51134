//! Telegram's HTML.

use crate::markup::{Dialect, Setting, Style, entities};

/// In UTF-16 units. Telegram does not count tags, so counting them errs on the safe side.
const MAX_MESSAGE_UNITS: usize = 4_096;

/// Telegram ignores any more, and a name in code that is ignored would ping.
const MAX_STYLES: usize = 100;

const END_TAGS: [&str; 7] = ["</b>", "</i>", "</s>", "</code>", "</pre>", "</blockquote>", "</a>"];

/// It shows as nothing, and lets no line break there.
const WORD_JOINER: char = '\u{2060}';

pub struct Markup;

impl Dialect for Markup {
    fn fits(&self, message: &str) -> bool {
        message.encode_utf16().count() <= MAX_MESSAGE_UNITS
            && END_TAGS.iter().map(|tag| message.matches(tag).count()).sum::<usize>() <= MAX_STYLES
    }

    fn escape(&self, text: &str, setting: Setting) -> String {
        match setting {
            Setting::Prose => entities(&defuse(text)),
            Setting::Code => entities(text),
            Setting::Plain => defuse(text),
        }
    }

    fn wrap(&self, style: &Style, inner: &str) -> String {
        match style {
            Style::Bold => format!("<b>{inner}</b>"),
            Style::Italic => format!("<i>{inner}</i>"),
            Style::Strike => format!("<s>{inner}</s>"),
            Style::Code => format!("<code>{inner}</code>"),
            Style::Block { language } if language.is_empty() => format!("<pre>{inner}</pre>"),
            Style::Block { language } => {
                format!("<pre><code class=\"language-{language}\">{inner}</code></pre>")
            }
            Style::Quote => format!("<blockquote>{inner}</blockquote>"),
            Style::Link(url) => format!("<a href=\"{}\">{inner}</a>", entities(url)),
        }
    }
}

/// Telegram finds each `@name` by itself, and pings its owner. One within a word, as in an e-mail address, is none.
fn defuse(text: &str) -> String {
    let mut safe = String::new();
    for word in text.split_inclusive(char::is_whitespace) {
        let mut is_url = false;
        for next in word.chars() {
            is_url |= safe.ends_with("://");
            match next {
                '@' if safe.ends_with(|last: char| last.is_ascii_alphanumeric()) => safe.push(next),
                // An invisible character would break the link.
                '@' if is_url && safe.ends_with('/') => safe += "%40",
                '@' => safe.extend([next, WORD_JOINER]),
                _ => safe.push(next),
            }
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markup::Document;

    #[test]
    fn markdown_becomes_html_that_pings_nobody() {
        for (markdown, expected) in [
            ("a_b 2*3 <b & c", "a_b 2*3 &lt;b &amp; c"),
            ("**a** *b* ~~c~~ `<d>`", "<b>a</b> <i>b</i> <s>c</s> <code>&lt;d&gt;</code>"),
            ("```c\n@a & b\n```", "<pre><code class=\"language-c\">@a &amp; b</code></pre>"),
            (
                "> [a](https://a.test/?b&c)",
                "<blockquote><a href=\"https://a.test/?b&amp;c\">a</a></blockquote>",
            ),
            (
                "@name (@name) @**name** `@name`",
                "@\u{2060}name (@\u{2060}name) @\u{2060}<b>name</b> <code>@name</code>",
            ),
            ("a@b.test https://a.test/@name /help", "a@b.test https://a.test/%40name /help"),
        ] {
            assert_eq!(Document::from_markdown(markdown).messages(&Markup)[0].markup, expected);
        }
        assert_eq!(Document::from_markdown("`@name` <b").messages(&Markup)[0].plain, "@\u{2060}name <b");
    }

    #[test]
    fn a_message_is_bounded_in_units_and_in_styles() {
        for (piece, times, messages) in
            [("語", 4_096, 1), ("🙂", 2_049, 2), ("`a` ", 100, 1), ("`a` ", 101, 2)]
        {
            assert_eq!(Document::from_markdown(&piece.repeat(times)).messages(&Markup).len(), messages);
        }
    }
}
