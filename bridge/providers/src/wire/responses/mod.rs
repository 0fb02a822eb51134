//! OpenAI Responses.

pub mod reply;
pub mod request;

/// Our own field on a stored reasoning item: the id of the item that came after it.
const FOLLOWED_BY: &str = "gangway_followed_by";
