//! `gangway.toml`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use gangway_channels::ChannelsConfig;
use gangway_core::model::ModelName;
use gangway_core::settings::{Overrides, Within};
use gangway_providers::{ModelConfig, ProviderConfig};
use gangway_sandbox::SandboxConfig;
use gangway_sandbox::egress::EgressConfig;
use gangway_tools::{FetchConfig, SearchConfig};
use serde::Deserialize;

use crate::api::{OpenaiConfig, Origin};
use crate::cluster::ClusterConfig;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub listen: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub database: Option<String>,
    pub cluster: ClusterConfig,
    pub public_url: Option<String>,
    pub preview_url: Option<String>,
    pub cors_origins: Vec<Origin>,
    pub auto_create: Option<bool>,
    pub total_daily_tokens: Option<u64>,
    pub audit_days: Option<Within<1, 36_500>>,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: HashMap<ModelName, ModelConfig>,
    pub agent: Overrides,
    pub sandbox: SandboxConfig,
    pub egress: EgressConfig,
    pub channels: ChannelsConfig,
    pub search: SearchConfig,
    pub fetch: FetchConfig,
    pub openai: OpenaiConfig,
}

impl ConfigFile {
    /// An error names the line, but does not quote it, since it may hold a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
            format!("line {line}: {}", with_nearest_key(error.message()))
        })
    }
}

/// Serde words it as "unknown field `a`, expected one of `b`, `c`", and offers the names in no other way.
fn with_nearest_key(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let nearest = quoted.next().filter(|_| message.starts_with("unknown field")).and_then(|unknown| {
        let likeness = |known: &&str| strsim::jaro_winkler(unknown, known);
        Some((unknown, quoted.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?))
    });
    match nearest {
        Some((unknown, nearest)) => format!("unknown key `{unknown}`; the nearest known key is `{nearest}`"),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_line_and_the_remedy() {
        for (text, expected) in [
            ("# Hi\nlisen = 1", "line 2: unknown key `lisen`; the nearest known key is `listen`"),
            (
                "[agent]\n\nmax_round = 1",
                "line 3: unknown key `max_round`; the nearest known key is `max_rounds`",
            ),
            (
                "[providers.a]\nbaseurl = ''",
                "line 2: unknown key `baseurl`; the nearest known key is `base_url`",
            ),
            ("[agent]\nmax_timeout = 601", "line 2: 601 is out of range: use 1 to 600"),
            ("[agent]\nmodel = 'gpt'", "line 2: \"gpt\" is not a model"),
            ("[egress.routes]\n'a.test' = 'b:1'", "line 2: \"a.test\" is not a host and a port"),
            (
                "[egress.routes]\n'a.test:1' = { too = 'b:1' }",
                "line 2: unknown key `too`; the nearest known key is `to`",
            ),
        ] {
            let error = ConfigFile::parse(text).err().unwrap();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
