//! `turngate turns` and `explain`.
