//! Filling in one request of a manifest. Each value is encoded for the place that it goes to.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use super::Service;
use super::manifest::{Shapes, Tool};
use super::template::{Piece, Scope, Template, items_of, text_of};
use crate::oauth::{FORM, JSON};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const SEGMENTS: &AsciiSet = &SEGMENT.remove(b'/').remove(b':');
const BYTES: &str = "application/octet-stream";

#[derive(Clone)]
pub struct Prepared {
    pub method: Method,
    pub url: Url,
    /// With the credentials.
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// `paging` goes where the request has its other fields.
pub fn prepare(
    service: &Service,
    step: &Tool,
    scope: Scope,
    paging: Map<String, Value>,
) -> Result<Prepared, String> {
    let line = step.request.as_ref().ok_or("it has no request")?;
    let is_in_body = step.json.is_some() || step.form.is_some();
    let (in_body, in_query) = if is_in_body { (paging, Map::new()) } else { (Map::new(), paging) };
    let mut url = url(service, &line.target, scope)?;
    for (name, value) in filled(&step.query, scope)?.into_iter().chain(in_query) {
        url.query_pairs_mut().extend_pairs(items_of(value).iter().map(|item| (&name, text_of(item))));
    }
    let (media_type, body) = body(step, scope, in_body)?.unzip();
    let mut fields =
        Vec::from_iter(media_type.map(|media_type| (CONTENT_TYPE.to_string(), Value::from(media_type))));
    let bearer =
        || (AUTHORIZATION.to_string(), format!("Bearer {}", text_of(&scope.call["auth"]["token"])).into());
    fields.extend(service.manifest.auth.headers.is_none().then(bearer));
    for table in service.manifest.auth.headers.iter().chain([&service.manifest.headers, &step.headers]) {
        fields.extend(filled(table, scope)?);
    }
    let mut headers = HeaderMap::new();
    for (name, value) in fields {
        let wrong = || format!("the header {name} cannot hold a line break or the like");
        let mut value = HeaderValue::try_from(text_of(&value)).map_err(|_| wrong())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(&name).map_err(|_| wrong())?, value);
    }
    Ok(Prepared { method: line.method.clone(), url, headers, body: body.unwrap_or_default() })
}

pub fn filled(table: &Shapes, scope: Scope) -> Result<Map<String, Value>, String> {
    let mut fields = Map::new();
    for (name, shape) in table {
        fields.extend(shape.fill(scope)?.map(|value| (name.clone(), value)));
    }
    Ok(fields)
}

fn url(service: &Service, target: &Template, scope: Scope) -> Result<Url, String> {
    if let Some(Piece::Blank(_)) = target.0.first() {
        let given = target.text(scope)?.and_then(|text| Url::parse(&text).ok());
        return given.ok_or_else(|| format!("{} gave no address for this", service.manifest.title));
    }
    let mut path = String::new();
    for piece in &target.0 {
        match piece {
            Piece::Text(text) => path += text,
            Piece::Blank(blank) => {
                let (name, value) =
                    (blank.needs(), blank.fill(scope)?.as_ref().map(text_of).unwrap_or_default());
                let (value, set) =
                    if blank.spans { (value.trim_matches('/'), SEGMENTS) } else { (&*value, SEGMENT) };
                if let Some(name) = name.filter(|_| value.trim().is_empty()) {
                    return Err(format!("`{name}` is empty or was not found"));
                }
                // Some servers decode a slash before they resolve the path.
                if value.split(['/', '\\']).any(|segment| matches!(segment, "." | "..")) {
                    return Err(format!("`{}` cannot be or hold `.` or `..`", name.unwrap_or("a path")));
                }
                path.extend(utf8_percent_encode(value, set));
            }
        }
    }
    Url::parse(&format!("{}{path}", service.base_url.as_str().trim_end_matches('/')))
        .map_err(|it| it.to_string())
}

/// With its media type.
fn body(step: &Tool, scope: Scope, paging: Map<String, Value>) -> Result<Option<(String, Bytes)>, String> {
    Ok(Some(if let Some(shape) = &step.json {
        let mut json = shape.fill_whole(scope)?;
        json.as_object_mut().into_iter().for_each(|fields| fields.extend(paging.clone()));
        (JSON.to_owned(), json.to_string().into())
    } else if let Some(table) = &step.form {
        let fields =
            filled(table, scope)?.into_iter().chain(paging).map(|(name, value)| (name, text_of(&value)));
        (
            FORM.to_owned(),
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into(),
        )
    } else if let Some(table) = &step.multipart {
        let named = filled(table, scope)?.into_iter().map(|(name, value)| (Some(name), value));
        multipart("form-data", named, scope)
    } else if let Some((about, file)) = &step.related {
        multipart("related", [(None, about.fill_whole(scope)?), (None, file.fill_whole(scope)?)], scope)
    } else if let Some(template) = &step.body {
        let (media_type, bytes) = content(&template.fill(scope)?.unwrap_or_default(), scope);
        (media_type.unwrap_or_else(|| "text/plain; charset=utf-8".to_owned()), bytes)
    } else {
        return Ok(None);
    }))
}

/// A plain text has no media type.
fn content(value: &Value, scope: Scope) -> (Option<String>, Bytes) {
    match scope.file(value) {
        Some(bytes) => (Some(media_type_of(&text_of(&value["name"]))), bytes.clone()),
        None => ((value.is_object() || value.is_array()).then(|| JSON.to_owned()), text_of(value).into()),
    }
}

pub fn media_type_of(file_name: &str) -> String {
    mime_guess::from_path(file_name).first_raw().unwrap_or(BYTES).to_owned()
}

/// Written whole, so that it can be sent again after a token was renewed.
fn multipart(
    kind: &str,
    parts: impl IntoIterator<Item = (Option<String>, Value)>,
    scope: Scope,
) -> (String, Bytes) {
    let (boundary, mut body) = (hex::encode(rand::random::<[u8; 16]>()), Vec::new());
    let quoted = |name: &str| name.replace(|next: char| next.is_control() || "\"\\".contains(next), "_");
    for (name, value) in parts {
        let (media_type, bytes) = content(&value, scope);
        let file_name =
            scope.file(&value).map(|_| format!("; filename=\"{}\"", quoted(&text_of(&value["name"]))));
        let disposition = |name: String| {
            format!(
                "Content-Disposition: form-data; name=\"{}\"{}\r\n",
                quoted(&name),
                file_name.unwrap_or_default()
            )
        };
        let head =
            [name.map(disposition), media_type.map(|media_type| format!("Content-Type: {media_type}\r\n"))];
        body.extend(
            format!("--{boundary}\r\n{}\r\n", head.into_iter().flatten().collect::<String>()).bytes(),
        );
        body.extend_from_slice(&bytes);
        body.extend(b"\r\n");
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    (format!("multipart/{kind}; boundary={boundary}"), body.into())
}
