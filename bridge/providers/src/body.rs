//! Reading an answer's body, streamed or whole, within limits on its size.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use gangway_core::message::Content;
use gangway_core::model::Delta;
use gangway_protocol::text::size;
use serde_json::Value;
use sse_stream::SseStream;

use crate::failure::Failure;
use crate::wire::{OnDelta, Parsed, Progress, Protocol};

/// A stream spends up to 300 bytes on each of up to 128,000 tokens.
const MAX_STREAM_BYTES: usize = 64_000_000;
/// One event can repeat the whole reply, so this is also the limit of a body that is not streamed.
const MAX_EVENT_BYTES: usize = 8_000_000;

pub trait Chunks: Stream<Item = Result<Bytes, Failure>> + Send {}
impl<T: Stream<Item = Result<Bytes, Failure>> + Send> Chunks for T {}

/// Reads the body of a successful answer.
pub async fn read_reply(
    protocol: Protocol,
    content_type: &str,
    chunks: impl Chunks,
    on_delta: OnDelta<'_>,
) -> Result<Parsed, Failure> {
    refuse_web_page(content_type)?;
    if !content_type.contains("json") {
        return protocol.parse(&assemble(protocol, chunks, on_delta).await?);
    }
    let parsed = protocol.parse(&parse_json(&read_whole(chunks).await?)?)?;
    for block in &parsed.blocks {
        match &block.content {
            Content::Text(text) => on_delta(Delta::Text(text.clone())),
            Content::Reasoning(text) if !text.is_empty() => on_delta(Delta::Reasoning(text.clone())),
            _ => {}
        }
    }
    Ok(parsed)
}

/// A site may answer every path with its front page, and status 200.
pub fn refuse_web_page(content_type: &str) -> Result<(), Failure> {
    if content_type.contains("html") {
        return Err(Failure::unusable("the answer is a web page, so the base URL is not that of an API"));
    }
    Ok(())
}

pub async fn read_whole(chunks: impl Chunks) -> Result<Vec<u8>, Failure> {
    let (mut chunks, mut body) = (pin!(chunks), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        within(body.len() + chunk.len(), MAX_EVENT_BYTES, "the answer")?;
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn within(bytes: usize, limit: usize, what: &str) -> Result<(), Failure> {
    if bytes > limit {
        return Err(Failure::unusable(format!("{what} is larger than {}", size(limit as u64))));
    }
    Ok(())
}

/// Joins a stream's events into the body that the server would have sent without streaming.
async fn assemble(protocol: Protocol, chunks: impl Chunks, on_delta: OnDelta<'_>) -> Result<Value, Failure> {
    // The parser has no limits of its own, so the bytes are counted on their way into it.
    let (mut stream_bytes, event_bytes) = (0, AtomicUsize::new(0));
    let counted = chunks.map(|chunk| {
        let chunk = chunk?;
        stream_bytes += chunk.len();
        within(stream_bytes, MAX_STREAM_BYTES, "the answer")?;
        within(event_bytes.fetch_add(chunk.len(), Ordering::Relaxed), MAX_EVENT_BYTES, "an event")?;
        Ok::<_, Failure>(stream::iter(lines(&chunk)).map(Ok::<_, Failure>))
    });
    // Some servers leave out the blank line after their last event.
    let closed = counted.try_flatten().chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let mut events = pin!(SseStream::from_bytes_stream(closed));

    let mut assembler = protocol.assembler();
    while let Some(event) = events.try_next().await.map_err(unreadable_stream)? {
        event_bytes.store(0, Ordering::Relaxed);
        let progress = match event.data.as_deref().map_or("", str::trim) {
            "" => Progress::More,
            "[DONE]" if protocol == Protocol::OpenaiChat => Progress::Ended,
            "[DONE]" => break,
            data => assembler.push(&parse_json(data.as_bytes())?, on_delta)?,
        };
        if progress == Progress::Ended {
            return Ok(assembler.into_body());
        }
    }
    if assembler.may_end_unmarked() {
        return Ok(assembler.into_body());
    }
    Err(Failure::broken("the stream ended before the reply did"))
}

/// The parser fails a whole chunk for one bad line, even if the reply had ended before that line.
fn lines(chunk: &Bytes) -> Vec<Bytes> {
    chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).map(|line| chunk.slice_ref(line)).collect()
}

fn parse_json(bytes: &[u8]) -> Result<Value, Failure> {
    let value = serde_json::from_slice(bytes)
        .map_err(|error| Failure::broken(format!("the answer holds broken JSON ({error})")))?;
    Failure::check(&value).map(|()| value)
}

fn unreadable_stream(error: sse_stream::Error) -> Failure {
    if let sse_stream::Error::Body(source) = &error
        && let Some(failure) = source.downcast_ref::<Failure>()
    {
        return failure.clone();
    }
    Failure::broken(format!("the answer is not an event stream ({error})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_follows_the_end_of_a_reply_does_not_fail_it_however_it_is_split() {
        let reply = r#"data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}"#;
        let body = format!("{reply}\n\ndata: [DONE]\n\nnot a field\n");
        for size in [1, 7, body.len()] {
            let chunks =
                stream::iter(body.as_bytes().chunks(size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))));
            let parsed = read_reply(Protocol::OpenaiChat, "text/event-stream", chunks, &drop).await.unwrap();
            assert!(matches!(&parsed.blocks[0].content, Content::Text(text) if text == "Hi"));
        }
    }
}
