//! The `git` tool, with a real git server behind a route.

use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Conversation, content};
use gangway_tests::git_server::GitServer;
use gangway_tests::{assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::files::{assert_refused, succeeded};

const MAKE_REPOSITORY: &str = r"git init -q app; cd app; mkdir sub; seq 9 >numbers; seq 20 40 >'old name'
    printf '\0\1' >logo.bin; echo a >sub/a; git add .; git commit -qm Start";

const PATCH: &str = "--- a/numbers\n+++ b/numbers\n@@ -1,2 +1,2 @@\n-1\n+one\n 2";

/// A `cd` lasts, and so chooses the repository.
async fn shell(chat: &Conversation, command: &str) -> String {
    let result = succeeded(chat.call("terminal", json!({"command": command})).await);
    result["details"]["stdout"].as_str().unwrap().to_owned()
}

async fn git(chat: &Conversation, action: &str, mut options: Value) -> Value {
    options["action"] = json!(action);
    chat.call("git", options).await
}

async fn done(chat: &Conversation, action: &str, options: Value) -> Value {
    succeeded(git(chat, action, options).await)
}

#[tokio::test]
async fn changes_are_shown_applied_and_committed_and_worktrees_come_and_go() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let chat = agent.conversation("main");
    shell(&chat, MAKE_REPOSITORY).await;
    shell(&chat, "git mv 'old name' 'new é'; sed -i s/5/five/ numbers; touch -d 2020-01-01 logo.bin sub/a; echo x | tee ./-n '*'").await;

    let status = done(&chat, "status", json!({"repository": "~/app/sub", "message": ""})).await;
    assert_has!(
        content(&status),
        "Staged:\n  renamed old name -> new é\nNot staged:\n  modified numbers\nUntracked:\n  *\n  -n"
    );
    let renamed = json!({"path": "new é", "from": "old name", "staged": "renamed", "unstaged": null});
    assert_eq!(status["details"]["status"]["files"][0], renamed);
    let diff = done(&chat, "diff", json!({"context": 1})).await;
    assert_eq!(
        diff["details"]["numstat"],
        json!([{"path": "numbers", "from": null, "added": 1, "removed": 1}])
    );
    assert_has!(content(&diff), "@@ -4,3 +4,3 @@\n 4\n-5\n+five\n 6\n[Not shown: staged changes to 1 file.");
    let against_head = done(&chat, "diff", json!({"revision": "HEAD"})).await;
    assert_lacks!(content(&against_head), "logo.bin");
    let staged = done(&chat, "diff", json!({"staged": true, "numstat": true})).await;
    assert_has!(content(&staged), "1 file, +0 -0:\n  +0 -0 old name -> new é\n[");
    assert_has!(
        content(&done(&chat, "diff", json!({"paths": ["numbrs"]})).await),
        "There is no numbrs in /root/app"
    );

    let miscounted = json!({"patch": format!("{PATCH}\n-3\n+three\n 4\n")});
    assert_refused(&git(&chat, "apply", miscounted).await, "more lines than its `@@` line says");
    let first_lines = async || shell(&chat, "head -1 numbers; git show :numbers | head -1").await;
    for (mut options, expected) in [
        (json!({"dry_run": true}), "1\n1\n"),
        (json!({"staged": true}), "1\none\n"),
        (json!({"repository": "~/app/sub"}), "one\none\n"),
    ] {
        options["patch"] = json!(PATCH);
        assert_has!(content(&done(&chat, "apply", options).await), "+1 -1 numbers");
        assert_eq!(first_lines().await, expected);
    }
    assert_refused(&git(&chat, "apply", json!({"patch": PATCH})).await, "patch failed: numbers:1");

    let message = "--amend $(id)\n\n# Kept";
    let some = done(&chat, "commit", json!({"message": message, "paths": ["-n", "*"]})).await;
    assert_has!(content(&some), "Committed 2 files, +2 -0:\n  +1 -0 *\n  +1 -0 -n\nOn main at ");
    assert_eq!(shell(&chat, "git log -1 --format=%B").await.trim(), message);
    shell(&chat, "echo new >sub/new; rm sub/a").await;
    let all = done(&chat, "commit", json!({"message": "All", "all": true})).await;
    assert_has!(content(&all), "Committed 4 files");
    assert_eq!(all["details"]["status"]["files"], json!([]));
    assert_has!(
        content(&done(&chat, "diff", json!({"revision": "HEAD~1..HEAD", "paths": ["sub", "."]})).await),
        "+new"
    );

    let added = done(&chat, "worktree_add", json!({"branch": "fix/it"})).await;
    assert_eq!(added["details"]["worktree"], "/root/app-fix-it");
    shell(&chat, "cd ~/app-fix-it; git commit -q --allow-empty -m Unmerged; touch unsaved").await;
    assert_refused(&git(&chat, "worktree_remove", json!({"branch": "fix/it"})).await, "untracked files");
    shell(&chat, "rm unsaved").await;
    let own = json!({"worktree": ".", "delete_branch": true});
    assert_refused(
        &git(&chat, "worktree_remove", own).await,
        "Removed the worktree /root/app-fix-it.\nIts branch was kept",
    );
    shell(&chat, "cd ~/app").await;
    assert_has!(
        content(&done(&chat, "worktree_add", json!({"branch": "fix/it", "worktree": "~/b"})).await),
        "on the branch"
    );
    done(&chat, "worktree_remove", json!({"worktree": "~/b", "force": true, "delete_branch": true})).await;
    assert_eq!(shell(&chat, "git branch; ls ~").await, "* main\napp\n");

    shell(&chat, "git update-ref refs/remotes/origin/theirs HEAD~1").await;
    assert_refused(&git(&chat, "worktree_add", json!({"branch": "theirs"})).await, "there is origin/theirs");
    shell(&chat, "git worktree add -q --detach ~/c; git -C ~/c commit -q --allow-empty -m Loose").await;
    assert_refused(&git(&chat, "worktree_remove", json!({"worktree": "~/c"})).await, "is on no branch");
    shell(&chat, "git -C ~/c branch kept").await;
    done(&chat, "worktree_remove", json!({"worktree": "~/c"})).await;

    shell(&chat, "echo more >>numbers").await;
    for (action, options, reason) in [
        ("status", json!({"repository": "/tmp"}), "not a git repository"),
        ("commit", json!({"message": "None"}), "Nothing is staged, so give `all` or `paths`"),
        ("commit", json!({"all": true}), "commit needs `message`"),
        ("commit", json!({"message": "M", "dry_run": true}), "`dry_run` is not for commit"),
        ("diff", json!({"revision": "--output=/root/made"}), "`revision` takes the name of one"),
        ("diff", json!({"revision": "missing"}), "bad revision"),
        ("diff", json!({"paths": ["/etc/passwd", "/dev/null"]}), "outside repository"),
        ("worktree_add", json!({"branch": "a b"}), "`branch` takes the name of one"),
        ("worktree_add", json!({"branch": "new", "worktree": "/etc"}), "/etc exists"),
        ("worktree_remove", json!({"branch": "main"}), "no worktree but its main one"),
    ] {
        assert_refused(&git(&chat, action, options).await, reason);
    }

    let hook = async |script: &str| {
        agent.upload("/root/app/.git/hooks/pre-commit", format!("#!/bin/sh\n{script}")).await;
        shell(&chat, "chmod +x .git/hooks/pre-commit").await;
    };
    let commit = json!({"message": "Hooked", "paths": ["numbers"]});
    hook("echo lint failed; exit 1").await;
    assert_refused(&git(&chat, "commit", commit.clone()).await, "Nothing was committed.\nlint failed");
    let hurried = json!({"message": "Late", "all": true, "timeout": 4});
    hook("echo checking; timeout 700 sleep 700").await;
    assert_refused(&git(&chat, "commit", hurried).await, "raise `timeout`.\nchecking");
    let hook_runs = async || !agent.shell("pgrep -x sleep || true").await.is_empty();
    eventually("the hook is gone", async || !hook_runs().await).await;
    let cancelling = async {
        eventually("the hook runs", hook_runs).await;
        agent.client.post(&format!("{}/cancel", chat.path), json!({})).await
    };
    let (cancelled, _) =
        tokio::join!(git(&chat, "commit", json!({"message": "Cancelled", "all": true})), cancelling);
    assert_refused(&cancelled, "Cancelled");
    eventually("the hook is gone", async || !hook_runs().await).await;
    hook("sleep 700 &").await;
    done(&chat, "commit", commit).await;
}

