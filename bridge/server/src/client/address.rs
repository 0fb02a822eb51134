//! Where the bridge is, and which key may be sent there.

use anyhow::{Context, bail};
use url::{Host, Url};

use crate::config::Config;

/// It has no `Debug`, since it holds a key.
pub struct Address {
    pub url: Url,
    pub key: String,
    /// Whether the bridge is on this host, and so never behind a proxy.
    pub is_local: bool,
}

impl Address {
    pub fn find(config: &Config) -> anyhow::Result<Self> {
        let folder = config.data_folder.0.display();
        let (announced, folder_key) =
            config.data_folder.local_bridge().map(|local| (local.url, local.key)).unzip();
        let announced = announced.and_then(|url| parse(&url));
        let given_key = config.environment.secret("GANGWAY_API_KEY")?;

        let url = match (config.environment.get("GANGWAY_URL"), &announced) {
            (Some(given), _) => parse(&given).context("GANGWAY_URL should be like http://127.0.0.1:7420")?,
            (None, Some(announced)) => announced.clone(),
            // The bridge may run as another user, or in a container.
            (None, None) if given_key.is_some() => parse(&format!("http://{}", config.listen))
                .with_context(|| format!("no bridge can be at {}: set GANGWAY_URL", config.listen))?,
            (None, None) => bail!(
                "no bridge has run from {folder}. Start one with `gangway serve`, or reach another by setting \
                 GANGWAY_URL and GANGWAY_API_KEY"
            ),
        };
        let is_announced = announced.as_ref() == Some(&url);
        let key = given_key.or(folder_key.flatten().filter(|_| is_announced)).with_context(|| {
            format!("set GANGWAY_API_KEY to the key of the bridge at {url}, since {folder} has none for that address")
        })?;
        anyhow::ensure!(!key.contains(char::is_control), "GANGWAY_API_KEY should be one line of text");
        Ok(Self { is_local: is_announced || is_this_host(&url), url, key })
    }
}

fn parse(url: &str) -> Option<Url> {
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_this_host(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}
