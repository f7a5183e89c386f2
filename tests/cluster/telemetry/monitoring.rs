//! The PodMonitor and the alerts of `manifests/monitoring`.

use serde_json::Value;
use testbed::*;

const RULES: &str = include_str!("../../../manifests/monitoring/alerts.yaml");

#[tokio::test]
async fn each_alert_fires_when_it_should_and_names_the_workload() {
    let rules: Value = serde_saphyr::from_str(RULES).unwrap();
    let (dir, cases) = (scratch_dir(), include_str!("alerts.yaml"));
    let mut spec = rules["spec"].clone();
    for rule in spec["groups"][0]["rules"].as_array_mut().unwrap() {
        assert!(cases.contains(&format!("alertname: {}\n", rule["alert"].as_str().unwrap())));
        // The cases check each summary, and would otherwise have to repeat the long text too.
        let annotations = rule["annotations"].as_object_mut().unwrap();
        assert!(annotations.remove("description").unwrap().is_string());
    }
    for (name, content) in [
        ("annotated.yaml", rules["spec"].to_string()),
        ("rules.yaml", spec.to_string()),
        ("cases.yaml", cases.into()),
    ] {
        std::fs::write(dir.path().join(name), content).unwrap();
    }
    for arguments in [
        ["check", "rules", "annotated.yaml"],
        ["test", "rules", "cases.yaml"],
    ] {
        let mut promtool = Tool::Promtool.command().await;
        Process::run(promtool.current_dir(dir.path()).args(arguments))
            .await
            .success();
    }
}

#[tokio::test]
async fn the_alerts_use_only_metrics_that_the_proxy_has() {
    let t = Fixture::new().await;
    let metrics = t.proxy(&[]).await.metrics().await;
    let words = RULES.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("kube_hush_")) {
        assert!(metrics.series(name).next().is_some(), "{name}");
    }
}

#[tokio::test]
async fn the_pod_monitor_scrapes_the_port_that_inject_adds() {
    let mut kustomize = Tool::Kubectl.command().await;
    kustomize.args([
        "kustomize",
        concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/monitoring"),
    ]);
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&Process::run(&mut kustomize).await.success()).unwrap();
    let monitor = objects
        .iter()
        .find(|object| object["kind"] == "PodMonitor")
        .unwrap();

    let workload = fixture::deployment("operator").to_string();
    let mut inject = kube_hush();
    inject.args([
        "inject",
        "-f",
        "-",
        "--image",
        "example.invalid/kube-hush:1",
    ]);
    let injected = Process::spawn_with_input(&mut inject, workload.as_bytes());
    let injected: Value = serde_saphyr::from_str(&injected.wait().await.success()).unwrap();
    let port = &injected["spec"]["template"]["spec"]["initContainers"][0]["ports"][0]["name"];
    assert!(port.is_string());
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], *port);
}
