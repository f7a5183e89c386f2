//! Taking in what passes through about a CRD, as `rules/definitions.rs` says.

use std::time::Instant;

use crate::{
    api::object::Object,
    engine::{
        rules::{
            definitions::{self, CRD_SETTLING, InReply},
            evidence::Evidence,
            request::Subject,
        },
        store::{ResetCause, Store},
        types::ResourceSet,
    },
};

/// Takes in a CRD from any reply, list or watch.
pub fn stored(store: &mut Store, definition: &Object<'_>, is_deleted: bool, now: Instant) {
    let resources = ResourceSet::defined_by(&definition.name);
    let key = resources.scope_hash();
    let generation = if is_deleted {
        None
    } else {
        definition.generation().ok()
    };
    let last = store.crd_generations.touch(&key).copied();
    if !definitions::may_have_changed(last, generation) {
        return;
    }
    if let Some(generation) = generation {
        store.crd_generations.put(key, generation);
    }
    redefine(store, resources, now, now);
    store.trim(now);
}

/// Takes in the reply to any request on one object. A write that is lost can be stored as late as
/// `stored_by`.
pub fn reply(
    store: &mut Store,
    subject: &Subject,
    evidence: &Evidence<'_>,
    stored_by: Instant,
    now: Instant,
) {
    let Some(resources) = subject.defines() else {
        return;
    };
    match definitions::in_reply(subject, evidence) {
        InReply::Nothing => {}
        InReply::Stored(definition) => stored(store, definition, false, now),
        InReply::MayHaveChanged => redefine(store, resources, stored_by, now),
    }
}

fn redefine(store: &mut Store, resources: ResourceSet, stored_by: Instant, now: Instant) {
    let settled = stored_by + CRD_SETTLING;
    store.crds_settling.extend(resources.scope_hash(), settled);
    store.reset(resources, ResetCause::Redefined, now);
}
