//! Showing a request, and then its reply, to each saving in turn.
//!
//! Each saving first looks the request up. If none answers it, each that is concerned notes what it
//! needs in order to learn from the reply.
//!
//! Observe mode is one switch, [`Engine::gives_answers`]. With it off, an answer that a saving has
//! found goes back to that saving with the forward, to be compared with the real reply.

use std::time::{Duration, Instant};

use http::StatusCode;

use super::{
    Engine,
    decision::{Decision, Forwarded, HeldAnswer, Hold, InFlight, Notes},
    intake::{self, signs::RequestSummary},
    leases::{LeaseDecision, SentLease},
    objects::{self, Hit, Outcome},
    reads::{SentDocument, SentList},
    rules::{eligibility, lag::Wait},
    types::{Answer, Caller, Class, Incoming, ObjectKey, Reason, WatchNeed},
    watch_reuse::Join,
};
use crate::api::{reply::Reply, resource::Resource, route::Verb};

impl Engine {
    fn gives_answers(&self) -> bool {
        !self.store.settings.observe_only
    }

    /// Answers the request by the first saving that can, or else forwards it.
    pub(super) fn decide(&mut self, incoming: Incoming<'_>, wait: Wait, now: Instant) -> Decision {
        let permission = self.policy.permits(&incoming);
        let mut notes = Notes::default();
        if incoming.route.verb == Verb::List {
            self.floods.listed(incoming.route, incoming.headers);
        }
        if permission.is_ok()
            && let Some(join) = self.try_stream(&incoming, &mut notes, now)
        {
            return Decision::Join(join);
        }
        if let Some(decision) = self.try_lease(&incoming, permission, wait, &mut notes, now) {
            return decision;
        }
        if permission.is_ok() {
            if let Some(answer) = self.try_list(&incoming, &mut notes, now) {
                return Decision::Answer(answer);
            }
            if let Some(answer) = self.try_document(&incoming, &mut notes, now) {
                return Decision::Answer(answer);
            }
        } else if permission == Err(Reason::NoCache) && incoming.caller == Caller::Operator {
            // The operator must not be shown an older document after this one.
            notes.document = SentDocument::of(&incoming, &self.store, now).map(Box::new);
        }
        self.answer_from_proof_or_forward(incoming, wait, notes, now)
    }

    fn try_stream(
        &mut self,
        incoming: &Incoming<'_>,
        notes: &mut Notes,
        now: Instant,
    ) -> Option<Join> {
        if incoming.route.verb != Verb::Watch {
            return None;
        }
        let lookup = self.streams.look_up(incoming, &mut self.store, now)?;
        if lookup.join.is_some() && self.gives_answers() {
            return lookup.join;
        }
        let new =
            self.streams
                .begin_forward(lookup, incoming, &self.store, &mut self.outbox, now)?;
        if new.is_observed {
            notes.reason = Some(Reason::Observed);
        }
        notes.new_stream = Some(new.into());
        None
    }

    /// In observe mode no Lease is stretched, so there is no answer to withhold.
    fn try_lease(
        &mut self,
        incoming: &Incoming<'_>,
        permission: Result<(), Reason>,
        wait: Wait,
        notes: &mut Notes,
        now: Instant,
    ) -> Option<Decision> {
        let permission = permission.and_then(|()| eligibility::may_stretch_for(incoming));
        let store = &mut self.store;
        match self.leases.decide(incoming, permission, wait, store, now)? {
            LeaseDecision::Answer(answer) => Some(Decision::Answer(answer)),
            LeaseDecision::CheckHealth { watch, limit } => Some(Decision::Hold(Hold {
                latency: Duration::ZERO,
                health_check: Some(limit),
                watch,
                held: None,
            })),
            LeaseDecision::Forward(reason, sent) => {
                notes.reason = Some(reason);
                notes.lease = Some(sent.into());
                None
            }
        }
    }

