use reqwest::StatusCode;
use serde_json::{Map, Value, json};

use super::*;
use crate::service::Reply;

fn parse(engine: Engine, status: u16, body: &str) -> Result<Vec<Hit>, Trouble> {
    engine.parse(&Reply { status: StatusCode::from_u16(status).unwrap(), body: body.to_owned() })
}

fn set_up(config: Value, variables: Variables) -> Result<Search, ConfigError> {
    #[expect(deprecated, reason = "the other provider needs a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Search::new(&serde_json::from_value(config).unwrap(), variables).map(Option::unwrap)
}

/// The recording is YAML, whose list of results has one field on each line that is not indented further.
fn recorded_results(cassette: &str) -> Value {
    let (_, list) = cassette.split_once("      results:\n").unwrap();
    let unfolded = list.replace("\n          ", " ");
    let result = |fields: &str| -> Map<String, Value> {
        let fields = fields.lines().filter_map(|line| line.trim().split_once(": "));
        fields.map(|(name, value)| (name.to_owned(), value.trim_matches('\'').into())).collect()
    };
    json!({"results": unfolded.split("      - ").skip(1).map(result).collect::<Vec<_>>()})
}

#[test]
fn saved_replies_parse_without_their_adverts() {
    let Some(folder) = std::env::var_os("GANGWAY_REFERENCE_DIR") else {
        return eprintln!("Skipped the saved search replies: GANGWAY_REFERENCE_DIR is not set.");
    };
    let saved = |name| {
        std::fs::read_to_string(std::path::Path::new(&folder).join("services/search").join(name)).unwrap()
    };
    let tavily = recorded_results(&saved("tavily-search.cassette.yaml")).to_string();
    for (engine, body, count, first) in [
        (Engine::DuckDuckGo, saved("duckduckgo-direct-links.html"), 10, "https://rust-lang.org/"),
        (
            Engine::DuckDuckGo,
            saved("duckduckgo-redirects-and-ad.html"),
            10,
            "https://www.rtings.com/keyboard/",
        ),
        (Engine::Brave, saved("brave-web.json"), 1, "https://en.wikipedia.org/"),
        (Engine::Tavily, tavily, 5, "https://medium.com/"),
    ] {
        let hits = parse(engine, 200, &body).unwrap();
        assert!(hits.len() == count && hits[0].url.starts_with(first), "{hits:?}");
        for Hit { title, url, snippet } in hits {
            assert!(!title.is_empty() && !snippet.is_empty() && !url.contains("duckduckgo"), "{url}");
            assert!(!snippet.contains("<strong>") && !snippet.contains("&#"), "{snippet}");
        }
    }
    for status in [200, 202] {
        let outcome = parse(Engine::DuckDuckGo, status, &saved("duckduckgo-challenge.html"));
        assert!(matches!(outcome, Err(Trouble::Blocked)));
    }
}

#[test]
fn only_an_engines_own_word_means_no_results() {
    for (engine, status, none) in [
        (Engine::DuckDuckGo, 200, "<div class='no-results'>No results.</div>"),
        (Engine::Searxng, 200, r#"{"results": [], "unresponsive_engines": []}"#),
        (Engine::Brave, 200, r#"{"type": "search"}"#),
        (Engine::Tavily, 200, r#"{"results": []}"#),
        (Engine::Jina, 422, r#"{"status": 42206}"#),
    ] {
        assert_eq!(parse(engine, status, none).unwrap(), []);
        for body in ["", "{}", "<h1>Sign in to the Wi-Fi</h1>", r#"{"results": [{}], "data": [{}]}"#] {
            assert!(parse(engine, 200, body).is_err(), "{engine:?} {body}");
        }
        for status in [302, 401, 403, 429, 500] {
            assert!(parse(engine, status, none).is_err(), "{engine:?} {status}");
        }
    }
    assert!(
        parse(Engine::Searxng, 200, r#"{"results": [], "unresponsive_engines": [["a", "timeout"]]}"#)
            .is_err()
    );
    assert!(parse(Engine::Jina, 422, r#"{"status": 42203}"#).is_err());
}

#[test]
fn a_query_stays_text() {
    let search =
        set_up(json!({"backend": "searxng", "base_url": "http://searx.test/x/"}), &|_| None).unwrap();
    let query = Query {
        text: "!!g :fr a&format=csv#b".to_owned(),
        allowed_domains: vec!["a.test".to_owned(), "b.test".to_owned()],
        blocked_domains: vec!["c.a.test".to_owned()],
    };
    let request = search.engine.request(&search.service, &query).build().unwrap();
    let pairs: Vec<_> = request.url().query_pairs().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(
        pairs,
        ["q='!!g' ':fr' a&format=csv#b site:a.test OR site:b.test -site:c.a.test", "format=json"]
    );
    assert_eq!(request.url().path(), "/x/search");
}

#[test]
fn what_is_missing_is_named_at_the_start() {
    for (config, remedy) in [
        (json!({"backend": "brave"}), "set BRAVE_API_KEY"),
        (json!({"backend": "searxng"}), "SEARXNG_BASE_URL"),
        (json!({"base_url": "localhost:8080"}), "needs a URL"),
    ] {
        assert!(set_up(config, &|_| None).err().unwrap().to_string().contains(remedy));
    }
}
