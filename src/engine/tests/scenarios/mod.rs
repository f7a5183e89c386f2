//! One story for each rule. The rig also checks every answer in them.

mod breadth;
mod capacity;
mod conditions;
mod diagnosis;
mod lag;
mod proving;
mod resets;
mod sync;
mod verification;

use std::time::Duration;

use super::rig::{BUILT_IN, Call, Op, Picks, Rig, event};
use crate::engine::{Reason, Settings};

const SECOND: Duration = Duration::from_secs(1);
const APPLY: Op = Op::Apply(0);
const DRIFT: Op = Op::Apply(1);
const LOCAL: Option<Reason> = None;

fn rig() -> Rig {
    Rig::new(BUILT_IN, Settings::for_tests()).using_many_objects()
}

/// For the stories about health checks, whose rests must not outlast the other bounds.
fn patient_rig() -> Rig {
    let settings = Settings {
        max_age: Duration::from_hours(6),
        verify_interval: Duration::from_hours(6),
        watch_idle: Duration::from_hours(6),
        ..Settings::for_tests()
    };
    Rig::new(BUILT_IN, settings)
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

    /// With so many objects in use that the engine watches whole namespaces.
    fn using_many_objects(mut self) -> Self {
        for name in 90..94 {
            self.send(Call::new(name, Op::Delete));
        }
        self
    }

    /// With an apply of object 0 proven.
    fn proven(mut self) -> Self {
        self.prove(apply(0));
        self
    }

    /// Whether its proof stands, though the first write after a rest is forwarded for that rest.
    fn is_still_proven(&mut self, call: Call) -> bool {
        matches!(self.send(call), LOCAL | Some(Reason::UnusualPause))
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
