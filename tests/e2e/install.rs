//! `turngate service`, completions and the man page.
