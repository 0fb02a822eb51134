use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{from_value, json};

use super::*;

fn rule(decision: &str, pattern: &str) -> Rule {
    from_value(json!({"tool": "*", "match": pattern, "decision": decision})).unwrap()
}

fn remembered(decision: Effect, patterns: &[Pattern], cause: Cause) -> Vec<Remembered> {
    let remember = |pattern: &Pattern| Remembered {
        id: RuleId::random(),
        tool: "tool".to_owned(),
        pattern: pattern.clone(),
        decision,
        cause,
        by_admin: true,
    };
    patterns.iter().map(remember).collect()
}

fn judge(preset: Preset, rules: &[Rule], remembered: &[Remembered], subject: Subject) -> Verdict {
    Permissions::new("tool", preset, rules, remembered).judge(Risk::Execute, &[subject], "/root/work")
}

fn effect(preset: Preset, rules: &[Rule], subject: Subject) -> Effect {
    match judge(preset, rules, &[], subject) {
        Verdict::Allow => Effect::Allow,
        Verdict::Ask(_) => Effect::Ask,
        Verdict::Deny(_) => Effect::Deny,
    }
}

fn script(text: &str) -> Subject {
    Subject::Script(text.to_owned())
}

fn doubt(subject: Subject) -> Doubt {
    let Verdict::Ask(doubt) = judge(Preset::Ask, &[], &[], subject) else { panic!("nobody is asked") };
    doubt
}

#[test]
fn presets_decide_by_risk() {
    for (preset, expected) in [
        ("read-only", "allow deny deny deny"),
        ("ask", "allow ask ask ask"),
        ("workspace", "allow allow ask ask"),
        ("sandbox", "allow allow allow ask"),
        ("full", "allow allow allow allow"),
    ] {
        let preset: Preset = from_value(json!(preset)).unwrap();
        let effects =
            [Risk::Read, Risk::Write, Risk::Execute, Risk::External].map(|risk| preset.effect(risk));
        assert_eq!(json!(effects), json!(expected.split(' ').collect::<Vec<_>>()));
    }
}

#[test]
fn code_in_another_language_is_not_read_as_bash() {
    let code = || Subject::Code("echo (Remove-Item x)".to_owned());
    assert_eq!(effect(Preset::Ask, &[rule("allow", "echo *")], code()), Effect::Ask);
    assert_eq!(effect(Preset::Sandbox, &[rule("deny", "rm *")], code()), Effect::Ask);
    assert_eq!(effect(Preset::Sandbox, &[rule("deny", "*Remove-Item*")], code()), Effect::Deny);
    assert_eq!(effect(Preset::Sandbox, &[], code()), Effect::Allow);
    assert_eq!(json!(doubt(code()).always), json!(["echo (Remove-Item x)"]));
}

#[test]
fn a_rule_allows_a_script_only_if_it_allows_every_command() {
    let rules = [rule("allow", "git status*"), rule("allow", "cat *"), rule("allow", "wc *")];
    for allowed in [
        "git status",
        "git   'status' --short  # and no more",
        "git status 2>&1 | wc -l >/dev/null && cat \"$HOME\"/${NAME} < in",
        "for file in *.txt; do cat \"$file\"; done",
        "if git status; then { cat a; }; else (cat $(cat b)); fi",
        "cat 'a; rm x' \"b && c\"",
        "cat <<'END'\n$(rm x)\nEND",
        "cat a \\\n  b",
    ] {
        assert_eq!(effect(Preset::Ask, &rules, script(allowed)), Effect::Allow, "{allowed}");
    }
    for asked in [
        "git status; rm x",
        "git status\nrm x",
        "git status & rm x",
        "git status $(rm x)",
        "git status \"`rm x`\"",
        "cat <(rm x)",
        "cat <<END\n`rm x`\nEND",
        "git status > ~/.bashrc",
        "git status >& out",
        "PATH=/tmp git status",
        "PATH=/tmp; git status",
        "for PATH in /tmp; do git status; done",
        "export GIT_PAGER=sh; git status",
        "cat ${x:=y}",
        "cat $((x))",
        "git() { rm x; }; git status",
        "'git status' x",
        "./git status",
        "git status 'unclosed",
        "! if git status; then rm x; fi",
        "cat <<E\nE | cat # $(rm x)",
        "",
    ] {
        assert_eq!(effect(Preset::Ask, &rules, script(asked)), Effect::Ask, "{asked}");
    }
}

