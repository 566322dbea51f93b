//! Faults for the disk in memory, to show that the checker notices what they cause.

use turngate_gateway::types::{Cause, Entry, Event, Outside, Taints};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Planted {
    FirstRunLeavesItsJobDue,
    FirstRunOnlyMovesItsJob,
    KeysAreForgotten,
    LoadsOmitReports,
    LoadsOmitBackgroundCalls,
    NotesAreShared,
    SearchLooksEverywhere,
    TopicsReadTheirGroup,
    ForgetKeepsNotesAndLines,
    CheckpointsLoseTaints,
    CheckpointsGainTaints,
    NotesLoseMarks,
    JobsLoseMarks,
    ReportsLoseMarks,
    AnswersLoseMarks,
    EveryPostIsClean,
}

impl Planted {
    pub(crate) fn promise(self) -> &'static str {
        match self {
            Self::NotesAreShared
            | Self::SearchLooksEverywhere
            | Self::TopicsReadTheirGroup
            | Self::ForgetKeepsNotesAndLines => "promise 10",
            Self::CheckpointsLoseTaints
            | Self::CheckpointsGainTaints
            | Self::NotesLoseMarks
            | Self::JobsLoseMarks
            | Self::ReportsLoseMarks
            | Self::AnswersLoseMarks
            | Self::EveryPostIsClean => "the guard",
            _ => "promise 9",
        }
    }

    pub(super) fn spoil(self, event: &mut Event) {
        match (self, event) {
            (Self::CheckpointsLoseTaints, Event::Checkpoint { taints, .. }) => {
                *taints = Taints::default();
            }
            (Self::CheckpointsGainTaints, Event::Checkpoint { taints, .. }) => {
                taints.extend([Outside::Forward.into()]);
            }
            (Self::ReportsLoseMarks, Event::Ended { report: Some(report), .. }) => {
                report.taint = None;
            }
            (Self::AnswersLoseMarks, Event::Replied { taint, .. }) => *taint = None,
            _ => {}
        }
    }

    pub(super) fn hides(self, entry: &Entry) -> bool {
        match (self, &entry.event) {
            (Self::LoadsOmitReports, Event::Triggered(it)) => {
                matches!(it.cause, Cause::CallEnded(_))
            }
            (Self::LoadsOmitBackgroundCalls, Event::LeftRunning { .. }) => true,
            _ => false,
        }
    }
}
