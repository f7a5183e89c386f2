//! `--cache-lists`: keeping a repeated list, and replaying it while nothing contradicts it.

mod contents;

use std::{collections::BTreeMap, time::Instant};

use contents::Contents;
use foldhash::HashMap;
use http::StatusCode;

use super::{SHARE, list_id, observe, replay_key};
use crate::{
    api::{
        ResourceVersion, id::Id, media::accepts, object::Origin, reply::Reply, route::Verb,
        rules_review::Attributes, selector::Selector,
    },
    engine::{
        answer::Answer,
        cache::{Cache, Dropped, Weighed},
        coverage::Need,
        key::{Kinds, ObjectKey, ResourceKey, ScopeHash},
        ledger::{Ledger, Sighting},
        offer::Offer,
        reason::Reason,
        request::{Fingerprint, Incoming},
        settings::Settings,
    },
};

/// Each sighting visits the lists of its resource and namespace, so no more than this are kept.
const NEIGHBOURS: usize = 256;

/// A list that has been asked for.
struct Entry {
    /// Its resource and namespace, and its one name if it selects by that.
    scope: ObjectKey,
    sent: Instant,
    /// Why there is no replay, or was none last time.
    obstacle: Reason,
    replay: Option<Box<Replay>>,
}

struct Replay {
    answer: Answer,
    contents: Contents,
    /// Its watch was refused. Until there is one, nothing but `--max-stale` limits it.
    is_unwatched: bool,
}

/// What is kept of a resource whose lists repeat.
struct Followed {
    /// The highest version that has been seen of it, and when the last was.
    newest: Option<(ResourceVersion, Instant)>,
    /// When there was last news without a version.
    doubted: Instant,
    /// The lists that have a replay, by namespace.
    replays: BTreeMap<Box<str>, Vec<Fingerprint>>,
}

pub struct SentList {
    key: Fingerprint,
    scope: ObjectKey,
    selector: Selector,
    api_version: String,
    sent: Instant,
    is_repeat: bool,
    /// A write or a changed CRD could still take effect after it, with nothing more to show that.
    is_premature: bool,
    /// In observe mode, stands for the items that would have been replayed.
    withheld: Option<Id>,
}

pub struct Lists {
    settings: Settings,
    entries: Cache<Fingerprint, Entry>,
    resources: HashMap<ScopeHash, Followed>,
}

impl Weighed for Entry {
    fn weight(&self) -> usize {
        let replay = |it: &Replay| size_of::<Replay>() + it.answer.bytes() + it.contents.bytes;
        size_of::<Self>() + 2 * self.scope.as_str().len() + self.replay.as_deref().map_or(0, replay)
    }
}

impl SentList {
    pub fn is_observed(&self) -> bool {
        self.withheld.is_some()
    }

    /// Most lists come once, and those are not held up.
    pub fn needs_reply(&self, code: StatusCode) -> bool {
        self.is_repeat && code == StatusCode::OK
    }
}

