//! What the operator decided, as the gateway needs it. A turn keeps the snapshot it began with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::{
    Access, AgentSettings, ChannelHistory, Cost, Guard, JobSpec, Listen, MemorySettings, Place,
    Price, Rank, Skill, Zone,
};
use crate::util::secrets::Secrets;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Empty if there is no system prompt.
    pub system_prompt: String,
    pub model: ModelSettings,
    pub fallbacks: Vec<ModelSettings>,
    /// For a minute of a recording.
    pub transcription_price: Cost,
    pub speech: Option<SpeechSettings>,
    /// Where copies of people's files are kept, for tools to reach.
    pub save_attachments_to: Option<PathBuf>,
    pub session: SessionSettings,
    pub turn: TurnSettings,
    pub episode: EpisodeLimits,
    pub spend: SpendLimits,
    /// By platform. A platform without an entry allows nobody.
    pub access: BTreeMap<String, Access>,
    /// By MCP server.
    pub servers: BTreeMap<String, ServerSettings>,
    pub guard: Option<Guard>,
    /// The clients that may use `/mcp`, by name.
    pub clients: BTreeMap<String, ClientSettings>,
    /// For whoever has chosen none.
    pub zone: Zone,
    /// None where people cannot make jobs in chat.
    pub schedules: Option<ScheduleSettings>,
    /// The jobs in the file, by name. A name has only ASCII letters, digits, `-` and `_`.
    pub jobs: BTreeMap<String, JobSettings>,
    /// By name, as for jobs.
    pub hooks: BTreeMap<String, HookSettings>,
    /// Globs on the names of the servers' tools that may be called. None for all.
    pub tools: Option<Vec<String>>,
    pub tool_search: ToolSearch,
    pub listen: Listen,
    /// Whether an answer in a channel goes to a new thread, on a platform that has them.
    pub threads: bool,
    pub memory: MemorySettings,
    pub skills: Vec<Skill>,
    pub channel_history: Option<ChannelHistory>,
    /// The least rank for each command that `commands` lists, by its name in [`super::command::TABLE`].
    pub commands: BTreeMap<String, Rank>,
    /// In the order in which they are written.
    pub agents: Vec<AgentSettings>,
    pub secrets: Secrets,
}

impl Settings {
    pub fn models(&self) -> impl Iterator<Item = &ModelSettings> {
        std::iter::once(&self.model).chain(&self.fallbacks)
    }

