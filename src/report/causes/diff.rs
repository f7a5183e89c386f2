//! Naming the fields in which two request bodies differ. No value leaves this file.

use std::{collections::BTreeSet, hash::BuildHasher};

use foldhash::quality::FixedState;
use json_patch::jsonptr::Pointer;
use serde_json::{Map, Value};

use super::names::truncated;
use crate::api::{
    fields::protobuf,
    media::{ContentType, Encoding},
    yaml,
};

/// The limit for the tree of a YAML body, whose aliases can make it any size.
const MAX_YAML_TREE_BYTES: usize = 2 << 20;
/// A comparison stops at about this many fields. The report names only a few.
const MAX_FIELDS: usize = 4096;
/// The paths in a JSON patch are cut to this many segments.
const MAX_PATCH_DEPTH: usize = 32;

/// The fields that the apiserver updates along with any other change. A client that writes back
/// what it has read sends them.
const SERVER_MAINTAINED: [&str; 3] = [
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.managedFields",
];

/// A field whose value differs between two bodies.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedField {
    /// Such as `spec.ports[0].name` or `metadata.labels["example.com/a"]`.
    pub path: String,
    /// Whether the field holds the same elements in another order.
    pub is_reordered: bool,
}

impl ChangedField {
    /// Whether the field is, or is inside, one of [`SERVER_MAINTAINED`].
    pub fn is_server_maintained(&self) -> bool {
        SERVER_MAINTAINED
            .iter()
            .any(|prefix| self.path.starts_with(prefix))
    }

    /// Whether the field is `status`, or is inside it.
    pub fn is_in_status(&self) -> bool {
        self.path.split(['.', '[']).next() == Some("status")
    }
}

/// The fields in which two bodies of type `media` differ, by path. `None` if either is unreadable.
pub fn changed_fields(
    media: ContentType,
    earlier: &[u8],
    later: &[u8],
) -> Option<Vec<ChangedField>> {
    let earlier = parse(media, earlier)?;
    let later = parse(media, later)?;
    let mut diff = Diff {
        // In protobuf, a field that is there once looks like a list of one.
        looks_into_lists: media != ContentType::Document(Encoding::Protobuf),
        fields: Vec::new(),
    };
    diff.compare(Some(&earlier), Some(&later), "");

    let mut fields = diff.fields;
    // The empty path is the whole body, which names no field.
    fields.retain(|field| !field.path.is_empty());
    fields.sort();
    fields.dedup();
    // The server's own fields follow from any other change, so they are named only on their own.
    if !fields.iter().all(ChangedField::is_server_maintained) {
        fields.retain(|field| !field.is_server_maintained());
    }
    Some(fields)
}

/// Parses a body into a tree that has the shape of the object.
fn parse(media: ContentType, body: &[u8]) -> Option<Value> {
    let parse_json = || serde_json::from_slice::<Value>(body).ok();
    match media {
        ContentType::Document(Encoding::Protobuf) => protobuf::digest_tree(body).ok(),
        ContentType::Document(Encoding::Json) | ContentType::Merge => parse_json(),
        ContentType::Document(Encoding::Yaml) | ContentType::Apply => {
            parse_json().or_else(|| yaml::read(body, MAX_YAML_TREE_BYTES).ok())
        }
        ContentType::JsonPatch => json_patch_tree(parse_json()?.as_array()?),
    }
}

/// Puts the `value` of each operation at its `path`. `None` if the patch is malformed or too large.
fn json_patch_tree(operations: &[Value]) -> Option<Value> {
    let mut tree = Value::Null;
    let mut segments = 0;
    for operation in operations {
        let path = Pointer::parse(operation["path"].as_str()?).ok()?;
        let mut node = &mut tree;
        for segment in path.tokens().take(MAX_PATCH_DEPTH) {
            segments += 1;
            if segments > MAX_FIELDS {
                return None;
            }
            if !node.is_object() {
                *node = Value::Object(Map::new());
            }
            node = &mut node[&*segment.decoded()];
        }
        *node = operation["value"].clone();
    }
    Some(tree)
}

/// A walk over two trees, which collects the paths at which they differ.
struct Diff {
    /// Whether a change in a list is named by its index. If not, the list itself is named.
    looks_into_lists: bool,
    fields: Vec<ChangedField>,
}

impl Diff {
    /// Adds the differences at or under `path`. A value is `None` if its body lacks the field.
    fn compare(&mut self, earlier: Option<&Value>, later: Option<&Value>, path: &str) {
        let found_before = self.fields.len();
        if earlier == later || found_before >= MAX_FIELDS {
            return;
        }
        if is_object_or_absent(earlier) && is_object_or_absent(later) {
            // A patch holds only the parts that it changes. So an object that one body lacks is
            // named by the fields inside it.
            self.compare_members(earlier, later, path);
        } else if let (Some(earlier), Some(later)) = (earlier, later) {
            if unordered_hash(earlier) == unordered_hash(later) {
                self.add_reordered(path);
            } else if self.looks_into_lists
                && let (Value::Array(earlier), Value::Array(later)) = (earlier, later)
            {
                self.compare_elements(earlier, later, path);
            }
        }
        // The values differ, so if nothing inside them was named, the field itself is.
        if self.fields.len() == found_before {
            self.add_changed(path);
        }
    }

