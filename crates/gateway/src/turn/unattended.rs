//! What a run, a hook or `turngate send` does before it asks a model, which it may never have to.

use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};
use tracing::error;

use super::{Ending, TurnParts, maker, prepare};
use crate::door::{Caller, Origin, Verdicts};
use crate::policy::{ToolFilter, listed_tools};
use crate::runtime::Phase;
use crate::types::{
    ErrorForm, Event, Job, MAX_FAILURES, Outcome, OutcomeKind, Report, Run, Trigger, TurnError,
    Watch, without_note,
};

/// The error is the ending of a turn that needs no model.
pub(super) async fn before_model(parts: &TurnParts) -> Result<(), Ending> {
    let TurnParts { open, agent, .. } = parts;
    let trigger = &open.trigger;
    if let Some(run) = trigger.run() {
        let job = current_job(parts, run).await?;
        if let Some(error) = maker::refusal(parts) {
            return Err(Ending::Failed(error));
        }
        if let Some(watch) = &run.watch {
            let changed = match open.tally.watch_changed {
                Some(changed) => changed,
                None => has_changed(parts, watch, &job).await?,
            };
            if !changed {
                return Err(Ending::Quiet);
            }
        }
    }
    if trigger.words_to_post().is_some() {
        return Err(Ending::Said);
    }
    // What fell due during a restart starts while the servers do, and would go without its tools.
    if listed_tools(&trigger.principal, &agent.settings).is_none_or(|tools| !tools.is_empty()) {
        prepare::wait_for_earlier_servers(parts).await;
    }
    Ok(())
}

/// Whether it has words of its own to post, whatever a watch would find.
pub(super) fn only_posts(trigger: &Trigger) -> bool {
    trigger.words_to_post().is_some() && trigger.run().is_none_or(|run| run.watch.is_none())
}

/// A run that had to wait is dropped if its job has been removed meanwhile, or paused for failing.
async fn current_job(parts: &TurnParts, run: &Run) -> Result<Job, Ending> {
    let job = parts.jobs.store.job(&run.job).await.map_err(|cause| {
        error!("{cause}");
        Ending::Failed(TurnError::JobUnreadable)
    })?;
    let job = job.ok_or(Ending::Stopped)?;
    if run.moves.is_none() || job.failures_in_a_row() < MAX_FAILURES {
        Ok(job)
    } else if job.is_paused {
        Err(Ending::Stopped)
    } else {
        // Only refused reports count without pausing. This failure pauses it, and tries to say so.
        Err(Ending::Failed(TurnError::Undeliverable))
    }
}

/// Makes the watch's read, and records how its result compares with the job's last.
async fn has_changed(parts: &TurnParts, watch: &Watch, job: &Job) -> Result<bool, Ending> {
    let TurnParts { open, log, jobs, .. } = parts;
    let outcome = read(parts, watch).await;
    if outcome.kind != OutcomeKind::Done {
        let said = ErrorForm::read(&outcome.text).map(|form| form.message);
        let why = said.unwrap_or_else(|| without_note(&outcome.text).into());
        let why = parts.agent.settings.secrets.redact(&why).into_owned();
        return Err(Ending::Failed(TurnError::Watch(why)));
    }
    let digest = digest(&outcome);
    let audience = |digest: &str| vec![format!("{}#{digest}", log.id)];
    let last = job.watched.as_deref().filter(|last| *last != digest);
    let mut previous = None;
    if let Some(last) = last {
        // Without it the model is shown the new result alone.
        let stored = jobs.store.reports(audience(last), None, 1).await.unwrap_or_default();
        previous = stored.into_iter().next().map(|(_, report)| report.text);
        // An input cannot be shrunk, so both together may take a third of the window at most.
        let room = parts.agent.models[0].settings.context_tokens;
        previous.take_if(|previous| previous.len() + outcome.text.len() > room);
    }
    let changed = last.is_some();
    let result = (changed || job.watched.is_none()).then(|| Report {
        audiences: audience(&digest),
        source: watch.tool.clone(),
        text: Arc::clone(&outcome.text),
        // Only a run that has just made the same read is shown it.
        taint: None,
    });
    log.record(open.id, Event::Watched { digest, result, changed, previous });
    Ok(changed)
}

async fn read(parts: &TurnParts, Watch { tool, arguments }: &Watch) -> Outcome {
    let TurnParts { open, agent, deadline, progress, log, door, router, permissions, .. } = parts;
    let principal = &open.trigger.principal;
    log.commit().await;
    router.wait_for_tool(tool, &agent.settings, tokio::time::Instant::now(), &[]).await;
    progress.enter(Phase::Calling(vec![tool.clone()]));
    let caller = Caller {
        turn: open.id,
        origin: Origin::Watch,
        principal,
        place: Some(&open.trigger.place),
        asker: None,
        agent,
        allowed: &router.toolset(ToolFilter::Watch(permissions.rank(principal)), &agent.settings),
        deadline,
        progress,
        verdicts: &Verdicts::default(),
    };
    let arguments = Value::Object(arguments.clone()).to_string();
    // A read that a restart cut off has had the first number.
    door.call(&caller, open.tally.calls, tool, &arguments).await.outcome
}

/// A file counts by its size, since its id is new each time.
fn digest(outcome: &Outcome) -> String {
    let mut hash = Sha256::new_with_prefix(outcome.text.as_bytes());
    for file in &outcome.media {
        hash.update(file.size.to_le_bytes());
    }
    format!("{:x}", hash.finalize())
}
