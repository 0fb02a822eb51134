//! What a template can do with a value, as in `{labels|join:','}`.

use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use gangway_protocol::text;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde_json::{Map, Value, json};

use super::template::{Filled, Scope, items_of, look_up, text_of};
use super::{mail, notion};

#[derive(Clone, Copy)]
pub enum Filter {
    /// It is true of what is absent or false.
    Not,
    Plain(fn(Value, Scope) -> Filled),
    /// Its argument is null if that is absent.
    With(fn(Value, Value) -> Option<Value>),
}

use Filter::{Not, Plain, With};

const FILTERS: [(&str, Filter); 38] = [
    ("not", Not),
    ("then", With(|value, then| Some(then).filter(|then| value != false && !then.is_null()))),
    ("is", With(|value, other| Some(value).filter(|value| other.is_null() || *value == other))),
    ("text", Plain(|value, _| Ok(Some(text_of(&value).into())))),
    ("head", With(|value, bytes| Some(text::preview(&text_of(&value), bytes.as_u64()? as usize).into()))),
    ("until", With(|value, mark| text_of(&value).split(&text_of(&mark)).next().map(Value::from))),
    ("without", With(|value, start| Some(text_of(&value).trim_start_matches(&text_of(&start)).into()))),
    (
        "only",
        With(|value, kept| Some(text_of(&value).replace(|next| !text_of(&kept).contains(next), "").into())),
    ),
    ("entities", Plain(|value, _| replaced(&value, &[("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")]))),
    ("quoted", Plain(|value, _| replaced(&value, &[("\\", "\\\\"), ("'", "\\'")]))),
    ("unmention", Plain(|value, _| Ok(Some(unmention(&text_of(&value)).into())))),
    ("base64", Plain(to_base64)),
    ("unbase64", Plain(|value, _| Ok(from_base64(&text_of(&value)).and_then(|bytes| readable(&bytes))))),
    ("first", Plain(|value, _| Ok(items_of(value).into_iter().next()))),
    ("last", Plain(|value, _| Ok(items_of(value).pop()))),
    ("count", Plain(|value, _| Ok(Some(items_of(value).len().into())))),
    ("join", With(|value, mark| Some(texts(value).join(&text_of(&mark)).into()))),
    (
        "wrap",
        With(|value, name| Some(items_of(value).into_iter().map(|it| json!({text_of(&name): it})).collect())),
    ),
    ("get", With(|value, path| look_up(&value, &text_of(&path).split('.').collect::<Vec<_>>()))),
    ("pick", With(pick)),
    ("among", With(|id, list| items_of(list).into_iter().find(|item| item["id"] == id))),
    ("merge", With(merge)),
    ("find", With(|value, name| Some(find(&value, &text_of(&name)).into()))),
    ("plus", With(|value, more| Some(value.as_i64()?.checked_add(more.as_i64()?)?.into()))),
    ("day", Plain(day)),
    ("instant", Plain(|value, scope| instant(&value, scope).map(|time| Some(format!("{time:.0}").into())))),
    ("if_day", Plain(|value, _| Ok(Some(value).filter(is_bare_date)))),
    ("if_time", Plain(|value, _| Ok(Some(value).filter(|value| !is_bare_date(value))))),
    ("unix", Plain(|value, scope| instant(&value, scope).map(|time| Some(time.as_second().into())))),
    ("from_unix", Plain(from_unix)),
    ("mail", Plain(mail::compose)),
    ("addresses", Plain(|value, _| mail::bare_addresses(value))),
    ("mail_header", With(mail::header)),
    ("mail_text", Plain(|payload, _| Ok(mail::text(&payload).map(Value::from)))),
    ("mail_files", Plain(|payload, _| Ok(Some(mail::files(&payload).into())))),
    ("notion_values", Plain(|properties, _| Ok(notion::values(&properties)))),
    ("notion_columns", Plain(|properties, _| Ok(notion::columns(&properties)))),
    ("notion_title", Plain(|object, _| Ok(notion::title(&object)))),
];

impl Filter {
    pub fn named(name: &str, has_argument: bool) -> Result<Self, String> {
        match FILTERS.iter().find(|(known, _)| *known == name) {
            Some((_, filter)) if matches!(filter, With(_)) == has_argument => Ok(*filter),
            Some(_) if has_argument => Err(format!("`{name}` takes no argument")),
            Some(_) => Err(format!("`{name}` takes an argument, after a colon")),
            None => Err(format!("there is no filter `{name}`; there are: {}", Self::names().join(", "))),
        }
    }

    pub fn names() -> Vec<&'static str> {
        FILTERS.iter().map(|(name, _)| *name).collect()
    }

    pub fn apply(self, value: Option<Value>, argument: Option<Value>, scope: Scope) -> Filled {
        match (self, value) {
            (Not, value) => Ok(value.is_none_or(|value| value == false).then_some(true.into())),
            (_, None) => Ok(None),
            (Plain(filter), Some(value)) => filter(value, scope),
            (With(filter), Some(value)) => Ok(filter(value, argument.unwrap_or_default())),
        }
    }
}

