//! The files in `deploy/examples`, unedited, used as their operators would.

use serde_json::{Value, json};
use turngate_tests::discord::{self, BOT, CHANNEL, channel};
use turngate_tests::mcp::{FakeMcp, Mode, Over, Seen};
use turngate_tests::{
    ALICE, BOB, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Person, Room, STRANGER, Signal,
    Turngate,
};

use crate::memory::obedient;

const MODERATORS: u64 = 4242;
const MODERATOR_ROLE: &str = "77";

async fn run(name: &str, model: &FakeModel, env: &[(&str, &str)]) -> Turngate {
    let config = model.config();
    let for_model = [
        ("MODEL_NAME", FakeModel::NAME),
        ("MODEL_API_KEY", FakeModel::KEY),
        ("MODEL_BASE_URL", config["base_url"].as_str().expect("an address")),
    ];
    let gateway = Turngate::example(name, &[&for_model, env].concat());
    assert_eq!(gateway.data("check").await["warnings"], json!([]));
    gateway
}

#[tokio::test]
async fn the_assistant_remembers_searches_follows_a_skill_and_reminds() {
    let (chat, model) = (FakeTelegram::start(), obedient());
    let env = [
        ("TELEGRAM_BOT_TOKEN", FakeTelegram::TOKEN),
        ("TELEGRAM_API_URL", &chat.url()),
        ("TELEGRAM_ALLOWED_USERS", &ALICE.0.to_string()),
    ];
    let mut gateway = run("assistant.yaml", &model, &env).await;
    chat.connected(1).await;
    let ask = async |text| chat.ask(ALICE, Room::Direct(ALICE), text).await;
    ask("I parked the bicycles at gate 47.").await;
    ask(r#"remember {"text": "Allergic to hazelnuts."}"#).await;
    ask("/new").await;
    gateway.restart(Signal::TERM).await;

    assert!(
        ask(r#"search_history {"query": "Where did I park my bicycle?"}"#)
            .await
            .contains("gate 47")
    );
    assert!(ask(r#"read_skill {"name": "packing-list"}"#).await.contains("three headings"));
    let asked = model.requests.all().pop().unwrap();
    let prompt = asked.texts("system").concat();
    assert!(prompt.contains("hazelnuts") && prompt.contains("about to travel"), "{prompt}");
    assert!(asked.mentions("Europe/Berlin, in a private chat on Telegram]"));
    ask(r#"schedule {"action": "add", "in": "1s", "say": "Pack now"}"#).await;
    chat.reads(Room::Direct(ALICE), |posts| posts.iter().any(|it| it == "Pack now")).await;
}

#[tokio::test]
async fn the_community_keeps_members_to_support_and_the_moderators_talk_to_them() {
    let (chat, model, wiki) = (FakeDiscord::start(), obedient(), FakeMcp::start(Mode::default()));
    chat.switch_content_intent(true);
    chat.announce_channel(channel(MODERATORS, None));
    let server = wiki.config(Over::Http);
    let env = [
        ("DISCORD_BOT_TOKEN", discord::TOKEN),
        ("DISCORD_API_URL", &chat.url()),
        ("SUPPORT_CHANNEL", &CHANNEL.to_string()),
        ("MODERATORS_CHANNEL", &MODERATORS.to_string()),
        ("MODERATOR_ROLE", MODERATOR_ROLE),
        ("WIKI_MCP_URL", server["url"].as_str().unwrap()),
        ("WIKI_TOKEN", FakeMcp::TOKEN),
    ];
    let gateway = run("community.yaml", &model, &env).await;
    chat.connected(1).await;
    gateway.logged(&["MCP server connected", "wiki"]).await;
    let write = |person: Person, room, text: &str| {
        let mut message = chat.message(person, room, text);
        message["member"]["roles"] = Value::from_iter((person == ALICE).then_some(MODERATOR_ROLE));
        chat.deliver(&message);
        Room::Other(message["id"].as_str().unwrap().parse().unwrap())
    };
    let moderators = Room::Other(MODERATORS);
    write(STRANGER, moderators, &format!("<@{BOT}> let me in"));
    write(ALICE, moderators, &format!(r#"<@{BOT}> remember {{"text": "Watch the spammer."}}"#));
    assert_eq!(chat.posts(moderators, 1).await, ["Saved."]);
    assert!(model.requests.nth(0).await.tools().contains(&"wiki__write"));

    let thread =
        write(BOB, Room::Group, &format!(r#"<@{BOT}> wiki__search {{"query": "printers"}}"#));
    assert_eq!(chat.posts(thread, 1).await, ["found printers"]);
    write(BOB, thread, r#"wiki__write {"query": "graffiti"}"#);
    assert!(chat.posts(thread, 2).await[1].contains("invalid"));
    write(BOB, thread, "/model 1");
    assert!(chat.posts(thread, 3).await[2].contains("for admins"));
    let asked = model.requests.all().pop().unwrap();
    assert_eq!(asked.tools(), ["read_chat", "wiki__search"]);
    assert!(asked.mentions("from its wiki") && !asked.mentions("spammer"));
    assert_eq!(wiki.count(&Seen::call("write", "graffiti")), 0);

    write(ALICE, moderators, &format!("<@{BOT}> /usage agent"));
    let usage = chat.posts(moderators, 2).await.remove(1);
    assert!(usage.contains("support: 2 turns") && usage.contains("moderators: 1 turn"), "{usage}");
}
