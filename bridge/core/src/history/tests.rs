use super::size::{MAX_MESSAGES, message_tokens};
use super::*;
use crate::event::Overflow;
use crate::message::{Arguments, Block, Content, ImageType};
use crate::store::{Change, Checkpoint};

fn entry(kind: EventKind, memo: Option<Memo>) -> Entry {
    Entry { turn: None, kind, memo }
}

fn opening(model: &str, prompt: Option<Prompt>) -> Entry {
    let message = UserMessage { text: "Go".to_owned(), images: Vec::new() };
    let model = model.to_owned().try_into().unwrap();
    entry(
        EventKind::TurnStarted { model, auto_approve: false },
        Some(Memo::Opening { earlier: Vec::new(), index: None, message, prompt }),
    )
}

/// A signed reply with this many calls, then their results in reverse, each with an image.
fn round(calls: usize) -> Vec<Entry> {
    round_giving(
        calls,
        ToolResult { images: vec![Image::new(ImageType::Png, b"png")], ..ToolResult::error("result") },
    )
}

fn round_giving(calls: usize, result: ToolResult) -> Vec<Entry> {
    let ids: Vec<_> = (0..calls).map(|_| CallId::random()).collect();
    let block = |id: &CallId| {
        let (provider_id, tool, arguments) = (String::new(), "tool".to_owned(), Arguments::parse(""));
        Block {
            content: Content::Call(Call { id: id.clone(), provider_id, tool, arguments }),
            opaque: Some(1.into()),
        }
    };
    let message = AssistantMessage {
        model: "a/m".to_owned().try_into().unwrap(),
        blocks: ids.iter().map(block).collect(),
    };
    let finished =
        |call| entry(EventKind::CallFinished { call, tool: String::new(), result: result.clone() }, None);
    [reply(message, 0)].into_iter().chain(ids.into_iter().rev().map(finished)).collect()
}

fn reply(message: AssistantMessage, input_tokens: u64) -> Entry {
    let usage = Usage { input_tokens, ..Usage::default() };
    let kind = EventKind::AssistantMessage { text: String::new(), calls: Vec::new(), usage };
    entry(kind, Some(Memo::Reply { message, ending: Ending::Complete }))
}

fn answer(bytes: usize, input_tokens: u64) -> Entry {
    let blocks = vec![Block { content: Content::Text("語".repeat(bytes / 3)), opaque: Some(1.into()) }];
    reply(AssistantMessage { model: "a/m".to_owned().try_into().unwrap(), blocks }, input_tokens)
}

fn assert_valid(history: &History) {
    let messages = history.messages();
    assert!(matches!(messages.first(), Some(Message::User(_))));
    assert!(!matches!(messages.last(), Some(Message::Assistant(_))));
    for pair in messages.windows(2) {
        let (mut calls, mut answered) = (Vec::new(), Vec::new());
        if let Message::Assistant(reply) = &pair[0] {
            calls.extend(reply.calls().map(|call| &call.id));
        }
        if let Message::Results(results) = &pair[1] {
            answered.extend(results.iter().map(|result| &result.call));
        }
        assert_eq!(calls, answered);
    }
}

/// Does what the loop does, and checks the request for a summary. Returns whether there was one.
fn shorten(history: &mut History, room: Room, summary: Option<&str>) -> bool {
    history.cut_results(room);
    let Some(count) = history.surplus(room) else { return false };
    let request = history.summary_request(count, room);
    assert!(request.tokens <= room.request && message_tokens(&request.messages[0]) > size::FRAME_TOKENS);
    history.replace_oldest(count, summary.map(str::to_owned), room);
    true
}

fn history(entries: impl IntoIterator<Item = Entry>) -> History {
    let mut history = History::default();
    entries.into_iter().for_each(|entry| history.apply(entry));
    history
}

#[test]
fn wherever_a_log_breaks_off_every_call_has_one_result_in_order() {
    let log = [vec![opening("a/m", None)], round(3), round(1)].concat();
    for length in 0..=log.len() {
        assert_valid(&history(log[..length].iter().cloned().chain([opening("a/m", None)])));
    }
}

#[test]
fn reasoning_lasts_until_the_model_or_the_prompt_changes() {
    let after = |next| history([vec![opening("a/m", None)], round(1), vec![next]].concat()).has_reasoning();
    assert!(after(opening("a/m", None)));
    assert!(!after(opening("b/m", None)));
    assert!(!after(opening("a/m", Some(Prompt::default()))));
}

