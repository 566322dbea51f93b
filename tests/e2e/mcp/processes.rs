//! What a server's processes are given, and that none is left behind.

use std::time::{Duration, Instant};

use rustix::process::{Pid, getpgid};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::process::{is_alive, state};
use turngate_tests::{FakeChat, FakeTelegram, Signal, Turngate};

use super::{
    assert_works, call, connected, entry, failure, lines_with, obedient_model, start, with_kit,
};

pub(super) fn lingering() -> FakeMcp {
    FakeMcp::start(Mode { lingering: true, ..Mode::default() })
}

/// The server, its child and the leader of their group.
pub(super) async fn family(kit: &FakeMcp) -> Vec<u32> {
    let mut pids = kit.process().await.pids;
    let leader = getpgid(Pid::from_raw(pids[0].cast_signed())).expect("a process group");
    pids.push(leader.as_raw_pid().cast_unsigned());
    assert!(pids.len() == 3 && pids.iter().all(|pid| is_alive(*pid)));
    pids
}

pub(super) async fn all_end(pids: &[u32]) {
    let began = Instant::now();
    while pids.iter().any(|pid| is_alive(*pid)) {
        assert!(began.elapsed() < PATIENCE, "one of {pids:?} lives on");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn sigterm_cancels_the_calls_and_leaves_no_process() {
    let (kit, remote) = (lingering(), FakeMcp::start(Mode::default()));
    let servers = json!({ "kit": kit.config(Over::Stdio), "remote": remote.config(Over::Http) });
    let mut scene = start(servers).await;
    connected(&scene, "kit").await;
    connected(&scene, "remote").await;
    let family = family(&kit).await;
    scene.say(r#"[["kit__slow", {"query": "long"}], ["remote__slow", {"query": "long"}]]"#);
    for server in [&kit, &remote] {
        server.saw(1, &Seen::call("slow", "long")).await;
    }
    assert!(scene.gateway.stop().await.success());
    assert_eq!(state(family[0]), None);
    all_end(&family).await;
    for server in [&kit, &remote] {
        server.saw(1, &Seen::cancelled("long")).await;
    }
}

#[tokio::test]
async fn no_process_is_left_by_any_signal_at_any_stage() {
    for signal in [Signal::TERM, Signal::KILL] {
        for stall in [None, Some(("initialize", CancellationToken::new()))] {
            let connects = stall.is_none();
            let kit = FakeMcp::start(Mode { lingering: true, stall, ..Mode::default() });
            let mut scene = start(json!({ "kit": kit.config(Over::Stdio) })).await;
            if connects {
                connected(&scene, "kit").await;
            }
            let family = family(&kit).await;
            scene.gateway.signal(signal);
            scene.gateway.exited().await;
            all_end(&family).await;
        }
    }
}

#[tokio::test]
async fn a_crash_is_noticed_and_cleared_up_though_a_grandchild_holds_the_pipes() {
    let kit = lingering();
    let scene = with_kit(&kit, Over::Stdio, json!({ "timeout": "1h" })).await;
    let family = family(&kit).await;
    assert_eq!(failure(&call(&scene, "kit__crash", json!({})).await), "unknown");
    assert_works(&scene, "kit__search").await;
    assert_eq!([family[0], family[2]].map(state), [None, None], "our own children are reaped");
    all_end(&family).await;
}

#[tokio::test]
async fn a_server_gets_its_own_variables_and_nothing_of_ours() {
    let (kit, chat, model) =
        (FakeMcp::start(Mode::default()), FakeTelegram::start(), obedient_model());
    let server = entry(&kit, Over::Stdio, json!({ "env": { "KEY": "${KIT_KEY}" } }));
    let config = json!({ "model": model.config(), "telegram": chat.config(), "mcp_servers": { "kit": server } });
    let ours = [("KIT_KEY", "kit-key-0123"), ("OPENAI_API_KEY", "sk-0123"), ("UV_CACHE_DIR", "/c")];
    let _gateway = Turngate::with_env(config, &ours);
    let process = kit.process().await;
    assert_eq!(process.env.keys().collect::<Vec<_>>(), ["HOME", "KEY", "PATH", "UV_CACHE_DIR"]);
    assert_eq!(process.env["KEY"], "kit-key-0123");
    // Whatever started the tests may have left some open to all of its descendants.
    let listing = std::process::Command::new("ls").arg("/dev/fd").output().unwrap().stdout;
    let ambient = String::from_utf8(listing).unwrap().lines().count() - 1;
    assert_eq!(process.descriptors, ambient);
}

#[tokio::test]
async fn a_flood_on_stderr_blocks_neither_the_server_nor_the_log() {
    let kit = FakeMcp::start(Mode::default());
    let plain = kit.config(Over::Stdio);
    let launcher = r#"yes chatter | head -n 50000 >&2; exec "$0" "$@""#;
    let args = json!(["-c", launcher, plain["command"], plain["args"][0]]);
    let scene = start(json!({ "kit": { "command": "sh", "args": args } })).await;
    connected(&scene, "kit").await;
    assert_works(&scene, "kit__search").await;
    assert_eq!((lines_with(&scene, "chatter"), lines_with(&scene, "prints too much")), (200, 1));
}

#[tokio::test]
async fn a_tilde_stands_for_the_servers_home() {
    let (kit, home) = (FakeMcp::start(Mode::default()), tempfile::tempdir().unwrap());
    let real = kit.config(Over::Stdio);
    for (target, name) in [(&real["command"], "program"), (&real["args"][0], "socket")] {
        std::os::unix::fs::symlink(target.as_str().unwrap(), home.path().join(name)).unwrap();
    }
    let entry =
        json!({ "command": "~/program", "args": ["~/socket"], "env": { "HOME": home.path() } });
    let scene = super::start(json!({ "kit": entry })).await;
    super::connected(&scene, "kit").await;
    assert_works(&scene, "kit__search").await;
}
