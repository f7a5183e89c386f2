//! Changes that pass through the proxy while its own watch has not reported them.

use std::sync::Arc;

use anyhow::bail;
use serde_json::json;
use testbed::fixture::{config_map, deployment, object};
use testbed::server::respond;
use testbed::{Call, within};
use tokio::sync::Notify;

use super::lagging::Lagging;

#[tokio::test]
async fn the_last_write_of_a_a_b_a() {
    let s = Lagging::new().await;
    let (a, b) = (
        s.t.apply_config_map("a", "A"),
        s.t.apply_config_map("a", "B"),
    );
    s.prove_and_hold(&a).await;
    for (call, value) in [(&b, "B"), (&a, "A"), (&b, "B"), (&a, "A")] {
        s.proxy.send(call).await.forwarded().ok();
        assert_eq!(s.t.admin.get(a.path()).await["data"]["key"], value);
    }
}

#[tokio::test]
async fn late_events_of_earlier_writes_do_not_revive_their_proofs() {
    let s = Lagging::new().await;
    let (a, b) = (
        s.t.apply_config_map("a", "A"),
        s.t.apply_config_map("a", "B"),
    );
    s.prove_and_hold(&a).await;
    for call in [&b, &b, &a, &a, &b, &b] {
        s.proxy.send(call).await.ok();
    }
    s.relay.release_own_watches();
    s.proxy.until_local(&b).await;
    assert_eq!(s.proxy.send(&a).await.forwarded().ok()["data"]["key"], "A");
}

#[tokio::test]
async fn a_write_to_the_object_by_any_verb() {
    let s = Lagging::new().await;
    let apply = s.t.apply_config_map("a", "1");
    let (path, collection) = (apply.path(), s.t.collection("v1", "configmaps"));
    let edit = json!({"data": {"key": "2"}});
    for write in [
        Call::put(path, &config_map("a", "2")),
        Call::merge_patch(path, &edit),
        Call::merge_patch(path, &edit).header("cache-control", "no-cache"),
        Call::merge_patch(path, &edit).header("accept", "application/yaml"),
        Call::merge_patch(&path.replace("/configmaps/a", "/configmaps/%61"), &edit),
        Call::merge_patch(&format!("{path}/"), &edit),
        Call::delete(path),
        Call::delete(&collection),
        Call::delete(&collection).query("labelSelector=app%3Dtest"),
    ] {
        s.prove_and_hold(&apply).await;
        assert!(s.proxy.send(&write).await.status.is_success(), "{write:?}");
        assert!(
            !s.proxy.send(&apply).await.is_local(),
            "swallowed the repair after {write:?}"
        );
    }
}

#[tokio::test]
async fn a_write_by_another_caller_of_the_proxy() {
    let s = Lagging::new().await;
    let apply = s.t.apply_config_map("a", "1");
    s.prove_and_hold(&apply).await;
    let other = s.proxy.client.with_token(&s.t.plane.admin_user().token);
    other.send(&s.t.apply_config_map("a", "2")).await.ok();
    assert_eq!(
        s.proxy.send(&apply).await.forwarded().ok()["data"]["key"],
        "1"
    );
}

#[tokio::test]
async fn a_create_of_a_name_that_was_absent() {
    let s = Lagging::new().await;
    let delete = Call::delete(&s.t.config_map_path("a"));
    let post = Call::post(&s.t.collection("v1", "configmaps"), &config_map("a", "1"));
    let yaml = post
        .clone()
        .body("application/yaml", "metadata:\n  name: a\n");
    for create in [post, yaml, s.t.apply_config_map("a", "1")] {
        s.prove_and_hold(&delete).await;
        s.proxy.send(&create).await.ok();
        s.proxy.send(&delete).await.forwarded().ok();
    }
}

