//! The tools as a request lists them. Each list is repaired and written once, and not for each request.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use turngate_gateway::types::Tool;

/// People of each rank, jobs and agents may all have lists of their own.
const MAX_LISTS: usize = 16;

/// A JSON array, or none where no tool is offered.
pub(crate) type Written = Option<Arc<RawValue>>;

/// The lists that were last asked for, the latest last.
#[derive(Default)]
pub(crate) struct Definitions(Mutex<Vec<(Vec<Arc<Tool>>, Written)>>);

impl Definitions {
    pub(crate) fn of(&self, tools: &[Arc<Tool>], define: impl FnOnce() -> Vec<Value>) -> Written {
        if tools.is_empty() {
            return None;
        }
        let is_same = |known: &[Arc<Tool>]| {
            known.len() == tools.len() && known.iter().zip(tools).all(|(a, b)| Arc::ptr_eq(a, b))
        };
        let mut lists = self.0.lock();
        let list = match lists.iter().rposition(|(known, _)| is_same(known)) {
            Some(at) => lists.remove(at),
            None => (tools.to_vec(), written(&define())),
        };
        if lists.len() == MAX_LISTS {
            lists.remove(0);
        }
        lists.push_mut(list).1.clone()
    }
}

fn written(definitions: &[Value]) -> Written {
    if definitions.is_empty() { None } else { to_raw_value(definitions).ok().map(Arc::from) }
}
