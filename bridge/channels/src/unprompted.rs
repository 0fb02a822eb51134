//! What the bot says without being spoken to: a scheduled job's turn, or word that a job has missed its run.

use std::collections::HashSet;
use std::sync::Arc;

use gangway_core::mailbox::{ReplyTo, Unprompted, UnpromptedMail};
use gangway_core::store::StoreError;
use serde::{Deserialize, Serialize};

use crate::channel::{Channel, from_json, insist, to_json};
use crate::intake::Route;
use crate::markup::Document;
use crate::platform::{Address, Person, Place};
use crate::voice::Voice;

/// What the bridge keeps with a job, and gives back with each of its runs.
#[derive(Serialize, Deserialize)]
struct Destination {
    person: Person,
    place: Place,
}

impl Channel {
    pub fn reply_to(&self, person: &Person, place: &Place) -> ReplyTo {
        ReplyTo {
            bot: self.bot.clone(),
            address: to_json(&Destination { person: person.clone(), place: place.clone() }),
        }
    }

    /// The bridge puts these in the inbox itself, so after a crash they are found again like any message.
    pub async fn deliver_unprompted(self: Arc<Self>) {
        let (mut announcements, mut taken) = (self.bridge.mail_announcements(), HashSet::<String>::new());
        loop {
            let bodies = insist(|| self.mailbox.unfinished_incoming(&self.bot)).await.unwrap_or_default();
            let waiting: Vec<UnpromptedMail> =
                bodies.iter().filter_map(|body| from_json(body).ok()).collect();
            let earlier = std::mem::replace(&mut taken, waiting.iter().map(|mail| mail.id.clone()).collect());
            for mail in waiting {
                if !earlier.contains(&mail.id) {
                    insist(|| self.take_up(&mail)).await;
                }
            }
            if announcements.changed().await.is_err() {
                return;
            }
        }
    }

    async fn take_up(
        self: &Arc<Self>,
        UnpromptedMail { id, address, key, what }: &UnpromptedMail,
    ) -> Result<(), StoreError> {
        let Destination { person, place } = from_json(address)?;
        let route = Route { key: key.clone(), to: Address { place, reply_to: None } };
        let voice = Voice::new(self, id, route.to.clone()).about(key.clone());
        match what {
            Unprompted::Turn(turn) => self.relay(id, &person, route, voice, turn.clone()),
            Unprompted::Notice(text) => {
                voice.say("notice", &Document::default().plain(&format!("⚠️ {text}"))).await?;
                self.mailbox.set_incoming(id, None).await?;
            }
        }
        Ok(())
    }
}
