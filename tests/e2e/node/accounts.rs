//! The operator keeps all that its service account gave it.

use serde_json::{Value, json};
use testbed::{Tool, fixture::object};

use super::space::Space;
use super::workloads::*;

/// With a volume of its own in place of the automatic one, and a fourth file in that.
fn with_account(workload: Value, mode: u32) -> Value {
    let ca = |path| json!({"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": path}]}});
    let namespace = json!({"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}});
    let sources = json!([{"serviceAccountToken": {"path": "token"}}, ca("ca.crt"), ca("service-ca.crt"), namespace]);
    let volume = json!({"name": "account", "projected": {"defaultMode": mode, "sources": sources}});
    let mut workload = in_template(workload, json!({"spec": {"volumes": [volume]}}));
    manager(&mut workload)["volumeMounts"] = json!([{"name": "account", "mountPath": ACCOUNT_DIR}]);
    workload
}

#[tokio::test]
async fn every_file_is_there_with_its_own_mode_whoever_the_user_is() {
    let space = Space::new("modes", json!({})).await;
    let run_as = |name, mode, context| {
        let mut deployment = with_account(operator(name), mode);
        deployment["spec"]["template"]["spec"]["securityContext"] = context;
        deployment
    };
    let mut own_user = run_as("own-user", 0o644, json!({}));
    manager(&mut own_user)["securityContext"]["runAsUser"] = 1000.into();
    let root = run_as("root", 0o400, json!({"runAsUser": 0}));
    let group = run_as("group", 0o400, json!({"runAsUser": 1000, "fsGroup": 2000}));
    space.apply_injected(&[own_user, root, group]).await;
    for (name, token, others) in [
        ("own-user", 600, 644),
        ("root", 600, 400),
        ("group", 640, 440),
    ] {
        space.saving(&format!("deployment/{name}")).await;
        let files = "token kubeconfig service-ca.crt";
        let script = format!(
            "cd {ACCOUNT_DIR} && /busybox cat {files} >/dev/null && /busybox stat -c %a {files}"
        );
        let modes = space
            .run(&format!(
                "kubectl exec deployment/{name} -- /busybox sh -c '{script}'"
            ))
            .await;
        assert_eq!(modes, format!("{token}\n{token}\n{others}\n"), "{name}");
    }
    space.end().await;
}

#[tokio::test]
async fn an_address_that_the_pod_was_given_goes_to_the_sidecar() {
    let space = Space::restricted("address").await;
    let alias = json!({"ip": "10.96.0.1", "hostnames": ["kubernetes.default.svc"]});
    let change = json!({"metadata": {"labels": {"kube-hush/inject": "true"}}, "spec": {"hostAliases": [alias]}});
    let mut deployment = in_template(operator("operator"), change);
    let host = json!({"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc"});
    manager(&mut deployment)["env"]
        .as_array_mut()
        .unwrap()
        .push(host);
    space.apply(&[deployment]).await;
    space.saving("deployment/operator").await;
    space.run("kubectl logs deployment/operator -c kube-hush | grep upstream=kubernetes.default.svc:443").await;
    space.end().await;
}

/// The official Python client from the machine, once with each loader, on a read-only root.
async fn python_clients(namespace: &str) -> Value {
    let python = Tool::Python.path().await;
    let dirs = [
        python.ancestors().nth(2).unwrap().to_str().unwrap(),
        "/lib",
        "/lib64",
    ];
    let dirs = (0..)
        .zip(dirs)
        .filter(|(_, dir)| std::fs::exists(dir).unwrap());
    let (volumes, mounts): (Vec<_>, Vec<_>) = dirs
        .map(|(at, dir)| {
            let name = format!("host-{at}");
            (
                json!({"name": name, "hostPath": {"path": dir}}),
                json!({"name": name, "mountPath": dir, "readOnly": true}),
            )
        })
        .unzip();
    let mut deployment = operator("python");
    let containers = ["kubeconfig", "in-cluster"].map(|loader| {
        let command = json!([python, "-c", include_str!("clients.py"), loader, namespace]);
        with(
            manager(&mut deployment).clone(),
            json!({"name": loader, "command": command, "volumeMounts": mounts}),
        )
    });
    in_template(
        deployment,
        json!({"spec": {"containers": containers, "volumes": volumes}}),
    )
}

#[tokio::test]
async fn clients_carry_on_across_a_rotation_and_a_restart_with_tokens_that_the_cluster_accepts() {
    let mut space = Space::new("rotation", json!({})).await;
    let ca = testbed::Authority::new("the platform's CA");
    let secret = object(
        "v1",
        "Secret",
        "ca",
        json!({"stringData": {"tls.crt": ca.cert(), "tls.key": ca.key()}}),
    );
    let own_ca = json!({"metadata": {"annotations": {
        "kube-hush/secret": "ca",
        "kube-hush/ca-cert": "/etc/kube-hush/tls.crt",
        "kube-hush/ca-key": "/etc/kube-hush/tls.key",
    }}});
    let [one, other] =
        ["kubeconfig", "in-cluster"].map(|name| object("v1", "ConfigMap", name, json!({})));
    space
        .apply_injected(&[
            one,
            other,
            secret,
            in_template(python_clients(space.name).await, own_ca),
        ])
        .await;
    let is_local = |client: &str, token: &str| {
        format!(
            "kubectl logs deployment/python -c {client} --tail=1 | grep -Fx -- \"local $(tail -c 12 {token})\""
        )
    };
    space.saving("deployment/python").await;
    let shared = space
        .run("kubectl exec deployment/python -- /busybox sh -c '/busybox cat /var/run/kube-hush/*'")
        .await;
    assert!(shared.starts_with(ca.cert().trim()) && !shared.contains("PRIVATE KEY"));
    assert!(shared.contains("certificate-authority: /var/run/kube-hush/ca.crt"));
    space
        .until("kubectl logs deployment/python -c kubeconfig --tail=1 | grep ^local")
        .await;

    space.rotate_tokens("deployment/python").await;
    space.until(&is_local("in-cluster", "new-token")).await;
    let failures = space
        .run("kubectl logs deployment/python --all-containers | grep -c ^failed || true")
        .await;
    assert_eq!(failures, "0\n");
    space.signal_sidecar(".items[0]", "SIGKILL").await;
    space.until("kubectl get pods -o json | jq -e '.items[0].status.initContainerStatuses[0] | .restartCount == 1 and .started'").await;
    // This client has read its kubeconfig only once, and is known by the local token in that.
    space.until(&is_local("kubeconfig", "old-token")).await;
    space.until(&is_local("in-cluster", "new-token")).await;

    // The apiserver ignores the local token that follows the account's.
    let review = r#"kubectl exec deployment/python -- /busybox cat /var/run/kube-hush/kubeconfig | sed -n 's/^ *token: //p' |
        jq '{apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: {token: .}}' |
        kubectl create -f - -o jsonpath='{.status.user.username}'"#;
    assert_eq!(
        space.run(review).await,
        "system:serviceaccount:rotation:operator"
    );
    space.end().await;
}
