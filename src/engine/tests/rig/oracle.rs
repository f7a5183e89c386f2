//! The promises, checked from outside the engine.

use std::time::Duration;

use super::{
    Call, Circumstances, ListCall, Op, Rig, Seen,
    knowledge::Knowledge,
    own::Stream,
    server::{Moment, namespace},
};
use crate::engine::{Answer, Caller, Notice, rules::sync::PAUSE};

/// What an answer may rest on.
struct Warrant {
    /// The answer must have been right at this moment or later. `None` if there is no own watch.
    owed: Option<Moment>,
    lifetime: Duration,
    /// The lowest generation of the CRD.
    generation: u64,
}

impl Warrant {
    fn knowledge(&self, seen: &Seen) -> Knowledge {
        let mut knowledge = seen.knowledge;
        // Without a watch, only a later forward can show what a lost write did.
        knowledge.saw(self.owed.unwrap_or(seen.lost_write));
        knowledge
    }
}

impl Rig {
    /// Checks what holds for every answer. `streams` are the open own watches that cover it.
    fn warrant<'a>(&self, caller: Caller, streams: impl Iterator<Item = &'a Stream>) -> Warrant {
        assert!(!self.settings.observe_only, "observe mode has answered");
        assert_eq!(caller, Caller::Operator, "another caller was answered");
        assert!(
            !self.definition.is_being_written(),
            "a write to the CRD is in flight"
        );
        let (mut streams, max_age) = (streams.peekable(), self.settings.max_age);
        if let Some(max_stale) = self.settings.max_stale
            && self.was_refused
            && streams.peek().is_none()
        {
            return Warrant {
                owed: None,
                lifetime: max_stale.min(max_age),
                generation: self.definition.shown,
            };
        }
        let bound = self.settings.health_interval + PAUSE;
        assert!(
            self.etcd_lost.is_none_or(|since| self.now - since <= bound),
            "etcd has been lost for longer than the bound"
        );
        let caught_up = streams.filter(|stream| stream.has_caught_up(&self.server));
        let owed = caught_up.map(|stream| self.owed_now(stream)).min();
        Warrant {
            owed: Some(owed.expect("no own watch is open and has caught up")),
            lifetime: max_age,
            generation: self.definition.known,
        }
    }

    /// A watch that has hung may hide no more than the last `--verify-interval`.
    fn owed_now(&self, stream: &Stream) -> Moment {
        let horizon = self.now.checked_sub(self.settings.verify_interval);
        match (stream.hung, horizon) {
            (Some(hung), Some(horizon)) if hung <= horizon => {
                stream.owed.max(self.moment_at(horizon))
            }
            _ => stream.owed,
        }
    }

    /// Whether a ping would have brought all that had happened to the object.
    fn is_prompt(&self, name: usize) -> bool {
        let mut streams = self.own.iter().filter_map(|own| own.stream_over(name));
        self.pings_drain && self.etcd_lost.is_none() && !streams.any(Stream::is_silent)
    }

    fn is_valid(&self, then: &Circumstances, warrant: &Warrant) -> bool {
        self.now - then.sent <= warrant.lifetime
            && then.identity == self.identity
            && then.generation >= warrant.generation
    }

    pub(super) fn check_answer(
        &mut self,
        call: Call,
        caller: Caller,
        arrived: Moment,
        answer: &Answer,
    ) {
        let streams = self.own.iter().filter_map(|own| own.stream_over(call.name));
        let mut warrant = self.warrant(caller, streams);
        if warrant.owed.is_some() && self.is_prompt(call.name) {
            warrant.owed = warrant.owed.max(Some(arrived));
        }
        let reaches = |other: Call| match other.op {
            Op::DeleteAll => namespace(other.name) == namespace(call.name),
            op => other.name == call.name && op.is_write(),
        };
        assert!(
            !self.flights.iter().any(|flight| reaches(flight.call)),
            "a write is in flight"
        );
        let seen = self.seen.get(&call.name).expect("it was never forwarded");
        assert!(
            seen.unknown_until.is_none_or(|until| self.now >= until),
            "an outcome is unknown"
        );
        let is_proof =
            |(other, then): &(Call, Circumstances)| *other == call && self.is_valid(then, &warrant);
        assert!(
            seen.forwarded.iter().rev().any(is_proof),
            "the request was not sent lately, as this identity and under this CRD"
        );

        let mut knowledge = warrant.knowledge(seen);
        if call.op == Op::Get {
            knowledge.saw(self.shown);
        }
        let (code, body) = (answer.head.code.as_u16(), answer.body());
        self.check_outside(call, code);
        let is_right = |generation| {
            let mut passwords = self
                .outside
                .recent_passwords(self.settings.verify_interval, self.now);
            passwords.any(|password| {
                let call = Call {
                    op: call.op.with_password(password),
                    ..call
                };
                knowledge.admits(&self.server, (self.group, generation), call, code, &body)
            })
        };
        assert!(
            (warrant.generation..=self.server.generation).any(is_right),
            "the answer was right at no moment that the proxy could believe in"
        );
    }

    pub(super) fn check_replay(&self, call: ListCall, caller: Caller, answer: &Answer) {
        let streams = self.own.iter();
        let streams = streams.filter_map(|own| own.stream_behind(call));
        let warrant = self.warrant(caller, streams);
        assert!(
            !self.flights.iter().any(|flight| flight.call.op.is_write()),
            "a write may still land"
        );
        let mut made = self.lists.made.iter().rev();
        let made = made.find(|made| {
            (made.call, made.body.as_bytes()) == (call, &*answer.body())
                && self.is_valid(&made.circumstances, &warrant)
                && self.lists.ended <= Some(made.circumstances.sent)
        });
        let made = made.expect(
            "it was not sent lately, as this identity, under this CRD, and since each write and 410",
        );
        assert_eq!(answer.head.code, 200);
        for (&name, seen) in self.seen.iter().filter(|(name, _)| call.covers(**name)) {
            let selects = |state| call.selection.selects(name, state);
            let listed = Some(self.server.at(name, made.at));
            let listed = listed.filter(|stored| stored.state.is_some_and(selects));
            let mut knowledge = warrant.knowledge(seen);
            knowledge.saw(self.shown);
            assert!(
                knowledge.admits_listed(&self.server, name, listed, selects),
                "something newer has passed through about object {name}"
            );
        }
    }

    pub(super) fn check_notice(&mut self, notice: &Notice) {
        if let Notice::Mismatch(mismatch) = notice {
            let name = mismatch.object.name()[1..].parse().unwrap();
            let doubtful = &mut self.seen.entry(name).or_default().doubtful;
            *doubtful = doubtful
                .checked_sub(1)
                .expect("a mismatch that the order of the operator's own requests explains");
        }
    }
}
