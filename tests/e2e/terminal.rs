//! `turngate chat`.

use std::process::Stdio;

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::process::binary;
use turngate_tests::{Answer, FakeModel, Signal};

/// With all of its input.
async fn chat(config: &Value, input: &str) -> std::io::Result<(Child, TempDir)> {
    let (mut child, home) = open_chat(config, &[], input).await?;
    drop(child.stdin.take());
    Ok((child, home))
}

async fn open_chat(
    config: &Value,
    options: &[&str],
    input: &str,
) -> std::io::Result<(Child, TempDir)> {
    let home = tempfile::tempdir()?;
    let file = home.path().join("config.yaml");
    std::fs::write(&file, config.to_string())?;
    let mut command = Command::new(binary());
    command
        .arg("chat")
        .args(options)
        .arg("--config")
        .arg(file)
        .env_clear()
        .env("HOME", home.path());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    child.stdin.as_mut().expect("a pipe").write_all(input.as_bytes()).await?;
    Ok((child, home))
}

async fn output(child: Child) -> String {
    let output =
        timeout(PATIENCE, child.wait_with_output()).await.expect("an exit").expect("output");
    assert!(output.status.success());
    String::from_utf8_lossy(&output.stdout).into()
}

#[tokio::test]
async fn piped_lines_are_answered_in_turn_with_tools_and_nothing_is_stored() {
    let server = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| match asked.results().last() {
        None => Answer::call("kit__search", json!({ "query": "x" })),
        Some(_) => Answer::text(format!("{} of {}", asked.last_said(), asked.texts("user").len())),
    });
    let config = json!({
        "model": model.config(),
        "telegram": { "token": "${NOT_SET}" },
        "mcp_servers": { "kit": server.config(Over::Stdio) },
    });
    let (child, home) = chat(&config, "one\r\n\ntwo").await.unwrap();
    assert_eq!(output(child).await, "one of 1\ntwo of 2\n");
    assert!(model.requests.all()[1].results()[0].contains("found"));
    assert_eq!(home.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn the_top_level_answers_unless_an_agent_is_chosen() {
    let model = FakeModel::start(|asked| Answer::text(asked.texts("system").concat()));
    let desk = json!({ "where": { "telegram": "everyone" }, "system_prompt": "Desk." });
    let config =
        json!({ "model": model.config(), "system_prompt": "Top.", "agents": { "desk": desk } });
    for (options, prompt) in [(&[][..], "Top."), (&["--agent", "desk"], "Desk.")] {
        let (mut child, _home) = open_chat(&config, options, "hello\n").await.unwrap();
        drop(child.stdin.take());
        assert!(output(child).await.starts_with(prompt), "{options:?}");
    }
    let (mut child, _home) = open_chat(&config, &["--agent", "dsek"], "").await.unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn ctrl_c_stops_the_turn_and_not_the_chat() {
    let model = FakeModel::start(|asked| match asked.last_said() {
        "slow" => Answer::hang(),
        _ => Answer::text("\x1b[2Jquick"),
    });
    let (child, _home) = chat(&json!({ "model": model.config() }), "slow\nnext\n").await.unwrap();
    model.requests.nth(0).await;
    let pid = Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::INT).unwrap();
    model.disconnects.nth(0).await;
    assert_eq!(output(child).await, "Stopped.\n\\u{1b}[2Jquick\n");
}

/// A server whose writes need approval and an admin, and a model that writes each word it is told.
fn guarded() -> (FakeMcp, FakeModel, Value) {
    let server = FakeMcp::start(Mode::default());
    let model = FakeModel::start(|asked| {
        let write = |word| ("kit__write".into(), json!({ "query": word }));
        match asked.last_said().strip_prefix("write ") {
            Some(words) if asked.results().is_empty() => {
                Answer::Calls(words.split(' ').map(write).collect())
            }
            _ => Answer::text(format!("done: {}", asked.last_said())),
        }
    });
    let mut kit = server.config(Over::Http);
    (kit["approval"], kit["access"]) = (json!("writes"), json!("admins"));
    let config = json!({ "model": model.config(), "mcp_servers": { "kit": kit } });
    (server, model, config)
}

#[tokio::test]
async fn the_next_piped_line_answers_a_request_and_only_yes_approves() {
    for (answer, calls) in [("y", 1), ("YES", 1), ("n", 0), ("", 0), ("yellow", 0)] {
        let (server, _model, config) = guarded();
        let (child, _home) = chat(&config, &format!("write it\n{answer}\nnext\n")).await.unwrap();
        let shown = output(child).await;
        assert!(shown.contains("kit__write") && shown.contains("`query`: `it`"), "{shown}");
        assert!(shown.ends_with("done: write it\ndone: next\n"), "{shown}");
        assert_eq!(server.count(&Seen::call("write", "it")), calls, "{answer:?}");
    }
}

#[tokio::test]
async fn requests_are_asked_one_at_a_time_and_the_end_of_input_denies_the_rest() {
    let (server, _model, config) = guarded();
    let (child, _home) = chat(&config, "write a b c d\nn\ny\n").await.unwrap();
    let shown = output(child).await;
    let exchanges: Vec<_> = shown.split("May I call").skip(1).collect();
    assert_eq!(exchanges.len(), 4, "{shown}");
    for (exchange, calls) in exchanges.into_iter().zip([0, 1, 0, 0]) {
        let query = exchange.split('`').nth(5).unwrap();
        assert_eq!(server.count(&Seen::call("write", query)), calls, "{shown}");
        assert!(exchange.contains(["Denied.", "Approved."][calls]), "{shown}");
    }
}

#[tokio::test]
async fn a_yes_after_the_request_has_lapsed_runs_nothing() {
    let (server, _model, mut config) = guarded();
    config["turn"] = json!({ "approval_timeout": "200ms" });
    let (mut child, _home) = open_chat(&config, &[], "write it\n").await.unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let ending = async { while lines.next_line().await.unwrap().unwrap() != "done: write it" {} };
    timeout(PATIENCE, ending).await.unwrap();
    child.stdin.take().unwrap().write_all(b"y\n").await.unwrap();
    output(child).await;
    assert_eq!(server.count(&Seen::call("write", "it")), 0);
}