    /// Whether any server or tool has `background_after`.
    pub(crate) fn has_background_calls(&self) -> bool {
        let mut rules = self.servers.values().flat_map(|it| it.tools.values().chain([&it.rules]));
        rules.any(|rules| rules.background_after.is_some())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpeechSettings {
    pub when: SpeakWhen,
    pub price_per_million_chars: Cost,
}

/// Which answers are also read aloud.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpeakWhen {
    /// Those to a voice note.
    #[default]
    Voice,
    Always,
}

/// When the servers' tools are left out of requests, for the model to search for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolSearch {
    /// Where they are too many, and those with `defer: true`.
    #[default]
    Auto,
    On,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScheduleSettings {
    /// The least rank that may make jobs.
    pub who: Rank,
    pub per_person: usize,
    /// For the jobs that ask the model.
    pub min_interval: Duration,
}

impl ScheduleSettings {
    pub fn for_rank(who: Rank) -> Self {
        Self { who, per_person: 20, min_interval: Duration::from_mins(5) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobSettings {
    pub spec: JobSpec,
    /// Globs on the names of the tools that its runs may call. None for all that a trusted person may.
    pub tools: Option<Vec<String>>,
    /// One of `agents`, or [`super::DEFAULT_AGENT`]. None leaves the choice to their `where`.
    pub agent: Option<String>,
    /// It is paused when it is first stored, until the operator resumes it.
    pub start_paused: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HookSettings {
    pub to: Place,
    /// Without one, the body is posted and no model is asked.
    pub prompt: Option<String>,
    /// Globs on the names of the tools that its turns may call.
    pub tools: Vec<String>,
    /// As for a job.
    pub agent: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ModelSettings {
    /// Unique among the configured models.
    pub name: String,
    pub context_tokens: usize,
    pub price: Option<Price>,
    pub idle_timeout: Option<Duration>,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self { name: String::new(), context_tokens: 128_000, price: None, idle_timeout: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SessionSettings {
    pub scope: Scope,
    /// How old a message or an ending may be, and still be taken up.
    pub catch_up: Duration,
    /// How long a conversation may be idle before it is forgotten. None for ever.
    pub idle_reset_group: Option<Duration>,
    pub idle_reset_dm: Option<Duration>,
    /// How long entries are kept. None for ever.
    pub retention: Option<Duration>,
}

/// Who shares a conversation in a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    UserInChat,
    Chat,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self {
            scope: Scope::UserInChat,
            catch_up: Duration::from_hours(1),
            idle_reset_group: Some(Duration::from_hours(24)),
            idle_reset_dm: None,
            retention: None,
        }
    }
}

/// Every count is at least one, and no duration is zero or longer than ten years.
#[derive(Clone, Debug)]
pub struct TurnSettings {
    pub timeout: Duration,
    pub max_rounds: usize,
    pub max_tool_calls: usize,
    pub max_attempts: usize,
    pub max_concurrent: usize,
    pub max_result_chars: usize,
    pub on_new_message: OnNewMessage,
    pub approval_timeout: Duration,
    /// Whether turns get a preview.
    pub stream: bool,
}

impl TurnSettings {
    /// The last fifth of the timeout, which is kept for the conclusion.
    pub fn reserve(&self) -> Duration {
        self.timeout / 5
    }
}

impl Default for TurnSettings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_mins(5),
            max_rounds: 12,
            max_tool_calls: 40,
            max_attempts: 3,
            max_concurrent: 1024,
            max_result_chars: 30_000,
            on_new_message: OnNewMessage::Interrupt,
            approval_timeout: Duration::from_mins(5),
            stream: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnNewMessage {
    Interrupt,
    Queue,
    /// As `Interrupt`, once the calls that were sent have finished.
    Steer,
}

#[derive(Clone, Debug)]
pub struct ServerSettings {
    /// What the names of its tools have before `__`. None stands for the server's own name.
    pub prefix: Option<String>,
    pub connect_timeout: Duration,
    /// Whether `read_resource` may ask it.
    pub resources: bool,
    /// For all of the server's tools.
    pub rules: ToolRules,
    /// By the server's own name for the tool, or a glob on it. A name wins over a glob, a longer
    /// glob over a shorter one, and all win over `rules`.
    pub tools: BTreeMap<String, ToolRules>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            prefix: None,
            connect_timeout: Duration::from_secs(30),
            resources: false,
            rules: ToolRules::default(),
            tools: BTreeMap::new(),
        }
    }
}

/// What is written for a server or a tool.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolRules {
    pub timeout: Option<Duration>,
    pub read_only: Option<bool>,
    pub repeatable: Option<bool>,
    pub interruptible: Option<bool>,
    pub cost: Option<Cost>,
    pub approval: Option<Approval>,
    pub approvers: Option<Approvers>,
    pub admins_only: Option<bool>,
    pub background_after: Option<Duration>,
    pub defer: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approval {
    Never,
    /// All but the calls that only read.
    Writes,
    Always,
}

/// Who may decide on a call that needs approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approvers {
    /// The asker if they are trusted, or any admin.
    #[default]
    Asker,
    /// An admin other than the asker.
    Admins,
}

/// What one episode may use. None is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EpisodeLimits {
    pub max_steps: Option<u64>,
    pub max_duration: Option<Duration>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<Cost>,
}

/// What may be spent in a UTC day. None is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpendLimits {
    pub per_user_per_day: Option<Cost>,
    pub per_day: Option<Cost>,
    /// In any sixty minutes. Admins have no limit on turns.
    pub turns_per_user_per_hour: Option<usize>,
    pub turns_per_user_per_day: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct ClientSettings {
    /// Globs on `<server>__<tool>`.
    pub include: Vec<String>,
    /// In place of the top-level limits.
    pub episode: Option<EpisodeLimits>,
}
