//! The objects whose requests are still forwarded, in a fixed amount of memory.

use std::{hash::BuildHasher, time::Instant};

use foldhash::{HashMap, quality::FixedState};
use http::StatusCode;

use super::{
    failure::Failure,
    history::History,
    lines::Causes,
    target::{Cause, Target},
    text::{clipped, own_manager},
    wording::Facts,
};
use crate::{
    api::{media::Media, resource::Resource, route::Verb},
    engine::{Cache, Caller, Change, Incoming, MissingRight, Reason, ScopeHash},
    report::{Exchange, Remedies},
};

const TARGET_BUDGET: usize = 384 << 10;
const BODY_BUDGET: usize = 640 << 10;
pub(super) const LARGEST_BODY: usize = 64 << 10;
const MAX_WATCHED: usize = 512;
/// The bytes that may be compared at once, and each second: about a thousandth of a core.
const COMPARED_AT_ONCE: f64 = (4 << 20) as f64;
const COMPARED_A_SECOND: f64 = (64 << 10) as f64;

pub struct Targets {
    remedies: Remedies,
    pub(super) targets: Cache<u64, Target>,
    pub(super) histories: Cache<u64, History>,
    /// The resources that the operator has tried to watch, and whether it was allowed to.
    watched: HashMap<ScopeHash, bool>,
    /// The bytes that could be compared at that time.
    credit: (f64, Instant),
}

impl Targets {
    pub fn new(remedies: Remedies, now: Instant) -> Self {
        Self {
            remedies,
            targets: Cache::new(TARGET_BUDGET),
            histories: Cache::new(BODY_BUDGET),
            watched: HashMap::default(),
            credit: (COMPARED_AT_ONCE, now),
        }
    }

    /// Returns whether a flag that is off would have answered it.
    pub fn record(
        &mut self,
        exchange: &Exchange<'_>,
        (reason, change): (Reason, Option<Change>),
        audit_bytes: u64,
        now: Instant,
    ) -> bool {
        let (request, route) = (&exchange.request, exchange.request.route);
        if let (Verb::Watch, Caller::Own, Some(reply)) =
            (route.verb, request.caller, exchange.reply)
        {
            self.note_watch(route.resource, reply.code);
        }
        let Some(mut cause) = self.cause(exchange, reason, change) else {
            return false;
        };
        let key = key(request);
        let variants = self.targets.touch(&key).map(|target| target.variants);
        if variants.is_none() {
            self.targets.put(key, Target::of(request, now));
        }
        let is_new = cause == Cause::Forwarded(Reason::New) && route.verb.is_write();
        let variants = variants.unwrap_or(0).saturating_add(is_new.into());
        // Most objects are created once and never compared.
        if variants > 1 && !route.name.is_empty() && !matches!(cause, Cause::Failed(_)) {
            let explained = self.compare(key, exchange, is_new, now);
            cause = explained.unwrap_or(cause);
        }
        let remedy = match cause {
            Cause::Repeated(remedy) => Some(remedy),
            _ => None,
        };
        let remedy = remedy.filter(|it| !it.needs_watch() || !self.is_refused(route.resource));
        let count = |target: &mut Target| {
            target.variants = variants;
            target.count(cause, audit_bytes, now);
            remedy.is_some_and(|it| self.remedies.would_answer(it, &mut target.outlook, now))
        };
        let counted = self.targets.change(&key, count);
        counted.is_some_and(|(is_avoidable, _)| is_avoidable)
    }

    /// `refused` are the watches that RBAC has refused the proxy.
    pub fn causes(&self, refused: Vec<MissingRight>) -> Causes {
        let facts = self.targets.iter().map(|(key, target)| {
            let route = target.route();
            let is_own = |right: &MissingRight| right.covers(route.resource, route.namespace);
            Facts {
                target,
                history: self.histories.peek(key),
                is_watched: self.watched.get(&ScopeHash::of(route.resource)) == Some(&true),
                is_unwatchable: self.is_refused(route.resource) || refused.iter().any(is_own),
            }
        });
        let mut causes = Causes::of(facts, self.targets.losses() > 0);
        causes.missing_rights.extend(refused);
        causes
    }

    fn note_watch(&mut self, resource: Resource<'_>, code: StatusCode) {
        let is_allowed = code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS;
        if (is_allowed || code == StatusCode::FORBIDDEN) && self.watched.len() < MAX_WATCHED {
            *self.watched.entry(ScopeHash::of(resource)).or_default() |= is_allowed;
        }
    }

    fn is_refused(&self, resource: Resource<'_>) -> bool {
        self.watched.get(&ScopeHash::of(resource)) == Some(&false)
    }

    fn cause(
        &self,
        exchange: &Exchange<'_>,
        reason: Reason,
        change: Option<Change>,
    ) -> Option<Cause> {
        let (request, verb) = (&exchange.request, exchange.request.route.verb);
        if let Some(failure) = exchange.reply.and_then(|it| Failure::of(verb, &it)) {
            return Some(Cause::Failed(failure.into()));
        }
        let has_no_saving = matches!(
            reason,
            Reason::NonResource
                | Reason::Read
                | Reason::List
                | Reason::Watch
                | Reason::AlwaysForwarded
        );
        let code = exchange.reply.map(|it| it.code).filter(|_| has_no_saving);
        if let Some(remedy) = code.and_then(|code| self.remedies.for_request(request, code)) {
            return Some(Cause::Repeated(remedy));
        }
        Some(match (reason, change) {
            (Reason::Read | Reason::Watch | Reason::Observed | Reason::Stretched, _) => {
                return None;
            }
            (_, Some(Change::Rewritten)) => Cause::Rewritten,
            (_, Some(Change::Undone(managers))) => {
                let own = own_manager(request);
                let rival = managers.iter().find(|manager| **manager != own);
                Cause::Undone(rival.map(|rival| clipped(rival)))
            }
            (_, None) => Cause::Forwarded(reason),
        })
    }

    /// Keeps the write's body. Returns a better cause for a new one, if its history gives one.
    fn compare(
        &mut self,
        key: u64,
        exchange: &Exchange<'_>,
        is_new: bool,
        now: Instant,
    ) -> Option<Cause> {
        let request = &exchange.request;
        let body = request.body.filter(|body| body.len() <= LARGEST_BODY);
        let Some((body, media)) = body.zip(Media::of(request.headers)) else {
            self.histories.remove(&key);
            return None;
        };
        if self.histories.touch(&key).is_none() {
            self.histories.put(key, History::new(media, body));
        }
        let (credit, since) = &mut self.credit;
        let may_compare = || {
            let earned = (now - std::mem::replace(since, now)).as_secs_f64() * COMPARED_A_SECOND;
            *credit = COMPARED_AT_ONCE.min(*credit + earned);
            let is_affordable = *credit >= body.len() as f64;
            *credit -= if is_affordable {
                body.len() as f64
            } else {
                0.0
            };
            is_affordable
        };
        let explain = |history: &mut History| {
            history.push(media, body, may_compare);
            is_new.then(|| history.explain(exchange)).flatten()
        };
        self.histories.change(&key, explain)?.0
    }
}

/// Two managers' writes to one object are no versions of each other, nor are two selections.
fn key(request: &Incoming<'_>) -> u64 {
    let (verb, query) = (request.route.verb, request.route.query);
    let names = match verb {
        Verb::List | Verb::Watch => [query.get("labelSelector"), query.get("fieldSelector")],
        _ if verb.is_write() => [query.get("fieldManager"), None],
        _ => [None, None],
    };
    FixedState::default().hash_one((verb, request.path, names))
}
