//! The imagined apiserver: the objects that one process has touched, and the engine's own calls.

use std::collections::BTreeMap;

use foldhash::HashMap;
use http::{Method, StatusCode};
use lru::LruCache;
use serde_json::json;

use super::{Replay, wire};
use crate::{
    api::{
        resource::Resource,
        route::{Route, Verb, decode_path},
    },
    engine::{ConnectionId, Effect, OwnReply, OwnRequest, RequestId},
    estimate::{
        history::{Marks, hash},
        rights::Rights,
    },
};

/// About as many as the ledger holds. One that is forgotten counts as changed.
const MOST_OBJECTS: usize = 30_000;

/// The sidecar's own requests.
#[derive(Clone, Copy, Default)]
pub struct Own {
    pub requests: u64,
    /// A watch has two.
    pub records: u64,
    /// Apart from the other requests. They leave no record.
    pub health_checks: u64,
}

/// An object, or with an empty name some object of a collection.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub resource: Resource<'a>,
    pub namespace: &'a str,
    pub name: &'a str,
}

#[derive(Clone, Copy, Default)]
pub struct State {
    pub version: u64,
    pub marks: Marks,
    pub exists: bool,
    pub is_deleting: bool,
}

struct Stored {
    state: State,
    address: Address,
    /// As JSON members.
    names: Box<str>,
}

/// Hashes of a place's parts. For a watch, `None` is all.
#[derive(Clone, Copy)]
struct Address {
    resource: u64,
    namespace: Option<u64>,
    name: Option<u64>,
}

pub struct Cluster<'r> {
    rights: &'r Rights,
    account: u32,
    pub version: u64,
    objects: LruCache<u64, Stored>,
    /// The engine's watches, and whether each gets whole objects.
    watches: BTreeMap<RequestId, (Address, bool)>,
    pub own: Own,
    /// How many rules reviews each namespace has had. They are not among `own`.
    pub reviews: HashMap<u64, u64>,
    has_refused_a_watch: bool,
}

impl Own {
    pub(super) fn add_one(&mut self) {
        self.requests += 1;
        self.records += 1;
    }
}

