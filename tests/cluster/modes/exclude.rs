use testbed::fixture::object;
use testbed::specimen::{Kind, Specimen};
use testbed::{Call, Fixture, ProxyBuilder};

#[tokio::test]
async fn excluded_resources_are_forwarded_and_not_watched() {
    let t = Fixture::new().await;
    let flags = [
        "--cache-reads",
        "--exclude=ConfigMaps,deployments.APPS",
        "--exclude=WIDGETS",
    ];
    let proxy = t.proxy(&flags).await;
    for kind in [Kind::ConfigMap, Kind::Deployment, Kind::Widget] {
        let o = Specimen::create(&t, kind, "a").await;
        t.assert_always_forwarded(&proxy, &o.apply()).await;
        if kind == Kind::Deployment {
            let absent = Specimen::absent(kind, &t.namespace, "b").await;
            for request in [o.set_status(1), o.post(), o.get(), absent.delete()] {
                t.assert_always_forwarded(&proxy, &request).await;
            }
        }
    }
    let excluded = proxy.metrics().await.count(
        "kube_hush_forwarded_requests_total",
        &[("reason", "excluded")],
    );
    assert_eq!(excluded, t.forwarded().len());

    let secret = object(
        "v1",
        "Secret",
        "a",
        serde_json::json!({"stringData": {"k": "v"}}),
    );
    let apply = Call::apply(&t.path("v1", "secrets", "a"), &secret);
    t.assert_saved(&proxy, &apply).await;
    let mut watches = t.own_requests();
    watches.retain(|request| request.verb == "watch");
    let watched: Vec<_> = watches.iter().map(|w| &w.object.resource).collect();
    assert_eq!(watched, ["secrets"]);
}

#[tokio::test]
async fn a_name_that_the_cluster_does_not_serve_gets_a_warning_and_excludes_nothing() {
    let t = Fixture::new().await;
    let names = "secrets,deployments.batch,roles.rbac.authorization.k8s.io,ConfigMap";
    let builder = ProxyBuilder::new(&t.kubeconfig()).env("KUBE_HUSH_EXCLUDE", names);
    let proxy = builder.start().await;
    proxy.process.wait_for_output("names configmap,").await;

    for kind in [Kind::ConfigMap, Kind::Deployment] {
        let o = Specimen::create(&t, kind, "a").await;
        t.assert_saved(&proxy, &o.apply()).await;
    }
    let mut warnings = proxy.log_entries();
    warnings.retain(|entry| entry["message"].to_string().contains("--exclude"));
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    for (warning, name) in warnings.iter().zip(["deployments.batch", "configmap"]) {
        assert_eq!(warning["level"], "WARN");
        assert!(warning["message"].to_string().contains(name), "{warning}");
    }
}

#[tokio::test]
async fn a_value_that_is_no_resource_name_is_refused() {
    let t = Fixture::new().await;
    let builder = ProxyBuilder::new(&t.kubeconfig()).flags(&["--exclude=secrets,pods/status"]);
    let message = builder.refusal().await;
    assert!(message.contains("pods/status"), "{message}");
    assert!(message.contains("RESOURCE[.GROUP]"), "{message}");
}
