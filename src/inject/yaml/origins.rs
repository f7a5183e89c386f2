//! Pairing the items of a list with those that it had before.

use serde_json::Value;

/// For each wanted item, the old item that it continues. The order is kept.
pub fn origins(old: &[Value], wanted: &[Value]) -> Vec<Option<usize>> {
    if old.len() == wanted.len() {
        return (0..old.len()).map(Some).collect();
    }
    let is_same = |a: &Value, b: &Value| {
        let identity = ["mountPath", "name"]
            .into_iter()
            .find(|key| !a[key].is_null());
        identity.map_or(a == b, |key| a[key] == b[key])
    };
    let mut next = 0;
    let origin = |item| {
        let found = next + old[next..].iter().position(|it| is_same(it, item))?;
        next = found + 1;
        Some(found)
    };
    wanted.iter().map(origin).collect()
}
