use proptest::prelude::*;

use super::*;

const HUNK: &str = "@@ -1 +1 @@\n-old\n+new\n";

fn parse(patch: &str) -> Result<Patch, String> {
    patch.to_owned().try_into()
}

/// Each hunk's lines, with their signs.
fn bodies(patch: &str) -> Vec<String> {
    let sign = |line: &Line| [" ", "-", "+"][line.sign as usize];
    let body = |hunk: &Hunk| hunk.lines.iter().flat_map(|line| [sign(line), &line.text]).collect();
    parse(patch).unwrap().sections.iter().flat_map(|section| &section.hunks).map(body).collect()
}

#[test]
fn headers_say_what_becomes_of_which_file() {
    let change = |path: &str| Operation::Change(path.into());
    let rename = || Operation::Rename { from: "x".into(), to: "y z".into() };
    for (header, expected) in [
        ("--- a/src/x\n+++ b/src/x", change("src/x")),
        ("--- a/x\n+++ a/x", change("a/x")),
        ("--- /etc/x\n+++ /etc/x", change("/etc/x")),
        ("--- x.orig\t2020-01-01 10:00:00\n+++ x\t2020-01-02 10:00:00", change("x")),
        ("diff -ru old/x new/x\n--- old/x\t2020-01-01\n+++ new/x\t2020-01-02", change("x")),
        ("diff --git i/x y w/x y\nindex 1..2 100644\n--- i/x y\t\n+++ w/x y\t", change("x y")),
        ("diff --git a/x b/x", change("x")),
        ("--- \"a/caf\\303\\251\\t\\\"\"\n+++ \"b/caf\\303\\251\\t\\\"\"", change("café\t\"")),
        ("--- /dev/null\n+++ b/x", Operation::Create("x".into())),
        ("diff --git b/x b/x\nnew file mode 100644\n--- /dev/null\n+++ b/x", Operation::Create("b/x".into())),
        ("diff --git a/x b/x\n--- a/x\n+++ /dev/null", Operation::Delete("x".into())),
        ("--- a/x\t2026-01-02 03:04:05\n+++ b/x\t1970-01-01 00:00:00", Operation::Delete("x".into())),
        ("--- a/x\n+++ b/y z", rename()),
        (
            "diff --git a/x b/y z\nsimilarity index 90%\nrename from x\nrename to y z\n--- a/x\n+++ b/y z",
            rename(),
        ),
        (
            "diff --git a/x b/y\ncopy from x\ncopy to y\n--- a/x\n+++ b/y",
            Operation::Copy { from: "x".into(), to: "y".into() },
        ),
    ] {
        let sections = parse(&format!("{header}\n{HUNK}")).unwrap().sections;
        assert_eq!((sections.len(), &sections[0].operation), (1, &expected), "{header}");
    }
    let bare_rename = format!("diff --git a/x b/y\nrename from x\nrename to y\n--- a/z\n+++ b/z\n{HUNK}");
    assert_eq!(parse(&bare_rename).unwrap().paths(), ["x", "y", "z"].into());
}

#[test]
fn a_hunk_ends_where_its_writer_meant() {
    for (hunks, expected) in [
        ("@@ -7 +7 @@\n a\n\n-b\n+c\n\n\n", &[" a\n \n-b\n+c\n"][..]),
        ("@@\n-a\n@@ def f():\n+b", &["-a\n", "+b\n"]),
        ("@@ -1,2 +1,2 @@\n-a\n+b\n--- a/y\n+++ b/y\n@@ @@\n-c\n", &["-a\n+b\n", "-c\n"]),
        ("@@ -1 +1 @@\n--- one\n+++ two\n@@ -5 +5,0 @@\n-c\n", &["--- one\n+++ two\n", "-c\n"]),
        ("@@ -1 +1 @@\n-a\r\n+b\r\n-- \n2.39.5\n\nFrom 1\n- why\n", &["-a\r\n+b\r\n"]),
        ("@@ -1 +1 @@\n-a\n+b\n\nThat is all.\n", &["-a\n+b\n"]),
        ("@@ -1 +1 @@\n-a\n+b\n   \n", &["-a\n+b\n"]),
        ("@@\n ```\n-a\n```\n- a remark\n", &[" ```\n-a\n"]),
    ] {
        let patch = format!("Here:\n- a list\n```diff\n--- a/x\n+++ b/x\n{hunks}");
        assert_eq!(bodies(&patch), expected, "{hunks}");
        assert_eq!(bodies(&format!("\u{feff}{}", patch.replace('\n', "\r\n"))), expected, "{hunks}");
    }
}

#[test]
fn a_patch_may_have_been_saved_with_cr_alone() {
    assert_eq!(bodies("--- x\r+++ x\r@@\r-a\r+b\r"), ["-a\n+b\n"]);
}

#[test]
fn what_cannot_be_understood_is_refused_with_its_line() {
    for (patch, expected) in [
        ("", "names no file"),
        (HUNK, "line 1 of the patch, `@@ -1 +1 @@`, is a hunk of no file"),
        ("--- a/x\n+++ b/x\n", "no hunk for x"),
        ("--- a/x\n+++ b/x\n-a\n+b\n", "line 3 of the patch, `-a`, is a change outside any hunk"),
        ("--- a/x\n+++ b/x\n@@\n+a\nb\n+c\n", "line 5 of the patch, `b`, is in a hunk"),
        ("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\nc\n+d\n", "line 7"),
        ("--- a/x\n+++ b/x\n@@\n+a\n```\n+c\n```\n", "line 6"),
        ("--- a/x\n+++ b/x\n@@\n", "no lines"),
        ("--- x\n+++ y\n@@\n-a\n", "to rename"),
        ("--- \"a/x\n+++ b/x\n", "quoting"),
        ("*** Begin Patch\n*** Update File: x\n@@\n-a\n", "not part of a unified diff"),
        ("diff --git a/x b/x\nindex 1..2\nBinary files a/x and b/x differ\n", "binary"),
        ("diff --git a/x b/x\nnew file mode 120000\n", "symbolic link"),
    ] {
        let problem = parse(patch).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_patch_is_refused_at_the_first_file_too_many() {
    let most = format!("--- a/x\n+++ b/x\n{HUNK}").repeat(MAX_FILES);
    assert_eq!(parse(&most).unwrap().sections.len(), MAX_FILES);
    // The broken hunk is never reached.
    let problem = parse(&format!("{most}--- a/y\n+++ b/y\n@@\n")).unwrap_err();
    assert!(problem.contains("over 500 files"), "{problem}");
}

proptest! {
    #[test]
    fn any_jumble_is_refused_or_names_its_files(
        patch in "((diff --git |--- |\\+\\+\\+ |@@ -|rename to |[-+ \\\\])(a/|b/|/dev/null|[ \"\\\\0-3語,+\r]){0,6}\n){0,12}"
    ) {
        prop_assert!(parse(&patch).map_or(true, |patch| !patch.paths().is_empty() && !patch.paths().contains("")));
    }
}
