//! Errors, as clients get them.

use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use gangway_core::Error;
use gangway_core::pending::PendingId;
use gangway_core::sandbox::SandboxError;
use gangway_core::store::StoreError;
use gangway_protocol::frames::FileErrorKind;
use gangway_protocol::text;
use schemars::JsonSchema;
use serde::Serialize;

/// A message may quote what the client sent, which can be of any size.
const MAX_MESSAGE_BYTES: usize = 2_000;

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub problem: Problem,
    header: Option<(&'static str, String)>,
}

#[derive(Serialize, JsonSchema)]
pub struct ErrorBody {
    error: Problem,
}

/// A response also carries it as an extension, for an entrance whose errors have another shape.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Problem {
    /// For programs. It does not change.
    pub code: &'static str,
    /// For people: the cause and the remedy.
    pub message: String,
    /// With `needs_answer`, what must be answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pending: Vec<PendingId>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self {
            status,
            header: None,
            problem: Problem {
                code,
                message: text::preview(&message.to_string(), MAX_MESSAGE_BYTES),
                pending: Vec::new(),
            },
        }
    }

    pub fn with_header(self, name: &'static str, value: impl ToString) -> Self {
        Self { header: Some((name, value.to_string())), ..self }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let (status, code) = match &error {
            Error::NoSuchAgent(_) => (StatusCode::NOT_FOUND, "no_such_agent"),
            Error::NoSuchConversation(_) => (StatusCode::NOT_FOUND, "no_such_conversation"),
            Error::NoSuchTurn(_) => (StatusCode::NOT_FOUND, "no_such_turn"),
            Error::NoSuchTool(_) => (StatusCode::NOT_FOUND, "no_such_tool"),
            Error::NoSuchSecret(_) => (StatusCode::NOT_FOUND, "no_such_secret"),
            Error::NoSuchKey(_) => (StatusCode::NOT_FOUND, "no_such_key"),
            Error::NoSuchPending(_) => (StatusCode::NOT_FOUND, "no_such_pending"),
            Error::NoSuchRule(_) => (StatusCode::NOT_FOUND, "no_such_rule"),
            Error::NoSuchItem { .. } => (StatusCode::NOT_FOUND, "no_such_item"),
            Error::ShelfFull { .. } => (StatusCode::CONFLICT, "too_many_items"),
            Error::NoLongerPending => (StatusCode::CONFLICT, "not_pending"),
            Error::NeedsAnswers(pending) => {
                let mut refusal = Self::new(StatusCode::CONFLICT, "needs_answer", &error);
                refusal.problem.pending.clone_from(pending);
                return refusal;
            }
            Error::TooManyPending(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_pending"),
            Error::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden"),
            Error::Invalid(_) => (StatusCode::BAD_REQUEST, "bad_request"),
            Error::Unnamed => (StatusCode::BAD_REQUEST, "missing_name"),
            Error::BadLink => (StatusCode::FORBIDDEN, "bad_link"),
            Error::KeyReused => (StatusCode::CONFLICT, "idempotency_key_reused"),
            Error::Suspended => (StatusCode::FORBIDDEN, "suspended"),
            Error::TooFast { wait_seconds, .. } => {
                return Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", &error)
                    .with_header("retry-after", wait_seconds);
            }
            Error::ModelNotAllowed(_) => (StatusCode::FORBIDDEN, "model_not_allowed"),
            Error::QueueFull(_) => (StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Error::OwnerUnreachable => (StatusCode::SERVICE_UNAVAILABLE, "owner_unreachable"),
            Error::OwnerLost => (StatusCode::SERVICE_UNAVAILABLE, "owner_lost"),
            Error::Model(error) => (StatusCode::BAD_REQUEST, error.kind.code()),
            Error::Sandbox(SandboxError::File(error)) => match error.kind {
                FileErrorKind::NotFound => (StatusCode::NOT_FOUND, "no_such_file"),
                FileErrorKind::NotAFile => (StatusCode::BAD_REQUEST, "not_a_file"),
                FileErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
                FileErrorKind::NoSpace => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
                FileErrorKind::Other => (StatusCode::BAD_REQUEST, "file_error"),
            },
            Error::Sandbox(SandboxError::BrokenUpload(_)) => (StatusCode::BAD_REQUEST, "bad_request"),
            Error::Sandbox(SandboxError::NoRoom(_)) => (StatusCode::SERVICE_UNAVAILABLE, "no_room"),
            Error::Sandbox(_) => (StatusCode::SERVICE_UNAVAILABLE, "sandbox_unavailable"),
            Error::Store(StoreError::Gone) => (StatusCode::CONFLICT, "deleted"),
            Error::Store(StoreError::Full) => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
            Error::Store(StoreError::Superseded | StoreError::Unavailable(_)) => {
                (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable")
            }
            Error::Store(StoreError::Unreadable(_) | StoreError::OtherSecretKey) | Error::Crashed(_) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "internal")
            }
        };
        Self::new(status, code, error)
    }
}

impl From<SandboxError> for ApiError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Store(error) => Error::Store(error).into(),
            other => Error::Sandbox(other).into(),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::error!(code = self.problem.code, error = self.problem.message, "a request failed");
        }
        let body = Json(ErrorBody { error: self.problem.clone() });
        (self.status, AppendHeaders(self.header), Extension(self.problem), body).into_response()
    }
}

/// The document gives every operation the same error response.
impl aide::OperationOutput for ApiError {
    type Inner = ErrorBody;
}
