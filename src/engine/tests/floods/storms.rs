//! Retry storms, and objects that pile up.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};

use super::world::{COLLECTION, SECOND, WRITE_TIME, World, arrive, calming};
use crate::{
    api::reply::Reply,
    engine::{Decision, FloodKind, Outcome, Policy, Settings},
};

/// Sends a request that gets `code`, and returns how long it was delayed.
fn send(world: &mut World, method: &Method, path: &str, code: u16) -> Duration {
    let now = world.now;
    let delay = arrive(method.clone(), path, "", |it| {
        world.engine.floods().delay(&it, now)
    });
    world.pass(delay);
    let now = world.now;
    let Decision::Forward(in_flight) =
        arrive(method.clone(), path, "", |it| world.engine.request(it, now))
    else {
        panic!("a request was not forwarded");
    };
    world.pass(WRITE_TIME);
    let headers = HeaderMap::new();
    let reply = Reply::new(StatusCode::from_u16(code).unwrap(), &headers, Some(b"{}"));
    world
        .engine
        .reply(in_flight, Outcome::Replied(&reply), world.now);
    delay
}

fn world() -> World {
    World::new(calming(), Policy::default(), 1)
}

#[test]
fn one_worker_goes_round_its_failing_objects_a_tenth_as_often_and_within_two_seconds() {
    for objects in [1, 30] {
        let mut world = world();
        let mut round = || {
            let start = world.now;
            for name in 0..objects {
                send(
                    &mut world,
                    &Method::PUT,
                    &format!("{COLLECTION}/{name}"),
                    422,
                );
            }
            world.now - start
        };
        let rounds = Vec::from_iter((0..30).map(|_| round()));
        assert!(
            rounds[15..]
                .iter()
                .all(|time| (10 * rounds[0]..2 * SECOND).contains(time)),
            "{rounds:?}"
        );
        let floods = world.engine.find_floods();
        assert_eq!(floods.len(), objects);
        assert_eq!(floods[0].code, Some(StatusCode::UNPROCESSABLE_ENTITY));
    }
}

#[test]
fn a_success_or_another_error_ends_the_delays() {
    for code in [200, 500] {
        let (mut world, path) = (world(), format!("{COLLECTION}/a"));
        for _ in 0..20 {
            send(&mut world, &Method::PUT, &path, 403);
        }
        assert!(!send(&mut world, &Method::PUT, &path, code).is_zero());
        assert!(send(&mut world, &Method::PUT, &path, 403).is_zero());
    }
}

#[test]
fn a_lease_a_wait_for_an_object_and_a_client_that_backs_off_are_never_delayed() {
    let (mut world, path) = (world(), format!("{COLLECTION}/a"));
    for _ in 0..30 {
        let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
        assert!(send(&mut world, &Method::PUT, lease, 500).is_zero());
        assert!(send(&mut world, &Method::GET, &path, 404).is_zero());
    }
    for doublings in 0..13 {
        assert!(send(&mut world, &Method::PUT, &path, 500).is_zero());
        world.pass(Duration::from_millis(5 << doublings));
    }
}

#[test]
fn observe_mode_counts_the_delays_and_makes_none() {
    let mut world = World::new(
        Settings {
            observe_only: true,
            ..calming()
        },
        Policy::default(),
        1,
    );
    for _ in 0..30 {
        assert!(send(&mut world, &Method::PUT, &format!("{COLLECTION}/a"), 500).is_zero());
    }
    assert!(world.engine.calm_counts().delayed_requests > 10);
}

#[test]
fn creates_are_a_pile_up_unless_they_are_deleted_again_or_are_reviews() {
    let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    for (path, deletes, is_named) in [
        (COLLECTION, false, true),
        ("/api/v1/namespaces/a/events", false, true),
        (COLLECTION, true, false),
        (reviews, false, false),
    ] {
        let mut world = world();
        for _ in 0..50 {
            send(&mut world, &Method::POST, path, 201);
            if deletes {
                send(&mut world, &Method::DELETE, &format!("{path}/x"), 200);
            }
            world.pass(SECOND);
        }
        let floods = world.engine.find_floods();
        let found = Vec::from_iter(floods.iter().map(|flood| (flood.kind, flood.piled_up)));
        assert_eq!(
            found,
            Vec::from_iter(is_named.then_some((FloodKind::PileUp, Some(50)))),
            "{path}"
        );
    }
}
