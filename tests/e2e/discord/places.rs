//! What the model learns of a channel or thread, and answers that need no mention.

use serde_json::{Value, json};
use turngate_tests::discord::{BOT, BOT_ROLE, CHANNEL, Fault, Route, channel, thread};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, Person, Room, STRANGER, Scene, Signal,
    Turngate,
};

/// With the intent, and with these keys for the agent of [`Room::Group`].
async fn start(model: FakeModel, mut agent: Value) -> Scene<FakeDiscord> {
    let chat = FakeDiscord::start();
    chat.switch_content_intent(true);
    agent["where"] = json!({ "discord": { "channels": [CHANNEL] } });
    let config =
        json!({ "model": model.config(), "discord": chat.config(), "agents": { "here": agent } });
    let gateway = Turngate::start(config);
    chat.connected(1).await;
    Scene { gateway, chat, model }
}

/// Says something without a mention, and returns its id.
fn talk(chat: &FakeDiscord, person: Person, room: Room, text: &str) -> u64 {
    let message = chat.message(person, room, text);
    chat.deliver(&message);
    message["id"].as_str().and_then(|id| id.parse().ok()).expect("an id")
}

fn last_request(scene: &Scene<FakeDiscord>) -> String {
    scene.model.requests.all().last().expect("a request").body["messages"].to_string()
}

