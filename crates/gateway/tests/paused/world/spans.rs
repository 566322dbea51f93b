//! Tells the fakes which turn they are serving, from the span that the gateway logs it under.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use turngate_gateway::types::TurnId;

use super::{Seen, Transcript};

thread_local! {
    /// That of the process which runs on this thread.
    static TRANSCRIPT: RefCell<Transcript> = RefCell::default();
    static ENTERED: RefCell<Vec<TurnId>> = const { RefCell::new(Vec::new()) };
}

/// Has the beginning and end of each turn's work on this thread added to `transcript`.
pub(super) fn report_to(transcript: &Transcript) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(TurnSpans).unwrap());
    TRANSCRIPT.set(transcript.clone());
}

/// None outside a turn that asks the model.
pub(super) fn current_turn() -> Option<TurnId> {
    ENTERED.with_borrow(|entered| entered.last().copied())
}

/// A span's id is its turn's plus one, since it may not be zero.
struct TurnSpans;

fn turn_of(span: &Id) -> TurnId {
    TurnId(span.into_u64().cast_signed() - 1)
}

impl Subscriber for TurnSpans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span() && metadata.name() == "turn"
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let mut digits = String::new();
        attributes.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "turn" {
                digits = format!("{value:?}");
            }
        });
        let span = Id::from_u64(u64::from_str_radix(&digits, 16).unwrap() + 1);
        TRANSCRIPT.with_borrow(|seen| seen.add(Seen::WorkBegan(turn_of(&span))));
        span
    }

    fn try_close(&self, span: Id) -> bool {
        TRANSCRIPT.with_borrow(|seen| seen.add(Seen::WorkEnded(turn_of(&span))));
        true
    }

    fn enter(&self, span: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(turn_of(span)));
    }

    fn exit(&self, _: &Id) {
        ENTERED.with_borrow_mut(Vec::pop);
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}
