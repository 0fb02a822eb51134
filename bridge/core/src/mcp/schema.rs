//! A server's schema in the subset that every provider takes, and mending arguments by it.

use serde_json::{Map, Value, json};

/// These also end a schema that refers to itself.
const MAX_DEPTH: usize = 12;
const MAX_NODES: usize = 400;

const MAX_DESCRIPTION_BYTES: usize = 1_000;

const MAX_CHOICES_BYTES: usize = 2_000;

const TYPES: [&str; 6] = ["string", "object", "array", "number", "integer", "boolean"];

/// What is left out only loosens it, and the server checks a call against the whole.
pub fn portable(schema: &Value) -> Value {
    let mut simple = Simplifier { root: schema, nodes_left: MAX_NODES }.simplify(schema, 0);
    if simple["type"] != "object" {
        simple = json!({"type": "object"});
    }
    if simple.get("properties").is_none() {
        simple["properties"] = json!({});
    }
    simple
}

/// Mends the slips that built-in tools accept too, and names a parameter that is missing.
pub(super) fn mend(mut arguments: Map<String, Value>, schema: &Value) -> Result<Map<String, Value>, String> {
    let simple = portable(schema);
    arguments.retain(|name, value| {
        // Where null is allowed it may mean "clear this".
        !value.is_null() || schema["properties"].get(name).is_none_or(|it| it.to_string().contains("null"))
    });
    for (name, value) in &mut arguments {
        let Some(Ok(parsed)) = value.as_str().map(serde_json::from_str::<Value>) else { continue };
        let is_meant = match simple["properties"][name]["type"].as_str() {
            Some("integer" | "number") => parsed.is_number(),
            Some("boolean") => parsed.is_boolean(),
            Some("array") => parsed.is_array(),
            Some("object") => parsed.is_object(),
            _ => false,
        };
        if is_meant {
            *value = parsed;
        }
    }
    match list(&schema["required"]).filter_map(Value::as_str).find(|name| !arguments.contains_key(*name)) {
        Some(name) => Err(format!("Not run: `{name}` is missing. `tool_search` gives the whole schema.")),
        None => Ok(arguments),
    }
}

struct Simplifier<'a> {
    root: &'a Value,
    nodes_left: usize,
}

impl<'a> Simplifier<'a> {
    fn simplify(&mut self, schema: &'a Value, depth: usize) -> Value {
        let mut layers = Vec::new();
        self.gather(schema, depth, true, &mut layers);
        let first = |keyword: &str| layers.iter().find_map(|(layer, _)| layer.get(keyword));
        // Text comes first, since it is the one type that a union never needs mended.
        let kind = TYPES.into_iter().find(|kind| layers.iter().any(|(layer, _)| has_type(layer, kind)));
        let kind = kind.unwrap_or("string");
        let mut simple = json!({"type": kind});
        if let Some(description) = first("description").and_then(Value::as_str) {
            simple["description"] =
                gangway_protocol::text::preview(description, MAX_DESCRIPTION_BYTES).into();
        }
        match kind {
            "object" => self.add_properties(&mut simple, &layers, depth),
            "array" => simple["items"] = self.simplify(first("items").unwrap_or(&Value::Null), depth + 1),
            "string" => {
                let texts = layers.iter().map(|(layer, _)| *layer).filter(|layer| has_type(layer, kind));
                if let Some(choices) = choices(texts) {
                    simple["enum"] = choices;
                }
            }
            _ => {
                for keyword in ["minimum", "maximum"] {
                    if let Some(bound) = first(keyword).filter(|bound| bound.is_number()) {
                        simple[keyword] = bound.clone();
                    }
                }
            }
        }
        simple
    }

