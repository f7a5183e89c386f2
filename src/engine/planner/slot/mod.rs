//! One own watch's life. Whether it may vouch is for the ledger to say.

mod failure;
mod setbacks;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use setbacks::{Pacing, Setbacks};

use super::{
    calls::{Calls, Purpose, Step},
    discovery::{Discovery, Finding, Lookup},
    target::Target,
};
use crate::{
    api::{ResourceVersion, list::ListReader, route::Verb},
    engine::{
        coverage::{Need, Start, WatchId},
        effect::{ConnectionId, Notice, OwnRequestError, RequestId, WatchEnding, WatchState},
        ledger::{Check, Ledger, Survey},
        settings::Settings,
    },
};

/// Each renewal costs two audit records.
const SECONDS: Range<u64> = 6 * 3600..12 * 3600;
/// Without pings, the watch's own end is the only sign of life that crosses a relay.
const SECONDS_ON_HTTP1: Range<u64> = 600..1200;
/// A stream is renewed this long before its timeout, so that the two overlap.
const RENEWAL_LEAD: Duration = Duration::from_secs(60);
/// A survey's pages hold this many objects, and four more for each that is tracked.
const SURVEY_PAGE: usize = 500;

enum Phase {
    /// Next: a list. It may resume a stream that had reached a version. A need cuts the wait short
    /// from `earliest` on, since a forward that succeeds shows that the apiserver is back.
    Waiting {
        until: Instant,
        earliest: Instant,
        resume: Option<ResourceVersion>,
    },
    /// The list comes first, since it is what RBAC refuses. Next: discovery, or at once a stream if
    /// it resumes one, whose version the list's must not be below.
    Listing(RequestId, Option<ResourceVersion>),
    /// Next: a stream from the listed version.
    Discovering(RequestId, Listed),
    /// The same, by another watch's call. From its list to its stream a watch always hangs on a
    /// call, which a restart of the apiserver would cut. So if this one fails, it lists again.
    Sharing(RequestId, Listed),
    NewStream {
        call: RequestId,
        from: ResourceVersion,
        start: Start,
        due: Instant,
    },
    /// Next: a handover to another watch, one try to resume, or starting over.
    Streaming(Stream),
    Ended(End),
}

#[derive(Clone, Copy)]
struct Listed {
    version: ResourceVersion,
    sent: Instant,
    link: Option<ConnectionId>,
}

pub struct Stream {
    pub call: RequestId,
    pub link: Option<ConnectionId>,
    opened: Instant,
    /// `None` once its successor has been started.
    renew_at: Option<Instant>,
    is_link_closing: bool,
    survey: Option<RequestId>,
}

#[derive(Clone, Copy, Debug)]
pub enum End {
    Unneeded,
    Unwatchable,
    Forbidden(Verb),
}

/// What a slot acts on.
pub struct Context<'a> {
    pub ledger: &'a mut Ledger,
    pub calls: &'a mut Calls,
    pub discovery: &'a mut Discovery,
    pub rng: &'a mut fastrand::Rng,
    pub settings: &'a Settings,
    /// Watches that broke together come back spread over this long.
    pub spread: Duration,
    pub now: Instant,
}

pub struct Slot {
    pub id: WatchId,
    pub target: Target,
    /// The request that it was started for.
    pub need: Need,
    pub state: WatchState,
    /// It covers watches that were there before it.
    pub may_take_over: bool,
    pub renews: Option<WatchId>,
    pub has_run: bool,
    last_needed: Instant,
    phase: Phase,
    setbacks: Setbacks,
    surveys: Pacing,
}

impl Slot {
    pub fn new(id: WatchId, target: Target, need: Need, cx: &mut Context<'_>) -> Self {
        Self {
            id,
            target,
            need,
            state: WatchState::Starting,
            may_take_over: false,
            has_run: false,
            last_needed: cx.now,
            phase: Phase::Waiting {
                until: cx.now,
                earliest: cx.now,
                resume: None,
            },
            setbacks: Setbacks::new(cx.rng),
            surveys: Pacing::default(),
            renews: None,
        }
    }

    pub fn stream(&self) -> Option<&Stream> {
        match &self.phase {
            Phase::Streaming(stream) => Some(stream),
            _ => None,
        }
    }

    pub fn end(&self) -> Option<End> {
        match self.phase {
            Phase::Ended(end) => Some(end),
            _ => None,
        }
    }

    pub fn needed(&mut self, now: Instant) {
        self.last_needed = now;
        if let Phase::Waiting {
            until, earliest, ..
        } = &mut self.phase
        {
            *until = *earliest;
        }
    }