#[test]
fn a_deny_wins_and_sees_through_the_usual_disguises() {
    let rules = [rule("allow", "*"), rule("deny", "rm *"), rule("deny", "git push*")];
    for (expected, scripts) in [
        (
            Effect::Deny,
            &[
                "rm",
                "ls; /bin/rm x",
                "A=1 \"r\"m x",
                "\\rm x",
                "sudo -u root timeout 5 rm x",
                "find . -exec rm {} +",
                "bash -ec 'cd /; rm x'",
                "eval 'git push'",
                "echo $(git  push)",
                "rm x; if",
                "find . -type f -name a -o -name b -o -name c -o -name d -o -name e -exec rm {} +",
                "find . -exec ls {} \\; -execdir sh -c 'rm \"$1\"' _ {} \\;",
                "ls | xargs -0 -n 1 -I{} rm {}",
                "sudo -Eu root env A=\"$a\" nice -n5 timeout --signal KILL 5 rm x",
                "bash --norc -ce -o pipefail -- 'rm x'",
                "su ann -c 'rm x'",
                "flock lock -c 'rm x'",
                "watch 'ls; rm x'",
            ][..],
        ),
        (
            Effect::Ask,
            &[
                "$tool x",
                "git $what",
                "echo cm0= | base64 -d | sh",
                "bash -c \"$x\"",
                "r\\\nm x",
                "ls (",
                "sudo $tool",
                "cat a | sh -s stable",
                "cat a | bash -o pipefail",
                "ls | xargs sh -c",
                &format!("{}rm x", "sudo ".repeat(50)),
            ],
        ),
        (
            Effect::Allow,
            &[
                "echo rm x",
                "git log $range",
                "rmdir x",
                "ls *.rs",
                "bash build.sh",
                "[ -f a ] && ls",
                "find \"$HOME\" -name rm",
                "find . -exec grep -l x {} +",
                "ls | xargs -I{} cp {} /tmp",
                "sudo ls *.txt",
                "timeout 60 python3 \"$file\"",
                "sudo git rm x",
                "command -v rm bash",
                "bash --version",
                "git commit -m \"$(cat <<'END'\nFix `rm`\nEND\n)\"",
            ],
        ),
    ] {
        for text in scripts {
            assert_eq!(effect(Preset::Full, &rules, script(text)), expected, "{text}");
        }
    }
}

#[test]
fn paths_and_urls_are_matched_by_what_they_name() {
    let path = |text: &str| Subject::Path(text.to_owned());
    let url = |text: &str| Subject::Url(text.to_owned());
    assert_eq!(effect(Preset::Full, &[rule("deny", "~/.ssh/*")], script("$tool x")), Effect::Allow);
    let rules = [
        rule("allow", "/root/work/*"),
        rule("deny", "~/.ssh/*"),
        rule("allow", "https://*.wiki.test/*"),
        rule("deny", "https://bad.test/*"),
    ];
    for (subject, expected) in [
        (path("src/a.rs"), Effect::Allow),
        (path("~/work/./a"), Effect::Allow),
        (path("../a"), Effect::Ask),
        (path("/root/work/../.ssh//key"), Effect::Deny),
        (path("~/.ssh"), Effect::Deny),
        (Subject::Tree("src".to_owned()), Effect::Allow),
        (url("file:///root/%2Essh/key"), Effect::Deny),
        (url("EN.wiki.test:443"), Effect::Allow),
        (url("https://other.test/a.wiki.test/"), Effect::Ask),
        (url("https://en.wiki.test@other.test/"), Effect::Ask),
        (url("http://user@BAD.test./x"), Effect::Deny),
    ] {
        assert_eq!(effect(Preset::Ask, &rules, subject.clone()), expected, "{subject:?}");
    }
}

