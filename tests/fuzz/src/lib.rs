//! Fuzz targets: each takes any bytes, and panics where a promise is broken.

mod deltas;
mod expansion;
mod markdown;
mod stream;
mod updates;

// Private modules are borrowed as source, so that fuzzing needs no wider `pub` and builds no SDK.
#[path = "../../../crates/turngate/src/config/forms.rs"]
#[expect(dead_code, reason = "borrowed")]
mod forms;
#[path = "../../../crates/markdown/tests/render/reader.rs"]
#[expect(dead_code, reason = "borrowed")]
mod reader;
#[path = "../../../crates/telegram/src"]
#[allow(dead_code, unreachable_pub, reason = "borrowed")]
mod telegram {
    pub(crate) mod addressing;
    pub(crate) mod content;
    pub(crate) mod incoming;
    pub(crate) mod multipart;
    pub(crate) mod pings;
    #[cfg(test)]
    pub(crate) mod topics;
    pub(crate) mod wire;
}

// What Telegram's modules expect at the root of their crate.
#[cfg(test)]
use telegram::topics;
use telegram::{addressing, content, multipart, wire};
const NAME: &str = "telegram";

pub type Target = fn(&[u8]);

/// Each has a folder of seeds and a dictionary under `seeds/`.
pub const TARGETS: [(&str, Target); 6] = [
    ("stream", stream::check),
    ("deltas", deltas::check),
    ("markdown", markdown::check),
    ("long-markdown", markdown::check_long),
    ("expansion", expansion::check),
    ("updates", updates::check),
];

pub fn chosen() -> Target {
    let chosen = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.into_iter().find(|(name, _)| *name == chosen);
    found.unwrap_or_else(|| panic!("the targets are {:?}", TARGETS.map(|(name, _)| name))).1
}
