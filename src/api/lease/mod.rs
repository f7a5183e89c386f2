//! Reading and editing a Lease, in JSON or protobuf.
//!
//! A client-go leader renews its Lease with a PUT that names the stored version and changes only
//! `renewTime`. A standby takes over once it has seen no change for `leaseDurationSeconds`. Many
//! Leases are no election at all, but a node's heartbeat or a sign of membership.
//!
//! # Invariants
//!
//! - Fields that are not known here still count: a write that changes one is no renewal.
//! - An [`Edit`] keeps every field that it does not name.
//!
//! Start with [`Lease`], which `json.rs` and `protobuf.rs` read. `edit.rs` changes a Lease,
//! `annotation.rs` has the annotation of a stretch, and `claim.rs` tells whom a write makes the holder.

mod annotation;
mod claim;
mod edit;
mod json;
mod protobuf;

use std::time::Duration;

pub use annotation::StretchAnnotation;
pub use claim::Claim;
pub use edit::Edit;
use time::OffsetDateTime;

use super::{ResourceVersion, Unreadable, id::Id, media::Encoding, object::Digest};

/// The size in bytes of the largest Lease that is read. An election's takes under a kilobyte.
pub const MAX_LEASE_BYTES: usize = 16 * 1024;

/// The key of the annotation that records a stretch. Its value is a [`StretchAnnotation`].
pub const ANNOTATION: &str = "kube-hush/stretched";

/// The protobuf field number of a Lease's `spec`.
pub const SPEC: u64 = super::protobuf::field::SPEC;
/// The protobuf field number of `spec.holderIdentity`.
pub const HOLDER: u64 = 1;
/// The protobuf field number of `spec.leaseDurationSeconds`.
pub const DURATION: u64 = 2;
/// The protobuf field number of `spec.acquireTime`.
pub const ACQUIRE_TIME: u64 = 3;
/// The protobuf field number of `spec.renewTime`.
pub const RENEW_TIME: u64 = 4;
/// The protobuf field number of `spec.leaseTransitions`.
pub const TRANSITIONS: u64 = 5;
const STRATEGY: u64 = 6;
const PREFERRED_HOLDER: u64 = 7;

/// A Lease, as a write sends it or as the apiserver shows it.
#[derive(Clone, Debug)]
pub struct Lease {
    pub encoding: Encoding,
    /// `metadata.resourceVersion`, if it is there and numeric.
    pub version: Option<ResourceVersion>,
    /// `holderIdentity`. Empty when nobody holds the Lease.
    pub holder: String,
    /// `leaseDurationSeconds`, or 0 when it is not set.
    pub seconds: u32,
    /// `renewTime`, as the encoding spells it. Empty when it is not set.
    pub renewed: Vec<u8>,
    /// It has a `strategy` or a `preferredHolder`, so the control plane picks its holder.
    pub is_coordinated: bool,
    /// It has `acquireTime` and `leaseTransitions`, which an election sets and a heartbeat does
    /// not.
    pub has_election_fields: bool,
    /// It has labels or `ownerReferences`, as the Lease of a shard's or a group's member does.
    pub has_labels_or_owners: bool,
    /// The annotation of a stretch, if it names the Lease's present duration.
    pub annotation: Option<StretchAnnotation>,
    /// It has a well-formed annotation of a stretch, whatever duration that names.
    pub has_any_stretch_annotation: bool,
    server_fields: ServerFields,
    /// A digest of all but the version, the holder, the duration, `renewTime`, the annotation of a
    /// stretch and `server_fields`.
    other_fields: Digest,
}

/// Digests of the metadata that the apiserver fills in when a write leaves it out.
#[derive(Clone, Copy, Debug, Default)]
struct ServerFields {
    uid: Option<Digest>,
    creation_timestamp: Option<Digest>,
    managed_fields: Option<Digest>,
}

impl ServerFields {
    /// Whether a write with these fields leaves the `stored` ones as they are.
    fn keep(&self, stored: &Self) -> bool {
        let is_kept = |sent: Option<Digest>, stored| sent.is_none() || sent == stored;
        is_kept(self.uid, stored.uid)
            && is_kept(self.creation_timestamp, stored.creation_timestamp)
            && is_kept(self.managed_fields, stored.managed_fields)
    }
}

impl Lease {
    /// Reads the body of a write or of a reply.
    pub fn read(body: &[u8], encoding: Encoding) -> Result<Self, Unreadable> {
        if body.len() > MAX_LEASE_BYTES {
            return Err(Unreadable);
        }
        match encoding {
            Encoding::Json => json::read(body),
            Encoding::Protobuf => protobuf::read(body),
            Encoding::Yaml => Err(Unreadable),
        }
    }

    /// `leaseDurationSeconds` as a duration.
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    /// `renewTime`, which the two encodings spell differently. `None` when it is not set or not valid.
    pub fn renew_time(&self) -> Option<OffsetDateTime> {
        match self.encoding {
            Encoding::Protobuf => protobuf::micro_time(&self.renewed),
            Encoding::Json | Encoding::Yaml => json::micro_time(&self.renewed),
        }
    }

    /// An id that stays the same for as long as one holder does nothing but renew the Lease.
    pub fn tenure_id(&self) -> Id {
        Id::of((&self.holder, self.other_fields.as_bytes()))
    }

    /// Whether both are the same Lease in the same encoding, with the same content apart from the
    /// version, the holder, the duration, `renewTime` and the annotation of a stretch.
    ///
    /// Of the fields that the apiserver fills in, only the uid is compared, if both have one.
    pub fn has_same_other_fields(&self, other: &Self) -> bool {
        if let Some(uid) = self.server_fields.uid
            && let Some(other_uid) = other.server_fields.uid
            && uid != other_uid
        {
            return false;
        }
        self.encoding == other.encoding && self.other_fields == other.other_fields
    }

    /// Whether writing this Lease over `stored` is a renewal: it names the stored version, and
    /// changes nothing but `renewTime` and perhaps the duration.
    pub fn renews(&self, stored: &Self) -> bool {
        !self.holder.is_empty()
            && !self.renewed.is_empty()
            && self.version == stored.version
            && self.holder == stored.holder
            && self.has_same_other_fields(stored)
            && self.server_fields.keep(&stored.server_fields)
    }
}

/// Checks a `leaseDurationSeconds`, which is a signed number of 32 bits.
fn checked_seconds(seconds: u64) -> Result<u32, Unreadable> {
    let seconds = i32::try_from(seconds).map_err(|_| Unreadable)?;
    Ok(seconds.cast_unsigned())
}