/// In either alphabet, with or without padding and line breaks.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &STANDARD,
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    LENIENT.decode(text.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/")).ok()
}

fn to_base64(value: Value, scope: Scope) -> Filled {
    let encoded = scope
        .file(&value)
        .map_or_else(|| BASE64_STANDARD.encode(text_of(&value)), |it| BASE64_STANDARD.encode(it));
    Ok(Some(encoded.into()))
}

/// Nothing if they are no text.
fn readable(bytes: &[u8]) -> Option<Value> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    (!text.contains('\0')).then(|| text.into())
}

fn texts(value: Value) -> Vec<String> {
    items_of(value).iter().map(text_of).collect()
}

fn replaced(value: &Value, pairs: &[(&str, &str)]) -> Filled {
    Ok(Some(pairs.iter().fold(text_of(value), |text, (old, new)| text.replace(old, new)).into()))
}

/// Keeps only these paths of an object, or of each in a list, under their last names.
fn pick(value: Value, paths: Value) -> Option<Value> {
    if let Value::Array(items) = value {
        return Some(items.into_iter().filter_map(|item| pick(item, paths.clone())).collect());
    }
    let field = |path: &str| {
        let names: Vec<_> = path.split('.').collect();
        Some(((*names.last()?).to_owned(), look_up(&value, &names)?))
    };
    Some(text_of(&paths).split(' ').filter_map(field).collect::<Map<_, _>>().into())
}

/// Adds the fields of an object to another, or to each in a list.
fn merge(mut value: Value, more: Value) -> Option<Value> {
    if let Value::Array(items) = value {
        return Some(items.into_iter().filter_map(|item| merge(item, more.clone())).collect());
    }
    value.as_object_mut()?.extend(more.as_object().cloned().unwrap_or_default());
    Some(value)
}

/// All that is at any of these paths from any depth, in order.
fn find(value: &Value, paths: &str) -> Vec<Value> {
    let within = |(key, inner): (&String, &Value)| {
        let mut paths_here =
            paths.split(' ').map(|path| Vec::from_iter(path.split('.'))).filter(|path| path[0] == key);
        paths_here
            .find_map(|path| look_up(inner, &path[1..]))
            .map_or_else(|| find(inner, paths), |found| vec![found])
    };
    match value {
        Value::Array(items) => items.iter().flat_map(|item| find(item, paths)).collect(),
        Value::Object(fields) => fields.iter().flat_map(within).collect(),
        _ => Vec::new(),
    }
}

/// Puts an invisible joiner after each `@` that starts a name, so that mail addresses and links stay whole.
fn unmention(text: &str) -> String {
    let defuse = |word: &str| {
        let (mut before, mut defused) = (' ', String::new());
        for next in word.chars() {
            defused.push(next);
            defused.extend((next == '@' && !before.is_alphanumeric()).then_some('\u{2060}'));
            before = next;
        }
        defused
    };
    let is_link = |word: &str| word.starts_with("https://") || word.starts_with("http://");
    text.split_inclusive(char::is_whitespace)
        .map(|word| if is_link(word) { word.to_owned() } else { defuse(word) })
        .collect()
}

/// The date as it is written, whatever time follows.
fn day(value: Value, _: Scope) -> Filled {
    let date = text_of(&value).trim().split(['T', ' ']).next().map(Value::from).unwrap_or_default();
    Ok(Some(parse::<Date>(&date)?.to_string().into()))
}

fn is_bare_date(value: &Value) -> bool {
    text_of(value).trim().len() <= "2031-03-09".len()
}

/// A time without an offset is in the agent's zone.
fn instant(value: &Value, scope: Scope) -> Result<Timestamp, String> {
    parse(value).or_else(|_| {
        let zoned = parse::<DateTime>(value)?.to_zoned_datetime(scope.zone.clone());
        zoned.map(|zoned| zoned.timestamp()).map_err(|error| error.to_string())
    })
}

fn parse<T: std::str::FromStr>(value: &Value) -> Result<T, String> {
    let text = text_of(value);
    let wrong = |_| {
        format!(
            "{:?} is no date or time: write it like 2031-03-09 or 2031-03-09T14:30",
            text::preview(&text, 80)
        )
    };
    text.trim().parse().map_err(wrong)
}

/// From seconds, or from milliseconds where seconds would be thousands of years away.
fn from_unix(value: Value, scope: Scope) -> Filled {
    let seconds =
        text_of(&value).parse::<f64>().ok().map(|count| if count > 1e11 { count / 1e3 } else { count });
    let time = seconds.and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
    Ok(time.map(|time| time.display_with_offset(scope.zone.to_offset(time)).to_string().into()))
}
