//! Converting HTML in a process of its own.
//!
//! The parser and the converters recurse, and take quadratic time or worse on deep nesting. A process can crash or
//! be killed where a thread of the runner cannot.

use std::io::{self, Read};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use url::Url;

use super::markdown;
use crate::context::Context;
use crate::program;
use crate::tools::blocking;

/// The runner's first argument for this work.
pub const COMMAND: &str = "markdown";

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Absolute links can make Markdown longer than its HTML.
const MAX_OUTPUT_BYTES: u64 = 32_000_000;

/// What is never shown, then tags that end a line, then all other tags. No match looks further than it takes.
static MARKUP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r"(?isx)
          <!--.*?(?:-->|\z) | <script.*?(?:</script>|\z) | <style.*?(?:</style>|\z)
        | (</?(?:p|div|br|li|tr|td|th|h[1-6]|title|pre)(?:[\x20\t\r\n/][^<>]*)?>)
        | <[a-z/!?][^<>]*>",
    )
});

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    pub title: String,
    pub text: String,
    pub needs_browser: bool,
}

pub(super) async fn convert(html: String, url: &Url, context: &Context) -> Page {
    if let Ok(Ok(page)) = tokio::time::timeout(TIME_LIMIT, in_process(&html, url, context)).await {
        if page.needs_browser {
            context
                .note("The page has little text of its own, so it probably needs `web_browse`.".to_owned());
        }
        return page;
    }
    context.note("The page could not be made into Markdown, so this is its bare text.".to_owned());
    Page { text: blocking(move || bare_text(&html)).await, ..Page::default() }
}

/// The process's work: a line with the URL and then the HTML come in, and a [`Page`] goes out.
pub fn serve() -> io::Result<()> {
    let mut input = String::new();
    io::stdin().read_to_string(&mut input)?;
    let (url, html) = input.split_once('\n').ok_or(io::ErrorKind::InvalidInput)?;
    let page = markdown::of_page(html, &Url::parse(url).map_err(io::Error::other)?)?;
    Ok(serde_json::to_writer(io::BufWriter::new(io::stdout()), &page)?)
}

async fn in_process(html: &str, url: &Url, context: &Context) -> io::Result<Page> {
    // The runner's file may have been replaced by a newer one since it started.
    let mut command = context.command("/proc/self/exe");
    command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = program::spawn(&mut command)?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    for part in [url.as_str(), "\n", html] {
        stdin.write_all(part.as_bytes()).await?;
    }
    drop(stdin);
    let mut output = Vec::new();
    stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
    child.wait().await?;
    Ok(serde_json::from_slice(&output)?)
}

/// Takes time in proportion to the page, whatever it holds.
fn bare_text(html: &str) -> String {
    let Ok(markup) = &*MARKUP else { return html.to_owned() };
    let flat =
        markup.replace_all(html, |found: &regex::Captures| if found.get(1).is_some() { "\n" } else { "" });
    // With no tag left, parsing only resolves entities.
    let parsed = scraper::Html::parse_fragment(&flat.replace('<', "&lt;"));
    let text: String = parsed.root_element().text().collect();
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_text_keeps_words_and_lines() {
        let html = "<style>p{}</style><!-- <p>no --><P class=a>1 < 2 &amp; <b>3</b></p><div>four<script>five";
        assert_eq!(bare_text(html), "1 < 2 & 3\nfour");
    }
}
