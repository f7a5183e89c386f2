//! An object as a flat table of its fields, from which two versions show what has changed.
//!
//! Only a hash of each value is kept. The elements of a list share its path, so
//! `status.conditions.reason` stands for the reasons of all conditions.

pub mod protobuf;

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::quality::FixedState;

use super::{Unreadable, json::Members, media::Encoding};

/// A deeper field counts as part of its ancestor.
const MAX_DEPTH: usize = 16;
/// So does a field with a longer path.
const MAX_PATH_BYTES: usize = 256;
const MAX_FIELDS: usize = 4096;
/// These move with every write.
const IGNORED: [&str; 2] = ["metadata.resourceVersion", "metadata.managedFields"];

/// The hash of each field's value, by the field's path.
pub type Fields = BTreeMap<String, u32>;

/// Reads an object as a reply or an event holds it. Fails if it has over [`MAX_FIELDS`] fields.
pub fn read(object: &[u8], encoding: Encoding) -> Result<Fields, Unreadable> {
    match encoding {
        Encoding::Json => read_json(object),
        Encoding::Protobuf => read_json(protobuf::digest_tree(object)?.to_string().as_bytes()),
        Encoding::Yaml => Err(Unreadable),
    }
}

fn read_json(object: &[u8]) -> Result<Fields, Unreadable> {
    let mut fields = Fields::new();
    add_value(
        &mut Members::before(object),
        &mut String::new(),
        0,
        &mut fields,
    )?;
    Ok(fields)
}

/// Takes the value that the cursor is at, which is at `path`.
fn add_value(
    cursor: &mut Members<'_>,
    path: &mut String,
    depth: usize,
    fields: &mut Fields,
) -> Result<(), Unreadable> {
    if IGNORED.contains(&path.as_str()) {
        return cursor.skip_value();
    }
    let may_descend = depth < MAX_DEPTH && path.len() < MAX_PATH_BYTES;
    match cursor.remaining().first() {
        Some(b'{') if may_descend => {
            cursor.enter_object()?;
            let parent_length = path.len();
            while let Some(key) = cursor.key()? {
                if parent_length > 0 {
                    path.push('.');
                }
                path.push_str(&String::from_utf8_lossy(
                    &key[..key.len().min(MAX_PATH_BYTES)],
                ));
                add_value(cursor, path, depth + 1, fields)?;
                path.truncate(parent_length);
            }
            cursor.leave_object()
        }
        Some(b'[') if may_descend => {
            cursor.enter_array()?;
            while cursor.has_element()? {
                add_value(cursor, path, depth + 1, fields)?;
            }
            cursor.leave_array()
        }
        _ => {
            if fields.len() >= MAX_FIELDS {
                return Err(Unreadable);
            }
            let hash = fields.entry(path.clone()).or_default();
            *hash = FixedState::default().hash_one((*hash, cursor.value()?)) as u32;
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_field_that_changes_gets_another_hash() {
        let object = |version: u32, reason: &str| {
            let text = format!(
                r#"{{"metadata": {{"name": "a", "resourceVersion": "{version}"}},
                "status": {{"conditions": [ {{"type": "A", "reason": "{reason}"}}, {{"reason": "b"}} ]}}}}"#
            );
            read(text.as_bytes(), Encoding::Json).unwrap()
        };
        let (before, after) = (object(1, "x"), object(2, "y"));
        let changed = Vec::from_iter(before.keys().filter(|path| before[*path] != after[*path]));
        assert_eq!(changed, ["status.conditions.reason"]);
        assert_eq!(before.len(), 3);
    }
}
