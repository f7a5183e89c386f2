//! The guard: a rival that would take a Lease too early.

use http::Method;

use super::{
    LEASE, RETRY,
    server::{Request, Server, holder},
    sidecar::{Sidecar, stretching},
    story::{D, NO_CACHE, STRETCH, STRETCHED, Story, outcome},
};
use crate::engine::{Caller, TICK};

#[test]
fn a_takeover_is_refused_until_the_record_has_run_out() {
    let mut story = Story::standby();
    story.pass(LEASE + STRETCH - TICK);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
    story.pass(TICK * 2);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (200, false));
}

#[test]
fn only_a_lease_that_a_proxy_has_stretched_is_guarded() {
    // The stored duration, the original in its mark, and the rival's duration.
    for (stored, from, asked, is_refused) in [
        (STRETCHED, Some(D), STRETCHED, true),
        (3600, None, 3600, false),
        (3600, None, D, false),
        // An older sidecar leaves no mark. It has this one's flag, or the preset.
        (STRETCHED, None, D, true),
        (D + 120, None, D, true),
    ] {
        let mut story = Story::new(stretching(STRETCH));
        let lease = Request::write(None, "other", stored, 0);
        story
            .server
            .execute(&from.map_or(lease.clone(), |from| lease.marked(from)));
        story.send(&Request::get());
        let takeover = Request::write(story.seen.as_ref(), "me", asked, 1);
        story.pass(LEASE);
        assert_eq!(
            story.send(&takeover).is_local,
            is_refused,
            "{stored} {asked}"
        );
    }
}

#[test]
fn an_annotation_that_a_client_without_the_sidecar_has_left_costs_no_more_than_one_duration() {
    let mut story = Story::standby();
    story.pass(RETRY);
    story.server.execute(&story.write_as("direct"));
    story.send(&Request::get());
    story.pass(LEASE + TICK);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (200, false));
}

#[test]
fn the_holder_may_name_its_successor_and_may_release_after_a_restart_of_its_sidecar() {
    let mut story = Story::leader();
    story.renew();
    story.send(&Request::get());
    assert_eq!(outcome(&story.send(&story.write_as("heir"))), (200, false));

    let mut story = Story::leader();
    story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
    story.send(&Request::get());
    let release = Request::write(story.seen.as_ref(), "", 1, 0);
    assert_eq!(outcome(&story.send(&release)), (200, false));
}

#[test]
fn a_sidecar_that_has_restarted_reads_the_record_before_a_takeover() {
    let mut story = Story::standby();
    story.pass(LEASE);
    story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
    assert_eq!(holder(story.server.stored()), "other");
}

#[test]
fn a_takeover_that_no_saving_may_touch_waits_as_long_as_any() {
    let edits: [fn(&mut Request); 2] = [|it| it.header = NO_CACHE, |it| it.caller = Caller::Other];
    for edit in edits {
        let mut story = Story::standby();
        story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
        let mut takeover = story.write_as("me");
        edit(&mut takeover);
        assert_eq!(outcome(&story.send(&takeover)), (409, true));
        story.pass(LEASE + STRETCH - TICK);
        assert_eq!(outcome(&story.send(&takeover)), (409, true));
        story.pass(TICK * 2);
        assert_eq!(outcome(&story.send(&takeover)), (200, false));
    }
}

#[test]
fn nothing_is_kept_under_a_name_that_no_lease_can_have() {
    for (length, is_kept) in [(253, true), (254, false)] {
        let mut story = Story::standby();
        let takeover = Request {
            name: "a".repeat(length),
            ..story.write_as("me")
        };
        assert_eq!(story.send(&takeover).is_local, is_kept);
    }
}

#[test]
fn other_leases_do_not_push_out_the_read_before_a_takeover() {
    let mut story = Story::standby();
    story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
    let (takeover, read) = (story.write_as("me"), story.forward(&Request::get()));
    story.read_other_leases();
    let response = story.server.execute(&read.1);
    story.reply(read, response);
    let verdict = story.sidecar.request(&takeover, story.now);
    assert_eq!(verdict.ok().map(|response| response.code), Some(409));
}

