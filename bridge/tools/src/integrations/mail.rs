//! Composing MIME mail, and reading the tree of parts that Gmail makes of it.

use base64::prelude::{BASE64_URL_SAFE, Engine};
use encoding_rs::{Encoding, UTF_8};
use gangway_protocol::text;
use html5gum::{DefaultEmitter, Token, Tokenizer};
use mail_builder::MessageBuilder;
use mail_builder::headers::address::Address;
use mail_builder::headers::message_id::MessageId;
use serde_json::{Value, json};

use super::filters::from_base64;
use super::template::{Filled, Scope, items_of, text_of};

/// Their text is not shown.
const HIDDEN_TAGS: [&str; 3] = ["script", "style", "title"];
const BLOCK_TAGS: [&str; 14] =
    ["blockquote", "br", "div", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "li", "p", "pre", "tr"];

struct Mailbox {
    name: Option<String>,
    address: String,
}

/// Takes `to`, `cc`, `bcc`, `subject`, `text`, `attachments`, `in_reply_to` and `references`, and gives base64url.
pub fn compose(draft: Value, scope: Scope) -> Filled {
    let field = |name: &str| draft[name].as_str().unwrap_or_default();
    let mut message = MessageBuilder::new().subject(one_line(field("subject"))).text_body(field("text"));
    for (name, header) in [("to", "To"), ("cc", "Cc"), ("bcc", "Bcc")] {
        let listed =
            mailboxes(draft[name].clone())?.into_iter().map(|it| Address::new_address(it.name, it.address));
        let listed: Vec<_> = listed.collect();
        if !listed.is_empty() {
            message = message.header(header, Address::new_list(listed));
        }
    }
    let answered = message_ids(field("in_reply_to"));
    if !answered.is_empty() {
        let earlier = message_ids(field("references")).into_iter().chain(answered.clone());
        message = message
            .references(MessageId::new_list(earlier))
            .in_reply_to(MessageId::new_list(answered.into_iter()));
    }
    for file in items_of(draft["attachments"].clone()) {
        let bytes = scope.file(&file).ok_or("an attachment is not a file")?;
        message = message.attachment(text_of(&file["type"]), one_line(&text_of(&file["name"])), &bytes[..]);
    }
    Ok(Some(BASE64_URL_SAFE.encode(message.write_to_vec().map_err(|error| error.to_string())?).into()))
}

/// Just the addresses that [`compose`] would send to, for rules to match.
pub fn bare_addresses(value: Value) -> Filled {
    Ok(Some(mailboxes(value)?.into_iter().map(|mailbox| mailbox.address.to_lowercase()).collect()))
}

pub fn header(part: Value, name: Value) -> Option<Value> {
    header_of(&part, name.as_str()?).map(Value::from)
}

/// The plain text of a message, or else the text of its HTML.
pub fn text(payload: &Value) -> Option<String> {
    let bodies = |media_type: &str| {
        let is_body = |part: &&Value| part["mimeType"] == media_type && !is_file(part);
        let found: Vec<_> = parts(payload).into_iter().filter(is_body).filter_map(decoded).collect();
        Some(found.join("\n")).filter(|text| !text.trim().is_empty())
    };
    bodies("text/plain")
        .map(|text| text.replace("\r\n", "\n"))
        .or_else(|| Some(text_of_html(&bodies("text/html")?)))
}

pub fn files(payload: &Value) -> Vec<Value> {
    let describe = |part: &Value| json!({"name": part["filename"], "bytes": part["body"]["size"], "attachment_id": part["body"]["attachmentId"]});
    parts(payload).into_iter().filter(|part| is_file(part)).map(describe).collect()
}

fn is_file(part: &Value) -> bool {
    part["filename"].as_str().is_some_and(|name| !name.is_empty())
}

fn parts(part: &Value) -> Vec<&Value> {
    [part].into_iter().chain(part["parts"].as_array().into_iter().flatten().flat_map(parts)).collect()
}

fn header_of<'a>(part: &'a Value, name: &str) -> Option<&'a str> {
    let is_it =
        |header: &&Value| header["name"].as_str().is_some_and(|given| given.eq_ignore_ascii_case(name));
    part["headers"].as_array()?.iter().find(is_it)?["value"].as_str()
}

/// Gmail gives some parts in UTF-8 whatever their header says, so that is tried first.
fn decoded(part: &Value) -> Option<String> {
    let bytes = from_base64(part["body"]["data"].as_str()?)?;
    let media_type = header_of(part, "content-type").unwrap_or_default().to_lowercase();
    let label =
        media_type.split("charset=").nth(1).and_then(|rest| rest.split(';').next()).unwrap_or_default();
    let declared = Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes());
    let encoding = declared.filter(|_| bytes.is_ascii() || str::from_utf8(&bytes).is_err()).unwrap_or(UTF_8);
    Some(encoding.decode(&bytes).0.into_owned())
}

/// A line for each block, and each link's address after its words. It builds no tree, since a stranger's mail can nest
/// so that a tree takes the square of its size.
fn text_of_html(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut text, mut is_hidden, mut link) = (String::new(), false, None);
    let is_among = |tags: &[&str], name: &[u8]| tags.iter().any(|tag| tag.as_bytes() == name);
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        let name = match &token {
            Token::StartTag(tag) => {
                is_hidden = is_among(&HIDDEN_TAGS, &tag.name);
                let address = tag.attributes.get(b"href".as_slice()).filter(|_| *tag.name == b"a");
                link = address.map(|address| format!(" ({})", String::from_utf8_lossy(address))).or(link);
                &tag.name
            }
            Token::EndTag(tag) => {
                is_hidden = false;
                text.extend(link.take_if(|_| *tag.name == b"a"));
                &tag.name
            }
            Token::String(words) if !is_hidden => {
                text += &String::from_utf8_lossy(words).replace('\n', " ");
                continue;
            }
            _ => continue,
        };
        text.extend(
            is_among(&BLOCK_TAGS, name).then_some('\n').or(is_among(&["td", "th"], name).then_some(' ')),
        );
    }
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Each text is one address or several, with commas or semicolons between them and with or without names.
fn mailboxes(value: Value) -> Result<Vec<Mailbox>, String> {
    let mut all = Vec::new();
    for text in items_of(value).iter().map(text_of) {
        let mut is_quoted = false;
        let ends_one = |next: char| {
            is_quoted ^= next == '"';
            !is_quoted && ",;".contains(next)
        };
        for written in text.split(ends_one).map(str::trim).filter(|written| !written.is_empty()) {
            let wrong = || format!("{:?} is not a mail address", text::preview(written, 80));
            all.push(mailbox(written).ok_or_else(wrong)?);
        }
    }
    Ok(all)
}

fn mailbox(written: &str) -> Option<Mailbox> {
    let (name, address) =
        written.strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).unwrap_or(("", written));
    let (local, domain) = address.split_once('@')?;
    let is_plain = |part: &str| {
        !part.is_empty() && !part.contains(|it: char| it.is_whitespace() || "@<>()[]\\\",;:".contains(it))
    };
    let name = Some(name.trim().trim_matches('"').to_owned()).filter(|name| !name.is_empty());
    let is_valid = is_plain(local) && is_plain(domain) && !written.contains(char::is_control);
    is_valid.then(|| Mailbox { name, address: address.to_owned() })
}

fn message_ids(header: &str) -> Vec<String> {
    let ids = header.split(|next: char| !next.is_ascii_graphic() || "<>".contains(next));
    ids.filter(|id| id.contains('@')).map(str::to_owned).collect()
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
