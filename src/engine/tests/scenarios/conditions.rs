//! The conditions of a local answer, each failing alone. `lag` and `verification` have the others.

use super::*;
use crate::engine::{Caller, tests::rig::View};

#[test]
fn another_caller_is_not_answered() {
    let mut rig = rig().proven();
    assert!(!rig.start(apply(0), Caller::Other));
    rig.land(0);
    assert_eq!(rig.reply(0), Some(Reason::OtherCaller));
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn another_request_is_not_answered() {
    let mut rig = rig().proven();
    let view = View {
        is_metadata: true,
        is_v2: false,
    };
    assert_eq!(rig.send(Call { view, ..apply(0) }), Some(Reason::New));
}

#[test]
fn one_successful_write_is_no_proof() {
    let mut rig = rig().proven();
    let twice = Call::new(0, Op::Settle(1));
    let sends = [(); 4].map(|()| rig.send(twice));
    assert_eq!(
        sends,
        [
            Some(Reason::New),
            Some(Reason::Unproven),
            Some(Reason::Unproven),
            LOCAL
        ]
    );
}

#[test]
fn a_change_that_the_own_watch_shows_ends_the_proof() {
    let mut rig = rig().proven();
    rig.interfere(0, DRIFT);
    rig.settle();
    assert_eq!(rig.send(apply(0)), Some(Reason::Changed));
}

#[test]
fn a_change_that_the_operator_has_seen_ends_the_proof_before_the_own_watch_shows_it() {
    let ways: [fn(&mut Rig); 3] = [
        |rig| while rig.relay_event(View::default()) {},
        |rig| rig.relay_list(View::default(), None, "", 0),
        |rig| _ = rig.send(Call::new(0, Op::Get)),
    ];
    for (see, change) in ways
        .iter()
        .flat_map(|see| [(see, DRIFT), (see, Op::Delete)])
    {
        let mut rig = rig().proven();
        rig.interfere(0, change);
        see(&mut rig);
        assert_ne!(rig.send(apply(0)), LOCAL);
    }
}

#[test]
fn a_write_suspends_proofs_for_as_long_as_it_can_land() {
    let mut rig = rig().proven();
    rig.start(Call::new(0, DRIFT), Caller::Operator);
    assert_eq!(rig.send(apply(0)), Some(Reason::InFlight));
    rig.lose(0);
    rig.send(apply(0));
    rig.pass(60 * SECOND);
    assert_eq!(rig.send(apply(0)), Some(Reason::OutcomeUnknown));
    rig.pass(11 * SECOND);
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_proof_expires_however_often_it_is_used() {
    let max_age = 100 * SECOND;
    let mut rig = Rig::new(
        BUILT_IN,
        Settings {
            max_age,
            ..Settings::for_tests()
        },
    )
    .proven();
    rig.pass_with(89 * SECOND, |rig| assert_eq!(rig.send(apply(0)), LOCAL));
    rig.pass(11 * SECOND);
    assert_eq!(
        [rig.send(apply(0)), rig.send(apply(0))],
        [Some(Reason::Expired), LOCAL]
    );
}
