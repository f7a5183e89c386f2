//! Taking in all that passes through, **before the operator gets it**.
//!
//! Replies, lists and watch events come here, whoever asked for them. Each function carries what
//! they show to the tracked objects and the other tables, as `rules/` says.

pub mod aliases;
pub mod definitions;
pub mod lists;
pub mod objects;
pub mod restores;
pub mod signs;

use std::time::Instant;

use super::{
    rules::{definitions::CRD_SETTLING, invalidation::Governs},
    store::Store,
    types::ScopeHash,
};
use crate::api::resource::Resource;

/// Whether lists and events of the resource have to be read.
///
/// Others need not be: an object that is tracked later is proven by a reply that is newer.
pub fn needs_to_read(store: &Store, resource: Resource<'_>) -> bool {
    store.shown.follows(resource)
        || store.objects.tracks(resource)
        || store.observations.observes(resource)
        || governs_other_requests(resource)
}

/// Whether an object of the resource can change how the cluster treats requests on others.
pub fn governs_other_requests(resource: Resource<'_>) -> bool {
    resource == Resource::CRDS || Governs::of(resource).is_some()
}

/// Something about the resource has passed through that could not be read. It may have said anything.
pub fn unreadable(store: &mut Store, resource: Resource<'_>, now: Instant) {
    store.shown.unknown(resource, now);
    forget_resource(store, resource, now);
}

/// A list or a watch has found that the cluster does not serve the resource. An operator may keep
/// asking for such a kind, and is then shown nothing new.
pub fn unserved(store: &mut Store, resource: Resource<'_>, now: Instant) {
    store.shown.unserved(resource, now);
    forget_resource(store, resource, now);
}

fn forget_resource(store: &mut Store, resource: Resource<'_>, now: Instant) {
    store.objects.remove_resource(resource);
    store.observations.unknown(resource);
    signs::unreadable(store, resource, now);
    if resource == Resource::CRDS {
        // If it told of a changed CRD, the apiserver ends that kind's watches meanwhile.
        let pending = &mut store.pending_writes;
        pending.may_land_until(ScopeHash::CUSTOM_RESOURCES, now + CRD_SETTLING);
    }
}
