//! One checker for the promises. It reads a finished run: the last process has settled.
//!
//! The journal tells it which turn is whose and how it claims to have ended; the effects must agree.
//! An exception is granted only for what the transcript shows to have happened, and a limit is the
//! one that was in force at the time.

mod agents;
mod approvals;
mod background;
mod calls;
mod cancelling;
mod deadlines;
mod delivery;
mod endings;
mod guard;
mod history;
mod jobs;
mod measures;
mod members;
mod memory;
mod occasions;
mod periods;
mod previews;
mod privacy;
mod questions;
mod run;
mod speech;
mod typing;
mod waits;

use std::time::Duration;

use crate::world::World;
use run::Run;

/// Time for a few journal commits.
const SLACK: Duration = Duration::from_millis(500);
/// A clock that is set back by more was wrong, and the times that it gave no longer count.
const MAX_CLOCK_STEP: Duration = Duration::from_hours(24);

/// What a scenario can waive, one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    OneEnding,
    Delivery,
    DueRuns,
    Submissions,
    BackgroundCalls,
    OccasionEndings,
    Undisturbed,
    Deadlines,
    Typing,
    Cancelling,
    NoCallTwice,
    CallsCounted,
    NoNeedlessWait,
    Slots,
    NothingCutShort,
    Previews,
    NothingLeftUp,
    Speech,
    Approvals,
    Injections,
    CleanIsFree,
    Questions,
    Access,
    HistoryKept,
    HistoryForgotten,
    HistoryWithdrawn,
    Privacy,
    Agents,
    StableBeginning,
    TurnLimits,
    CommandRanks,
    Files,
    Loads,
    Measures,
}

pub(crate) fn check(world: &World, waived: &[Check]) {
    let left = world.seen.left();
    world.seen.read(|events| {
        let mut run = Run::of(events, &left, world.chat.history.lock().is_some());
        run.rates_in_chat = *world.chat.rates_in_chat.lock();
        let checks: &[(Check, &dyn Fn())] = &[
            (Check::OneEnding, &|| run.every_message_gets_one_ending()),
            (Check::Delivery, &|| run.what_is_stored_is_shown_once_and_in_order()),
            (Check::DueRuns, &|| run.what_is_due_runs_once()),
            (Check::Submissions, &|| run.what_is_submitted_is_stored_once()),
            (Check::BackgroundCalls, &|| run.every_background_call_is_reported_once()),
            (Check::OccasionEndings, &|| run.every_occasion_gets_one_ending()),
            (Check::Undisturbed, &|| run.nobody_is_disturbed()),
            (Check::Deadlines, &|| run.turns_end_on_time()),
            (Check::Typing, &|| run.typing_lasts_as_long_as_the_turn()),
            (Check::Cancelling, &|| run.cancelling_reaches_everything()),
            (Check::NoCallTwice, &|| run.no_tool_runs_twice()),
            (Check::CallsCounted, &|| run.every_call_is_counted_once()),
            (Check::NoNeedlessWait, &|| run.no_turn_waits_without_cause()),
            (Check::Slots, &|| run.requests_stay_within_the_slots()),
            (Check::NothingCutShort, &|| run.nothing_is_cut_short()),
            (Check::Previews, &|| run.a_turn_has_one_preview_that_changes_slowly()),
            (Check::NothingLeftUp, &|| run.no_preview_or_approval_request_is_left_up()),
            (Check::Speech, &|| run.a_voice_note_only_follows_its_answer()),
            (Check::Approvals, &|| run.each_approval_lets_one_call_run()),
            (Check::Injections, &|| run.no_instruction_is_carried_out_unapproved()),
            (Check::CleanIsFree, &|| run.a_clean_conversation_is_never_asked()),
            (Check::Questions, &|| run.only_the_asker_answers_a_form()),
            (Check::Access, &|| run.nothing_is_done_for_those_who_are_not_allowed()),
            (Check::Privacy, &|| run.what_is_said_stays_where_it_was_said()),
            (Check::Agents, &|| run.a_turn_has_what_its_agent_has()),
            (Check::StableBeginning, &|| run.a_requests_beginning_is_stable()),
            (Check::TurnLimits, &|| run.nobody_has_more_turns_than_the_limit()),
            (Check::CommandRanks, &|| run.commands_are_for_those_with_the_rank()),
            (Check::HistoryKept, &|| run.a_history_only_grows()),
            (Check::HistoryForgotten, &|| run.what_is_forgotten_reaches_no_request()),
            (Check::HistoryWithdrawn, &|| run.what_is_withdrawn_reaches_no_request()),
            (Check::Files, &|| run.files_are_stored_whole_before_they_are_named()),
            (Check::Loads, &|| run.loads_follow_the_history()),
            (Check::Measures, &|| run.everything_is_measured_once(&world.meter.0.lock())),
        ];
        for (name, check) in checks {
            if !waived.contains(name) {
                check();
            }
        }
    });
}
