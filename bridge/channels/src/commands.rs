//! What a person can tell the bot itself, as opposed to their agent.

use gangway_core::Error;
use gangway_core::conversation::ConversationKey;
use gangway_core::model::ModelName;
use gangway_core::sandbox::SandboxState;
use gangway_core::settings::Overrides;
use gangway_core::turn::TurnStatus;
use gangway_protocol::text;

use crate::channel::Channel;
use crate::markup::Document;
use crate::platform::{COMMANDS, Message};

#[derive(Debug, PartialEq)]
pub enum Command<'a> {
    New,
    Stop,
    Model(Option<&'a str>),
    Status,
    /// Without a value, it is switched over.
    Auto(Option<bool>),
    Forget,
    Help,
}

impl<'a> Command<'a> {
    /// `!` serves where the platform keeps `/` for itself. Anything else, such as a path, is for the agent.
    pub fn parse(text: &'a str) -> Option<Self> {
        let words: Vec<_> = text.trim().strip_prefix(['/', '!'])?.split_whitespace().take(3).collect();
        let (name, arguments) = words.split_first()?;
        Some(match (name.to_lowercase().as_str(), arguments) {
            ("new", []) => Self::New,
            ("stop", []) => Self::Stop,
            ("model", [] | [_]) => Self::Model(arguments.first().copied()),
            ("status", []) => Self::Status,
            ("auto", [] | ["on" | "off"]) => Self::Auto(arguments.first().map(|word| *word == "on")),
            ("forget", []) => Self::Forget,
            ("help" | "start", [] | [_]) => Self::Help,
            _ => return None,
        })
    }
}

impl Channel {
    pub async fn obey(&self, command: Command<'_>, message: &Message) -> Result<Document, Error> {
        let Message { from, place, .. } = message;
        let (key, reply) = (self.conversation(from, place).await?, Document::default());
        let is_admin = self.config.is_admin(from);
        Ok(match command {
            Command::Help => self.help(),
            Command::Status => self.status(&key).await?,
            Command::Stop if self.stop(message, is_admin).await? == 0 => {
                reply.plain("Nothing of yours is running here.")
            }
            // Each turn says so itself.
            Command::Stop => reply,
            Command::New => {
                self.stop(message, false).await?;
                self.renew_conversation(from, place, text::tail(&message.id, 24)).await?;
                reply.plain("This is a new conversation. The files on the computer are still there.")
            }
            Command::Model(name) => {
                reply.plain("The model is ").code(self.model(&key, name).await?.as_str()).plain(".")
            }
            Command::Auto(_) | Command::Forget if self.is_agent_shared(place) && !is_admin => {
                reply.plain("Everyone here shares one agent, so only an admin can do that.")
            }
            Command::Auto(wanted) => {
                let was_on = self.bridge.conversation(&key).await.is_ok_and(|known| known.auto_approve);
                reply.plain(
                    match self.bridge.set_auto_approve(&key, wanted.unwrap_or(!was_on)).await?.auto_approve {
                        true => {
                            "Auto-approve is on in this conversation: I only ask where the operator insists."
                        }
                        false => "Auto-approve is off.",
                    },
                )
            }
            Command::Forget => {
                self.bridge.agent_for_write(&key.agent).await?;
                let count = self.bridge.forget_rules(&key.agent, is_admin, |_| true).await?;
                reply.plain(&format!("Answers forgotten: {count}."))
            }
        })
    }

    /// Cancels the person's turns in the thread, or in the whole chat, and returns how many there were.
    async fn stop(&self, Message { id, from, place, .. }: &Message, is_admin: bool) -> Result<usize, Error> {
        let mut here = self.relayed.lock().clone();
        // On Slack, a message outside any thread is the start of its own.
        let is_whole_chat = place.thread.as_ref().is_none_or(|thread| thread == id) || place.is_direct;
        here.retain(|turn| turn.place == *place || (is_whole_chat && turn.place.chat == place.chat));
        // An admin who has nothing running means the others' work.
        if !is_admin || here.iter().any(|turn| turn.person == from.id) {
            here.retain(|turn| turn.person == from.id);
        }
        // The newest first, so that none starts as the one before it ends.
        for turn in here.iter().rev() {
            self.bridge.cancel_turn(&turn.key, &turn.turn).await?;
        }
        Ok(here.len())
    }

    async fn model(&self, key: &ConversationKey, name: Option<&str>) -> Result<ModelName, Error> {
        let mut agent = self.bridge.active_agent(&key.agent).await?;
        if let Some(name) = name {
            let model = (name != "default").then(|| ModelName::try_from(name.to_owned())).transpose();
            let model = model.map_err(|error| Error::Invalid(error.to_string()))?;
            match &model {
                Some(_) => drop(self.bridge.choose_model(&agent, model.clone())?),
                None if agent.overrides.model.is_some() => self.bridge.check_default_model(&agent)?,
                None => {}
            }
            agent =
                self.bridge.configure(&key.agent, |old| Overrides { model: model.map(Some), ..old }).await?;
        }
        self.bridge.choose_model(&agent, None)
    }

    async fn status(&self, key: &ConversationKey) -> Result<Document, Error> {
        let agent = self.bridge.agent_for_write(&key.agent).await?;
        let model = self
            .bridge
            .choose_model(&agent, None)
            .map_or_else(|error| format!("none: {error}"), |model| model.to_string());
        let computer = match self.bridge.sandboxes.status(&agent).await?.state {
            SandboxState::None => "not needed yet",
            SandboxState::Running => "running",
            SandboxState::Stopped => "asleep",
        };
        let turns = self.bridge.unfinished_turns(key).await?;
        let mut work = match turns.first() {
            None => "nothing".to_owned(),
            Some(turn) if turn.status == TurnStatus::Waiting => "waiting for an answer".to_owned(),
            Some(turn) => format!("working, in round {}", turn.rounds.max(1)),
        };
        work.extend((turns.len() > 1).then(|| format!(", with {} queued", turns.len() - 1)));
        let is_automatic = self.bridge.conversation(key).await.is_ok_and(|known| known.auto_approve);
        let mut permissions =
            serde_json::json!(agent.settings.permissions).as_str().unwrap_or_default().to_owned();
        permissions.extend(is_automatic.then_some(", with auto-approve on"));
        let lines = [
            ("Agent", key.agent.as_str()),
            ("Model", &model),
            ("Computer", computer),
            ("Permissions", &permissions),
            ("Doing", &work),
        ];
        Ok(lines.iter().fold(Document::default(), |reply, (name, value)| {
            reply.bold(name).plain(&format!(": {value}\n"))
        }))
    }

    fn help(&self) -> Document {
        let prefix = self.platform.manner().command_prefix;
        let intro = Document::default().plain(
            "I have a Linux computer for you, with a shell, files and a browser. Tell me what to do, or send me files.\n",
        );
        COMMANDS.iter().fold(intro, |help, (name, about)| {
            help.plain("\n").code(&format!("{prefix}{name}")).plain(&format!(" {about}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_command_is_one() {
        for (name, _) in COMMANDS {
            assert!(Command::parse(&format!("/{name}")).is_some(), "{name}");
        }
        assert_eq!(Command::parse(" !Model  a/B "), Some(Command::Model(Some("a/B"))));
        assert_eq!(Command::parse("/auto off"), Some(Command::Auto(Some(false))));
        for text in ["stop", "/new is a folder", "/etc/hosts", "/", "!"] {
            assert_eq!(Command::parse(text), None, "{text}");
        }
    }
}
