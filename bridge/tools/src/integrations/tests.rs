use std::collections::BTreeMap;
use std::fmt::Write;

use base64::prelude::{BASE64_URL_SAFE, Engine};
use gangway_core::integrations::Integrations;
use gangway_protocol::tools::Risk;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::filters::Filter;
use super::template::{Scope, Shape};
use super::{Catalog, Sources};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
const HEAD: &str = "title = 'Shop'\nsummary = 'orders'\nbase_url = 'https://shop.example'\n";

const INTRODUCTION: &str = "\
# Services and their tools

What each [integration](integrations.md) takes, and its tools as a model is told of them. Those marked ✎ change
something and have the risk `external`; the others are `read`. A `*` marks a required parameter.
This page is generated: after changing a manifest, run `GANGWAY_UPDATE_DOCS=1 tests/run the_list_of_services`.
";

fn load(manifests: &[(&str, &str)]) -> Result<(Catalog, Integrations), String> {
    #[expect(deprecated, reason = "the other provider needs a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let manifests: Vec<_> =
        manifests.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    Catalog::load(&Sources { manifests: &manifests, variables: &|_| None, bots: &[] })
        .map_err(|error| error.to_string())
}

fn fill(shape: Value, root: Value) -> Result<Value, String> {
    let (zone, files) =
        (TimeZone::get("Europe/Berlin").unwrap(), BTreeMap::from([("a".to_owned(), "1,2".into())]));
    Shape::try_from(shape)?.fill_whole(Scope { zone: &zone, files: &files, ..Scope::of(&root) })
}

#[test]
fn the_list_of_services_is_current() {
    let ((catalog, integrations), mut page) = (load(&[]).unwrap(), INTRODUCTION.to_owned());
    for (service, integration) in catalog.0.iter().zip(integrations.iter()) {
        let quoted = |names: Vec<&str>| format!("`{}`", names.join("`, `"));
        let secrets =
            quoted([service.token_name.as_str()].into_iter().chain(service.other_secrets()).collect());
        let help = service.manifest.auth.help.as_deref().unwrap();
        write!(
            page,
            "\n## {}\n\n{help}\n\nName: `{}`. Secrets: {secrets}.",
            service.manifest.title, service.name
        )
        .unwrap();
        if let Some([id, secret]) = service.client_names() {
            write!(page, " To connect accounts: `{id}`, `{secret}`.").unwrap();
        }
        page += "\n\n| Tool | What it does | Parameters |\n|---|---|---|\n";
        for tool in &integration.tools {
            let (schema, mark) = (&tool.schema, if tool.risk == Risk::Read { "" } else { " ✎" });
            let is_required =
                |name: &str| schema.parameters["required"].as_array().unwrap().contains(&name.into());
            let names = schema.parameters["properties"].as_object().unwrap().keys();
            let names: Vec<_> =
                names.map(|name| format!("`{name}`{}", if is_required(name) { "*" } else { "" })).collect();
            writeln!(page, "| `{}`{mark} | {} | {} |", schema.name, schema.description, names.join(" "))
                .unwrap();
        }
    }
    let file = format!("{DOCS}/services.md");
    if std::env::var_os("GANGWAY_UPDATE_DOCS").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    let stands = std::fs::read_to_string(file).unwrap_or_default();
    assert!(stands == page, "docs/services.md is out of date: run this again with GANGWAY_UPDATE_DOCS=1");
}

#[test]
fn descriptions_point_only_to_tools_that_exist() {
    let (_, integrations) = load(&[]).unwrap();
    let tools: Vec<_> =
        integrations.iter().flat_map(|service| &service.tools).map(|tool| &tool.schema).collect();
    assert!(tools.len() >= 110);
    for (name, text) in super::load::BUNDLED {
        let words = text.split(|next: char| !next.is_ascii_lowercase() && next != '_');
        let is_a_tools =
            |word: &&str| integrations.iter().any(|service| word.starts_with(&format!("{}_", service.name)));
        for word in words
            .filter(is_a_tools)
            .filter(|word| !Filter::names().contains(word) && !word.starts_with("whatsapp_business"))
        {
            assert!(tools.iter().any(|tool| tool.name == word), "{name} names {word}");
        }
    }
}

#[test]
fn the_manual_has_every_filter_and_an_example_that_loads() {
    let manual = std::fs::read_to_string(format!("{DOCS}/manifests.md")).unwrap();
    for filter in Filter::names() {
        assert!(
            manual.contains(&format!("`{filter}`")) || manual.contains(&format!("`{filter}:")),
            "{filter}"
        );
    }
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let (_, integrations) = load(&[("shop", example)]).unwrap();
    assert!(integrations.iter().any(|service| service.name == "shop" && service.tools.len() > 1));
}

