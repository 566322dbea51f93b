//! The limit on open files.

use rustix::process::Resource;
use serde_json::json;
use turngate_tests::{FakeChat, FakeModel, FakeTelegram, Scene};

/// The soft one.
fn limit_of(pid: u32) -> String {
    let limits = std::fs::read_to_string(format!("/proc/{pid}/limits")).expect("its limits");
    let (_, figures) = limits.split_once("Max open files").expect("that limit");
    figures.split_whitespace().next().expect("a figure").into()
}

#[tokio::test]
async fn it_is_raised_and_named_if_still_too_low() {
    let mut scene = Scene::<FakeTelegram>::start(FakeModel::echo(), json!({})).await;
    scene.gateway.stop().await;
    scene.gateway.start_again_after("ulimit -Sn 300 && ulimit -Hn 900");
    scene.gateway.logged(&["turn.max_concurrent is 1024", "limit is 900", "LimitNOFILE"]).await;
    assert_eq!(limit_of(scene.gateway.pid()), "900");

    scene.chat.connected(2).await;
    scene.gateway.edit_config(|config| config["turn"]["max_concurrent"] = 500.into());
    scene.gateway.shown("reload").await;
    scene.gateway.logged(&["turn.max_concurrent is 500", "limit is 900"]).await;
}

#[tokio::test]
async fn running_out_names_the_fix_and_is_outlasted() {
    let settings = json!({ "turn": { "max_attempts": 100 } });
    let scene = Scene::<FakeTelegram>::start(FakeModel::echo(), settings).await;
    // The connection for polls is open by now, and the one to the model is not.
    scene.gateway.logged(&["connected", "telegram"]).await;
    scene.gateway.limit(Resource::Nofile, 3, 900);
    scene.say("hello");
    scene.gateway.logged(&["Too many open files", "raise LimitNOFILE"]).await;
    scene.gateway.limit(Resource::Nofile, 900, 900);
    assert_eq!(scene.posts(1).await, ["heard hello"]);
}
