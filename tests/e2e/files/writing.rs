use gangway_tests::assert_has;
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use serde_json::{Value, json};

use super::{assert_refused, read, succeeded, utf_16};

async fn write(agent: &Agent, path: &str, text: &str) -> Value {
    agent.call("file_write", json!({"file_path": path, "content": text})).await
}

async fn append(agent: &Agent, path: &str, text: &str) -> Value {
    agent.call("file_write", json!({"file_path": path, "content": text, "append": true})).await
}

#[tokio::test]
async fn a_write_changes_the_content_and_nothing_else() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("writer");
    agent
        .shell("touch run.sh; chown 1234:99 run.sh; chmod 4755 run.sh; ln -s run.sh go; ln -s new/file loose")
        .await;
    assert_eq!(write(&agent, "go", "echo one\n").await["details"]["outcome"], "replaced");
    assert_eq!(
        agent.shell("./run.sh; readlink go; stat -c '%a %u:%g' run.sh").await,
        "one\nrun.sh\n4755 1234:99\n"
    );

    agent.shell("ln run.sh twin").await;
    succeeded(write(&agent, "twin", "echo 2\n").await);
    assert_eq!(agent.shell("./run.sh; touch -d 2001-01-01 run.sh").await, "2\n");
    assert_eq!(write(&agent, "go", "echo 2\n").await["details"]["outcome"], "unchanged");
    assert_eq!(agent.shell("date -r run.sh +%Y").await, "2001\n");

    assert_eq!(write(&agent, "loose", "").await["details"]["outcome"], "created");
    assert_eq!(agent.shell("readlink loose; stat -c '%a %s' new/file").await, "new/file\n644 0\n");

    // The engine mounts this file, so nothing can be renamed over it.
    succeeded(write(&agent, "/etc/hostname", "mine\n").await);
    assert_eq!(agent.shell("cat /etc/hostname; find /root /etc -name '.gangway-*'").await, "mine\n");

    assert_refused(&write(&agent, "run.sh/below", "x").await, "not a directory");
    assert_refused(&write(&agent, "folder/", "x").await, "ends in a slash");
}

#[tokio::test]
async fn large_content_arrives_whole_and_a_full_disk_loses_nothing() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("writer");
    let text = "'$(x)' \"語\" \\\n".repeat(200_000);
    succeeded(write(&agent, "deep/er/it's a file.txt", &text).await);
    assert!(agent.download("deep/er/it's a file.txt").await == text.as_bytes());
    assert_refused(&write(&agent, "too much", &"x".repeat(50_000_001)).await, "over 50.0 MB");

    agent.shell("cd /dev/shm; echo old > kept; fallocate -l $(($(df -B1 --output=avail . | tail -1) - 65536)) fill").await;
    assert_refused(&write(&agent, "/dev/shm/kept", &text).await, "disk is full");
    assert_refused(&append(&agent, "/dev/shm/kept", &text).await, "disk is full");
    let refused = agent.file(reqwest::Method::PUT, "/dev/shm/kept").body(text).send().await.unwrap();
    assert_eq!(refused.status(), 507);
    assert_eq!(refused.headers()["connection"], "close");
    assert_eq!(agent.shell("cd /dev/shm; cat kept; ls -A; rm fill").await, "old\nfill\nkept\n");
}

#[tokio::test]
async fn a_file_keeps_its_encoding_or_the_result_says_otherwise() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("writer");
    type Save = fn(&str) -> Vec<u8>;
    let ways: [(&str, Save); 4] = [
        ("UTF-8 with a BOM", |text| format!("\u{feff}{text}").into()),
        ("UTF-16LE with a BOM", |text| utf_16(&format!("\u{feff}{text}"), u16::to_le_bytes)),
        ("UTF-16BE", |text| utf_16(text, u16::to_be_bytes)),
        ("windows-1252", |text| text.chars().map(|latin| latin as u8).collect()),
    ];
    for (encoding, save) in ways {
        agent.upload("settings", save("port=1\r\n# Grüße\r\n")).await;
        assert_has!(content(&write(&agent, "settings", "port=2\r\n# Grüße\r\n").await), encoding);
        assert_has!(content(&append(&agent, "settings", "café\n").await), encoding);
        assert_eq!(agent.download("settings").await, save("port=2\r\n# Grüße\r\ncafé\r\n"));
    }

    assert_refused(&append(&agent, "settings", "語\n").await, "windows-1252, which has no `語`");
    let converted = succeeded(write(&agent, "settings", "語\n").await);
    assert_has!(content(&converted), "now UTF-8");
    assert_has!(content(&converted), "ended in CRLF");
    assert_eq!(agent.download("settings").await, "語\n".as_bytes());

    agent.shell(r"printf 'Zoë née \377' > damaged; cp /bin/ls program").await;
    let lossy = read(&agent, "damaged").await;
    assert_refused(
        &write(&agent, "damaged", lossy["details"]["text"].as_str().unwrap()).await,
        "not valid UTF-8",
    );
    assert_has!(content(&append(&agent, "damaged", "more").await), "continues its last line");
    assert_refused(&append(&agent, "program", "x").await, "binary");
}

#[tokio::test]
async fn a_file_is_not_replaced_unread_or_with_a_copy_that_was_cut() {
    let bridge = Setup::default().agent("read_before_overwrite = true").start().await;
    let agent = bridge.agent("careful");
    let (first, second) = (agent.conversation("first"), agent.conversation("second"));
    agent.shell("seq 1 4000 > numbers; ln -s numbers link").await;
    let replace = |text: &str| json!({"file_path": "numbers", "content": text});

    succeeded(
        first.call("file_write", json!({"file_path": "numbers", "content": "4001\n", "append": true})).await,
    );
    assert_refused(&first.call("file_write", replace("new")).await, "read_before_overwrite");
    let cut = first.call("file_read", json!({"file_path": "./link"})).await;
    assert_refused(&first.call("file_write", replace(content(&cut))).await, "was cut");
    assert_refused(&second.call("file_write", replace("new")).await, "read_before_overwrite");
    assert_eq!(agent.shell("wc -l < numbers").await, "4001\n");
    succeeded(first.call("file_write", replace("new")).await);

    for text in ["draft", "final"] {
        succeeded(second.call("file_write", json!({"file_path": "own", "content": text})).await);
    }
}
