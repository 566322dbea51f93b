//! What the platforms' probes share. A probe asks one question about a bot, for `init` and `doctor`.

/// Why a probe got no answer, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {fix}")]
pub struct ProbeError {
    pub cause: String,
    /// What the operator can do about it.
    pub fix: &'static str,
}
