//! Pods start and restart wherever they did without the sidecar.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::fixture::object;

use super::machine::OPERATOR_IMAGE;
use super::space::{Space, list};
use super::workloads::*;

/// As Istio's and Linkerd's: all that enters or leaves the pod goes to the mesh's proxy, but for
/// loopback and that proxy's own traffic. Nothing listens inbound, as if it demanded a certificate.
const REDIRECT: &str = "PATH=/usr/sbin:/sbin
    iptables -t nat -A PREROUTING -p tcp -j REDIRECT --to-ports 15006
    iptables -t nat -A OUTPUT -p tcp ! -d 127.0.0.1 -m owner ! --uid-owner 1337 -j REDIRECT --to-ports 15001";

/// Adds what a mesh's injector would. Its proxy is slow to start, and leads only to the apiserver.
fn meshed(mut deployment: Value, is_native: bool) -> Value {
    let init = json!({
        "name": "istio-init", "image": OPERATOR_IMAGE,
        "command": ["/busybox", "chroot", "/node", "/bin/sh", "-ec", REDIRECT],
        "securityContext": {"runAsUser": 0, "runAsNonRoot": false, "capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        "volumeMounts": [{"name": "node", "mountPath": "/node", "readOnly": true}],
    });
    let relay = "/busybox sleep 5; exec /busybox nc -ll -p 15001 -e /busybox nc 10.96.0.1 443";
    let mut proxy = json!({
        "name": "istio-proxy", "image": OPERATOR_IMAGE,
        "command": ["/busybox", "sh", "-c", relay],
        "securityContext": {"runAsUser": 1337},
    });
    // The operator exits if it finds no apiserver, as it would without the sidecar.
    manager(&mut deployment)["command"] =
        json!(["/busybox", "sh", "-c", "/busybox sleep 8; exec /operator"]);
    let spec = &mut deployment["spec"]["template"]["spec"];
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let node = json!({"name": "node", "hostPath": {"path": "/"}});
    spec["volumes"] = [items(&spec["volumes"]), vec![node]].concat().into();
    if is_native {
        proxy["restartPolicy"] = "Always".into();
        spec["initContainers"] = [vec![init, proxy], items(&spec["initContainers"])]
            .concat()
            .into();
    } else {
        spec["initContainers"] = [items(&spec["initContainers"]), vec![init]].concat().into();
        spec["containers"].as_array_mut().unwrap().push(proxy);
    }
    deployment
}

#[tokio::test]
async fn a_pod_in_a_mesh_starts_and_stays_up_whichever_injector_comes_first() {
    let space = Space::new("mesh", json!({})).await;
    let mut names = Vec::new();
    for (mode, is_native) in [("native", true), ("plain", false)] {
        let [first, last] = ["first", "last"].map(|order| format!("{mode}-{order}"));
        space
            .apply_injected(&[meshed(operator(&first), is_native)])
            .await;
        space.write("bare.json", operator(&last));
        let injected = serde_json::from_str(&space.run("kube-hush inject bare.json").await);
        space.apply(&[meshed(injected.unwrap(), is_native)]).await;
        names.extend([first, last]);
    }
    for name in &names {
        space.saving(&format!("deployment/{name}")).await;
    }
    // Time for the liveness probe to fail twice.
    tokio::time::sleep(Duration::from_secs(25)).await;
    let restarts = r#"kubectl get pods -o json | jq -c '[.items[].status.initContainerStatuses[] | select(.name == "kube-hush").restartCount]'"#;
    assert_eq!(space.run(restarts).await.trim(), "[0,0,0,0]");
    space.repairs().await;
    space.end().await;
}

/// Kubelets 1.35.0 to 1.35.3 are reported to fail this beside a sidecar with a `startupProbe`.
#[tokio::test]
async fn a_crashed_operator_is_restarted_by_a_kubelet_that_has_been_restarted() {
    let mut space = Space::restricted("kubelet").await;
    space.apply_injected(&[operator("operator")]).await;
    space.saving("deployment/operator").await;
    space.rotate_tokens("deployment/operator").await;
    let kill = r#"id=$(kubectl get pods -o jsonpath='{.items[0].status.containerStatuses[0].containerID}')
        ctr -n k8s.io tasks kill --signal SIGKILL "${id#*//}""#;
    space.until(kill).await;
    space.until("kubectl get pods -o json | jq -e '.items[0].status.containerStatuses[0] | .restartCount == 1 and .started'").await;
    space.repairs().await;
    space.end().await;
}

#[tokio::test]
async fn the_operator_starts_with_its_files_and_one_address_in_every_variable() {
    let space = Space::restricted("variables").await;
    let mut job = job("once");
    let script = r#"/busybox test -s "$KUBECONFIG" && /busybox env | /busybox grep ^KUBERNETES_"#;
    manager(&mut job)["command"] = json!(["/busybox", "sh", "-c", script]);
    job["spec"]["backoffLimit"] = 0.into();
    space.apply_injected(&[job]).await;
    space
        .until("kubectl wait job/once --for=condition=Complete --timeout=5s")
        .await;
    let variables = space.run("kubectl logs job/once -c manager").await;
    assert!(variables.lines().count() >= 8, "{variables}");
    for (name, value) in variables.lines().filter_map(|line| line.split_once('=')) {
        let expected = ["127.0.0.1", "6444", "tcp", "tcp://127.0.0.1:6444"];
        assert!(expected.contains(&value), "{name}={value}");
    }
}

#[tokio::test]
async fn the_component_runs_as_root_and_under_a_limit_range_and_follows_the_mode() {
    let space = Space::new("component", json!({})).await;
    let bounds = json!({
        "type": "Container", "min": {"cpu": "50m", "memory": "32Mi"}, "max": {"cpu": "1", "memory": "96Mi"},
        "maxLimitRequestRatio": {"memory": "2"}, "defaultRequest": {"cpu": "50m"},
    });
    let range = object(
        "v1",
        "LimitRange",
        "a",
        json!({"spec": {"limits": [bounds]}}),
    );
    let mut root = in_template(
        operator("root"),
        json!({"spec": {"securityContext": {"runAsUser": 0, "runAsNonRoot": null}}}),
    );
    manager(&mut root)["resources"] = json!({"requests": {"cpu": "50m", "memory": "48Mi"}, "limits": {"cpu": "1", "memory": "96Mi"}});
    let observing = in_template(
        operator("observing"),
        json!({"metadata": {"annotations": {"kube-hush/mode": "observe"}}}),
    );
    space.apply(&[range]).await;
    space.write("all.json", list(&[root, observing]));
    space.write(
        "kustomization.yaml",
        json!({
            "resources": ["all.json"],
            "components": ["manifests/component"],
            "images": [{"name": "kube-hush", "newName": "localhost/kube-hush", "newTag": "1"}],
        }),
    );
    space
        .run(r#"cp -R "$REPOSITORY/manifests" . && kubectl apply -k ."#)
        .await;
    for (name, mode) in [("root", "enforce"), ("observing", "observe")] {
        let report = space.saving(&format!("deployment/{name}")).await;
        assert_eq!(report["mode"], mode);
    }
    space.end().await;
}
