//! A page's main content as Markdown, or all of it where that cannot be told apart.

use std::io;

use dom_smoothie::{Config, Readability};
use gangway_protocol::text;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{BulletListMarker, HrStyle, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

use super::html::Page;

/// Chromium's own limit.
const MAX_DEPTH: usize = 512;

/// Picking the article out of more takes many seconds, and a page of that size is nearly all content.
const MAX_SCORED_ELEMENTS: usize = 20_000;

/// An article with a smaller share of the text outside menus is a scrap: one post of a thread, one item of a list.
const MIN_ARTICLE_PERCENT: usize = 90;

/// A page that loads more, and has no more letters than a "Loading…" or a plea for JavaScript is a shell.
const MAX_SHELL_LETTERS: usize = 100;

/// On a page with no more than this beside them, the menus are what there is to read.
const MAX_SPARSE_LETTERS: usize = 500;

const MAX_TITLE_BYTES: usize = 300;

/// Not a tab that is merely closed, nor what React streams in hiding and then moves into place.
const NEVER_SHOWN: &str = "script, style, template, svg, canvas, iframe, object, dialog:not([open]), \
    [hidden]:not([hidden=until-found], [role=tabpanel], [id^='S:']), \
    [style*='display:none'], [style*='display: none']";

const MENUS: &str = "nav, aside, footer, body > header, [role=navigation], [role=banner], [role=contentinfo]";

/// Carries from [`mark_gaps`] to [`table_part`] how many empty cells go before a cell.
const GAP: &str = "data-empty-before";

/// Pages write a huge `colspan` to mean the whole row.
const MAX_COLUMN_SPAN: usize = 30;

/// What a page itself marks as its content.
const MAIN: &str = "main, [role=main]";

/// What brings a page its content in a browser, and not here.
const LOADERS: &str = "script:not([type*=json]), iframe, frame, meta[http-equiv=refresh i]";

/// Where an application puts itself.
const EMPTY_MOUNT: &str = "#root:empty, #app:empty, #__next:empty, #__nuxt:empty, app-root:empty";

pub fn of_page(html: &str, url: &Url) -> io::Result<Page> {
    let page = parse(html)?;
    let document = &page.doc;
    if document.root().descendants_it().any(|node| node.ancestors_it(Some(MAX_DEPTH)).count() >= MAX_DEPTH) {
        return Err(io::Error::other("it is nested too deeply"));
    }
    let title = text::preview(&one_line(&document.select_single("title").text()), MAX_TITLE_BYTES);
    let loads_more = document.select(LOADERS).exists();
    let has_empty_mount = document.select(EMPTY_MOUNT).exists();
    document.select(NEVER_SHOWN).remove();
    document.select("[hidden]").remove_attr("hidden");
    flatten_code(&page);
    drop_idle_links(&page);
    make_links_absolute(&page, url);
    let whole = document.select("body").html();

    // Within the content, these hold warnings and footnotes.
    document.select("main aside, article aside, main footer, article footer").rename("div");
    document.select(MENUS).remove();
    document.select("noscript").remove();
    let content_letters = letters(&document.select("body").text());
    let is_sparse = content_letters <= MAX_SPARSE_LETTERS;
    let needs_browser =
        loads_more && (content_letters <= MAX_SHELL_LETTERS || (has_empty_mount && is_sparse));
    let is_most = |part: &str| letters(part) * 100 >= content_letters * MIN_ARTICLE_PERCENT;
    let main = document.select_single(MAIN);
    let text = if is_sparse {
        convert(&whole)?
    } else if is_most(&main.text()) {
        // Picking an article also drops parts within it by their class names, such as a warning in a `sidebar`.
        convert(&main.html())?
    } else {
        let content = document.html();
        let article = parse(&content)?.parse().ok().filter(|article| is_most(&article.text_content));
        convert(&article.map_or(content, |article| article.content))?
    };
    Ok(Page { title, text, needs_browser })
}

fn parse(html: &str) -> io::Result<Readability> {
    // Classes name the language of a block of code.
    let config =
        Config { max_elements_to_parse: MAX_SCORED_ELEMENTS, keep_classes: true, ..Config::default() };
    Readability::new(html, None, Some(config)).map_err(io::Error::other)
}

/// Leaves each block of code as plain text in a `code`, which alone gets a fence. A highlighter's `comment` would
/// otherwise be dropped from an article as a reader's.
fn flatten_code(page: &Readability) {
    for line in page.doc.select("pre div").iter() {
        let text = line.text();
        if !text.is_empty() && !text.ends_with('\n') && !line.select("br, div").exists() {
            line.append_html("<br>");
        }
    }
    let breaks = page.doc.select("pre br");
    breaks.rename("span");
    breaks.set_text("\n");
    for block in page.doc.select("pre").iter() {
        let (text, class) = (block.text(), block.select_single("code").attr("class"));
        if text.trim().is_empty() {
            continue;
        }
        block.set_html("<code></code>");
        let code = block.children();
        code.set_text(&text);
        code.set_attr("class", class.as_deref().unwrap_or_default());
    }
}

/// Icons and jumps within the page would cost a URL each, and tell a reader nothing.
fn drop_idle_links(page: &Readability) {
    for link in page.doc.select("a[href]").iter() {
        let is_jump = link.is("[href^='#']");
        let text = link.text();
        let is_sign = matches!(text.trim(), "#" | "§" | "¶");
        if (text.trim().is_empty() && !link.select("img[alt]:not([alt=''])").exists()) || (is_jump && is_sign)
        {
            link.remove();
        } else if is_jump {
            link.remove_attr("href");
        }
    }
}

fn make_links_absolute(page: &Readability, url: &Url) {
    let base = page.doc.select_single("base[href]").attr("href").and_then(|base| url.join(&base).ok());
    let base = base.as_ref().unwrap_or(url);
    for (selector, attribute) in [("a[href]", "href"), ("img[src]", "src")] {
        for element in page.doc.select(selector).iter() {
            let target = element.attr(attribute).and_then(|target| base.join(&target).ok());
            match target.filter(|target| !matches!(target.scheme(), "data" | "javascript" | "blob")) {
                Some(target) => element.set_attr(attribute, target.as_str()),
                None => element.remove_attr(attribute),
            }
            // Most only repeat the link's text.
            element.remove_attr("title");
        }
    }
}

fn convert(html: &str) -> io::Result<String> {
    let page = parse(html)?;
    page.doc.select("img:not([alt]), img[alt='']").remove();
    for table in page.doc.select("table").iter() {
        if table.is("[role=presentation]") || table.select("table, pre, h1, h2, h3").exists() {
            // It only lays out the page.
            let sections = table.children();
            for part in [&sections.children().children(), &sections.children(), &sections, &table] {
                part.filter("table, thead, tbody, tfoot, tr, td, th").rename("div");
            }
        }
    }
    mark_gaps(&page);
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        hr_style: HrStyle::Dashes,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).scripting_enabled(false);
    let converter =
        converter.add_handler(vec!["table", "thead", "tbody", "tfoot", "tr", "td", "th"], table_part);
    let converter = converter.add_handler(vec!["sup", "del", "s"], raised_or_struck);
    converter.build().convert(&*page.doc.select("body").html())
}

