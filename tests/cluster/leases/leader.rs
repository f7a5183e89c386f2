//! What the holder of a Lease is shown, and what is stored for it.

use serde_json::json;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Call, Fixture, eventually, eventually_some};

use super::candidate::{Candidate, Spec};
use super::{
    FORMS, MARK, SECONDS, STRETCH, STRETCHED, collection, leader, path, stored, stored_seconds,
};

/// The status codes of the PUTs that have reached the apiserver, hand-backs included.
fn updates(t: &Fixture) -> Vec<u16> {
    let requests = t.plane.audit.requests(&t.user.name).into_iter();
    let updates = requests.filter(|it| it.verb == "update");
    updates.map(|it| it.response.code).collect()
}

#[tokio::test]
async fn one_stored_renewal_stands_for_those_that_follow() {
    for form in FORMS {
        let (t, proxy, mut leader) = leader(form, &[]).await;
        let (lease, before) = (stored(&t).await, t.forwarded().len());
        assert_eq!(lease["spec"]["leaseDurationSeconds"], STRETCHED);
        assert_eq!(lease["metadata"]["annotations"][MARK], "from=900 to=1500");
        for _ in 0..5 {
            let (renewed, read) = (leader.renew().await.local(), leader.read().await.local());
            assert_eq!(renewed.header("content-type"), Some(form));
            assert_eq!(Spec::of(&renewed), leader.written());
            assert_eq!(read.body, renewed.body);
        }
        assert_eq!(t.forwarded().len(), before);
        assert_eq!(stored(&t).await, lease);
        let reason = [("reason", "stretched")];
        let metrics = proxy.metrics().await;
        assert_eq!(
            metrics.count("kube_hush_forwarded_requests_total", &reason),
            1
        );

        // The apiserver takes what the operator was shown, so its version is the real one.
        leader.client = t.admin.clone();
        assert_eq!(Spec::of(&leader.renew().await), leader.written());
    }
}

#[tokio::test]
async fn the_next_stretch_follows_with_one_request() {
    for form in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&["--stretch-leases=1500ms"]).await;
        let mut leader = Candidate::holding(&t, &proxy.client, form, SECONDS).await;
        leader.until_local().await;
        let before = t.forwarded().len();
        let reply = eventually_some("the end of the stretch", async || {
            Some(leader.renew().await).filter(|reply| !reply.is_local())
        })
        .await;
        assert_eq!(Spec::of(&reply), leader.written());
        assert_eq!(t.forwarded().len(), before + 1);
        let longer = Spec {
            seconds: SECONDS + 2,
            ..leader.written()
        };
        assert_eq!(Spec::of_json(&stored(&t).await), longer);
    }
}

/// They miss the local renewals, so with the operator's duration the Lease would look expired.
#[tokio::test]
async fn lists_watches_and_another_encoding_show_the_stored_record() {
    for (form, other) in [(JSON, PROTOBUF), (PROTOBUF, JSON)] {
        let (t, proxy, mut leader) = leader(form, &["--cache-lists"]).await;
        let lease = stored(&t).await;
        let watch = Call::get(&collection(&t)).query("watch=true");
        let mut watch = proxy.client.stream(&watch).await;
        assert_eq!(watch.event().await.unwrap()["object"], lease);
        let list = proxy.client.get(&collection(&t)).await;
        assert_eq!(list["items"][0]["spec"], lease["spec"]);
        let read = proxy.send(&Call::get(&path(&t)).accept(other)).await;
        assert_eq!(Spec::of(&read), Spec::of_json(&lease));
        leader.renew().await.local();

        // A duration that is copied from there never grows, and the reply shows the original.
        leader.seconds = STRETCHED;
        for _ in 0..3 {
            let shown = Spec::of(&leader.renew().await.forwarded());
            assert_eq!((shown.seconds, shown.clock), (SECONDS, leader.clock));
            let event = watch.event().await.unwrap();
            assert_eq!(Spec::of_json(&event["object"]), leader.written());
        }
    }
}