impl Lists {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            entries: Cache::new(settings.max_bytes / SHARE),
            resources: HashMap::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.entries.bytes()
    }

    pub fn losses(&self) -> u64 {
        self.entries.losses()
    }

    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        ledger: &mut Ledger,
        now: Instant,
    ) -> Offer<SentList> {
        let route = incoming.route;
        let is_candidate = self.settings.cache_lists && is_replayable(incoming);
        let Some(key) = is_candidate.then(|| replay_key(incoming)).flatten() else {
            return Offer::None;
        };
        let settings = &self.settings;
        let entry = self.entries.touch(&key);
        let mut withheld = None;
        let checked = entry.map(|entry| entry.check(list_id(route), ledger, settings, now));
        let (is_repeat, reason) = match checked {
            Some(Ok(replay)) if settings.observe_only => {
                withheld = Some(replay.contents.items);
                (true, Reason::Observed)
            }
            Some(Ok(replay)) => return Offer::Answer(replay.answer.clone()),
            Some(Err(reason)) => (true, reason),
            None => (false, Reason::New),
        };
        let selector = Selector::of(route.query);
        let name = selector.required_name().unwrap_or_default();
        let forward = SentList {
            key,
            scope: ObjectKey::new(route.resource, route.namespace, name),
            api_version: route.version.to_owned(),
            selector,
            sent: now,
            is_repeat,
            withheld,
            is_premature: ledger.is_being_written(route.resource, now)
                || ledger.is_being_redefined(route.resource, now),
        };
        Offer::Forward(reason, Some(forward))
    }

    /// In observe mode. An enforcing proxy would not have had this reply, so it is not kept.
    pub fn compare(
        &self,
        forward: &SentList,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let (scope, resource) = (&forward.scope, forward.scope.resource());
        // The replay would have come before a write that has passed through since.
        let followed = self.resources.get(&ScopeHash::of(resource));
        let is_overtaken = ledger.is_being_written(resource, now)
            || followed.is_none_or(|it| it.doubted >= forward.sent);
        if is_overtaken && !matches!(code, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return;
        }
        let origin = Origin::new(&forward.api_version, "");
        let real = reply.and_then(|it| Contents::read(scope, forward.selector.clone(), origin, it));
        // One that has grown a second page has no contents, and differs.
        let is_unread = reply.is_none_or(|it| it.body().is_none());
        let is_same = || is_unread || real.map(|real| real.items) == forward.withheld;
        if let Some(difference) = observe::difference(StatusCode::OK, code, is_same) {
            ledger.mismatched(scope.clone(), difference);
        }
    }

    /// For a list that has succeeded. `provide` sees to a watch, and says why there is none yet.
    pub fn replied(
        &mut self,
        forward: SentList,
        reply: Option<&Reply<'_>>,
        provide: impl FnOnce(Need, &mut Ledger) -> Reason,
        ledger: &mut Ledger,
        now: Instant,
    ) {
        let SentList {
            key,
            ref scope,
            sent,
            ..
        } = forward;
        ledger.sightings.follow(scope.resource());
        let followed = self.resources.entry(ScopeHash::of(scope.resource()));
        followed.or_insert_with(|| Followed::since(now));
        if self.entries.peek(&key).is_some_and(|it| it.sent > sent) {
            return;
        }
        self.unlist(&key, scope);
        let replay = self.replay(&forward, reply);
        // A watch costs requests, so only a list that can be kept gets one.
        if !self.store(&forward, replay) || ledger.vouches_since(scope, now, now).is_ok() {
            return;
        }
        let need = Need::any(scope.clone(), &forward.api_version, false);
        match provide(need, ledger) {
            Reason::WatchForbidden if self.settings.stale_reads => {
                let mark = |replay: &mut Replay| replay.is_unwatched = true;
                self.entries
                    .change(&key, |entry| entry.replay.as_deref_mut().map(mark));
            }
            obstacle => {
                self.unlist(&key, scope);
                self.store(&forward, Err(obstacle));
            }
        }
    }

    fn replay(&self, forward: &SentList, reply: Option<&Reply<'_>>) -> Result<Box<Replay>, Reason> {
        let reply = match reply {
            _ if !forward.is_repeat => return Err(Reason::Unproven),
            _ if forward.is_premature => return Err(Reason::InFlight),
            reply => reply.ok_or(Reason::Unexamined)?,
        };
        let (scope, origin) = (&forward.scope, Origin::new(&forward.api_version, ""));
        let contents = Contents::read(scope, forward.selector.clone(), origin, reply);
        let contents = contents.ok_or(Reason::List)?;
        let followed = self.resources.get(&ScopeHash::of(scope.resource()));
        let followed = followed
            .filter(|it| it.allows(contents.version, forward.sent))
            .ok_or(Reason::Changed)?;
        let neighbours = followed.replays.get(scope.namespace());
        if neighbours.is_some_and(|keys| keys.len() >= NEIGHBOURS) {
            return Err(Reason::List);
        }
        Ok(Box::new(Replay {
            answer: Answer::replaying(reply).ok_or(Reason::Unexamined)?,
            contents,
            is_unwatched: false,
        }))
    }

    /// For a list that is not among its neighbours. Returns whether it has a replay now.
    fn store(&mut self, forward: &SentList, replay: Result<Box<Replay>, Reason>) -> bool {
        let (key, scope, has_replay) = (forward.key, &forward.scope, replay.is_ok());
        let mut entry = Some(Entry {
            scope: scope.clone(),
            sent: forward.sent,
            obstacle: replay.as_ref().err().copied().unwrap_or(Reason::Changed),
            replay: replay.ok(),
        });
        // Its request has counted as a use. With a second, each list of a cycle would evict the next.
        let replace = |old: &mut Entry| entry.take().map(|new| *old = new);
        let changed = self.entries.change(&key, replace).map(|it| it.1);
        let dropped = changed.or_else(|| Some(self.entries.put(key, entry?)));
        self.forget(dropped.unwrap_or_default());
        if !has_replay {
            return false;
        }
        if self.entries.peek(&key).is_none() {
            return self.store(forward, Err(Reason::MemoryLimit));
        }
        self.neighbours(scope).map(|keys| keys.push(key)).is_some()
    }

    pub fn saw(&mut self, sighting: &Sighting, now: Instant) {
        let Some(followed) = self.resources.get_mut(&ScopeHash::of(sighting.resource())) else {
            return;
        };
        match (sighting.version(), followed.newest) {
            (Some(version), Some((newest, _))) => {
                followed.newest = Some((version.max(newest), now))
            }
            (Some(version), None) => followed.newest = Some((version, now)),
            (None, _) => followed.doubted = now,
        }
        let entries = &mut self.entries;
        let mut check = |keys: &mut Vec<Fingerprint>| {
            keys.retain(|key| {
                let check = |entry: &mut Entry| {
                    entry
                        .replay
                        .take_if(|it| it.contents.is_contradicted_by(sighting));
                    entry.replay.is_some()
                };
                entries
                    .change(key, check)
                    .is_some_and(|(is_kept, _)| is_kept)
            })
        };
        let namespace = match sighting {
            Sighting::Object { key, .. } | Sighting::Absent(key) => key.namespace(),
            Sighting::List(list) => &list.namespace,
            Sighting::Unknown(_) => "",
        };
        if namespace.is_empty() {
            followed.replays.retain(|_, keys| {
                check(keys);
                !keys.is_empty()
            });
        } else {
            for namespace in [namespace, ""] {
                followed.replays.get_mut(namespace).map(&mut check);
            }
        }
    }

    pub fn void(&mut self, kinds: &Kinds, now: Instant) {
        let resources: Vec<_> = match kinds {
            Kinds::One(resource) => vec![resource.clone()],
            _ => {
                let scopes = self.entries.iter().map(|(_, entry)| entry.scope.resource());
                scopes
                    .filter(|it| kinds.include(*it))
                    .map(ResourceKey::new)
                    .collect()
            }
        };
        for resource in resources {
            self.saw(&Sighting::Unknown(resource), now);
        }
        // Versions may have gone back, and a list may be on its way.
        self.resources
            .values_mut()
            .for_each(|it| (it.newest, it.doubted) = (None, now));
    }

    pub fn expire(&mut self, now: Instant) {
        let Settings {
            max_age, max_bytes, ..
        } = self.settings;
        let dropped = self
            .entries
            .trim(max_bytes / SHARE, |it| now - it.sent > max_age);
        self.forget(dropped);
    }

    fn forget(&mut self, dropped: Dropped<Fingerprint, Entry>) {
        dropped
            .iter()
            .for_each(|(key, entry)| self.unlist(key, &entry.scope));
    }

    fn unlist(&mut self, key: &Fingerprint, scope: &ObjectKey) {
        if let Some(followed) = self.resources.get_mut(&ScopeHash::of(scope.resource()))
            && let Some(keys) = followed.replays.get_mut(scope.namespace())
        {
            keys.retain(|own| own != key);
            if keys.is_empty() {
                followed.replays.remove(scope.namespace());
            }
        }
    }

    fn neighbours(&mut self, scope: &ObjectKey) -> Option<&mut Vec<Fingerprint>> {
        let followed = self.resources.get_mut(&ScopeHash::of(scope.resource()))?;
        Some(
            followed
                .replays
                .entry(scope.namespace().into())
                .or_default(),
        )
    }
}

