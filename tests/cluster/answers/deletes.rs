use serde_json::json;
use testbed::{Call, Crd, Fixture, eventually};

async fn assert_soon_saved(t: &Fixture, delete: &Call) {
    let proxy = t.proxy(&[]).await;
    if delete.path().contains("/rbac.") || delete.path().ends_with("/namespaces/absent") {
        proxy.introduce(delete).await;
    }
    assert!(
        proxy.forwards_before_local(delete, 5).await.is_some(),
        "{} took over four sends",
        delete.target
    );
    let answer = t.assert_saved(&proxy, delete).await;
    assert_eq!(answer.status, 404);
    assert!(answer.json()["details"]["name"].is_string());
}

#[tokio::test]
async fn of_absent_built_in_objects() {
    let t = Fixture::new().await;
    for path in [
        t.config_map_path("absent"),
        t.path("apps/v1", "deployments", "absent"),
        "/api/v1/namespaces/absent".into(),
        "/api/v1/namespaces/absent/secrets/absent".into(),
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/absent".into(),
    ] {
        assert_soon_saved(&t, &Call::delete(&path)).await;
    }
}

#[tokio::test]
async fn of_absent_custom_objects() {
    let t = Fixture::new().await;
    for crd in [Crd::namespaced().with_status(), Crd::cluster_scoped()] {
        let crd = crd.install(&t.admin).await;
        assert_soon_saved(&t, &Call::delete(&crd.path(&t.namespace, "absent"))).await;
    }
}

#[tokio::test]
async fn with_options_in_the_body() {
    let t = Fixture::new().await;
    let delete = Call::delete(&t.config_map_path("absent")).query("");
    assert_soon_saved(
        &t,
        &delete.body("application/json", r#"{"propagationPolicy":"Foreground"}"#),
    )
    .await;
}

#[tokio::test]
async fn of_an_object_that_the_first_one_removed() {
    let t = Fixture::new().await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    assert_soon_saved(&t, &Call::delete(&t.config_map_path("a"))).await;
}

#[tokio::test]
async fn bad_options_get_their_error_though_the_object_is_known_to_be_absent() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let delete = Call::delete(&t.config_map_path("absent"));
    proxy.until_local(&delete).await;
    let bad = delete.body("application/json", r#"{"propagationPolicy":"Sideways"}"#);
    t.assert_always_forwarded(&proxy, &bad).await;
    assert_eq!(proxy.send(&bad).await.status, 422);
}

#[tokio::test]
async fn a_missing_right_gets_its_403_though_the_object_is_absent() {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}]);
    t.grant(&t.user, Some(&t.namespace), rules).await;
    let proxy = t.proxy(&[]).await;
    let delete = Call::delete(&t.config_map_path("absent"));
    t.assert_always_forwarded(&proxy, &delete).await;
    assert_eq!(proxy.send(&delete).await.status, 403);
}

#[tokio::test]
async fn a_resource_that_is_not_served_proves_nothing() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced();
    let delete = Call::delete(&crd.path(&t.namespace, "a"));
    for _ in 0..8 {
        assert_eq!(
            proxy.send(&delete).await.forwarded().text(),
            "404 page not found\n"
        );
    }

    let crd = crd.install(&t.admin).await;
    t.admin
        .send(&Call::apply(delete.path(), &crd.object("a", json!({}))))
        .await
        .ok();
    proxy.send(&delete).await.forwarded().ok();
}

#[tokio::test]
async fn the_answer_follows_the_apiservers_when_the_definition_is_deleted() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let delete = Call::delete(&crd.path(&t.namespace, "absent"));
    proxy.until_local(&delete).await;
    t.admin
        .send(&Call::delete(&crd.definition_path()))
        .await
        .ok();
    eventually("the plain 404", async || {
        proxy.send(&delete).await.text() == "404 page not found\n"
    })
    .await;
}

#[tokio::test]
async fn of_an_object_that_waits_for_a_finalizer_until_that_is_removed() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let crd = Crd::namespaced().install(&t.admin).await;
    let fields = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let objects = [
        (
            t.config_map_path("a"),
            testbed::fixture::object("v1", "ConfigMap", "a", fields.clone()),
        ),
        (crd.path(&t.namespace, "a"), crd.object("a", fields)),
    ];
    for (path, object) in &objects {
        t.admin.send(&Call::apply(path, object)).await.ok();
        let delete = Call::delete(path);
        proxy.until_local(&delete).await;
        let answer = t.assert_saved(&proxy, &delete).await.ok();
        assert!(answer["metadata"]["deletionTimestamp"].is_string());
    }
    // That write returns the old version, and no event tells that the object is gone.
    relay.hold_own_watches();
    for (path, _) in &objects {
        let release = Call::merge_patch(path, &json!({"metadata": {"finalizers": null}}));
        proxy.send(&release).await.forwarded().ok();
        assert_eq!(
            proxy.send(&Call::delete(path)).await.forwarded().status,
            404
        );
    }
}

#[tokio::test]
async fn of_a_pod_in_its_grace_period_but_not_with_a_shorter_one() {
    let t = Fixture::new().await;
    t.service_account("default").await;
    let proxy = t.proxy(&[]).await;
    let spec =
        json!({"nodeName": "n", "containers": [{"name": "main", "image": "example.invalid/app"}]});
    let pod = testbed::fixture::object("v1", "Pod", "a", json!({"spec": spec}));
    let delete = Call::delete(&t.path("v1", "pods", "a"));
    t.admin.send(&Call::apply(delete.path(), &pod)).await.ok();
    proxy.until_local(&delete).await;
    t.assert_saved(&proxy, &delete).await.ok();
    proxy
        .send(&delete.clone().query("gracePeriodSeconds=0"))
        .await
        .forwarded()
        .ok();
    assert_eq!(proxy.send(&delete).await.status, 404);
}

#[tokio::test]
async fn of_a_terminating_object_but_not_of_its_successor_that_no_own_watch_has_shown() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let path = t.config_map_path("a");
    let finalizers = |list| Call::merge_patch(&path, &json!({"metadata": {"finalizers": list}}));
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    t.admin
        .send(&finalizers(json!(["example.com/hold"])))
        .await
        .ok();
    let delete = Call::delete(&path);
    proxy.until_local(&delete).await;

    relay.hold_own_watches();
    t.admin.send(&finalizers(json!(null))).await.ok();
    t.admin.send(&t.apply_config_map("a", "2")).await.ok();
    proxy.send(&Call::get(&path)).await.ok();
    proxy.send(&delete).await.forwarded().ok();
    assert_eq!(t.admin.send(&Call::get(&path)).await.status, 404);
}
