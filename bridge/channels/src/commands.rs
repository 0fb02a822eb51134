//! What a person can tell the bot itself, as opposed to their agent.

use gangway_core::Error;
use gangway_core::conversation::ConversationKey;
use gangway_core::model::ModelName;
use gangway_core::sandbox::SandboxState;
use gangway_core::turn::TurnStatus;
use gangway_protocol::text;

use crate::channel::Channel;
use crate::markup::Document;
use crate::platform::{COMMANDS, Message};
use crate::relay::Relayed;

const MAX_SKILL_LINE_BYTES: usize = 120;

#[derive(Debug, PartialEq)]
pub enum Command<'a> {
    New,
    Stop,
    Model(Option<&'a str>),
    Status,
    /// With a name after it, it is a message for the agent.
    Skills,
    /// Without a value it changes nothing, since a stray tap on a menu must not allow the call that waits.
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
            ("skill" | "skills", []) => Self::Skills,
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
            Command::Skills => self.list_skills(&key).await?,
            Command::Status => self.status(&key).await?,
            Command::Stop => match self.stop(self.turns_to_stop(message, is_admin)).await? {
                0 => reply.plain("Nothing of yours is running here."),
                // Each turn says so itself.
                _ => reply,
            },
            Command::New => {
                let mut own = self.relayed.lock().clone();
                own.retain(|turn| turn.key == key && turn.person == from.id);
                self.stop(own).await?;
                self.renew_conversation(from, place, text::tail(&message.id, 24)).await?;
                reply.plain("This is a new conversation. The files on the computer are still there.")
            }
            Command::Model(name) => {
                reply.plain("The model is ").code(self.model(&key, name).await?.as_str()).plain(".")
            }
            Command::Auto(Some(_)) | Command::Forget if self.is_agent_shared(place) && !is_admin => {
                reply.plain("Everyone here shares one agent, so only an admin can do that.")
            }
            Command::Auto(wanted) => {
                if let Some(is_on) = wanted {
                    self.agents.set_auto_approve(&key.agent, key.conversation.clone(), is_on).await?;
                }
                let (state, other) = match self.is_auto_approved(&key).await {
                    true => ("on in this conversation: I only ask where the operator insists", "off"),
                    false => ("off in this conversation", "on"),
                };
                let prefix = self.platform.manner().command_prefix;
                reply
                    .plain(&format!("Auto-approve is {state}. To change that: "))
                    .code(&format!("{prefix}auto {other}"))
            }
            Command::Forget => {
                let count = self.agents.forget_rules(&key.agent, is_admin).await?;
                reply.plain(&format!("Answers forgotten: {count}."))
            }
        })
    }

    /// The bridge knows `/name`. A chat also has `!name`, and `/skill name` for platforms with a fixed menu.
    pub async fn with_skill_as_slash(&self, key: &ConversationKey, text: &str) -> Result<String, Error> {
        let Some(command) = text.trim().strip_prefix(['/', '!']) else { return Ok(text.to_owned()) };
        let named =
            command.strip_prefix("skill").filter(|rest| rest.starts_with(char::is_whitespace)).map(str::trim);
        let (slash, agent) =
            (format!("/{}", named.unwrap_or(command)), self.bridge.active_agent(&key.agent).await?);
        match (self.bridge.shelf(&agent).skill_called(&slash).await?, named) {
            (Some(_), _) => Ok(slash),
            (None, None) => Ok(text.to_owned()),
            (None, Some(_)) => {
                let prefix = self.platform.manner().command_prefix;
                Err(Error::Invalid(format!("there is no such skill, and {prefix}skill lists them")))
            }
        }
    }

    async fn list_skills(&self, key: &ConversationKey) -> Result<Document, Error> {
        let prefix = self.platform.manner().command_prefix;
        let intro = Document::default().plain("To run a skill, write its name and what else to tell it.\n");
        Ok(self.bridge.skills(&key.agent).await?.iter().fold(intro, |list, skill| {
            let about = text::preview(&skill.description, MAX_SKILL_LINE_BYTES);
            list.plain("\n").code(&format!("{prefix}{}", skill.name)).plain(&format!(" {about}"))
        }))
    }

    pub async fn is_auto_approved(&self, key: &ConversationKey) -> bool {
        self.bridge.conversation(key).await.is_ok_and(|known| known.auto_approve)
    }

    /// The person's turns in the thread, or in the whole chat.
    fn turns_to_stop(&self, Message { id, from, place, .. }: &Message, is_admin: bool) -> Vec<Relayed> {
        let mut here = self.relayed.lock().clone();
        // On Slack, a message outside any thread is the start of its own.
        let is_whole_chat = place.thread.as_ref().is_none_or(|thread| thread == id) || place.is_direct;
        here.retain(|turn| turn.place == *place || (is_whole_chat && turn.place.chat == place.chat));
        // An admin who has nothing running means the others' work.
        if !is_admin || here.iter().any(|turn| turn.person == from.id) {
            here.retain(|turn| turn.person == from.id);
        }
        here
    }

    /// Returns how many there were.
    async fn stop(&self, turns: Vec<Relayed>) -> Result<usize, Error> {
        // The newest first, so that none starts as the one before it ends.
        for turn in turns.iter().rev() {
            self.agents
                .cancel_turn(&turn.key.agent, turn.key.conversation.clone(), turn.turn.clone())
                .await?;
        }
        Ok(turns.len())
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
            self.agents.set_model(&key.agent, model).await?;
            agent = self.bridge.agent(&key.agent).await?;
        }
        self.bridge.choose_model(&agent, None)
    }

    async fn status(&self, key: &ConversationKey) -> Result<Document, Error> {
        let agent = self.bridge.agent_for_write(&key.agent).await?;
        let model = self
            .bridge
            .choose_model(&agent, None)
            .map_or_else(|error| format!("none: {error}"), |model| model.to_string());
        let computer = match self.agents.sandbox_state(&key.agent).await? {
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
        let is_automatic = self.is_auto_approved(key).await;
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
