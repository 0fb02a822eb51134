//! Reading JSON whose fields may be missing or `null`, and growing it within limits.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::body::within;
use crate::failure::Failure;

/// Several times the longest text that any model writes.
const MAX_TEXT_BYTES: usize = 4_000_000;
/// Calls, texts and pieces of reasoning in one reply.
const MAX_BLOCKS: usize = 1_024;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string as it is, nothing for `null`, and any other value as JSON.
pub fn source(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null | Value::String(_) => text(value).into(),
        _ => value.to_string().into(),
    }
}

/// The fields of an object that are not `null`, less the known ones.
pub fn fields_but(value: &Value, known: &[&str]) -> Map<String, Value> {
    let fields = value.as_object().into_iter().flatten();
    let kept = fields.filter(|(key, value)| !value.is_null() && !known.contains(&key.as_str()));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `fields` with those of `object` laid over them.
pub fn overlay(fields: &Map<String, Value>, mut object: Value) -> Value {
    if let Value::Object(object) = &mut object {
        for (key, value) in fields {
            object.entry(key).or_insert_with(|| value.clone());
        }
    }
    object
}

/// An object less its `null` fields, which stand for settings that are not made.
pub fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(object) = &mut object {
        object.retain(|_, value| !value.is_null());
    }
    object
}

/// Adds a fragment to the text in a field.
pub fn append(object: &mut Map<String, Value>, key: &str, fragment: &str) -> Result<(), Failure> {
    match object.get_mut(key) {
        Some(Value::String(text)) => extend(text, fragment),
        _ => {
            object.insert(key.to_owned(), fragment.into());
            Ok(())
        }
    }
}

pub fn extend(text: &mut String, fragment: &str) -> Result<(), Failure> {
    within(text.len() + fragment.len(), MAX_TEXT_BYTES, "a part of the reply")?;
    text.push_str(fragment);
    Ok(())
}

pub fn push<T>(blocks: &mut Vec<T>, block: T) -> Result<(), Failure> {
    blocks.push(block);
    check_count(blocks.len())
}

pub fn check_count(blocks: usize) -> Result<(), Failure> {
    if blocks > MAX_BLOCKS {
        return Err(Failure::unusable(format!("the reply has more than {MAX_BLOCKS} parts")));
    }
    Ok(())
}
