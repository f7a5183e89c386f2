//! Requests that are tried again without a pause.

use serde_json::json;
use testbed::estimate::{estimate_json, without_bodies};
use testbed::*;

use super::flood;

async fn delayed(proxy: &Proxy) -> usize {
    proxy
        .metrics()
        .await
        .count("kube_hush_calmed_total", &[("what", "delayed_request")])
}

/// The storm is named and slowed, and each try reaches the apiserver.
async fn assert_slowed(t: &Fixture, call: &Call, code: u16) {
    let proxy = t.proxy(&["--calm"]).await;
    for _ in 0..14 {
        proxy.send(call).await.forwarded();
    }
    assert!(delayed(&proxy).await > 0);
    assert_eq!(t.forwarded().len(), 14);
    let flood = flood(&proxy).await;
    assert_eq!(
        (&flood["kind"], &flood["code"]),
        (&json!("retry_storm"), &json!(code))
    );
}

/// The watch cache of a new kind begins at the present, so any earlier version is too old.
async fn expired_watch(t: &Fixture) -> Call {
    let collection = Crd::namespaced()
        .install(&t.admin)
        .await
        .collection(&t.namespace);
    let watch = Call::get(&collection).query("watch=true&resourceVersion=1");
    eventually("the cache to start", async || {
        t.admin.send(&watch).await.status == 200
    })
    .await;
    watch
}

#[tokio::test]
async fn a_watch_that_is_forbidden() {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    let watch = Call::get(&t.collection("v1", "configmaps")).query("watch=true");
    assert_slowed(&t, &watch, 403).await;
}

#[tokio::test]
async fn a_watch_from_an_expired_version() {
    let t = Fixture::new().await;
    assert_slowed(&t, &expired_watch(&t).await, 410).await;
}

#[tokio::test]
async fn a_write_to_an_immutable_field() {
    let t = Fixture::new().await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    t.admin
        .send(&Call::merge_patch(
            &t.config_map_path("a"),
            &json!({"immutable": true}),
        ))
        .await
        .ok();
    assert_slowed(&t, &t.apply_config_map("a", "2"), 422).await;
}

#[tokio::test]
async fn a_write_whose_webhook_is_down() {
    let t = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    let registration = webhook::Webhook::start(&t, |_| ()).registration;
    t.admin.send(&registration).await.ok();
    let apply = t.apply_config_map("a", "1");
    let probe = apply.clone().query("dryRun=All");
    eventually("the webhook to fail", async || {
        t.admin.send(&probe).await.status == 500
    })
    .await;
    assert_slowed(&t, &apply, 500).await;
}

#[tokio::test]
async fn the_estimate_names_a_storm_of_410s_and_promises_no_joined_watch() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let watch = expired_watch(&t).await;
    for _ in 0..650 {
        proxy.send(&watch).await.forwarded();
    }
    assert_eq!(delayed(&proxy).await, 0);
    let log = without_bodies(&t.plane.audit.lines_with(&format!("\"{}\"", t.user.name)));
    let estimate = estimate_json(&log, &[]).await;
    assert_eq!(estimate["floods"][0]["code"], 410, "{estimate:#}");
    assert_eq!(estimate["accounts"][0]["saved"]["quiet"]["high"], 0);
}