    pub fn tick(&mut self, cx: &mut Context<'_>) {
        let is_idle = |last: Instant| cx.now - last >= cx.settings.watch_idle;
        if is_idle(self.last_needed) {
            self.note_last_need(cx.ledger);
        }
        match &self.phase {
            _ if is_idle(self.last_needed) => self.stop(End::Unneeded, cx),
            Phase::Waiting { until, .. } if cx.now < *until => {}
            Phase::Waiting {
                resume: Some(version),
                ..
            } => self.phase = Phase::Listing(self.ask_version(cx), Some(*version)),
            Phase::Waiting { .. }
                if !cx
                    .ledger
                    .is_being_redefined(self.target.resource.resource(), cx.now) =>
            {
                self.phase = Phase::Listing(self.ask_version(cx), None);
            }
            Phase::Sharing(call, _) if !cx.calls.is_open(*call) => self.wait(None, cx),
            Phase::Streaming(_) => self.attend(cx),
            _ => {}
        }
    }

    /// Makes the checks that the ledger asks for, but for health, which is by connection.
    fn attend(&mut self, cx: &mut Context<'_>) {
        if cx
            .ledger
            .watch(self.id)
            .is_some_and(|watch| watch.caught_up().is_ok())
        {
            self.state = WatchState::Running;
        }
        match cx.ledger.watch_needs(self.id, cx.now) {
            Some(Check::Restart) => self.start_over("it does not catch up", None, cx),
            // One that comes once in an interval needs no pacing.
            Some(check @ (Check::Survey | Check::Verify))
                if self.stream().is_some_and(|stream| stream.survey.is_none())
                    && (check == Check::Verify || self.surveys.admit(cx.now)) =>
            {
                if let Some(survey) = cx.ledger.begin_survey(self.id, cx.now) {
                    self.survey(survey, None, cx);
                }
            }
            _ => {}
        }
    }

    /// Starts its successor, if one is due. It goes on from this stream's version, with no list.
    pub fn renew(&mut self, id: WatchId, cx: &mut Context<'_>) -> Option<Self> {
        let Phase::Streaming(stream) = &mut self.phase else {
            return None;
        };
        stream.renew_at.take_if(|at| *at <= cx.now)?;
        let (link, from) = (stream.link, cx.ledger.watch(self.id)?.progress());
        self.note_last_need(cx.ledger);
        let mut heir = Self::new(id, self.target.clone(), self.need.clone(), cx);
        (heir.may_take_over, heir.has_run, heir.last_needed) = (true, true, self.last_needed);
        heir.renews = Some(self.id);
        heir.open(from, Start::Renewing(self.id), link, cx);
        Some(heir)
    }

    pub fn take(&mut self, call: RequestId, step: Step, cx: &mut Context<'_>) {
        match (&mut self.phase, step) {
            (&mut Phase::Discovering(_, listed), Step::Discovered(resources)) => self.discovered(
                cx.discovery.answered(&self.target, Some(resources)),
                listed,
                cx,
            ),
            (&mut Phase::Discovering(_, listed), Step::Failed(error))
                if error.code() == Some(403) =>
            {
                self.discovered(cx.discovery.answered(&self.target, None), listed, cx)
            }
            (Phase::Listing(_, Some(resume)), Step::Listed { version, .. })
                if version < *resume =>
            {
                cx.ledger.restored(self.target.resource.resource(), cx.now);
            }
            (
                &mut Phase::Listing(_, resume),
                Step::Listed {
                    version,
                    sent,
                    link,
                },
            ) => match resume {
                Some(_) => self.open(version, Start::Resumed, link, cx),
                None => self.discover(
                    Listed {
                        version,
                        sent,
                        link,
                    },
                    cx,
                ),
            },
            (
                &mut Phase::NewStream {
                    from, start, due, ..
                },
                Step::Opened { encoding, link },
            ) => {
                cx.ledger.watch_opened(
                    self.id,
                    self.target.coverage(encoding),
                    call,
                    from,
                    start,
                    cx.now,
                );
                if let Some(watch) = cx.ledger.watch(self.id) {
                    watch.demand.last_request = self.last_needed;
                }
                let (opened, renew_at) = (cx.now, Some(due - RENEWAL_LEAD));
                self.phase = Phase::Streaming(Stream {
                    call,
                    link,
                    opened,
                    renew_at,
                    is_link_closing: false,
                    survey: None,
                });
                self.has_run = true;
            }
            // Health checks can no longer reach the apiserver behind the stream, so it moves.
            (Phase::Streaming(stream), Step::ConnectionClosing) if stream.call == call => {
                stream.renew_at = stream
                    .renew_at
                    .min(Some(cx.now + cx.spread.mul_f64(cx.rng.f64())));
                stream.is_link_closing = true;
            }
            (Phase::Streaming(stream), Step::Closed | Step::Failed(OwnRequestError::Cut(_)))
                if stream.call == call =>
            {
                self.closed(cx)
            }
            (Phase::Streaming(stream), Step::Failed(error)) if stream.call == call => {
                cx.calls.tell(Notice::StreamEnded(WatchEnding::Broken));
                self.start_over(&error.to_string(), None, cx);
            }
            (Phase::Streaming(_), Step::Paged(survey, next)) => {
                self.survey(survey, Some(&next), cx)
            }
            (Phase::Streaming(stream), Step::Surveyed) => stream.survey = None,
            (Phase::Streaming(_), Step::Failed(error)) => {
                self.start_over(&format!("it cannot be checked: {error}"), Some(&error), cx)
            }
            // It is tried once. An apiserver that is unreachable even briefly may come back changed.
            (
                Phase::Listing(_, Some(_))
                | Phase::NewStream {
                    start: Start::Resumed,
                    ..
                },
                Step::Failed(error),
            ) => {
                self.start_over(&format!("it cannot resume: {error}"), Some(&error), cx);
            }
            (_, Step::Failed(error)) => self.fail(error, cx),
            _ => {}
        }
    }

