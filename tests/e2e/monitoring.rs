//! `/healthz` and `/metrics`.
