//! Sessions with runners that misbehave. Each test has one thread, so a flood that did not yield would hang it.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{join_all, pending};
use gangway_protocol::channel::CHUNK_BYTES;
use gangway_protocol::frames::{CallContext, Finished, OutputStream};
use gangway_protocol::id::CallId;
use gangway_protocol::link::MAX_PEER_CHANNELS;
use gangway_protocol::result::ToolResult;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::*;

const BRIEF: Duration = Duration::from_millis(20);

/// The types and the flag of the multiplexer's frames.
const DATA: u8 = 0;
const WINDOW_UPDATE: u8 = 1;
const OPENS: u8 = 1;

fn header(kind: u8, flags: u8, stream: u32, length: usize) -> Vec<u8> {
    [[0, kind, 0, flags], stream.to_be_bytes(), (length as u32).to_be_bytes()].concat()
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

fn welcome() -> Vec<u8> {
    frame(&serde_json::to_vec(&Greeting::Welcome { boot: BootId::random() }).unwrap())
}

/// A session, and the runner's end of it after the greeting. Each connection holds a place until it is dropped.
async fn greeted(places: &Arc<Semaphore>) -> (Session, DuplexStream) {
    let (near, mut far) = tokio::io::duplex(CHUNK_BYTES);
    let places = places.clone();
    let hold = move |channel| {
        let place = places.clone().try_acquire_owned();
        async move {
            let _held = (channel, place);
            pending().await
        }
    };
    let answering = link::answer_greeting(&mut far, |_| Greeting::Welcome { boot: BootId::random() });
    let (session, _) = tokio::join!(Session::open(near, Epoch(1), hold), answering);
    (session.unwrap(), far)
}

/// A session whose runner answers every request like this.
async fn answering<F: Future<Output = io::Result<()>> + Send + 'static>(
    answer: impl Fn(Channel) -> F + Send + 'static,
) -> Session {
    let (session, far) = greeted(&Arc::new(Semaphore::new(0))).await;
    Link::start(far, Side::Runner, CancellationToken::new(), move |channel| answer(channel).map(drop));
    session
}

async fn call(session: &Session, on_output: &(dyn Fn(Output) + Send + Sync)) -> io::Result<Finished> {
    let context = CallContext {
        working_directory: "/".to_owned(),
        max_result_bytes: 500,
        deadline: BRIEF,
        ..CallContext::default()
    };
    let (id, tool) = (CallId::random(), "terminal".to_owned());
    let call = Call { id, tool, arguments: json!({}), context, intent: Intent::Run };
    Ok(session.call(&call, &CancellationToken::new(), on_output).await?.finished)
}

async fn finish(mut channel: Channel, result: ToolResult) -> io::Result<()> {
    channel.receiver.receive::<Request>().await?;
    channel.sender.send(&CallUpdate::Finished(result.into())).await
}

async fn assert_another_runner_works() {
    let session = answering(|channel| finish(channel, ToolResult::error("done"))).await;
    assert_eq!(call(&session, &drop).await.unwrap().result.content, "done");
}

