//! Pairs the wanted items of a list with the items that the list has in the text.

use std::rc::Rc;

use serde_json::Value;

use super::tree::Node;

/// For each wanted item, the index of the old item that it continues. `None` for a new item.
///
/// The indexes ascend, so no old item has to move.
pub fn old_indexes(old: &[Rc<Node>], wanted: &[Value]) -> Vec<Option<usize>> {
    if old.len() == wanted.len() {
        return (0..old.len()).map(Some).collect();
    }
    let old: Vec<_> = old.iter().map(|node| node.value()).collect();
    let mut indexes = Vec::new();
    let mut first_unpaired = 0;
    for item in wanted {
        let found = (first_unpaired..old.len()).find(|&index| is_same_item(&old[index], item));
        if let Some(index) = found {
            first_unpaired = index + 1;
        }
        indexes.push(found);
    }
    indexes
}

/// Compares two items by the key that identifies them in a pod's lists, or else whole.
fn is_same_item(old: &Value, wanted: &Value) -> bool {
    // `mountPath` comes first, because two mounts of one volume have the same name.
    for key in ["mountPath", "name"] {
        if !old[key].is_null() {
            return old[key] == wanted[key];
        }
    }
    old == wanted
}
