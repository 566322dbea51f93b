//! Whether something that the gateway depends on can be used.

/// The state of the journal, or of the connection to a platform or an MCP server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Connecting,
    Up,
    /// Holds the cause and, where there is one, the fix.
    Down(String),
}
