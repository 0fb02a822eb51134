//! Notion wraps each value in objects that name its type. A model needs only the value.

use serde_json::{Map, Value, json};

/// The properties of a page, by their names.
pub fn values(properties: &Value) -> Option<Value> {
    let named = |(name, property): (&String, &Value)| Some((name.clone(), plain(property)?));
    Some(properties.as_object()?.iter().filter_map(named).collect::<Map<_, _>>().into())
}

/// The properties of a data source: the type of each, and its options if it has such.
pub fn columns(properties: &Value) -> Option<Value> {
    let column = |(name, property): (&String, &Value)| {
        let kind = property["type"].as_str()?;
        let options = plain(&property[kind]["options"]);
        Some((name.clone(), options.map_or_else(|| kind.into(), |options| json!({kind: options}))))
    };
    Some(properties.as_object()?.iter().filter_map(column).collect::<Map<_, _>>().into())
}

/// Of a page, a database or a data source.
pub fn title(object: &Value) -> Option<Value> {
    let property = || object["properties"].as_object()?.values().find(|property| property["type"] == "title");
    plain(object.get("title").or_else(property)?)
}

fn plain(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Array(items) if items.is_empty() => None,
        Value::Array(runs) if runs[0].get("plain_text").is_some() => {
            Some(runs.iter().filter_map(|run| run["plain_text"].as_str()).collect::<String>().into())
        }
        Value::Array(items) => Some(items.iter().filter_map(plain).collect()),
        Value::Object(fields) => {
            let typed = || fields.get(fields.get("type")?.as_str()?);
            let day = || fields.get("start").filter(|_| value["end"].is_null());
            let inner = fields.get("name").or_else(typed).or_else(day).or(fields.get("id"));
            inner.map_or_else(|| Some(value.clone()), plain)
        }
        scalar => Some(scalar.clone()),
    }
}
