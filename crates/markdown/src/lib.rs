//! Markdown, rendered and split for each chat platform.
