//! PUT and its resourceVersion.

use serde_json::json;
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Call, Fixture, next_second};

use super::relayed_proxy;

#[tokio::test]
async fn reading_and_putting_back_costs_only_the_read() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let read = async || Call::put(&o.path, &proxy.client.get(&o.path).await);
    proxy.until_local(&read().await).await;

    let before = t.forwarded().len();
    proxy.send(&read().await).await.local();
    next_second().await;
    assert_eq!(proxy.send(&read().await).await.local().ok(), o.stored);
    let verbs: Vec<_> = t.forwarded().drain(before..).map(|r| r.verb).collect();
    assert_eq!(verbs, ["get", "get"]);
}

#[tokio::test]
async fn a_changing_put_with_a_version_succeeds_once() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    proxy.until_local(&Call::put(&o.path, &o.stored)).await;

    let mut changed = o.stored.clone();
    json_patch::merge(&mut changed, &o.spec(3));
    let put = Call::put(&o.path, &changed);
    proxy.send(&put).await.forwarded().ok();
    t.assert_always_forwarded(&proxy, &put).await;
    assert_eq!(proxy.send(&put).await.status, 409);
}

#[tokio::test]
async fn a_stale_version_gets_its_409_when_the_content_is_back() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let put = Call::put(&o.path, &o.stored);
    proxy.until_local(&put).await;

    t.admin.send(&o.set_spec(3)).await.ok();
    t.admin.send(&o.set_spec(DESIRED)).await.ok();
    assert_eq!(proxy.until_forwarded(&put).await.status, 409);
    t.assert_always_forwarded(&proxy, &put).await;
}

#[tokio::test]
async fn a_stale_version_gets_its_409_when_only_the_version_rose() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    let bump = Call::apply(&o.path, &o.with(&json!({"metadata": {"annotations": {}}})));
    let applied = t.admin.send(&bump).await.ok();
    // This drops the empty map from storage, which no reply shows.
    let current = t.admin.send(&Call::put(&o.path, &applied)).await;
    let put = Call::put(&o.path, &current.ok());
    let patch = o.set_spec(DESIRED);
    proxy.until_local(&put).await;
    proxy.until_local(&patch).await;

    relay.hold_own_watches();
    next_second().await;
    let version = t.admin.send(&bump).await.resource_version();
    assert_ne!(version, current.resource_version());
    proxy.client.get(&o.path).await;
    assert_eq!(proxy.send(&patch).await.local().resource_version(), version);
    assert_eq!(proxy.send(&put).await.forwarded().status, 409);
}

#[tokio::test]
async fn a_put_for_an_earlier_object_of_the_same_name_is_refused() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let uid = json!({"metadata": {"uid": o.stored["metadata"]["uid"]}});
    let put = Call::put(&o.path, &o.with(&uid));
    proxy.until_local(&put).await;

    t.admin.send(&o.delete()).await.ok();
    t.admin.send(&o.post()).await.ok();
    assert_eq!(proxy.until_forwarded(&put).await.status, 409);
    t.assert_always_forwarded(&proxy, &put).await;
}

#[tokio::test]
async fn puts_that_take_turns_all_arrive() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    proxy.until_local(&o.put()).await;

    relay.hold_own_watches();
    for value in [3, DESIRED].repeat(4) {
        let put = Call::put(&o.path, &o.with(&o.spec(value)));
        proxy.send(&put).await.forwarded();
        assert_eq!(o.stored_spec(&t.admin).await, value);
    }
}
