//! One story for each rule but the first and the last, which are in `elections` and `takeovers`.

use std::time::Duration;

use serde_json::json;

use super::{
    LEASE, RETRY,
    server::{Request, Response, Server, holder, seconds, version},
    sidecar::{Forward, stretching},
    story::{D, NO_CACHE, STRETCH, STRETCHED, Story, outcome},
};
use crate::engine::{Caller, Reason, Settings, TICK};

#[test]
fn a_renewal_is_stored_longer_and_shown_as_it_was_written() {
    let mut story = Story::elected(stretching(STRETCH - TICK));
    let renewal = story.next_renewal();
    let response = story.send(&renewal);
    assert_eq!(story.sidecar.last_reason, Some(Reason::Stretched));
    assert_eq!(response.body["spec"], renewal.body["spec"]);
    let mut stored = response.body;
    stored["spec"]["leaseDurationSeconds"] = STRETCHED.into();
    stored["metadata"]["annotations"] = json!({"kube-hush/stretched": "from=15 to=75"});
    assert_eq!(*story.server.stored(), stored);
}

#[test]
fn renewals_and_reads_are_answered_with_the_last_renewal_and_the_real_version() {
    let mut story = Story::leader();
    let requests = story.server.requests;
    for _ in 0..5 {
        let renewal = story.next_renewal();
        assert_eq!(story.send(&renewal).body, renewal.body);
        assert_eq!(story.send(&Request::get()).body, renewal.body);
        assert_eq!(version(&renewal.body), story.server.version());
    }
    assert_eq!(story.server.requests, requests);
}

#[test]
fn answers_end_a_stretch_after_the_sending_however_late_the_reply() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    let (forward, sent) = (story.forward(&renewal), story.now);
    let response = story.server.execute(&forward.1);
    story.pass(RETRY * 4 + TICK);
    story.reply(forward, response);
    while story.renew().is_local {
        assert!(story.now < sent + STRETCH);
    }
    assert!(story.now >= sent + STRETCH);
    assert!(story.renew().is_local);
    assert!(story.hand_backs().is_empty());
}

#[test]
fn every_other_write_is_forwarded_as_it_is_and_ends_the_answers() {
    let changes = [
        json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}}),
        json!({"spec": {"leaseDurationSeconds": D + 1}}),
        json!({"spec": {"leaseTransitions": 1}}),
        json!({"spec": {"renewTime": null}}),
        json!({"spec": {"renewTime": "2030-01-01T00:01:00Z"}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"uid": "another"}}),
        json!({"metadata": {"resourceVersion": "1"}}),
        json!({"kind": "Secret"}),
    ];
    type Edit = Box<dyn Fn(&mut Request)>;
    let mut edits: Vec<Edit> = vec![
        Box::new(|it| it.query = "dryRun=All"),
        Box::new(|it| it.header = NO_CACHE),
        Box::new(|it| it.caller = Caller::Other),
        Box::new(|it| it.method = http::Method::PATCH),
    ];
    for change in changes {
        edits.push(Box::new(move |it| json_patch::merge(&mut it.body, &change)));
    }
    for edit in edits {
        let mut story = Story::leader();
        let mut write = story.next_renewal();
        edit(&mut write);
        assert_eq!(story.forward(&write).1.body, write.body);
        assert!(!story.renew().is_local, "{write:?}");
    }
}

#[test]
fn a_failed_forward_extends_nothing() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    let forward = story.forward(&renewal);
    assert_eq!(seconds(&forward.1.body), STRETCHED);
    story.reply(forward, Response::failure(500));
    assert!(!story.renew().is_local);
}

#[test]
fn a_stretch_that_admission_has_undone_covers_nothing() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    let (forward, response) = (story.forward(&renewal), story.server.execute(&renewal));
    story.reply(forward, response);
    assert!(!story.renew().is_local);
}

#[test]
fn after_a_lost_reply_the_operator_is_still_shown_its_own_duration() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    let Forward(ticket, stretched) = story.forward(&renewal);
    story.server.execute(&stretched);
    drop(ticket);
    assert_eq!(outcome(&story.renew()), (409, false));
    assert_eq!(
        story.send(&Request::get()).body["spec"],
        renewal.body["spec"]
    );
    assert_eq!(outcome(&story.renew()), (200, false));
}