impl Entry {
    fn check(
        &self,
        id: Id,
        ledger: &mut Ledger,
        settings: &Settings,
        now: Instant,
    ) -> Result<&Replay, Reason> {
        let replay = self.replay.as_ref().ok_or(self.obstacle)?;
        // Where a watch is allowed, the watch decides.
        let is_unwatched = replay.is_unwatched && !ledger.is_watched(&self.scope);
        let lifetime = match settings.max_stale.filter(|_| is_unwatched) {
            Some(max_stale) => max_stale.min(settings.max_age),
            None => ledger
                .vouches_since(&self.scope, self.sent, now)
                .map(|()| settings.max_age)?,
        };
        let scope = &self.scope;
        if ledger.is_being_written(scope.resource(), now) {
            return Err(Reason::InFlight);
        }
        if ledger.shown.outdate(self.sent, Some(id)) {
            return Err(Reason::Outdated);
        }
        if now - self.sent >= lifetime {
            return Err(Reason::Expired);
        }
        let list = Attributes::of_collection(
            Verb::List,
            scope.resource(),
            scope.namespace(),
            scope.name(),
        );
        if !ledger.verifier.rights.hold(&list, self.sent, now) {
            return Err(Reason::Verifying);
        }
        Ok(replay)
    }
}

impl Followed {
    fn since(now: Instant) -> Self {
        Self {
            newest: None,
            doubted: now,
            replays: BTreeMap::new(),
        }
    }

    /// Whether nothing that was seen while a list was on its way may be newer than it.
    fn allows(&self, listed: ResourceVersion, sent: Instant) -> bool {
        let is_older = |(version, at)| version <= listed || at < sent;
        self.doubted < sent && self.newest.is_none_or(is_older)
    }
}

/// One that names a version may be stale, and a table shows ages.
pub fn is_replayable(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let lacks = |name| route.query.get(name).is_none_or(|value| value.is_empty());
    route.verb == Verb::List
        && !route.resource.is_always_forwarded()
        && lacks("resourceVersion")
        && lacks("continue")
        && !accepts(incoming.headers, "as=Table")
}
