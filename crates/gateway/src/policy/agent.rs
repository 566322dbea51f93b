//! An agent is what a turn works with: a prompt, models and limits. The top level of the
//! configuration makes the default one, and each entry of `agents` another.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::ports::{Model, Speaker, Transcriber};
use crate::types::{DEFAULT_AGENT, ModelSettings, Requester, Settings};

/// What a reload replaces.
pub struct Setup {
    pub settings: Arc<Settings>,
    /// One for each of [`Settings::models`], in that order.
    pub models: Vec<Arc<dyn Model>>,
    /// The same for each of `settings.agents`, in that order.
    pub agent_models: Vec<Vec<Arc<dyn Model>>>,
    pub transcriber: Option<Arc<dyn Transcriber>>,
    pub speaker: Option<Arc<dyn Speaker>>,
}

/// A turn resolves its agent once, and keeps it through any reload.
pub(crate) struct Agent {
    pub(crate) name: String,
    /// The main model and then its fallbacks, so never empty.
    pub(crate) models: Vec<AgentModel>,
    pub(crate) transcriber: Option<Arc<dyn Transcriber>>,
    pub(crate) speaker: Option<Arc<dyn Speaker>>,
    /// The top level's settings, with the agent's own in their place.
    pub(crate) settings: Arc<Settings>,
}

pub(crate) struct AgentModel {
    pub(crate) settings: ModelSettings,
    pub(crate) client: Arc<dyn Model>,
    pub(crate) unseen_output: UnseenOutput,
}

/// The reasoning that a model's last reply was billed for and did not stream, and how long that reply
/// took. A request that is cut off has no count, and is charged at this rate.
#[derive(Default)]
pub(crate) struct UnseenOutput(Mutex<(u64, Duration)>);

impl UnseenOutput {
    pub(crate) fn learn(&self, tokens: u64, took: Duration) {
        *self.0.lock() = (tokens, took);
    }

    /// No more than the last reply had, since a request may simply hang.
    pub(crate) fn within(&self, time: Duration) -> u64 {
        let (tokens, took) = *self.0.lock();
        let share = u128::from(tokens) * time.min(took).as_millis() / took.as_millis().max(1);
        share.try_into().unwrap_or(tokens)
    }
}

impl Agent {
    fn new(
        name: &str,
        settings: Arc<Settings>,
        models: Vec<Arc<dyn Model>>,
        transcriber: Option<Arc<dyn Transcriber>>,
        speaker: Option<Arc<dyn Speaker>>,
    ) -> Self {
        let models = settings.models().cloned().zip(models);
        Self {
            name: name.into(),
            models: models
                .map(|(settings, client)| AgentModel {
                    settings,
                    client,
                    unseen_output: UnseenOutput::default(),
                })
                .collect(),
            transcriber,
            speaker,
            settings,
        }
    }

    /// The models in the order in which a turn tries them. `chosen` is the name given to `/model`.
    pub(crate) fn models_in_order(&self, chosen: Option<&str>) -> Vec<&AgentModel> {
        let mut models: Vec<_> = self.models.iter().collect();
        models.sort_by_key(|model| Some(model.settings.name.as_str()) != chosen);
        models
    }

    pub(crate) fn model_names(&self) -> impl Iterator<Item = &str> {
        self.models.iter().map(|model| model.settings.name.as_str())
    }

    /// How much of a tool's result is kept.
    pub(crate) fn max_result_chars(&self) -> usize {
        self.settings.turn.max_result_chars.min(self.models[0].settings.context_tokens)
    }
}

/// The agents of the current settings, the default one first.
pub(crate) struct Agents(Mutex<Vec<Arc<Agent>>>);

impl Agents {
    pub(crate) fn new(setup: Setup) -> Self {
        Self(Mutex::new(all_of(setup)))
    }

    pub(crate) fn replace(&self, setup: Setup) {
        *self.0.lock() = all_of(setup);
    }

    pub(crate) fn named(&self, name: &str) -> Option<Arc<Agent>> {
        self.0.lock().iter().find(|agent| agent.name == name).cloned()
    }

    pub(crate) fn for_person(&self, person: &Requester) -> Arc<Agent> {
        let default = self.default();
        self.named(default.settings.agent_for(person)).unwrap_or(default)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Agent>> {
        self.0.lock().clone()
    }

    pub(crate) fn default(&self) -> Arc<Agent> {
        Arc::clone(&self.0.lock()[0])
    }
}

fn all_of(
    Setup { settings, models, agent_models, transcriber, speaker }: Setup,
) -> Vec<Arc<Agent>> {
    let agent = |name: &str, settings: &Arc<Settings>, models| {
        Arc::new(Agent::new(
            name,
            Arc::clone(settings),
            models,
            transcriber.clone(),
            speaker.clone(),
        ))
    };
    let named = settings.agents.iter().zip(agent_models);
    let named = named.map(|(written, models)| agent(&written.name, &written.settings, models));
    std::iter::once(agent(DEFAULT_AGENT, &settings, models)).chain(named).collect()
}
