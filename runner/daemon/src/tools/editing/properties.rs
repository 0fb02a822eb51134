//! Edits and patches, held to an oracle that never searches or decodes: it builds the file before and after from the
//! same list of lines.

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1251, WINDOWS_1252};
use gangway_protocol::patch::Patch;
use gangway_protocol::tools::file_edit::FileEdit;
use rand::prelude::*;

use super::Abandoned;
use crate::file::Document;
use crate::tools::{file_edit, file_patch};

const SEEDS: u64 = 3_000;

/// An encoding, whether it has a BOM, words that give it away, and bytes that are not valid in it.
const FORMS: [(&Encoding, bool, &str, &[u8]); 8] = [
    (UTF_8, false, "Grüße 語 🙂 café", b"\xff"),
    (UTF_8, true, "Grüße 語 🙂 café", b"\xe8\xaa"),
    (UTF_16LE, true, "Grüße 語 🙂 ਊ഍", b"\x00\xd8"),
    (UTF_16BE, true, "Grüße 語 🙂 ਊ഍", b"\xdc\x00"),
    (UTF_16LE, false, "plain Grüße words", b""),
    (WINDOWS_1252, false, "Grüße für Köln, schön “€5”", b""),
    (WINDOWS_1251, false, "Привет, как дела сегодня", b""),
    (SHIFT_JIS, false, "東京都の天気は晴れです。 ソフトの表示", b""),
];

const ENDINGS: [&[&str]; 4] = [&["\n"], &["\r\n"], &["\r"], &["\n", "\r\n"]];

/// U+FFFD stands for the invalid bytes.
#[derive(Clone)]
struct Line {
    text: String,
    ending: &'static str,
}

/// A line before and after, where it exists.
type Row = (Option<Line>, Option<Line>);

struct Case {
    form: (&'static Encoding, bool, &'static str, &'static [u8]),
    rows: Vec<Row>,
    has_final_newline: bool,
}

impl Case {
    /// Lines are distinct and changes apart, so that there is one right answer. The last line may change, but stays.
    fn new(random: &mut StdRng) -> Self {
        let (form, endings) = (*FORMS.choose(random).unwrap(), ENDINGS.choose(random).unwrap());
        let (count, mut rows) = (random.random_range(2..14), Vec::<Row>::new());
        let has_final_newline = random.random_bool(0.7);
        for number in 0..count {
            let damage = if !form.3.is_empty() && random.random_bool(0.2) { "\u{fffd}." } else { "" };
            let indent = ["", "\t", "  ", "-- ", "@@"].choose(random).unwrap();
            let text = |start, end| format!("{indent}{start}{number} {}{damage} {end}{number};", form.2);
            let line = Line { text: text("a", "z"), ending: endings.choose(random).unwrap() };
            let is_last = number == count - 1;
            let may_change = rows.last().is_none_or(|(old, new)| text_of(old) == text_of(new));
            match random.random_range(0..5) {
                0 if may_change && !is_last => rows.push((Some(line), None)),
                1 if may_change && !is_last => {
                    let added = Line { text: format!("new {} {number}!", form.2), ..line };
                    rows.extend([(Some(line.clone()), Some(line)), (None, Some(added))]);
                }
                2 if may_change => {
                    rows.push((Some(line.clone()), Some(Line { text: text("B", "Y"), ..line })))
                }
                _ => rows.push((Some(line.clone()), Some(line))),
            }
        }
        Self { form, rows, has_final_newline }
    }

    fn file(&self, side: fn(&Row) -> &Option<Line>) -> Vec<u8> {
        let (charset, bom, _, invalid) = self.form;
        let mut text = if bom { "\u{feff}" } else { "" }.to_owned();
        text.extend(self.rows.iter().flat_map(side).flat_map(|line| [line.text.as_str(), line.ending]));
        let text = if self.has_final_newline { &text } else { text.trim_end_matches(['\r', '\n']) };
        let encode = |part: &str| match charset.name() {
            "UTF-16LE" => part.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "UTF-16BE" => part.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => charset.encode(part).0.into_owned(),
        };
        text.split('\u{fffd}').map(encode).collect::<Vec<Vec<u8>>>().join(invalid)
    }

