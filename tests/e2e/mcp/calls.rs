//! A call is sent once, cancelled when nobody waits for it, and reported as what it was.

use serde_json::{Value, json};
use turngate_tests::mcp::{Dialect, FakeMcp, Mode, Over, Seen};

use super::{
    WAYS, assert_holds, assert_works, call, call_all, failure, lines_with, speaking, with_kit,
};

fn strays(kit: &FakeMcp) -> Vec<Seen> {
    kit.seen.all().into_iter().filter(|seen| matches!(seen, Seen::Stray(_))).collect()
}

#[tokio::test]
async fn many_turns_share_one_handshake_and_one_list() {
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({})).await;
        for _ in 0..3 {
            assert_works(&scene, "kit__search").await;
        }
        let seen = [Seen::Handshake, Seen::List, Seen::call("search", "it")];
        assert_eq!(seen.map(|seen| kit.count(&seen)), [1, 1, 3], "{over:?} {dialect:?}");
        assert_eq!(strays(&kit), []);
    }
}

#[tokio::test]
async fn a_timeout_cancels_that_call_and_nothing_else() {
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene =
            with_kit(&kit, over, json!({ "tools": { "slow": { "timeout": "300ms" } } })).await;
        let calls = json!([
            ["kit__slow", { "query": "stuck" }],
            ["kit__write", { "query": "job", "seconds": 0.5 }],
        ]);
        let results = call_all(&scene, calls).await;
        assert_eq!(failure(&results[0]), "unknown");
        assert_eq!(results[1], "found job");
        // An HTTP call that was given up before it left has nothing to cancel.
        kit.saw(kit.count(&Seen::call("slow", "stuck")), &Seen::cancelled("stuck")).await;
        assert_works(&scene, "kit__search").await;
        assert_eq!(kit.count(&Seen::Handshake), 1);
    }
}

#[tokio::test]
async fn stop_reaches_the_server() {
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({})).await;
        scene.say(r#"[["kit__slow", {"query": "long"}]]"#);
        kit.saw(1, &Seen::call("slow", "long")).await;
        scene.say("/stop");
        kit.saw(1, &Seen::cancelled("long")).await;
    }
}

#[tokio::test]
async fn a_cancellation_never_overtakes_its_call() {
    let kit = FakeMcp::start(Mode::default());
    let scene =
        with_kit(&kit, Over::Stdio, json!({ "tools": { "slow": { "timeout": "1ms" } } })).await;
    let calls = (0..40).map(|n| json!(["kit__slow", { "query": n.to_string() }]));
    call_all(&scene, calls.collect()).await;
    // This has come through the same pipe, after every call that was not withdrawn.
    assert_works(&scene, "kit__search").await;
    for query in (0..40).map(|n| n.to_string()) {
        kit.saw(kit.count(&Seen::call("slow", &query)), &Seen::cancelled(&query)).await;
    }
    assert!(kit.seen.all().iter().any(|seen| matches!(seen, Seen::Cancelled { .. })));
    assert_eq!(strays(&kit), []);
}

#[tokio::test]
async fn a_late_reply_is_told_from_a_stray_one() {
    let kit = FakeMcp::start(Mode::default());
    let scene = with_kit(&kit, Over::Stdio, json!({ "timeout": "100ms" })).await;
    call(&scene, "kit__slow", json!({ "query": "late", "late": true, "progress": true })).await;
    scene.gateway.logged(&["INFO", "late reply", "kit__slow", "id=", "turn="]).await;
    assert_eq!(lines_with(&scene, "never sent"), 0);

    call(&scene, "kit__run", json!({ "reply": { "id": 4711, "result": {} } })).await;
    scene.gateway.logged(&["WARN", "never sent", "kit", "4711"]).await;
}

