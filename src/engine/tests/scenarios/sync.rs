//! When a watch is synced.

use http::{HeaderMap, StatusCode};

use super::*;
use crate::engine::{OwnReply, WatchState};

/// Other objects change, and then object 0 drifts.
fn pile_up(rig: &mut Rig) {
    (4..8).for_each(|name| rig.interfere(name, Op::Create));
    rig.interfere(0, DRIFT);
}

#[test]
fn a_resumed_watch_is_synced_once_it_has_caught_up_however_long_that_takes() {
    let mut rig = rig().proven();
    rig.prove(apply(1));
    rig.cut(0);
    rig.pass(SECOND / 4);
    // The list for its version is made, and then it is slow to open.
    rig.advance(0);
    pile_up(&mut rig);
    rig.pass_with(30 * SECOND, Rig::answer_calls);
    assert_eq!(rig.open_streams(), 1);
    assert_eq!(rig.send(apply(1)), Some(Reason::NoWatch));
    rig.pass_with(SECOND, Rig::settle);
    rig.settle();
    assert_eq!(
        [(); 2].map(|()| rig.send(apply(1))),
        [Some(Reason::Invalidated), LOCAL]
    );
    assert_eq!(rig.send(apply(0)), Some(Reason::Changed));
}

#[test]
fn a_resumed_watch_replays_no_history_not_even_of_objects_that_are_gone_again() {
    let mut rig = rig().proven();
    rig.cut(0);
    for name in 4..104 {
        [Op::Create, Op::Delete]
            .into_iter()
            .for_each(|op| rig.interfere(name, op));
    }
    rig.pass_with(SECOND / 4, Rig::answer_calls);
    rig.interfere(0, DRIFT);
    rig.advance(0);
    assert_ne!(rig.send(apply(0)), LOCAL);
}

#[test]
fn a_resumed_watch_confirms_no_proof_across_its_gap() {
    let (mut rig, append) = (rig().proven(), Call::new(0, Op::Append));
    rig.interfere(0, Op::Trim);
    rig.send(append);
    rig.cut(0);
    rig.pass(SECOND / 4);
    while rig.open_streams() == 0 {
        rig.advance(0);
    }
    rig.interfere(0, Op::Bump(0));
    rig.settle();
    assert_ne!(rig.send(append), LOCAL);
}

#[test]
fn a_relist_pages_through_a_crowded_scope() {
    let mut rig = rig();
    rig.is_telling = false;
    (4..1200).for_each(|name| rig.interfere(name, Op::Create));
    [0, 1100, 1101]
        .into_iter()
        .for_each(|name| _ = rig.prove(apply(name)));
    rig.pause(2 * SECOND, |rig| rig.interfere(1101, DRIFT));
    rig.send(apply(0));
    rig.pass_with(SECOND / 4, Rig::settle);
    assert_eq!(rig.count_asked("continue="), 2);
    assert_eq!(
        [0, 1100, 1101].map(|name| rig.send(apply(name)).is_none()),
        [true, true, false]
    );
}

#[test]
fn a_watch_that_always_lags_is_relisted_ever_more_seldom() {
    let mut rig = rig().proven();
    rig.is_telling = false;
    rig.pause(2 * SECOND, |_| {});
    rig.interfere(4, APPLY);
    rig.send(apply(0));
    let mut relists_in_ten_minutes = || {
        let before = rig.count_asked("limit=");
        for round in 0..150 {
            rig.interfere(4, Op::Apply(round));
            rig.pass_with(4 * SECOND, Rig::answer_calls);
            rig.advance(0);
        }
        rig.count_asked("limit=") - before
    };
    assert!(relists_in_ten_minutes() > 2);
    assert!(relists_in_ten_minutes() <= 2);
}

#[test]
fn a_stream_whose_successor_has_died_starts_over() {
    let mut rig = rig().proven();
    rig.send_goaway(0);
    rig.pass(SECOND / 4);
    let (code, headers, connection) = (StatusCode::NOT_FOUND, &HeaderMap::new(), None);
    rig.befall(
        1,
        OwnReply::Head {
            code,
            headers,
            connection,
        },
    );
    rig.pass_with(2 * rig.settings.health_interval, Rig::settle);
    rig.prove(apply(0));
}

#[test]
fn an_operator_that_rests_for_as_long_each_time_finds_a_check_made() {
    for minutes in [7, 10, 15, 60] {
        let mut rig = patient_rig().proven();
        rig.is_telling = false;
        let passes = [(); 5].map(|()| {
            rig.pass_with(minutes * 60 * SECOND, Rig::settle);
            rig.send(apply(0)).inspect(|_| rig.settle())
        });
        assert_eq!(passes[1..], [LOCAL; 4], "{minutes} minutes");
        assert!(rig.count_asked("/healthz") <= 2 * passes.len() + 1);
    }
}

#[test]
fn a_quiet_kind_that_never_reaches_the_lists_version_resumes_and_one_forward_renews_a_proof() {
    let mut rig = rig().proven();
    rig.server.skip_version();
    rig.cut(0);
    rig.pass_with(SECOND / 4, Rig::answer_calls);
    assert_eq!(
        [(); 2].map(|()| rig.send(apply(0))),
        [Some(Reason::Invalidated), LOCAL]
    );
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
    assert!(rig.is_still_proven(apply(2)));
    assert_ne!(rig.send(apply(0)), LOCAL);
    rig.pass_with(3 * SECOND, Rig::settle);
    assert!(rig.open_streams() == 1 && rig.is_still_proven(apply(1)));
}

#[test]
fn a_renewal_costs_one_request_and_no_answer() {
    let mut rig = patient_rig();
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
    for change in [DRIFT, Op::Delete] {
        let mut rig = rig().proven();
        rig.pass_with(3 * rig.settings.health_interval, Rig::settle);
        rig.interfere(0, change);
        rig.send_goaway(0);
        rig.pass_with(10 * SECOND, Rig::answer_calls);
        assert_ne!(rig.send(apply(0)), LOCAL);
    }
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
        let mut rig = patient_rig().proven();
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

/// Two watches have made their lists, and wait for one discovery.
fn sharing_discovery() -> Rig {
    let (mut rig, mut elsewhere) = (rig(), apply(2));
    elsewhere.view.is_v2 = true;
    rig.prove(elsewhere);
    rig.asked.clear();
    for name in [0, 0, 3, 3] {
        rig.send(apply(name));
    }
    // Each list is executed, and then delivered.
    (0..4).for_each(|_| _ = rig.advance(1));
    assert_eq!((rig.count_asked("limit=1"), rig.asked.len()), (2, 3));
    rig
}

#[test]
fn a_watch_has_no_moment_between_its_list_and_its_stream_in_which_to_miss_a_restart() {
    let mut rig = sharing_discovery();
    (0..2).for_each(|_| _ = rig.advance(1));
    assert_eq!(rig.count_asked("watch=true"), 2);
}

#[test]
fn a_watch_lists_again_if_the_discovery_that_it_waited_for_is_cut() {
    let mut rig = sharing_discovery();
    rig.cut(1);
    rig.pass_with(2 * SECOND, Rig::settle);
    let lists = rig.asked.iter().filter(|it| it.ends_with("limit=1"));
    assert_eq!(lists.count(), 4);
}
