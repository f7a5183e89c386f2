//! The operator's requests: sent, answered or forwarded, landed, and replied to or lost.

use std::time::Instant;

use http::{HeaderMap, StatusCode};

use super::{Checked, Flight, MAX_AGE, World};
use crate::{
    api::{reply::Reply, route::Route},
    ledger::{
        Answer, Caller, Incoming, Outcome, Policy, Verdict,
        holds::LANDING_TIME,
        model::{server::Op, wire::Call},
    },
};

impl World {
    /// Returns whether it was answered locally.
    pub(super) fn send(&mut self, mut call: Call, caller: Caller) -> Result<bool, String> {
        if let Op::Put(spec, 0) = call.op {
            call.op = Op::Put(
                spec,
                self.server
                    .at(call.name, self.operator_watch)
                    .version
                    .max(1),
            );
        }
        let sent = call.send();
        let route = Route::parse(&sent.method, &sent.path, sent.query);
        let incoming = Incoming {
            method: &sent.method,
            path: &sent.path,
            route: &route,
            headers: &sent.headers,
            body: Some(&sent.body),
            caller,
        };
        let policy = Policy {
            cache_reads: true,
            ..Policy::default()
        };
        match self.ledger.decide(&policy.classify(incoming), self.now) {
            Verdict::Answer(answer) => {
                self.steps
                    .push(format!("{call:?} is answered with {:?}", answer.body()));
                self.answered
                    .push(format!("{:?}", call.op).split('(').next().unwrap().into());
                self.check(call, caller, &answer).map(|()| true)
            }
            Verdict::Forward(reason, ticket) => {
                self.steps
                    .push(format!("{call:?} is forwarded: {reason:?}"));
                self.flights.push(Flight {
                    call,
                    ticket: Some(ticket),
                    result: None,
                });
                Ok(false)
            }
        }
    }

    fn check(&self, call: Call, caller: Caller, answer: &Answer) -> Checked {
        let reaches = |other: Call| {
            other.op == Op::DeleteAll || other.name == call.name && other.op.is_write()
        };
        let is_young = |(other, at): &(Call, Instant)| *other == call && self.now - *at <= MAX_AGE;
        let promises = [
            (caller == Caller::Own, "another caller was answered"),
            (self.own_watch.is_some(), "no watch is running"),
            (
                !self.flights.iter().any(|flight| reaches(flight.call)),
                "a write is in flight",
            ),
            (
                self.unknown_until[call.name].is_none_or(|until| self.now >= until),
                "an outcome is unknown",
            ),
            (
                self.forwarded.iter().rev().any(is_young),
                "the request was not forwarded within the maximum age",
            ),
            (
                self.knowledge[call.name].admits(
                    &self.server,
                    call,
                    answer.head.code.as_u16(),
                    &answer.body(),
                ),
                "the answer was right at no moment that the proxy could believe in",
            ),
        ];
        promises
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, fault)| Err(fault.to_string()))
    }

    pub(super) fn land(&mut self, index: usize) {
        let Some(flight) = self
            .flights
            .get_mut(index)
            .filter(|flight| flight.result.is_none())
        else {
            return;
        };
        let (code, shown) = self.server.execute(flight.call.name, flight.call.op);
        self.steps
            .push(format!("{:?} lands: {code} {shown:?}", flight.call));
        flight.result = Some((code, shown, self.server.version()));
        if flight.ticket.is_none() {
            self.flights.remove(index);
        }
    }

    pub(super) fn reply(&mut self, index: usize) {
        let Some((code, shown, at)) = self.flights.get(index).and_then(|flight| flight.result)
        else {
            return;
        };
        let Flight { call, ticket, .. } = self.flights.remove(index);
        self.steps.push(format!("{call:?} gets its {code} of {at}"));
        let (ticket, body, headers) = (ticket.unwrap(), call.reply(code, shown), HeaderMap::new());
        let reply = Reply::new(
            StatusCode::from_u16(code).unwrap(),
            &headers,
            Some(body.as_bytes()),
        );
        let outcome = if self.ledger.needs_reply(&ticket) {
            Outcome::Replied(&reply)
        } else {
            Outcome::Unread(reply.code)
        };
        self.ledger.finish(ticket, outcome, self.now);
        self.forwarded.push((call, self.now));
        match (code, call.op) {
            (_, Op::DeleteAll) => self
                .knowledge
                .iter_mut()
                .for_each(|knowledge| knowledge.saw_absent(at)),
            (409, _) => self.knowledge[call.name].saw_present(at),
            (404, _) | (201, Op::DryRun(_)) | (_, Op::Delete) => {
                self.knowledge[call.name].saw_absent(at)
            }
            _ => self.knowledge[call.name].saw(at),
        }
    }

    pub(super) fn lose(&mut self, index: usize) {
        let Some((ticket, flight)) = self
            .flights
            .get_mut(index)
            .and_then(|flight| Some((flight.ticket.take()?, flight)))
        else {
            return;
        };
        self.steps
            .push(format!("{:?} loses its reply", flight.call));
        self.ledger.finish(ticket, Outcome::Unknown, self.now);
        if flight.call.op.is_write() {
            self.unknown_until[flight.call.name] = Some(self.now + LANDING_TIME);
        }
        if flight.result.is_some() {
            self.flights.remove(index);
        }
    }
}
