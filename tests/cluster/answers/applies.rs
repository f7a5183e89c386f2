use serde_json::{Value, json};
use testbed::fixture::{api_root, deployment, object};
use testbed::{Call, Crd, Fixture, eventually, next_second};

/// A new proxy answers `call` by the fifth send, and as the apiserver does.
async fn assert_soon_saved(t: &Fixture, call: &Call) {
    let proxy = t.proxy(&[]).await;
    if call.path().contains("/rbac.")
        || call
            .path()
            .ends_with(&format!("/namespaces/{}-a", t.namespace))
    {
        proxy.introduce(call).await;
    }
    assert!(
        proxy.forwards_before_local(call, 5).await.is_some(),
        "{} took over four sends",
        call.target
    );
    t.assert_saved(&proxy, call).await.ok();
}

fn scale(name: &str, replicas: u32) -> Value {
    object(
        "autoscaling/v1",
        "Scale",
        name,
        json!({"spec": {"replicas": replicas}}),
    )
}

#[tokio::test]
async fn namespaced_built_in_kinds() {
    let t = Fixture::new().await;
    let pods = deployment("a")["spec"].clone();
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let ingress = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]});
    for (api, kind, resource, fields) in [
        ("v1", "ConfigMap", "configmaps", json!({"data": {"k": "v"}})),
        ("v1", "Secret", "secrets", json!({"stringData": {"k": "v"}})),
        (
            "v1",
            "Service",
            "services",
            json!({"spec": {"ports": [{"port": 80}]}}),
        ),
        (
            "v1",
            "ServiceAccount",
            "serviceaccounts",
            json!({"automountServiceAccountToken": false}),
        ),
        (
            "v1",
            "PersistentVolumeClaim",
            "persistentvolumeclaims",
            json!({"spec": claim}),
        ),
        (
            "apps/v1",
            "Deployment",
            "deployments",
            json!({"spec": pods}),
        ),
        (
            "apps/v1",
            "StatefulSet",
            "statefulsets",
            json!({"spec": pods}),
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            "poddisruptionbudgets",
            json!({"spec": {"minAvailable": 1}}),
        ),
        (
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "networkpolicies",
            json!({"spec": ingress}),
        ),
        (
            "rbac.authorization.k8s.io/v1",
            "Role",
            "roles",
            json!({"rules": rules}),
        ),
    ] {
        assert_soon_saved(
            &t,
            &Call::apply(&t.path(api, resource, "a"), &object(api, kind, "a", fields)),
        )
        .await;
    }
}

#[tokio::test]
async fn cluster_scoped_built_in_kinds() {
    let t = Fixture::new().await;
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let (plain, odd) = (format!("{}-a", t.namespace), format!("{}:a b", t.namespace));
    for (api, kind, resource, name, fields) in [
        ("v1", "Namespace", "namespaces", &plain, json!({})),
        (
            "scheduling.k8s.io/v1",
            "PriorityClass",
            "priorityclasses",
            &plain,
            json!({"value": 1}),
        ),
        (
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "clusterroles",
            &odd,
            json!({"rules": rules}),
        ),
    ] {
        let path = format!(
            "{}/{resource}/{}",
            api_root(api),
            name.replace(':', "%3A").replace(' ', "%20")
        );
        assert_soon_saved(&t, &Call::apply(&path, &object(api, kind, name, fields))).await;
    }
}

#[tokio::test]
async fn custom_resources_of_either_scope_with_and_without_a_status_subresource() {
    let t = Fixture::new().await;
    for crd in [
        Crd::namespaced(),
        Crd::namespaced().with_status(),
        Crd::cluster_scoped(),
        Crd::cluster_scoped().with_status(),
    ] {
        let crd = crd.install(&t.admin).await;
        let widget = crd.object("a", json!({"spec": {"size": 1}}));
        assert_soon_saved(&t, &Call::apply(&crd.path(&t.namespace, "a"), &widget)).await;
    }
}

#[tokio::test]
async fn the_status_and_scale_of_a_built_in_kind() {
    let t = Fixture::new().await;
    let path = t.path("apps/v1", "deployments", "a");
    t.admin
        .send(&Call::apply(&path, &deployment("a")))
        .await
        .ok();
    let status = object(
        "apps/v1",
        "Deployment",
        "a",
        json!({"status": {"replicas": 1}}),
    );
    assert_soon_saved(&t, &Call::apply(&format!("{path}/status"), &status)).await;
    assert_soon_saved(&t, &Call::apply(&format!("{path}/scale"), &scale("a", 3))).await;
}

