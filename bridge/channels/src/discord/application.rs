//! The application behind the bot: who owns it, what it may hear, and what its operator has left to do.

use serde::Deserialize;
use serde::de::IgnoredAny;
use twilight_model::gateway::Intents;
use twilight_model::guild::Permissions;
use twilight_model::oauth::ApplicationFlags;

use super::api::Api;
use super::message::User;
use crate::platform::{Identity, Result};

pub const SWITCH_ON_CONTENT: &str =
    "switch on Message Content Intent on the Bot page of your application, and restart the bridge";

/// The least with which all works. Replying takes the one for the history.
const PERMISSIONS: Permissions = Permissions::VIEW_CHANNEL
    .union(Permissions::SEND_MESSAGES)
    .union(Permissions::ATTACH_FILES)
    .union(Permissions::READ_MESSAGE_HISTORY)
    .union(Permissions::CREATE_PUBLIC_THREADS)
    .union(Permissions::SEND_MESSAGES_IN_THREADS);

/// The `membership_state` of someone who is more than invited.
const ACCEPTED: u8 = 2;

#[derive(Deserialize)]
pub struct Application {
    pub id: String,
    flags: Option<ApplicationFlags>,
    owner: Option<User>,
    team: Option<Team>,
    interactions_endpoint_url: Option<String>,
}

#[derive(Deserialize)]
struct Team {
    members: Vec<TeamMember>,
}

#[derive(Deserialize)]
struct TeamMember {
    user: User,
    membership_state: u8,
}

pub async fn identify(api: &Api) -> Result<Identity> {
    let bot: User = api.get("users/@me").await?;
    let application = Application::fetch(api).await?;
    let servers: Vec<IgnoredAny> = api.get("users/@me/guilds?limit=1").await?;
    let mut advice = Vec::new();
    if servers.is_empty() {
        advice.push(format!("The bot is in no server yet. Invite it at {}", invite_link(&application.id)));
    }
    if !application.intents().contains(Intents::MESSAGE_CONTENT) {
        advice.push(format!(
            "The bot can read only direct messages and mentions. To let it follow its threads, {SWITCH_ON_CONTENT}."
        ));
    }
    if application.interactions_endpoint_url.as_ref().is_some_and(|url| !url.is_empty()) {
        advice.push(
            "Buttons and slash commands do not reach the bot. Clear Interactions Endpoint URL on the General \
             Information page of your application."
                .to_owned(),
        );
    }
    Ok(Identity { id: bot.id, name: bot.username, owners: application.owners(), advice })
}

impl Application {
    pub async fn fetch(api: &Api) -> Result<Self> {
        Ok(api.get("applications/@me").await?)
    }

    /// Discord closes the connection of a bot that asks for content without having it switched on.
    pub fn intents(&self) -> Intents {
        let content =
            ApplicationFlags::GATEWAY_MESSAGE_CONTENT | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
        let mut intents = Intents::GUILDS | Intents::GUILD_MESSAGES | Intents::DIRECT_MESSAGES;
        intents.set(Intents::MESSAGE_CONTENT, self.flags.is_some_and(|flags| flags.intersects(content)));
        intents
    }

    /// The `owner` of a team's application is a stand-in for the team, and no person.
    fn owners(self) -> Vec<String> {
        let Some(Team { members }) = self.team else {
            return self.owner.into_iter().map(|owner| owner.id).collect();
        };
        members.into_iter().filter(|one| one.membership_state == ACCEPTED).map(|one| one.user.id).collect()
    }
}

fn invite_link(application: &str) -> String {
    format!(
        "https://discord.com/oauth2/authorize?client_id={application}&scope=bot+applications.commands&permissions={}",
        PERMISSIONS.bits()
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_has_the_invite_link() {
        let manual = include_str!("../../../../docs/discord.md");
        assert!(manual.contains(&super::invite_link("APPLICATION_ID")));
    }
}
