//! Loops and fights, and the healthy operators that look like them.

use http::Method;
use serde_json::json;

use super::world::{COLLECTION, SECOND, WRITE_TIME, World, arrive, calming};
use crate::api::media::Encoding;
use crate::engine::{Calming, FloodKind, Incoming, Policy, Settings};

const DIRECT: f64 = 200.0;

fn world(objects: usize) -> World {
    World::new(calming(), Policy::default(), objects)
}

/// One object, whose echo is being held.
fn calmed() -> World {
    let mut world = world(1);
    world.work(SECOND, World::stamp);
    assert_ne!(world.cache, world.stored);
    world
}

/// The loops' rate, while another object changes five times a second.
fn rate_beside_changes(world: &mut World, seconds: u32) -> f64 {
    let mut rate = 0.0;
    for _ in 0..5 * seconds {
        let patch = json!({"spec": {"n": format!("{:?}", world.now)}});
        world.store("user", "other", &patch);
        rate += world.work(SECOND / 5, |world, name| {
            if name != "other" {
                world.stamp(name);
            }
        });
    }
    rate / f64::from(5 * seconds)
}

#[test]
fn loops_fall_by_95_percent_in_time_and_have_no_conflict() {
    for (objects, within) in [(1, 10), (20, 60), (1000, 300)] {
        let mut world = world(objects);
        world.echo_comes_first = objects == 20;
        rate_beside_changes(&mut world, within);
        for _ in 0..3 {
            let rate = rate_beside_changes(&mut world, within.min(60));
            assert!(rate < 0.05 * DIRECT, "{objects}: {rate}");
        }
        assert_eq!(world.conflicts, 0);
        assert_eq!(world.engine.find_floods().len(), objects);
    }
}

/// controller-runtime serves events before the objects of its first list. So an object's loop begins
/// only when those before it are calmed, and each one's run adds to the time.
#[test]
fn a_thousand_loops_that_begin_one_after_another_fall_in_time_on_a_slow_apiserver() {
    let direct = DIRECT / 2.0;
    let slow_pass = |world: &mut World, name: &str| {
        world.pass(WRITE_TIME);
        world.stamp(name);
    };
    let mut world = world(1000);
    let mut listed = std::mem::take(&mut world.queue);
    let end = world.now + 300 * SECOND;
    while world.now < end {
        match world.queue.pop_front().or_else(|| listed.pop_front()) {
            Some(name) => slow_pass(&mut world, &name),
            None => world.pass(SECOND),
        }
    }
    assert_eq!(listed.len(), 0);
    let rate = world.work(300 * SECOND, slow_pass);
    assert!(rate < 0.05 * direct, "{rate}");
    assert_eq!(world.conflicts, 0);
}

#[test]
fn only_many_loops_shorten_the_run_and_two_healthy_passes_in_a_row_are_still_none() {
    for (loops, writes, is_held) in [(9, 39, false), (10, 39, true), (10, 16, false)] {
        let mut world = world(loops);
        world.work(3 * SECOND, World::stamp);
        world.store("user", "new", &json!({"spec": {"n": 0}}));
        world.deliver();
        for _ in 0..writes {
            world.stamp("new");
        }
        assert_eq!(
            world.conflicts > 0,
            is_held,
            "{loops} loops, {writes} writes"
        );
    }
}

#[test]
fn without_the_flag_or_in_observe_mode_a_loop_is_only_named() {
    for (calm, observe_only) in [(false, false), (true, true)] {
        let settings = Settings {
            calm,
            observe_only,
            ..calming()
        };
        let mut world = World::new(settings, Policy::default(), 1);
        assert_eq!(world.work(3 * SECOND, World::stamp), DIRECT);
        let flood = world.engine.find_floods().remove(0);
        assert_eq!((flood.kind, flood.calming), (FloodKind::Loop, Calming::Off));
        assert_eq!(flood.fields, ["status.at"]);
        assert!((flood.per_second / DIRECT - 1.0).abs() < 0.1, "{flood:?}");
        assert_eq!(world.engine.calm_counts().held_events > 500, observe_only);
        world.pass(40 * SECOND);
        assert!(world.engine.find_floods().is_empty());
    }
}

