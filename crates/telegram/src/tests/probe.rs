//! The probe against a Bot API server on loopback.

use std::time::Duration;

use turngate_gateway::types::Id;
use turngate_tests::telegram::{FakeTelegram, Fault, Method};
use turngate_tests::{ALICE, BOB, FakeChat, Room};

use crate::probe::{Delivery, Probe, Rival};

fn start(token: &str) -> (FakeTelegram, Probe) {
    let fake = FakeTelegram::start();
    let probe = Probe::new(&token.into(), &fake.url().parse().unwrap());
    (fake, probe.unwrap())
}

#[tokio::test]
async fn the_bot_and_its_webhook_are_learned_without_a_poll() {
    let (fake, probe) = start(FakeTelegram::TOKEN);
    assert!(!probe.bot().await.unwrap().privacy_mode);
    assert_eq!(probe.delivery().await, Ok(Delivery { webhook: None, waiting: 0 }));

    fake.turn_on_privacy_mode();
    fake.set_webhook("https://bots.example.com/secret-path");
    fake.say(ALICE, Room::Direct(ALICE), "hi");
    let bot = probe.bot().await.unwrap();
    assert_eq!((bot.username.as_str(), bot.privacy_mode), (FakeTelegram::USERNAME, true));
    let webhook = Some("bots.example.com".into());
    assert_eq!(probe.delivery().await, Ok(Delivery { webhook, waiting: 1 }));
    assert_eq!(fake.called(Method::GetUpdates, 0).await.len(), 0);
    assert!(probe.first_dm(&[]).await.unwrap_err().fix.contains("deleteWebhook"));
}

#[tokio::test]
async fn a_refused_token_is_named_but_not_quoted() {
    let (_fake, probe) = start("1:wrong-secret");
    let failed = probe.bot().await.unwrap_err().to_string();
    assert!(failed.contains("refused the token") && !failed.contains("wrong-secret"), "{failed}");
}

#[tokio::test]
async fn looking_for_a_rival_confirms_and_changes_nothing() {
    let (fake, probe) = start(FakeTelegram::TOKEN);
    assert_eq!(probe.rival(Duration::ZERO).await, Ok(Rival::NotSeen));
    fake.fail(Method::GetUpdates, Fault::rival());
    assert_eq!(probe.rival(Duration::ZERO).await, Ok(Rival::Found));
    fake.say(ALICE, Room::Direct(ALICE), "hi");
    assert_eq!(probe.rival(Duration::ZERO).await, Ok(Rival::Unknown));
    for poll in fake.called(Method::GetUpdates, 3).await {
        assert!(poll["offset"].is_null() && poll["allowed_updates"].is_null(), "{poll}");
    }
}

#[tokio::test]
async fn a_first_dm_is_found_among_other_talk_and_stays_with_telegram() {
    let (fake, probe) = start(FakeTelegram::TOKEN);
    fake.say(ALICE, Room::Group, "in the group");
    fake.say(BOB, Room::Direct(BOB), "a stranger");
    let passed_over = [Id::new(BOB.0)];
    let (message, ()) = tokio::join!(probe.first_dm(&passed_over), async {
        fake.called(Method::GetUpdates, 2).await;
        fake.say(ALICE, Room::Direct(ALICE), "it is me");
    });
    let message = message.unwrap();
    assert_eq!((message.author, message.text.as_str()), (Id::new(ALICE.0), "it is me"));
    assert_eq!(fake.unconfirmed(), 3);
}

#[tokio::test]
async fn a_backlog_that_hides_new_messages_is_not_waited_on() {
    let (fake, probe) = start(FakeTelegram::TOKEN);
    (0..100).for_each(|_| fake.say(BOB, Room::Group, "talk"));
    assert!(probe.first_dm(&[]).await.unwrap_err().cause.contains("100 older messages"));
}
