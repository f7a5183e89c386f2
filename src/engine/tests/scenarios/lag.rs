//! A local answer waits for the own watch.

use super::*;
use crate::engine::{Caller, OwnReply, Waited};

#[test]
fn a_repair_that_comes_before_the_event_is_forwarded_after_the_ping() {
    for change in [DRIFT, Op::Delete] {
        let mut rig = rig().proven();
        rig.pings_drain = true;
        rig.interfere(0, change);
        assert_eq!(rig.send(apply(0)), Some(Reason::Changed));
    }
}

#[test]
fn an_event_about_another_object_leaves_a_held_answer() {
    let mut rig = rig().proven();
    rig.prove(apply(1));
    rig.pings_drain = true;
    rig.interfere(1, DRIFT);
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_write_that_starts_during_the_wait_ends_it_with_a_forward() {
    let mut rig = rig().proven();
    rig.begin(apply(0), Caller::Operator);
    rig.start(Call::new(0, DRIFT), Caller::Operator);
    assert!(!rig.release(0, Waited::Drained));
}

#[test]
fn a_wait_that_fails_costs_one_forward() {
    let mut rig = rig().proven();
    rig.begin(apply(0), Caller::Operator);
    assert!(!rig.release(0, Waited::Lagging));
    rig.land(0);
    assert_eq!(rig.reply(0), Some(Reason::Lagging));
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn nothing_is_answered_while_an_event_has_only_partly_arrived() {
    let mut rig = rig().proven();
    rig.prove(apply(1));
    rig.interfere(1, DRIFT);
    rig.begin_event(0);
    assert_eq!(rig.send(apply(0)), Some(Reason::Lagging));
    rig.settle();
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn nothing_is_answered_just_after_a_burst() {
    let mut rig = rig().proven();
    let metadata = format!(r#""resourceVersion":"{}""#, rig.server.version);
    let object = format!(
        r#"{{"metadata":{{{metadata}}},"padding":"{}"}}"#,
        "x".repeat(100_000)
    );
    rig.befall(0, OwnReply::Data(event("BOOKMARK", &object).as_bytes()));
    assert_eq!(rig.send(apply(0)), Some(Reason::Lagging));
    rig.pass(SECOND / 2);
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_proof_from_a_slow_moment_holds_its_answers_no_longer_than_its_neighbours_take() {
    let mut rig = rig();
    // These start the watch, and prove nothing.
    (0..2).for_each(|_| _ = rig.send(apply(0)));
    rig.settle();
    for (name, millis) in [(1, 200), (4, 3)] {
        for _ in 0..2 {
            rig.start(apply(name), Caller::Operator);
            rig.pass(Duration::from_millis(millis));
            rig.land(0);
            rig.reply(0);
        }
    }
    rig.begin(apply(1), Caller::Operator);
    assert!(rig.held[0].hold.latency < Duration::from_millis(5));
}
