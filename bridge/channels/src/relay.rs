//! Following a turn, and putting what there is to say in the outbox.
//!
//! All that is said is named after the event that caused it. So after a crash the turn is followed again from its
//! start, and only what is new is sent.

use std::sync::Arc;
use std::time::Duration;

use gangway_core::Error;
use gangway_core::conversation::ConversationKey;
use gangway_core::event::{Event, EventKind, Seq};
use gangway_core::message::ToolResult;
use gangway_core::pending::{Approval, Pending, Request};
use gangway_core::permissions::Cause;
use gangway_core::store::{Page, StoreError};
use gangway_core::turn::{StopReason, Turn, TurnId};
use gangway_protocol::tools::Tool;
use gangway_protocol::tools::send_file::{SendFile, SentFile};
use gangway_protocol::tools::web_screenshot::WebScreenshot;
use tokio::sync::watch;
use tracing::Instrument;

use crate::agents::as_passing;
use crate::approval;
use crate::channel::{Channel, insist};
use crate::intake::Route;
use crate::markup::Document;
use crate::outbox::Content;
use crate::platform::{Address, Person, Place};
use crate::progress::Progress;
use crate::voice::Voice;

/// Telegram shows it for five seconds.
const TYPING_INTERVAL: Duration = Duration::from_secs(4);

/// Few, since one event can hold megabytes of images.
const EVENTS_AT_ONCE: u32 = 32;

/// Tools whose work the person sees anyway.
const SELF_EVIDENT: [&str; 3] = ["ask_user", "notify_user", SendFile::NAME];

/// A turn that is being followed.
#[derive(Clone)]
pub struct Relayed {
    pub person: String,
    pub place: Place,
    pub key: ConversationKey,
    pub turn: TurnId,
}

struct Relay<'a> {
    channel: &'a Channel,
    voice: &'a Voice,
    route: &'a Route,
    person: &'a str,
    is_working: &'a watch::Sender<bool>,
    progress: Progress,
    pending: Option<Box<Pending>>,
    /// The names of those sent so far.
    screenshots: Vec<String>,
}

impl Channel {
    /// `id` is that of the inbox's entry, which is finished with the turn.
    pub fn relay(self: &Arc<Self>, id: &str, from: &Person, route: Route, voice: Voice, turn: TurnId) {
        let (channel, id, from) = (self.clone(), id.to_owned(), from.clone());
        let (person, place, key) = (from.id.clone(), route.to.place.clone(), route.key.clone());
        self.relayed.lock().push(Relayed { person, place, key, turn: turn.clone() });
        let (is_working, watched) = watch::channel(false);
        tokio::spawn(self.clone().type_while(watched, route.to.clone()).in_current_span());
        let relaying = async move {
            let relay = || Relay {
                channel: &channel,
                voice: &voice,
                route: &route,
                person: &from.name,
                is_working: &is_working,
                progress: Progress::default(),
                pending: None,
                screenshots: Vec::new(),
            };
            insist(|| relay().follow(&turn)).await;
            channel.relayed.lock().retain(|other| other.turn != turn);
            insist(|| channel.mailbox.set_incoming(&id, None)).await;
        };
        tokio::spawn(relaying.in_current_span());
    }

    /// It is only a courtesy, so no failure counts.
    async fn type_while(self: Arc<Self>, mut is_working: watch::Receiver<bool>, to: Address) {
        while is_working.wait_for(|is_working| *is_working).await.is_ok() {
            loop {
                if !self.outbox.is_held(&to.place.chat) {
                    let _ = self.platform.show_typing(&to).await;
                }
                let pause = is_working.wait_for(|is_working| !is_working);
                if tokio::time::timeout(TYPING_INTERVAL, pause).await.is_ok() {
                    break;
                }
            }
            let _ = self.platform.stop_typing(&to).await;
            if is_working.has_changed().is_err() {
                return;
            }
        }
    }
}

