use http_body_util::BodyExt;
use serde_json::json;
use testbed::fixture::{config_map, deployment, object};
use testbed::server::respond;
use testbed::{Call, Fixture};

async fn assert_never_saved(t: &Fixture, calls: &[Call]) {
    let proxy = t.proxy(&["--cache-reads"]).await;
    for call in calls {
        t.assert_always_forwarded(&proxy, call).await;
    }
}

#[tokio::test]
async fn leases() {
    let t = Fixture::new().await;
    let api = "coordination.k8s.io/v1";
    let path = t.path(api, "leases", "a");
    let lease = object(api, "Lease", "a", json!({"spec": {"holderIdentity": "me"}}));
    let create = Call::post(&t.collection(api, "leases"), &lease);
    assert_never_saved(
        &t,
        &[
            Call::apply(&path, &lease),
            create,
            Call::get(&path),
            Call::delete(&path),
        ],
    )
    .await;
}

#[tokio::test]
async fn events_in_both_groups() {
    let t = Fixture::new().await;
    let about = json!({"kind": "Pod", "name": "a", "namespace": t.namespace});
    let event = object(
        "v1",
        "Event",
        "a",
        json!({"involvedObject": about, "reason": "Tested"}),
    );
    let apply = Call::apply(&t.path("v1", "events", "a"), &event);
    t.admin.send(&apply).await.ok();
    let newer = t.path("events.k8s.io/v1", "events", "a");
    let calls = [
        apply,
        Call::merge_patch(&newer, &json!({})),
        Call::delete(&newer),
        Call::delete(&t.path("v1", "events", "a")),
    ];
    assert_never_saved(&t, &calls).await;
}

#[tokio::test]
async fn reviews_and_tokens() {
    let t = Fixture::new().await;
    let account = t.service_account("a").await;
    let access = json!({"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}});
    let calls = [
        Call::post(
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            &access,
        ),
        Call::post(
            "/apis/authentication.k8s.io/v1/tokenreviews",
            &json!({"spec": {"token": account.token}}),
        ),
        Call::post(
            &t.path("v1", "serviceaccounts", "a/token"),
            &json!({"metadata": {"name": "a"}, "spec": {}}),
        ),
    ];
    assert_never_saved(&t, &calls).await;
    assert!(
        t.forwarded()
            .iter()
            .all(|record| record.response.code == 201)
    );
}

#[tokio::test]
async fn bindings_and_evictions() {
    let t = Fixture::new().await;
    t.service_account("default").await;
    let pod = object(
        "v1",
        "Pod",
        "a",
        json!({"spec": deployment("a")["spec"]["template"]["spec"]}),
    );
    t.admin
        .send(&Call::post(&t.collection("v1", "pods"), &pod))
        .await
        .ok();
    let binding = object("v1", "Binding", "a", json!({"target": {"name": "node"}}));
    let eviction = |name| {
        let path = format!("{}/eviction", t.path("v1", "pods", name));
        Call::post(&path, &object("policy/v1", "Eviction", name, json!({})))
    };
    let calls = [
        Call::post(&t.path("v1", "pods", "a/binding"), &binding),
        Call::post(&t.collection("v1", "bindings"), &binding),
        eviction("a"),
        eviction("absent"),
    ];
    assert_never_saved(&t, &calls).await;
}

#[tokio::test]
async fn creates_with_a_generated_name_or_as_a_dry_run() {
    let t = Fixture::new().await;
    let collection = t.collection("v1", "configmaps");
    let calls = [
        Call::post(&collection, &json!({"metadata": {"generateName": "a-"}})),
        Call::post(&collection, &config_map("a", "1")).query("dryRun=All"),
        t.apply_config_map("a", "1").query("dryRun=All"),
    ];
    assert_never_saved(&t, &calls).await;
    assert!(
        t.forwarded()
            .iter()
            .all(|record| record.response.code == 201)
    );
}

#[tokio::test]
async fn lists_and_deletes_of_a_collection() {
    let t = Fixture::new().await;
    let collection = t.collection("v1", "configmaps");
    let by_name = Call::get(&collection).query("fieldSelector=metadata.name%3Da");
    assert_never_saved(
        &t,
        &[Call::get(&collection), by_name, Call::delete(&collection)],
    )
    .await;
}

#[tokio::test]
async fn requests_on_an_object_that_is_being_deleted() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let held = object(
        "v1",
        "ConfigMap",
        "a",
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    let apply = Call::apply(&t.config_map_path("a"), &held);
    proxy.until_local(&apply).await;
    let delete = Call::delete(apply.path());
    let dry_run = delete
        .clone()
        .body("application/json", r#"{"dryRun":["All"]}"#);
    t.assert_always_forwarded(&proxy, &dry_run).await;
    proxy.send(&apply).await.ok();
    proxy.send(&delete).await.forwarded().ok();
    t.assert_always_forwarded(&proxy, &apply).await;
    t.assert_always_forwarded(&proxy, &dry_run).await;
}

#[tokio::test]
async fn a_request_that_says_no_cache() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    for call in [
        t.apply_config_map("a", "1"),
        Call::delete(&t.config_map_path("absent")),
    ] {
        proxy.until_local(&call).await;
        for value in ["no-cache", "max-age=0, No-Cache"] {
            t.assert_always_forwarded(&proxy, &call.clone().header("cache-control", value))
                .await;
        }
    }
}

#[tokio::test]
async fn a_request_that_asks_for_an_upgrade() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    t.assert_always_forwarded(
        &proxy,
        &apply
            .header("connection", "Upgrade")
            .header("upgrade", "SPDY/3.1"),
    )
    .await;
}

#[tokio::test]
async fn an_apply_that_is_refused() {
    let t = Fixture::new().await;
    t.admin
        .send(&Call::apply_as(
            "rival",
            &t.config_map_path("a"),
            &config_map("a", "theirs"),
        ))
        .await
        .ok();
    let mut unforced = t.apply_config_map("a", "ours");
    unforced.target = unforced.target.replace("&force=true", "");
    assert_never_saved(&t, &[unforced, t.apply_config_map("INVALID", "1")]).await;
    assert!(
        t.forwarded()
            .iter()
            .all(|record| [409, 422].contains(&record.response.code))
    );
}

/// An aggregated API may use any text as a version. The relay plays one by rewriting the real ones.
#[tokio::test]
async fn objects_whose_versions_cannot_be_ordered() {
    let t = Fixture::new().await;
    let relay = t.relay();
    relay.intercept(|call, upstream| async move {
        if call.is_own() {
            return upstream.forward(call).await;
        }
        let body = upstream.forward(call).await?.collect().await?.to_bytes();
        let text = String::from_utf8_lossy(&body)
            .replace(r#""resourceVersion":""#, r#""resourceVersion":"v"#);
        Ok(respond(200, "application/json", text))
    });
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    t.assert_always_forwarded(&proxy, &t.apply_config_map("a", "1"))
        .await;
}
