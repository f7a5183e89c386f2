use bytes::Bytes;
use http::{HeaderMap, Method, header};

use super::targets::{LARGEST_BODY, Targets};
use crate::{
    api::route::Route,
    engine::{Caller, Change, Incoming, Reason, cache::Weighed},
};

fn patch(targets: &mut Targets, name: &str, body: String, reason: Reason, change: Option<Change>) {
    let path = format!("/apis/example.com/v1/namespaces/a/widgets/{name}");
    let route = Route::parse(&Method::PATCH, &path, "");
    let headers = HeaderMap::from_iter([(header::USER_AGENT, "mine/1.0".parse().unwrap())]);
    let request = Incoming {
        method: &Method::PATCH,
        path: &path,
        route: &route,
        headers: &headers,
        body: Some(&Bytes::from(body)),
        caller: Caller::Own,
    };
    targets.record(&request, reason, change, 1000);
}

fn ticking(round: usize, padding: usize) -> String {
    format!(
        r#"{{"spec":"{}","status":{{"at":{round}}}}}"#,
        "x".repeat(padding)
    )
}

#[test]
fn a_cycle_over_more_objects_than_fit_stays_in_budget_and_still_shows_its_cause() {
    let mut targets = Targets::new(false);
    for round in 0..8 {
        for object in 0..5000 {
            let name = format!("w{object}");
            patch(&mut targets, &name, ticking(round, 4000), Reason::New, None);
        }
    }
    let names = targets.targets.iter().map(|(_, target)| target.weight());
    let bodies = targets.bodies.iter().map(|(_, bodies)| bodies.weight());
    assert!(names.chain(bodies).sum::<usize>() <= 1 << 20);
    let causes = targets.causes();
    assert!(causes.sampled);
    let mut lines = causes.still_forwarded.iter();
    assert!(lines.any(|line| line.fields == ["status.at"]), "{causes:?}");
}

#[test]
fn a_hot_object_gets_into_a_full_table() {
    let mut targets = Targets::new(false);
    for object in 0..5000 {
        patch(
            &mut targets,
            &format!("w{object}"),
            ticking(0, 0),
            Reason::New,
            None,
        );
    }
    for round in 0..200 {
        patch(&mut targets, "hot", ticking(round, 0), Reason::New, None);
    }
    let lines = targets.causes().still_forwarded;
    assert_eq!(lines.len(), 1, "one-off writes are not listed");
    assert_eq!(lines[0].name, "hot");
    assert_eq!(lines[0].explanation, "only `status.at` changes");
}

#[test]
fn a_body_too_large_to_keep_is_counted_and_not_compared() {
    let mut targets = Targets::new(false);
    for round in 0..5 {
        patch(
            &mut targets,
            "big",
            ticking(round, LARGEST_BODY),
            Reason::New,
            None,
        );
    }
    assert_eq!(targets.bodies.iter().count(), 0);
    let line = &targets.causes().still_forwarded[0];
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
        let mut targets = Targets::new(false);
        let undone = Change::Undone(managers.iter().map(ToString::to_string).collect());
        for _ in 0..2 {
            patch(
                &mut targets,
                "w",
                ticking(0, 0),
                Reason::Changed,
                Some(undone.clone()),
            );
        }
        let explanation = &targets.causes().still_forwarded[0].explanation;
        assert!(explanation.starts_with(expected), "{explanation}");
    }
}
