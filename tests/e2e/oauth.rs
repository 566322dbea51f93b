//! `turngate login`, and what a running gateway does with its tokens.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use reqwest::{Response, redirect};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use turngate_tests::log::PATIENCE;
use turngate_tests::oauth::FakeOAuth;
use turngate_tests::{Answer, FakeChat, FakeModel, FakeTelegram, Signal};

type Scene = turngate_tests::Scene<FakeTelegram>;

const WORKS: &str = "you are [redacted]";

/// A gateway with one server, `kit`. Its model calls `whoami` as many times as it is told, at once.
async fn start(server: &FakeOAuth, mut keys: Value) -> Scene {
    let model = FakeModel::start(|asked| {
        let call = |n| ("kit__whoami".to_owned(), json!({ "n": n }));
        match asked.last_said().parse::<usize>() {
            Ok(calls) if asked.results().is_empty() => {
                Answer::Calls((0..calls).map(call).collect())
            }
            _ => Answer::text("done"),
        }
    });
    keys["url"] = server.url().into();
    let settings = json!({ "mcp_servers": { "kit": keys }, "log": { "level": "trace" } });
    Scene::start(model, settings).await
}

async fn logged_in(server: &FakeOAuth, keys: Value) -> Scene {
    let scene = start(server, keys).await;
    log_in(&scene).await;
    status_shows(&scene, r#""up""#).await;
    scene
}

async fn log_in(scene: &Scene) {
    let (mut login, answer) = consent(scene).await;
    drop(login.stdin.take());
    assert_eq!(browse(&answer).await.status(), 200);
    assert_eq!(ending(login).await.0, Some(0));
}

fn spawn_login(scene: &Scene, server: &str) -> Child {
    let mut command = Command::from(scene.gateway.command("login"));
    command.arg(server).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.kill_on_drop(true).spawn().expect("a process")
}

/// Starts a login, and returns the address to which the browser is sent back.
async fn consent(scene: &Scene) -> (Child, String) {
    let mut login = spawn_login(scene, "kit");
    let mut lines = BufReader::new(login.stdout.take().expect("a pipe")).lines();
    let line = timeout(PATIENCE, lines.next_line()).await.expect("a line").expect("text");
    let Some(url) = line else { panic!("no address: {:?}", ending(login).await) };
    let answer = browse(&url).await.headers()["location"].to_str().expect("text").to_owned();
    (login, answer)
}

async fn browse(url: &str) -> Response {
    let browser = turngate_tests::client().redirect(redirect::Policy::none()).build();
    browser.expect("a client").get(url).send().await.expect("a page")
}

async fn paste(login: &mut Child, text: &str) {
    let stdin = login.stdin.as_mut().expect("a pipe");
    stdin.write_all(format!("{text}\n").as_bytes()).await.expect("a reader");
}

/// The exit code and stderr.
async fn ending(login: Child) -> (Option<i32>, String) {
    let output = timeout(PATIENCE, login.wait_with_output()).await.expect("an exit");
    let output = output.expect("output");
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into())
}

