//! Real proxies, which Prometheus finds through the apiserver by the PodMonitor's rules.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testbed::{server::respond, *};

use super::{
    dashboard, items, panels,
    prometheus::{Prometheus, interpolate},
    queries, query, text,
};

const POD_MONITOR: &str = include_str!("../../../../manifests/monitoring/pod-monitor.yaml");
const ALERTS: &str = include_str!("../../../../manifests/monitoring/alerts.yaml");

/// Starts a Prometheus with the alerts, and with what the Prometheus Operator makes of the PodMonitor.
async fn monitor(t: &Fixture) -> Prometheus {
    let pod_monitor: Value = serde_saphyr::from_str(POD_MONITOR).unwrap();
    let endpoint = &pod_monitor["spec"]["podMetricsEndpoints"][0];
    let mut relabelings = vec![
        json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}),
        json!({"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"}),
        json!({"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"}),
    ];
    for relabeling in items(&endpoint["relabelings"]) {
        let snake_case = relabeling.to_string().replace("Label", "_label");
        relabelings.push(serde_json::from_str(&snake_case).unwrap());
    }
    let alerts: Value = serde_saphyr::from_str(ALERTS).unwrap();
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [t.write("rules.yaml", alerts["spec"].to_string())],
        "scrape_configs": [{
            "job_name": "monitoring/kube-hush",
            "kubernetes_sd_configs": [{
                "role": "pod",
                "kubeconfig_file": t.kubeconfig().write(t.dir.path().join("kubeconfig")),
                "namespaces": {"names": [t.namespace]},
            }],
            "relabel_configs": relabelings,
        }],
    });
    Prometheus::start(t.dir.path(), &config).await
}

