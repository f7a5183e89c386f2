//! When a watch vouches.

use super::*;
use crate::engine::WatchState;

/// Other objects change, and then object 0 drifts.
fn pile_up(rig: &mut Rig) {
    (4..8).for_each(|name| rig.interfere(name, Op::Create));
    rig.interfere(0, DRIFT);
}

#[test]
fn a_resumed_watch_vouches_once_it_has_replayed_its_backlog_however_long_that_takes() {
    let mut rig = rig().proven();
    rig.prove(apply(1));
    rig.cut(0);
    pile_up(&mut rig);
    rig.pass_with(30 * SECOND, Rig::answer_calls);
    assert_eq!(rig.open_streams(), 1);
    assert_eq!(rig.send(apply(1)), Some(Reason::NoWatch));
    rig.pass_with(SECOND, Rig::settle);
    rig.settle();
    assert_eq!(rig.send(apply(1)), LOCAL);
    assert_ne!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_quiet_kind_that_never_reaches_the_lists_version_resumes_with_its_proofs() {
    let mut rig = rig().proven();
    rig.server.skip_version();
    rig.cut(0);
    rig.pass_with(SECOND / 4, Rig::answer_calls);
    assert_eq!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_410_that_is_still_on_its_way_hides_no_drift() {
    let mut rig = rig().proven();
    rig.cut(0);
    rig.interfere(0, Op::Delete);
    rig.pass_with(SECOND / 4, Rig::answer_calls);
    rig.expire(0);
    assert_ne!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_new_watch_that_was_slow_to_open_catches_up_first() {
    let mut rig = rig();
    (0..2).for_each(|_| _ = rig.send(apply(1)));
    while rig.count_asked("watch=true") == 0 {
        rig.advance(0);
    }
    pile_up(&mut rig);
    rig.pass(3 * SECOND);
    rig.answer_calls();
    assert_eq!(
        [(); 3].map(|()| rig.send(apply(1))),
        [Some(Reason::NoWatch); 3]
    );
}

#[test]
fn a_wider_watch_replays_no_history_and_takes_over_without_a_gap() {
    let mut rig = rig().proven();
    rig.prove(apply(1));
    rig.prove(apply(2));
    rig.interfere(0, DRIFT);
    (0..2).for_each(|_| _ = rig.send(apply(3)));
    let present = rig.server.version;
    rig.pass_with(10 * SECOND, Rig::answer_calls);
    assert_eq!(
        rig.count_asked(&format!(
            "/v1/things?watch=true&allowWatchBookmarks=true&resourceVersion={present}&"
        )),
        1
    );
    assert_eq!(rig.send(apply(2)), LOCAL);
    assert_ne!(rig.send(apply(0)), LOCAL);
    rig.pass_with(3 * SECOND, Rig::settle);
    assert_eq!((rig.open_streams(), rig.send(apply(1))), (1, LOCAL));
}

#[test]
fn a_renewal_costs_one_request_and_no_answer() {
    let mut rig = rig();
    rig.speaks_http1 = true;
    let mut rig = rig.proven();
    rig.pass_with(1200 * SECOND, |rig| {
        rig.answer_calls();
        assert_eq!(rig.send(apply(0)), LOCAL);
    });
    assert!(rig.count_asked("watch=true") > 1);
    assert_eq!(
        (
            rig.count_asked("limit="),
            rig.engine.watches(WatchState::Down)
        ),
        (1, 0)
    );
}

#[test]
fn a_renewal_after_a_rest_trusts_nothing_that_the_old_stream_may_have_missed() {
    let mut rig = rig().proven();
    rig.pass_with(3 * rig.settings.health_interval, Rig::settle);
    rig.interfere(0, DRIFT);
    rig.send_goaway(0);
    rig.pass_with(10 * SECOND, Rig::answer_calls);
    assert_eq!(rig.count_asked("limit=500"), 1);
    assert_ne!(rig.send(apply(0)), LOCAL);
}

#[test]
fn the_first_request_after_a_pause_does_not_overtake_an_event() {
    let mut rig = rig().proven();
    rig.prove(apply(1));
    rig.pause(2 * SECOND, |rig| rig.interfere(0, DRIFT));
    assert_eq!(rig.send(apply(0)), Some(Reason::NoWatch));
    rig.settle();
    assert_eq!(rig.send(apply(1)), LOCAL);
}

#[test]
fn the_first_request_after_a_rest_waits_for_no_health_check_and_skips_none() {
    for is_etcd_lost in [false, true] {
        let mut rig = rig().proven();
        let interval = rig.settings.health_interval;
        rig.pass_with(5 * interval, Rig::settle);
        rig.etcd_lost = is_etcd_lost.then_some(rig.now);
        rig.pass_with(5 * interval, Rig::settle);
        assert_eq!(rig.count_asked("/healthz"), 1);
        assert_eq!(rig.send(apply(0)), Some(Reason::Unhealthy));
        rig.settle();
        assert_eq!(
            rig.send(apply(0)),
            is_etcd_lost.then_some(Reason::Unhealthy)
        );
    }
}

#[test]
fn savings_return_with_the_apiservers_health() {
    let mut rig = rig().proven();
    rig.etcd_lost = Some(rig.now);
    rig.pass_with(rig.settings.health_interval, Rig::settle);
    assert_eq!(rig.send(apply(0)), Some(Reason::Unhealthy));
    rig.etcd_lost = None;
    rig.pass_with(rig.settings.health_interval + 2 * SECOND, Rig::settle);
    assert_eq!(rig.prove(apply(0)), 1);
}