    /// The apiserver has replied to `call`, which this watch may have been waiting for.
    pub fn share(&mut self, call: RequestId, cx: &mut Context<'_>) {
        if let Phase::Sharing(shared, listed) = self.phase
            && shared == call
        {
            self.discover(listed, cx);
        }
    }

    pub fn stop(&mut self, end: End, cx: &mut Context<'_>) {
        self.enter(Phase::Ended(end), cx);
        cx.ledger.watch_stopped(self.id);
    }

    fn discover(&mut self, listed: Listed, cx: &mut Context<'_>) {
        self.phase = match cx.discovery.look_up(&self.target, cx.calls) {
            Lookup::Found(finding) => return self.discovered(finding, listed, cx),
            Lookup::Wait(call) => Phase::Sharing(call, listed),
            Lookup::Ask => {
                let call = self.call(Purpose::Discovery(Vec::new()), self.target.discovery(), cx);
                cx.discovery.asked(&self.target, call);
                Phase::Discovering(call, listed)
            }
        };
    }

    fn discovered(&mut self, finding: Finding, listed: Listed, cx: &mut Context<'_>) {
        match finding {
            Ok(has_status) => {
                self.target.has_status = has_status;
                self.open(listed.version, Start::Listed(listed.sent), listed.link, cx);
            }
            Err(error) => self.fail(error, cx),
        }
    }

    /// A list of one, so that its cost does not follow the cluster.
    fn ask_version(&self, cx: &mut Context<'_>) -> RequestId {
        self.call(self.listing(None), self.target.list(1, None), cx)
    }

    fn survey(&mut self, survey: Survey, page: Option<&str>, cx: &mut Context<'_>) {
        let request = self.target.list(SURVEY_PAGE + 4 * survey.tracked, page);
        let call = self.call(self.listing(Some(survey)), request, cx);
        if let Phase::Streaming(stream) = &mut self.phase {
            stream.survey = Some(call);
        }
    }

    fn listing(&self, survey: Option<Survey>) -> Purpose {
        let (reader, end) = (ListReader::json(self.target.origin()), None);
        Purpose::List {
            reader,
            survey,
            end,
        }
    }

    fn open(
        &mut self,
        from: ResourceVersion,
        start: Start,
        link: Option<ConnectionId>,
        cx: &mut Context<'_>,
    ) {
        let seconds = cx.rng.u64(link.map_or(SECONDS_ON_HTTP1, |_| SECONDS));
        let due = cx.now + Duration::from_secs(seconds);
        let (origin, overdue) = (self.target.origin(), due + cx.settings.link_timeout);
        let call = self.call(
            Purpose::Watch {
                origin,
                decoder: None,
                overdue,
            },
            self.target.watch(from, seconds),
            cx,
        );
        self.phase = Phase::NewStream {
            call,
            from,
            start,
            due,
        };
    }

    fn call(
        &self,
        purpose: Purpose,
        request: (String, &'static str),
        cx: &mut Context<'_>,
    ) -> RequestId {
        cx.calls.start(
            (self.id, self.target.resource.clone()),
            purpose,
            request,
            None,
            cx.now,
        )
    }

    /// Ends the calls of the phase that it leaves.
    fn enter(&mut self, phase: Phase, cx: &mut Context<'_>) {
        let calls = match std::mem::replace(&mut self.phase, phase) {
            Phase::Waiting { .. } | Phase::Sharing(..) | Phase::Ended(_) => [None, None],
            Phase::Listing(call, _)
            | Phase::Discovering(call, _)
            | Phase::NewStream { call, .. } => [Some(call), None],
            Phase::Streaming(stream) => {
                self.state = WatchState::Down;
                [Some(stream.call), stream.survey]
            }
        };
        calls
            .into_iter()
            .flatten()
            .for_each(|call| cx.calls.cancel(call));
    }

    /// The slot outlasts the ledger's record of the watch.
    fn note_last_need(&mut self, ledger: &Ledger) {
        self.last_needed = ledger
            .watch_last_needed(self.id)
            .map_or(self.last_needed, |at| at.max(self.last_needed));
    }
}

impl Stream {
    pub fn can_be_checked(&self) -> bool {
        !self.is_link_closing
    }
}
