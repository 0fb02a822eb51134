//! The risks that a tool's calls can have, found by trying one with each parameter, and each choice of one.

use serde_json::{Value, json};

use super::arguments::{is_required, properties};
use super::{Registered, Risk, Settings};

/// A patch is parsed with its arguments, so not any text will do.
const SAMPLE_PATCH: &str = "--- x\n+++ x\n@@\n-x\n";

/// Each risk with the parameters and choices that lead to it. The first is that of the plainest call. It is empty if
/// the tool refuses that call.
pub fn find(tool: &Registered) -> Vec<(Risk, Vec<String>)> {
    let settings = Settings::default();
    let schema = tool.parameters(&settings).to_value();
    let Value::Object(plainest) = sample(&schema) else { return Vec::new() };
    let Ok(usual) = tool.check(plainest.clone(), &settings) else { return Vec::new() };
    let mut causes = vec![(usual.risk, Vec::new())];
    for (name, inner) in properties(&schema) {
        let tries = match inner["enum"].as_array() {
            Some(choices) => choices.iter().map(|one| (one.clone(), one.as_str().unwrap_or(name))).collect(),
            None => vec![(sample(inner), name.as_str())],
        };
        for (value, cause) in tries {
            let mut arguments = plainest.clone();
            arguments.insert(name.clone(), value);
            let Ok(checked) = tool.check(arguments, &settings) else { continue };
            match causes.iter_mut().find(|(known, _)| *known == checked.risk) {
                Some((_, others)) => others.push(cause.to_owned()),
                None => causes.push((checked.risk, vec![cause.to_owned()])),
            }
        }
    }
    causes
}

/// A value that the schema takes, with only what it requires.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("string") => schema["enum"].get(0).cloned().unwrap_or_else(|| json!("x")),
        Some("integer") => json!(1),
        Some("boolean") => json!(true),
        Some("array") => json!([sample(&schema["items"])]),
        _ => properties(schema)
            .filter(|(name, _)| is_required(schema, name))
            .map(|(name, inner)| (name, if name == "patch" { json!(SAMPLE_PATCH) } else { sample(inner) }))
            .collect(),
    }
}
