//! What a server reaches from its sandbox, beside the same server without one.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::path::Path;

use serde_json::{Value, json};
use turngate_tests::process::built;

use super::{Scene, assert_holds, call, connected, start};

const DENIED: &str = "failed PermissionDenied";

fn reach(sandbox: Value) -> Value {
    let mut entry = json!({ "command": built("reach-mcp") });
    entry["sandbox"] = sandbox;
    entry
}

async fn attempt(scene: &Scene, server: &str, what: &str, target: impl AsRef<Path>) -> String {
    let arguments = json!({ "what": what, "target": target.as_ref() });
    call(scene, &format!("{server}__try"), arguments).await
}

async fn variable(scene: &Scene, server: &str, name: &str) -> String {
    let outcome = attempt(scene, server, "variable", name).await;
    outcome.strip_prefix("done ").expect("a value").into()
}

#[tokio::test]
async fn a_confined_server_fails_at_what_a_free_one_does() {
    let shared = tempfile::tempdir().unwrap();
    let [docs, notes] = ["docs", "notes"].map(|name| shared.path().join(name));
    for folder in [&docs, &notes] {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("page"), "text").unwrap();
    }
    fs::write(docs.join("key"), "key-5e1f09c2").unwrap();
    let mut other = reach(true.into());
    other["env"]["KEY"] = format!("${{file:{}/key}}", docs.display()).into();
    let confined = reach(json!({ "read": [docs], "write": [notes], "network": false }));
    let scene =
        start(json!({ "confined": confined, "other": other, "free": reach(false.into()) })).await;
    for server in ["confined", "other", "free"] {
        connected(&scene, server).await;
    }
    let folder = scene.gateway.folder();
    fs::write(folder.join("secrets.env"), "A=b").unwrap();
    let others_file = Path::new(&variable(&scene, "other", "HOME").await).join("file");
    assert_eq!(attempt(&scene, "other", "write", &others_file).await.trim(), "done");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let [tcp, udp] = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().to_string());

    for (what, target) in [
        ("read", folder.join("data/journal.db")),
        ("read", folder.join("config.yaml")),
        ("read", folder.join("secrets.env")),
        ("read", docs.join("key")),
        ("read", others_file),
        ("read", format!("/proc/{}/environ", std::process::id()).into()),
        ("write", folder.join("data/new")),
        ("write", docs.join("page")),
        ("control", folder.join("data/control.sock")),
        ("tcp", (&tcp).into()),
        ("udp", (&udp).into()),
    ] {
        assert_eq!(attempt(&scene, "confined", what, &target).await, DENIED, "{what} {target:?}");
        assert_holds(&attempt(&scene, "free", what, &target).await, &["done"]);
    }
    // Only root could read this without a sandbox.
    let environment = format!("/proc/{}/environ", scene.gateway.pid());
    assert_eq!(attempt(&scene, "confined", "read", environment).await, DENIED);
    assert_eq!(attempt(&scene, "other", "control", folder.join("data/control.sock")).await, DENIED);

    let temporary = Path::new(&variable(&scene, "confined", "TMPDIR").await).join("file");
    for (server, what, target) in [
        ("confined", "read", docs.join("page")),
        ("confined", "read", "/etc/passwd".into()),
        ("confined", "write", notes.join("new")),
        ("confined", "write", temporary),
        ("other", "tcp", tcp.into()),
        ("other", "udp", udp.into()),
    ] {
        assert_eq!(
            attempt(&scene, server, what, &target).await.trim(),
            "done",
            "{what} {target:?}"
        );
    }
    assert_eq!(fs::read_to_string(notes.join("new")).unwrap(), "written");
    assert_eq!(variable(&scene, "confined", "UV_OFFLINE").await, "true");
    assert_eq!(
        attempt(&scene, "confined", "variable", "TURNGATE_SANDBOX").await,
        "failed NotFound"
    );
}

#[tokio::test]
async fn a_server_whose_sandbox_is_refused_does_not_start_and_doctor_says_why() {
    let absent = json!({ "command": "no-such-server", "sandbox": true });
    let servers = json!({ "wide": reach(json!({ "write": ["."] })), "absent": absent, "good": reach(json!({})) });
    let scene = start(servers).await;
    let words = ["sandbox.write has", "holds the data folder", "a folder of its own"];
    assert_holds(&scene.gateway.logged(&["MCP server is down", "wide"]).await, &words);
    scene.gateway.logged(&["MCP server is down", "`no-such-server` was not found"]).await;

    let report: Value =
        serde_json::from_str(&scene.gateway.refusal("doctor --json").await).unwrap();
    let findings = |name: &str| {
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|check| check["name"] == name).unwrap()["findings"].clone()
    };
    assert_eq!(findings("mcp wide")[0]["level"], "fail");
    assert_holds(&findings("mcp wide")[0].to_string(), &words);
    assert_holds(&findings("mcp good").to_string(), &["it ran in its sandbox"]);
}

#[tokio::test]
async fn a_reload_confines_a_running_server() {
    let scene = start(json!({ "kit": reach(false.into()) })).await;
    connected(&scene, "kit").await;
    let journal = scene.gateway.folder().join("data/journal.db");
    assert_holds(&attempt(&scene, "kit", "read", &journal).await, &["done"]);
    scene.gateway.edit_config(|config| config["mcp_servers"]["kit"]["sandbox"] = true.into());
    assert_eq!(scene.gateway.data("reload").await["restarted"], json!(["kit"]));
    assert_eq!(attempt(&scene, "kit", "read", &journal).await, DENIED);
}
