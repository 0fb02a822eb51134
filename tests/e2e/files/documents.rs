use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gangway_tests::bridge::Bridge;
use gangway_tests::client::content;
use gangway_tests::{assert_has, assert_lacks};
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use super::{assert_refused, follow_notices, read};

/// A black one.
pub fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut file = Vec::new();
    RgbImage::new(width, height).write_to(&mut Cursor::new(&mut file), format).unwrap();
    file
}

fn sizes_of_images(result: &Value) -> Vec<(u32, u32)> {
    let size = |image: &Value| {
        let file = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        image::load_from_memory(&file).unwrap().into_rgb8().dimensions()
    };
    result["images"].as_array().unwrap().iter().map(size).collect()
}

/// A PDF with these lines on each page. Readers rebuild the index that it lacks.
pub fn pdf(pages: &[Vec<String>]) -> String {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{kids}]/Count {}/MediaBox[0 0 600 800]/Resources{font}>>", pages.len()),
    ];
    for lines in pages {
        let shown: String = lines.iter().map(|line| format!("({line})' ")).collect();
        let stream = format!("BT /F 10 Tf 12 TL 20 780 Td {shown}ET");
        objects.push(format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R>>", objects.len() + 2));
        objects.push(format!("<</Length {}>>\nstream\n{stream}\nendstream", stream.len()));
    }
    let body: String =
        objects.iter().zip(1..).map(|(it, number)| format!("{number} 0 obj\n{it}\nendobj\n")).collect();
    format!("%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n")
}

#[tokio::test]
async fn an_image_comes_back_as_a_picture_whatever_its_name() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("viewer");
    agent.upload("wide.txt", picture(4_000, 100, ImageFormat::Png)).await;
    let wide = read(&agent, "wide.txt").await;
    assert_eq!(sizes_of_images(&wide), [(2_000, 50)]);
    assert_has!(content(&wide), "4000×100");
    assert_has!(content(&wide), "shown at 2000×50");

    for format in [ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP, ImageFormat::Bmp] {
        agent.upload("small", picture(30, 20, format)).await;
        let small = read(&agent, "small").await;
        assert_eq!(sizes_of_images(&small), [(30, 20)]);
        assert_eq!(small["details"]["media_type"], format.to_mime_type());
    }
    agent.shell("head -c 60 wide.txt > cut.png").await;
    assert_refused(&agent.call("file_read", json!({"file_path": "cut.png"})).await, "damaged");
}

#[tokio::test]
async fn a_pdf_is_read_page_by_page_to_its_end() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("viewer");
    let page = |page| (1..=20).map(|line| format!("Sheet {page} says {line}")).collect();
    let mut pages: Vec<Vec<String>> = (1..=130).map(page).collect();
    pages[3].clear();
    agent.upload("book.pdf", pdf(&pages)).await;
    let read_pages =
        async |pages| agent.call("file_read", json!({"file_path": "book.pdf", "pages": pages})).await;

    let some = read_pages("3-4").await;
    assert_has!(content(&some), "--- Page 3 of 130 ---\nSheet 3 says 1\n");
    assert_has!(content(&some), "--- Page 4 of 130 ---\n(no text");
    assert_lacks!(content(&some), "Sheet 5");
    assert_eq!((&some["truncated"], &some["details"]["total_pages"]), (&json!(false), &json!(130)));

    let results = follow_notices(&agent, "file_read", json!({"file_path": "book.pdf"})).await;
    let lines = results.iter().flat_map(|result| content(result).lines());
    assert!(lines.filter(|line| line.starts_with("Sheet")).eq(pages.concat()));

    assert_refused(&read_pages("131").await, "last page, which is 130");
    assert_refused(&read_pages("first").await, "`pages` takes");
    agent.upload("book.pdf", "%PDF-1.4\nand nothing more").await;
    assert_refused(&read_pages("1").await, "damaged");
    agent.shell("rm /usr/bin/pdfinfo").await;
    assert_refused(&read_pages("1").await, "poppler-utils");
}

#[tokio::test]
async fn a_notebook_shows_its_cells_and_every_figure() {
    let bridge = Bridge::start().await;
    let agent = bridge.agent("viewer");
    let plot = |width| {
        let data = json!({"image/png": BASE64_STANDARD.encode(picture(width, 1, ImageFormat::Png))});
        json!({"cell_type": "code", "source": [format!("plot({width})")], "outputs": [{"data": data}]})
    };
    let log =
        json!({"cell_type": "code", "source": "train()", "outputs": [{"text": "epoch\n".repeat(9_000)}]});
    let cells: Vec<_> = [log].into_iter().chain((1..=6).map(plot)).collect();
    agent.upload("plots.ipynb", format!("\u{feff}{}", json!({"cells": cells}))).await;

    let results = follow_notices(&agent, "file_read", json!({"file_path": "plots.ipynb"})).await;
    assert_has!(content(&results[0]), "--- Cell 1 (code) ---\nplot(1)\n");
    assert_has!(content(&results[0]), "54.0 KB in all");
    assert!(results.iter().flat_map(sizes_of_images).eq((1..=6).map(|width| (width, 1))));

    agent.upload("plots.ipynb", "{\n<<<<<<< HEAD\n").await;
    let broken = read(&agent, "plots.ipynb").await;
    assert_has!(content(&broken), "     2\t<<<<<<< HEAD\n[Shown as text");
}
