//! Turning a model's Markdown into messages in a platform's own markup.
//!
//! The text is cut before it is marked up, and each part is marked up by itself. So no cut can break a code block,
//! a link or an escape.

mod document;
mod split;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::document::Document;

/// A platform's markup.
pub trait Dialect: Send + Sync {
    /// Whether one message can hold this.
    fn fits(&self, message: &str) -> bool;

    /// Makes text show as it is, and ping nobody.
    fn escape(&self, text: &str, setting: Setting) -> String;

    /// Marks up text that is escaped already. Other than a code block's, it neither starts nor ends with a space.
    fn wrap(&self, style: &Style, inner: &str) -> String;
}

/// Where a text stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Prose,
    /// In [`Style::Code`] or [`Style::Block`], where no other style is.
    Code,
    /// In a message that is sent without markup.
    Plain,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Strike,
    /// Within a line.
    Code,
    /// Whole lines of code. The language may be empty, and has only letters, digits and `+#-`.
    Block {
        language: String,
    },
    /// Whole lines.
    Quote,
    /// To an `http` or `https` URL, in which spaces, quotes, brackets, parentheses and `|` are percent-encoded.
    Link(String),
}

/// As both Slack and Telegram want them. On Slack, this also keeps `<!channel>` and `<@U1>` from pinging.
pub fn entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Ends in one full stop, whether or not the error that it quotes has its own.
pub fn sentence(text: String) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

/// What one message says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Text {
    pub markup: String,
    /// The same, for when the platform refuses the markup.
    pub plain: String,
}
