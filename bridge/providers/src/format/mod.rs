//! Tools, calls and results in a vendor's own shapes, for callers that run their own loop.

mod gemini;

use gangway_core::message::{Call, CallResult};
use gangway_core::model::{Ending, ToolSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::replay::{Answer, Shown};
use crate::wire::json::{list, text};
use crate::wire::{self, Stop, anthropic, chat, responses};

/// The vendor's API that a caller speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Chat Completions.
    Openai,
    /// OpenAI Responses.
    OpenaiResponses,
    /// Google's own API. A message in the shape of Chat Completions is answered in that shape.
    Gemini,
    /// xAI's Chat Completions.
    Xai,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error(
        "`message` does not fit this format: send {0}, or choose the format of the API that it came from"
    )]
    WrongShape(&'static str),
    #[error("call {position} in `message` has no `{field}`: send the message as the model returned it")]
    MissingField { position: usize, field: &'static str },
    #[error("the model did not finish this message, so none of its calls ran: ask the model again")]
    Unfinished,
}

impl Format {
    /// What to pass as `tools`.
    pub fn tools(self, tools: &[ToolSchema]) -> Vec<Value> {
        match self {
            Self::Anthropic => tools.iter().map(anthropic::request::tool).collect(),
            Self::Openai | Self::Xai => tools.iter().map(chat::request::tool).collect(),
            Self::OpenaiResponses => tools.iter().map(responses::request::tool).collect(),
            Self::Gemini => gemini::tools(tools),
        }
    }

    /// The calls in an assistant message, or for Responses in an `output` list.
    pub fn read_calls(self, message: &Value) -> Result<Vec<Call>, FormatError> {
        match self {
            Self::Anthropic => anthropic_calls(message),
            Self::OpenaiResponses => responses_calls(message),
            Self::Gemini if !is_chat_message(message) => gemini::calls(message),
            Self::Openai | Self::Xai | Self::Gemini => chat_calls(message),
        }
    }

    /// The messages or items to append after `message`.
    pub fn write_results(self, message: &Value, answered: &[(Call, CallResult)]) -> Vec<Value> {
        // The caller's history holds the provider's ids, so they go back whatever they are.
        let answers = answered.iter().map(|(call, result)| Answer {
            id: &call.provider_id,
            shown: Shown { text: result.content.as_str().into(), images: &result.images },
            is_error: result.is_error,
        });
        let answers: Vec<_> = answers.collect();
        match self {
            _ if answered.is_empty() => Vec::new(),
            Self::Anthropic => vec![anthropic::request::results(&answers)],
            Self::OpenaiResponses => responses::request::results(&answers),
            Self::Gemini if !is_chat_message(message) => vec![gemini::results(message, answered)],
            Self::Openai | Self::Xai | Self::Gemini => chat::request::results(&answers),
        }
    }
}

fn anthropic_calls(message: &Value) -> Result<Vec<Call>, FormatError> {
    let content = &message["content"];
    if !is_from(message, "assistant")
        || !(is_objects(content) || content.is_string())
        || has(message, "tool_calls")
    {
        return Err(FormatError::WrongShape("an assistant message whose `content` is a list of blocks"));
    }
    if !matches!(anthropic::reply::stop(message), Ok(Stop::Ended(Ending::Complete))) {
        return of_type(content, "tool_use").next().map_or(Ok(Vec::new()), |_| Err(FormatError::Unfinished));
    }
    read(of_type(content, "tool_use"), Some("/id"), "/name", "/input")
}

fn responses_calls(output: &Value) -> Result<Vec<Call>, FormatError> {
    if !is_objects(output) || list(output).iter().any(|item| !has(item, "type") || item["type"] == "tool_use")
    {
        return Err(FormatError::WrongShape("the response's `output` list"));
    }
    if of_type(output, "function_call")
        .any(|call| matches!(text(&call["status"]), "incomplete" | "in_progress"))
    {
        return Err(FormatError::Unfinished);
    }
    read(of_type(output, "function_call"), Some("/call_id"), "/name", "/arguments")
}

fn chat_calls(message: &Value) -> Result<Vec<Call>, FormatError> {
    if !is_chat_message(message) {
        return Err(FormatError::WrongShape(
            "the assistant message with its `tool_calls`, from `choices[0].message`",
        ));
    }
    read(list(&message["tool_calls"]).iter(), Some("/id"), "/function/name", "/function/arguments")
}

fn is_chat_message(message: &Value) -> bool {
    let calls = &message["tool_calls"];
    let is_anthropic = of_type(&message["content"], "tool_use").next().is_some();
    is_from(message, "assistant")
        && (is_objects(calls) || (calls.is_null() && has(message, "role")))
        && !is_anthropic
        && !has(message, "parts")
}

/// Reads calls by the JSON pointers of their fields. Only Gemini's may lack an id.
fn read<'a>(
    calls: impl Iterator<Item = &'a Value>,
    id: Option<&'static str>,
    name: &'static str,
    arguments: &str,
) -> Result<Vec<Call>, FormatError> {
    let read_one = |(call, position): (&Value, usize)| {
        let required = |pointer: &'static str| {
            let field = pointer.rsplit('/').next().unwrap_or(pointer);
            call.pointer(pointer)
                .filter(|value| value.is_string())
                .ok_or(FormatError::MissingField { position, field })
        };
        let id = id.map_or(Ok(&call["id"]), required)?;
        Ok(wire::call(id, required(name)?, call.pointer(arguments).unwrap_or(&Value::Null)))
    };
    calls.zip(1..).map(read_one).collect()
}

fn of_type<'a>(values: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list(values).iter().filter(move |value| value["type"] == kind)
}

fn is_from(message: &Value, role: &str) -> bool {
    !has(message, "role") || message["role"] == role
}

fn is_objects(value: &Value) -> bool {
    value.as_array().is_some_and(|values| values.iter().all(Value::is_object))
}

/// SDKs write `null` for a field that is absent.
fn has(object: &Value, key: &str) -> bool {
    !object[key].is_null()
}
