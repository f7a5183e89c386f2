//! The own watches that are open, and which checks each is worth.
//!
//! Checks cost requests, so they are made only for a watch that is relied on. Without them a watch
//! is not synced, and requests are forwarded. So when they are due does not bear on safety.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    api::{ResourceVersion, resource::Resource},
    engine::{
        rules::{
            lag::{Backlog, HoldTime},
            sync::{SyncState, Transition, WatchSync},
            verification,
        },
        types::{
            Coverage, FieldSelector, ObjectKey, Reason, RequestId, ResourceSet, Scope, Settings,
            WatchId,
        },
    },
};

/// A watch that takes longer to catch up is started afresh.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(60);

/// What a watch needs in order to be synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeededCheck {
    Relist,
    /// The relist that is due because its version has stood still for `--verify-interval`.
    PeriodicRelist,
    Health,
    Restart,
}

/// An own watch that has opened.
pub struct OwnWatch {
    pub coverage: Coverage,
    /// The request that delivers its events.
    pub request: RequestId,
    pub sync: WatchSync,
    pub backlog: Backlog,
    pub hold_time: HoldTime,
    /// When a request last relied on it.
    pub last_needed: Instant,
    /// The requests that it has saved, less the events that it has brought, since this was last taken.
    pub gain: i64,
    pub wants_relist: bool,
    /// A proof has been asked for since the last health check.
    pub wants_health_check: bool,
    /// The operator's last rest that outlasted a health check.
    last_rest: Option<Duration>,
    health_interval: Duration,
    verify_interval: Duration,
}

impl OwnWatch {
    /// For a watch whose `request` delivers every change after `from`.
    pub fn new(
        coverage: Coverage,
        request: RequestId,
        from: ResourceVersion,
        settings: &Settings,
        now: Instant,
    ) -> Self {
        Self {
            coverage,
            request,
            sync: WatchSync::new(from, settings, now),
            backlog: Backlog::new(now),
            hold_time: HoldTime::new(),
            last_needed: now,
            gain: 0,
            wants_relist: true,
            wants_health_check: false,
            last_rest: None,
            health_interval: settings.health_interval,
            verify_interval: settings.verify_interval,
        }
    }

    /// Gives an input to [`Self::sync`], and asks for a relist or not as the outcome requires.
    pub fn update_sync(&mut self, input: impl FnOnce(&mut WatchSync) -> Transition) {
        match input(&mut self.sync) {
            Transition::None => {}
            Transition::CaughtUp => self.wants_relist = false,
            Transition::NeedsRelist => self.wants_relist = true,
        }
    }

    /// A request is about one of its objects. With a proof, it would be answered if the watch were synced.
    pub fn relied_on(&mut self, has_proof: bool, now: Instant) {
        let rest = now - self.last_needed;
        self.last_needed = now;
        if self.sync.caught_up().is_err() {
            self.wants_relist = true;
        }
        if has_proof {
            self.wants_health_check = true;
            if rest > self.health_interval {
                self.last_rest = Some(rest);
            }
        }
    }

    /// The check that is due, if any.
    pub fn needed_check(&self, now: Instant) -> Option<NeededCheck> {
        let is_health_due = now - self.sync.health_checked() >= self.health_interval;
        match self.sync.state() {
            SyncState::CatchingUp(goal) => {
                let is_stuck = now - goal.since > LONGEST_CATCH_UP.min(self.verify_interval);
                is_stuck.then_some(NeededCheck::Restart)
            }
            SyncState::AwaitingRelist { .. } => self.wants_relist.then_some(NeededCheck::Relist),
            SyncState::Unhealthy => is_health_due.then_some(NeededCheck::Health),
            SyncState::Closed => None,
            SyncState::CaughtUp => {
                let verified = self.sync.verified();
                let may_hang = now - verified >= verification::refresh_period(self.verify_interval);
                if may_hang && self.last_needed > verified {
                    Some(NeededCheck::PeriodicRelist)
                } else if self.wants_relist {
                    Some(NeededCheck::Relist)
                } else if is_health_due && self.is_health_check_wanted(now) {
                    Some(NeededCheck::Health)
                } else {
                    None
                }
            }
        }
    }

    /// An operator that has rested once is likely to return after as long again. A check just before
    /// that spares its first requests the forward.
    fn is_health_check_wanted(&self, now: Instant) -> bool {
        let is_about_to_end =
            |rest: Duration| rest.abs_diff(now - self.last_needed) <= self.health_interval / 2;
        self.wants_health_check || self.last_rest.is_some_and(is_about_to_end)
    }

    fn is_of(&self, resource: Resource<'_>) -> bool {
        self.coverage.resource.resource() == resource
    }

    fn covers(&self, key: &ObjectKey) -> bool {
        self.is_of(key.resource()) && self.coverage.scope.covers(key.namespace(), key.name())
    }
}

/// The table of own watches.
#[derive(Default)]
pub struct OwnWatches(BTreeMap<WatchId, OwnWatch>);

