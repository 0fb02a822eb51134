//! Keeping a sign-in's access token fresh.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gangway_core::mcp::{Failure, Key, SignIn, Target};
use http::Request;
use jiff::Timestamp;
use serde_json::Value;

use super::Result;
use super::http::exchange;
use crate::locks::Locks;
use crate::oauth::{self, TokenRequest};

/// How long before its end a token is renewed, or half its life if that is less.
const MARGIN: Duration = Duration::from_secs(60);

/// A refresh token may work only once, so each sign-in is renewed by one task at a time.
#[derive(Default)]
pub struct Tokens(Locks<Key>);

impl Tokens {
    /// The token to send, if the user is signed in. `refused` is one that the server has just turned down.
    pub async fn get(&self, target: &Arc<Target>, refused: Option<&str>) -> Result<Option<String>> {
        match stored(target).await? {
            Some(sign_in) if is_due(&sign_in, refused) => {}
            sign_in => return Ok(sign_in.map(|sign_in| sign_in.access_token)),
        }
        let turn = self.0.lock(target.key()).await;
        let (target, refused) = (target.clone(), refused.map(str::to_owned));
        // In a task of its own, since a cancel between getting the new tokens and storing them would sign the user out.
        let renewing = tokio::spawn(async move {
            let _turn = turn;
            let old = match stored(&target).await? {
                Some(sign_in) if is_due(&sign_in, refused.as_deref()) => sign_in,
                sign_in => return Ok(sign_in.map(|sign_in| sign_in.access_token)),
            };
            let new = renew(&target, &old).await?;
            target.replace_sign_in(&old, new.clone()).await?;
            Ok(new.map(|sign_in| sign_in.access_token))
        });
        renewing.await.map_err(|error| Failure::Unavailable(error.to_string()))?
    }
}

/// A sign-in with the tokens of a token endpoint's answer.
pub fn with_tokens(sign_in: SignIn, answer: &Value) -> Result<SignIn> {
    let missing =
        || Failure::Unavailable("its authorization server gave no token that can be used".to_owned());
    let life = answer["expires_in"].as_u64().filter(|seconds| *seconds > 0).map(Duration::from_secs);
    Ok(SignIn {
        access_token: oauth::token(answer, "access_token").ok_or_else(missing)?,
        refresh_token: oauth::token(answer, "refresh_token").or(sign_in.refresh_token),
        renew_at: life.and_then(|life| Timestamp::now().checked_add(life - MARGIN.min(life / 2)).ok()),
        ..sign_in
    })
}

async fn stored(target: &Target) -> Result<Option<SignIn>> {
    Ok(target.sign_in(&target.current_agent().await?).cloned())
}

fn is_due(sign_in: &SignIn, refused: Option<&str>) -> bool {
    let is_old = sign_in.refresh_token.is_some() && sign_in.renew_at.is_some_and(|at| at <= Timestamp::now());
    is_old || refused == Some(&sign_in.access_token)
}

/// `None` if only a new sign-in helps. An outage is an error, and costs no sign-in.
async fn renew(target: &Target, old: &SignIn) -> Result<Option<SignIn>> {
    let Some(refresh_token) = &old.refresh_token else { return Ok(None) };
    let cannot = |why: String| Failure::Unavailable(format!("its sign-in cannot be renewed just now: {why}"));
    let response =
        exchange(target, refresh_request(old, refresh_token)?).await.map_err(|failure| match failure {
            Failure::Lost(why) | Failure::Unavailable(why) => cannot(why),
            other => other,
        })?;
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    match (response.status(), answer["error"].as_str()) {
        (_, Some("invalid_grant" | "invalid_client" | "unauthorized_client")) => Ok(None),
        (status, None) if status.is_success() => with_tokens(old.clone(), &answer).map(Some),
        (status, _) => Err(cannot(format!("the authorization server answered HTTP {status}"))),
    }
}

fn refresh_request(old: &SignIn, refresh_token: &str) -> Result<Request<Bytes>> {
    let request = TokenRequest {
        endpoint: &old.token_endpoint,
        client_id: &old.client_id,
        client_secret: old.client_secret.as_deref(),
        is_basic: !old.posts_secret,
        is_json: false,
    };
    request
        .with(&[
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("resource", &old.resource),
        ])
        .map_err(|_| Failure::Unavailable("the address of its token endpoint is not valid".to_owned()))
}
