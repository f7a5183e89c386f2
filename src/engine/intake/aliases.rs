//! Ending the proofs of a written object under other API groups, as `rules/aliases.rs` says.

use std::time::Instant;

use http::StatusCode;

use crate::{
    api::{ResourceVersion, reply::Reply},
    engine::{
        rules::{
            aliases::{self, Affected, Written},
            evidence::Evidence,
            object::ObjectState,
            request::Subject,
        },
        store::Store,
        types::{ObjectKey, ScopeHash},
    },
};

/// Takes in the reply to a write. `reply` is `None` if its body was not read.
pub fn write(
    store: &mut Store,
    subject: &Subject,
    evidence: &Evidence<'_>,
    code: StatusCode,
    reply: Option<&Reply<'_>>,
    now: Instant,
) {
    let key = &subject.key;
    match aliases::affected(subject, evidence, code) {
        Affected::None => {}
        Affected::OfObject(object, version) => {
            if let Some(uid) = object.uid() {
                doubt_where(store, key, ScopeHash::uid(&uid), |alias| {
                    aliases::changed_by_uid(alias.state, version)
                });
            }
            let written = Written {
                key,
                version,
                was_created: code == StatusCode::CREATED,
            };
            doubt_where(store, key, ScopeHash::same_name_as(key), |alias| {
                aliases::changed_by_name(&written, alias.key, alias.state, alias.watch_progress)
            });
        }
        Affected::AllOfSubject => {
            let uid = reply.and_then(|reply| reply.uid(&subject.expected_form));
            doubt_all(store, key, uid.as_deref());
        }
        Affected::AllOfDeleted(objects) => {
            for object in objects {
                doubt_all(store, &object.key, object.uid.as_deref());
            }
        }
        Affected::Namespace => {
            let namespace = ScopeHash::namespace(key.namespace());
            store.invalidations.invalidate(namespace, now);
        }
    }
}

struct Alias<'a> {
    key: &'a ObjectKey,
    state: &'a ObjectState,
    watch_progress: Option<ResourceVersion>,
}

fn doubt_all(store: &mut Store, written: &ObjectKey, uid: Option<&str>) {
    doubt_where(store, written, ScopeHash::same_name_as(written), |_| true);
    if let Some(uid) = uid {
        doubt_where(store, written, ScopeHash::uid(uid), |_| true);
    }
}

/// Visits the objects of other groups that have `tag`.
fn doubt_where(
    store: &mut Store,
    written: &ObjectKey,
    tag: ScopeHash,
    may_have_changed: impl Fn(Alias<'_>) -> bool,
) {
    let mut changed = Vec::new();
    let group = written.resource().group;
    for key in store.objects.with_tag_outside(tag, group) {
        let Some(tracked) = store.objects.get(key.as_str()) else {
            continue;
        };
        let alias = Alias {
            key,
            state: &tracked.state,
            watch_progress: store.watch_of(tracked).map(|watch| watch.sync.progress()),
        };
        if may_have_changed(alias) {
            changed.push(key.clone());
        }
    }
    for key in changed {
        store.objects.doubt(key.as_str());
        store.observations.unknown(key.resource());
    }
}
