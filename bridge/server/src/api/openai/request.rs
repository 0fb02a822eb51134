//! Reading a request. It is in a vendor's shape, so a field that means nothing here is passed over.

use gangway_core::output::OutputSchema;
use gangway_core::resent::{Enclosure, Exchange, Said};
use gangway_core::settings::PromptText;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::not_supported;
use crate::api::Result;
use crate::api::error::ApiError;
use crate::api::extract::decode_base64;

/// What a chat that ends with an answer asks for, as an app's Continue button sends it.
const CONTINUE: &str = "Carry on from where your last answer ends.";
/// How apps put a model's reasoning into the answer that they keep.
const REASONING_TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<details type=\"reasoning\"", "</details>")];

/// Left as JSON, which is what tells a repeat of the request.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Unread(#[schemars(with = "Request")] pub Value);

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "ChatRequest")]
pub struct Request {
    /// One of `/v1/models`, or any `provider/name`. With `:plain` after it, no tools run.
    pub model: Option<String>,
    messages: Vec<Message>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// With the admin key, this picks the agent `openai:<user>`.
    #[schemars(with = "Option<String>")]
    pub user: Option<Value>,
    /// Only 1.
    n: Option<u32>,
    response_format: Option<ResponseFormat>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ResponseFormat {
    Text,
    JsonObject,
    JsonSchema { json_schema: NamedSchema },
}

#[derive(Deserialize, JsonSchema)]
struct NamedSchema {
    schema: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "ChatMessage")]
struct Message {
    role: Role,
    content: Option<Content>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
    Function,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a string, or a list of parts of the types text, image_url, file and input_audio"
)]
#[schemars(rename = "ChatContent")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "ChatPart")]
enum Part {
    Text {
        text: String,
    },
    Refusal {
        refusal: String,
    },
    ImageUrl {
        image_url: ImageUrl,
    },
    File {
        file: FilePart,
    },
    InputAudio {
        input_audio: Audio,
    },
    #[serde(other)]
    #[schemars(skip)]
    Other,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum ImageUrl {
    Described { url: String },
    Bare(String),
}

#[derive(Deserialize, JsonSchema)]
struct FilePart {
    filename: Option<String>,
    /// A data URL, or base64.
    file_data: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Audio {
    data: String,
    format: String,
}

impl Request {
    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn wants_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    pub fn output_schema(&self) -> Result<Option<OutputSchema>> {
        let schema = match &self.response_format {
            None | Some(ResponseFormat::Text) => return Ok(None),
            Some(ResponseFormat::JsonSchema { json_schema: NamedSchema { schema: Some(schema) } }) => {
                schema.clone().into()
            }
            Some(_) => json!({"type": "object"}),
        };
        OutputSchema::new(schema)
            .map(Some)
            .map_err(|why| ApiError::bad_request(format!("response_format: {why}")))
    }

