//! What a pin covers, and its hash. Hashes are stored, so they must not change between releases.

use std::borrow::Cow;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use turngate_gateway::types::Tool;
use turngate_gateway::util::raw_json::pick;
use turngate_gateway::util::text::first_bytes;

use crate::catalogue::ServerTools;

pub(crate) type Hash = [u8; 32];

/// The members of a definition that a [`Tool`] lacks. `icons` and `_meta` are never used.
const OTHER_MEMBERS: [&str; 3] = ["annotations", "outputSchema", "title"];
/// Of a longer one of those, only a hash is kept in memory.
const MAX_MEMBER_BYTES: usize = 1 << 10;
/// A longer one is hashed as it was written, since a tree of it could be large.
const MAX_PARSED_BYTES: usize = 64 << 10;
/// A longer name is cut and marked with its hash, which makes the key longer than this.
const MAX_NAME_BYTES: usize = 128;

/// What pinning needs to know of a tool, besides the [`Tool`].
#[derive(PartialEq)]
pub(crate) struct Fingerprint {
    hash: Hash,
    /// [`OTHER_MEMBERS`], as a JSON object.
    others: Box<str>,
}

impl Fingerprint {
    /// `entry` is the JSON that `tool` was read from. Spacing and the order of keys play no part.
    pub(crate) fn of(tool: &Tool, entry: &str) -> Self {
        let written = OTHER_MEMBERS.into_iter().zip(pick(entry, OTHER_MEMBERS));
        let others: Map<_, _> =
            written.filter_map(|(key, json)| Some((key.to_owned(), kept(json?)))).collect();
        let mut hasher = Sha256::new();
        hash_text(&mut hasher, b's', &tool.remote_name);
        hash_text(&mut hasher, b's', &tool.description);
        hash_object(&mut hasher, &tool.schema);
        hash_object(&mut hasher, &others);
        Self { hash: hasher.finalize().into(), others: Value::Object(others).to_string().into() }
    }
}

/// One thing that is pinned. Instructions are, since they reach the model as descriptions do.
#[derive(Clone, Copy)]
pub(crate) enum Definition<'a> {
    Tool(&'a Tool, &'a Fingerprint),
    Instructions(&'a str),
}

impl<'a> Definition<'a> {
    pub(crate) fn all(listed: &'a ServerTools) -> impl Iterator<Item = Self> {
        let tools = std::iter::zip(&listed.list.tools, &listed.list.fingerprints);
        let instructions = listed.instructions.as_deref().map(Self::Instructions);
        instructions.into_iter().chain(tools.map(|(tool, print)| Self::Tool(tool, print)))
    }

    pub(crate) fn tool(self) -> Option<&'a Tool> {
        if let Self::Tool(tool, _) = self { Some(tool) } else { None }
    }

    pub(crate) fn key(self) -> Cow<'a, str> {
        self.tool().map_or(super::INSTRUCTIONS.into(), key_of)
    }

    pub(crate) fn hash(self) -> Hash {
        match self {
            Self::Tool(_, fingerprint) => fingerprint.hash,
            Self::Instructions(text) => Sha256::digest(text).into(),
        }
    }

    pub(crate) fn to_value(self) -> Value {
        match self {
            Self::Tool(tool, fingerprint) => {
                let mut all: Map<_, _> =
                    serde_json::from_str(&fingerprint.others).unwrap_or_default();
                all.insert("description".into(), tool.description.clone().into());
                all.insert("inputSchema".into(), Map::clone(&tool.schema).into());
                all.into()
            }
            Self::Instructions(text) => json!({ "instructions": text }),
        }
    }
}

pub(crate) fn key_of(tool: &Tool) -> Cow<'_, str> {
    let name = &tool.remote_name;
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    format!("{}…{}", first_bytes(name, MAX_NAME_BYTES), hex::encode(Sha256::digest(name))).into()
}

/// A member's value, or its hash if it is long.
fn kept(json: &str) -> Value {
    let parsed = (json.len() <= MAX_PARSED_BYTES).then(|| serde_json::from_str::<Value>(json));
    let mut hasher = Sha256::new();
    match parsed {
        Some(Ok(value)) if value.to_string().len() <= MAX_MEMBER_BYTES => return value,
        Some(Ok(value)) => hash_value(&mut hasher, &value),
        _ => hasher.update(json),
    }
    format!("(too long to keep; its hash is {})", hex::encode(hasher.finalize())).into()
}

fn hash_value(hasher: &mut Sha256, value: &Value) {
    match value {
        Value::Object(members) => hash_object(hasher, members),
        Value::Array(items) => {
            hasher.update(b"[");
            for item in items {
                hash_value(hasher, item);
            }
            hasher.update(b"]");
        }
        Value::String(text) => hash_text(hasher, b's', text),
        plain => hash_text(hasher, b'p', &plain.to_string()),
    }
}

fn hash_object(hasher: &mut Sha256, members: &Map<String, Value>) {
    let mut sorted: Vec<_> = members.iter().collect();
    sorted.sort_unstable_by_key(|(key, _)| *key);
    hasher.update(b"{");
    for (key, value) in sorted {
        hash_text(hasher, b's', key);
        hash_value(hasher, value);
    }
    hasher.update(b"}");
}

/// The length keeps one text from passing for two.
fn hash_text(hasher: &mut Sha256, kind: u8, text: &str) {
    hasher.update([kind]);
    hasher.update((text.len() as u64).to_le_bytes());
    hasher.update(text);
}
