//! Putting what a running tool asks to the person for whom it runs, a field at a time.
//!
//! The call's caller does the asking. So a call that nobody waits for, as in the background, has its
//! forms declined, and a question ends with its turn. The turn's clock and the call's stand still
//! meanwhile, for `turn.approval_timeout` at most with each question.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::Caller;
use super::approval::OpenRequest;
use super::pending::PendingCall;
use crate::delivery::wording;
use crate::policy::{Answer, Question, Wanted};
use crate::ports::CallProgress;
use crate::runtime::Phase;
use crate::types::{Arguments, Event, Field, Form, FormAnswer, Place, Principal};

/// What one call may ask, counting the questions that are asked again.
const MAX_QUESTIONS: usize = 20;
/// The forms of one call that may wait for their turn. Any more are declined.
const MAX_WAITING_FORMS: usize = 8;

type Asked = (Form, oneshot::Sender<FormAnswer>);

/// A running call's way to the person. The default declines every form.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    /// None where no person waits for the call.
    forms: Option<mpsc::Sender<Asked>>,
    progress: Arc<CallProgress>,
}

pub(super) struct Forms(Option<mpsc::Receiver<Asked>>);

impl Questions {
    pub(super) fn new(caller: &Caller<'_>, progress: &Arc<CallProgress>) -> (Self, Forms) {
        let has_person = matches!(caller.principal, Principal::Person(_));
        let (forms, received) = has_person.then(|| mpsc::channel(MAX_WAITING_FORMS)).unzip();
        (Self { forms, progress: Arc::clone(progress) }, Forms(received))
    }

    /// Whether a person still waits for the call.
    pub fn is_open(&self) -> bool {
        self.forms.as_ref().is_some_and(|forms| !forms.is_closed())
    }

    /// Dropping the future withdraws the question.
    pub async fn ask(&self, form: Form) -> FormAnswer {
        let (send, answer) = oneshot::channel();
        if self.forms.as_ref().is_none_or(|forms| forms.try_send((form, send)).is_err()) {
            return FormAnswer::Declined;
        }
        let _paused = self.progress.pause();
        answer.await.unwrap_or(FormAnswer::Cancelled)
    }
}

/// Asks each form that the call brings, until the person leaves one unanswered or declines it.
pub(super) async fn serve(call: &PendingCall<'_>, Forms(forms): Forms) -> Infallible {
    if let Some((mut forms, place)) = forms.zip(call.caller.place) {
        let mut asking = Asking { call, place, left: MAX_QUESTIONS };
        while let Some((form, mut send)) = forms.recv().await {
            if asking.left == 0 {
                _ = send.send(FormAnswer::Declined);
                continue;
            }
            let began = Instant::now();
            let answer = tokio::select! {
                biased;
                () = send.closed() => FormAnswer::Cancelled,
                // A message that steers would otherwise wait for a call that waits for its author.
                () = call.caller.deadline.interrupt_asked.cancelled() => FormAnswer::Cancelled,
                answer = Box::pin(asking.fill(form)) => answer,
            };
            let (tool, outcome) = (call.intent.tool.clone(), answer.outcome());
            call.door.log.record(
                call.caller.turn,
                Event::Questioned { tool, outcome, took: began.elapsed().into() },
            );
            if !matches!(answer, FormAnswer::Accepted(_)) {
                asking.left = 0;
            }
            _ = send.send(answer);
        }
    }
    pending().await
}

struct Asking<'a> {
    call: &'a PendingCall<'a>,
    place: &'a Place,
    /// How many more questions the call may ask.
    left: usize,
}

impl Asking<'_> {
    async fn fill(&mut self, Form { message, mut fields }: Form) -> FormAnswer {
        let Caller { deadline, progress, agent, .. } = *self.call.caller;
        for (label, _) in fields.iter_mut().flat_map(Field::choices_mut) {
            *label = agent.settings.secrets.redact(label).into_owned();
        }
        if fields.len() > self.left {
            return FormAnswer::Declined;
        }
        let _paused = deadline.pause();
        let _awaiting = progress.await_person(Phase::AwaitingAnswer);
        let confirmation = fields.is_empty().then_some(None);
        let mut content = Arguments::new();
        for field in fields.into_iter().map(Some).chain(confirmation) {
            let question = Question { field };
            let value = loop {
                match self.ask(&message, &question).await {
                    None => return FormAnswer::Cancelled,
                    Some(Answer::Decline) => return FormAnswer::Declined,
                    Some(Answer::Unfit(_)) => {}
                    Some(Answer::Skip) => break None,
                    Some(Answer::Value(value)) => break Some(value),
                }
            };
            content.extend(
                question.field.and_then(|field| Some((field.name, value.or(field.default)?))),
            );
        }
        FormAnswer::Accepted(content)
    }

    /// None if no answer came.
    async fn ask(&mut self, message: &str, question: &Question) -> Option<Answer> {
        let PendingCall { door, caller, tool, .. } = *self.call;
        self.left = self.left.checked_sub(1)?;
        let secrets = &caller.agent.settings.secrets;
        let text = wording::question(tool, &caller.principal.name(), message, question, secrets);
        let parts = door.delivery.platform(self.place).render(&text)?;
        let wait = async {
            let _alone = door.asking.lock().await;
            let (send, answer) = oneshot::channel();
            let _open = OpenRequest::post(
                door,
                caller,
                self.place,
                (Vec::new(), parts),
                Wanted::Answer(question.clone(), send),
            );
            answer.await.ok()
        };
        timeout(caller.agent.settings.turn.approval_timeout, wait).await.ok()?
    }
}