impl Relay<'_> {
    /// Returns when the turn has finished, or its conversation is deleted.
    async fn follow(mut self, turn: &TurnId) -> Result<(), StoreError> {
        match self.read_log(turn).await {
            Err(error) => as_passing(&error).map_or(Ok(()), Err),
            Ok(()) => Ok(()),
        }
    }

    async fn read_log(&mut self, turn: &TurnId) -> Result<(), Error> {
        let (Channel { bridge, agents, .. }, key) = (self.channel, &self.route.key);
        let Some((turn, first)) = bridge.turn_of_message(turn).await? else { return Ok(()) };
        let mut read = first - 1;
        loop {
            let (events, more) =
                bridge.events(key, Page { after: Some(read), limit: EVENTS_AT_ONCE }).await?;
            for Event { seq, kind, turn: of, .. } in events {
                read = seq.unwrap_or(read);
                if of.as_ref() != Some(&turn) {
                    continue;
                }
                let is_last = matches!(kind, EventKind::TurnFinished(_));
                self.take(read, kind).await?;
                if is_last {
                    return Ok(());
                }
            }
            if more.is_none() {
                // It fails if the conversation was deleted, even if another has taken its name.
                bridge.turn(key, &turn).await?;
                agents.wait_for_event(&key.agent, key.conversation.clone(), read).await?;
            }
        }
    }

    async fn take(&mut self, seq: Seq, event: EventKind) -> Result<(), StoreError> {
        let name = seq.to_string();
        let is_shown = match event {
            EventKind::TurnStarted { auto_approve, .. } => {
                self.progress.is_auto_approved = auto_approve;
                self.is_working.send_replace(true);
                false
            }
            EventKind::AssistantMessage { text, .. } => {
                self.progress.remark = text;
                false
            }
            EventKind::CallStarted { call, tool, arguments } if !SELF_EVIDENT.contains(&tool.as_str()) => {
                self.progress.start(call, &tool, &arguments);
                true
            }
            EventKind::CallFinished { call, tool, result } => {
                if tool == WebScreenshot::NAME {
                    self.send_screenshot(&name, &result).await?;
                }
                self.progress.finish(&call, result.is_error)
            }
            EventKind::FileSent(file) => self.send_file(&name, file).await.map(|()| false)?,
            EventKind::Notice { text, call: Some(_) } => {
                self.voice.say(&name, &Document::from_markdown(&text)).await.map(|()| false)?
            }
            EventKind::PendingOpened(pending) => self.ask(seq, pending).await.map(|()| false)?,
            EventKind::PendingClosed(closing) => {
                if let Some(pending) = self.pending.take() {
                    let outcome = approval::outcome(&pending, &closing, self.channel.platform.dialect());
                    self.voice.show(closing.id.as_str(), seq, &outcome, Vec::new()).await?;
                }
                self.progress.is_auto_approved = self.channel.is_auto_approved(&self.route.key).await;
                self.is_working.send_replace(true);
                false
            }
            EventKind::TurnFinished(turn) => self.finish(seq, turn).await.map(|()| false)?,
            _ => false,
        };
        if is_shown { self.show_progress(seq, "Working").await } else { Ok(()) }
    }

    async fn show_progress(&self, seq: Seq, heading: &str) -> Result<(), StoreError> {
        if self.progress.is_empty() {
            return Ok(());
        }
        self.voice.show("progress", seq, &self.progress.document(heading), Vec::new()).await
    }

    async fn ask(&mut self, seq: Seq, pending: Box<Pending>) -> Result<(), StoreError> {
        self.is_working.send_replace(false);
        if let Request::Question(_) | Request::Approval(Approval { cause: Cause::Plan, .. }) = pending.request
        {
            // A question or a plan often makes no sense without the words before it.
            let lead_in = Document::from_markdown(&std::mem::take(&mut self.progress.remark));
            self.voice.say(&format!("{seq} lead"), &lead_in).await?;
        }
        self.show_progress(seq, "Waiting").await?;
        let prompt = approval::prompt(&pending, self.person, self.channel.platform.dialect());
        self.voice.say(&seq.to_string(), &prompt.lead).await?;
        for (name, text) in prompt.files {
            self.voice.upload(&format!("{seq} {name}"), name, Content::Text(text)).await?;
        }
        self.voice.show(pending.id.as_str(), seq, &prompt.card, prompt.buttons).await?;
        self.pending = Some(pending);
        Ok(())
    }

    async fn send_screenshot(&mut self, name: &str, result: &ToolResult) -> Result<(), StoreError> {
        let Some(path) = result.details.get("path").and_then(|path| path.as_str()) else { return Ok(()) };
        let file_name = path.rsplit('/').next().unwrap_or(path);
        self.screenshots.push(file_name.to_owned());
        self.voice.upload(name, file_name, Content::InSandbox(path.to_owned())).await
    }

    async fn send_file(&mut self, name: &str, file: SentFile) -> Result<(), StoreError> {
        // Models often send a screenshot, not knowing that it has gone out already.
        if self.screenshots.pop_if(|last| *last == file.name).is_none() {
            self.voice.upload(name, &file.name, Content::InSandbox(file.path)).await?;
        }
        self.voice
            .say(&format!("{name} caption"), &Document::from_markdown(&file.caption.unwrap_or_default()))
            .await
    }

    async fn finish(&mut self, seq: Seq, turn: Turn) -> Result<(), StoreError> {
        self.is_working.send_replace(false);
        self.progress.remark.clear();
        let (heading, answer) = match turn.stop_reason {
            Some(StopReason::Cancelled) => ("Stopped", Document::default().plain("Stopped.")),
            Some(StopReason::Error | StopReason::Budget) => {
                ("Failed", Document::default().plain(&format!("⚠️ {}", turn.text)))
            }
            Some(StopReason::MaxTokens | StopReason::MaxRounds | StopReason::Loop) => {
                let note = Document::default().plain("⚠️ I hit a limit before I was done.");
                ("Unfinished", Document::from_markdown(&turn.text).below(&note))
            }
            _ => ("Done", Document::from_markdown(&turn.text)),
        };
        self.show_progress(seq, heading).await?;
        self.voice.say(&seq.to_string(), &answer).await?;
        let (Route { key, to }, speaker) = (self.route, format!("The assistant of {}", self.person));
        self.channel.overhear(&to.place, turn.id.as_str(), Some(&key.agent), &speaker, &turn.text).await
    }
}
