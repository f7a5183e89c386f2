//! What the operator was last shown of each thing, and when that last changed.
//! `rules/reads/shown.rs` says why that matters, and what a reply shows.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use http::StatusCode;

use super::cache::{Cache, Weighed};
use crate::{
    api::{
        ResourceVersion,
        event::{Event, EventKind},
        id::Id,
        media::Encoding,
        object::Object,
        resource::Resource,
        route::Route,
    },
    engine::{
        rules::reads::{
            document::DEFINING,
            shown::{self, ObjectReply, Showing, ShownState},
        },
        types::{ObjectKey, ScopeHash},
    },
};

/// An older change can no longer turn out to be the operator's own.
const MAX_RECENT: usize = 64;
/// A watch trails the replies. An older version that comes later than this is from a restored etcd.
const TRAILING: Duration = Duration::from_secs(10);
/// Resources that share a counter cost each other a forward now and then.
const COUNTERS: usize = 256;
/// What documents are counted under.
const NO_RESOURCE: Resource<'static> = Resource {
    group: "",
    plural: "",
};

/// The shown changes. A thing that finds no room here counts as changed whenever it is shown.
pub struct ShownChanges {
    /// Without a flag that answers reads, nothing is kept and nothing has to be parsed.
    is_needed: bool,
    /// By the hash of an object, a list or a request.
    last_shown: Cache<Id, LastShown>,
    /// By resource, how often a state has differed from the last. See [`ShownState::may_return`].
    counters: [u64; COUNTERS],
    recent: VecDeque<ShownChange>,
    /// The time of the last change that is not among the recent ones.
    last_other_change: Option<Instant>,
    /// When a CRD or an APIService last changed, by whoever's hand.
    apis_changed: Option<Instant>,
}

#[derive(Clone, Copy)]
struct LastShown {
    state: ShownState,
    at: Instant,
    /// Its resource's counter at that time.
    counter: u64,
}

impl Weighed for LastShown {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

struct ShownChange {
    subject: Id,
    state: ShownState,
    at: Instant,
}

/// A hash that is shared by the lists that select the same objects.
pub fn list_id(route: &Route<'_>) -> Id {
    let parameters = ["labelSelector", "fieldSelector", "limit"].map(|name| route.query.get(name));
    Id::of(("list", route.resource, route.namespace, parameters))
}

/// Hashes the items of a list as they pass through.
pub struct ShownList {
    id: Id,
    items: Id,
    /// It is a later page, and has had no item yet.
    needs_first_item: bool,
}

impl ShownList {
    /// For one page of a list.
    pub fn new(route: &Route<'_>) -> Self {
        let token = route.query.get("continue");
        let is_later_page = token.is_some_and(|token| !token.is_empty());
        let mut id = list_id(route);
        if is_later_page {
            id = Id::of(id);
        }
        Self {
            id,
            items: Id::of(()),
            needs_first_item: is_later_page,
        }
    }

    /// Takes in the next item.
    pub fn add(&mut self, object: &Object<'_>) {
        // A page's token holds the list's version, and so differs each time. Its first item does not.
        if self.needs_first_item {
            self.needs_first_item = false;
            self.id = Id::of((self.id, &object.namespace, &object.name));
        }
        let version = object
            .revision()
            .ok()
            .map(|revision| revision.version.get());
        self.items = Id::of((self.items, &object.namespace, &object.name, version));
    }
}

impl ShownChanges {
    pub(super) fn new(is_needed: bool, budget: usize) -> Self {
        Self {
            is_needed,
            last_shown: Cache::new(budget),
            counters: [0; COUNTERS],
            recent: VecDeque::new(),
            last_other_change: None,
            apis_changed: None,
        }
    }

    /// Whether a reply to a request that was `sent` then may be older than a shown change. Changes
    /// of the reply's `own` object or list don't count: it is checked against those itself.
    pub fn outdate(&self, sent: Instant, own: Id) -> bool {
        let newest_first = self.recent.iter().rev();
        let mut since = newest_first.take_while(|change| change.at >= sent);
        self.last_other_change >= Some(sent) || since.any(|change| change.subject != own)
    }

    /// When the operator was last shown a change of a CRD or an APIService.
    pub fn apis_changed(&self) -> Option<Instant> {
        self.apis_changed
    }

    /// Whether all that the operator is shown of the resource has to be read.
    pub fn follows(&self, resource: Resource<'_>) -> bool {
        self.is_needed && shown::counts(resource)
    }

    /// The operator is shown a watch event.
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
        let id = ObjectKey::id_of(resource, &object.namespace, &object.name);
        if event.kind == EventKind::Deleted {
            // A deletion is a change even after a 404, since the object has existed in between.
            self.last_shown.remove(&id);
            return self.show(resource, id, ShownState::Absent, now);
        }
        if resource == Resource::LEASES {
            return self.lease(id, StatusCode::OK, event.body(), now);
        }
        let Ok(revision) = object.revision() else {
            return self.unknown(resource, now);
        };
        if !self.has_just_shown_newer(id, revision.version, now) {
            self.show(resource, id, ShownState::At(revision.version), now);
        }
    }

