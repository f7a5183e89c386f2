//! Applying what becomes of an own watch to the objects that rest on it.

use std::time::Instant;

use foldhash::HashSet;

use super::{continuity::Watch, demand::Check, upkeep::Ledger};
use crate::{
    api::{
        ResourceVersion, Unreadable,
        event::{Event, EventKind},
        object::Object,
        resource::Resource,
    },
    engine::{
        coverage::{Coverage, Start, WatchId},
        effect::RequestId,
        key::{ObjectKey, ResourceKey, ScopeHash},
        reason::Reason,
    },
};

/// A survey that is under way.
pub struct Survey {
    /// How many objects in its scope were tracked when it began.
    pub tracked: usize,
    watch: WatchId,
    resource: ResourceKey,
    sent: Instant,
    /// How far the watch had come by then.
    progress: ResourceVersion,
    /// It had caught up, so it is to deliver every change that the survey finds.
    was_caught_up: bool,
    highest: Option<ResourceVersion>,
    /// The entries that it shows at the version that is known.
    confirmed: HashSet<u64>,
}

impl Ledger {
    /// A stream is delivering every change after `from`.
    pub fn watch_opened(
        &mut self,
        id: WatchId,
        coverage: Coverage,
        stream: RequestId,
        from: ResourceVersion,
        start: Start,
        now: Instant,
    ) {
        let resumed = self
            .watches
            .get(&id)
            .filter(|_| matches!(start, Start::Resumed));
        if resumed.is_none_or(|old| old.coverage.form != coverage.form) {
            self.watch_stopped(id);
        }
        let mut watch = Watch::open(coverage, stream, from, &self.settings, now);
        match start {
            Start::Listed(sent) => watch.listed(sent, now),
            Start::Renewing(old) => _ = self.watches.get(&old).map(|old| watch.renews(old, now)),
            Start::Resumed => self.lose_track(self.objects_of(id)),
        }
        self.watches.insert(id, watch);
    }

    pub fn watch_delivered(
        &mut self,
        id: WatchId,
        resource: &ResourceKey,
        event: &Event<'_>,
        now: Instant,
    ) -> Result<(), Unreadable> {
        let (version, is_deleted) = (event.version()?, event.kind == EventKind::Deleted);
        for object in event.shown()?.objects() {
            self.saw(resource.resource(), object, is_deleted, Some(id), now);
        }
        self.watches
            .entry(id)
            .and_modify(|watch| watch.delivered(version, event.kind == EventKind::Bookmark, now));
        Ok(())
    }

    pub fn watch_stopped(&mut self, id: WatchId) {
        self.objects_of(id)
            .iter()
            .for_each(|key| self.objects.remove(key));
        self.watches.remove(&id);
    }

    /// Returns how far it had come, if it may resume. Behind a gateway, this is the only sign that
    /// its apiserver was replaced, perhaps by one with a new key.
    pub fn watch_ended(&mut self, id: WatchId, now: Instant) -> Option<ResourceVersion> {
        let watch = self.watches.get_mut(&id)?;
        let resource = ScopeHash::of(watch.coverage.resource.resource());
        self.verifier.invalidations.invalidate(resource, now);
        watch.closed()
    }

    /// The watch broke off. Perhaps the apiserver has restarted, on an older etcd.
    pub fn watch_lost(&mut self, id: WatchId, now: Instant) {
        self.begin_history(now);
        self.watch_stopped(id);
    }

    pub fn watch(&mut self, id: WatchId) -> Option<&mut Watch> {
        self.watches.get_mut(&id)
    }

    pub fn watch_needs(&self, id: WatchId, now: Instant) -> Option<Check> {
        self.watches.get(&id)?.needs(now)
    }

    /// An apiserver that has lost etcd serves stale watches, so what they vouched for is void.
    pub fn health_checked(&mut self, id: WatchId, has_passed: bool, sent: Instant, now: Instant) {
        self.watches
            .entry(id)
            .and_modify(|watch| watch.health_checked(has_passed, sent, now));
        if !has_passed {
            self.objects_of(id)
                .iter()
                .for_each(|key| self.objects.remove(key));
        }
    }

    /// Moves the objects of `old` to `new` and stops it, if that is safe by now.
    pub fn hand_over(&mut self, old: WatchId, new: WatchId, now: Instant) -> bool {
        let is_needed = self.objects_on(old).next().is_some();
        let Some(mut heir) = self.watches.remove(&new) else {
            return false;
        };
        let is_safe = self.watches.get_mut(&old).is_some_and(|watch| {
            heir.demand.last_request = heir.demand.last_request.max(watch.demand.last_request);
            match is_needed {
                _ if !heir.coverage.includes(&watch.coverage) => false,
                true => watch.may_hand_over_to(&mut heir, now),
                false => heir.caught_up().is_ok(),
            }
        });
        self.watches.insert(new, heir);
        if is_safe {
            let keys = self.objects_of(old);
            keys.iter()
                .for_each(|key| _ = self.objects.change(key.as_str(), |entry| entry.watch = new));
            self.lose_track(keys);
            self.watches.remove(&old);
        }
        is_safe
    }

    pub fn begin_survey(&self, id: WatchId, now: Instant) -> Option<Survey> {
        let (watch, (highest, confirmed)) = (self.watches.get(&id)?, Default::default());
        let (resource, progress) = (watch.coverage.resource.clone(), watch.progress());
        Some(Survey {
            watch: id,
            tracked: self.objects_within(id).count(),
            resource,
            sent: now,
            progress,
            was_caught_up: watch.caught_up().is_ok(),
            highest,
            confirmed,
        })
    }