/// Markdown has no cells that span, so without empty ones in their place, those after them land in the wrong column.
fn mark_gaps(page: &Readability) {
    for section in page.doc.select("thead, tbody, tfoot").nodes() {
        // For each column, the first row that no cell covers.
        let mut free_from: Vec<usize> = Vec::new();
        for (number, row) in section.element_children().iter().enumerate() {
            let mut written = 0;
            for cell in row.element_children() {
                let span = |name: &str| {
                    cell.attr(name).and_then(|span| span.parse::<usize>().ok()).unwrap_or(1).max(1)
                };
                let gap = free_from.iter().skip(written).take_while(|free| **free > number).count();
                cell.set_attr(GAP, &gap.to_string());
                let start = written + gap;
                let end = start + span("colspan").min(MAX_COLUMN_SPAN);
                free_from.resize(free_from.len().max(end), 0);
                free_from[start..end].fill(number.saturating_add(span("rowspan")));
                written = start + 1;
            }
        }
    }
}

/// Unmarked, ten cubed would read as 103, and an old price as the price.
fn raised_or_struck(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let markdown = match element.node.tag_name()? {
        _ if content.trim().is_empty() => content,
        // A footnote's mark stands apart already.
        "sup" if content.contains('[') => content,
        "sup" => format!("^{content}"),
        _ => format!("~~{content}~~"),
    };
    Some(markdown.into())
}