#[test]
fn an_annotation_by_hand_is_kept_and_shown_with_the_last_renewal() {
    let mut story = Story::leader();
    let last = story.renew().body;
    story.server.annotate();
    assert_eq!(outcome(&story.renew()), (409, false));
    let shown = story.send(&Request::get()).body;
    assert_eq!(shown["spec"], last["spec"]);
    assert!(shown["metadata"]["annotations"]["at"].is_string());
    story.stop();
    assert_eq!(story.hand_backs()[0].body, shown);
}

#[test]
fn a_stop_or_a_silence_hands_back_the_last_renewal_once() {
    let ends: [fn(&mut Story); 2] = [Story::stop, |story| story.pass(LEASE / 3 + TICK)];
    for end in ends {
        let mut story = Story::leader();
        let last = story.renew().body;
        end(&mut story);
        let [hand_back] = &story.hand_backs()[..] else {
            panic!("not one hand-back");
        };
        assert_eq!(hand_back.body, last);
        let renewal = story.next_renewal();
        story.forward(&renewal);
        story.pass(LEASE);
        assert!(story.hand_backs().is_empty());
    }
}

#[test]
fn a_hand_back_is_tried_until_the_stretch_runs_out() {
    let mut story = Story::leader();
    let (start, mut last_try) = (story.now, story.now);
    for _ in 0..400 {
        story.pass(TICK);
        if story.fail_hand_backs() > 0 {
            last_try = story.now;
        }
    }
    assert!((STRETCHED..=STRETCHED + 2).contains(&(last_try - start).as_secs()));
}

#[test]
fn a_hand_back_clears_the_holder_only_once_it_has_tried_in_vain_for_its_whole_duration() {
    for (silence, has_tried, left) in [
        (LEASE - TICK, true, "me"),
        (LEASE + TICK, true, ""),
        (LEASE + TICK, false, "me"),
    ] {
        let mut story = Story::leader();
        story.renew();
        let renewal = story.next_renewal();
        if has_tried {
            story.sidecar.is_healthy = false;
            drop(story.forward(&renewal));
        }
        // The duration counts from that try, as client-go's deadline does.
        story.pass(silence - RETRY - TICK);
        story.fail_hand_backs();
        story.pass(RETRY + TICK);
        story.hand_backs();
        let stored = story.server.stored();
        assert_eq!((holder(stored), seconds(stored)), (left, D));
        assert!(stored["metadata"]["annotations"].is_null());
    }
}

#[test]
fn a_hand_back_leaves_the_holder_while_its_read_before_a_release_hangs() {
    let mut story = Story::leader();
    let renewal = story.next_renewal();
    story.sidecar.is_healthy = false;
    drop(story.forward(&renewal));
    let _hanging = story.forward(&Request::get());
    story.pass(LEASE);
    story.fail_hand_backs();
    story.pass(RETRY + TICK);
    story.hand_backs();
    let stored = story.server.stored();
    assert_eq!((holder(stored), seconds(stored)), ("me", D));
}

#[test]
fn a_renewal_is_expected_until_one_fails_or_the_lease_is_handed_back() {
    let expects = |story: &mut Story| {
        (story.sidecar).enter(story.now, |engine, _| engine.expects_lease_renewal())
    };
    assert!(!expects(&mut Story::standby()));

    let mut story = Story::leader();
    story.renew();
    assert!(expects(&mut story));
    let renewal = story.next_renewal();
    story.sidecar.is_healthy = false;
    drop(story.forward(&renewal));
    assert!(!expects(&mut story));

    let mut story = Story::leader();
    story.pass(LEASE / 2);
    assert!(!expects(&mut story));
}

#[test]
fn a_stretch_whose_reply_was_lost_is_handed_back_too() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    let Forward(ticket, stretched) = story.forward(&renewal);
    story.server.execute(&stretched);
    drop(ticket);
    story.pass(LEASE / 2);
    story.hand_backs();
    assert_eq!(story.server.stored()["spec"], renewal.body["spec"]);
}

#[test]
fn a_hand_back_spares_the_stretch_of_a_successor_with_the_same_name() {
    let mut story = Story::leader();
    story.pass(LEASE * 2);
    let successors = Request::write(Some(story.server.stored()), "me", STRETCHED, 99_000);
    story.server.execute(&successors);
    assert!(story.hand_backs().is_empty());
}

#[test]
fn a_pause_gives_no_conflict_unless_someone_else_has_written() {
    for (pause, is_edited, code) in [(7, false, 200), (20, false, 200), (7, true, 409)] {
        let mut story = Story::leader();
        story.renew();
        story.pass(Duration::from_secs(pause));
        assert_eq!(story.hand_backs().len(), 1);
        if is_edited {
            story.server.annotate();
        }
        assert_eq!(outcome(&story.send(&story.write_as("me"))), (code, false));
    }
}