#[test]
fn an_action_is_allowed_by_its_words_and_restricted_also_by_its_folder() {
    let rules = [
        rule("allow", "push *"),
        rule("deny", "push --force *"),
        rule("deny", "~/private/*"),
        rule("allow", "~/work"),
    ];
    for (words, folder, expected) in [
        ("push", ".", Effect::Allow),
        ("push origin main", "/srv", Effect::Allow),
        ("push --force", ".", Effect::Deny),
        ("push", "../private", Effect::Deny),
        ("commit", ".", Effect::Ask),
    ] {
        let action = Subject::Action { words: words.to_owned(), folders: vec![folder.to_owned()] };
        assert_eq!(effect(Preset::Ask, &rules, action), expected, "{words} in {folder}");
    }
}

#[test]
fn a_search_that_may_read_a_denied_file_is_asked_about() {
    let rules = [rule("deny", "~/.ssh/*")];
    let effects = ["~/.ssh", "~", "/", ".", "/etc"]
        .map(|path| effect(Preset::Full, &rules, Subject::Tree(path.to_owned())));
    assert_eq!(effects, [Effect::Deny, Effect::Ask, Effect::Ask, Effect::Allow, Effect::Allow]);
}

#[test]
fn read_only_yields_only_to_an_operators_rule() {
    let rules = [rule("allow", "ls *"), rule("ask", "make *"), rule("deny", "rm *")];
    let effects = ["ls", "make", "make; id", "$x", "sudo make"]
        .map(|text| effect(Preset::ReadOnly, &rules, script(text)));
    assert_eq!(effects, [Effect::Allow, Effect::Ask, Effect::Deny, Effect::Deny, Effect::Deny]);
    let always = remembered(Effect::Allow, &[Pattern::anything()], Cause::AdminRule);
    assert!(matches!(judge(Preset::ReadOnly, &[], &always, script("id")), Verdict::Deny(_)));
}

#[test]
fn always_settles_only_what_was_asked_about() {
    let rules = [rule("ask", "make install *")];
    let verdict = |cause, pattern, text| {
        let always = remembered(Effect::Allow, &[Pattern::starting_with(pattern)], cause);
        judge(Preset::Ask, &rules, &always, script(text))
    };
    assert!(matches!(
        verdict(Cause::Preset, "make ", "make install"),
        Verdict::Ask(Doubt { cause: Cause::Rule, .. })
    ));
    assert_eq!(verdict(Cause::Rule, "make ", "make install"), Verdict::Allow);
    assert_eq!(verdict(Cause::Preset, "git reset ", "git reset HEAD"), Verdict::Allow);
    assert!(matches!(verdict(Cause::Preset, "git reset ", "git reset --hard"), Verdict::Ask(_)));
}

#[test]
fn an_answer_is_remembered_no_more_widely_than_a_person_would_expect() {
    for (subject, always, never) in [
        (script("ls -l"), json!(["ls *"]), json!(["ls *"])),
        (script("git log -3 | head"), json!(["git log *", "head *"]), json!(["git log -3 | head"])),
        (script("git -C x push"), json!(["git -C x push"]), json!(["git -C x push"])),
        (script("git reset --hard"), json!(["git reset --hard"]), json!(["git reset --hard"])),
        (script("python3 a.py"), json!(["python3 a.py"]), json!(["python3 a.py"])),
        (script("python3.12 -V x"), json!(["python3.12 -V x"]), json!(["python3.12 -V x"])),
        (script("uv run pytest -x"), json!(["uv run pytest *"]), json!(["uv run pytest *"])),
        (script("uv run python a"), json!(["uv run python a"]), json!(["uv run python a"])),
        (script("rm -r *"), json!([r"rm -r \*"]), json!([r"rm -r \*"])),
        (script("cat a | python3"), json!(["cat a | python3"]), json!(["cat a | python3"])),
        (script(&format!("rm {}", "x".repeat(2_000))), json!([]), json!([])),
        (Subject::Path("a.txt".to_owned()), json!(["/root/work/*"]), json!(["/root/work/a.txt"])),
        (
            Subject::Url("https://a.test/b?c".to_owned()),
            json!(["https://a.test/*"]),
            json!(["https://a.test/*"]),
        ),
    ] {
        let doubt = doubt(subject);
        assert_eq!((json!(doubt.always), json!(doubt.never)), (always, never));
    }
    assert_eq!(doubt(script("sh -c 'rm -rf /'")).warning, Some("deletes whole folders"));
    assert_eq!(doubt(script("echo 'a; rm -rf /'")).warning, None);
}

