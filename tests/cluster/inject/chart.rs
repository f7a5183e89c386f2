//! The webhook's Helm chart.

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

async fn template(namespace: &str, values: &str) -> Finished {
    let mut helm = Tool::Helm.command().await;
    helm.args([
        "template",
        "--kube-version=1.29.0",
        "-n",
        namespace,
        "--set",
        values,
    ]);
    Process::run(helm.arg(in_repository("manifests/chart"))).await
}

fn sorted(mut objects: Vec<Value>) -> Vec<Value> {
    objects.retain(|it| it.is_object() && it["kind"] != "Namespace");
    objects.sort_by_key(|it| json!([it["kind"], it["metadata"]["name"]]).to_string());
    objects
}

#[tokio::test]
async fn it_installs_what_kustomize_does() {
    for (dir, cert_manager) in [("manifests", false), ("certs", true)] {
        let values = format!("image.repository=kube-hush,certManager={cert_manager}");
        let rendered = documents(&template("kube-hush", &values).await.success());
        assert_eq!(
            sorted(rendered),
            sorted(kustomize(&in_repository(dir)).await)
        );
    }
}

#[tokio::test]
async fn its_values_reach_the_objects() {
    let values = "image.repository=r,sidecar.preset=quiet,readLimits=false,certManager=true,priorityClassName=high,\
        monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.release=mine";
    let text = template("elsewhere", values).await.success();
    assert!(!text.contains("namespace: kube-hush\n") && !text.contains("limitranges"));
    assert!(
        text.contains("kube-hush-webhook.elsewhere.svc")
            && text.contains("elsewhere/kube-hush-webhook")
    );
    let objects = documents(&text);
    let pod = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(
        [&pod["containers"][0]["args"][1], &pod["priorityClassName"]],
        ["--set=preset=quiet", "high"]
    );
    for (kind, file) in [("PodMonitor", "pod-monitor"), ("PrometheusRule", "alerts")] {
        let original = documents(&shipped(&format!("manifests/monitoring/{file}.yaml")));
        assert_eq!(of_kind(&objects, kind)["spec"], original[0]["spec"]);
        assert_eq!(
            of_kind(&objects, kind)["metadata"]["labels"]["release"],
            "mine"
        );
    }
    assert_eq!(
        of_kind(&objects, "ConfigMap")["data"]["kube-hush.json"],
        shipped("grafana/kube-hush.json")
    );
}

#[tokio::test]
async fn a_missing_image_or_a_misspelled_value_is_named() {
    for (values, expected) in [
        ("replicas=1", "set image.repository"),
        ("image.repository=r,replica=1", "replica"),
    ] {
        let finished = template("a", values).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(expected),
            "{finished:?}"
        );
    }
}

#[tokio::test]
async fn it_upgrades_after_aks_has_added_to_its_selectors() {
    // The registration is for the whole cluster.
    let test = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    let kubeconfig = test.kubeconfig().write(test.dir.path().join("kubeconfig"));
    let upgrade = async || {
        let mut helm = Tool::Helm.command().await;
        helm.env("KUBECONFIG", &kubeconfig)
            .env("HOME", test.dir.path());
        helm.args([
            "upgrade",
            "--install",
            "--set=image.repository=r",
            "kube-hush",
        ]);
        Process::run(helm.arg(in_repository("manifests/chart")))
            .await
            .success();
    };
    upgrade().await;
    let path = format!("{CONFIGURATIONS}/kube-hush");
    let mut registration = test.admin.get(&path).await;
    assert_eq!(
        registration["metadata"]["annotations"]["admissions.enforcer/disabled"],
        "true"
    );

    // What AKS has done to a release from before that annotation.
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        let mut expressions = list(&webhook["namespaceSelector"]["matchExpressions"]).to_vec();
        for (key, value) in [
            ("control-plane", "true"),
            ("kubernetes.azure.com/managedby", "aks"),
        ] {
            expressions.push(json!({"key": key, "operator": "NotIn", "values": [value]}));
        }
        webhook["namespaceSelector"]["matchExpressions"] = expressions.into();
    }
    let edit = Call::put(&path, &registration).query("fieldManager=admissionsenforcer");
    let edited = test.admin.send(&edit).await.ok();
    upgrade().await;
    assert_eq!(test.admin.get(&path).await["webhooks"], edited["webhooks"]);
}
