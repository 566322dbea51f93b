mod overhearing;
mod world;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use turngate_gateway::types::{Id, Membership};

use self::world::{SECOND, Step, World};
use crate::catch_up::source::LookupError;

const GUILD: u64 = 5;

fn post(channel: u64, id: u64) -> Value {
    json!({
        "id": id.to_string(), "channel_id": channel.to_string(), "type": 0,
        "timestamp": "2030-01-02T03:04:05Z", "author": {"id": "9", "username": "ada"},
    })
}

fn with(mut post: Value, key: &str, value: Value) -> Value {
    post[key] = value;
    post
}

fn mention(channel: u64, id: u64) -> Value {
    with(post(channel, id), "mentions", json!([{"id": "1"}]))
}

fn ready() -> Step {
    Step::Event("READY", json!({"user": {"id": "1"}, "guilds": [{"id": "5"}], "shard": [0, 1]}))
}

/// Each channel comes with its last message, and lies in category 2. The bot's role is 3.
fn guild(channels: impl IntoIterator<Item = (u64, u64)>) -> Step {
    let channel = |(id, last)| json!({"id": id, "parent_id": "2", "last_message_id": last});
    let channels: Value = channels.into_iter().map(channel).collect();
    let roles = json!([{"id": "3", "tags": {"bot_id": "1"}}]);
    Step::Event("GUILD_CREATE", json!({"id": "5", "roles": roles, "channels": channels}))
}

