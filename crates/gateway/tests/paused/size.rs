//! Promise 8: what a conversation has been through costs nothing later, and large things wait for
//! room.

use std::sync::Arc;

use serde_json::json;
use turngate_gateway::ports::{LoadFrom, Sent};
use turngate_gateway::types::{Attachment, FailureKind, Item, Message, SessionId};
use turngate_gateway::util::memory::MAX_RESERVATION;
use turngate_gateway::util::secrets::Secrets;
use turngate_store::Store;

use crate::world::{
    ALICE, BOB, READ, Script, Seen, SendFault, World, call_then_answer, now, pass, secs,
};

/// A PDF that declares `declared` bytes and has `size`.
fn with_pdf(world: &World, person: u64, size: usize, declared: u64) -> Message {
    let mut message = world.message(person, "look");
    let source = format!("pdf of {size}");
    let file = Attachment { name: "a.pdf".into(), mime: String::new(), size: declared, source };
    message.extras.attachments.push(file);
    message
}

/// What the next load of Alice's session would read.
fn bytes_to_load(world: &World) -> usize {
    let (disk, session) = (world.journal.store_queued(), SessionId::new("fake:1"));
    let (mut from, mut bytes) = (LoadFrom::Snapshot, 0);
    loop {
        let page = now(disk.load(&session, from)).unwrap();
        bytes += page.bytes + page.snapshot.map_or(0, |json| json.len());
        let Some(position) = page.more_after else { return bytes };
        from = LoadFrom::After(position);
    }
}

#[test]
fn what_the_next_request_does_not_need_is_not_loaded_however_much_there_is() {
    type Say = fn(&World, usize) -> Message;
    let pasts: [(&str, Say); 4] = [
        ("files that the model refuses", |world, _| with_pdf(world, ALICE, 60_000, 0)),
        ("direct calls", |world, n| {
            let arguments = json!({ "query": format!("q{n}"), "size": 1000 });
            world.message(ALICE, &format!("/tool {READ} {arguments}"))
        }),
        ("commands", |world, _| world.message(ALICE, "/help")),
        ("retries", |world, _| world.message(ALICE, "/retry")),
    ];
    for (past, say) in pasts {
        let world = World::new();
        world.journal.write_to(Arc::new(Store::in_memory().unwrap()));
        world.model.script(|asked| {
            if asked.has_media() {
                Script::fail(FailureKind::Permanent)
            } else if asked.said().len() == 1 {
                Script::text(&"word ".repeat(400))
            } else {
                Script::text("fine")
            }
        });
        world.run(async |life| {
            life.ask("hi").await;
            for n in 0..100 {
                life.hand_over(say(&world, n)).await;
                life.settle().await;
                let history = world.seen.last_request().bytes();
                let loaded = bytes_to_load(&world);
                assert!(loaded < 48_000 + 6 * history, "{loaded} bytes after {n} {past}");
            }
            life.ask("and now?").await;
        });
        assert_eq!(world.seen.last_request().said()[0], "hi", "{past}");
    }
}

#[test]
fn a_snapshot_gives_the_same_requests_as_the_entries_and_an_unreadable_one_is_passed_over() {
    let [kept, spoilt] = [false, true].map(|spoil| {
        fastrand::seed(1);
        let world = World::new();
        world.model.script(|asked| match asked.results().len() {
            0 => Script::calls([(READ, json!({ "query": asked.question(), "fate": "image" }))]),
            _ => asked.answer(),
        });
        let session = SessionId::new("fake:1");
        let mut snapshots = 0;
        world.run(async |life| {
            for n in 0..40 {
                life.ask(&if n % 3 == 2 { "/retry".into() } else { format!("m{n}") }).await;
                life.ask("/help").await;
                let disk = world.journal.store_queued();
                if now(disk.load(&session, LoadFrom::Snapshot)).unwrap().snapshot.is_some() {
                    snapshots += 1;
                    if spoil {
                        disk.save_snapshot(&session, "[0,{}]".into());
                    }
                }
            }
        });
        assert!(snapshots > 0);
        world.seen.requests().iter().map(|asked| asked.history.clone()).collect::<Vec<_>>()
    });
    assert!(kept == spoilt);
}

