//! Connecting an agent to a user's account with OAuth 2, and disconnecting it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use gangway_core::agent::{Agent, AgentId};
use gangway_core::integrations::Ticket;
use gangway_core::mcp::Callback;
use gangway_core::secrets::Redactor;
use gangway_core::{Bridge, Error};
use gangway_protocol::text;
use sha2::{Digest, Sha256};
use url::Url;

use super::credentials::Tokens;
use super::{Catalog, Service};

/// Where a service sends the user back to.
pub const CALLBACK_ROUTE: &str = "/v1/integrations/callback";

impl Catalog {
    /// A link at which the user lets the agent in.
    pub async fn connect(&self, bridge: &Bridge, agent: &AgentId, name: &str) -> Result<String, Error> {
        let (service, agent) = (self.service(name)?, bridge.active_agent(agent).await?);
        if agent.settings.integrations.as_ref().is_some_and(|globs| !globs.matches(name)) {
            return Err(Error::Forbidden(format!(
                "{name} is switched off by this agent's `integrations` setting"
            )));
        }
        service.link(bridge, &agent).ok_or_else(|| {
            let (title, token) = (&service.manifest.title, &service.token_name);
            Error::Invalid(match service.client_names() {
                None => format!("{title} takes a token, and no sign-in: set the agent's secret {token}"),
                Some([id, secret]) => format!(
                    "{title} needs an OAuth client first: register one for {}, and set {id} and {secret} for the bridge",
                    callback(bridge)
                ),
            })
        })
    }

    /// Returns who is now connected, and to what.
    pub async fn finish_connecting(
        &self,
        bridge: &Bridge,
        given: Callback,
    ) -> Result<(AgentId, String), Error> {
        let (agent, integration, Ticket { verifier, .. }) = bridge.redeem(&given.state).await?;
        let service = self.service(&integration.name)?;
        let (title, redirect) = (&service.manifest.title, callback(bridge));
        let Callback { code: Some(code), error: None, .. } = given else {
            let why = text::preview(given.error.as_deref().unwrap_or("no code"), 80);
            return Err(Error::Invalid(format!("nothing was connected, since {title} said {why:?}")));
        };
        let mut grant =
            vec![("grant_type", "authorization_code"), ("code", &code), ("redirect_uri", &redirect)];
        grant.extend(service.has_pkce().then_some(("code_verifier", &*verifier)));
        let redactor = Redactor::new(service.operators_secrets().chain(agent.secrets.values()));
        let tokens = service.ask_for_tokens(Some(&agent), &grant, &redactor).await;
        let tokens = tokens.map_err(|(why, _)| {
            Error::Invalid(format!("nothing was connected, since {title} gave no token: {why}"))
        })?;
        bridge.keep_tokens(&agent, &service.named(&tokens), |_| true).await?;
        Ok((agent.id, title.clone()))
    }

    /// Forgets the agent's own tokens, however it got them.
    pub async fn disconnect(&self, bridge: &Bridge, agent: &AgentId, name: &str) -> Result<(), Error> {
        let (service, agent) = (self.service(name)?, bridge.agent(agent).await?);
        bridge.keep_tokens(&agent, &service.named(&Tokens::default()), |_| true).await
    }
}

impl Service {
    /// A sentence for a model.
    pub(super) fn how_to_get_credentials(&self, bridge: &Bridge, agent: &Agent) -> String {
        // With a client of the agent's own, the link holds one of its secrets, and would not get through whole.
        match self.link(bridge, agent).filter(|link| agent.secrets.redactor().text(link.clone()) == *link) {
            Some(link) => {
                format!("Give the user this link to connect their account, and try again afterwards: {link}")
            }
            None => format!(
                "The user can set the secret {} on the console's Integrations page or with `gangway secrets set`; never \
                 take it in chat. {}",
                self.token_name,
                self.manifest.auth.help.as_deref().unwrap_or_default()
            ),
        }
    }

    fn link(&self, bridge: &Bridge, agent: &Agent) -> Option<String> {
        let (oauth, client) = (self.manifest.auth.oauth.as_ref()?, self.oauth_client(Some(agent))?);
        let integration = bridge.records.defaults.integrations.iter().find(|it| it.name == self.name)?;
        let Ticket { state, verifier } = bridge.ticket(agent, integration);
        let (redirect, challenge) =
            (callback(bridge), BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)));
        let mut fields = vec![
            ("response_type", "code"),
            ("client_id", client.id),
            ("redirect_uri", &redirect),
            ("state", &state),
        ];
        fields.extend(self.manifest.auth.scopes.as_deref().map(|scopes| ("scope", scopes)));
        fields.extend(oauth.query.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        if self.has_pkce() {
            fields.extend([("code_challenge", &*challenge), ("code_challenge_method", "S256")]);
        }
        Url::parse_with_params(&oauth.authorize_url, fields).ok().map(String::from)
    }

    fn has_pkce(&self) -> bool {
        self.manifest.auth.oauth.as_ref().is_some_and(|oauth| oauth.pkce != Some(false))
    }
}

fn callback(bridge: &Bridge) -> String {
    format!("{}{CALLBACK_ROUTE}", bridge.addresses.public_url)
}