    pub fn survey_showed(&mut self, survey: &mut Survey, object: &Object<'_>, now: Instant) {
        let resource = survey.resource.resource();
        let version = object.revision().ok().map(|revision| revision.version);
        survey.highest = survey.highest.max(version);
        self.saw(resource, object, false, None, now);
        let key = ObjectKey::new(resource, &object.namespace, &object.name);
        match self.objects.get(key.as_str()) {
            Some(entry) if entry.known.is_present() && entry.known.newest() == version => {
                _ = survey.confirmed.insert(entry.id)
            }
            _ => self.objects.remove(&key),
        }
    }

    /// Only what the survey has confirmed is kept. After a restore, no event tells of the rest.
    pub fn end_survey(&mut self, survey: Survey, listed: ResourceVersion, now: Instant) {
        if listed < survey.progress {
            return self.restored(survey.resource.resource(), now);
        }
        // Those that rest on another watch too, since this one may take them over.
        let keys: Vec<_> = self.objects_within(survey.watch).cloned().collect();
        let mut goal = survey.highest;
        for key in &keys {
            let Some(entry) = self.objects.get(key.as_str()) else {
                continue;
            };
            let (known, is_confirmed) = (&entry.known, survey.confirmed.contains(&entry.id));
            if is_confirmed || known.is_absent() && known.newest() <= Some(listed) {
                continue;
            }
            // A deletion leaves no version in the list, but the watch must still move to show it.
            let is_deleted = known.is_present()
                && known.newest().is_some_and(|it| it <= survey.progress)
                && entry.watch == survey.watch;
            if is_deleted && survey.was_caught_up && survey.progress < listed {
                goal = goal.max(Some(survey.progress.next()));
            }
            self.objects.remove(key);
        }
        self.lose_track(keys);
        let watch = self.watches.entry(survey.watch);
        watch.and_modify(|watch| watch.surveyed(goal, listed, survey.sent, now));
    }

    /// When a request last relied on this watch, or on another of the same objects.
    pub fn watch_last_needed(&self, id: WatchId) -> Option<Instant> {
        let own = &self.watches.get(&id)?.coverage;
        let overlaps = |other: &Coverage| {
            own.resource == other.resource
                && (own.scope.includes(&other.scope) || other.scope.includes(&own.scope))
        };
        let overlapping = self
            .watches
            .values()
            .filter(|watch| overlaps(&watch.coverage));
        overlapping.map(|watch| watch.demand.last_request).max()
    }

    /// Whether an own watch of `key` has shown every change since a request was sent.
    pub fn vouches_since(
        &mut self,
        key: &ObjectKey,
        sent: Instant,
        now: Instant,
    ) -> Result<(), Reason> {
        let mut best = Err(Reason::NoWatch);
        for (_, watch) in self.watches_over(key) {
            watch.relied_on(true, now);
            best = best.or(watch.vouches_since(sent, now));
        }
        best
    }

    /// The stream of an own watch of `key` that vouches, has no backlog, and has reached `version`.
    pub fn stream_past(
        &mut self,
        key: &ObjectKey,
        version: Option<ResourceVersion>,
        now: Instant,
    ) -> Option<RequestId> {
        let mut watches = self.watches_over(key).map(|(_, watch)| watch);
        let watch = watches.find(|watch| {
            watch.vouches(now).is_ok()
                && !watch.backlog.may_remain(now)
                && version <= Some(watch.progress())
        })?;
        Some(watch.stream)
    }

    /// Whether there is an own watch of `key`, even one that can't vouch at present.
    pub fn is_watched(&mut self, key: &ObjectKey) -> bool {
        self.watches_over(key).next().is_some()
    }

    pub fn is_being_written(&self, resource: Resource<'_>, now: Instant) -> bool {
        self.holds.has_write_within(resource, now)
    }

    pub(super) fn watches_over<'a>(
        &'a mut self,
        key: &'a ObjectKey,
    ) -> impl Iterator<Item = (&'a WatchId, &'a mut Watch)> {
        let (resource, namespace, name) = (key.resource(), key.namespace(), key.name());
        self.watches.iter_mut().filter(move |(_, watch)| {
            watch.coverage.resource.resource() == resource
                && watch.coverage.scope.covers(namespace, name)
        })
    }

    fn lose_track(&mut self, keys: Vec<ObjectKey>) {
        for key in keys {
            self.objects
                .change(key.as_str(), |it| it.known.lose_track());
        }
    }

    fn objects_within(&self, id: WatchId) -> impl Iterator<Item = &ObjectKey> {
        let coverage = self.watches.get(&id).map(|watch| &watch.coverage);
        coverage.into_iter().flat_map(|coverage| {
            let (resource, scope) = (coverage.resource.resource(), &coverage.scope);
            let keys = self
                .objects
                .within(resource, scope.namespace.as_deref().unwrap_or_default());
            keys.filter(|key| scope.covers(key.namespace(), key.name()))
        })
    }

    fn objects_on(&self, id: WatchId) -> impl Iterator<Item = &ObjectKey> {
        let rests_on = move |key: &&ObjectKey| {
            self.objects
                .get(key.as_str())
                .is_some_and(|entry| entry.watch == id)
        };
        self.objects_within(id).filter(rests_on)
    }

    fn objects_of(&self, id: WatchId) -> Vec<ObjectKey> {
        self.objects_on(id).cloned().collect()
    }
}
