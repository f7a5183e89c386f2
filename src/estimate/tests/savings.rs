//! Each figure is the sends, less those that the engine learns from, less its own requests. An own
//! watch takes three of those, and a rules review one every ten minutes.

use super::*;

/// The own requests in the thousand seconds that most of these logs cover.
const OWN: u64 = 3 + 1;
/// A write that meets admission is also forwarded once in that time.
const SPOT_CHECKS: u64 = 1;

#[test]
fn a_repeated_no_op_is_saved_once_it_is_learnt() {
    let log = hundred(|second| apply(second, object(7, 1, 1)));
    assert_eq!(saved(&log), [100 - 3 - OWN - SPOT_CHECKS; 4]);
    let split = &mine(&log)["split"];
    assert_eq!(
        [
            &split["no_op_writes"]["requests"],
            &split["unclear_writes"]["requests"]
        ],
        [99, 1]
    );
}

#[test]
fn nothing_is_saved_for_five_seconds_after_the_first_list_of_what_governs_other_requests() {
    let applies = Vec::from_iter((1..=100).map(|second| apply(second, object(7, 1, 1))));
    let saved_beside_lists = |collection: &str| {
        let lists = [0, 50].map(|second| event(second, "list", collection));
        saved(&[&applies[..], &lists].concat())[0]
    };
    let usual = saved_beside_lists("/api/v1/nodes");
    for collection in [
        "/api/v1/namespaces",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    ] {
        assert_eq!(saved_beside_lists(collection), usual - 4, "{collection}");
    }
}

#[test]
fn writes_that_change_something_are_never_saved() {
    let log = hundred(|second| apply(second, object(7 + second, second, 1)));
    assert_eq!(saved(&log), [0; 4]);
    assert_eq!(mine(&log)["split"]["real_writes"]["requests"], 99);
}

#[test]
fn a_no_op_that_differs_each_time_is_not_saved() {
    let log = hundred(|second| {
        with(
            apply(second, object(7, 1, 1)),
            json!({"requestObject": {"a": second}}),
        )
    });
    assert_eq!(saved(&log), [0; 4]);
}

#[test]
fn the_order_of_a_patchs_keys_and_a_raised_version_do_not_matter() {
    let log = hundred(|second| {
        let body =
            [json!({"a": 1, "b": 2}), json!({"b": 2, "a": 1})][second as usize / 10 % 2].clone();
        with(
            apply(second, object(7 + second, 1, 1)),
            json!({"requestObject": body}),
        )
    });
    assert!(
        saved(&log)
            .iter()
            .all(|it| *it >= 100 - 4 - OWN - SPOT_CHECKS)
    );
}

#[test]
fn each_change_by_another_costs_its_repair_and_a_new_proof_whether_or_not_it_is_logged() {
    let repairs = hundred(|second| apply(second, object(7 + second / 100 * 2, second / 100, 1)));
    let edit = |at: u64| by("rival", apply(100 * at - 5, object(6 + 2 * at, 99, 1)));
    let all = [repairs.clone(), (1..10).map(edit).collect()].concat();
    for log in [all, repairs] {
        assert_eq!(saved(&log), [100 - 3 - 2 * 9 - OWN; 4]);
    }
}

#[test]
fn a_busy_status_costs_an_apply_nothing() {
    let status = |second| {
        let write = apply(second + 5, object(8 + second, 1, second + 10));
        by(
            "controller",
            with(write, json!({"requestURI": format!("{OBJECT}/status")})),
        )
    };
    let applies = hundred(|second| {
        apply(
            second,
            object((8 + second).saturating_sub(10).max(1), 1, second),
        )
    });
    let [low, ..] = saved(&[applies, hundred(status)].concat());
    assert!(low >= 100 - 4 - OWN - SPOT_CHECKS, "{low}");
}

#[test]
fn a_repeat_that_is_rarer_than_the_maximum_age_is_not_saved() {
    let every = |minutes: u64| hundred(|second| apply(second * 6 * minutes, object(7, 1, 1)));
    assert_eq!(saved(&every(70)), [0; 4]);
    // Alone, it is its own spot check, so one in two is forwarded.
    let answered = mine(&watching(&every(6)))["top_objects"][0]["saved"]
        .as_u64()
        .unwrap();
    assert!((40..=50).contains(&answered), "{answered}");
}

