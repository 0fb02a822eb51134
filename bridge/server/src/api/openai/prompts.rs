//! The Markdown in which calls, files, approvals and questions appear in a chat. What a model or a file named stays text.

use gangway_core::pending::{Approval, Decision, Pending, Request};
use gangway_core::permissions::{Cause, Pattern};
use gangway_core::tools::gist;
use gangway_protocol::text;
use gangway_protocol::tools::send_file::SentFile;
use serde_json::{Map, Value};

const MAX_CALL_BYTES: usize = 200;
const PICTURES: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub fn call(tool: &str, arguments: &Map<String, Value>) -> String {
    let line = format!("{tool} {}", gist(arguments).unwrap_or_default().trim().replace('\n', " ↵ "));
    format!("▸ {}", code(&text::preview(line.trim(), MAX_CALL_BYTES)))
}

pub fn failure(content: &str) -> String {
    let last = content.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    format!("✗ {}", code(&text::preview(last.trim(), MAX_CALL_BYTES)))
}

pub fn file(SentFile { name, size, caption, .. }: &SentFile, url: &str) -> String {
    let is_picture =
        name.rsplit_once('.').is_some_and(|(_, end)| PICTURES.contains(&end.to_lowercase().as_str()));
    let link = format!("[{}]({url})", escaped(name));
    let picture = if is_picture { format!("!{link}\n\n") } else { String::new() };
    let caption = caption.as_ref().map(|caption| format!(": {}", escaped(caption))).unwrap_or_default();
    format!("{picture}{link} ({}){caption}", text::size(*size))
}

pub fn pending(pending: &Pending) -> String {
    match &pending.request {
        Request::Approval(details) => approval(&pending.summary, details),
        Request::Question(asked) => {
            let choices =
                (1..).zip(&asked.choices).map(|(number, choice)| format!("\n{number}. {}", escaped(choice)));
            format!("{}\n{}", asked.question, choices.collect::<String>()).trim_end().to_owned()
        }
    }
}

fn approval(summary: &str, approval: &Approval) -> String {
    let patterns = |patterns: &[Pattern]| {
        patterns.iter().map(|pattern| code(pattern.as_str())).collect::<Vec<_>>().join(", ")
    };
    let words = [
        (Decision::Allow, "**allow**".to_owned()),
        (Decision::Always, format!("**always** (for {})", patterns(&approval.always))),
        (Decision::Deny, "**deny**".to_owned()),
        (Decision::Never, format!("**never** (for {})", patterns(&approval.never))),
    ];
    let words = words.into_iter().filter(|(decision, _)| approval.check(*decision, false).is_ok());
    let words = words.map(|(_, word)| word).collect::<Vec<_>>().join(", ");
    let needs_admin = approval.check(Decision::Allow, false).is_err();
    let parts = [
        Some(match approval.cause {
            Cause::Plan => "**Do you approve this plan?**".to_owned(),
            _ => format!("**May I run this?** {}", code(summary)),
        }),
        approval.warning.as_ref().map(|warning| format!("⚠ {warning}")),
        approval.detail.as_ref().map(|detail| block("", detail)),
        approval.diff.as_ref().map(|diff| block("diff", diff)),
        needs_admin.then(|| {
            "Only an admin can allow it. Once one has, answer **allow** to see the rest.".to_owned()
        }),
        Some(format!("Answer with one word: {words}. Any other message denies it, and is passed on.")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let padding = if text.starts_with('`') || text.ends_with('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", text.replace(['\n', '\r'], " "))
}

fn block(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// Longer than any run of backticks in the text.
fn fence(text: &str, shortest: usize) -> String {
    let longest = text.split(|next| next != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest + 1))
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for next in text.chars() {
        escaped.extend("\\`*_[]<>()!#&|~$".contains(next).then_some('\\'));
        escaped.push(if next.is_control() { ' ' } else { next });
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_breaks_out_of_its_markup() {
        assert_eq!(code("`a``\n\n![](x)"), "``` `a``  ![](x) ```");
        assert_eq!(block("diff", "```\n# x\n"), "````diff\n```\n# x\n````");
        let (name, caption) = ("a](x)<b>.txt".to_owned(), Some("\n![](y)".to_owned()));
        assert_eq!(
            file(&SentFile { name, path: String::new(), size: 3, caption }, "u"),
            r"[a\]\(x\)\<b\>.txt](u) (3 B):  \!\[\]\(y\)"
        );
    }
}
