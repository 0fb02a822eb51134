//! Files that come with a message.

use std::collections::HashSet;

use bytes::Bytes;
use futures::StreamExt;
use gangway_protocol::frames::FileInfo;
use gangway_protocol::{HOME, text};

use crate::agent::Agent;
use crate::sandbox::{SandboxError, Sandboxes};
use crate::turn::TurnId;

pub const MAX_ATTACHMENTS: usize = 20;

/// File systems allow 255, and a clash adds a number.
const MAX_NAME_BYTES: usize = 200;

pub enum Attachment {
    /// To be saved in the sandbox.
    Data { name: String, data: Bytes },
    /// Already in the sandbox.
    Path(String),
}

/// Puts each attachment in the sandbox, in a folder of the turn's own, and describes it.
pub(crate) async fn save(
    sandboxes: &dyn Sandboxes,
    agent: &Agent,
    turn: &TurnId,
    attachments: Vec<Attachment>,
) -> Result<Vec<FileInfo>, SandboxError> {
    let mut taken = HashSet::new();
    let mut saved = Vec::new();
    for attachment in attachments {
        let path = match attachment {
            Attachment::Path(path) => path,
            Attachment::Data { name, data } => {
                let path = format!("{HOME}/attachments/{turn}/{}", free_name(&name, &mut taken));
                sandboxes.upload(agent, &path, futures::stream::iter([Ok(data)]).boxed()).await?.path
            }
        };
        saved.push(sandboxes.inspect(agent, &path).await?);
    }
    Ok(saved)
}

/// The last part of whatever the sender called the file, made unlike the names so far.
fn free_name(given: &str, taken: &mut HashSet<String>) -> String {
    let last = given.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, "_");
    let plain =
        if last.trim_matches('.').is_empty() { "attachment" } else { text::tail(&last, MAX_NAME_BYTES) };
    let mut name = plain.to_owned();
    let mut copy = 1;
    while !taken.insert(name.clone()) {
        copy += 1;
        name = format!("{copy}-{plain}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_in_their_folder_and_do_not_clash() {
        let mut taken = HashSet::new();
        let names = ["../../etc/passwd", "C:\\Users\\Zoë\\a b.txt", "a b.txt", "..", "", "x\n.png"];
        let expected = ["passwd", "a b.txt", "2-a b.txt", "attachment", "2-attachment", "x_.png"];
        assert_eq!(names.map(|name| free_name(name, &mut taken)), expected);
    }
}
