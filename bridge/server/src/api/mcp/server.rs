//! The protocol's methods. Nothing is kept between requests: each brings its [`Scope`].

use axum::http::request::Parts;
use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationId;
use gangway_core::idempotency::Seed;
use gangway_core::message::ToolResult;
use gangway_core::store::StoreError;
use gangway_core::tools::{Reach, is_of_the_loop};
use gangway_core::{Bridge, Caller, Error, Watch};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio_util::sync::CancellationToken;

use super::approval::{self, Asked};
use super::progress::Progress;
use super::tools;
use crate::api::auth::Holder;

const INSTRUCTIONS: &str = "These tools act on a Linux computer of your own, which is not the user's machine. You are \
    root there, and files in /root last. The user cannot see it: hand them files with `send_file`.";

pub type Context = RequestContext<RoleServer>;

pub struct Server;

/// Who sent a request, and to which agent.
#[derive(Clone)]
pub struct Scope {
    pub bridge: Bridge,
    pub holder: Holder,
    pub agent: AgentId,
    pub conversation: Option<ConversationId>,
    pub seed: Option<Seed>,
    /// Only in a session can a client of the older versions be asked something.
    pub is_in_session: bool,
    /// Outside a session, it is never cancelled.
    pub session_end: CancellationToken,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("gangway", env!("CARGO_PKG_VERSION")).with_title("Gangway"))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let Scope { bridge, agent, .. } = Scope::of(&context)?;
        let toolbox = bridge.toolbox_for_write(agent, Reach::All).await.map_err(internal)?;
        let offered = toolbox.standalone().into_iter().map(tools::describe);
        Ok(ListToolsResult::with_all_items(offered.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        if is_of_the_loop(&request.name) {
            let message = format!("`{}` is not offered over MCP: see `tools/list`.", request.name);
            return Err(ErrorData::invalid_params(message, None));
        }
        let scope = Scope::of(&context)?;
        let (progress, cancel) = (Progress::default(), CancellationToken::new());
        // The call outlives this request, so however that ends, it must be told.
        let _ends_the_call = cancel.drop_guard_ref();
        let watch = Watch { cancel: cancel.clone(), output: progress.sink() };
        let outcome = tokio::select! {
            outcome = scope.call(&request, &context, watch) => outcome,
            never = progress.report(&context) => match never {},
            () = context.ct.cancelled() => return Ok(tools::failure("Cancelled.").into()),
            () = scope.ended() => return Ok(tools::failure("Cancelled: its session or its key has ended.").into()),
        };
        match outcome {
            Ok(response) => Ok(response),
            Err(Error::NoSuchTool(message)) => Err(ErrorData::invalid_params(message, None)),
            Err(error @ (Error::Store(_) | Error::Crashed(_))) => Err(internal(error)),
            // As a result, so that the model reads it.
            Err(refusal) => Ok(tools::failure(format!("Not run: {refusal}.")).into()),
        }
    }
}

impl Scope {
    /// Resolves once the session has ended or the key no longer works.
    pub async fn ended(&self) {
        self.session_end.run_until_cancelled(self.holder.clone().lapsed(self.bridge.clone())).await;
    }

    fn of(context: &Context) -> Result<&Self, ErrorData> {
        let scope = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get());
        scope.ok_or_else(|| ErrorData::internal_error("the request names no agent", None))
    }

    async fn call(
        &self,
        request: &CallToolRequestParams,
        context: &Context,
        watch: Watch,
    ) -> Result<CallToolResponse, Error> {
        // A person who has dismissed the form is not shown it again.
        let mut may_ask = match &request.input_responses {
            Some(responses) => approval::take(self, responses).await?,
            None => true,
        };
        loop {
            let id = match self.attempt(request, watch.clone()).await {
                Err(Error::NeedsAnswers(mut pending)) => pending.pop().ok_or(StoreError::Gone)?,
                result => return Ok(tools::result(self, &request.name, result?, context).await?.into()),
            };
            let pending = self.bridge.find_pending(&id).await?.pending;
            let asked =
                if may_ask { approval::ask(self, &pending, context).await? } else { Asked::Unanswered };
            match asked {
                Asked::Answered => may_ask = false,
                Asked::ByRetry(question) => return Ok(question.into()),
                Asked::Unanswered => {
                    return Ok(tools::result(
                        self,
                        &request.name,
                        approval::waiting(self, &pending),
                        context,
                    )
                    .await?
                    .into());
                }
            }
        }
    }

    async fn attempt(&self, request: &CallToolRequestParams, watch: Watch) -> Result<ToolResult, Error> {
        let Self { agent, conversation, seed, .. } = self.clone();
        let (tool, arguments) = (request.name.to_string(), request.arguments.clone().unwrap_or_default());
        self.bridge.call_watched(Caller { agent, conversation, seed }, tool, arguments, Some(watch)).await
    }
}

/// Whether the client speaks this version of the protocol or a later one. Versions are dates.
pub fn speaks(context: &Context, version: &ProtocolVersion) -> bool {
    context.protocol_version().is_some_and(|spoken| spoken.as_str() >= version.as_str())
}

fn internal(error: Error) -> ErrorData {
    tracing::error!(%error, "an MCP request failed");
    ErrorData::internal_error(error.to_string(), None)
}
