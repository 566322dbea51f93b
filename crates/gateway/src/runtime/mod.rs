//! What running work is made of: a session's log, a turn's deadline and progress, and the owners of
//! tasks. Nothing here decides what is allowed or what is said.

mod current_settings;
mod deadline;
mod idle_states;
mod progress;
mod session_log;
mod slots;
mod tasks;

pub(crate) use current_settings::CurrentSettings;
pub(crate) use deadline::{CancelCause, Deadline, Interrupt};
pub use idle_states::IDLE_STATE_BYTES;
pub(crate) use idle_states::{IdleStates, StateOrigin};
pub(crate) use progress::{Phase, Progress};
pub(crate) use session_log::SessionLog;
pub(crate) use slots::{Slot, Slots};
pub use tasks::SHUTDOWN_GRACE;
pub(crate) use tasks::{GatewayTasks, SessionTasks};
