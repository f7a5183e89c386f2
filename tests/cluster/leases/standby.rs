//! A candidate that waits for another's Lease.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};
use testbed::server::respond;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Call, Fixture, eventually};

use super::candidate::{Candidate, Spec};
use super::{FORMS, SECONDS, STRETCH, STRETCHED, path, stored};

#[tokio::test]
async fn its_reads_are_replayed_until_the_lease_changes() {
    for form in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[STRETCH]).await;
        let mut leader = Candidate::stretched_elsewhere(&t, form, SECONDS, STRETCHED).await;
        let read = leader.get();
        let answer = proxy.until_local(&read).await;
        assert_eq!(answer.body, t.admin.send(&read).await.body);
        let before = t.forwarded().len();
        proxy.send(&read).await.local();

        let renewed = leader.renew().await;
        eventually("the change", async || {
            proxy.send(&read).await.body == renewed.body
        })
        .await;
        assert_eq!(proxy.until_local(&read).await.body, renewed.body);
        assert_eq!(t.forwarded().len(), before + 1);
    }
}

#[tokio::test]
async fn its_takeover_of_a_valid_lease_gets_a_409_even_after_a_restart() {
    for form in FORMS {
        let t = Fixture::new().await;
        // An older sidecar's stretch has no mark, and is known by its length.
        let stretch = format!("--stretch-leases={SECONDS}s");
        let mut proxy = t.proxy(&[&stretch]).await;
        let mut leader = Candidate::holding(&t, &t.admin, form, 2 * SECONDS).await;
        let mut standby = Candidate::new(&t, &proxy.client, form, SECONDS).await;
        let refusal = standby.renew().await.local();
        assert_eq!(refusal.status, 409);
        assert_eq!(refusal.json()["reason"], "Conflict");
        proxy.restart().await;
        assert_eq!(standby.renew().await.local().status, 409);
        assert!(t.forwarded().iter().all(|record| !record.is_write()));

        // After a hand-back, the client's own wait is long enough.
        leader.seconds = SECONDS;
        leader.renew().await;
        eventually("the hand-back", async || {
            Spec::of(&standby.read().await) == leader.written()
        })
        .await;
        standby.renew().await.forwarded();
        assert_eq!(Spec::of_json(&stored(&t).await), standby.written());
    }
}

#[tokio::test]
async fn its_takeover_is_refused_with_no_cache_and_with_an_unknown_token_too() {
    for form in FORMS {
        let t = Fixture::new().await;
        let mut proxy = t.proxy(&[STRETCH]).await;
        Candidate::stretched_elsewhere(&t, form, SECONDS, STRETCHED).await;
        let takeover = Candidate::new(&t, &t.admin, form, SECONDS).await.put();
        let no_cache = takeover.clone().header("cache-control", "no-cache");
        assert_eq!(proxy.send(&no_cache).await.local().status, 409);
        proxy.restart().await;
        let other = proxy.client.with_token(&t.plane.new_operator().token);
        assert_eq!(other.send(&takeover).await.local().status, 409);
        assert_eq!(Spec::of_json(&stored(&t).await).holder, "leader");
    }
}

#[tokio::test]
async fn its_takeover_fails_as_the_read_before_it_does_if_that_may_pass() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[STRETCH]).await;
    Candidate::stretched_elsewhere(&t, JSON, SECONDS, STRETCHED).await;
    let takeover = Candidate::new(&t, &t.admin, JSON, SECONDS).await.put();
    for (code, media) in [
        (401, JSON),
        (408, JSON),
        (429, JSON),
        (503, JSON),
        (403, "text/html"),
        (404, "text/plain"),
    ] {
        relay.intercept(move |call, upstream| async move {
            match call.method == Method::GET && call.path().contains("/leases/") {
                true => Ok(respond(code, media, "{}")),
                false => upstream.forward(call).await,
            }
        });
        assert_eq!(proxy.send(&takeover).await.status, code);
        assert_eq!(Spec::of_json(&stored(&t).await).holder, "leader");
    }
}

#[tokio::test]
async fn its_takeover_is_refused_however_it_is_spelled() {
    let metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    for (kind, header) in [
        (json!(null), ("accept", JSON)),
        (json!(""), ("accept", JSON)),
        (json!("Lease"), ("accept", "application/yaml")),
        (json!("Lease"), ("accept", metadata)),
        (json!("Lease"), ("content-encoding", "identity")),
    ] {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[STRETCH]).await;
        Candidate::stretched_elsewhere(&t, JSON, SECONDS, STRETCHED).await;
        let mut lease = stored(&t).await;
        (lease["kind"], lease["spec"]["holderIdentity"]) = (kind, json!("standby"));
        let takeover = Call::put(&path(&t), &lease).header(header.0, header.1);
        assert_eq!(proxy.send(&takeover).await.status, 409, "{header:?}");
    }
}

