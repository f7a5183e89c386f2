//! Writes that reach further than their path or their reply suggests.

use serde_json::{Value, json};
use testbed::fixture::object;
use testbed::{Call, Crd, Fixture};

#[tokio::test]
async fn a_status_in_a_patch_of_the_main_resource_is_not_assumed_ignored() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let path = crd.path(&t.namespace, "w");
    t.admin
        .send(&Call::apply(
            &path,
            &crd.object("w", json!({"spec": {"a": 1}})),
        ))
        .await
        .ok();
    // A custom resource does ignore it, but a ServiceCIDR does not, and the proxy can't tell.
    let patch = Call::merge_patch(&path, &json!({"status": {"phase": "A"}}));
    proxy.until_local(&patch).await;

    t.admin.send(&set_phase(&path, json!("B"))).await.ok();
    proxy.send(&Call::get(&path)).await.ok();
    proxy.send(&patch).await.forwarded();
}

#[tokio::test]
async fn a_status_subresource_counts_only_at_its_own_api_version() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut crd = Crd::namespaced();
    let mut beta = crd.version_mut().clone();
    (beta["name"], beta["storage"]) = (json!("v1beta1"), json!(false));
    let mut crd = crd.with_status();
    crd.definition["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .push(beta);
    let crd = crd.install(&t.admin).await;
    let path = crd.path(&t.namespace, "w");
    proxy
        .until_local(&Call::apply(
            &path,
            &crd.object("w", json!({"spec": {"a": 1}})),
        ))
        .await;
    t.admin.send(&set_phase(&path, json!(0))).await.ok();
    let patch = Call::merge_patch(
        &path.replace("/v1/", "/v1beta1/"),
        &json!({"status": {"phase": 0}}),
    );
    proxy.send(&Call::get(&path)).await.ok();
    proxy.until_local(&patch).await;

    t.admin.send(&set_phase(&path, json!(1))).await.ok();
    for seen in [path.as_str(), patch.path()] {
        proxy.send(&Call::get(seen)).await.ok();
    }
    assert_eq!(
        proxy.send(&patch).await.forwarded().ok()["status"]["phase"],
        0
    );
}

#[tokio::test]
async fn deleting_a_service_ends_the_proof_on_its_endpoints() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let service = object(
        "v1",
        "Service",
        "db",
        json!({"spec": {"ports": [{"port": 80}]}}),
    );
    let service = Call::apply(&t.path("v1", "services", "db"), &service);
    let subsets =
        json!({"subsets": [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]}]});
    let endpoints = Call::apply(
        &t.path("v1", "endpoints", "db"),
        &object("v1", "Endpoints", "db", subsets),
    );
    for delete in [service.path(), &t.collection("v1", "services")] {
        proxy.send(&service).await.ok();
        proxy.until_local(&endpoints).await;

        relay.hold_own_watches();
        proxy.send(&Call::delete(delete)).await.ok();
        assert_eq!(proxy.send(&endpoints).await.status, 201, "after {delete}");
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn a_write_that_is_stored_and_then_refused_ends_the_proof() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = t.apply_config_map("a", "A");
    proxy.until_local(&apply).await;

    relay.hold_own_watches();
    let as_list = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let other = t.apply_config_map("a", "B").header("accept", as_list);
    assert_eq!(proxy.send(&other).await.status, 406);
    assert_eq!(t.admin.get(apply.path()).await["data"]["key"], "B");
    proxy.send(&apply).await.forwarded().ok();
}

fn set_phase(path: &str, phase: Value) -> Call {
    Call::merge_patch(
        &format!("{path}/status"),
        &json!({"status": {"phase": phase}}),
    )
}
