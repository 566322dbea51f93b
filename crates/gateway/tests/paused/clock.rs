//! A machine whose time of day is wrong.

use turngate_gateway::ports::Intake;

use crate::world::{ALICE, PLATFORM, Script, World, pass, secs};

#[test]
fn a_live_message_is_answered_however_fast_the_clock_is_also_across_a_restart() {
    let world = World::new();
    world.seen.stay_down(secs(86_400));
    world.model.play([Script::text("slow").taking(99)]);
    world.run_until_killed(async |life| {
        let mut message = world.message(ALICE, "hi");
        message.sent_at -= secs(7200);
        life.gateway.received_live(PLATFORM, message.sent_at);
        life.hand_over(message).await;
        pass(1).await;
        assert_eq!(life.gateway.status().clock_lead, Some(secs(7200)));
        life.gateway.received_live(PLATFORM, world.seen.now());
        assert_eq!(life.gateway.status().clock_lead, None);
    });
    world.run(async |_| {});
    assert_eq!(world.seen.only_post(), "answer to hi");
}