/// htmd's own tables need a heading row, and pad every cell to the widest of its column.
fn table_part(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let lines = || content.lines().map(str::trim).filter(|line| !line.is_empty());
    let markdown = match element.node.tag_name()? {
        "td" | "th" => {
            let gap = element.node.attr(GAP).and_then(|gap| gap.parse::<usize>().ok()).unwrap_or(0);
            format!("{}|{}", "|".repeat(gap), one_line(&content).replace('|', "\\|"))
        }
        "tr" => format!("\n{}|\n", one_line(&content)),
        "table" => {
            let (rows, caption): (Vec<_>, Vec<_>) = lines().partition(|line| line.starts_with('|'));
            let columns = |row: &&str| row.replace("\\|", "").matches('|').count().saturating_sub(1);
            let rule = format!("|{}", "---|".repeat(rows.iter().map(columns).max()?));
            let (first, rest) = rows.split_first()?;
            format!("\n\n{}\n\n{first}\n{rule}\n{}\n\n", caption.join(" "), rest.join("\n"))
        }
        _ => format!("\n{content}\n"),
    };
    Some(markdown.replace("\n\n\n\n", "\n\n").into())
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn letters(text: &str) -> usize {
    text.chars().filter(|letter| letter.is_alphanumeric()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(html: &str) -> Page {
        of_page(html, &Url::parse("https://site.test/docs/a").unwrap()).unwrap()
    }

    #[test]
    fn structure_survives_and_links_are_absolute() {
        for (html, expected) in [
            ("<a href='../b?c#d' title=B>B</a>", "[B](https://site.test/b?c#d)"),
            (
                "<base href='//cdn.test/x/'><img src=a.png alt=A><img src=b.png>",
                "![A](https://cdn.test/x/a.png)",
            ),
            (
                "<p><a href='javascript:go()'>Go</a><img alt=dot src='data:image/png,AAAA'><b hidden>no</b>",
                "Go",
            ),
            ("<h2><a href=#a>A</a><a href=#a>¶</a><a href=/edit> </a></h2>", "## A"),
            ("<div role=tabpanel hidden>Windows</div>", "Windows"),
            ("<pre><code class=language-rust>a &lt; b\n  c</code></pre>", "```rust\na < b\n  c\n```"),
            ("<pre>a<br>  <a href=b>b</a></pre>", "```\na\n  b\n```"),
            ("<pre><code><div>a</div><div>b<br></div><div>c</div></code></pre>", "```\na\nb\nc\n```"),
            ("<p>10<sup>3</sup> for <del>9</del> 5", "10^3 for ~~9~~ 5"),
            (
                "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>e<tr><td>f<td>g</table>",
                "|a||b|\n|---|---|---|\n|c|d|e|\n||f|g|",
            ),
            ("<table><tr><td>a<td>b|c<tr><th>d<td></table>", "|a|b\\|c|\n|---|---|\n|d||"),
            (
                "<table><tr><td><h2>A</h2><td><table><tr><td>b<tr><td>c</table></table>",
                "## A\n\n|b|\n|---|\n|c|",
            ),
        ] {
            assert_eq!(page(html).text, expected, "{html}");
        }
    }

    #[test]
    fn an_article_loses_its_menus_but_a_thread_keeps_its_replies() {
        let prose =
            "<p>The tide turns twice a day, and the ferry, which is old, waits for it.</p>".repeat(12);
        let article =
            page(&format!("<nav><a href=/>Home</a></nav><article>{prose}</article><footer>Legal</footer>"));
        assert!(
            article.text.starts_with("The tide") && article.text.ends_with("for it."),
            "{}",
            article.text
        );
        let replies =
            "<div class=comment>It did not wait for me on Tuesday, whatever you say.</div>".repeat(20);
        let thread = page(&format!("<article>{prose}</article><div id=comments>{replies}</div>"));
        assert_eq!(thread.text.matches("Tuesday").count(), 20);
    }

    #[test]
    fn class_names_cost_no_part_of_the_content() {
        let prose =
            "<p>The tide turns twice a day, and the ferry, which is old, waits for it.</p>".repeat(40);
        let code = page(&format!("<article>{prose}<pre>go() <span class=hljs-comment>// Once</span></pre>"));
        assert!(code.text.contains("go() // Once"), "{}", code.text);
        let manual = page(&format!("<p>Menu</p><main>{prose}<div class=sidebar>Never swim.</div></main>"));
        assert!(
            manual.text.starts_with("The tide") && manual.text.ends_with("Never swim."),
            "{}",
            manual.text
        );
    }

    #[test]
    fn only_a_page_that_loads_its_content_needs_the_browser() {
        assert!(
            page("<div id=root></div><noscript>Enable JavaScript.</noscript><script src=a.js></script>")
                .needs_browser
        );
        assert!(page("<meta http-equiv=Refresh content='0; url=b'>").needs_browser);
        assert!(page("<iframe src=b></iframe>").needs_browser);
        assert!(!page("<p>Short.</p>").needs_browser);
        assert!(
            !page(&format!("<p>{}</p><script>count()</script>", "Some words. ".repeat(20))).needs_browser
        );
    }
}
