//! A changed CRD, a restored etcd and a new identity.

use super::*;
use crate::engine::{Caller, tests::rig::CUSTOM};

/// The CRD still prunes the field that this sets.
fn pruned() -> (Rig, Call) {
    let (mut rig, patch) = (
        Rig::new(CUSTOM, Settings::for_tests()).proven(),
        Call::new(0, Op::SetExtra),
    );
    rig.prove(patch);
    (rig, patch)
}

#[test]
fn a_change_of_the_crd_that_passes_through_ends_its_kind_until_the_old_watches_have_ended() {
    let ways: [fn(&mut Rig); 2] = [
        |rig| (0..3).for_each(|_| rig.write_definition(true)),
        |rig| {
            rig.redefine();
            rig.relay_definition();
        },
    ];
    for change in ways {
        let (mut rig, patch) = pruned();
        change(&mut rig);
        for _ in 0..20 {
            assert_ne!(rig.send(patch), LOCAL);
            rig.pass_with(SECOND / 5, Rig::settle);
        }
        rig.pass_with(2 * SECOND, Rig::settle);
        rig.prove(patch);
        assert!(rig.server.get(0).state.unwrap().has_extra);
    }
}

#[test]
fn a_crd_that_is_applied_unchanged_ends_its_kind_only_the_first_time() {
    let (mut rig, patch) = pruned();
    for is_first in [true, false] {
        rig.write_definition(false);
        assert_eq!(rig.send(patch), Some(Reason::InFlight));
        rig.finish_definition_write();
        assert_eq!(rig.send(patch).is_some(), is_first);
        rig.pass_with(6 * SECOND, Rig::settle);
        rig.prove(patch);
    }
}

#[test]
fn a_watch_of_crds_that_cannot_be_read_suspends_custom_kinds_and_restarts_no_watch() {
    let (mut rig, patch) = pruned();
    let asked = rig.asked.len();
    rig.relay_unreadable_definition();
    assert_ne!(rig.send(patch), LOCAL);
    rig.pass_with(6 * SECOND, Rig::settle);
    assert!(rig.is_still_proven(patch));
    assert_eq!(rig.asked.len(), asked);
}

#[test]
fn a_renewal_does_not_carry_proofs_past_a_change_of_the_crd() {
    let (mut rig, patch) = pruned();
    rig.redefine();
    rig.put_definition_in_force();
    rig.send_goaway(0);
    rig.pass_with(SECOND / 4, Rig::settle);
    assert_eq!(rig.open_streams(), 2);
    rig.pass_with(10 * SECOND, Rig::settle);
    assert_ne!(rig.send(patch), LOCAL);
}

/// Object 0 is created twice, and etcd goes back to the first.
fn create_twice(rig: &mut Rig, second: impl FnOnce(&mut Rig)) {
    [Op::Create, Op::Delete]
        .into_iter()
        .for_each(|op| rig.interfere(0, op));
    (0..500).for_each(|_| rig.server.skip_version());
    second(rig);
    rig.restore(2);
}

#[test]
fn a_create_is_not_lost_to_a_version_from_before_a_restore() {
    let (mut rig, create) = (rig(), Call::new(0, Op::Create));
    create_twice(&mut rig, |rig| _ = rig.send(create));
    rig.prove(create);
    rig.interfere(0, Op::BeginDeletion);
    rig.settle();
    assert_ne!(rig.send(create), LOCAL);
    rig.interfere(0, Op::Delete);
    rig.settle();
    assert_ne!(rig.send(create), LOCAL);
}

#[test]
fn nor_when_that_version_is_carried_along_by_repeats_under_a_running_watch() {
    let (mut rig, create) = (rig(), Call::new(0, Op::Create));
    create_twice(&mut rig, |rig| _ = rig.send(create));
    rig.send(create);
    rig.settle();
    rig.pause(2 * SECOND, |_| {});
    rig.send(create);
    rig.pass_with(SECOND, Rig::settle);
    rig.prove(create);
    rig.interfere(0, Op::Delete);
    while rig.relay_event(Default::default()) {}
    assert_ne!(rig.send(create), LOCAL);
}

#[test]
fn nor_to_a_reply_from_before_it_that_arrives_late() {
    let (mut rig, create) = (rig(), Call::new(0, Op::Create));
    create_twice(&mut rig, |rig| {
        rig.start(apply(0), Caller::Operator);
        rig.land(0);
    });
    (0..3).for_each(|_| _ = rig.send(create).inspect(|_| rig.settle()));
    rig.reply(0);
    rig.prove(create);
    rig.interfere(0, Op::Delete);
    while rig.relay_event(Default::default()) {}
    assert_ne!(rig.send(create), LOCAL);
}

#[test]
fn a_restore_is_found_even_when_the_versions_have_caught_up_again() {
    for skipped in [0, 100] {
        let mut rig = rig();
        rig.interfere(0, DRIFT);
        let mut rig = rig.proven();
        rig.restore(1);
        (0..skipped).for_each(|_| rig.server.skip_version());
        rig.pass_with(3 * SECOND, Rig::settle);
        assert_ne!(rig.send(apply(0)), LOCAL);
        rig.prove(apply(0));
    }
}

#[test]
fn a_reply_with_an_older_version_ends_the_stale_watch() {
    let mut rig = rig();
    rig.interfere(0, DRIFT);
    let mut rig = rig.proven();
    // The stream stays open, and will never deliver again.
    rig.server.restore(1);
    rig.send(Call::new(0, Op::Get));
    assert_eq!(rig.open_streams(), 0);
}

#[test]
fn a_new_identity_starts_from_nothing() {
    let mut rig = rig().proven();
    rig.change_identity();
    assert_eq!(rig.send(apply(0)), Some(Reason::NoWatch));
    assert_eq!(rig.open_streams(), 0);
    rig.pass_with(SECOND, Rig::settle);
    assert_eq!(rig.prove(apply(0)), 2);
}
