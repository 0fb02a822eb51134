//! The size of `web_snapshot`, beside Playwright's ARIA snapshot of the same page in the same Chromium.

use std::collections::HashMap;

use gangway_tests::bridge::Bridge;
use gangway_tests::client::{Agent, content};
use gangway_tests::docker;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

/// Runs on the Node.js that Playwright's package brings.
const SCRIPT: &str = r#"(async () => {
  const { chromium } = require("/opt/driver/package");
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium-headless-shell" });
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
  await page.goto("file:///root/page.html");
  const found = {
    version: require("/opt/driver/package/package.json").version,
    plain: await page.ariaSnapshot(),
    with_refs: await page.ariaSnapshot({ mode: "ai" }),
  };
  require("fs").writeFileSync("/root/playwright.json", JSON.stringify(found));
  await browser.close();
})()"#;

/// An option of a `<select>` is not among them, since it is chosen through the ref of its list.
const CONTROLS: [&str; 9] =
    ["link", "button", "textbox", "searchbox", "checkbox", "radio", "combobox", "spinbutton", "slider"];

const WORDS: &str = "the of and a to in is that for with as on by was are from river harbour bridge timber trade \
    northern century council market weather vessel coast early between during several however railway island \
    measured building history population district during although export granite lantern village";

pub async fn measure() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("snapshots");
    agent.upload("snapshot.js", SCRIPT).await;
    docker(&[
        "cp",
        &format!("{}/.", crate::peers::installed("driver").display()),
        &format!("{}:/opt/driver", agent.container().await),
    ]);

    println!(
        "\n| Page | Controls | Playwright | with refs | `web_snapshot` | in calls | Ratio | to that with refs |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let mut writer = Writer(StdRng::seed_from_u64(1));
    let mut version = Value::Null;
    for (name, body) in [("An article", writer.article()), ("A shop", writer.shop())] {
        agent.upload("page.html", writer.page(&body)).await;
        agent.shell("LD_LIBRARY_PATH=/opt/driver /opt/driver/node snapshot.js").await;
        let mut theirs: Value = serde_json::from_slice(&agent.download("playwright.json").await).unwrap();
        version = theirs["version"].take();
        let [plain, with_refs] = ["plain", "with_refs"].map(|kind| theirs[kind].as_str().unwrap());
        let parts = all_parts(&agent).await;
        let (controls, bytes) = (check_controls(plain, &parts.concat()), parts.concat().len());
        let [ratio, ratio_with_refs] = [plain, with_refs].map(|theirs| bytes as f64 / theirs.len() as f64);
        println!(
            "| {name} | {controls} | {} B | {} B | {bytes} B | {} | {ratio:.2}× | {ratio_with_refs:.2}× |",
            plain.len(),
            with_refs.len(),
            parts.len()
        );
    }
    println!("\nPlaywright {}.", version.as_str().unwrap());
}

/// Whole results, with their headings and notices.
async fn all_parts(agent: &Agent) -> Vec<String> {
    let (mut parts, mut arguments) = (Vec::new(), json!({"url": "/root/page.html"}));
    loop {
        let result = agent.call("web_snapshot", arguments).await;
        assert_eq!(result["is_error"], false, "{}", content(&result));
        parts.push(content(&result).to_owned());
        match &result["details"]["next_offset"] {
            Value::Null => return parts,
            offset => arguments = json!({"offset": offset}),
        }
    }
}

/// Checks that each of Playwright's controls has a ref of its own under the same role and name, and counts them.
fn check_controls(theirs: &str, ours: &str) -> usize {
    fn role_and_name(entry: &str) -> (&str, &str) {
        let (role, rest) = entry.split_once([' ', ':', ']']).unwrap_or((entry, ""));
        (role, rest.strip_prefix('"').and_then(|name| name.split('"').next()).unwrap_or_default())
    }
    let mut unclaimed = HashMap::<_, usize>::new();
    for (_, entry) in ours.split("[e").skip(1).filter_map(|control| control.split_once(' ')) {
        *unclaimed.entry(role_and_name(entry)).or_default() += 1;
    }
    let entries = theirs.lines().map(|line| role_and_name(line.trim_start_matches([' ', '-', '\''])));
    let controls: Vec<_> = entries.filter(|(role, _)| CONTROLS.contains(role)).collect();
    for control in &controls {
        let left = unclaimed.entry(*control).or_default();
        *left = left.checked_sub(1).unwrap_or_else(|| panic!("{control:?} has no ref"));
    }
    assert!(!controls.is_empty(), "Playwright's snapshot has another form:\n{theirs}");
    controls.len()
}

