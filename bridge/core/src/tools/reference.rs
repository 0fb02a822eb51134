//! Writes `docs/reference.md` from the registry, and holds it to that.

use std::fmt::Write;

use serde_json::{Value, json};

use super::arguments::{is_required, properties};
use super::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");

const INTRODUCTION: &str = "\
# Tool reference

Every tool as a model is told of it, with its [risk](permissions.md) and the fields of its `details`. A `*` marks a required
parameter. [Tools](tools.md) has the rules for all, and leads to how each behaves.

This page is generated: after changing a tool, run `GANGWAY_UPDATE_DOCS=1 tests/run the_reference`.
";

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
    let mut text = format!("\n## {name}\n\n{description}\n\nRisk: {}.{offer}\n", describe_risks(tool));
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

fn describe_risks(tool: &Registered) -> String {
    let named = |risk: &Risk| format!("`{}`", json!(risk).as_str().unwrap());
    let found = risks::find(tool);
    let exceptions =
        found[1..].iter().map(|(risk, causes)| format!("; {} with `{}`", named(risk), causes.join("`, `")));
    named(&found[0].0) + &exceptions.collect::<String>()
}