#[tokio::test]
async fn an_object_its_status_and_its_scale_side_by_side() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced()
        .with_status()
        .with_scale()
        .install(&t.admin)
        .await;
    let path = crd.path(&t.namespace, "a");
    // The apiserver fails an apply to the scale while nobody owns `replicas`.
    let calls = [
        Call::apply(&path, &crd.object("a", json!({"spec": {"replicas": 3}}))),
        Call::apply(
            &format!("{path}/status"),
            &crd.object("a", json!({"status": {"replicas": 2}})),
        ),
        Call::apply(&format!("{path}/scale"), &scale("a", 3)),
    ];
    assert_all_saved(&t, &calls).await;
}

#[tokio::test]
async fn several_field_managers_on_one_object() {
    let t = Fixture::new().await;
    let calls = ["one", "two", "three"].map(|manager| {
        let part = object(
            "v1",
            "ConfigMap",
            "a",
            json!({"data": {manager: "mine", "shared": "ours"}}),
        );
        Call::apply_as(manager, &t.config_map_path("a"), &part)
    });
    assert_all_saved(&t, &calls).await;
}

#[tokio::test]
async fn one_name_in_many_namespaces() {
    let mut t = Fixture::new().await;
    let mut calls = Vec::new();
    for value in ["1", "2", "3", "4", "5"] {
        t.namespace = t.new_namespace().await;
        calls.push(t.apply_config_map("a", value));
    }
    let proxy = t.proxy(&[]).await;
    for call in calls.iter().chain(&calls) {
        t.assert_saved(&proxy, call).await.ok();
    }
}

/// Sent in turn, as a reconcile does, all are local from the fifth pass on.
async fn assert_all_saved(t: &Fixture, calls: &[Call]) {
    let proxy = t.proxy(&[]).await;
    for pass in 1..=4 {
        for call in calls {
            proxy.send(call).await.ok();
        }
        proxy.wait_for_watches(usize::from(pass >= 2)).await;
    }
    for call in calls {
        proxy.send(call).await.local();
        t.assert_saved(&proxy, call).await.ok();
    }
}

#[tokio::test]
async fn a_reply_of_metadata_only() {
    let t = Fixture::new().await;
    let accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    let with_status = Call::apply(&t.path("apps/v1", "deployments", "a"), &deployment("a"));
    for call in [t.apply_config_map("a", "1"), with_status] {
        assert_soon_saved(&t, &call.header("accept", accept)).await;
    }
}

#[tokio::test]
async fn once_the_watch_runs_a_new_object_costs_two_sends() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    t.use_many_config_maps(&proxy).await;
    proxy.until_local(&t.apply_config_map("first", "1")).await;
    assert_eq!(
        proxy
            .forwards_before_local(&t.apply_config_map("second", "1"), 5)
            .await,
        Some(2)
    );
}

#[tokio::test]
async fn an_apply_that_only_raises_the_version() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let widget = crd.object(
        "a",
        json!({"metadata": {"annotations": {}}, "spec": {"size": 1}}),
    );
    let apply = Call::apply(&crd.path(&t.namespace, "a"), &widget);
    let proxy = t.proxy(&[]).await;
    let mut versions = Vec::new();
    for _ in 0..4 {
        versions.push(proxy.send(&apply).await.resource_version());
        proxy.wait_for_watches(0).await;
        next_second().await;
    }
    assert_ne!(
        versions[1], versions[2],
        "the apiserver no longer raises the version"
    );

    let answer = proxy.until_local(&apply).await;
    assert_eq!(t.forwarded().len(), 4);
    assert_eq!(answer.ok(), t.admin.get(apply.path()).await);
}

#[tokio::test]
async fn a_status_written_by_others_is_in_the_answer_and_costs_no_apply() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = Call::apply(&t.path("apps/v1", "deployments", "a"), &deployment("a"));
    proxy.until_local(&apply).await;
    let forwards = t.forwarded().len();
    for replicas in 1..=3 {
        let status = json!({"status": {"replicas": replicas}});
        t.admin
            .send(&Call::merge_patch(
                &format!("{}/status", apply.path()),
                &status,
            ))
            .await
            .ok();
        eventually("the new status", async || {
            proxy.send(&apply).await.ok()["status"]["replicas"] == replicas
        })
        .await;
        t.assert_saved(&proxy, &apply).await;
    }
    assert_eq!(t.forwarded().len(), forwards);
}