    /// The client's instructions, the exchanges so far, and the new message.
    pub fn read(&self) -> Result<(PromptText, Vec<Exchange>, Said)> {
        if self.n.is_some_and(|count| count != 1) {
            return Err(not_supported("n: each answer would run its own commands, so ask for one at a time"));
        }
        let (mut instructions, mut exchanges) = (Vec::new(), Vec::<Exchange>::new());
        for (index, Message { role, content }) in self.messages.iter().enumerate() {
            let is_newest = index + 1 == self.messages.len();
            let said = content.as_ref().map(|content| content.read(is_newest)).transpose();
            let said =
                said.map_err(|why| ApiError::bad_request(format!("messages[{index}].content: {why}")))?;
            let said = said.unwrap_or_default();
            match (role, exchanges.last_mut()) {
                (Role::System | Role::Developer, _) => instructions.push(said.text),
                (Role::User, _) => exchanges.push(Exchange { asked: said, answer: String::new() }),
                (Role::Tool | Role::Function, _) => {
                    let text = format!("[The result of a tool in the user's app]\n{}", said.text);
                    exchanges.push(Exchange { asked: Said { text, ..said }, answer: String::new() });
                }
                (Role::Assistant, Some(Exchange { answer, .. })) => {
                    // In place, since a request can hold thousands of these in a row.
                    let more = without_reasoning(&said.text);
                    if !answer.is_empty() && !more.is_empty() {
                        answer.push_str("\n\n");
                    }
                    answer.push_str(&more);
                }
                (Role::Assistant, None) => {
                    exchanges
                        .push(Exchange { asked: Said::default(), answer: without_reasoning(&said.text) });
                }
            }
        }
        let instructions = instructions.join("\n\n").try_into();
        let instructions =
            instructions.map_err(|why| ApiError::bad_request(format!("the system message: {why}")))?;
        let message = match exchanges.pop_if(|last| last.answer.is_empty()) {
            Some(last) => last.asked,
            None if exchanges.is_empty() => {
                return Err(ApiError::bad_request("messages: send one of the role `user`"));
            }
            None => Said { text: CONTINUE.to_owned(), enclosures: Vec::new() },
        };
        Ok((instructions, exchanges, message))
    }
}

impl Content {
    /// An older part that cannot be read is passed over, or else the chat could never go on.
    fn read(&self, is_newest: bool) -> std::result::Result<Said, String> {
        let parts = match self {
            Self::Text(text) => return Ok(Said { text: text.clone(), enclosures: Vec::new() }),
            Self::Parts(parts) => parts,
        };
        let (mut texts, mut enclosures) = (Vec::new(), Vec::new());
        for part in parts {
            let enclosure = match part {
                Part::Text { text } | Part::Refusal { refusal: text } => {
                    texts.push(text.as_str());
                    continue;
                }
                Part::ImageUrl { image_url: ImageUrl::Described { url } | ImageUrl::Bare(url) } => image(url),
                Part::File { file: FilePart { filename, file_data: Some(data) } } => file(
                    filename.clone().unwrap_or_default(),
                    data.split_once(";base64,").map_or(data, |(_, data)| data),
                ),
                Part::File { .. } => Err("send a file as `file_data`, since none is stored by id".to_owned()),
                Part::InputAudio { input_audio: Audio { data, format } } => {
                    file(format!("audio.{format}"), data)
                }
                Part::Other => Err("a part's type is text, image_url, file or input_audio".to_owned()),
            };
            match enclosure {
                Err(why) if is_newest => return Err(why),
                read => enclosures.extend(read.ok()),
            }
        }
        Ok(Said { text: texts.join("\n\n"), enclosures })
    }
}

fn image(url: &str) -> std::result::Result<Enclosure, String> {
    if url.starts_with("https://") || url.starts_with("http://") {
        return Ok(Enclosure::Url(url.to_owned()));
    }
    let (media_type, data) = url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"))
        .ok_or("an image's `url` starts with https://, or like data:image/png;base64,")?;
    let extension = media_type.split(['/', ';', '+']).nth(1).unwrap_or("png");
    file(format!("image.{extension}"), data)
}

fn file(name: String, base64: &str) -> std::result::Result<Enclosure, String> {
    let data = decode_base64(base64.to_owned()).map_err(|error| format!("a file is not base64: {error}"))?;
    Ok(Enclosure::File { name, data: data.into() })
}

/// An answer without the reasoning that an app has put into it, at its start or between its parts.
pub fn without_reasoning(answer: &str) -> String {
    let remove = |text: String, (open, close): (&str, &str)| {
        let (mut kept, mut rest) = (String::new(), text.as_str());
        while let Some((before, after)) =
            rest.split_once(open).and_then(|(before, inside)| Some((before, inside.split_once(close)?.1)))
        {
            (kept, rest) = (kept + before + "\n", after);
        }
        kept + rest
    };
    REASONING_TAGS.into_iter().fold(answer.to_owned(), remove).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The instructions, and then each message and answer.
    fn read(messages: Value) -> Vec<String> {
        let request: Request = serde_json::from_value(json!({"messages": messages})).unwrap();
        let (instructions, earlier, message) = request.read().unwrap();
        let earlier = earlier.into_iter().flat_map(|exchange| [exchange.asked.text, exchange.answer]);
        [instructions.as_str().to_owned()].into_iter().chain(earlier).chain([message.text]).collect()
    }

    #[test]
    fn a_long_run_of_answers_is_joined_without_its_blanks() {
        let part = "a".repeat(100);
        let mut messages = vec![json!({"role": "user", "content": "1"})];
        for _ in 0..15_000 {
            messages.extend([part.as_str(), " "].map(|text| json!({"role": "assistant", "content": text})));
        }
        assert!(read(messages.into())[2] == vec![part; 15_000].join("\n\n"));
    }

    #[test]
    fn messages_in_any_order_are_read_as_exchanges() {
        let [system, user, assistant] = ["system", "user", "assistant"]
            .map(|role| move |content: &str| json!({"role": role, "content": content}));
        assert_eq!(read(json!([system("a"), user("1"), system("b")])), ["a\n\nb", "1"]);
        assert_eq!(read(json!([assistant("hi"), user("1"), user("2")])), ["", "", "hi", "1", "", "2"]);
        assert_eq!(read(json!([user("1"), assistant("a"), assistant("b")])), ["", "1", "a\n\nb", CONTINUE]);
        assert_eq!(read(json!([user("1"), {"role": "assistant", "content": null}])), ["", "1"]);
        let odd = json!({"role": "user", "content": [{"type": "video"}, {"type": "image_url", "image_url": "/a.png"}]});
        assert_eq!(read(json!([odd, assistant("a"), user("2")])), ["", "", "a", "2"]);
        let kept = assistant("<details type=\"reasoning\" done>x</details>a<think>y</think>b <think> c");
        assert_eq!(read(json!([user("1"), kept, user("2")])), ["", "1", "a\nb <think> c", "2"]);
    }
}
