//! Checking a turn's structured output against a JSON Schema that a user or a model wrote.

use gangway_protocol::text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_SCHEMA_BYTES: usize = 50_000;
/// Of the schema's parts, for each value of the data. References can multiply a short schema without end, and a check
/// cannot be interrupted.
const MAX_VISITS: usize = 100_000;
const MAX_NESTING: usize = 200;
const MAX_REPORTED_ERRORS: usize = 5;
/// Keywords whose schemas apply to the parts of a value.
const DESCENDING: [&str; 10] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
];

/// A JSON Schema that has been found valid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputSchema(Value);

impl OutputSchema {
    /// Fails with a clause on what is wrong.
    pub fn new(schema: Value) -> Result<Self, String> {
        if schema.to_string().len() > MAX_SCHEMA_BYTES {
            return Err(format!("a schema has at most {MAX_SCHEMA_BYTES} bytes"));
        }
        let schema = Self(schema);
        schema.validator(1)?;
        Ok(schema)
    }

    pub(crate) fn as_value(&self) -> &Value {
        &self.0
    }

    /// Fails with where the data does not fit.
    pub(crate) fn check(&self, data: &Value) -> Result<(), String> {
        let validator = self.validator(depth(data))?;
        let describe = |error: jsonschema::ValidationError| {
            format!("at {:?}, {}", error.instance_path().to_string(), text::preview(&error.to_string(), 300))
        };
        let errors: Vec<_> = validator.iter_errors(data).take(MAX_REPORTED_ERRORS).map(describe).collect();
        if errors.is_empty() {
            Ok(())
        } else {
            Err(format!("it does not fit the schema: {}", errors.join("; ")))
        }
    }

    fn validator(&self, depth: usize) -> Result<jsonschema::Validator, String> {
        self.visit(&self.0, depth, 0, &mut 0)?;
        let options = jsonschema::options().with_pattern_options(jsonschema::PatternOptions::regex());
        options
            .build(&self.0)
            .map_err(|error| format!("the schema is not valid: {}", text::preview(&error.to_string(), 300)))
    }

    /// Goes through all that a check of data this deep could.
    fn visit(&self, part: &Value, depth: usize, nesting: usize, visits: &mut usize) -> Result<(), String> {
        *visits += 1;
        if *visits > MAX_VISITS || nesting > MAX_NESTING {
            return Err("the schema's references repeat too often or without end: simplify it".to_owned());
        }
        let mut visit = |inner, depth| self.visit(inner, depth, nesting + 1, visits);
        let fields = match part {
            Value::Object(fields) => fields,
            Value::Array(items) => return items.iter().try_for_each(|item| visit(item, depth)),
            _ => return Ok(()),
        };
        for (keyword, inner) in fields {
            match (keyword.as_str(), inner) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(reference)) => {
                    let local =
                        reference.strip_prefix('#').filter(|path| keyword == "$ref" && !path.contains('%'));
                    let target = local.and_then(|pointer| self.0.pointer(pointer));
                    visit(
                        target.ok_or("a reference must be a `$ref` like #/$defs/name, within the schema")?,
                        depth,
                    )?;
                }
                ("$id" | "id", Value::String(_)) if !std::ptr::eq(part, &self.0) => {
                    return Err("only the top of the schema may have an `$id`".to_owned());
                }
                ("properties" | "patternProperties", Value::Object(named)) if depth > 0 => {
                    named.values().try_for_each(|inner| visit(inner, depth - 1))?;
                }
                ("dependentSchemas" | "dependencies", Value::Object(named)) => {
                    named.values().try_for_each(|inner| visit(inner, depth))?;
                }
                ("allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else", _) => visit(inner, depth)?,
                (keyword, _) if DESCENDING.contains(&keyword) && depth > 0 => visit(inner, depth - 1)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// The JSON that a reply consists of, in a code fence or not.
pub(crate) fn json_in(reply: &str) -> Option<Value> {
    let fenced = reply.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    serde_json::from_str(fenced.map_or(reply, |(_, inside)| inside)).ok()
}

fn depth(data: &Value) -> usize {
    match data {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_recursive_schema_works_and_an_endless_or_outside_one_is_refused() {
        let tree = json!({"type": "object", "properties": {"id": {"type": "integer"}, "under": {"items": {"$ref": "#"}}}});
        let tree = OutputSchema::new(tree).unwrap();
        tree.check(&json!({"id": 1, "under": [{"under": [{"id": 3}]}]})).unwrap();
        assert!(tree.check(&json!({"under": [{"id": "x"}]})).unwrap_err().contains("/under/0/id"));

        let twice =
            |level: usize| json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", level + 1)}); 2]});
        let mut doubling: serde_json::Map<_, _> =
            (0..60).map(|level| (level.to_string(), twice(level))).collect();
        doubling.insert("60".to_owned(), json!({}));
        for schema in [
            json!({"$ref": "#"}),
            json!({"$ref": "#/$defs/0", "$defs": doubling}),
            json!({"$ref": "file:///schema.json"}),
            json!({"type": "text"}),
        ] {
            assert!(OutputSchema::new(schema.clone()).is_err(), "{schema}");
        }
    }
}
