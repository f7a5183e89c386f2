//! No local read is older than a change that the operator has been shown.
//!
//! A controller reads live just when it distrusts its cache: told that a claim is being deleted, it
//! lists the pods that may use it. The proxy's watch of pods can lag like the controller's own. So
//! once the operator has been shown someone else's change, to any object in any namespace, a kept
//! read is answered only if it was sent after that. It was a consistent read, so this holds
//! however far a watch lags.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use http::StatusCode;

use super::DEFINING;
use crate::{
    api::{
        ResourceVersion,
        event::{Event, EventKind},
        id::Id,
        lease::Lease,
        media::Encoding,
        object::Object,
        resource::Resource,
        route::Route,
    },
    engine::{
        cache::{Cache, Weighed},
        key::{ObjectKey, ScopeHash},
        request::{Access, Evidence, Subject},
    },
};

/// Of `--max-memory`, the states take one part in this many. An object that finds no room counts
/// as changed whenever it is shown.
const SHARE: usize = 16;
/// Older changes can no longer turn out to be the operator's own.
const MAX_RECENT: usize = 64;
/// A watch trails the replies. An older version that comes later than this is from a restored etcd.
const TRAILING: Duration = Duration::from_secs(10);
/// Resources that share a counter cost each other a forward now and then.
const COUNTERS: usize = 256;

/// What the operator is shown of an object, a list or a document.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    At(ResourceVersion),
    Absent,
    /// A create has failed, which shows no version.
    Exists,
    /// Of a list's items, or of a refusal's code.
    Digest(Id),
    /// Of a document, of a Lease without its renewals, or of an object that has no version.
    Content(Id),
}

impl State {
    /// Whether it can hold again after the operator has been shown otherwise by another request.
    fn may_return(self) -> bool {
        matches!(self, Self::Absent | Self::Exists | Self::Digest(_))
    }
}

#[derive(Clone, Copy)]
struct Last {
    state: State,
    shown: Instant,
    /// Its resource's counter at that time.
    counted: u64,
}

impl Weighed for Last {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

struct Change {
    subject: Id,
    state: State,
    shown: Instant,
}

pub struct ShownChanges {
    /// Without a flag that answers reads, nothing is kept and nothing has to be parsed.
    is_needed: bool,
    last: Cache<Id, Last>,
    /// By resource, how often a state has differed from the last. An absence or a list can be the
    /// same as before and still tell of a change: that an object which was shown between is gone.
    counters: [u64; COUNTERS],
    recent: VecDeque<Change>,
    /// The time of the last change that is not among the recent ones.
    other: Option<Instant>,
    /// When a CRD or an APIService last changed, by whoever's hand.
    apis_changed: Option<Instant>,
}

/// The reply to a request on one object.
pub struct ShownReply<'a> {
    pub subject: &'a Subject,
    pub evidence: &'a Evidence<'a>,
    pub code: StatusCode,
    pub body: Option<&'a [u8]>,
    /// It is a write that succeeds only on the version that the operator has seen.
    pub names_version: bool,
    pub sent: Instant,
}

/// The items of a list, as they pass through.
pub struct ShownList {
    id: Id,
    items: Id,
    /// It is a later page, and has had no item yet.
    needs_first_item: bool,
}

/// Shared by the lists that select the same objects.
pub fn list_id(route: &Route<'_>) -> Id {
    let parameters = ["labelSelector", "fieldSelector", "limit"].map(|name| route.query.get(name));
    Id::of(("list", route.resource, route.namespace, parameters))
}

impl ShownList {
    pub fn new(route: &Route<'_>) -> Self {
        let is_later_page = route.query.get("continue").is_some_and(|it| !it.is_empty());
        Self {
            id: if is_later_page {
                Id::of(list_id(route))
            } else {
                list_id(route)
            },
            items: Id::of(()),
            needs_first_item: is_later_page,
        }
    }

    pub fn add(&mut self, object: &Object<'_>) {
        // A page's token holds the list's version, so it is known by its first item.
        if std::mem::take(&mut self.needs_first_item) {
            self.id = Id::of((self.id, &object.namespace, &object.name));
        }
        let version = object.revision().ok().map(|it| it.version.get());
        self.items = Id::of((self.items, &object.namespace, &object.name, version));
    }
}

