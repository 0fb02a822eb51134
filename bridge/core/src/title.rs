//! What a conversation is called in a list.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::conversation::ConversationKey;
use crate::event::EventKind;
use crate::store::Change;
use crate::{Bridge, Error};

const MAX_CHARACTERS: usize = 200;

/// Of a title that nobody chose.
const SUGGESTED_CHARACTERS: usize = 80;

/// One line of up to 200 characters.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Title(String);

impl Title {
    /// The start of a user's message, or else the name of its first attachment.
    pub fn suggested_by(event: &EventKind) -> Option<Self> {
        let EventKind::UserMessage { text, attachments, .. } = event else { return None };
        let names = attachments.iter().filter_map(|file| file.path.rsplit('/').next());
        text.lines().chain(names).find_map(|line| {
            let mut characters = one_line(line);
            let mut title: String = characters.by_ref().take(SUGGESTED_CHARACTERS).collect();
            if characters.next().is_some() {
                title =
                    format!("{}…", title.rsplit_once(' ').map_or(&*title, |(whole_words, _)| whole_words));
            }
            (!title.is_empty()).then_some(Self(title))
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Title {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let title: String = one_line(&text).collect();
        if (1..=MAX_CHARACTERS).contains(&title.chars().count()) {
            Ok(Self(title))
        } else {
            Err(format!("a title has from 1 to {MAX_CHARACTERS} characters"))
        }
    }
}

impl From<Title> for String {
    fn from(title: Title) -> Self {
        title.0
    }
}

impl Bridge {
    /// Makes the conversation if it does not exist.
    pub async fn rename_conversation(&self, key: &ConversationKey, title: Title) -> Result<(), Error> {
        let redactor = self.active_agent(&key.agent).await?.secrets.redactor();
        let changes = vec![Change::OpenConversation, Change::SetTitle(Title(redactor.text(title.0)))];
        Ok(self.feeds.get(key).commit(&*self.store, Vec::new(), changes).await.map(drop)?)
    }
}

/// The words of a text, with one space between them.
fn one_line(text: &str) -> impl Iterator<Item = char> {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    words.filter(|word| !word.is_empty()).flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::SavedFile;

    #[test]
    fn a_message_suggests_its_first_line_in_whole_words() {
        let (long, cut) = ("seventy ".repeat(20), format!("{}…", ["seventy"; 10].join(" ")));
        for (text, file, title) in [
            ("\n \n  Fix\tthe \0 build \nplease", None, Some("Fix the build")),
            (&*long, None, Some(&*cut)),
            (&"é".repeat(81), None, Some(&format!("{}…", "é".repeat(80)))),
            ("", Some("/root/attachments/t/plan.pdf"), Some("plan.pdf")),
            (" ", None, None),
        ] {
            let attachments = Vec::from_iter(file.map(|path| SavedFile { path: path.to_owned(), size: 1 }));
            let event = EventKind::UserMessage { text: text.to_owned(), author: None, attachments };
            assert_eq!(Title::suggested_by(&event).as_ref().map(Title::as_str), title);
        }
    }
}
