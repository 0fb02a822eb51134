//! Checking a manifest's tool, and finding what it takes: the parameters that its templates name.

use std::collections::{BTreeMap, BTreeSet};

use http::HeaderName;
use serde_json::{Map, Value, json};

use super::listing::{DEFAULT_LIMIT, MAX_LIMIT};
use super::manifest::{Kind, Manifest, Paging, Parameter, Shapes, Tool};
use super::template::{Base, Piece, Shape, Template};

/// Templates or the engine give these a meaning.
const RESERVED: [&str; 4] = ["auth", "item", "limit", "page"];

pub struct Signature {
    pub parameters: BTreeMap<String, Parameter>,
    required: Vec<String>,
    /// For a list.
    default_limit: Option<usize>,
}

impl Signature {
    /// Fails with a clause on what is wrong with the tool.
    pub fn of(tool: &Tool, manifest: &Manifest) -> Result<Self, String> {
        check_form(tool, manifest)?;
        let mut parameters = BTreeMap::new();
        for name in names_in(tool, manifest)? {
            let defined = tool.parameters.get(name).or(manifest.parameters.get(name));
            let parameter = defined.ok_or_else(|| format!("`{name}` is not among the `parameters`"))?;
            check_parameter(name, parameter)?;
            parameters.insert(name.to_owned(), parameter.clone());
        }
        let mut mentioned = tool.parameters.keys().chain(&tool.required).chain(&tool.one_of);
        if let Some(unused) = mentioned.find(|name| !parameters.contains_key(*name)) {
            return Err(format!("no template uses the parameter `{unused}`"));
        }
        let certain = tool.steps().filter(|step| step.when.is_none()).flat_map(|step| &step.request);
        let in_paths = certain.flat_map(|line| line.target.blanks()).filter_map(|blank| blank.needs());
        let mut required = Vec::new();
        for name in in_paths.chain(tool.required.iter().map(String::as_str)).map(str::to_owned) {
            if parameters.get(&name).is_some_and(|it| it.default.is_none()) && !required.contains(&name) {
                required.push(name);
            }
        }
        // Where the service sends all at once, more items cost nothing.
        let is_paged = tool.inbox || manifest.paging_of(tool).is_some_and(|paging| paging.cursor.is_some());
        let default_limit = tool.items.as_ref().map(|_| if is_paged { DEFAULT_LIMIT } else { MAX_LIMIT });
        Ok(Self { parameters, required, default_limit })
    }

