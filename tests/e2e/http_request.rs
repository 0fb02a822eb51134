//! `http_request`, against sites on loopback.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{AppendHeaders, Redirect};
use axum::routing::{MethodRouter, any, get};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use gangway_tests::bridge::{Bridge, Setup};
use gangway_tests::client::{Agent, content};
use gangway_tests::site::Site;
use gangway_tests::{assert_has, assert_lacks};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

/// A site at `site.test` and `other.test`, whose `/go?to=URL` redirects, and an agent that may reach it.
struct Fixture {
    agent: Agent,
    _bridge: Bridge,
    _site: Site,
}

impl Fixture {
    async fn start(router: Router) -> Self {
        let redirect = async |query: Query<HashMap<String, String>>| Redirect::to(&query["to"]);
        let site = Site::serve(router.route("/go", any(redirect))).await;
        let setup = Setup::default().route("site.test:80", site.address).route("other.test:80", site.address);
        let bridge = setup.start().await;
        Self { agent: bridge.agent("caller"), _bridge: bridge, _site: site }
    }

    async fn get(&self, path: &str) -> Value {
        self.call(path, json!({})).await
    }

    async fn call(&self, path: &str, mut arguments: Value) -> Value {
        arguments["url"] = format!("http://site.test{path}").into();
        self.agent.call("http_request", arguments).await
    }
}

fn page(content_type: &'static str, body: impl Into<Bytes>) -> MethodRouter {
    let body = body.into();
    get(async move || ([("content-type", content_type)], body))
}

fn gzipped(body: &[u8]) -> MethodRouter {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    let body = encoder.finish().unwrap();
    get(async move || ([("content-type", "text/html"), ("content-encoding", "gzip")], body))
}

async fn echo(method: Method, headers: HeaderMap, body: String) -> String {
    format!("{method} {headers:?} <{body}>")
}

#[tokio::test]
async fn a_request_arrives_as_written_and_any_status_comes_back() {
    let teapot = async || {
        let values: [(_, &[u8]); 4] = [
            ("set-cookie", b"a=1"),
            ("set-cookie", b"b=2"),
            ("x-new", "Zoë".as_bytes()),
            ("x-old", b"Zo\xeb"),
        ];
        let headers = values.map(|(name, value)| (name, HeaderValue::from_bytes(value).unwrap()));
        (StatusCode::IM_A_TEAPOT, AppendHeaders(headers), "short and stout")
    };
    let fixture = Fixture::start(Router::new().route("/echo", any(echo)).route("/teapot", get(teapot))).await;
    for method in ["GET", "POST", "PUT", "DELETE", "PATCH"] {
        let headers = json!({"X-Token": "abc", "Content-Length": "2"});
        let result =
            fixture.call("/echo", json!({"method": method, "headers": headers, "body": "[\"語\"]"})).await;
        for part in [method, r#""x-token": "abc""#, "application/json", "Gangway/", "<[\"語\"]>"] {
            assert_has!(result["details"]["body"], part);
        }
    }

    let teapot = fixture.get("/teapot").await;
    assert_eq!((&teapot["is_error"], &teapot["details"]["status"]), (&json!(false), &json!(418)));
    for part in
        ["HTTP 418", "set-cookie: a=1\nset-cookie: b=2", "x-new: Zoë", "x-old: Zoë", "\n\nshort and stout"]
    {
        assert_has!(content(&teapot), part);
    }
    let head = fixture.call("/teapot", json!({"method": "HEAD"})).await;
    assert_eq!(
        (&head["details"]["headers"]["content-length"], &head["details"]["body"]),
        (&json!("15"), &json!(""))
    );

    let with_key = json!({"headers": {"Authorization": "Bearer private"}});
    assert_has!(content(&fixture.call("/go?to=/echo", with_key.clone()).await), "private");
    let elsewhere = fixture.call("/go?to=http://other.test/echo", with_key).await;
    assert_has!(content(&elsewhere), "Redirected to http://other.test/echo");
    assert_lacks!(content(&elsewhere), "private");
    assert_has!(content(&elsewhere), "`authorization` did not follow");

    for (arguments, reason) in [
        (json!({"url": "site.test/echo"}), "must start with http://"),
        (json!({"url": "file:///etc/hostname"}), "only http://"),
        (json!({"url": "http://site.test:port/"}), "invalid port"),
        (json!({"url": "http://site.test/", "headers": {"a b": "c"}}), "`a b`"),
        (json!({"url": "http://site.test/", "headers": {"a": "b\r\nc: d"}}), "line break"),
    ] {
        let result = fixture.agent.call("http_request", arguments).await;
        assert_eq!(result["is_error"], true);
        assert_has!(content(&result), reason);
    }
}

