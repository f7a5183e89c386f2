//! What passes through, and hints that the cluster would now treat a request differently.
//!
//! | Sign | Until they are forwarded again, these are not answered |
//! |---|---|
//! | A 401 | All, unless a new review allows them |
//! | A 403 | The same, and all on its resource |
//! | A refusal by a webhook or a policy | All on its resource |
//! | A Role or RoleBinding that is new to the proxy or has changed | Those in its namespace, unless a new review allows them |
//! | The same of a ClusterRole or ClusterRoleBinding | All, unless a new review allows them |
//! | The same of a webhook or a policy | All |
//! | The same of a LimitRange, or of a Namespace's labels or deletion | Those in that namespace |

use std::{
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use http::StatusCode;
use lru::LruCache;

use super::Verifier;
use crate::{
    api::{id::Id, object::Object, reply::Reply, resource::Resource},
    engine::{
        cache::{Cache, Weighed},
        key::ScopeHash,
        request::{Access, Caller, Evidence, Incoming, Subject},
    },
};

/// The authorizer and admission hear of a change through informers, and policies reload each second.
const SETTLING: Duration = Duration::from_secs(5);
const REMEMBERED_REFUSALS: NonZeroUsize = NonZeroUsize::new(512).unwrap();

/// What the objects of a resource decide.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Governs {
    Rights,
    Admission,
    /// Its labels select webhooks and Pod Security, and nothing is created in one that terminates.
    Namespace,
    AdmissionInItsNamespace,
}

impl Governs {
    fn of(resource: Resource<'_>) -> Option<Self> {
        match (resource.group, resource.plural) {
            ("rbac.authorization.k8s.io", _) => Some(Self::Rights),
            ("admissionregistration.k8s.io", _) => Some(Self::Admission),
            ("", "namespaces") => Some(Self::Namespace),
            ("", "limitranges") => Some(Self::AdmissionInItsNamespace),
            _ => None,
        }
    }

    /// Stands for the part of `object` that matters. `None` if that is not shown.
    fn state(self, object: &Object<'_>) -> Option<Id> {
        let revision = object.revision().ok()?;
        Some(match self {
            Self::Admission => Id::of(object.generation().ok()?),
            Self::Namespace => Id::of((object.uid(), object.labels()?, revision.deleting)),
            // These have no generation.
            Self::Rights | Self::AdmissionInItsNamespace => Id::of(revision.version.get()),
        })
    }
}

/// An operator applies the same Role, or is refused the same request, on every pass. Only the
/// first time is news.
pub struct Signs {
    /// The last state of each object that governs others.
    states: Cache<Id, Id>,
    /// The requests whose last reply was a refusal.
    refused: LruCache<Id, ()>,
}

impl Weighed for Id {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

/// What is kept of a forward, in case it is refused.
pub struct Asked {
    id: Id,
    resource: ScopeHash,
    caller: Caller,
    is_plain_write: bool,
}

impl Asked {
    pub fn of(incoming: &Incoming<'_>) -> Self {
        let route = incoming.route;
        Self {
            id: Id::of((incoming.caller == Caller::Own, route.verb, incoming.path)),
            resource: ScopeHash::of(route.resource),
            caller: incoming.caller,
            is_plain_write: route.verb.is_write() && route.is_resource() && route.is_plain(),
        }
    }

    /// Only its message tells admission's refusal from any other.
    pub fn needs_reply(&self, code: StatusCode) -> bool {
        self.is_plain_write && code.as_u16() >= 400
    }
}

impl Signs {
    pub fn new(room: usize) -> Self {
        Self {
            states: Cache::new(room),
            refused: LruCache::sparse(REMEMBERED_REFUSALS),
        }
    }

    /// Whether all that passes through about the resource has to be read.
    pub fn come_from(resource: Resource<'_>) -> bool {
        Governs::of(resource).is_some()
    }

