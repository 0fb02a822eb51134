//! Google's own shapes, which its REST API and JavaScript SDK write in camelCase and its Python SDK in
//! snake_case.

use gangway_core::message::{Call, CallResult};
use gangway_core::model::ToolSchema;
use serde_json::{Value, json};

use super::{FormatError, is_from, is_objects, read};
use crate::wire::json::{list, without_nulls};

pub fn tools(tools: &[ToolSchema]) -> Vec<Value> {
    // Unlike `parameters`, this field takes JSON Schema as it is.
    let declarations = tools.iter().map(|ToolSchema { name, description, parameters }| {
        json!({"name": name, "description": description, "parametersJsonSchema": parameters})
    });
    Vec::from_iter(
        (!tools.is_empty()).then(|| json!({"functionDeclarations": declarations.collect::<Value>()})),
    )
}

pub fn calls(content: &Value) -> Result<Vec<Call>, FormatError> {
    if !is_from(content, "model") || !is_objects(&content["parts"]) {
        return Err(FormatError::WrongShape(
            "the model's content with its `parts`, from `candidates[0].content`",
        ));
    }
    let calls =
        list(&content["parts"]).iter().flat_map(|part| [&part["functionCall"], &part["function_call"]]);
    read(calls.filter(|call| !call.is_null()), None, "/name", "/args")
}

pub fn results(content: &Value, answered: &[(Call, CallResult)]) -> Value {
    let is_snake_case = list(&content["parts"]).iter().any(|part| part.get("function_call").is_some());
    let [function_response, inline_data, mime_type] = if is_snake_case {
        ["function_response", "inline_data", "mime_type"]
    } else {
        ["functionResponse", "inlineData", "mimeType"]
    };
    let responses = answered.iter().map(|(call, result)| {
        let id = Some(&call.provider_id).filter(|id| !id.is_empty());
        let outcome = if result.is_error { "error" } else { "output" };
        let response = json!({"id": id, "name": call.tool, "response": {outcome: result.content}});
        json!({function_response: without_nulls(response)})
    });
    // Only newer models take images inside a response, and all take them beside it.
    let images = answered.iter().flat_map(|(_, result)| &result.images);
    let images = images.map(|image| json!({inline_data: {mime_type: image.media_type, "data": image.data}}));
    json!({"role": "user", "parts": responses.chain(images).collect::<Value>()})
}
