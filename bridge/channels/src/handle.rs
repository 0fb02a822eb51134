//! Acting on a stored message: finding its agent and conversation, and starting its turn.

use std::sync::Arc;

use gangway_core::Error;
use gangway_core::attachment::MAX_ATTACHMENTS;
use gangway_core::conversation::ConversationKey;
use gangway_core::store::StoreError;
use gangway_core::turn::TurnId;
use gangway_protocol::text;

use crate::agents::{FileContent, Said, as_passing};
use crate::channel::{Channel, to_json};
use crate::commands::Command;
use crate::config::AgentPer;
use crate::intake::{Errand, Route, Standing};
use crate::markup::{Document, sentence};
use crate::platform::{Address, Message, Person, Place};
use crate::voice::Voice;

/// For all the files of one message, which pass through the bridge's memory.
const MAX_ATTACHED_BYTES: u64 = 50_000_000;

const MAX_NAME_BYTES: usize = 100;

/// The text of a message that only passes on another.
const NO_COMMENT: &str = "[No comment was added to the quotation]";

impl Channel {
    /// Returns once the message has its turn, or needs none.
    pub async fn handle(self: &Arc<Self>, mut errand: Errand) -> Result<(), StoreError> {
        let Errand { id, message, standing, .. } = errand.clone();
        let here = Voice::new(self, &id, message.address_in(message.place.clone()));
        let reply = match (standing, Command::parse(&message.text)) {
            (Standing::Stranger, _) => Ok(self.turn_away(&message)),
            (Standing::TooFast, _) => Ok(Document::default().plain(&format!(
                "That is over {} messages in five minutes, so I skip yours for a while. The operator's setting is ",
                self.config.max_turns()
            )).code("max_turns").plain(".")),
            (Standing::Allowed, Some(command)) => self.obey(command, &message).await,
            (Standing::Allowed, None) if message.is_blank() => {
                self.obey(Command::Help, &message).await
            }
            (Standing::Allowed, None) => match self.start_turn(&mut errand).await {
                Ok(true) => return Ok(()),
                Ok(false) => Ok(Document::default()),
                Err(error) => Err(error),
            },
        };
        let voice = errand.route.map_or(here, |route| Voice::new(self, &id, route.to));
        match reply {
            Ok(reply) => voice.say("reply", &reply).await?,
            Err(error) => {
                as_passing(&error).map_or(Ok(()), Err)?;
                voice
                    .say("reply", &Document::default().plain(&sentence(format!("I cannot do that: {error}"))))
                    .await?
            }
        }
        self.mailbox.set_incoming(&id, None).await
    }

    /// The conversation of a person in a place. A direct chat is one, whatever threads it has.
    pub async fn conversation(&self, person: &Person, place: &Place) -> Result<ConversationKey, Error> {
        let (mut key, seat) = self.seat(person, place)?;
        if let Some(name) = self.note::<String>(&seat).await? {
            key.conversation = id(format!("{}:{name}", key.conversation))?;
        }
        Ok(key)
    }

    /// Starts another conversation there. `name` is the same at each attempt, so that a repeat does nothing more.
    pub async fn renew_conversation(&self, person: &Person, place: &Place, name: &str) -> Result<(), Error> {
        let (first, seat) = self.seat(person, place)?;
        if self.bridge.agent(&first.agent).await.is_ok() {
            let (old, new) =
                (self.conversation(person, place).await?, id(format!("{}:{name}", first.conversation))?);
            self.agents.move_jobs(&first.agent, old.conversation, new).await?;
        }
        Ok(self.set_note(&seat, &name).await?)
    }

    pub fn is_agent_shared(&self, place: &Place) -> bool {
        self.config.agent_per == AgentPer::Channel && !place.is_direct
    }

    /// What the bridge knows a person by.
    pub fn sender(&self, person: &Person) -> String {
        format!("{}:{}", self.name, person.id)
    }

    pub fn author(&self, person: &Person) -> String {
        format!("{} ({})", text::preview(&person.name, MAX_NAME_BYTES), self.sender(person))
    }

    /// The first conversation, and the key of the note that names a later one.
    fn seat(&self, person: &Person, place: &Place) -> Result<(ConversationKey, String), Error> {
        let owner = if self.is_agent_shared(place) { &place.chat } else { &person.id };
        let spot = if place.is_direct { place.chat.clone() } else { place.key() };
        let [agent, conversation] = [owner, &spot].map(|name| format!("{}:{name}", self.name));
        let seat = format!("seat {agent} {conversation}");
        Ok((ConversationKey { agent: id(agent)?, conversation: id(conversation)? }, seat))
    }

