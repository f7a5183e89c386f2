//! A fake apiserver. It stores the objects that one process has touched, and answers and counts the
//! engine's own requests.

use std::collections::BTreeMap;

use foldhash::HashMap;
use http::Method;
use lru::LruCache;
use serde_json::json;

use super::placeholders::{self, Content, ObjectState};
use crate::{
    api::{
        resource::Resource,
        route::{Route, Verb, decode_path},
    },
    engine::{OwnRequest, RequestId},
    estimate::{
        accounts::AccountId,
        hash::hash,
        resources::ServedResources,
        rights::{WatchRight, WatchRights},
    },
};

/// About as many objects as the engine can track. An object that is forgotten counts as changed.
const MAX_OBJECTS: usize = 30_000;

/// The requests that a sidecar has made on its own behalf.
#[derive(Default)]
pub struct OwnRequestCounts {
    /// All but the health checks and the rules reviews.
    pub requests: u64,
    /// The audit records of `requests`. A watch has two.
    pub records: u64,
    /// Health checks leave no audit record.
    pub health_checks: u64,
    /// The rules reviews, by a hash of their body, which names the namespace.
    pub reviews_by_namespace: HashMap<u64, u64>,
}

impl OwnRequestCounts {
    /// Counts `count` requests that leave one record each.
    pub(super) fn add(&mut self, count: u64) {
        self.requests += count;
        self.records += count;
    }
}

/// Names an object.
#[derive(Clone, Copy)]
pub struct ObjectRef<'a> {
    resource: Resource<'a>,
    /// Empty for a cluster-scoped object.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ObjectRef<'a> {
    /// Names the object `name` in the resource and namespace of `route`.
    pub fn new(route: &Route<'a>, name: &'a str) -> Self {
        Self {
            resource: route.resource,
            namespace: route.namespace,
            name,
        }
    }

    /// Names a made-up object, whose changes stand for changes to any object in the collection.
    pub fn any_in(route: &Route<'a>) -> Self {
        // No real object can have this name.
        Self::new(route, "%")
    }

    fn key(&self) -> u64 {
        hash((self.resource, self.namespace, self.name))
    }
}

struct StoredObject {
    state: ObjectState,
    scope: Scope,
    /// The result of [`placeholders::name_members`].
    name_members: Box<str>,
}

/// Hashes of a resource, a namespace and a name. For a list or a watch, `None` matches any.
#[derive(Clone, Copy)]
struct Scope {
    resource: u64,
    namespace: Option<u64>,
    name: Option<u64>,
}

impl Scope {
    fn of_object(object: ObjectRef<'_>) -> Self {
        let hash_unless_empty = |text: &str| (!text.is_empty()).then(|| hash(text));
        Self {
            resource: hash(object.resource),
            namespace: hash_unless_empty(object.namespace),
            name: hash_unless_empty(object.name),
        }
    }

    fn of_list_or_watch(route: &Route<'_>) -> Self {
        let selector = route.query.get("fieldSelector").unwrap_or_default();
        let name = selector.strip_prefix("metadata.name=").unwrap_or_default();
        Self::of_object(ObjectRef::new(route, name))
    }

    fn covers(&self, object: &Self) -> bool {
        self.resource == object.resource
            && (self.namespace.is_none() || self.namespace == object.namespace)
            && (self.name.is_none() || self.name == object.name)
    }
}

struct OwnWatch {
    scope: Scope,
    content: Content,
}

/// The fake apiserver's response to one of the engine's own requests.
pub enum OwnResponse {
    /// A 200 with this complete body.
    Body(String),
    /// A 200 whose body is a stream of events.
    WatchOpened,
    Forbidden,
}

/// The cluster as one simulated sidecar sees it.
pub struct FakeApiserver<'r> {
    resources: &'r ServedResources,
    rights: &'r WatchRights,
    account: AccountId,
    /// Whether a list or a watch is allowed if the log does not show the right to it.
    assumes_rights: bool,
    /// The newest resourceVersion.
    version: u64,
    objects: LruCache<u64, StoredObject>,
    watches: BTreeMap<RequestId, OwnWatch>,
    has_refused_a_watch: bool,
    pub(super) own_requests: OwnRequestCounts,
}

impl<'r> FakeApiserver<'r> {
    /// Creates an apiserver without objects, which authorizes requests as those of `account`.
    pub fn new(
        resources: &'r ServedResources,
        rights: &'r WatchRights,
        account: AccountId,
        assumes_rights: bool,
    ) -> Self {
        Self {
            resources,
            rights,
            account,
            assumes_rights,
            version: 1,
            objects: LruCache::unbounded(),
            watches: BTreeMap::new(),
            has_refused_a_watch: false,
            own_requests: OwnRequestCounts::default(),
        }
    }

    /// Returns the newest resourceVersion.
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// Raises the newest resourceVersion, and returns it.
    pub(super) fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    /// Returns an object's state, and marks the object as recently used.
    pub(super) fn state(&mut self, object: ObjectRef<'_>) -> Option<ObjectState> {
        self.objects.get(&object.key()).map(|stored| stored.state)
    }

