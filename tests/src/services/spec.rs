//! Checking a request against one operation of a vendor's spec, in any of the four formats that they come in.
//!
//! It is stricter than the specs: a parameter or a field that they do not name is a fault, though most allow any.

use serde_json::{Map, Value, json};

use super::Seen;

/// The names of Slack's header and of Telegram's path segment, which stand for the credentials.
const TOKEN: &str = "token";

pub struct Spec(Value);

/// What a spec says of one operation, whatever its format.
#[derive(Default)]
struct Operation {
    method: String,
    /// Any of them will do.
    paths: Vec<String>,
    /// The schemas of the path's and the query's parameters, as that of an object.
    parameters: Value,
    /// By media type.
    bodies: Map<String, Value>,
    needs_body: bool,
}

impl Spec {
    /// `None` without the folder of reference data.
    pub fn of(service: &str) -> Option<Self> {
        let file = match service {
            "discord" | "github" | "notion" => format!("{service}.openapi.json.gz"),
            "slack" => "slack-web.swagger.json.gz".to_owned(),
            "telegram" => "telegram.botapi.json.gz".to_owned(),
            "whatsapp" => "whatsapp.openapi.yaml.gz".to_owned(),
            "x" => "x-2.159.openapi.json.gz".to_owned(),
            "gmail" => "google-gmail.v1.discovery.json.gz".to_owned(),
            "google_calendar" | "google_drive" => {
                format!("{}.v3.discovery.json.gz", service.replace('_', "-"))
            }
            "google_sheets" => "google-sheets.v4.discovery.json.gz".to_owned(),
            _ => format!("{}.v1.discovery.json.gz", service.replace('_', "-")),
        };
        crate::chat::spec(&file).map(Self)
    }

    /// `name` is the operation's id, or for a spec without ids its method and path.
    pub fn faults(&self, name: &str, request: &Seen, arguments: &Map<String, Value>) -> Vec<String> {
        let found = match &self.0 {
            spec if spec.get("discoveryVersion").is_some() => self.in_discovery(name),
            spec if spec.get("methods").is_some() => self.in_bot_api(name, request),
            _ => self.in_open_api(name),
        };
        let Some(operation) = found else { return vec!["there is no such operation".to_owned()] };
        let Some(mut given) = operation.paths.iter().find_map(|path| path_values(path, &request.path)) else {
            return vec![format!("{} is not {:?}", request.path, operation.paths)];
        };
        let mut faults = Vec::new();
        if !operation.method.eq_ignore_ascii_case(request.method.as_str()) {
            faults.push(format!("the method is {}", operation.method));
        }
        // Of two parameters in the path that a tool calls by the spec's names, neither has the other's place.
        let is_swapped = |(name, value): &&(String, String)| {
            arguments.get(name).and_then(Value::as_str).is_some_and(|meant| !meant.ends_with(value))
        };
        faults.extend(
            given.iter().filter(is_swapped).map(|(name, value)| format!("{name} in the path is {value}")),
        );
        given.extend(request.query.clone());
        self.check(
            &operation.parameters,
            &self.typed(given, &operation.parameters),
            "parameters",
            &mut faults,
        );
        let media_type = request.header("content-type").split(';').next().unwrap();
        match operation.bodies.get(media_type).or(operation.bodies.get("application/octet-stream")) {
            _ if request.bytes.is_empty() => {
                faults.extend(operation.needs_body.then(|| "it needs a body".to_owned()))
            }
            None => faults.push(format!("it takes no {media_type} body")),
            Some(_) if request.body.is_null() => {}
            Some(schema) if media_type == "application/json" => {
                self.check(schema, &request.body, "body", &mut faults)
            }
            Some(schema) => {
                self.check(schema, &self.typed(form_fields(&request.body), schema), "body", &mut faults)
            }
        }
        faults
    }

