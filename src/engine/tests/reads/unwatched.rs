//! `--max-stale` on a resource that the proxy may not watch.

use super::*;

type Exchange = fn(&mut Rig) -> Option<Reason>;

/// Each is about object 0, or the absence of object 4.
const EXCHANGES: [Exchange; 5] = [
    |rig| rig.send(Call::new(0, Op::Apply(0))),
    |rig| rig.send(Call::new(0, Op::Create)),
    |rig| rig.send(Call::new(0, Op::Get)),
    |rig| rig.send(Call::new(4, Op::Delete)),
    |rig| rig.list(list(Selection::All)),
];

fn forbidden(settings: Settings) -> Rig {
    let mut rig = populated(CUSTOM, settings);
    rig.may_watch = false;
    rig
}

/// Runs `story` on each exchange, once that is local.
fn each_learnt(story: impl Fn(&mut Rig, Exchange)) {
    for exchange in EXCHANGES {
        let mut rig = forbidden(settings());
        learn(&mut rig, exchange);
        story(&mut rig, exchange);
    }
}

fn drift(rig: &mut Rig) {
    rig.interfere(0, Op::Delete);
    rig.interfere(4, Op::Create);
}

#[test]
fn nothing_is_answered_without_the_flag() {
    for exchange in EXCHANGES {
        let max_stale = None;
        let mut rig = forbidden(Settings {
            max_stale,
            stale_reads: false,
            ..settings()
        });
        let reasons = [(); 8].map(|()| exchange(&mut rig).inspect(|_| rig.settle()));
        assert_eq!(reasons[7], Some(Reason::WatchForbidden));
    }
}

#[test]
fn a_request_that_retries_the_watch_is_still_forwarded_for_want_of_the_right() {
    let max_stale = None;
    let mut rig = forbidden(Settings {
        max_stale,
        ..settings()
    });
    let mut apply = || {
        let reason = rig.send(Call::new(0, Op::Apply(0)));
        rig.settle();
        rig.pass(180 * SECOND);
        reason
    };
    let reasons = [(); 12].map(|()| apply());
    assert_eq!(reasons[4..], [Some(Reason::WatchForbidden); 8]);
}

#[test]
fn a_change_goes_unseen_for_max_stale_and_no_longer() {
    each_learnt(|rig, exchange| {
        drift(rig);
        // Proofs expire up to a tenth early.
        rig.pass_with(MAX_STALE * 9 / 10 - SECOND, |rig| {
            assert_eq!(exchange(rig), LOCAL)
        });
        rig.pass(MAX_STALE / 10 + SECOND);
        assert_eq!(exchange(rig), Some(Reason::Expired));
    });
}

#[test]
fn the_bound_counts_from_the_sending() {
    let mut rig = forbidden(settings());
    let (all, get) = (list(Selection::All), Call::new(0, Op::Get));
    learn(&mut rig, |rig| rig.list(all));
    learn(&mut rig, |rig| rig.send(get));
    rig.pass(MAX_STALE);
    // This one takes the retry of the watch, which the next two would otherwise wait for.
    learn(&mut rig, |rig| rig.send(Call::new(1, Op::Get)));
    assert!(!rig.start_list(all, Caller::Operator) && !rig.start(get, Caller::Operator));
    rig.land_list(0);
    rig.land(0);
    rig.pass(30 * SECOND);
    rig.reply_list(0);
    rig.reply(0);
    assert_eq!([rig.list(all), rig.send(get)], [LOCAL; 2]);
    rig.pass(MAX_STALE - 30 * SECOND);
    assert_eq!([rig.list(all), rig.send(get)], [Some(Reason::Expired); 2]);
}

#[test]
fn max_age_bounds_it_too() {
    for exchange in EXCHANGES {
        let max_age = MAX_STALE / 3;
        let mut rig = forbidden(Settings {
            max_age,
            ..settings()
        });
        learn(&mut rig, exchange);
        rig.pass(max_age);
        assert_ne!(exchange(&mut rig), LOCAL);
    }
}

#[test]
fn what_passes_through_counts_at_once() {
    let ways: [fn(&mut Rig); 4] = [
        |rig| while rig.relay_event(View::default()) {},
        |rig| rig.relay_list(View::default(), None, "", 0),
        Rig::change_identity,
        |rig| {
            rig.redefine();
            rig.relay_definition();
        },
    ];
    for see in ways {
        each_learnt(|rig, exchange| {
            drift(rig);
            see(rig);
            assert_ne!(exchange(rig), LOCAL);
        });
    }
}

#[test]
fn nothing_is_kept_while_a_lost_write_may_still_land() {
    each_learnt(|rig, exchange| {
        for call in [Call::new(0, Op::Delete), Call::new(4, Op::Create)] {
            rig.start(call, Caller::Other);
            rig.lose(rig.flights.len() - 1);
        }
        (0..4).for_each(|_| assert_ne!(exchange(rig).inspect(|_| rig.settle()), LOCAL));
        rig.land(0);
        rig.land(0);
        rig.pass(LANDING);
        assert_ne!(exchange(rig), LOCAL);
    });
}

#[test]
fn nothing_is_kept_while_a_changed_crd_settles() {
    each_learnt(|rig, exchange| {
        rig.redefine();
        rig.relay_definition();
        (0..4).for_each(|_| assert_ne!(exchange(rig), LOCAL));
        rig.pass(SETTLING);
        learn(rig, exchange);
    });
}

#[test]
fn once_there_is_a_watch_it_decides() {
    each_learnt(|rig, exchange| {
        drift(rig);
        rig.may_watch = true;
        rig.pass(30 * SECOND);
        let everywhere = ListCall::default();
        // No event will tell of the drift, which is older than the watch.
        let neighbour = ListCall {
            selection: Selection::Labelled(false),
            ..everywhere
        };
        learn(rig, |rig| rig.list(neighbour));
        assert!(rig.own.iter().any(|call| call.is_open()));
        assert_ne!(exchange(rig), LOCAL);
    });
}

#[test]
fn a_watch_that_is_allowed_but_down_is_not_replaced_by_age() {
    for exchange in EXCHANGES {
        let mut rig = populated(CUSTOM, settings());
        learn(&mut rig, exchange);
        for _ in 0..8 {
            rig.cut_own_calls();
            rig.pass(SECOND);
            assert_ne!(exchange(&mut rig), LOCAL);
        }
    }
}

#[test]
fn the_preset_alone_answers_its_writes_and_none_of_its_reads() {
    let mut rig = forbidden(Settings {
        stale_reads: false,
        ..settings()
    });
    let mut outcomes = Vec::new();
    for _ in 0..8 {
        outcomes =
            Vec::from(EXCHANGES.map(|exchange| exchange(&mut rig).inspect(|_| rig.settle())));
    }
    let refused = Some(Reason::WatchForbidden);
    assert_eq!(outcomes, [LOCAL, LOCAL, refused, LOCAL, refused]);
}
