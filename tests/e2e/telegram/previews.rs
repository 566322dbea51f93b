//! The message that shows a turn's progress, and becomes its ending.

use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::telegram::{Fault, Method};
use turngate_tests::{ALICE, Answer, FakeChat, FakeModel, FakeTelegram, Scene, Signal, chat};

use super::{DM, TOPIC};

async fn streaming(model: FakeModel) -> Scene<FakeTelegram> {
    Scene::start(model, json!({ "turn": { "stream": true } })).await
}

#[tokio::test]
async fn a_preview_is_a_reply_in_its_topic_and_becomes_the_answer() {
    let release = CancellationToken::new();
    let answer = Answer::text(" @carol").after(&release).preceded_by("ask");
    let scene = streaming(FakeModel::start(move |_| answer.clone())).await;
    let question = scene.chat.message(ALICE, TOPIC, "@fake_bot who?");
    scene.chat.deliver(question.clone());
    scene.chat.posts(TOPIC, 1).await;
    release.cancel();
    scene.chat.reads(TOPIC, |all| all == ["ask <code>@carol</code>"]).await;
    let preview = &scene.chat.called(Method::SendMessage, 1).await[0];
    assert_eq!(preview["reply_parameters"]["message_id"], question["message_id"]);
}

#[tokio::test]
async fn a_preview_names_the_running_tool_and_leaves_no_stump_after_stop() {
    let stall = Some(("tools/call", CancellationToken::new()));
    let kit = FakeMcp::start(Mode { stall, ..Mode::default() });
    let model = FakeModel::start(|_| Answer::call("kit__search", json!({})));
    let servers = json!({ "kit": kit.config(Over::Http) });
    let settings = json!({ "turn": { "stream": true }, "mcp_servers": servers });
    let scene = Scene::<FakeTelegram>::start(model, settings).await;
    scene.gateway.logged(&["MCP server connected"]).await;
    scene.say("go");
    scene.chat.reads(DM, |all| all.iter().any(|it| it.contains("search"))).await;
    scene.say("/stop");
    scene.chat.reads(DM, |all| matches!(all, [notice] if notice.contains("Stopped"))).await;
}

#[tokio::test]
async fn a_crash_leaves_no_stump() {
    let mut scene = streaming(FakeModel::start(|asked| match asked.number {
        0 => Answer::hang().preceded_by("half"),
        _ => Answer::text("whole"),
    }))
    .await;
    scene.say("go");
    scene.posts(1).await;
    // Typing is renewed once the preview's id is known, and a command is answered once all before
    // it is stored.
    let typings = scene.chat.called(Method::SendChatAction, 0).await.len();
    scene.chat.called(Method::SendChatAction, typings + 1).await;
    scene.ask("/status").await;
    scene.gateway.restart(Signal::KILL).await;
    let has = |all: &[String], word: &str| all.iter().any(|it| it == word);
    scene.chat.reads(DM, |all| has(all, "whole") && !has(all, "half")).await;
}

#[tokio::test]
async fn a_long_streamed_answer_arrives_whole_and_once_through_flood_waits() {
    let words: Vec<_> = (0..2000).map(|n| format!("word{n:05} ")).collect();
    let (middle, end) = (CancellationToken::new(), CancellationToken::new());
    let answer = Answer::text(words[200..].concat()).after(&end);
    let answer = answer.preceded_by(words[100..200].concat()).after(&middle);
    let answer = answer.preceded_by(words[..100].concat());
    let mut scene = streaming(FakeModel::start(move |_| answer.clone())).await;
    for fault in [Fault::None, Fault::None, Fault::Flood(1)] {
        scene.chat.fail(Method::SendMessage, fault);
    }
    for fault in [Fault::Flood(1), Fault::None, Fault::Flood(1)] {
        scene.chat.fail(Method::EditMessageText, fault);
    }
    scene.say("go");
    scene.posts(1).await;
    middle.cancel();
    scene.chat.reads(DM, |all| all.concat().contains("word00199")).await;
    end.cancel();
    scene.chat.reads(DM, |all| all.concat().contains("word01999")).await;
    scene.gateway.stop().await;

    let parts = chat::visible(&scene.chat.shown().all(), DM);
    assert_eq!(parts.join(" "), words.concat().trim_end());
    assert_eq!(scene.chat.called(Method::EditMessageText, 4).await.len(), 4);
    assert_eq!(scene.chat.called(Method::SendMessage, 0).await.len(), parts.len() + 1);
}
