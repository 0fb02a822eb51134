//! A server as the operator writes it, in the `mcpServers` form that other clients use too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gangway_protocol::tools::Risk;
use http::HeaderName;
use jsonc_parser::{ParseOptions, parse_to_serde_value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::ServerName;
use super::resolve::fill;
use crate::settings::Within;

/// For all agents, and again for each.
pub(super) const MAX_SERVERS: usize = 20;

/// An agent's servers are read with its secrets, for each call.
const MAX_SERVER_BYTES: usize = 16_000;

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;

/// Fields of other clients that it would be unsafe or baffling to pass over, with what to do instead.
const NOT_IGNORED: [(&[&str], &str); 2] = [
    (
        &[
            "disabledTools",
            "excludeTools",
            "includeTools",
            "allowedTools",
            "enabledTools",
            "tools",
            "disabled_tools",
            "enabled_tools",
        ],
        "choose tools with the agent's `tools` setting",
    ),
    (&["envFile", "headersHelper"], "keep the values as the agent's secrets, and write `${NAME}`"),
];

/// The transport sets these.
const OWN_HEADERS: [&str; 5] =
    ["host", "content-length", "transfer-encoding", "mcp-session-id", "connection"];

pub type Servers = BTreeMap<ServerName, Arc<Server>>;

/// An MCP server, with either `command` or `url`. In its texts, `${NAME}` stands for a secret of the agent.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "McpServer")]
pub struct Server {
    /// Follows from `command` or `url` unless given.
    #[serde(rename = "type")]
    kind: Option<Transport>,
    /// A program in the agent's sandbox.
    pub(super) command: Option<String>,
    #[serde(default)]
    pub(super) args: Vec<String>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    pub(super) cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(super) url: Option<String>,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    pub(super) oauth: Option<Oauth>,
    /// `external` unless given.
    risk: Option<Risks>,
    /// For one request. 120 unless given.
    timeout_seconds: Option<Within<1, 480>>,
    disabled: Option<bool>,
    enabled: Option<bool>,
    #[serde(flatten, skip_serializing)]
    others: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "McpTransport")]
pub enum Transport {
    Stdio,
    #[serde(alias = "streamable-http", alias = "streamableHttp", alias = "streamable_http")]
    Http,
    Sse,
}

/// For an authorization server that does not register clients by itself, or to choose the scopes.
#[derive(Clone, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "McpOauth")]
pub struct Oauth {
    #[serde(alias = "clientId")]
    pub client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub client_secret: Option<String>,
    #[serde(default)]
    pub scopes: Vec<String>,
}

/// One risk for all tools, or one for each by the server's own name for it, with `*` for the rest.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`risk` takes read, write, execute or external, or an object of those by tool")]
#[schemars(rename = "McpRisks")]
enum Risks {
    All(Risk),
    ByTool(BTreeMap<String, Risk>),
}

/// Reads a whole file. An error names the place, and quotes no header or variable.
pub fn parse_servers(text: &str) -> Result<Servers, String> {
    let leniency = ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        ..Default::default()
    };
    let mut file: Value =
        parse_to_serde_value(text, &leniency).map_err(|error| format!("it is not JSON: {error}"))?;
    let table = ["mcpServers", "servers"].iter().find_map(|name| file.get_mut(name).map(Value::take));
    let Some(Value::Object(table)) = table else {
        return Err(r#"write it like {"mcpServers": {"name": {"command": "…"}}}"#.to_owned());
    };
    if table.len() > MAX_SERVERS {
        return Err(format!("it can have {MAX_SERVERS} servers: give the rest to single agents"));
    }
    let read = |(name, written): (String, Value)| {
        let name = ServerName::try_from(name).map_err(|error| error.to_string())?;
        let server: Server = serde_path_to_error::deserialize(written).map_err(|error| {
            let said = error.inner().to_string();
            match said.rsplit_once(", expected ").filter(|_| said.starts_with("invalid type")) {
                Some((_, wanted)) => {
                    format!("{name}: `{}` has a value of the wrong type: it takes {wanted}", error.path())
                }
                None => format!("{name}: {error}"),
            }
        })?;
        server.check().map_err(|problem| format!("{name}: {problem}"))?;
        Ok((name, Arc::new(server)))
    };
    table.into_iter().map(read).collect()
}

impl Server {
    pub(super) fn transport(&self) -> Transport {
        self.kind.unwrap_or(match &self.url {
            None => Transport::Stdio,
            Some(url) if Url::parse(url).is_ok_and(|url| url.path().ends_with("/sse")) => Transport::Sse,
            Some(_) => Transport::Http,
        })
    }