    /// OpenAPI 3, or Swagger 2.
    fn in_open_api(&self, name: &str) -> Option<Operation> {
        let items = self.0["paths"].as_object()?.iter();
        let mut all = items.flat_map(|(path, item)| {
            item.as_object().unwrap().iter().map(move |(method, it)| (path, item, method, it))
        });
        let is_it = |(path, _, method, it): &(&String, &Value, &String, &Value)| {
            it["operationId"] == name || format!("{}:{path}", method.to_uppercase()) == name
        };
        let (path, item, method, operation) = all.find(is_it)?;
        let server = self.0["servers"][0]["url"].as_str().and_then(|url| url::Url::parse(url).ok());
        let base = server
            .map_or(self.0["basePath"].as_str().unwrap_or_default().to_owned(), |url| url.path().to_owned());
        let listed = [item, operation].into_iter().filter_map(|it| it["parameters"].as_array()).flatten();
        let listed: Vec<_> = listed.map(|it| self.resolve(it)).filter(|it| it["name"] != TOKEN).collect();
        let object_in = |places: &[&str]| {
            let here = listed.iter().filter(|it| places.iter().any(|place| it["in"] == *place));
            object_of(here.map(|it| {
                (it["name"].as_str().unwrap(), it.get("schema").unwrap_or(it), it["required"] == true)
            }))
        };
        // GitHub marks the parameters that span segments.
        let spanning =
            listed.iter().filter(|it| it["x-multi-segment"] == true).map(|it| it["name"].as_str().unwrap());
        let path = spanning
            .fold(path.clone(), |path, name| path.replace(&format!("{{{name}}}"), &format!("{{+{name}}}")));
        let body = self.resolve(&operation["requestBody"]);
        let contents = body["content"].as_object().into_iter().flatten();
        let mut bodies: Map<_, _> = contents.map(|(kind, it)| (kind.clone(), it["schema"].clone())).collect();
        if listed.iter().any(|it| it["in"] == "formData") {
            bodies.insert("application/x-www-form-urlencoded".to_owned(), object_in(&["formData"]));
        }
        Some(Operation {
            method: method.clone(),
            paths: vec![format!("{}{path}", base.trim_end_matches('/'))],
            parameters: object_in(&["path", "query"]),
            bodies,
            needs_body: body["required"] == true,
        })
    }

    fn in_discovery(&self, name: &str) -> Option<Operation> {
        let (resources, method) = name.rsplit_once('.')?;
        let method =
            resources.split('.').fold(&self.0, |at, name| &at["resources"][name])["methods"].get(method)?;
        let listed = [&self.0, method].into_iter().filter_map(|it| it["parameters"].as_object()).flatten();
        let schema = |it: &Value| {
            if it["repeated"] == true { json!({"type": "array", "items": it}) } else { it.clone() }
        };
        let listed: Vec<_> =
            listed.map(|(name, it)| (name.as_str(), schema(it), it["required"] == true)).collect();
        let upload = method["mediaUpload"]["protocols"]["simple"]["path"].as_str();
        let mut bodies = Map::from_iter(
            method.get("request").map(|schema| ("application/json".to_owned(), schema.clone())),
        );
        let related = json!({"properties": {"0": method["request"], "1": {}}, "required": ["0", "1"]});
        bodies.extend(upload.map(|_| ("multipart/related".to_owned(), related)));
        let path = format!("/{}{}", self.0["servicePath"].as_str()?, method["path"].as_str()?);
        Some(Operation {
            method: method["httpMethod"].as_str()?.to_owned(),
            paths: [path].into_iter().chain(upload.map(str::to_owned)).collect(),
            parameters: object_of(
                listed.iter().map(|(name, schema, is_required)| (*name, schema, *is_required)),
            ),
            needs_body: !bodies.is_empty(),
            bodies,
        })
    }