    /// The operator is shown a reply or an event about the Lease with this [`ObjectKey::id`].
    pub fn lease(
        &mut self,
        id: Id,
        code: StatusCode,
        body: Option<(&[u8], Encoding)>,
        now: Instant,
    ) {
        match shown::in_lease(code, body) {
            Showing::Nothing => {}
            Showing::Object(state) => self.show(Resource::LEASES, id, state, now),
            _ => self.unknown(Resource::LEASES, now),
        }
    }

    /// The operator is shown a page of a list.
    pub fn list(&mut self, resource: Resource<'_>, list: ShownList, now: Instant) {
        self.show(resource, list.id, ShownState::Summary(list.items), now);
    }

    /// The operator is shown discovery, `/version` or a schema. `id` stands for the request.
    pub fn document(&mut self, id: Id, body: Option<&[u8]>, now: Instant) {
        self.show(NO_RESOURCE, id, ShownState::Content(Id::of(body)), now);
    }

    /// The operator is shown that the cluster does not serve a resource.
    pub fn unserved(&mut self, resource: Resource<'_>, now: Instant) {
        if self.follows(resource) {
            self.show(resource, Id::of(resource), ShownState::Absent, now);
        }
    }

    /// The operator is shown the reply to a request on one object, which was `sent` then.
    pub fn reply(&mut self, reply: &ObjectReply<'_>, sent: Instant, now: Instant) {
        let subject = reply.subject;
        let resource = subject.key.resource();
        if !self.follows(resource) {
            return;
        }
        let id = subject.key.id();
        let last = self.last_shown.peek(&id).map(|last| last.state);
        match shown::in_reply(reply, last) {
            Showing::Nothing => {}
            Showing::Object(state) => self.show(resource, id, state, now),
            Showing::Outcome(state) => {
                let request = Id::of((id, subject.verb, subject.is_status));
                self.show(resource, request, state, now);
            }
            Showing::OwnWrite(version) => self.own_write(resource, id, version, sent, now),
            Showing::Unknown => self.unknown(resource, now),
        }
    }

    /// The operator gets a local answer. It can hold a status that only the own watch has seen.
    pub fn answer(&mut self, key: &ObjectKey, version: ResourceVersion, now: Instant) {
        if self.is_needed {
            self.show(key.resource(), key.id(), ShownState::At(version), now);
        }
    }

    /// The operator is shown something that the proxy could not read.
    pub fn unknown(&mut self, resource: Resource<'_>, now: Instant) {
        if self.follows(resource) {
            self.last_other_change = Some(now);
            self.count_change(resource, now);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.last_shown.bytes()
    }

    fn show(&mut self, resource: Resource<'_>, subject: Id, state: ShownState, now: Instant) {
        let counter = *self.counter(resource);
        match self.last_shown.touch(&subject) {
            Some(last) if last.state == state => {
                if !state.may_return() || last.counter == counter {
                    return;
                }
                // This change is not counted, or two absences would outdate each other for ever.
                last.counter = counter;
            }
            _ => self.remember(resource, subject, state, now),
        }
        self.recent.push_back(ShownChange {
            subject,
            state,
            at: now,
        });
        if self.recent.len() > MAX_RECENT
            && let Some(oldest) = self.recent.pop_front()
        {
            self.last_other_change = self.last_other_change.max(Some(oldest.at));
        }
    }

    fn own_write(
        &mut self,
        resource: Resource<'_>,
        subject: Id,
        version: ResourceVersion,
        sent: Instant,
        now: Instant,
    ) {
        let state = ShownState::At(version);
        // The write's event often arrives before its reply, and was then taken for a change.
        let is_its_event = |change: &ShownChange| {
            change.subject == subject && change.state == state && change.at >= sent
        };
        self.recent.retain(|change| !is_its_event(change));
        let last = self.last_shown.peek(&subject);
        let is_known = last.is_some_and(|last| last.state == state);
        if !is_known && !self.has_just_shown_newer(subject, version, now) {
            self.remember(resource, subject, state, now);
        }
    }

    fn has_just_shown_newer(&self, subject: Id, version: ResourceVersion, now: Instant) -> bool {
        let Some(last) = self.last_shown.peek(&subject) else {
            return false;
        };
        matches!(last.state, ShownState::At(newer) if version < newer) && now - last.at < TRAILING
    }

    fn remember(&mut self, resource: Resource<'_>, subject: Id, state: ShownState, now: Instant) {
        self.count_change(resource, now);
        let last = LastShown {
            state,
            at: now,
            counter: *self.counter(resource),
        };
        self.last_shown.put(subject, last);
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
