use async_trait::async_trait;
use gangway_protocol::tools::{Offer, Risk, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Scope;
use super::arguments::TAKES_JSON;
use super::edit::Edit;
use crate::Error;
use crate::message::ToolResult;
use crate::output::OutputSchema;
use crate::shelf::Shelf;

/// Every later record of the turn carries it.
const MAX_DATA_BYTES: usize = 200_000;

/// Hand in the result of this turn as data, for a program to read. A later call replaces it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StructuredOutput {
    /// Written in `format`.
    #[schemars(extend("contentMediaType" = TAKES_JSON))]
    data: String,
    /// A JSON Schema to check it against, if the user's message gave none.
    schema: Option<Map<String, Value>>,
    #[serde(default)]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    Yaml,
    Text,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StructuredOutputDetails {
    /// As JSON, whatever the format.
    pub output: Value,
}

impl Tool for StructuredOutput {
    const NAME: &'static str = "structured_output";
    const OFFER: Offer = Offer::OnDemand;
    type Details = StructuredOutputDetails;

    fn risk(&self) -> Risk {
        Risk::Read
    }

    /// So that the last one given is the one that stands.
    fn parallel(&self) -> bool {
        false
    }
}

#[async_trait]
impl Edit for StructuredOutput {
    async fn apply(&self, shelf: &mut Shelf<'_>, scope: &Scope<'_>) -> Result<ToolResult, Error> {
        let wrong = |why: &dyn std::fmt::Display| Error::Invalid(format!("`data` is wrong: {why}"));
        let data = shelf.words("data", &self.data, MAX_DATA_BYTES)?;
        let output: Value = match self.format {
            Format::Json => {
                serde_json::from_str(&data).map_err(|error| wrong(&format!("it is not JSON: {error}")))?
            }
            Format::Yaml => {
                serde_saphyr::from_str_with_options(&data, serde_saphyr::options! { strict_booleans: true })
                    .map_err(|error| wrong(&format!("it is not YAML: {error}")))?
            }
            Format::Text => data.as_str().into(),
        };
        // YAML's aliases can make much of little.
        shelf.text("data", &output.to_string(), 2 * MAX_DATA_BYTES)?;
        let schema = match (scope.input().await?.and_then(|input| input.output_schema), &self.schema) {
            (None, Some(own)) => Some(OutputSchema::new(own.clone().into()).map_err(Error::Invalid)?),
            (given, _) => given,
        };
        schema.map(|schema| schema.check(&output)).transpose().map_err(|why| wrong(&why))?;
        let content = match self.format {
            _ if scope.turn.is_some() => "Accepted. Now end your turn with a short answer.".to_owned(),
            Format::Json => format!("{output:#}"),
            Format::Yaml => serde_saphyr::to_string(&output).map_err(|error| wrong(&error))?,
            Format::Text => data,
        };
        Ok(ToolResult::new(content, &StructuredOutputDetails { output }))
    }
}
