//! What the guard has to learn from each platform.

use serde_json::json;
use turngate_tests::discord::{BOT, CHANNEL, thread};
use turngate_tests::mcp::{FakeMcp, Mode};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, FakeTelegram, Person, Room, Scene,
};

/// What Bob says, and how the bot answers Alice's reply to its answer.
const CASES: [(&str, &str); 2] = [("hello", "wrote: found it"), ("search", "a post of mine")];

/// The model calls the tool that a message names, and Bob has had his answer.
async fn after_bob<C: FakeChat>(kit: &FakeMcp, text: &str) -> Scene<C> {
    let model = FakeModel::start(|asked| {
        let tool = ["search", "write"].into_iter().find(|it| asked.last_said().contains(it));
        match (tool, asked.results().first()) {
            (Some(tool), None) => Answer::call(&format!("kit__{tool}"), json!({ "query": "it" })),
            (Some("write"), Some(result)) => Answer::text(format!("wrote: {result}")),
            _ => Answer::text("done"),
        }
    });
    let settings = json!({ "guard": { "untrusted": ["kit__search"] } });
    let scene: Scene<C> = Scene::with_kit(kit, model, settings).await;
    assert_eq!(scene.chat.ask(BOB, Room::Group, text).await, "done");
    // The gateway learns a post's id only from the response.
    let is_delivered = async || scene.gateway.shown("explain").await.contains("delivered");
    crate::storage::eventually("the delivery", is_delivered).await;
    scene
}

#[tokio::test]
async fn on_telegram_a_reply_taints_only_if_the_answer_was_tainted() {
    for (text, expected) in CASES {
        let kit = FakeMcp::start(Mode::default());
        let scene = after_bob::<FakeTelegram>(&kit, text).await;
        let mut reply = scene.chat.message(ALICE, Room::Group, "write");
        reply["reply_to_message"] = scene.chat.last_post();
        scene.chat.deliver(reply);
        let post = scene.chat.posts(Room::Group, 2).await.remove(1);
        assert!(post.contains(expected), "{post}");
    }
}

#[tokio::test]
async fn on_discord_so_does_a_reply_and_a_thread_from_it() {
    for (text, expected) in CASES {
        let kit = FakeMcp::start(Mode::default());
        let scene = after_bob::<FakeDiscord>(&kit, text).await;
        let (chat, id) = (&scene.chat, scene.chat.last_post_id());
        let mut answer = chat.message(Person(BOT), Room::Group, "done");
        answer["id"] = id.to_string().into();
        chat.deliver(&answer);
        let mut reply = chat.message(ALICE, Room::Group, "write");
        (reply["type"], reply["referenced_message"]) = (19.into(), answer);
        chat.deliver(&reply);
        let post = chat.posts(Room::Group, 2).await.remove(1);
        assert!(post.contains(expected), "{post}");

        chat.describe_channel(thread(id, CHANNEL));
        let post = chat.ask(ALICE, Room::Other(id), "write").await;
        assert!(post.contains(expected), "{post}");
        assert!(scene.model.requests.all().pop().unwrap().mentions("This thread began"));
    }
}

#[tokio::test]
async fn an_anonymous_telegram_admin_cannot_be_their_own_second_person() {
    let kit = FakeMcp::start(Mode::default());
    let settings = json!({
        "telegram": { "allow": "everyone", "admins": { "users": [ALICE.0] } },
        "commands": { "tool": "everyone" },
        "mcp_servers": { "kit": { "approval": "writes", "approvers": "admins" } },
    });
    let scene: Scene<FakeTelegram> = Scene::with_kit(&kit, FakeModel::echo(), settings).await;
    let mut message = scene.chat.message(ALICE, Room::Group, "/tool@fake_bot kit__write");
    message["sender_chat"] = message["chat"].clone();
    scene.chat.deliver(message);
    let post = scene.chat.posts(Room::Group, 1).await.remove(0);
    assert!(post.contains("ask under your own name"), "{post}");
}
