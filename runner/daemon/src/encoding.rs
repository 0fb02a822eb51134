//! Telling how a text is encoded, and going to and from that encoding without loss.

use std::borrow::Cow;
use std::collections::HashSet;
use std::{fmt, io};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use gangway_protocol::tools::file_read::LineEnding;

use crate::file::Content;

/// Enough of a file to judge it by.
pub const SAMPLE_BYTES: usize = 16 * 1024;

pub const MAX_CHARACTER_BYTES: usize = 4;

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

pub const PDF_START: &[u8] = b"%PDF-";

/// It begins like the mark of UTF-16LE.
const UTF_32_MARK: &[u8] = b"\xff\xfe\0\0";

/// ASCII says nothing of an encoding, so the search for another byte goes on this far.
const MAX_SEARCHED_BYTES: u64 = 64_000_000;

/// Valid UTF-8 is seldom chance, so one byte in five may be a control, as in a list with NULs between its items.
const MIN_UTF_8_BYTES_PER_CONTROL: usize = 5;

/// In compressed data about one byte in ten is a control.
const MIN_LEGACY_BYTES_PER_CONTROL: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextEncoding {
    pub charset: &'static Encoding,
    /// Whether the text starts with a byte order mark.
    pub bom: bool,
}

impl TextEncoding {
    pub const PLAIN: Self = Self::without_bom(UTF_8);

    pub const fn without_bom(charset: &'static Encoding) -> Self {
        Self { charset, bom: false }
    }

    /// `None` for what is not text. The answer is the same whichever part is to be read. This blocks.
    pub fn detect(content: &Content) -> io::Result<Option<Self>> {
        let start = content.read(0, SAMPLE_BYTES)?;
        if let Some((charset, _)) = Encoding::for_bom(&start) {
            return Ok((!start.starts_with(UTF_32_MARK)).then_some(Self { charset, bom: true }));
        }
        if start.starts_with(PDF_START) || (start.contains(&0) && binary_type(&start).is_some()) {
            return Ok(None);
        }
        let controls = start.iter().filter(|byte| is_odd_control(char::from(**byte))).count();
        let (is_utf_8, bytes_per_control) = (is_mostly_utf_8(&start), start.len().checked_div(controls));
        let is_text = |least| bytes_per_control.is_none_or(|bytes| bytes >= least);
        let charset = if is_utf_8 && is_text(MIN_UTF_8_BYTES_PER_CONTROL) {
            Some(if start.is_ascii() { charset_after_ascii(content)? } else { UTF_8 })
        } else if let Some(utf_16) = unmarked_utf_16(&start) {
            Some(utf_16)
        } else if is_text(MIN_LEGACY_BYTES_PER_CONTROL) {
            Some(charset_after_ascii(content)?)
        } else {
            None
        };
        Ok(charset.map(Self::without_bom))
    }

    /// The bytes that come before the text.
    pub fn mark(self) -> Cow<'static, [u8]> {
        self.encode(if self.bom { BYTE_ORDER_MARK } else { "" }).unwrap_or_default()
    }

    /// How many bytes an ASCII character takes.
    pub fn unit_bytes(self) -> usize {
        if self.charset == UTF_16LE || self.charset == UTF_16BE { 2 } else { 1 }
    }

    /// A whole file's text, and whether any bytes were not valid and had to be replaced.
    pub fn decode(self, file: &[u8]) -> (Cow<'_, str>, bool) {
        self.charset.decode_without_bom_handling(file.strip_prefix(&*self.mark()).unwrap_or(file))
    }

    /// The character that `bytes` start with and its length in them, or `None` if they are not valid.
    pub fn first_character(self, bytes: &[u8]) -> Option<(Cow<'_, str>, usize)> {
        (1..=MAX_CHARACTER_BYTES).find_map(|length| {
            let character =
                self.charset.decode_without_bom_handling_and_without_replacement(bytes.get(..length)?)?;
            Some((character, length))
        })
    }

    /// The bytes of `text` without a mark, or the first character that this encoding lacks.
    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>, char> {
        if self.charset == UTF_8 {
            return Ok(text.as_bytes().into());
        }
        if self.unit_bytes() == 2 {
            let order = if self.charset == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(order).collect());
        }
        // Encoders put a look-alike or an escape for what they lack, which only the way back shows.
        let bytes = self.charset.encode(text).0;
        let back = self.charset.decode_without_bom_handling(&bytes).0;
        let lacking = text.chars().zip(back.chars()).find(|(meant, got)| meant != got);
        lacking.map_or(Ok(bytes), |(meant, _)| Err(meant))
    }

    /// [`Self::encode`] for text that is to join what a file has, so that the encoding has to stay.
    pub fn encode_for_file(self, text: &str) -> io::Result<Cow<'_, [u8]>> {
        self.encode(text).map_err(|lacking| {
            io::Error::other(format!(
                "it is in {self}, which has no `{lacking}` (U+{:04X}). Convert it to UTF-8 first, with `iconv` in \
                 `terminal`",
                u32::from(lacking)
            ))
        })
    }

    /// The most common ending in the file's first lines. This blocks.
    pub fn line_ending(self, content: &Content) -> io::Result<Option<LineEnding>> {
        let start = content.read(0, SAMPLE_BYTES)?;
        let (text, _) = self.decode(&start);
        // Where the sample stops, half of a CRLF would pass for a CR.
        let text = text.strip_suffix('\r').filter(|_| start.len() == SAMPLE_BYTES).unwrap_or(&text);
        let [cr, crlf, lf] = ["\r", "\r\n", "\n"].map(|ending| text.matches(ending).count());
        let counts = [(LineEnding::Cr, cr - crlf), (LineEnding::Crlf, crlf), (LineEnding::Lf, lf - crlf)];
        let found = counts.into_iter().filter(|(_, count)| *count > 0);
        Ok(found.max_by_key(|(_, count)| *count).map(|(ending, _)| ending))
    }
}

