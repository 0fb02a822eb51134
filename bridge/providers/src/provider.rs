//! Getting one reply from one provider: deadlines, retries, and errors in words for the user.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::stream;
use gangway_core::message::AssistantMessage;
use gangway_core::model::{Delta, ModelError, ModelErrorKind, ModelRequest, Reply, Usage};
use gangway_protocol::text::preview;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use tokio::time::{Instant, timeout, timeout_at};

use crate::body::{self, Chunks};
use crate::catalog::Model;
use crate::config::ProviderConfig;
use crate::endpoint::Endpoint;
use crate::failure::Failure;
use crate::replay::Replay;
use crate::vendor::{Caching, Vendor};
use crate::wire::{OnDelta, Parsed, Stop};

/// A model that reasons, or a local server that reads a long prompt, sends nothing for minutes.
const DEFAULT_SILENCE: Duration = Duration::from_secs(300);
/// The longest replies take most of this.
const DEFAULT_TOTAL: Duration = Duration::from_secs(3_600);
const DEFAULT_RETRIES: u8 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// Someone is waiting for the reply, so a longer wait than this is reported instead.
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_PAUSES: usize = 8;
const CHECK_DEADLINE: Duration = Duration::from_secs(15);
const MAX_CAUSE_BYTES: usize = 600;

#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub vendor: Vendor,
    pub endpoint: Endpoint,
    first_byte: Duration,
    idle: Duration,
    total: Duration,
    max_retries: u8,
}

impl Provider {
    pub fn new(name: &str, vendor: Vendor, endpoint: Endpoint, config: &ProviderConfig) -> Self {
        let seconds = |seconds: NonZeroU32| Duration::from_secs(seconds.get().into());
        Self {
            name: name.to_owned(),
            vendor,
            endpoint,
            first_byte: config.first_byte_seconds.map_or(DEFAULT_SILENCE, seconds),
            idle: config.idle_seconds.map_or(DEFAULT_SILENCE, seconds),
            total: config.total_seconds.map_or(DEFAULT_TOTAL, seconds),
            max_retries: config.max_retries.unwrap_or(DEFAULT_RETRIES),
        }
    }

    pub async fn reply(
        &self,
        request: ModelRequest<'_>,
        model: &Model,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, ModelError> {
        let has_output = AtomicBool::new(false);
        let noting_output = |delta| {
            has_output.store(true, Ordering::Relaxed);
            on_delta(delta);
        };
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_BACKOFF)
            .with_max_delay(MAX_WAIT)
            .with_max_times(self.max_retries.into())
            .with_jitter();
        let attempts = (|| self.attempt(request, model, &noting_output))
            .retry(backoff)
            .when(|failure| failure.may_pass && failure.wait.is_none_or(|wait| wait <= MAX_WAIT))
            .adjust(|failure, backoff| backoff.map(|backoff| failure.wait.unwrap_or(backoff)))
            .notify(|failure, wait| {
                tracing::warn!(model = %request.model, cause = self.cause(failure), ?wait, "asking the model again");
                if has_output.swap(false, Ordering::Relaxed) {
                    on_delta(Delta::Reset);
                }
            });
        let outcome = timeout(self.total, attempts).await;
        let outcome = outcome.unwrap_or_else(|_| Err(late("no whole reply", self.total, "total_seconds")));
        outcome.map_err(|failure| self.explain(request.model.as_str(), &failure))
    }

    pub async fn check(&self) -> Result<Option<String>, ModelError> {
        let request = self.endpoint.request(Method::GET, self.vendor.check_path);
        let sending = timeout(CHECK_DEADLINE, async { self.send(request?).await });
        let silent = |_| Err(Failure::broken(format!("no answer within {} s", CHECK_DEADLINE.as_secs())));
        let answer = sending.await.unwrap_or_else(silent);
        match answer.and_then(|(content_type, _)| body::refuse_web_page(&content_type)) {
            Ok(()) => Ok(None),
            Err(Failure { status: Some(404 | 405), .. }) => Ok(Some(format!(
                "{} answers but lists no models, so its key is untested. If replies fail, check {}.",
                self.name, self.endpoint.url_setting
            ))),
            Err(failure) => Err(self.explain(&self.name, &failure)),
        }
    }

