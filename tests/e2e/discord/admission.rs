//! Which messages reach the model.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use turngate_tests::discord::{
    BOT, BOT_ROLE, CATEGORY, CHANNEL, Fault, GUILD, Route, channel, role, thread, user,
};
use turngate_tests::{
    ALICE, Answer, BOB, FakeChat, FakeDiscord, FakeModel, Person, Room, STRANGER, Scene,
};

use super::{DM, start, start_against};

/// Delivers a message in the group, with some of its fields replaced.
fn write(scene: &Scene<FakeDiscord>, person: Person, text: &str, fields: &[(&str, Value)]) {
    let mut message = scene.chat.message(person, Room::Group, text);
    for (key, value) in fields {
        message[key] = value.clone();
    }
    scene.chat.deliver(&message);
}

/// The fields of a reply to something that `author` wrote.
fn reply_to(scene: &Scene<FakeDiscord>, author: u64) -> [(&'static str, Value); 2] {
    let quoted = scene.chat.message(Person(author), Room::Group, "earlier");
    [("type", json!(19)), ("referenced_message", quoted)]
}

/// Asserts all that was put to the model. Messages are taken in order and turns finish before an
/// exit, so a last answer and a stop prove that nothing else is on its way.
async fn assert_model_got_only(scene: &mut Scene<FakeDiscord>, expected: &[&str]) {
    assert_eq!(scene.ask("last").await, "heard last");
    scene.gateway.stop().await;
    let requests = scene.model.requests.all();
    let texts: BTreeSet<_> = requests.iter().flat_map(|asked| asked.texts("user")).collect();
    assert_eq!(texts, expected.iter().copied().chain(["last"]).collect());
}

/// Admits Alice in her DM, and otherwise goes by `rule`.
async fn start_with_rule(rule: Value, deny: Value) -> Scene<FakeDiscord> {
    let allow = json!([{ "users": [ALICE.0], "channels": [] }, rule]);
    let scene = start_against(FakeDiscord::start(), &[("allow", allow), ("deny", deny)]);
    scene.chat.connected(1).await;
    scene
}

#[tokio::test]
async fn each_way_to_address_the_bot_is_answered() {
    let scene = start(FakeModel::echo()).await;
    let ways = [
        (format!("<@{BOT}> way0"), &[][..]),
        (format!("<@!{BOT}> way1"), &[]),
        (format!("<@&{BOT_ROLE}> way2"), &[]),
        (format!("way3 <@{BOT}>"), &[]),
        ("way4".into(), &reply_to(&scene, BOT)),
    ];
    for (n, (text, fields)) in ways.iter().enumerate() {
        write(&scene, ALICE, text, fields);
        let answer = scene.chat.posts(Room::Group, n + 1).await.remove(n);
        assert_eq!(answer.lines().next(), Some(&*format!("heard way{n}")));
    }
}

#[tokio::test]
async fn other_talk_starts_nothing() {
    let mut scene = start(FakeModel::echo()).await;
    for other in [role(61, None), role(62, Some(BOT + 100))] {
        let event = json!({ "guild_id": GUILD.to_string(), "role": other });
        scene.chat.dispatch("GUILD_ROLE_CREATE", &event);
    }
    for text in ["hello", "/status", "@everyone hi", "<@&61> hi", "<@&62> hi", "<@63> hi"] {
        write(&scene, ALICE, text, &[]);
    }
    write(&scene, ALICE, "to Bob", &reply_to(&scene, BOB.0));

    let mut robot = user(ALICE.0);
    robot["bot"] = true.into();
    let not_by_a_person = [("author", robot), ("webhook_id", json!("64"))];
    let system = [6, 7, 18, 21, 250].map(|kind| ("type", json!(kind)));
    for field in not_by_a_person.into_iter().chain(system) {
        write(&scene, ALICE, &format!("<@{BOT}> hi"), &[field]);
    }
    assert_model_got_only(&mut scene, &[]).await;
    assert_eq!(scene.chat.posts(Room::Group, 0).await, [""; 0]);
}

#[tokio::test]
async fn a_role_made_for_the_bot_later_counts_too() {
    let mut scene = start_with_rule(json!({ "users": [ALICE.0] }), json!({})).await;
    let event = json!({ "guild_id": GUILD.to_string(), "role": role(61, Some(BOT)) });
    scene.chat.dispatch("GUILD_ROLE_CREATE", &event);
    write(&scene, ALICE, "<@&61> hello", &[]);
    assert_model_got_only(&mut scene, &["hello"]).await;
}

#[tokio::test]
async fn a_mention_makes_a_command_and_an_empty_one_gets_a_hint() {
    let mut scene = start(FakeModel::echo()).await;
    assert!(scene.chat.ask(ALICE, Room::Group, "/help").await.contains("/stop"));
    assert!(scene.chat.ask(ALICE, Room::Group, "").await.contains("no text"));
    // Without the privileged intent, a mention of the role may come with its text withheld.
    write(&scene, BOB, &format!("<@&{BOT_ROLE}> hello"), &[("content", json!(""))]);
    assert!(scene.chat.posts(Room::Group, 3).await[2].contains("not shown the text"));
    assert_model_got_only(&mut scene, &[]).await;
}

#[tokio::test]
async fn events_that_the_library_cannot_parse_still_count() {
    let mut scene = start_with_rule(json!({ "channels": [CATEGORY] }), json!({})).await;
    let guild = json!({
        "id": GUILD.to_string(), "emojis": "of a newer shape", "roles": [role(61, Some(BOT))],
        "channels": [channel(CHANNEL, Some(CATEGORY))],
    });
    scene.chat.dispatch("GUILD_CREATE", &guild);
    write(&scene, BOB, "<@&61> hello", &[("embeds", json!("of a newer shape"))]);
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["heard hello"]);

    write(&scene, BOB, "<@&61> beyond saving", &[("author", json!(null))]);
    assert_model_got_only(&mut scene, &["hello"]).await;
}

