//! Approvals, put to the client's person by elicitation.
//!
//! An answer has just the power of `POST A/pending/{id}` with the same key. It lets through only the very call that the
//! approval was opened for, so no state needs to travel with the client.

use std::time::Duration;

use gangway_core::Error;
use gangway_core::message::ToolResult;
use gangway_core::pending::{Answer, Approval, Decision, Pending, PendingId, Request};
use gangway_core::permissions::{Cause, Pattern};
use rmcp::model::{
    ClientResult, ElicitRequest, ElicitResult, ElicitationAction, InputRequest, InputRequiredResult,
    InputResponses, ProtocolVersion, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use serde::Deserialize;
use serde_json::json;

use super::server::{Context, Scope, speaks};

/// How soon an answer from elsewhere, or the end of the wait, is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

const DECISIONS: [Decision; 4] = [Decision::Allow, Decision::Always, Decision::Deny, Decision::Never];

pub enum Asked {
    Answered,
    Unanswered,
    /// The client asks, and repeats its request with the answer.
    ByRetry(InputRequiredResult),
}

pub async fn ask(scope: &Scope, pending: &Pending, context: &Context) -> Result<Asked, Error> {
    let offer = context.client_capabilities().and_then(|client| client.elicitation);
    // An offer that names no mode is of forms.
    let has_forms = offer.is_some_and(|offer| offer.form.is_some() || offer.url.is_none());
    let Some(form) = form(scope, pending).filter(|_| has_forms) else { return Ok(Asked::Unanswered) };
    if speaks(context, &ProtocolVersion::V_2026_07_28) {
        let forms = [(pending.id.to_string(), InputRequest::Elicitation(form))];
        return Ok(Asked::ByRetry(InputRequiredResult::from_input_requests(forms.into())));
    }
    if !scope.is_in_session {
        return Ok(Asked::Unanswered);
    }
    let request = ServerRequest::ElicitRequest(form);
    let Ok(mut asking) =
        context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await
    else {
        return Ok(Asked::Unanswered);
    };
    tokio::select! {
        reply = &mut asking.rx => Ok(match reply {
            Ok(Ok(ClientResult::ElicitResult(reply))) if decide(scope, &pending.id, &reply).await? => Asked::Answered,
            _ => Asked::Unanswered,
        }),
        closed = until_closed(scope, &pending.id) => {
            // This only takes the form off the screen.
            let _ = asking.cancel(Some("It was answered elsewhere, or has expired.".to_owned())).await;
            closed.map(|()| Asked::Answered)
        }
    }
}

/// Records the answer that a repeated request brings. Says whether the person gave one, and so may be asked again
/// if the approval has lapsed in the meantime.
pub async fn take(scope: &Scope, responses: &InputResponses) -> Result<bool, Error> {
    let Some((id, reply)) = responses.first_key_value() else { return Ok(true) };
    match (id.clone().try_into(), ElicitResult::deserialize(reply)) {
        (Ok(id), Ok(reply)) => decide(scope, &id, &reply).await,
        _ => Err(Error::Invalid("`inputResponses` does not answer a form of this server".to_owned())),
    }
}

/// The result of a call whose approval must be answered elsewhere.
pub fn waiting(Scope { agent, bridge, .. }: &Scope, pending: &Pending) -> ToolResult {
    let Pending { id, summary, request, .. } = pending;
    let needs_admin = matches!(request, Request::Approval(Approval { cause: Cause::AdminRule, .. }));
    let who = if needs_admin { "an admin" } else { "the user" };
    let public_url = &bridge.addresses.public_url;
    let content = format!(
        "Not run: {who} must approve this call first: {summary}\nThey can do so in the console at {public_url}/, or \
         on their own machine with `gangway agents answer {agent} {id} allow`. Tell the user, and once it is \
         approved repeat the call with the same arguments."
    );
    ToolResult { is_error: true, ..ToolResult::new(content, &json!({"pending": id})) }
}

/// None if this key could not allow the call.
fn form(scope: &Scope, pending: &Pending) -> Option<ElicitRequest> {
    let Request::Approval(approval) = &pending.request else { return None };
    let is_offered = |decision: &Decision| approval.check(*decision, scope.holder.is_admin()).is_ok();
    if !is_offered(&Decision::Allow) {
        return None;
    }
    let mut paragraphs = vec![format!("Approval needed: {}", pending.summary)];
    paragraphs.extend([&approval.warning, &approval.detail, &approval.diff].into_iter().flatten().cloned());
    for (decision, lead, patterns) in [
        (Decision::Always, "`always` would from now on allow", &approval.always),
        (Decision::Never, "`never` would from now on deny", &approval.never),
    ] {
        if is_offered(&decision) {
            let list = patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(", ");
            paragraphs.push(format!("Answering {lead}: {}", list.replace('\n', " ↵ ")));
        }
    }
    // Required and with no default, so that a client that accepts forms unseen allows nothing.
    let choices: Vec<_> = DECISIONS.into_iter().filter(is_offered).collect();
    let schema = json!({
        "type": "object",
        "properties": {"decision": {"type": "string", "title": "Decision", "enum": choices}},
        "required": ["decision"],
    });
    let form = json!({"mode": "form", "message": paragraphs.join("\n\n"), "requestedSchema": schema});
    serde_json::from_value(form).ok().map(ElicitRequest::new)
}

/// Records the person's decision. False if they dismissed the form.
async fn decide(scope: &Scope, id: &PendingId, reply: &ElicitResult) -> Result<bool, Error> {
    let decision = match (&reply.action, &reply.content) {
        (ElicitationAction::Accept, Some(form)) => Decision::deserialize(&form["decision"]).ok(),
        (ElicitationAction::Decline, _) => Some(Decision::Deny),
        _ => None,
    };
    let Some(decision) = decision else { return Ok(false) };
    match scope.bridge.answer(&scope.agent, id, Answer::Decision(decision), scope.holder.answerer()).await {
        // Someone else was quicker, and the repeat shows what they said.
        Ok(_) | Err(Error::NoLongerPending) => Ok(true),
        Err(error) => Err(error),
    }
}

async fn until_closed(scope: &Scope, id: &PendingId) -> Result<(), Error> {
    while scope.bridge.find_pending(id).await?.closing.is_none() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
