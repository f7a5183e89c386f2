//! Starting and stopping watches.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Settings,
    client::Client,
    health::Health,
    machine::{End, Watch},
    notices::Notices,
    plan::{Choice, Flavor, Need, Plan, Slot},
};
use crate::{
    api::route::Route,
    ledger::{Ledger, Reason, ResourceKey, WatchId, WatchWish},
    telemetry::WatchState,
    upstream::Link,
};

pub struct Registry {
    pub(super) settings: Settings,
    pub(super) client: Client,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    pub(super) health: Health,
    pub(super) notices: Notices,
    plans: Mutex<HashMap<ResourceKey, Plan>>,
    next_id: AtomicU64,
}

impl Registry {
    pub fn start(settings: Settings, client: Client, ledger: Arc<Mutex<Ledger>>) -> Arc<Self> {
        let (health, notices, plans, next_id) = Default::default();
        let registry = Arc::new(Self {
            settings,
            client,
            ledger,
            health,
            notices,
            plans,
            next_id,
        });
        tokio::spawn(registry.clone().check_health());
        registry
    }

    /// Sees to a watch in the background. Returns why there is none yet.
    pub fn grant(self: &Arc<Self>, route: &Route<'_>, wish: WatchWish) -> Reason {
        let need = Need {
            namespace: route.namespace.to_owned(),
            name: wish.name,
            flavor: Flavor {
                version: route.version.to_owned(),
                encoding: wish.encoding,
            },
            is_picky: wish.is_for_form,
        };
        self.provide(ResourceKey::new(route.resource), need)
    }

    fn provide(self: &Arc<Self>, resource: ResourceKey, need: Need) -> Reason {
        let (now, is_full) = (Instant::now(), self.len() >= self.settings.max_watches);
        let mut plans = self.plans.lock();
        let plan = plans.entry(resource.clone()).or_default();
        match plan.choose(&need, now) {
            Choice::Refuse(reason) => return reason,
            Choice::Start(_) if is_full => {
                self.notices.full(&resource);
                return Reason::WatchLimit;
            }
            Choice::Wait(index) => {
                plan.slots[index].last_needed = now;
                plan.slots[index].needed.notify_waiters();
            }
            Choice::Start(scope) => {
                let slot = Slot {
                    id: WatchId(self.next_id.fetch_add(1, Relaxed)),
                    scope,
                    flavor: need.flavor.clone(),
                    state: WatchState::Starting,
                    link: None,
                    last_needed: now,
                    needed: Arc::default(),
                    stop: CancellationToken::new(),
                };
                let watch = Watch::new(self.clone(), resource, &slot);
                tokio::spawn(self.clone().supervise(watch, slot.stop.clone(), need));
                plan.slots.push(slot);
                self.publish(&plans);
            }
        }
        Reason::NoWatch
    }

    async fn supervise(self: Arc<Self>, mut watch: Watch, stop: CancellationToken, need: Need) {
        let (resource, scope, id) = (watch.resource.clone(), watch.scope.clone(), watch.id);
        let end = tokio::select! {
            biased;
            () = stop.cancelled() => End::Unneeded,
            () = self.idle(&resource, id) => End::Unneeded,
            end = watch.run() => end,
        };
        let name = resource.resource().to_string();
        tracing::debug!(resource = ?name, ?scope, ?end, "a watch has stopped");
        self.ledger.lock().watch_stopped(id);
        self.change(&resource, |plan| {
            plan.slots.retain(|slot| slot.id != id);
            match end {
                End::Unneeded => {}
                End::Unwatchable => plan.set_unwatchable(Instant::now()),
                End::Forbidden(verb) => {
                    if scope.name.is_some() && plan.is_news(verb) {
                        let (verb, namespace) = (verb.as_str(), &need.namespace);
                        tracing::warn!(resource = ?name, ?namespace, "forwarding every request: RBAC does not allow the verb {verb} on this resource");
                    }
                    plan.forbid(scope.clone(), Instant::now());
                }
            }
        });
        // The request that asked for this watch may be served by a narrower one.
        if matches!(end, End::Forbidden(_)) && !watch.has_run {
            self.provide(resource, need);
        }
    }

    /// Resolves once no request has needed the watch for the idle time.
    async fn idle(&self, resource: &ResourceKey, id: WatchId) {
        while let Some(deadline) = self
            .last_needed(resource, id)
            .map(|at| at + self.settings.idle)
            && Instant::now() < deadline
        {
            tokio::time::sleep_until(deadline.into()).await;
        }
    }

    /// Also notes the time in the slot, where it outlasts the ledger's record of the watch.
    pub(super) fn last_needed(&self, resource: &ResourceKey, id: WatchId) -> Option<Instant> {
        let answered = self.ledger.lock().watch_last_needed(id);
        let mut plans = self.plans.lock();
        let slot = plans
            .get_mut(resource)?
            .slots
            .iter_mut()
            .find(|slot| slot.id == id)?;
        slot.last_needed = slot.last_needed.max(answered.unwrap_or(slot.last_needed));
        Some(slot.last_needed)
    }

    pub(super) fn set_state(&self, watch: &Watch, state: WatchState, link: Option<Arc<Link>>) {
        self.change(&watch.resource, |plan| {
            if let Some(slot) = plan.slots.iter_mut().find(|slot| slot.id == watch.id) {
                (slot.state, slot.link) = (state, link);
            }
        });
    }

    /// Stops the watches that one which has just started makes needless.
    pub(super) fn supersede(&self, watch: &Watch, replaced: &[WatchId]) {
        self.change(&watch.resource, |plan| {
            plan.granted(&watch.scope);
            for slot in plan.slots.iter().filter(|slot| slot.id != watch.id) {
                if replaced.contains(&slot.id)
                    || slot.flavor == watch.flavor && watch.scope.includes(&slot.scope)
                {
                    slot.stop.cancel();
                }
            }
        });
    }

    pub(super) fn len(&self) -> usize {
        self.plans
            .lock()
            .values()
            .map(|plan| plan.slots.len())
            .sum()
    }

    /// The connections that carry running watches. `None` stands for those on HTTP/1.1.
    pub(super) fn links(&self) -> Vec<Option<Arc<Link>>> {
        let plans = self.plans.lock();
        let running = plans
            .values()
            .flat_map(|plan| &plan.slots)
            .filter(|slot| slot.state == WatchState::Running);
        let mut links: Vec<_> = running.map(|slot| slot.link.clone()).collect();
        links.sort_by_key(|link| link.as_ref().map(Arc::as_ptr));
        links.dedup_by_key(|link| link.as_ref().map(Arc::as_ptr));
        links
    }

    fn change(&self, resource: &ResourceKey, change: impl FnOnce(&mut Plan)) {
        let mut plans = self.plans.lock();
        change(plans.entry(resource.clone()).or_default());
        self.publish(&plans);
    }

    fn publish(&self, plans: &HashMap<ResourceKey, Plan>) {
        self.client.telemetry.count_watches(|state| match state {
            WatchState::Forbidden => plans.values().map(Plan::unwatched).sum(),
            _ => plans
                .values()
                .flat_map(|plan| &plan.slots)
                .filter(|slot| slot.state == state)
                .count(),
        });
    }
}
