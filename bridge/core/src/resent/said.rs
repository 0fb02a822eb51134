//! The messages of a resent chat, and how they reach a model.

use bytes::Bytes;
use gangway_protocol::text;
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::http_request::HttpRequest;
use serde_json::{Map, Value};

use super::ExchangeRecord;
use crate::agent::Agent;
use crate::attachment::{Attachment, MAX_ATTACHMENTS};
use crate::message::{AssistantMessage, Block, Content, Image, ImageType, Message, UserMessage};
use crate::model::ModelName;
use crate::{Bridge, Caller, Error};

/// Of an answer that broke off, the end is what the model needs to go on from.
const MAX_BROKEN_OFF_BYTES: usize = 20_000;

/// A user's message, and the answer to it. Either can be blank.
#[derive(Debug, Default)]
pub struct Exchange {
    pub asked: Said,
    pub answer: String,
}

#[derive(Debug, Default)]
pub struct Said {
    pub text: String,
    pub enclosures: Vec<Enclosure>,
}

#[derive(Debug)]
pub enum Enclosure {
    File { name: String, data: Bytes },
    Url(String),
}

impl Said {
    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.enclosures.is_empty()
    }

    /// As text alone.
    pub(super) fn described(&self) -> String {
        self.enclosures.iter().fold(self.text.clone(), |text, enclosure| text + &enclosure.absence())
    }

    /// For a message that no sandbox has seen, so that only the pictures that need no converting come along.
    pub(super) fn to_message(&self, agent: &Agent) -> Message {
        let (mut text, mut images) = (self.text.clone(), Vec::new());
        for enclosure in &self.enclosures {
            match enclosure.image() {
                Some(image) => images.push(image),
                None => text += &enclosure.absence(),
            }
        }
        let text = if text.trim().is_empty() { "[No text.]".to_owned() } else { text };
        Message::User(UserMessage { text: agent.secrets.redactor().text(text), images })
    }
}

impl Enclosure {
    pub(super) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::File { data, .. } => data,
            Self::Url(url) => url.as_bytes(),
        }
    }

    fn image(&self) -> Option<Image> {
        let Self::File { data, .. } = self else { return None };
        let media_type = match **data {
            [0x89, b'P', b'N', b'G', ..] => ImageType::Png,
            [0xff, 0xd8, 0xff, ..] => ImageType::Jpeg,
            _ => return None,
        };
        (data.len() <= Image::MAX_BYTES).then(|| Image::new(media_type, data))
    }

    fn absence(&self) -> String {
        let (Self::File { name, .. } | Self::Url(name)) = self;
        format!("\n[{:?} came with this message, but you cannot see it.]", text::preview(name, 500))
    }
}

/// Adds exchanges that no conversation holds to a history.
pub(super) fn append(messages: &mut Vec<Message>, exchanges: &[Exchange], agent: &Agent, model: &ModelName) {
    for Exchange { asked, answer } in exchanges {
        messages.push(asked.to_message(agent));
        messages.extend(reply(answer, agent, model));
    }
}

/// Tells the model what the user has of an answer that was stopped, since no history holds half a reply.
pub(super) fn broken_off(record: &ExchangeRecord, answer: &str) -> Option<String> {
    let seen = text::tail(answer.trim(), MAX_BROKEN_OFF_BYTES);
    (record.answered.is_none() && !seen.is_empty())
        .then(|| format!("[Your last answer broke off. The user has this much of it: {seen:?}]"))
}

/// Puts an answer that the user has edited in the place of the model's own.
pub(super) fn replace_answer(messages: &mut Vec<Message>, answer: &str, agent: &Agent, model: &ModelName) {
    messages.pop_if(|last| matches!(last, Message::Assistant(_)));
    if !messages.is_empty() {
        messages.extend(reply(answer, agent, model));
    }
}

fn reply(answer: &str, agent: &Agent, model: &ModelName) -> Option<Message> {
    let content = Content::Text(agent.secrets.redactor().text(answer.trim().to_owned()));
    let reply = AssistantMessage { model: model.clone(), blocks: vec![Block { content, opaque: None }] };
    (!answer.trim().is_empty()).then_some(Message::Assistant(reply))
}

impl Bridge {
    pub(super) async fn attachments_of(
        &self,
        agent: &Agent,
        enclosures: Vec<Enclosure>,
    ) -> Result<Vec<Attachment>, Error> {
        if enclosures.len() > MAX_ATTACHMENTS {
            return Err(Error::Invalid(format!("a message can hold {MAX_ATTACHMENTS} images and files")));
        }
        let mut attachments = Vec::new();
        for enclosure in enclosures {
            attachments.push(match enclosure {
                Enclosure::File { name, data } => Attachment::Data { name, data },
                Enclosure::Url(url) => Attachment::Path(self.download(agent, url).await?),
            });
        }
        Ok(attachments)
    }

    /// As a call of the agent's own, so that its egress policy and permissions hold. Returns the file's path.
    async fn download(&self, agent: &Agent, url: String) -> Result<String, Error> {
        let caller = Caller { agent: agent.id.clone(), conversation: None, seed: None };
        let arguments = Map::from_iter([("url".to_owned(), url.as_str().into())]);
        let why = match self.call_tool(caller, HttpRequest::NAME.to_owned(), arguments).await {
            Ok(result) => {
                let detail = |name| result.details.get(name).unwrap_or(&Value::Null);
                match detail("path").as_str() {
                    Some(path) if detail("status") == 200 && detail("incomplete").is_null() => {
                        return Ok(path.to_owned());
                    }
                    _ => result.content,
                }
            }
            Err(Error::NoSuchTool(why)) => why,
            Err(other) => return Err(other),
        };
        Err(Error::Invalid(format!(
            "no image came from {}, so send it as a data URL. {}",
            text::preview(&url, 200),
            text::preview(&why, 400)
        )))
    }
}