#[tokio::test]
async fn a_form_is_labelled_and_a_redirect_hides_neither_its_cookie_nor_a_dropped_body() {
    let login = async || ([("set-cookie", "session=7")], Redirect::to("/echo"));
    let router = Router::new()
        .route("/echo", any(echo))
        .route("/login", any(login))
        .route("/moved", any(async || (StatusCode::MOVED_PERMANENTLY, [("location", "echo")])))
        .route("/kept", any(async || Redirect::temporary("/echo")));
    let fixture = Fixture::start(router).await;
    let post = async |path, body| fixture.call(path, json!({"method": "POST", "body": body})).await;

    let kept = post("/kept", "user=ann&pin=1").await;
    for part in ["\n\nPOST ", "application/x-www-form-urlencoded", "<user=ann&pin=1>"] {
        assert_has!(content(&kept), part);
    }
    assert_lacks!(content(&post("/echo", "so x = 1").await), "urlencoded");

    let moved = post("/moved", "user=ann").await;
    for part in ["\n\nGET ", "<>", "The POST got HTTP 301"] {
        assert_has!(content(&moved), part);
    }
    let entered = post("/login", "user=ann").await;
    assert_eq!(entered["details"]["headers"]["set-cookie"], "session=7");
    assert_has!(content(&entered), "was not sent on");
}

#[tokio::test]
async fn localhost_and_unrouted_names_are_refused_also_after_a_redirect() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let count = async move || counter.fetch_add(1, Ordering::SeqCst).to_string();
    let unrouted = Site::serve(Router::new().fallback(count)).await;
    let port = unrouted.address.port();
    let fixture = Fixture::start(Router::new().route("/circle", get(async || Redirect::to("/circle")))).await;

    for (host, reasons) in [
        ("127.0.0.1", ["localhost", "`terminal`"]),
        ("localhost", ["localhost", "`terminal`"]),
        ("[::1]", ["localhost", "`terminal`"]),
        ("unrouted.test", ["Egress to unrouted.test", "egress_allow"]),
    ] {
        let url = format!("http://{host}:{port}/");
        let direct = fixture.agent.call("http_request", json!({"url": url})).await;
        for result in [direct, fixture.get(&format!("/go?to={url}")).await] {
            assert_eq!(result["is_error"], true);
            for reason in reasons {
                assert_has!(content(&result), reason);
            }
        }
    }
    assert_eq!(visits.load(Ordering::SeqCst), 0);
    assert_has!(content(&fixture.get("/circle").await), "over 10 redirects");
}

#[tokio::test]
async fn a_body_is_decoded_decompressed_or_saved_as_its_bytes_require() {
    let greeting: &[u8] = b"\xcf\xf0\xe8\xe2\xe5\xf2";
    let pdf: &[u8] = b"%PDF-1.4\nall in ASCII\n";
    let archive: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0";
    let long = json!({"rows": vec!["語"; 20_000]}).to_string();
    let router = Router::new()
        .route("/header", page("text/plain; charset=windows-1251", greeting))
        .route("/meta", page("text/html", [b"<meta charset=windows-1251>", greeting].concat()))
        .route("/mark", page("text/plain; charset=windows-1251", "\u{feff}Привет"))
        .route("/gzip", gzipped("<p>Привет".as_bytes()))
        .route("/report", page("text/plain", pdf))
        .route("/source.tar.gz", page("application/gzip", archive))
        .route("/long", page("application/json", long.clone()));
    let fixture = Fixture::start(router).await;
    for (path, encoding) in
        [("/header", "windows-1251"), ("/meta", "windows-1251"), ("/mark", "UTF-8"), ("/gzip", "UTF-8")]
    {
        let result = fixture.get(path).await;
        assert_has!(content(&result), "Привет");
        assert_eq!(result["details"]["encoding"], encoding);
    }

    for path in ["/root/downloads/report.pdf", "/root/downloads/report-2.pdf"] {
        let result = fixture.get("/report").await;
        assert_has!(content(&result), format!("(application/pdf, 22 B), and was saved as {path}"));
        assert_eq!(fixture.agent.download(path).await, pdf);
    }

    for path in ["/root/downloads/source.tar.gz", "/root/downloads/source-2.tar.gz"] {
        assert_eq!(fixture.get("/source.tar.gz").await["details"]["path"], path);
        assert_eq!(fixture.agent.download(path).await, archive);
    }

    let result = fixture.get("/long").await;
    let path = result["details"]["path"].as_str().unwrap();
    assert!(
        content(&result).len() <= 20_000 && result["truncated"] == true && result["details"]["body"] == long
    );
    assert_has!(content(&result), format!("the whole is in {path}"));
    assert_eq!(fixture.agent.shell(&format!("jq '.rows | length' {path}")).await, "20000\n");
}

