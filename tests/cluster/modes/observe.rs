use serde_json::json;
use testbed::specimen::{Kind, Specimen};
use testbed::wire::{JSON, METADATA, PROTOBUF};
use testbed::{
    Call, Fixture, Proxy, ProxyBuilder, Relay, Reply, assert_same_reply, eventually, next_second,
};

use crate::faults::support::{Gate, forwards_for, logged, send_later};
use crate::writes::relayed_proxy;
use crate::writes::ways::WAYS;

const OBSERVE: &str = "--mode=observe";

async fn saveable(proxy: &Proxy) -> usize {
    let metrics = proxy.metrics().await;
    metrics.count("kube_hush_saveable_requests_total", &[])
}

async fn mismatches(proxy: &Proxy) -> usize {
    let metrics = proxy.metrics().await;
    metrics.count("kube_hush_mismatches_total", &[])
}

/// The apiserver's reply, and whether the proxy says that it could have answered.
async fn observe(proxy: &Proxy, call: &Call) -> (Reply, bool) {
    let before = saveable(proxy).await;
    let reply = proxy.send_after_pause(call).await.forwarded();
    (reply, saveable(proxy).await > before)
}

async fn until_saveable(proxy: &Proxy, call: &Call) {
    let what = format!("{} {} to be saveable", call.method, call.target);
    eventually(&what, async || observe(proxy, call).await.1).await;
}

/// As [`observe`], but a read that was outdated is sent once more. The proxy can learn the version
/// of an existing object at any time, and its next answer to a create then outdates all reads.
async fn observe_up_to_date(proxy: &Proxy, call: &Call) -> (Reply, bool) {
    let before = forwards_for(proxy, "outdated").await;
    let outcome = observe(proxy, call).await;
    if forwards_for(proxy, "outdated").await == before {
        return outcome;
    }
    observe(proxy, call).await
}

/// Asserts that there is no mismatch, not even one that the proxy's watch has yet to reveal. To
/// know when that watch has caught up, it provokes one that only the watch can show.
async fn assert_no_mismatch(t: &Fixture, relay: &Relay, proxy: &Proxy, kind: Kind, form: &str) {
    relay.release_own_watches();
    let marker = Specimen::create(t, kind, "marker").await;
    let apply = marker.apply().accept(form);
    until_saveable(proxy, &apply).await;
    assert_eq!(mismatches(proxy).await, 0, "{form}");

    provoke_mismatch(t, relay, proxy, &apply, &marker.set_spec(7)).await;
    until_saveable(proxy, &apply).await;
    assert_eq!(mismatches(proxy).await, 1, "{form}");
}

/// Sends a saveable `request` after `drift` that the proxy has not heard of.
async fn provoke_mismatch(t: &Fixture, relay: &Relay, proxy: &Proxy, request: &Call, drift: &Call) {
    let before = mismatches(proxy).await;
    relay.hold_own_watches();
    t.admin.send(drift).await.ok();
    assert!(observe(proxy, request).await.1);
    relay.release_own_watches();
    let what = format!("a mismatch of {} {}", request.method, request.target);
    eventually(&what, async || mismatches(proxy).await > before).await;
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn everything_that_could_be_saved_is_forwarded_counted_and_found_right() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[OBSERVE, "--cache-reads"]).await;
    let mut replies = Vec::new();
    let mut requests = Vec::new();
    for way in WAYS {
        let (_, request) = way.prepare(&t).await;
        until_saveable(&proxy, &request).await;
        requests.push((way, request));
    }
    // The first replies about each object have outdated the reads before them.
    for (_, request) in requests.iter().chain(&requests) {
        until_saveable(&proxy, request).await;
    }
    for (way, request) in requests {
        let (reply, _) = observe_up_to_date(&proxy, &request).await;
        replies.push((way.name, reply, request));
    }
    next_second().await;
    for (name, earlier, request) in replies {
        let (reply, is_saveable) = observe_up_to_date(&proxy, &request).await;
        assert!(is_saveable, "{name}");
        assert_same_reply(&reply, &earlier);
        assert_eq!(mismatches(&proxy).await, 0, "{name}");
    }
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.saved(), 0);
    assert_eq!(saveable(&proxy).await, 5 * WAYS.len());
    let forwarded = metrics.count("kube_hush_forwarded_requests_total", &[]);
    assert_eq!(forwarded, t.forwarded().len());
}

