//! The one message that shows a turn's progress and becomes its ending.

use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::discord::{Fault, Route};
use turngate_tests::{ALICE, Answer, Asked, FakeChat, FakeDiscord, FakeModel, Scene, Signal};

use super::DM;

const LIMIT: Fault = Fault::Limit { wait: Duration::from_millis(300), global: false };

/// The request with this number gets `answer`, and any other "done".
async fn streaming(number: usize, answer: Answer) -> Scene<FakeDiscord> {
    let script = move |asked: &Asked| {
        if asked.number == number { answer.clone() } else { Answer::text("done") }
    };
    Scene::start(FakeModel::start(script), json!({ "turn": { "stream": true } })).await
}

#[tokio::test]
async fn a_long_stream_arrives_whole_and_once_through_429s() {
    let words: Vec<_> = (0..2500).map(|n| format!("w{n:06}")).collect();
    let [second, last] = [(); 2].map(|()| CancellationToken::new());
    let rest = Answer::text(words[20..].join(" ")).after(&last);
    let middle = rest.preceded_by(words[10..20].join(" ") + " ").after(&second);
    let scene = streaming(0, middle.preceded_by(words[..10].join(" ") + " ")).await;
    scene.ask("write").await;

    scene.chat.fail(Route::Edit, LIMIT);
    second.cancel();
    scene.chat.reads(DM, |all| all[0].contains(&words[19])).await;

    scene.chat.fail(Route::Edit, LIMIT);
    for fault in [Fault::Exhaust(Duration::ZERO), Fault::Exhaust(Duration::ZERO), LIMIT] {
        scene.chat.fail(Route::Post, fault);
    }
    last.cancel();
    let parts = scene.chat.reads(DM, |all| all.concat().contains(&words[2499])).await;
    assert_eq!(parts.join(" ").split_whitespace().collect::<Vec<_>>(), words);
    assert_eq!(scene.chat.called(Route::Post, parts.len() + 1).await.len(), parts.len() + 1);
    for edit in scene.chat.called(Route::Edit, 4).await {
        assert_eq!(edit.body["allowed_mentions"], json!({ "parse": [] }));
    }
}

#[tokio::test]
async fn no_stump_outlasts_an_interrupt_or_a_crash() {
    for crashes in [false, true] {
        let more = CancellationToken::new();
        let answer = Answer::hang().preceded_by("and more ").after(&more).preceded_by("begun ");
        let mut scene = streaming(0, answer).await;
        scene.ask("one").await;
        // An edit shows that the preview's id is known.
        more.cancel();
        scene.chat.called(Route::Edit, 1).await;
        if crashes {
            scene.gateway.restart(Signal::KILL).await;
        } else {
            scene.say("two");
        }
        scene.chat.reads(DM, |all| all == ["done"]).await;
    }
}

#[tokio::test]
async fn a_slash_commands_response_is_its_preview_even_once_the_token_fails() {
    for token_fails in [false, true] {
        let rest = CancellationToken::new();
        let scene = streaming(1, Answer::text("ended").after(&rest).preceded_by("begun ")).await;
        scene.ask("one").await;
        scene.chat.slash(ALICE, DM, "retry", &[]).await;
        scene.chat.called(Route::EditResponse, 1).await;
        if token_fails {
            scene.chat.fail(Route::EditResponse, Fault::Refuse(401, 50027));
        }
        rest.cancel();
        scene.chat.reads(DM, |all| all == ["done", "begun ended"]).await;
    }
}

#[tokio::test]
async fn a_response_whose_preview_was_not_confirmed_is_filled_in_or_dismissed() {
    let faults = [Fault::Refuse(503, 0), Fault::SpoilResponse(502), Fault::CutResponse];
    let cases = faults.iter().flat_map(|fault| [(fault, false), (fault, true)]);
    futures::future::join_all(cases.map(async |(fault, interrupted)| {
        let rest = CancellationToken::new();
        let scene = streaming(1, Answer::text("ended").after(&rest).preceded_by("begun ")).await;
        scene.ask("one").await;
        scene.chat.fail(Route::EditResponse, fault.clone());
        scene.chat.slash(ALICE, DM, "retry", &[]).await;
        scene.chat.called(Route::EditResponse, 1).await;
        if interrupted {
            scene.say("two");
            scene.chat.called(Route::DeleteResponse, 1).await;
            scene.chat.reads(DM, |all| all == ["done", "done"]).await;
        } else {
            rest.cancel();
            scene.chat.reads(DM, |all| all == ["done", "begun ended"]).await;
            assert_eq!(scene.chat.called(Route::Post, 1).await.len(), 1, "{fault:?}");
        }
    }))
    .await;
}
