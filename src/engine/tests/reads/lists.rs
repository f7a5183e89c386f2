//! `--cache-lists` under an own watch: one story for each rule.

use http::header;

use super::*;
use crate::engine::Decision;

const ALL: Selection = Selection::All;
const MINE: Selection = Selection::Labelled(true);
const OTHERS: Selection = Selection::Labelled(false);

fn replaying(selection: Selection) -> Rig {
    let mut rig = populated(BUILT_IN, settings());
    learn(&mut rig, |rig| rig.list(list(selection)));
    rig
}

/// The last of some passes over `calls`. Other kinds move the version on, as in any cluster.
fn last_pass(rig: &mut Rig, calls: &[ListCall]) -> Vec<Option<Reason>> {
    let mut send = |call: &ListCall| {
        rig.server.skip_version();
        rig.list(*call).inspect(|_| rig.settle())
    };
    (0..8).fold(Vec::new(), |_, _| calls.iter().map(&mut send).collect())
}

#[test]
fn the_second_list_starts_a_watch_and_the_third_is_kept() {
    let mut rig = populated(BUILT_IN, settings());
    assert_eq!(rig.list(list(ALL)), Some(Reason::New));
    assert_eq!(rig.asked, [""; 0]);
    assert_eq!(learn(&mut rig, |rig| rig.list(list(ALL))), 2);
    // The watch serves the namespace's other lists too.
    assert_eq!(learn(&mut rig, |rig| rig.list(list(MINE))), 2);
    assert_eq!(rig.own.len(), 1);
}

#[test]
fn nothing_is_replayed_without_the_flag() {
    let cache_lists = false;
    let mut rig = populated(
        BUILT_IN,
        Settings {
            cache_lists,
            ..settings()
        },
    );
    assert_eq!(last_pass(&mut rig, &[list(ALL)]), [Some(Reason::List)]);
    assert_eq!(rig.asked, [""; 0]);
}

#[test]
fn only_the_same_request_of_the_same_caller_is_answered() {
    let mut rig = replaying(ALL);
    assert!(!rig.start_list(list(ALL), Caller::Other));
    for (name, value) in [
        (header::ACCEPT, "application/json"),
        (header::ACCEPT_ENCODING, "gzip"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::RANGE, "bytes=0-1"),
    ] {
        let mut sent = list(ALL).send(rig.group);
        sent.headers.insert(name, value.parse().unwrap());
        assert!(
            matches!(rig.ask(&sent, Caller::Operator), Decision::Forward(_)),
            "{value}"
        );
    }
    assert_eq!(rig.list(list(ALL)), LOCAL);
}

#[test]
fn a_list_that_cannot_be_replayed_costs_no_watch() {
    for (query, next_page) in [
        ("resourceVersion=0", ""),
        ("continue=a", ""),
        ("limit=1", "a"),
    ] {
        let mut rig = populated(BUILT_IN, settings());
        let mut sent = list(ALL).send(rig.group);
        sent.query = query;
        let items = [(0, rig.server.get(0))].into_iter();
        let body = View::default().list(rig.server.version, items, next_page);
        for _ in 0..5 {
            let Decision::Forward(ticket) = rig.ask(&sent, Caller::Operator) else {
                panic!("{query} was answered");
            };
            rig.deliver(ticket, 200, &Default::default(), &body);
            rig.settle();
        }
        assert_eq!(rig.asked, [""; 0], "{query}");
    }
}

#[test]
fn whatever_enters_leaves_or_alters_a_list_ends_it_however_that_is_seen() {
    let ways: [fn(&mut Rig, usize); 5] = [
        |rig, _| rig.settle(),
        |rig, _| while rig.relay_event(View::default()) {},
        |rig, _| rig.relay_list(View::default(), None, "", 0),
        |rig, _| _ = rig.list(list(ALL)),
        |rig, name| _ = rig.send(Call::new(name, Op::Get)),
    ];
    let changes = [
        (0, Op::Apply(1)),
        (0, Op::SetStatus(1)),
        (0, Op::Relabel),
        (0, Op::Delete),
    ];
    let entries = [(1, Op::Relabel), (4, Op::Create)];
    for see in ways {
        for (name, op) in changes.into_iter().chain(entries) {
            let mut rig = populated(BUILT_IN, settings());
            rig.interfere(1, Op::Relabel);
            learn(&mut rig, |rig| rig.list(list(MINE)));
            rig.interfere(name, op);
            see(&mut rig, name);
            assert_eq!(
                rig.list(list(MINE)),
                Some(Reason::Changed),
                "{op:?} on {name}"
            );
            assert_eq!(rig.list(list(MINE)), LOCAL);
        }
    }
}

