//! `turngate chat`.

use std::process::Stdio;

use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use turngate_tests::log::PATIENCE;
use turngate_tests::mcp::{FakeMcp, Mode, Over};
use turngate_tests::process::binary;
use turngate_tests::{Answer, FakeModel, Signal};

async fn chat(config: &Value, input: &str) -> std::io::Result<(Child, TempDir)> {
    let home = tempfile::tempdir()?;
    let file = home.path().join("config.yaml");
    std::fs::write(&file, config.to_string())?;
    let mut command = Command::new(binary());
    command.arg("chat").arg("--config").arg(file).env_clear().env("HOME", home.path());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    child.stdin.take().expect("a pipe").write_all(input.as_bytes()).await?;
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