    fn changed_rows(&self) -> Vec<usize> {
        (0..self.rows.len())
            .filter(|index| text_of(&self.rows[*index].0) != text_of(&self.rows[*index].1))
            .collect()
    }

    /// One edit over all changes, with some lines around them.
    fn edit(&self, random: &mut StdRng) -> FileEdit {
        let changed = self.changed_rows();
        let first = changed[0].saturating_sub(random.random_range(1..3));
        let rows =
            &self.rows[first..self.rows.len().min(changed[changed.len() - 1] + random.random_range(2..4))];
        let newline = ["\n", "\r\n"].choose(random).unwrap();
        let side = |side: fn(&Row) -> &Option<Line>| {
            rows.iter().filter_map(|row| text_of(side(row))).collect::<Vec<_>>().join(newline)
        };
        let (old_string, new_string) = (side(|row| &row.0), side(|row| &row.1));
        FileEdit { file_path: String::new(), old_string, new_string, replace_all: random.random() }
    }

    /// A hunk for each change, in any order, with headers that are wrong or empty.
    fn patch(&self, random: &mut StdRng) -> Patch {
        let mut hunks = Vec::new();
        for index in self.changed_rows() {
            let context = |row: Option<&Row>| text_of(&row?.0).map(|text| format!(" {text}\n"));
            let signed = |sign, line| text_of(line).map(|text| format!("{sign}{text}\n"));
            let header = format!("@@ -{},2 +1,9 @@\n", random.random_range(0..20));
            let parts = [
                Some(if random.random() { header } else { "@@\n".to_owned() }),
                context(index.checked_sub(1).map(|above| &self.rows[above])),
                signed('-', &self.rows[index].0),
                signed('+', &self.rows[index].1),
                context(self.rows.get(index + 1).filter(|_| random.random())),
            ];
            hunks.push(parts.into_iter().flatten().collect::<String>());
        }
        hunks.shuffle(random);
        let patch = format!("--- a/f\n+++ b/f\n{}", hunks.concat());
        patch.replace('\n', ["\n", "\r\n"].choose(random).unwrap()).try_into().unwrap()
    }
}

fn text_of(line: &Option<Line>) -> Option<&str> {
    line.as_ref().map(|line| line.text.as_str())
}

#[test]
fn edits_and_patches_leave_every_other_byte_alone() {
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let case = std::iter::repeat_with(|| Case::new(random))
            .find(|case| !case.changed_rows().is_empty())
            .unwrap();
        let before = || Document::new(case.file(|row| &row.0)).unwrap();
        let expected = case.file(|row| &row.1).escape_ascii().to_string();

        let edited = file_edit::edit(&case.edit(random), before()).map(|edit| edit.after);
        let hunks = &case.patch(random).sections[0].hunks;
        let patched =
            file_patch::hunks::apply(&before(), hunks, &Abandoned::default()).map(|patched| patched.document);
        for (tool, after) in [("edit", edited), ("patch", patched)] {
            let after = after.unwrap_or_else(|error| panic!("{tool}, seed {seed}: {error}"));
            assert_eq!(after.bytes().escape_ascii().to_string(), expected, "{tool}, seed {seed}");
        }
    }
}

/// Repeated and blank lines, and every way for the last one to end, in patches that another program wrote.
#[test]
fn a_correct_patch_gives_exactly_its_new_side() {
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut text = || -> String {
            (0..random.random_range(0..24))
                .map(|_| *["a", "b\n", "\n", "a\n"].choose(random).unwrap())
                .collect()
        };
        let (old, new) = (text(), text());
        let diff = similar::TextDiff::from_lines(&old, &new);
        let patch = diff.unified_diff().context_radius(seed as usize % 4).header("f", "f").to_string();
        if old != new {
            let hunks = &Patch::try_from(patch.clone()).unwrap().sections[0].hunks;
            let after = file_patch::hunks::apply(
                &Document::new(old.clone().into()).unwrap(),
                hunks,
                &Abandoned::default(),
            );
            let after = after.unwrap_or_else(|error| panic!("{error}\n{old:?}\n{patch}"));
            assert_eq!(after.document.text(), new, "{old:?}\n{patch}");
        }
    }
}