    /// Returns false if the message only answered a turn that is being relayed already, or had nothing to say.
    async fn start_turn(self: &Arc<Self>, errand: &mut Errand) -> Result<bool, Error> {
        let route = match errand.route.clone() {
            Some(route) => route,
            None => {
                let place = self.platform.place_of_answer(&errand.message).await;
                self.take_thread(&place).await?;
                let key = self.conversation(&errand.message.from, &place).await?;
                if place != errand.message.place {
                    // Whoever joins the new thread should hear how it began.
                    self.overhear_person(&errand.message, &place, Some(&key.agent)).await?;
                }
                let route = errand.route.insert(Route { key, to: errand.message.address_in(place) }).clone();
                self.mailbox.set_incoming(&errand.id, Some(&to_json(errand))).await?;
                route
            }
        };
        let voice = Voice::new(self, &errand.id, route.to.clone()).about(route.key.clone());
        let own = errand.seed.turn();
        let turn = match self.bridge.turn_of_message(&own).await? {
            Some((turn, _)) => Some(turn),
            None => self.send(errand, &route, &voice).await?,
        };
        if turn.as_ref() != Some(&own) {
            return Ok(false);
        }
        self.relay(&errand.id, &errand.message.from, route, voice, own);
        Ok(true)
    }

    async fn send(&self, errand: &Errand, route: &Route, voice: &Voice) -> Result<Option<TurnId>, Error> {
        let Errand { message, seed, .. } = errand;
        let (mut preface, heard) = self.preface(message, route).await?;
        let (attachments, problems) = self.download(message).await;
        voice.say("files", &Document::default().plain(&problems.join("\n"))).await?;
        let text = match (message.text.trim(), attachments.is_empty(), &message.quote) {
            ("", true, None) => return Ok(None),
            ("", true, Some(_)) => NO_COMMENT,
            _ => &message.text,
        };
        preface.extend(problems.iter().map(|problem| format!("\n[{problem}]")));
        let said = Said {
            text: self.with_skill_as_slash(&route.key, text).await?,
            preface,
            author: self.author(&message.from),
            sender: self.sender(&message.from),
            files: attachments,
            reply_to: self.reply_to(&message.from, &route.to.place),
            seed: seed.clone(),
        };
        let turn = self.agents.send(&route.key.agent, route.key.conversation.clone(), said).await?;
        if let Some(newest) = heard {
            self.set_heard(route, newest).await?;
        }
        Ok(Some(turn))
    }

    /// A message's files, and a sentence on each that cannot be had.
    async fn download(&self, message: &Message) -> (Vec<(String, FileContent)>, Vec<String>) {
        let (mut attachments, mut problems, mut room) = (Vec::new(), Vec::new(), MAX_ATTACHED_BYTES);
        for file in &message.files {
            let downloaded = match attachments.len() {
                MAX_ATTACHMENTS => Err(format!("a message can have {MAX_ATTACHMENTS} files")),
                _ => self.platform.download(file, room).await.map_err(|failure| failure.to_string()),
            };
            match downloaded {
                Ok(data) => {
                    room = room.saturating_sub(data.len() as u64);
                    attachments.push((file.name.clone(), FileContent(data.into())));
                }
                Err(why) => problems.push(format!("The file {:?} did not arrive: {why}.", file.name)),
            }
        }
        (attachments, problems)
    }

    fn turn_away(&self, Message { from, place, .. }: &Message) -> Document {
        tracing::info!(person = from.id, chat = place.chat, "a stranger was turned away");
        let reply = Document::default()
            .plain("This bot is private. To be let in, ask its operator to add your id ")
            .code(&from.id)
            .plain(" to ")
            .code(&format!("{}_ALLOW", self.name.to_uppercase()))
            .plain(", or to ")
            .code("allow")
            .plain(" under ")
            .code(&format!("[channels.{}]", self.name))
            .plain(".");
        match place.is_direct {
            true => reply,
            false => reply.plain(" The id ").code(&place.chat).plain(" lets in everyone here."),
        }
    }
}

impl Message {
    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty() && self.files.is_empty() && self.quote.is_none()
    }

    fn address_in(&self, place: Place) -> Address {
        Address { reply_to: (self.can_be_replied_to && place == self.place).then(|| self.id.clone()), place }
    }
}

fn id<T: TryFrom<String, Error: ToString>>(text: String) -> Result<T, Error> {
    text.try_into().map_err(|error: T::Error| Error::Invalid(error.to_string()))
}
