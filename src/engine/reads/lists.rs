//! `--cache-lists`: the kept lists, and an index by which an observation finds those that it concerns.

use std::{collections::BTreeMap, time::Instant};

use foldhash::HashMap;
use http::StatusCode;

use super::{SHARE, observe};
use crate::{
    api::{
        id::Id,
        object::ExpectedForm,
        reply::Reply,
        resource::Resource,
        route::{Route, Verb},
        rules_review::Attributes,
        selector::Selector,
    },
    engine::{
        rules::{
            fingerprint::Fingerprint,
            freshness::{Backing, Checkpoint, Freshness},
            reads::{
                list::{self, Facts, ListContents},
                replay_key,
            },
        },
        store::{Cache, Dropped, Store, Weighed, list_id},
        types::{
            Answer, FieldSelector, Incoming, ObjectKey, Observation, Reason, ResourceKey,
            ResourceSet, ScopeHash, Settings, WatchNeed,
        },
    },
};

/// Each observation visits the kept lists of its resource and namespace, so there are no more than this.
const MOST_IN_A_NAMESPACE: usize = 256;

/// A list that has been asked for.
struct KnownList {
    /// Its resource and namespace, and its one name if it selects by that.
    scope: ObjectKey,
    sent: Instant,
    /// The reply, or why there is none to replay.
    replay: Result<Box<Replay>, Reason>,
}

struct Replay {
    answer: Answer,
    contents: ListContents,
    /// Its watch was refused. Until there is one, nothing but `--max-stale` limits it.
    is_watch_forbidden: bool,
}

impl Weighed for KnownList {
    fn weight(&self) -> usize {
        let replay = match &self.replay {
            Ok(replay) => size_of::<Replay>() + replay.answer.bytes() + replay.contents.bytes,
            Err(_) => 0,
        };
        size_of::<Self>() + 2 * self.scope.as_str().len() + replay
    }
}

/// What is kept of a resource that has been listed.
#[derive(Default)]
struct ListedResource {
    freshness: Freshness,
    /// The lists that have a replay, by namespace.
    replays: BTreeMap<Box<str>, Vec<Fingerprint>>,
}

/// What is known of a list when it is asked for.
pub struct ListLookup {
    key: Fingerprint,
    /// The reply to replay, or why there is none.
    pub outcome: Result<ListHit, Reason>,
}

/// A list that may be replayed.
pub struct ListHit {
    pub answer: Answer,
    digest: Id,
}

/// What is remembered of a list while it is forwarded.
pub struct SentList {
    key: Fingerprint,
    scope: ObjectKey,
    fields: Option<FieldSelector>,
    selector: Selector,
    api_version: String,
    sent: Instant,
    /// `None` if its resource had not been listed before.
    checkpoint: Option<Checkpoint>,
    is_repeat: bool,
    /// A write or a changed CRD could still take effect after it, with nothing more to show that.
    is_premature: bool,
    /// In observe mode, the digest of the items that would have been replayed.
    withheld: Option<Id>,
}

impl SentList {
    /// Whether observe mode has withheld a replay for it.
    pub fn is_observed(&self) -> bool {
        self.withheld.is_some()
    }

    /// Whether the reply's body has to be read. Most lists come once, and those are not held up.
    pub fn needs_body(&self, code: StatusCode) -> bool {
        self.is_repeat && code == StatusCode::OK
    }

    fn read(&self, reply: &Reply<'_>) -> Option<ListContents> {
        let expected_form = ExpectedForm::new(&self.api_version, "");
        ListContents::read(
            self.scope.resource(),
            self.selector.clone(),
            expected_form,
            reply,
        )
    }
}

/// The table of lists.
pub struct Lists {
    settings: Settings,
    known: Cache<Fingerprint, KnownList>,
    resources: HashMap<ScopeHash, ListedResource>,
}

