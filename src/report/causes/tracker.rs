//! Finding the cause of each forward, and counting it in a fixed amount of memory.

use std::{hash::BuildHasher, time::Instant};

use foldhash::quality::FixedState;

use super::{
    comparison_budget::ComparisonBudget,
    failure::Failure,
    history::WriteHistory,
    lines::Causes,
    names::truncated,
    operator_watches::OperatorWatches,
    selection,
    target::{Cause, Target},
    wording::TargetFacts,
};
use crate::{
    api::{media::ContentType, resource::Resource, route::Verb},
    engine::{Cache, Caller, Change, Incoming, MissingRight, Reason},
    report::{
        exchange::Exchange,
        remedy::{Remedies, Remedy},
    },
};

/// With [`HISTORY_BUDGET_BYTES`], this makes the 1 MiB that `docs/report.md` promises.
const TARGET_BUDGET_BYTES: usize = 384 << 10;
const HISTORY_BUDGET_BYTES: usize = 640 << 10;
/// A longer body is neither kept nor compared.
pub(super) const MAX_BODY_BYTES: usize = 64 << 10;

/// A hash of what makes two requests count as the same [`Target`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TargetKey(u64);

impl TargetKey {
    /// Lists with different selectors ask for different objects, and one field manager's write is
    /// no later version of another's. So those parameters count, beside the verb and the path.
    fn of(request: &Incoming<'_>) -> Self {
        let verb = request.route.verb;
        let query = request.route.query;
        let parameters = match verb {
            Verb::List | Verb::Watch => query.selectors(),
            _ if verb.is_write() => [query.get("fieldManager"), None],
            _ => [None, None],
        };
        Self(FixedState::default().hash_one((verb, request.path, parameters)))
    }
}

/// Counts the forwards of each object by their cause.
pub struct CauseTracker {
    remedies: Remedies,
    pub(super) targets: Cache<TargetKey, Target>,
    /// Only the targets whose writes keep differing have a history.
    pub(super) histories: Cache<TargetKey, WriteHistory>,
    comparison_budget: ComparisonBudget,
    operator_watches: OperatorWatches,
}

impl CauseTracker {
    /// Makes a tracker that has seen no request.
    pub fn new(remedies: Remedies, now: Instant) -> Self {
        Self {
            remedies,
            targets: Cache::new(TARGET_BUDGET_BYTES),
            histories: Cache::new(HISTORY_BUDGET_BYTES),
            comparison_budget: ComparisonBudget::new(now),
            operator_watches: OperatorWatches::default(),
        }
    }

    /// Counts one forward, and returns whether a flag that is off would have answered it locally.
    ///
    /// `reason` is why the engine forwarded it. `change` is why a repeated write changed its object
    /// again, if the engine knows.
    pub fn record(
        &mut self,
        exchange: &Exchange<'_>,
        reason: Reason,
        change: Option<Change>,
        audit_bytes: u64,
        now: Instant,
    ) -> bool {
        let request = &exchange.request;
        let route = request.route;
        if route.verb == Verb::Watch
            && request.caller == Caller::Operator
            && let Some(reply) = exchange.reply
        {
            self.operator_watches.record(route.resource, reply.code);
        }
        let Some(mut cause) = self.cause_of(exchange, reason, change) else {
            return false;
        };

        let key = TargetKey::of(request);
        let is_new_write = cause == Cause::Engine(Reason::New) && route.verb.is_write();
        let mut new_writes = self.touch_or_add_target(key, request);
        if is_new_write {
            new_writes = new_writes.saturating_add(1);
        }
        // Most objects are written once, so bodies are kept only from the second new write on.
        if new_writes > 1 && !route.name.is_empty() && !matches!(cause, Cause::Failed(_)) {
            self.add_to_history(key, request, now);
            if is_new_write && let Some(better_cause) = self.cause_from_history(key, exchange) {
                cause = better_cause;
            }
        }

        // The first page of a list looks like one that could be replayed.
        let has_pages = route.verb == Verb::List
            && (route
                .query
                .get("continue")
                .is_some_and(|token| !token.is_empty())
                || self
                    .targets
                    .peek(&key)
                    .is_some_and(|target| target.has_pages));
        if has_pages && matches!(cause, Cause::FlagIsOff(_)) {
            cause = Cause::Engine(Reason::List);
        }

        let remedy = self.usable_remedy(&cause, route.resource);
        let mut is_avoidable = false;
        // This does nothing if the cache had no room for the target.
        self.targets.change(&key, |target| {
            target.new_writes = new_writes;
            target.has_pages = has_pages;
            target.count(cause, audit_bytes, now);
            if let Some(remedy) = remedy {
                let lifetime = self.remedies.answer_lifetime(remedy);
                is_avoidable = target.simulation.would_answer(remedy, lifetime, now);
            }
        });
        is_avoidable
    }

