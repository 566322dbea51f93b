//! The voice note that follows an answer.

use turngate_gateway::ports::{AudioFormat, Sent};
use turngate_gateway::types::{Cost, Event, SpeakWhen, SpeechSettings};
use turngate_gateway::util::secrets::Secrets;

use crate::files::with_file;
use crate::world::{ALICE, Script, Seen, SendFault, World, pass};

fn speaking(when: SpeakWhen) -> World {
    let mut world = World::new();
    world.settings.speech = Some(SpeechSettings { when, price_per_million_chars: 10_000.0.into() });
    world.model.script(|_| Script::text("**Ten** chars!"));
    world
}

fn spoken(world: &World) -> Vec<(u64, String)> {
    world.seen.pick(|at, seen| match seen {
        Seen::Spoken { words, .. } => Some((at.as_secs(), words.clone())),
        _ => None,
    })
}

fn spent(world: &World) -> Cost {
    let charges = world.seen.pick(|_, seen| match seen {
        Seen::Stored(_, entry) if let Event::Charged { cost, .. } = entry.event => Some(cost.0),
        _ => None,
    });
    Cost(charges.into_iter().sum())
}

#[test]
fn the_text_does_not_wait_for_the_voice_which_is_paid_for() {
    let world = speaking(SpeakWhen::Always);
    world.run(async |life| {
        life.ask("hi").await;
        life.ask("/status").await;
    });
    assert_eq!((world.seen.post_times()[0], spoken(&world)), (0, vec![(3, "Ten chars!".into())]));
    assert_eq!(spent(&world), 0.1.into());
}

#[test]
fn by_default_only_a_voice_note_is_answered_by_voice() {
    let world = speaking(SpeakWhen::Voice);
    world.run(async |life| {
        life.ask("typed").await;
        life.hand_over(with_file(&world, "", "audio/ogg", "said")).await;
        life.settle().await;
        life.ask("typed again").await;
    });
    assert_eq!((world.seen.posts().len(), spoken(&world).len()), (3, 1));
}

#[test]
fn mp3_stands_in_for_opus_and_a_refusal_costs_nothing() {
    for (refused, notes) in
        [(vec![AudioFormat::Opus], 1_u8), (vec![AudioFormat::Opus, AudioFormat::Mp3], 0)]
    {
        let world = speaking(SpeakWhen::Always);
        *world.speaker.refuses.lock() = refused;
        world.run(async |life| life.say("hi").await);
        assert_eq!(
            (spoken(&world).len(), spent(&world)),
            (notes.into(), (0.1 * f64::from(notes)).into())
        );
        assert_eq!(world.seen.only_post(), "**Ten** chars!");
    }
}

#[test]
fn nothing_is_spoken_after_a_stop_over_a_cap_or_of_a_text_that_the_chat_refused() {
    let stopped = speaking(SpeakWhen::Always);
    stopped.run(async |life| {
        life.say("hi").await;
        pass(1).await;
        life.say("/stop").await;
    });
    let mut capped = speaking(SpeakWhen::Always);
    capped.settings.spend.per_day = Some(0.1.into());
    capped.settings.transcription_price = 1.0.into();
    capped.run(async |life| life.hand_over(with_file(&capped, "", "audio/ogg", "said")).await);
    let filtered = speaking(SpeakWhen::Always);
    filtered.chat.fail(ALICE, [SendFault::Answer(Sent::Filtered(String::new()))]);
    filtered.run(async |life| life.say("hi").await);
    assert_eq!([stopped, capped, filtered].map(|world| spoken(&world).len()), [0, 0, 0]);
}

#[test]
fn no_secret_is_spoken() {
    let mut world = speaking(SpeakWhen::Always);
    world.settings.secrets = Secrets::new(["sk-0123456789".into()]);
    world.model.play([Script::text("It is sk-0123456789 of yours")]);
    world.run(async |life| life.say("hi").await);
    assert!(
        matches!(&spoken(&world)[..], [(_, words)] if !words.contains("0123") && words.ends_with("yours"))
    );
}