    /// Returns an object as the body of a reply.
    pub(super) fn body_of(&self, object: ObjectRef<'_>) -> Vec<u8> {
        let Some(stored) = self.objects.peek(&object.key()) else {
            return Vec::new();
        };
        placeholders::object(&stored.name_members, &stored.state, Content::WholeObject).into()
    }

    /// Stores a state as it is, with no new version and no event.
    pub(super) fn store(&mut self, object: ObjectRef<'_>, state: ObjectState) {
        if self.objects.len() >= MAX_OBJECTS && !self.objects.contains(&object.key()) {
            self.objects.pop_lru();
        }
        let stored = self
            .objects
            .get_or_insert_mut(object.key(), || StoredObject {
                state,
                scope: Scope::of_object(object),
                name_members: placeholders::name_members(object.namespace, object.name).into(),
            });
        stored.state = state;
    }

    /// Stores a state under a new version, and returns the result. The caller sends the event.
    pub(super) fn store_new_version(
        &mut self,
        object: ObjectRef<'_>,
        mut state: ObjectState,
    ) -> ObjectState {
        state.version = self.next_version();
        self.store(object, state);
        state
    }

    /// Whether the engine has an own watch open.
    pub(super) fn has_open_watches(&self) -> bool {
        !self.watches.is_empty()
    }

    /// Returns the engine's own watches.
    pub(super) fn open_watches(&self) -> Vec<RequestId> {
        self.watches.keys().copied().collect()
    }

    /// Ends an own watch. Any other id is ignored.
    pub(super) fn close_watch(&mut self, id: RequestId) {
        self.watches.remove(&id);
    }

    /// Returns an event with the object's current state for each own watch that covers the object.
    pub(super) fn events_for(&self, object: ObjectRef<'_>) -> Vec<(RequestId, String)> {
        let Some(stored) = self.objects.peek(&object.key()) else {
            return Vec::new();
        };
        let mut events = Vec::new();
        for (id, watch) in &self.watches {
            if watch.scope.covers(&stored.scope) {
                let event =
                    placeholders::watch_event(&stored.name_members, &stored.state, watch.content);
                events.push((*id, event));
            }
        }
        events
    }

    /// Counts and answers one of the engine's own requests.
    pub(super) fn respond(&mut self, request: &OwnRequest) -> OwnResponse {
        // The only own request with a body is a rules review.
        if let Some(review) = &request.body {
            let reviews = &mut self.own_requests.reviews_by_namespace;
            *reviews
                .entry(hash((review, &request.impersonation)))
                .or_default() += 1;
            return OwnResponse::Body(placeholders::rules_review(!self.has_refused_a_watch));
        }
        let target = &request.target;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = decode_path(path);
        let route = Route::parse(&Method::GET, &path, query);
        self.count(&path, route.verb);

        let right = self
            .rights
            .get(self.account, route.resource, route.namespace);
        let is_refused = match right {
            WatchRight::Granted => false,
            WatchRight::Refused => true,
            WatchRight::Unknown => route.is_resource() && !self.assumes_rights,
        };
        if is_refused {
            self.has_refused_a_watch = true;
            return OwnResponse::Forbidden;
        }
        match route.verb {
            Verb::Watch => {
                self.open_watch(request, &route);
                OwnResponse::WatchOpened
            }
            Verb::List => OwnResponse::Body(self.list(&route)),
            // What remains is discovery or a health check. Both get this body.
            _ => OwnResponse::Body(self.discovery(&path)),
        }
    }

    fn count(&mut self, path: &str, verb: Verb) {
        if path.starts_with("/api") {
            self.own_requests.add(1);
        } else {
            self.own_requests.health_checks += 1;
        }
        if verb == Verb::Watch {
            self.own_requests.records += 1;
        }
    }

    fn open_watch(&mut self, request: &OwnRequest, route: &Route<'_>) {
        let content = if request.accept.contains("Partial") {
            Content::MetadataOnly
        } else {
            Content::WholeObject
        };
        let scope = Scope::of_list_or_watch(route);
        self.watches.insert(request.id, OwnWatch { scope, content });
    }

    fn list(&self, route: &Route<'_>) -> String {
        // With `limit=1` the engine wants only the version. Any other list is a relist.
        if route.query.get("limit").is_some_and(|limit| limit == "1") {
            return placeholders::metadata_list(self.version, &[]);
        }
        let scope = Scope::of_list_or_watch(route);
        let mut items = Vec::new();
        for (_, stored) in &self.objects {
            if stored.state.exists && scope.covers(&stored.scope) {
                items.push(placeholders::object(
                    &stored.name_members,
                    &stored.state,
                    Content::MetadataOnly,
                ));
            }
        }
        placeholders::metadata_list(self.version, &items)
    }

    fn discovery(&self, path: &str) -> String {
        let group = match path.strip_prefix("/apis/") {
            Some(rest) => rest.split('/').next().unwrap_or_default(),
            None => "",
        };
        let mut resources = Vec::new();
        for (plural, resource) in self.resources.in_group(group) {
            resources.push(json!({"name": plural, "verbs": ["watch"]}));
            if resource.has_status {
                resources.push(json!({"name": format!("{plural}/status")}));
            }
        }
        json!({"resources": resources}).to_string()
    }
}
