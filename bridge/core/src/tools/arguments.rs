//! Checking arguments against a tool's schema, and mending the harmless slips that models make.

use gangway_protocol::text;
use serde_json::{Map, Value};

/// As the `contentMediaType` of a text parameter: any other value is taken too, as its JSON.
pub const TAKES_JSON: &str = "application/json";

/// Removes what only [`conform`] reads, and some providers refuse.
pub fn hide_marks(schema: &mut Value) {
    let parameters =
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    parameters
        .filter_map(Value::as_object_mut)
        .for_each(|parameter| drop(parameter.shift_remove("contentMediaType")));
}

/// Returns the arguments as the tool takes them, or a clause on what is wrong.
pub fn conform(
    arguments: Map<String, Value>,
    schema: &Value,
    notes: &mut Vec<String>,
) -> Result<Value, String> {
    conform_object(arguments, schema, "", notes)
}

pub fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

pub fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

/// Whether a text says something, in at most this many bytes. White space counts, since it is stored too.
pub fn is_within(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes && !text.trim().is_empty()
}

fn conform_object(
    given: Map<String, Value>,
    schema: &Value,
    prefix: &str,
    notes: &mut Vec<String>,
) -> Result<Value, String> {
    let mut conformed = Map::new();
    for (name, mut value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        let path = format!("{prefix}{}", text::preview(&name, 80));
        let Some(wanted) = schema["properties"]
            .get(&name)
            .or(schema.get("additionalProperties").filter(|all| all.is_object()))
        else {
            let known: Vec<_> = properties(schema).map(|(name, _)| name.as_str()).collect();
            return Err(format!("there is no parameter `{path}`; there are: {}", known.join(", ")));
        };
        // As JSON, a list of lines or globs would be a cell or a glob that nobody meant.
        let is_list_of_texts = value.get(0).is_some_and(Value::is_string);
        // A required text, such as a command, is too weighty to guess at.
        let is_harmless =
            wanted["contentMediaType"] == TAKES_JSON || (!is_list_of_texts && !is_required(schema, &name));
        if wanted["type"] == "string" && !value.is_string() && is_harmless {
            value = value.to_string().into();
        }
        conformed.insert(name, conform_value(value, wanted, &path, notes)?);
    }
    for (name, wanted) in properties(schema) {
        if conformed.contains_key(name) {
            continue;
        }
        if is_required(schema, name) {
            return Err(format!("`{prefix}{name}` is missing, and takes {}", describe(wanted)));
        }
        if let Some(default) = wanted.get("default") {
            conformed.insert(name.clone(), default.clone());
        }
    }
    Ok(conformed.into())
}

fn conform_value(value: Value, schema: &Value, path: &str, notes: &mut Vec<String>) -> Result<Value, String> {
    let wrong = |value: &Value| {
        format!("`{path}` takes {}, not {}", describe(schema), text::preview(&value.to_string(), 80))
    };
    let kind = schema["type"].as_str().unwrap_or_default();
    match (kind, unquoted(value, kind)) {
        ("string", Value::String(text)) => match schema["enum"].as_array() {
            Some(choices) => {
                let is_meant = |choice: &&Value| {
                    choice.as_str().is_some_and(|choice| choice.eq_ignore_ascii_case(&text))
                };
                choices.iter().find(is_meant).cloned().ok_or_else(|| wrong(&text.as_str().into()))
            }
            None => match (
                text.chars().count() as u64,
                schema["minLength"].as_u64(),
                schema["maxLength"].as_u64(),
            ) {
                (length, _, Some(most)) if length > most => {
                    Err(format!("`{path}` takes at most {most} characters, not {length}"))
                }
                (length, Some(least), _) if length < least => {
                    Err(format!("`{path}` takes at least {least} characters, not {length}"))
                }
                _ => Ok(text.into()),
            },
        },
        ("string", Value::Number(number)) if path.ends_with(']') => Ok(number.to_string().into()),
        ("boolean", value @ Value::Bool(_)) => Ok(value),
        ("number", value) => {
            let range = schema["minimum"].as_f64().unwrap_or(f64::MIN)
                ..=schema["maximum"].as_f64().unwrap_or(f64::MAX);
            if value.as_f64().is_some_and(|number| range.contains(&number)) {
                Ok(value)
            } else {
                Err(wrong(&value))
            }
        }
        // A cell of a table.
        ("", value @ (Value::String(_) | Value::Number(_) | Value::Bool(_) | Value::Null)) => Ok(value),
        ("integer", value) => {
            let minimum = schema["minimum"].as_f64().unwrap_or(f64::MIN);
            let number = value.as_f64().filter(|number| number.fract() == 0.0 && *number >= minimum);
            match (number.ok_or_else(|| wrong(&value))?, &schema["maximum"]) {
                (number, maximum) if maximum.as_f64().is_some_and(|maximum| number > maximum) => {
                    notes.push(format!("`{path}` was lowered to its maximum of {maximum}."));
                    Ok(maximum.clone())
                }
                // As a float, a long id would lose its last digits.
                (number, _) => Ok(if value.is_f64() { (number as i64).into() } else { value }),
            }
        }
        ("array", Value::Array(items)) => {
            let count = items.len() as u64;
            if schema["minItems"].as_u64().is_some_and(|min| count < min)
                || schema["maxItems"].as_u64().is_some_and(|max| count > max)
            {
                return Err(format!("`{path}` takes {}, not {count}", describe(schema)));
            }
            let conform_item =
                |(index, item)| conform_value(item, &schema["items"], &format!("{path}[{index}]"), notes);
            items.into_iter().enumerate().map(conform_item).collect()
        }
        ("object", fields @ Value::Object(_)) if schema["additionalProperties"] == true => Ok(fields),
        ("object", Value::Object(fields)) => conform_object(fields, schema, &format!("{path}."), notes),
        (_, value) => Err(wrong(&value)),
    }
}

/// Reads a number, a truth value, a list or an object that was sent as a string.
fn unquoted(value: Value, kind: &str) -> Value {
    let parsed = match (&value, kind) {
        (Value::String(text), "boolean") => serde_json::from_str(&text.to_ascii_lowercase()).ok(),
        (Value::String(text), "integer" | "number" | "array" | "object") => serde_json::from_str(text).ok(),
        _ => None,
    };
    parsed.unwrap_or(value)
}

pub fn describe(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return format!("one of {}", choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "));
    }
    let range = |low, high, unit| match (schema.get(low), schema.get(high)) {
        (Some(low), Some(high)) => format!(" from {low} to {high}{unit}"),
        (Some(low), None) => format!(" of at least {low}{unit}"),
        (None, Some(high)) => format!(" of at most {high}{unit}"),
        (None, None) => String::new(),
    };
    match schema["type"].as_str() {
        Some("string") => "a string".to_owned(),
        Some("boolean") => "true or false".to_owned(),
        Some("integer") => format!("a whole number{}", range("minimum", "maximum", "")),
        Some("array") => format!("a list{}", range("minItems", "maxItems", " items")),
        Some("number") => format!("a number{}", range("minimum", "maximum", "")),
        Some(_) => "an object".to_owned(),
        None => "a string, a number, or true or false".to_owned(),
    }
}