    fn try_list(
        &mut self,
        incoming: &Incoming<'_>,
        notes: &mut Notes,
        now: Instant,
    ) -> Option<Answer> {
        let lookup = self.lists.look_up(incoming, &mut self.store, now)?;
        if self.gives_answers()
            && let Ok(hit) = lookup.outcome
        {
            return Some(hit.answer);
        }
        let (reason, sent) = self.lists.begin_forward(lookup, incoming, &self.store, now);
        notes.reason = Some(reason);
        notes.list = Some(sent.into());
        None
    }

    fn try_document(
        &mut self,
        incoming: &Incoming<'_>,
        notes: &mut Notes,
        now: Instant,
    ) -> Option<Answer> {
        let mut sent = SentDocument::of(incoming, &self.store, now)?;
        if let Some(answer) = self
            .documents
            .look_up(&sent, incoming, &mut self.store, now)
        {
            if self.gives_answers() {
                return Some(answer);
            }
            sent.withhold(incoming, answer);
            notes.reason = Some(Reason::Observed);
        }
        notes.document = Some(sent.into());
        None
    }

    fn answer_from_proof_or_forward(
        &mut self,
        incoming: Incoming<'_>,
        wait: Wait,
        mut notes: Notes,
        now: Instant,
    ) -> Decision {
        let mut lookup = objects::look_up(&mut self.store, &self.policy, incoming, wait, now);
        let needs_watch_check = lookup.needs_watch_check;
        if self.gives_answers()
            && let Some(hit) = lookup.take_hit()
        {
            if needs_watch_check {
                self.tick_watches(now);
            }
            return self.hold_or_answer(hit, wait);
        }
        let object = objects::begin_forward(&mut self.store, lookup, &self.abandoned, now);
        if needs_watch_check {
            self.tick_watches(now);
        }
        // A write in flight suspends the answers that are being held.
        self.inputs += 1;

        let route = incoming.route;
        notes.endpoint = self.documents.endpoint(route);
        notes.flood = self.floods.begin_forward(&incoming, now).map(Box::new);
        notes.is_write = route.verb.is_write();
        if Class::of(route, incoming.path) == Class::Leases
            && self.store.shown.follows(route.resource)
        {
            notes.shown_lease = Some(ObjectKey::id_of(
                route.resource,
                route.namespace,
                route.name,
            ));
        }
        Decision::Forward(InFlight {
            object,
            sent: now,
            summary: RequestSummary::of(&incoming),
            notes,
        })
    }

    fn hold_or_answer(&self, hit: Hit, wait: Wait) -> Decision {
        match hit.watch {
            Some(watch) if wait == Wait::NotYet => Decision::Hold(Hold {
                latency: hit.hold,
                health_check: None,
                watch,
                held: Some(HeldAnswer {
                    answer: hit.answer,
                    inputs: self.inputs,
                }),
            }),
            // It has waited already, or is under `--max-stale` and has no watch to wait for.
            _ => Decision::Answer(hit.answer),
        }
    }

    /// Whether any saving needs the body of a reply with this status.
    pub(super) fn needs_body(&self, forward: &InFlight, code: StatusCode) -> bool {
        let notes = &forward.notes;
        objects::needs_body(&self.store, &forward.object)
            || forward.summary.may_be_denied(code)
            || notes.lease.is_some()
            || notes.shown_lease.is_some()
            || (notes.flood.as_ref()).is_some_and(|sent| sent.needs_body(code))
            || (notes.list.as_ref()).is_some_and(|list| list.needs_body(code))
            || (notes.document.as_ref()).is_some_and(|document| document.needs_body(code))
    }