    fn compare_members(&mut self, earlier: Option<&Value>, later: Option<&Value>, path: &str) {
        let earlier = earlier.and_then(Value::as_object);
        let later = later.and_then(Value::as_object);
        let keys: BTreeSet<_> = earlier
            .into_iter()
            .chain(later)
            .flat_map(Map::keys)
            .collect();
        for key in keys {
            self.compare(
                earlier.and_then(|members| members.get(key)),
                later.and_then(|members| members.get(key)),
                &member_path(path, key),
            );
        }
    }

    fn compare_elements(&mut self, earlier: &[Value], later: &[Value], path: &str) {
        let element_path = |index: usize| truncated(&format!("{path}[{index}]"));
        for (index, element) in later.iter().enumerate() {
            match earlier.get(index) {
                Some(before) => self.compare(Some(before), Some(element), &element_path(index)),
                None => self.add_changed(&element_path(index)),
            }
        }
        // However many elements are gone from the end, that is one change.
        if earlier.len() > later.len() {
            self.add_changed(&element_path(later.len()));
        }
    }

    fn add_changed(&mut self, path: &str) {
        self.fields.push(ChangedField {
            path: path.into(),
            is_reordered: false,
        });
    }

    fn add_reordered(&mut self, path: &str) {
        self.fields.push(ChangedField {
            path: path.into(),
            is_reordered: true,
        });
    }
}

fn is_object_or_absent(value: Option<&Value>) -> bool {
    matches!(value, None | Some(Value::Null | Value::Object(_)))
}

/// A hash that stays the same when any list or object inside `value` is put in another order.
fn unordered_hash(value: &Value) -> u64 {
    let hasher = FixedState::default();
    match value {
        Value::Array(elements) => {
            let sum = elements
                .iter()
                .map(unordered_hash)
                .fold(0, u64::wrapping_add);
            hasher.hash_one(('[', sum))
        }
        Value::Object(members) => {
            let sum = members
                .iter()
                .map(|(key, value)| hasher.hash_one((key, unordered_hash(value))))
                .fold(0, u64::wrapping_add);
            hasher.hash_one(('{', sum))
        }
        scalar => hasher.hash_one(scalar),
    }
}

/// Appends `key` to the path `parent`: after a dot, or quoted in brackets if it has other characters.
fn member_path(parent: &str, key: &str) -> Box<str> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-#".contains(character);
    if key.is_empty() || !key.chars().all(is_plain) {
        truncated(&format!("{parent}[{key:?}]"))
    } else if parent.is_empty() {
        truncated(key)
    } else {
        truncated(&format!("{parent}.{key}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::protobuf::{Envelope, put};

    /// `@` stands for what differs between the two bodies.
    fn changed(media: ContentType, template: &str) -> Vec<String> {
        let [earlier, later] = ["1", "2"].map(|value| template.replace('@', value));
        paths(changed_fields(media, earlier.as_bytes(), later.as_bytes()))
    }

    fn paths(fields: Option<Vec<ChangedField>>) -> Vec<String> {
        let spell = |field: ChangedField| {
            if field.is_reordered {
                format!("order of {}", field.path)
            } else {
                field.path
            }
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
            (r#"{"l":[1,2,3]}"#, r#"{"l":[1]}"#, &["l[1]"]),
            (r#"{"l":[1]}"#, r#"{"l":[1,2,3]}"#, &["l[1]", "l[2]"]),
            (
                "{}",
                r#"{"status":{"a":1,"b":{"c":2}}}"#,
                &["status.a", "status.b.c"],
            ),
            (r#"{"status":null}"#, r#"{"status":{}}"#, &["status"]),
        ] {
            let fields = changed_fields(ContentType::Merge, earlier.as_bytes(), later.as_bytes());
            assert_eq!(paths(fields), expected);
        }
    }

    #[test]
    fn fields_are_spelled_as_people_write_them() {
        let body =
            r#"{"metadata":{"labels":{"a.b/c\n":"@"}},"data":{"0":@},"s":{"l":[1,{"t":@}]}}"#;
        let expected = ["data.0", r#"metadata.labels["a.b/c\n"]"#, "s.l[1].t"];
        assert_eq!(changed(ContentType::Merge, body), expected);
    }

    #[test]
    fn yaml_and_json_patches_name_the_objects_field() {
        assert_eq!(
            changed(ContentType::Apply, "status:\n  a: 1\n  at: @\n"),
            ["status.at"]
        );
        let patch = r#"[{"op":"remove","path":"/a"},{"op":"add","path":"/status/at","value":@}]"#;
        assert_eq!(changed(ContentType::JsonPatch, patch), ["status.at"]);
    }

    #[test]
    fn a_version_is_named_only_when_nothing_else_changes() {
        let media = ContentType::Document(Encoding::Json);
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
            for (number, value) in fields {
                put(&mut out, *number, value);
            }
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
            let fields =
                changed_fields(ContentType::Document(Encoding::Protobuf), &earlier, &later);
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
            changed_fields(ContentType::Document(Encoding::Protobuf), &sealed, &sealed);
            for media in [ContentType::Apply, ContentType::Merge, ContentType::JsonPatch] {
                changed_fields(media, text.as_bytes(), b"[]");
            }
        }
    }
}
