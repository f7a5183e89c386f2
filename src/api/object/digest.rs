//! Deciding whether two versions of an object are in the same state.
//!
//! Safety rests on this file. Equal digests let a proof outlive a new version, so taking two states
//! for one could swallow a write that matters. The opposite mistake costs only a forward.
//!
//! # What the state is
//!
//! The state is every byte of the object, except what this table leaves out. It is hashed in two
//! parts, because a controller that writes the status does not undo a write to the rest.
//!
//! | Field | Part | Why |
//! |---|---|---|
//! | `metadata.resourceVersion` | left out | Some identical applies raise it every time. |
//! | `time` in a `managedFields` entry | left out | The same applies move it. |
//! | The order of the `managedFields` entries | left out | The apiserver sorts them by time. |
//! | `apiVersion` and `kind` | left out | List items lack them. Only one form is compared. |
//! | `status` | status | |
//! | A `managedFields` entry for `/status` | status | A write to `/status` changes it. |
//! | Everything else, known or not | main | |
//!
//! Nothing smaller would do. Many kinds have no `generation`, and it stands still when labels or
//! finalizers change. `managedFields` says who owns a field, but not what its value is.
//!
//! Values are hashed as they are written, and in the order in which they come. Another spelling or
//! another order counts as another state, which is the safe mistake.
//!
//! # Why different states have different digests
//!
//! Each part is a BLAKE3 hash, so it is enough that its input can be split up in only one way:
//!
//! ```text
//! field field …   entry length entry length …   number of entries
//! ```
//!
//! The number and the lengths take 8 bytes each, so the `managedFields` entries can be split off
//! from the end. [`of_json`] and [`of_protobuf`] say how the fields before them are told apart.

use std::borrow::Cow;

use super::buffered_hasher::BufferedHasher;
use crate::api::{
    Unreadable,
    json::{self, Members},
    protobuf::{field, fields, find_text},
};

/// A cryptographic hash of some content.
pub type Digest = blake3::Hash;

/// The state of one version of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digests {
    /// Covers everything in the state that `status` does not.
    pub main: Digest,
    /// Covers the status, and the `managedFields` entries of those who wrote through `/status`.
    pub status: Digest,
}

/// How much two versions of an object may differ. Each variant includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// They are the same version.
    Nothing,
    /// They are in the same state: only `resourceVersion` and the times in `managedFields` differ.
    Version,
    /// The status part differs too.
    Status,
    /// The main part differs.
    Other,
}

impl Digests {
    /// How two objects of the same form differ.
    ///
    /// The result is never [`Difference::Nothing`], since digests don't cover the version.
    pub fn difference(self, other: Self) -> Difference {
        if self.main != other.main {
            Difference::Other
        } else if self.status != other.status {
            Difference::Status
        } else {
            Difference::Version
        }
    }
}

/// The digests of the JSON object that `object` starts with.
///
/// A field goes in as `"key"value`, and a field of the metadata as `."key"value`. The status goes
/// in as its value alone. That is unambiguous, because a JSON string or value shows where it ends.
pub(super) fn of_json(object: &[u8]) -> Result<Digests, Unreadable> {
    let mut state = StateHasher::new();
    let mut members = Members::of(object)?;
    while let Some(key) = members.key()? {
        match key {
            b"apiVersion" | b"kind" => members.skip_value()?,
            b"metadata" => add_json_metadata(&mut members, &mut state)?,
            b"status" => state.status.add(&[members.value()?]),
            _ => state.main.add(&[b"\"", key, b"\"", members.value()?]),
        }
    }
    Ok(state.finish())
}

fn add_json_metadata(members: &mut Members<'_>, state: &mut StateHasher) -> Result<(), Unreadable> {
    members.enter_object()?;
    while let Some(key) = members.key()? {
        match key {
            b"resourceVersion" => members.skip_value()?,
            b"managedFields" => add_json_managers(members, state)?,
            _ => state.main.add(&[b".\"", key, b"\"", members.value()?]),
        }
    }
    members.leave_object()
}

fn add_json_managers(members: &mut Members<'_>, state: &mut StateHasher) -> Result<(), Unreadable> {
    if members.is_at_null() {
        return members.skip_value();
    }
    members.enter_array()?;
    while members.has_element()? {
        add_json_manager(members, state)?;
    }
    members.leave_array()
}