#[tokio::test]
async fn a_release_is_stored_at_once_and_not_undone() {
    for form in FORMS {
        let (t, proxy, mut leader) = leader(form, &[]).await;
        (leader.name, leader.seconds) = ("", 1);
        leader.renew().await.forwarded();
        let before = updates(&t);
        proxy.stop().await.success();
        assert_eq!(updates(&t), before);
        assert_eq!(Spec::of_json(&stored(&t).await), leader.written());
    }
}

#[tokio::test]
async fn sigterm_hands_back_the_last_renewal() {
    for form in FORMS {
        let (t, proxy, leader) = leader(form, &[]).await;
        let before = updates(&t).len();
        proxy.stop().await.success();
        assert_eq!(updates(&t)[before..], [200]);
        assert!(stored(&t).await["metadata"]["annotations"].is_null());
        assert_eq!(Spec::of_json(&stored(&t).await), leader.written());
    }
}

#[tokio::test]
async fn silence_hands_back_the_last_renewal_and_the_operator_can_go_on() {
    let check = async |form| {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[STRETCH]).await;
        let mut leader = Candidate::holding(&t, &proxy.client, form, 6).await;
        leader.until_local().await;
        eventually("a hand-back", async || stored_seconds(&t).await == 6).await;
        assert_eq!(Spec::of_json(&stored(&t).await), leader.written());
        assert_eq!(leader.renew().await.forwarded().status, 200);
        leader.until_local().await;
        assert!(!proxy.log().contains("holderIdentity"));
    };
    tokio::join!(check(JSON), check(PROTOBUF));
}

/// A Lease that was seized gets its own duration back, and keeps its new holder.
async fn assert_not_undone(t: &Fixture, is_deleted: bool) {
    let stored = t.admin.send(&Call::get(&path(t))).await;
    if is_deleted {
        return assert_eq!(stored.status, 404);
    }
    let spec = Spec::of(&stored);
    assert_eq!((spec.holder.as_str(), spec.seconds), ("a person", SECONDS));
}

#[tokio::test]
async fn a_seizure_or_a_deletion_is_heard_long_before_the_stretch_ends() {
    for (form, is_deleted) in FORMS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (t, proxy, mut leader) = leader(form, &[]).await;
        let seizure = json!({"spec": {"holderIdentity": "a person"}});
        let call = match is_deleted {
            true => Call::delete(&path(&t)),
            false => Call::merge_patch(&path(&t), &seizure),
        };
        t.admin.send(&call).await.ok();
        let left = t.admin.send(&leader.get()).await;
        let reply = eventually_some("a forward", async || {
            Some(leader.renew().await).filter(|reply| !reply.is_local())
        })
        .await;
        assert_eq!(reply.status, 409);
        assert_eq!(leader.read().await.forwarded().body, left.body);
        proxy.stop().await.success();
        assert_not_undone(&t, is_deleted).await;
    }
}

#[tokio::test]
async fn a_hand_back_undoes_nothing_that_the_watch_has_yet_to_tell() {
    for (form, writes_uid, is_deleted) in [
        (PROTOBUF, true, false),
        (PROTOBUF, true, true),
        (PROTOBUF, false, true),
        (JSON, false, true),
    ] {
        let t = Fixture::new().await;
        let relay = t.relay();
        let proxy = t.proxy_via(&relay.url(), &[STRETCH]).await;
        let mut leader = Candidate::holding(&t, &proxy.client, form, SECONDS).await;
        leader.writes_uid = writes_uid;
        leader.until_local().await;
        relay.hold_own_watches();
        let seizure = json!({"spec": {"holderIdentity": "a person"}});
        let call = match is_deleted {
            true => Call::delete(&path(&t)),
            false => Call::merge_patch(&path(&t), &seizure),
        };
        t.admin.send(&call).await.ok();
        proxy.stop().await.success();
        assert_not_undone(&t, is_deleted).await;
    }
}

#[tokio::test]
async fn a_renewal_without_the_uid_is_handed_back_too() {
    for form in FORMS {
        let (t, proxy, mut leader) = leader(form, &[]).await;
        leader.writes_uid = false;
        leader.renew().await.local();
        proxy.stop().await.success();
        assert_eq!(Spec::of_json(&stored(&t).await), leader.written());
    }
}
