//! Reading a Lease from JSON.
//!
//! A client and the apiserver spell the same Lease differently. A client may send `null` for a
//! field that is not set, leave out the type, and order its keys in any way.

use serde_json::Value;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::{Lease, ServerFields, annotation, checked_seconds};
use crate::api::{ResourceVersion, Unreadable, json, media::Encoding, object::Digest};

/// Takes the known fields out of the tree one by one, and digests what remains.
pub(super) fn read(body: &[u8]) -> Result<Lease, Unreadable> {
    let mut tree: Value = serde_json::from_slice(body).map_err(|_| Unreadable)?;
    let mut annotation = None;
    if let Some(Value::Object(metadata)) = tree.get_mut("metadata") {
        annotation = annotation::replace_in_json(metadata, None);
    }
    remove_nulls(&mut tree, "metadata");
    remove_nulls(&mut tree, "spec");

    let version = take_string(&mut tree, "metadata", "resourceVersion")?;
    let renewed = take_string(&mut tree, "spec", "renewTime")?;
    if !renewed.is_empty() && !is_micro_time(&renewed) {
        return Err(Unreadable);
    }
    let holder = take_string(&mut tree, "spec", "holderIdentity")?;
    let seconds = match take(&mut tree, "spec", "leaseDurationSeconds") {
        Some(seconds) => checked_seconds(seconds.as_u64().ok_or(Unreadable)?)?,
        None => 0,
    };
    let server_fields = ServerFields {
        uid: take_digest(&mut tree, "uid"),
        creation_timestamp: take_digest(&mut tree, "creationTimestamp"),
        managed_fields: take_digest(&mut tree, "managedFields"),
    };
    remove_type(&mut tree)?;

    let has = |part: &str, name: &str| tree[part].get(name).is_some();
    Ok(Lease {
        encoding: Encoding::Json,
        version: ResourceVersion::parse(version.as_bytes()).ok(),
        holder,
        seconds,
        renewed: renewed.into(),
        is_coordinated: has("spec", "strategy") || has("spec", "preferredHolder"),
        has_election_fields: has("spec", "acquireTime") && has("spec", "leaseTransitions"),
        has_labels_or_owners: has("metadata", "labels") || has("metadata", "ownerReferences"),
        annotation: annotation.filter(|annotation| annotation.to == seconds),
        has_any_stretch_annotation: annotation.is_some(),
        server_fields,
        other_fields: digest(&tree),
    })
}

fn remove_nulls(tree: &mut Value, part: &str) {
    if let Some(Value::Object(members)) = tree.get_mut(part) {
        members.retain(|_, value| !value.is_null());
    }
}

/// Removes `kind` and `apiVersion`. Fails if they name anything but a Lease.
fn remove_type(tree: &mut Value) -> Result<(), Unreadable> {
    let is_unset_or = |name: &str, expected: &str| {
        let value = &tree[name];
        value.is_null() || value == "" || value == expected
    };
    if !is_unset_or("kind", "Lease") || !is_unset_or("apiVersion", "coordination.k8s.io/v1") {
        return Err(Unreadable);
    }
    let members = tree.as_object_mut().ok_or(Unreadable)?;
    members.retain(|name, _| name != "kind" && name != "apiVersion");
    Ok(())
}

/// Removes the field `part.name`, and returns its value.
fn take(tree: &mut Value, part: &str, name: &str) -> Option<Value> {
    tree.get_mut(part)?.as_object_mut()?.remove(name)
}

/// As [`take`], for a string. An absent string is empty.
fn take_string(tree: &mut Value, part: &str, name: &str) -> Result<String, Unreadable> {
    match take(tree, part, name) {
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(Unreadable),
        None => Ok(String::new()),
    }
}

/// Removes a field of the metadata, and returns the digest of its value.
fn take_digest(tree: &mut Value, name: &str) -> Option<Digest> {
    take(tree, "metadata", name).as_ref().map(digest)
}

/// A digest that does not depend on the order of keys.
fn digest(tree: &Value) -> Digest {
    let text = tree.to_string().into_bytes();
    blake3::hash(&json::canonical(&text).unwrap_or(text))
}

/// Whether the apiserver accepts `text` as a `renewTime`: RFC 3339 with exactly six decimals.
fn is_micro_time(text: &str) -> bool {
    let Some((_, fraction)) = text.split_once('.') else {
        return false;
    };
    let decimals = fraction.bytes().take_while(u8::is_ascii_digit).count();
    decimals == 6 && micro_time(text.as_bytes()).is_some()
}

pub(super) fn micro_time(text: &[u8]) -> Option<OffsetDateTime> {
    let text = str::from_utf8(text).ok()?;
    OffsetDateTime::parse(text, &Rfc3339).ok()
}
