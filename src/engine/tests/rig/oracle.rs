//! The promises, checked from outside the engine.

use super::{Call, Circumstances, Op, Rig, server::namespace};
use crate::engine::{Answer, Caller, Notice, ledger::PAUSE};

impl Rig {
    pub(super) fn check_answer(&mut self, call: Call, caller: Caller, answer: &Answer) {
        assert!(!self.settings.observe_only, "observe mode has answered");
        assert_eq!(caller, Caller::Own, "another caller was answered");
        let reaches = |other: Call| match other.op {
            Op::DeleteAll => namespace(other.name) == namespace(call.name),
            op => other.name == call.name && op.is_write(),
        };
        assert!(
            !self.flights.iter().any(|flight| reaches(flight.call)),
            "a write is in flight"
        );
        assert!(
            !self.definition.is_being_written(),
            "a write to the CRD is in flight"
        );
        let bound = self.settings.health_interval + PAUSE;
        assert!(
            self.etcd_lost.is_none_or(|since| self.now - since <= bound),
            "etcd has been lost for longer than the bound"
        );

        let streams = self.own.iter().filter_map(|own| own.stream_over(call.name));
        let owed = streams
            .filter(|stream| stream.has_caught_up(&self.server))
            .map(|stream| stream.owed)
            .min();
        let seen = self.seen.entry(call.name).or_default();
        assert!(
            seen.unknown_until.is_none_or(|until| self.now >= until),
            "an outcome is unknown"
        );
        let is_proof = |(other, then): &(Call, Circumstances)| {
            *other == call
                && self.now - then.sent <= self.settings.max_age
                && then.identity == self.identity
                && then.generation >= self.definition.known
        };
        assert!(
            seen.forwarded.iter().rev().any(is_proof),
            "the request was not sent lately, as this identity and under this CRD"
        );

        let mut knowledge = seen.knowledge;
        knowledge.saw(owed.expect("no own watch is open and has caught up"));
        let (code, body) = (answer.head.code.as_u16(), answer.body());
        let is_right = |generation| {
            knowledge.admits(&self.server, (self.group, generation), call, code, &body)
        };
        assert!(
            (self.definition.known..=self.server.generation).any(is_right),
            "the answer was right at no moment that the proxy could believe in"
        );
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
