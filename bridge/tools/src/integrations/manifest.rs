//! A service as its manifest declares it. `docs/manifests.md` explains each key.

use std::collections::BTreeMap;

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::template::{Shape, Template};

pub type Shapes = BTreeMap<String, Shape>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub title: String,
    pub summary: String,
    #[serde(default)]
    pub keywords: String,
    pub base_url: String,
    #[serde(default)]
    pub hosts: Vec<String>,
    #[serde(default)]
    pub headers: Shapes,
    pub per_second: Option<u16>,
    /// A bundled service whose `auth.oauth`, `auth.help`, `errors` and `paging` stand in for those that are left out.
    pub like: Option<String>,
    #[serde(default)]
    pub auth: Auth,
    pub errors: Option<Errors>,
    pub paging: Option<Paging>,
    pub webhook: Option<Webhook>,
    pub subject: Option<Shape>,
    #[serde(default)]
    pub parameters: BTreeMap<String, Parameter>,
    pub tools: BTreeMap<String, Tool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub token: Option<String>,
    /// Without this, the token goes as a bearer token.
    pub headers: Option<Shapes>,
    /// More secrets, by the names that templates have for them.
    pub values: BTreeMap<String, String>,
    pub help: Option<String>,
    pub scopes: Option<String>,
    pub oauth: Option<Oauth>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oauth {
    /// What the names of its variables start with.
    pub client: String,
    pub authorize_url: String,
    pub token_url: String,
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    #[serde(default)]
    pub basic: bool,
    #[serde(default)]
    pub json: bool,
    pub pkce: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Errors {
    pub ok: Option<Template>,
    pub message: Option<Shape>,
    pub warnings: Option<Shape>,
    pub unauthorized: Vec<String>,
    pub throttled: Vec<String>,
    pub failed: Vec<String>,
    pub wait: Option<Template>,
    /// Advice, by the words of an error that call for it.
    pub advice: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Paging {
    pub size: Option<String>,
    pub min: Option<usize>,
    pub max: Option<usize>,
    pub cursor: Option<String>,
    pub next: Option<Template>,
    pub last: Option<Template>,
    pub link: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub secret: String,
    pub signature: String,
    pub verify_token: Option<String>,
    pub entries: Vec<Entries>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entries {
    pub items: Template,
    pub id: Template,
}

/// A parameter can be written as just what it is about.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, remote = "Self")]
pub struct Parameter {
    pub about: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub list: bool,
    pub choices: Vec<String>,
    pub default: Option<Value>,
    pub min: Option<i64>,
    /// Of a number, or of the characters of a string or the items of a list.
    pub max: Option<i64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Object,
    Rows,
    File,
}

/// A tool, which is its last request with more to it. The requests before that use only the first group of keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub request: Option<RequestLine>,
    pub values: Shapes,
    pub query: Shapes,
    pub headers: Shapes,
    pub json: Option<Shape>,
    pub form: Option<Shapes>,
    pub multipart: Option<Shapes>,
    pub related: Option<(Shape, Shape)>,
    pub body: Option<Template>,

    pub name: Option<String>,
    pub when: Option<Template>,

    pub about: String,
    pub keywords: String,
    pub reads: Option<bool>,
    pub takes_updates: bool,
    pub required: Vec<String>,
    pub one_of: Vec<String>,
    pub parameters: BTreeMap<String, Parameter>,
    pub subject: Option<Shape>,
    pub before: Vec<Tool>,
    pub inbox: bool,

    pub items: Option<Template>,
    pub keep: Option<Template>,
    pub paging: Option<Paging>,
    pub each: Option<Box<Tool>>,
    pub fields: Vec<Field>,
    pub text: Option<Template>,
    pub save: Option<Template>,
    pub content: Option<Template>,
}

/// Such as `GET /repos/{owner}/{repo}`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct RequestLine {
    pub method: Method,
    pub target: Template,
}

/// Such as `title`, `user.login`, which is named `user`, or `author = user.login`.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Field {
    pub name: String,
    pub value: Template,
}

impl<'de> Deserialize<'de> for Parameter {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(about) => Ok(Self { about, ..Self::default() }),
            table => Self::deserialize(table).map_err(serde::de::Error::custom),
        }
    }
}

impl TryFrom<String> for RequestLine {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let (method, target) = line.split_once(' ').unwrap_or_default();
        let known = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        match known.into_iter().find(|known| known == method) {
            Some(method) if target.starts_with(['/', '{']) && !target.contains('#') => {
                Ok(Self { method, target: target.parse()? })
            }
            _ => {
                Err("write a request like \"GET /items/{id}\", with GET, POST, PUT, PATCH or DELETE"
                    .to_owned())
            }
        }
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (name, value) =
            text.split_once(" = ").unwrap_or((text.split(['.', '|', ' ']).next().unwrap_or_default(), &text));
        if name.is_empty() {
            return Err(format!("the field {text:?} needs a name, as in \"name = {text}\""));
        }
        Ok(Self { name: name.to_owned(), value: format!("{{{value}}}").parse()? })
    }
}

impl Manifest {
    pub fn paging_of<'a>(&'a self, tool: &'a Tool) -> Option<&'a Paging> {
        tool.paging.as_ref().or(self.paging.as_ref()).filter(|_| !tool.inbox)
    }
}

impl Tool {
    /// The requests that are made in turn, its own last.
    pub fn steps(&self) -> impl Iterator<Item = &Self> {
        self.before.iter().chain([self])
    }

    pub fn is_get(&self) -> bool {
        self.request.as_ref().is_none_or(|line| line.method == Method::GET)
    }

    pub fn only_reads(&self) -> bool {
        self.reads.unwrap_or_else(|| self.steps().chain(self.each.as_deref()).all(Self::is_get))
    }

    /// The templates of its own request, apart from those of `values`.
    pub fn request_templates(&self) -> Vec<&Template> {
        let tables = [&self.query, &self.headers].into_iter().chain(&self.form).chain(&self.multipart);
        let related = self.related.iter().flat_map(|(about, file)| [about, file]);
        let shapes = tables.flat_map(Shapes::values).chain(&self.json).chain(related);
        let target = self.request.iter().map(|line| &line.target);
        target.chain(&self.when).chain(shapes.flat_map(Shape::templates)).chain(&self.body).collect()
    }

    pub fn reply_templates(&self) -> impl Iterator<Item = &Template> {
        let single = [&self.items, &self.keep, &self.text, &self.save, &self.content];
        single.into_iter().flatten().chain(self.fields.iter().map(|field| &field.value))
    }
}
