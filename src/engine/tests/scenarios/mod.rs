//! One story for each rule. The rig also checks every answer in them.

mod capacity;
mod conditions;
mod continuity;
mod diagnosis;
mod proving;
mod voiding;

use std::time::Duration;

use super::rig::{BUILT_IN, Call, Op, Rig};
use crate::engine::{Reason, Settings};

const SECOND: Duration = Duration::from_secs(1);
const APPLY: Op = Op::Apply(0);
const DRIFT: Op = Op::Apply(1);
const LOCAL: Option<Reason> = None;

fn rig() -> Rig {
    Rig::new(BUILT_IN, Settings::for_tests())
}

fn apply(name: usize) -> Call {
    Call::new(name, APPLY)
}

impl Rig {
    /// Repeats `call` until it is local, and counts the forwards.
    #[track_caller]
    fn prove(&mut self, call: Call) -> usize {
        let is_local = |_: &usize| self.send(call).inspect(|_| self.settle()).is_none();
        (0..8).find(is_local).expect("it is still forwarded")
    }

    /// With an apply of object 0 proven.
    fn proven(mut self) -> Self {
        self.prove(apply(0));
        self
    }

    fn count_asked(&self, part: &str) -> usize {
        self.asked
            .iter()
            .filter(|target| target.contains(part))
            .count()
    }

    fn open_streams(&self) -> usize {
        self.own.iter().filter(|call| call.is_open()).count()
    }
}