/// Makes up pages in the shapes of real ones.
struct Writer(StdRng);

impl Writer {
    fn page(&mut self, body: &str) -> String {
        let (menu, footer) = (self.links(12), self.links(30));
        format!(
            "<!doctype html><meta charset=utf-8><title>A long page</title><header><nav aria-label=Site>{menu}</nav>\
             <form role=search><input type=search aria-label=Search> <button>Go</button></form></header>\
             <main>{body}</main><footer>{footer}<label>Newsletter <input type=email></label></footer>"
        )
    }

    /// As in an encyclopedia: contents, prose with links and footnotes, tables and sources.
    fn article(&mut self) -> String {
        let section = |writer: &mut Self, number| {
            let prose = writer.repeat(4, |writer, _| format!("<p>{}</p>", writer.repeat(5, Self::sentence)));
            let row = |writer: &mut Self, row| {
                format!("<tr><td>{}<td>{}<td>{}", 1900 + row, writer.link(), writer.words(3))
            };
            let table = match number % 5 {
                0 => format!("<table><tr><th>Year<th>Place<th>Note{}</table>", writer.repeat(10, row)),
                _ => String::new(),
            };
            format!("<h2>{}</h2>{prose}{table}", writer.words(3))
        };
        let source = |writer: &mut Self, _| format!("<li>{}. {} (2019).", writer.words(6), writer.link());
        let (contents, sections, sources) =
            (self.links(25), self.repeat(25, section), self.repeat(80, source));
        format!(
            "<h1>The harbour</h1><nav aria-label=Contents>{contents}</nav>{sections}<h2>Sources</h2><ol>{sources}</ol>"
        )
    }

    /// Filters and product cards, with little text that could be shortened.
    fn shop(&mut self) -> String {
        let filter =
            |writer: &mut Self, _| format!("<li><label><input type=checkbox> {}</label>", writer.words(2));
        let card = |writer: &mut Self, number| {
            let (name, blurb, price) = (writer.words(4), writer.words(12), writer.0.random_range(5..200));
            let path = format!("/products/{}-{number}", name.replace(' ', "-"));
            format!(
                "<li><article><a href={path}><img src=none.png alt='{name}'></a><h3><a href={path}>{name}</a></h3>\
                 <p>{blurb}.</p><p><strong>€{price}.99</strong> <a href={path}#reviews>{number} reviews</a></p>\
                 <select aria-label=Size><option>Small<option>Medium<option>Large</select> \
                 <button>Add to cart</button> <button aria-label=Save aria-pressed=false>♡</button></article>"
            )
        };
        let (filters, cards, pages) = (self.repeat(40, filter), self.repeat(120, card), self.links(10));
        format!(
            "<h1>Lanterns</h1><aside><ul>{filters}</ul></aside><ul>{cards}</ul><nav aria-label=Pages>{pages}</nav>"
        )
    }

    fn sentence(&mut self, number: usize) -> String {
        let middle = if self.0.random_bool(0.5) { self.link() } else { self.words(2) };
        let note = if self.0.random_bool(0.2) {
            format!("<sup><a href=#note-{number}>[{number}]</a></sup>")
        } else {
            String::new()
        };
        format!("{} {middle} {}.{note} ", self.words(9), self.words(9))
    }

    fn links(&mut self, count: usize) -> String {
        format!("<ul>{}</ul>", self.repeat(count, |writer, _| format!("<li>{}", writer.link())))
    }

    fn link(&mut self) -> String {
        let text = self.words(2);
        format!("<a href=/wiki/{}>{text}</a>", text.replace(' ', "_"))
    }

    fn words(&mut self, count: usize) -> String {
        let words: Vec<_> = WORDS.split(' ').collect();
        (0..count).map(|_| *words.choose(&mut self.0).unwrap()).collect::<Vec<_>>().join(" ")
    }

    fn repeat(&mut self, count: usize, part: impl Fn(&mut Self, usize) -> String) -> String {
        (0..count).map(|number| part(self, number)).collect()
    }
}
