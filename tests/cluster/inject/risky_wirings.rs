//! Pods to which the sidecar would do harm are refused, or the harm is named.

use serde_json::{Value, json};
use testbed::{fixture::object, *};

use super::support::*;

fn daemon_set(pod: Value) -> Value {
    with(deployment_of(pod), json!({"kind": "DaemonSet"}))
}

fn is_node_agent(pod: &Value) -> bool {
    list(&pod["spec"]["initContainers"][0]["args"]).contains(&json!("--node-agent=true"))
}

#[tokio::test]
async fn a_cni_installer_is_refused_unless_its_variables_stay() {
    let mounting = |path: &str, read_only: bool| {
        let mount = json!({"name": "host", "mountPath": "/host", "readOnly": read_only});
        let container = with(
            restricted_container("install"),
            json!({"volumeMounts": [mount]}),
        );
        let volumes = json!([{"name": "host", "hostPath": {"path": path}}]);
        daemon_set(json!({"spec": {"containers": [container], "volumes": volumes}})).to_string()
    };
    for path in [
        "/etc/cni/net.d",
        "/var/lib/rancher/k3s/agent/etc/cni/net.d/",
        "/etc",
    ] {
        let refused = inject(&mounting(path, false), &[]).await;
        assert!(
            !refused.status.success() && refused.stderr.contains("CNI"),
            "{refused:?}"
        );
        inject(&mounting(path, false), &["--set=wiring=kubeconfig"])
            .await
            .success();
        inject(&mounting(path, true), &[]).await.success();
    }
    inject(&mounting("/var/log", false), &[]).await.success();
}

#[tokio::test]
async fn inject_and_try_make_a_daemon_sets_sidecar_a_node_agent() {
    let manifest = daemon_set(unlabelled_pod());
    for (flags, expected) in [(&[][..], true), (&["--set=node-agent=false"], false)] {
        let injected = documents(&inject(&manifest.to_string(), flags).await.success());
        assert_eq!(is_node_agent(&injected[0]["spec"]["template"]), expected);
    }
    let test = restricted().await;
    store(&test, "daemonsets", &manifest).await;
    in_cluster(&test, "try daemonset/operator --timeout 0")
        .await
        .success();
    let stored = test
        .admin
        .get(&test.path("apps/v1", "daemonsets", "operator"))
        .await;
    assert!(is_node_agent(&stored["spec"]["template"]));
}

#[tokio::test]
async fn a_namespaces_label_is_not_enough_for_the_pod_of_a_custom_resource() {
    let test = restricted().await;
    let _webhook = start_webhook(&test, &[]).await;
    label_namespace(&test, "kube-hush/inject", "enabled").await;
    let owned = |pod: Value, api_version: &str, kind: &str| {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1", "controller": true});
        with(pod, json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let of_daemon_set = owned(unlabelled_pod(), "apps/v1", "DaemonSet");
    eventually("the namespace's label to count", async || {
        is_node_agent(&dry_run(&test, &of_daemon_set).await.ok())
    })
    .await;

    let custom = |pod| owned(pod, "db.example.com/v1", "Cluster");
    let reply = dry_run(&test, &custom(unlabelled_pod())).await;
    assert!(!has_sidecar(&reply.ok()));
    assert!(
        reply
            .header("warning")
            .unwrap()
            .contains("controls the pod")
    );
    assert!(has_sidecar(
        &dry_run(&test, &custom(labelled_pod())).await.ok()
    ));

    create(&test, &custom(unlabelled_pod())).await;
    let found = in_cluster(&test, "check pod/operator").await.stdout;
    assert!(
        found.contains("controls the pod") && !found.contains("a new one would"),
        "{found}"
    );
}

#[tokio::test]
async fn the_proxys_address_in_a_pod_template_is_named() {
    let test = Fixture::new().await;
    let proxy = test.proxy(&[]).await;
    let url = proxy.kubeconfig.server().to_owned();
    let port = url.rsplit(':').next().unwrap();
    let copied_to = async |name: &str, env: Value| {
        let mut deployment = fixture::deployment(name);
        deployment["spec"]["template"]["spec"]["containers"][0]["env"] = env;
        let path = test.path("apps/v1", "deployments", name);
        proxy.send(&Call::apply(&path, &deployment)).await.ok();
        proxy.admin.get("/report").await["address_copied_to"].take()
    };
    let harmless = json!([{"name": "BIND", "value": "127.0.0.1:80"}, {"name": "NEAR", "value": format!("{url}0")}]);
    assert_eq!(copied_to("a", harmless).await, Value::Null);
    let variables = json!([
        {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": port},
    ]);
    for (name, env) in [
        ("b", variables),
        ("c", json!([{"name": "API", "value": url}])),
    ] {
        let expected = format!("deployments.apps {}/{name}", test.namespace);
        assert_eq!(copied_to(name, env).await, expected);
    }
    assert!(proxy.log().contains("copied the proxy's loopback address"));
    let report = Process::run(kube_hush().args(["report", "--url", &proxy.admin_url])).await;
    assert!(report.success().contains("loopback address"));
}

#[tokio::test]
async fn an_olm_bundle_is_sent_to_the_webhook() {
    let bundle = object(
        "operators.coreos.com/v1alpha1",
        "ClusterServiceVersion",
        "a",
        json!({}),
    );
    let finished = inject(&bundle.to_string(), &[]).await;
    assert!(!finished.status.success() && finished.stderr.contains("install the webhook"));
    assert_eq!(documents(&finished.stdout), [bundle]);
}

#[tokio::test]
async fn requests_above_the_sidecars_needs_come_with_a_way_to_lower_them() {
    let resources = json!({"resources": {"requests": {"cpu": "500m", "memory": "512Mi"}}});
    let container = with(restricted_container("manager"), resources);
    let manifest = deployment_of(json!({"spec": {"containers": [container]}})).to_string();
    let notice = inject(&manifest, &[]).await.stderr;
    assert!(notice.contains("requests 100m and 128Mi"), "{notice}");

    let (_, advice) = notice.trim().rsplit_once(" add ").unwrap();
    let lowered = inject(&manifest, &Vec::from_iter(advice.split(' '))).await;
    assert!(!lowered.stderr.contains("requests"), "{lowered:?}");
    let sidecar =
        documents(&lowered.success())[0]["spec"]["template"]["spec"]["initContainers"][0].take();
    assert_eq!(
        sidecar["resources"]["requests"],
        json!({"cpu": "10m", "memory": "16Mi"})
    );
}
