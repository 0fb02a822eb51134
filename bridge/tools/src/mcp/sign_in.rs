//! Signing a user in with OAuth. rmcp does discovery, registration and PKCE, through the agent's egress policy.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gangway_core::agent::AgentId;
use gangway_core::mcp::{
    CALLBACK_ROUTE, Callback, Endpoint, Failure, Key, Remote, ServerName, SignIn, Target,
};
use gangway_protocol::text;
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::json;
use url::Url;

use super::http::exchange;
use super::tokens::with_tokens;
use super::{Result, showable};

const LINK_LIFE: Duration = Duration::from_secs(15 * 60);

/// Until then, asking again gives the same link, and so registers no second client.
const REUSE_LIFE: Duration = Duration::from_secs(5 * 60);

const DISCOVERY_PATIENCE: Duration = Duration::from_secs(15);

/// Over all agents, and for one agent and server. The oldest make room.
const MAX_OPEN: usize = 1_000;
const MAX_OPEN_FOR_ONE: usize = 4;

const MAX_LINK_BYTES: usize = 4_000;

/// The links that have been handed out, by their `state`.
#[derive(Default)]
pub struct SignIns(Mutex<HashMap<String, Open>>);

struct Open {
    target: Target,
    manager: AuthorizationManager,
    /// Without its tokens.
    sign_in: SignIn,
    link: String,
    made: Instant,
}

struct ThroughEgress(Target);

impl SignIns {
    pub async fn begin(&self, target: &Target, challenge: Option<&str>) -> Result<String> {
        let Endpoint::Remote(remote) = &target.endpoint else {
            return Err(Failure::Unavailable("it has no sign-in, since it runs in the sandbox".to_owned()));
        };
        let is_same = |open: &Open| open.target.key() == target.key();
        let is_fresh =
            |open: &&Open| open.target.endpoint == target.endpoint && open.made.elapsed() < REUSE_LIFE;
        if let Some(open) = self.0.lock().values().filter(|open| is_same(open)).find(is_fresh) {
            return Ok(open.link.clone());
        }
        let late = |_| Failure::Unavailable("its authorization server did not answer in time".to_owned());
        let preparing = tokio::time::timeout(DISCOVERY_PATIENCE, prepare(target, remote, challenge));
        let (state, open) = preparing.await.map_err(late)??;
        let (link, mut all) = (open.link.clone(), self.0.lock());
        all.retain(|_, open| open.made.elapsed() < LINK_LIFE);
        make_room(&mut all, MAX_OPEN_FOR_ONE, is_same);
        make_room(&mut all, MAX_OPEN, |_| true);
        all.insert(state, open);
        Ok(link)
    }

    pub async fn finish(&self, callback: Callback) -> Result<(AgentId, ServerName)> {
        let state = callback.agent_and_secret().map(|(_, secret)| secret.to_owned()).unwrap_or_default();
        let open = self.0.lock().remove(&callback.state).filter(|open| open.made.elapsed() < LINK_LIFE);
        let Open { target, manager, sign_in, .. } = open.ok_or_else(|| {
            Failure::Unavailable("this link has expired or was used: ask for a new one".to_owned())
        })?;
        let Callback { code: Some(code), iss, error: None, .. } = callback else {
            let why = text::preview(callback.error.as_deref().unwrap_or("no code"), 80);
            return Err(Failure::Unavailable(format!("the authorization server said {why:?}")));
        };
        match manager.exchange_code_for_token_with_issuer(&code, &state, iss.as_deref()).await {
            Ok(answer) => target.keep_sign_in(with_tokens(sign_in, &json!(answer))?).await?,
            Err(error) => return Err(showable(failed(error), &target.redactor().await)),
        }
        Ok((target.agent.id, target.name))
    }

    pub fn void(&self, key: &Key) {
        self.0.lock().retain(|_, open| open.target.key() != *key);
    }
}

fn make_room(all: &mut HashMap<String, Open>, most: usize, counts: impl Fn(&Open) -> bool) {
    let counted = all.iter().filter(|(_, open)| counts(open));
    let oldest = counted.clone().min_by_key(|(_, open)| open.made).map(|(state, _)| state.clone());
    if let Some(oldest) = oldest.filter(|_| counted.count() >= most) {
        all.remove(&oldest);
    }
}