impl Lists {
    /// An empty table.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            known: Cache::new(settings.max_bytes / SHARE),
            resources: HashMap::default(),
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.known.bytes()
    }

    /// How many lists have found no room, or had to make some.
    pub fn losses(&self) -> u64 {
        self.known.losses()
    }

    /// `None` unless the request is a list that may be kept.
    pub fn look_up(
        &mut self,
        incoming: &Incoming<'_>,
        store: &mut Store,
        now: Instant,
    ) -> Option<ListLookup> {
        if !self.settings.cache_lists || !list::is_replayable(incoming) {
            return None;
        }
        let key = replay_key(incoming)?;
        let outcome = match self.known.touch(&key) {
            Some(known) => known.check(incoming, store, now),
            None => Err(Reason::New),
        };
        Some(ListLookup { key, outcome })
    }

    /// Starts a forward, and says why. If the lookup has found a replay, that is withheld.
    pub fn begin_forward(
        &self,
        lookup: ListLookup,
        incoming: &Incoming<'_>,
        store: &Store,
        now: Instant,
    ) -> (Reason, SentList) {
        let route = incoming.route;
        let (reason, withheld) = match lookup.outcome {
            Ok(hit) => (Reason::Observed, Some(hit.digest)),
            Err(reason) => (reason, None),
        };
        let selector = Selector::of(route.query);
        let name = selector.required_name().unwrap_or_default();
        let resource = self.resource(route.resource);
        let sent = SentList {
            key: lookup.key,
            scope: ObjectKey::new(route.resource, route.namespace, name),
            fields: fields_to_watch(route, name),
            selector,
            api_version: route.version.to_owned(),
            sent: now,
            checkpoint: resource.map(|resource| resource.freshness.checkpoint()),
            is_repeat: reason != Reason::New,
            is_premature: store.pending_writes.any_on(route.resource, now)
                || store.is_being_redefined(route.resource, now),
            withheld,
        };
        (reason, sent)
    }

    /// In observe mode. An enforcing proxy would not have had this reply, so it is not kept.
    pub fn compare(
        &self,
        list: &SentList,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
        store: &mut Store,
        now: Instant,
    ) {
        let resource = list.scope.resource();
        let is_doubted = match (self.resource(resource), list.checkpoint) {
            (Some(listed), Some(sent)) => listed.freshness.is_doubted_since(sent),
            _ => true,
        };
        // The replay would have come before a write that has passed through since.
        let is_overtaken = is_doubted || store.pending_writes.any_on(resource, now);
        let is_refusal = matches!(code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if is_overtaken && !is_refusal {
            return;
        }
        let is_same = || match reply {
            // One that has grown a second page has no contents, and differs.
            Some(reply) if reply.body().is_some() => {
                list.read(reply).map(|real| real.digest) == list.withheld
            }
            _ => true,
        };
        let has_body = reply.is_some_and(|reply| reply.body().is_some());
        if has_body || code != StatusCode::OK {
            store.observer.note_compared(code);
        }
        if let Some(difference) = observe::difference(StatusCode::OK, code, is_same) {
            store.observer.mismatched(list.scope.clone(), difference);
        }
    }

    /// Takes in a list that has succeeded, and keeps it if it may be replayed. Returns the watch that
    /// it lacks, if it does. Tell [`Self::lacks_watch`] why there is none.
    pub fn replied(
        &mut self,
        list: &SentList,
        reply: Option<&Reply<'_>>,
        store: &mut Store,
        now: Instant,
    ) -> Option<WatchNeed> {
        let resource = list.scope.resource();
        store.observations.observe(resource);
        let fields = list.fields.as_ref();
        store.in_use.note(&list.scope, fields, now);
        self.resources.entry(ScopeHash::of(resource)).or_default();
        if let Some(known) = self.known.peek(&list.key)
            && known.sent > list.sent
        {
            // The reply to a later request has overtaken this one.
            return None;
        }
        self.remove_from_index(&list.key, &list.scope);
        let replay = self.replay_of(list, reply);
        // A watch costs requests, so only a list that can be kept gets one.
        let is_kept = self.keep(list, replay);
        if !is_kept
            || store
                .watches
                .synced_since(&list.scope, fields, now, now)
                .is_ok()
        {
            return None;
        }
        Some(WatchNeed {
            fields: list.fields.clone(),
            ..WatchNeed::in_any_form(list.scope.clone(), &list.api_version)
        })
    }

    /// The list that was just kept has no watch, for this reason.
    pub fn lacks_watch(&mut self, list: &SentList, reason: Reason) {
        if reason == Reason::WatchForbidden && self.settings.stale_reads {
            self.known.change(&list.key, |known| {
                if let Ok(replay) = &mut known.replay {
                    replay.is_watch_forbidden = true;
                }
            });
        } else {
            self.remove_from_index(&list.key, &list.scope);
            self.keep(list, Err(reason));
        }
    }

    fn replay_of(&self, list: &SentList, reply: Option<&Reply<'_>>) -> Result<Box<Replay>, Reason> {
        if !list.is_repeat {
            return Err(Reason::Unproven);
        }
        if list.is_premature {
            return Err(Reason::InFlight);
        }
        let reply = reply.ok_or(Reason::Unexamined)?;
        let contents = list.read(reply).ok_or(Reason::List)?;
        let resource = self
            .resource(list.scope.resource())
            .ok_or(Reason::Changed)?;
        if !list::may_keep(&contents, &resource.freshness, list.checkpoint) {
            return Err(Reason::Changed);
        }
        let others = resource.replays.get(list.scope.namespace());
        if others.is_some_and(|keys| keys.len() >= MOST_IN_A_NAMESPACE) {
            return Err(Reason::List);
        }
        Ok(Box::new(Replay {
            answer: Answer::replaying(reply).ok_or(Reason::Unexamined)?,
            contents,
            is_watch_forbidden: false,
        }))
    }

    /// For a list that is not in the index. Returns whether it has a replay now.
    fn keep(&mut self, list: &SentList, replay: Result<Box<Replay>, Reason>) -> bool {
        let has_replay = replay.is_ok();
        let new = KnownList {
            scope: list.scope.clone(),
            sent: list.sent,
            replay,
        };
        let dropped = if self.known.peek(&list.key).is_some() {
            // Its request has counted as a use. With a second, each list of a cycle would evict the next.
            let changed = self.known.change(&list.key, |old| *old = new);
            changed.map_or_else(Vec::new, |((), dropped)| dropped)
        } else {
            self.known.put(list.key, new)
        };
        self.forget(dropped);
        if !has_replay {
            return false;
        }
        if self.known.peek(&list.key).is_none() {
            return self.keep(list, Err(Reason::MemoryLimit));
        }
        let resource = ScopeHash::of(list.scope.resource());
        let replays = &mut self.resources.entry(resource).or_default().replays;
        let keys = replays.entry(list.scope.namespace().into()).or_default();
        keys.push(list.key);
        true
    }

    /// Takes in what has passed through, and drops the replays that it contradicts.
    pub fn observe(&mut self, observation: &Observation) {
        let Some(resource) = self
            .resources
            .get_mut(&ScopeHash::of(observation.resource()))
        else {
            return;
        };
        match observation.version() {
            Some(version) => resource.freshness.saw(version),
            None => resource.freshness.doubt(),
        }
        let namespace = observation.namespace();
        if namespace.is_empty() {
            resource.replays.retain(|_, keys| {
                drop_contradicted(keys, &mut self.known, observation);
                !keys.is_empty()
            });
            return;
        }
        // The lists of all namespaces are under the empty name.
        for namespace in [namespace, ""] {
            if let Some(keys) = resource.replays.get_mut(namespace) {
                drop_contradicted(keys, &mut self.known, observation);
            }
        }
    }

    /// Drops the replays of these resources, since the store has been reset.
    pub fn reset(&mut self, resources: &ResourceSet) {
        let affected: Vec<_> = match resources {
            ResourceSet::One(resource) => vec![resource.clone()],
            ResourceSet::Custom | ResourceSet::All => {
                let listed = self.known.iter().map(|(_, known)| known.scope.resource());
                let affected = listed.filter(|resource| resources.contains(*resource));
                affected.map(ResourceKey::new).collect()
            }
        };
        for resource in affected {
            self.observe(&Observation::Unknown(resource));
        }
        // Versions may have gone back, and a list of any resource may be on its way.
        for ListedResource { freshness, .. } in self.resources.values_mut() {
            freshness.doubt();
            freshness.forget_versions_up_to(freshness.checkpoint());
        }
    }

    /// Drops the lists that are too old to be replayed.
    pub fn expire(&mut self, now: Instant) {
        let max_age = self.settings.max_age;
        let budget = self.settings.max_bytes / SHARE;
        let dropped = self.known.trim(budget, |known| now - known.sent > max_age);
        self.forget(dropped);
    }

    fn resource(&self, resource: Resource<'_>) -> Option<&ListedResource> {
        self.resources.get(&ScopeHash::of(resource))
    }

    fn forget(&mut self, dropped: Dropped<Fingerprint, KnownList>) {
        for (key, known) in dropped {
            self.remove_from_index(&key, &known.scope);
        }
    }

    fn remove_from_index(&mut self, key: &Fingerprint, scope: &ObjectKey) {
        if let Some(resource) = self.resources.get_mut(&ScopeHash::of(scope.resource()))
            && let Some(keys) = resource.replays.get_mut(scope.namespace())
        {
            keys.retain(|other| other != key);
            if keys.is_empty() {
                resource.replays.remove(scope.namespace());
            }
        }
    }
}

