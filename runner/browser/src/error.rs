//! What can go wrong, in words for the model.

use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Chromium is not installed in this sandbox. On Debian, install it with `apt-get update && apt-get \
         install -y chromium-headless-shell fonts-noto-cjk fonts-noto-color-emoji`."
    )]
    NotInstalled,
    #[error("{0}, which the `programs` setting names as Chromium, does not exist.")]
    NoSuchProgram(String),
    #[error(
        "Chromium could not start. If the sandbox is short of memory or processes, end some and try again. \
         The cause: {0}"
    )]
    Launch(String),
    #[error(
        "The browser crashed or the page closed, so page state was lost. Logins are kept. Open the URL again; \
         if this repeats, the sandbox may be short of memory or processes."
    )]
    Gone,
    #[error(
        "The page did not respond for {} s; a script on it may be stuck. The next call gets a new tab if it \
         still is.", .0.as_secs()
    )]
    Unresponsive(Duration),
    #[error("No page is open in this conversation's tab, which closes when it is idle. Give a `url`.")]
    NoPage,
    #[error("`{given}` is not a URL that the browser can open: {reason}.")]
    BadAddress { given: String, reason: String },
    #[error(
        "`{0}` is not a valid CSS selector. Only standard CSS works: no XPath, `text=` or `:contains()`."
    )]
    BadSelector(String),
    #[error("`{0}` is not a ref. `web_snapshot` gives them, such as e7.")]
    BadRef(String),
    #[error("That ref is stale: its element is gone or has changed. Take a new `web_snapshot`.")]
    StaleRef,
    #[error("`{0}` is not a key. Use a name such as Enter, Tab, Escape, ArrowDown, a or Control+a.")]
    BadKey(String),
    #[error("Could not load {url}: {} ({code}).", explain(code))]
    Navigation { url: String, code: String },
    #[error("{url} did not answer within {} s.", waited.as_secs())]
    NoAnswer { url: String, waited: Duration },
    /// Why an action could not be done to its target.
    #[error("{0}.")]
    Blocked(String),
    /// Chromium refused a command, most often because the page changed under it.
    #[error("The browser could not do that: {0}. Try again.")]
    Refused(String),
}

impl Error {
    /// Whether a server could not be reached at all, as opposed to being reached and not trusted.
    pub(crate) fn is_unreachable(&self) -> bool {
        let kinds = ["ERR_CONNECTION_", "ERR_SOCKET_", "ERR_SSL_PROTOCOL_ERROR"];
        matches!(self, Self::Navigation { code, .. } if kinds.iter().any(|kind| code.starts_with(kind)))
    }
}

fn explain(code: &str) -> &'static str {
    match code {
        _ if code.starts_with("ERR_CERT_") => "its certificate is not trusted, so the page was not opened",
        _ if code.starts_with("ERR_SSL_") => "no secure connection could be made",
        "ERR_CONNECTION_REFUSED" => "nothing listens there; localhost is the sandbox itself",
        "ERR_CONNECTION_RESET"
        | "ERR_CONNECTION_CLOSED"
        | "ERR_EMPTY_RESPONSE"
        | "ERR_SOCKET_NOT_CONNECTED" => "the connection ended without an answer",
        "ERR_FILE_NOT_FOUND" => "there is no such file",
        "ERR_TOO_MANY_REDIRECTS" => "it redirects in a loop",
        "ERR_UNSAFE_PORT" => "Chromium never connects to that port, so use another",
        "ERR_ABORTED" => "the server sent nothing to show",
        _ => "the request failed",
    }
}
