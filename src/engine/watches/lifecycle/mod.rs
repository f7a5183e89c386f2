//! One own watch's life, as a state machine. Whether it is synced is for `rules/sync.rs` to say.

mod backoff;
mod failure;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use backoff::{Backoff, RelistPacing};

use super::{
    context::Context,
    discovery::{Next, Watchable},
    events::{self, Start},
    relist::Relist,
    requests::{ListedVersion, Purpose, Step},
    target::{Get, WatchTarget},
};
use crate::{
    api::{ResourceVersion, list::ListReader, media::Encoding, route::Verb},
    engine::{
        effect::{Notice, OwnRequestError, WatchEnding, WatchState},
        intake,
        rules::restore::{self, History},
        store::{NeededCheck, OwnWatch, Store},
        types::{ConnectionId, RequestId, WatchId, WatchNeed},
    },
};

/// The timeout that a watch asks for. Each renewal costs two audit records.
const SECONDS: Range<u64> = 6 * 3600..12 * 3600;
/// Without pings, the watch's own end is the only sign of life that crosses a relay.
const SECONDS_ON_HTTP1: Range<u64> = 600..1200;
/// A watch is renewed this long before its timeout, so that the two overlap.
const RENEWAL_LEAD: Duration = Duration::from_secs(60);
/// A relist's pages hold this many objects, and four more for each that is tracked.
const RELIST_PAGE: usize = 500;
/// A watch may bring this many more events than it has saved requests, as during a rollout.
const TOLERATED_LOSS: i64 = 500;

enum Phase {
    /// Backing off. Next: `Listing`.
    Waiting {
        until: Instant,
        /// A need cuts the wait short from this time on, since a forward that succeeds shows that
        /// the apiserver is back.
        earliest: Instant,
        /// How far its last request had come, if it resumes that.
        resume: Option<ResourceVersion>,
    },
    /// Asking for the version to watch from. The list comes first, since it is what RBAC refuses.
    /// Next: `Discovering`, or `Opening` if it resumes.
    Listing {
        request: RequestId,
        resume: Option<ResourceVersion>,
    },
    /// Next: `Opening`.
    Discovering(RequestId, ListedVersion),
    /// The same, by another watch's request. If that fails, this watch lists again: between its list
    /// and its start it must always depend on a request that a restart of the apiserver would cut.
    AwaitingDiscovery(RequestId, ListedVersion),
    /// The watch request has no reply yet. Next: `Open`.
    Opening {
        request: RequestId,
        from: ResourceVersion,
        start: Start,
        timeout_at: Instant,
    },
    /// Next: a hand-over to another watch, one try to resume, or starting over.
    Open(OpenRequest),
    /// The table is about to remove it.
    Ended(End),
}

/// A watch request that the apiserver has accepted.
pub struct OpenRequest {
    pub id: RequestId,
    /// `None` on HTTP/1.1.
    pub connection: Option<ConnectionId>,
    /// Its connection takes no more requests, and so no health check.
    pub is_connection_closing: bool,
    opened: Instant,
    /// `None` once its successor has been started.
    renew_at: Option<Instant>,
    relist: Option<RequestId>,
}

/// Why a watch has ended for good.
#[derive(Clone, Copy, Debug)]
pub enum End {
    Unneeded,
    Unwatchable,
    /// It has brought more events than it has saved requests.
    Costly,
    /// RBAC refuses this verb.
    Forbidden(Verb),
}

/// One own watch, from when it is needed until it is not.
pub struct Watch {
    pub id: WatchId,
    pub target: WatchTarget,
    /// The need that it was started for.
    pub need: WatchNeed,
    pub state: WatchState,
    /// It covers watches that were there before it.
    pub may_take_over: bool,
    /// The watch whose successor it is.
    pub renews: Option<WatchId>,
    /// The apiserver has accepted it at least once.
    pub has_run: bool,
    /// The requests that it and those that it replaced have saved, less the events that they brought.
    pub gain: i64,
    last_needed: Instant,
    phase: Phase,
    backoff: Backoff,
    relists: RelistPacing,
}

impl Watch {
    /// A watch that starts at its first tick.
    pub fn new(id: WatchId, target: WatchTarget, need: WatchNeed, cx: &mut Context<'_>) -> Self {
        Self {
            id,
            target,
            need,
            state: WatchState::Starting,
            may_take_over: false,
            renews: None,
            has_run: false,
            gain: 0,
            last_needed: cx.now,
            phase: Phase::Waiting {
                until: cx.now,
                earliest: cx.now,
                resume: None,
            },
            backoff: Backoff::new(cx.rng),
            relists: RelistPacing::default(),
        }
    }

