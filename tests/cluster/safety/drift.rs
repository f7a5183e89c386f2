//! Changes by others that only the proxy's own watch reports.

use serde_json::{Value, json};
use testbed::fixture::{config_map, deployment, object};
use testbed::{Call, Crd, Fixture, Proxy, eventually};

/// Makes `call` local, lets somebody else send `changes`, and gives the very next repeat's reply,
/// which must be the apiserver's.
async fn repeat_after(t: &Fixture, call: &Call, changes: &[Call]) -> Value {
    let proxy = t.proxy(&[]).await;
    let marker = t.apply_config_map("marker", "1");
    proxy.until_local(&marker).await;
    proxy.until_local(call).await;
    for change in changes {
        t.admin.send(change).await.ok();
    }
    // One watch reports both objects in order, so it has seen the changes once it has seen this.
    t.admin.send(&Call::delete(marker.path())).await.ok();
    proxy.until_forwarded(&marker).await;

    let reply = proxy.send(call).await.forwarded().ok();
    t.assert_saved(&proxy, call).await;
    reply
}

/// As [`repeat_after`] for any kind, without knowing when the proxy's watch has caught up.
async fn repair_after(t: &Fixture, proxy: &Proxy, call: &Call, change: &Call) -> Value {
    proxy.until_local(call).await;
    t.admin.send(change).await.ok();
    proxy.until_forwarded(call).await.ok()
}

#[tokio::test]
async fn an_edit_to_data() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    let edit = Call::merge_patch(apply.path(), &json!({"data": {"key": "2"}}));
    assert_eq!(repeat_after(&t, &apply, &[edit]).await["data"]["key"], "1");
}

#[tokio::test]
async fn a_removed_label() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    let edit = Call::merge_patch(
        apply.path(),
        &json!({"metadata": {"labels": {"app": null}}}),
    );
    assert_eq!(
        repeat_after(&t, &apply, &[edit]).await["metadata"]["labels"]["app"],
        "test"
    );
}

#[tokio::test]
async fn a_change_of_ownership_alone() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    let disown = Call::merge_patch(apply.path(), &json!({"metadata": {"managedFields": [{}]}}));
    let repaired = repeat_after(&t, &apply, &[disown]).await;
    assert_eq!(
        repaired["metadata"]["managedFields"][0]["manager"],
        "operator"
    );
}

#[tokio::test]
async fn an_edit_that_was_undone() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    let edits =
        ["2", "1"].map(|value| Call::merge_patch(apply.path(), &json!({"data": {"key": value}})));
    repeat_after(&t, &apply, &edits).await;
}

#[tokio::test]
async fn a_delete() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    repeat_after(&t, &apply, &[Call::delete(apply.path())]).await;
    assert_eq!(t.admin.get(apply.path()).await["data"]["key"], "1");
}

#[tokio::test]
async fn a_delete_and_an_identical_new_object() {
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    let old = t.admin.send(&apply).await.ok();
    let new = repeat_after(&t, &apply, &[Call::delete(apply.path()), apply.clone()]).await;
    assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
}

#[tokio::test]
async fn an_absent_name_that_comes_back_without_the_operators_labels() {
    let t = Fixture::new().await;
    let delete = Call::delete(&t.config_map_path("a"));
    let create = Call::post(
        &t.collection("v1", "configmaps"),
        &json!({"metadata": {"name": "a"}}),
    );
    assert_eq!(
        repeat_after(&t, &delete, &[create]).await["status"],
        "Success"
    );
}

#[tokio::test]
async fn expiry() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-age", "2s", "--watch-idle", "1h"]).await;
    let calls = [
        t.apply_config_map("a", "1"),
        Call::delete(&t.config_map_path("absent")),
    ];
    for call in &calls {
        proxy.until_local(call).await;
    }
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    for call in &calls {
        proxy.send(call).await.forwarded();
        proxy.until_local(call).await;
    }
}

#[tokio::test]
async fn local_answers_do_not_put_off_expiry() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-age", "2s", "--watch-idle", "1h"]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    proxy.until_forwarded(&apply).await.ok();
}

#[tokio::test]
async fn a_change_to_another_object_costs_nothing() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let (bystander, apply) = (t.apply_config_map("a", "1"), t.apply_config_map("b", "1"));
    proxy.until_local(&bystander).await;
    repair_after(
        &t,
        &proxy,
        &apply,
        &Call::put(apply.path(), &config_map("b", "2")),
    )
    .await;
    proxy.send(&bystander).await.local();
}

#[tokio::test]
async fn annotations_edited_through_the_status_subresource() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut desired = deployment("a");
    desired["metadata"]["annotations"] = json!({"note": "ours"});
    let apply = Call::apply(&t.path("apps/v1", "deployments", "a"), &desired);
    let edit = json!({"metadata": {"annotations": {"note": "theirs"}}});
    let edit = Call::merge_patch(&format!("{}/status", apply.path()), &edit);
    assert_eq!(
        repair_after(&t, &proxy, &apply, &edit).await["metadata"]["annotations"]["note"],
        "ours"
    );
}

