use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::tests::Inbox;

/// What becomes of one poll.
#[derive(Clone)]
enum Step {
    Serve(Vec<i64>),
    Fail(FailureKind, &'static str),
    Stall,
}

const OFFLINE: Step = Step::Fail(FailureKind::Unavailable, "no route to host");
const RIVAL: Step = Step::Fail(FailureKind::Conflict, "Conflict: terminated by other getUpdates");

/// Both ends of the loop. The token is refused when the script runs out.
#[derive(Default)]
struct World {
    script: Mutex<VecDeque<Step>>,
    polls: Mutex<Vec<(Instant, GetUpdates)>>,
    inbox: Inbox,
}

impl World {
    async fn play(self, script: impl IntoIterator<Item = Step>) -> Self {
        self.script.lock().extend(script);
        run(&self, &self.inbox, mpsc::channel(1).0, &Forums::default()).await;
        self
    }

    fn health_reports(&self) -> Vec<Health> {
        let mut health_reports = self.inbox.health_reports.all();
        health_reports.dedup();
        health_reports
    }

    fn offsets(&self) -> Vec<Option<i64>> {
        self.polls.lock().iter().map(|(_, poll)| poll.offset).collect()
    }

    fn poll_timeouts(&self) -> Vec<u64> {
        self.polls.lock().iter().map(|(_, poll)| poll.timeout).collect()
    }

    fn gaps(&self) -> Vec<Duration> {
        self.polls.lock().windows(2).map(|pair| pair[1].0 - pair[0].0).collect()
    }
}

impl Source for World {
    async fn me(&self) -> Result<Me, Failure> {
        Ok(Me { id: 1, username: "bot".into(), can_read_all_group_messages: true })
    }

    async fn updates(&self, request: GetUpdates) -> Result<Vec<Update>, Failure> {
        self.polls.lock().push((Instant::now(), request));
        let step = self.script.lock().pop_front();
        match step.unwrap_or(Step::Fail(FailureKind::BadToken, "")) {
            Step::Serve(ids) => Ok(ids.into_iter().map(update).collect()),
            Step::Fail(kind, reason) => Err(Failure { kind, reason: reason.into() }),
            Step::Stall => std::future::pending().await,
        }
    }
}

/// A DM that says its update's id; but 13 is unreadable, 900 to 909 are talk in a group, and
/// 905 replies to the bot there.
fn update(id: i64) -> Update {
    let (chat, from) = (json!({ "id": 7, "type": "private" }), json!({ "id": 7 }));
    let mut message =
        json!({ "message_id": id, "date": 1, "chat": chat, "from": from, "text": id.to_string() });
    if (900..910).contains(&id) {
        message["chat"] = json!({ "id": -1, "type": "group" });
        message["reply_to_message"] = json!({ "from": { "id": if id == 905 { 1 } else { 8 } } });
    }
    Update {
        id,
        message: Some(if id == 13 { json!("?") } else { message }),
        edited_message: None,
        callback_query: None,
    }
}

fn serve<const N: usize>(ids: [i64; N]) -> Step {
    Step::Serve(ids.into())
}

#[tokio::test(start_paused = true)]
async fn a_groups_talk_keeps_its_order_there_and_lets_other_chats_pass() {
    let world = World::default().play([serve([900, 1, 901, 905, 906, 910])]).await;
    assert_eq!(world.inbox.texts.all(), ["1", "900", "901", "905", "910", "906"]);
    assert_eq!(world.offsets(), [None, Some(911)]);
}

#[tokio::test(start_paused = true)]
async fn talk_that_was_passed_is_not_confirmed_until_it_is_accepted() {
    let world = World::default();
    world.inbox.refusals.lock().push_back("900");
    let world = world.play([serve([1, 900, 910]), serve([900, 910])]).await;
    assert_eq!(world.offsets(), [None, Some(2), Some(911)]);
    assert_eq!(world.inbox.texts.all().last().unwrap(), "900");
}

#[tokio::test(start_paused = true)]
async fn only_accepted_updates_are_confirmed() {
    let world = World::default();
    world.inbox.refusals.lock().extend(["2", "2"]);
    let world = world.play([serve([1, 2, 3]), serve([2, 3]), serve([2, 3])]).await;
    assert_eq!(world.inbox.texts.all(), ["1", "2", "3"]);
    assert_eq!(world.offsets(), [None, Some(2), None, Some(4)]);
    let gaps = world.gaps();
    assert!(Duration::ZERO < gaps[0] && gaps[0] < gaps[1] && gaps[2].is_zero(), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_update_blocks_nothing() {
    let world = World::default().play([serve([12, 13]), serve([14])]).await;
    assert_eq!(world.inbox.texts.all(), ["12", "14"]);
    assert_eq!(world.offsets(), [None, Some(14), Some(15)]);
}

#[tokio::test(start_paused = true)]
async fn an_offset_is_kept_until_it_has_arrived_so_ids_may_then_start_anew() {
    let world = World::default().play([serve([900]), OFFLINE, serve([]), serve([5])]).await;
    assert_eq!(world.offsets(), [None, Some(901), Some(901), None, Some(6)]);
    assert_eq!(world.inbox.texts.all(), ["900", "5"]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_poll_is_given_up_after_its_time_and_the_margin() {
    let world = World::default().play([serve([]), Step::Stall, serve([1])]).await;
    let stalled = world.gaps()[1];
    assert!(LONG_POLL + MARGIN < stalled && stalled < LONG_POLL + MARGIN + Duration::from_secs(1));
    let down = Health::Down("Telegram did not answer within 45s".into());
    assert_eq!(world.health_reports(), [Health::Connecting, Health::Up, down, Health::Up]);
    assert_eq!(world.poll_timeouts(), [0, 30, 0, 30]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_outlasted_with_capped_waits() {
    let script = [vec![OFFLINE; 500], vec![serve([1]), serve([2]), OFFLINE]].concat();
    let world = World::default().play(script).await;
    assert_eq!(world.inbox.texts.all(), ["1", "2"]);
    let gaps = world.gaps();
    assert!(gaps[10..500].iter().all(|gap| (20..=30).contains(&gap.as_secs())));
    assert!(gaps[502] < Duration::from_secs(1), "the waits begin anew");
}

#[tokio::test(start_paused = true)]
async fn conflicts_name_their_fix_and_only_a_full_poll_clears_them() {
    let webhook = Step::Fail(FailureKind::Conflict, "Conflict: … while webhook is active");
    let world = World::default().play([vec![RIVAL; 20], vec![webhook, serve([])]].concat()).await;
    let health_reports = world.health_reports();
    let [Health::Connecting, Health::Down(rival), Health::Down(webhook), Health::Up] =
        &health_reports[..]
    else {
        panic!("{health_reports:?}");
    };
    assert!(rival.contains("another program") && webhook.contains("deleteWebhook"));
    assert_eq!(world.poll_timeouts()[1..], [30; 22]);
}

#[tokio::test(start_paused = true)]
async fn short_polls_do_not_shorten_the_waits() {
    let world = World::default().play(vec![[serve([]), OFFLINE]; 10].concat()).await;
    assert!(world.gaps()[19] > Duration::from_secs(20));
}

#[tokio::test(start_paused = true)]
async fn polls_keep_their_distance_when_asked_to_or_never_held() {
    let flood = Step::Fail(FailureKind::Flood(Duration::from_secs(90)), "wait");
    let world = World::default().play([flood, serve([]), serve([])]).await;
    assert_eq!(world.gaps(), [90, 0, 1].map(Duration::from_secs));
}
