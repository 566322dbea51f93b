//! The guard: a model that has read untrusted text needs approval to write, or to send data out.

use super::{Caller, Door, Origin};
use crate::types::{Taint, ToolPolicy};

/// A request names no more sources than this.
const MAX_NAMED: usize = 3;

/// The sources for which the call needs approval, and the mark for whatever it stores.
///
/// People and the operator write the arguments of direct calls and watches, so no text steers those.
pub(super) fn judge(
    door: &Door,
    caller: &Caller<'_>,
    policy: &ToolPolicy,
) -> (Vec<Taint>, Option<Taint>) {
    if caller.origin != Origin::Model || !policy.is_guarded() {
        return (Vec::new(), None);
    }
    let guard = caller.agent.settings.guard.as_ref();
    door.log.read(|state| {
        let taints = &state.history.taints;
        let untrusted = guard.into_iter().flat_map(|guard| taints.untrusted(guard));
        (untrusted.take(MAX_NAMED).cloned().collect(), taints.mark(guard))
    })
}