    /// Telegram takes either method, and the fields in the query or in any kind of body.
    fn in_bot_api(&self, name: &str, request: &Seen) -> Option<Operation> {
        let fields = self.of_bot_api(self.0["methods"].get(name)?);
        let (mut parameters, bodies) = match request.bytes.is_empty() {
            true => (fields, Map::new()),
            false => (
                object_of([].into_iter()),
                ["application/json", "multipart/form-data"]
                    .map(|it| (it.to_owned(), fields.clone()))
                    .into_iter()
                    .collect(),
            ),
        };
        parameters["properties"][TOKEN] = json!({});
        let (method, paths) = (request.method.to_string(), vec![format!("/bot{{{TOKEN}}}/{name}")]);
        Some(Operation { method, paths, parameters, bodies, needs_body: false })
    }

    fn of_bot_api(&self, described: &Value) -> Value {
        fn schema(kind: &str) -> Value {
            match kind {
                "String" | "Integer" | "Boolean" => json!({"type": kind.to_lowercase()}),
                "InputFile" => json!({"format": "binary"}),
                _ => kind
                    .strip_prefix("Array of ")
                    .map_or(json!({"$ref": kind}), |it| json!({"type": "array", "items": schema(it)})),
            }
        }
        let either = |field: &Value| json!({"anyOf": Vec::from_iter(field["types"].as_array().unwrap().iter().map(|it| schema(it.as_str().unwrap())))});
        let fields: Vec<_> =
            described["fields"].as_array().into_iter().flatten().map(|it| (it, either(it))).collect();
        object_of(
            fields.iter().map(|(it, schema)| (it["name"].as_str().unwrap(), schema, it["required"] == true)),
        )
    }

    fn resolve(&self, schema: &Value) -> Value {
        match schema["$ref"].as_str() {
            None => schema.clone(),
            Some(name) => match name.strip_prefix('#') {
                Some(pointer) => self.resolve(self.0.pointer(pointer).unwrap()),
                None => self.0["schemas"]
                    .get(name)
                    .cloned()
                    .unwrap_or_else(|| self.of_bot_api(&self.0["types"][name])),
            },
        }
    }

    /// A schema with all that it is combined from, in any way.
    fn variants(&self, schema: &Value) -> Vec<Value> {
        let schema = self.resolve(schema);
        let parts = ["allOf", "anyOf", "oneOf"].iter().filter_map(|word| schema[word].as_array()).flatten();
        parts.flat_map(|part| self.variants(part)).chain([schema.clone()]).collect()
    }

    /// Reads the texts of a query or a form as what the schema takes them for.
    fn typed(&self, given: Vec<(String, String)>, schema: &Value) -> Value {
        let mut typed = json!({});
        for (name, text) in given {
            let described = self
                .variants(schema)
                .iter()
                .flat_map(|it| self.variants(&it["properties"][&name]))
                .collect::<Vec<_>>();
            let takes = |kind: &str| described.iter().any(|it| is_of_type(it, kind));
            if takes("array") && !text.starts_with('[') {
                let earlier = typed[&name].as_array().cloned().unwrap_or_default();
                typed[&name] = earlier.into_iter().chain(text.split(',').map(Value::from)).collect();
            } else {
                let is_text = takes("string") && !described.iter().any(is_file);
                typed[&name] = text.parse().ok().filter(|_| !is_text).unwrap_or(text.into());
            }
        }
        typed
    }

    fn check(&self, schema: &Value, value: &Value, at: &str, faults: &mut Vec<String>) {
        self.check_constraints(schema, value, at, faults);
        self.check_names(&self.variants(schema), value, at, faults);
    }

