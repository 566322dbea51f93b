//! `turngate doctor`.