    /// The required parameters come first.
    pub fn schema(&self) -> Value {
        let optional = self.parameters.keys().filter(|name| !self.required.contains(name));
        let described = |name: &String| Some((name.clone(), schema_of(self.parameters.get(name)?)));
        let mut properties: Map<_, _> = self.required.iter().chain(optional).filter_map(described).collect();
        if let Some(default) = self.default_limit {
            let limit = json!({"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": default});
            let page = json!({"type": "string", "description": "From the last result, to go on from there."});
            properties.extend([("limit".to_owned(), limit), ("page".to_owned(), page)]);
        }
        json!({"type": "object", "properties": properties, "required": self.required})
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.chars().all(|next| next.is_ascii_lowercase() || next.is_ascii_digit() || next == '_')
}

/// The names that its templates use, and that neither `values` nor an earlier request gives.
fn names_in<'a>(tool: &'a Tool, manifest: &'a Manifest) -> Result<BTreeSet<&'a str>, String> {
    let (mut given, mut names) = (vec!["auth"], BTreeSet::new());
    let mut note = |template: &'a Template, bases: &[Base], given: &[&str]| {
        for path in bases.iter().flat_map(|base| template.paths(*base)) {
            check_auth_path(path, manifest)?;
            names.extend(path.first().map(String::as_str).filter(|name| !given.contains(name)));
        }
        Ok::<_, String>(())
    };
    let (both, in_table) =
        ([Base::Root, Base::Call], |shapes: &'a Shapes| shapes.values().flat_map(Shape::templates));
    for (step, is_each) in
        tool.steps().map(|step| (step, false)).chain(tool.each.as_deref().map(|it| (it, true)))
    {
        given.extend(is_each.then_some("item"));
        in_table(&step.values).try_for_each(|template| note(template, &both, &given))?;
        let with_values: Vec<_> =
            given.iter().copied().chain(step.values.keys().map(String::as_str)).collect();
        step.request_templates().into_iter().try_for_each(|template| note(template, &both, &with_values))?;
        check_target(step, tool)?;
        given.extend(step.name.as_deref());
    }
    tool.reply_templates().try_for_each(|template| note(template, &[Base::Call], &given))?;
    tool.subject.iter().flat_map(Shape::templates).try_for_each(|template| note(template, &both, &[]))?;
    let common = in_table(&manifest.headers).chain(manifest.auth.headers.iter().flat_map(in_table));
    common.into_iter().try_for_each(|template| note(template, &both, &["auth"]))?;
    match given.iter().find(|name| names.contains(*name)) {
        Some(twice) => Err(format!("`{twice}` is used before it is given")),
        None => Ok(names),
    }
}

fn check_auth_path(path: &[String], manifest: &Manifest) -> Result<(), String> {
    match path {
        [auth, name] if auth == "auth" && (name == "token" || manifest.auth.values.contains_key(name)) => {
            Ok(())
        }
        [auth, ..] if auth == "auth" => {
            Err(format!("`{}` is neither auth.token nor among `auth.values`", path.join(".")))
        }
        _ => Ok(()),
    }
}

/// A model must not be able to choose the host, or to add to the query by way of the path.
fn check_target(step: &Tool, tool: &Tool) -> Result<(), String> {
    let Some(target) = step.request.as_ref().map(|line| &line.target) else { return Ok(()) };
    if target.0.iter().any(|piece| matches!(piece, Piece::Text(text) if text.contains('?'))) {
        return Err("a `request` takes no `?`: put that part in `query`".to_owned());
    }
    let is_reply = |path: &[String]| {
        tool.before.iter().any(|step| step.name.is_some() && step.name.as_ref() == path.first())
    };
    let is_url = matches!(target.0.first(), Some(Piece::Blank(_)));
    if is_url && ![Base::Root, Base::Call].into_iter().flat_map(|base| target.paths(base)).all(is_reply) {
        return Err("a `request` to a whole URL must take it from the reply to an earlier one".to_owned());
    }
    Ok(())
}

fn check_form(tool: &Tool, manifest: &Manifest) -> Result<(), String> {
    let others = || tool.before.iter().chain(tool.each.as_deref());
    let has_many_bodies = |it: &Tool| {
        let given = [
            it.json.is_some(),
            it.form.is_some(),
            it.multipart.is_some(),
            it.related.is_some(),
            it.body.is_some(),
        ];
        given.into_iter().filter(|is_given| *is_given).count() > usize::from(!it.is_get())
    };
    let is_more_than_a_request = |it: &Tool| {
        it.reply_templates().count()
            + it.before.len()
            + it.parameters.len()
            + it.required.len()
            + it.about.len()
            > 0
    };
    let is_for_lists = tool.keep.is_some() || tool.each.is_some() || tool.paging.is_some();
    let faults = [
        (tool.about.trim().is_empty(), "it needs an `about`, which tells a model what it does"),
        (tool.inbox == tool.request.is_some(), "it needs either a `request` or `inbox = true`"),
        (tool.inbox && manifest.webhook.is_none(), "`inbox` needs a `[webhook]`"),
        (tool.name.is_some() || tool.when.is_some(), "`name` and `when` are for the requests in `before`"),
        (others().any(|step| step.request.is_none()), "`before` and `each` need a `request`"),
        (others().any(is_more_than_a_request), "`before` and `each` take only the keys of a request"),
        (
            others().chain([tool]).any(has_many_bodies),
            "a request has one kind of body at most, and a GET has none",
        ),
        (is_for_lists && tool.items.is_none(), "`keep`, `each` and `paging` need `items`"),
        (
            tool.items.is_some() && !tool.only_reads(),
            "`items` may repeat its request, so it needs `reads = true`",
        ),
        (
            tool.items.is_some() && (tool.save.is_some() || tool.text.is_some()),
            "`items` goes with neither `save` nor `text`",
        ),
        (tool.content.is_some() && tool.save.is_none(), "`content` needs `save`"),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|(is_so, _)| *is_so) {
        return Err(fault.to_owned());
    }
    let tables =
        others().chain([tool]).map(|it| &it.headers).chain([&manifest.headers]).chain(&manifest.auth.headers);
    if let Some(name) = tables.flat_map(Shapes::keys).find(|name| HeaderName::try_from(*name).is_err()) {
        return Err(format!("{name:?} cannot be a header's name"));
    }
    tool.paging.iter().chain(&manifest.paging).try_for_each(check_paging)
}

fn check_paging(paging: &Paging) -> Result<(), String> {
    let styles = usize::from(paging.link) + paging.next.iter().chain(&paging.last).count();
    if styles != usize::from(paging.cursor.is_some()) {
        return Err("`paging.cursor` goes with exactly one of `next`, `last` and `link`".to_owned());
    }
    if paging.sizes().is_empty() || paging.sizes().contains(&0) {
        return Err("`paging.min` is from 1 to `paging.max`".to_owned());
    }
    Ok(())
}

fn check_parameter(name: &str, parameter: &Parameter) -> Result<(), String> {
    if !is_name(name) || RESERVED.contains(&name) {
        return Err(format!(
            "`{name}` cannot be a parameter: use a-z, 0-9 and _, and none of {}",
            RESERVED.join(", ")
        ));
    }
    let fits = |default: &Value| match (parameter.list, parameter.kind) {
        (true, _) | (_, Kind::Rows) => default.is_array(),
        (_, Kind::String | Kind::File) => {
            default.is_string()
                && (parameter.choices.is_empty() || parameter.choices.iter().any(|it| default == it))
        }
        (_, Kind::Integer) => default.is_i64(),
        (_, Kind::Number) => default.is_number(),
        (_, Kind::Boolean) => default.is_boolean(),
        (_, Kind::Object) => default.is_object(),
    };
    if !parameter.default.iter().all(fits)
        || (!parameter.choices.is_empty() && parameter.kind != Kind::String)
    {
        return Err(format!("the `default` or the `choices` of `{name}` do not fit its `type`"));
    }
    Ok(())
}

fn schema_of(Parameter { about, kind, list, choices, default, min, max }: &Parameter) -> Value {
    let (mut schema, mut bounds) = match kind {
        Kind::String if !choices.is_empty() => {
            (json!({"type": "string", "enum": choices}), ["minLength", "maxLength"])
        }
        Kind::String | Kind::File => (json!({"type": "string"}), ["minLength", "maxLength"]),
        Kind::Integer => (json!({"type": "integer"}), ["minimum", "maximum"]),
        Kind::Number => (json!({"type": "number"}), ["minimum", "maximum"]),
        Kind::Boolean => (json!({"type": "boolean"}), ["minimum", "maximum"]),
        Kind::Object => {
            (json!({"type": "object", "additionalProperties": true}), ["minProperties", "maxProperties"])
        }
        Kind::Rows => {
            let cell = json!({"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]});
            (json!({"type": "array", "items": {"type": "array", "items": cell}}), ["minItems", "maxItems"])
        }
    };
    if *list {
        (schema, bounds) = (json!({"type": "array", "items": schema}), ["minItems", "maxItems"]);
    }
    let about = Some(about.as_str()).filter(|about| !about.is_empty()).map(Value::from);
    let more = [
        ("description", about),
        ("default", default.clone()),
        (bounds[0], min.map(Into::into)),
        (bounds[1], max.map(Into::into)),
    ];
    for (key, value) in more.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        schema[key] = value;
    }
    schema
}
