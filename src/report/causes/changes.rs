//! Naming the fields in which two bodies differ. No value leaves this file.

use std::{collections::BTreeSet, hash::BuildHasher};

use foldhash::quality::FixedState;
use json_patch::jsonptr::Pointer;
use serde_json::{Map, Value};

use super::{protobuf, text::clipped};
use crate::api::{
    media::{Encoding, Media},
    yaml,
};

/// For the tree of a YAML body, whose aliases can make it any size.
const YAML_ROOM: usize = 2 << 20;
/// The report names a few, and counts no further than this.
const MOST_FIELDS: usize = 4096;

/// A client that writes back what it has read sends these, and they follow from any other change.
const BOOKKEEPING: [&str; 3] = [
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.managedFields",
];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub path: String,
    /// It holds the same elements, in another order.
    pub is_reordered: bool,
}

impl Field {
    pub fn is_bookkeeping(&self) -> bool {
        BOOKKEEPING.iter().any(|start| self.path.starts_with(start))
    }

    pub fn is_of_status(&self) -> bool {
        self.path.split(['.', '[']).next() == Some("status")
    }
}

/// `None` when a body cannot be read.
pub fn changed_fields(media: Media, earlier: &[u8], later: &[u8]) -> Option<Vec<Field>> {
    let (earlier, later) = (tree(media, earlier)?, tree(media, later)?);
    let mut comparison = Comparison {
        has_indices: media != Media::Document(Encoding::Protobuf),
        fields: Vec::new(),
    };
    comparison.add([Some(&earlier), Some(&later)], "");
    let mut fields = comparison.fields;
    fields.retain(|field| !field.path.is_empty());
    fields.sort();
    fields.dedup();
    if !fields.iter().all(Field::is_bookkeeping) {
        fields.retain(|field| !field.is_bookkeeping());
    }
    Some(fields)
}

fn tree(media: Media, body: &[u8]) -> Option<Value> {
    let json = || serde_json::from_slice::<Value>(body).ok();
    match media {
        Media::Document(Encoding::Protobuf) => protobuf::outline(body).ok(),
        Media::Document(Encoding::Json) | Media::Merge => json(),
        Media::Document(Encoding::Yaml) | Media::Apply => {
            json().or_else(|| yaml::read(body, YAML_ROOM).ok())
        }
        Media::JsonPatch => patched(json()?.as_array()?),
    }
}

/// The values of a JSON patch, each at the place that it names.
fn patched(operations: &[Value]) -> Option<Value> {
    const DEEPEST: usize = 32;
    let (mut tree, mut places) = (Value::Null, 0..MOST_FIELDS);
    for operation in operations {
        let path = Pointer::parse(operation["path"].as_str()?).ok()?;
        let mut place = &mut tree;
        for token in path.tokens().take(DEEPEST) {
            places.next()?;
            if !place.is_object() {
                *place = Map::new().into();
            }
            place = &mut place[&*token.decoded()];
        }
        *place = operation["value"].clone();
    }
    Some(tree)
}

struct Comparison {
    /// In protobuf, a field that is there once looks like a list of one.
    has_indices: bool,
    fields: Vec<Field>,
}

impl Comparison {
    /// Adds the paths under `path` at which the two values differ.
    fn add(&mut self, values: [Option<&Value>; 2], path: &str) {
        let is_object = |value: &Option<&Value>| value.is_some_and(Value::is_object);
        let is_void = |value: &Option<&Value>| value.is_none_or(Value::is_null);
        let known = self.fields.len();
        match values {
            [earlier, later] if earlier == later || known >= MOST_FIELDS => return,
            // A patch holds only the parts that it changes, so an absent one is opened too.
            _ if values.iter().all(|it| is_object(it) || is_void(it)) => {
                let objects = values.map(|value| value.and_then(Value::as_object));
                let keys: BTreeSet<_> = objects.iter().flatten().flat_map(|it| it.keys()).collect();
                for key in keys {
                    self.add(objects.map(|it| it?.get(key)), &member(path, key));
                }
            }
            [Some(earlier), Some(later)] if orderless(earlier) == orderless(later) => {
                self.note(path, true)
            }
            [Some(Value::Array(earlier)), Some(Value::Array(later))] if self.has_indices => {
                // However many elements are gone from the end, that is one change.
                for index in 0..later.len().max(earlier.len().min(later.len() + 1)) {
                    let path = clipped(&format!("{path}[{index}]"));
                    match [earlier.get(index), later.get(index)] {
                        both @ [Some(_), Some(_)] => self.add(both, &path),
                        _ => self.note(&path, false),
                    }
                }
            }
            _ => {}
        }
        if self.fields.len() == known {
            self.note(path, false);
        }
    }

    fn note(&mut self, path: &str, is_reordered: bool) {
        let path = path.into();
        self.fields.push(Field { path, is_reordered });
    }
}

/// A hash that no order within the value changes.
fn orderless(value: &Value) -> u64 {
    let hasher = FixedState::default();
    let sum = |hashes: &mut dyn Iterator<Item = u64>| hashes.fold(0, u64::wrapping_add);
    match value {
        Value::Array(items) => hasher.hash_one(('[', sum(&mut items.iter().map(orderless)))),
        Value::Object(members) => {
            let hash = |(key, value)| hasher.hash_one((key, orderless(value)));
            hasher.hash_one(('{', sum(&mut members.iter().map(hash))))
        }
        scalar => hasher.hash_one(scalar),
    }
}

