//! Which Leases are stretched, and by how much.

use std::time::Duration;

use serde_json::json;

use super::{
    RETRY,
    server::{Request, seconds},
    sidecar::{Sidecar, stretching},
    story::{D, STRETCH, STRETCHED, Story},
};
use crate::engine::Reason;

/// Whether ten renewals with this edit are each stored as they were written.
fn passes_untouched(reads_first: bool, edit: impl Fn(&mut Request)) -> bool {
    let mut story = Story::new(stretching(STRETCH));
    (0..10).all(|_| {
        let mut renewal = story.next_renewal();
        edit(&mut renewal);
        let read = Request {
            name: renewal.name.clone(),
            ..Request::get()
        };
        let is_read_locally = reads_first && story.send(&read).is_local;
        !is_read_locally
            && !story.send(&renewal).is_local
            && story.server.stored()["spec"] == renewal.body["spec"]
    })
}

#[test]
fn only_the_election_of_a_client_go_that_obeys_the_record_is_stretched() {
    assert!(!passes_untouched(false, |_| {}));
    assert!(passes_untouched(true, |_| {}));
    for agent in [
        "OpenAPI-Generator/34.1.0/python",
        "fabric8-kubernetes-client/7.0.0",
        "",
    ] {
        assert!(passes_untouched(false, |it| it.agent = agent), "{agent}");
    }
    for change in [
        json!({"spec": {"acquireTime": null}}),
        json!({"spec": {"leaseTransitions": null}}),
        json!({"spec": {"strategy": "OldestEmulationVersion"}}),
        json!({"spec": {"holderIdentity": "lock"}}),
        json!({"spec": {"holderIdentity": "lock_6f1c"}}),
        json!({"metadata": {"labels": {"ring": "a"}}}),
        json!({"metadata": {"ownerReferences": [{"kind": "Node"}]}}),
    ] {
        let edit = |it: &mut Request| json_patch::merge(&mut it.body, &change);
        assert!(passes_untouched(false, edit), "{change}");
    }
}

#[test]
fn a_short_lease_is_stretched_by_eight_times_its_duration() {
    let mut story = Story::new(stretching(Duration::from_mins(2)));
    let mut forwards = Vec::new();
    for second in 0..90 {
        story.pass(Duration::from_secs(1));
        let mut renewal = story.write_as("me");
        renewal.body["spec"]["leaseDurationSeconds"] = 5.into();
        if !story.send(&renewal).is_local {
            forwards.push(second);
        }
    }
    assert_eq!(seconds(story.server.stored()), 45);
    assert_eq!(
        forwards[forwards.len() - 1] - forwards[forwards.len() - 2],
        40
    );
}

#[test]
fn a_holder_that_copies_the_stored_duration_gets_the_original_back() {
    let mut story = Story::leader();
    for generation in 0..3 {
        // Its pod is lost, and the next waits for the record to run out.
        story.sidecar = Sidecar::new(stretching(STRETCH), story.now);
        story.send(&Request::get());
        story.pass(Duration::from_secs(STRETCHED + 1));
        for _ in 0..6 {
            let mut renewal = story.write_as(&format!("pod {generation}"));
            let copied = seconds(story.seen.as_ref().unwrap());
            renewal.body["spec"]["leaseDurationSeconds"] = copied.into();
            assert_eq!(seconds(&story.send(&renewal).body), D);
            // It may count on what it has asked for.
            assert!((copied..=STRETCHED).contains(&seconds(story.server.stored())));
            story.pass(RETRY);
        }
        assert_eq!(seconds(story.server.stored()), STRETCHED);
    }
    story.stop();
    story.hand_backs();
    assert_eq!(seconds(story.server.stored()), D);
}

#[test]
fn so_does_one_that_reads_before_each_write() {
    let mut story = Story::standby();
    story.pass(Duration::from_secs(STRETCHED + 1));
    for _ in 0..2 {
        let copied = seconds(&story.send(&Request::get()).body);
        let mut renewal = story.next_renewal();
        renewal.body["spec"]["leaseDurationSeconds"] = copied.into();
        assert!(story.send(&renewal).is_success());
    }
    assert_eq!(seconds(story.server.stored()), D);
}

#[test]
fn a_lock_that_is_read_from_an_informer_is_stretched_for_one_renewal_at_most() {
    let mut story = Story::leader();
    for _ in 0..10 {
        story.seen = story.server.lease.clone();
        assert!(!story.renew().is_local);
        assert_eq!(seconds(story.server.stored()), D);
    }
}

#[test]
fn a_reply_that_comes_after_the_next_read_does_not_hide_that_read() {
    let mut story = Story::new(stretching(STRETCH));
    for round in 0..10 {
        let renewal = story.next_renewal();
        let write = story.forward(&renewal);
        let stored = story.server.execute(&write.1);
        let read = story.forward(&Request::get());
        story.reply(write, stored.clone());
        story.reply(read, stored);
        assert_eq!(seconds(story.server.stored()), D, "round {round}");
    }
    assert_eq!(story.sidecar.last_reason, Some(Reason::AlwaysForwarded));
}
