//! `find_file`: files whose paths resemble a query, best first.

use std::cmp::Reverse;
use std::path::Path;

use gangway_protocol::text::counted;
use gangway_protocol::tools::find_file::{FindFile, FindFileDetails, RankedFile};
use gangway_protocol::tools::search::start;
use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use unicode_normalization::UnicodeNormalization;

use super::{Failure, Report, Run};
use crate::context::Context;
use crate::search::{Entry, Search, Wanted};

/// Further down, a fuzzy match is mostly chance.
const MAX_SHOWN: usize = 30;

/// No name is longer, and scores are 16 bits.
const MAX_QUERY_CHARACTERS: usize = 255;

impl Run for FindFile {
    async fn run(self, context: &Context) -> Result<Report<FindFileDetails>, Failure> {
        let query: String = self.query.trim().trim_start_matches("./").nfc().collect();
        if !(1..=MAX_QUERY_CHARACTERS).contains(&query.chars().count()) {
            return Err(Failure(format!(
                "`query` takes from 1 to {MAX_QUERY_CHARACTERS} characters of a path."
            )));
        }
        let pattern = Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let find = move |search: &Search| find(search, &pattern, self.offset);
        Search::run(context, start(self.path.as_deref()), self.include_ignored, find).await
    }
}

fn find(search: &Search, pattern: &Pattern, offset: u32) -> Result<Report<FindFileDetails>, Failure> {
    let new_matcher = || Matcher::new(Config::DEFAULT.match_paths());
    let mut found = search.walk(&Wanted::files(&|_| true), || {
        let mut matcher = new_matcher();
        move |Entry { path, .. }| {
            let score = rank(search.relative(&path), pattern, &mut matcher)?.score;
            Some((Reverse(score), path.as_os_str().len(), path.into_os_string()))
        }
    });
    found.sort_unstable();

    let (total, place) = (found.len(), search.place());
    let heading = match total {
        0 => format!("No path in {place} has those letters in that order. Try fewer of them."),
        _ => format!("{} in {place}, best first:", counted(total, "file")),
    };
    let (mut page, mut matcher) = (search.page(heading, offset, total)?, new_matcher());
    let matches = (found.iter().skip(offset as usize).take(MAX_SHOWN).map(|(.., path)| Path::new(path)))
        .take_while(|path| page.add(vec![search.show(path)]))
        .filter_map(|path| rank(search.relative(path), pattern, &mut matcher))
        .collect();
    Ok(page.report(|coverage| FindFileDetails { matches, total, coverage }))
}

fn rank(path: String, pattern: &Pattern, matcher: &mut Matcher) -> Option<RankedFile> {
    let mut positions = Vec::new();
    let score = if path.is_ascii() {
        pattern.indices(Utf32Str::Ascii(path.as_bytes()), matcher, &mut positions)?
    } else {
        let (letters, places) = composed(&path);
        let score = pattern.indices(Utf32Str::Unicode(&letters), matcher, &mut positions)?;
        positions.iter_mut().for_each(|position| *position = places[*position as usize]);
        score
    };
    positions.sort_unstable();
    positions.dedup();
    Some(RankedFile { path, score, positions })
}

/// The characters of a text with accents joined to their letters, and where each starts in it.
fn composed(text: &str) -> (Vec<char>, Vec<u32>) {
    let (mut letters, mut places) = (Vec::new(), Vec::new());
    for (place, character) in (0..).zip(text.chars()) {
        if let Some(last) = letters.last_mut()
            && let Some(joined) = unicode_normalization::char::compose(*last, character)
        {
            *last = joined;
        } else {
            letters.push(character);
            places.push(place);
        }
    }
    (letters, places)
}