async fn prepare(target: &Target, remote: &Remote, challenge: Option<&str>) -> Result<(String, Open)> {
    // The address goes into the link, and its query may hold a key.
    let mut address = remote.url.clone();
    address.set_query(None);
    let client = Arc::new(ThroughEgress(target.clone()));
    let mut manager =
        AuthorizationManager::new_with_oauth_http_client(address, client).await.map_err(failed)?;
    let metadata = manager.resolve_metadata_from_challenge(challenge).await.map_err(failed)?.metadata;
    check_endpoints(&metadata, &remote.url)?;
    manager.set_metadata(metadata.clone());
    let scopes = match remote.oauth.scopes.as_slice() {
        [] => manager.select_initial_scopes(&[]).await,
        chosen => chosen.to_vec(),
    };
    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
    let callback = format!("{}{CALLBACK_ROUTE}", target.bridge.addresses.public_url);
    let client = match &remote.oauth.client_id {
        Some(id) => {
            let mut client = OAuthClientConfig::new(id, &callback);
            client.client_secret.clone_from(&remote.oauth.client_secret);
            manager.configure_client(client.clone()).map_err(failed)?;
            client
        }
        None => register(&mut manager, &callback, &scopes).await?,
    };
    let link = manager.get_authorization_url(&scopes).await.map_err(failed)?;
    let parsed = Url::parse(&link).ok().filter(|_| link.len() <= MAX_LINK_BYTES);
    // The last, since the endpoint's own query comes first.
    let field = |wanted: &str| {
        Some(parsed.as_ref()?.query_pairs().filter(|(name, _)| name == wanted).last()?.1.into())
    };
    let (Some(secret), Some(resource)): (Option<String>, _) = (field("state"), field("resource")) else {
        return Err(Failure::Unavailable("its link to sign in is too long".to_owned()));
    };
    let state = Callback::state_for(&target.agent.id, &secret);
    let link = link.replace(&format!("state={secret}"), &format!("state={state}"));
    let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported");
    let takes =
        |method: &str| methods.and_then(|all| all.as_array()).is_some_and(|all| all.contains(&method.into()));
    let sign_in = SignIn {
        url: remote.url.to_string(),
        access_token: String::new(),
        refresh_token: None,
        renew_at: None,
        posts_secret: takes("client_secret_post") && !takes("client_secret_basic"),
        token_endpoint: metadata.token_endpoint,
        resource,
        client_id: client.client_id,
        client_secret: client.client_secret,
    };
    Ok((state, Open { target: target.clone(), manager, sign_in, link, made: Instant::now() }))
}

async fn register(
    manager: &mut AuthorizationManager,
    callback: &str,
    scopes: &[&str],
) -> Result<OAuthClientConfig> {
    // rmcp takes the kind of application only from a client that is set up. A native one must be on loopback.
    let mut kind = OAuthClientConfig::new("", callback);
    if callback.starts_with("https:") {
        kind.application_type = Some("web".to_owned());
    }
    manager.configure_client(kind).map_err(failed)?;
    manager.register_client("Gangway", callback, scopes).await.map_err(|error| {
        let advice = format!("if it has a sign-in, register a client for {callback} and give it as `oauth`");
        Failure::Unavailable(format!("{advice} ({error})"))
    })
}

/// A server on HTTPS must not have tokens sent in the clear, and a link must be one that a browser only opens.
fn check_endpoints(metadata: &AuthorizationMetadata, server: &Url) -> Result<()> {
    let is_safe = |url: &String| {
        url.len() <= MAX_LINK_BYTES
            && Url::parse(url).is_ok_and(|url| ["https", server.scheme()].contains(&url.scheme()))
    };
    let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint];
    let are_safe = endpoints.into_iter().chain(&metadata.registration_endpoint).all(is_safe);
    are_safe
        .then_some(())
        .ok_or_else(|| Failure::Unavailable("its authorization server is not on HTTPS".to_owned()))
}

fn failed(error: AuthError) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
    Failure::Unavailable(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

impl OAuthHttpClient for ThroughEgress {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            exchange(&self.0, asked.request.map(Into::into)).await.map_err(|failure| match failure {
                Failure::Lost(why) | Failure::Unavailable(why) => why.into(),
                other => other.into(),
            })
        })
    }
}
