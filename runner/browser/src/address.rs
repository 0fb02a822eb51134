//! URLs as people write them.

use std::path::PathBuf;

use gangway_protocol::text;
use url::Url;

use crate::error::{Error, Result};

/// Chromium's own limit.
const MAX_BYTES: usize = 2 * 1024 * 1024;

const MAX_QUOTED_BYTES: usize = 200;

/// Somewhere that the browser may go.
#[derive(Debug)]
pub struct Address {
    pub(crate) url: Url,
    /// Where to go if nothing answers at `url`, whose scheme was a guess.
    pub(crate) fallback: Option<Url>,
}

impl Address {
    /// Reads a URL, a host with no scheme, or a path, which `resolve` makes absolute.
    pub fn parse(given: &str, resolve: impl Fn(&str) -> PathBuf) -> Result<Self> {
        let given = given.trim();
        let bad = |reason: &str| Error::BadAddress {
            given: text::preview(given, MAX_QUOTED_BYTES),
            reason: reason.to_owned(),
        };
        if given.len() > MAX_BYTES {
            return Err(bad("it is over 2 MiB, so write the page to a file and open that"));
        }
        let parse = |text: &str| Url::parse(text).map_err(|error| bad(&error.to_string()));
        let exactly = |url| Ok(Self { url, fallback: None });

        let is_written_as_path =
            ["/", "./", "../", "~/"].iter().any(|start| given.starts_with(start)) && !given.starts_with("//");
        // `index.html` would also do for a host's name.
        if is_written_as_path || (!has_scheme(given) && resolve(given).is_file()) {
            return exactly(Url::from_file_path(resolve(given)).map_err(|()| bad("it is not a path"))?);
        }
        if has_scheme(given) {
            let url = parse(given)?;
            let is_allowed =
                matches!(url.scheme(), "http" | "https" | "file" | "data") || given == "about:blank";
            return if is_allowed { exactly(url) } else { Err(bad("use http, https, file or data")) };
        }
        let (plain, secure) = (parse(&format!("http://{given}"))?, parse(&format!("https://{given}"))?);
        let is_public_name =
            plain.domain().is_some_and(|name| name.contains('.') && !name.ends_with(".localhost"));
        match (plain.port(), secure.port()) {
            (Some(443), _) => exactly(secure),
            (None, None) if is_public_name => Ok(Self { url: secure, fallback: Some(plain) }),
            _ => exactly(plain),
        }
    }
}

/// `localhost:3000` looks like a scheme and a path, but is a host and a port.
fn has_scheme(given: &str) -> bool {
    given.split_once(':').is_some_and(|(scheme, rest)| {
        !scheme.is_empty()
            && scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
            && !rest.starts_with(|first: char| first.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(given: &str) -> Result<Address> {
        Address::parse(given, |path| PathBuf::from("/root").join(path))
    }

    #[test]
    fn a_missing_scheme_is_guessed() {
        for (given, url, fallback) in [
            (" example.com/a?b=c:d ", "https://example.com/a?b=c:d", Some("http://example.com/a?b=c:d")),
            ("//example.com", "https://example.com/", Some("http://example.com/")),
            ("example.com:443", "https://example.com/", None),
            ("example.com:80", "http://example.com/", None),
            ("localhost:3000/x", "http://localhost:3000/x", None),
            ("localhost", "http://localhost/", None),
            ("[::1]:8000", "http://[::1]:8000/", None),
            ("/tmp/a b.html", "file:///tmp/a%20b.html", None),
            ("./page.html", "file:///root/page.html", None),
            ("data:text/html,hi", "data:text/html,hi", None),
        ] {
            let address = parse(given).unwrap();
            assert_eq!((address.url.as_str(), address.fallback.as_ref().map(Url::as_str)), (url, fallback));
        }
    }

    #[test]
    fn a_url_past_the_limit_is_refused() {
        let longest = format!("data:,{}", "a".repeat(MAX_BYTES - "data:,".len()));
        assert!(parse(&longest).is_ok());
        assert!(matches!(parse(&format!("{longest}a")), Err(Error::BadAddress { .. })));
    }

    #[test]
    fn what_is_not_a_page_is_refused() {
        for given in
            ["", "two words", "javascript:alert(1)", "chrome://version", "ftp://example.com", "http://"]
        {
            assert!(matches!(parse(given), Err(Error::BadAddress { .. })), "{given}");
        }
    }
}