#[tokio::test]
async fn a_burst_keeps_its_order() {
    let queue = json!({ "turn": { "on_new_message": "queue" } });
    let scene = Scene::<FakeDiscord>::start(FakeModel::echo(), queue).await;
    for n in 0..8 {
        for _ in 0..50 {
            write(&scene, BOB, "<@63> chatter", &[]);
        }
        scene.chat.say(ALICE, DM, &format!("n{n}"));
    }
    let last = scene.model.requests.find("the last", |asked| asked.mentions("n7")).await;
    let texts = last.texts("user").join(" ");
    let order: Vec<_> = texts.split_whitespace().collect();
    assert_eq!(order, ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7"]);
}

#[tokio::test]
async fn an_allowed_category_covers_its_channels_and_their_threads_as_they_move() {
    let mut scene = start_with_rule(json!({ "channels": [CATEGORY] }), json!({})).await;
    let chat = &scene.chat;
    chat.dispatch("THREAD_CREATE", &thread(71, CHANNEL));
    chat.dispatch("CHANNEL_CREATE", &channel(72, None));
    let sync = json!({ "guild_id": GUILD.to_string(), "threads": [thread(73, 72)], "members": [] });
    chat.dispatch("THREAD_LIST_SYNC", &sync);
    assert_eq!(chat.ask(BOB, Room::Group, "channel").await, "heard channel");
    assert_eq!(chat.ask(BOB, Room::Other(71), "thread").await, "heard thread");
    chat.say(BOB, Room::Other(72), "outside");
    chat.say(BOB, Room::Other(73), "outside");
    chat.say(BOB, Room::Direct(BOB), "outside");

    chat.dispatch("CHANNEL_UPDATE", &channel(72, Some(CATEGORY)));
    chat.dispatch("CHANNEL_UPDATE", &channel(CHANNEL, None));
    chat.say(BOB, Room::Other(71), "moved out");
    assert_eq!(chat.ask(BOB, Room::Other(73), "moved in").await, "heard moved in");
    assert_model_got_only(&mut scene, &["channel", "thread", "moved in"]).await;
}

#[tokio::test]
async fn roles_admit_and_deny_messages_and_commands_alike() {
    let mut scene = start_with_rule(json!({ "roles": [61] }), json!({ "roles": [62] })).await;
    let write_as = |person, roles: &[&str], text: &str| {
        let mut message = scene.chat.message(person, Room::Group, &format!("<@{BOT}> {text}"));
        message["member"]["roles"] = json!(roles);
        scene.chat.deliver(&message);
    };
    for text in ["refused", "/help"] {
        write_as(STRANGER, &["63"], text);
        write_as(STRANGER, &["61", "62"], text);
    }
    write_as(BOB, &["63", "61"], "admitted");
    assert_eq!(scene.chat.posts(Room::Group, 1).await, ["heard admitted"]);
    write_as(BOB, &["61"], "/help");
    assert!(scene.chat.posts(Room::Group, 2).await[1].contains("/stop"));
    assert_model_got_only(&mut scene, &["admitted"]).await;
}

#[tokio::test]
async fn a_guilds_id_admits_its_members_there_but_not_in_dms() {
    for key in ["guilds", "roles"] {
        let mut scene = start_with_rule(json!({ key: [GUILD] }), json!({})).await;
        scene.chat.say(STRANGER, Room::Direct(STRANGER), "in private");
        assert_eq!(scene.chat.ask(STRANGER, Room::Group, "here").await, "heard here", "{key}");
        assert_model_got_only(&mut scene, &["here"]).await;
    }
}

async fn start_with_jobs_for_role(role: u64, model: FakeModel) -> Scene<FakeDiscord> {
    let settings =
        json!({ "discord": { "allow": { "roles": [role] } }, "schedules": { "who": "everyone" } });
    Scene::start(model, settings).await
}

#[tokio::test]
async fn a_jobs_run_has_the_roles_that_its_maker_has_then() {
    let model = FakeModel::start(|asked| match asked.number {
        0 => Answer::call("schedule", json!({ "action": "add", "every": "1h", "prompt": "look" })),
        _ => Answer::text("fine"),
    });
    let scene = start_with_jobs_for_role(61, model).await;
    let mut message = scene.chat.message(STRANGER, Room::Group, &format!("<@{BOT}> every hour"));
    message["member"]["roles"] = json!(["61"]);
    scene.chat.deliver(&message);
    scene.chat.reads(Room::Group, |all| all == ["fine"]).await;
    let run = format!("jobs run {}", scene.gateway.data("jobs").await[0]["name"].as_str().unwrap());
    scene.chat.fail(Route::Member, Fault::Refuse(502, 0));
    scene.gateway.data(&run).await;
    scene.chat.reads(Room::Group, |all| all == ["fine", "fine"]).await;

    // This does not address the bot, and only has the fake know of the lost role.
    scene.chat.deliver(&scene.chat.message(STRANGER, Room::Group, "hello all"));
    scene.gateway.data(&run).await;
    let posts = scene.chat.reads(Room::Group, |all| all.len() == 3).await;
    assert!(posts[2].contains("may no longer have jobs"), "{posts:?}");
    assert_eq!(scene.model.requests.count(), 3);
}

#[tokio::test]
async fn a_jobs_run_goes_to_the_agent_of_the_roles_that_its_maker_has_then() {
    let model = FakeModel::start(|asked| match asked.number {
        0 => Answer::call("schedule", json!({ "action": "add", "every": "1h", "prompt": "look" })),
        _ => Answer::text(if asked.mentions("for staff") { "staff" } else { "public" }),
    });
    let settings = json!({
        "discord": { "allow": "everyone" },
        "schedules": { "who": "everyone" },
        "agents": { "staff": { "where": { "discord": { "roles": [61] } }, "system_prompt": "for staff" } },
    });
    let scene = Scene::<FakeDiscord>::start(model, settings).await;
    let mut message = scene.chat.message(STRANGER, Room::Group, &format!("<@{BOT}> every hour"));
    message["member"]["roles"] = json!(["61"]);
    scene.chat.deliver(&message);
    scene.chat.reads(Room::Group, |all| all == ["staff"]).await;
    let run = format!("jobs run {}", scene.gateway.data("jobs").await[0]["name"].as_str().unwrap());
    scene.gateway.data(&run).await;
    scene.chat.reads(Room::Group, |all| all == ["staff", "staff"]).await;

    scene.chat.deliver(&scene.chat.message(STRANGER, Room::Group, "now without the role"));
    scene.gateway.data(&run).await;
    scene.chat.reads(Room::Group, |all| all == ["staff", "staff", "public"]).await;
}

#[tokio::test]
async fn a_jobs_maker_has_the_role_everyone() {
    let model = FakeModel::start(|asked| match asked.number {
        0 => Answer::call("schedule", json!({ "action": "add", "in": "1s", "say": "tea" })),
        _ => Answer::text("fine"),
    });
    let scene = start_with_jobs_for_role(GUILD, model).await;
    write(&scene, STRANGER, &format!("<@{BOT}> remind me"), &[]);
    let posts = scene.chat.reads(Room::Group, |all| all.len() == 2).await;
    assert!(posts.iter().any(|post| post.ends_with("\ntea")), "{posts:?}");
}

#[tokio::test]
async fn without_its_makers_roles_a_reminder_is_posted_and_a_run_says_why_it_failed() {
    let model = FakeModel::start(|asked| match asked.number {
        0 => Answer::call("schedule", json!({ "action": "add", "in": "1h", "say": "tea" })),
        1 => Answer::call("schedule", json!({ "action": "add", "in": "1h", "prompt": "look" })),
        _ => Answer::text("fine"),
    });
    let scene = start_with_jobs_for_role(GUILD, model).await;
    write(&scene, STRANGER, &format!("<@{BOT}> in an hour"), &[]);
    scene.chat.reads(Room::Group, |all| all == ["fine"]).await;
    scene.gateway.edit_config(|config| config["turn"]["timeout"] = json!("8s"));
    scene.gateway.data("reload").await;
    (0..50).for_each(|_| scene.chat.fail(Route::Member, Fault::Refuse(502, 0)));
    for job in scene.gateway.data("jobs").await.as_array().unwrap() {
        scene.gateway.data(&format!("jobs run {}", job["name"].as_str().unwrap())).await;
    }
    let posts = scene.chat.reads(Room::Group, |all| all.len() == 3).await;
    for expected in ["\ntea", "could not look up its maker's roles"] {
        assert!(posts.iter().any(|post| post.contains(expected)), "{posts:?}");
    }
    assert_eq!(scene.model.requests.count(), 3);
}
