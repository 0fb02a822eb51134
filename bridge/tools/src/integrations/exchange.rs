//! One request until it has an answer. It is sent again only if it was turned away unread, or if it only reads.

use std::time::Duration;

use gangway_core::integrations::Order;
use gangway_core::secrets::Redactor;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::credentials::Credentials;
use super::limits::{self, Account};
use super::manifest::{Errors, Tool};
use super::request::{Prepared, filled, prepare};
use super::template::{Scope, text_of};
use super::transport::{Answer, Trouble};
use super::{Service, SharedService};
use crate::service::one_line;

/// For one request, over all causes.
const MAX_REPEATS: u32 = 3;
/// After a fault of the service, and twice as long each time.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// At a rate limit that names no time, and twice as long each time.
const FIRST_WAIT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 20_000_000;
const MAX_FILE_BYTES: usize = 50_000_000;
/// Of an error, and of all the warnings of a call.
const MAX_MESSAGE_BYTES: usize = 1_000;

/// The requests of one call.
pub struct Exchange<'a> {
    pub service: &'a SharedService,
    pub order: &'a Order<'a>,
    tool_name: &'a str,
    only_reads: bool,
    account: Account,
    credentials: Mutex<Credentials>,
    /// What successful replies have said went wrong in part.
    pub warnings: Mutex<String>,
}

pub struct Received {
    pub answer: Answer,
    /// The body as JSON, or else as a text. Null for a file.
    pub reply: Value,
}

/// Why an answer is not the one that was wanted. Each text is for a model.
enum Setback {
    Unauthorized(String),
    Throttled(Option<Duration>),
    /// By a fault of the service.
    Failed(String),
    Refused(String),
}