fn add_json_manager(members: &mut Members<'_>, state: &mut StateHasher) -> Result<(), Unreadable> {
    let mut without_time = Vec::with_capacity(1024);
    let mut subresource = Cow::Borrowed("");
    members.enter_object()?;
    while let Some(key) = members.key()? {
        let value = members.value()?;
        if key == b"subresource" {
            subresource = json::string(value)?;
        }
        if key != b"time" {
            for piece in [b"\"", key, b"\"", value] {
                without_time.extend_from_slice(piece);
            }
        }
    }
    state.add_manager(&subresource, without_time);
    members.leave_object()
}

/// The digests of an object's protobuf message, without its envelope.
///
/// A field goes in as it is encoded, which includes its number and its length. A field of the
/// metadata has a zero byte before it. No field starts with that byte, since none has the number 0.
pub(super) fn of_protobuf(message: &[u8]) -> Result<Digests, Unreadable> {
    let has_status = has_spec_and_status_layout(message);
    let mut state = StateHasher::new();
    for member in fields(message) {
        let member = member?;
        match member.number {
            field::METADATA => add_protobuf_metadata(member.value, &mut state)?,
            field::STATUS if has_status => state.status.add(&[member.encoded]),
            _ => state.main.add(&[member.encoded]),
        }
    }
    Ok(state.finish())
}

/// Whether the message is exactly the fields 1, 2 and 3, once each and in that order.
///
/// Protobuf has no field names, so only this layout suggests that field 3 is the status. In any
/// other message, field 3 belongs to the main part.
///
/// A kind without a status can have the layout too: a Secret with one key has its `type` there. So
/// [`Difference::Status`] may be tolerated only for a kind that has a status subresource.
fn has_spec_and_status_layout(message: &[u8]) -> bool {
    let numbers = fields(message).map(|member| member.map(|member| member.number));
    numbers.eq([Ok(field::METADATA), Ok(field::SPEC), Ok(field::STATUS)])
}

fn add_protobuf_metadata(metadata: &[u8], state: &mut StateHasher) -> Result<(), Unreadable> {
    for member in fields(metadata) {
        let member = member?;
        match member.number {
            field::RESOURCE_VERSION => {}
            field::MANAGED_FIELDS => add_protobuf_manager(member.value, state)?,
            _ => state.main.add(&[&[0], member.encoded]),
        }
    }
    Ok(())
}

fn add_protobuf_manager(entry: &[u8], state: &mut StateHasher) -> Result<(), Unreadable> {
    let mut without_time = Vec::with_capacity(entry.len());
    for member in fields(entry) {
        let member = member?;
        if member.number != field::MANAGER_TIME {
            without_time.extend_from_slice(member.encoded);
        }
    }
    state.add_manager(find_text(entry, field::MANAGER_SUBRESOURCE)?, without_time);
    Ok(())
}

/// Collects both parts of one object's state.
struct StateHasher {
    main: PartHasher,
    status: PartHasher,
}

impl StateHasher {
    fn new() -> Self {
        // Room for a typical object, so that the buffers seldom grow.
        Self {
            main: PartHasher::with_capacity(4096),
            status: PartHasher::with_capacity(512),
        }
    }

    /// Adds one entry of `managedFields` to the part that it belongs to.
    fn add_manager(&mut self, subresource: &str, entry_without_time: Vec<u8>) {
        if subresource == "status" {
            self.status.managers.push(entry_without_time);
        } else {
            self.main.managers.push(entry_without_time);
        }
    }

    fn finish(self) -> Digests {
        Digests {
            main: self.main.finish(),
            status: self.status.finish(),
        }
    }
}

/// Collects one part of the state.
struct PartHasher {
    hasher: BufferedHasher,
    /// The `managedFields` entries, which are hashed last so that they can be sorted.
    managers: Vec<Vec<u8>>,
}

impl PartHasher {
    fn with_capacity(capacity: usize) -> Self {
        Self {
            hasher: BufferedHasher::with_capacity(capacity),
            managers: Vec::new(),
        }
    }

    /// Adds one field, which is `pieces` joined together.
    fn add(&mut self, pieces: &[&[u8]]) {
        for piece in pieces {
            self.hasher.update(piece);
        }
    }

    fn finish(mut self) -> Digest {
        self.managers.sort_unstable();
        for entry in &self.managers {
            self.hasher.update(entry);
            self.hasher.update(&(entry.len() as u64).to_le_bytes());
        }
        self.hasher
            .update(&(self.managers.len() as u64).to_le_bytes());
        self.hasher.finalize()
    }
}