    pub(super) fn is_on(&self) -> bool {
        self.disabled != Some(true) && self.enabled != Some(false)
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, Within::get).into())
    }

    /// Of a tool by the name that it is offered under. What the server says of it counts for nothing.
    pub(crate) fn risk(&self, name: &ServerName, tool: &str) -> Risk {
        match &self.risk {
            None => Risk::External,
            Some(Risks::All(risk)) => *risk,
            Some(Risks::ByTool(risks)) => {
                let own = risks.iter().find(|(written, _)| *written == tool || name.tool(written) == tool);
                own.map(|(_, risk)| risk).or(risks.get("*")).copied().unwrap_or(Risk::External)
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if serde_json::to_vec(self).map_or(true, |json| json.len() > MAX_SERVER_BYTES) {
            return Err(format!("it is over {MAX_SERVER_BYTES} bytes: keep long values as secrets"));
        }
        for (fields, remedy) in NOT_IGNORED {
            let is_set = |value: &Value| {
                !value.is_null() && value.as_array().is_none_or(|all| !all.is_empty() && all != &["*"])
            };
            if let Some(field) = fields.iter().find(|field| self.others.get(**field).is_some_and(is_set)) {
                return Err(format!("`{field}` is not supported: {remedy}"));
            }
        }
        let texts = self.command.iter().chain(&self.args).chain(&self.url).chain(&self.cwd);
        for text in texts.chain(self.env.values()).chain(self.headers.values()) {
            fill(text, |_| Ok(Some(String::new())))?;
        }
        match (self.transport(), self.command.as_deref(), &self.url) {
            (Transport::Stdio, Some(command), None) if !command.trim().is_empty() => Ok(()),
            (Transport::Http | Transport::Sse, None, Some(url)) => self.check_remote(url),
            // It only switches off a shared server of its name.
            (_, None, None) if !self.is_on() => Ok(()),
            _ => Err("give either `command`, for the type stdio, or `url`, for http or sse".to_owned()),
        }
    }

    fn check_remote(&self, url: &str) -> Result<(), String> {
        // Users set their own secrets, and so could have the operator's headers sent to a host of their choice.
        let origin = |filler: &str| {
            let url = Url::parse(&fill(url, |_| Ok(Some(filler.to_owned()))).ok()?).ok()?;
            let is_plain = matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
            is_plain.then(|| url.origin())
        };
        if origin("1").is_none() || origin("1") != origin("2") {
            let advice =
                "write it like https://mcp.example.com/mcp, with no password, and no secret in the host";
            return Err(format!("url: {advice}"));
        }
        let is_settable = |name: &&String| {
            name.parse::<HeaderName>().is_ok_and(|name| !OWN_HEADERS.contains(&name.as_str()))
        };
        if !self.headers.keys().all(|name| is_settable(&name)) {
            return Err(format!("headers: each needs a valid name other than {}", OWN_HEADERS.join(", ")));
        }
        match &self.oauth {
            Some(Oauth { client_id: None, client_secret: Some(_), .. }) => {
                Err("oauth: `client_secret` needs a `client_id`".to_owned())
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(server: Value) -> Result<Servers, String> {
        parse_servers(&json!({"mcpServers": {"a": server}, "theme": "dark"}).to_string())
    }

    #[test]
    fn other_clients_harmless_fields_are_passed_over() {
        let written = json!({"serverUrl": "https://a.test/sse", "autoApprove": ["x"], "disabledTools": [],
            "risk": {"a.b": "read", "*": "write"}});
        let (name, server) = parse(written).unwrap().pop_first().unwrap();
        assert_eq!(server.transport(), Transport::Sse);
        let risks = ["a.b", "a_b"].map(|tool| server.risk(&name, &name.tool(tool)));
        assert_eq!(risks, [Risk::Read, Risk::Write]);
    }

    #[test]
    fn a_file_can_have_comments_and_switch_a_server_off() {
        let file = r#"{"servers": {/* ours */ "a": {"disabled": true}, "b": {"command": "x", "tools": ["*"],},}} // end"#;
        assert_eq!(Vec::from_iter(parse_servers(file).unwrap().values().map(|it| it.is_on())), [false, true]);
        assert!(parse_servers(&file.replace("},}}", "},}")).err().unwrap().contains("not JSON"));
    }

    #[test]
    fn a_slip_is_named_without_its_value() {
        for (written, expected) in [
            (json!({}), "give either"),
            (json!({"type": "http", "command": "x"}), "give either"),
            (json!({"url": "https://${HOST}/mcp"}), "no secret in the host"),
            (json!({"url": "https://a.test${REST}"}), "no secret in the host"),
            (json!({"url": "https://me:hunter2@a.test"}), "no password"),
            (json!({"url": "https://a.test", "headers": "hunter2"}), "`headers` has a value"),
            (json!({"command": "x", "args": ["${input:key}"]}), "${NAME}"),
            (json!({"command": "x", "excludeTools": ["rm"]}), "`tools` setting"),
            (json!({"command": "x", "tools": ["add"]}), "`tools` setting"),
            (json!({"command": "x", "env": {"PORT": 3000}}), "it takes a string"),
            (json!({"command": "x", "risk": "low"}), "read, write"),
        ] {
            let problem = parse(written).err().unwrap();
            assert!(problem.contains(expected) && !problem.contains("hunter2"), "{problem}");
        }
    }
}
