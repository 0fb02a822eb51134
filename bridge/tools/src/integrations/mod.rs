//! One engine for the APIs of services, each of which is a manifest.
//!
//! A call goes from [`call`] through [`exchange`], which fills in a [`request`] and hands it to [`transport`].

mod call;
mod connect;
mod credentials;
mod exchange;
mod filters;
mod limits;
mod listing;
mod load;
mod mail;
mod manifest;
mod notion;
mod request;
mod signature;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod transport;
mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

use gangway_core::Error;
use gangway_protocol::text;
use url::Url;

pub use self::connect::CALLBACK_ROUTE;
use self::limits::{Account, Limits};
pub use self::load::{LoadError, Sources};
use self::manifest::{Errors, Manifest};
pub use self::status::Status;
use crate::locks::Locks;

/// Every service that this install knows. Cheap to clone.
#[derive(Clone)]
pub struct Catalog(Arc<[SharedService]>);

type SharedService = Arc<Service>;

struct Service {
    name: String,
    manifest: Manifest,
    errors: Errors,
    base_url: Url,
    token_name: String,
    refresh_name: String,
    /// The operator's, of those that it takes.
    variables: BTreeMap<String, String>,
    /// Whether a chat bot runs on the operator's token.
    is_also_a_bot: bool,
    client: reqwest::Client,
    limits: Limits,
    renewals: Locks<Account>,
}

impl Catalog {
    fn service(&self, name: &str) -> Result<&Service, Error> {
        let found = self.0.iter().find(|service| service.name == name);
        found
            .map(Arc::as_ref)
            .ok_or_else(|| Error::NoSuchItem { kind: "integration", name: text::preview(name, 80) })
    }
}

impl Service {
    fn variable(&self, end: &str) -> String {
        format!("{}_{end}", self.name.to_uppercase())
    }

    /// The names of the secrets that it takes beside its tokens.
    fn other_secrets(&self) -> impl Iterator<Item = &str> {
        let of_webhook =
            self.manifest.webhook.iter().flat_map(|it| [&it.secret].into_iter().chain(&it.verify_token));
        self.manifest.auth.values.values().chain(of_webhook).map(String::as_str)
    }
}
