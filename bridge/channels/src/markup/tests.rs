use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{discord, slack, telegram};

/// Marks styles with brackets, and fits this many bytes.
struct Brackets(usize);

impl Dialect for Brackets {
    fn fits(&self, message: &str) -> bool {
        message.len() <= self.0
    }

    fn escape(&self, text: &str, _: Setting) -> String {
        text.to_owned()
    }

    fn wrap(&self, style: &Style, inner: &str) -> String {
        match style {
            Style::Block { language } => format!("«block {language}:{inner}»"),
            Style::Link(url) => format!("«{url}:{inner}»"),
            other => format!("«{other:?}:{inner}»"),
        }
    }
}

fn markup(markdown: &str, max_bytes: usize) -> Vec<String> {
    Document::from_markdown(markdown)
        .messages(&Brackets(max_bytes))
        .into_iter()
        .map(|text| text.markup)
        .collect()
}

#[test]
fn markdown_becomes_what_a_chat_can_show() {
    for (markdown, expected) in [
        ("my_file_name has 2*3 <b items.", "my_file_name has 2*3 <b items."),
        ("# A **b**\ntext ~~c~~ *`d`*", "«Bold:A b»\n\ntext «Strike:c» «Italic:«Code:d»»"),
        ("- a\n  1. b\n  2. c\n- [x] d\n\nend", "• a\n    1. b\n    2. c\n• ☑ d\n\nend"),
        ("> a\n> b\n\n```rust ignore\n  x\n```", "«Quote:a\nb»\n\n«block rust:  x»"),
        ("1. run\n   ```\n   ls\n   ```\n2. done", "1. run\n«block :ls»\n2. done"),
        ("|a|b|\n|-|-|\n|**long**|c|", "«block :a     b\n----  -\nlong  c»"),
        (
            "[a](<https://a.test/x y>) ![](https://a.test/i)",
            "«https://a.test/x%20y:a» «https://a.test/i:https://a.test/i»",
        ),
        ("[Ann](tg://user?id=1)", "Ann (tg://user?id=1)"),
    ] {
        assert_eq!(markup(markdown, 1_000), [expected]);
    }
    assert_eq!(markup(" \n", 100), [""; 0]);
    let link = Document::from_markdown("[a](https://a.test) b").messages(&Brackets(100));
    assert_eq!(link[0].plain, "a (https://a.test) b");
}

#[test]
fn a_cut_keeps_a_block_whole_or_else_reopens_it() {
    assert_eq!(markup("Intro\n```\none\ntwo\n```", 20), ["Intro", "«block :one\ntwo»"]);
    assert_eq!(markup("```c\none\n two\nthree\n```", 20), ["«block c:one\n two»", "«block c:three»"]);
    assert_eq!(markup("**one two three**", 17), ["«Bold:one two»", "«Bold:three»"]);
    assert_eq!(markup("abcdefgh👩‍💻", 16), ["abcdefgh", "👩‍💻"]);
}

fn markdown() -> impl Strategy<Value = String> {
    const PIECES: [&str; 24] = [
        "word ",
        "語",
        "🙂",
        "\n",
        "\n\n",
        "**",
        "*",
        "_",
        "~~",
        "`",
        "\n```\n",
        "\n````py\n",
        "```",
        "\n> ",
        "\n- ",
        "\n# ",
        "[a](https://a.test/?b&c)",
        "<b>",
        "&",
        "@everyone",
        "<!channel>",
        "\n|a|b|\n|-|-|\n",
        "    ",
        "\\",
    ];
    let run = (prop::sample::select(&PIECES[..]), prop_oneof![8 => Just(1), 1 => 1..900_usize]);
    prop::collection::vec(run, 0..40)
        .prop_map(|runs| runs.into_iter().map(|(piece, times)| piece.repeat(times)).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::with_cases(100) })]

    #[test]
    fn every_part_fits_and_nothing_is_lost(markdown in markdown()) {
        let document = Document::from_markdown(&markdown);
        let visible = |text: &str| text.split_whitespace().collect::<String>();
        for dialect in [&discord::Markup as &dyn Dialect, &slack::Markup, &telegram::Markup] {
            let mut kept = String::new();
            for part in document.parts(dialect) {
                kept += document.slice(part.clone());
                let Text { markup, plain } = document.render(part, dialect);
                prop_assert!(dialect.fits(&markup) && dialect.fits(&plain) && !markup.trim().is_empty());
                // Where a block is marked by fences, each part closes those that it opens, and has no others.
                if dialect.wrap(&Style::Block { language: String::new() }, "x").starts_with("```") {
                    prop_assert_eq!(markup.matches("```").count() % 2, 0, "{}", markup);
                }
            }
            prop_assert_eq!(visible(&kept), visible(&document.text));
        }
    }
}
