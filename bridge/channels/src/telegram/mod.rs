//! The adapter.

use crate::config::Variables;
use crate::markup::{Dialect, Setting, Style};
use crate::platform::{Platform, Result};

/// `None` if the token is not set.
pub fn set_up(_variables: &Variables) -> Result<Option<Box<dyn Platform>>> {
    Ok(None)
}

pub struct Markup;

impl Dialect for Markup {
    fn fits(&self, message: &str) -> bool {
        message.len() <= 2_000
    }

    fn escape(&self, text: &str, _: Setting) -> String {
        text.to_owned()
    }

    fn wrap(&self, _: &Style, inner: &str) -> String {
        inner.to_owned()
    }
}
