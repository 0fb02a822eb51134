//! Answering an approval or a question by a word in the chat.

use super::{ExchangeRecord, Mark, Said, Start};
use crate::pending::{Answer, Answerer, Decision, Request};
use crate::{Bridge, Error};

impl Bridge {
    /// Decides the approval that `previous` ended with, if the message is a word for that. Any other message is to be
    /// sent as usual, which denies an approval and answers a question. A choice's number is spelt out for that.
    /// `shown` is the answer of `previous` as the client has it.
    pub(super) async fn answer_by_word(
        &self,
        previous: &ExchangeRecord,
        shown: &str,
        message: &mut Said,
    ) -> Result<Option<(Start, Option<String>)>, Error> {
        let Some(awaited) = previous.awaits.as_ref().filter(|_| message.enclosures.is_empty()) else {
            return Ok(None);
        };
        let Some(record) = self.store.pending(&awaited.pending).await? else { return Ok(None) };
        if let Request::Question(question) = &record.pending.request {
            message.text = choice(&message.text, &question.choices).to_owned();
            return Ok(None);
        }
        let is_as_asked = previous.answered == Some(Mark::of_answer(shown));
        let Some(decision) = decision(&message.text, is_as_asked) else { return Ok(None) };
        // Whoever holds the admin key here passes on what its users type.
        let by = Answerer { name: "user".to_owned(), is_admin: false };
        let (seq, remark) =
            match self.answer(&record.agent, &awaited.pending, Answer::Decision(decision), by).await {
                Ok(_) => (awaited.seq + 1, None),
                Err(Error::NoLongerPending) => {
                    (awaited.seq + 1, Some("That had been answered elsewhere, or had expired.".to_owned()))
                }
                // From the approval's own event, so that it is asked again.
                Err(Error::Forbidden(why) | Error::Invalid(why)) => {
                    (awaited.seq, Some(format!("Not done: {why}.")))
                }
                Err(other) => return Err(other),
            };
        let (key, turn) = (previous.key.clone(), previous.turn.clone());
        Ok(Some((Start { key, turn, seq, reported: awaited.usage }, remark)))
    }
}

/// Under other words than the approval's, such as another model's, a "yes" may be to another question.
fn decision(text: &str, is_as_asked: bool) -> Option<Decision> {
    let word =
        text.trim_matches(|next: char| next.is_whitespace() || "*`.!/\"'".contains(next)).to_lowercase();
    Some(match word.as_str() {
        "allow" => Decision::Allow,
        "approve" | "yes" | "y" | "ok" | "okay" if is_as_asked => Decision::Allow,
        "always" => Decision::Always,
        "deny" | "no" | "n" => Decision::Deny,
        "never" => Decision::Never,
        _ => return None,
    })
}

/// The choice of this number, unless the number is itself among them.
fn choice<'a>(text: &'a str, choices: &'a [String]) -> &'a str {
    let is_numbered = !choices.iter().any(|choice| choice.trim() == text.trim());
    let index =
        text.trim().trim_end_matches('.').parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    index.and_then(|index| choices.get(index)).filter(|_| is_numbered).map_or(text, String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_word_decides_and_only_a_listed_number_chooses() {
        assert_eq!(decision(" **Allow**.\n", false), Some(Decision::Allow));
        assert_eq!(decision("NEVER!", true), Some(Decision::Never));
        assert_eq!([decision("yes", true), decision("yes", false)], [Some(Decision::Allow), None]);
        for text in ["yes, but only the first", "allow?", "not ok", ""] {
            assert_eq!(decision(text, true), None, "{text}");
        }
        let choices = ["3", "1", "many"].map(str::to_owned);
        assert_eq!(
            ["2", "1", "0", "4", "3."].map(|text| choice(text, &choices)),
            ["1", "1", "0", "4", "many"]
        );
    }
}
