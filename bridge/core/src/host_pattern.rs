//! The entries of `egress_allow`, of `egress_deny` and of a secret's `hosts`.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::settings::BadValue;

/// `*`, a host name, `*.suffix`, an address or a range, with an optional `:port`. IPv6 with a port takes brackets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    #[schemars(skip)]
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    Named(String),
    Below(String),
    Range(IpNet),
}

/// A host in the one spelling that patterns are matched against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// Refuses names such as `0x7f.1`, which a resolver would read as an address.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let last = name.rsplit('.').next()?;
        let is_numeric = last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit());
        (name.len() <= 253 && name.split('.').all(is_label) && !is_numeric).then_some(Self::Name(name))
    }
}

impl HostPattern {
    pub const ANY: Self = Self { hosts: Hosts::Any, port: None };

    /// Whether anybody could get a host that it matches.
    pub(crate) fn is_boundless(&self) -> bool {
        match &self.hosts {
            Hosts::Any => true,
            Hosts::Named(_) => false,
            Hosts::Below(suffix) => !suffix.contains('.'),
            Hosts::Range(range) => range.prefix_len() < 8,
        }
    }

    pub fn matches(&self, host: &Host, port: u16) -> bool {
        let host_matches = match (&self.hosts, host) {
            (Hosts::Any, _) => true,
            (Hosts::Named(wanted), Host::Name(name)) => wanted == name,
            (Hosts::Below(suffix), Host::Name(name)) => {
                name.strip_suffix(suffix).is_some_and(|start| start.ends_with('.'))
            }
            (Hosts::Range(range), Host::Address(address)) => range.contains(address),
            _ => false,
        };
        host_matches && self.port.is_none_or(|wanted| wanted == port)
    }

    fn parse(text: &str) -> Option<Self> {
        if let Some(hosts) = Hosts::parse(text) {
            return Some(Self { hosts, port: None });
        }
        let (hosts, port) = text.rsplit_once(':')?;
        Some(Self { hosts: Hosts::parse(hosts)?, port: Some(port.parse().ok()?) })
    }
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if text == "*" {
            return Some(Self::Any);
        }
        if let Ok(range) = text.parse() {
            return Some(Self::Range(range));
        }
        match (text.starts_with("*."), Host::parse(text.trim_start_matches("*."))?) {
            (true, Host::Name(suffix)) => Some(Self::Below(suffix)),
            (true, Host::Address(_)) => None,
            (false, Host::Name(name)) => Some(Self::Named(name)),
            (false, Host::Address(address)) => Some(Self::Range(address.into())),
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        Self::parse(text.trim()).ok_or_else(|| {
            let text = gangway_protocol::text::preview(&text, 80);
            BadValue(format!(
                "{text:?} is not a host: write it like example.com, *.example.com:443 or 192.0.2.0/24"
            ))
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = match &self.hosts {
            Hosts::Any => "*".to_owned(),
            Hosts::Named(name) => name.clone(),
            Hosts::Below(suffix) => format!("*.{suffix}"),
            Hosts::Range(range) if range.prefix_len() == range.max_prefix_len() => range.addr().to_string(),
            Hosts::Range(range) => range.to_string(),
        };
        match self.port {
            None => formatter.write_str(&hosts),
            Some(port) if hosts.contains(':') => write!(formatter, "[{hosts}]:{port}"),
            Some(port) => write!(formatter, "{hosts}:{port}"),
        }
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_they_say_and_print_as_written() {
        for (pattern, host, port, expected) in [
            ("*", "a.test", 1, true),
            ("*:443", "a.test", 80, false),
            ("a.test", "A.Test.", 80, true),
            ("a.test", "b.a.test", 80, false),
            ("*.a.test", "c.b.a.test", 80, true),
            ("*.a.test", "a.test", 80, false),
            ("*.a.test", "evila.test", 80, false),
            ("192.0.2.0/24:22", "192.0.2.9", 22, true),
            ("192.0.2.9", "::ffff:192.0.2.9", 22, true),
            ("2001:db8::/32", "2001:db8::1", 22, true),
            ("[2001:db8::1]:443", "2001:db8::1", 80, false),
        ] {
            let parsed = HostPattern::parse(pattern).unwrap();
            assert_eq!(parsed.matches(&Host::parse(host).unwrap(), port), expected, "{pattern} on {host}");
            assert_eq!(parsed.to_string(), pattern);
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for text in
            ["", "https://a.test", "a.test/path", "a.*.test", "a.test:http", "0x7f.1", "2130706433", "a b"]
        {
            assert_eq!(HostPattern::parse(text), None, "{text}");
        }
    }
}