    /// An object that is seen for the first time may be one that has just changed.
    fn is_news(&mut self, object: Id, state: Option<Id>) -> bool {
        let Some(state) = state else {
            self.states.remove(&object);
            return true;
        };
        if self.states.touch(&object).copied() == Some(state) {
            return false;
        }
        self.states.put(object, state);
        true
    }

    pub(super) fn bytes(&self) -> usize {
        self.states.bytes()
    }
}

impl Verifier {
    /// Takes in the status of any forward. `reply` is `None` if its body was not read.
    pub fn saw_status(
        &mut self,
        asked: &Asked,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
        now: Instant,
    ) {
        let is_own = asked.caller == Caller::Own;
        if is_own && code == StatusCode::UNAUTHORIZED {
            return self.rights.doubt(None, now);
        }
        let is_forbidden = is_own && code == StatusCode::FORBIDDEN;
        let is_denied = asked.needs_reply(code)
            && reply.is_some_and(|it| it.status().is_ok_and(|it| it.is_from_admission()));
        if !is_forbidden && !is_denied {
            self.signs.refused.pop(&asked.id);
            return;
        }
        let was_refused = self.signs.refused.put(asked.id, ()).is_some();
        if was_refused {
            return;
        }
        self.invalidations.invalidate(asked.resource, now);
        if !is_denied {
            self.rights.doubt(None, now);
        }
    }

    /// Takes in an object from any list, watch or reply.
    pub fn saw_object(
        &mut self,
        resource: Resource<'_>,
        object: &Object<'_>,
        is_deleted: bool,
        now: Instant,
    ) {
        let Some(governs) = Governs::of(resource) else {
            return;
        };
        let (namespace, name) = (&*object.namespace, &*object.name);
        let state = if is_deleted {
            None
        } else {
            governs.state(object)
        };
        if self
            .signs
            .is_news(Id::of((resource, namespace, name)), state)
        {
            self.changed(governs, namespace, name, now);
        }
    }

    /// Takes in the reply to a request on one object. A write that is lost can be stored as late
    /// as `stored_by`.
    pub fn saw_reply(
        &mut self,
        subject: &Subject,
        evidence: &Evidence<'_>,
        stored_by: Instant,
        now: Instant,
    ) {
        let key = &subject.key;
        let Some(governs) = Governs::of(key.resource()) else {
            return;
        };
        let state = match evidence {
            _ if subject.access == Access::DryRun => return,
            Evidence::Nothing | Evidence::Exists => return,
            // A table's rows and an object under a new name are taken in one by one.
            Evidence::Others(_) if subject.access != Access::Write => return,
            Evidence::Object(object, _) => {
                return self.saw_object(key.resource(), object, false, now);
            }
            Evidence::Absent { .. } => Some(Id::of("absent")),
            _ => None,
        };
        let object = Id::of((key.resource(), key.namespace(), key.name()));
        if self.signs.is_news(object, state) {
            self.changed(governs, key.namespace(), key.name(), stored_by);
        }
    }

    /// Something about the resource has passed through that could not be read.
    pub fn saw_unreadable(&mut self, resource: Resource<'_>, now: Instant) {
        if let Some(governs) = Governs::of(resource) {
            self.changed(governs, "", "", now);
        }
    }

    /// An empty `namespace` or `name` may be any.
    fn changed(&mut self, governs: Governs, namespace: &str, name: &str, stored_by: Instant) {
        let in_force_by = stored_by + SETTLING;
        let governed = match governs {
            Governs::Admission => "",
            Governs::Namespace => name,
            Governs::Rights | Governs::AdmissionInItsNamespace => namespace,
        };
        let governed = (!governed.is_empty()).then_some(governed);
        match (governs, governed) {
            (Governs::Rights, _) => self.rights.doubt(governed, in_force_by),
            (_, Some(namespace)) => self
                .invalidations
                .invalidate(ScopeHash::namespace(namespace), in_force_by),
            (_, None) => self.invalidations.invalidate_all(in_force_by),
        }
    }
}