    /// The causes for a report. `refused_own_watches` are those that RBAC has refused the proxy.
    pub fn causes(&self, refused_own_watches: Vec<MissingRight>, now: Instant) -> Causes {
        let mut causes = Causes {
            sampled: self.targets.losses() > 0,
            ..Causes::default()
        };
        let mut lines = Vec::new();
        for (key, target) in self.targets.iter() {
            let route = target.route();
            let is_own_watch_refused = refused_own_watches
                .iter()
                .any(|right| right.covers(route.resource, route.namespace));
            let facts = TargetFacts {
                target,
                history: self.histories.peek(key),
                is_watch_forbidden: is_own_watch_refused
                    || self.operator_watches.is_forbidden(route.resource),
            };
            for line in selection::lines_for(&facts, now) {
                if line.cause == Reason::WatchForbidden.label() {
                    let right = MissingRight::new(route.resource, route.namespace);
                    causes.missing_rights.insert(right);
                }
                lines.push(line);
            }
        }
        causes.add_lines(lines);
        causes.missing_rights.extend(refused_own_watches);
        causes
    }

    /// The cause that one exchange shows by itself. `None` for a forward that is not listed.
    fn cause_of(
        &self,
        exchange: &Exchange<'_>,
        reason: Reason,
        change: Option<Change>,
    ) -> Option<Cause> {
        let request = &exchange.request;
        if let Some(reply) = &exchange.reply {
            if let Some(failure) = Failure::of(request.route.verb, reply) {
                return Some(Cause::Failed(Box::new(failure)));
            }
            if is_forwarded_by_class(reason)
                && let Some(remedy) = self.remedies.for_request(request, reply.code)
            {
                return Some(Cause::FlagIsOff(remedy));
            }
        }
        // There is nothing to advise for a read or a watch that no flag would answer, for a request
        // that enforce mode would answer, or for the one renewal that a stretch needs.
        if matches!(
            reason,
            Reason::Read | Reason::Watch | Reason::Observed | Reason::Stretched
        ) {
            return None;
        }
        Some(match change {
            None => Cause::Engine(reason),
            Some(Change::Rewritten) => Cause::Rewritten,
            Some(Change::Undone(last_writers)) => {
                let own_manager = request.field_manager();
                let other = last_writers.iter().find(|name| **name != own_manager);
                Cause::Undone {
                    by: other.map(|name| truncated(name)),
                }
            }
        })
    }

    /// Marks the request's target as used, or adds it. Returns its [`Target::new_writes`] so far.
    fn touch_or_add_target(&mut self, key: TargetKey, request: &Incoming<'_>) -> u32 {
        if let Some(target) = self.targets.touch(&key) {
            return target.new_writes;
        }
        self.targets.put(key, Target::new(request));
        0
    }

    /// Keeps the body of a write, and compares it with the one before.
    fn add_to_history(&mut self, key: TargetKey, request: &Incoming<'_>, now: Instant) {
        if let Some(body) = request.body
            && body.len() <= MAX_BODY_BYTES
            && let Some(media) = ContentType::of(request.headers)
        {
            if self.histories.touch(&key).is_none() {
                self.histories.put(key, WriteHistory::new(media, body));
            }
            self.histories.change(&key, |history| {
                history.push(media, body, &mut self.comparison_budget, now);
            });
        } else {
            // This body cannot be kept, so the next one has nothing to be compared with.
            self.histories.remove(&key);
        }
    }

    fn cause_from_history(&mut self, key: TargetKey, exchange: &Exchange<'_>) -> Option<Cause> {
        let mut cause = None;
        self.histories.change(&key, |history| {
            cause = history.explain_new_write(exchange);
        });
        cause
    }

    /// The flag that `cause` names, unless it needs a watch that RBAC would refuse.
    fn usable_remedy(&self, cause: &Cause, resource: Resource<'_>) -> Option<Remedy> {
        let Cause::FlagIsOff(remedy) = *cause else {
            return None;
        };
        if remedy.needs_watch() && self.operator_watches.is_forbidden(resource) {
            return None;
        }
        Some(remedy)
    }
}

/// Whether `reason` says only that the engine does not answer this class of request, which a flag
/// may change.
fn is_forwarded_by_class(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::NonResource | Reason::Read | Reason::List | Reason::Watch | Reason::AlwaysForwarded
    )
}