#[tokio::test]
async fn an_edit_to_the_data_of_a_secret_that_is_applied_as_string_data() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let secret = object("v1", "Secret", "a", json!({"stringData": {"key": "1"}}));
    let apply = Call::apply(&t.path("v1", "secrets", "a"), &secret);
    let edit = Call::merge_patch(apply.path(), &json!({"data": {"key": "Mg=="}}));
    assert_eq!(
        repair_after(&t, &proxy, &apply, &edit).await["data"]["key"],
        "MQ=="
    );
}

#[tokio::test]
async fn reordered_environment_variables() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let container = "/spec/template/spec/containers/0";
    let mut desired = deployment("a");
    desired.pointer_mut(container).unwrap()["env"] =
        json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
    let apply = Call::apply(&t.path("apps/v1", "deployments", "a"), &desired);
    let swap = json!([{"op": "move", "from": format!("{container}/env/1"), "path": format!("{container}/env/0")}]);
    let repaired = repair_after(&t, &proxy, &apply, &Call::json_patch(apply.path(), &swap)).await;
    assert_eq!(repaired.pointer(container).unwrap()["env"][0]["name"], "A");
}

#[tokio::test]
async fn a_changed_value_that_the_operator_leaves_to_its_default() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let api = "networking.k8s.io/v1";
    let spec = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]});
    let apply = Call::apply(
        &t.path(api, "networkpolicies", "a"),
        &object(api, "NetworkPolicy", "a", json!({"spec": spec})),
    );
    let protocol = "/spec/ingress/0/ports/0/protocol";
    let edit = Call::json_patch(
        apply.path(),
        &json!([{"op": "replace", "path": protocol, "value": "UDP"}]),
    );
    assert_eq!(
        repair_after(&t, &proxy, &apply, &edit)
            .await
            .pointer(protocol)
            .unwrap(),
        "TCP"
    );
}

#[tokio::test]
async fn a_status_that_the_operator_writes_itself() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    for (crd, subresource) in [
        (Crd::namespaced(), ""),
        (Crd::namespaced().with_status(), "/status"),
    ] {
        let crd = crd.install(&t.admin).await;
        let path = crd.path(&t.namespace, "a");
        t.admin
            .send(&Call::apply_as(
                "user",
                &path,
                &crd.object("a", json!({"spec": {}})),
            ))
            .await
            .ok();
        let apply = Call::apply(
            &(path + subresource),
            &crd.object("a", json!({"status": {"phase": "Ready"}})),
        );
        let edit = Call::merge_patch(apply.path(), &json!({"status": {"phase": "Lost"}}));
        assert_eq!(
            repair_after(&t, &proxy, &apply, &edit).await["status"]["phase"],
            "Ready"
        );
    }
}

#[tokio::test]
async fn replicas_edited_under_an_applied_scale() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let path = t.path("apps/v1", "deployments", "a");
    t.admin
        .send(&Call::apply_as("user", &path, &deployment("a")))
        .await
        .ok();
    let scale = object(
        "autoscaling/v1",
        "Scale",
        "a",
        json!({"spec": {"replicas": 3}}),
    );
    let apply = Call::apply(&format!("{path}/scale"), &scale);
    let edit = Call::merge_patch(&path, &json!({"spec": {"replicas": 0}}));
    assert_eq!(
        repair_after(&t, &proxy, &apply, &edit).await["spec"]["replicas"],
        3
    );
}

#[tokio::test]
async fn a_new_default_in_the_definition() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut crd = Crd::namespaced().install(&t.admin).await;
    let apply = Call::apply(
        &crd.path(&t.namespace, "a"),
        &crd.object("a", json!({"spec": {"size": 1}})),
    );
    proxy.until_local(&apply).await;
    crd.version_mut()["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] =
        json!({"colour": {"type": "string", "default": "red"}});
    crd.install(&t.admin).await;
    eventually("the default", async || {
        proxy.send(&apply).await.ok()["spec"]["colour"] == "red"
    })
    .await;
}

/// The same apply then stores the object anew, at an unchanged resourceVersion until it does.
#[tokio::test]
async fn a_new_storage_version() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut crd = Crd::namespaced().install(&t.admin).await;
    let apply = Call::apply(
        &crd.path(&t.namespace, "a"),
        &crd.object("a", json!({"spec": {"size": 1}})),
    );
    let before = proxy.until_local(&apply).await.resource_version();
    let mut next = crd.version_mut().clone();
    next["name"] = "v2".into();
    crd.version_mut()["storage"] = false.into();
    crd.definition["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .push(next);
    crd.install(&t.admin).await;
    eventually("the rewrite", async || {
        proxy.send(&apply).await.resource_version() != before
    })
    .await;
}
