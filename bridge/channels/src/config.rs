//! The `[channels.*]` tables, and the variables that go with them.

use gangway_core::settings::Within;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use crate::platform::{Failure, Person, Place, Platform, Result};
use crate::{discord, slack, telegram};

const DEFAULT_MAX_TURNS: u32 = 30;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelsConfig {
    discord: ChannelConfig,
    slack: ChannelConfig,
    telegram: ChannelConfig,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelConfig {
    /// People, roles, channels and servers, or `*` for everyone.
    allow: Vec<Id>,
    /// People and roles. They are let in, and can answer for anyone.
    admins: Vec<Id>,
    pub agent_per: AgentPer,
    /// For one person in five minutes, which stops a loop with a program that poses as one.
    max_turns: Option<Within<1, 100_000>>,
    base_url: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentPer {
    #[default]
    User,
    Channel,
}

/// People paste ids with quotes and without.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "an id, such as \"1234\"")]
enum Id {
    Text(String),
    Number(i64),
}

/// A channel whose token is set.
pub struct Setup {
    pub name: &'static str,
    pub config: ChannelConfig,
    pub platform: Box<dyn Platform>,
}

/// What an adapter is made from.
pub struct Variables<'a> {
    name: &'static str,
    read: &'a dyn Fn(&str) -> Option<String>,
    base_url: Option<String>,
}

impl ChannelsConfig {
    /// The channels that are switched on. `read` gives a variable's value.
    pub fn setups(&self, read: &dyn Fn(&str) -> Option<String>) -> Result<Vec<Setup>> {
        type Make = fn(&Variables) -> Result<Option<Box<dyn Platform>>>;
        let all: [(_, _, Make); 3] = [
            ("discord", &self.discord, discord::set_up),
            ("slack", &self.slack, slack::set_up),
            ("telegram", &self.telegram, telegram::set_up),
        ];
        let mut setups = Vec::new();
        for (name, config, make) in all {
            let variables = Variables { name, read, base_url: config.base_url.clone() };
            let Some(platform) = make(&variables)? else { continue };
            let mut config = config.clone();
            for (suffix, ids) in [("ALLOW", &mut config.allow), ("ADMINS", &mut config.admins)] {
                if let Some(list) = read(&variables.full_name(suffix)) {
                    let listed = list.split(|next: char| next.is_whitespace() || ",;[]\"'".contains(next));
                    *ids = listed.filter(|id| !id.is_empty()).map(|id| Id::Text(id.to_owned())).collect();
                }
                ids.iter_mut().try_for_each(|id| id.tidy(name, &variables.full_name(suffix)))?;
            }
            setups.push(Setup { name, config, platform });
        }
        Ok(setups)
    }
}

impl ChannelConfig {
    pub fn is_closed(&self) -> bool {
        self.allow.is_empty() && self.admins.is_empty()
    }

    pub fn max_turns(&self) -> u32 {
        self.max_turns.map_or(DEFAULT_MAX_TURNS, Within::get)
    }

    pub fn is_admin(&self, person: &Person) -> bool {
        person.roles.iter().chain([&person.id]).any(|id| has(&self.admins, id))
    }

    pub fn allows(&self, person: &Person, place: &Place) -> bool {
        let mut ids = [&person.id, &place.chat].into_iter().chain(&person.roles).chain(&person.server);
        has(&self.allow, "*") || ids.any(|id| has(&self.allow, id)) || self.is_admin(person)
    }
}

impl Id {
    /// Leaves the bare id as text. An agent's id, such as `discord:42`, is taken too.
    fn tidy(&mut self, channel: &str, variable: &str) -> Result<()> {
        let id = match &*self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.trim().trim_start_matches(&format!("{channel}:")).to_owned(),
        };
        let is_id = |id: &str| {
            id.contains(|next: char| next.is_ascii_digit())
                && id.chars().all(|next| next.is_ascii_digit() || next.is_ascii_uppercase() || next == '-')
        };
        let is_everyone = id == "*" && variable.ends_with("ALLOW");
        if !is_id(&id) && !is_everyone {
            return Err(Failure::Refused(format!(
                "{variable} or [channels.{channel}]: {id:?} is not an id. Names will not do, since people can change \
                 them; the bot tells a stranger their id"
            )));
        }
        *self = Self::Text(id);
        Ok(())
    }
}

impl Variables<'_> {
    /// The token in a variable such as `SLACK_BOT_TOKEN`, for the suffix `BOT_TOKEN`.
    pub fn token(&self, suffix: &str) -> Result<Option<SecretString>> {
        let name = self.full_name(suffix);
        match (self.read)(&name) {
            Some(token)
                if !token.chars().all(|next| next.is_ascii_alphanumeric() || "._:-".contains(next)) =>
            {
                Err(Failure::Refused(format!(
                    "{name} is not a token: give the token alone, with no spaces or quotes"
                )))
            }
            token => Ok(token.map(SecretString::from)),
        }
    }

    /// Without a final slash.
    pub fn base_url(&self, default: &str) -> Result<String> {
        let name = self.full_name("BASE_URL");
        let given =
            (self.read)(&name).or_else(|| self.base_url.clone()).unwrap_or_else(|| default.to_owned());
        let url = Url::parse(&given).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let problem = || {
            Failure::Refused(format!(
                "{name} or base_url of [channels.{}]: write it like {default}",
                self.name
            ))
        };
        Ok(url.ok_or_else(problem)?.as_str().trim_end_matches('/').to_owned())
    }

    fn full_name(&self, suffix: &str) -> String {
        format!("{}_{suffix}", self.name.to_uppercase())
    }
}

fn has(ids: &[Id], wanted: &str) -> bool {
    ids.iter().any(|id| matches!(id, Id::Text(id) if id == wanted))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn config(table: serde_json::Value, allow: Option<&str>) -> Result<ChannelConfig> {
        #[expect(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let read = |name: &str| match name {
            "TELEGRAM_BOT_TOKEN" => Some("1:a".to_owned()),
            "TELEGRAM_ALLOW" => allow.map(str::to_owned),
            _ => None,
        };
        let all: ChannelsConfig = serde_json::from_value(json!({"telegram": table})).unwrap();
        Ok(all.setups(&read)?.remove(0).config)
    }

    #[test]
    fn the_allow_list_takes_ids_however_they_are_written() {
        let person = Person {
            id: "1".to_owned(),
            name: "9".to_owned(),
            roles: vec!["2".to_owned()],
            server: Some("3".to_owned()),
        };
        let place = Place { chat: "-4".to_owned(), thread: None, is_direct: false };
        for (table, variable, is_allowed) in [
            (json!({}), None, false),
            (json!({"allow": [9]}), None, false),
            (json!({"allow": [1]}), None, true),
            (json!({"allow": ["telegram:1"]}), None, true),
            (json!({"allow": ["*"]}), None, true),
            (json!({"admins": ["2"]}), None, true),
            (json!({"admins": ["3"]}), None, false),
            (json!({}), Some("7, 3"), true),
            (json!({}), Some("[\"7\", \"-4\"]"), true),
            (json!({"allow": [1]}), Some("7"), false),
        ] {
            assert_eq!(
                config(table.clone(), variable).unwrap().allows(&person, &place),
                is_allowed,
                "{table} {variable:?}"
            );
        }
        assert!(config(json!({}), Some("@ann")).unwrap_err().to_string().contains("is not an id"));
        assert!(config(json!({"admins": ["*"]}), None).is_err());
    }
}
