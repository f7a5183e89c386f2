//! When a Lease is left as it is.

use serde_json::json;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Call, Fixture, eventually};

use super::candidate::{Candidate, Spec};
use super::{FORMS, SECONDS, STRETCH, STRETCHED, leader, stored};

const ROUNDS: usize = 5;

/// Each renewal and read reaches the apiserver, and is stored and shown as it was written.
async fn assert_untouched(t: &Fixture, leader: &mut Candidate, edit: impl Fn(Call) -> Call) {
    for _ in 0..ROUNDS {
        for call in [leader.put(), leader.get()] {
            let reply = leader.send(&edit(call)).await.forwarded();
            assert_eq!(Spec::of(&reply), leader.written());
        }
        assert_eq!(Spec::of_json(&stored(t).await), leader.written());
    }
}

#[tokio::test]
async fn it_takes_the_right_to_list_and_watch_that_one_lease() {
    for rights in [&[][..], &["list"], &["list", "watch"]] {
        let mut t = Fixture::new().await;
        t.user = t.plane.new_unprivileged_user();
        let verbs = [&["get", "update"], rights].concat();
        let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]});
        let mut rules = json!([rule, rule]);
        rules[0]["verbs"] = json!(["create"]);
        (rules[1]["verbs"], rules[1]["resourceNames"]) = (json!(verbs), json!(["lock"]));
        t.grant(&t.user, Some(&t.namespace), rules).await;
        let proxy = t.proxy(&[STRETCH]).await;
        let mut leader = Candidate::holding(&t, &proxy.client, PROTOBUF, SECONDS).await;
        if rights.contains(&"watch") {
            leader.until_local().await;
            continue;
        }
        eventually("a refusal", async || {
            leader.renew().await.forwarded();
            proxy.metrics().await.watches("forbidden") > 0
        })
        .await;
        assert_untouched(&t, &mut leader, |call| call).await;
        let (metrics, reason) = (proxy.metrics().await, [("reason", "watch_forbidden")]);
        assert!(metrics.count("kube_hush_forwarded_requests_total", &reason) > 0);
    }
}

#[tokio::test]
async fn an_excluded_lease_is_not_even_watched() {
    for flags in [
        [STRETCH, "--exclude=leases"],
        ["--preset=quiet", "--stretch-leases=0"],
    ] {
        let t = Fixture::new().await;
        let proxy = t.proxy(&flags).await;
        let mut leader = Candidate::holding(&t, &proxy.client, JSON, STRETCHED).await;
        assert_untouched(&t, &mut leader, |call| call).await;
        let mut standby = Candidate::new(&t, &proxy.client, JSON, SECONDS).await;
        assert_eq!(standby.renew().await.forwarded().status, 200);
        let own = t.own_requests();
        assert!(own.iter().all(|it| it.object.resource != "leases"));
    }
}

#[tokio::test]
async fn the_preset_stretches_nothing_but_guards_what_an_older_one_has_stretched() {
    for form in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&["--preset=quiet"]).await;
        let mut leader = Candidate::holding(&t, &proxy.client, form, SECONDS + 120).await;
        assert_untouched(&t, &mut leader, |call| call).await;
        let other = t.proxy(&["--preset=quiet"]).await;
        let mut standby = Candidate::new(&t, &other.client, form, SECONDS).await;
        assert_eq!(standby.renew().await.local().status, 409);
        let own = t.own_requests();
        assert!(own.iter().all(|it| it.object.resource != "leases"));
    }
}

#[tokio::test]
async fn no_cache_reads_and_writes_what_is_stored() {
    for form in FORMS {
        let (t, _proxy, mut leader) = leader(form, &[]).await;
        let no_cache = |call: Call| call.header("cache-control", "no-cache");
        let read = leader.send(&no_cache(leader.get())).await.forwarded();
        assert_eq!(Spec::of(&read), Spec::of_json(&stored(&t).await));
        assert_untouched(&t, &mut leader, no_cache).await;
    }
}

#[tokio::test]
async fn another_caller_reads_and_writes_what_is_stored() {
    for form in FORMS {
        let (t, proxy, mut leader) = leader(form, &[]).await;
        leader.client = proxy.client.with_token("wrong");
        assert_eq!(leader.read().await.forwarded().status, 401);
        leader.client = proxy.client.with_token(&t.plane.new_operator().token);
        let read = leader.read().await.forwarded();
        assert_eq!(Spec::of(&read), Spec::of_json(&stored(&t).await));
        let before = t.forwarded().len();
        assert_untouched(&t, &mut leader, |call| call).await;
        proxy.stop().await.success();
        assert_eq!(t.forwarded().len(), before);
    }
}

#[tokio::test]
async fn observe_mode_only_counts() {
    for form in FORMS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[STRETCH, "--mode=observe"]).await;
        let saveable = async || {
            let metrics = proxy.metrics().await;
            metrics.count(
                "kube_hush_saveable_requests_total",
                &[("resource", "leases")],
            )
        };
        let mut leader = Candidate::holding(&t, &proxy.client, form, STRETCHED).await;
        eventually("a saveable renewal", async || {
            leader.renew().await.forwarded();
            saveable().await > 0
        })
        .await;
        let (counted, sent) = (saveable().await, t.forwarded().len());
        assert_untouched(&t, &mut leader, |call| call).await;
        assert_eq!(saveable().await, counted + 2 * ROUNDS);

        let mut standby = Candidate::new(&t, &proxy.client, form, SECONDS).await;
        assert_eq!(standby.renew().await.forwarded().status, 200);
        proxy.stop().await.success();
        assert_eq!(t.forwarded().len(), sent + 2 * ROUNDS + 2);
        assert!(t.own_requests().iter().all(|record| !record.is_write()));
    }
}

/// As the kubelet writes it: no `acquireTime`, and the duration that was read.
#[tokio::test]
async fn a_heartbeat_passes_untouched() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[STRETCH]).await;
    let spec = json!({"holderIdentity": "node", "leaseDurationSeconds": 40});
    let lease = json!({"metadata": {"name": "lock"}, "spec": spec});
    let mut lease = t
        .admin
        .send(&Call::post(&super::collection(&t), &lease))
        .await
        .ok();
    for second in 10..20 {
        lease["spec"]["renewTime"] = format!("2031-01-01T00:00:{second}.000000Z").into();
        let beat = Call::put(&super::path(&t), &lease).header(
            "user-agent",
            "kubelet/v1.34.3 (linux/amd64) kubernetes/df11db1",
        );
        lease = proxy.send(&beat).await.forwarded().ok();
        assert_eq!(stored(&t).await, lease);
        assert_eq!(lease["spec"]["leaseDurationSeconds"], 40);
    }
    for _ in 0..ROUNDS {
        proxy.send(&Call::get(&super::path(&t))).await.forwarded();
    }
    assert!(
        t.own_requests()
            .iter()
            .all(|it| it.object.resource != "leases")
    );
}
