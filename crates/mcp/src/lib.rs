//! MCP client: discovery, supervision and calls.
