//! The operator's requests: sent, answered or forwarded, landed, and replied to or lost.

use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};

use super::{
    Call, Circumstances, Held, Op, Rig, note,
    server::{Moment, Stored, namespace},
    wire::Sent,
};
use crate::{
    api::{reply::Reply, route::Route},
    engine::{Caller, Decision, Engine, InFlight, Incoming, Outcome, Reason, Waited},
};

/// The apiserver gives up on a request after this long.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Flight {
    pub call: Call,
    caller: Caller,
    circumstances: Circumstances,
    /// `None` once the proxy has given up on it, at that time. It can still land.
    ticket: Result<InFlight, Instant>,
    /// How far every own watch of the object had come when it was sent.
    watched: Moment,
    /// The reply, and the moment that it was made.
    result: Option<(u16, Stored, Moment)>,
}

impl Rig {
    pub fn ask(&mut self, sent: &Sent, caller: Caller) -> Decision {
        self.present(sent, caller, Engine::request)
    }

    pub(super) fn present(
        &mut self,
        sent: &Sent,
        caller: Caller,
        input: impl FnOnce(&mut Engine, Incoming<'_>, Instant) -> Decision,
    ) -> Decision {
        let incoming = Incoming {
            method: &sent.method,
            path: &sent.path,
            route: &Route::parse(&sent.method, &sent.path, sent.query),
            headers: &sent.headers,
            body: Some(&sent.body),
            caller,
        };
        self.enter(|engine, now| input(engine, incoming, now))
    }

    pub(super) fn deliver_reply(&mut self, ticket: InFlight, code: u16, body: &str) -> Reason {
        self.deliver(ticket, code, &HeaderMap::new(), body)
    }

    pub fn deliver(
        &mut self,
        ticket: InFlight,
        code: u16,
        headers: &HeaderMap,
        body: &str,
    ) -> Reason {
        let reply = Reply::new(
            StatusCode::from_u16(code).unwrap(),
            headers,
            Some(body.as_bytes()),
        );
        let outcome = match self.engine.needs_reply(&ticket, reply.code) {
            true => Outcome::Replied(&reply),
            false => Outcome::Unread(reply.code),
        };
        self.enter(|engine, now| engine.reply(ticket, outcome, now))
            .unwrap()
            .reason
    }

    /// Returns whether it was answered locally. If not, it is the last of the flights.
    pub fn start(&mut self, call: Call, caller: Caller) -> bool {
        let held = self.held.len();
        let is_local = self.begin(call, caller);
        if self.held.len() > held {
            return self.release(held, Waited::Drained);
        }
        is_local
    }

    /// As [`Self::start`], but one that is held stays so.
    pub fn begin(&mut self, mut call: Call, caller: Caller) -> bool {
        if let Op::Put(spec, 0) = call.op {
            let seen = self
                .server
                .states(call.name)
                .find(|stored| stored.version <= self.relayed);
            call.op = Op::Put(spec, seen.unwrap().version.max(1));
        }
        let verdict = self.ask(&call.send(self.group), caller);
        self.carry_out(verdict, call, caller, self.server.moment)
    }

    /// Returns whether it was answered locally.
    pub(super) fn carry_out(
        &mut self,
        verdict: Decision,
        call: Call,
        caller: Caller,
        arrived: Moment,
    ) -> bool {
        match verdict {
            Decision::Hold(hold) => {
                note!(self, "{call:?} is held");
                self.held.push(Held {
                    call,
                    caller,
                    hold,
                    arrived,
                });
                false
            }
            Decision::Answer(answer) => {
                note!(self, "{call:?} is answered with {:?}", answer.body());
                self.check_answer(call, caller, arrived, &answer);
                true
            }
            Decision::Join(_) => unreachable!("it is no watch"),
            Decision::Forward(ticket) => {
                note!(self, "{call:?} is forwarded");
                let streams = self.own.iter().filter_map(|own| own.stream_over(call.name));
                let watched = streams
                    .map(|stream| stream.drained)
                    .min()
                    .unwrap_or_default();
                let circumstances = Circumstances {
                    sent: self.now,
                    identity: self.identity,
                    generation: 0,
                };
                self.flights.push(Flight {
                    call,
                    caller,
                    circumstances,
                    ticket: Ok(ticket),
                    watched,
                    result: None,
                });
                false
            }
        }
    }

    pub fn land(&mut self, index: usize) {
        let Some(flight) = self
            .flights
            .get_mut(index)
            .filter(|flight| flight.result.is_none())
        else {
            return;
        };
        let Call { name, op, .. } = flight.call;
        let (code, shown) = match self.outside.refusal(flight.call, flight.caller) {
            Some(code) => (code, Stored::default()),
            None => self
                .server
                .execute(name, op.with_password(self.outside.password())),
        };
        flight.circumstances.generation = self.server.generation;
        flight.result = Some((code, shown, self.server.moment));
        note!(self, "{:?} lands: {code} {shown:?}", flight.call);
        if flight.ticket.is_err() {
            self.end_lost_flight(index);
        }
    }

    /// Gives the reason for the forward, if the flight had landed.
    pub fn reply(&mut self, index: usize) -> Option<Reason> {
        let (code, shown, at) = self.flights.get(index)?.result?;
        let Flight {
            call,
            caller,
            circumstances,
            ticket,
            watched,
            ..
        } = self.flights.remove(index);
        note!(self, "{call:?} gets its {code} of {at}");
        let seen = self.seen.entry(call.name).or_default();
        let is_doubtful = seen.foreign_change > watched
            || self.definition.is_settling()
            || self.outside.has_changed();
        seen.doubtful += usize::from(is_doubtful);
        seen.forwarded
            .retain(|(_, earlier)| self.now - earlier.sent <= self.settings.max_age);
        seen.forwarded.push((call, circumstances));
        for (name, seen) in &mut self.seen {
            if *name == call.name
                || call.op == Op::DeleteAll && namespace(*name) == namespace(call.name)
            {
                seen.knowledge.saw_reply(call.op, code, at);
            }
        }
        self.outside.replied(call, caller, code, circumstances.sent);
        let reason =
            self.deliver_reply(ticket.unwrap(), code, &call.reply(self.group, code, shown));
        if call.op.is_write() {
            self.lists.ended = Some(self.now);
        }
        if is_doubtful && reason != Reason::Observed {
            self.seen
                .entry(call.name)
                .and_modify(|seen| seen.doubtful = seen.doubtful.saturating_sub(1));
        }
        Some(reason)
    }

    /// The caller hangs up, which drops the ticket.
    pub fn lose(&mut self, index: usize) {
        let Some(flight) = self
            .flights
            .get_mut(index)
            .filter(|flight| flight.ticket.is_ok())
        else {
            return;
        };
        note!(self, "{:?} loses its reply", flight.call);
        flight.ticket = Err(self.now);
        if flight.call.op.is_write() {
            self.seen.entry(flight.call.name).or_default().unknown_until =
                Some(self.now + REQUEST_TIMEOUT);
        }
        if flight.result.is_some() {
            self.end_lost_flight(index);
        }
    }

    fn end_lost_flight(&mut self, index: usize) {
        let Flight { call, result, .. } = self.flights.remove(index);
        if let Some((.., at)) = result.filter(|_| call.op.is_write()) {
            let seen = self.seen.entry(call.name).or_default();
            seen.lost_write = seen.lost_write.max(at);
        }
        self.blame_all();
    }

    pub(super) fn forget_late_flights(&mut self) {
        let may_land = |flight: &Flight| {
            flight
                .ticket
                .as_ref()
                .err()
                .is_none_or(|lost| self.now - *lost < REQUEST_TIMEOUT)
        };
        self.flights.retain(may_land);
    }

    /// A whole exchange with nothing in between. `None` is a local answer.
    pub fn send(&mut self, call: Call) -> Option<Reason> {
        if self.start(call, Caller::Operator) {
            return None;
        }
        self.land(self.flights.len() - 1);
        self.reply(self.flights.len() - 1)
    }
}