    /// Its request, while that is open.
    pub fn open_request(&self) -> Option<&OpenRequest> {
        match &self.phase {
            Phase::Open(open) => Some(open),
            _ => None,
        }
    }

    /// Why it has ended, if it has.
    pub fn end(&self) -> Option<End> {
        match self.phase {
            Phase::Ended(end) => Some(end),
            _ => None,
        }
    }

    /// The check that it needs in order to be synced.
    pub fn needed_check(&self, cx: &Context<'_>) -> Option<NeededCheck> {
        cx.store.watches.get(self.id)?.needed_check(cx.now)
    }

    /// A request has been forwarded for lack of this watch.
    pub fn needed(&mut self, now: Instant) {
        self.last_needed = now;
        if let Phase::Waiting {
            until, earliest, ..
        } = &mut self.phase
        {
            *until = *earliest;
        }
    }

    /// Does what is due.
    pub fn tick(&mut self, cx: &mut Context<'_>) {
        if self.is_idle(cx) {
            return self.stop(End::Unneeded, cx);
        }
        if let Some(own) = cx.store.watches.get_mut(self.id) {
            self.gain += std::mem::take(&mut own.gain);
        }
        if self.is_costly(cx.store) {
            return self.stop(End::Costly, cx);
        }
        match self.phase {
            Phase::Waiting { until, resume, .. } if until <= cx.now => {
                let resource = self.target.resource.resource();
                // Only a built-in kind resumes, and that has no CRD to wait for.
                if resume.is_some() || !cx.store.is_being_redefined(resource, cx.now) {
                    // A list of one, so that its cost does not follow the size of the cluster.
                    let request = self.send(self.list(None), self.target.list(1, None), cx);
                    self.phase = Phase::Listing { request, resume };
                }
            }
            Phase::AwaitingDiscovery(request, _) if !cx.requests.is_open(request) => {
                self.back_off(None, cx);
            }
            Phase::Open(_) => self.make_checks(cx),
            _ => {}
        }
    }

    fn is_costly(&self, store: &Store) -> bool {
        // A Lease's events are its holder's own renewals. And until a successor takes over, the
        // savings count for the watch that it renews.
        let is_spared = self.need.is_watched_alone
            || self
                .renews
                .is_some_and(|old| store.watches.get(old).is_some());
        if is_spared || self.gain >= -TOLERATED_LOSS {
            return false;
        }
        // Its first savings come up to two passes after its start, one for each object.
        let objects = store.objects_covered_by(self.id).count() as i64;
        self.gain < -(TOLERATED_LOSS + 2 * objects)
    }

    fn is_idle(&mut self, cx: &Context<'_>) -> bool {
        let limit = cx.store.settings.watch_idle;
        // Local answers note their use in the store, which is asked only when it matters.
        if cx.now - self.last_needed >= limit {
            self.update_last_needed(cx.store);
        }
        cx.now - self.last_needed >= limit
    }

    /// All but health checks, which are made by connection.
    fn make_checks(&mut self, cx: &mut Context<'_>) {
        let own = cx.store.watches.get(self.id);
        if own.is_some_and(|own| own.sync.caught_up().is_ok()) {
            self.state = WatchState::Running;
        }
        let is_relisting = self.open_request().is_none_or(|open| open.relist.is_some());
        let may_relist = match self.needed_check(cx) {
            Some(NeededCheck::Restart) => {
                return self.start_over("it does not catch up", None, cx);
            }
            Some(NeededCheck::Relist) => !is_relisting && self.relists.admit(cx.now),
            // One that comes once in an interval needs no pacing.
            Some(NeededCheck::PeriodicRelist) => !is_relisting,
            Some(NeededCheck::Health) | None => false,
        };
        if may_relist && let Some(relist) = Relist::begin(cx.store, self.id, cx.now) {
            self.ask_for_page(relist, None, cx);
        }
    }

    /// Starts its successor, if one is due. That goes on from this watch's version, with no list.
    pub fn renew(&mut self, id: WatchId, cx: &mut Context<'_>) -> Option<Self> {
        let Phase::Open(open) = &mut self.phase else {
            return None;
        };
        if open.renew_at.is_none_or(|due| cx.now < due) {
            return None;
        }
        open.renew_at = None;
        let connection = open.connection;
        let from = cx.store.watches.get(self.id)?.sync.progress();
        self.update_last_needed(cx.store);
        let mut successor = Self::new(id, self.target.clone(), self.need.clone(), cx);
        successor.may_take_over = true;
        successor.has_run = true;
        successor.last_needed = self.last_needed;
        successor.renews = Some(self.id);
        successor.open(from, Start::Renewing(self.id), connection, cx);
        Some(successor)
    }

