//! The client's messages, one a line. A line that is no message is an item too, so that those after it are still read.

use std::io;

use bytes::{Bytes, BytesMut};
use gangway_protocol::text;
use serde_json::Value;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

#[derive(Debug, PartialEq)]
pub enum Line {
    Message(Value),
    Blank,
    /// With what is wrong with it.
    Unreadable(String),
}

pub struct Lines(AnyDelimiterCodec);

impl Lines {
    /// A longer line is refused as soon as it passes the limit, and its rest is skipped.
    pub fn of_at_most(bytes: usize) -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), bytes))
    }

    fn read(&self, line: Result<Bytes, AnyDelimiterCodecError>) -> Line {
        // Its length is all that the codec can find wrong with a line.
        let Ok(line) = line else {
            let most = text::size(self.0.max_length() as u64);
            return Line::Unreadable(format!("a message has at most {most}: copy a file with `gangway cp`"));
        };
        match serde_json::from_slice::<Value>(&line) {
            Ok(message @ Value::Object(_)) => Line::Message(message),
            _ if line.trim_ascii().is_empty() => Line::Blank,
            _ => Line::Unreadable("each line must be one JSON object in UTF-8".to_owned()),
        }
    }
}

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        Ok(self.0.decode(buffer).transpose().map(|line| self.read(line)))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        Ok(self.0.decode_eof(buffer).transpose().map(|line| self.read(line)))
    }
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;
    use serde_json::json;
    use tokio_util::codec::FramedRead;

    use super::*;

    #[tokio::test]
    async fn what_follows_a_line_that_is_no_message_is_still_read() {
        let input: &[u8] =
            b"{\"a\": \"\xff\"}\n{\"b\": 1}\r\n \n{\"c\": \"well over sixteen bytes\"}\n[]\n{}";
        let lines: Vec<Line> = FramedRead::new(input, Lines::of_at_most(16)).try_collect().await.unwrap();
        assert_eq!(lines.len(), 6);
        assert_eq!(lines[1], Line::Message(json!({"b": 1})));
        assert_eq!(lines[2], Line::Blank);
        assert_eq!(lines[5], Line::Message(json!({})));
        for (index, expected) in [(0, "UTF-8"), (3, "at most"), (4, "one JSON object")] {
            assert!(matches!(&lines[index], Line::Unreadable(why) if why.contains(expected)), "{lines:?}");
        }
    }
}