impl KnownList {
    fn check(
        &self,
        incoming: &Incoming<'_>,
        store: &mut Store,
        now: Instant,
    ) -> Result<ListHit, Reason> {
        let replay = self.replay.as_ref().map_err(|reason| *reason)?;
        let scope = &self.scope;
        let resource = scope.resource();
        let fields = fields_to_watch(incoming.route, scope.name());
        let fields = fields.as_ref();
        // Once a watch is allowed, the watch decides.
        let (backing, synced) =
            if replay.is_watch_forbidden && !store.watches.any_backs(scope, fields) {
                (Backing::Nothing, Ok(()))
            } else {
                let synced = store.watches.synced_since(scope, fields, self.sent, now);
                (Backing::OwnWatch, synced)
            };
        let facts = Facts {
            synced,
            is_being_written: store.pending_writes.any_on(resource, now),
            is_outdated: store.shown.outdate(self.sent, list_id(incoming.route)),
            is_invalidated: (store.invalidations).cover(resource, scope.namespace(), self.sent),
            age: now - self.sent,
            lifetime: list::lifetime(incoming, backing, &store.settings),
        };
        list::check(&facts, || {
            let request =
                Attributes::of_collection(Verb::List, resource, scope.namespace(), scope.name());
            store
                .rights
                .allow(incoming.impersonation(), &request, self.sent, now)
        })?;
        store.watches.count_saved_list(scope, fields);
        Ok(ListHit {
            answer: replay.answer.clone(),
            digest: replay.contents.digest,
        })
    }
}

/// The field selector that a list's watch may have too. `name` is the one name that the list selects.
fn fields_to_watch(route: &Route<'_>, name: &str) -> Option<FieldSelector> {
    let fields = route.query.get("fieldSelector")?;
    // Of a selector that is given twice, the apiserver might take another than the proxy.
    let is_usable = name.is_empty() && !fields.is_empty() && route.query.is_unambiguous();
    is_usable.then(|| FieldSelector {
        text: fields.into(),
        api_version: route.version.into(),
    })
}

/// Leaves in `keys` the lists that still have a replay.
fn drop_contradicted(
    keys: &mut Vec<Fingerprint>,
    lists: &mut Cache<Fingerprint, KnownList>,
    observation: &Observation,
) {
    keys.retain(|key| {
        let changed = lists.change(key, |known| {
            if let Ok(replay) = &known.replay
                && replay.contents.is_contradicted_by(observation)
            {
                known.replay = Err(Reason::Changed);
            }
            known.replay.is_ok()
        });
        changed.is_some_and(|(has_replay, _)| has_replay)
    });
}