#[test]
fn other_leases_do_not_start_the_wait_for_a_takeover_afresh() {
    let mut story = Story::standby();
    story.pass(LEASE + STRETCH + TICK);
    story.read_other_leases();
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (200, false));
}

#[test]
fn a_rival_in_the_leaders_pod_that_misses_its_renewals_waits_a_lease_from_the_last_answer() {
    let mut story = Story::leader();
    let seen = story.seen.clone();
    story.send(&Request {
        header: NO_CACHE,
        ..Request::get()
    });
    story.seen = seen;
    for _ in 0..10 {
        assert!(story.renew().is_local);
        assert_eq!(outcome(&story.send(&story.write_as("rival"))), (409, true));
    }
    // Its tries are no sign that the leader lives.
    for _ in 0..3 {
        story.pass(RETRY);
        assert_eq!(outcome(&story.send(&story.write_as("rival"))), (409, true));
    }
    assert_eq!(story.hand_backs().len(), 1);
}

#[test]
fn a_takeover_is_checked_anew_after_a_restore_of_etcd_whichever_version_that_brings() {
    // It reads as an informer does, so only its takeovers leave a record.
    let cached = Request {
        query: "resourceVersion=0",
        ..Request::get()
    };
    for edits_since in [0, 1, 2] {
        let mut story = Story::new(stretching(STRETCH));
        for (renewed, edits) in [(0, 1), (90_000, edits_since)] {
            story.server = Server::default();
            (story.server).execute(&Request::write(None, "other", STRETCHED, renewed));
            (0..edits).for_each(|_| story.server.annotate());
            story.send(&cached);
            story.pass(LEASE);
            assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
            story.pass(LEASE + STRETCH);
        }
    }
}

#[test]
fn a_standby_whose_watch_hangs_over_a_restore_refuses_a_takeover_that_names_a_lower_version() {
    let mut story = Story::standby();
    (0..3).for_each(|_| story.server.annotate());
    for _ in 0..4 {
        story.pass(RETRY);
        story.send(&Request::get());
    }
    assert!(story.send(&Request::get()).is_local);
    story.is_watch_held = true;
    story.server = Server::default();
    (story.server).execute(&Request::write(None, "other", STRETCHED, 90_000).marked(D));
    story.seen = Some(story.server.stored().clone());
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
}

#[test]
fn a_record_from_before_a_restore_lets_no_takeover_pass_whoever_held_it_in_whatever_form() {
    let another_form = Some(("accept", "application/json, */*"));
    for (holder, header) in [("me", None), ("other", another_form), ("me", another_form)] {
        let mut story = Story::new(stretching(STRETCH));
        (story.server).execute(&Request::write(None, holder, STRETCHED, 0));
        story.send(&Request {
            header,
            ..Request::get()
        });
        story.pass(LEASE + STRETCH + TICK);
        story.server = Server::default();
        (story.server).execute(&Request::write(None, "other", STRETCHED, 90_000));
        assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
    }
}

#[test]
fn a_new_identity_does_not_lose_the_read_before_a_takeover() {
    for is_in_flight in [true, false] {
        let mut story = Story::standby();
        story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
        let takeover = story.write_as("me");
        let read = story.forward(&takeover.read_before());
        let response = story.server.execute(&read.1);
        if is_in_flight {
            story.sidecar.change_identity(story.now);
        }
        story.reply(read, response);
        if !is_in_flight {
            story.sidecar.change_identity(story.now);
        }
        let answer = story.sidecar.request(&takeover, story.now).ok();
        assert_eq!(answer.as_ref().map(outcome), Some((409, true)));
    }
}

#[test]
fn a_new_identity_does_not_start_the_wait_for_a_takeover_afresh() {
    let mut story = Story::standby();
    story.pass(LEASE + STRETCH + TICK);
    story.sidecar.change_identity(story.now);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (200, false));
}

