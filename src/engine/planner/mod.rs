//! Which watches to run: starting, widening, renewing and stopping them.

mod calls;
mod health;
mod scopes;
mod setbacks;
mod slot;
mod target;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use calls::{Calls, Step};
use health::Health;
use scopes::{Choice, Refusals, Taken};
use slot::{Context, End, Slot};
use target::Target;

use super::{
    coverage::{Need, Scope, WatchId},
    effect::{CallId, Effect, News, Notice, WatchEnding, WatchState},
    key::{Kinds, ResourceKey},
    ledger::{Ledger, Void},
    reason::Reason,
    settings::Settings,
};

/// For each watch.
const SPREAD: Duration = Duration::from_millis(30);

pub struct Planner {
    table: Table,
    health: Health,
    calls: Calls,
    rng: fastrand::Rng,
    settings: Settings,
}

#[derive(Default)]
struct Table {
    /// In the order in which they were started.
    slots: Vec<Slot>,
    refusals: BTreeMap<ResourceKey, Refusals>,
    count: u64,
}

impl Planner {
    pub fn new(settings: Settings) -> Self {
        let (table, health, calls) = Default::default();
        let rng = fastrand::Rng::with_seed(settings.seed).fork();
        Self {
            table,
            health,
            calls,
            rng,
            settings,
        }
    }

    /// Sees to a watch in the background. Returns why there is none yet.
    pub fn provide(&mut self, need: Need, ledger: &mut Ledger, now: Instant) -> Reason {
        self.act(ledger, now, |table, _, cx| table.provide(need, cx))
    }

    pub fn tick(&mut self, ledger: &mut Ledger, now: Instant) {
        for (call, error) in self.calls.overdue(now) {
            self.take(call, News::Failed(error), ledger, now);
        }
        self.act(ledger, now, |table, health, cx| {
            table.tick(cx);
            health.check(table.slots.iter(), cx);
        });
    }

    pub fn take(&mut self, call: CallId, news: News<'_>, ledger: &mut Ledger, now: Instant) {
        let Some((id, step)) = self.calls.take(call, news, ledger, now) else {
            return;
        };
        self.act(ledger, now, |table, health, cx| {
            if health.has_made(call) {
                health.take(call, step, table.slots.iter(), cx);
            } else if let Some(slot) = table.slots.iter_mut().find(|slot| slot.id == id) {
                if let (Step::Opened { .. }, Some(refusals)) =
                    (&step, table.refusals.get_mut(&slot.target.resource))
                {
                    refusals.granted(&slot.target.scope);
                }
                slot.take(call, step, cx);
                slot.tick(cx);
            }
        });
    }

    pub fn void(&mut self, kinds: &Kinds, cause: Void, ledger: &mut Ledger, now: Instant) {
        self.act(ledger, now, |table, _, cx| {
            let is_void = |slot: &&mut Slot| kinds.include(slot.target.resource.resource());
            table
                .slots
                .iter_mut()
                .filter(is_void)
                .for_each(|slot| slot.voided(cause, cx));
            if cause == Void::NewIdentity {
                table.refusals.clear();
            }
        });
    }

    pub fn tell(&mut self, notice: Notice) {
        self.calls.tell(notice);
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.calls.effects)
    }

    pub fn count(&self, state: WatchState) -> usize {
        match state {
            WatchState::Forbidden => self.table.refusals.values().map(Refusals::unwatched).sum(),
            _ => self
                .table
                .slots
                .iter()
                .filter(|slot| slot.state == state)
                .count(),
        }
    }

    fn act<T>(
        &mut self,
        ledger: &mut Ledger,
        now: Instant,
        act: impl FnOnce(&mut Table, &mut Health, &mut Context<'_>) -> T,
    ) -> T {
        let spread = SPREAD.saturating_mul(self.table.slots.len().try_into().unwrap_or(u32::MAX));
        let (calls, rng, settings) = (&mut self.calls, &mut self.rng, &self.settings);
        let mut cx = Context {
            ledger,
            calls,
            rng,
            settings,
            spread,
            now,
        };
        let result = act(&mut self.table, &mut self.health, &mut cx);
        self.table.clear_ended(&mut cx);
        result
    }
}

impl Table {
    fn provide(&mut self, need: Need, cx: &mut Context<'_>) -> Reason {
        let resource = ResourceKey::new(need.key.resource());
        let (namespace, name) = (need.key.namespace(), need.key.name());
        let suits = |slot: &Slot| {
            slot.target.resource == resource
                && (!need.is_picky || slot.target.flavor == need.flavor)
        };
        if let Some(slot) = self
            .slots
            .iter_mut()
            .find(|slot| suits(slot) && slot.target.scope.covers(namespace, name))
        {
            slot.needed(cx.now);
            return Reason::NoWatch;
        }
        let taken = self
            .slots
            .iter()
            .filter(|slot| slot.target.resource == resource);
        let taken: Vec<_> = taken
            .map(|slot| Taken {
                scope: &slot.target.scope,
                state: slot.state,
                suits: suits(slot),
            })
            .collect();
        let refusals = self.refusals.entry(resource.clone()).or_default();
        match refusals.choose(&taken, (namespace, name), cx.now) {
            Choice::Refuse(reason) => return reason,
            Choice::Start(scope) if self.slots.len() < cx.settings.max_watches => {
                self.start(scope, need, cx)
            }
            Choice::Start(_) => {
                if !self.make_room(&need, cx) {
                    cx.calls.tell(Notice::NoRoomToWatch { resource });
                    return Reason::WatchLimit;
                }
            }
        }
        Reason::NoWatch
    }