    /// Every name must be in one of the variants, unless they name none or say what any other holds.
    fn check_names(&self, variants: &[Value], value: &Value, at: &str, faults: &mut Vec<String>) {
        let within = |find: &dyn Fn(&Value) -> Option<&Value>| {
            variants.iter().filter_map(find).flat_map(|it| self.variants(it)).collect::<Vec<_>>()
        };
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.check_names(&within(&|it| it.get("items")), item, &format!("{at}[{index}]"), faults);
        }
        let names_any = variants.iter().any(|it| it.get("properties").is_some());
        for (name, field) in value.as_object().into_iter().flatten().filter(|_| names_any) {
            let inner = within(&|it| {
                it["properties"].get(name).or(it.get("additionalProperties").filter(|it| it.is_object()))
            });
            faults.extend(inner.is_empty().then(|| format!("{at}.{name} is unknown")));
            self.check_names(&inner, field, &format!("{at}.{name}"), faults);
        }
    }

    fn check_constraints(&self, schema: &Value, value: &Value, at: &str, faults: &mut Vec<String>) {
        let schema = self.resolve(schema);
        let faults_of = |part: &Value| {
            let mut faults = Vec::new();
            self.check_constraints(part, value, at, &mut faults);
            faults
        };
        faults.extend(schema["allOf"].as_array().into_iter().flatten().flat_map(faults_of));
        for choices in ["anyOf", "oneOf"].iter().filter_map(|word| schema[word].as_array()) {
            faults.extend(choices.iter().map(faults_of).min_by_key(Vec::len).unwrap_or_default());
        }
        if is_file(&schema) {
            return faults.extend(value.get("file").is_none().then(|| format!("{at} is no file")));
        }
        // What is left are the words that need no other schema. Google writes the bounds of numbers as texts.
        let words = [
            "type",
            "enum",
            "const",
            "pattern",
            "minLength",
            "maxLength",
            "minItems",
            "maxItems",
            "minimum",
            "maximum",
            "required",
        ];
        let own = words.iter().filter_map(|word| match (*word, schema.get(word)?) {
            ("required", Value::Bool(_)) => None,
            ("type", kind) if kind == "any" => None,
            ("minimum" | "maximum", Value::String(bound)) => Some((*word, bound.parse().unwrap())),
            (word, value) => Some((word, value.clone())),
        });
        let validator = jsonschema::draft202012::new(&own.collect()).unwrap();
        faults.extend(validator.iter_errors(value).map(|error| format!("{at}: {error}")));
        for (name, field) in
            value.as_object().into_iter().flatten().filter(|_| schema.get("properties").is_some())
        {
            self.check_constraints(&schema["properties"][name], field, &format!("{at}.{name}"), faults);
        }
        for (index, item) in
            value.as_array().into_iter().flatten().enumerate().filter(|_| schema.get("items").is_some())
        {
            self.check_constraints(&schema["items"], item, &format!("{at}[{index}]"), faults);
        }
    }
}

fn is_file(schema: &Value) -> bool {
    schema["format"] == "binary" || schema["contentEncoding"] == "binary"
}

fn is_of_type(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.contains(&kind.into()))
}

fn object_of<'a>(fields: impl Iterator<Item = (&'a str, &'a Value, bool)>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, is_required) in fields {
        properties.insert(name.to_owned(), schema.clone());
        required.extend(Some(name).filter(|name| is_required && !required.contains(name)));
    }
    json!({"properties": properties, "required": required})
}

/// Discord takes the other fields of a multipart body in one part of JSON.
fn form_fields(body: &Value) -> Vec<(String, String)> {
    let fields = [body, &body["payload_json"]].into_iter().filter_map(Value::as_object).flatten();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    fields
        .filter(|(name, _)| *name != "payload_json")
        .map(|(name, value)| (name.clone(), text(value)))
        .collect()
}

/// The values of a template's parameters, if the path fits it.
fn path_values(template: &str, path: &str) -> Option<Vec<(String, String)>> {
    let Some((start, rest)) = template.split_once('{') else { return (template == path).then(Vec::new) };
    let ((name, rest), path) = (rest.split_once('}')?, path.strip_prefix(start)?);
    let (spans, name) = (name.starts_with('+'), name.trim_start_matches('+'));
    (usize::from(!spans)..=path.len()).find_map(|length| {
        let (value, after) =
            path.split_at_checked(length).filter(|(value, _)| spans || !value.contains('/'))?;
        let decoded = url::form_urlencoded::parse(value.as_bytes()).map(|(text, _)| text).collect();
        Some([vec![(name.to_owned(), decoded)], path_values(rest, after)?].concat())
    })
}
