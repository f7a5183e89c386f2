//! When a CRD may have changed.
//!
//! A new schema or storage version can turn a no-op into a write. It is in force at once, but the
//! apiserver ends the old watches of its kind only later. So at any sign of such a change the proxy
//! ends its own watches of the kind, and waits before it starts new ones.

use std::time::Duration;

use super::{
    evidence::Evidence,
    request::{Access, Subject},
};
use crate::api::object::{Digest, Object};

/// The apiserver ends the watches of a changed CRD's kind about a second later. This is ample.
pub const CRD_SETTLING: Duration = Duration::from_secs(5);

/// What the reply to a request on a CRD says about it.
pub enum InReply<'e, 'o> {
    Nothing,
    /// The CRD as it is stored. Give it to [`may_have_changed`].
    Stored(&'e Object<'o>),
    MayHaveChanged,
}

/// Reads the reply to a request on a CRD.
pub fn in_reply<'e, 'o>(subject: &Subject, evidence: &'e Evidence<'o>) -> InReply<'e, 'o> {
    match evidence {
        Evidence::Object(..) if subject.access == Access::DryRun => InReply::Nothing,
        Evidence::Object(definition, _) => InReply::Stored(definition),
        Evidence::Nothing | Evidence::Exists => InReply::Nothing,
        // A table's rows are taken in one by one.
        Evidence::OtherObjects(_) if subject.access == Access::Read => InReply::Nothing,
        _ => InReply::MayHaveChanged,
    }
}

/// Compares a CRD's generation with the last that was seen. `seen` is `None` if the CRD is deleted
/// or its generation is not shown.
///
/// A CRD that is seen for the first time may be one that has just changed. One that an operator
/// applies on every pass has the same generation, and costs nothing.
pub fn may_have_changed(last: Option<Digest>, seen: Option<Digest>) -> bool {
    seen.is_none() || seen != last
}
