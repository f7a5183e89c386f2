//! Answers that wait for the own watch, and watches that are behind or have hung.

use super::{Call, Rig, note, server::Moment};
use crate::engine::{Caller, Decision, Hold, RequestId, Waited};

pub struct Held {
    pub call: Call,
    pub(super) caller: Caller,
    pub hold: Hold,
    pub(super) arrived: Moment,
}

impl Rig {
    /// Ends a wait. Returns whether it was answered locally. If not, it is the last of the flights.
    pub fn release(&mut self, index: usize, waited: Waited) -> bool {
        let Held {
            call,
            caller,
            hold,
            arrived,
        } = self.held.remove(index);
        note!(self, "the wait of {call:?} ends: {waited:?}");
        if self.pings_drain && waited == Waited::Drained {
            self.drain(hold.watch);
        }
        let verdict = self.present(&call.send(self.group), caller, |engine, incoming, now| {
            engine.release(hold, incoming, waited, now)
        });
        assert!(!matches!(verdict, Decision::Hold(_)), "it is held twice");
        let is_local = self.carry_out(verdict, call, caller, arrived);
        assert!(
            !is_local || waited == Waited::Drained,
            "the watch may be behind"
        );
        is_local
    }

    /// A pong overtakes an event that the apiserver has sent only a part of, and all behind that.
    fn drain(&mut self, watch: RequestId) {
        while let Some(index) = self.own.iter().position(|call| call.id == watch)
            && self.own[index]
                .stream()
                .is_some_and(|stream| !stream.is_mid_event())
            && self.advance(index)
        {}
    }

    /// Every open watch goes silent for good, while new ones and `/healthz` work.
    pub fn hang_watches(&mut self) {
        note!(self, "the open watches hang");
        let now = self.now;
        for stream in self.streams().filter(|stream| stream.is_open) {
            stream.hung.get_or_insert(now);
        }
    }
}
