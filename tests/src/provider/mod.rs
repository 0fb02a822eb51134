//! A scripted model provider on loopback, which speaks as four vendors do and refuses what they refuse.
//!
//! It shares no code with the bridge's adapters, so that a mistake there is not repeated here.

mod anthropic;
mod chat;
mod reading;
mod responses;
mod step;
mod vendor;
mod whole;

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::reading::{Reading, Verdict, require};
pub use self::reading::{Seen, SeenResult};
pub use self::step::Step;
use self::step::{End, Reply};
use self::vendor::Vendor;
use crate::bridge::Setup;
use crate::site::Site;

/// Part of every key, so that a test can look for a leak.
pub const KEY: &str = "5ecret-of-the-scripted-provider";

/// A second key, which every vendor takes.
pub const CUSTOMER_KEY: &str = "the-key-of-a-customer";

/// One of each vendor. A bridge's default is the first.
pub const MODELS: [&str; 4] =
    ["anthropic/claude-sonnet-5-6", "openai/gpt-6.2-sol", "gemini/gemini-3.8-flash", "xai/grok-4.7"];

/// Every reply is billed this much fresh input, cached input and output.
pub const INPUT_TOKENS: u64 = 100;
pub const CACHED_TOKENS: u64 = 40;
pub const OUTPUT_TOKENS: u64 = 10;

/// Under a window. It is fewer than the bridge guesses, so that only reported usage keeps the bridge within it.
const BYTES_PER_TOKEN: u64 = 3;

const MAX_REQUEST_BYTES: usize = 32_000_000;

/// Dropping it fails the test if it refused a request as invalid. A wrong key or a spent script does not
/// count.
pub struct Provider {
    site: Site,
    stage: Arc<Mutex<Stage>>,
}

#[derive(Default)]
struct Stage {
    script: VecDeque<Step>,
    improvise: Option<Box<Improviser>>,
    seen: Vec<Seen>,
    refusals: Vec<String>,
    window: Option<u64>,
    overflows: usize,
    /// The requests that were answered with calls, whose reasoning must come back with the results.
    answered_with_calls: HashSet<u64>,
}

type Improviser = dyn FnMut(&Seen) -> Step + Send;

impl Provider {
    pub async fn start() -> Self {
        let stage = Arc::<Mutex<Stage>>::default();
        let router = Router::new().route("/{vendor}/{*path}", any(serve)).with_state(stage.clone());
        Self { site: Site::serve(router.layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))).await, stage }
    }

    /// A bridge whose four vendors are all this server.
    pub fn setup(&self) -> Setup {
        Vendor::HOSTED.iter().fold(Setup::default(), |setup, vendor| {
            let name = vendor.name().to_uppercase();
            let setup = setup.env(&format!("{name}_API_KEY"), &vendor.key());
            setup.env(&format!("{name}_BASE_URL"), &self.base_url(vendor.name()))
        })
    }

    /// A vendor's base URL as its SDK takes it. `local` is a server that speaks every protocol and needs no
    /// key.
    pub fn base_url(&self, vendor: &str) -> String {
        let version = if vendor == "anthropic" { "" } else { Vendor::named(vendor).unwrap().version() };
        format!("http://{}/{vendor}/{version}", self.site.address)
    }

    /// Adds steps, each of which answers one request.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.stage.lock().script.extend(steps);
    }

    /// Answers whatever the script does not.
    pub fn answer_with(&self, answer: impl FnMut(&Seen) -> Step + Send + 'static) {
        self.stage.lock().improvise = Some(Box::new(answer));
    }

    /// From now on, bills each request by its size, and refuses one that is over this many tokens.
    pub fn limit_window(&self, tokens: u64) {
        self.stage.lock().window = Some(tokens);
    }

    /// How many requests were over the window since this was last asked.
    pub fn take_overflows(&self) -> usize {
        std::mem::take(&mut self.stage.lock().overflows)
    }

    /// The valid requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.stage.lock().seen.clone()
    }

    /// The newest valid request.
    #[track_caller]
    pub fn last(&self) -> Seen {
        self.stage.lock().seen.last().expect("the model was never asked").clone()
    }

    /// How many valid requests there have been.
    pub fn count(&self) -> usize {
        self.stage.lock().seen.len()
    }

    /// Why requests were refused as invalid, for a test that meant them to be.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.stage.lock().refusals)
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        let refusals = self.take_refusals();
        assert!(refusals.is_empty() || std::thread::panicking(), "invalid requests: {refusals:#?}");
    }
}

