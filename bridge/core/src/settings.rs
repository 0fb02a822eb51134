//! An agent's settings: the `[agent]` table gives the defaults, and the API overrides them per agent.

use std::borrow::Cow;

use gangway_protocol::programs::{LanguageServer, Programs};
use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::host_pattern::HostPattern;
use crate::model::ModelName;
use crate::permissions::{Preset, Rule};
use crate::webhook::WebhookUrl;

/// Declares each setting once, for both [`Settings`] and [`Overrides`].
macro_rules! settings {
    ($($(#[$documentation:meta])* $name:ident: $kind:ty = $default:expr,)*) => {
        /// The settings in force.
        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        pub struct Settings {
            $($(#[$documentation])* pub $name: $kind,)*
        }

        /// Settings that differ from the defaults. One that is unset or null follows them.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct Overrides {
            $($(#[$documentation])* #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$kind>,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Settings {
            pub fn with(&self, overrides: &Overrides) -> Self {
                Self { $($name: overrides.$name.as_ref().unwrap_or(&self.$name).clone(),)* }
            }
        }

        impl Overrides {
            /// Takes from `patch` each setting that it names, set or not.
            pub fn patched(self, patch: Self, names: impl Fn(&str) -> bool) -> Self {
                Self { $($name: if names(stringify!($name)) { patch.$name } else { self.$name },)* }
            }
        }
    };
}

settings! {
    /// As `provider/name`. Without one, the first provider that is set up chooses.
    model: Option<ModelName> = None,
    /// Which other models a message may choose.
    models: Globs = Globs::all(),
    /// The model that `describe_image` asks. Without one, the turn's.
    vision_model: Option<ModelName> = None,
    /// Added to the system prompt.
    instructions: PromptText = PromptText::default(),
    /// Notes on the tools and the sandbox, added to the system prompt as TOOLS.md.
    tools_md: PromptText = PromptText::default(),
    /// Which tools it has.
    tools: Globs = Globs::all(),
    /// The services whose tools it has. Without this, those that it has credentials for.
    integrations: Option<Globs> = None,
    /// The services' tools that it may call on the operator's credentials, where it has none of its own.
    granted_tools: Globs = Globs(Vec::new()),
    /// What becomes of a call of each risk.
    permissions: Preset = Preset::Sandbox,
    /// Exceptions to `permissions`.
    rules: Vec<Rule> = Vec::new(),
    /// How long an approval or a question waits for its answer.
    pending_seconds: Within<1, 2_592_000> = Within(86_400),
    /// Rounds of calls in one turn, after which the model must answer.
    max_rounds: Within<1, 1_000> = Within(25),
    /// The size of one result's text.
    max_result_bytes: Within<500, 500_000> = Within(20_000),
    /// Seconds for one command.
    max_timeout: Within<1, 600> = Within(120),
    /// Refuse to replace a file that the conversation has not read.
    read_before_overwrite: bool = false,
    /// Where in the sandbox the programs are that tools run, if not on its `PATH`.
    programs: Programs = Programs::new(),
    /// For `lsp`, beside the built-in ones and ahead of them.
    language_servers: Vec<LanguageServer> = Vec::new(),
    /// The zone in which the model is told the time.
    timezone: Zone = Zone(TimeZone::UTC),
    /// Where the sandbox may connect.
    egress_allow: Vec<HostPattern> = vec![HostPattern::ANY],
    /// Where it may not, whatever else says so.
    egress_deny: Vec<HostPattern> = Vec::new(),
    /// The sandbox's memory.
    memory_mb: Within<64, 4_194_304> = Within(2_048),
    /// The sandbox's share of processors.
    cpus: Cpus = Cpus(2.0),
    /// The sandbox's processes and threads.
    pids: Within<32, 4_194_304> = Within(1_024),
    /// The sandbox's files, in `/root` and elsewhere. It is measured now and then, so it can be passed briefly.
    disk_mb: Within<16, 100_000_000> = Within(10_240),
    /// Tokens of all kinds in a day, in UTC, on any key.
    daily_tokens: Option<u64> = None,
    /// Messages in any 60 seconds.
    messages_per_minute: Option<PerMinute> = None,
    /// Direct calls in any 60 seconds.
    calls_per_minute: Option<PerMinute> = None,
    /// Turns that run at once, over all its conversations. Others stay queued.
    parallel_turns: Within<1, 1_000> = Within(16),
    /// Use only provider keys among the agent's own secrets, never the operator's.
    own_key_only: bool = false,
    /// Where finished turns, approvals and questions are posted. An agent's key is not shown it.
    webhook_url: Option<WebhookUrl> = None,
    /// Refuse its messages, calls, keys and links, and keep its sandbox stopped.
    suspended: bool = false,
    /// A Docker image for the sandbox, instead of Gangway's own. A change applies at the next reset.
    image: Option<ImageName> = None,
}

pub type PerMinute = Within<1, 100_000>;

/// Why a setting cannot have the value given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(pub(crate) String);

/// A whole number in a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Within<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: u32, const MAX: u32> Within<MIN, MAX> {
    pub fn get(self) -> u32 {
        self.0
    }
}

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Within<MIN, MAX> {
    type Error = BadValue;

    fn try_from(number: i64) -> Result<Self, BadValue> {
        let within = u32::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        within.map(Self).ok_or_else(|| BadValue(format!("{number} is out of range: use {MIN} to {MAX}")))
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Within<MIN, MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Within{MIN}To{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Cpus(f64);

impl Cpus {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Cpus {
    type Error = BadValue;

    fn try_from(cpus: f64) -> Result<Self, BadValue> {
        let within = (0.01..=1024.0).contains(&cpus).then_some(Self(cpus));
        within.ok_or_else(|| BadValue(format!("{cpus} is out of range: use 0.01 to 1024")))
    }
}

/// Text for the system prompt, of at most 100 KB.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct PromptText(std::sync::Arc<str>);

impl PromptText {
    const MAX_BYTES: usize = 100_000;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PromptText {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        if text.len() > Self::MAX_BYTES {
            let advice = "every request carries it, so put the rest in a file that the agent can read";
            return Err(BadValue(format!(
                "{} bytes is over the limit of {}: {advice}",
                text.len(),
                Self::MAX_BYTES
            )));
        }
        Ok(Self(text.into()))
    }
}

/// A Docker image, such as `python:3.13-slim`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ImageName(String);

impl ImageName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ImageName {
    type Error = BadValue;

    fn try_from(name: String) -> Result<Self, BadValue> {
        let is_plain = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|next| next.is_ascii_alphanumeric() || "._-:@".contains(next))
        };
        if name.len() <= 512 && name.split('/').all(is_plain) {
            return Ok(Self(name));
        }
        Err(BadValue("this is not an image: write it like python:3.13-slim".to_owned()))
    }
}

/// A time zone by its IANA name, such as `Europe/Berlin`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Zone(#[schemars(with = "String")] pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = BadValue;

    fn try_from(name: String) -> Result<Self, BadValue> {
        let zone = TimeZone::get(&name).map(Self);
        zone.map_err(|_| {
            BadValue("this is not a time zone: use an IANA name such as Europe/Berlin".to_owned())
        })
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.0.iana_name().unwrap_or("UTC").to_owned()
    }
}

/// Names or globs. One with a leading `!` removes what it matches; a list of nothing else starts from everything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Globs(Vec<String>);

impl From<Vec<String>> for Globs {
    fn from(globs: Vec<String>) -> Self {
        Self(globs)
    }
}

impl Globs {
    pub fn all() -> Self {
        Self(vec!["*".to_owned()])
    }

    /// Each glob, whether it adds or removes.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|glob| glob.trim_start_matches('!'))
    }

    /// Whether it only removes, and so starts from everything.
    pub(crate) fn only_removes(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|glob| glob.starts_with('!'))
    }

    /// Whether the name itself is in the list.
    pub fn names(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob == name)
    }

    /// Whether a name that starts like this could be among those added.
    pub(crate) fn may_add(&self, start: &str) -> bool {
        let agrees = |glob: &String| match glob.split_once(['*', '?']) {
            Some((fixed, _)) => fixed.starts_with(start) || start.starts_with(fixed),
            None => glob.starts_with(start),
        };
        let mut added = self.0.iter().filter(|glob| !glob.starts_with('!')).peekable();
        if added.peek().is_none() { !self.0.is_empty() } else { added.any(agrees) }
    }

    /// Whether every name that starts like this is removed.
    pub(crate) fn removes_all(&self, start: &str) -> bool {
        let mut removed = self.0.iter().filter_map(|glob| glob.strip_prefix('!'));
        removed.any(|glob| glob.ends_with('*') && WildMatch::new(glob).matches(start))
    }

    pub fn matches(&self, name: &str) -> bool {
        let matches = |glob: &str| WildMatch::new(glob).matches(name);
        let (removed, added): (Vec<_>, Vec<_>) = self.0.iter().partition(|glob| glob.starts_with('!'));
        let is_added = added.iter().any(|glob| matches(glob)) || (added.is_empty() && !removed.is_empty());
        is_added && !removed.iter().any(|glob| matches(glob.trim_start_matches('!')))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn globs_add_and_remove() {
        let check = |globs: &[&str], expected: [bool; 3]| {
            let globs = Globs(globs.iter().map(|glob| (*glob).to_owned()).collect());
            assert_eq!(["terminal", "web_browse", "web_scrape"].map(|name| globs.matches(name)), expected);
        };
        check(&["*"], [true, true, true]);
        check(&[], [false, false, false]);
        check(&["web_*", "!web_scrape"], [false, true, false]);
        check(&["!web_*", "*"], [true, false, false]);
        check(&["!terminal"], [false, true, true]);
    }

    #[test]
    fn a_value_out_of_range_is_refused_with_the_range() {
        let error = serde_json::from_value::<Overrides>(json!({"max_timeout": 601})).unwrap_err();
        assert_eq!(error.to_string(), "601 is out of range: use 1 to 600");
        for bad in [json!({"cpus": 0}), json!({"timezone": "Mars/Base"}), json!({"image": "../x"})] {
            assert!(serde_json::from_value::<Overrides>(bad).is_err());
        }
    }
}
