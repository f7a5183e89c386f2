//! Past a limit, savings fall in proportion. No request's cost follows the size of the store.

use std::ops::Range;

use super::*;
use crate::engine::tests::rig::View;

/// The share of the last of some passes that is local.
fn cycle(rig: &mut Rig, calls: impl Iterator<Item = Call> + Clone) -> f64 {
    rig.is_telling = false;
    let mut pass = || {
        let local = calls
            .clone()
            .filter(|call| rig.send(*call).inspect(|_| rig.settle()).is_none());
        local.count() as f64 / calls.clone().count() as f64
    };
    (0..6).fold(0.0, |_, _| pass())
}

fn applies(names: Range<usize>) -> impl Iterator<Item = Call> + Clone {
    names.map(|name| apply(4 + name))
}

fn small() -> Rig {
    Rig::new(
        BUILT_IN,
        Settings {
            max_bytes: 128 << 10,
            ..Settings::for_tests()
        },
    )
}

#[test]
fn a_cycle_over_more_objects_than_fit_is_saved_in_proportion() {
    let fits = (40..)
        .step_by(5)
        .take_while(|count| cycle(&mut small(), applies(0..*count)) == 1.0)
        .last()
        .unwrap();
    for (count, least) in [(fits + 5, 0.85), (2 * fits, 0.35), (8 * fits, 0.08)] {
        let mut rig = small();
        let share = cycle(&mut rig, applies(0..count));
        assert!(share >= least, "{share} of {count}, where {fits} fit");
        assert!(rig.engine.usage().evictions > 0);
    }
}

#[test]
fn a_request_that_finds_no_room_says_so() {
    let mut rig = small();
    cycle(&mut rig, applies(0..200));
    let mut reasons = applies(0..200).filter_map(|call| rig.send(call));
    assert!(reasons.any(|reason| reason == Reason::MemoryLimit));
}

#[test]
fn a_cycle_over_more_requests_than_one_object_holds_is_saved_in_proportion() {
    let dry_runs = (0..128).map(|value| Call::new(0, Op::DryRun(value)));
    assert!(cycle(&mut rig().proven(), dry_runs) >= 0.35);
}

#[test]
fn a_wider_watch_frees_a_full_table() {
    for max_watches in [1, 2] {
        let mut rig = Rig::new(
            BUILT_IN,
            Settings {
                max_watches,
                ..Settings::for_tests()
            },
        );
        for name in [0, 2, 3] {
            rig.prove(apply(name));
            rig.pass_with(7 * SECOND, Rig::settle);
            assert!(rig.open_streams() <= max_watches);
        }
        assert_eq!(
            [0, 2, 3].map(|name| rig.is_still_proven(apply(name))),
            [true; 3]
        );
    }
}

/// Such a list is not checked against each object when it passes, but when each is next used.
#[test]
fn a_list_that_leaves_out_many_objects_still_ends_the_proofs_of_those_it_should_hold() {
    let mut rig = rig();
    assert_eq!(cycle(&mut rig, applies(0..600)), 1.0);
    (4..500).for_each(|name| rig.interfere(name, Op::Delete));
    rig.relay_list(View::default(), None, "", 0);
    let local = applies(0..600).filter(|call| rig.send(*call).is_none());
    assert_eq!(
        local.map(|call| call.name).collect::<Vec<_>>(),
        (500..604).collect::<Vec<_>>()
    );
}

#[test]
fn requests_that_came_once_delay_a_proof_by_one_send_and_once_they_are_old_not_at_all() {
    let mut rig = small().using_many_objects().proven();
    rig.is_telling = false;
    let usual = rig.prove(apply(4));
    (100..1000).for_each(|name| _ = rig.send(Call::new(name, Op::Delete)));
    assert!(rig.engine.usage().forgotten_requests > 0);
    assert!(applies(10..20).all(|call| rig.prove(call) <= usual + 1));
    rig.pass_with(rig.settings.max_age + SECOND, Rig::settle);
    let mut rig = rig.using_many_objects().proven();
    assert!(applies(20..30).all(|call| rig.prove(call) == usual));
}
