//! One account's credentials for a service, and renewing its access token.

use std::time::Duration;

use gangway_core::agent::Agent;
use gangway_core::integrations::Whose;
use gangway_core::ownership::Duty;
use gangway_core::sandbox::read_whole;
use gangway_core::secrets::{Redactor, Secrets};
use gangway_core::store::StoreError;
use gangway_core::{Bridge, Error};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::limits::Account;
use super::transport::Trouble;
use super::{Service, SharedService};
use crate::oauth::{self, TokenRequest};
use crate::service::one_line;

const MAX_ANSWER_BYTES: usize = 256_000;

const RELEASE_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Credentials {
    service: SharedService,
    bridge: Bridge,
    agent: Agent,
    whose: Whose,
    pub tokens: Tokens,
    /// Those that were replaced during the call, which must still not be shown.
    replaced: Vec<Tokens>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub access: Option<String>,
    pub refresh: Option<String>,
}

/// An application that is registered with the service.
pub struct Client<'a> {
    pub id: &'a str,
    secret: Option<&'a str>,
}

impl Credentials {
    /// With the tokens as they are now, which another call may just have renewed.
    pub async fn load(
        service: &SharedService,
        bridge: &Bridge,
        agent: &Agent,
        whose: Whose,
    ) -> Result<Self, String> {
        let current = bridge.agent(&agent.id).await.map_err(|error| format!("Not run: {error}."))?;
        let agent =
            Some(current).filter(|it| it.instance == agent.instance).ok_or("Not run: the agent is gone.")?;
        let owner = (whose == Whose::Own).then_some(&agent);
        let [access, refresh] = [&service.token_name, &service.refresh_name]
            .map(|name| service.secret(owner, name).map(str::to_owned));
        let mut tokens =
            Tokens { access, refresh: refresh.filter(|_| service.manifest.auth.oauth.is_some()) };
        if let (None, Some(origin)) = (owner, &tokens.refresh) {
            let kept = bridge
                .renewed_tokens(&service.name, origin)
                .await
                .map_err(|error| format!("Not run: {error}."))?;
            tokens = kept.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or(tokens);
        }
        if tokens == Tokens::default() {
            return Err("Not run: its credentials have been removed.".to_owned());
        }
        Ok(Self {
            service: service.clone(),
            bridge: bridge.clone(),
            agent,
            whose,
            tokens,
            replaced: Vec::new(),
        })
    }

    pub fn account(&self) -> Account {
        self.owner().map(|agent| agent.instance.clone())
    }

    /// What `auth` is in a template.
    pub fn for_templates(&self) -> Value {
        let values = self.service.manifest.auth.values.iter();
        let values =
            values.map(|(name, secret)| (name.clone(), self.service.secret(self.owner(), secret).into()));
        values.chain([("token".to_owned(), self.tokens.access.clone().into())]).collect::<Map<_, _>>().into()
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(
            self.named_tokens().chain(self.service.operators_secrets()).chain(self.agent.secrets.values()),
        )
    }

    /// Every token that the call has had.
    pub fn named_tokens(&self) -> impl Iterator<Item = (&str, &str)> {
        let named = self.replaced.iter().chain([&self.tokens]).flat_map(|tokens| self.service.named(tokens));
        named.filter_map(|(name, token)| Some((name, token?)))
    }

    /// A sentence on what to do once the service has refused them.
    pub fn remedy(&self) -> String {
        match self.whose {
            Whose::Operator if self.tokens.refresh.is_some() => {
                format!("The operator should check {}.", self.service.refresh_name)
            }
            Whose::Operator => format!("The operator should check {}.", self.service.token_name),
            Whose::Own => self.service.how_to_get_credentials(&self.bridge, &self.agent),
        }
    }

    pub fn adopt(&mut self, new: Self) {
        self.replaced.push(std::mem::replace(&mut self.tokens, new.tokens));
        self.agent = new.agent;
    }

    /// A refresh token may work only once, so one task at a time renews an account's, and the others take its result.
    pub async fn renew(self, refused: Option<String>) -> Result<Self, String> {
        let turn = self.service.renewals.lock(self.account()).await;
        // In a task of its own, since a cancel between getting the new tokens and storing them would lose the account.
        let renewing = tokio::spawn(async move {
            let _turn = turn;
            if self.whose == Whose::Own {
                return self.renew_in_turn(refused).await;
            }
            // The operator's account is used by every bridge.
            let (ownership, duty) =
                (&self.bridge.records.ownership, Duty::Renewal(self.service.name.clone()));
            ownership.acquire(&duty).await.map_err(|error| format!("Not run: {error}."))?;
            let renewed = self.renew_in_turn(refused).await;
            while let Err(StoreError::Unavailable(_)) = ownership.release(&duty).await {
                tokio::time::sleep(RELEASE_RETRY).await;
            }
            renewed
        });
        renewing.await.map_err(|error| format!("Not run: {error}."))?
    }