#[test]
fn an_excluded_resource_is_not_slowed() {
    let policy = Policy {
        exclude: vec!["widgets".parse().unwrap()],
        ..Policy::default()
    };
    assert_eq!(
        World::new(calming(), policy, 1).work(SECOND, World::stamp),
        DIRECT
    );
}

#[test]
fn an_edit_or_a_deletion_is_never_held() {
    let acts: [fn(&mut World); 4] = [
        |world| drop(world.store("user", "0", &json!({"spec": {"n": 1}}))),
        |world| drop(world.store("user", "0", &json!({"status": {"at": "by hand"}}))),
        |world| {
            drop(world.store(
                "user",
                "0",
                &json!({"metadata": {"deletionTimestamp": "now"}}),
            ))
        },
        |world| world.delete("0"),
    ];
    for act in acts {
        let mut world = calmed();
        act(&mut world);
        world.deliver();
        assert_eq!(world.cache, world.stored);
    }
}

#[test]
fn an_edit_that_a_no_op_returns_is_not_taken_for_its_echo() {
    for echo_comes_first in [false, true] {
        let mut world = calmed();
        world.echo_comes_first = echo_comes_first;
        world.store("user", "0", &json!({"status": {"at": "by hand"}}));
        world.write("0", &json!({}), false);
        assert_eq!(world.cache, world.stored);
    }
}

#[test]
fn a_user_who_switches_a_field_to_and_fro_is_no_rival() {
    let mut world = calmed();
    for turn in 0..20 {
        world.store("user", "0", &json!({"spec": {"n": 1 + turn % 2}}));
        world.deliver();
        assert_eq!(world.cache, world.stored);
        world.work(SECOND, World::stamp);
    }
}

#[test]
fn the_steps_after_an_edit_pass_even_on_an_object_that_loops() {
    let mut world = calmed();
    for edit in 1..5 {
        world.store("user", "0", &json!({"spec": {"n": edit}}));
        world.deliver();
        for step in 0..6 {
            assert!(world.write("0", &json!({"status": {"step": step}}), true));
        }
        world.work(SECOND, World::stamp);
    }
}

#[test]
fn a_conflict_releases_the_object_at_once() {
    let mut world = calmed();
    assert!(!world.write("0", &json!({"status": {"at": 0}}), true));
    assert_eq!(world.cache, world.stored);
}

#[test]
fn a_loop_that_has_ended_is_let_go() {
    let mut world = calmed();
    world.pass(5 * SECOND);
    assert_eq!(world.cache, world.stored);
    for _ in 0..8 {
        world.stamp("0");
    }
    assert_eq!(world.conflicts, 0);
}

#[test]
fn an_operator_that_does_not_wait_for_its_echo_is_soon_left_alone() {
    let mut world = world(1);
    for at in 0..1000 {
        world.write("0", &json!({"status": {"at": at}}), false);
    }
    assert!((1..20).contains(&world.engine.calm_counts().held_events));
    assert_eq!(world.engine.find_floods()[0].calming, Calming::NotSlowed);
}

#[test]
fn passes_of_a_few_writes_on_many_objects_are_never_held() {
    for writes in [2, 6, 8] {
        let mut world = world(20);
        for _ in 0..25 {
            for name in 0..20 {
                for _ in 0..writes {
                    world.stamp(&name.to_string());
                }
            }
            world.pass(SECOND);
        }
        assert_eq!(
            (world.engine.calm_counts().held_events, world.conflicts),
            (0, 0)
        );
        assert!(world.engine.find_floods().is_empty());
    }
}

#[test]
fn a_status_that_follows_a_child_is_never_held() {
    for metadata in [
        json!({"ownerReferences": [{"name": "0"}]}),
        json!({"labels": {"app": "0"}}),
    ] {
        let mut world = world(1);
        for ready in 0..200 {
            world.store(
                "controller",
                "child",
                &json!({"metadata": metadata, "status": ready}),
            );
            world.pass(WRITE_TIME);
            world.stamp("0");
        }
        assert_eq!(world.engine.calm_counts().held_events, 0);
    }
}