impl OwnWatches {
    /// `None` until the watch has opened, and after it has been dropped.
    pub fn get(&self, id: WatchId) -> Option<&OwnWatch> {
        self.0.get(&id)
    }

    /// The same, to change it.
    pub fn get_mut(&mut self, id: WatchId) -> Option<&mut OwnWatch> {
        self.0.get_mut(&id)
    }

    /// Adds a watch, or replaces one that has resumed.
    pub fn insert(&mut self, id: WatchId, watch: OwnWatch) {
        self.0.insert(id, watch);
    }

    /// Removes the watch alone. [`super::Store::remove_watch`] also drops its objects.
    pub fn remove(&mut self, id: WatchId) -> Option<OwnWatch> {
        self.0.remove(&id)
    }

    /// The watches that deliver an object.
    pub fn covering<'a>(
        &'a mut self,
        key: &'a ObjectKey,
    ) -> impl Iterator<Item = (WatchId, &'a mut OwnWatch)> {
        let watches = self.0.iter_mut().filter(|(_, watch)| watch.covers(key));
        watches.map(|(id, watch)| (*id, watch))
    }

    /// Whether any watch delivers the object, even one that is not synced at present.
    pub fn any_covers(&self, key: &ObjectKey) -> bool {
        self.0.values().any(|watch| watch.covers(key))
    }

    /// The watches that deliver every change of an object, or of a list with these `fields`.
    fn backing<'a>(
        &'a mut self,
        key: &'a ObjectKey,
        fields: Option<&FieldSelector>,
    ) -> impl Iterator<Item = &'a mut OwnWatch> + use<'a> {
        let scope = Scope::of(key, fields);
        let watches = self.0.values_mut();
        watches.filter(move |watch| {
            watch.is_of(key.resource()) && watch.coverage.scope.includes(&scope)
        })
    }

    /// Whether there is such a watch, even one that is not synced at present.
    pub fn any_backs(&mut self, key: &ObjectKey, fields: Option<&FieldSelector>) -> bool {
        self.backing(key, fields).next().is_some()
    }

    /// `Ok` if such a watch has shown every change since a request was `sent`. Asking counts as
    /// relying on the watches.
    pub fn synced_since(
        &mut self,
        key: &ObjectKey,
        fields: Option<&FieldSelector>,
        sent: Instant,
        now: Instant,
    ) -> Result<(), Reason> {
        let mut best = Err(Reason::NoWatch);
        for watch in self.backing(key, fields) {
            watch.relied_on(true, now);
            if best.is_err() {
                best = watch.sync.synced_since(sent, now);
            }
        }
        best
    }

    /// A list has been saved, thanks to such a watch.
    pub fn count_saved_list(&mut self, key: &ObjectKey, fields: Option<&FieldSelector>) {
        if let Some(watch) = self.backing(key, fields).next() {
            watch.gain += 1;
        }
    }

    /// The request of a watch of `key` that is synced, has no backlog, and has reached `version`.
    pub fn current_watch(
        &self,
        key: &ObjectKey,
        version: Option<ResourceVersion>,
        now: Instant,
    ) -> Option<RequestId> {
        let watch = self.0.values().find(|watch| {
            watch.covers(key)
                && watch.sync.synced(now).is_ok()
                && !watch.backlog.may_remain(now)
                && version <= Some(watch.sync.progress())
        })?;
        Some(watch.request)
    }

    /// The furthest that a watch of the resource had come before `time`.
    pub fn progress_before(
        &self,
        resource: Resource<'_>,
        time: Instant,
    ) -> Option<ResourceVersion> {
        let watches = self.0.values().filter(|watch| watch.is_of(resource));
        watches
            .filter_map(|watch| watch.sync.progress_before(time))
            .max()
    }

    /// When a request last relied on this watch, or on another of the same objects.
    pub fn last_needed(&self, id: WatchId) -> Option<Instant> {
        let own = &self.get(id)?.coverage;
        let overlaps = |other: &Coverage| {
            own.resource == other.resource
                && (own.scope.includes(&other.scope) || other.scope.includes(&own.scope))
        };
        let overlapping = self.0.values().filter(|watch| overlaps(&watch.coverage));
        overlapping.map(|watch| watch.last_needed).max()
    }

    /// Asks for a relist of every watch of the resource.
    pub fn want_relist(&mut self, resource: Resource<'_>) {
        for watch in self.0.values_mut() {
            if watch.is_of(resource) {
                watch.wants_relist = true;
            }
        }
    }

    /// No watch counts as caught up until a relist shows it.
    pub fn paused(&mut self, now: Instant) {
        for watch in self.0.values_mut() {
            watch.sync.paused(now);
        }
    }

    pub(super) fn ids_of(&self, resources: &ResourceSet) -> Vec<WatchId> {
        let mut ids = Vec::new();
        for (id, watch) in &self.0 {
            if resources.contains(watch.coverage.resource.resource()) {
                ids.push(*id);
            }
        }
        ids
    }
}
