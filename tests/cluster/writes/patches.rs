//! Patches that look like no-ops and are not.

use serde_json::json;
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Call, Fixture};

use super::relayed_proxy;

#[tokio::test]
async fn a_patch_that_appends_is_forwarded_every_time() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    for (target, part) in [(o.path.clone(), "spec"), (o.status_path(), "status")] {
        let empty = Call::merge_patch(&target, &json!({part: {"log": []}}));
        proxy.until_local(&empty).await;

        let before = t.forwarded().len();
        let append = json!([{"op": "add", "path": format!("/{part}/log/-"), "value": "x"}]);
        let append = Call::json_patch(&target, &append);
        t.assert_always_forwarded(&proxy, &append).await;
        let appended = vec!["x"; t.forwarded().len() - before];
        assert_eq!(t.admin.get(&o.path).await[part]["log"], json!(appended));
    }
}

#[tokio::test]
async fn a_patch_that_tests_what_it_replaces_succeeds_once() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    proxy.until_local(&o.set_spec(DESIRED)).await;

    let swap = json!([
        {"op": "test", "path": "/spec/replicas", "value": DESIRED},
        {"op": "replace", "path": "/spec/replicas", "value": 3},
    ]);
    let swap = Call::json_patch(&o.path, &swap);
    proxy.send(&swap).await.forwarded().ok();
    t.assert_always_forwarded(&proxy, &swap).await;
    assert_eq!(proxy.send(&swap).await.status, 422);
}

#[tokio::test]
async fn a_patch_that_copies_from_the_status_follows_the_status() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    let copy = json!([{"op": "copy", "from": "/status/replicas", "path": "/spec/replicas"}]);
    let copy = Call::json_patch(&o.path, &copy);
    t.assert_saved(&proxy, &copy).await;

    t.admin.send(&o.set_status(5)).await.ok();
    proxy.until_forwarded(&copy).await.ok();
    assert_eq!(o.stored_spec(&t.admin).await, 5);
}

#[tokio::test]
async fn a_number_that_raises_the_generation_is_not_taken_for_its_twin() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    let generation = async || t.admin.get(&o.path).await["metadata"]["generation"].as_u64();
    let whole = Call::merge_patch(&o.path, &json!({"spec": {"f": 1}}));
    t.assert_saved(&proxy, &whole).await;

    let (first, before) = (generation().await.unwrap(), t.forwarded().len());
    let float = Call::merge_patch(&o.path, &json!({"spec": {"f": 1.0}}));
    t.assert_always_forwarded(&proxy, &float).await;
    let sends = (t.forwarded().len() - before) as u64;
    assert_eq!(generation().await, Some(first + sends));
}

#[tokio::test]
async fn one_body_means_different_things_in_different_patch_types() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let containers = "/spec/template/spec/containers";
    let second = json!([{"name": "second", "image": "example.invalid/second:1"}]);
    let body = json!({"spec": {"template": {"spec": {"containers": second}}}});
    let strategic = Call::strategic_patch(&o.path, &body);
    let merged = t.assert_saved(&proxy, &strategic).await.ok();
    assert!(merged.pointer(&format!("{containers}/1")).is_some());

    let merge = Call::merge_patch(&o.path, &body);
    let replaced = proxy.send(&merge).await.forwarded().ok();
    assert!(replaced.pointer(&format!("{containers}/1")).is_none());
}

#[tokio::test]
async fn a_proof_on_the_object_does_not_answer_for_its_status() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Widget, "a").await;
    let ignored = Call::merge_patch(&o.path, &o.status(5));
    t.assert_saved(&proxy, &ignored).await;

    let reply = proxy.send(&o.set_status(5)).await.forwarded();
    assert_eq!(reply.ok()["status"]["replicas"], 5);
}

#[tokio::test]
async fn writes_to_an_object_and_to_its_scale_suspend_each_other() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let patch = |target: &str, value| Call::merge_patch(target, &o.spec(value));
    for (proven, other) in [(&o.path, &o.scale_path()), (&o.scale_path(), &o.path)] {
        proxy.until_local(&patch(proven, DESIRED)).await;
        relay.hold_own_watches();
        proxy.send(&patch(other, 5)).await.forwarded().ok();
        proxy.send(&patch(proven, DESIRED)).await.forwarded();
        assert_eq!(o.stored_spec(&t.admin).await, DESIRED);
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn a_patch_of_an_absent_object_is_always_forwarded() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::absent(Kind::ServiceAccount, &t.namespace, "a").await;
    proxy.until_local(&o.delete()).await;
    t.assert_always_forwarded(&proxy, &o.set_spec(3)).await;
    t.assert_always_forwarded(&proxy, &o.put()).await;
}
