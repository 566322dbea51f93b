//! The probe against a Discord on loopback.
#![cfg(test)]

use turngate_discord::probe::{Gateway, Probe};
use turngate_gateway::types::Id;
use turngate_tests::discord::{Advice, BOT, FakeDiscord, Greeting, TOKEN};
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
        format!("?client_id={BOT}&scope=bot+applications.commands&permissions=274878024704");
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
