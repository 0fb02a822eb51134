//! Places in a line: people count characters from 1, and servers count UTF-16 units from 0.

use crate::language_server::messages::Position;

/// Each costs a question to the server.
const MAX_TRIED_NAMES: usize = 8;

/// Words of common languages that nobody means to ask about.
const KEYWORDS: &str = "and as assert async await class const def default elif else enum export extends final fn for \
    from func function if impl import in int interface is let mod mut new not or private protected pub public raise \
    return self static struct this throw trait type use var void while with yield";

/// A name, or a character that is not part of one.
#[derive(Debug, PartialEq)]
pub struct Target {
    pub text: String,
    pub column: u32,
}

impl Target {
    pub fn position(&self, line_number: u32, line: &str) -> Position {
        let before = line.chars().take(self.column as usize - 1);
        Position {
            line: line_number - 1,
            character: before.map(|character| character.len_utf16() as u32).sum(),
        }
    }

    fn end(&self) -> u32 {
        self.column + self.text.chars().count() as u32
    }
}

/// What to ask about, likeliest first. Models miscount, so a column beside a name counts as that name.
pub fn targets(line: &str, column: Option<u32>) -> Vec<Target> {
    let Some(column) = column else {
        let mut names: Vec<_> = names(line).take(8 * MAX_TRIED_NAMES).collect();
        if !names.iter().all(is_keyword) {
            names.retain(|name| !is_keyword(name));
        }
        names.truncate(MAX_TRIED_NAMES);
        return names;
    };
    let distance =
        |name: &Target| name.column.saturating_sub(column).max(column.saturating_sub(name.end() - 1));
    let nearest = names(line).min_by_key(|name| (distance(name), name.column < column));
    // An operator can have a definition too.
    let sign =
        line.chars().nth(column as usize - 1).filter(|sign| !is_of_name(*sign) && !sign.is_whitespace());
    nearest.into_iter().chain(sign.map(|sign| Target { text: sign.to_string(), column })).collect()
}

pub fn column_of(position: Position, line: &str) -> u32 {
    let mut units = 0;
    let before = line.chars().take_while(|character| {
        units += character.len_utf16() as u32;
        units <= position.character
    });
    before.count() as u32 + 1
}

fn names(line: &str) -> impl Iterator<Item = Target> {
    let mut column = 1;
    line.split(|character| !is_of_name(character)).filter_map(move |word| {
        let start = column;
        column += word.chars().count() as u32 + 1;
        word.starts_with(|first: char| !first.is_ascii_digit())
            .then(|| Target { text: word.to_owned(), column: start })
    })
}

fn is_of_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

fn is_keyword(name: &Target) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword == name.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_slightly_wrong_column_finds_a_name() {
        let line = "  return größe + f(12)";
        for (column, expected) in [
            (None, "größe@10 f@18"),
            (Some(12), "größe@10"),
            (Some(9), "größe@10"),
            (Some(19), "f@18 (@19"),
            (Some(u32::MAX), "f@18"),
        ] {
            let found =
                targets(line, column).into_iter().map(|target| format!("{}@{}", target.text, target.column));
            assert_eq!(found.collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn columns_are_characters_and_positions_are_utf_16_units() {
        let line = "'😀é' + x";
        let position = targets(line, Some(8))[0].position(3, line);
        assert_eq!((position, column_of(position, line)), (Position { line: 2, character: 8 }, 8));
    }
}
