//! Observe mode.

use super::*;
use crate::engine::{Caller, Notice};

fn observing(call: Call, has_status: bool) -> Rig {
    let mut rig = Rig::new(
        BUILT_IN,
        Settings {
            observe_only: true,
            ..Settings::for_tests()
        },
    );
    rig.has_status = has_status;
    rig.interfere(0, APPLY);
    assert!((0..5).any(|_| rig.send(call).inspect(|_| rig.settle()) == Some(Reason::Observed)));
    rig
}

fn mismatches(rig: &Rig) -> Vec<String> {
    let describe = |notice: &Notice| match notice {
        Notice::Mismatch(it) => Some(format!("{}: {}", it.object.name(), it.difference)),
        _ => None,
    };
    rig.notices.iter().filter_map(describe).collect()
}

#[test]
fn an_overlapping_write_of_the_operator_is_no_mismatch_in_either_order() {
    for [first, second] in [[0, 1], [1, 0]] {
        let patch = Call::new(0, Op::SetStatus(0));
        let mut rig = observing(patch, true);
        rig.start(patch, Caller::Operator);
        rig.start(Call::new(0, Op::SetStatus(1)), Caller::Operator);
        rig.land(first);
        rig.land(second);
        assert_eq!(rig.reply(0), Some(Reason::Observed));
        rig.reply(0);
        rig.settle();
        assert_eq!(mismatches(&rig), [""; 0]);
    }
}

#[test]
fn no_ops_that_raise_the_version_faster_than_a_metadata_watch_follows_are_no_mismatch() {
    let bump = Call::new(0, Op::Bump(0));
    let mut rig = observing(bump, false);
    assert_eq!(rig.send(bump), Some(Reason::Observed));
    rig.start(bump, Caller::Other);
    rig.land(0);
    rig.reply(0);
    rig.settle();
    assert_eq!(mismatches(&rig), [""; 0]);
}

#[test]
fn a_reply_that_outlasts_its_watch_is_no_mismatch() {
    let bump = Call::new(0, Op::Bump(0));
    let mut rig = observing(bump, true);
    rig.start(bump, Caller::Operator);
    rig.send_goaway(0);
    rig.pass_with(10 * SECOND, Rig::settle);
    rig.land(0);
    assert_eq!(rig.reply(0), Some(Reason::Observed));
    assert_eq!(mismatches(&rig), [""; 0]);
}

#[test]
fn a_mismatch_names_the_object_and_what_differed() {
    for (op, drift, expected) in [
        (APPLY, DRIFT, "n0: the object's content outside its status"),
        (APPLY, Op::Delete, "n0: the status code was 201, not 200"),
        (
            Op::SetStatus(0),
            Op::SetStatus(1),
            "n0: the object's status",
        ),
    ] {
        let mut rig = observing(Call::new(0, op), true);
        rig.interfere(0, drift);
        assert_eq!(rig.send(Call::new(0, op)), Some(Reason::Observed));
        rig.settle();
        assert_eq!(mismatches(&rig), [expected]);
    }
}