    fn add_properties(&mut self, simple: &mut Value, layers: &[(&'a Value, bool)], depth: usize) {
        let mut properties = Map::new();
        for (name, inner) in layers.iter().filter_map(|(layer, _)| layer["properties"].as_object()).flatten()
        {
            let is_plain = (1..=64).contains(&name.len())
                && name.chars().all(|next| next.is_ascii_alphanumeric() || "_.-".contains(next));
            if is_plain && self.nodes_left > 0 && depth < MAX_DEPTH && !properties.contains_key(name) {
                properties.insert(name.clone(), self.simplify(inner, depth + 1));
            }
        }
        let is_required = |name: &&String| {
            layers.iter().any(|(layer, holds)| *holds && list(&layer["required"]).any(|it| it == *name))
        };
        let required: Vec<_> = properties.keys().filter(is_required).cloned().collect();
        if !required.is_empty() {
            simple["required"] = required.into();
        }
        if properties.is_empty() && depth > 0 {
            simple["additionalProperties"] = true.into();
        } else {
            simple["properties"] = properties.into();
        }
    }

    /// A schema with all that it refers to or is made of, each with whether it holds for every value.
    fn gather(&mut self, schema: &'a Value, depth: usize, holds: bool, layers: &mut Vec<(&'a Value, bool)>) {
        if self.nodes_left == 0 || depth > MAX_DEPTH {
            return;
        }
        self.nodes_left -= 1;
        layers.push((schema, holds));
        let referred = schema["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
        for part in referred.into_iter().chain(list(&schema["allOf"])) {
            self.gather(part, depth + 1, holds, layers);
        }
        let variants = list(&schema["anyOf"]).chain(list(&schema["oneOf"]));
        let variants: Vec<_> = variants.filter(|variant| variant["type"] != "null").collect();
        for variant in &variants {
            self.gather(variant, depth + 1, holds && variants.len() == 1, layers);
        }
    }
}

/// The texts that these schemas allow, unless one allows any.
fn choices<'a>(schemas: impl Iterator<Item = &'a Value>) -> Option<Value> {
    let mut all = Vec::new();
    for schema in schemas {
        schema.get("enum").or(schema.get("const"))?;
        all.extend(list(&schema["enum"]).chain([&schema["const"]]).filter_map(Value::as_str));
    }
    let fits = !all.is_empty() && !all.contains(&"") && all.concat().len() <= MAX_CHOICES_BYTES;
    fits.then(|| all.into())
}

fn has_type(schema: &Value, kind: &str) -> bool {
    match &schema["type"] {
        Value::Null => {
            let sample = schema["enum"].get(0).unwrap_or(&schema["const"]);
            match kind {
                "object" => schema["properties"].is_object(),
                "array" => schema["items"].is_object(),
                "string" => sample.is_string(),
                "number" => sample.is_number(),
                "boolean" => sample.is_boolean(),
                _ => false,
            }
        }
        given => given == kind || list(given).any(|one| one == kind),
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_and_unions_are_flattened() {
        let schema = json!({
            "$defs": {"Mode": {"enum": ["a", "b"]}},
            "properties": {
                "mode": {"anyOf": [{"$ref": "#/$defs/Mode"}, {"type": "null"}], "description": "How"},
                "tags": {"type": ["array", "null"]},
                "$odd": true,
            },
            "oneOf": [{"properties": {"n": {"type": "integer", "enum": [1]}}, "required": ["n"]}, {}],
            "required": ["tags", "gone"],
        });
        let properties = json!({
            "mode": {"type": "string", "description": "How", "enum": ["a", "b"]},
            "tags": {"type": "array", "items": {"type": "string"}},
            "n": {"type": "integer"},
        });
        assert_eq!(
            portable(&schema),
            json!({"type": "object", "required": ["tags"], "properties": properties})
        );
        assert_eq!(portable(&json!(7)), json!({"type": "object", "properties": {}}));
        let endless = json!({"properties": {"a": {"$ref": "#"}, "b": {"items": {"$ref": "#"}}}});
        assert!(portable(&endless).to_string().len() < 20_000);
    }

    #[test]
    fn slips_are_mended_and_a_null_that_means_something_is_kept() {
        let schema = json!({"properties": {"n": {"type": "integer"}, "id": {"type": ["integer", "string"]},
            "due": {"type": ["string", "null"]}, "note": {"type": "string"}}, "required": ["n"]});
        let mended = |given| mend(serde_json::from_value(given).unwrap(), &schema).map(Value::Object);
        let given = json!({"n": "3", "id": "7", "due": null, "note": null});
        assert_eq!(mended(given).unwrap(), json!({"n": 3, "id": "7", "due": null}));
        assert!(mended(json!({})).unwrap_err().contains("`n` is missing"));
    }
}
