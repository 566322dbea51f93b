//! The `http` section, and starting up with it.

use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;

use serde_json::json;
use tokio::process::Command;
use turngate_tests::agent::Agent;
use turngate_tests::{FakeModel, Turngate};

use super::{ADA, BEN, Site};

#[tokio::test]
async fn mistakes_are_named_without_the_token() {
    let model = FakeModel::echo();
    let ada = |keys| Agent::config(&json!({ "ada": keys }));
    let twins = json!({ "ada": { "token": ADA }, "ben": { "token": ADA } });
    for (http, words) in [
        (json!({ "mcp_clients": { "ada": { "token": ADA } } }), "http.listen: is needed"),
        (json!({ "listen": 8787 }), "http.listen: should be an IP address and a port"),
        (json!({ "listen": "127.0.0.1:0" }), "no platform has a token"),
        (Agent::config(&twins), "http.mcp_clients.ben.token: is also ada's"),
        (Agent::config(&json!({ "a:b": { "token": ADA } })), "name a client with"),
        (ada(json!({})), "ada.token: is missing or empty"),
        (ada(json!({ "token": " " })), "ada.token: is missing or empty"),
        (ada(json!({ "token": format!("Bearer {ADA}") })), "ada.token: holds a space"),
        (ada(json!({ "token": ADA, "includes": [] })), "did you mean `include`"),
        (ada(json!({ "token": ADA, "episode": { "max_steps": 0 } })), "ada.episode.max_steps"),
    ] {
        let mut gateway = Turngate::start(json!({ "model": model.config(), "http": http }));
        assert_eq!(gateway.exited().await.code(), Some(78));
        let error = gateway.log.all().concat();
        assert!(error.contains(words) && !error.contains(ADA), "{error}");
    }
}

#[tokio::test]
async fn check_shows_the_clients_without_their_tokens() {
    let site = Site::start().await;
    let output = Command::from(site.gateway.command("check")).output().await.unwrap();
    let summary = String::from_utf8(output.stdout).unwrap();
    let clients = "client ada (include [*], episode (max_steps 3)); client ben (include [kit__s*])";
    assert!(summary.contains(clients), "{summary}");
    assert!(!summary.contains(ADA) && !summary.contains(BEN));
}

#[tokio::test]
async fn a_taken_port_stops_run_before_it_is_ready_but_not_chat() {
    let (model, folder) = (FakeModel::echo(), tempfile::tempdir().unwrap());
    let path = folder.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let http = json!({ "listen": address, "mcp_clients": { "ada": { "token": "${TOKEN}" } } });
    let env = [("NOTIFY_SOCKET", path.to_str().unwrap()), ("TOKEN", ADA)];
    let mut gateway = Turngate::with_env(json!({ "model": model.config(), "http": http }), &env);

    assert_eq!(gateway.exited().await.code(), Some(1));
    gateway.logged(&["cannot listen on", &address, "change http.listen"]).await;
    systemd.set_nonblocking(true).unwrap();
    assert!(systemd.recv(&mut [0; 64]).is_err(), "systemd was notified");

    let chat = Command::from(gateway.command("chat")).env_remove("TOKEN").output().await.unwrap();
    assert!(chat.status.success(), "{chat:?}");
}