    /// Takes in what has come of its request `id`.
    pub fn take_step(&mut self, id: RequestId, step: Step, cx: &mut Context<'_>) {
        match self.phase {
            Phase::Listing { resume, .. } => self.step_while_listing(resume, step, cx),
            Phase::Discovering(_, listed) => self.step_while_discovering(listed, step, cx),
            Phase::Opening {
                from,
                start,
                timeout_at,
                ..
            } => match step {
                Step::Opened {
                    encoding,
                    connection,
                } => {
                    self.tell_store_of_opening(id, from, start, encoding, cx);
                    self.has_run = true;
                    self.phase = Phase::Open(OpenRequest {
                        id,
                        connection,
                        is_connection_closing: false,
                        opened: cx.now,
                        renew_at: Some(timeout_at - RENEWAL_LEAD),
                        relist: None,
                    });
                }
                Step::Failed(error) if matches!(start, Start::Resumed) => {
                    self.cannot_resume(&error, cx);
                }
                Step::Failed(error) => self.fail(error, cx),
                _ => {}
            },
            Phase::Open(ref open) if open.id == id => self.step_of_watch_request(step, cx),
            Phase::Open(_) => self.step_of_relist(step, cx),
            // It has no request of its own.
            Phase::Waiting { .. } | Phase::AwaitingDiscovery(..) | Phase::Ended(_) => {}
        }
    }

    fn step_while_listing(
        &mut self,
        resume: Option<ResourceVersion>,
        step: Step,
        cx: &mut Context<'_>,
    ) {
        match step {
            Step::Listed(listed) if resume.is_none() => self.discover(listed, cx),
            Step::Listed(listed) => match restore::compare(listed.version, resume) {
                History::Unbroken => {
                    self.open(listed.version, Start::Resumed, listed.connection, cx);
                }
                // The reset comes back to this watch, and makes it start over.
                History::Restored => {
                    intake::restores::restored(cx.store, self.target.resource.resource(), cx.now);
                }
            },
            Step::Failed(error) if resume.is_some() => self.cannot_resume(&error, cx),
            Step::Failed(error) => self.fail(error, cx),
            _ => {}
        }
    }

    fn step_while_discovering(&mut self, listed: ListedVersion, step: Step, cx: &mut Context<'_>) {
        let found = match step {
            Step::Discovered(resources) => cx.discovery.answered(&self.target, resources),
            // Treating the status as an ordinary field is always safe.
            Step::Failed(error) if error.code() == Some(403) => Ok(Watchable { has_status: false }),
            Step::Failed(error) => Err(error),
            _ => return,
        };
        self.discovered(found, listed, cx);
    }

    fn step_of_watch_request(&mut self, step: Step, cx: &mut Context<'_>) {
        match step {
            // Health checks can no longer reach the apiserver behind the watch, so it moves.
            Step::ConnectionClosing => {
                let soon = cx.some_time_within(cx.spread);
                if let Phase::Open(open) = &mut self.phase {
                    open.renew_at = open.renew_at.map(|due| due.min(soon));
                    open.is_connection_closing = true;
                }
            }
            Step::Closed | Step::Failed(OwnRequestError::Cut(_)) => self.closed(cx),
            Step::Failed(error) => {
                cx.outbox.tell(Notice::StreamEnded(WatchEnding::Broken));
                self.start_over(&error.to_string(), None, cx);
            }
            _ => {}
        }
    }

    fn step_of_relist(&mut self, step: Step, cx: &mut Context<'_>) {
        match step {
            Step::NextPage(relist, token) => self.ask_for_page(relist, Some(&token), cx),
            Step::Relisted => {
                if let Phase::Open(open) = &mut self.phase {
                    open.relist = None;
                }
            }
            Step::Failed(error) => {
                self.start_over(&format!("it cannot be checked: {error}"), Some(&error), cx);
            }
            _ => {}
        }
    }

    fn tell_store_of_opening(
        &self,
        request: RequestId,
        from: ResourceVersion,
        start: Start,
        encoding: Encoding,
        cx: &mut Context<'_>,
    ) {
        let coverage = self.target.coverage(encoding);
        let mut own = OwnWatch::new(coverage, request, from, &cx.store.settings, cx.now);
        own.last_needed = self.last_needed;
        events::opened(cx.store, self.id, own, start, cx.now);
    }

