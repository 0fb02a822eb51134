//! Telegram's updates, and what they are to the shared layer.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::commands::Command;
use crate::platform::{self, Attached, Attention, Identity, Person, Place, Quote};

#[derive(Deserialize)]
pub struct Update {
    pub message: Option<Message>,
    pub callback_query: Option<CallbackQuery>,
}

#[derive(Deserialize)]
pub struct CallbackQuery {
    pub id: String,
    pub from: User,
    #[serde(default)]
    pub data: String,
}

#[derive(Deserialize)]
pub struct User {
    id: i64,
    is_bot: bool,
    first_name: String,
    last_name: Option<String>,
}

#[derive(Deserialize)]
pub struct Chat {
    pub id: i64,
    #[serde(rename = "type")]
    kind: String,
    title: Option<String>,
}

#[derive(Deserialize)]
pub struct Message {
    message_id: i64,
    chat: Chat,
    from: Option<User>,
    /// Set for an anonymous admin and for a channel, which all share a stand-in as `from`.
    sender_chat: Option<Chat>,
    /// Outside a forum, this names a chain of replies.
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    forum_topic_created: Option<IgnoredAny>,
    /// Set for a message that `from` only forwards.
    forward_origin: Option<IgnoredAny>,
    reply_to_message: Option<Box<Message>>,
    /// The part of that message which the person picked.
    quote: Option<Excerpt>,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    /// One picture in several sizes.
    #[serde(default)]
    photo: Vec<File>,
    document: Option<File>,
    audio: Option<File>,
    voice: Option<File>,
    video: Option<File>,
    video_note: Option<File>,
}

#[derive(Deserialize)]
struct Excerpt {
    text: String,
}

/// Its offset and length count UTF-16 units.
#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    user: Option<User>,
    url: Option<String>,
}

#[derive(Deserialize)]
struct File {
    file_id: String,
    file_name: Option<String>,
    #[serde(default)]
    width: u32,
}

/// A message's text without the bot's name, and whom its entities address.
#[derive(Default)]
struct Reading {
    text: String,
    names_bot: bool,
    commands_another: bool,
}

impl User {
    pub fn person(&self) -> Person {
        let name = format!("{} {}", self.first_name, self.last_name.as_deref().unwrap_or_default());
        Person { id: self.id.to_string(), name: name.trim().to_owned(), roles: Vec::new(), server: None }
    }

    fn is(&self, bot: &Identity) -> bool {
        self.id.to_string() == bot.id
    }
}

impl Message {
    /// `None` unless a person sent words or a file.
    pub fn translate(self, bot: &Identity) -> Option<platform::Message> {
        let from = self.from.as_ref().filter(|from| !from.is_bot && self.sender_chat.is_none())?;
        let files = self.files();
        if self.text.is_empty() && files.is_empty() {
            return None;
        }
        // Every message in a topic that is no reply passes for one to the topic's creation.
        let earlier =
            self.reply_to_message.as_deref().filter(|earlier| earlier.forum_topic_created.is_none());
        let replies_to_bot =
            earlier.and_then(|earlier| earlier.from.as_ref()).is_some_and(|user| user.is(bot));
        let Reading { text, names_bot, commands_another } = self.read(bot);
        let is_our_command = text.starts_with('/') && Command::parse(&text).is_some();
        let is_direct = self.chat.kind == "private";
        // Forwarded words are another's, so they neither call the bot nor command it.
        let (text, quote, calls_bot) = match self.forward_origin {
            Some(_) => (String::new(), Some(Quote { name: "Someone".to_owned(), text }), false),
            None => (
                text,
                earlier.and_then(|earlier| earlier.quoted(self.quote.as_ref())),
                !commands_another && (names_bot || replies_to_bot || is_our_command),
            ),
        };
        let thread = self.message_thread_id.filter(|_| self.is_topic_message).map(|topic| topic.to_string());
        Some(platform::Message {
            id: self.message_id.to_string(),
            can_be_replied_to: true,
            from: from.person(),
            place: Place { chat: self.chat.id.to_string(), thread, is_direct },
            attention: if is_direct || calls_bot { Attention::Bot } else { Attention::Others },
            text,
            quote: quote.filter(|quote| !quote.text.is_empty()),
            files,
        })
    }

    fn read(&self, bot: &Identity) -> Reading {
        let units: Vec<_> = self.text.encode_utf16().collect();
        let slice = |start, end| String::from_utf16_lossy(units.get(start..end).unwrap_or_default());
        let is_bot = |name: &str| name.eq_ignore_ascii_case(&bot.name);
        let (mut reading, mut at) = (Reading::default(), 0);
        for Entity { kind, offset, length, user, url } in &self.entities {
            let mut end = offset.saturating_add(*length);
            if *offset < at || end > units.len() {
                continue;
            }
            let written = slice(*offset, end);
            let replacement = match (kind.as_str(), written.split_once('@'), url) {
                ("mention", Some((_, name)), _) if is_bot(name) => String::new(),
                ("text_mention", ..) if user.as_ref().is_some_and(|user| user.is(bot)) => String::new(),
                ("bot_command", Some((command, name)), _) if is_bot(name) => command.to_owned(),
                ("bot_command", Some(_), _) => {
                    reading.commands_another |= *offset == 0;
                    continue;
                }
                ("text_link", _, Some(url)) => format!("{written} ({url})"),
                _ => continue,
            };
            reading.names_bot |= kind != "text_link";
            end += usize::from(replacement.is_empty() && units.get(end) == Some(&u16::from(b' ')));
            reading.text += &(slice(at, *offset) + &replacement);
            at = end;
        }
        Reading { text: (reading.text + &slice(at, units.len())).trim().to_owned(), ..reading }
    }

