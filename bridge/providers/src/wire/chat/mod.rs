//! Chat Completions, as OpenAI defined it and as many others serve it.

pub mod reply;
pub mod request;
