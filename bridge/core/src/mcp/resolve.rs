//! A server with one agent's secrets filled in.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use gangway_protocol::frames::Pipe;
use url::Url;

use super::{Failure, Key, Oauth, Result, Server, ServerName, Transport};
use crate::Bridge;
use crate::agent::Agent;
use crate::secrets::{Redactor, SecretName, in_url};

/// A shorter value of a header is a switch or a version, and would blot out ordinary text.
const MIN_HIDDEN_BYTES: usize = 8;

/// One server, for one agent.
#[derive(Clone)]
pub struct Target {
    pub bridge: Bridge,
    pub agent: Agent,
    pub name: ServerName,
    pub endpoint: Endpoint,
    /// For one request.
    pub timeout: Duration,
}

#[derive(Clone, PartialEq, Hash)]
pub enum Endpoint {
    Stdio(Pipe),
    Remote(Remote),
}

#[derive(Clone, PartialEq, Hash)]
pub struct Remote {
    pub url: Url,
    /// Whether it speaks the older transport.
    pub is_sse: bool,
    pub headers: BTreeMap<String, String>,
    pub oauth: Oauth,
}

impl Bridge {
    pub(crate) fn mcp_target(&self, agent: &Agent, name: &ServerName, server: &Server) -> Result<Target> {
        agent.check_active().map_err(|error| Failure::Unavailable(error.to_string()))?;
        Ok(Target {
            endpoint: self.endpoint(agent, server).map_err(Failure::Unavailable)?,
            bridge: self.clone(),
            agent: agent.clone(),
            name: name.clone(),
            timeout: server.timeout(),
        })
    }

    fn endpoint(&self, agent: &Agent, server: &Server) -> std::result::Result<Endpoint, String> {
        let secret = |name: &str| {
            if server.transport() == Transport::Stdio && self.models.is_key_name(name) {
                return Err(format!(
                    "{name} is a provider's key, which never enters a sandbox: use another name"
                ));
            }
            Ok(agent.secrets.value(name).map(str::to_owned))
        };
        let text = |written: &String| fill(written, secret);
        let table = |written: &BTreeMap<String, String>| {
            let filled = written.iter().map(|(name, value)| Ok((name.clone(), text(value)?)));
            filled.collect::<std::result::Result<BTreeMap<_, _>, String>>()
        };
        let Some(url) = &server.url else {
            return Ok(Endpoint::Stdio(Pipe {
                program: server.command.as_ref().map(text).transpose()?.unwrap_or_default(),
                arguments: server.args.iter().map(text).collect::<std::result::Result<_, _>>()?,
                environment: self
                    .environment(&agent.secrets)
                    .into_iter()
                    .chain(table(&server.env)?)
                    .collect(),
                folder: server.cwd.as_ref().map(text).transpose()?,
            }));
        };
        let url = fill(url, |name| Ok(secret(name)?.as_deref().map(in_url)))?;
        let oauth = server.oauth.clone().unwrap_or_default();
        Ok(Endpoint::Remote(Remote {
            url: url.parse().map_err(|_| "its `url` is not valid".to_owned())?,
            is_sse: server.transport() == Transport::Sse,
            headers: table(&server.headers)?,
            oauth: Oauth {
                client_id: oauth.client_id.as_ref().map(text).transpose()?,
                client_secret: oauth.client_secret.as_ref().map(text).transpose()?,
                scopes: oauth.scopes.iter().map(text).collect::<std::result::Result<_, _>>()?,
            },
        }))
    }
}

impl Target {
    pub fn key(&self) -> Key {
        (self.agent.instance.clone(), self.name.clone())
    }

    /// The agent as it is now, with its newest tokens and egress settings.
    pub async fn current_agent(&self) -> Result<Agent> {
        let unavailable = |error: crate::Error| Failure::Unavailable(error.to_string());
        let agent = self.bridge.agent(&self.agent.id).await.map_err(unavailable)?;
        agent.check_active().map_err(unavailable)?;
        let is_same = agent.instance == self.agent.instance;
        is_same.then_some(agent).ok_or_else(|| Failure::Unavailable("the agent was deleted".to_owned()))
    }

    /// For all that the server says, since it may repeat what it was sent.
    pub async fn redactor(&self) -> Redactor {
        let current = self.current_agent().await.ok();
        let mut sent = Vec::new();
        if let Endpoint::Remote(Remote { headers, oauth, url, .. }) = &self.endpoint {
            let values = headers.iter().filter(|(name, _)| is_credential(name)).map(|(_, value)| value);
            let values = values.chain(&oauth.client_secret).map(String::as_str);
            let in_query = url.query().into_iter().flat_map(|query| query.split('&'));
            // With and without a scheme such as `Bearer`.
            sent.extend(values.flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]));
            sent.extend(
                in_query
                    .filter_map(|pair| Some(pair.split_once('=').filter(|(name, _)| is_credential(name))?.1)),
            );
            sent.retain(|value| value.len() >= MIN_HIDDEN_BYTES && !value.starts_with("application/"));
        }
        let kept = [&self.agent].into_iter().chain(&current).flat_map(|agent| agent.secrets.values());
        Redactor::new(kept.chain(sent.into_iter().map(|value| (self.name.as_str(), value))))
    }

    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.endpoint.hash(&mut hasher);
        hasher.finish()
    }
}

/// Whether a header or a parameter of this name holds one. Others hold words that the server must be able to say.
fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "pass", "cookie", "sig", "cred"].iter().any(|word| name.contains(word))
}

/// Replaces `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
pub(super) fn fill(
    written: &str,
    secret: impl Fn(&str) -> std::result::Result<Option<String>, String>,
) -> std::result::Result<String, String> {
    let malformed =
        || "`${` must start `${NAME}` or `${NAME:-default}`, for a secret of the agent".to_owned();
    let (mut filled, mut rest) = (String::new(), written);
    while let Some((before, opened)) = rest.split_once("${") {
        let (inner, after) = opened.split_once('}').ok_or_else(malformed)?;
        let inner = inner.strip_prefix("env:").unwrap_or(inner);
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, rest)| (name, Some(rest)));
        SecretName::try_from(name.to_owned()).map_err(|_| malformed())?;
        let missing = || format!("it needs the agent's secret {name}: set that with `gangway secrets set`");
        filled += before;
        filled += secret(name)?.as_deref().or(default).ok_or_else(missing)?;
        rest = after;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_named_like_a_credential_is_one() {
        assert!(["Authorization", "X-Api-Key", "access_token"].into_iter().all(is_credential));
        assert!(!["X-MCP-Tools", "features"].into_iter().any(is_credential));
    }

    #[test]
    fn a_secret_is_filled_in_once() {
        let secret = |name: &str| Ok((name == "A").then(|| "${B}".to_owned()));
        assert_eq!(fill("$A ${A} ${env:A} ${B:-b}", secret).unwrap(), "$A ${B} ${B} b");
        assert!(fill("${PATH}", secret).unwrap_err().contains("secret PATH"));
    }
}