async fn status_shows(scene: &Scene, words: &str) {
    let shown = async {
        loop {
            let output =
                Command::from(scene.gateway.command("status")).arg("--json").output().await;
            let status = serde_json::from_slice::<Value>(&output.expect("output").stdout);
            if status.unwrap_or_default()["servers"].to_string().contains(words) {
                return;
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, shown).await.unwrap_or_else(|_| panic!("status never showed {words}"));
}

/// What the model is told about `count` calls.
async fn calls(scene: &Scene, count: usize) -> Vec<String> {
    assert_eq!(scene.ask(&count.to_string()).await, "done");
    let last = scene.model.requests.all().pop().expect("a request");
    last.results().into_iter().map(String::from).collect()
}

fn token_file(scene: &Scene) -> PathBuf {
    scene.gateway.folder().join("data/oauth-kit.json")
}

fn edit_config(scene: &Scene, edit: impl FnOnce(&mut Value)) {
    let path = scene.gateway.folder().join("config.yaml");
    let mut config = serde_json::from_slice(&fs::read(&path).expect("a file")).expect("JSON");
    edit(&mut config);
    fs::write(path, config.to_string()).expect("a written file");
}

async fn assert_nothing_leaked(mut scene: Scene) {
    scene.gateway.stop().await;
    assert!(!scene.gateway.log.all().concat().contains(FakeOAuth::MARK));
    assert!(!scene.model.requests.all().iter().any(|asked| asked.mentions(FakeOAuth::MARK)));
}

#[tokio::test]
async fn status_asks_for_a_login_and_the_redirect_brings_the_server_up() {
    let server = FakeOAuth::start();
    let scene = start(&server, json!({})).await;
    status_shows(&scene, "`turngate login kit`").await;
    log_in(&scene).await;
    status_shows(&scene, r#""up""#).await;
    assert_eq!(calls(&scene, 1).await, [WORKS]);
    assert_nothing_leaked(scene).await;
}

#[tokio::test]
async fn a_pasted_address_works_without_the_services_variables_and_the_files_are_private() {
    let server = FakeOAuth::start();
    let scene = start(&server, json!({})).await;
    edit_config(&scene, |config| {
        config["model"]["api_key"] = "${UNSET}".into();
        config["mcp_servers"]["other"] = json!({ "url": "${UNSET}" });
    });
    let data = scene.gateway.folder().join("data");
    if rustix::process::geteuid().is_root() {
        chown(&data, Some(4242), Some(4243)).unwrap();
    }
    let (mut login, answer) = consent(&scene).await;
    paste(&mut login, &format!("oops\n {answer} \r")).await;
    assert_eq!(ending(login).await.0, Some(0));
    let folder = data.metadata().unwrap();
    for path in [token_file(&scene), token_file(&scene).with_extension("lock")] {
        let file = path.metadata().unwrap();
        assert_eq!(
            (file.mode() & 0o777, file.uid(), file.gid()),
            (0o600, folder.uid(), folder.gid())
        );
    }
    status_shows(&scene, r#""up""#).await;
}

#[tokio::test]
async fn a_wrong_state_earns_nothing_and_a_denial_ends_the_login() {
    let server = FakeOAuth::start();
    let scene = start(&server, json!({})).await;
    let (mut login, answer) = consent(&scene).await;
    let wrong = answer.replace("state=", "state=x");
    assert_eq!(browse(&wrong).await.status(), 400);
    paste(&mut login, &wrong).await;
    paste(&mut login, &answer.replace("code=the-code", "error=access_denied")).await;
    let (code, said) = ending(login).await;
    assert_eq!((code, said.matches("`state`").count()), (Some(1), 2), "{said}");
    assert!(said.contains("access_denied"), "{said}");
    assert!(server.books().grants.is_empty() && !token_file(&scene).exists());
}

#[tokio::test]
async fn refused_calls_share_one_refresh_and_the_rotated_token_survives_a_kill() {
    let server = FakeOAuth::start();
    let mut scene = logged_in(&server, json!({})).await;
    server.books().access_tokens.clear();
    assert_eq!(calls(&scene, 3).await, [WORKS; 3]);
    assert_eq!(server.books().calls_run, 3);
    assert_eq!(server.books().grants, ["authorization_code", "refresh_token"]);
    server.books().access_tokens.clear();
    scene.gateway.restart(Signal::KILL).await;
    scene.chat.connected(2).await;
    status_shows(&scene, r#""up""#).await;
    assert_eq!(server.books().grants.len(), 3);
    assert_nothing_leaked(scene).await;
}

#[tokio::test]
async fn doctor_renews_a_login_only_while_the_gateway_is_stopped() {
    let server = FakeOAuth::start();
    let mut scene = logged_in(&server, json!({})).await;
    let doctor = async |scene: &Scene| {
        server.books().access_tokens.clear();
        let output = Command::from(scene.gateway.command("doctor")).output().await.unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && !said.contains(FakeOAuth::MARK), "{said}");
        said
    };
    assert!(doctor(&scene).await.contains("due for renewal"));
    assert_eq!(server.books().grants, ["authorization_code"]);
    scene.gateway.stop().await;
    assert!(doctor(&scene).await.contains("whoami"));
    server.books().access_tokens.clear();
    scene.gateway.start_again();
    status_shows(&scene, r#""up""#).await;
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires() {
    let server = FakeOAuth::start();
    server.books().expires_in = Some(1);
    let scene = logged_in(&server, json!({})).await;
    sleep(Duration::from_secs(1)).await;
    server.books().access_tokens.clear();
    assert_eq!(calls(&scene, 1).await, [WORKS]);
    assert_eq!(server.books().calls_refused, 0);
}

#[tokio::test]
async fn a_call_that_is_stopped_while_its_token_is_renewed_never_goes_out() {
    let server = FakeOAuth::start();
    server.books().expires_in = Some(1);
    let scene = logged_in(&server, json!({})).await;
    let lock = fs::File::open(token_file(&scene).with_extension("lock")).expect("a file");
    lock.lock().expect("a lock");
    sleep(Duration::from_secs(1)).await;
    scene.say("1");
    let calling = async {
        while !scene.gateway.data("status").await["turns"].to_string().contains("whoami") {}
    };
    timeout(PATIENCE, calling).await.expect("a call");
    assert!(scene.ask("/stop").await.contains("Stopped"));
    drop(lock);
    assert_eq!(calls(&scene, 1).await, [WORKS]);
    assert_eq!(server.books().calls_run, 1);
}

#[tokio::test]
async fn a_revoked_login_asks_for_another_and_takes_it_up() {
    let server = FakeOAuth::start();
    let scene = logged_in(&server, json!({})).await;
    server.books().access_tokens.clear();
    server.books().refresh_tokens.clear();
    let result = calls(&scene, 1).await.remove(0);
    assert!(result.contains("turngate login kit") && !result.contains("unknown"), "{result}");
    status_shows(&scene, "`turngate login kit`").await;
    log_in(&scene).await;
    assert_eq!(calls(&scene, 1).await, [WORKS]);
    assert_eq!(server.books().calls_run, 1);
    assert_nothing_leaked(scene).await;
}

#[tokio::test]
async fn an_outage_of_the_authorization_server_does_not_cost_the_login() {
    let server = FakeOAuth::start();
    let scene = logged_in(&server, json!({})).await;
    server.books().access_tokens.clear();
    server.books().is_down = true;
    assert!(calls(&scene, 1).await[0].contains("cannot be renewed just now"));
    server.books().is_down = false;
    assert_eq!(calls(&scene, 1).await, [WORKS]);
}

#[tokio::test]
async fn a_token_does_not_follow_its_server_to_another_url() {
    let server = FakeOAuth::start();
    let mut scene = logged_in(&server, json!({})).await;
    let moved = format!("{}?moved", server.url());
    edit_config(&scene, |config| config["mcp_servers"]["kit"]["url"] = moved.into());
    scene.gateway.restart(Signal::TERM).await;
    status_shows(&scene, "`turngate login kit`").await;
}

#[tokio::test]
async fn a_client_registered_by_hand_logs_in_and_refreshes() {
    let server = FakeOAuth::start();
    server.books().is_closed = true;
    let scene = start(&server, json!({})).await;
    let (code, said) = ending(spawn_login(&scene, "kit")).await;
    assert!(code == Some(1) && said.contains("oauth.client_id"), "{said}");
    let (id, secret) = FakeOAuth::CLIENT;
    let oauth = json!({ "client_id": id, "client_secret": secret, "scopes": ["read", "write"] });
    edit_config(&scene, |config| config["mcp_servers"]["kit"]["oauth"] = oauth);
    log_in(&scene).await;
    assert_eq!(server.books().consent["scope"], "read write");
    status_shows(&scene, r#""up""#).await;
    server.books().access_tokens.clear();
    assert_eq!(calls(&scene, 1).await, [WORKS]);
}

#[tokio::test]
async fn servers_that_take_no_login_are_told_apart() {
    let server = FakeOAuth::start();
    let scene = start(&server, json!({ "headers": { "Authorization": "Bearer old" } })).await;
    status_shows(&scene, "give it a valid token").await;
    edit_config(&scene, |config| config["mcp_servers"]["local"] = json!({ "command": "true" }));
    for (name, words) in [("kit", "Authorization"), ("local", "no `url`"), ("kat", "`kit`")] {
        let (code, said) = ending(spawn_login(&scene, name)).await;
        assert!(code == Some(78) && said.contains(words), "{said}");
    }
}