#[tokio::test]
async fn limits_hold_over_the_whole_body_and_a_partial_one_is_marked() {
    let pause = || tokio::time::sleep(Duration::from_millis(200));
    let trickle = async move || {
        Body::from_stream(stream::repeat(()).then(move |()| pause()).map(|()| io::Result::Ok("drip ")))
    };
    let endless =
        async || Body::from_stream(stream::repeat(Bytes::from("flood\n".repeat(10_000))).map(io::Result::Ok));
    let broken = async move || {
        let pieces = stream::iter([Ok("the start"), Err(io::Error::other("the server fell over"))]);
        Body::from_stream(pieces.then(move |piece| futures::FutureExt::map(pause(), |()| piece)))
    };
    let slow_circle = async move || {
        tokio::time::sleep(Duration::from_millis(600)).await;
        Redirect::to("/slow")
    };
    let router = Router::new()
        .route("/trickle", get(trickle))
        .route("/endless", get(endless))
        .route("/broken", get(broken))
        .route("/bomb", gzipped(&b"a".repeat(40_000_000)))
        .route("/slow", get(slow_circle));
    let fixture = Fixture::start(router).await;

    for (path, timeout, why, start) in [
        ("/trickle", 3, "timed_out", "drip "),
        ("/endless", 60, "too_large", "flood\nflood"),
        ("/bomb", 60, "too_large", "aaaa"),
        ("/broken", 60, "broken", "the start"),
    ] {
        let result = fixture.call(path, json!({"timeout": timeout})).await;
        assert_eq!(
            (&result["details"]["incomplete"], &result["truncated"]),
            (&json!(why), &json!(true)),
            "{path}"
        );
        assert!(result["details"]["size"].as_u64().unwrap() <= 16_000_000);
        assert_has!(content(&result), start);
        assert_has!(content(&result), "only the start of the body");
    }
    assert_has!(content(&fixture.call("/slow", json!({"timeout": 1})).await), "No answer within 1 s");
}

/// Serves a site over TLS as `secure.test`, and returns the certificate of the authority that vouches for it.
pub fn add_tls(listener: TcpListener, site: &Site) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["secure.test".to_owned()]).unwrap().signed_by(&key, &authority);
    let provider = CryptoProvider::get_default().unwrap().clone();
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let configuration = builder.unwrap().with_no_client_auth().with_single_cert(
        vec![certificate.unwrap().into()],
        PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
    );
    let (acceptor, plain) = (TlsAcceptor::from(Arc::new(configuration.unwrap())), site.address);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(plain).await?)
                    .await
            });
        }
    });
    authority.pem()
}

#[tokio::test]
async fn certificates_are_checked_against_the_store_of_the_sandbox() {
    let site = Site::serve(Router::new().route("/", page("text/plain", "confidential"))).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let setup = Setup::default().route("secure.test:443", address).route("other.test:443", address);
    let bridge = setup.route("secure.test:80", site.address).start().await;
    let (agent, authority) = (bridge.agent("caller"), add_tls(listener, &site));
    let fetch = async |url| content(&agent.call("http_request", json!({"url": url})).await).to_owned();

    assert_has!(fetch("https://secure.test/").await, "update-ca-certificates");
    agent.upload("/usr/local/share/ca-certificates/test.crt", authority).await;
    agent.shell("update-ca-certificates").await;
    assert_has!(fetch("https://secure.test/").await, "confidential");
    assert_has!(fetch("https://other.test/").await, "not valid for name");

    agent.shell("rm -r /etc/ssl/certs").await;
    assert_has!(fetch("https://secure.test/").await, "invalid peer certificate");
    assert_has!(fetch("http://secure.test/").await, "confidential");
}