    fn files(&self) -> Vec<Attached> {
        let kinds = [
            (self.photo.iter().max_by_key(|size| size.width), "photo.jpg"),
            (self.document.as_ref(), "document"),
            (self.audio.as_ref(), "audio.mp3"),
            (self.voice.as_ref(), "voice.ogg"),
            (self.video.as_ref().or(self.video_note.as_ref()), "video.mp4"),
        ];
        let attached = |(file, usual_name): (Option<&File>, &str)| {
            let File { file_id, file_name, .. } = file?;
            Some(Attached {
                name: file_name.as_deref().unwrap_or(usual_name).to_owned(),
                source: file_id.clone(),
            })
        };
        kinds.into_iter().filter_map(attached).collect()
    }

    fn quoted(&self, excerpt: Option<&Excerpt>) -> Option<Quote> {
        let text = excerpt.map_or(&self.text, |excerpt| &excerpt.text).clone();
        let title = self.sender_chat.as_ref().and_then(|chat| chat.title.clone());
        let name = title.or_else(|| Some(self.from.as_ref()?.person().name))?;
        (!text.is_empty()).then_some(Quote { name, text })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn user(id: i64) -> Value {
        json!({"id": id, "is_bot": id == 9, "first_name": "A"})
    }

    fn in_group(mut fields: Value) -> Value {
        let usual = json!({"message_id": 5, "chat": {"id": -1, "type": "supergroup"}, "from": user(1)});
        for (name, value) in usual.as_object().unwrap() {
            fields.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
        fields
    }

    fn translate(fields: Value) -> Option<platform::Message> {
        let bot = Identity { id: "9".to_owned(), name: "Our_bot".to_owned(), owners: vec![], advice: vec![] };
        serde_json::from_value::<Message>(in_group(fields)).unwrap().translate(&bot)
    }

    #[test]
    fn entities_say_whom_a_message_is_for() {
        for (text, (kind, offset, length), is_for_bot, read) in [
            ("🙂 @our_bot hi", ("mention", 3, 8), true, "🙂 hi"),
            ("@our_bot2 hi", ("mention", 0, 9), false, "@our_bot2 hi"),
            ("@our_bot hi", ("code", 0, 8), false, "@our_bot hi"),
            ("Bot hi", ("text_mention", 0, 3), true, "hi"),
            ("/model@our_bot a/b", ("bot_command", 0, 14), true, "/model a/b"),
            ("/stop", ("bot_command", 0, 5), true, "/stop"),
            ("/stop@other_bot", ("bot_command", 0, 15), false, "/stop@other_bot"),
            ("/roll", ("bot_command", 0, 5), false, "/roll"),
            ("see this", ("text_link", 4, 4), false, "see this (https://a.test)"),
            ("short", ("text_mention", 3, 99), false, "short"),
        ] {
            let entity = json!({"type": kind, "offset": offset, "length": length, "user": user(9), "url": "https://a.test"});
            let message = translate(json!({"text": text, "entities": [entity]})).unwrap();
            assert_eq!((message.attention == Attention::Bot, message.text.as_str()), (is_for_bot, read));
        }
    }

    #[test]
    fn a_topic_is_a_place_but_its_first_message_is_not_replied_to() {
        let opening = in_group(json!({"from": user(9), "forum_topic_created": {"name": "T"}}));
        let fields = json!({"text": "hi", "message_thread_id": 3, "is_topic_message": true, "reply_to_message": opening});
        let message = translate(fields).unwrap();
        assert_eq!((message.attention, message.place.thread.as_deref()), (Attention::Others, Some("3")));

        let earlier = in_group(json!({"from": user(9), "text": "one two"}));
        let fields = json!({"text": "hi", "message_thread_id": 3, "reply_to_message": earlier, "quote": {"text": "two"}});
        let message = translate(fields).unwrap();
        assert_eq!((message.attention, message.place.thread), (Attention::Bot, None));
        assert_eq!(message.quote.unwrap().text, "two");
    }

    #[test]
    fn only_peoples_words_and_files_count() {
        for fields in [
            json!({"text": "hi", "from": user(9)}),
            json!({"text": "hi", "sender_chat": {"id": -2, "type": "channel"}}),
            json!({"new_chat_members": [user(2)]}),
        ] {
            assert!(translate(fields).is_none());
        }
        let sizes = json!([{"file_id": "large", "width": 800}, {"file_id": "small", "width": 90}]);
        let message = translate(json!({"caption": "look", "photo": sizes})).unwrap();
        assert_eq!((message.text.as_str(), message.files[0].source.as_str()), ("look", "large"));
        assert_eq!(translate(json!({"voice": {"file_id": "v"}})).unwrap().files[0].name, "voice.ogg");
    }
}