impl fmt::Display for TextEncoding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.charset.name(), if self.bom { " with a BOM" } else { "" })
    }
}

/// The binary format that these first bytes claim. Text can start like one by chance.
pub fn binary_type(start: &[u8]) -> Option<infer::Type> {
    infer::get(start).filter(|found| found.matcher_type() != infer::MatcherType::Text)
}

pub fn line_ending_name(ending: LineEnding) -> &'static str {
    match ending {
        LineEnding::Lf => "LF",
        LineEnding::Crlf => "CRLF",
        LineEnding::Cr => "CR",
    }
}

/// A control character that neither documents nor a terminal's logs use.
fn is_odd_control(character: char) -> bool {
    matches!(character, '\0'..='\x06' | '\x0e'..='\x19' | '\x1c'..='\x1f')
}

/// A few stray bytes do not make a file of good UTF-8 a legacy one.
fn is_mostly_utf_8(sample: &[u8]) -> bool {
    let (mut good, mut bad, mut seen) = (0, 0, 0);
    for chunk in sample.utf8_chunks() {
        seen += chunk.valid().len() + chunk.invalid().len();
        good += chunk.valid().chars().filter(|character| !character.is_ascii()).count();
        // A full sample may stop inside a character.
        bad += usize::from(!chunk.invalid().is_empty() && seen < SAMPLE_BYTES);
    }
    good >= 2 * bad
}

/// Judges by the first stretch that is not ASCII.
fn charset_after_ascii(content: &Content) -> io::Result<&'static Encoding> {
    /// A guess weighs each letter by its neighbours.
    const LEAD_BYTES: u64 = 16;
    for block_start in (0..content.size().min(MAX_SEARCHED_BYTES)).step_by(SAMPLE_BYTES) {
        let block = content.read(block_start, SAMPLE_BYTES)?;
        let ascii = Encoding::ascii_valid_up_to(&block);
        if ascii < block.len() {
            let sample =
                content.read((block_start + ascii as u64).saturating_sub(LEAD_BYTES), SAMPLE_BYTES)?;
            return Ok(if is_mostly_utf_8(&sample) { UTF_8 } else { guess_legacy(&sample) });
        }
    }
    Ok(UTF_8)
}

fn guess_legacy(sample: &[u8]) -> &'static Encoding {
    // ISO-2022-JP keeps a state, so it could not be read from the middle.
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() < SAMPLE_BYTES);
    let guess = detector.guess(None, Utf8Detection::Deny);
    if guess.is_single_byte() && has_too_few_letters(sample) { WINDOWS_1252 } else { guess }
}

/// The detector goes by letters. Given only `£5` or `naïve`, it picks a rare encoding over the most common one.
fn has_too_few_letters(sample: &[u8]) -> bool {
    const MIN_DISTINCT_LETTERS: usize = 3;
    let is_in_word = |pair: &&[u8]| pair.iter().all(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
    let letters = sample.windows(2).filter(is_in_word).flatten().filter(|byte| !byte.is_ascii());
    letters.collect::<HashSet<_>>().len() < MIN_DISTINCT_LETTERS
}

/// Text in any script has some ASCII, if only its spaces and line endings, and that shows the byte order.
fn unmarked_utf_16(sample: &[u8]) -> Option<&'static Encoding> {
    let readings =
        [UTF_16BE, UTF_16LE].into_iter().filter_map(|order| Some((order, ascii_in_utf_16(sample, order)?)));
    let (order, ascii) = readings.max_by_key(|(_, ascii)| ascii.len())?;
    let is_mostly_ascii = ascii.len() * 4 > sample.len();
    (sample.len().is_multiple_of(2) && (is_mostly_ascii || ascii.contains([' ', '\n', '\r'])))
        .then_some(order)
}

