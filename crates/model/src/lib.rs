//! Streaming clients for language model APIs.