fn transient() -> LookupError {
    LookupError::Transient("502".into())
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_not_accepted_is_offered_again_and_keeps_its_place() {
    let world = World { failures_left: Mutex::new(20), ..World::knowing([20], None) };
    let steps = [Step::Missed(post(20, 11)), ready(), Step::Live(post(20, 12))];
    assert_eq!(world.play(steps).await.ids(), [11, 12]);

    let world = World { failures_left: Mutex::new(20), ..World::default() };
    let steps = [ready(), Step::Live(post(20, 11)), Step::Live(post(20, 12))];
    assert_eq!(world.play(steps).await.ids(), [11, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_keeps_its_order_and_lets_other_chats_pass() {
    let world = World { failures_left: Mutex::new(1), ..World::default() };
    let flood = (1..=1000).map(|id| Step::Live(post(20, id)));
    let behind = [Step::Event("GUILD_DELETE", json!({"id": "5"})), Step::Live(post(21, 2000))];
    let steps = [ready()].into_iter().chain(flood).chain(behind);
    let mut ids = world.play(steps).await.ids();
    let place = ids.iter().position(|id| *id == 2000).unwrap();
    assert!(place < 20, "{place}");
    ids.remove(place);
    assert_eq!(ids, (1..=1000).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_guild_message_comes_with_its_authors_membership() {
    let post = with(mention(20, 11), "member", json!({"nick": "A", "roles": ["7"]}));
    let steps = [ready(), Step::Live(with(post, "guild_id", json!("5")))];
    let (_, message, membership) = World::default().play(steps).await.accepted.lock().remove(0);
    assert_eq!((&*message.author_name, &*message.text, message.is_dm), ("A", "", false));
    assert_eq!(membership.roles, [Id::new(7), Id::new(5)]);
    assert_eq!(membership.guild, Some(Id::new(5)));
}

#[tokio::test(start_paused = true)]
async fn missed_messages_come_oldest_first_up_to_a_bound() {
    for (last, expected) in [(260, 260), (1500, 1010)] {
        let missed = (1..=last).map(|id| Step::Missed(post(20, id)));
        let world = World::knowing([20], None).play(missed.chain([ready()])).await;
        assert_eq!(world.ids(), (11..=expected).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_too_old_is_let_go() {
    let mut world = World::knowing([20], None);
    world.journal.not_before = "2015-01-01T00:00:01Z".parse::<Timestamp>().unwrap();
    let [old, new] = [999 << 22, 1001 << 22];
    let steps = [Step::Missed(post(20, old)), Step::Missed(post(20, new)), ready()];
    assert_eq!(world.play(steps).await.ids(), [new]);
}

#[tokio::test(start_paused = true)]
async fn in_a_guild_it_waits_for_the_layout_and_needs_the_authors_roles() {
    let by_role = with(post(20, 12), "mention_roles", json!(["3"]));
    let has_left = with(mention(20, 13), "author", json!({"id": "8"}));
    let missed = [post(20, 11), by_role, has_left, mention(20, 14)].map(Step::Missed);
    let world = World::knowing([20], Some(GUILD)).failing(9, &transient(), 2);
    let steps = missed.into_iter().chain([ready(), Step::Pause(SECOND * 60), guild([(20, 14)])]);
    let world = world.play(steps).await;
    assert_eq!(world.ids(), [12, 14]);
    let roles = vec![Id::new(7), Id::new(GUILD)];
    let membership = Membership {
        is_anonymous: false,
        roles,
        roles_unknown: false,
        parents: vec![Id::new(2)],
        guild: Some(Id::new(GUILD)),
    };
    assert!(world.accepted.lock().iter().all(|(_, it, given)| !it.is_dm && *given == membership));
}

#[tokio::test(start_paused = true)]
async fn roles_that_cannot_be_had_are_handed_over_as_unknown() {
    for error in
        [LookupError::Permanent("403".into()), transient(), LookupError::Wait(SECOND * 600)]
    {
        let world = World::knowing([20], Some(GUILD)).failing(9, &error, 1000);
        let missed = [mention(20, 11), mention(20, 12)].map(Step::Missed);
        let world = world.play(missed.into_iter().chain([ready(), guild([(20, 12)])])).await;
        assert_eq!(world.ids(), [11, 12]);
        assert!(world.accepted.lock().iter().all(|(.., membership)| membership.roles_unknown));
    }
}

#[tokio::test(start_paused = true)]
async fn a_catch_up_can_begin_at_a_slash_command() {
    let mut world = World::knowing([20], None);
    world.journal.chats[0].last_message = Id::new("/12");
    let steps = [Step::Missed(post(20, 11)), Step::Missed(post(20, 13)), ready()];
    assert_eq!(world.play(steps).await.ids(), [13]);
}

#[tokio::test(start_paused = true)]
async fn a_live_message_puts_its_chat_first_and_the_rest_are_paced() {
    let began = Instant::now();
    let steps = [Step::Missed(post(299, 11)), ready(), Step::Live(post(299, 12))];
    let world = World::knowing(100..300, None).play(steps).await;
    assert_eq!(world.ids(), [11, 12]);
    assert!(world.accepted_at(1) < began + SECOND);
    let queries = world.queries.lock();
    assert_eq!(queries.len(), 200);
    assert!(queries.windows(2).all(|pair| pair[1].0 - pair[0].0 >= SECOND / 10));
}

#[tokio::test(start_paused = true)]
async fn a_chat_in_trouble_delays_no_other_and_its_own_messages_only_for_a_time() {
    for error in [transient(), LookupError::Wait(SECOND * 600)] {
        let began = Instant::now();
        let world = World::knowing([20, 21], None).failing(20, &error, 1000);
        let missed = [post(20, 11), post(21, 12)].map(Step::Missed);
        let live = [post(20, 13), post(21, 14)].map(Step::Live);
        let world = world.play(missed.into_iter().chain([ready()]).chain(live)).await;
        assert_eq!(world.ids(), [12, 14, 13]);
        assert!(world.accepted_at(1) < began + SECOND);
        assert_eq!(world.accepted_at(2), began + SECOND * 15);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_transient_fault_is_retried_and_not_for_ever() {
    for (error, times, expected) in [
        (transient(), 20, &[11][..]),
        (LookupError::Wait(SECOND * 60), 2, &[11]),
        (transient(), 100, &[]),
        (LookupError::Permanent("403".into()), 1, &[]),
    ] {
        let world = World::knowing([20], None).failing(20, &error, times);
        assert_eq!(world.play([Step::Missed(post(20, 11)), ready()]).await.ids(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_is_lost_during_the_catch_up_loses_nothing() {
    let steps = [
        Step::Missed(post(20, 11)),
        ready(),
        Step::Live(post(20, 12)),
        Step::Pause(SECOND / 50),
        Step::Missed(post(20, 13)),
        ready(),
        Step::Live(post(20, 14)),
    ];
    assert_eq!(World::knowing([20], None).play(steps).await.ids(), [11, 12, 13, 14]);
}

#[tokio::test(start_paused = true)]
async fn a_shard_catches_up_on_its_own_chats_and_on_a_guild_that_comes_back() {
    let other_shard = || Step::Event("READY", json!({"user": {"id": "1"}, "shard": [1, 2]}));
    for guild in [None, Some(GUILD)] {
        let world = World::knowing([20], guild).play([other_shard()]).await;
        assert_eq!(*world.queries.lock(), []);
    }
    let before = [ready(), guild([]), Step::Pause(SECOND)];
    let steps = before.into_iter().chain([Step::Missed(mention(20, 11)), guild([])]);
    assert_eq!(World::knowing([20], Some(GUILD)).play(steps).await.ids(), [11]);
}

#[tokio::test(start_paused = true)]
async fn new_channels_are_read_if_active_but_never_from_before_the_journal() {
    let steps = || {
        let missed = [mention(30, 9), mention(31, 8), mention(30, 11)].map(Step::Missed);
        missed.into_iter().chain([ready(), guild([(30, 11), (31, 8)])])
    };
    let world = World::knowing([20], None).play(steps()).await;
    assert_eq!((world.ids(), world.queries.lock().len()), (vec![11], 3));
    assert_eq!(*World::default().play(steps()).await.queries.lock(), []);

    let crowded = [ready(), guild((100..600).map(|id| (id, id)))];
    assert_eq!(World::knowing([20], None).play(crowded).await.queries.lock().len(), 201);
}

#[tokio::test(start_paused = true)]
async fn first_dms_are_all_read_but_slowly_and_never_from_before_the_journal() {
    let named = || (100..200).map(Id::new).collect();
    let steps = || {
        let missed = [post(101, 9), post(101, 11), post(150, 12), post(151, 13)];
        missed.map(Step::Missed).into_iter().chain([ready()])
    };
    let began = Instant::now();
    let world = World { named: named(), ..World::knowing([100], None) }.play(steps()).await;
    assert_eq!(world.ids(), [11, 12, 13]);
    assert!(began.elapsed() >= 2 * 95 * SECOND);
    let fresh = World { named: named(), ..World::default() }.play(steps()).await;
    assert_eq!(*fresh.queries.lock(), []);
}

#[tokio::test(start_paused = true)]
async fn a_live_dm_does_not_overtake_a_missed_first_one() {
    let named = (100..120).chain([9]).map(Id::new).collect();
    let steps = [Step::Missed(post(9, 11)), ready(), Step::Live(post(9, 12))];
    assert_eq!(World { named, ..World::knowing([20], None) }.play(steps).await.ids(), [11, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_for_the_catch_up_and_does_not_end_it() {
    for (earlier, wait, expected) in [(None, 60, &[13, 11][..]), (Some(12), 5, &[12, 13, 11])] {
        let began = Instant::now();
        let world = World::knowing([20], None).failing(20, &LookupError::Wait(SECOND * wait), 1);
        let stop = with(post(20, 13), "content", json!("/stop"));
        let live = earlier.map(|id| post(20, id)).into_iter().chain([stop]).map(Step::Live);
        let world = world.play([Step::Missed(post(20, 11)), ready()].into_iter().chain(live)).await;
        assert_eq!(world.ids(), expected);
        assert_eq!(world.accepted_at(expected.len() - 2), began);
    }
}

#[tokio::test(start_paused = true)]
async fn what_follows_a_stop_in_a_gap_does_not_overtake_it() {
    let mut world = World::knowing([20], None).failing(20, &LookupError::Wait(SECOND / 10), 1);
    world.failures_left = Mutex::new(3);
    let stop = with(post(20, 13), "content", json!("/stop"));
    let event = |post| Step::Event("MESSAGE_CREATE", post);
    let steps = [ready()].into_iter().chain([post(20, 12), stop, post(20, 14)].map(event));
    assert_eq!(world.play(steps).await.ids(), [12, 13, 14]);
}
