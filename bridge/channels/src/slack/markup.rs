//! Slack's `mrkdwn`, written and read.

use crate::markup::{Dialect, Setting, Style, entities};

/// What a section holds. An edit takes 4,000, and is said to count escaped bytes.
const MAX_BYTES: usize = 3_000;

/// A zero-width space. There is no escape for a mark of style, but between two of these it is not taken for one.
const GAP: char = '\u{200b}';

/// Looks like a backtick, which nothing can keep from ending code within a line.
const FALSE_BACKTICK: &str = "\u{2cb}";

pub struct Markup;

impl Dialect for Markup {
    fn fits(&self, message: &str) -> bool {
        message.len() <= MAX_BYTES
    }

    fn escape(&self, text: &str, setting: Setting) -> String {
        entities(&match setting {
            Setting::Prose => defuse(text),
            Setting::Code if text.contains("```") => text.replace("``", &format!("`{GAP}`")),
            Setting::Code | Setting::Plain => text.to_owned(),
        })
    }

    fn wrap(&self, style: &Style, inner: &str) -> String {
        // No style but a block reaches past the end of a line.
        let each_line =
            |mark: &dyn Fn(&str) -> String| Vec::from_iter(inner.split('\n').map(mark)).join("\n");
        let between = |mark: char| {
            each_line(&|line| match line.trim() {
                "" => String::new(),
                line => format!("{mark}{line}{mark}"),
            })
        };
        match style {
            Style::Bold => between('*'),
            Style::Italic => between('_'),
            Style::Strike => between('~'),
            Style::Code => format!("`{}`", inner.replace('`', FALSE_BACKTICK)),
            // Slack would show the language as code.
            Style::Block { .. } => format!("```\n{inner}\n```"),
            Style::Quote => each_line(&|line| format!("> {line}")),
            Style::Link(url) => format!("<{}|{}>", entities(url), inner.replace('\n', " ")),
        }
    }
}

/// The ids of the people whom an incoming text mentions.
pub fn mentions(text: &str) -> impl Iterator<Item = &str> {
    text.split("<@").skip(1).filter_map(|rest| rest.split(['|', '>']).next())
}

/// An incoming text as the person typed it, less the mention of the bot.
pub fn as_typed(text: &str, bot: &str, name_of: impl Fn(&str) -> Option<String>) -> String {
    let (mut typed, mut rest) = (String::new(), text);
    while let Some((before, tail)) = rest.split_once('<')
        && let Some((inside, after)) = tail.split_once('>')
    {
        typed += &unescape(before);
        rest = after;
        let inside = unescape(inside);
        let (target, label) = inside.split_once('|').unwrap_or((&inside, ""));
        let or_label = |other: &str| if label.is_empty() { other } else { label }.to_owned();
        match target.split_at_checked(1) {
            Some(("@", id)) if id == bot => rest = after.strip_prefix(' ').unwrap_or(after),
            Some(("@", id)) => typed += &format!("@{}", name_of(id).unwrap_or_else(|| or_label(id))),
            Some(("#", id)) => typed += &format!("#{}", or_label(id)),
            Some(("!", group)) => typed += &or_label(&format!("@{group}")),
            _ if label.is_empty() => typed += target,
            // Slack makes a link of whatever looks like an address, such as `main.rs`.
            _ if ["", "http://", "https://", "mailto:", "tel:"]
                .iter()
                .any(|scheme| target.strip_prefix(scheme) == Some(label)) =>
            {
                typed += label
            }
            _ => typed += &format!("{label} ({target})"),
        }
    }
    (typed + &unescape(rest)).trim().to_owned()
}

pub fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// Sets apart the marks that could start a style. Those within a word or a URL stay as they are, fit to be copied.
fn defuse(text: &str) -> String {
    let mut defused = String::new();
    for word in text.split_inclusive(char::is_whitespace) {
        let is_alone = word.trim_end().len() == 1 && word.len() > 1;
        let is_url = word.contains("://") && word.starts_with(|first| !"*_~".contains(first));
        for next in word.chars() {
            let last = defused.chars().next_back();
            let is_mark = match next {
                '`' => true,
                '>' => matches!(last, None | Some('\n')),
                '*' | '_' | '~' => !is_alone && !is_url && !last.is_some_and(char::is_alphanumeric),
                _ => false,
            };
            if is_mark { defused.extend([GAP, next, GAP]) } else { defused.push(next) }
        }
    }
    defused
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markup::Document;

    #[test]
    fn markdown_becomes_mrkdwn() {
        for (markdown, expected) in [
            ("**a** *b* ~~c~~ `d<`", "*a* _b_ ~c~ `d&lt;`"),
            ("**a\nb**", "*a*\n*b*"),
            ("my_file_name has 2*3 * 4 <b items", "my_file_name has 2*3 * 4 &lt;b items"),
            ("a <!channel> <@U1> & @here", "a &lt;!channel&gt; &lt;@U1&gt; &amp; @here"),
            (r"\*a\* \` https://a.test/_b", "·*·a* ·`· https://a.test/_b"),
            (r"\> a", "·&gt;· a"),
            ("> a\n> b", "> a\n> b"),
            ("[a > b](https://a.test/?c&d|e)", "<https://a.test/?c&amp;d%7Ce|a &gt; b>"),
            ("```js\n`a` && *b*\n```", "```\n`a` &amp;&amp; *b*\n```"),
            ("````\n```\n````", "```\n`·``\n```"),
            ("`` a`b ``", "`a\u{2cb}b`"),
        ] {
            let messages = Document::from_markdown(markdown).messages(&Markup);
            assert_eq!(messages[0].markup.replace(GAP, "·"), expected);
        }
    }

    #[test]
    fn incoming_text_is_what_was_typed() {
        for (sent, typed) in [
            ("<@UB> a &amp;&amp; b &lt;c&gt; &amp;lt;", "a && b <c> &lt;"),
            ("ask <@U1> or <@U2>, <@UB|bot> now", "ask @Person 1 or @U2, now"),
            ("<!here> <!subteam^S1|@ops> <#C1|general> <#C2|>", "@here @ops #general #C2"),
            ("cat <http://main.rs|main.rs> <mailto:a@b.test|a@b.test>", "cat main.rs a@b.test"),
            ("<https://a.test/?b&amp;c> <https://a.test|this>", "https://a.test/?b&c this (https://a.test)"),
            ("<é> <> a < b", "é  a < b"),
        ] {
            assert_eq!(as_typed(sent, "UB", |id| (id == "U1").then(|| "Person 1".to_owned())), typed);
        }
    }
}