#[tokio::test]
async fn a_channel_and_those_who_are_mentioned_have_their_current_names() {
    let scene = start(FakeModel::echo(), json!({})).await;
    let mut renamed = channel(CHANNEL, None);
    renamed["name"] = "support".into();
    scene.chat.announce_channel(renamed);
    let text = format!("is <@{0}> a <@&{BOT_ROLE}> in <#{CHANNEL}>? `<@{0}>`", BOB.0);
    scene.chat.ask(ALICE, Room::Group, &text).await;
    let asked = scene.model.requests.nth(0).await;
    assert_eq!(asked.last_said(), format!("is @bob a @role{BOT_ROLE} in #support? `<@{}>`", BOB.0));
    assert!(asked.mentions(r#"channel "support""#), "{}", asked.body);
}

#[tokio::test]
async fn a_thread_that_was_never_announced_has_its_title_first_post_and_channels_agent() {
    let scene =
        start(FakeModel::echo(), json!({ "system_prompt": "You are the help desk." })).await;
    let id = talk(&scene.chat, BOB, Room::Group, "The printer is on fire.");
    scene.chat.describe_channel(thread(id, CHANNEL));
    scene.chat.ask(ALICE, Room::Other(id), "can you help with this?").await;
    let request = last_request(&scene);
    for part in [&format!("thread{id}"), &format!("channel{CHANNEL}"), "on fire", "help desk"] {
        assert!(request.contains(part), "{part}: {request}");
    }
}

#[tokio::test]
async fn in_its_own_thread_the_bot_needs_no_mention_even_for_what_it_missed() {
    let mut scene = start(FakeModel::echo(), json!({ "threads": true })).await;
    let question = format!("<@{BOT}> my printer");
    let room = Room::Other(talk(&scene.chat, ALICE, Room::Group, &question));
    assert_eq!(scene.chat.posts(room, 1).await, ["heard my printer"]);
    assert_eq!(scene.chat.called(Route::OpenThread, 1).await[0].body["name"], "my printer");
    assert!(scene.chat.called(Route::Post, 1).await[0].body["message_reference"].is_null());
    talk(&scene.chat, BOB, Room::Group, "not for the bot");
    talk(&scene.chat, ALICE, room, "it smokes");
    assert_eq!(scene.chat.posts(room, 2).await[1], "heard it smokes");

    scene.gateway.stop().await;
    talk(&scene.chat, ALICE, room, "now it burns");
    scene.gateway.start_again();
    assert_eq!(scene.chat.posts(room, 3).await[2], "heard now it burns");
    assert!(last_request(&scene).contains("my printer"));
    assert_eq!(scene.chat.posts(Room::Group, 0).await, [""; 0]);
}

#[tokio::test]
async fn without_the_permission_for_threads_the_answer_goes_to_the_channel() {
    let scene = start(FakeModel::echo(), json!({ "threads": true })).await;
    scene.chat.fail(Route::OpenThread, Fault::Refuse(403, 50013));
    assert_eq!(scene.chat.ask(ALICE, Room::Group, "hello").await, "heard hello");
    scene.gateway.logged(&["Create Public Threads"]).await;
}

#[tokio::test]
async fn listening_to_all_answers_each_allowed_person_once_and_no_bot() {
    let mut scene = start(FakeModel::echo(), json!({ "listen": "all" })).await;
    let mut by_bot = scene.chat.message(BOB, Room::Group, "beep");
    by_bot["author"]["bot"] = true.into();
    scene.chat.deliver(&by_bot);
    talk(&scene.chat, STRANGER, Room::Group, "me too");
    talk(&scene.chat, ALICE, Room::Group, "one");
    scene.chat.posts(Room::Group, 1).await;
    scene.gateway.restart(Signal::TERM).await;
    talk(&scene.chat, ALICE, Room::Group, "two");
    assert_eq!(scene.chat.posts(Room::Group, 2).await, ["heard one", "heard two"]);
    assert_eq!(scene.model.requests.count(), 2);
}

fn reading() -> FakeModel {
    FakeModel::start(|asked| match asked.results().first() {
        Some(result) => Answer::text(format!("read {result}")),
        None => Answer::call("read_chat", json!({ "limit": 20 })),
    })
}

#[tokio::test]
async fn an_authors_roles_are_looked_up_only_where_they_decide_what_is_read() {
    let roles = json!({ "roles": [61] });
    let here = json!({ "channels": [CHANNEL] });
    for (allow, deny, lookups) in [
        (&here, &json!({}), 0),
        (&here, &roles, 1),
        (&json!([roles, { "users": [ALICE.0] }]), &json!({}), 1),
    ] {
        let (chat, model) = (FakeDiscord::start(), reading());
        chat.switch_content_intent(true);
        talk(&chat, STRANGER, Room::Group, "before the start");
        let mut discord = chat.config();
        (discord["allow"], discord["deny"]) = (allow.clone(), deny.clone());
        discord["admins"] = json!({ "roles": [62] });
        let history = json!({ "from": "allowed" });
        let _gateway = Turngate::start(
            json!({ "model": model.config(), "discord": discord, "channel_history": history }),
        );
        chat.connected(1).await;
        let answer = chat.ask(ALICE, Room::Group, "what was said?").await;
        assert_eq!(answer.contains("before the start"), *allow == here, "{answer}");
        assert_eq!(chat.called(Route::Member, 0).await.len(), lookups, "{allow}, {deny}");
    }
}

#[tokio::test]
async fn the_model_reads_the_channel_or_is_told_what_is_in_the_way() {
    let scene = start(reading(), json!({ "channel_history": { "from": "allowed" } })).await;
    talk(&scene.chat, BOB, Room::Group, &format!("Ask <@{}> for toner.", ALICE.0));
    talk(&scene.chat, STRANGER, Room::Group, "Buy my coins.");
    scene.chat.ask(ALICE, Room::Group, "what was said?").await;
    let request = last_request(&scene);
    assert!(request.contains("Ask @alice for toner.") && !request.contains("coins"), "{request}");
    assert!(scene.chat.called(Route::Member, 0).await.is_empty());

    scene.chat.hide_history();
    let answer = scene.chat.ask(BOB, Room::Group, "and now?").await;
    assert!(answer.contains("Read Message History"), "{answer}");
}

/// Alice's notes then take two messages.
async fn start_with_notes() -> Scene<FakeDiscord> {
    let model = FakeModel::start(|asked| match asked.results().first() {
        Some(_) => Answer::text("noted"),
        None => Answer::call("remember", json!({ "text": asked.last_said().repeat(70) })),
    });
    let scene = start(model, json!({ "memory": { "notes": true, "max_chars": 5000 } })).await;
    for note in ["tea is hot. ", "ice is cold. ", "fog is grey. "] {
        scene.chat.ask(ALICE, Room::Group, note).await;
    }
    scene
}

#[tokio::test]
async fn the_rest_of_a_private_reply_is_not_posted_after_a_restart() {
    let mut scene = start_with_notes().await;
    scene.chat.fail(Route::FollowUp, Fault::Stall);
    scene.chat.slash(ALICE, Room::Group, "memory", &[]).await;
    scene.chat.called(Route::FollowUp, 1).await;
    scene.gateway.restart(Signal::KILL).await;
    scene.gateway.logged(&["no more of this private reply"]).await;
    assert_eq!(scene.chat.called(Route::Post, 0).await.len(), 3);
}

#[tokio::test]
async fn a_long_private_reply_stays_private_and_the_new_commands_take_their_options() {
    let scene = start_with_notes().await;
    let callback = scene.chat.slash(ALICE, Room::Group, "memory", &[]).await;
    assert_eq!(callback["data"]["flags"], 64);
    let rest = scene.chat.called(Route::FollowUp, 1).await.remove(0).body;
    assert!(
        rest["flags"] == (64 | 4) && rest["content"].as_str().unwrap().contains("fog"),
        "{rest}"
    );

    for (done, options) in [(2, &[][..]), (3, &[("confirm", "yes")])] {
        scene.chat.slash(ALICE, Room::Group, "forget", options).await;
        scene.chat.called(Route::EditResponse, done).await;
    }
    scene.gateway.logged(&["erased by /forget"]).await;
    assert_eq!(scene.chat.called(Route::Post, 0).await.len(), 3);
    scene.chat.ask(ALICE, Room::Group, "again").await;
    assert!(!last_request(&scene).contains("fog"));
}