    /// The apiserver has replied to the discovery request `id`, which this watch may be waiting for.
    pub fn discovery_settled(&mut self, id: RequestId, cx: &mut Context<'_>) {
        if let Phase::AwaitingDiscovery(awaited, listed) = self.phase
            && awaited == id
        {
            self.discover(listed, cx);
        }
    }

    /// Ends the watch for good, and drops the objects that rest on it.
    pub fn stop(&mut self, end: End, cx: &mut Context<'_>) {
        self.enter(Phase::Ended(end), cx);
        cx.store.remove_watch(self.id);
    }

    fn discover(&mut self, listed: ListedVersion, cx: &mut Context<'_>) {
        match cx.discovery.look_up(&self.target, cx.requests) {
            Next::Known(found) => self.discovered(found, listed, cx),
            Next::Wait(request) => self.phase = Phase::AwaitingDiscovery(request, listed),
            Next::Ask => {
                let request =
                    self.send(Purpose::Discovery(Vec::new()), self.target.discovery(), cx);
                cx.discovery.asked(&self.target, request);
                self.phase = Phase::Discovering(request, listed);
            }
        }
    }

    fn discovered(
        &mut self,
        found: Result<Watchable, OwnRequestError>,
        listed: ListedVersion,
        cx: &mut Context<'_>,
    ) {
        match found {
            Ok(watchable) => {
                // A list is never answered from events, so their metadata is enough.
                self.target.has_status = watchable.has_status && self.target.scope.fields.is_none();
                let start = Start::Listed(listed.sent);
                self.open(listed.version, start, listed.connection, cx);
            }
            Err(error) => self.fail(error, cx),
        }
    }

    fn ask_for_page(&mut self, relist: Relist, token: Option<&str>, cx: &mut Context<'_>) {
        let get = self.target.list(RELIST_PAGE + 4 * relist.tracked, token);
        let request = self.send(self.list(Some(relist)), get, cx);
        if let Phase::Open(open) = &mut self.phase {
            open.relist = Some(request);
        }
    }

    fn list(&self, relist: Option<Relist>) -> Purpose {
        Purpose::List {
            reader: ListReader::json(self.target.expected_form()),
            relist,
            end: None,
        }
    }

    /// `connection` is that of its last request, which tells the HTTP version.
    fn open(
        &mut self,
        from: ResourceVersion,
        start: Start,
        connection: Option<ConnectionId>,
        cx: &mut Context<'_>,
    ) {
        let seconds = cx.rng.u64(match connection {
            Some(_) => SECONDS,
            None => SECONDS_ON_HTTP1,
        });
        let timeout_at = cx.now + Duration::from_secs(seconds);
        let purpose = Purpose::Watch {
            expected_form: self.target.expected_form(),
            decoder: None,
            overdue: timeout_at + cx.store.settings.link_timeout,
        };
        self.phase = Phase::Opening {
            request: self.send(purpose, self.target.watch(from, seconds), cx),
            from,
            start,
            timeout_at,
        };
    }

    fn send(&self, purpose: Purpose, get: Get, cx: &mut Context<'_>) -> RequestId {
        let resource = self.target.resource.clone();
        cx.requests
            .start(self.id, resource, purpose, get, cx.outbox, cx.now)
    }

    /// Moves to `phase`, and ends the requests of the phase that it leaves.
    fn enter(&mut self, phase: Phase, cx: &mut Context<'_>) {
        match std::mem::replace(&mut self.phase, phase) {
            Phase::Waiting { .. } | Phase::AwaitingDiscovery(..) | Phase::Ended(_) => {}
            Phase::Listing { request, .. }
            | Phase::Discovering(request, _)
            | Phase::Opening { request, .. } => cx.requests.cancel(request, cx.outbox),
            Phase::Open(open) => {
                self.state = WatchState::Down;
                cx.requests.cancel(open.id, cx.outbox);
                if let Some(relist) = open.relist {
                    cx.requests.cancel(relist, cx.outbox);
                }
            }
        }
    }

    /// Call this before the store drops its record of the watch, which this outlasts.
    fn update_last_needed(&mut self, store: &Store) {
        if let Some(needed) = store.watches.last_needed(self.id) {
            self.last_needed = self.last_needed.max(needed);
        }
    }
}
