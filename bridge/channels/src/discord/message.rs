//! Reading a message. Only the fields that matter are parsed, so that nothing new in the others can lose one.

use serde::Deserialize;
use twilight_model::channel::message::MessageType;

use super::Discord;
use super::directory::Role;
use crate::platform::{Attached, Attention, Message, Person, Place, Quote, Result};

#[derive(Deserialize)]
pub struct Created {
    id: String,
    channel_id: String,
    guild_id: Option<String>,
    #[serde(rename = "type")]
    kind: MessageType,
    author: User,
    member: Option<Member>,
    webhook_id: Option<String>,
    content: String,
    mentions: Vec<User>,
    mention_roles: Vec<String>,
    mention_everyone: bool,
    attachments: Vec<Attachment>,
    referenced_message: Option<Referenced>,
}

#[derive(Deserialize)]
pub struct User {
    pub id: String,
    pub username: String,
    global_name: Option<String>,
    #[serde(default)]
    bot: bool,
    /// Only in a mention.
    member: Option<Box<Member>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Member {
    nick: Option<String>,
    roles: Vec<String>,
    /// Only in an interaction.
    pub user: Option<User>,
}

#[derive(Deserialize)]
struct Attachment {
    filename: String,
    url: String,
}

#[derive(Deserialize)]
struct Referenced {
    author: User,
    content: String,
    mentions: Vec<User>,
}

impl Discord {
    /// `None` for what no person wrote.
    pub(super) async fn read_message(&self, created: Created, bot: &str) -> Result<Option<Message>> {
        let is_written = matches!(created.kind, MessageType::Regular | MessageType::Reply);
        if !is_written || created.author.bot || created.webhook_id.is_some() {
            return Ok(None);
        }
        let (place, roles) = match &created.guild_id {
            None => (Place { chat: created.channel_id.clone(), thread: None, is_direct: true }, Vec::new()),
            Some(server) => (
                self.directory.place(&self.api, &created.channel_id).await?,
                self.directory.roles(&self.api, server, &created.mention_roles).await?,
            ),
        };
        let quoted = created.replied_to().map(|other| Quote {
            name: other.author.name(None),
            text: readable(&other.content, &other.mentions, &[], bot),
        });
        Ok(Some(Message {
            attention: created.attention(&place, &roles, bot),
            text: readable(&created.content, &created.mentions, &roles, bot),
            // A reply is empty if it is only a sticker, or if Discord withholds its words.
            quote: quoted.filter(|quote| !quote.text.is_empty() && !created.content.is_empty()),
            from: created.author.person(created.member.as_ref(), created.guild_id),
            files: (created.attachments.into_iter())
                .map(|file| Attached { name: file.filename, source: file.url })
                .collect(),
            id: created.id,
            can_be_replied_to: true,
            place,
        }))
    }
}

impl Created {
    fn replied_to(&self) -> Option<&Referenced> {
        self.referenced_message.as_ref().filter(|other| other.author.id != self.author.id)
    }

    fn attention(&self, place: &Place, roles: &[Role], bot: &str) -> Attention {
        let named = self.mentions.iter().chain(self.replied_to().map(|other| &other.author));
        let named: Vec<_> = named.map(|user| user.id.as_str()).filter(|id| *id != self.author.id).collect();
        if place.is_direct || named.contains(&bot) || roles.iter().any(|role| role.stands_for(bot)) {
            Attention::Bot
        } else if place.thread.is_some() && named.is_empty() && roles.is_empty() && !self.mention_everyone {
            Attention::Thread
        } else {
            Attention::Others
        }
    }
}

impl User {
    pub fn person(&self, member: Option<&Member>, server: Option<String>) -> Person {
        let roles = member.map(|member| member.roles.clone()).unwrap_or_default();
        Person { id: self.id.clone(), name: self.name(member), roles, server }
    }

    fn name(&self, member: Option<&Member>) -> String {
        let nick = member.and_then(|member| member.nick.as_ref());
        nick.or(self.global_name.as_ref()).unwrap_or(&self.username).clone()
    }
}

/// Drops mentions of the bot, and puts names in place of the others' ids.
fn readable(content: &str, users: &[User], roles: &[Role], bot: &str) -> String {
    let users = users.iter().flat_map(|user| {
        let name = (user.id != bot).then(|| user.name(user.member.as_deref()));
        [(format!("<@{}>", user.id), name.clone()), (format!("<@!{}>", user.id), name)]
    });
    let roles = roles
        .iter()
        .map(|role| (format!("<@&{}>", role.id), (!role.stands_for(bot)).then(|| role.name.clone())));
    let text = users.chain(roles).fold(content.to_owned(), |text, (mention, name)| match name {
        Some(name) => text.replace(&mention, &format!("@{name}")),
        None => text.replace(&format!(" {mention} "), " ").replace(&mention, ""),
    });
    text.trim().to_owned()
}