#[test]
fn an_object_that_leaves_the_selector_of_the_operators_watch_may_enter_a_list() {
    let mut rig = replaying(OTHERS);
    rig.interfere(0, Op::Relabel);
    while rig.relay_event(View::default()) {}
    assert_eq!(rig.list(list(OTHERS)), Some(Reason::Changed));
}

#[test]
fn a_change_outside_its_namespace_or_its_selector_leaves_a_list() {
    for (selection, name) in [(ALL, 2), (OTHERS, 1), (Selection::Named, 1)] {
        let mut rig = replaying(selection);
        rig.interfere(name, Op::Apply(1));
        rig.settle();
        assert_eq!(rig.list(list(selection)), LOCAL, "{selection:?}");
    }
}

#[test]
fn an_event_that_the_operator_has_had_before_leaves_a_list() {
    let mut rig = populated(BUILT_IN, settings());
    rig.interfere(4, Op::Create);
    while rig.relay_event(View::default()) {}
    learn(&mut rig, |rig| rig.list(list(ALL)));
    let stored = rig.server.get(4);
    let event = View::default().event("MODIFIED", 4, stored.version, stored.state.unwrap());
    rig.relay(
        &View::default().collection(BUILT_IN, None),
        "watch=true",
        &event,
    );
    assert_eq!(rig.list(list(ALL)), LOCAL);
}

#[test]
fn any_write_suspends_a_list_and_then_ends_it() {
    for (name, op) in [
        (0, Op::Apply(1)),
        (0, Op::SetStatus(1)),
        (0, Op::Delete),
        (0, Op::DeleteAll),
        (4, Op::Create),
        (4, Op::Generate),
    ] {
        let mut rig = replaying(ALL);
        rig.start(Call::new(name, op), Caller::Other);
        assert!(!rig.start_list(list(ALL), Caller::Operator), "{op:?}");
        rig.land(0);
        rig.reply(0);
        assert_eq!(rig.list(list(ALL)), Some(Reason::Changed), "{op:?}");
        assert_eq!(rig.list(list(ALL)), LOCAL);
    }
}

#[test]
fn a_list_is_forwarded_once_after_a_lost_connection() {
    let mut rig = replaying(ALL);
    rig.lose_connection();
    assert_eq!(rig.list(list(ALL)), Some(Reason::Invalidated));
    assert_eq!(rig.list(list(ALL)), LOCAL);
}

#[test]
fn a_write_that_is_answered_locally_leaves_a_list() {
    let mut rig = replaying(ALL);
    let apply = Call::new(0, Op::Apply(0));
    learn(&mut rig, |rig| rig.send(apply));
    learn(&mut rig, |rig| rig.list(list(ALL)));
    assert_eq!([rig.send(apply), rig.list(list(ALL))], [LOCAL; 2]);
}

#[test]
fn a_list_that_was_overtaken_is_not_kept() {
    let ways: [fn(&mut Rig); 3] = [
        |rig| _ = rig.send(Call::new(4, Op::Generate)),
        |rig| rig.relay_gone(true),
        |rig| {
            rig.interfere(0, Op::Delete);
            rig.settle();
        },
    ];
    for overtake in ways {
        let mut rig = replaying(ALL);
        rig.relay_gone(true);
        rig.start_list(list(ALL), Caller::Operator);
        rig.land_list(0);
        overtake(&mut rig);
        rig.reply_list(0);
        assert_eq!(rig.list(list(ALL)), Some(Reason::Changed));
    }
}

#[test]
fn the_list_after_a_410_is_forwarded() {
    for is_in_stream in [true, false] {
        let mut rig = replaying(ALL);
        rig.relay_gone(is_in_stream);
        assert_eq!(
            [(); 2].map(|()| rig.list(list(ALL))),
            [Some(Reason::Changed), LOCAL]
        );
    }
}

