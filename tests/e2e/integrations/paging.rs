//! Lists, in each style in which services page them.

use gangway_tests::assert_has;
use gangway_tests::services::{Answer, Seen};
use serde_json::{Value, json};

use super::Rig;

const ITEMS: u64 = 23;

struct Style {
    tool: &'static str,
    arguments: Value,
    /// The names of the parameters for the size and the cursor.
    names: [&'static str; 2],
    /// Makes a page of its items, and of the cursor of the next one.
    page: fn(Vec<Value>, Option<String>) -> Answer,
}

fn styles() -> [Style; 7] {
    let style = |tool, arguments, names, page| Style { tool, arguments, names, page };
    [
        style("google_tasks_list_lists", json!({}), ["maxResults", "pageToken"], |items, next| {
            Answer::ok(json!({"items": items, "nextPageToken": next}))
        }),
        style("slack_list_channels", json!({}), ["limit", "cursor"], |items, next| {
            Answer::ok(
                json!({"ok": true, "channels": items, "response_metadata": {"next_cursor": next.unwrap_or_default()}}),
            )
        }),
        style("notion_search", json!({}), ["page_size", "start_cursor"], |items, next| {
            Answer::ok(json!({"results": items, "next_cursor": next}))
        }),
        style("x_search", json!({"query": "a"}), ["max_results", "next_token"], |items, next| {
            Answer::ok(
                json!({"data": Some(items).filter(|items| !items.is_empty()), "meta": {"next_token": next}}),
            )
        }),
        style("whatsapp_list_templates", json!({}), ["limit", "after"], |items, next| {
            Answer::ok(
                json!({"data": items, "paging": {"next": next, "cursors": {"after": next.unwrap_or("end".into())}}}),
            )
        }),
        style(
            "github_list_branches",
            json!({"owner": "a", "repo": "b"}),
            ["per_page", "page"],
            |items, next| {
                let link = next.map(|next| format!("<https://elsewhere.test/?page={next}>; rel=\"next\", "));
                Answer::ok(items.into())
                    .header("link", link.unwrap_or_default() + "<https://a.test/?page=1>; rel=\"first\"")
            },
        ),
        style("discord_list_guilds", json!({}), ["limit", "after"], |items, _| Answer::ok(items.into())),
    ]
}

/// The items after the one that the cursor names.
fn serve(seen: &Seen, [size, cursor]: [&str; 2]) -> (Vec<Value>, Option<String>) {
    let [size, after] = [size, cursor].map(|name| seen.field(name).map_or(0, |text| text.parse().unwrap()));
    let items =
        (after + 1..=ITEMS.min(after + size)).map(|id| json!({"id": id.to_string(), "name": id.to_string()}));
    (items.collect(), (after + size < ITEMS).then(|| (after + size).to_string()))
}

/// The items of each call, until there is no `page` to go on from.
async fn walk(rig: &Rig, tool: &str, mut arguments: Value) -> Vec<Vec<Value>> {
    let mut pages = Vec::new();
    loop {
        let result = rig.agent.call(tool, arguments.clone()).await;
        assert_eq!((&result["is_error"], &result["truncated"]), (&json!(false), &json!(false)), "{result}");
        let list = &result["details"]["structured"];
        pages.push(list["items"].as_array().unwrap().clone());
        let Some(page) = list["page"].as_str() else { return pages };
        assert_has!(result["content"], format!("page={page:?}"));
        arguments["page"] = page.into();
    }
}

#[tokio::test]
async fn each_style_gives_every_item_once_and_passes_over_empty_pages() {
    let rig = Rig::start().await;
    for Style { tool, mut arguments, names, page } in styles() {
        rig.fake.usually(move |seen| {
            let (items, next) = serve(seen, names);
            page(items, next)
        });
        // X gives at least ten, so a call ends within its pages.
        arguments["limit"] = 7.into();
        let pages = walk(&rig, tool, arguments.clone()).await;
        assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [7, 7, 7, 2], "{tool}");
        let numbers = pages.concat().into_iter().map(|item| item.get("id").unwrap_or(&item["name"]).clone());
        assert!(numbers.eq((1..=ITEMS).map(|id| json!(id.to_string()))), "{tool}: {pages:?}");

        rig.fake.script([page(Vec::new(), None)]);
        assert_eq!(rig.says(tool, arguments.clone()).await, "There are none.");
        // Where the last item is the cursor, an empty page is the end.
        if !tool.starts_with("discord") {
            rig.fake.script([page(Vec::new(), Some("20".into())), page(Vec::new(), Some("21".into()))]);
            assert_eq!(Vec::from_iter(walk(&rig, tool, arguments).await.iter().map(Vec::len)), [2], "{tool}");
        }
    }
}

#[tokio::test]
async fn a_list_fits_its_result_and_ends_whatever_the_service_does() {
    let rig = Rig::start().await;
    rig.agent.configure(json!({"max_result_bytes": 1_000})).await;
    let rows: Vec<_> = (0..30).map(|row| json!([row, "a".repeat(100)])).collect();
    let sheet = json!({"values": rows});
    rig.fake.usually(move |_| Answer::ok(sheet.clone()));
    let pages = walk(&rig, "google_sheets_read_range", json!({"spreadsheet_id": "s", "range": "A:B"})).await;
    assert!(pages.len() > 3 && pages.concat() == rows, "{pages:?}");

    rig.fake.usually(|seen| {
        Answer::ok(json!({"nextPageToken": seen.field("pageToken").unwrap_or_default() + "a"}))
    });
    rig.fake.take();
    assert_has!(rig.says("google_tasks_list_lists", json!({})).await, "There may be more");
    assert_eq!(rig.fake.take().len(), 10);
    assert_has!(rig.fails("google_tasks_list_lists", json!({"page": 2})).await, "`page` is no page number");

    rig.fake.script([Answer::ok(
        json!([{"number": 2, "pull_request": {}}, {"number": 1, "user": {"login": "bo"}}]),
    )]);
    assert_eq!(
        rig.says("github_list_issues", json!({"owner": "a", "repo": "b"})).await,
        r#"{"number":1,"user":"bo"}"#
    );
    rig.fake.script([Answer::ok(json!({"messages": [{"id": "gone"}]})), Answer::status(404, json!({}))]);
    assert_eq!(rig.says("gmail_search_messages", json!({})).await, "There are none.");
    rig.fake.script([Answer::bytes("<html>Sign in to the network</html>")]);
    assert_has!(rig.fails("github_list_repositories", json!({})).await, "GITHUB_BASE_URL");
}