#[test]
fn a_secret_that_is_written_back_is_never_saved() {
    let secret = "/api/v1/namespaces/a/secrets/b";
    assert_eq!(
        saved(&hundred(|second| event(second, "update", secret))),
        [0; 4]
    );
}

#[test]
fn patches_without_bodies_get_a_range() {
    let log = hundred(|second| event(second, "patch", OBJECT));
    assert_eq!(
        saved(&log),
        [
            0,
            100 - 3 - OWN - SPOT_CHECKS,
            0,
            100 - 3 - OWN - SPOT_CHECKS
        ]
    );
}

#[test]
fn a_status_that_is_patched_in_steps_is_saved_at_neither_end() {
    let status = format!("{OBJECT}/status");
    let first = hundred(|second| event(second, "patch", &status));
    let second = hundred(|second| {
        let soon = time(second).replace('Z', ".04Z");
        let fields =
            json!({"auditID": soon, "requestReceivedTimestamp": soon, "stageTimestamp": soon});
        with(event(second, "patch", &status), fields)
    });
    assert!(saved(&first)[1] > 80);
    assert_eq!(mine(&watching(&first))["top_objects"][0]["saved"], 0);
    assert_eq!(saved(&[first, second].concat()), [0; 4]);
}

#[test]
fn only_the_high_end_assumes_a_right_that_the_log_does_not_show() {
    let mut log = hundred(|second| apply(second, object(7, 1, 1)));
    let most = 100 - 3 - OWN - SPOT_CHECKS;
    assert_eq!(ends(&mine(&log))[..2], [0, most]);
    assert_eq!(mine(&log)["assumed_rights"], json!(["deployments.apps"]));
    for (watched, low) in [
        (
            format!("{COLLECTION}?watch=true&fieldSelector=metadata.name%3Dother"),
            0,
        ),
        (
            format!("{}?watch=true", COLLECTION.replace("/a/", "/b/")),
            0,
        ),
        (format!("{COLLECTION}?watch=true"), most),
    ] {
        log.push(event(0, "watch", &watched));
        assert_eq!(ends(&mine(&log))[..2], [low, most], "{watched}");
    }
}

#[test]
fn updates_without_bodies_are_judged_by_the_version_that_they_name() {
    let put = |second, version: u64| {
        with(
            event(second, "update", OBJECT),
            json!({"objectRef": {"resourceVersion": version.to_string()}}),
        )
    };
    // The last may have changed it.
    let (proven, most) = (99 - 3 - OWN - SPOT_CHECKS, 100 - 3 - OWN - SPOT_CHECKS);
    assert_eq!(
        saved(&hundred(|second| put(second, 7))),
        [proven, most, proven, most]
    );
    assert_eq!(saved(&hundred(|second| put(second, 7 + second))), [0; 4]);
}

#[test]
fn deletes_of_what_is_absent_are_proven_but_creates_need_their_bodies() {
    let deletes = hundred(|second| refused(404, "NotFound", event(second, "delete", OBJECT)));
    assert_eq!(saved(&deletes), [100 - 3 - OWN; 4]);
    let create = |second| {
        with(
            event(second, "create", COLLECTION),
            json!({"objectRef": {"name": "web"}}),
        )
    };
    let creates = hundred(|second| refused(409, "AlreadyExists", create(second)));
    assert_eq!(saved(&creates)[..2], [0, 100 - 3 - OWN - SPOT_CHECKS]);
}

#[test]
fn a_refused_watch_leaves_only_what_max_stale_saves() {
    let mut log = hundred(|second| apply(second, object(7, 1, 1)));
    assert!(
        mine(&log)["notes"]
            .to_string()
            .contains("right to watch deployments.apps")
    );
    let watch = event(0, "watch", &format!("{COLLECTION}?watch=true"));
    log.push(watch.clone());
    assert_eq!(mine(&log)["notes"], json!([]));
    log[100] = refused(403, "Forbidden", watch);
    let [low, high, quiet, _] = ends(&mine(&log));
    assert!(low + high == 0 && quiet > 80, "{quiet}");
}