    async fn renew_in_turn(&self, refused: Option<String>) -> Result<Self, String> {
        let mut current = Self::load(&self.service, &self.bridge, &self.agent, self.whose).await?;
        let is_due = current.tokens.access.is_none() || current.tokens.access == refused;
        if let Some(refresh) = current.tokens.refresh.clone().filter(|_| is_due) {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", &refresh)];
            let new = current.service.ask_for_tokens(current.owner(), &grant, &current.redactor()).await;
            let new = new.map_err(|(why, is_final)| current.not_renewed(&why, is_final))?;
            current.tokens = Tokens { refresh: new.refresh.or(Some(refresh.clone())), ..new };
            let kept = current.keep(&refresh).await;
            kept.map_err(|error| format!("Not run: the renewed token cannot be kept: {error}."))?;
        }
        Ok(current)
    }

    fn not_renewed(&self, why: &str, is_final: bool) -> String {
        let advice = if is_final { self.remedy() } else { "Try again later.".to_owned() };
        format!("Not run: the token for {} cannot be renewed: {why}. {advice}", self.service.manifest.title)
    }

    /// Unless the user has disconnected or connected anew since `used` was read.
    async fn keep(&self, used: &str) -> Result<(), Error> {
        let Service { name, refresh_name, .. } = &*self.service;
        if self.whose == Whose::Own {
            let is_current = |secrets: &Secrets| secrets.value(refresh_name).map(str::trim) == Some(used);
            return self.bridge.keep_tokens(&self.agent, &self.service.named(&self.tokens), is_current).await;
        }
        let origin = self.service.secret(None, refresh_name).unwrap_or_default();
        Ok(self
            .bridge
            .keep_renewed_tokens(name, origin, &serde_json::to_vec(&self.tokens).unwrap_or_default())
            .await?)
    }

    fn owner(&self) -> Option<&Agent> {
        (self.whose == Whose::Own).then_some(&self.agent)
    }
}

impl Service {
    /// One of an agent's secrets, or without an agent one of the operator's variables.
    pub(super) fn secret<'a>(&'a self, owner: Option<&'a Agent>, name: &str) -> Option<&'a str> {
        match owner {
            Some(agent) => agent.secrets.value(name).map(str::trim),
            None => self.variables.get(name).map(String::as_str),
        }
    }

    /// All but the client's id, which is in every link that connects.
    pub(super) fn operators_secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(|(name, _)| !name.ends_with("_CLIENT_ID"))
    }

    pub(super) fn named<'a>(&'a self, tokens: &'a Tokens) -> [(&'a str, Option<&'a str>); 2] {
        [(&self.token_name, tokens.access.as_deref()), (&self.refresh_name, tokens.refresh.as_deref())]
    }

    /// The agent's own if it has one, and else the operator's, which serves all agents.
    pub(super) fn oauth_client<'a>(&'a self, owner: Option<&'a Agent>) -> Option<Client<'a>> {
        let [id, secret] = self.client_names()?;
        let of = |owner| Some(Client { id: self.secret(owner, &id)?, secret: self.secret(owner, &secret) });
        of(owner).or_else(|| of(None))
    }

    pub(super) fn client_names(&self) -> Option<[String; 2]> {
        let client = &self.manifest.auth.oauth.as_ref()?.client;
        Some([format!("{client}_CLIENT_ID"), format!("{client}_CLIENT_SECRET")])
    }

    /// Fails with a clause, and with whether asking again is of no use.
    pub(super) async fn ask_for_tokens(
        &self,
        owner: Option<&Agent>,
        grant: &[(&str, &str)],
        redactor: &Redactor,
    ) -> Result<Tokens, (String, bool)> {
        let unset = || (format!("{} is not set", self.client_names().unwrap_or_default().join(" or ")), true);
        let (oauth, client) =
            self.manifest.auth.oauth.as_ref().zip(self.oauth_client(owner)).ok_or_else(unset)?;
        let (client_id, client_secret) = (client.id, client.secret);
        let request = TokenRequest {
            endpoint: &oauth.token_url,
            client_id,
            client_secret,
            is_basic: oauth.basic,
            is_json: oauth.json,
        };
        let response = self.execute(request.with(grant).map_err(|error| (error.to_string(), true))?).await;
        let (head, body) = response
            .map_err(|(Trouble::Unsent(why) | Trouble::Lost(why) | Trouble::Unusable(why))| (why, false))?
            .into_parts();
        let body =
            read_whole(body, MAX_ANSWER_BYTES).await.map_err(|why| (format!("the answer {why}"), false))?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(access) = oauth::token(&answer, "access_token").filter(|_| head.status.is_success()) {
            return Ok(Tokens { access: Some(access), refresh: oauth::token(&answer, "refresh_token") });
        }
        let said: Vec<_> =
            ["error", "error_description"].iter().filter_map(|name| answer[name].as_str()).collect();
        let why = one_line(&redactor.text(format!("HTTP {} {}", head.status.as_u16(), said.join(": "))), 300);
        Err((why.trim_end_matches('.').to_owned(), !head.status.is_server_error() && head.status != 429))
    }
}
