//! One object under two API groups, as when an aggregated API serves a CRD's objects.
//!
//! A write through one group must end the proofs under the other before the operator gets its
//! reply. An **alias** is a tracked object of another group with the same uid, or else with the same
//! namespace and name.

use http::StatusCode;

use super::{
    evidence::{DeletedObject, Evidence},
    object::ObjectState,
    request::Subject,
};
use crate::{
    api::{ResourceVersion, object::Object, route::Verb},
    engine::types::ObjectKey,
};

/// Which aliases a write may have changed.
pub enum Affected<'e, 'o> {
    None,
    /// Those of this object for which [`changed_by_uid`] or [`changed_by_name`] holds.
    OfObject(&'e Object<'o>, ResourceVersion),
    /// All of the object that was named: it was deleted, or the result is not shown.
    AllOfSubject,
    /// All of each of these objects.
    AllOfDeleted(&'e [DeletedObject]),
    /// Any in the namespace, since the reply does not say what was deleted.
    Namespace,
}

/// Reads the reply to a write.
pub fn affected<'e, 'o>(
    write: &Subject,
    evidence: &'e Evidence<'o>,
    code: StatusCode,
) -> Affected<'e, 'o> {
    // A 406 is about the reply's form, and can come after the write was stored.
    let is_refused = code.is_client_error() && code != StatusCode::NOT_ACCEPTABLE;
    // The delete of a collection can be refused halfway.
    if is_refused && write.verb != Verb::DeleteCollection {
        return Affected::None;
    }
    match evidence {
        Evidence::Nothing => Affected::None,
        Evidence::Object(object, revision) => Affected::OfObject(object, revision.version),
        Evidence::Deleted(objects) => Affected::AllOfDeleted(objects),
        _ if !write.key.name().is_empty() => Affected::AllOfSubject,
        _ if write.verb == Verb::DeleteCollection => Affected::Namespace,
        _ => Affected::None,
    }
}

/// For an alias with the uid of an object that a write has left at `version`.
pub fn changed_by_uid(alias: &ObjectState, version: ResourceVersion) -> bool {
    alias.newest() != Some(version)
}

/// A write whose reply showed its object.
pub struct Written<'a> {
    pub key: &'a ObjectKey,
    pub version: ResourceVersion,
    pub was_created: bool,
}

/// For an alias that only has the same namespace and name. An absent object has no uid, and Calico
/// shows another uid under each group.
pub fn changed_by_name(
    written: &Written<'_>,
    alias_key: &ObjectKey,
    alias: &ObjectState,
    watch_progress: Option<ResourceVersion>,
) -> bool {
    if written.was_created && !alias.is_present() {
        return true;
    }
    let is_same_plural = alias_key.resource().plural == written.key.resource().plural;
    // Had the write changed the alias at an earlier version, its watch would have shown that.
    let is_unseen = alias.newest().max(watch_progress) < Some(written.version);
    is_same_plural && is_unseen
}
