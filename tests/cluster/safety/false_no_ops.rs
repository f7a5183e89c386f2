//! Repeats that look like no-ops and are not.

use serde_json::json;
use testbed::fixture::{config_map, object};
use testbed::{Call, Crd, Fixture, assert_same_reply, next_second};

use super::lagging::Lagging;

#[tokio::test]
async fn an_apply_that_changes_the_object_again_on_its_second_try() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let apply = |name| {
        let claim = object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}));
        Call::apply(&t.path("v1", "persistentvolumeclaims", name), &claim)
    };
    proxy.until_local(&apply("first")).await;
    let created = proxy.send(&apply("a")).await.resource_version();
    next_second().await;
    let changed = proxy.send(&apply("a")).await.forwarded().resource_version();
    assert_ne!(created, changed, "the apiserver no longer writes twice");
    t.assert_saved(&proxy, &apply("a")).await;
}

#[tokio::test]
async fn an_apply_that_raises_the_generation_every_time() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let api = "networking.k8s.io/v1";
    let policy = object(
        api,
        "NetworkPolicy",
        "a",
        json!({"spec": {"podSelector": {}, "ingress": []}}),
    );
    let apply = Call::apply(&t.path(api, "networkpolicies", "a"), &policy);
    t.assert_always_forwarded(&proxy, &apply).await;
    assert_eq!(
        t.admin.get(apply.path()).await["metadata"]["generation"],
        t.forwarded().len()
    );
}

#[tokio::test]
async fn one_point_zero_is_a_write_where_one_is_not() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let path = crd.path(&t.namespace, "a");
    t.admin
        .send(&Call::apply(
            &path,
            &crd.object("a", json!({"spec": {"f": 1}})),
        ))
        .await
        .ok();
    proxy
        .until_local(&Call::merge_patch(&path, &json!({"spec": {"f": 1}})))
        .await;
    t.assert_always_forwarded(
        &proxy,
        &Call::merge_patch(&path, &json!({"spec": {"f": 1.0}})),
    )
    .await;
}

#[tokio::test]
async fn a_conditional_write_succeeds_once_and_then_fails() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    let path = apply.path();
    for (verb, refusal) in [("put", 409), ("apply", 409), ("test", 422)] {
        let mut edited = config_map("a", "2");
        edited["metadata"]["resourceVersion"] =
            proxy.until_local(&apply).await.resource_version().into();
        let swap = json!([{"op": "test", "path": "/data/key", "value": "1"}, {"op": "replace", "path": "/data/key", "value": "2"}]);
        let call = match verb {
            "put" => Call::put(path, &edited),
            "apply" => Call::apply(path, &edited),
            _ => Call::json_patch(path, &swap),
        };
        proxy.send(&call).await.forwarded().ok();
        for _ in 0..5 {
            assert_eq!(proxy.send(&call).await.status, refusal, "{verb}");
        }
    }
}

#[tokio::test]
async fn an_apply_that_names_a_version_is_refused_once_the_status_has_moved_it() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let path = crd.path(&t.namespace, "a");
    let mut widget = crd.object("a", json!({"spec": {"size": 1}}));
    widget["metadata"]["resourceVersion"] = t
        .admin
        .send(&Call::apply(&path, &widget))
        .await
        .resource_version()
        .into();
    let pinned = Call::apply(&path, &widget);
    proxy.until_local(&pinned).await;
    t.admin
        .send(&Call::merge_patch(
            &format!("{path}/status"),
            &json!({"status": {"n": 1}}),
        ))
        .await
        .ok();
    assert_eq!(proxy.until_forwarded(&pinned).await.status, 409);
}

/// A changing write and a no-op give the same reply, so only the state before tells them apart.
#[tokio::test]
async fn a_repair_is_no_proof() {
    let s = Lagging::new().await;
    let (ours, theirs) = (
        s.t.apply_config_map("a", "ours"),
        s.t.apply_config_map("a", "theirs"),
    );
    s.prove_and_hold(&s.t.apply_config_map("other", "1")).await;
    for _ in 0..6 {
        s.t.admin.send(&theirs).await.ok();
        assert_eq!(
            s.proxy.send(&ours).await.forwarded().ok()["data"]["key"],
            "ours"
        );
    }
}

#[tokio::test]
async fn two_managers_that_fight_over_a_field() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    proxy.until_local(&t.apply_config_map("other", "1")).await;
    for manager in ["one", "two"].repeat(6) {
        let apply = Call::apply_as(manager, &t.config_map_path("a"), &config_map("a", manager));
        assert_eq!(
            proxy.send(&apply).await.forwarded().ok()["data"]["key"],
            manager
        );
    }
}

#[tokio::test]
async fn a_changing_dry_run_is_not_the_objects_state() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let (old, new) = (
        t.apply_config_map("a", "old"),
        t.apply_config_map("a", "new"),
    );
    proxy.until_local(&old).await;
    for _ in 0..5 {
        assert_eq!(
            proxy.send(&new.clone().query("dryRun=All")).await.ok()["data"]["key"],
            "new"
        );
    }
    assert_same_reply(&proxy.send(&old).await, &t.admin.send(&old).await);
    proxy.send(&new).await.forwarded().ok();
    assert_eq!(t.admin.get(new.path()).await["data"]["key"], "new");
}

/// The reply has the old resourceVersion, and the object is gone.
#[tokio::test]
async fn removing_the_last_finalizer() {
    let s = Lagging::new().await;
    let release = s.t.apply_config_map("a", "1");
    let mut held = config_map("a", "1");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    s.prove_and_hold(&Call::apply(release.path(), &held)).await;
    s.proxy.send(&Call::delete(release.path())).await.ok();
    assert_eq!(s.proxy.send(&release).await.forwarded().status, 200);
    assert_eq!(s.proxy.send(&release).await.forwarded().status, 201);
}
