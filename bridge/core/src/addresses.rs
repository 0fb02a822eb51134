//! Where people reach the bridge.

use url::Url;

/// The longest host name, less a dot and the longest label.
const MAX_DOMAIN_BYTES: usize = 253 - 64;

pub struct Addresses {
    /// Without a final slash.
    pub public_url: String,
    pub preview_url: PreviewUrl,
}

/// A URL such as `https://*.example.com`, in which each preview has a label of its own in place of the star.
#[derive(Clone, Debug)]
pub struct PreviewUrl {
    scheme: String,
    domain: String,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("write it like https://*.previews.example.com, with no path")]
pub struct BadPreviewUrl;

impl PreviewUrl {
    /// Browsers and curl take every name under `localhost` for their own host, with no DNS.
    pub fn on_localhost(port: u16) -> Self {
        Self { scheme: "http".to_owned(), domain: "localhost".to_owned(), port: Some(port) }
    }

    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    pub fn domain(&self) -> &str {
        &self.domain
    }

    /// Without a final slash.
    pub fn origin(&self, label: &str) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{label}.{}{port}", self.scheme, self.domain)
    }
}

impl std::str::FromStr for PreviewUrl {
    type Err = BadPreviewUrl;

    fn from_str(text: &str) -> Result<Self, BadPreviewUrl> {
        let (scheme, rest) = text.split_once("://*.").ok_or(BadPreviewUrl)?;
        let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| BadPreviewUrl)?;
        let is_origin = url.as_str().strip_suffix('/') == Some(&url.origin().ascii_serialization());
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|next| next.is_ascii_alphanumeric() || next == '-')
        };
        let domain = (url.domain())
            .filter(|_| is_origin && matches!(url.scheme(), "http" | "https"))
            .filter(|domain| domain.len() <= MAX_DOMAIN_BYTES && domain.split('.').all(is_label))
            .ok_or(BadPreviewUrl)?;
        Ok(Self { scheme: url.scheme().to_owned(), domain: domain.to_owned(), port: url.port() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_preview_url_is_an_origin_that_starts_with_a_star() {
        for (text, origin) in [
            ("https://*.Example.test:443/", "https://a.example.test"),
            ("http://*.localhost:7420", "http://a.localhost:7420"),
        ] {
            assert_eq!(text.parse::<PreviewUrl>().unwrap().origin("a"), origin);
        }
        for text in [
            "https://a.test",
            "*.a.test",
            "ftp://*.a.test",
            "https://*.a.test/b",
            "http://*.*.a",
            "http://*.127.0.0.1",
        ] {
            assert!(text.parse::<PreviewUrl>().is_err(), "{text}");
        }
    }
}
