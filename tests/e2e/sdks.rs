//! The examples of a caller's own loop, with the vendors' official SDKs.

use gangway_tests::bridge::Bridge;
use gangway_tests::provider::{CUSTOMER_KEY, Provider, Step};
use gangway_tests::{assert_has, python};
use serde_json::json;

/// One pixel.
pub const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[tokio::test]
async fn the_documented_loops_work_with_the_official_sdks() {
    let (bridge, provider) = tokio::join!(Bridge::start(), Provider::start());
    bridge.agent("ann").shell(&format!("base64 -d >dot.png <<<{PNG}")).await;
    let [start, anthropic, responses, chat] = python::examples("docs/own-loop.md").try_into().unwrap();
    for (example, sdk, vendor) in
        [(anthropic, "ANTHROPIC", "anthropic"), (responses, "OPENAI", "openai"), (chat, "OPENAI", "local")]
    {
        provider.script([
            Step::calls([
                ("terminal", json!({"command": "df -h /root"})),
                ("file_read", json!({"file_path": "dot.png"})),
            ])
            .saying("I will look."),
            Step::shell("echo $((6 * 7)); false"),
            Step::text("Plenty."),
        ]);
        let (url, key) = (format!("{sdk}_BASE_URL"), format!("{sdk}_API_KEY"));
        let environment = [(&*url, &*provider.base_url(vendor)), (&*key, CUSTOMER_KEY)];
        assert_eq!(python::run(&bridge, &format!("{start}\n{example}"), &environment).await, "Plenty.\n");

        let last = provider.last();
        assert_eq!((last.results.len(), last.images, last.reasoning_replayed), (3, 1, 2), "{vendor}");
        assert_has!(last.results[0].content, "Mounted on");
        assert_has!(last.results[2].content, "42");
    }
}