impl<'a> Exchange<'a> {
    pub async fn new(
        service: &'a SharedService,
        order: &'a Order<'a>,
        (tool_name, tool): (&'a str, &Tool),
    ) -> Result<Self, String> {
        let credentials = Credentials::load(service, order.bridge, order.agent, order.whose).await?;
        let (account, credentials) = (credentials.account(), credentials.into());
        Ok(Self {
            service,
            order,
            tool_name,
            only_reads: tool.only_reads(),
            account,
            credentials,
            warnings: Mutex::default(),
        })
    }

    /// For every token that this call has had.
    pub fn redactor(&self) -> Redactor {
        self.credentials.lock().redactor()
    }

    /// Only for this service's tokens, since another secret can be any word, and replacing that would ruin a file.
    pub fn redactor_for_files(&self) -> Redactor {
        Redactor::new(self.credentials.lock().named_tokens())
    }

    pub fn token(&self) -> Option<String> {
        self.credentials.lock().tokens.access.clone()
    }

    pub fn scope<'s>(&'s self, call: &'s Value, reply: &'s Value) -> Scope<'s> {
        Scope {
            root: reply,
            call,
            reply,
            files: &self.order.files,
            zone: &self.order.agent.settings.timezone.0,
        }
    }

    /// `call` holds the arguments and the earlier replies. For an `item` of a list, a 404 is a reply of null.
    pub async fn send(
        &self,
        step: &Tool,
        call: &Value,
        paging: &Map<String, Value>,
    ) -> Result<Received, String> {
        let Service { manifest, limits, .. } = &**self.service;
        let (title, is_repeatable) = (&manifest.title, self.only_reads || step.is_get());
        let is_for_item = call.get("item").is_some();
        let is_file = step.save.is_some() && step.content.is_none();
        let (mut repeats, mut has_renewed) = (0, self.token().is_none());
        if has_renewed {
            self.renew(None).await?;
        }
        loop {
            limits
                .wait(&self.account, self.tool_name, manifest.per_second)
                .await
                .map_err(|wait| self.too_fast(wait))?;
            let (token, mut call) = (self.token(), call.clone());
            call["auth"] = self.credentials.lock().for_templates();
            let request = self.fill(step, call, paging).map_err(|why| format!("Not run: {why}."))?;
            let max_bytes = if step.save.is_some() { MAX_FILE_BYTES } else { MAX_REPLY_BYTES };
            let (may_repeat, backoff) = (repeats < MAX_REPEATS, 1 << repeats);
            let setback = match self.service.transmit(request, self.order, &self.redactor(), max_bytes).await
            {
                Err(Trouble::Unsent(why)) => {
                    return Err(format!("Not run: {title} cannot be reached: {why}."));
                }
                Err(Trouble::Unusable(why)) if is_repeatable => {
                    return Err(format!("{title} was asked, but {why}."));
                }
                Err(Trouble::Lost(why) | Trouble::Unusable(why)) => {
                    Setback::Failed(format!("{title} gave no answer: {why}"))
                }
                Ok(answer) if answer.status == StatusCode::NOT_FOUND && is_for_item => {
                    return Ok(Received { answer, reply: Value::Null });
                }
                Ok(answer) => {
                    let reply =
                        if is_file && answer.status.is_success() { Value::Null } else { read(&answer) };
                    match self.judge(&answer, &reply) {
                        Ok(()) => return Ok(Received { answer, reply }),
                        Err(setback) => setback,
                    }
                }
            };
            match setback {
                Setback::Unauthorized(_)
                    if !has_renewed && self.credentials.lock().tokens.refresh.is_some() =>
                {
                    has_renewed = true;
                    self.renew(token).await?;
                }
                Setback::Unauthorized(said) => {
                    return Err(format!("{said} {}", self.credentials.lock().remedy()));
                }
                Setback::Throttled(wait) => {
                    let wait = wait.unwrap_or(FIRST_WAIT * backoff);
                    limits.hold(&self.account, self.tool_name, wait);
                    may_repeat.then_some(()).ok_or_else(|| self.too_fast(wait))?;
                }
                Setback::Failed(_) if is_repeatable && may_repeat => {
                    tokio::time::sleep(FIRST_PAUSE * backoff).await
                }
                Setback::Failed(said) if !is_repeatable => {
                    return Err(format!("The outcome is unknown, so check before you repeat it. {said}"));
                }
                Setback::Failed(said) | Setback::Refused(said) => return Err(said),
            }
            repeats += 1;
        }
    }

    fn fill(&self, step: &Tool, mut call: Value, paging: &Map<String, Value>) -> Result<Prepared, String> {
        for (name, value) in filled(&step.values, self.scope(&call, &call))? {
            call[name] = value;
        }
        prepare(self.service, step, self.scope(&call, &call), paging.clone())
    }

    async fn renew(&self, refused: Option<String>) -> Result<(), String> {
        let old = self.credentials.lock().clone();
        let new = old.renew(refused).await?;
        self.credentials.lock().adopt(new);
        Ok(())
    }

    /// It also notes what the answer says of limits, and its warnings.
    fn judge(&self, answer: &Answer, reply: &Value) -> Result<(), Setback> {
        let Service { manifest, limits, errors, .. } = &**self.service;
        let (Answer { status, headers, is_own, .. }, scope) = (answer, Scope::of(reply));
        let reset = limits::until_reset(headers).filter(|_| *is_own);
        reset.inspect(|reset| limits.hold(&self.account, self.tool_name, *reset));
        let says_no = reply.is_object() && errors.ok.as_ref().is_some_and(|ok| ok.holds(scope) != Ok(true));
        if status.is_success() && !says_no {
            let said: Vec<String> = errors.warnings.iter().flat_map(|it| it.texts(scope)).flatten().collect();
            if !said.is_empty() {
                let said = self.redactor().text(said.join("; "));
                add_warning(&mut self.warnings.lock(), &said);
            }
            return Ok(());
        }
        let message = self.message(errors, reply);
        // After a fault a write may have been done, whatever the words, and a 422 quotes what a model wrote.
        let are_words_sure = !status.is_server_error() && *status != StatusCode::UNPROCESSABLE_ENTITY;
        let says_any = |words: &[String]| are_words_sure && words.iter().any(|word| message.contains(word));
        let advice = errors
            .advice
            .iter()
            .filter(|(words, _)| message.contains(*words))
            .map(|(_, it)| format!(" {it}"));
        let code = if status.is_success() {
            "with an error".to_owned()
        } else {
            format!("HTTP {}", status.as_u16())
        };
        let who = if *is_own {
            manifest.title.clone()
        } else {
            format!("A host that {} pointed to", manifest.title)
        };
        let said = format!(
            "{who} answered {code}: {}.{}",
            message.trim_end_matches('.'),
            advice.collect::<String>()
        );
        let in_body = || limits::seconds(errors.wait.as_ref()?.fill(scope).ok()??.as_f64()?);
        let wait = limits::retry_after(headers).or(reset);
        Err(match *status {
            _ if !is_own => Setback::Refused(said),
            status if status == StatusCode::UNAUTHORIZED || says_any(&errors.unauthorized) => {
                Setback::Unauthorized(said)
            }
            StatusCode::FORBIDDEN if wait.is_some() => Setback::Throttled(wait),
            status if matches!(status.as_u16(), 429 | 529) || says_any(&errors.throttled) => {
                Setback::Throttled(wait.or_else(in_body))
            }
            status if status.is_server_error() || says_any(&errors.failed) => Setback::Failed(said),
            _ => Setback::Refused(said),
        })
    }

    /// Redacted before it is cut, since a cut could leave the start of a token.
    fn message(&self, errors: &Errors, reply: &Value) -> String {
        let parts = errors.message.as_ref().and_then(|message| message.texts(Scope::of(reply)).ok());
        let whole = || if reply.is_null() { "no reason".to_owned() } else { text_of(reply) };
        let message = parts.filter(|parts| !parts.is_empty()).map_or_else(whole, |parts| parts.join("; "));
        one_line(&self.redactor().text(message), MAX_MESSAGE_BYTES)
    }

    fn too_fast(&self, wait: Duration) -> String {
        let title = &self.service.manifest.title;
        format!("Not run: {title} allows no more of these calls for {} s.", wait.as_secs_f64().ceil())
    }
}

/// `said` is redacted already, since a cut could leave the start of a token.
fn add_warning(warnings: &mut String, said: &str) {
    let separator = if warnings.is_empty() { "" } else { "; " };
    *warnings = one_line(&format!("{warnings}{separator}{said}"), MAX_MESSAGE_BYTES);
}

fn read(answer: &Answer) -> Value {
    let text = String::from_utf8_lossy(&answer.body);
    let text = text.trim_start_matches('\u{feff}');
    let json = text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok()).flatten();
    json.unwrap_or_else(|| if text.is_empty() { Value::Null } else { text.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warnings_of_a_call_are_capped_as_they_come() {
        let mut warnings = String::new();
        for _ in 0..MAX_MESSAGE_BYTES {
            add_warning(&mut warnings, "It is hidden");
            assert!(warnings.len() <= MAX_MESSAGE_BYTES);
        }
        assert!(warnings.starts_with("It is hidden; It is hidden; ") && warnings.ends_with('…'));
    }
}
