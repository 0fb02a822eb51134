//! Fitting a history to the model that is about to read it, the same way for every protocol.
//!
//! How a message is fitted depends only on the messages before it, so a longer history keeps the same start.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use gangway_core::message::{AssistantMessage, Call, CallId, Content, Image, Message};
use gangway_core::model::{ModelName, ModelRequest, ToolChoice, ToolSchema};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::catalog::Model;
use crate::vendor::{Forcing, Vendor};
use crate::wire::Protocol;

/// The shortest limit among vendors.
const MAX_FOREIGN_ID_BYTES: usize = 40;
const MAX_OWN_ID_BYTES: usize = 64;
const MAX_TOOL_NAME_BYTES: usize = 64;

/// A request that only needs writing down.
pub struct Replay<'a> {
    pub name: &'a str,
    pub vendor: &'a Vendor,
    pub model: &'a Model,
    pub system: Option<&'a str>,
    tools: Vec<&'a ToolSchema>,
    /// Always `Auto` when there are no tools.
    pub tool_choice: ToolChoice,
    pub entries: Vec<Entry<'a>>,
    /// Whether `entries` hold words that stand in for a forced choice, and are not part of the history.
    pub is_steered: bool,
    /// A digest, so that the vendor does not learn the user's name.
    pub cache_key: String,
}

pub enum Entry<'a> {
    User(Shown<'a>),
    /// Never empty.
    Assistant(Vec<Part<'a>>),
    Results(Vec<Answer<'a>>),
}

/// Text, with the images that go with it.
pub struct Shown<'a> {
    pub text: Cow<'a, str>,
    pub images: &'a [Image],
}

pub struct Answer<'a> {
    pub id: &'a str,
    pub shown: Shown<'a>,
    pub is_error: bool,
}

pub struct Part<'a> {
    pub said: Said<'a>,
    /// What this very model attached. It is empty for another's, and never empty on reasoning.
    pub fields: Map<String, Value>,
}

pub enum Said<'a> {
    /// Never blank.
    Text(&'a str),
    Reasoning,
    Call {
        id: &'a str,
        tool: String,
        arguments: Value,
    },
}

impl<'a> Replay<'a> {
    /// `so_far` is the reply before a pause, and is otherwise empty.
    pub fn new(
        request: ModelRequest<'a>,
        so_far: &'a AssistantMessage,
        vendor: &'a Vendor,
        model: &'a Model,
    ) -> Self {
        let mut fitter = Fitter {
            reader: request.model,
            protocol: vendor.protocol,
            vision: model.vision,
            ids: HashMap::new(),
            taken: HashSet::new(),
        };
        let mut replay = Self {
            name: request.model.name(),
            vendor,
            model,
            system: Some(request.prompt.system.as_str()).filter(|system| !system.trim().is_empty()),
            tools: request.prompt.tools.iter().collect(),
            tool_choice: ToolChoice::Auto,
            entries: request.messages.iter().filter_map(|message| fitter.entry(message)).collect(),
            is_steered: false,
            cache_key: hex::encode(&Sha256::digest(request.cache_key)[..16]),
        };
        if !replay.tools.is_empty() {
            replay.choose(request.tool_choice);
        }
        replay.entries.extend(fitter.assistant(so_far));
        replay
    }

    /// The tools in a protocol's shape, or nothing in place of an empty list, which is refused.
    pub fn tools_as(&self, shape: fn(&ToolSchema) -> Value) -> Option<Value> {
        (!self.tools.is_empty()).then(|| self.tools.iter().copied().map(shape).collect())
    }

    pub fn has_images(&self) -> bool {
        self.entries.iter().any(|entry| match entry {
            Entry::User(shown) => !shown.images.is_empty(),
            Entry::Assistant(_) => false,
            Entry::Results(answers) => answers.iter().any(|answer| !answer.shown.images.is_empty()),
        })
    }