#[test]
fn a_slip_in_a_manifest_is_named() {
    let tool = |lines: &str| format!("{HEAD}[tools.get]\nabout = 'Get.'\n{lines}");
    let slips = [
        (tool("request = 'GET /a/{id}'"), "[tools.get] `id` is not among the `parameters`"),
        (tool("request = 'GET /a'\nparameters.id = ''"), "no template uses the parameter `id`"),
        (tool("request = 'GET /a'\nrequird = []"), "line 7: unknown field `requird`"),
        (tool("request = 'FETCH /a'"), "line 6: write a request like"),
        (tool("request = 'GET /a/{id'"), "a brace without its partner"),
        (tool("request = 'GET /a/{id|upper}'"), "there is no filter `upper`"),
        (tool("request = 'GET /a/{id|join}'"), "`join` takes an argument"),
        (tool("request = 'GET /a?b=c'"), "put that part in `query`"),
        (tool("request = 'GET {url}'\nparameters.url = ''"), "must take it from the reply"),
        (tool("request = 'GET /{auth.tokn}'"), "`auth.tokn` is neither"),
        (tool("request = 'GET /{limit}'\nparameters.limit = ''"), "`limit` cannot be a parameter"),
        (
            tool("request = 'GET /{n}'\nparameters.n = { type = 'integer', default = 'a' }"),
            "do not fit its `type`",
        ),
        (tool("request = 'GET /a'\njson = {}"), "a GET has none"),
        (tool("request = 'POST /a'\nitems = '{.}'"), "needs `reads = true`"),
        (tool("request = 'GET /a'\nitems = '{.}'\npaging = { cursor = 'c' }"), "exactly one of"),
        (tool("request = 'GET /a'\nheaders.'X Api' = 'b'"), "\"X Api\" cannot be a header"),
        (format!("subject = '{{acount}}'\n{}", tool("request = 'GET /a'")), "`acount` in `subject`"),
        (tool(""), "either a `request` or"),
        (format!("like = 'gmial'\n{}", tool("request = 'GET /a'")), "names no bundled service"),
        (format!("hosts = ['https://a.example']\n{}", tool("request = 'GET /a'")), "`hosts` takes names"),
        (tool("request = 'GET /a'").replace("https://", ""), "must be a URL"),
    ];
    for (text, expected) in slips {
        let error = load(&[("shop", &text)]).err().unwrap_or_default();
        assert!(error.starts_with("shop.toml: ") && error.contains(expected), "{error:?} lacks {expected:?}");
    }
    let named =
        |name: &str, key: &str| load(&[(name, &tool("request = 'GET /a'").replace("tools.get", key))]).err();
    assert!(named("file", "tools.read").unwrap().contains("`file_read` already"));
    assert!(named("google", "tools.docs_append_text").unwrap().contains("already"));
    assert!(named("My Shop", "tools.get").unwrap().contains("name the file"));
    assert_eq!(named("github", "tools.get"), None);
}

#[test]
fn templates_keep_types_and_leave_out_what_is_absent() {
    let root = json!({"n": 0, "no": false, "text": "{n} | ??", "list": [{"a": [1, 2]}, {"a": [3]}, {}]});
    let cases = [
        (json!({"a": "{n}", "b": "{no}", "c": "{gone}", "d": 1}), json!({"a": 0, "b": false, "d": 1})),
        (json!({"a": {"b": "{gone}", "c": 1}, "d": ["{gone}"], "e": {}, "f": "x{gone}"}), json!({"e": {}})),
        (json!("{{{text}}}"), json!("{{n} | ??}")),
        (json!("{gone ?? no|then:'a' ?? '}|??'}"), json!("}|??")),
        (json!(["{list.a}", "{list.1.a.0}", "{list.b}"]), json!([[1, 2, 3], 3])),
        (json!("{.|find:'no a.0'}"), json!([false, 1, 3])),
    ];
    for (shape, expected) in cases {
        assert_eq!(fill(shape, root.clone()), Ok(expected));
    }
}