fn electing(event: Value) -> Value {
    let agent = "manager/v0.0.0 (linux/amd64) kubernetes/$Format/leader-election";
    with(event, json!({"userAgent": agent}))
}

#[test]
fn a_lease_that_is_no_election_of_client_go_saves_nothing() {
    let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
    let python = json!({"userAgent": "OpenAPI-Generator/34.1.0/python"});
    let renewals = hundred(|second| with(event(second / 5, "update", lease), python.clone()));
    assert_eq!(saved(&renewals), [0; 4]);
}

#[test]
fn reads_lists_discovery_and_leases_need_flags() {
    let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
    for (verb, uri, pace, least) in [
        ("get", OBJECT, 10, 100 - 3 - OWN),
        ("list", COLLECTION, 10, 100 - 3 - OWN),
        // It needs no watch, but a rules review.
        ("get", "/apis", 10, 100 - 4 - 1),
        // The first two are forwarded as they are, and two are stretched.
        ("update", lease, 2, 100 - 4 - 4),
    ] {
        let [_, default, low, high] = saved(&hundred(|second| {
            electing(event(second * pace / 10, verb, uri))
        }));
        assert_eq!((default, low, high), (0, least, least), "{uri}");
    }
}

#[test]
fn the_preset_saves_no_lease_and_stretching_is_shown_but_not_advised() {
    let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
    let renewals = (0..1000).map(|second| electing(event(second, "update", lease)));
    let account = mine(&watching(&Vec::from_iter(renewals)));
    assert_eq!(account["saved"]["quiet"]["high"], 0);
    assert!(account["saved"]["stretched"]["low"].as_u64() > Some(900));
    assert_eq!(account["verdict"], "not_worth");
}

#[test]
fn anyones_change_to_a_collection_invalidates_its_lists() {
    let lists = hundred(|second| event(second, "list", COLLECTION));
    let edits = hundred(|second| by("rival", apply(second + 5, object(7 + second, second, 1))));
    assert_eq!(saved(&[lists, edits].concat()), [0; 4]);
}

#[test]
fn a_standby_reads_only_what_its_leaders_sidecar_would_forward() {
    let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
    let standby = json!({"user": {"username": ME}, "sourceIPs": ["192.0.2.2"]});
    let renewals = hundred(|second| electing(event(second / 5, "update", lease)));
    let reads = hundred(|second| {
        with(
            electing(event(second / 5 + 1, "get", lease)),
            standby.clone(),
        )
    });
    let [.., low, _] = saved(&[renewals, reads].concat());
    assert!(low > 180, "{low}");
}

#[test]
fn a_watch_is_joined_unless_a_list_came_between() {
    let watch = |round: u64| {
        let uri = format!(
            "{COLLECTION}?watch=true&allowWatchBookmarks=true&timeoutSeconds=100&resourceVersion={}",
            7 + round
        );
        with(
            event(100 * round, "watch", &uri),
            json!({"stageTimestamp": time(100 * round + 100)}),
        )
    };
    let watches: Vec<_> = (0..30).map(watch).collect();
    assert_eq!(mine(&watches)["top_objects"][0]["saved"], 29);
    let list = |round: u64| {
        event(
            100 * round - 1,
            "list",
            &format!("{COLLECTION}?resourceVersion=0"),
        )
    };
    assert_eq!(
        saved(&[watches, (1..30).map(list).collect()].concat()),
        [0; 4]
    );
}

#[test]
fn each_pod_and_each_impersonated_user_learns_for_itself() {
    let no_op = |second| apply(second, object(7, 1, 1));
    let from_pod =
        |second: u64| json!({"user": {"username": ME}, "sourceIPs": [(second / 30).to_string()]});
    assert_eq!(
        saved(&hundred(|second| with(no_op(second), from_pod(second)))),
        [0; 4]
    );
    let acting_as = |user: u64| json!({"impersonatedUser": {"username": user.to_string()}});
    assert_eq!(
        saved(&hundred(|second| with(no_op(second), acting_as(0)))),
        saved(&hundred(no_op))
    );
    assert_eq!(
        saved(&hundred(|second| with(no_op(second), acting_as(second)))),
        [0; 4]
    );
}
