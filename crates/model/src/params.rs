//! The fields of a request's body that the operator's settings fix.

use serde_json::{Map, Value};

/// The operator's `params` over a format's `defaults`, less the fields that each request writes.
pub(crate) fn fixed_fields<const N: usize>(
    defaults: [(&str, Value); N],
    mut params: Map<String, Value>,
    reserved: &[&str],
) -> Map<String, Value> {
    for key in reserved {
        if params.remove(*key).is_some() {
            tracing::warn!("model.params.{key} is ignored: turngate writes that field itself");
        }
    }
    let mut fields = Map::from_iter(defaults.map(|(key, value)| (key.to_owned(), value)));
    fields.extend(params);
    fields.retain(|_, value| !value.is_null());
    fields
}
