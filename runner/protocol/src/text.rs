//! Cutting text to a size. Nothing else slices a string, so no cut can land inside a character.

/// The longest start of `text` that fits in `max_bytes`.
pub fn head(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(max_bytes)).0
}

/// The longest end of `text` that fits in `max_bytes`.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.ceil_char_boundary(text.len().saturating_sub(max_bytes))).1
}

/// `text` in at most `max_bytes`, ending in an ellipsis if it had to be cut.
pub fn preview(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", head(text, max_bytes.saturating_sub('…'.len_utf8())))
}

/// A size as people write it: `512 B`, `1.5 KB`, `12.0 MB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// `text` as one word of a shell script.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// `1 file`, `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

const NOTICE_START: &str = "[Cut to fit: ";

/// The line that stands where text was left out. `what` says how much, and how to get at it.
pub fn cut_notice(what: &str) -> String {
    format!("{NOTICE_START}{what}]")
}

/// The first [`cut_notice`] in `text`, which gives away a copy made from an incomplete result.
pub fn find_cut_notice(text: &str) -> Option<&str> {
    text.lines().map(str::trim).find(|line| line.starts_with(NOTICE_START) && line.ends_with(']'))
}

/// Joins the start of `start` and the end of `end` around a notice, in at most `max_bytes`.
pub fn around_notice(start: &str, notice: &str, end: &str, max_bytes: usize) -> String {
    let Some(room) = max_bytes.checked_sub(notice.len() + "\n\n".len()) else {
        return head(notice, max_bytes).to_owned();
    };
    let start = whole_lines_from_start(head(start, room / 2));
    let end = whole_lines_to_end(tail(end, room - start.len()));
    format!("{start}\n{notice}\n{end}")
}

/// Half a line misleads, so it is dropped, unless that would cost more than this.
const MAX_PARTIAL_LINE_BYTES: usize = 200;

fn whole_lines_from_start(text: &str) -> &str {
    match text.rsplit_once('\n') {
        Some((whole, partial)) if partial.len() <= MAX_PARTIAL_LINE_BYTES => whole,
        _ => text,
    }
}

fn whole_lines_to_end(text: &str) -> &str {
    match text.split_once('\n') {
        Some((partial, whole)) if partial.len() <= MAX_PARTIAL_LINE_BYTES && !whole.is_empty() => whole,
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cut_never_lands_inside_a_character() {
        for prefix in ["", "a", "ab"] {
            let text = format!("{prefix}{}", "語".repeat(7_000));
            assert_eq!(head(&text, 100).len(), 100 - (100 - prefix.len()) % 3);
            assert_eq!(tail(&text, 100), "語".repeat(33));
            assert!(preview(&text, 100).ends_with("語…"));
        }
    }

    #[test]
    fn a_cut_keeps_whole_lines_and_is_recognised() {
        let text = "first line\nsecond line\nthird line\nfourth line\nfifth line\n";
        let cut = around_notice(text, &cut_notice("some"), text, 50);
        assert_eq!(cut, "first line\n[Cut to fit: some]\nfifth line\n");
        assert_eq!(find_cut_notice(&cut), Some("[Cut to fit: some]"));
        assert_eq!(find_cut_notice(text), None);
    }

    proptest! {
        #[test]
        fn a_cut_fits_with_its_notice(text in "(\\PC|\n){0,300}", max_bytes in 0..400_usize) {
            prop_assert!(around_notice(&text, "[…]", &text, max_bytes).len() <= max_bytes);
        }
    }
}
