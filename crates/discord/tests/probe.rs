//! The probe against a Discord on loopback.
#![cfg(test)]

use serde_json::json;
use turngate_discord::probe::{Gateway, Probe};
use turngate_gateway::types::{Id, Place};
use turngate_tests::discord::{
    Advice, BOT, BOT_ROLE, CATEGORY, CHANNEL, FakeDiscord, Fault, GUILD, Greeting, Route, TOKEN,
    channel, thread,
};
use turngate_tests::{ALICE, BOB, FakeChat, Room};

fn start(token: &str) -> (FakeDiscord, Probe) {
    let fake = FakeDiscord::start();
    let probe = Probe::new(&token.into(), &fake.url().parse().unwrap());
    (fake, probe.unwrap())
}

#[tokio::test]
async fn the_bot_and_its_gateway_are_learned_without_a_login() {
    let (fake, probe) = start(TOKEN);
    let bot = probe.bot().await.unwrap();
    assert_eq!((&bot.id, bot.invited, bot.message_content), (&Id::new(BOT), true, false));
    let query =
        format!("?client_id={BOT}&scope=bot+applications.commands&permissions=70677981940736");
    assert!(bot.invite_link().ends_with(&query), "{}", bot.invite_link());
    assert_eq!(probe.gateway().await, Ok(Gateway { shards: 1, starts_left: 1000 }));
    let all = fake.greetings().until("a connection", |all| all.first().map(|_| all.to_vec())).await;
    assert_eq!(all, [Greeting::Connect]);
}

#[tokio::test]
async fn a_refused_token_and_spent_session_starts_are_named() {
    let (_fake, probe) = start("wrong.token");
    assert_eq!(probe.bot().await.unwrap_err().cause, "Discord refused the token");

    let (fake, probe) = start(TOKEN);
    fake.advise(Advice { shards: 1, starts_left: 1 });
    let failed = probe.first_dm(&[], || panic!("logged in")).await.unwrap_err();
    assert!(failed.cause.contains("session starts"), "{failed}");
}

#[tokio::test]
async fn a_first_dm_is_found_among_other_talk() {
    let (fake, probe) = start(TOKEN);
    let talk = || {
        fake.say(ALICE, Room::Group, "in the group");
        fake.say(BOB, Room::Direct(BOB), "a stranger");
        fake.say(ALICE, Room::Direct(ALICE), "it is me");
    };
    let message = probe.first_dm(&[Id::new(BOB.0)], talk).await.unwrap();
    assert_eq!((message.author, message.text.as_str()), (Id::new(ALICE.0), "it is me"));
}

async fn address(probe: &Probe, chat: impl std::fmt::Display) -> String {
    let place = Place { platform: "discord".into(), chat: Id::new(chat), topic: None };
    probe.address(&place).await.unwrap_or_else(|error| error.to_string())
}

#[tokio::test]
async fn an_address_is_named_and_nothing_shows_there() {
    let (fake, probe) = start(TOKEN);
    fake.describe_channel(thread(7, CHANNEL));
    assert_eq!(address(&probe, CHANNEL).await, format!(r#"the channel "channel{CHANNEL}""#));
    assert_eq!(address(&probe, 7).await, r#"the thread "thread7""#);
    let dm = address(&probe, format!("@{}", ALICE.0)).await;
    assert_eq!(dm, format!("the DM with {:?}", ALICE.name()));
    assert!(fake.shown().all().is_empty());
}

#[tokio::test]
async fn an_address_that_would_refuse_a_post_gives_its_cause_and_cure() {
    let (fake, probe) = start(TOKEN);
    let mut locked = thread(8, CHANNEL);
    locked["thread_metadata"]["locked"] = true.into();
    fake.describe_channel(locked);
    fake.fail(Route::Channel, Fault::Refuse(403, 50001));
    fake.fail(Route::OpenDm, Fault::Refuse(400, 50033));
    for (chat, words) in [
        (CHANNEL.to_string(), "give it View Channel"),
        ("7".into(), "knows no channel"),
        ("8".into(), "is locked"),
        (CATEGORY.to_string(), "holds no messages"),
        ("@7".into(), "opens no DM"),
        ("0".into(), "no such id"),
        ("@0".into(), "no such id"),
    ] {
        let failure = address(&probe, &chat).await;
        assert!(failure.contains(words), "{chat}: {failure}");
    }
}

#[tokio::test]
async fn the_most_specific_overwrite_decides_whether_the_bot_may_write() {
    let (fake, probe) = start(TOKEN);
    let deny = |id: u64| json!({"id": id.to_string(), "allow": "0", "deny": "2048"});
    let allow = |id: u64| json!({"id": id.to_string(), "allow": "2048", "deny": "0"});
    for (overwrites, may_write) in [
        (json!([deny(GUILD)]), false),
        (json!([deny(99)]), true),
        (json!([allow(BOT_ROLE), deny(GUILD)]), true),
        (json!([deny(BOT), allow(BOT_ROLE)]), false),
    ] {
        let mut described = channel(7, None);
        described["permission_overwrites"] = overwrites.clone();
        fake.describe_channel(described);
        let answer = address(&probe, 7).await;
        assert_eq!(!answer.contains("give it Send Messages"), may_write, "{overwrites}: {answer}");
        assert!(answer.contains("channel7"), "{answer}");
    }
}