#[tokio::test]
async fn a_write_that_only_raises_the_version_is_no_mismatch() {
    let (t, relay, proxy) = relayed_proxy(&[OBSERVE]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    let apply = Call::apply(&o.path, &o.with(&json!({"metadata": {"annotations": {}}})));
    until_saveable(&proxy, &apply).await;

    let mut version = t.admin.send(&o.get()).await.resource_version();
    for _ in 0..2 {
        next_second().await;
        let (reply, is_saveable) = observe(&proxy, &apply).await;
        assert!(is_saveable);
        assert_ne!(reply.resource_version(), version);
        version = reply.resource_version();
    }
    assert_no_mismatch(&t, &relay, &proxy, Kind::Widget, JSON).await;
}

#[tokio::test]
async fn a_busy_status_is_no_mismatch_even_when_the_watch_lags() {
    for form in [JSON, PROTOBUF] {
        let (t, relay, proxy) = relayed_proxy(&[OBSERVE]).await;
        let o = Specimen::create(&t, Kind::Deployment, "a").await;
        let requests = [o.apply().accept(form), o.post()];
        for request in &requests {
            until_saveable(&proxy, request).await;
        }

        for status in 10..16 {
            if status == 13 {
                relay.hold_own_watches();
            }
            t.admin.send(&o.set_status(status)).await.ok();
            for request in &requests {
                assert!(observe(&proxy, request).await.1, "{status} in {form}");
            }
        }
        assert_no_mismatch(&t, &relay, &proxy, Kind::Deployment, form).await;
    }
}

#[tokio::test]
async fn the_first_status_change_after_metadata_only_replies_is_no_mismatch() {
    let (t, relay, proxy) = relayed_proxy(&[OBSERVE]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let apply = o.apply().accept(METADATA);
    until_saveable(&proxy, &apply).await;

    relay.hold_own_watches();
    t.admin.send(&o.set_status(10)).await.ok();
    assert!(observe(&proxy, &apply).await.1);
    assert_no_mismatch(&t, &relay, &proxy, Kind::Deployment, JSON).await;
}

#[tokio::test]
async fn drift_that_the_operator_saw_is_neither_saveable_nor_a_mismatch() {
    let (t, relay, proxy) = relayed_proxy(&[OBSERVE]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    until_saveable(&proxy, &o.put()).await;

    relay.hold_own_watches();
    t.admin.send(&o.set_spec(7)).await.ok();
    proxy.client.get(&o.path).await;
    assert!(!observe(&proxy, &o.put()).await.1);
    assert_no_mismatch(&t, &relay, &proxy, Kind::ServiceAccount, JSON).await;
}

#[tokio::test]
async fn drift_that_nobody_saw_is_a_mismatch() {
    type Case = (Kind, fn(&Specimen) -> Call, fn(&Specimen) -> Call);
    let edit = |o: &Specimen| o.set_spec(7);
    let cases: [Case; 7] = [
        (Kind::ServiceAccount, Specimen::put, edit),
        (Kind::ServiceAccount, Specimen::post, Specimen::delete),
        (Kind::ServiceAccount, Specimen::get, edit),
        (Kind::Deployment, Specimen::apply, edit),
        (Kind::Deployment, |o| o.apply().accept(PROTOBUF), edit),
        (Kind::Deployment, |o| o.set_status(1), |o| o.set_status(7)),
        (Kind::Widget, |o| Call::put(&o.path, &o.stored), edit),
    ];
    let (t, relay, proxy) = relayed_proxy(&[OBSERVE, "--cache-reads"]).await;
    for (earlier, (kind, request, drift)) in cases.into_iter().enumerate() {
        let o = Specimen::create(&t, kind, &format!("a{earlier}")).await;
        until_saveable(&proxy, &request(&o)).await;
        provoke_mismatch(&t, &relay, &proxy, &request(&o), &drift(&o)).await;
        assert_eq!(mismatches(&proxy).await, earlier + 1);
    }
    let labels = [("group", "apps"), ("resource", "deployments")];
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.count("kube_hush_mismatches_total", &labels), 3);
}

#[tokio::test]
async fn a_revoked_role_is_a_mismatch() {
    let t = Fixture::new().await;
    let user = t.plane.new_unprivileged_user();
    let rules = json!([{"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["*"]}]);
    let binding = t.grant(&user, Some(&t.namespace), rules).await;
    let builder = ProxyBuilder::new(&t.plane.kubeconfig(&user)).flags(&[OBSERVE]);
    let proxy = builder.start().await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    until_saveable(&proxy, &o.put()).await;

    t.admin.send(&Call::delete(&binding)).await.ok();
    let is_refused = async || proxy.send(&o.put()).await.forwarded().status == 403;
    eventually("the role to be revoked", is_refused).await;
    assert_eq!(mismatches(&proxy).await, 1);
    assert!(!observe(&proxy, &o.put()).await.1);
}

#[tokio::test]
async fn an_overlapping_write_of_the_operators_own_is_no_mismatch() {
    let (t, relay, proxy) = relayed_proxy(&[OBSERVE]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let empty = Call::merge_patch(&format!("{}/status", o.path), &json!({}));
    for status in 10..13 {
        until_saveable(&proxy, &empty).await;
        let gate = Gate::hold(&relay, |call| call.body == "{}");
        let overtaken = send_later(&proxy, &empty);
        gate.wait_for(1).await;
        proxy.send(&o.set_status(status)).await.ok();
        gate.open();
        assert_eq!(
            overtaken.await.unwrap().unwrap().ok()["status"]["replicas"],
            status
        );
    }
    assert_no_mismatch(&t, &relay, &proxy, Kind::Deployment, JSON).await;
}

#[tokio::test]
async fn the_warning_names_the_object_and_what_differed_once_a_minute() {
    let (t, relay, proxy) = relayed_proxy(&[OBSERVE]).await;
    let o = Specimen::create(&t, Kind::Deployment, "web").await;
    for replicas in 5..8 {
        until_saveable(&proxy, &o.apply()).await;
        provoke_mismatch(&t, &relay, &proxy, &o.apply(), &o.set_spec(replicas)).await;
    }
    let warnings = logged(&proxy, "would have differed");
    let [warning] = &warnings[..] else {
        panic!("{warnings:?}");
    };
    for (field, expected) in [
        ("resource", "deployments.apps"),
        ("namespace", &t.namespace),
        ("name", "web"),
        ("difference", "outside its status"),
    ] {
        assert!(
            warning[field].as_str().unwrap().contains(expected),
            "{warning}"
        );
    }
}