#[tokio::test]
async fn a_crash_is_an_unknown_outcome_and_the_call_is_not_repeated() {
    for (over, dialect) in WAYS {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({ "timeout": "1h" })).await;
        assert_eq!(failure(&call(&scene, "kit__crash", json!({ "query": "x" })).await), "unknown");
        assert_works(&scene, "kit__write").await;
        let calls = [Seen::call("crash", "x"), Seen::call("write", "it")];
        assert_eq!(calls.map(|call| kit.count(&call)), [1, 1], "{over:?} {dialect:?}");
    }
}

#[tokio::test]
async fn a_call_that_a_forgotten_session_refused_runs_once_in_a_new_one() {
    for dialect in [Dialect::Sessions, Dialect::Plain] {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, Over::Http, json!({})).await;
        kit.forget_sessions();
        assert_works(&scene, "kit__write").await;
        assert_eq!([Seen::call("write", "it"), Seen::Handshake].map(|it| kit.count(&it)), [1, 2]);
    }
}

#[tokio::test]
async fn a_servers_error_is_its_answer() {
    for over in [Over::Stdio, Over::Http] {
        let kit = FakeMcp::start(Mode::default());
        let scene = with_kit(&kit, over, json!({})).await;
        let content = json!([{ "type": "text", "text": "no such city" }]);
        let questions = json!({ "a": { "method": "roots/list" } });
        for (reply, words) in [
            (json!({ "error": { "code": -32602, "message": "no such city" } }), "no such city"),
            (json!({ "result": { "content": content, "isError": true } }), "no such city"),
            (
                json!({ "result": { "resultType": "input_required", "inputRequests": questions } }),
                "input",
            ),
        ] {
            let result = call(&scene, "kit__run", json!({ "query": "x", "reply": reply })).await;
            assert_holds(&result, &["reported an error", words]);
        }
        assert_eq!(kit.count(&Seen::call("run", "x")), 3);
    }
}

#[tokio::test]
async fn a_long_result_is_cut_and_an_enormous_one_fails_alone() {
    for (over, dialect) in [(Over::Stdio, Dialect::Sessions), (Over::Http, Dialect::Plain)] {
        let kit = speaking(dialect);
        let scene = with_kit(&kit, over, json!({})).await;
        let result = call(&scene, "kit__huge", json!({ "query": "big", "size": 400_000 })).await;
        assert!(result.starts_with("found big") && result.len() < 31_000);

        let result = call(&scene, "kit__huge", json!({ "query": "vast", "size": 17 << 20 })).await;
        assert_holds(&result, &["unknown", "16 MiB"]);
        assert_works(&scene, "kit__search").await;
        assert_eq!([Seen::call("huge", "vast"), Seen::Handshake].map(|it| kit.count(&it)), [1, 1]);
    }
}

#[tokio::test]
async fn noise_on_stdout_loses_no_reply_and_gets_none() {
    let kit = FakeMcp::start(Mode { noisy: true, ..Mode::default() });
    let scene = with_kit(&kit, Over::Stdio, json!({})).await;
    assert_works(&scene, "kit__search").await;
    assert_eq!(strays(&kit), []);
    scene.gateway.logged(&["kit", "stdout", "INFO handled"]).await;
}

#[tokio::test]
async fn slow_calls_do_not_queue_behind_each_other() {
    let kit = speaking(Dialect::Plain);
    let scene = with_kit(&kit, Over::Http, json!({ "timeout": "1h" })).await;
    let calls: Value = (0..40).map(|n| json!(["kit__slow", { "query": n.to_string() }])).collect();
    scene.say(&calls.to_string());
    for n in 0..40 {
        kit.saw(1, &Seen::call("slow", &n.to_string())).await;
    }
}

#[tokio::test]
async fn a_call_that_is_put_off_is_continued_with_its_state() {
    for over in [Over::Stdio, Over::Http] {
        let kit = speaking(Dialect::Stateless);
        let scene = with_kit(&kit, over, json!({})).await;
        let result = call(&scene, "kit__write", json!({ "query": "it", "put_off": 3 })).await;
        assert_eq!(result, "found it");
        assert_eq!(kit.count(&Seen::call("write", "it")), 4);
    }
}