/// As in `spec.ports[0].name` and `metadata.labels["example.com/a"]`.
fn member(path: &str, key: &str) -> Box<str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-#".contains(c);
    clipped(&match path {
        _ if key.is_empty() || !key.chars().all(is_plain) => format!("{path}[{key:?}]"),
        "" => key.into(),
        _ => format!("{path}.{key}"),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::protobuf::{Envelope, put};

    /// `@` stands for what differs between the two bodies.
    fn changed(media: Media, template: &str) -> Vec<String> {
        let [earlier, later] = ["1", "2"].map(|value| template.replace('@', value));
        paths(changed_fields(media, earlier.as_bytes(), later.as_bytes()))
    }

    fn paths(fields: Option<Vec<Field>>) -> Vec<String> {
        let spell = |Field { path, is_reordered }| match is_reordered {
            true => format!("order of {path}"),
            false => path,
        };
        fields.unwrap().into_iter().map(spell).collect()
    }

    #[test]
    fn another_order_is_one_change_and_an_absent_part_is_opened() {
        for (earlier, later, expected) in [
            (
                r#"{"rules":[{"a":[1,2]},{"b":3}]}"#,
                r#"{"rules":[{"b":3},{"a":[2,1]}]}"#,
                &["order of rules"][..],
            ),
            (r#"{"l":[1,1,2]}"#, r#"{"l":[1,2,2]}"#, &["l[1]"]),
            (
                "{}",
                r#"{"status":{"a":1,"b":{"c":2}}}"#,
                &["status.a", "status.b.c"],
            ),
            (r#"{"status":null}"#, r#"{"status":{}}"#, &["status"]),
        ] {
            let fields = changed_fields(Media::Merge, earlier.as_bytes(), later.as_bytes());
            assert_eq!(paths(fields), expected);
        }
    }

    #[test]
    fn fields_are_spelled_as_people_write_them() {
        let body =
            r#"{"metadata":{"labels":{"a.b/c\n":"@"}},"data":{"0":@},"s":{"l":[1,{"t":@}]}}"#;
        let expected = ["data.0", r#"metadata.labels["a.b/c\n"]"#, "s.l[1].t"];
        assert_eq!(changed(Media::Merge, body), expected);
    }

    #[test]
    fn yaml_and_json_patches_name_the_objects_field() {
        assert_eq!(
            changed(Media::Apply, "status:\n  a: 1\n  at: @\n"),
            ["status.at"]
        );
        let patch = r#"[{"op":"remove","path":"/a"},{"op":"add","path":"/status/at","value":@}]"#;
        assert_eq!(changed(Media::JsonPatch, patch), ["status.at"]);
    }

    #[test]
    fn a_version_is_named_only_when_nothing_else_changes() {
        let media = Media::Document(Encoding::Json);
        let alone = r#"{"metadata":{"resourceVersion":"@"}}"#;
        assert_eq!(changed(media, alone), ["metadata.resourceVersion"]);
        assert_eq!(
            changed(media, r#"{"metadata":{"resourceVersion":"@"},"a":@}"#),
            ["a"]
        );
    }

    #[test]
    fn protobuf_is_named_as_far_as_it_can_be_without_a_schema() {
        let message = |fields: &[(u64, &[u8])]| {
            let mut out = Vec::new();
            fields
                .iter()
                .for_each(|(number, value)| put(&mut out, *number, value));
            out
        };
        for (api_version, kind, number, expected) in [
            ("apps/v1", "Deployment", 3, "status.#2"),
            ("v1", "Secret", 2, "data.at"),
            ("rbac.authorization.k8s.io/v1", "RoleBinding", 2, "#2"),
        ] {
            let [earlier, later] = [b"1", b"2"].map(|value| {
                let pair = message(&[(1, b"at"), (2, value)]);
                let metadata = message(&[(1, b"name"), (6, value), (12, &pair)]);
                let message = &message(&[(1, &metadata), (number, &pair)]);
                Envelope {
                    api_version,
                    kind,
                    message,
                }
                .seal()
            });
            let mut expected = [expected, "metadata.annotations.at"];
            expected.sort();
            let fields = changed_fields(Media::Document(Encoding::Protobuf), &earlier, &later);
            assert_eq!(paths(fields), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::seeded(256))]

        #[test]
        fn no_body_causes_a_panic(
            noise in prop::collection::vec(0..24u8, 0..40),
            text in r#"(\[|\]|\{|\}|"path":|"/a/0"|"value":|,|1|a: |\n|&x |\*x){0,16}"#,
        ) {
            let sealed = Envelope { api_version: "v1", kind: "Pod", message: &noise }.seal();
            changed_fields(Media::Document(Encoding::Protobuf), &sealed, &sealed);
            for media in [Media::Apply, Media::Merge, Media::JsonPatch] {
                changed_fields(media, text.as_bytes(), b"[]");
            }
        }
    }
}
