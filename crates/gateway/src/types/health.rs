//! Whether something that the gateway depends on can be used.

/// The state of the connection to a platform or an MCP server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Connecting,
    Up,
    /// With the cause and, where there is one, the cure.
    Down(String),
}