#[tokio::test]
async fn its_takeover_is_refused_by_whatever_means_and_its_other_writes_are_not() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[STRETCH]).await;
    Candidate::stretched_elsewhere(&t, JSON, SECONDS, STRETCHED).await;
    let (path, mut lease) = (path(&t), stored(&t).await);
    lease["metadata"]["managedFields"].take();
    let with = |change: Value| {
        let mut lease = lease.clone();
        json_patch::merge(&mut lease, &change);
        lease
    };
    let seizure = json!({"spec": {"holderIdentity": "standby"}});
    let padded = |bytes| {
        let annotations = json!({"a": "b".repeat(bytes)});
        with(json!({"spec": seizure["spec"], "metadata": {"annotations": annotations}}))
    };
    let yaml = serde_saphyr::to_string(&with(seizure.clone())).unwrap();
    let replace = json!([{"op": "replace", "path": "/spec/holderIdentity", "value": "standby"}]);
    // The first comes before the proxy has seen the Lease.
    for takeover in [
        Call::delete(&path),
        (Call::delete(&path).query("dryRun=All")).body("application/json", "{}"),
        Call::merge_patch(&path, &seizure),
        Call::strategic_patch(&path, &seizure),
        Call::json_patch(&path, &replace),
        Call::apply(&path, &with(seizure.clone())),
        Call::new(Method::PUT, &path).body("application/yaml", yaml),
        Call::put(&path, &padded(17 << 10)),
        Call::put(&path, &padded(100 << 10)),
        Call::put(&path, &with(json!({"spec": {"holderIdentity": null}}))),
        Call::merge_patch(&path, &json!({"spec": {"holderIdentity": null}})),
    ] {
        assert_eq!(proxy.send(&takeover).await.local().status, 409);
    }
    let annotation = json!({"metadata": {"annotations": {"a": "b"}}});
    proxy
        .send(&Call::merge_patch(&path, &annotation))
        .await
        .ok();
    assert_eq!(
        proxy.send(&Call::merge_patch(&path, &seizure)).await.status,
        409
    );
}

#[tokio::test]
async fn a_long_lock_that_no_proxy_has_stretched_is_not_guarded() {
    for form in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[STRETCH]).await;
        Candidate::holding(&t, &t.admin, form, 3600).await;
        let mut next = Candidate::new(&t, &proxy.client, form, 3600).await;
        assert_eq!(next.renew().await.forwarded().status, 200);
    }
}

#[tokio::test]
async fn reads_in_two_encodings_do_not_start_the_wait_afresh() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[STRETCH]).await;
    Candidate::stretched_elsewhere(&t, PROTOBUF, 1, 2).await;
    let other = proxy.client.with_token(&t.plane.new_operator().token);
    let mut standby = Candidate::new(&t, &other, PROTOBUF, 1).await;
    eventually("a takeover", async || {
        other.get(&path(&t)).await;
        standby.read().await;
        standby.renew().await.status == 200
    })
    .await;
}

#[tokio::test]
async fn it_takes_over_once_the_record_has_run_out() {
    let check = async |form| {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[STRETCH]).await;
        Candidate::stretched_elsewhere(&t, form, 1, 2).await;
        let start = Instant::now();
        let mut standby = Candidate::new(&t, &proxy.client, form, 1).await;
        eventually("a takeover", async || standby.renew().await.status == 200).await;
        assert!(start.elapsed() >= Duration::from_secs(2));
        assert_eq!(t.forwarded().iter().filter(|it| it.is_write()).count(), 1);
    };
    tokio::join!(check(JSON), check(PROTOBUF));
}

#[tokio::test]
async fn one_behind_the_leaders_own_proxy_is_refused_if_it_has_missed_the_renewals() {
    let (t, proxy, mut leader) = super::leader(PROTOBUF, &[]).await;
    let mut standby = Candidate::new(&t, &proxy.client, JSON, SECONDS).await;
    assert_eq!(standby.renew().await.local().status, 409);
    assert_eq!(leader.renew().await.local().status, 200);
}

#[tokio::test]
async fn the_holder_may_name_its_successor() {
    for form in FORMS {
        let (t, _proxy, mut leader) = super::leader(form, &[]).await;
        leader.name = "heir";
        assert_eq!(leader.renew().await.forwarded().status, 200);
        assert_eq!(Spec::of_json(&stored(&t).await), leader.written());
    }
}
