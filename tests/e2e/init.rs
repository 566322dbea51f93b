//! `turngate init`.