#[tokio::test]
async fn reading_runs_nothing_that_a_repository_names_and_leaves_its_index_alone() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("a");
    let chat = agent.conversation("main");
    shell(&chat, MAKE_REPOSITORY).await;
    let configure = r#"git init -q inner; echo a >inner/a; git -C inner add .; git -C inner commit -qm Inner
        git add inner 2>/dev/null; git commit -qm Nest; printf '#!/bin/sh\necho "$@" >>/root/ran\n' >~/mark; chmod +x ~/mark
        for folder in . inner; do
            echo '* filter=a=b diff=own' >$folder/.git/info/attributes; cp ~/mark $folder/.git/hooks/post-index-change
            for key in core.fsmonitor diff.external diff.own.{textconv,command} filter.a=b.{clean,smudge}; do
                git -C $folder config $key "/root/mark $key"
            done
            git -C $folder config filter.a=b.required true
        done
        git config diff.submodule diff; sed -i s/5/6/ numbers; echo b >inner/a; touch -d 2020-01-01 sub/a"#;
    shell(&chat, configure).await;
    let index = agent.download("/root/app/.git/index").await;

    agent.configure(json!({"permissions": "read-only"})).await;
    assert_has!(content(&done(&chat, "status", json!({})).await), "modified numbers\n[Filters");
    assert_has!(content(&done(&chat, "diff", json!({})).await), "-5\n+6");
    done(&chat, "apply", json!({"patch": PATCH, "dry_run": true})).await;
    assert!(index == agent.download("/root/app/.git/index").await);
    assert_eq!(git(&chat, "apply", json!({"patch": PATCH})).await["is_error"], true);
    agent.configure(json!({"permissions": "sandbox"})).await;
    for staged in [true, false] {
        done(&chat, "apply", json!({"patch": PATCH, "staged": staged})).await;
    }
    assert_eq!(shell(&chat, "cat ~/ran 2>/dev/null || true").await, "");
    assert_has!(shell(&chat, "git diff >/dev/null 2>&1; cat ~/ran").await, "core.fsmonitor");
}