    /// Starts a wider watch that serves the need in place of another, or replaces two others. The
    /// table is over its limit by one until that has taken over.
    fn make_room(&mut self, need: &Need, cx: &mut Context<'_>) -> bool {
        if self.slots.len() > cx.settings.max_watches {
            return false;
        }
        let mut widenings = self.slots.iter().flat_map(|slot| {
            let namespace = slot.target.scope.namespace.clone();
            [
                Scope::default(),
                Scope {
                    namespace,
                    name: None,
                },
            ]
            .map(|scope| (slot, scope))
        });
        let helps = |(slot, scope): &(&Slot, Scope)| {
            let Target {
                resource, flavor, ..
            } = &slot.target;
            let is_allowed = self
                .refusals
                .get(resource)
                .is_none_or(|refusals| refusals.allow(scope, cx.now));
            let replaced = self
                .slots
                .iter()
                .map(|other| &other.target)
                .filter(|other| {
                    (&other.resource, &other.flavor) == (resource, flavor)
                        && scope.includes(&other.scope)
                });
            let serves_need = (resource.resource(), flavor) == (need.key.resource(), &need.flavor)
                && scope.covers(need.key.namespace(), need.key.name());
            *scope != slot.target.scope && is_allowed && (serves_need || replaced.count() > 1)
        };
        let found = widenings
            .find(helps)
            .map(|(slot, scope)| (scope, slot.need.clone()));
        drop(widenings);
        found
            .map(|(scope, need)| self.start(scope, need, cx))
            .is_some()
    }

    fn start(&mut self, scope: Scope, need: Need, cx: &mut Context<'_>) {
        let (resource, flavor) = (ResourceKey::new(need.key.resource()), need.flavor.clone());
        let target = Target {
            resource,
            scope,
            flavor,
            has_status: false,
        };
        self.count += 1;
        let mut slot = Slot::new(WatchId(self.count), target, need, cx);
        slot.may_take_over = self.slots.iter().any(|other| covers(&slot, other));
        slot.tick(cx);
        self.slots.push(slot);
    }

    fn tick(&mut self, cx: &mut Context<'_>) {
        for at in 0..self.slots.len() {
            self.slots[at].tick(cx);
            if let Some(heir) = self.slots[at].renew(WatchId(self.count + 1), cx) {
                self.count += 1;
                self.slots.push(heir);
            }
            let (earlier, rest) = self.slots.split_at_mut(at);
            let Some(heir) = rest
                .first()
                .filter(|slot| slot.may_take_over && slot.state == WatchState::Running)
            else {
                continue;
            };
            for slot in earlier.iter_mut().filter(|slot| covers(heir, slot)) {
                let is_replaced = match cx.ledger.watch(slot.id) {
                    Some(_) => cx.ledger.hand_over(slot.id, heir.id, cx.now),
                    None => slot.target.flavor == heir.target.flavor,
                };
                if is_replaced && slot.stream().is_some() {
                    cx.calls.tell(Notice::StreamEnded(WatchEnding::Planned));
                }
                if is_replaced {
                    slot.stop(End::Unneeded, cx);
                }
            }
        }
    }

    fn clear_ended(&mut self, cx: &mut Context<'_>) {
        let ended: Vec<_> = self
            .slots
            .extract_if(.., |slot| slot.end().is_some())
            .collect();
        for slot in ended {
            let Target {
                resource, scope, ..
            } = slot.target.clone();
            let refusals = self.refusals.entry(resource.clone()).or_default();
            match slot.end() {
                Some(End::Unwatchable) => refusals.set_unwatchable(cx.now),
                Some(End::Forbidden(verb)) => {
                    if scope.name.is_some() && refusals.is_news(verb) {
                        let namespace = slot.need.key.namespace().to_owned();
                        cx.calls.tell(Notice::Forbidden {
                            resource,
                            namespace,
                            verb,
                        });
                    }
                    refusals.forbid(scope, cx.now);
                    // The request that asked for this watch may be served by a narrower one.
                    if !slot.has_run {
                        self.provide(slot.need, cx);
                    }
                }
                Some(End::Unneeded) | None => {}
            }
        }
    }
}

fn covers(wide: &Slot, narrow: &Slot) -> bool {
    wide.target.resource == narrow.target.resource
        && wide.target.scope.includes(&narrow.target.scope)
}