impl ShownChanges {
    pub fn new(is_needed: bool, max_bytes: usize) -> Self {
        Self {
            is_needed,
            last: Cache::new(max_bytes / SHARE),
            counters: [0; COUNTERS],
            recent: VecDeque::new(),
            other: None,
            apis_changed: None,
        }
    }

    pub fn id_of(key: &ObjectKey) -> Id {
        Id::of((key.resource(), key.namespace(), key.name()))
    }

    /// Whether a reply to a request that was sent at `sent` may be older than a shown change.
    /// Changes of the reply's `own` object or list don't count: it is checked against those itself.
    pub fn outdate(&self, sent: Instant, own: Option<Id>) -> bool {
        let mut since = self.recent.iter().rev().take_while(|it| it.shown >= sent);
        self.other >= Some(sent) || since.any(|change| Some(change.subject) != own)
    }

    pub fn apis_changed(&self) -> Option<Instant> {
        self.apis_changed
    }

    /// Events and reviews are no state that a controller acts on.
    pub fn follows(&self, resource: Resource<'_>) -> bool {
        self.is_needed && (!resource.is_always_forwarded() || resource == Resource::LEASES)
    }

    pub fn event(
        &mut self,
        resource: Resource<'_>,
        event: &Event<'_>,
        object: &Object<'_>,
        now: Instant,
    ) {
        if !self.follows(resource) {
            return;
        }
        let id = Id::of((resource, &*object.namespace, &*object.name));
        if event.kind == EventKind::Deleted {
            self.last.remove(&id);
            return self.show(resource, id, State::Absent, now);
        }
        if resource == Resource::LEASES {
            return self.lease(id, StatusCode::OK, event.body(), now);
        }
        let Ok(revision) = object.revision() else {
            return self.unknown(resource, now);
        };
        if !self.has_just_shown_newer(id, revision.version, now) {
            self.show(resource, id, State::At(revision.version), now);
        }
    }

    /// A renewal tells of nothing else. A new holder does, since the last may have changed anything.
    pub fn lease(
        &mut self,
        id: Id,
        code: StatusCode,
        body: Option<(&[u8], Encoding)>,
        now: Instant,
    ) {
        let state = match code {
            StatusCode::OK => {
                let lease = body.and_then(|(body, encoding)| Lease::read(body, encoding).ok());
                lease.map_or(State::Exists, |lease| State::Content(lease.term()))
            }
            StatusCode::NOT_FOUND => State::Absent,
            StatusCode::CREATED | StatusCode::CONFLICT => {
                return self.unknown(Resource::LEASES, now);
            }
            _ => return,
        };
        self.show(Resource::LEASES, id, state, now);
    }

    pub fn list(&mut self, resource: Resource<'_>, list: ShownList, now: Instant) {
        self.show(resource, list.id, State::Digest(list.items), now);
    }

    /// Discovery, `/version` or a schema. `id` stands for the request.
    pub fn document(&mut self, id: Id, body: Option<&[u8]>, now: Instant) {
        let resource = Resource {
            group: "",
            plural: "",
        };
        self.show(resource, id, State::Content(Id::of(body)), now);
    }

    pub fn unserved(&mut self, resource: Resource<'_>, now: Instant) {
        if self.follows(resource) {
            self.show(resource, Id::of(resource), State::Absent, now);
        }
    }

