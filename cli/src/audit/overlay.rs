//! Applies a Kustomize patch, as far as `audit` reads the result.

use std::collections::HashMap;

use serde_json::Value;

/// A strategic merge. Lists of named things, such as volumes, are merged by name.
pub(super) fn apply(base: &mut Value, patch: &Value) {
    match (base, patch) {
        (Value::Object(base), Value::Object(fields)) if patch["$patch"] != "replace" => {
            for (key, field) in fields {
                apply(base.entry(key).or_insert(Value::Null), field);
            }
        }
        (Value::Array(base), Value::Array(items))
            if !items.is_empty() && items.iter().all(|item| item["name"].is_string()) =>
        {
            let positions: HashMap<_, _> =
                base.iter().enumerate().map(|(at, item)| (item["name"].to_string(), at)).collect();
            for item in items {
                match positions.get(&item["name"].to_string()) {
                    Some(at) => apply(&mut base[*at], item),
                    None => base.push(item.clone()),
                }
            }
            base.retain(|item| item["$patch"] != "delete");
        }
        (base, _) => base.clone_from(patch),
    }
}