    /// Gives the outcome of a forward to each saving that it concerns.
    pub(super) fn conclude(
        &mut self,
        forward: InFlight,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Forwarded> {
        let notes = forward.notes;
        let mut forwarded = self.conclude_object(forward.object, outcome, now)?;
        if let Some(reason) = notes.reason {
            forwarded.reason = reason;
        }
        if notes.is_write
            && outcome.may_have_landed_unseen()
            && let Some(endpoint) = notes.endpoint
        {
            self.documents
                .doubt_unserved(endpoint, &mut self.store, now);
        }
        let (code, reply) = match outcome {
            Outcome::NotSent | Outcome::Unknown => return Some(forwarded),
            Outcome::Unread(code) => (code, None),
            Outcome::Replied(reply) => (reply.code, Some(reply)),
        };
        intake::signs::status(&mut self.store, &forward.summary, code, reply, now);
        if let Some(sent) = &notes.flood {
            self.floods.replied(sent, code, reply, now);
        }

        let is_accepted = code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS;
        if is_accepted {
            forwarded.opening = notes.new_stream;
        }
        if let (Some(document), Some(reply)) = (notes.document, reply)
            && document.needs_body(code)
        {
            self.documents
                .replied(*document, reply, &mut self.store, now);
            self.share_memory(now);
        }
        // Only a kind that is served has objects to conflict with.
        if (is_accepted || code == StatusCode::CONFLICT)
            && let Some(endpoint) = notes.endpoint
        {
            self.documents.found_served(endpoint, &mut self.store, now);
        }
        if let Some(id) = notes.shown_lease {
            let body = reply.and_then(|reply| Some((reply.body()?, reply.encoding()?)));
            self.store.shown.lease(id, code, body, now);
        }
        if let Some(list) = notes.list {
            self.conclude_list(&list, code, reply, now);
        }
        if let (Some(lease), Some(reply)) = (notes.lease, reply) {
            self.conclude_lease(*lease, reply, &mut forwarded, now);
        }
        Some(forwarded)
    }

    fn conclude_object(
        &mut self,
        forward: objects::ObjectForward,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Forwarded> {
        let finished = objects::finish(&mut self.store, forward, outcome, now)?;
        let mut forwarded = Forwarded {
            reason: finished.reason,
            change: finished.change,
            body: None,
            opening: None,
        };
        if let Some((need, request)) = finished.need {
            let obstacle = self.provide_watch(need, now);
            if obstacle == Reason::WatchForbidden {
                let last_forwards = &mut self.store.last_forwards;
                last_forwards.change(&request, |last| last.is_watch_forbidden = true);
            }
            if forwarded.reason == Reason::NoWatch {
                forwarded.reason = obstacle;
            }
        }
        Some(forwarded)
    }

    fn conclude_list(
        &mut self,
        list: &SentList,
        code: StatusCode,
        reply: Option<&Reply<'_>>,
        now: Instant,
    ) {
        if list.is_observed() {
            return self.lists.compare(list, code, reply, &mut self.store, now);
        }
        if code != StatusCode::OK {
            return;
        }
        if let Some(need) = self.lists.replied(list, reply, &mut self.store, now) {
            let obstacle = self.provide_watch(need, now);
            self.lists.lacks_watch(list, obstacle);
        }
        self.share_memory(now);
    }

    fn conclude_lease(
        &mut self,
        lease: SentLease,
        reply: &Reply<'_>,
        forwarded: &mut Forwarded,
        now: Instant,
    ) {
        let replied = self.leases.replied(lease, reply, &mut self.outbox, now);
        forwarded.body = replied.body;
        // A watch that has outlived a restore would not tell of a deletion during the stretch.
        if let Some((version, sent)) = replied.stretched {
            let store = &mut self.store;
            intake::restores::check_new_version(store, Resource::LEASES, version, sent, now);
        }
        if let Some(need) = replied.need {
            let obstacle = self.provide_watch(need, now);
            if forwarded.reason == Reason::NoWatch {
                forwarded.reason = obstacle;
            }
        }
    }

    /// Sees to an own watch in the background. Returns why there is none yet.
    fn provide_watch(&mut self, need: WatchNeed, now: Instant) -> Reason {
        self.watches
            .provide(need, &mut self.store, &mut self.outbox, now)
    }
}
