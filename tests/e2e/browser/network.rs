//! Where the browser can go, and how it says that it cannot.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use gangway_tests::assert_has;
use gangway_tests::bridge::Setup;
use gangway_tests::site::Site;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{Web, page, url};

#[tokio::test]
async fn the_sandbox_s_own_pages_open_with_no_network_or_port() {
    let web = Web::serve(Router::new().route("/", page("Routed"))).await;
    let text = async |url: &str| web.ok("web_browse", json!({"url": url})).await["details"]["text"].take();

    assert_eq!(text("data:text/html,<p>Inline").await, "Inline");

    let serve =
        "echo First > index.html; touch -d 2020-01-01 index.html; python3 -m http.server 8000 &> /dev/null &
                 until curl -s localhost:8000; do sleep 0.1; done";
    web.agent.shell(serve).await;
    for url in [
        "file:///root/index.html",
        "~/index.html",
        "index.html",
        "http://127.0.0.1:8000",
        "localhost:8000/#top",
    ] {
        assert_eq!(text(url).await, "First", "{url}");
    }
    web.agent.shell("echo Edited > index.html").await;
    assert_eq!(text("localhost:8000/#top").await, "Edited");
    for _ in 0..5 {
        assert_eq!(web.browse("/#part").await["details"]["status"], 200);
    }
    assert_eq!(text("site.test").await, "Routed");

    for (url, reason) in [
        ("localhost:8123", "nothing listens there"),
        ("/root/absent.html", "no such file"),
        ("javascript:alert(1)", "use http, https, file or data"),
    ] {
        assert_has!(web.error("web_browse", json!({"url": url})).await, reason);
    }
}

#[tokio::test]
async fn a_refusal_reads_as_one_also_after_a_redirect() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let count = move || async move { counter.fetch_add(1, Ordering::SeqCst).to_string() };
    let private = Site::serve(Router::new().fallback(count)).await;
    let private_url = format!("http://{}/", private.address);
    let pages = Router::new()
        .route("/away", get(Redirect::to("http://redirected.test/")))
        .route("/inward", get(Redirect::to(&private_url)))
        .route("/partly", page("Text<img src=http://pictures.test/a.png>"));
    let web = Web::serve(pages).await;

    for (url, host) in
        [("http://unrouted.test/".to_owned(), "unrouted.test"), (url("/away"), "redirected.test")]
    {
        let error = web.error("web_browse", json!({"url": url})).await;
        assert_has!(error, format!("Egress to {host}:80 was refused"));
        assert_has!(error, "egress_allow");
    }
    assert_has!(web.browse("/partly").await["content"], "Egress to pictures.test:80 was refused");

    for url in [private_url, url("/inward")] {
        assert_has!(web.error("web_browse", json!({"url": url})).await, "localhost is the sandbox itself");
    }
    assert_eq!(visits.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn a_self_signed_certificate_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let setup = Setup::default().route("site.test:443", listener.local_addr().unwrap());
    let web = Web::serve_with(setup, Router::new().route("/", page("Unencrypted"))).await;
    let identity = rcgen::generate_simple_self_signed(["site.test".to_owned()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let tls = ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(tls.unwrap()));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(socket).await {
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi").await;
            }
        }
    });

    // With no scheme, a bad certificate must not lead to plain HTTP either.
    for url in ["https://site.test/", "site.test"] {
        assert_has!(web.error("web_browse", json!({"url": url})).await, "certificate is not trusted");
    }
}