/// One protocol: how it checks a request, and the events that it answers with.
struct Wire {
    read: fn(&mut Reading, &Value) -> Verdict,
    write: fn(&Reading, &Reply) -> Vec<String>,
}

async fn serve(
    State(stage): State<Arc<Mutex<Stage>>>,
    Path((vendor, path)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let vendor = Vendor::named(&vendor).unwrap();
    if let Some(refusal) = vendor.refuse_key(&headers) {
        return refusal;
    }
    let wire = match (vendor, path.strip_prefix(vendor.version()).unwrap_or_default()) {
        (_, "/models") => return Json(json!({"object": "list", "data": []})).into_response(),
        (Vendor::Anthropic | Vendor::Local, "/messages") => {
            Wire { read: anthropic::read, write: anthropic::write }
        }
        (Vendor::Openai | Vendor::Local, "/responses") => {
            Wire { read: responses::read, write: responses::write }
        }
        (Vendor::Gemini | Vendor::Xai | Vendor::Local, "/chat/completions") => {
            Wire { read: chat::read, write: chat::write }
        }
        _ => return vendor.error(404, &format!("no route {path}")),
    };
    let (reading, step) = match stage.lock().take(vendor, &wire, &headers, &body) {
        Ok(taken) => taken,
        Err(reason) => return vendor.error(400, &reason),
    };
    if let Some(gate) = &step.gate {
        gate.notified().await;
    }
    let reply = match step.outcome {
        Ok(reply) => reply,
        Err((status, message)) => return vendor.error(status, &message),
    };
    let events = (wire.write)(&reading, &reply);
    if reading.seen.body["stream"] != true {
        return Json(whole::answer(&events)).into_response();
    }
    let events = stream::iter(events);
    let silence = stream::pending().take(usize::from(reply.end == End::Stall));
    let body = Body::from_stream(events.chain(silence).map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream")], body).into_response()
}

impl Stage {
    fn take(
        &mut self,
        vendor: Vendor,
        wire: &Wire,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Verdict<(Reading, Step)> {
        let reading = self.read(vendor, wire, headers, body);
        let mut reading =
            reading.inspect_err(|reason| self.refusals.push(format!("{}: {reason}", vendor.name())))?;
        if let Some(window) = self.window {
            let tokens = body.len() as u64 / BYTES_PER_TOKEN;
            self.overflows += usize::from(tokens > window);
            require(tokens <= window, vendor.overflow(tokens, window))?;
            reading.input_tokens = tokens.saturating_sub(CACHED_TOKENS);
        }
        vendor.given_key(headers).clone_into(&mut reading.seen.key);
        self.seen.push(reading.seen.clone());
        let step = self.script.pop_front().or_else(|| Some(self.improvise.as_mut()?(&reading.seen)));
        let step = step.ok_or("the script has no step left for this request")?;
        match &step.outcome {
            Ok(reply) if !reply.calls.is_empty() => drop(self.answered_with_calls.insert(reading.prefix())),
            // Dropping reasoning is a fair response to a refusal.
            Err((400, _)) => self.answered_with_calls.clear(),
            _ => {}
        }
        Ok((reading, step))
    }

    fn read(&self, vendor: Vendor, wire: &Wire, headers: &HeaderMap, body: &[u8]) -> Verdict<Reading> {
        let has_version = vendor != Vendor::Anthropic || headers.contains_key("anthropic-version");
        require(has_version, "anthropic-version: header is required")?;
        let body: Value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        let mut reading = Reading::start(vendor, self.seen.len(), &body)?;
        (wire.read)(&mut reading, &body)?;
        reading.finish()?;
        let is_dropped =
            reading.unsigned_round.is_some_and(|prefix| self.answered_with_calls.contains(&prefix));
        require(!is_dropped, "the reasoning that came with the last calls was not sent back")?;
        Ok(reading)
    }
}
