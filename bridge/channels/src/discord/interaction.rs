//! Slash commands and presses of buttons.

use std::sync::atomic::Ordering;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use twilight_model::application::command::CommandOptionType;
use twilight_model::application::interaction::InteractionContextType;
use twilight_model::channel::message::MessageFlags;
use twilight_model::http::interaction::InteractionResponseType;

use super::api::{Api, patiently};
use super::directory::Channel;
use super::message::{Member, User};
use super::{Discord, Markup, post};
use crate::intake::Intake;
use crate::markup::{Dialect, Setting};
use crate::platform::{Attention, COMMANDS, Message, Press, Result};

/// Fits a message however much is escaped.
const MAX_LINE_BYTES: usize = 900;

#[derive(Deserialize)]
pub struct Interaction {
    id: String,
    application_id: String,
    token: String,
    guild_id: Option<String>,
    channel: Channel,
    /// In a server.
    member: Option<Member>,
    /// In a direct chat.
    user: Option<User>,
    data: Data,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Data {
    Press {
        custom_id: String,
    },
    Command {
        name: String,
        #[serde(default)]
        options: Vec<Argument>,
    },
}

#[derive(Deserialize)]
struct Argument {
    value: String,
}

/// Where the line goes that only the person sees.
pub struct Receipt(Method, String);

impl Interaction {
    /// Promises an answer, which Discord wants within three seconds. `None` if it is too late, as after a resume.
    pub fn defer<'a>(&self, api: &'a Api) -> impl Future<Output = Option<Receipt>> + use<'a> {
        let Self { id, application_id, token, .. } = self;
        let path = format!("interactions/{id}/{token}/callback");
        let webhook = format!("webhooks/{application_id}/{token}");
        // A press needs no message unless it is refused, while a command must have one.
        let (body, receipt) = match self.data {
            Data::Press { .. } => (
                json!({"type": InteractionResponseType::DeferredUpdateMessage}),
                Receipt(Method::POST, webhook),
            ),
            Data::Command { .. } => (
                json!({
                    "type": InteractionResponseType::DeferredChannelMessageWithSource,
                    "data": {"flags": MessageFlags::EPHEMERAL},
                }),
                Receipt(Method::PATCH, format!("{webhook}/messages/@original")),
            ),
        };
        async move {
            let outcome = api.tell(Method::POST, &path, &body).await;
            outcome
                .inspect_err(|error| tracing::debug!(%error.failure, "cannot answer an interaction"))
                .ok()?;
            Some(receipt)
        }
    }

    /// Returns the line for its [`Receipt`].
    pub async fn hand_to(self, intake: &Intake) -> Result<Option<String>> {
        let member = self.member.as_ref();
        let Some(user) = member.and_then(|member| member.user.as_ref()).or(self.user.as_ref()) else {
            return Ok(Some("Discord did not say who you are.".to_owned()));
        };
        let from = user.person(member, self.guild_id);
        match self.data {
            Data::Press { custom_id } => Ok(intake.press(Press { from, data: custom_id }).await),
            Data::Command { name, options } => {
                let text = options.iter().fold(format!("/{name}"), |text, next| text + " " + &next.value);
                let message = Message {
                    id: self.id,
                    can_be_replied_to: false,
                    from,
                    place: self.channel.place(),
                    attention: Attention::Bot,
                    text,
                    quote: None,
                    files: Vec::new(),
                };
                intake.message(message).await?;
                Ok(Some(format!("Got /{name}.")))
            }
        }
    }
}

impl Receipt {
    pub async fn show(self, api: &Api, line: &str) {
        let line = Markup.escape(&gangway_protocol::text::preview(line, MAX_LINE_BYTES), Setting::Plain);
        let Self(method, path) = self;
        let mut body = json!({"content": line, "allowed_mentions": post::no_mentions()});
        if method == Method::POST {
            body["flags"] = json!(MessageFlags::EPHEMERAL);
        }
        if let Err(error) = patiently(|| api.tell(method.clone(), &path, &body)).await {
            tracing::warn!(%error.failure, "cannot answer a command or a press");
        }
    }
}

impl Discord {
    /// The bot works without them, so a failure only means another try at the next connection.
    pub(super) async fn register_commands(&self, application: &str) {
        if self.has_registered_commands.load(Ordering::Relaxed) {
            return;
        }
        let (path, commands) =
            (format!("applications/{application}/commands"), json!(COMMANDS.map(describe)));
        match patiently(|| self.api.tell(Method::PUT, &path, &commands)).await {
            Ok(()) => self.has_registered_commands.store(true, Ordering::Relaxed),
            Err(error) => tracing::warn!(%error.failure, "cannot register the slash commands"),
        }
    }
}

fn describe((name, description): (&str, &str)) -> Value {
    let kind = CommandOptionType::String;
    let options = match name {
        "model" => json!([{"type": kind, "name": "name", "description": "provider/name, or default"}]),
        "skill" => {
            json!([{"type": kind, "name": "name", "description": "Its name, and what else to tell it"}])
        }
        "auto" => {
            let choices = ["on", "off"].map(|state| json!({"name": state, "value": state}));
            json!([{"type": kind, "name": "state", "description": "On or off", "choices": choices}])
        }
        _ => json!([]),
    };
    let contexts = [InteractionContextType::Guild, InteractionContextType::BotDm];
    json!({"name": name, "description": description, "options": options, "contexts": contexts})
}
