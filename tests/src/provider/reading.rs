//! Going through a request: the rules that vendors share, and what a test is shown of it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::INPUT_TOKENS;
use super::vendor::Vendor;

/// A valid request, the same whichever vendor it was for.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// The vendor's own name for it, without `vendor/`.
    pub model: String,
    pub system: String,
    pub tools: Vec<String>,
    /// By `tool_choice`, or by offering none.
    pub tools_barred: bool,
    /// By `tool_choice`, or by the words that the bridge adds for a model that cannot be forced.
    pub forced_tool: Option<String>,
    pub user_texts: Vec<String>,
    pub assistant_texts: Vec<String>,
    pub results: Vec<SeenResult>,
    pub images: usize,
    /// How many replies came back with their reasoning.
    pub reasoning_replayed: usize,
    pub body: Value,
    /// The key that it came with.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeenResult {
    pub content: String,
    /// Only Anthropic's protocol can say so.
    pub is_error: bool,
}

/// The error is the reason for a refusal.
pub type Verdict<T = ()> = Result<T, String>;

const MAX_TOOLS: usize = 128;
const MAX_IMAGE_SIDE: u32 = 2_000;
const MAX_IMAGE_BYTES: usize = 5_000_000;

pub struct Reading {
    pub vendor: Vendor,
    pub seen: Seen,
    /// Tells this request's ids from those of others.
    pub serial: usize,
    /// The fresh input that it is billed.
    pub input_tokens: u64,
    /// The prefix before the calls that the request ends by answering, if they came without their reasoning.
    pub unsigned_round: Option<u64>,
    /// All that has been read so far.
    prefix: DefaultHasher,
    call_ids: HashSet<String>,
    unanswered: Vec<String>,
    ends_with_assistant: bool,
}

impl Reading {
    pub fn start(vendor: Vendor, serial: usize, body: &Value) -> Verdict<Self> {
        let seen = Seen { model: string(body, "model")?.to_owned(), body: body.clone(), ..Seen::default() };
        require(vendor == Vendor::Local || !seen.model.contains('/'), "model: not found")?;
        require(body["tools"].is_array() || body["tool_choice"].is_null(), "tool_choice needs tools")?;
        require(body["tools"].as_array().is_none_or(|tools| !tools.is_empty()), "tools: empty array")?;
        let mut prefix = DefaultHasher::new();
        (&seen.model, body["tools"].to_string()).hash(&mut prefix);
        let (call_ids, unanswered) = Default::default();
        Ok(Self {
            vendor,
            seen,
            serial,
            input_tokens: INPUT_TOKENS,
            unsigned_round: None,
            prefix,
            call_ids,
            unanswered,
            ends_with_assistant: true,
        })
    }

    pub fn finish(&mut self) -> Verdict {
        self.all_answered()?;
        self.seen.tools_barred |= self.seen.tools.is_empty();
        let steering = self.seen.user_texts.pop_if(|text| text.starts_with("[Your next reply must call "));
        if let Some((_, tool)) =
            steering.as_ref().and_then(|text| text.strip_suffix(".]")?.split_once("the tool "))
        {
            self.force(tool)?;
        }
        require(!self.ends_with_assistant, "the conversation must end with a user message or results")
    }

    /// Marks a part of the request as read.
    pub fn pass(&mut self, part: &Value) {
        part.to_string().hash(&mut self.prefix);
    }

    pub fn prefix(&self) -> u64 {
        self.prefix.finish()
    }

    /// A signature that only this model accepts, and only for the same `subject`.
    pub fn sign(&self, subject: impl Hash) -> String {
        let mut hasher = DefaultHasher::new();
        (self.vendor.name(), &self.seen.model, subject).hash(&mut hasher);
        BASE64_STANDARD.encode(hasher.finish().to_be_bytes())
    }

    pub fn tool(&mut self, tool: &Value, schema_key: &str) -> Verdict {
        let (name, schema) = (tool_name(tool)?, &tool[schema_key]);
        require(!self.seen.tools.iter().any(|other| other == name), "tool names must be unique")?;
        require(self.seen.tools.len() < MAX_TOOLS, "too many tools")?;
        require(schema["type"] == "object", format!("{name}: the schema must be of an object"))?;
        let at_root =
            ["oneOf", "anyOf", "allOf", "enum", "const", "not"].into_iter().find(|key| has(schema, key));
        require(at_root.is_none(), format!("{name}: {at_root:?} is not supported at the top of a schema"))?;
        self.schema(schema).map_err(|reason| format!("{name}: {reason}"))?;
        self.seen.tools.push(name.to_owned());
        Ok(())
    }

    pub fn force(&mut self, tool: &str) -> Verdict {
        self.seen.forced_tool = Some(tool.to_owned());
        require(self.seen.tools.iter().any(|offered| offered == tool), "tool_choice names no tool")
    }

    /// `tool_choice` on either of OpenAI's protocols, which differ in where a forced tool's name is.
    pub fn openai_choice(&mut self, choice: &Value, forced: &Value) -> Verdict {
        self.seen.tools_barred = choice == "none";
        match choice {
            Value::Null => Ok(()),
            Value::String(mode) => {
                require(["auto", "none", "required"].contains(&mode.as_str()), "bad tool_choice")
            }
            _ => self.force(string(forced, "name")?),
        }
    }

