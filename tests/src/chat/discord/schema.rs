//! Checking requests against Discord's OpenAPI description.

use std::collections::HashMap;
use std::sync::LazyLock;

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::Value;

static SPEC: LazyLock<Option<Value>> = LazyLock::new(|| crate::chat::spec("discord.openapi.json.gz"));

/// By the text of a body's schema. Making one takes far longer than using it.
static VALIDATORS: LazyLock<Mutex<HashMap<String, Validator>>> = LazyLock::new(Mutex::default);

/// Takes a moment, which should not fall between two heartbeats.
pub fn load() {
    LazyLock::force(&SPEC);
}

/// What is wrong with a request. `body` is null if it has none.
pub fn faults(method: &str, path: &[&str], body: &Value) -> Vec<String> {
    let Some(spec) = &*SPEC else { return Vec::new() };
    let fits = |template: &str| {
        let parts: Vec<_> = template.split('/').skip(1).collect();
        parts.len() == path.len()
            && parts.iter().zip(path).all(|(part, given)| part.starts_with('{') || part == given)
    };
    let paths = spec["paths"].as_object().unwrap().iter().filter(|(template, _)| fits(template));
    let closest = paths.min_by_key(|(template, _)| template.matches('{').count());
    let Some(operation) = closest.and_then(|(_, item)| item.get(method.to_lowercase())) else {
        return vec!["there is no such operation".to_owned()];
    };
    let Some(schema) = operation.pointer("/requestBody/content/application~1json/schema") else {
        return Vec::new();
    };
    let mut validators = VALIDATORS.lock();
    let validator = validators.entry(schema.to_string()).or_insert_with(|| validator_for(schema, spec));
    validator.iter_errors(body).map(|error| error.to_string()).collect()
}

fn validator_for(schema: &Value, spec: &Value) -> Validator {
    let (mut whole, mut needed) = (schema.clone(), Value::Null);
    gather(schema, spec, &mut needed);
    whole["components"]["schemas"] = needed;
    jsonschema::draft202012::new(&whole).unwrap()
}

/// Copies the schemas that this one refers to. With all the others, a validator would take long to make.
fn gather(schema: &Value, spec: &Value, needed: &mut Value) {
    match schema {
        Value::Object(fields) => fields.values().for_each(|field| gather(field, spec, needed)),
        Value::Array(items) => items.iter().for_each(|item| gather(item, spec, needed)),
        Value::String(text) => {
            if let Some(name) = text.strip_prefix("#/components/schemas/")
                && needed.get(name).is_none()
            {
                needed[name] = spec["components"]["schemas"][name].clone();
                gather(&spec["components"]["schemas"][name], spec, needed);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_breach_deep_in_a_request_is_found() {
        let button = |label: &str| json!({"type": 2, "style": 1, "label": label, "custom_id": "a"});
        let count = |label: &str| {
            let body = json!({"components": [{"type": 1, "components": [button(label)]}]});
            faults("POST", &["channels", "1", "messages"], &body).len()
        };
        assert_eq!((count("Allow"), count(&"a".repeat(81))), (0, usize::from(SPEC.is_some())));
    }
}