#[test]
fn each_local_renewal_has_a_health_check_of_its_own() {
    let mut story = Story::leader();
    for count in 1..5 {
        assert!(story.renew().is_local);
        assert_eq!(story.sidecar.health_checks, count);
    }
    story.sidecar.is_healthy = false;
    assert_eq!(outcome(&story.renew()), (200, false));
    assert_eq!(seconds(story.server.stored()), D);
}

#[test]
fn where_health_checks_never_pass_they_become_rare() {
    let mut story = Story::leader();
    story.sidecar.is_healthy = false;
    assert!((0..600).all(|_| !story.renew().is_local));
    assert!(story.sidecar.health_checks < 10);
}

#[test]
fn a_watch_that_does_not_show_the_stretch_itself_covers_no_renewal() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    story.is_watch_held = true;
    story.send(&renewal);
    assert_eq!(seconds(story.server.stored()), STRETCHED);
    assert!(!story.renew().is_local);
}

#[test]
fn a_hand_back_does_not_race_a_release() {
    for (is_released, header) in [
        (true, None),
        (false, None),
        (true, NO_CACHE),
        (false, NO_CACHE),
    ] {
        let mut story = Story::leader();
        let mut release = Request::write(story.seen.as_ref(), "", 1, 0);
        release.header = header;
        let forward = story.forward(&release);
        story.stop();
        story.pass(LEASE);
        assert!(story.hand_backs().is_empty());
        let response = match is_released {
            true => story.server.execute(&release),
            false => Response::failure(500),
        };
        story.reply(forward, response);
        assert_eq!(story.hand_backs().len(), usize::from(!is_released));
    }
}

#[test]
fn a_write_that_is_abandoned_does_not_keep_the_lease_from_being_handed_back() {
    let mut story = Story::leader();
    let forward = story.forward(&Request::write(story.seen.as_ref(), "", 1, 0));
    story.stop();
    drop(forward);
    story.stop();
    assert_eq!(story.hand_backs().len(), 1);
}

#[test]
fn a_slow_renewer_costs_no_more_than_directly() {
    let mut story = Story::leader();
    let mut requests = Vec::new();
    for _ in 0..6 {
        let before = story.server.requests;
        story.pass(LEASE * 2 / 3);
        story.hand_backs();
        assert!(story.send(&story.write_as("me")).is_success());
        requests.push(story.server.requests - before);
    }
    assert_eq!(requests[1..], [1; 5]);
}

#[test]
fn one_that_renews_three_times_in_a_lease_is_answered() {
    let mut story = Story::leader();
    story.pass(RETRY);
    for _ in 0..5 {
        assert!(story.renew().is_local);
        story.pass(LEASE / 3 - RETRY);
    }
    assert!(story.hand_backs().is_empty());
}

#[test]
fn a_seizure_or_a_deletion_is_heard_at_once_and_not_undone() {
    for act in [Server::seize, Server::delete] {
        let mut story = Story::leader();
        act(&mut story.server);
        assert_eq!(outcome(&story.renew()), (409, false));
        story.stop();
        story.hand_backs();
        if let Some(stored) = &story.server.lease {
            assert_eq!((holder(stored), seconds(stored)), ("a person", D));
        }
    }
}

#[test]
fn what_any_read_has_shown_counts_before_the_watch_tells() {
    let edits: [fn(&mut Request); 4] = [
        |it| it.header = NO_CACHE,
        |it| it.header = Some(("accept", "application/json")),
        |it| it.caller = Caller::Other,
        |it| it.query = "resourceVersion=0",
    ];
    for (edit, act) in edits
        .iter()
        .flat_map(|it| [Server::seize, Server::delete].map(|act| (it, act)))
    {
        let mut story = Story::leader();
        let (renewal, mut read) = (story.next_renewal(), Request::get());
        edit(&mut read);
        story.is_watch_held = true;
        story.send(&read);
        assert!(story.send(&renewal).is_local, "{read:?}");
        act(&mut story.server);
        story.send(&read);
        // After a seizure, the guard may be the one that says so.
        let (code, is_local) = outcome(&story.send(&renewal));
        assert_eq!(code, 409, "{read:?}");
        assert!(!is_local || story.server.lease.is_some(), "{read:?}");
    }
}

