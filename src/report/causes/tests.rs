use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, header};

use super::tracker::{CauseTracker, MAX_BODY_BYTES};
use crate::{
    api::route::Route,
    engine::{Caller, Change, Incoming, Reason, Settings, Weighed},
    report::{Exchange, Remedies, Replied},
};

fn tracker() -> CauseTracker {
    let remedies = Remedies::new(Settings::for_tests(), &Default::default());
    CauseTracker::new(remedies, Instant::now())
}

/// `line` is a method and a target. Returns whether a flag would have saved it.
fn forward(
    tracker: &mut CauseTracker,
    line: &str,
    body: String,
    code: u16,
    (reason, change): (Reason, Option<Change>),
    now: Instant,
) -> bool {
    let (method, target) = line.split_once(' ').unwrap();
    let method = method.parse::<Method>().unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let agent = "mine/1.0 (linux/amd64) kubernetes/$Format";
    let headers = &HeaderMap::from_iter([(header::USER_AGENT, agent.parse().unwrap())]);
    let route = Route::parse(&method, path, query);
    let body = Bytes::from(body);
    let exchange = Exchange {
        request: Incoming {
            method: &method,
            path,
            route: &route,
            headers,
            body: Some(&body),
            caller: Caller::Operator,
        },
        reply: Some(Replied {
            code: StatusCode::from_u16(code).unwrap(),
            headers,
            body: None,
        }),
        elapsed: Duration::ZERO,
    };
    tracker.record(&exchange, reason, change, 1000, now)
}

fn patch(
    tracker: &mut CauseTracker,
    name: &str,
    body: String,
    reason: Reason,
    change: Option<Change>,
) {
    let line = format!("PATCH /apis/example.com/v1/namespaces/a/widgets/{name}");
    forward(tracker, &line, body, 200, (reason, change), Instant::now());
}

#[test]
fn a_flag_would_save_all_but_its_learning_and_one_request_for_each_lifetime() {
    let lease = "PUT /apis/coordination.k8s.io/v1/namespaces/a/leases/b";
    let heartbeat = "PUT /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/b";
    for (line, reason, expected) in [
        ("GET /apis", Reason::NonResource, 600 - 4),
        ("GET /api/v1/nodes/a", Reason::Read, 600 - 3),
        ("GET /api/v1/nodes/a?resourceVersion=0", Reason::Read, 0),
        ("GET /api/v1/nodes", Reason::List, 600 - 3),
        ("GET /api/v1/nodes?resourceVersion=0", Reason::List, 0),
        (lease, Reason::AlwaysForwarded, 600 - 3 - 9),
        (heartbeat, Reason::AlwaysForwarded, 0),
        ("GET /healthz", Reason::NonResource, 0),
    ] {
        let mut body = String::new();
        if line.starts_with("PUT") {
            body =
                r#"{"spec":{"holderIdentity":"c","acquireTime":"","leaseTransitions":0}}"#.into();
        }
        let mut tracker = tracker();
        let start = Instant::now();
        let is_saved = |step: &u64| {
            let now = start + Duration::from_secs(2 * step);
            forward(&mut tracker, line, body.clone(), 200, (reason, None), now)
        };
        assert_eq!((0..600).filter(is_saved).count(), expected, "{line}");
    }
}

#[test]
fn a_flag_that_needs_a_refused_watch_is_not_advised_before_the_right() {
    let mut tracker = tracker();
    let now = Instant::now();
    let mut get =
        |line, code, reason| forward(&mut tracker, line, String::new(), code, (reason, None), now);
    get("GET /api/v1/nodes?watch=1", 403, Reason::Watch);
    assert!((0..9).all(|_| !get("GET /api/v1/nodes/a", 200, Reason::Read)));
    let causes = tracker.causes(Vec::new(), Instant::now());
    assert!(
        causes.still_forwarded[0]
            .explanation
            .starts_with("no right to watch nodes")
    );
    assert_eq!(causes.missing_rights.len(), 1);
}

#[test]
fn a_field_that_has_come_to_rest_is_no_longer_named() {
    let mut tracker = tracker();
    for round in 0..20 {
        let body = format!(r#"{{"edited":{},"ticking":{round}}}"#, round.min(5));
        patch(&mut tracker, "w", body, Reason::New, None);
    }
    assert_eq!(
        tracker.causes(Vec::new(), Instant::now()).still_forwarded[0].fields,
        ["ticking"]
    );
}

fn ticking(round: usize, padding: usize) -> String {
    format!(
        r#"{{"spec":"{}","status":{{"at":{round}}}}}"#,
        "x".repeat(padding)
    )
}

#[test]
fn a_cycle_over_more_objects_than_fit_stays_in_budget_and_still_shows_its_cause() {
    let mut tracker = tracker();
    for round in 0..8 {
        for object in 0..5000 {
            let name = format!("w{object}");
            patch(&mut tracker, &name, ticking(round, 4000), Reason::New, None);
        }
    }
    let names = tracker.targets.iter().map(|(_, target)| target.weight());
    let bodies = tracker.histories.iter().map(|(_, bodies)| bodies.weight());
    assert!(names.chain(bodies).sum::<usize>() <= 1 << 20);
    let causes = tracker.causes(Vec::new(), Instant::now());
    assert!(causes.sampled);
    let mut lines = causes.still_forwarded.iter();
    assert!(lines.any(|line| line.fields == ["status.at"]), "{causes:?}");
}

#[test]
fn a_hot_object_gets_into_a_full_table() {
    let mut tracker = tracker();
    for object in 0..5000 {
        patch(
            &mut tracker,
            &format!("w{object}"),
            ticking(0, 0),
            Reason::New,
            None,
        );
    }
    for round in 0..200 {
        patch(&mut tracker, "hot", ticking(round, 0), Reason::New, None);
    }
    let lines = tracker.causes(Vec::new(), Instant::now()).still_forwarded;
    assert_eq!(lines.len(), 1, "one-off writes are not listed");
    assert_eq!(lines[0].name, "hot");
    assert_eq!(lines[0].explanation, "only `status.at` changes");
}

#[test]
fn a_body_too_large_to_keep_is_counted_and_not_compared() {
    let mut tracker = tracker();
    for round in 0..5 {
        patch(
            &mut tracker,
            "big",
            ticking(round, MAX_BODY_BYTES),
            Reason::New,
            None,
        );
    }
    assert_eq!(tracker.histories.iter().count(), 0);
    let line = &tracker.causes(Vec::new(), Instant::now()).still_forwarded[0];
    assert_eq!((line.requests, &*line.cause), (5, "new"));
}

#[test]
fn a_request_is_never_said_to_fight_with_its_own_manager() {
    for (managers, expected) in [
        (
            &["mine", "rival", "old"][..],
            "fighting with field manager rival",
        ),
        (&["mine"], "keeps being undone"),
    ] {
        let mut tracker = tracker();
        let undone = Change::Undone(managers.iter().map(ToString::to_string).collect());
        for _ in 0..2 {
            patch(
                &mut tracker,
                "w",
                ticking(0, 0),
                Reason::Changed,
                Some(undone.clone()),
            );
        }
        let explanation =
            &tracker.causes(Vec::new(), Instant::now()).still_forwarded[0].explanation;
        assert!(explanation.starts_with(expected), "{explanation}");
    }
}