#[tokio::test]
async fn a_write_through_a_subresource() {
    let s = Lagging::new().await;
    let mut desired = deployment("a");
    desired["spec"]["replicas"] = 2.into();
    desired["metadata"]["annotations"] = json!({"note": "ours"});
    let apply = Call::apply(&s.t.path("apps/v1", "deployments", "a"), &desired);
    for (subresource, patch) in [
        ("scale", json!({"spec": {"replicas": 0}})),
        (
            "status",
            json!({"metadata": {"annotations": {"note": "theirs"}}}),
        ),
    ] {
        s.prove_and_hold(&apply).await;
        s.proxy
            .send(&Call::merge_patch(
                &format!("{}/{subresource}", apply.path()),
                &patch,
            ))
            .await
            .ok();
        s.proxy.send(&apply).await.forwarded().ok();
    }
}

#[tokio::test]
async fn an_eviction() {
    let s = Lagging::new().await;
    s.t.service_account("default").await;
    let pod = object(
        "v1",
        "Pod",
        "a",
        json!({"spec": deployment("a")["spec"]["template"]["spec"]}),
    );
    let apply = Call::apply(&s.t.path("v1", "pods", "a"), &pod);
    s.prove_and_hold(&apply).await;
    let eviction = object("policy/v1", "Eviction", "a", json!({}));
    s.proxy
        .send(&Call::post(
            &format!("{}/eviction", apply.path()),
            &eviction,
        ))
        .await
        .ok();
    assert_eq!(s.proxy.send(&apply).await.forwarded().status, 201);
}

#[tokio::test]
async fn a_write_at_another_api_version() {
    let s = Lagging::new().await;
    let path = |api| s.t.path(api, "horizontalpodautoscalers", "a");
    let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let autoscaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "a",
        json!({"spec": spec}),
    );
    let apply = Call::apply(&path("autoscaling/v2"), &autoscaler);
    s.prove_and_hold(&apply).await;
    s.proxy
        .send(&Call::merge_patch(
            &path("autoscaling/v1"),
            &json!({"spec": {"maxReplicas": 9}}),
        ))
        .await
        .ok();
    assert_eq!(
        s.proxy.send(&apply).await.forwarded().ok()["spec"]["maxReplicas"],
        3
    );
}

#[tokio::test]
async fn a_write_whose_reply_is_still_on_its_way() {
    let s = Lagging::new().await;
    let (a, b) = (
        s.t.apply_config_map("a", "A"),
        s.t.apply_config_map("a", "B"),
    );
    s.prove_and_hold(&a).await;
    let (stored, deliver) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (stored.clone(), deliver.clone());
    s.relay.intercept(move |call, upstream| {
        let (stored, deliver) = signals.clone();
        async move {
            let is_write = !call.is_own();
            let response = upstream.forward(call).await;
            if is_write {
                stored.notify_one();
                deliver.notified().await;
            }
            response
        }
    });
    tokio::join!(s.proxy.send(&b), async {
        within("B to be stored", stored.notified()).await;
        s.relay.stop_intercepting();
        s.proxy.send(&a).await.forwarded().ok();
        deliver.notify_one();
    });
    // B's reply came last, but A is what stands.
    assert_eq!(s.proxy.send(&b).await.forwarded().ok()["data"]["key"], "B");
}

#[tokio::test]
async fn a_write_that_was_stored_but_whose_reply_does_not_say_so() {
    for (name, status, body) in [
        ("cut", None, ""),
        ("timeout", Some(504), "{}"),
        ("garbled", Some(200), "{\"meta"),
    ] {
        let s = Lagging::new().await;
        let (a, b) = (
            s.t.apply_config_map(name, "A"),
            s.t.apply_config_map(name, "B"),
        );
        s.prove_and_hold(&a).await;
        s.relay.intercept(move |call, upstream| async move {
            let is_own = call.is_own();
            let response = upstream.forward(call).await;
            match status {
                _ if is_own => response,
                Some(status) => Ok(respond(status, "application/json", body)),
                None => bail!("the reply is lost"),
            }
        });
        let _ = s.proxy.client.try_send(&b).await;
        s.relay.stop_intercepting();
        assert_eq!(s.t.admin.get(a.path()).await["data"]["key"], "B");
        assert!(
            !s.proxy.send(&a).await.is_local(),
            "swallowed the repair after a {name} reply"
        );
    }
}
