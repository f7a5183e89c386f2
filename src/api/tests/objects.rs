use serde_json::{Value, json};

use crate::api::{
    media::Encoding,
    object::{Digests, ExpectedForm, Object, Shape},
    protobuf::{field, put},
};

fn message(fields: &[(u64, &[u8])]) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, value) in fields {
        put(&mut out, *number, value);
    }
    out
}

fn digests(bytes: &[u8], encoding: Encoding) -> Digests {
    Object::item(bytes, encoding, Shape::Full, &ExpectedForm::new("v1", ""))
        .unwrap()
        .digests()
        .unwrap()
}

/// Whether the main part and the status differ after the edit.
fn differences(pointer: &str, new: Value) -> (bool, bool) {
    let old = json!({
        "kind": "Thing",
        "metadata": {"name": "a", "uid": "1", "resourceVersion": "1", "managedFields": [
            {"manager": "one", "time": "1", "fieldsV1": {}},
            {"manager": "two", "time": "2", "fieldsV1": {}},
            {"manager": "three", "time": "3", "fieldsV1": {}, "subresource": "status"},
        ]},
        "spec": {"time": 1, "resourceVersion": "1", "status": 1},
        "status": 1,
    });
    let mut edited = old.clone();
    match new {
        Value::Null => edited
            .pointer_mut(pointer)
            .unwrap()
            .as_array_mut()
            .unwrap()
            .reverse(),
        new => *edited.pointer_mut(pointer).unwrap() = new,
    }
    let [old, edited] =
        [old, edited].map(|object| digests(object.to_string().as_bytes(), Encoding::Json));
    (old.main != edited.main, old.status != edited.status)
}

#[test]
fn state_leaves_out_the_version_and_the_managers_times() {
    assert_eq!(
        differences("/metadata/resourceVersion", json!("2")),
        (false, false)
    );
    assert_eq!(
        differences("/metadata/managedFields/0/time", json!("9")),
        (false, false)
    );
    assert_eq!(
        differences("/metadata/managedFields", Value::Null),
        (false, false)
    );
}

#[test]
fn state_holds_all_else_with_the_status_apart() {
    for pointer in [
        "/metadata/uid",
        "/metadata/managedFields/1/fieldsV1",
        "/spec/time",
        "/spec/resourceVersion",
        "/spec/status",
    ] {
        assert_eq!(
            differences(pointer, json!("other")),
            (true, false),
            "{pointer}"
        );
    }
    for pointer in ["/status", "/metadata/managedFields/2/fieldsV1"] {
        assert_eq!(
            differences(pointer, json!("other")),
            (false, true),
            "{pointer}"
        );
    }
}

#[test]
fn a_third_protobuf_field_is_status_only_beside_metadata_and_spec() {
    let object = |version: &[u8], rest: &[(u64, &[u8])]| {
        let manager = message(&[(field::MANAGER_NAME, b"m"), (field::MANAGER_TIME, version)]);
        let metadata = message(&[
            (field::NAME, b"a"),
            (field::RESOURCE_VERSION, version),
            (field::MANAGED_FIELDS, &manager),
        ]);
        digests(
            &[message(&[(field::METADATA, &metadata)]), message(rest)].concat(),
            Encoding::Protobuf,
        )
    };
    let old = object(b"1", &[(2, b"s"), (3, b"x")]);
    let new = object(b"2", &[(2, b"s"), (3, b"y")]);
    assert!(old.main == new.main && old.status != new.status);
    assert_ne!(
        object(b"1", &[(3, b"x")]).main,
        object(b"1", &[(3, b"y")]).main
    );
}

#[test]
fn a_field_in_the_metadata_differs_from_the_same_field_beside_it() {
    let json = |text: &str| digests(text.as_bytes(), Encoding::Json).main;
    assert_ne!(
        json(r#"{"metadata":{"name":"a","x":1}}"#),
        json(r#"{"metadata":{"name":"a"},"x":1}"#)
    );
    let name = message(&[(field::NAME, b"a")]);
    let extra = message(&[(4, b"x")]);
    let inside = message(&[(field::METADATA, &[name.clone(), extra.clone()].concat())]);
    let beside = [message(&[(field::METADATA, &name)]), extra].concat();
    assert_ne!(
        digests(&inside, Encoding::Protobuf).main,
        digests(&beside, Encoding::Protobuf).main
    );
}

#[test]
fn an_item_of_unknown_type_does_not_stand_for_the_state() {
    let item = br#"{"metadata":{"name":"a\u003cb"}}"#;
    for kind in ["", "PartialObjectMetadataList"] {
        let object = Object::item(
            item,
            Encoding::Json,
            Shape::of_items(kind),
            &ExpectedForm::new("v1", ""),
        )
        .unwrap();
        assert_eq!((&*object.name, object.form.shape), ("a<b", Shape::Other));
    }
}
