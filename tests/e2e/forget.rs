//! `turngate forget`.
