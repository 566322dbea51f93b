//! `turngate reload` and SIGHUP.
