//! The metrics of turns and model requests. A label names a provider and never a model, since users choose those.

use std::time::Duration;

use metrics::{counter, histogram};
use serde::Serialize;

use super::StopReason;
use crate::model::{ModelError, ModelName, Reply};
use crate::usage::Payer;

/// `duration` is how long this bridge ran it, if it did.
pub fn turn_finished(reason: StopReason, duration: Option<Duration>) {
    counter!("gangway_turns_total", "stop_reason" => label(reason)).increment(1);
    if let Some(duration) = duration {
        histogram!("gangway_turn_duration_seconds").record(duration);
    }
}

pub fn model_answered(
    model: &ModelName,
    payer: Payer,
    outcome: &Result<Reply, ModelError>,
    duration: Duration,
) {
    let provider = || model.provider().to_owned();
    histogram!("gangway_model_request_duration_seconds", "provider" => provider()).record(duration);
    match outcome {
        Ok(Reply { usage, .. }) => {
            for (kind, tokens) in [
                ("input", usage.input_tokens),
                ("output", usage.output_tokens),
                ("cache_read", usage.cache_read_tokens),
                ("cache_write", usage.cache_write_tokens),
            ] {
                counter!("gangway_tokens_total", "provider" => provider(), "kind" => kind, "key" => label(payer))
                    .increment(tokens);
            }
        }
        Err(error) => {
            counter!("gangway_provider_errors_total", "provider" => provider(), "code" => error.kind.code())
                .increment(1);
        }
    }
}

/// A variant's name, as the API writes it.
fn label(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}