    /// One request, or several if the model pauses and wants its reply so far sent back.
    async fn attempt(
        &self,
        request: ModelRequest<'_>,
        model: &Model,
        on_delta: OnDelta<'_>,
    ) -> Result<Reply, Failure> {
        let mut message = AssistantMessage { model: request.model.clone(), blocks: Vec::new() };
        let mut usage = Usage::default();
        for _ in 0..=MAX_PAUSES {
            let replay = Replay::new(request, &message, &self.vendor, model);
            let parsed = self.ask(&replay, on_delta).await;
            let has_images = replay.has_images();
            let parsed =
                parsed.map_err(|failure| if has_images { failure.suspecting_images() } else { failure })?;
            let is_steered = replay.is_steered;
            message.blocks.extend(parsed.blocks);
            usage += parsed.usage;
            if let Stop::Ended(ending) = parsed.stop {
                // Its reasoning is bound to words that the next request will not hold.
                if is_steered {
                    message.blocks.iter_mut().for_each(|block| block.opaque = None);
                }
                return Ok(Reply { message, ending, usage });
            }
        }
        Err(Failure::unusable(format!("the model paused more than {MAX_PAUSES} times in one reply")))
    }

    async fn ask(&self, replay: &Replay<'_>, on_delta: OnDelta<'_>) -> Result<Parsed, Failure> {
        let protocol = self.vendor.protocol;
        let mut request = self.endpoint.request(Method::POST, protocol.path())?.json(&protocol.write(replay));
        if let Caching::RoutedByHeader(name) = self.vendor.caching {
            request = request.header(name, &replay.cache_key);
        }
        let (content_type, chunks) = self.send(request).await?;
        body::read_reply(protocol, &content_type, chunks, on_delta).await
    }

    /// Returns the content type and the body of a successful answer.
    async fn send(&self, request: RequestBuilder) -> Result<(String, impl Chunks + use<>), Failure> {
        let due = Instant::now() + self.first_byte;
        let unanswered = late("no answer", self.first_byte, "first_byte_seconds");
        let response = timeout_at(due, request.send()).await.map_err(|_| unanswered.clone())?;
        let response = response.map_err(Failure::transport)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let chunks = chunks_in_time(response, due, unanswered, self.idle);
        if !status.is_success() {
            // The status says enough if the body is lost.
            return Err(Failure::refused(
                status,
                &headers,
                &body::read_whole(chunks).await.unwrap_or_default(),
            ));
        }
        let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        Ok((content_type.unwrap_or_default().to_lowercase(), chunks))
    }

    fn cause(&self, failure: &Failure) -> String {
        let line = self.endpoint.redact(&failure.cause).split_whitespace().collect::<Vec<_>>().join(" ");
        preview(line.trim_end_matches('.'), MAX_CAUSE_BYTES)
    }

    fn explain(&self, subject: &str, failure: &Failure) -> ModelError {
        use ModelErrorKind as Kind;

        let Endpoint { key_setting, url_setting, .. } = &self.endpoint;
        let remedy = match (failure.kind, failure.status, failure.wait) {
            (Kind::NotSetUp | Kind::BadKey, ..) => format!("Check {key_setting}, and what that key may use."),
            (Kind::Quota, ..) => "Add credit or raise the account's limit, or choose another model.".into(),
            (Kind::ContextOverflow, ..) => {
                "Start a new conversation, or choose a model with a larger window.".into()
            }
            (Kind::ImageRejected, ..) => "If the model cannot see, set vision = false under [models].".into(),
            (Kind::ReasoningRejected, ..) => "Start a new conversation, or choose another model.".into(),
            (Kind::Rejected, Some(300..400), _) => {
                format!("Redirects are not followed, so set {url_setting} to the final address.")
            }
            (Kind::Rejected, Some(400 | 422), _) => {
                "Check the model's name and its settings under [models].".into()
            }
            (Kind::Rejected, ..) => format!("Check the model's name, the server and {url_setting}."),
            (Kind::Unavailable, _, Some(wait)) if wait > MAX_WAIT => {
                format!("Try again in {} s.", wait.as_secs())
            }
            (Kind::Unavailable, None, _) => format!("Try again, and if it lasts check {url_setting}."),
            (Kind::Unavailable, ..) => "Try again later, or choose another model.".into(),
        };
        ModelError {
            kind: failure.kind,
            message: format!("{subject} failed: {}. {remedy}", self.cause(failure)),
        }
    }
}

/// The first chunk must come by `due`, and each later one within `idle`.
fn chunks_in_time(response: Response, due: Instant, unanswered: Failure, idle: Duration) -> impl Chunks {
    stream::try_unfold((response, due, Some(unanswered)), move |(mut response, due, unanswered)| async move {
        let silent = |_| unanswered.unwrap_or_else(|| late("nothing more", idle, "idle_seconds"));
        let chunk = timeout_at(due, response.chunk()).await.map_err(silent)?.map_err(Failure::transport)?;
        Ok(chunk.map(|chunk| (chunk, (response, Instant::now() + idle, None))))
    })
}

fn late(what: &str, limit: Duration, setting: &str) -> Failure {
    Failure::broken(format!("{what} came within {} s, the provider's {setting}", limit.as_secs()))
}
