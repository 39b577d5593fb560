//! JSON Merge Patch (RFC 7386), in which a null member stands for one that is removed.

use serde_json::{Map, Value};

/// Removes the null members of nested objects, which a patch cannot express.
pub fn drop_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}

/// The patch that turns `base` into `wanted`, which has no null members.
pub fn diff(base: &Value, wanted: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (base, wanted) else { return wanted.clone() };
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    let changed = new.iter().filter(|(name, value)| old.get(*name) != Some(value));
    let changed = changed.map(|(name, value)| (name.clone(), diff(&base[name], value)));
    Value::Object(removed.map(|name| (name.clone(), Value::Null)).chain(changed).collect())
}

pub fn apply(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut members = if let Value::Object(members) = base { members } else { Map::new() };
    for (name, change) in patch {
        let old = members.swap_remove(&name).unwrap_or_default();
        if !change.is_null() {
            members.insert(name, apply(old, change));
        }
    }
    Value::Object(members)
}