    pub fn reply(&mut self, reply: &ShownReply<'_>, now: Instant) {
        let (subject, code) = (reply.subject, reply.code);
        let (resource, id) = (subject.key.resource(), Self::id_of(&subject.key));
        if !self.follows(resource) {
            return;
        }
        let known = self.last.peek(&id).map(|last| last.state);
        // For a reply that shows no version: it is a change if the same request last got another.
        let request = Id::of((id, subject.verb, subject.is_status));
        match reply.evidence {
            Evidence::Object(_, revision) => {
                let state = State::At(revision.version);
                // A create where the operator has seen an object shows that someone deleted it.
                let was_there =
                    matches!(known, Some(State::At(_) | State::Exists)) && known != Some(state);
                let is_own = match code {
                    StatusCode::CREATED => !was_there,
                    _ => reply.names_version,
                };
                match is_own {
                    true => self.own_change(resource, id, revision.version, (reply.sent, now)),
                    false => self.show(resource, id, state, now),
                }
            }
            Evidence::Absent { .. } => self.show(resource, id, State::Absent, now),
            Evidence::Exists if matches!(known, Some(State::At(_))) => {}
            Evidence::Exists => self.show(resource, id, State::Exists, now),
            Evidence::Nothing if code != StatusCode::FORBIDDEN => {}
            _ if code == StatusCode::CREATED && subject.access == Access::DryRun => {
                self.show(resource, id, State::Absent, now)
            }
            _ if code.is_client_error() && code != StatusCode::CONFLICT => {
                self.show(resource, request, State::Digest(Id::of(code)), now)
            }
            Evidence::Deleted(objects) if objects.is_empty() => {
                self.show(resource, request, State::Absent, now)
            }
            _ if subject.access == Access::Read && reply.body.is_some() => {
                self.show(resource, request, State::Content(Id::of(reply.body)), now)
            }
            _ => self.unknown(resource, now),
        }
    }

    /// A local answer can hold a status that only the proxy's own watch has seen.
    pub fn answer(&mut self, key: &ObjectKey, version: ResourceVersion, now: Instant) {
        if self.is_needed {
            self.show(key.resource(), Self::id_of(key), State::At(version), now);
        }
    }

    /// The operator has been shown something that the proxy could not read.
    pub fn unknown(&mut self, resource: Resource<'_>, now: Instant) {
        if self.follows(resource) {
            self.other = Some(now);
            self.count_change(resource, now);
        }
    }

    pub fn bytes(&self) -> usize {
        self.last.bytes()
    }

    fn show(&mut self, resource: Resource<'_>, subject: Id, state: State, now: Instant) {
        let counted = *self.counter(resource);
        match self.last.touch(&subject).filter(|last| last.state == state) {
            Some(last) if !state.may_return() || last.counted == counted => return,
            // It is not counted, or two absences would outdate each other for ever.
            Some(last) => last.counted = counted,
            None => self.remember(resource, subject, state, now),
        }
        self.recent.push_back(Change {
            subject,
            state,
            shown: now,
        });
        if self.recent.len() > MAX_RECENT {
            let oldest = self.recent.pop_front();
            self.other = self.other.max(oldest.map(|change| change.shown));
        }
    }

    fn own_change(
        &mut self,
        resource: Resource<'_>,
        subject: Id,
        version: ResourceVersion,
        (sent, now): (Instant, Instant),
    ) {
        // Its event often arrives before its reply.
        let state = State::At(version);
        let is_its_event = |it: &Change| (it.subject, it.state) == (subject, state);
        self.recent
            .retain(|change| change.shown < sent || !is_its_event(change));
        let is_known = self
            .last
            .peek(&subject)
            .is_some_and(|last| last.state == state);
        if !is_known && !self.has_just_shown_newer(subject, version, now) {
            self.remember(resource, subject, state, now);
        }
    }

    fn has_just_shown_newer(&self, subject: Id, version: ResourceVersion, now: Instant) -> bool {
        self.last.peek(&subject).is_some_and(|last| {
            matches!(last.state, State::At(known) if version < known) && now - last.shown < TRAILING
        })
    }

    fn remember(&mut self, resource: Resource<'_>, subject: Id, state: State, now: Instant) {
        self.count_change(resource, now);
        let counted = *self.counter(resource);
        self.last.put(
            subject,
            Last {
                state,
                shown: now,
                counted,
            },
        );
    }

    fn count_change(&mut self, resource: Resource<'_>, now: Instant) {
        *self.counter(resource) += 1;
        if DEFINING.contains(&resource) {
            self.apis_changed = Some(now);
        }
    }

    fn counter(&mut self, resource: Resource<'_>) -> &mut u64 {
        &mut self.counters[ScopeHash::of(resource).index_below(COUNTERS)]
    }
}