#[tokio::test]
async fn pushes_and_pulls_go_through_a_route_and_say_what_to_do_when_they_fail() {
    let server = GitServer::start().await;
    server.create("app", &[("notes", "start\n")]);
    let rules = r#"rules = [{ tool = "git", match = "push *", decision = "allow" }, { tool = "git", match = "push * release", decision = "deny" }]"#;
    let bridge = Setup::default().route("git.test:80", server.address()).agent(rules).start().await;
    let agent = bridge.agent("a");
    let chat = agent.conversation("main");
    shell(&chat, "git clone -q http://git.test/app.git; git clone -q http://git.test/app.git other; cd app")
        .await;
    let theirs = async |file: &str| {
        let script = format!(
            "(cd ~/other; git pull -q; echo theirs >>{file}; git add .; git commit -qm Theirs; git push -q)"
        );
        shell(&chat, &script).await;
    };
    let ours = async |file: &str| {
        shell(&chat, &format!("echo ours >>{file}")).await;
        done(&chat, "commit", json!({"message": "Ours", "all": true})).await
    };
    let history = || server.git("app", &["log", "--format=%s", "main"]);

    assert_has!(content(&ours("a").await), "1 ahead of and 0 behind origin/main");
    theirs("b").await;
    let rejected = git(&chat, "push", json!({})).await;
    assert_refused(&rejected, "`pull`, then push again");
    assert_eq!(rejected["details"]["problem"], "rejected");
    for script in ["true", "git fetch -q"] {
        shell(&chat, script).await;
        assert_refused(&git(&chat, "push", json!({"force": true})).await, "which `force` does not overwrite");
    }
    assert_has!(
        content(&done(&chat, "pull", json!({"rebase": true})).await),
        "changed 1 file, +1 -0:\n  +1 -0 b"
    );
    assert_has!(content(&done(&chat, "push", json!({})).await), "Pushed main to origin: ");
    assert_eq!(history(), "Ours\nTheirs\nStart\n");
    assert_has!(content(&done(&chat, "pull", json!({})).await), "origin has nothing new");

    ours("notes").await;
    theirs("notes").await;
    assert_refused(&git(&chat, "pull", json!({"rebase": true})).await, "git rebase --continue");
    assert_refused(&git(&chat, "pull", json!({})).await, "The rebase is unfinished");
    shell(&chat, "git rebase --abort").await;
    let conflict = git(&chat, "pull", json!({"remote": "origin", "branch": "main"})).await;
    assert_refused(
        &conflict,
        "then `commit` with `all`. To undo it, run `git merge --abort`.\nConflicts:\n  notes",
    );
    assert_eq!(conflict["details"]["problem"], "conflict");
    assert_has!(content(&done(&chat, "diff", json!({})).await), "<<<<<<<");
    let merge = json!({"message": "Merge", "all": true});
    assert_refused(&git(&chat, "commit", merge.clone()).await, "notes:2: leftover conflict marker");
    shell(&chat, "echo both >notes").await;
    assert_has!(content(&done(&chat, "commit", merge).await), "+1 -2 notes");
    done(&chat, "push", json!({})).await;
    shell(&chat, "git commit -q --amend -m Reworded").await;
    assert_has!(content(&done(&chat, "push", json!({"force": true})).await), "forced update");
    assert!(history().starts_with("Reworded\n"));

    shell(
        &chat,
        "git switch -qc topic; git branch release; git remote add away http://elsewhere.test/app.git",
    )
    .await;
    assert_has!(content(&done(&chat, "push", json!({})).await), "where it is new");
    assert_eq!(done(&chat, "status", json!({})).await["details"]["status"]["upstream"], "origin/topic");
    server.git("app", &["config", "receive.denyNonFastForwards", "true"]);
    shell(&chat, "git commit -q --amend -m Again").await;
    for (action, options, reason) in [
        ("push", json!({"force": true}), "The server refused"),
        ("push", json!({"remote": "origin", "branch": "release"}), "push * release"),
        ("push", json!({"branch": "+topic"}), "`branch` takes the name of one"),
        ("push", json!({"branch": ":main"}), "`branch` takes the name of one"),
        ("push", json!({"remote": "--mirror"}), "`remote` takes the name of one"),
        ("pull", json!({"remote": "ext::true"}), "the repository has away, origin"),
        ("pull", json!({"branch": "missing"}), "couldn't find remote ref"),
        ("push", json!({"remote": "away"}), "Egress to elsewhere.test:80 was refused"),
        ("pull", json!({"remote": "away"}), "Egress to elsewhere.test:80 was refused"),
    ] {
        assert_refused(&git(&chat, action, options).await, reason);
    }
    assert_lacks!(server.git("app", &["branch"]), "release");
}
