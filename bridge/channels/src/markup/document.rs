//! A text with styles on parts of it, read from Markdown or put together by hand.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::{Dialect, Setting, Style, Text};

/// A longer URL would leave a message no room for text.
const MAX_URL_BYTES: usize = 300;

const MAX_LANGUAGE_BYTES: usize = 20;

/// Deeper lists are not indented further.
const MAX_INDENT: usize = 6;

/// One long cell must not pad every row of its table.
const MAX_COLUMN_WIDTH: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub(super) text: String,
    /// In the order in which they start, outer ones first. None is within another of its kind.
    pub(super) spans: Vec<(Range<usize>, Style)>,
}

impl Document {
    pub fn from_markdown(markdown: &str) -> Self {
        let mut reader = Reader::default();
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        Parser::new_ext(markdown, options).for_each(|event| reader.take(event));
        reader.document
    }

    /// Adds text that stays text.
    pub fn plain(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    pub fn styled(mut self, style: Style, text: &str) -> Self {
        self.spans.push((self.text.len()..self.text.len() + text.len(), style));
        self.plain(text)
    }

    pub fn bold(self, text: &str) -> Self {
        self.styled(Style::Bold, text)
    }

    pub fn code(self, text: &str) -> Self {
        self.styled(Style::Code, &text.replace('\n', " "))
    }

    pub fn block(mut self, language: &str, code: &str) -> Self {
        self.end_lines(1);
        self.styled(Style::Block { language: language.to_owned() }, code.trim_end()).plain("\n")
    }

    /// Adds another document, on a new line.
    pub fn below(mut self, other: &Self) -> Self {
        self.end_lines(1);
        let shift = self.text.len();
        self.spans.extend(
            other.spans.iter().map(|(span, style)| (span.start + shift..span.end + shift, style.clone())),
        );
        self.plain(&other.text)
    }

    pub(super) fn render(&self, range: Range<usize>, dialect: &dyn Dialect) -> Text {
        let within = |(span, _): &&(Range<usize>, Style)| span.start < range.end && span.end > range.start;
        let spans: Vec<_> = self.spans.iter().filter(within).collect();
        let mut plain = self.slice(range.clone()).to_owned();
        for (span, style) in spans.iter().rev() {
            if let Style::Link(url) = style
                && self.slice(span.clone()) != url
            {
                plain.insert_str(span.end.min(range.end) - range.start, &format!(" ({url})"));
            }
        }
        let markup = self.mark_up(range, &spans, Setting::Prose, dialect);
        Text { markup, plain: dialect.escape(&plain, Setting::Plain) }
    }

    pub(super) fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    fn mark_up(
        &self,
        range: Range<usize>,
        mut spans: &[&(Range<usize>, Style)],
        setting: Setting,
        dialect: &dyn Dialect,
    ) -> String {
        let (mut markup, mut at) = (String::new(), range.start);
        while let [(span, style), rest @ ..] = spans {
            let (inner, later) = rest.split_at(rest.partition_point(|(other, _)| other.start < span.end));
            spans = later;
            let (start, end) = (span.start.max(at), span.end.min(range.end));
            let text = self.slice(start..end);
            let is_block = matches!(style, Style::Block { .. });
            let kept = if is_block { text.trim_start_matches('\n') } else { text.trim_start() };
            let start = start + text.len() - kept.len();
            let end = start + kept.trim_end().len();
            if start < end {
                let inside = if is_block || *style == Style::Code { Setting::Code } else { setting };
                markup += &dialect.escape(self.slice(at..start), setting);
                markup += &dialect.wrap(style, &self.mark_up(start..end, inner, inside, dialect));
                at = end;
            }
        }
        markup + &dialect.escape(self.slice(at..range.end), setting)
    }

    /// Makes the text end in this many line breaks, unless it is empty.
    fn end_lines(&mut self, count: usize) {
        let missing = count.saturating_sub(self.text.len() - self.text.trim_end_matches('\n').len());
        self.text += &"\n".repeat(if self.text.is_empty() { 0 } else { missing });
    }
}

/// Chats have no headings, lists or tables, so those become bold lines, bullets and code blocks.
#[derive(Default)]
struct Reader {
    document: Document,
    /// For each tag that is open, its span if it has one.
    open: Vec<Option<usize>>,
    styles: Vec<Style>,
    /// For each list that is open, its next number.
    lists: Vec<Option<u64>>,
    quotes: usize,
    table: Option<Vec<Vec<String>>>,
    /// Whether a bullet is the last that was written.
    is_at_bullet: bool,
    /// For each link that is open, a URL to write after it since it cannot be one.
    unlinked: Vec<Option<String>>,
}

impl Reader {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => {
                let style = self.start(tag);
                self.push(style);
            }
            Event::End(tag) => self.end(tag),
            Event::Code(text) => {
                self.push(Some(Style::Code));
                self.write(&text);
                self.pop();
            }
            // What looks like HTML is most often a placeholder or a comparison.
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.write(&text),
            Event::SoftBreak | Event::HardBreak => self.write("\n"),
            Event::Rule => {
                self.start_block();
                self.write("⎯⎯⎯");
            }
            Event::TaskListMarker(is_done) => self.write(if is_done { "☑ " } else { "☐ " }),
        }
    }

    fn start(&mut self, tag: Tag) -> Option<Style> {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => {
                let starts_line = !self.is_at_bullet;
                self.start_block();
                return (self.quotes > 0 && starts_line).then_some(Style::Quote);
            }
            Tag::Heading { .. } => {
                self.start_block();
                return Some(Style::Bold);
            }
            Tag::CodeBlock(kind) => {
                self.start_block();
                self.document.end_lines(1);
                let info = if let CodeBlockKind::Fenced(info) = &kind { &**info } else { "" };
                let language =
                    info.chars().take_while(|next| next.is_ascii_alphanumeric() || "+#-".contains(*next));
                return Some(Style::Block { language: language.take(MAX_LANGUAGE_BYTES).collect() });
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::List(first) => {
                self.start_block();
                self.lists.push(first);
            }
            Tag::Item => {
                self.document.end_lines(1);
                let indent = "    ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT));
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, *next + 1));
                self.write(
                    &number.map_or_else(|| format!("{indent}• "), |number| format!("{indent}{number}. ")),
                );
                self.is_at_bullet = true;
            }
            Tag::Table(_) => {
                self.start_block();
                self.table = Some(Vec::new());
            }
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|rows| rows.push(Vec::new())),
            Tag::TableCell => {
                self.table.iter_mut().flat_map(|rows| rows.last_mut()).for_each(|row| row.push(String::new()))
            }
            Tag::Emphasis => return Some(Style::Italic),
            Tag::Strong => return Some(Style::Bold),
            Tag::Strikethrough => return Some(Style::Strike),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let url = linkable(&dest_url).filter(|_| self.table.is_none());
                self.unlinked.push(url.is_none().then(|| dest_url.to_string()));
                return url.map(Style::Link);
            }
            _ => {}
        }
        None
    }

    fn end(&mut self, tag: TagEnd) {
        let span = self.open.last().copied().flatten().and_then(|index| self.document.spans.get(index));
        if let Some((range, Style::Link(url))) = span.cloned()
            && self.document.slice(range.start..self.document.text.len()).trim().is_empty()
        {
            self.write(&url);
        }
        self.pop();
        match tag {
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Item => self.is_at_bullet = false,
            TagEnd::Heading(_) | TagEnd::Paragraph => self.document.end_lines(1),
            TagEnd::Table => {
                let table = lay_out(&self.table.take().unwrap_or_default());
                self.document = std::mem::take(&mut self.document).block("", &table);
            }
            TagEnd::Link | TagEnd::Image => {
                if let Some(url) =
                    self.unlinked.pop().flatten().filter(|url| !self.document.text.ends_with(url))
                {
                    self.write(&format!(" ({url})"));
                }
            }
            _ => {}
        }
    }

    fn push(&mut self, style: Option<Style>) {
        let is_new = |style: &Style| {
            !self.styles.iter().any(|open| std::mem::discriminant(open) == std::mem::discriminant(style))
        };
        let style = style.filter(|style| self.table.is_none() && is_new(style));
        let Document { text, spans } = &mut self.document;
        self.open.push(style.is_some().then_some(spans.len()));
        spans.extend(style.clone().map(|style| (text.len()..text.len(), style)));
        self.styles.extend(style);
    }

    fn pop(&mut self) {
        if let Some((range, _)) =
            self.open.pop().flatten().and_then(|index| self.document.spans.get_mut(index))
        {
            range.end = self.document.text.len();
            self.styles.pop();
        }
    }

    fn start_block(&mut self) {
        if !std::mem::take(&mut self.is_at_bullet) {
            self.document.end_lines(if self.lists.is_empty() { 2 } else { 1 });
        }
    }

    fn write(&mut self, text: &str) {
        self.is_at_bullet = false;
        let cell = self.table.as_mut().and_then(|rows| rows.last_mut()?.last_mut());
        *cell.unwrap_or(&mut self.document.text) += text;
    }
}

/// Other schemes can ping a person or open an app.
fn linkable(url: &str) -> Option<String> {
    let is_web = url.starts_with("https://") || url.starts_with("http://");
    let encode = |byte: u8| match byte {
        b'"' | b'\'' | b'`' | b'<' | b'>' | b'(' | b')' | b'[' | b']' | b'|' | b'\\' | ..=b' ' | 0x7f.. => {
            format!("%{byte:02X}")
        }
        _ => char::from(byte).to_string(),
    };
    Some(url.bytes().map(encode).collect::<String>()).filter(|url| is_web && url.len() <= MAX_URL_BYTES)
}

fn lay_out(rows: &[Vec<String>]) -> String {
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).map(|width| width.min(MAX_COLUMN_WIDTH)).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    lines.insert(lines.len().min(1), line(&widths.iter().map(|width| "-".repeat(*width)).collect()));
    lines.join("\n")
}
