//! Finds the floods in a log by the proxy's own rules, and what `--calm` would save of each.
//!
//! It needs no bodies. A log does not show what woke an operator, so the saving on a loop or a fight
//! runs from nothing to most of it. A retry storm's is worked out try by try.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;
use http::StatusCode;

use super::{
    accounts::AccountId, hash::hash, history::WriteEffect, read::Timestamp, request::Request,
};
use crate::{
    api::{
        resource::Resource,
        route::{Route, Verb},
    },
    engine::{
        FloodKind,
        flood_rules::{
            hold, pile,
            retry::{self, Retries},
            run::{NOTABLE_RATE, Pace, Run},
        },
        is_always_forwarded,
    },
};

/// Past this many entries in a table, those that have been quiet for [`QUIET`] are dropped.
const MAX_ENTRIES: usize = 100_000;
const QUIET: Duration = Duration::from_secs(60);
/// In a fight, at least this many of an account's last eight writes follow the rival's.
const TURNS_IN_FIGHT: u32 = 3;
/// A log does not show what explains a short burst, such as a rollout. So a flood is named only if
/// it has this many requests in a minute, or else lasts for [`LASTING`].
const INTENSE: u32 = 600;
const LASTING: Duration = Duration::from_mins(5);

/// What the requests of one flood have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FloodKey {
    pub account: AccountId,
    pub kind: FloodKind,
    pub resource: String,
    pub verb: &'static str,
    pub code: Option<u16>,
    /// The other account in a fight.
    pub rival: Option<AccountId>,
}

/// The requests of one flood, from when the proxy would have recognised it.
#[derive(Default)]
pub struct FloodTotals {
    /// Of the first object that flooded.
    pub path: String,
    pub audit_id: String,
    pub objects: u64,
    pub requests: u64,
    /// From its first request to its last.
    pub span: Option<(Timestamp, Timestamp)>,
    /// How many of the requests `--calm` is sure to save, and the most that it could.
    pub saved_low: f64,
    pub saved_high: f64,
    /// It has been fast enough to name, in some period of [`QUIET`].
    is_notable: bool,
    /// The start of the current such period, and its requests.
    period: Option<(Timestamp, u32)>,
}

/// One account's writes to one object.
struct Writes {
    run: Run,
    last: Timestamp,
    /// A bit for each of the last writes: whether another account had written just before.
    after_rival: u8,
    rival: Option<AccountId>,
    is_counted: bool,
}

/// One account's tries of one failing request.
struct Tries {
    retries: Retries,
    last: Timestamp,
    is_counted: bool,
}

/// One account's creates and deletes of one resource.
#[derive(Default)]
struct Growth {
    totals: FloodTotals,
    deletes: u64,
}

/// Takes requests in order of time. The tables are keyed by hashes.
#[derive(Default)]
pub struct FloodFinder {
    writes: HashMap<u64, Writes>,
    last_writers: HashMap<u64, (AccountId, Timestamp)>,
    tries: HashMap<u64, Tries>,
    /// When each watch that names a version was last opened.
    watches: HashMap<u64, Timestamp>,
    growth: BTreeMap<FloodKey, Growth>,
    floods: BTreeMap<FloodKey, FloodTotals>,
    last_pruned: Option<Timestamp>,
}

/// One request, with what the other parts of the pass know of it.
#[derive(Clone, Copy)]
pub struct Logged<'a> {
    pub request: &'a Request<'a>,
    pub route: &'a Route<'a>,
    pub effect: WriteEffect,
    pub time: Timestamp,
}

impl Logged<'_> {
    fn key(&self, kind: FloodKind) -> FloodKey {
        FloodKey {
            account: self.request.facts.account,
            kind,
            resource: self.route.resource.to_string(),
            verb: self.route.verb.as_str(),
            code: None,
            rival: None,
        }
    }
}