#[test]
fn filters_keep_text_text_and_times_in_the_agents_zone() {
    let cases = [
        ("entities", "<!channel> & co", "&lt;!channel&gt; &amp; co"),
        ("quoted", r"a\' or '", r"a\\\' or \'"),
        ("unmention", "@ann (@bo) a@b.example", "@\u{2060}ann (@\u{2060}bo) a@b.example"),
        ("unmention", "https://a.example/@ann /@bo", "https://a.example/@ann /@\u{2060}bo"),
        ("only:'0123456789'", "+1 (555) 01-23", "15550123"),
        ("if_time|instant", "2031-07-01T12", "2031-07-01T10:00:00Z"),
        ("instant", "2031-07-01T12:00", "2031-07-01T10:00:00Z"),
        ("instant", "2031-01-01", "2030-12-31T23:00:00Z"),
        ("instant", "2031-01-01 12:00:00.5-05:00", "2031-01-01T17:00:00Z"),
        ("day", "2031-01-01T23:00:00Z", "2031-01-01"),
        ("from_unix", "1900000000.000200", "2030-03-17T18:46:40+01:00"),
        ("from_unix", "1900000000000", "2030-03-17T18:46:40+01:00"),
        ("unbase64", "//5oAOkA", "hé"),
    ];
    for (filter, given, expected) in cases {
        assert_eq!(fill(json!(format!("{{.|{filter}}}")), json!(given)), Ok(json!(expected)), "{filter}");
    }
    assert!(fill(json!("{.|instant}"), json!("tomorrow")).unwrap_err().contains("no date or time"));
}

#[test]
fn nothing_in_a_letter_adds_a_header() {
    let compose = |letter| {
        fill(json!("{.|mail}"), letter).map(|raw| BASE64_URL_SAFE.decode(raw.as_str().unwrap()).unwrap())
    };
    let injection = "x\r\nBcc: eve@evil.example";
    let letter = json!({
        "to": ["\"Roe, Zoë\" <zoe@a.example>, bo@b.example"],
        "subject": injection,
        "text": injection,
        "in_reply_to": "<1@a.example>\r\nBcc: x",
        "attachments": [{"$file": "a", "name": format!("\"{injection}"), "type": "text/csv"}],
    });
    let mail = String::from_utf8(compose(letter).unwrap()).unwrap();
    let (head, _) = mail.split_once("\r\n\r\n").unwrap();
    assert!(!head.contains("\nBcc") && mail.matches("\nBcc").count() == 1, "{mail}");
    for part in ["<zoe@a.example>", "<bo@b.example>", "In-Reply-To: <1@a.example>", "1,2"] {
        assert!(mail.contains(part), "{mail} lacks {part}");
    }
    for address in
        ["a@b.example\r\nBcc: e@evil.example", "a@b.example e@evil.example", "<a@b.example> <e", "ann"]
    {
        assert!(compose(json!({"to": address})).unwrap_err().contains("not a mail address"), "{address}");
    }
}

#[test]
fn mail_is_read_in_its_own_encoding_and_html_as_text() {
    let part = |kind: &str, charset: &str, bytes: &[u8]| {
        let headers = json!([{"name": "Content-Type", "value": format!("{kind}; charset=\"{charset}\"")}]);
        json!({"mimeType": kind, "headers": headers, "body": {"data": BASE64_URL_SAFE.encode(bytes)}})
    };
    let text = |parts: Value| fill(json!("{.|mail_text}"), json!({"parts": [{"parts": parts}]})).unwrap();
    let html = part(
        "text/html",
        "utf-8",
        b"<style>p{}</style><p><b>Hi</b> &amp;\n <a href=//a.example>bye</a></p><tr><td>1<td>2",
    );
    assert_eq!(text(json!([part("text/plain", "ISO-8859-1", b"caf\xe9\r\n"), html])), "café\n");
    assert_eq!(text(json!([part("text/plain", "ISO-8859-1", "café".as_bytes())])), "café");
    assert_eq!(text(json!([html])), "Hi & bye (//a.example)\n1 2");
    let nested = format!("{}{}", "<blockquote>".repeat(10_000), "x<br>".repeat(10_000));
    assert_eq!(text(json!([part("text/html", "utf-8", nested.as_bytes())])), ["x"; 10_000].join("\n"));
}

#[test]
fn notions_properties_become_plain_values() {
    let properties = json!({
        "Name": {"id": "title", "type": "title", "title": [{"plain_text": "A"}, {"plain_text": "B"}]},
        "Tags": {"id": "t", "type": "multi_select", "multi_select": [{"id": "1", "name": "x"}]},
        "Due": {"id": "d", "type": "date", "date": {"start": "2031-03-09", "end": null}},
        "Sum": {"id": "s", "type": "formula", "formula": {"type": "number", "number": 3}},
        "None": {"id": "n", "type": "select", "select": null},
    });
    assert_eq!(
        fill(json!(["{.|notion_title}", "{properties|notion_values}"]), json!({"properties": properties})),
        Ok(json!(["AB", {"Name": "AB", "Tags": ["x"], "Due": "2031-03-09", "Sum": 3}]))
    );
}
