//! `gangway agents usage`.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::TryStreamExt;
use gangway_core::agent::AgentId;
use gangway_core::model::Usage;
use jiff::Timestamp;
use serde::Deserialize;

use super::output::{Output, Table};
use super::route;
use crate::client::Client;

const HEADINGS: [&str; 8] =
    ["DAY (UTC)", "AGENT", "MODEL", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "SANDBOX SECONDS"];

#[derive(Deserialize)]
struct Line {
    at: Timestamp,
    agent: String,
    model: Option<String>,
    #[serde(flatten)]
    tokens: Usage,
    sandbox_seconds: f64,
}

/// The agent need not exist, since the ledger outlasts it.
pub async fn print(client: &Client, agent: Option<&AgentId>, output: Output) -> anyhow::Result<()> {
    let pages = client.pages(&agent.map_or_else(|| "/v1/usage".to_owned(), |agent| route(agent, "/usage")));
    if output.json {
        return output.list(pages, [], |_| []).await;
    }
    let (mut pages, mut sums) = (pin!(pages), BTreeMap::<_, (Usage, f64)>::new());
    while let Some(page) = pages.try_next().await? {
        for line in page {
            let Line { at, agent, model, tokens, sandbox_seconds } = serde_json::from_value(line)?;
            let sum = sums.entry((at.strftime("%F").to_string(), agent, model)).or_default();
            sum.0 += tokens;
            sum.1 += sandbox_seconds;
        }
    }
    let rows = sums.into_iter().map(|((day, agent, model), (tokens, seconds))| {
        let [input, output, read, written] =
            [tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, tokens.cache_write_tokens]
                .map(|count| count.to_string());
        [
            day,
            agent,
            model.unwrap_or_else(|| "-".to_owned()),
            input,
            output,
            read,
            written,
            format!("{seconds:.0}"),
        ]
    });
    let mut table = Table::new(HEADINGS);
    table.print(rows.collect())?;
    table.finish();
    Ok(())
}
