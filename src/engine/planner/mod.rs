//! Which watches to run: starting, widening, renewing and stopping them.

mod calls;
mod discovery;
mod health;
mod scopes;
mod slot;
mod table;
mod target;

use std::time::{Duration, Instant};

use calls::Calls;
use discovery::Discovery;
use health::Health;
use scopes::Refusals;
use slot::{Context, Slot};
use table::Table;

use super::{
    coverage::Need,
    effect::{Notice, Outbox, OwnReply, RequestId, WatchState},
    key::Kinds,
    ledger::{Ledger, Void},
    reason::Reason,
    right::MissingRight,
    settings::Settings,
};

/// For each watch: those that broke together come back spread out.
const SPREAD: Duration = Duration::from_millis(30);

pub struct Planner {
    table: Table,
    health: Health,
    calls: Calls,
    discovery: Discovery,
    rng: fastrand::Rng,
    settings: Settings,
}

impl Planner {
    pub fn new(settings: Settings) -> Self {
        let (table, health, calls, discovery) = Default::default();
        let rng = fastrand::Rng::with_seed(settings.seed).fork();
        Self {
            table,
            health,
            calls,
            discovery,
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
            self.take(call, OwnReply::Failed(error), ledger, now);
        }
        self.act(ledger, now, |table, health, cx| {
            table.tick(cx);
            health.check(table.slots.iter(), cx);
        });
    }

    pub fn take(&mut self, call: RequestId, news: OwnReply<'_>, ledger: &mut Ledger, now: Instant) {
        let Some((id, step)) = self.calls.take(call, news, ledger, now) else {
            return;
        };
        self.act(ledger, now, |table, health, cx| {
            if health.has_made(call) {
                health.take(call, step, table.slots.iter(), cx);
            } else if let Some(slot) = table.slots.iter_mut().find(|slot| slot.id == id) {
                let (had_run, may_be_shared) = (slot.has_run, step.may_settle_discovery());
                slot.take(call, step, cx);
                slot.tick(cx);
                if slot.has_run && !had_run {
                    let target = slot.target.clone();
                    table.granted(&target, cx);
                }
                if may_be_shared {
                    table.slots.iter_mut().for_each(|slot| slot.share(call, cx));
                }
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

    pub fn bytes_buffered_for(&self, call: RequestId) -> usize {
        self.calls.bytes_buffered_for(call)
    }

    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.calls.outbox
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

    pub fn missing_rights(&self) -> Vec<MissingRight> {
        let refusals = self.table.refusals.iter();
        let rights = refusals.flat_map(|(key, refusals)| {
            refusals
                .wanted()
                .map(|it| MissingRight::new(key.resource(), it))
        });
        rights.collect()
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
            discovery: &mut self.discovery,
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
