use std::collections::BTreeMap;

use serde_json::json;
use testbed::fixture::{deployment, object};
use testbed::server::respond;
use testbed::{Call, Crd, Fixture, Metrics, Proxy, Record};

/// Requests by verb, group and resource.
type Counts = BTreeMap<[String; 3], usize>;

fn from_metrics(metrics: &Metrics, name: &str) -> Counts {
    let mut counts = Counts::new();
    for sample in metrics.series(name).filter(|sample| sample.value > 0.0) {
        let key = ["verb", "group", "resource"].map(|label| sample.labels[label].clone());
        *counts.entry(key).or_default() += sample.value as usize;
    }
    counts
}

fn from_audit(records: Vec<Record>) -> Counts {
    let mut counts = Counts::new();
    for Record { verb, object, .. } in records {
        *counts
            .entry([verb, object.api_group, object.resource])
            .or_default() += 1;
    }
    counts
}

/// Sends requests of every verb, and returns how many were answered locally.
async fn mixed_traffic(t: &Fixture, proxy: &Proxy) -> usize {
    let crd = Crd::cluster_scoped().install(&t.admin).await;
    let workload = t.path("apps/v1", "deployments", "distinctive");
    let status = object(
        "apps/v1",
        "Deployment",
        "distinctive",
        json!({"status": {"replicas": 1}}),
    );
    let secrets = t.collection("v1", "secrets");
    let calls = [
        t.apply_config_map("distinctive", "1"),
        Call::apply(&workload, &deployment("distinctive")),
        Call::apply(&format!("{workload}/status"), &status),
        Call::delete(&crd.path("", "distinctive")),
        Call::post(&secrets, &json!({"metadata": {"name": "distinctive"}})),
        Call::put(
            &format!("{secrets}/distinctive"),
            &json!({"metadata": {"name": "distinctive"}}),
        ),
        Call::get(&secrets),
        Call::delete(&secrets),
        Call::get(&workload),
        Call::get("/api/v1/namespaces/default"),
        Call::get("/apis/apps/v1"),
        Call::get("/version"),
    ];
    let _watch = proxy.client.watch(&secrets).await;
    let mut local = 0;
    for _ in 0..10 {
        for call in &calls {
            local += usize::from(proxy.send(call).await.is_local());
        }
        proxy.wait_for_watches(0).await;
    }
    local
}

#[tokio::test]
async fn the_counters_agree_with_the_audit_log() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let local = mixed_traffic(&t, &proxy).await;
    let metrics = proxy.metrics().await;
    assert!(local >= 12, "only {local} local answers");
    assert_eq!(metrics.saved(), local);
    assert_eq!(
        from_metrics(&metrics, "kube_hush_forwarded_requests_total"),
        from_audit(t.forwarded())
    );
    assert_eq!(
        from_metrics(&metrics, "kube_hush_own_requests_total"),
        from_audit(t.own_requests())
    );
    let open = t.plane.audit.open_watches(&t.user.name);
    assert_eq!(
        metrics.watches("running"),
        open.iter().filter(|record| record.is_own()).count()
    );
}

#[tokio::test]
async fn savings_are_counted_by_verb_group_and_resource() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let delete = Call::delete(&t.path("apps/v1", "deployments", "absent"));
    proxy.until_local(&t.apply_config_map("a", "1")).await;
    proxy.until_local(&delete).await;
    proxy.send(&delete).await.local();
    let expected = [
        (["patch", "", "configmaps"], 1),
        (["delete", "apps", "deployments"], 2),
    ];
    assert_eq!(
        from_metrics(&proxy.metrics().await, "kube_hush_saved_requests_total"),
        Counts::from(expected.map(|(key, count)| (key.map(Into::into), count)))
    );
}

#[tokio::test]
async fn labels_give_a_reason_and_name_no_object() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    mixed_traffic(&t, &proxy).await;
    let metrics = proxy.metrics().await;
    assert!(!metrics.text.contains("distinctive") && !metrics.text.contains(&t.namespace));
    let mut forwarded = metrics.series("kube_hush_forwarded_requests_total");
    assert!(forwarded.all(|sample| !sample.labels["reason"].is_empty()));
}

#[tokio::test]
async fn made_up_resources_do_not_grow_the_labels_without_bound() {
    const MADE_UP: usize = 3000;
    let t = Fixture::new().await;
    let relay = t.relay();
    relay.intercept(|_, _| async { Ok(respond(404, "text/plain", "404 page not found\n")) });
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    for number in 0..MADE_UP {
        proxy
            .send(&Call::get(&format!(
                "/apis/g{number}.example.com/v1/things{number}"
            )))
            .await;
    }
    let metrics = proxy.metrics().await;
    assert_eq!(
        metrics.count("kube_hush_forwarded_requests_total", &[]),
        MADE_UP
    );
    assert!(metrics.series("kube_hush_forwarded_requests_total").count() < MADE_UP);
}

#[tokio::test]
async fn the_proxy_only_reads_for_itself_and_only_once_a_request_repeats() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let secret = object("v1", "Secret", "a", json!({}));
    proxy
        .send(&Call::apply(&t.path("v1", "secrets", "a"), &secret))
        .await
        .ok();
    proxy.until_local(&t.apply_config_map("a", "1")).await;
    let mut own = t.own_requests();
    assert!(
        own.iter()
            .all(|record| record.user_agent == concat!("kube-hush/", env!("CARGO_PKG_VERSION")))
    );
    own.retain(|record| record.verb != "get");
    let seen: Vec<_> = own
        .iter()
        .map(|r| [&*r.verb, &r.object.resource, &r.object.namespace])
        .collect();
    assert_eq!(
        seen,
        [
            ["list", "configmaps", &t.namespace],
            ["watch", "configmaps", &t.namespace]
        ]
    );
}
