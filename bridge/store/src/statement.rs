//! A statement with its arguments, which unlike a query of sqlx can be sent again.

use std::borrow::Cow;

use gangway_core::agent::AgentId;
use gangway_core::conversation::ConversationKey;
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

pub struct Statement {
    sql: Cow<'static, str>,
    arguments: Vec<Argument>,
    /// Whose owner alone may send it.
    pub agent: Option<AgentId>,
    pub queue: Option<Queue>,
    pub need: Need,
}

pub enum Argument {
    Integer(Option<i64>),
    Text(Option<String>),
}

/// Writers that take turns until they commit, since each takes the highest serial so far and adds one. Serials so come
/// into sight in their order, and a reader who goes on from the last one misses none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Mail = 1,
    Ledger = 2,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    /// It must touch a row, or else what it speaks of is gone.
    Row,
    /// Likewise, and it returns a number.
    Number,
}

/// No text but the crate's own may become part of `sql`.
pub fn query(sql: impl Into<Cow<'static, str>>) -> Statement {
    Statement { sql: sql.into(), arguments: Vec::new(), agent: None, queue: None, need: Need::Nothing }
}

/// A statement whose first parameter names an agent.
pub fn of_agent(agent: &AgentId, sql: &'static str) -> Statement {
    query(sql).bind(agent.as_str()).by_owner_of(agent)
}

/// A statement whose first two parameters name a conversation.
pub fn about(key: &ConversationKey, sql: &'static str) -> Statement {
    of_agent(&key.agent, sql).bind(key.conversation.as_str())
}

impl Statement {
    pub fn bind(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn by_owner_of(self, agent: &AgentId) -> Self {
        Self { agent: Some(agent.clone()), ..self }
    }

    pub fn in_queue(self, queue: Queue) -> Self {
        Self { queue: Some(queue), ..self }
    }

    pub fn needing(self, need: Need) -> Self {
        Self { need, ..self }
    }

    pub fn changes_an_agent(&self) -> bool {
        ["UPDATE agents ", "DELETE FROM agents "].iter().any(|start| self.sql.starts_with(start))
    }

    pub fn query(&self) -> Query<'static, Any, AnyArguments> {
        let bare = match &self.sql {
            Cow::Borrowed(sql) => sqlx::query(*sql),
            Cow::Owned(sql) => sqlx::query(AssertSqlSafe(sql.clone())),
        };
        self.arguments.iter().fold(bare, |query, argument| match argument {
            Argument::Integer(number) => query.bind(*number),
            Argument::Text(text) => query.bind(text.clone()),
        })
    }
}

impl From<i64> for Argument {
    fn from(number: i64) -> Self {
        Self::Integer(Some(number))
    }
}

impl From<Option<i64>> for Argument {
    fn from(number: Option<i64>) -> Self {
        Self::Integer(number)
    }
}

impl From<Option<String>> for Argument {
    /// PostgreSQL's text cannot hold a NUL. JSON has an escape for it, so only names and titles lose theirs.
    fn from(text: Option<String>) -> Self {
        Self::Text(text.map(|text| if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }))
    }
}

impl From<Option<&str>> for Argument {
    fn from(text: Option<&str>) -> Self {
        text.map(str::to_owned).into()
    }
}

impl From<String> for Argument {
    fn from(text: String) -> Self {
        Some(text).into()
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        Some(text).into()
    }
}

impl From<&String> for Argument {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}
