//! libFuzzer around the target that `FUZZ_TARGET` names. `tests/fuzz/run` builds and starts it.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<turngate_fuzz::Target> = LazyLock::new(turngate_fuzz::chosen);

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
