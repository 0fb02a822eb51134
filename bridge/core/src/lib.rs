//! Messages, events, the turn loop and call dispatch. It knows nothing of HTTP, Docker, SQL or any vendor.

pub mod message;
pub mod model;