/// Stores a pod whose sidecar's metrics are on loopback at `port`. `owner` is `KIND/NAME`, or empty.
async fn store_pod(t: &Fixture, name: &str, owner: &str, labels: Value, port: u16) {
    let owners = Vec::from_iter(owner.split_once('/').map(|(kind, name)| {
        json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": true})
    }));
    let ports = json!([{"name": "hush-metrics", "containerPort": port}]);
    let pod = json!({
        "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
        "spec": {
            "initContainers": [{"name": "kube-hush", "image": "a", "restartPolicy": "Always", "ports": ports}],
            "containers": [{"name": "operator", "image": "a"}],
        },
    });
    let create = Call::post(&t.collection("v1", "pods"), &pod);
    t.admin.send(&create).await.ok();
    let status = json!({"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}});
    let path = format!("{}/status", t.path("v1", "pods", name));
    t.admin.send(&Call::merge_patch(&path, &status)).await.ok();
}

fn admin_port(proxy: &Proxy) -> u16 {
    proxy.admin_url.rsplit(':').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn the_pod_monitor_names_the_workload_of_each_kind_of_pod() {
    let t = Fixture::new().await;
    t.service_account("default").await;
    let port = Port::reserve();
    let hash = json!({"pod-template-hash": "7d4b9c"});
    let rollout_hash = json!({"rollouts-pod-template-hash": "7d4b9c"});
    let mut expected = BTreeMap::new();
    for (pod, owner, labels, workload) in [
        ("a", "ReplicaSet/my-operator-7d4b9c", hash, "my-operator"),
        ("b", "ReplicaSet/canary-7d4b9c", rollout_hash, "canary"),
        ("c", "ReplicaSet/by-hand", json!({}), "by-hand"),
        ("d", "StatefulSet/my-store", json!({}), "my-store"),
        ("e", "DaemonSet/node-agent", json!({}), "node-agent"),
        ("f", "Job/sweep-daily-29812345", json!({}), "sweep-daily"),
        ("g", "Job/migrate-2", json!({}), "migrate-2"),
        ("bare-pod", "", json!({}), "bare-pod"),
    ] {
        store_pod(&t, pod, owner, labels, port.number).await;
        expected.insert(pod, workload);
    }
    let prometheus = monitor(&t).await;
    let targets = eventually_some("Prometheus to find the pods", async || {
        let targets = prometheus.get("targets", &[]).await["activeTargets"].take();
        (items(&targets).len() == expected.len()).then_some(targets)
    })
    .await;
    let labels = items(&targets).iter().map(|target| &target["labels"]);
    let found: BTreeMap<_, _> = labels
        .map(|labels| (text(&labels["pod"]), text(&labels["workload"])))
        .collect();
    assert_eq!(found, expected);
}

async fn rows_now(prometheus: &Prometheus, query: &str) -> BTreeMap<String, f64> {
    // No test can wait the ten minutes after which a day's figures appear.
    let query = interpolate(query, "10m", "1s").replace("offset 10m", "offset 1s");
    prometheus.rows(&query, None).await
}

/// Has `observer` compare one answer that is right, and then one that is wrong.
async fn provoke_mismatch(t: &Fixture, relay: &Relay, observer: &Proxy) {
    let count = async |name| observer.metrics().await.count(name, &[]);
    let apply = t.apply_config_map("observed", "1");
    eventually("a mismatch", async || {
        let before = count("kube_hush_saveable_requests_total").await;
        observer.send(&apply).await.ok();
        if count("kube_hush_saveable_requests_total").await > before {
            relay.hold_own_watches();
            t.admin.send(&Call::delete(apply.path())).await.ok();
            observer.send(&apply).await.ok();
            relay.release_own_watches();
        }
        count("kube_hush_mismatches_total").await > 0
    })
    .await;
}

#[tokio::test]
async fn every_query_returns_data_and_the_tables_and_alerts_name_the_operator() {
    let t = Fixture::new().await;
    t.service_account("default").await;
    let relay = t.relay();
    relay.intercept(async |call, upstream| {
        if call.path().ends_with("broken") {
            return Ok(respond(500, "text/plain", "broken"));
        }
        upstream.forward(call).await
    });
    let enforcer = t.proxy(&[]).await;
    let observer = t
        .proxy_via(&relay.url(), &["--mode=observe", "--calm"])
        .await;
    for (proxy, name) in [(&enforcer, "saver"), (&observer, "trial")] {
        let owner = format!("StatefulSet/{name}");
        let pod = format!("{name}-0");
        store_pod(&t, &pod, &owner, json!({}), admin_port(proxy)).await;
    }
    let prometheus = monitor(&t).await;

    // A rate shows a mismatch only if the counter was scraped before it.
    let observed = t.apply_config_map("observed", "1");
    observer.send(&observed).await.ok();
    eventually("the first scrape", async || {
        let counter = r#"kube_hush_mismatches_total{resource="configmaps"}"#;
        !rows_now(&prometheus, counter).await.is_empty()
    })
    .await;
    provoke_mismatch(&t, &relay, &observer).await;

    let panels = panels();
    let mut empty: Vec<_> = panels.iter().flat_map(queries).collect();
    // Elsewhere there are no process metrics.
    empty.retain(|query| cfg!(target_os = "linux") || !query.contains("process_"));
    eventually("each query to return data", async || {
        enforcer.until_local(&t.apply_config_map("same", "1")).await;
        for _ in 0..3 {
            observer.send(&observed).await.ok();
        }
        // A retry storm.
        for _ in 0..14 {
            observer.send(&t.apply_config_map("broken", "1")).await;
        }
        while let Some(query) = empty.last() {
            if rows_now(&prometheus, query).await.is_empty() {
                println!("no data yet: {query}");
                return false;
            }
            empty.pop();
        }
        true
    })
    .await;

    let namespace = &t.namespace;
    for (title, column, expected) in [
        (
            "Net savings by operator",
            "Share of requests",
            &["saver/enforce", "trial/observe"][..],
        ),
        ("Safety by operator", "Wrong answers", &["trial"]),
        ("Floods by operator", "A pod's peak", &["trial/retry_storm"]),
    ] {
        let rows = rows_now(&prometheus, &query(title, column)).await;
        for row in expected {
            let key = format!("{namespace}/{row}");
            assert!(rows.contains_key(&key), "{title}: {rows:?}");
        }
    }
    assert_variables_have_values(&prometheus).await;
    assert_alert_names_the_trial(&prometheus, namespace).await;
}

async fn assert_variables_have_values(prometheus: &Prometheus) {
    for variable in items(&dashboard()["templating"]["list"]) {
        if variable["type"] != "query" {
            continue;
        }
        let call = interpolate(text(&variable["query"]), "", "");
        let arguments = call.strip_prefix("label_values(").unwrap();
        let (selector, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        let path = format!("label/{label}/values");
        let values = prometheus.get(&path, &[("match[]", selector)]).await;
        assert!(!items(&values).is_empty(), "{call}");
    }
}

async fn assert_alert_names_the_trial(prometheus: &Prometheus, namespace: &str) {
    let alert = eventually_some("every rule to run, and an alert", async || {
        let groups = prometheus.get("rules", &[]).await;
        let rules = items(&groups["groups"][0]["rules"]);
        let mismatch = rules.iter().find(|rule| rule["name"] == "KubeHushMismatch");
        if rules.iter().any(|rule| rule["health"] != "ok") {
            return None;
        }
        items(&mismatch.unwrap()["alerts"]).first().cloned()
    })
    .await;
    assert_eq!(
        alert["annotations"]["summary"],
        format!("{namespace}/trial would have got a wrong answer from kube-hush.")
    );
    assert!(text(&alert["annotations"]["description"]).contains("the proxy in trial-0"));
}
