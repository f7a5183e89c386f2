//! A dry run is replayed, and never taken for the object's state.

use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Call, Fixture};

use super::relayed_proxy;

#[tokio::test]
async fn a_dry_run_before_each_apply_is_saved_with_it() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    proxy.until_local(&o.apply()).await;
    t.assert_saved(&proxy, &o.apply().dry_run()).await;
    proxy.send(&o.apply()).await.local();
}

#[tokio::test]
async fn a_changing_dry_run_is_replayed_and_leaves_the_state_alone() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--cache-reads"]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    proxy.until_local(&o.set_spec(DESIRED)).await;
    proxy.until_local(&o.get()).await;

    let preview = proxy.until_local(&o.set_spec(5).dry_run()).await;
    assert_eq!(o.spec_in(&preview.ok()), 5);
    assert_eq!(preview.resource_version(), o.version());
    for call in [o.set_spec(DESIRED), o.get()] {
        assert_eq!(proxy.send(&call).await.local().ok(), o.stored);
    }
}

#[tokio::test]
async fn the_write_that_a_dry_run_previewed_arrives() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    let dry_run = o.set_spec(5).dry_run();
    proxy.until_local(&dry_run).await;

    relay.hold_own_watches();
    let written = proxy.send(&o.set_spec(5)).await.forwarded();
    assert_eq!(o.stored_spec(&t.admin).await, 5);
    assert_eq!(proxy.send(&dry_run).await.forwarded().ok(), written.ok());
}

#[tokio::test]
async fn a_dry_run_that_would_create_is_always_forwarded() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::absent(Kind::ConfigMap, &t.namespace, "a").await;
    proxy.until_local(&o.delete()).await;

    t.assert_always_forwarded(&proxy, &o.apply().dry_run())
        .await;
    assert_eq!(proxy.send(&o.delete()).await.status, 404);
    assert_eq!(proxy.send(&o.apply()).await.forwarded().status, 201);
}

#[tokio::test]
async fn a_dry_run_delete_does_not_stand_for_the_deletion() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    proxy.until_local(&o.put()).await;

    let in_body = Call::delete(&o.path).body("application/json", r#"{"dryRun":["All"]}"#);
    for dry_run in [o.delete().dry_run(), in_body] {
        t.assert_always_forwarded(&proxy, &dry_run).await;
    }
    assert_eq!(proxy.send(&o.delete()).await.forwarded().status, 200);
    assert_eq!(t.admin.send(&o.get()).await.status, 404);
}