#[test]
fn the_oldest_images_make_room_in_bulk() {
    let with = |images| history((0..images).flat_map(|_| round(1)));
    assert_eq!(with(MAX_IMAGES).images().count(), MAX_IMAGES);
    let over = with(MAX_IMAGES + 1);
    assert_eq!(over.images().count(), MAX_IMAGES / 2);
    assert!(
        matches!(&over.messages()[1], Message::Results(first) if first[0].content.contains("no longer shown"))
    );
    assert!(matches!(over.messages().last(), Some(Message::Results(last)) if last[0].images.len() == 1));
}

#[test]
fn shortened_at_any_position_for_any_window_it_fits_is_valid_and_keeps_the_request() {
    let large = |calls| round_giving(calls, ToolResult::error("語\n".repeat(5_000)));
    let turn = |rounds: Vec<_>, bytes| [vec![opening("a/m", None)], rounds, vec![answer(bytes, 0)]].concat();
    let log = [
        turn([large(1), round(3), large(30)].concat(), 30),
        turn(Vec::new(), 90_000),
        turn((0..12).flat_map(|_| large(1)).collect(), 3_000),
        turn(round(2), 30),
    ]
    .concat();
    let too_long = "summary ".repeat(9_000);
    for (window, summary) in [100, 4_096, 32_000].into_iter().flat_map(|w| [(w, None), (w, Some(&*too_long))])
    {
        let mut all_along = History::default();
        for length in 1..=log.len() {
            all_along.apply(log[length - 1].clone());
            if !all_along.round.is_empty() || matches!(all_along.messages.last(), Some(Message::Assistant(_)))
            {
                continue;
            }
            for history in [&mut all_along, &mut history(log[..length].to_vec())] {
                let room = history.room(Some(window));
                if !history.fits(room) && shorten(history, room, summary) {
                    assert!(!history.has_reasoning());
                }
                assert!(history.fits(history.room(Some(window))), "{window} at {length}");
                assert_valid(history);
                assert!(
                    matches!(&history.messages[history.request], Message::User(user) if user.text == "Go")
                );
            }
        }
    }
}

#[test]
fn reasoning_goes_when_old_results_are_cut_and_stays_when_only_new_ones_are() {
    let large = || round_giving(1, ToolResult::error("x".repeat(50_000)));
    let mut history = history([vec![opening("a/m", None)], large()].concat());
    let room = history.room(Some(8_000));
    assert_eq!(history.cut_results(room), Cuts { new_results: 1, ..Cuts::default() });
    assert!(history.has_reasoning());
    round(1).into_iter().for_each(|entry| history.apply(entry));
    assert_eq!(history.cut_results(room), Cuts { old_results: 1, ..Cuts::default() });
    assert!(!history.has_reasoning() && history.has_images());
}

#[test]
fn room_follows_reported_usage_and_refusals_until_they_are_disproved() {
    let mut history = history([opening("a/m", None), answer(3_000, 3_000)]);
    assert_eq!(history.room(Some(10_000)).request, 8_000 - (3_000 - history.tokens()));

    let overflow = Memo::Overflow(Overflow { guessed_tokens: 2_000, window: Some(10_000) });
    history.apply(entry(EventKind::TextReset, Some(overflow)));
    history.apply(answer(9_000, 0));
    assert_eq!([10_000, 20_000].map(|window| history.room(Some(window)).request), [1_600, 16_000]);
    history.apply(answer(30, 0));
    assert_eq!(history.room(Some(10_000)).request, 8_000);
}

#[test]
fn a_huge_window_does_not_let_a_history_grow_for_ever() {
    let exchanges = (0..MAX_MESSAGES / 2).flat_map(|_| [opening("a/m", None), answer(3, 0)]);
    let mut history = history(exchanges.chain([opening("a/m", None)]));
    let room = history.room(Some(u32::MAX));
    assert!(room.request < 500_000 && !history.fits(room));
    assert!(shorten(&mut history, room, Some("Much was said.")));
    assert!(history.messages.len() <= MAX_MESSAGES / 2);
    assert_valid(&history);
}

#[test]
fn a_checkpoint_holds_the_messages_and_the_progress_of_the_turn() {
    let mut history = history([vec![opening("a/m", None)], round(2), round(2), round(2)].concat());
    let Ok(Change::SetCheckpoint(Checkpoint(json))) = history.checkpoint() else { panic!() };
    let loaded: History = serde_json::from_str(&json).unwrap();
    assert_eq!(loaded.messages, history.messages);
    assert_eq!((loaded.turn.replies, loaded.turn.repeats.judge()), (3, history.turn.repeats.judge()));
}