#[test]
fn writing_a_lease_back_as_it_is_does_not_make_a_standby_its_holder() {
    let mut story = Story::standby();
    let unchanged = Request::new(http::Method::PUT, story.server.stored().clone());
    assert_eq!(story.send(&unchanged).code, 200);
    story.pass(LEASE + RETRY);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
}

#[test]
fn a_standby_whose_watch_hangs_lets_no_takeover_pass_on_an_old_record() {
    let mut story = Story::watching_standby();
    story.is_watch_held = true;
    story.pass(STRETCH);
    let renewal = Request::write(Some(story.server.stored()), "other", STRETCHED, 60_000);
    story.server.execute(&renewal);
    story.pass(LEASE);
    let patch = serde_json::json!({"spec": {"holderIdentity": "me"}});
    let takeover = Request::new(http::Method::PATCH, patch);
    assert_eq!(outcome(&story.send(&takeover)), (409, true));
}

#[test]
fn a_standby_whose_watch_hangs_refuses_a_takeover_that_names_a_newer_version() {
    let mut story = Story::watching_standby();
    story.is_watch_held = true;
    let renewal = Request::write(Some(story.server.stored()), "other", STRETCHED, 6_000);
    story.seen = Some(story.server.execute(&renewal).body);
    story.pass(LEASE);
    assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
}

#[test]
fn a_former_holder_does_not_take_the_lease_back_on_its_own_old_record() {
    let mut story = Story::new(stretching(STRETCH));
    story.renew();
    story.pass(LEASE + TICK);
    let rivals = Request::write(Some(story.server.stored()), "other", STRETCHED, 20_000);
    story.server.execute(&rivals.marked(D));
    let patch = serde_json::json!({"spec": {"holderIdentity": "me"}});
    let takeover = Request::new(http::Method::PATCH, patch);
    assert_eq!(outcome(&story.send(&takeover)), (409, true));
}

#[test]
fn a_takeover_without_a_version_is_refused_just_after_a_stretch_has_ended() {
    let mut story = Story::standby();
    story.pass(LEASE + RETRY);
    let plain = Request::write(story.seen.as_ref(), "other", D, 17_000);
    story.server.execute(&plain);
    let patch = serde_json::json!({"spec": {"holderIdentity": "me"}});
    let takeover = Request::new(http::Method::PATCH, patch);
    assert_eq!(outcome(&story.send(&takeover)), (409, true));
    story.pass(LEASE + TICK);
    assert_eq!(outcome(&story.send(&takeover)), (200, false));
}

#[test]
fn a_takeover_waits_after_an_admin_edits_a_stretched_lease_and_leaves_its_renew_time() {
    for (new_holder, seconds, has_restarted) in [
        ("maintenance", D, false),
        ("maintenance", D, true),
        ("other", D, false),
        ("other", 1, false),
    ] {
        let mut story = Story::standby();
        story.pass(LEASE * 2);
        let mut edited = story.server.stored().clone();
        edited["spec"]["holderIdentity"] = new_holder.into();
        edited["spec"]["leaseDurationSeconds"] = seconds.into();
        story.server.execute(&Request::new(Method::PUT, edited));
        if has_restarted {
            story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
        }
        story.pass(TICK);
        story.send(&Request::get());

        story.pass(LEASE - TICK);
        assert_eq!(outcome(&story.send(&story.write_as("me"))), (409, true));
        story.pass(TICK * 2);
        assert_eq!(outcome(&story.send(&story.write_as("me"))), (200, false));
    }
}

#[test]
fn a_rival_in_the_leaders_pod_that_lists_leases_is_guarded() {
    let mut story = Story::leader();
    let list = Request {
        name: String::new(),
        ..Request::get()
    };
    drop(story.forward(&list));
    assert!(story.renew().is_local);
    assert_eq!(outcome(&story.send(&story.write_as("rival"))), (409, true));
}