#[test]
fn a_huge_or_deep_script_is_asked_about() {
    let rules = [rule("allow", "echo *")];
    for text in ["echo a;".repeat(20_000), format!("{}a{}", "echo $(".repeat(5_000), ")".repeat(5_000))] {
        assert_eq!(effect(Preset::Ask, &rules, script(&text)), Effect::Ask);
    }
}

/// Scripts of the commands `good` and `evil`, both well formed and not.
fn scripts() -> impl Strategy<Value = String> {
    const FRAMES: [&str; 22] = [
        "@; @",
        "@ && @",
        "@ | @",
        "@\n@",
        "(@)",
        "{ @; }",
        "! @",
        "good $(@)",
        "good \"$(@)\"",
        "good `@`",
        "good '@'",
        "good \"@\"",
        "good # @",
        "good <(@)",
        "good <<E\n@\nE",
        "good <<'E'\n@\nE\n@",
        "good <<<$(@)",
        "if @; then @; fi",
        "for x in a; do @; done",
        "case a in a) @;; esac",
        "f() { @; }",
        "good ${x:-$(@)}",
    ];
    const NOISE: [&str; 16] =
        ["'", "\"", "\\", "\n", "\\\n", "#", " ", "`", "$", "(", ")", ";", "{", "}", "\r", "E"];
    let command =
        prop::sample::select(&["good", "good a", "good", "evil", "evil a"][..]).prop_map(str::to_owned);
    let formed = command.prop_recursive(3, 12, 2, |inner| {
        (prop::sample::select(&FRAMES[..]), inner.clone(), inner)
            .prop_map(|(frame, first, second)| frame.replacen('@', &first, 1).replace('@', &second))
    });
    let noise = prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&NOISE[..])), 0..3);
    (formed, noise).prop_map(|(mut text, noise)| {
        noise.into_iter().for_each(|(at, piece)| text.insert_str(at.index(text.len() + 1), piece));
        text
    })
}

/// Runs the script in bash, with nothing on its path and no way to write a file.
fn bash_runs_evil(script: &str) -> bool {
    let prelude = "exec 3>&1 >/dev/null 2>&1; PATH=; good() { :; }; evil() { echo ran >&3; }; set -r";
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{prelude}\n{script}")]).stdin(Stdio::null());
    !bash.output().unwrap().stdout.is_empty()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::with_cases(2_000) })]

    #[test]
    fn a_command_that_bash_would_run_escapes_no_rule(text in scripts()) {
        let is_allowed = effect(Preset::Ask, &[rule("allow", "good *")], script(&text)) == Effect::Allow
            || effect(Preset::Full, &[rule("deny", "evil *")], script(&text)) == Effect::Allow;
        prop_assert!(!is_allowed || !bash_runs_evil(&text));
    }

    #[test]
    fn always_and_never_settle_the_same_call(text in scripts()) {
        let Doubt { always, never, .. } = doubt(script(&text));
        let verdict = |decision, patterns| judge(Preset::Ask, &[], &remembered(decision, patterns, Cause::Preset), script(&text));
        prop_assert_eq!(verdict(Effect::Allow, &always), Verdict::Allow);
        prop_assert!(matches!(verdict(Effect::Deny, &never), Verdict::Deny(_)));
    }

    #[test]
    fn an_exact_pattern_matches_only_its_text(text in r"[ab*\\ ]{0,6}", other in r"[ab*\\ ]{0,6}") {
        prop_assert_eq!(Pattern::exactly(&text).matches(&other), text == other);
        let longer = format!("{text}{other}");
        prop_assert!(Pattern::starting_with(&text).matches(&longer));
    }
}
