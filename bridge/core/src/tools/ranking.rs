//! Finding the tools that a few words mean. A word counts for more the fewer tools have it, and most in a name.

use std::collections::HashSet;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use crate::model::ToolSchema;

const MAX_FOUND: usize = 5;
const MAX_WORDS: usize = 32;
/// For a word in a tool's name, keywords, description and parameters.
const WEIGHTS: [f64; 4] = [3.0, 2.5, 1.5, 0.5];
/// What another word of the same sense counts for.
const SYNONYM_SHARE: f64 = 0.6;
/// Against each word of a name that was not asked for, so that the plainer of two tools comes first.
const UNASKED_COST: f64 = 0.5;

const FILLERS: &str = "a about all an and any are as at be by can could did do does for from had has have how i if in \
    into is it its me my of on or our please s so some that the their them there these this to us was we were what when \
    which who will with would you your";

/// The verbs of tools' names, with what else people say for them.
const SYNONYMS: [&str; 6] = [
    "list read get show see view check fetch",
    "search find look lookup",
    "create add make new open start put",
    "send post write tell",
    "update edit change rename set modify",
    "delete remove cancel trash clear",
];

type Stems = HashSet<String>;

pub fn words(query: &str) -> Vec<&str> {
    let words = query.split(|next: char| !next.is_alphanumeric() && !"_-".contains(next));
    words.filter(|word| !word.is_empty()).take(MAX_WORDS).collect()
}

/// The best first. A query that is all names gets just those tools.
pub fn rank<'a, 'k>(
    query: &str,
    tools: &'a [ToolSchema],
    keywords: impl Fn(&str) -> &'k str,
) -> Vec<&'a ToolSchema> {
    let words = words(query);
    let is_named = |tool: &ToolSchema| words.iter().any(|word| tool.name.eq_ignore_ascii_case(word));
    if words.iter().all(|word| tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(word))) {
        return tools.iter().filter(|tool| is_named(tool)).collect();
    }
    let places = |tool: &ToolSchema| {
        let parameters = tool.parameters["properties"].as_object().into_iter().flatten();
        let parameters = parameters.map(|(name, it)| format!("{name} {} {} ", it["description"], it["enum"]));
        [&tool.name, keywords(&tool.name), &tool.description, &parameters.collect::<String>()].map(stems)
    };
    let documents: Vec<_> = tools.iter().map(places).collect();
    let mut scores = vec![0.0; tools.len()];
    let (asked, synonyms) = (stems(&words.join(" ")), SYNONYMS.map(stems));
    let mut meant = asked.clone();
    for stem in &asked {
        let alike = synonyms.iter().find(|group| group.contains(stem));
        meant.extend(alike.into_iter().flatten().cloned());
        let holders =
            documents.iter().filter(|places| places.iter().any(|place| place.contains(stem))).count();
        // Verbs are common, however seldom one of them is written.
        let holders = if alike.is_some() { holders.max(tools.len() / 5) } else { holders };
        let rarity = (1.0 + tools.len() as f64 / holders.max(1) as f64).ln();
        for (score, places) in scores.iter_mut().zip(&documents) {
            *score += rarity * weight(stem, alike, places);
        }
    }
    let mut found: Vec<_> = (tools.iter().zip(scores).zip(&documents))
        .filter(|((_, score), _)| *score > 0.0)
        .map(|((tool, score), [name, ..])| {
            let unasked = name.difference(&meant).count() as f64;
            (
                tool,
                if is_named(tool) && tool.name.contains('_') {
                    f64::MAX
                } else {
                    score - UNASKED_COST * unasked
                },
            )
        })
        .collect();
    found.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    found.into_iter().take(MAX_FOUND).map(|(tool, _)| tool).collect()
}

/// By the weightiest place that has the word.
fn weight(stem: &str, alike: Option<&Stems>, places: &[Stems; 4]) -> f64 {
    let direct =
        places.iter().zip(WEIGHTS).find(|(place, _)| place.contains(stem)).map_or(0.0, |(_, weight)| weight);
    let has_synonym = alike.is_some_and(|group| !group.is_disjoint(&places[0]));
    direct.max(if has_synonym { SYNONYM_SHARE * WEIGHTS[0] } else { 0.0 })
}

fn stems(text: &str) -> Stems {
    static IGNORED: LazyLock<HashSet<&str>> = LazyLock::new(|| FILLERS.split(' ').collect());
    let (stemmer, text) = (Stemmer::create(Algorithm::English), text.to_lowercase());
    let words = text.split(|next: char| !next.is_alphanumeric());
    words
        .filter(|word| !word.is_empty() && !IGNORED.contains(word))
        .map(|word| stemmer.stem(word).into_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;
    use crate::tools::Tools;

    #[test]
    fn names_weigh_most() {
        let tools = Tools::default().all_schemas(&Settings::default());
        let found =
            |query| rank(query, &tools, |_| "").iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>();
        assert_eq!(found("notify_user, Terminal"), ["terminal", "notify_user"]);
        assert_eq!(found("take screenshots of a page")[0], "web_screenshot");
        assert_eq!(found("bash command")[0], "terminal");
        assert_eq!([found("xylophone"), found("")], [[""; 0]; 2]);
    }
}
