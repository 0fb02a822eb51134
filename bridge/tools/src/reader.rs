//! Jina Reader, which fetches a page in a browser of its own and returns it as Markdown.

use gangway_core::agent::Agent;
use gangway_core::host_pattern::Host;
use gangway_core::web::{Page, WebError};
use reqwest::Method;
use reqwest::header::ACCEPT;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::config::{ConfigError, FetchConfig, Fetcher, Variables};
use crate::service::{Facts, Service, one_line};

const JINA_READER: Facts = Facts {
    name: "Jina Reader",
    base_url: Some("https://r.jina.ai"),
    url_variable: "JINA_READER_BASE_URL",
    key_variable: Some("JINA_API_KEY"),
    max_reply_bytes: 8_000_000,
};

const MAX_TITLE_BYTES: usize = 300;

/// Whether an agent may reach this host and port, and it lies on the internet.
pub type IsOutside = Box<dyn Fn(&Agent, Host, u16) -> bool + Send + Sync>;

pub struct Reader {
    service: Service,
    is_outside: IsOutside,
}

#[derive(Deserialize)]
struct Envelope {
    data: Read,
}

#[derive(Deserialize)]
struct Read {
    url: String,
    title: Option<String>,
    content: String,
    warning: Option<String>,
}

impl Reader {
    pub fn new(
        config: &FetchConfig,
        variables: Variables,
        is_outside: IsOutside,
    ) -> Result<Option<Self>, ConfigError> {
        if config.backend != Fetcher::Jina {
            return Ok(None);
        }
        Ok(Some(Self {
            service: Service::new(JINA_READER, config.base_url.as_deref(), variables)?,
            is_outside,
        }))
    }

    pub async fn read(&self, agent: &Agent, url: &Url) -> Option<Result<Page, WebError>> {
        if self.may_read(agent, url) { Some(self.request(agent, url).await) } else { None }
    }

    fn may_read(&self, agent: &Agent, url: &Url) -> bool {
        let host = url.host_str().and_then(|host| Host::parse(host.trim_matches(['[', ']'])));
        let has_login = !url.username().is_empty() || url.password().is_some();
        matches!(url.scheme(), "http" | "https")
            && !has_login
            && host
                .zip(url.port_or_known_default())
                .is_some_and(|(host, port)| (self.is_outside)(agent, host, port))
    }

    async fn request(&self, agent: &Agent, url: &Url) -> Result<Page, WebError> {
        let service = &self.service;
        let request =
            service.request(Method::POST, "/").bearer_auth(service.key()).header(ACCEPT, "application/json");
        let reply = service.send(request.json(&json!({"url": url.as_str()}))).await?;
        let Read { url, title, content, warning } = service.facts.json::<Envelope>(&reply)?.data;
        // It reports the site's own error as a success. The sandbox can say what that was.
        if content.trim().is_empty() || warning.is_some_and(|warning| warning.contains("returned error")) {
            return Err(WebError("Jina Reader did not get the page.".to_owned()));
        }
        let url = Url::parse(&url).ok().filter(|url| self.may_read(agent, url));
        Ok(Page {
            url: url
                .ok_or_else(|| WebError("Jina Reader ended at a host that is not allowed.".to_owned()))?,
            title: one_line(&title.unwrap_or_default(), MAX_TITLE_BYTES),
            text: content,
        })
    }
}
