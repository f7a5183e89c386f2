//! Tests that span several files of this folder. Many run the readers on seeded random input.

mod json;
mod objects;
mod streams;
mod websockets;

use proptest::prelude::*;
use serde_json::Value;

/// Strings are dense with the marks that a scanner could take for structure.
fn any_json() -> impl Strategy<Value = Value> {
    let text = r#"[a\\"{}\[\],: é\n]{0,40}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec(("[a-e]{1,3}", inner), 0..5)
                .prop_map(|members| members.into_iter().collect()),
        ]
    })
}
