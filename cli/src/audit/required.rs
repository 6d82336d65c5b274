//! The model takes a missing field as empty, and `audit` would then pass what it never judged.

use anyhow::bail;
use mountguard_model::Kind;
use serde_json::Value;

pub(super) fn check(kind: Kind, object: &Value) -> anyhow::Result<()> {
    let required: &[_] = match kind {
        Kind::Node | Kind::Namespace => &["metadata"],
        _ if kind.is_workload() => &["metadata", "spec"],
        _ => &[],
    };
    if let Some(field) = missing(required, object).or_else(|| missing_in_selectors(object)) {
        bail!("{} {}: missing field `{field}`", kind.name(), object["metadata"]["name"]);
    }
    Ok(())
}

fn missing(fields: &[&'static str], object: &Value) -> Option<&'static str> {
    fields.iter().copied().find(|field| object[field].is_null())
}

fn missing_in_selectors(value: &Value) -> Option<&'static str> {
    match value {
        Value::Array(items) => items.iter().find_map(missing_in_selectors),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| match (&**key, value) {
            ("matchExpressions" | "matchFields", Value::Array(requirements)) => requirements
                .iter()
                .filter(|requirement| !requirement.is_null())
                .find_map(|requirement| missing(&["key", "operator"], requirement)),
            _ => missing_in_selectors(value),
        }),
        _ => None,
    }
}
