//! The templates of manifests, such as `{user.login|head:40 ?? 'nobody'}`.
//!
//! A value is put in its place and never read as a template, so a model's text stays text. What is absent takes the
//! text, the field or the table around it along, which is how optional parameters are left out.

use std::collections::BTreeMap;
use std::str::FromStr;

use bytes::Bytes;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::filters::Filter;

/// The key that marks a value as a file of the call, and holds its path.
pub const FILE_MARK: &str = "$file";

/// A value, nothing, or a clause on what is wrong with an argument.
pub type Filled = Result<Option<Value>, String>;

/// What templates can name.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// What plain names are looked up in.
    pub root: &'a Value,
    /// `$call`: the arguments, and the replies to earlier requests.
    pub call: &'a Value,
    /// `$reply`
    pub reply: &'a Value,
    pub files: &'a BTreeMap<String, Bytes>,
    /// `$zone`
    pub zone: &'a TimeZone,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(pub Vec<Piece>);

#[derive(Clone)]
pub enum Piece {
    Text(String),
    Blank(Blank),
}

/// What stands between braces. The first of its choices that is there fills it.
#[derive(Clone)]
pub struct Blank {
    /// Written with `+`: in a path, it may span segments.
    pub spans: bool,
    choices: Vec<Choice>,
}

#[derive(Clone)]
struct Choice {
    source: Atom,
    filters: Vec<(Filter, Option<Atom>)>,
}

#[derive(Clone)]
enum Atom {
    Literal(Value),
    Path(Base, Vec<String>),
    Zone,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Root,
    Call,
    Reply,
}

/// JSON whose strings are templates.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub enum Shape {
    Fixed(Value),
    Template(Template),
    List(Vec<Shape>),
    Table(Vec<(String, Shape)>),
}

impl<'a> Scope<'a> {
    /// For a reply by itself.
    pub fn of(reply: &'a Value) -> Self {
        static NO_FILES: BTreeMap<String, Bytes> = BTreeMap::new();
        static UTC: TimeZone = TimeZone::UTC;
        Self { root: reply, call: &Value::Null, reply, files: &NO_FILES, zone: &UTC }
    }

    pub fn at(self, root: &'a Value) -> Self {
        Self { root, ..self }
    }

    pub fn file(&self, value: &Value) -> Option<&'a Bytes> {
        self.files.get(value.get(FILE_MARK)?.as_str()?)
    }
}

impl Template {
    /// One that is a single blank keeps the type of its value.
    pub fn fill(&self, scope: Scope) -> Filled {
        if let [Piece::Blank(blank)] = &self.0[..] {
            return blank.fill(scope);
        }
        let mut whole = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => whole += text,
                Piece::Blank(blank) => match blank.fill(scope)? {
                    Some(value) => whole += &text_of(&value),
                    None => return Ok(None),
                },
            }
        }
        Ok(Some(whole.into()))
    }

    pub fn text(&self, scope: Scope) -> Result<Option<String>, String> {
        Ok(self.fill(scope)?.as_ref().map(text_of))
    }

    pub fn holds(&self, scope: Scope) -> Result<bool, String> {
        Ok(self.fill(scope)?.is_some_and(|value| value != false))
    }

    pub fn blanks(&self) -> impl Iterator<Item = &Blank> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Blank(blank) => Some(blank),
            Piece::Text(_) => None,
        })
    }

    /// The paths that it looks up in one base.
    pub fn paths(&self, base: Base) -> Vec<&[String]> {
        let choices = self.blanks().flat_map(|blank| &blank.choices);
        let atoms =
            choices.flat_map(|it| [&it.source].into_iter().chain(it.filters.iter().flat_map(|(_, it)| it)));
        atoms.filter_map(|atom| atom.path(base)).collect()
    }
}

impl Blank {
    pub fn fill(&self, scope: Scope) -> Filled {
        for Choice { source, filters } in &self.choices {
            let mut value = source.value(scope);
            for (filter, argument) in filters {
                value = filter.apply(value, argument.as_ref().and_then(|atom| atom.value(scope)), scope)?;
            }
            if value.is_some() {
                return Ok(value);
            }
        }
        Ok(None)
    }

    /// The name without which it cannot be filled.
    pub fn needs(&self) -> Option<&str> {
        let [Choice { source, .. }] = &self.choices[..] else { return None };
        source.path(Base::Root)?.first().map(String::as_str)
    }
}

impl Atom {
    fn value(&self, scope: Scope) -> Option<Value> {
        match self {
            Self::Literal(value) => Some(value.clone()),
            Self::Zone => Some(scope.zone.iana_name().unwrap_or("UTC").into()),
            Self::Path(Base::Root, path) => look_up(scope.root, path),
            Self::Path(Base::Call, path) => look_up(scope.call, path),
            Self::Path(Base::Reply, path) => look_up(scope.reply, path),
        }
    }

    fn path(&self, wanted: Base) -> Option<&[String]> {
        match self {
            Self::Path(base, path) if *base == wanted => Some(path),
            _ => None,
        }
    }
}

impl Shape {
    pub fn fill(&self, scope: Scope) -> Filled {
        let mut is_wanted = !self.has_blanks();
        let mut fill = |inner: &Self| {
            inner.fill(scope).inspect(|value| is_wanted |= value.is_some() && inner.has_blanks()).transpose()
        };
        let value = match self {
            Self::Fixed(value) => return Ok(Some(value.clone())),
            Self::Template(template) => return template.fill(scope),
            Self::List(items) => items.iter().filter_map(fill).collect::<Result<Value, _>>()?,
            Self::Table(fields) => (fields.iter())
                .filter_map(|(name, inner)| Some(fill(inner)?.map(|value| (name.clone(), value))))
                .collect::<Result<Map<_, _>, _>>()?
                .into(),
        };
        Ok(is_wanted.then_some(value))
    }

