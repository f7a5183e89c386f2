//! Taking in refusals, and objects that govern others, as `rules/invalidation.rs` says.

use std::time::Instant;

use http::StatusCode;

use crate::{
    api::{id::Id, impersonation::Impersonation, object::Object, reply::Reply, resource::Resource},
    engine::{
        rules::{
            evidence::Evidence,
            invalidation::{self, Governs, InReply, Invalidation, Refusal, SETTLING},
            request::Subject,
        },
        store::Store,
        types::{Caller, Incoming, ObjectKey, ScopeHash},
    },
};

/// What is kept of every forward, in case it is refused.
pub struct RequestSummary {
    /// A hash of its caller, verb and path.
    id: Id,
    resource: ScopeHash,
    caller: Caller,
    user: Impersonation,
    is_plain_write: bool,
}

impl RequestSummary {
    /// For a request that is about to be forwarded.
    pub fn of(incoming: &Incoming<'_>) -> Self {
        let route = incoming.route;
        let user = incoming.impersonation();
        Self {
            id: Id::of((
                incoming.caller == Caller::Operator,
                &user,
                route.verb,
                incoming.path,
            )),
            resource: ScopeHash::of(route.resource),
            caller: incoming.caller,
            user,
            is_plain_write: route.verb.is_write()
                && route.is_resource()
                && route.is_on_object_status_or_scale(),
        }
    }

    /// Whether admission may have sent this status. Only the reply's message tells.
    pub fn may_be_denied(&self, code: StatusCode) -> bool {
        self.is_plain_write && code.as_u16() >= 400
    }
}

/// Takes in the status of any forward. `reply` is `None` if its body was not read.
pub fn status(
    store: &mut Store,
    request: &RequestSummary,
    code: StatusCode,
    reply: Option<&Reply<'_>>,
    now: Instant,
) {
    let failed_write = if request.may_be_denied(code) {
        reply
    } else {
        None
    };
    let Some(refusal) = invalidation::refusal(request.caller, code, failed_write) else {
        store.refused.pop(&request.id);
        return;
    };
    if refusal == Refusal::Unauthorized {
        return store.rights.doubt(None, now);
    }
    let was_refused_last_time = store.refused.put(request.id, ()).is_some();
    if was_refused_last_time {
        return;
    }
    let concerns_one_user = refusal == Refusal::Forbidden && request.user.is_some();
    if concerns_one_user && store.rights.has_room_for_refusal() {
        return store.rights.refused(&request.user, request.resource, now);
    }
    store.invalidations.invalidate(request.resource, now);
    if refusal == Refusal::Forbidden {
        store.rights.doubt(None, now);
    }
}

/// Takes in an object from any list, watch or reply.
pub fn object(
    store: &mut Store,
    resource: Resource<'_>,
    object: &Object<'_>,
    is_deleted: bool,
    now: Instant,
) {
    let Some(governs) = Governs::of(resource) else {
        return;
    };
    let state = if is_deleted {
        None
    } else {
        governs.relevant_state(object)
    };
    let id = ObjectKey::id_of(resource, &object.namespace, &object.name);
    if note_state(store, id, state) {
        let invalidation = governs.invalidation(&object.namespace, &object.name);
        invalidate(store, invalidation, now);
    }
}

/// Takes in the reply to a request on one object. A write that is lost can be stored as late as
/// `stored_by`.
pub fn reply(
    store: &mut Store,
    subject: &Subject,
    evidence: &Evidence<'_>,
    stored_by: Instant,
    now: Instant,
) {
    let key = &subject.key;
    let Some(governs) = Governs::of(key.resource()) else {
        return;
    };
    let state = match invalidation::in_reply(subject, evidence) {
        InReply::Nothing => return,
        InReply::Stored(stored) => return object(store, key.resource(), stored, false, now),
        InReply::Absent => Some(Id::of("absent")),
        InReply::MayHaveChanged => None,
    };
    if note_state(store, key.id(), state) {
        let invalidation = governs.invalidation(key.namespace(), key.name());
        invalidate(store, invalidation, stored_by);
    }
}

/// Something about the resource has passed through that could not be read.
pub(super) fn unreadable(store: &mut Store, resource: Resource<'_>, now: Instant) {
    if let Some(governs) = Governs::of(resource) {
        invalidate(store, governs.invalidation("", ""), now);
    }
}

/// A forward has contradicted a proof. Whatever changed may concern all of its resource: admission
/// or storage, or a watch that has hung.
pub fn surprise(store: &mut Store, resource: Resource<'_>, now: Instant) {
    store.invalidations.invalidate(ScopeHash::of(resource), now);
    store.watches.want_relist(resource);
}

/// Keeps the state, and returns whether the object may have changed. One that is seen for the first
/// time may have, and so may one whose state is not known.
fn note_state(store: &mut Store, object: Id, state: Option<Id>) -> bool {
    let states = &mut store.governing_states;
    let Some(state) = state else {
        states.remove(&object);
        return true;
    };
    if states.touch(&object).copied() == Some(state) {
        return false;
    }
    states.put(object, state);
    true
}

fn invalidate(store: &mut Store, invalidation: Invalidation<'_>, stored_by: Instant) {
    let in_force_by = stored_by + SETTLING;
    let scope = match invalidation {
        Invalidation::Rights(namespace) => return store.rights.doubt(namespace, in_force_by),
        Invalidation::Namespace(name) => ScopeHash::namespace(name),
        Invalidation::Everything => ScopeHash::EVERYTHING,
    };
    store.invalidations.invalidate(scope, in_force_by);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use http::HeaderMap;

    use super::*;
    use crate::engine::Settings;

    const SECRETS: Resource<'_> = Resource {
        group: "",
        plural: "secrets",
    };

    /// Whether everyone's earlier replies end, once this many tenants have each had a 403.
    fn ends_every_reply(tenants: usize) -> bool {
        let sent = Instant::now();
        let now = sent + Duration::from_secs(1);
        let mut store = Store::new(Settings::for_tests(), false, sent);
        for tenant in 0..tenants {
            let mut headers = HeaderMap::new();
            headers.insert("impersonate-user", tenant.into());
            let request = RequestSummary {
                id: Id::of(tenant),
                resource: ScopeHash::of(SECRETS),
                caller: Caller::Operator,
                user: Impersonation::of(&headers),
                is_plain_write: false,
            };
            status(&mut store, &request, StatusCode::FORBIDDEN, None, now);
        }
        store.invalidations.cover(SECRETS, "a", sent)
    }

    #[test]
    fn a_tenants_403_counts_for_everyone_once_there_is_no_room_to_keep_it_apart() {
        assert!(!ends_every_reply(100));
        assert!(ends_every_reply(5000));
    }
}