    pub fn user_text(&mut self, text: &str) -> Verdict {
        self.all_answered()?;
        (self.ends_with_assistant, self.unsigned_round) = (false, None);
        self.seen.user_texts.push(filled(text)?.to_owned());
        Ok(())
    }

    /// Comes before the text and the calls of a reply.
    pub fn assistant(&mut self, has_reasoning: bool) -> Verdict {
        self.ends_with_assistant = true;
        self.unsigned_round = (!has_reasoning).then(|| self.prefix());
        self.seen.reasoning_replayed += usize::from(has_reasoning);
        self.all_answered()
    }

    pub fn assistant_text(&mut self, text: &str) -> Verdict {
        self.seen.assistant_texts.push(filled(text)?.to_owned());
        Ok(())
    }

    pub fn call(&mut self, id: &str, function: &Value, arguments: &Value) -> Verdict {
        tool_name(function)?;
        require(is_identifier(id), format!("malformed call id {id:?}"))?;
        require(self.call_ids.insert(id.to_owned()), format!("call ids must be unique: {id}"))?;
        self.unanswered.push(id.to_owned());
        require(arguments.is_object(), "a call's arguments must be a JSON object")
    }

    pub fn result(&mut self, id: &str, content: String, is_error: bool) -> Verdict {
        let position = self.unanswered.iter().position(|call| call == id);
        self.unanswered.remove(position.ok_or_else(|| format!("the result for {id} follows no such call"))?);
        require(!content.is_empty(), "a result must have content")?;
        self.ends_with_assistant = false;
        self.seen.results.push(SeenResult { content, is_error });
        Ok(())
    }

    pub fn all_answered(&self) -> Verdict {
        require(
            self.unanswered.is_empty(),
            format!("calls without results right after: {:?}", self.unanswered),
        )
    }

    pub fn image_url(&mut self, url: &str) -> Verdict {
        let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let (media_type, data) = parts.ok_or("an image must be a data URL")?;
        self.image(media_type, data)
    }

    pub fn image(&mut self, media_type: &str, data: &str) -> Verdict {
        let file = BASE64_STANDARD.decode(data).map_err(|_| "image data is not base64")?;
        require(file.len() <= MAX_IMAGE_BYTES, "image exceeds 5 MB")?;
        let reader = image::ImageReader::new(Cursor::new(file)).with_guessed_format().unwrap();
        let is_as_named = reader.format().is_some_and(|format| format.to_mime_type() == media_type);
        require(is_as_named, "image does not match its media type")?;
        let (width, height) = reader.into_dimensions().map_err(|_| "could not process image")?;
        self.seen.images += 1;
        require(width.max(height) <= MAX_IMAGE_SIDE, "image dimensions exceed 2000 pixels")
    }

    fn schema(&self, schema: &Value) -> Verdict {
        if self.vendor == Vendor::Gemini {
            let refused = ["const", "$schema", "$ref", "$defs"].into_iter().find(|key| has(schema, key));
            if refused.is_some() || schema["type"].is_array() {
                return Err(format!("unsupported in {schema}"));
            }
        }
        require(schema["type"] != "array" || has(schema, "items"), "an array needs items")?;
        require(!items(&schema["enum"]).contains(&Value::Null), "null in an enum")?;
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            require(is_identifier(&key.replace('.', "_")), format!("malformed property key {key:?}"))?;
            self.schema(property)?;
        }
        let branches = ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
        let inner = branches.chain([&schema["items"], &schema["additionalProperties"]]);
        inner.filter(|inner| inner.is_object()).try_for_each(|inner| self.schema(inner))
    }
}

pub fn require(holds: bool, reason: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(reason.into()) }
}

/// Refuses any field but those named, which are separated by spaces.
pub fn only(object: &Value, known: &str) -> Verdict {
    let mut keys = object.as_object().ok_or_else(|| format!("not an object: {object}"))?.keys();
    keys.try_for_each(|key| {
        require(known.split(' ').any(|known| known == key), format!("unknown field {key}"))
    })
}

pub fn string<'a>(object: &'a Value, key: &str) -> Verdict<&'a str> {
    object[key].as_str().ok_or_else(|| format!("{key}: a string is required"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Content as a list of parts. A plain string is one part of the given type.
pub fn parts(content: &Value, text_type: &str) -> Verdict<Vec<Value>> {
    match content {
        Value::String(text) => Ok(vec![serde_json::json!({"type": text_type, "text": text})]),
        Value::Array(parts) if !parts.is_empty() => Ok(parts.clone()),
        _ => Err("content must not be empty".into()),
    }
}

/// Arguments that are sent as JSON text.
pub fn arguments(call: &Value) -> Verdict<Value> {
    serde_json::from_str(string(call, "arguments")?).map_err(|_| "arguments are not valid JSON".into())
}

pub fn has(object: &Value, key: &str) -> bool {
    object.get(key).is_some()
}

fn tool_name(tool: &Value) -> Verdict<&str> {
    let name = string(tool, "name")?;
    let starts_well = name.starts_with(|first: char| first == '_' || first.is_ascii_alphabetic());
    require(starts_well && is_identifier(name), format!("malformed tool name {name:?}")).map(|()| name)
}

fn is_identifier(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn filled(text: &str) -> Verdict<&str> {
    require(!text.trim().is_empty(), "text must contain more than white space").map(|()| text)
}
