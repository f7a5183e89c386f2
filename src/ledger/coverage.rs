//! Which of the proxy's own watches vouch for which objects.

use std::time::Instant;

use foldhash::HashMap;

use super::{Ledger, ResourceKey, key::Key};
use crate::api::{Version, object::Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchId(pub u64);

/// Which of a resource's objects a watch sees. `None` means all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Scope {
    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.namespace.as_deref().is_none_or(|own| own == namespace)
            && self.name.as_deref().is_none_or(|own| own == name)
    }

    pub fn includes(&self, other: &Self) -> bool {
        (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_none() || self.name == other.name)
    }
}

#[derive(Clone, Debug)]
pub struct Coverage {
    pub resource: ResourceKey,
    pub scope: Scope,
    /// The form of its objects. `None` for a kind without a status subresource, whose watch
    /// shows only metadata.
    pub form: Option<Form>,
}

impl Coverage {
    fn replaces(&self, other: &Self) -> bool {
        self.resource == other.resource
            && self.form == other.form
            && self.scope.includes(&other.scope)
    }
}

pub(super) struct Watch {
    pub coverage: Coverage,
    pub is_running: bool,
    /// Every change up to this version has been delivered.
    pub progress: Version,
    pub last_request: Instant,
}

#[derive(Default)]
pub(super) struct Watches(HashMap<WatchId, Watch>);

impl Watches {
    pub fn get_mut(&mut self, id: WatchId) -> Option<&mut Watch> {
        self.0.get_mut(&id)
    }

    pub fn running_for<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (WatchId, &'a Watch)> {
        let (resource, (_, namespace, name)) = (key.resource(), key.parts());
        self.0
            .iter()
            .map(|(id, watch)| (*id, watch))
            .filter(move |(_, watch)| {
                let Coverage {
                    resource: watched,
                    scope,
                    ..
                } = &watch.coverage;
                watch.is_running && watched.as_str() == resource && scope.covers(namespace, name)
            })
    }

    fn replaced_by<'a>(
        &'a self,
        coverage: &'a Coverage,
    ) -> impl Iterator<Item = (WatchId, &'a Watch)> {
        self.0
            .iter()
            .map(|(id, watch)| (*id, watch))
            .filter(|(_, watch)| coverage.replaces(&watch.coverage))
    }
}

impl Ledger {
    /// Where a new watch has to start so that it can take over from narrower ones without a gap.
    pub fn starting_version(&self, coverage: &Coverage, listed: Version) -> Version {
        self.watches
            .replaced_by(coverage)
            .map(|(_, watch)| watch.progress)
            .fold(listed, Version::min)
    }

    /// A watch is delivering every change after `from`. Returns the watches that it replaces.
    pub fn watch_started(
        &mut self,
        id: WatchId,
        coverage: Coverage,
        from: Version,
        now: Instant,
    ) -> Vec<WatchId> {
        let seamless = self
            .watches
            .replaced_by(&coverage)
            .filter(|(_, watch)| watch.is_running && watch.progress >= from);
        let seamless: Vec<_> = seamless.map(|(id, _)| id).collect();
        for key in self
            .objects
            .keys_where(|_, entry| seamless.contains(&entry.watch))
        {
            self.objects.update(key.as_str(), |entry| entry.watch = id);
        }
        let replaced: Vec<_> = self
            .watches
            .replaced_by(&coverage)
            .map(|(id, _)| id)
            .collect();
        replaced.iter().for_each(|id| self.watch_stopped(*id));
        self.watches.0.insert(
            id,
            Watch {
                coverage,
                is_running: true,
                progress: from,
                last_request: now,
            },
        );
        replaced
    }

    /// A watch that will resume where it left off keeps its proofs, and answers nothing meanwhile.
    pub fn set_watch_running(&mut self, id: WatchId, is_running: bool) {
        if let Some(watch) = self.watches.get_mut(id) {
            watch.is_running = is_running;
        }
    }

    pub fn watch_progressed(&mut self, id: WatchId, version: Version) {
        if let Some(watch) = self.watches.get_mut(id) {
            watch.progress = watch.progress.max(version);
        }
    }

    pub fn watch_stopped(&mut self, id: WatchId) {
        if self.watches.0.remove(&id).is_some() {
            self.objects.remove_where(|_, entry| entry.watch == id);
        }
    }

    /// The watch broke off. Perhaps the apiserver has restarted, on an older etcd.
    pub fn watch_lost(&mut self, id: WatchId) {
        if self.watches.0.contains_key(&id) {
            self.sightings.distrust_versions();
        }
        self.watch_stopped(id);
    }

    /// When a request last relied on this watch, or on another of the same objects.
    pub fn watch_last_needed(&self, id: WatchId) -> Option<Instant> {
        let own = &self.watches.0.get(&id)?.coverage;
        let overlaps = |other: &Coverage| {
            own.resource == other.resource
                && (own.scope.includes(&other.scope) || other.scope.includes(&own.scope))
        };
        self.watches
            .0
            .values()
            .filter(|watch| overlaps(&watch.coverage))
            .map(|watch| watch.last_request)
            .max()
    }
}
