//! Turning configuration and environment into providers. Nothing here sends a request.

use gangway_core::model::{Keys, ModelErrorKind, Models};
use reqwest::Method;
use serde_json::{Value, json};

use super::{model, set_up};
use crate::ProviderConfig;
use crate::endpoint::{Endpoint, Readiness};
use crate::vendor::Vendor;

const URL: &str = "http://127.0.0.1:1/v1";

#[test]
fn with_nothing_set_up_the_error_names_the_variables() {
    let config = json!({"providers": {"local": {"base_url": URL, "api_key_env": "LOCAL_KEY"}}});
    let providers = set_up(config, &[("XAI_API_KEY", " "), ("OPENAI_BASE_URL", URL)]).unwrap();
    assert!(providers.ready().is_empty());
    for (name, part) in [
        (
            None,
            "ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, XAI_API_KEY, OPENROUTER_API_KEY, OLLAMA_BASE_URL",
        ),
        (Some("xai/grok-4.7"), "Set XAI_API_KEY"),
        (Some("local/small"), "Set LOCAL_KEY"),
        (Some("google/gemini"), "Use one of anthropic, openai, gemini"),
    ] {
        let error = providers.resolve(name.map(model).as_ref(), Keys::Operator).unwrap_err();
        assert!(error.kind == ModelErrorKind::NotSetUp && error.message.contains(part), "{error}");
    }
}

#[test]
fn the_default_model_is_that_of_the_first_provider_that_has_one() {
    let default = |config: Value, environment: &[(&str, &str)]| {
        set_up(config, environment)
            .unwrap()
            .resolve(None, Keys::Operator)
            .map_or_else(|error| error.message, |name| name.to_string())
    };
    let hosted =
        [("XAI_API_KEY", "k"), ("XAI_BASE_URL", URL), ("OPENAI_API_KEY", "k\n"), ("OPENAI_BASE_URL", URL)];
    let local =
        json!({"providers": {"local": {"base_url": URL}}, "models": {"local/b": {}, "local/a:8b": {}}});
    assert_eq!(default(local.clone(), &hosted), "openai/gpt-6.2-sol");
    assert_eq!(default(local, &[("OLLAMA_BASE_URL", URL)]), "local/a:8b");
    assert!(default(json!({}), &[("OLLAMA_BASE_URL", URL)]).contains("Set GANGWAY_MODEL to ollama/"));
}

#[test]
fn mistakes_are_named_without_quoting_what_may_be_a_key() {
    let local = |table: Value| json!({"providers": {"local": table}});
    for (config, part) in [
        (local(json!({})), "[providers.local] needs a base_url"),
        (local(json!({"base_url": "localhost:8080"})), "base_url of [providers.local] must be"),
        (local(json!({"base_url": "http://me:secret@127.0.0.1"})), "no user or password"),
        (local(json!({"base_url": URL, "api_key_env": "sk-secret"})), "must name a variable"),
        (local(json!({"base_url": URL, "api_key_env": "SPACED"})), "SPACED holds characters"),
        (json!({"providers": {"a/b": {"base_url": URL}}}), "cannot name a provider"),
        (json!({"models": {"olama/qwen3": {}}}), "add [providers.olama]"),
    ] {
        let error = set_up(config, &[("SPACED", "Bearer secret")]).err().unwrap().to_string();
        assert!(error.contains(part) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_base_url_is_taken_as_the_vendors_own_client_takes_it() {
    set_up(json!({}), &[]).unwrap();
    for (name, variable, expected) in [
        ("anthropic", Some("http://localhost/"), "http://localhost/v1/messages"),
        ("anthropic", Some("http://localhost/proxy/v1"), "http://localhost/proxy/v1/messages"),
        ("openai", Some("http://localhost/v1/?api-version=1"), "http://localhost/v1/responses?api-version=1"),
        ("ollama", Some("http://localhost:11434"), "http://localhost:11434/v1/chat/completions"),
        ("xai", None, "http://127.0.0.1:1/v1/chat/completions"),
    ] {
        let (vendor, config) = (
            Vendor::configured(name, None),
            ProviderConfig { base_url: Some(URL.into()), ..Default::default() },
        );
        let lookup =
            |name: &str| if name.ends_with("KEY") { Some("k".into()) } else { variable.map(String::from) };
        let Ok(Readiness::Ready(endpoint)) = Endpoint::set_up(name, &vendor, &config, &lookup) else {
            panic!("{name}")
        };
        assert_eq!(
            endpoint.request(Method::POST, vendor.protocol.path()).unwrap().build().unwrap().url().as_str(),
            expected
        );
    }
}

#[test]
fn a_key_is_known_by_its_providers_name_and_by_its_variable() {
    let config = json!({"providers": {"my-server": {"base_url": URL, "api_key_env": "TOKEN"}}});
    let providers = set_up(config, &[]).unwrap();
    for name in ["MY_SERVER_API_KEY", "TOKEN", "XAI_API_KEY", "OLLAMA_API_KEY"] {
        assert!(providers.is_key_name(name), "{name}");
    }
    assert!(!providers.is_key_name("STRIPE_API_KEY"));
}

#[test]
fn a_window_is_configured_or_known_or_the_servers_default() {
    let config = json!({"models": {"ollama/large": {"context_tokens": 32_768}}});
    let providers = set_up(config, &[("OLLAMA_BASE_URL", URL)]).unwrap();
    let windows = ["ollama/large", "ollama/other", "anthropic/claude-haiku-4-5", "openai/novel"]
        .map(|name| providers.context_tokens(&model(name)));
    assert_eq!(windows, [Some(32_768), Some(4_096), Some(200_000), None]);
}