impl Address {
    fn of(place: Place<'_>) -> Self {
        let part = |text: &str| (!text.is_empty()).then(|| hash(text));
        Self {
            resource: hash(place.resource),
            namespace: part(place.namespace),
            name: part(place.name),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        self.resource == other.resource
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}

impl Place<'_> {
    fn key(&self) -> u64 {
        hash((self.resource, self.namespace, self.name))
    }
}

impl<'r> Cluster<'r> {
    pub fn new(rights: &'r Rights, account: u32) -> Self {
        Self {
            rights,
            account,
            version: 1,
            objects: LruCache::unbounded(),
            watches: BTreeMap::new(),
            own: Own::default(),
            reviews: HashMap::default(),
            has_refused_a_watch: false,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn state(&mut self, place: Place<'_>) -> Option<State> {
        self.objects.get(&place.key()).map(|it| it.state)
    }

    pub fn show(&self, place: Place<'_>) -> Vec<u8> {
        let stored = self.objects.peek(&place.key());
        stored.map_or_else(Vec::new, |it| {
            wire::object(&it.names, &it.state, true).into()
        })
    }

    /// Without an event.
    pub fn store(&mut self, place: Place<'_>, state: State) -> &mut State {
        if self.objects.len() >= MOST_OBJECTS && !self.objects.contains(&place.key()) {
            self.objects.pop_lru();
        }
        let stored = self.objects.get_or_insert_mut(place.key(), || Stored {
            state,
            address: Address::of(place),
            names: wire::names(place.namespace, place.name).into(),
        });
        stored.state = state;
        &mut stored.state
    }

    /// The body of the reply to one of the engine's requests, which is `None` for a watch.
    fn answer(&mut self, get: &OwnRequest) -> Result<Option<String>, StatusCode> {
        if let Some(review) = &get.body {
            *self.reviews.entry(hash(review)).or_default() += 1;
            return Ok(Some(wire::review(!self.has_refused_a_watch)));
        }
        let (path, query) = get.target.split_once('?').unwrap_or((&get.target, ""));
        let path = decode_path(path);
        let route = Route::parse(&Method::GET, &path, query);
        let selector = route.query.get("fieldSelector").unwrap_or_default();
        let scope = Address::of(Place {
            resource: route.resource,
            namespace: route.namespace,
            name: selector.strip_prefix("metadata.name=").unwrap_or_default(),
        });
        match path.starts_with("/api") {
            true => self.own.add_one(),
            false => self.own.health_checks += 1,
        }
        self.own.records += u64::from(route.verb == Verb::Watch);
        match route.verb {
            // A right that the log does not show is assumed, and the result says so.
            _ if self
                .rights
                .may_watch(self.account, route.resource, route.namespace)
                == Some(false) =>
            {
                self.has_refused_a_watch = true;
                Err(StatusCode::FORBIDDEN)
            }
            Verb::Watch => {
                self.watches
                    .insert(get.id, (scope, !get.accept.contains("Partial")));
                Ok(None)
            }
            Verb::List => {
                let is_survey = route.query.get("limit").is_none_or(|limit| limit != "1");
                let objects = self
                    .objects
                    .iter()
                    .map(|(_, it)| it)
                    .take_while(|_| is_survey);
                let objects = objects.filter(|it| it.state.exists && scope.covers(&it.address));
                let items: Vec<_> = objects
                    .map(|it| wire::object(&it.names, &it.state, false))
                    .collect();
                Ok(Some(wire::list(
                    "PartialObjectMetadata",
                    self.version,
                    &items,
                )))
            }
            _ => Ok(Some(self.discovery(&path))),
        }
    }

    fn discovery(&self, path: &str) -> String {
        let group = path
            .strip_prefix("/apis/")
            .and_then(|it| it.split('/').next());
        let mut resources = Vec::new();
        for (plural, has_status) in self.rights.resources(group.unwrap_or_default()) {
            resources.push(json!({"name": plural, "verbs": ["watch"]}));
            resources.extend(has_status.then(|| json!({"name": format!("{plural}/status")})));
        }
        json!({"resources": resources}).to_string()
    }
}

impl Replay<'_> {
    /// Stores a new version. Its event is for [`Self::announce`] to send.
    pub(super) fn change(&mut self, place: Place<'_>, state: State) -> State {
        self.cluster.version += 1;
        let version = self.cluster.version;
        *self.cluster.store(place, State { version, ..state })
    }

    /// Tells the engine's watches of the object as it is now.
    pub(super) fn announce(&mut self, place: Place<'_>) {
        let Some(stored) = self.cluster.objects.peek(&place.key()) else {
            return;
        };
        let kind = if stored.state.exists {
            "MODIFIED"
        } else {
            "DELETED"
        };
        let watches = self.cluster.watches.iter();
        let watches = watches.filter(|(_, (scope, _))| scope.covers(&stored.address));
        let event = |(call, (_, is_whole)): (&RequestId, &(_, bool))| {
            let object = wire::object(&stored.names, &stored.state, *is_whole);
            (
                *call,
                format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n"),
            )
        };
        for (call, event) in watches.map(event).collect::<Vec<_>>() {
            self.enter(|engine, now| engine.own_reply(call, OwnReply::Data(event.as_bytes()), now));
        }
    }

    /// Moves the version of each own watch, as etcd's progress notifications do.
    pub(super) fn bookmark_own_watches(&mut self) {
        self.cluster.version += 1;
        let bookmark = wire::bookmark(self.cluster.version);
        for call in self.cluster.watches.keys().copied().collect::<Vec<_>>() {
            self.enter(|engine, now| {
                engine.own_reply(call, OwnReply::Data(bookmark.as_bytes()), now)
            });
        }
    }

    /// Carries out the engine's effects, each at once.
    pub(super) fn serve_own(&mut self) {
        while let effects = self.engine.effects()
            && !effects.is_empty()
        {
            for effect in effects {
                match effect {
                    Effect::Send(get) => self.serve(&get),
                    Effect::Cancel(call) => {
                        self.cluster.watches.remove(&call);
                        self.watches.ended(call);
                    }
                    Effect::HandBack(hand_back) => self.hand_back(&hand_back),
                    Effect::Tell(_) => {}
                }
            }
        }
    }

    fn serve(&mut self, get: &OwnRequest) {
        let (answer, headers) = (self.cluster.answer(get), self.headers.clone());
        let head = OwnReply::Head {
            code: answer.as_ref().err().copied().unwrap_or(StatusCode::OK),
            headers: headers.of(wire::Kind::Json),
            link: Some(ConnectionId(0)),
        };
        let body = answer
            .iter()
            .flatten()
            .flat_map(|it| [OwnReply::Data(it.as_bytes()), OwnReply::End]);
        for news in [head].into_iter().chain(body) {
            self.enter(|engine, now| engine.own_reply(get.id, news, now));
        }
    }
}