impl FloodTotals {
    fn add(&mut self, logged: Logged<'_>, is_new_object: bool) {
        let (first, _) = self.span.unwrap_or((logged.time, logged.time));
        self.span = Some((first, logged.time));
        if self.requests == 0 {
            self.path = logged.request.path().into();
            self.audit_id = logged.request.id.into();
        }
        let (start, requests) = match self.period {
            Some((start, requests)) if logged.time.since(start) < QUIET => (start, requests + 1),
            _ => (logged.time, 1),
        };
        self.period = Some((start, requests));
        let is_steady = f64::from(requests) >= NOTABLE_RATE * QUIET.as_secs_f64();
        self.is_notable |= requests >= INTENSE || (is_steady && self.duration() >= LASTING);
        self.requests += 1;
        self.objects += u64::from(is_new_object || self.objects == 0);
    }

    /// From its first request to its last.
    pub fn duration(&self) -> Duration {
        self.span
            .map_or(Duration::ZERO, |(first, last)| last.since(first))
    }

    /// Its requests for each second that it lasted, which are taken to be at least one.
    pub fn per_second(&self) -> f64 {
        self.requests as f64 / self.duration().as_secs_f64().max(1.0)
    }
}

impl FloodFinder {
    /// Takes the next request. Returns whether it is a watch that has failed, although the log shows 200.
    pub fn add(&mut self, logged: Logged<'_>) -> bool {
        let route = logged.route;
        let code = logged
            .request
            .facts
            .code
            .and_then(|code| StatusCode::from_u16(code).ok());
        let Some(mut code) = code else {
            return false;
        };
        if !route.is_resource() || route.resource == Resource::LEASES {
            return false;
        }
        self.prune(logged.time);
        let is_failed_watch = code.is_success() && self.is_reopened_at_once(logged);
        if is_failed_watch {
            code = StatusCode::GONE;
        }
        self.add_try(logged, code);
        let is_edit = matches!(route.verb, Verb::Update | Verb::Patch) && !route.query.is_dry_run();
        if is_edit
            && code == StatusCode::OK
            && logged.effect != WriteEffect::NoOp
            && !is_always_forwarded(route.resource)
        {
            self.add_write(logged);
        }
        if pile::counts_toward_pile_up(route) {
            self.add_growth(logged, pile::growth(route.verb, code));
        }
        is_failed_watch
    }

    /// The error that ends a watch is inside its stream, where no log has it. A client that comes
    /// back at once with the same version has nearly always had a 410.
    fn is_reopened_at_once(&mut self, logged: Logged<'_>) -> bool {
        let route = logged.route;
        if route.verb != Verb::Watch {
            return false;
        }
        let version = route.query.get("resourceVersion");
        if matches!(version.as_deref(), None | Some("" | "0")) {
            return false;
        }
        let last = self
            .watches
            .insert(hash((request_key(logged), version)), logged.time);
        last.is_some_and(|last| logged.time.since(last) < Duration::from_secs(1))
    }

    fn add_try(&mut self, logged: Logged<'_>, code: StatusCode) {
        if !retry::is_failure(logged.route.verb, code) {
            if !self.tries.is_empty() {
                self.tries.remove(&request_key(logged));
            }
            return;
        }
        let key = request_key(logged);
        let Some(tries) = self.tries.get_mut(&key) else {
            let retries = Retries::new(code);
            self.tries.insert(
                key,
                Tries {
                    retries,
                    last: logged.time,
                    is_counted: false,
                },
            );
            return;
        };
        let gap = logged
            .time
            .since(std::mem::replace(&mut tries.last, logged.time));
        let spacing = tries.retries.spacing();
        tries.retries.add(code, gap);
        let (Some(spacing), Some(_)) = (spacing, tries.retries.spacing()) else {
            return;
        };
        let key = FloodKey {
            code: Some(code.as_u16()),
            ..logged.key(FloodKind::RetryStorm)
        };
        let totals = self.floods.entry(key).or_default();
        totals.add(logged, !std::mem::replace(&mut tries.is_counted, true));
        // With `--calm`, only one try in each `spacing` would have been made. The first tries set
        // that, and the proxy may not find them as slow as they were here.
        let spacing = spacing.min(gap * retry::SLOWDOWN);
        let saved = 1.0 - gap.div_duration_f64(spacing.max(gap).max(Duration::from_micros(1)));
        totals.saved_low += saved;
        totals.saved_high += saved;
    }

