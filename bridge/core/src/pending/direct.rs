//! Approvals outside any turn. Nothing waits for them: the caller is told the id, and repeats the request.

use gangway_protocol::HOME;
use gangway_protocol::tools::file_read::FileRead;
use gangway_protocol::tools::file_write::FileWrite;
use gangway_protocol::tools::terminal::Terminal;
use gangway_protocol::tools::{Risk, Subject, Tool};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Closing, Deed, Outcome, Pending, PendingId, PendingRecord};
use crate::agent::Agent;
use crate::event::{Entry, EventKind, now};
use crate::feed::Feed;
use crate::permissions::{Doubt, Verdict};
use crate::store::{Change, Commit, Page, StoreError};
use crate::tools::preview::Preview;
use crate::{Bridge, Error};

/// So that a caller who never answers cannot fill the store.
const MAX_OPEN: u32 = 256;

/// What an agent's user does in its sandbox without a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access<'a> {
    Read(&'a str),
    Write(&'a str),
    Shell,
    Port(u16),
}

/// Nothing else writes to the home folder itself.
const WIPE: Access = Access::Write(HOME);

/// Where a request stands that needs a person.
pub(crate) enum Standing {
    Open(PendingId),
    /// Good for one request, which must spend it.
    Closed(Closing),
}

impl Bridge {
    /// Holds the user to the permissions of the tool that does the same.
    pub async fn authorize(&self, agent: &Agent, access: Access<'_>) -> Result<(), Error> {
        let (tool, risk, subject) = match access {
            Access::Read(path) => (FileRead::NAME, Risk::Read, Subject::Path(path.to_owned())),
            Access::Write(path) => (FileWrite::NAME, Risk::Write, Subject::Path(path.to_owned())),
            Access::Shell => (Terminal::NAME, Risk::Execute, Subject::Script("bash -i".to_owned())),
            Access::Port(port) => {
                self.tools.find(Preview::NAME, &agent.settings).map_err(Error::Forbidden)?;
                (Preview::NAME, Preview::RISK, Preview::subject(port))
            }
        };
        let refusal = |why: &str| Err(Error::forbidden_as(tool, why));
        let subjects = [subject];
        let permissions = agent.permissions(tool);
        let doubt = match (permissions.judge(risk, &subjects, HOME), access) {
            (Verdict::Deny(reason), _) => return refusal(&reason),
            (_, Access::Shell) if permissions.have_a_deny_rule() => {
                return refusal("the operator's rules cannot be applied to what is typed in a shell");
            }
            (_, WIPE) if permissions.have_a_deny_rule() => {
                return refusal("it could delete what an operator's rule protects");
            }
            (Verdict::Allow, _) => return Ok(()),
            (Verdict::Ask(doubt), WIPE) => {
                Doubt { warning: Some("deletes all of the agent's files"), ..doubt }
            }
            (Verdict::Ask(doubt), _) => doubt,
        };
        let request = json!([tool, subjects[0].text(), doubt.cause]);
        let deed = Deed { tool, risk, subjects: &subjects, arguments: Map::new(), diff: None };
        let describe = async { Ok(Pending::approval(agent, deed, doubt)) };
        match self.standing(agent, None, request, describe).await? {
            Standing::Open(id) => Err(Error::NeedsAnswers(vec![id])),
            Standing::Closed(Closing { id, outcome, .. }) => {
                self.spend(vec![id]).await?;
                if outcome == Outcome::Allowed { Ok(()) } else { refusal("it was denied") }
            }
        }
    }

    /// Finds what an earlier request that was the very same opened, or else opens what `describe` gives.
    pub(crate) async fn standing(
        &self,
        agent: &Agent,
        feed: Option<&Feed>,
        mut request: Value,
        describe: impl Future<Output = Result<Pending, StoreError>>,
    ) -> Result<Standing, Error> {
        request.sort_all_objects();
        let conversation = feed.map(|feed| feed.key.conversation.clone());
        let fingerprint = hex::encode(Sha256::digest(json!([conversation, request]).to_string()));
        if let Some(record) = self.store.pending_for_request(&agent.id, &fingerprint, now()).await? {
            return Ok(record.closing.map_or(Standing::Open(record.pending.id), Standing::Closed));
        }
        if self.store.open_pending(&agent.id, &Page { after: None, limit: MAX_OPEN }).await?.len()
            >= MAX_OPEN as usize
        {
            return Err(Error::TooManyPending(MAX_OPEN));
        }
        let pending = describe.await?;
        let record = PendingRecord {
            agent: agent.id.clone(),
            conversation,
            turn: None,
            sender: None,
            pending: pending.clone(),
            closing: None,
        };
        let mut changes = vec![Change::OpenPending { record: record.into(), fingerprint: Some(fingerprint) }];
        let entry = Entry { turn: None, kind: EventKind::PendingOpened(pending.clone().into()), memo: None };
        changes
            .extend(agent.deliveries(feed.map(|feed| &feed.key.conversation), std::slice::from_ref(&entry)));
        match feed {
            Some(feed) => feed.commit(&*self.store, vec![entry], changes).await?,
            None => self.store.commit(Commit::outside_log(changes)).await?,
        };
        Ok(Standing::Open(pending.id))
    }

    /// Uses up answers, all or none. Of two requests that found the same one, only one gets through.
    pub(crate) async fn spend(&self, answers: Vec<PendingId>) -> Result<(), Error> {
        if answers.is_empty() {
            return Ok(());
        }
        match self
            .store
            .commit(Commit::outside_log(answers.into_iter().map(Change::SpendPending).collect()))
            .await
        {
            Err(StoreError::Gone) => Err(Error::NoLongerPending),
            spent => Ok(spent.map(drop)?),
        }
    }
}
