//! Other images and runtimes.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, docker};
use rustix::process::Signal;
use serde_json::json;

use super::inspect;

#[tokio::test]
async fn an_image_without_glibc_or_bash_applies_at_the_next_reset_and_a_runtime_at_the_next_start() {
    const IMAGE: &str = "gangway-test-busybox:1";
    let root = tempfile::tempdir().unwrap();
    let importing = "mkdir bin && cp \"$(command -v busybox)\" bin && \
        for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done && \
        tar -c . | docker import - $0";
    if docker(&["images", "--quiet", IMAGE]).is_empty() {
        let imported =
            std::process::Command::new("sh").args(["-c", importing, IMAGE]).current_dir(&root).output();
        assert!(imported.unwrap().status.success(), "this needs Debian's busybox-static");
    }

    let site = Site::serve(axum::Router::new().fallback(async || "reached")).await;
    let mut bridge = Setup::default().route("site.test:80", site.address).start().await;
    let agent = bridge.agent("a");
    agent.shell("echo kept >file").await;
    agent.configure(json!({"image": IMAGE})).await;
    assert_eq!(agent.sandbox().await["pending_image"], IMAGE);
    agent.stop_sandbox().await;
    agent.shell("test -e /bin/bash").await;

    agent.reset_sandbox().await;
    let listed = agent.said("cat file; ls /lib /bin/bash; wget -qO- site.test; touch /package").await;
    for part in
        ["kept\nreached", "/lib: No such", "/bin/bash: No such", "This image has no bash", "was replaced"]
    {
        assert_has!(listed, part);
    }
    assert_has!(agent.call("file_read", json!({"file_path": "file"})).await["content"], "kept");
    assert_eq!(agent.sandbox().await.get("pending_image"), None);

    agent.stop_sandbox().await;
    bridge.stop(Signal::TERM);
    bridge.install.edit_configuration("[sandbox]", "[sandbox]\nruntime = 'absent'");
    assert_has!(String::from_utf8_lossy(&bridge.install.run(&["serve"]).await.stderr), "absent");
    bridge.install.edit_configuration("'absent'", "'io.containerd.runc.v2'");
    bridge.start_again().await;
    let agent = bridge.agent("a");
    assert_has!(agent.said("cat file").await, "kept\n[Before this call the sandbox was replaced");
    assert_eq!(inspect(&agent.container().await, ".HostConfig.Runtime"), "io.containerd.runc.v2");
}

#[tokio::test]
async fn the_shell_has_the_images_environment() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    agent.shell(r"mkdir -p /opt/x/bin; printf '#!/bin/sh\necho from the image' >/opt/x/bin/x; chmod +x /opt/x/bin/x").await;
    let container = agent.container().await;
    let changes = ["ENV PATH=/opt/x/bin:/usr/bin:/bin", "USER nobody", "CMD [\"false\"]"];
    let image = Image(docker(&["commit", "-c", changes[0], "-c", changes[1], "-c", changes[2], &container]));

    let own = bridge.agent("own");
    own.configure(json!({"image": image.0})).await;
    assert_eq!(own.shell("x; id -u; touch ~/writable; echo $HOME").await, "from the image\n0\n/root\n");
}

struct Image(String);

impl Drop for Image {
    fn drop(&mut self) {
        for container in docker(&["ps", "-aq", "--filter", &format!("ancestor={}", self.0)]).lines() {
            docker(&["rm", "-f", container]);
        }
        docker(&["rmi", &self.0]);
    }
}
