//! What a tool that runs in the bridge can see and do.

use bytes::Bytes;
use gangway_protocol::frames;
use gangway_protocol::tools::file_read::FileRead;
use gangway_protocol::tools::{Risk, Subject, Tool};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::asking::{AskError, Asking};
use crate::bounds::Bounds;
use crate::conversation::ConversationId;
use crate::message::{CallId, Image, Message, ToolResult, UserMessage};
use crate::model::{Ending, ModelName, Prompt, Usage};
use crate::permissions::Verdict;
use crate::sandbox::read_whole;
use crate::store::StoreError;
use crate::turn::{TurnId, TurnInput};
use crate::{Bridge, Error};

pub(crate) struct Scope<'a> {
    pub bridge: &'a Bridge,
    pub agent: &'a Agent,
    pub conversation: Option<&'a ConversationId>,
    pub turn: Option<&'a TurnId>,
    pub bounds: &'a Bounds,
    /// The model that a skill has moved the turn to.
    pub skill_model: Option<&'a ModelName>,
    /// This call as the runner would get it, for a tool that does part of its work there.
    pub request: frames::Call,
    /// How much content fits beside the notes on the arguments.
    pub max_bytes: usize,
    /// The tokens that the call has used, which count towards its turn.
    pub usage: Mutex<Usage>,
}

impl Scope<'_> {
    /// Runs the sandbox's tool of this call's name. Dropping the future cancels it there.
    pub async fn in_sandbox(
        &self,
        arguments: Value,
        adjust: impl FnOnce(&mut frames::CallContext),
    ) -> ToolResult {
        let mut request = frames::Call { arguments, ..self.request.clone() };
        adjust(&mut request.context);
        self.send(request).await
    }

    /// Fails unless the agent may read this file unasked.
    fn may_read(&self, path: &str) -> Result<(), Error> {
        let (tool, subjects) = (FileRead::NAME, [Subject::Path(path.to_owned())]);
        let folder = &self.request.context.working_directory;
        let refusal = match self.agent.permissions(tool).judge(Risk::Read, &subjects, folder) {
            Verdict::Allow => self.bounds.refusal(tool),
            Verdict::Ask(_) => Some("that needs approval: call it yourself".to_owned()),
            Verdict::Deny(reason) => Some(reason),
        };
        refusal.map_or(Ok(()), |why| Err(Error::forbidden_as(tool, &why)))
    }

    /// A whole file, if the agent may read it unasked.
    pub async fn read_bytes(&self, path: &str, max_bytes: usize) -> Result<Bytes, Error> {
        self.may_read(path)?;
        self.bridge.tools.find(FileRead::NAME, &self.agent.settings).map_err(Error::Forbidden)?;
        let is_absolute = path.starts_with('/') || path.starts_with("~/");
        let folder = &self.request.context.working_directory;
        let path = if is_absolute { path.to_owned() } else { format!("{folder}/{path}") };
        let (_, pieces) = self.bridge.sandboxes.download(self.agent, &path).await?;
        read_whole(pieces, max_bytes).await.map_err(|why| Error::Invalid(format!("{path:?} {why}")))
    }

    /// What `file_read` gives for a file, if the agent may call that unasked.
    pub async fn read_file(&self, path: &str, max_bytes: usize) -> Result<ToolResult, Error> {
        self.may_read(path)?;
        let tool = FileRead::NAME;
        let given = Map::from_iter([
            ("file_path".to_owned(), path.into()),
            ("max_bytes".to_owned(), max_bytes.into()),
            ("limit".to_owned(), max_bytes.into()),
        ]);
        let checked = self
            .bridge
            .tools
            .find(tool, &self.agent.settings)
            .and_then(|found| found.check(given, &self.agent.settings));
        let arguments = checked.map_err(Error::Forbidden)?.arguments;
        let result = self
            .send(frames::Call {
                id: CallId::random(),
                tool: tool.to_owned(),
                arguments,
                ..self.request.clone()
            })
            .await;
        if result.is_error { Err(Error::Invalid(result.content)) } else { Ok(result) }
    }

    /// A text file's absolute path, and all of its text.
    pub async fn read_text(&self, path: &str, max_bytes: usize) -> Result<(String, String), Error> {
        let details = Value::from(self.read_file(path, max_bytes).await?.details);
        match (details["path"].as_str(), details["text"].as_str()) {
            (Some(path), Some(text)) if details["next"].is_null() => Ok((path.to_owned(), text.to_owned())),
            _ => Err(Error::Invalid(format!("{path:?} is not a text of at most {max_bytes} bytes"))),
        }
    }

    /// The conversation that the user sees, which for a sub-agent is its parent's.
    pub fn users_conversation(&self) -> Option<&ConversationId> {
        self.bounds.parent.as_ref().map_or(self.conversation, |parent| parent.conversation.as_ref())
    }

    /// What the turn was asked, if there is one.
    pub async fn input(&self) -> Result<Option<TurnInput>, Error> {
        let Some(turn) = self.turn else { return Ok(None) };
        Ok(Some(self.bridge.store.turn_order(turn).await?.ok_or(StoreError::Gone)?.input))
    }

    async fn send(&self, request: frames::Call) -> ToolResult {
        let (agent, cancel) = (self.agent.clone(), CancellationToken::new());
        let _cancel_when_dropped = cancel.clone().drop_guard();
        let running = self.bridge.outlive_caller(|bridge| async move {
            let boot = bridge.sandboxes.wake(&agent).await?;
            if cancel.is_cancelled() {
                return Ok(ToolResult::error("Cancelled before it started."));
            }
            let delivery = bridge.sandboxes.call(&agent, &boot, request, &cancel, &|_| {}).await?;
            // The runner need not keep it: after a crash, the whole task is done again or not at all.
            let _ = delivery.stored.send(());
            Ok(delivery.finished.result)
        });
        running
            .await
            .unwrap_or_else(|error| ToolResult::error(format!("The sandbox gave no result: {error}.")))
    }

    /// The turn's model, or outside a turn the agent's.
    pub async fn model(&self) -> Result<ModelName, Error> {
        if let Some(model) = self.skill_model {
            return Ok(model.clone());
        }
        self.input()
            .await?
            .map_or_else(|| self.bridge.choose_model(self.agent, None), |input| Ok(input.model))
    }

    /// Puts one question to a model, with no tools and no secrets, within the budgets and on the ledger.
    pub async fn answer(
        &self,
        model: &ModelName,
        prompt: &Prompt,
        text: String,
        images: Vec<Image>,
    ) -> Result<String, AskError> {
        let Self { agent, .. } = *self;
        let (conversation, turn) =
            (self.users_conversation(), self.bounds.parent_turn().unzip().1.or(self.turn));
        let messages = &[Message::User(UserMessage { text: agent.secrets.redactor().text(text), images })];
        let reply =
            self.bridge.ask(Asking { agent, conversation, turn, model, prompt, messages }, &|_| {}).await?;
        *self.usage.lock() += reply.usage;
        let answer = reply.message.text();
        match reply.ending {
            Ending::Refused => Err(AskError::NoAnswer("The model declined.")),
            _ if answer.trim().is_empty() => Err(AskError::NoAnswer("The model wrote nothing.")),
            Ending::CutOff => Ok(answer + "\n[The answer broke off here.]"),
            Ending::Complete => Ok(answer),
        }
    }
}
