//! What makes a proof, and what it outlives.

use super::*;
use crate::engine::tests::rig::View;

#[test]
fn it_takes_three_sends_to_start_a_watch_and_prove_and_two_under_a_running_one() {
    let mut rig = rig();
    assert_eq!([rig.prove(apply(0)), rig.prove(apply(1))], [3, 2]);
    assert_eq!(rig.prove(Call::new(4, Op::Bump(0))), 3);
}

#[test]
fn a_no_op_that_raises_the_version_waits_for_the_own_watch() {
    let (mut rig, bump) = (rig().proven(), Call::new(0, Op::Bump(0)));
    assert_eq!(
        [rig.send(bump), rig.send(bump)],
        [Some(Reason::New), Some(Reason::Unproven)]
    );
    rig.settle();
    assert_eq!(rig.send(bump), LOCAL);
}

#[test]
fn undoing_an_unreported_change_is_no_proof() {
    for has_status in [true, false] {
        let (mut rig, append) = (rig(), Call::new(0, Op::Append));
        rig.has_status = has_status;
        rig.prove(apply(0));
        rig.interfere(0, Op::Trim);
        rig.send(append);
        rig.settle();
        assert_ne!(rig.send(append), LOCAL);
    }
}

#[test]
fn a_busy_status_ends_only_the_proofs_that_are_about_it() {
    let mut rig = rig().proven();
    let [status, create] = [Op::SetStatus(0), Op::Create].map(|op| Call::new(0, op));
    rig.prove(status);
    rig.prove(create);
    rig.interfere(0, Op::SetStatus(1));
    rig.settle();
    assert_eq!(
        [apply(0), create, status].map(|call| rig.send(call)),
        [LOCAL, LOCAL, Some(Reason::Changed)]
    );
}

#[test]
fn a_field_that_the_watchs_api_version_hides_is_not_taken_for_unchanged() {
    let (mut rig, patch) = (rig().proven(), Call::new(0, Op::SetPhase(1)));
    rig.prove(patch);
    rig.prove(Call::new(0, Op::Get));
    rig.interfere(0, Op::SetPhase(2));
    rig.settle();
    rig.send(Call {
        op: Op::Get,
        ..patch
    });
    assert_eq!(rig.send(patch), Some(Reason::Changed));
}

#[test]
fn a_list_is_learned_to_leave_out_an_object_by_a_field() {
    let mut rig = rig();
    [APPLY, Op::Relabel]
        .into_iter()
        .for_each(|op| rig.interfere(0, op));
    rig.prove(apply(0));
    let mut after_list = |query| {
        rig.relay_list(View::default(), None, query, 0);
        rig.send(apply(0)).is_none()
    };
    assert!(after_list("labelSelector=mine%3Dtrue"));
    assert_eq!(
        [(); 2].map(|()| after_list("fieldSelector=mine%3Dtrue")),
        [false, true]
    );
}