#[test]
fn edits_pass_although_a_watch_of_metadata_shows_no_field_of_them() {
    let mut world = world(1);
    world.shows_only_metadata = true;
    for edit in 1..10 {
        world.work(SECOND, World::stamp);
        let edited = world.store("user", "0", &json!({"spec": {"n": edit}}));
        world.deliver();
        assert_eq!(world.cache["0"]["metadata"], edited["metadata"]);
    }
    assert!(world.writes < 100);
}

#[test]
fn a_flood_that_has_ended_costs_no_list_later() {
    let mut world = calmed();
    for round in 0..5 {
        world.store("user", "other", &json!({"spec": round}));
        world.pass(400 * SECOND);
        world.end_watch();
        world.resume();
    }
    assert!(world.late_events > 0);
    assert_eq!(world.relists, 0);
}

#[test]
fn a_fight_is_slowed_and_its_rival_is_named() {
    let mut world = world(1);
    // A label of its own name does not make it its own child.
    world.store("user", "0", &json!({"metadata": {"labels": {"app": "0"}}}));
    let fight = |world: &mut World, name: &str| {
        if world.cache[name]["spec"]["n"] != "ours" {
            world.write(name, &json!({"spec": {"n": "ours"}}), false);
            world.store("rival", name, &json!({"spec": {"n": "theirs"}}));
            world.deliver();
        }
    };
    world.work(10 * SECOND, fight);
    let rate = world.work(10 * SECOND, fight);
    assert!(rate > 0.0 && rate < 0.05 * DIRECT, "{rate}");
    let flood = world.engine.find_floods().remove(0);
    assert_eq!(
        (flood.kind, flood.other_writer.as_deref()),
        (FloodKind::Fight, Some("rival"))
    );
    assert_eq!(flood.fields, ["spec.n"]);

    world.store("user", "0", &json!({"spec": {"n": "by hand"}}));
    world.deliver();
    assert_eq!(world.cache, world.stored);
}

#[test]
fn a_renewal_does_not_start_the_flood_again() {
    let mut world = calmed();
    let writes = world.writes;
    for _ in 0..10 {
        rate_beside_changes(&mut world, 2);
        world.end_watch();
        world.resume();
    }
    assert!(world.writes - writes < 40, "{}", world.writes - writes);
    assert_eq!(world.relists, 0);
}

#[test]
fn a_renewal_that_impersonates_other_groups_misses_no_event() {
    let renew_as = |world: &mut World, group: &str| {
        world.cut_watch();
        let headers = &mut world.headers;
        headers.insert("impersonate-user", "tenant".parse().unwrap());
        headers.insert("impersonate-group", group.parse().unwrap());
        world.resume();
    };
    let mut world = world(1);
    renew_as(&mut world, "before");
    world.work(SECOND, World::stamp);
    assert_ne!(world.cache, world.stored);
    world.store("user", "other", &json!({}));
    world.deliver();
    renew_as(&mut world, "after");
    world.deliver();
    assert_eq!(world.cache, world.stored);
}

#[test]
fn a_tenants_list_does_not_stand_for_the_list_that_a_lost_410_asked_for() {
    let mut world = calmed();
    world.store("user", "other", &json!({}));
    world.deliver();
    world.restart_proxy();
    world.loses_next_410 = true;
    world.resume();
    arrive(Method::GET, COLLECTION, "", |list| {
        let mut headers = list.headers.clone();
        headers.insert("impersonate-user", "tenant".parse().unwrap());
        let headers = &headers;
        drop(
            world
                .engine
                .request(Incoming { headers, ..list }, world.now),
        );
    });
    world.resume();
    world.deliver();
    assert_eq!(world.cache, world.stored);
}

#[test]
fn a_restart_costs_a_list_only_if_an_event_was_overtaken() {
    for is_overtaken in [false, true] {
        let mut world = calmed();
        if is_overtaken {
            world.store("user", "other", &json!({}));
            world.deliver();
        }
        world.restart_proxy();
        world.resume();
        world.deliver();
        assert_eq!(world.cache, world.stored);
        assert_eq!(world.relists, usize::from(is_overtaken));
    }
}