#[test]
fn a_download_waits_for_room_or_is_refused_in_words_and_nobody_else_waits() {
    for (freed_after, is_read) in [(20, true), (200, false)] {
        let world = World::new();
        world.run(async |life| {
            let room = world.memory.reserve(MAX_RESERVATION).await;
            life.hand_over(with_pdf(&world, ALICE, 100, 4_000_000)).await;
            life.hand_over(world.message(BOB, &"word ".repeat(20_000))).await;
            pass(freed_after).await;
            drop(room);
        });
        let times = world.seen.when(|seen| matches!(seen, Seen::Asked(_)));
        assert_eq!(times, [0, if is_read { 25 } else { 150 }]);
        assert_eq!(world.seen.last_request().has_media(), is_read);
        assert_eq!(world.seen.posts()[1].contains("too busy with other large files"), !is_read);
        assert_eq!(world.memory.in_use(), 0);
    }
}

#[test]
fn a_request_that_finds_no_room_ends_on_time_and_is_not_charged() {
    let mut world = World::new();
    world.settings.model.context_tokens = 1_000_000;
    world.run(async |life| {
        let _room = world.memory.reserve(MAX_RESERVATION).await;
        life.ask(&"word ".repeat(300_000)).await;
    });
    assert!(world.seen.requests().is_empty());
    assert!(world.seen.only_post().contains("busy with other large files and requests"));
    assert_eq!(world.seen.post_times(), [300]);
}

#[test]
fn a_file_that_is_larger_than_it_says_is_still_read() {
    let world = World::new();
    world.run(async |life| life.hand_over(with_pdf(&world, ALICE, 1000, 10)).await);
    let Item::User(question) = &world.seen.last_request().history[0] else { panic!("no question") };
    assert_eq!(question.media[0].size, 1000);
}

#[test]
fn an_upload_holds_no_room_while_its_platform_asks_for_a_wait() {
    let world = World::new();
    world.model.play([Script::text(&vec!["word ".repeat(2000); 13].join("|"))]);
    let wait = SendFault::Answer(Sent::Wait { time: secs(600), everywhere: true });
    world.chat.fail(ALICE, [SendFault::None, SendFault::None, wait]);
    world.run(async |life| {
        life.say("hi").await;
        pass(60).await;
        assert_eq!((world.seen.posts().len(), world.memory.in_use()), (2, 0));
    });
    assert_eq!(world.seen.posts()[2], "<answer.md>");
}

#[test]
fn a_text_file_is_posted_without_its_secrets() {
    let mut world = World::new();
    world.settings.secrets = Secrets::new(["hunter2-hunter2".into()]);
    let arguments = json!({ "query": "key=hunter2-hunter2", "fate": "text file" });
    world.model.script(call_then_answer(READ, arguments));
    world.run(async |life| life.say("hi").await);
    assert_eq!(*world.chat.uploads.lock(), [b"key=[redacted]"]);
    assert_eq!(world.seen.posts()[1], "<key=[redacted].txt>");
}

#[test]
fn messages_that_never_reach_a_model_do_not_grow_the_history_for_ever() {
    let mut world = World::new();
    world.settings.episode.max_tokens = Some(1);
    world.run(async |life| {
        for n in 0..40 {
            life.ask(&format!("{n} {}", "word ".repeat(20_000))).await;
            assert!(bytes_to_load(&world) < 3 << 20, "after {n}");
        }
    });
    let refusals = world.seen.posts().into_iter().filter(|post| post.contains("has reached"));
    assert_eq!((world.seen.requests().len(), refusals.count()), (1, 39));
}

#[test]
fn a_session_takes_messages_while_its_long_answer_waits_to_be_rendered() {
    let world = World::new();
    world.model.play([Script::text(&"word ".repeat(2000))]);
    world.run(async |life| {
        let (release, released) = std::sync::mpsc::channel::<()>();
        let released = Arc::new(parking_lot::Mutex::new(released));
        let occupy = || {
            let released = Arc::clone(&released);
            world.memory.off_thread(move || _ = released.lock().recv())
        };
        let chat = async {
            life.say("hi").await;
            for _ in 0..3 {
                life.say("/status").await;
            }
            assert!(
                world.seen.requests().len() == 1 && !world.seen.posts().concat().contains("word")
            );
            drop(release);
        };
        tokio::join!(occupy(), occupy(), chat);
    });
    assert!(world.seen.posts().concat().contains("word word"));
}

#[test]
fn a_long_answer_goes_in_messages_when_the_disk_takes_no_file() {
    let world = World::new();
    let parts: Vec<_> = (0..20).map(|n| n.to_string()).collect();
    world.model.play([Script::text(&parts.join("|")).taking(2)]);
    world.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        world.journal.stall(secs(10));
    });
    assert_eq!(world.seen.posts(), parts);
}