#[test]
fn a_list_does_not_outlive_a_gap_in_its_watch_even_under_max_stale() {
    let gaps: [fn(&mut Rig); 3] = [Rig::cut_own_calls, Rig::change_identity, |rig| {
        rig.pause(2 * SECOND, |_| {})
    }];
    for gap in gaps {
        let mut rig = replaying(ALL);
        gap(&mut rig);
        rig.interfere(0, Op::Delete);
        rig.pass_with(SETTLING, Rig::answer_calls);
        assert_ne!(rig.list(list(ALL)), LOCAL);
        rig.pass_with(SECOND, Rig::settle);
        learn(&mut rig, |rig| rig.list(list(ALL)));
    }
}

#[test]
fn a_watched_list_lasts_until_max_age_while_its_watch_shows_progress() {
    let mut rig = replaying(ALL);
    rig.is_telling = false;
    rig.pass_with(rig.settings.max_age - SECOND, |rig| {
        rig.server.skip_version();
        rig.bookmark(0);
        rig.settle();
        assert_eq!(rig.list(list(ALL)), LOCAL);
    });
    rig.pass(SECOND);
    assert_ne!(rig.list(list(ALL)), LOCAL);
}

#[test]
fn a_list_behind_a_hung_watch_lasts_no_longer_than_the_verify_interval() {
    let mut rig = replaying(ALL);
    rig.is_telling = false;
    rig.hang_watches();
    rig.interfere(0, Op::Delete);
    rig.pass_with(rig.settings.verify_interval, |rig| {
        rig.settle();
        rig.list(list(ALL));
    });
    learn(&mut rig, |rig| rig.list(list(ALL)));
    let Decision::Answer(answer) = rig.ask(&list(ALL).send(rig.group), Caller::Operator) else {
        panic!("it was forwarded");
    };
    assert!(!String::from_utf8_lossy(&answer.body()).contains("n0"));
}

#[test]
fn lists_by_fields_do_not_end_each_other_for_ever() {
    let mut rig = populated(BUILT_IN, settings());
    rig.interfere(1, Op::Relabel);
    let calls = [true, false].map(|wanted| list(Selection::ByField(wanted)));
    assert_eq!(last_pass(&mut rig, &calls), [LOCAL; 2]);

    // One of them that loses an object is still news.
    learn(&mut rig, |rig| rig.list(list(ALL)));
    rig.interfere(0, Op::Delete);
    rig.relay_list(View::default(), Some(0), "fieldSelector=mine%3Dtrue", 0);
    assert_eq!(rig.list(list(ALL)), Some(Reason::Changed));
}

#[test]
fn a_list_of_thousands_is_replayed() {
    let mut rig = populated(BUILT_IN, settings());
    (4..2200).for_each(|name| rig.interfere(name, Op::Create));
    assert_eq!(learn(&mut rig, |rig| rig.list(list(ALL))), 3);
}

#[test]
fn a_cycle_of_lists_keeps_as_many_as_fit() {
    let max_bytes = 128 << 10;
    let mut rig = populated(
        BUILT_IN,
        Settings {
            max_bytes,
            ..settings()
        },
    );
    (4..24).for_each(|name| rig.interfere(name, Op::Create));
    let views = [false, true].map(|is_v2| View {
        is_v2,
        ..View::default()
    });
    let calls = [ALL, MINE, Selection::ByField(true)].map(|selection| {
        views.map(|view| ListCall {
            view,
            ..list(selection)
        })
    });
    let reasons = last_pass(&mut rig, calls.as_flattened());
    assert!(reasons.contains(&LOCAL), "{reasons:?}");
    assert!(reasons.contains(&Some(Reason::MemoryLimit)), "{reasons:?}");
}

#[test]
fn observe_mode_counts_a_list_beside_writes_that_it_would_have_answered() {
    let observe_only = true;
    let mut rig = populated(
        BUILT_IN,
        Settings {
            observe_only,
            ..settings()
        },
    );
    let mut pass = || {
        let reasons = [rig.send(Call::new(0, Op::Apply(0))), rig.list(list(ALL))];
        rig.settle();
        reasons
    };
    assert_eq!([(); 6].map(|()| pass())[5], [Some(Reason::Observed); 2]);
}