#[test]
fn coalescing_alone_slows_a_loop_and_no_shorter_series_of_writes() {
    let policy = Policy {
        coalesce: vec![("widgets".parse().unwrap(), 30 * SECOND)],
        ..Policy::default()
    };
    let mut world = World::new(
        Settings {
            calm: false,
            ..calming()
        },
        policy,
        1,
    );
    for _ in 0..8 {
        world.stamp("0");
    }
    assert_eq!(world.conflicts, 0);
    rate_beside_changes(&mut world, 2);
    assert!(rate_beside_changes(&mut world, 60) <= 2.0 / 60.0);
}

#[test]
fn a_bookmark_at_a_held_events_version_does_not_pass_for_that_event() {
    let mut world = calmed();
    world.bookmark();
    world.is_reading = false;
    world.store("user", "other", &json!({}));
    world.deliver();
    world.end_watch();
    world.is_reading = true;
    world.resume();
    world.pass(5 * SECOND);
    assert_eq!(world.cache, world.stored);
}

#[test]
fn a_full_budget_releases_the_held_events_and_a_client_that_misses_them_lists_again() {
    for is_cut in [false, true] {
        let policy = Policy {
            coalesce: vec![("widgets".parse().unwrap(), 30 * SECOND)],
            ..Policy::default()
        };
        let mut world = World::new(
            Settings {
                max_bytes: 64 << 10,
                ..calming()
            },
            policy,
            2,
        );
        for (name, spec) in [("0", 1), ("0", 2), ("1", 1)] {
            world.store("user", name, &json!({"spec": spec}));
        }
        world.deliver();
        assert_ne!(world.cache, world.stored);
        world.is_reading = !is_cut;
        world.store("user", "1", &json!({"spec": "x".repeat(20_000)}));
        world.deliver();
        if is_cut {
            world.cut_watch();
            world.is_reading = true;
            world.resume();
            world.deliver();
        }
        assert_eq!(world.cache, world.stored);
        assert_eq!(world.relists, usize::from(is_cut));
    }
}

#[test]
fn a_fight_of_one_turn_a_minute_is_named_and_not_slowed() {
    let mut world = world(1);
    for _ in 0..30 {
        world.write("0", &json!({"spec": {"replicas": 1}}), false);
        world.pass(15 * SECOND);
        world.store("autoscaler", "0", &json!({"spec": {"replicas": 5}}));
        world.pass(45 * SECOND);
    }
    let flood = world.engine.find_floods().remove(0);
    assert_eq!(flood.other_writer.as_deref(), Some("autoscaler"));
    assert_eq!(flood.fields, ["spec.replicas"]);
    assert_eq!(world.engine.calm_counts().held_events, 0);
}

#[test]
fn an_unreadable_watch_loses_no_byte_wherever_it_is_cut() {
    let change = |version: u32| {
        let metadata = json!({"name": "a", "resourceVersion": version.to_string()});
        format!(
            "{}\n",
            json!({"type": "MODIFIED", "object": {"metadata": metadata}})
        )
    };
    let sent = [
        change(1),
        change(2),
        "no event\n".into(),
        change(3),
        change(4),
        "{".into(),
    ]
    .concat();
    for cut in 0..sent.len() {
        let policy = Policy {
            coalesce: vec![("widgets".parse().unwrap(), SECOND)],
            ..Policy::default()
        };
        let mut world = World::new(calming(), policy, 1);
        let (floods, now) = (world.engine.floods(), world.now);
        let open = arrive(Method::GET, COLLECTION, "watch=true", |it| {
            floods.open_watch(it.route, it.headers, now)
        });
        let (mut watch, mut out) = (open.unwrap(), Vec::new());
        floods.watch_accepted(&mut watch, Some(Encoding::Json), now);
        for piece in [&sent[..cut], &sent[cut..]] {
            floods.thin(&mut watch, piece.as_bytes(), now, &mut out);
        }
        assert_eq!(String::from_utf8(out).unwrap(), sent, "{cut}");
    }
}