#[test]
fn a_watch_that_has_outlived_a_restore_backs_no_stretch() {
    let mut story = Story::leader();
    for _ in 0..50 {
        story.server.annotate();
    }
    story.pass(RETRY);
    story.server.rewind_to(2);
    story.sidecar.heard = 0;
    story.send(&Request::get());
    for _ in 0..10 {
        assert_eq!(story.renew().code, 200);
    }
    story.server.delete();
    assert!(!story.renew().is_local);
}

#[test]
fn a_new_identity_is_answered_nothing_of_the_old_ones() {
    let mut story = Story::leader();
    story.sidecar.change_identity(story.now);
    assert!(!story.send(&Request::get()).is_local);
    assert_eq!(outcome(&story.renew()), (200, false));
}

#[test]
fn without_a_watch_the_lease_is_the_operators_again() {
    let losses: [fn(&mut Story); 2] = [
        |story| story.sidecar.cut_watches(story.now),
        // A pause.
        |story| story.now += RETRY,
    ];
    for lose in losses {
        let mut story = Story::leader();
        lose(&mut story);
        story.is_watch_held = true;
        assert_eq!(outcome(&story.renew()), (200, false));
        assert_eq!(seconds(story.server.stored()), D);
        story.is_watch_held = false;
        assert!((0..4).any(|_| story.renew().is_local));
    }
}

#[test]
fn without_the_right_to_watch_nothing_is_stretched() {
    let mut story = Story::new(stretching(STRETCH));
    story.sidecar.may_watch = false;
    for _ in 0..10 {
        assert!(!story.renew().is_local && !story.send(&Request::get()).is_local);
        assert_eq!(seconds(story.server.stored()), D);
    }
}

#[test]
fn a_standbys_reads_are_answered_until_the_lease_changes() {
    let mut story = Story::standby();
    let poll = |story: &mut Story| {
        story.pass(RETRY);
        let response = story.send(&Request::get());
        assert_eq!(response.body, *story.server.stored());
        response.is_local
    };
    assert_eq!(
        [(); 4].map(|()| poll(&mut story)),
        [false, false, true, true]
    );
    story.server.annotate();
    assert_eq!([(); 2].map(|()| poll(&mut story)), [false, true]);
}

#[test]
fn a_standby_reads_nothing_older_than_another_read_has_shown_while_the_watch_lags() {
    let mut story = Story::watching_standby();
    story.is_watch_held = true;
    story.server.annotate();
    assert!(story.send(&Request::get()).is_local);
    story.send(&Request {
        caller: Caller::Other,
        ..Request::get()
    });
    let response = story.send(&Request::get());
    assert!(!response.is_local);
    assert_eq!(response.body, *story.server.stored());
}

#[test]
fn the_reply_to_another_caller_answers_no_read() {
    let mut story = Story::watching_standby();
    story.server.annotate();
    let other = Request {
        caller: Caller::Other,
        ..Request::get()
    };
    let reads = [&other, &other, &Request::get(), &other, &Request::get()];
    let are_local = reads.map(|read| story.send(read).is_local);
    assert_eq!(are_local, [false, false, false, false, true]);
}

#[test]
fn observe_mode_changes_nothing_and_counts_what_enforcing_would_answer() {
    let mut enforcing = Story::elected(stretching(STRETCH));
    let mut story = Story::elected(Settings {
        observe_only: true,
        ..stretching(STRETCH)
    });
    let mut observed = 0;
    for _ in 0..70 {
        let renewal = story.next_renewal();
        assert!(!story.send(&renewal).is_local);
        assert_eq!(story.server.stored()["spec"], renewal.body["spec"]);
        observed += usize::from(story.sidecar.last_reason == Some(Reason::Observed));
    }
    assert_eq!(
        observed,
        (0..70).filter(|_| enforcing.renew().is_local).count()
    );
    story.stop();
    assert!(story.hand_backs().is_empty());
}

#[test]
fn a_stretch_whose_mark_admission_has_removed_covers_nothing() {
    let mut story = Story::elected(stretching(STRETCH));
    let renewal = story.next_renewal();
    let mut forward = story.forward(&renewal);
    forward.1.body["metadata"]["annotations"].take();
    let response = story.server.execute(&forward.1);
    story.reply(forward, response);
    assert!(!story.renew().is_local);
}

#[test]
fn no_stretch_begins_while_a_hand_back_is_in_flight() {
    let mut story = Story::leader();
    story.pass(LEASE / 3 + TICK);
    assert_eq!(story.sidecar.hand_backs.len(), 1);
    let renewal = story.write_as("me");
    assert_eq!(story.forward(&renewal).1.body, renewal.body);
}
