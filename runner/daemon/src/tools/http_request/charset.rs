//! Which encoding a body is in.

use encoding_rs::Encoding;
use scraper::{Html, Selector};

use crate::encoding::{SAMPLE_BYTES, TextEncoding};
use crate::file::Content;

/// Goes by the byte order mark, the header, the document's own word and then its bytes. `None` for a body that is
/// not text, whatever it claims. This blocks.
pub fn of_body(body: &[u8], content_type: &str) -> Option<TextEncoding> {
    let by_header = labelled(content_type, "charset").map(TextEncoding::without_bom);
    match TextEncoding::detect(&Content::from(body.to_vec())).ok().flatten() {
        Some(detected) if detected.bom => Some(detected),
        Some(detected) => by_header.or_else(|| declared(body, content_type)).or(Some(detected)),
        // Without a mark or any ASCII, UTF-16 looks like noise.
        None => by_header.filter(|encoding| encoding.unit_bytes() == 2),
    }
}

/// The value of a header's parameter, such as `charset` or `filename`.
pub fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = header.split([';', '\n']).filter_map(|parameter| parameter.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches(['"', '\'']))
}

fn labelled(header: &str, name: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(parameter(header, name)?.as_bytes())
}

fn declared(body: &[u8], content_type: &str) -> Option<TextEncoding> {
    let start = String::from_utf8_lossy(&body[..body.len().min(SAMPLE_BYTES)]);
    let in_prolog = || {
        let (prolog, _) = start.strip_prefix("<?xml")?.split_once("?>")?;
        labelled(&prolog.replace(char::is_whitespace, ";"), "encoding")
    };
    let is_markup = content_type.contains("html") || start.trim_start().starts_with('<');
    let charset = in_prolog().or_else(|| is_markup.then(|| in_meta(&start))?)?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(TextEncoding::without_bom(charset.output_encoding()))
}

fn in_meta(html: &str) -> Option<&'static Encoding> {
    Html::parse_document(html).select(&Selector::parse("meta").ok()?).find_map(|meta| {
        match meta.attr("charset") {
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes()),
            None if meta.attr("http-equiv")?.eq_ignore_ascii_case("content-type") => {
                labelled(meta.attr("content")?, "charset")
            }
            None => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_wins_then_the_header_then_the_document() {
        let page: &[u8] = b"<!-- <meta charset=big5> --><META Charset='koi8-r'>";
        for (body, content_type, expected) in [
            (&[b"\xef\xbb\xbf", page].concat()[..], "text/html; charset=windows-1251", "UTF-8"),
            (page, "text/html;Charset=\"cp1251\"", "windows-1251"),
            (page, "text/html; charset=nonsense", "KOI8-R"),
            (b"<meta http-equiv=Content-Type content='text/html; charset=sjis'>", "", "Shift_JIS"),
            (b"<?xml version='1.0' encoding='ISO-8859-2'?><a/>", "application/xml", "ISO-8859-2"),
            (b"<meta charset=utf-16>", "text/html", "UTF-8"),
            (b"{\"page\": \"<meta charset=big5>\"}", "application/json", "UTF-8"),
            (b"Gr\xfc\xdfe", "text/plain", "windows-1252"),
        ] {
            assert_eq!(of_body(body, content_type).unwrap().charset.name(), expected);
        }
        assert_eq!(of_body(b"%PDF-1.4", "text/plain; charset=utf-8"), None);
    }
}
