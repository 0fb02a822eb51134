//! `web_screenshot`.

use axum::Router;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gangway_tests::client::content;
use gangway_tests::{assert_has, assert_lacks};
use image::RgbImage;
use serde_json::{Value, json};

use super::{Web, page, url};

/// The picture that the model gets, which every provider must accept.
fn shown(result: &Value) -> RgbImage {
    let file = BASE64_STANDARD.decode(result["images"][0]["data"].as_str().unwrap()).unwrap();
    let picture = image::load_from_memory(&file).unwrap().into_rgb8();
    assert!(file.len() <= 1_500_000 && picture.width().max(picture.height()) <= 2_000);
    picture
}

async fn saved(web: &Web, result: &Value) -> RgbImage {
    let file = web.agent.download(result["details"]["path"].as_str().unwrap()).await;
    image::load_from_memory_with_format(&file, image::ImageFormat::Png).unwrap().into_rgb8()
}

#[tokio::test]
async fn a_screenshot_is_a_file_and_an_image_outside_the_text_limit() {
    let noise = "<body style=margin:0><canvas id=c width=1280 height=1000 style=display:block></canvas><script>\
                 const g = c.getContext('2d'), cells = g.createImageData(1280, 1000);\
                 cells.data.forEach((_, at) => cells.data[at] = at % 4 == 3 ? 255 : Math.random() * 256);\
                 g.putImageData(cells, 0, 0)</script>";
    let scripts = "<body style='margin:0;font-size:80px;line-height:100px'>안<br>녕<br>你<br>好<br>🙂";
    let web = Web::serve(Router::new().route("/noise", page(noise)).route("/scripts", page(scripts))).await;

    let result = web.ok("web_screenshot", json!({"url": url("/noise")})).await;
    assert!(content(&result).len() < 300 && result["truncated"] == false);
    assert_has!(result["details"]["path"], "/root/screenshots/");
    assert_has!(result["content"], "1280×1000 px");
    assert_eq!(saved(&web, &result).await.dimensions(), (1_280, 1_000));
    assert!(shown(&result).width() > 600);

    let arguments = json!({"url": url("/scripts"), "full_page": false, "output_path": "a/b/scripts.png"});
    let result = web.ok("web_screenshot", arguments).await;
    assert_eq!(result["details"]["path"], "/root/a/b/scripts.png");
    let picture = saved(&web, &result).await;
    assert_eq!(picture.dimensions(), (1_280, 800));
    let glyph = |line: u32| image::imageops::crop_imm(&picture, 0, line * 100, 100, 100).to_image();
    assert!(glyph(0) != glyph(1) && glyph(2) != glyph(3), "missing glyphs all look alike");
    assert!(glyph(4).pixels().any(|pixel| pixel[0] > 200 && pixel[2] < 100), "the face is yellow");

    let result = web.ok("web_screenshot", json!({"url": url("/scripts"), "output_path": "a.jpg"})).await;
    assert_has!(result["content"], "is a PNG");
    let error = web.error("web_screenshot", json!({"url": url("/scripts"), "output_path": "a"})).await;
    assert_has!(error, "is a folder");
}

#[tokio::test]
async fn a_tall_page_gives_the_model_a_readable_top() {
    let tower =
        "<body style=margin:0><div style=height:1900px></div><div style=height:38100px;background:red>";
    let pages = Router::new()
        .route("/tower", page(tower))
        .route("/tall", page("<body style=margin:0><div style=height:2500px>"));
    let web = Web::serve(pages).await;

    let result = web.ok("web_screenshot", json!({"url": url("/tower")})).await;
    let (top, file) = (shown(&result), saved(&web, &result).await);
    assert_eq!((top.dimensions(), file.dimensions()), ((1_280, 2_000), (1_280, 16_000)));
    assert_eq!(
        [top[(9, 1_890)].0, top[(9, 1_910)].0, file[(9, 15_990)].0],
        [[255; 3], [255, 0, 0], [255, 0, 0]]
    );
    assert_has!(result["content"], "The page is 1280×40000 px");
    assert_eq!(result["truncated"], true);

    for _ in 0..25 {
        let result = web.ok("web_screenshot", json!({"url": url("/tall")})).await;
        assert_eq!(shown(&result).dimensions(), (1_280, 2_000));
        assert_has!(result["content"], "only the top 2000 px");
        assert_lacks!(result["content"], "the file holds only");
    }
}
