//! A real git server on loopback: `git http-backend`, which takes fetches and pushes from anyone.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::site::Site;

/// Serves until dropped.
pub struct GitServer {
    site: Site,
    folder: TempDir,
}

impl GitServer {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let site = Site::serve(Router::new().fallback(serve).with_state(folder.path().to_owned())).await;
        Self { site, folder }
    }

    /// For a route, such as from `git.test:80`.
    pub fn address(&self) -> SocketAddr {
        self.site.address
    }

    /// Makes the repository `/{name}.git`, with one commit of these paths and texts on `main`.
    pub fn create(&self, name: &str, files: &[(&str, &str)]) {
        let work = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = work.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        run(work.path(), &["init", "--initial-branch=main"]);
        run(work.path(), &["add", "."]);
        run(
            work.path(),
            &["-c", "user.name=Fixture", "-c", "user.email=fixture@git.test", "commit", "-m", "Start"],
        );
        run(work.path(), &["clone", "--bare", ".", self.repository(name).to_str().unwrap()]);
    }

    /// Runs git in one of the server's repositories, and returns what it printed.
    pub fn git(&self, name: &str, arguments: &[&str]) -> String {
        run(&self.repository(name), arguments)
    }

    fn repository(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("{name}.git"))
    }
}

/// With none of the developer's settings.
fn git() -> Command {
    let mut command = Command::new("git");
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

fn run(folder: &Path, arguments: &[&str]) -> String {
    let output =
        git().current_dir(folder).args(arguments).output().expect("these tests need git: install it");
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Answers one request by CGI.
async fn serve(
    State(root): State<PathBuf>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut backend = tokio::process::Command::from(git());
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "anyone"),
        ("REQUEST_METHOD", method.as_str()),
        ("PATH_INFO", uri.path()),
        ("QUERY_STRING", uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut child =
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // A request that it refuses is not read to its end.
    let (_, output) = tokio::join!(async move { input.write_all(&body).await }, child.wait_with_output());
    let mut head = output.unwrap().stdout;
    let body = head.split_off(head.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&head).unwrap().lines().filter_map(|line| line.split_once(": ")) {
        response = match name {
            "Status" => response.status(value.split(' ').next().unwrap()),
            _ => response.header(name, value),
        };
    }
    response.body(Body::from(body)).unwrap()
}
