//! Keeping a sign-in's access token fresh.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use gangway_core::mcp::{Failure, Key, SignIn, Target};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use url::form_urlencoded;

use super::Result;
use super::http::{JSON, exchange, request, sensitive};

/// How long before its end a token is renewed, or half its life if that is less.
const MARGIN: Duration = Duration::from_secs(60);

/// Tokens are read with the agent's secrets, for each call.
const MAX_TOKEN_BYTES: usize = 16_000;

/// A refresh token may work only once, so each sign-in is renewed by one task at a time.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<Key, Weak<tokio::sync::Mutex<()>>>>);

impl Tokens {
    /// The token to send, if the user is signed in. `refused` is one that the server has just turned down.
    pub async fn get(&self, target: &Arc<Target>, refused: Option<&str>) -> Result<Option<String>> {
        match stored(target).await? {
            Some(sign_in) if is_due(&sign_in, refused) => {}
            sign_in => return Ok(sign_in.map(|sign_in| sign_in.access_token)),
        }
        let turn = self.lock_for(target.key()).lock_owned().await;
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

    fn lock_for(&self, key: Key) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(key, Arc::downgrade(&lock));
        lock
    }
}

/// A sign-in with the tokens of a token endpoint's answer.
pub fn with_tokens(sign_in: SignIn, answer: &Value) -> Result<SignIn> {
    let token =
        |name: &str| answer[name].as_str().filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len()));
    let missing =
        || Failure::Unavailable("its authorization server gave no token that can be used".to_owned());
    let life = answer["expires_in"].as_u64().filter(|seconds| *seconds > 0).map(Duration::from_secs);
    Ok(SignIn {
        access_token: token("access_token").ok_or_else(missing)?.to_owned(),
        refresh_token: token("refresh_token").map(str::to_owned).or(sign_in.refresh_token),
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
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([
        ("grant_type", "refresh_token"),
        ("refresh_token", refresh_token),
        ("resource", &old.resource),
    ]);
    let in_header = old.client_secret.as_ref().filter(|_| !old.posts_secret);
    if in_header.is_none() {
        form.append_pair("client_id", &old.client_id);
        form.extend_pairs(old.client_secret.iter().map(|secret| ("client_secret", secret)));
    }
    let mut request = request(Method::POST, &old.token_endpoint, form.finish().into())?;
    let headers = request.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    headers.insert(ACCEPT, HeaderValue::from_static(JSON));
    if let Some(secret) = in_header {
        let pair = [&old.client_id, secret]
            .map(|it| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>());
        let basic = sensitive(&format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))));
        headers.extend(basic.map(|basic| (AUTHORIZATION, basic)));
    }
    Ok(request)
}
