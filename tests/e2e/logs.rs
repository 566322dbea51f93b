//! What reaches the log and the operator's terminal: no secret, no hidden character and no flood.

use serde_json::{Value, json};
use turngate_tests::discord::INTERACTION_TOKEN;
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, Person, Room, STRANGER, Scene,
};

const KEY_LINES: [&str; 2] = [
    "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgq7Zx0Lk4/b8RtHq7",
    "2mXk29fLq0Pz7Rb41mVt8sZq8vR2+mX7kLp0aWc4TnB9yHd3",
];

#[tokio::test]
async fn a_key_is_hidden_on_a_servers_stderr_and_in_json_in_an_answer() {
    let body = KEY_LINES.join("\n");
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key.pem");
    std::fs::write(&path, &key).unwrap();
    let server = json!({
        "command": "sh",
        "args": ["-c", "printenv SIGNER >&2; cat >/dev/null"],
        "env": { "SIGNER": format!("${{file:{}}}", path.display()) },
    });
    let quoted = json!(json!({ "key": key.replace('\n', "\r\n") }).to_string());
    let model = FakeModel::start(move |_| Answer::text(format!("```\n{quoted}\n```")));
    let scene: Scene<FakeDiscord> =
        Scene::start(model, json!({ "mcp_servers": { "signer": server } })).await;
    let answer = scene.ask("show it").await;
    assert_eq!(answer.matches("[redacted]").count(), 2, "{answer}");
    scene.gateway.logged(&["-----END PRIVATE KEY-----"]).await;
    let all = scene.gateway.log.all().concat() + &answer;
    assert!(KEY_LINES.iter().all(|line| !all.contains(&line[line.len() - 12..])), "{all}");
}

#[tokio::test]
async fn a_strangers_name_reorders_nothing_and_stays_readable() {
    const READABLE: &str = "علی\u{200c}رضا 👩\u{200d}💻";
    for format in ["text", "json"] {
        let settings = json!({ "discord": { "pairing": true }, "log": { "format": format } });
        let scene: Scene<FakeDiscord> = Scene::start(FakeModel::echo(), settings).await;
        let room = Room::Direct(STRANGER);
        let mut message = scene.chat.message(STRANGER, room, "hello");
        message["author"]["global_name"] = format!("{READABLE}\u{202e}nimda\u{200b}").into();
        scene.chat.deliver(&message);
        scene.chat.posts(room, 1).await;
        let line = scene.gateway.logged(&["not allowed"]).await;
        let list = scene.gateway.shown("pair --list").await;
        let data = scene.gateway.shown("pair --list --json").await;
        for shown in [line, list, data] {
            assert!(shown.contains(READABLE), "{shown}");
            assert!(!shown.contains(['\u{202e}', '\u{200b}']), "{shown:?}");
        }
    }
}

#[tokio::test]
async fn no_library_dumps_an_interaction_that_it_cannot_parse() {
    let settings = json!({ "log": { "level": "trace" } });
    let mut scene: Scene<FakeDiscord> = Scene::start(FakeModel::echo(), settings).await;
    let token = format!("{INTERACTION_TOKEN}1");
    scene.chat.dispatch("INTERACTION_CREATE", &json!({ "id": "1", "type": 2, "token": token }));
    scene.chat.dispatch("INTERACTION_CREATE", &Value::from(token));
    scene.chat.dispatch("SOMETHING_NEW", &json!({ "token": INTERACTION_TOKEN }));
    assert_eq!(scene.ask("hello").await, "heard hello");
    scene.gateway.stop().await;
    scene.gateway.logged(&["stopping"]).await;
    scene.gateway.logged(&["serenity::gateway::shard"]).await;
    let log = scene.gateway.log.all();
    assert_eq!(log.iter().find(|line| line.contains(INTERACTION_TOKEN)), None);
}

#[tokio::test]
async fn a_flood_from_strangers_writes_few_lines_and_hides_nobodys_id() {
    const FLOOD: usize = 200;
    const COMMANDS: usize = 10;
    let newcomer = Person(STRANGER.0 + 1);
    let settings = json!({ "discord": { "deny": { "users": [BOB.0] } } });
    let mut scene: Scene<FakeDiscord> = Scene::start(FakeModel::echo(), settings).await;
    let room = Room::Group;
    for flooder in [STRANGER, BOB] {
        (0..FLOOD).for_each(|_| scene.chat.say(flooder, room, "hello"));
    }
    for _ in 0..COMMANDS {
        scene.chat.slash(STRANGER, room, "help", &[]).await;
    }
    scene.chat.say(newcomer, room, "hello");
    scene.chat.ask(ALICE, room, "hello").await;
    scene.gateway.stop().await;

    scene.gateway.logged(&["not allowed", &format!("users: [{}]", newcomer.0)]).await;
    let report = scene.gateway.logged(&["left out"]).await;
    let log = scene.gateway.log.all();
    let written = log.iter().filter(|it| it.contains("ignored") || it.contains("refused")).count();
    // Ten, unless this machine stalls into a second minute.
    assert!((10..20).contains(&written), "{log:#?}");
    let left_out = 2 * FLOOD + COMMANDS + 1 - written;
    assert!(report.ends_with(&format!("lines={left_out}")), "{report}");
}
