//! Writes `docs/reference.md` from the registry, and holds it to that.

use std::fmt::Write;

use serde_json::{Value, json};

use super::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");

const INTRODUCTION: &str = "\
# Tool reference

Every tool as a model is told of it, with its [risk](permissions.md) and the fields of its `details`. A `*` marks a required
parameter. [Tools](tools.md) has the rules for all, and leads to how each behaves.

This page is generated: after changing a tool, run `GANGWAY_UPDATE_DOCS=1 tests/run the_reference`.
";

/// A patch is parsed with its arguments, so not any text will do.
const SAMPLE_PATCH: &str = "--- x\n+++ x\n@@\n-x\n";

#[test]
fn the_reference_is_current() {
    let page =
        Tools::default().all().iter().map(section).fold(INTRODUCTION.to_owned(), |page, tool| page + &tool);
    if std::env::var_os("GANGWAY_UPDATE_DOCS").is_some() {
        std::fs::write(FILE, &page).unwrap();
    }
    let stands = std::fs::read_to_string(FILE).unwrap_or_default();
    assert!(stands == page, "docs/reference.md is out of date: run this again with GANGWAY_UPDATE_DOCS=1");
}

fn section(tool: &Registered) -> String {
    let ToolSchema { name, description, parameters } = tool.schema(&Settings::default());
    let offer = if tool.offer == Offer::OnDemand { " On demand." } else { "" };
    let mut text = format!("\n## {name}\n\n{description}\n\nRisk: {}.{offer}\n", risks(tool, &parameters));
    if properties(&parameters).next().is_some() {
        text += "\n| Parameter | Takes | Default | Meaning |\n|---|---|---|---|\n";
        add_rows(&mut text, "", &parameters);
    }
    let mut generator =
        schemars::generate::SchemaSettings::default().with(|it| it.inline_subschemas = true).into_generator();
    let details = (tool.details)(&mut generator).to_value();
    let fields: Vec<_> = properties(&details).map(|(name, _)| format!("`{name}`")).collect();
    if !fields.is_empty() {
        writeln!(text, "\nDetails: {}.", fields.join(", ")).unwrap();
    }
    text
}

fn add_rows(table: &mut String, prefix: &str, schema: &Value) {
    for (name, inner) in properties(schema) {
        let mark = if is_required(schema, name) { "*" } else { "" };
        let default = inner.get("default").map(|value| format!("`{value}`")).unwrap_or_default();
        let meaning = inner["description"].as_str().unwrap_or_default().replace('|', "\\|");
        writeln!(
            table,
            "| `{prefix}{name}`{mark} | {} | {default} | {meaning} |",
            arguments::describe(inner)
        )
        .unwrap();
        add_rows(table, &format!("{prefix}{name}[]."), &inner["items"]);
    }
}

/// Found by trying a call with each parameter, and each choice of one.
fn risks(tool: &Registered, schema: &Value) -> String {
    let risk = |arguments: Value| {
        let checked = tool.check(serde_json::from_value(arguments).unwrap(), &Settings::default()).ok()?;
        Some(format!("`{}`", json!(checked.risk).as_str().unwrap()))
    };
    let mut causes: Vec<(String, Vec<String>)> = vec![(risk(sample(schema)).unwrap(), Vec::new())];
    for (name, inner) in properties(schema) {
        let tries = match inner["enum"].as_array() {
            Some(choices) => {
                choices.iter().map(|one| (one.clone(), format!("`{}`", one.as_str().unwrap()))).collect()
            }
            None => vec![(sample(inner), format!("`{name}`"))],
        };
        for (value, cause) in tries {
            let mut arguments = sample(schema);
            arguments[name] = value;
            let Some(risk) = risk(arguments) else { continue };
            match causes.iter_mut().find(|(known, _)| *known == risk) {
                Some((_, others)) => others.push(cause),
                None => causes.push((risk, vec![cause])),
            }
        }
    }
    let exceptions = causes[1..].iter().map(|(risk, causes)| format!("; {risk} with {}", causes.join(", ")));
    causes[0].0.clone() + &exceptions.collect::<String>()
}

/// A value that the schema takes, with only what it requires.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str().unwrap() {
        "string" => schema["enum"].get(0).cloned().unwrap_or_else(|| json!("x")),
        "integer" => json!(1),
        "boolean" => json!(true),
        "array" => json!([sample(&schema["items"])]),
        _ => properties(schema)
            .filter(|(name, _)| is_required(schema, name))
            .map(|(name, inner)| (name, if name == "patch" { json!(SAMPLE_PATCH) } else { sample(inner) }))
            .collect(),
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}