    fn choose(&mut self, choice: &ToolChoice) {
        let forcing = if self.model.can_be_forced { self.vendor.forcing } else { Forcing::Words };
        match (choice, forcing) {
            (ToolChoice::None, _) if self.vendor.bars_tools_by_omission => self.tools.clear(),
            (ToolChoice::Required, Forcing::Words) => self.steer("one of your tools"),
            (ToolChoice::Tool(name), Forcing::Words) => self.steer(&format!("the tool {name}")),
            (ToolChoice::Tool(name), Forcing::Offer) if self.tools.iter().any(|tool| tool.name == *name) => {
                self.tools.retain(|tool| tool.name == *name);
                self.tool_choice = ToolChoice::Required;
            }
            _ => self.tool_choice = choice.clone(),
        }
    }

    fn steer(&mut self, what: &str) {
        let text = format!("[Your next reply must call {what}.]").into();
        self.entries.push(Entry::User(Shown { text, images: &[] }));
        self.is_steered = true;
    }
}

struct Fitter<'a> {
    reader: &'a ModelName,
    protocol: Protocol,
    vision: bool,
    ids: HashMap<&'a CallId, &'a str>,
    taken: HashSet<&'a str>,
}

impl<'a> Fitter<'a> {
    fn entry(&mut self, message: &'a Message) -> Option<Entry<'a>> {
        match message {
            Message::User(user) => Some(Entry::User(self.show(&user.text, &user.images))),
            Message::Assistant(assistant) => self.assistant(assistant),
            Message::Results(results) => {
                let answers = results.iter().map(|result| Answer {
                    id: self.ids.get(&result.call).copied().unwrap_or(result.call.as_str()),
                    shown: self.show(&result.content, &result.images),
                    is_error: result.is_error,
                });
                Some(Entry::Results(answers.collect()))
            }
        }
    }

    fn assistant(&mut self, message: &'a AssistantMessage) -> Option<Entry<'a>> {
        let is_own = message.model == *self.reader;
        let mut parts = Vec::new();
        for block in &message.blocks {
            let fields = if is_own { self.protocol.fields_of(block) } else { Map::new() };
            let said = match &block.content {
                Content::Text(text) if !text.trim().is_empty() => Said::Text(text),
                Content::Reasoning(_) if !fields.is_empty() => Said::Reasoning,
                Content::Text(_) | Content::Reasoning(_) => continue,
                Content::Call(call) => Said::Call {
                    id: self.id_for(call, is_own),
                    tool: portable_name(&call.tool),
                    arguments: call.arguments.to_object().into(),
                },
            };
            parts.push(Part { said, fields });
        }
        // Vendors refuse reasoning that leads to nothing, as it does once a reply's calls have been removed.
        while parts.pop_if(|part| matches!(part.said, Said::Reasoning)).is_some() {}
        (!parts.is_empty()).then_some(Entry::Assistant(parts))
    }

    /// The provider's id where it will do, since signatures and chat templates can depend on it.
    fn id_for(&mut self, call: &'a Call, is_own: bool) -> &'a str {
        let given = call.provider_id.as_str();
        let is_safe = if is_own && self.protocol != Protocol::Anthropic {
            given.len() <= MAX_OWN_ID_BYTES && given.bytes().all(|byte| byte.is_ascii_graphic())
        } else {
            given.len() <= MAX_FOREIGN_ID_BYTES && given.chars().all(is_portable)
        };
        let id = if is_safe && !given.is_empty() && !self.taken.contains(given) {
            given
        } else {
            call.id.as_str()
        };
        self.taken.insert(id);
        self.ids.insert(&call.id, id);
        id
    }

    fn show(&self, text: &'a str, images: &'a [Image]) -> Shown<'a> {
        if self.vision || images.is_empty() {
            return Shown { text: text.into(), images };
        }
        let text = format!("{text}\n[Images left out, since this model cannot see them: {}]", images.len());
        Shown { text: text.into(), images: &[] }
    }
}

/// A model can make up a name that its own vendor then refuses in the history.
fn portable_name(name: &str) -> String {
    let characters = name.chars().map(|character| if is_portable(character) { character } else { '_' });
    let lead = (!name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')).then_some('_');
    lead.into_iter().chain(characters).take(MAX_TOOL_NAME_BYTES).collect()
}

fn is_portable(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
