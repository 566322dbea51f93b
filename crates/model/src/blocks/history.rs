//! Making any history acceptable, whoever wrote it.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use turngate_gateway::types::{ProviderData, Reply, ToolCall};

use crate::calls::valid_name;

/// Leaves room for a suffix within the 64 characters that OpenAI takes.
const MAX_ID_CHARS: usize = 56;

/// A reply's blocks, kept in its provider data.
#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    /// A hash of the request before them, where the provider binds them to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prefix: Option<u64>,
    /// A call's block only marks its place. What goes there is the reply's next call, because
    /// those are the calls that have results.
    pub(crate) blocks: Vec<Value>,
}

impl Kept {
    pub(crate) fn of(reply: &Reply, origin: &str) -> Option<Self> {
        let data = reply.provider.as_ref().filter(|data| data.origin == origin)?;
        let kept: Self = serde_json::from_str(&data.json).ok()?;
        if kept.blocks.iter().all(Value::is_object) { Some(kept) } else { None }
    }

    pub(crate) fn store(&self, origin: &str) -> Option<ProviderData> {
        Some(ProviderData { origin: origin.into(), json: serde_json::to_string(self).ok()? })
    }
}

/// Gives each call of a request an id that is valid and unique, and depends on nothing after it.
#[derive(Default)]
pub(crate) struct CallIds<'a> {
    taken: HashSet<String>,
    latest: HashMap<&'a str, String>,
}

impl<'a> CallIds<'a> {
    pub(crate) fn for_call(&mut self, call: &'a ToolCall) -> String {
        let stem: String = valid_name(&call.id).chars().take(MAX_ID_CHARS).collect();
        let mut id = stem.clone();
        let mut suffix = self.taken.len();
        while !self.taken.insert(id.clone()) {
            id = format!("{stem}_{suffix}");
            suffix += 1;
        }
        self.latest.insert(&call.id, id.clone());
        id
    }

    pub(crate) fn for_result<'b>(&'b self, call_id: &'b str) -> &'b str {
        self.latest.get(call_id).map_or(call_id, String::as_str)
    }
}
