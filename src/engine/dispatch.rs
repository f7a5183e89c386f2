//! Showing a request, and then its reply, to each saving in turn.

use std::time::Instant;

use http::StatusCode;

use super::{
    Engine,
    class::Class,
    lag::{Hold, Wait},
    ledger::{
        Finished, Outcome, {self},
    },
    offer::Offer,
    reason::Reason,
    request::{Caller, Incoming},
    verdict::{Decision, Forwarded, InFlight, Riders},
    verify::Asked,
};
use crate::api::{id::Id, route::Verb};

impl Engine {
    pub(super) fn decide(&mut self, incoming: Incoming<'_>, wait: Wait, now: Instant) -> Decision {
        let (route, mut riders) = (incoming.route, Riders::default());
        let permission = self.policy.permits(&incoming);
        if permission.is_ok() && route.verb == Verb::Watch {
            match self.renewals.offer(
                &incoming,
                &mut self.ledger.verifier,
                self.planner.outbox(),
                now,
            ) {
                Some(Ok(join)) => return Decision::Join(join),
                Some(Err(opening)) => {
                    riders.reason = opening.is_observed.then_some(Reason::Observed);
                    riders.opening = Some(opening.into());
                }
                None => {}
            }
        }
        if let Err(verdict) = self.consult(&incoming, permission, wait, &mut riders, now) {
            return *verdict;
        }
        let (verdict, needs_check) = self
            .ledger
            .decide(self.policy.classify(incoming), wait, now);
        if needs_check {
            self.planner.tick(&mut self.ledger, now);
        }
        match verdict {
            ledger::Decision::Answer(proven) => match proven.watch {
                Some(watch) if wait == Wait::NotYet => Decision::Hold(Hold {
                    latency: proven.latency,
                    watch,
                    health_check: None,
                    answer: Some((proven.answer, self.inputs)),
                }),
                _ => Decision::Answer(proven.answer),
            },
            ledger::Decision::Forward(ledger) => {
                riders.endpoint = self.documents.endpoint(route);
                if Class::of(route, incoming.path) == Class::Leases
                    && self.ledger.shown.follows(route.resource)
                {
                    riders.shown_lease =
                        Some(Id::of((route.resource, route.namespace, route.name)));
                }
                riders.is_write = route.verb.is_write();
                // A write in flight suspends the answers that are being held.
                self.inputs += 1;
                let asked = Asked::of(&incoming);
                Decision::Forward(InFlight {
                    ledger,
                    sent: now,
                    asked,
                    riders,
                })
            }
        }
    }

    /// The savings that the ledger has no part in. An error is the first one's verdict.
    fn consult(
        &mut self,
        incoming: &Incoming<'_>,
        permission: Result<(), Reason>,
        wait: Wait,
        riders: &mut Riders,
        now: Instant,
    ) -> Result<(), Box<Decision>> {
        let (ledger, reason) = (&mut self.ledger, &mut riders.reason);
        riders.lease = accept(
            self.leases.offer(incoming, permission, wait, ledger, now),
            reason,
        )?;
        if permission.is_ok() {
            riders.list = accept(self.lists.offer(incoming, ledger, now), reason)?;
            let mut own = None;
            riders.document = accept(self.documents.offer(incoming, ledger, now), &mut own)?;
            // Nearly all requests on a resource are no concern of the documents.
            *reason = own.filter(|own| *own == Reason::Observed).or(*reason);
        } else if permission == Err(Reason::NoCache) && incoming.caller == Caller::Own {
            // The operator must not be shown an older document after this one.
            let document = self.documents.forward(incoming, ledger, now);
            riders.document = document.map(Box::new);
        }
        Ok(())
    }

    pub(super) fn wants_body(&self, ticket: &InFlight, code: StatusCode) -> bool {
        let Riders {
            document,
            list,
            lease,
            shown_lease,
            ..
        } = &ticket.riders;
        self.ledger.needs_reply(&ticket.ledger)
            || ticket.asked.needs_reply(code)
            || lease.is_some()
            || shown_lease.is_some()
            || list.as_ref().is_some_and(|list| list.needs_reply(code))
            || document.as_ref().is_some_and(|it| it.needs_reply(code))
    }