    fn add_write(&mut self, logged: Logged<'_>) {
        let (route, time) = (logged.route, logged.time);
        let facts = &logged.request.facts;
        let object = hash((route.resource, route.namespace, route.name));
        let is_status = route.subresource == "status";
        let last_writer = self
            .last_writers
            .insert(hash((object, is_status)), (facts.account, time));
        let new = Writes {
            run: Run::default(),
            last: time,
            after_rival: 0,
            rival: None,
            is_counted: false,
        };
        let writes = self
            .writes
            .entry(hash((object, facts.account)))
            .or_insert(new);
        // A status that is written in answer to someone's change of the spec is no loop.
        if is_status
            && let Some((writer, at)) = self.last_writers.get(&hash((object, false)))
            && *writer != facts.account
            && *at >= writes.last
        {
            writes.run.excuse();
        }
        writes
            .run
            .add(time.since(std::mem::replace(&mut writes.last, time)));
        writes.after_rival <<= 1;
        if let Some((writer, _)) = last_writer
            && writer != facts.account
        {
            writes.after_rival |= 1;
            writes.rival = Some(writer);
            if writes.after_rival.count_ones() < TURNS_IN_FIGHT {
                writes.run.excuse();
            }
        }
        let pace = match writes.run.pace() {
            None => return,
            // Without bodies, an operator that applies the same objects on a timer would look so too.
            Some(Pace::Even(_))
                if logged.effect == WriteEffect::Unknown && facts.sent_version.is_none() =>
            {
                return;
            }
            Some(pace) => pace,
        };
        let mut key = logged.key(FloodKind::Loop);
        if writes.after_rival.count_ones() >= TURNS_IN_FIGHT {
            key.kind = FloodKind::Fight;
            key.rival = writes.rival;
        }
        let totals = self.floods.entry(key).or_default();
        totals.add(logged, !std::mem::replace(&mut writes.is_counted, true));
        totals.saved_high += 1.0
            - pace
                .gap()
                .div_duration_f64(hold::length(pace.gap(), 1, 1, 0.0));
    }

    fn add_growth(&mut self, logged: Logged<'_>, growth: i64) {
        if growth == 0 {
            return;
        }
        let key = FloodKey {
            verb: Verb::Create.as_str(),
            ..logged.key(FloodKind::PileUp)
        };
        let entry = self.growth.entry(key).or_default();
        if growth > 0 {
            entry.totals.add(logged, true);
        } else {
            entry.deletes += 1;
        }
    }

    fn prune(&mut self, now: Timestamp) {
        let entries = self
            .writes
            .len()
            .max(self.tries.len())
            .max(self.watches.len());
        if entries < MAX_ENTRIES || self.last_pruned.is_some_and(|at| now.since(at) < QUIET) {
            return;
        }
        self.last_pruned = Some(now);
        self.writes
            .retain(|_, writes| now.since(writes.last) < QUIET);
        self.last_writers
            .retain(|_, (_, at)| now.since(*at) < QUIET);
        self.tries.retain(|_, tries| now.since(tries.last) < QUIET);
        self.watches.retain(|_, at| now.since(*at) < QUIET);
    }

    /// The floods that are fast enough to name.
    pub fn finish(mut self) -> BTreeMap<FloodKey, FloodTotals> {
        for (
            key,
            Growth {
                mut totals,
                deletes,
            },
        ) in self.growth
        {
            totals.requests = totals.requests.saturating_sub(deletes);
            totals.objects = totals.requests;
            if pile::is_pile_up(totals.per_second(), totals.duration()) {
                totals.is_notable = true;
                self.floods.insert(key, totals);
            }
        }
        self.floods.retain(|_, totals| totals.is_notable);
        self.floods
    }
}

/// What two tries of one request have in common.
fn request_key(logged: Logged<'_>) -> u64 {
    let route = logged.route;
    let facts = &logged.request.facts;
    let object = (
        route.resource,
        route.namespace,
        logged.request.object_name(route),
    );
    let selectors = route.query.selectors();
    hash((
        facts.account,
        facts.process,
        route.verb,
        object,
        route.subresource,
        selectors,
    ))
}
