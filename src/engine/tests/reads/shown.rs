//! No local read is older than a change that the operator has been shown.

use http::{HeaderMap, Method};

use super::*;
use crate::engine::{
    Decision,
    tests::rig::{Sent, event},
};

const OUTDATED: Option<Reason> = Some(Reason::Outdated);

/// A GET of object 0, and a list of its namespace.
fn reads(rig: &mut Rig) -> [Option<Reason>; 2] {
    [
        rig.send(Call::new(0, Op::Get)),
        rig.list(list(Selection::All)),
    ]
}

fn reading() -> Rig {
    let mut rig = populated(BUILT_IN, settings());
    learn(&mut rig, |rig| reads(rig).into_iter().flatten().next());
    rig
}

#[test]
fn a_change_elsewhere_outdates_each_read_however_late_it_comes() {
    let ways: [fn(&mut Rig); 3] = [
        |rig| while rig.relay_event(View::default()) {},
        |rig| _ = rig.send(Call::new(2, Op::Get)),
        |rig| rig.relay_list(View::default(), Some(2), "", 0),
    ];
    for show in ways {
        let mut rig = reading();
        rig.interfere(2, Op::Apply(1));
        rig.settle();
        assert_eq!(reads(&mut rig), [LOCAL; 2]);
        show(&mut rig);
        rig.pass_with(60 * SECOND, Rig::settle);
        assert_eq!(reads(&mut rig), [OUTDATED; 2]);
        // The list is of the resource that has changed, so its next reply counts as a change too.
        assert_eq!(reads(&mut rig), [OUTDATED, LOCAL]);
        assert_eq!(reads(&mut rig), [LOCAL; 2]);
    }
}

#[test]
fn the_operators_own_create_outdates_no_read_whether_its_event_or_its_reply_comes_first() {
    for is_event_first in [true, false] {
        let mut rig = reading();
        rig.start(Call::new(6, Op::Create), Caller::Operator);
        rig.land(0);
        if is_event_first {
            assert!(rig.relay_event(View::default()));
        }
        rig.reply(0);
        rig.relay_event(View::default());
        assert_eq!(rig.send(Call::new(0, Op::Get)), LOCAL);
    }
}

#[test]
fn a_new_holder_of_a_lease_is_a_change_and_a_renewal_is_not() {
    let relay = |rig: &mut Rig, version: u32, holder: &str| {
        let lease = format!(
            r#"{{"kind":"Lease","metadata":{{"name":"a","resourceVersion":"{version}"}},"spec":{{"holderIdentity":"{holder}","renewTime":"2030-01-01T00:00:0{version}.000000Z"}}}}"#
        );
        let event = event("MODIFIED", &lease);
        rig.relay("/apis/coordination.k8s.io/v1/leases", "watch=true", &event);
    };
    let mut rig = reading();
    for (version, holder, outcome) in [(1, "x", OUTDATED), (2, "x", LOCAL), (3, "y", OUTDATED)] {
        relay(&mut rig, version, holder);
        assert_eq!(reads(&mut rig), [outcome; 2]);
    }
}

const PODS: &str = "/api/v1/namespaces/other/pods";

fn pod(version: u32) -> String {
    format!(r#"{{"metadata":{{"name":"x","namespace":"other","resourceVersion":"{version}"}}}}"#)
}

fn relay_pods(rig: &mut Rig, query: &str, items: &str) {
    let list = format!(r#"{{"metadata":{{"resourceVersion":"99"}},"items":[{items}]}}"#);
    rig.relay(PODS, query, &list);
}

fn relay_pod(rig: &mut Rig, kind: &str, version: u32) {
    rig.relay(PODS, "watch=true", &event(kind, &pod(version)));
}

fn exchange(rig: &mut Rig, method: Method, path: &str, (code, body): (u16, &str)) {
    let sent = Sent::new(method, path.into(), "json", pod(0));
    let Decision::Forward(ticket) = rig.ask(&sent, Caller::Other) else {
        panic!("another caller was answered");
    };
    rig.deliver(ticket, code, &HeaderMap::new(), body);
}

fn get_pod(rig: &mut Rig, code: u16) {
    exchange(rig, Method::GET, &format!("{PODS}/x"), (code, &pod(5)));
}

#[test]
fn a_return_to_an_earlier_state_is_a_change_too() {
    type Step = fn(&mut Rig);
    let stories: [(Step, Step); 4] = [
        (
            |rig| {
                relay_pods(rig, "", "");
                relay_pod(rig, "ADDED", 5)
            },
            |rig| relay_pods(rig, "", ""),
        ),
        (
            |rig| {
                get_pod(rig, 404);
                relay_pods(rig, "", &pod(5))
            },
            |rig| get_pod(rig, 404),
        ),
        // Someone has deleted what the operator now creates.
        (
            |rig| get_pod(rig, 200),
            |rig| exchange(rig, Method::POST, PODS, (201, &pod(9))),
        ),
        // etcd has been restored.
        (
            |rig| relay_pod(rig, "ADDED", 50),
            |rig| relay_pod(rig, "MODIFIED", 3),
        ),
    ];
    for (index, (first, then)) in stories.into_iter().enumerate() {
        let mut rig = reading();
        first(&mut rig);
        rig.pass_with(20 * SECOND, Rig::settle);
        learn(&mut rig, |rig| reads(rig).into_iter().flatten().next());
        then(&mut rig);
        assert_eq!(reads(&mut rig), [OUTDATED; 2], "story {index}");
    }
}

#[test]
fn idle_traffic_that_shows_no_version_stops_outdating_reads() {
    let mut rig = reading();
    let empty = r#"{"metadata":{"resourceVersion":"99"},"items":[]}"#;
    let mut outcomes = [OUTDATED; 2];
    for pass in 0..3 {
        relay_pods(&mut rig, "limit=1", "");
        relay_pods(&mut rig, &format!("limit=1&continue=token{pass}"), &pod(5));
        exchange(&mut rig, Method::DELETE, PODS, (200, empty));
        exchange(&mut rig, Method::PUT, &format!("{PODS}/y"), (422, "{}"));
        exchange(
            &mut rig,
            Method::GET,
            "/apis/metrics.k8s.io/v1beta1/nodes/a",
            (200, "{}"),
        );
        outcomes = reads(&mut rig);
    }
    assert_eq!(outcomes, [LOCAL; 2]);
}
