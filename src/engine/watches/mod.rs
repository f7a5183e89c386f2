//! Running the own watches: starting, widening, renewing, checking and stopping them.
//!
//! Nothing here bears on safety but [`events`] and [`relist`], which carry what a watch shows to
//! the store. A watch that is missing or behind is not synced, and requests are forwarded.
//!
//! | Matter | Choice |
//! |---|---|
//! | Start | A list with `limit=1` for the version, then discovery, then the watch. |
//! | Scope | One name, or a list's field selector, while the operator uses only a few. Then the namespace, and the whole cluster from the third namespace on or when that frees a full table. Never wider than RBAC or `--node-agent` allows. |
//! | Cost | A watch is stopped once it has brought clearly more events than it has saved requests. |
//! | Widening | The wide watch starts from the present. The narrow ones stay until a relist has shown that nothing lies between. |
//! | Content | Metadata only, so that other people's Secret data is not requested. Whole objects only for kinds with a status subresource, in the form that the operator uses. |
//! | Renewal | Each is two audit records, so a watch lasts hours. The next opens before the last ends. |
//! | Early end | A built-in kind's watch resumes from the present if it can at once, and a relist carries its objects over the gap. Any other early end drops the objects. |

mod breadth;
mod context;
mod discovery;
mod events;
mod health;
mod lifecycle;
mod relist;
mod requests;
mod scopes;
mod table;
mod target;

use std::time::{Duration, Instant};

use context::Context;
use discovery::Discovery;
use requests::Requests;
use table::Table;

use super::{
    effect::{Notice, Outbox, OwnReply, WatchState},
    health::{Health, HealthCheck, HealthChecks},
    store::{ResetCause, Store},
    types::{MissingRight, Reason, RequestId, ResourceSet, WatchNeed},
};

/// Watches that broke together come back spread over this much time for each.
const SPREAD_PER_WATCH: Duration = Duration::from_millis(30);

/// All own watches, with their requests.
pub struct Watches {
    table: Table,
    requests: Requests,
    discovery: Discovery,
    rng: fastrand::Rng,
    /// The last health check has failed.
    is_unhealthy: bool,
}

impl Watches {
    /// No watch runs until one is needed.
    pub fn new(seed: u64) -> Self {
        Self {
            table: Table::default(),
            requests: Requests::default(),
            discovery: Discovery::default(),
            rng: fastrand::Rng::with_seed(seed).fork(),
            is_unhealthy: false,
        }
    }

    /// Sees to a watch in the background. Returns why there is none yet.
    pub fn provide(
        &mut self,
        need: WatchNeed,
        store: &mut Store,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Reason {
        self.with_context(store, outbox, now, |table, cx| table.provide(need, cx))
    }

    /// Does all that is due: timeouts, starts, renewals, relists and health checks.
    pub fn tick(
        &mut self,
        store: &mut Store,
        checks: &mut HealthChecks,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        for (id, error) in self.requests.overdue(now) {
            self.take_reply(id, OwnReply::Failed(error), store, outbox, now);
        }
        self.with_context(store, outbox, now, |table, cx| {
            table.tick(cx);
            health::start_checks(&table.watches, checks, cx);
        });
    }

    /// Takes in the next part of the reply to one of the watches' requests.
    pub fn take_reply(
        &mut self,
        id: RequestId,
        reply: OwnReply<'_>,
        store: &mut Store,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        let Some((watch, step)) = self.requests.take_reply(id, reply, store, outbox, now) else {
            return;
        };
        self.with_context(store, outbox, now, |table, cx| {
            table.take_step(watch, id, step, cx);
        });
    }

    /// Takes in the outcome of a health check.
    pub fn health_check_ended(
        &mut self,
        check: &HealthCheck,
        health: Health,
        store: &mut Store,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        let failure = match health {
            Health::Passed => None,
            Health::Failed(error) => Some(error),
            // Its watches move to another connection, and are checked there.
            Health::ConnectionClosing => return,
        };
        for id in health::checked_watches(&self.table.watches, check) {
            events::health_check_ended(store, id, failure.is_none(), check.sent, now);
        }
        if self.is_unhealthy != failure.is_some() {
            self.is_unhealthy = failure.is_some();
            outbox.tell(failure.map_or(Notice::HealthyAgain, Notice::Unhealthy));
        }
    }

    /// The store has dropped these resources' watches, so they start over.
    pub fn reset(
        &mut self,
        resources: &ResourceSet,
        cause: ResetCause,
        store: &mut Store,
        outbox: &mut Outbox,
        now: Instant,
    ) {
        self.with_context(store, outbox, now, |table, cx| {
            for watch in &mut table.watches {
                if resources.contains(watch.target.resource.resource()) {
                    watch.reset(cause, cx);
                }
            }
            if cause == ResetCause::NewIdentity {
                table.refusals.clear();
            }
        });
    }

    /// The memory of a request's reply so far.
    pub fn bytes_buffered_for(&self, id: RequestId) -> usize {
        self.requests.bytes_buffered_for(id)
    }

    /// How many watches are in this state.
    pub fn count(&self, state: WatchState) -> usize {
        if state == WatchState::Forbidden {
            let refusals = self.table.refusals.values();
            return refusals.map(scopes::Refusals::unwatched).sum();
        }
        let watches = self.table.watches.iter();
        watches.filter(|watch| watch.state == state).count()
    }

    /// The watches that requests have needed, and that RBAC refuses.
    pub fn missing_rights(&self) -> Vec<MissingRight> {
        let mut rights = Vec::new();
        for (resource, refusals) in &self.table.refusals {
            for namespace in refusals.wanted() {
                rights.push(MissingRight::new(resource.resource(), namespace));
            }
        }
        rights
    }

    /// Runs `action`, and then clears away the watches that it has ended.
    fn with_context<T>(
        &mut self,
        store: &mut Store,
        outbox: &mut Outbox,
        now: Instant,
        action: impl FnOnce(&mut Table, &mut Context<'_>) -> T,
    ) -> T {
        let count = self.table.watches.len().try_into().unwrap_or(u32::MAX);
        let mut cx = Context {
            store,
            outbox,
            requests: &mut self.requests,
            discovery: &mut self.discovery,
            rng: &mut self.rng,
            spread: SPREAD_PER_WATCH.saturating_mul(count),
            now,
        };
        let result = action(&mut self.table, &mut cx);
        self.table.clear_ended(&mut cx);
        result
    }
}
