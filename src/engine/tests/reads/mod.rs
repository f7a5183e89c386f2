//! Replayed lists and documents, and `--max-stale`. The rig checks every list and every answer
//! about an object.

mod documents;
mod lists;
mod model;
mod shown;
mod unwatched;

use std::time::Duration;

use super::rig::{BUILT_IN, CUSTOM, Call, ListCall, Op, Rig, Selection, View};
use crate::engine::{Caller, Reason, Settings};

const SECOND: Duration = Duration::from_secs(1);
const MAX_STALE: Duration = Duration::from_secs(300);
/// Longer than a write whose reply was lost is waited for.
const LANDING: Duration = Duration::from_secs(71);
/// Longer than a changed CRD is waited for.
const SETTLING: Duration = Duration::from_secs(6);
const LOCAL: Option<Reason> = None;

fn settings() -> Settings {
    Settings {
        cache_lists: true,
        max_stale: Some(MAX_STALE),
        stale_reads: true,
        ..Settings::for_tests()
    }
}

/// With objects 0 and 1 in one namespace, and 2 in another.
fn populated(group: &'static str, settings: Settings) -> Rig {
    let mut rig = Rig::new(group, settings);
    (0..3).for_each(|name| rig.interfere(name, Op::Create));
    while rig.relay_event(View::default()) {}
    rig
}

/// Of the first namespace.
fn list(selection: Selection) -> ListCall {
    ListCall {
        namespace: Some(0),
        selection,
        view: View::default(),
    }
}

/// Repeats an exchange until it is local, and counts the forwards.
#[track_caller]
fn learn(rig: &mut Rig, exchange: impl Fn(&mut Rig) -> Option<Reason>) -> usize {
    let is_local = |_: &usize| exchange(rig).inspect(|_| rig.settle()).is_none();
    (0..8).find(is_local).expect("it is still forwarded")
}