#[tokio::test]
async fn a_wrong_or_missing_greeting_is_refused() {
    for (said, expected) in [
        (b"sh: not found\n".to_vec(), "over the limit"),
        (frame(b"{\"welcome\": 1}"), "invalid type"),
        (frame(b""), "EOF"),
        (frame(b"{\"other_version\": {\"version\": 0}}"), "version 0"),
        (Vec::new(), "timed out"),
    ] {
        let (mut near, mut far) = tokio::io::duplex(CHUNK_BYTES);
        far.write_all(&said).await.unwrap();
        let error = greet(&mut near, Epoch(1), BRIEF).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn garbage_a_huge_length_or_silence_ends_the_link() {
    for said in [vec![0xff; 100], header(DATA, 0, 1, u32::MAX as usize), Vec::new()] {
        let (session, mut far) = greeted(&Arc::new(Semaphore::new(0))).await;
        far.write_all(&said).await.unwrap();
        let patience = if said.is_empty() { BRIEF } else { Duration::MAX };
        let (outcome, ()) = tokio::join!(call(&session, &drop), session.beat(patience));
        assert!(outcome.is_err() && !session.is_open());
    }
}

#[tokio::test]
async fn a_malformed_oversized_or_endless_answer_fails_its_call() {
    let mut swollen = ToolResult::error("");
    swollen.details.insert("zeros".to_owned(), vec![0; 600_000].into());
    let flood = async |mut channel: Channel| {
        let output = Output { stream: OutputStream::Stdout, text: "y".repeat(CHUNK_BYTES / 2) };
        loop {
            channel.sender.send(&CallUpdate::Output(output.clone())).await?;
        }
    };
    for (session, expected) in [
        (answering(async |mut channel| channel.sender.send_bytes(b"\xff").await).await, "expected value"),
        (answering(async |mut channel| channel.sender.end_bytes().await).await, "EOF"),
        (
            answering(|channel| finish(channel, ToolResult::error("y".repeat(MAX_RESULT_FRAME_BYTES)))).await,
            "over the limit",
        ),
        (answering(move |channel| finish(channel, swollen.clone())).await, "values"),
        (answering(flood).await, "live output"),
    ] {
        let error = call(&session, &drop).await.unwrap_err();
        assert!(
            error.kind() == io::ErrorKind::InvalidData && error.to_string().contains(expected),
            "{error}"
        );
    }
}

#[tokio::test]
async fn endless_empty_frames_leave_the_thread_to_others() {
    // Zeros are empty frames, and this transport never makes its reader wait.
    let transport = tokio::io::join(io::Cursor::new(welcome()).chain(Zeros), tokio::io::sink());
    let flooded = Session::open(transport, Epoch(1), |_| async {}).await.unwrap();
    assert_another_runner_works().await;
    assert!(flooded.is_open());

    let chatty = answering(async |mut channel| {
        loop {
            let nothing = Output { stream: OutputStream::Stdout, text: String::new() };
            channel.sender.send(&CallUpdate::Output(nothing)).await?;
        }
    })
    .await;
    let pieces = Semaphore::new(0);
    let count = |_| pieces.add_permits(1);
    tokio::select! {
        _ = call(&chatty, &count) => panic!("the flood has no end"),
        () = pieces.acquire_many(2_000).then(|_| assert_another_runner_works()) => {}
    }
}

struct Zeros;

impl tokio::io::AsyncRead for Zeros {
    fn poll_read(
        self: std::pin::Pin<&mut Self>,
        _: &mut std::task::Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> std::task::Poll<io::Result<()>> {
        buffer.put_slice(&vec![0; buffer.remaining()]);
        std::task::Poll::Ready(Ok(()))
    }
}

#[tokio::test]
async fn a_flood_of_streams_is_capped_leaves_room_for_calls_and_ends_with_the_link() {
    const STREAMS: u32 = 3_000;
    let places = Arc::new(Semaphore::new(STREAMS as usize));
    let (session, far) = greeted(&places).await;
    let (mut heard, mut far) = tokio::io::split(far);
    let opens: Vec<u8> =
        (1..=STREAMS).flat_map(|number| header(WINDOW_UPDATE, OPENS, 2 * number, 0)).collect();
    // Each stream past the limit is answered with a reset.
    let mut resets = vec![0; (STREAMS as usize - MAX_PEER_CHANNELS) * header(0, 0, 0, 0).len()];
    tokio::try_join!(far.write_all(&opens), heard.read_exact(&mut resets)).unwrap();
    assert_eq!(STREAMS as usize - places.available_permits(), MAX_PEER_CHANNELS);

    let result = frame(&serde_json::to_vec(&CallUpdate::Finished(ToolResult::error("done").into())).unwrap());
    let answer = async {
        while heard.read_u8().await.unwrap() != b'{' {}
        far.write_all(&[header(DATA, 0, 1, result.len()), result].concat()).await.unwrap();
    };
    assert_eq!(tokio::join!(call(&session, &drop), answer).0.unwrap().result.content, "done");

    session.close();
    drop(places.acquire_many(STREAMS).await.unwrap());
}

#[tokio::test]
async fn only_a_few_large_results_are_read_at_once() {
    const CALLS: usize = 8;
    let delivered = Arc::new(AtomicUsize::new(0));
    let counter = delivered.clone();
    let session = answering(move |channel| {
        let counter = counter.clone();
        finish(channel, ToolResult::error("y".repeat(500_000))).inspect(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
        })
    })
    .await;
    let turns = session.large_frames.acquire_many(MAX_LARGE_FRAMES as u32).await.unwrap();
    let calls = join_all((0..CALLS).map(|_| call(&session, &drop)));
    let release = async {
        tokio::time::sleep(10 * BRIEF).await;
        assert_eq!(delivered.load(Ordering::Relaxed), 0);
        drop(turns);
    };
    assert!(tokio::join!(calls, release).0.iter().all(Result::is_ok));
}