    /// For the outermost table or list, whose fixed parts stay whatever else is absent.
    pub fn fill_whole(&self, scope: Scope) -> Result<Value, String> {
        let mut whole = Map::new();
        match self {
            Self::Table(fields) => {
                for (name, inner) in fields {
                    whole.extend(inner.fill(scope)?.map(|value| (name.clone(), value)));
                }
                Ok(whole.into())
            }
            Self::List(items) => items.iter().filter_map(|item| item.fill(scope).transpose()).collect(),
            _ => Ok(self.fill(scope)?.unwrap_or_default()),
        }
    }

    /// Each value in it as a text, however it is nested in lists.
    pub fn texts(&self, scope: Scope) -> Result<Vec<String>, String> {
        let leaves = items_of(self.fill_whole(scope)?).into_iter().flat_map(items_of);
        Ok(leaves.map(|leaf| text_of(&leaf)).collect())
    }

    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Template(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Table(fields) => fields.iter().flat_map(|(_, inner)| inner.templates()).collect(),
        }
    }

    fn has_blanks(&self) -> bool {
        self.templates().iter().any(|template| template.blanks().next().is_some())
    }
}

/// A name in a list is looked up in each of its items, unless it is an index.
pub fn look_up(value: &Value, path: &[impl AsRef<str>]) -> Option<Value> {
    let Some((first, rest)) = path.split_first() else {
        return Some(value.clone()).filter(|it| !it.is_null());
    };
    match (value, first.as_ref().parse::<usize>()) {
        (Value::Array(items), Ok(index)) => look_up(items.get(index)?, rest),
        (Value::Array(items), Err(_)) => {
            let found: Vec<_> =
                items.iter().filter_map(|item| look_up(item, path)).flat_map(items_of).collect();
            (!found.is_empty()).then(|| found.into())
        }
        _ => look_up(value.get(first.as_ref())?, rest),
    }
}

pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Anything but a list or null is its own only item.
pub fn items_of(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        other => vec![other],
    }
}

impl TryFrom<Value> for Shape {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let field = |(name, value): (String, Value)| Ok::<_, String>((name, value.try_into()?));
        Ok(match value {
            Value::String(text) => Self::Template(text.parse()?),
            Value::Array(items) => {
                Self::List(items.into_iter().map(Self::try_from).collect::<Result<_, _>>()?)
            }
            Value::Object(fields) => Self::Table(fields.into_iter().map(field).collect::<Result<_, _>>()?),
            fixed => Self::Fixed(fixed),
        })
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(whole: &str) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), whole);
        while let Some(start) = rest.find(['{', '}']) {
            let (text, marked) = rest.split_at(start);
            pieces.extend((!text.is_empty()).then(|| Piece::Text(text.to_owned())));
            let (brace, inner) = marked.split_at(1);
            if let Some(after) = inner.strip_prefix(brace) {
                pieces.push(Piece::Text(brace.to_owned()));
                rest = after;
                continue;
            }
            let unpaired =
                || format!("{whole:?} has a brace without its partner; a plain one is written twice");
            let blank;
            (blank, rest) = split_once_unquoted(inner, "}").filter(|_| brace == "{").ok_or_else(unpaired)?;
            pieces.push(Piece::Blank(blank.parse().map_err(|why| format!("in {whole:?}, {why}"))?));
        }
        pieces.extend((!rest.is_empty()).then(|| Piece::Text(rest.to_owned())));
        Ok(Self(pieces))
    }
}

impl FromStr for Blank {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let filter = |text: &str| {
            let (name, argument) = text.split_once(':').map_or((text, None), |(name, it)| (name, Some(it)));
            Ok::<_, String>((
                Filter::named(name.trim(), argument.is_some())?,
                argument.map(str::parse).transpose()?,
            ))
        };
        let choice = |text: &str| {
            let mut parts = split_unquoted(text, "|");
            let source = parts.next().unwrap_or_default().parse()?;
            Ok::<_, String>(Choice { source, filters: parts.map(filter).collect::<Result<_, _>>()? })
        };
        let choices =
            split_unquoted(text.trim_start_matches('+'), "??").map(choice).collect::<Result<_, _>>()?;
        Ok(Self { spans: text.starts_with('+'), choices })
    }
}

impl FromStr for Atom {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(quoted) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            return Ok(Self::Literal(quoted.into()));
        }
        if let Ok(literal @ (Value::Number(_) | Value::Bool(_))) = text.parse() {
            return Ok(Self::Literal(literal));
        }
        let names: Vec<_> = text.split('.').collect();
        let (base, path) = match &names[..] {
            ["$zone"] => return Ok(Self::Zone),
            ["", ""] => (Base::Root, &[][..]),
            ["$call", path @ ..] => (Base::Call, path),
            ["$reply", path @ ..] => (Base::Reply, path),
            path => (Base::Root, path),
        };
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "_-@".contains(it))
        };
        if !path.iter().all(is_name) {
            return Err(format!("`{text}` is neither a path such as user.login, nor a number, nor a 'text'"));
        }
        Ok(Self::Path(base, path.iter().map(|name| (*name).to_owned()).collect()))
    }
}

fn split_once_unquoted<'a>(text: &'a str, mark: &str) -> Option<(&'a str, &'a str)> {
    let is_unquoted = |(before, _): &(&str, &str)| before.matches('\'').count().is_multiple_of(2);
    let (before, after) = text.match_indices(mark).map(|(at, _)| text.split_at(at)).find(is_unquoted)?;
    Some((before, after.strip_prefix(mark)?))
}

fn split_unquoted<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let (part, after) = split_once_unquoted(text, mark).unzip();
        rest = after;
        part.or(Some(text))
    })
}