/// The ASCII characters of a sample, if it reads as text in this byte order.
fn ascii_in_utf_16(sample: &[u8], order: &'static Encoding) -> Option<String> {
    /// One in ten random units is a private character, and one in thirty-two half of a pair.
    const MIN_CHARACTERS_PER_ODD_ONE: usize = 100;
    let text = order.decode_without_bom_handling(sample).0;
    let is_odd = |character: &char| {
        is_odd_control(*character) || matches!(character, '\u{e000}'..='\u{f8ff}' | '\u{fffd}'..='\u{ffff}')
    };
    let odd = text.chars().filter(is_odd).count();
    let is_text = odd * MIN_CHARACTERS_PER_ODD_ONE <= text.chars().count();
    is_text.then(|| text.chars().filter(char::is_ascii).collect())
}

#[cfg(test)]
mod tests {
    use encoding_rs::{EUC_KR, GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251};
    use proptest::prelude::*;

    use super::*;

    fn detect(bytes: &[u8]) -> Option<TextEncoding> {
        TextEncoding::detect(&Content::from(bytes.to_vec())).unwrap()
    }

    #[test]
    fn text_is_recognised_as_it_was_saved() {
        let late_accent = format!("{}Grüße aus Köln\n", "plain\n".repeat(20_000));
        let cut_by_the_sample = "語".repeat(7_000);
        for (charset, text) in [
            (UTF_8, ""),
            (UTF_8, "BM,Bermuda\nMZ,Mozambique\n"),
            (UTF_8, "hello\0world\n"),
            (UTF_8, "\x1b[31mred\x1b[0m\n"),
            (UTF_8, &late_accent),
            (UTF_8, &cut_by_the_sample),
            (UTF_16LE, "port=1"),
            (UTF_16BE, "port=1\r\n"),
            (UTF_16LE, "Привет, мир\n"),
            (UTF_16BE, "東京都の天気は晴れです。\n"),
            (WINDOWS_1252, "port=1\n# Grüße\n"),
            (WINDOWS_1252, "café"),
            (WINDOWS_1252, "price\n£5\n"),
            (WINDOWS_1252, "it’s “quoted” – 5 €\n"),
            (WINDOWS_1252, &late_accent),
            (WINDOWS_1252, "naïve, Zoë, 20 °C, ½, © 2020"),
            (WINDOWS_1252, "José;São Paulo;£1\u{a0}000\nZoë;Málaga;€5\n"),
            (WINDOWS_1250, "Zażółć gęślą jaźń\n"),
            (WINDOWS_1251, "Привет, как дела?\n"),
            (SHIFT_JIS, "東京都の天気は晴れです。\n"),
            (GBK, "今天北京的天气很好。\n"),
            (EUC_KR, "오늘 서울의 날씨는 맑습니다.\n"),
        ] {
            let saved = TextEncoding::without_bom(charset);
            assert_eq!(detect(&saved.encode(text).unwrap()), Some(saved), "{text:.40}");
        }
        assert_eq!(detect(&["Grüße, Zoë".as_bytes(), b"\xff"].concat()), Some(TextEncoding::PLAIN));
    }

    #[test]
    fn binary_data_is_not_taken_for_text() {
        let every_byte: Vec<u8> = (0..=255).collect();
        let utf_32 = b"\xff\xfe\0\0h\0\0\0i\0\0\0";
        for bytes in [&[0; 100][..], &[0, 1, 2, 3], &every_byte, b"%PDF-1.4\n", utf_32] {
            assert_eq!(detect(bytes), None, "{bytes:?}");
        }
    }

    #[test]
    fn a_character_that_an_encoding_lacks_is_named() {
        assert_eq!(TextEncoding::without_bom(WINDOWS_1252).encode("é & 語"), Err('語'));
        assert_eq!(TextEncoding::without_bom(SHIFT_JIS).encode("¥100"), Err('¥'));
    }

    proptest! {
        #[test]
        fn marked_text_comes_back_as_it_was(text in "(\\PC|\n){0,200}", charset in 0..3_usize) {
            let saved = TextEncoding { charset: [UTF_8, UTF_16LE, UTF_16BE][charset], bom: true };
            let file = [saved.mark(), saved.encode(&text).unwrap()].concat();
            prop_assert_eq!(detect(&file), Some(saved));
            prop_assert_eq!(saved.decode(&file), (Cow::from(&text), false));
        }

        #[test]
        fn noise_is_binary(noise in prop::collection::vec(any::<u8>(), 1_000..2_000)) {
            prop_assume!(Encoding::for_bom(&noise).is_none());
            prop_assert_eq!(detect(&noise), None);
        }
    }
}