    pub(super) fn conclude(
        &mut self,
        InFlight {
            ledger,
            asked,
            riders,
            ..
        }: InFlight,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Forwarded> {
        let finished = self.ledger.finish(ledger, outcome, now)?;
        let mut forwarded = self.provide_for(finished, now);
        forwarded.reason = riders.reason.unwrap_or(forwarded.reason);
        let may_have_landed = match outcome {
            Outcome::NotSent => false,
            Outcome::Unknown => true,
            Outcome::Unread(code) => code.is_server_error(),
            Outcome::Replied(reply) => reply.code.is_server_error(),
        };
        if let Some(endpoint) = riders
            .endpoint
            .filter(|_| riders.is_write && may_have_landed)
        {
            self.documents.doubt_unserved(endpoint, now);
        }
        let (code, reply) = match outcome {
            Outcome::NotSent | Outcome::Unknown => return Some(forwarded),
            Outcome::Unread(code) => (code, None),
            Outcome::Replied(reply) => (reply.code, Some(reply)),
        };
        self.ledger.verifier.saw_status(&asked, code, reply, now);
        let is_accepted = code.is_success() || code == StatusCode::SWITCHING_PROTOCOLS;
        forwarded.opening = riders.opening.filter(|_| is_accepted);
        let document = riders.document.filter(|it| it.needs_reply(code));
        if let Some((document, reply)) = document.zip(reply) {
            self.documents
                .replied(*document, reply, &mut self.ledger, now);
            self.lend(now);
        }
        // Only a kind that is served has objects to conflict with.
        let is_served = is_accepted || code == StatusCode::CONFLICT;
        if let Some(endpoint) = riders.endpoint.filter(|_| is_served) {
            self.documents.note_served(endpoint, now);
        }
        if let Some(id) = riders.shown_lease {
            let body = reply.and_then(|reply| reply.body().zip(reply.encoding()));
            self.ledger.shown.lease(id, code, body, now);
        }
        if let Some(list) = riders.list.as_ref().filter(|list| list.is_observed()) {
            self.lists.compare(list, code, reply, &mut self.ledger, now);
        } else if code == StatusCode::OK
            && let Some(list) = riders.list
        {
            let provide = |need, ledger: &mut _| self.planner.provide(need, ledger, now);
            self.lists
                .replied(*list, reply, provide, &mut self.ledger, now);
            self.lend(now);
        }
        if let Some(lease) = riders.lease {
            let (body, need) = self
                .leases
                .replied(*lease, reply, self.planner.outbox(), now);
            let obstacle = need.map(|need| self.planner.provide(need, &mut self.ledger, now));
            let obstacle = obstacle.filter(|_| forwarded.reason == Reason::NoWatch);
            (forwarded.body, forwarded.reason) = (body, obstacle.unwrap_or(forwarded.reason));
        }
        Some(forwarded)
    }

    fn provide_for(&mut self, finished: Finished, now: Instant) -> Forwarded {
        let mut reason = finished.reason;
        if let Some((need, request)) = finished.need {
            let obstacle = self.planner.provide(need, &mut self.ledger, now);
            if obstacle == Reason::WatchForbidden {
                self.ledger.goes_unwatched(&request);
            }
            if reason == Reason::NoWatch {
                reason = obstacle;
            }
        }
        Forwarded {
            reason,
            change: finished.change,
            body: None,
            opening: None,
        }
    }
}

fn accept<T>(
    offer: Offer<T>,
    reason: &mut Option<Reason>,
) -> Result<Option<Box<T>>, Box<Decision>> {
    match offer {
        Offer::None => Ok(None),
        Offer::Answer(answer) => Err(Decision::Answer(answer).into()),
        Offer::Hold(hold) => Err(Decision::Hold(hold).into()),
        Offer::Forward(own, rider) => {
            *reason = Some(own);
            Ok(rider.map(Box::new))
        }
    }
}
