//! Which values a write sets, and whether its reply still has them.
//!
//! A mutating webhook can replace a value with one from outside the cluster, such as a password.
//! When that outside value changes, no object does. The only sign of such a webhook is a stored
//! value that differs from the one that was sent.
//!
//! Without a schema, a field in a patch can't be matched with its place in the object, and still
//! less across encodings. So places are ignored. Each value that was sent must occur somewhere in
//! the reply, as often as it was sent, and under the same field name if both bodies name their
//! fields alike. The reply may have more values, such as defaults.
//!
//! A comparison that gives up returns an error, and never `true`.
//!
//! Start with [`are_all_kept`]. `walk.rs` finds the values in a body, and `multiset.rs` counts
//! them.

mod multiset;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::ControlFlow;

use base64::{Engine, prelude::BASE64_STANDARD};
use multiset::{MatchBy, Multiset};
use walk::NestedMessages;

use super::{
    Unreadable,
    media::{ContentType, Encoding},
    protobuf::Envelope,
};

/// Whether a patch or an apply sets any value. `null`, `false`, `0` and empty values don't count.
pub fn sets_any(body: &[u8], media: ContentType) -> Result<bool, Unreadable> {
    let flow = walk::request(body, media, &mut |_, _| Ok(ControlFlow::Break(())))?;
    Ok(flow.is_break())
}

/// Whether every value that the request's `body` sets occurs in `reply`.
pub fn are_all_kept(
    body: &[u8],
    media: ContentType,
    reply: &[u8],
    encoding: Encoding,
) -> Result<bool, Unreadable> {
    let is_sent_in_protobuf = media == ContentType::Document(Encoding::Protobuf);
    let is_replied_in_protobuf = encoding == Encoding::Protobuf;
    // JSON names its fields and protobuf numbers them, so fields can't be matched across the two.
    let match_by = if is_sent_in_protobuf == is_replied_in_protobuf {
        MatchBy::FieldAndValue
    } else {
        MatchBy::Value
    };

    let mut missing = Multiset::new(match_by);
    let _never_breaks = walk::request(body, media, &mut |field, value| {
        missing.add(field, value)?;
        Ok(ControlFlow::Continue(()))
    })?;

    if is_replied_in_protobuf {
        are_all_in_protobuf(missing, reply, media)
    } else {
        are_all_in_json_or_yaml(missing, reply)
    }
}

fn are_all_in_protobuf(
    mut missing: Multiset,
    reply: &[u8],
    sent_as: ContentType,
) -> Result<bool, Unreadable> {
    let message = Envelope::open(reply)?.message;
    if missing.is_empty() {
        return Ok(true);
    }
    let is_sent_as_text = sent_as != ContentType::Document(Encoding::Protobuf);
    let flow = walk::protobuf(message, NestedMessages::AlsoValues, &mut |field, value| {
        let was_missing = missing.remove(field, value)?;
        // JSON and YAML spell a field of bytes in base64.
        if !was_missing && is_sent_as_text {
            missing.remove(field, BASE64_STANDARD.encode(value).as_bytes())?;
        }
        Ok(stop_if_empty(&missing))
    })?;
    Ok(flow.is_break())
}

fn are_all_in_json_or_yaml(mut missing: Multiset, reply: &[u8]) -> Result<bool, Unreadable> {
    let reply = walk::to_json(reply)?;
    if missing.is_empty() {
        return Ok(true);
    }
    let flow = walk::json_object(&reply, &mut |field, value| {
        let was_missing = missing.remove(field, value)?;
        // A Secret's `stringData` comes back as `data`, in base64.
        if !was_missing && let Ok(decoded) = BASE64_STANDARD.decode(value) {
            missing.remove(field, &decoded)?;
        }
        Ok(stop_if_empty(&missing))
    })?;
    Ok(flow.is_break())
}

fn stop_if_empty(missing: &Multiset) -> ControlFlow<()> {
    if missing.is_empty() {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    }
}
