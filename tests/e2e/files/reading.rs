use gangway_tests::bridge::Bridge;
use gangway_tests::client::content;
use gangway_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use super::{assert_refused, follow_notices, read, succeeded, utf_16};

/// Puts numbered lines together again, where a number comes twice if its line was cut.
fn reassemble(results: &[Value]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for (number, text) in
        results.iter().flat_map(|it| content(it).lines()).filter_map(|it| it.split_once('\t'))
    {
        let number: usize = number.trim().parse().unwrap();
        assert!(number >= lines.len());
        lines.resize(number, String::new());
        lines[number - 1] += text;
    }
    lines
}

#[tokio::test]
async fn text_reads_alike_however_it_was_saved() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("reader");
    let text = "port=1\n# Grüße\n";
    agent.upload("clean.txt", text).await;
    let clean = read(&agent, "~/clean.txt").await;
    assert_eq!(content(&clean), agent.shell("cat -n clean.txt").await.trim_end());
    assert_eq!((&clean["details"]["text"], &clean["details"]["total_lines"]), (&json!(text), &json!(2)));

    for (bytes, encoding, remark) in [
        (format!("\u{feff}{text}").into_bytes(), "UTF-8", "UTF-8 with a BOM"),
        (text.replace('\n', "\r\n").into_bytes(), "UTF-8", "end in CRLF"),
        (text.replace('\n', "\r").into_bytes(), "UTF-8", "end in CR."),
        (text.trim_end().into(), "UTF-8", ""),
        (utf_16(&format!("\u{feff}{text}").replace('\n', "\r\n"), u16::to_le_bytes), "UTF-16LE", "UTF-16LE"),
        (utf_16(text, u16::to_le_bytes), "UTF-16LE", "UTF-16LE"),
        (utf_16(text, u16::to_be_bytes), "UTF-16BE", "UTF-16BE"),
        (b"port=1\n# Gr\xfc\xdfe\n".to_vec(), "windows-1252", "windows-1252"),
    ] {
        agent.upload("my résumé.txt", bytes).await;
        let result = read(&agent, "my résumé.txt").await;
        assert_eq!(content(&result).split("\n[").next().unwrap(), content(&clean));
        assert_eq!(result["details"]["encoding"], encoding);
        assert_has!(content(&result), remark);
    }

    agent.shell(r"touch empty; printf 'Zoë née \377\0 done\n' > damaged").await;
    assert_has!(content(&read(&agent, "empty").await), "is empty");
    assert_has!(content(&read(&agent, "damaged").await), "Zoë née \u{fffd}␀ done\n[Bytes that are not valid");
    assert_eq!(
        read(&agent, "/proc/version").await["details"]["text"],
        agent.shell("cat /proc/version").await
    );
}

#[tokio::test]
async fn following_the_notices_yields_the_whole_file_in_every_encoding() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("reader");
    let mut lines: Vec<_> = (1..=4_000).map(|number| format!("東京の表 {number}")).collect();
    for (index, prefix) in [(0, ""), (1_000, "a"), (3_999, "ab")] {
        lines[index] = format!("{prefix}{}", "日本語の表示です。".repeat(800));
    }
    agent.upload("source", lines.join("\n")).await;
    for (conversion, encoding) in [
        ("cat source", "UTF-8"),
        (r"sed 's/$/\r/' source | iconv -t UTF-16", "UTF-16LE"),
        (r"tr '\n' '\r' < source | iconv -t UTF-16BE", "UTF-16BE"),
        ("iconv -t SHIFT_JIS source", "Shift_JIS"),
    ] {
        agent.shell(&format!("{conversion} > saved")).await;
        let results = follow_notices(&agent, "file_read", json!({"file_path": "saved"})).await;
        assert!(results.iter().all(|result| result["details"]["encoding"] == encoding), "{conversion}");
        assert!(reassemble(&results) == lines, "{conversion}");
    }

    let call = json!({"file_path": "source", "max_bytes": 512_000, "limit": 5_000});
    let whole = agent.call("file_read", call).await;
    assert!(whole["details"]["text"] == lines.join("\n"));
    assert_eq!((&whole["truncated"], &whole["details"]["next"]), (&json!(true), &Value::Null));

    let part = agent.call("file_read", json!({"file_path": "source", "offset": 7, "limit": 2})).await;
    assert_eq!(part["details"]["text"], "東京の表 7\n東京の表 8\n");
    assert_eq!(part["details"]["next"], json!({"offset": 9}));
    let past = agent.call("file_read", json!({"file_path": "source", "offset": 4_001})).await;
    assert_refused(&past, "last line, which is 4000");
}

#[tokio::test]
async fn any_part_of_a_huge_line_or_a_huge_file_can_be_read() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("reader");
    agent.upload("minified.json", format!("[{}\"needle\"]", "1,".repeat(1_500_000))).await;
    let start = read(&agent, "minified.json").await;
    assert_has!(content(&start), "     1\t[1,1,");
    assert_has!(content(&start), "inside line 1 of 1 (3.0 MB in all); continue with byte_offset=");
    let end = agent.call("file_read", json!({"file_path": "minified.json", "byte_offset": 2_999_999})).await;
    assert_eq!(content(&end), "     1\t1,\"needle\"]");

    agent.shell("seq 1 500000 > vast.log; truncate -s 5000000000 vast.log; echo 'the end' >> vast.log").await;
    let middle =
        agent.call("file_read", json!({"file_path": "vast.log", "offset": 400_000, "limit": 1})).await;
    assert_has!(content(&middle), "400000\t400000\n");
    assert_eq!(middle["details"]["size"], 5_000_000_008_u64);
    let end =
        agent.call("file_read", json!({"file_path": "vast.log", "byte_offset": 5_000_000_000_u64})).await;
    assert_eq!(succeeded(end)["details"]["text"], "the end\n");
    let past =
        agent.call("file_read", json!({"file_path": "minified.json", "byte_offset": u64::MAX / 2})).await;
    assert_refused(&past, "past the end");
}

#[tokio::test]
async fn what_is_not_a_text_file_is_described_or_refused_and_never_waited_for() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("reader");
    agent.shell("mkdir logs; mkfifo logs/events; ln -s logs/events link; ln -s circle circle").await;
    for (path, reason) in [
        ("logs/events", "named pipe"),
        ("link", "named pipe"),
        ("/dev/zero", "device"),
        ("logs", "is a directory"),
        ("circle", "symbolic links"),
    ] {
        assert_refused(&agent.call("file_read", json!({"file_path": path})).await, reason);
        for append in [false, true] {
            let call = json!({"file_path": path, "content": "x", "append": append});
            assert_refused(&agent.call("file_write", call).await, reason);
        }
    }
    assert_refused(
        &agent.call("file_list", json!({"directory_path": "logs/events"})).await,
        "not a directory",
    );
    assert_refused(
        &agent.call("file_read", json!({"file_path": "missing"})).await,
        "/root/missing: it does not exist",
    );
    agent.shell("ln -s missing dangling").await;
    assert_refused(&agent.call("file_read", json!({"file_path": "dangling"})).await, "a link to missing");

    let program = read(&agent, "/bin/ls").await;
    assert_eq!(program["details"]["kind"], "binary");
    assert_has!(content(&program), "application/x-executable");
    assert_lacks!(content(&program), "ELF");
}
