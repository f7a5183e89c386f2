//! What a relist says about a tracked object.
//!
//! A **relist** is a metadata-only list of all that an own watch covers. It is made when the watch
//! may have missed something. Only the objects that it shows unchanged, or still absent, keep their
//! proofs: after a restore of etcd, no event would tell of the rest.

use super::object::ObjectState;
use crate::api::ResourceVersion;

/// What becomes of a tracked object when a relist has ended.
#[derive(PartialEq, Eq)]
pub enum AfterRelist {
    Keep,
    Forget,
    /// It has been deleted unseen. A deletion leaves no version in the list, but the watch must
    /// still move before it counts as caught up.
    ForgetAndAwaitDeletion,
}

/// How the relist and its watch stand to one tracked object.
pub struct Facts {
    /// The relist has shown the object, and [`confirms`] held.
    pub is_confirmed: bool,
    /// The version of the relist as a whole.
    pub listed: ResourceVersion,
    /// How far the watch had come when the relist was sent. `None` unless it was caught up then,
    /// and is the watch that the object rests on.
    pub watch_progress: Option<ResourceVersion>,
}

/// Whether an item of the relist, at `version`, shows the object as it is known.
pub fn confirms(state: &ObjectState, version: Option<ResourceVersion>) -> bool {
    state.is_present() && state.newest() == version
}

/// Decides about one object in the relist's scope.
pub fn outcome(state: &ObjectState, facts: &Facts) -> AfterRelist {
    let is_still_absent = state.is_absent() && state.newest() <= Some(facts.listed);
    if facts.is_confirmed || is_still_absent {
        return AfterRelist::Keep;
    }
    if let Some(progress) = facts.watch_progress
        && let Some(version) = state.newest()
        && state.is_present()
        && version <= progress
        && progress < facts.listed
    {
        return AfterRelist::ForgetAndAwaitDeletion;
    }
    AfterRelist::Forget
}
