use serde_json::{Value, json};
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::{Call, ControlPlane, Fixture, Process, Tool, eventually};

use super::{client_command, writes_to};
use crate::telemetry::line;

const FLAGS: &[&str] = &[
    "--controllers=deployment,replicaset",
    "--secure-port=0",
    "--leader-elect",
    "--leader-elect-retry-period=100ms",
    // Long enough that a loaded machine costs no leadership.
    "--leader-elect-lease-duration=120s",
    "--leader-elect-renew-deadline=100s",
];

#[tokio::test]
async fn a_rollout_completes_and_no_lease_request_is_local() {
    // On the shared control plane these controllers would act on other tests' Deployments.
    let t = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    t.service_account("default").await;
    let proxy = t.proxy(&["--cache-reads"]).await;
    let mut command = client_command(Tool::KubeControllerManager, &t, &proxy).await;
    command.args(FLAGS);
    command.arg("--kubeconfig").arg(proxy.kubeconfig_path());
    let manager = Process::spawn(&mut command);

    // An operator applies the Deployment all along, while the controllers keep its status busy.
    let o = Specimen::absent(Kind::Deployment, &t.namespace, "a").await;
    for image in ["example.invalid/app:1", "example.invalid/app:2"] {
        let mut manifest = o.manifest.clone();
        manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        let apply = Call::apply(&o.path, &manifest);
        eventually("a local answer that shows the rollout's end", async || {
            manager.assert_running();
            let images = run_pods(&t).await;
            let reply = proxy.send(&apply).await;
            images == [image; DESIRED as usize] && reply.is_local() && is_rolled_out(&reply.ok())
        })
        .await;
        assert!(is_rolled_out(&t.admin.get(&o.path).await));
    }

    a_fight_over_the_revision_is_blamed_on_the_controller(&t, &o.path).await;

    eventually("renewals", async || writes_to(&t, "leases") >= 8).await;
    manager.kill();
    // With the leader gone the Lease stands still, as it does for a standby between renewals.
    let lease =
        "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";
    let unchanged = Call::put(lease, &t.admin.get(lease).await);
    for request in [Call::get(lease), unchanged] {
        assert_eq!(proxy.forwards_before_local(&request, 8).await, None);
    }
    let metrics = proxy.metrics().await;
    let leases = [("resource", "leases")];
    assert_eq!(metrics.count("kube_hush_saved_requests_total", &leases), 0);
    assert_eq!(metrics.count("kube_hush_own_requests_total", &leases), 0);
}

/// The controller puts the annotation back through `/status`.
async fn a_fight_over_the_revision_is_blamed_on_the_controller(t: &Fixture, path: &str) {
    let proxy = t.proxy(&[]).await;
    for _ in 0..8 {
        eventually("an update", async || {
            let mut read = t.admin.get(path).await;
            let is_restored = read["metadata"]["annotations"].take().is_object();
            is_restored && proxy.send(&Call::put(path, &read)).await.status == 200
        })
        .await;
    }
    assert_eq!(
        line(&proxy, "fight").await["explanation"],
        "fighting with field manager kube-controller-manager"
    );
}

/// Marks pods ready, as a kubelet would, and gives their images.
async fn run_pods(t: &Fixture) -> Vec<Value> {
    let pods = t.admin.get(&t.collection("v1", "pods")).await;
    let pods = pods["items"].as_array().unwrap();
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    let ready = json!({"status": {"phase": "Running", "conditions": conditions}});
    for pod in pods.iter().filter(|p| p["status"]["phase"] != "Running") {
        let path = t.path("v1", "pods", pod["metadata"]["name"].as_str().unwrap());
        let report = Call::strategic_patch(&format!("{path}/status"), &ready);
        let reply = t.admin.send(&report).await;
        assert!(matches!(reply.status.as_u16(), 200 | 404), "{reply:?}");
    }
    let image = |pod: &Value| pod["spec"]["containers"][0]["image"].clone();
    pods.iter().map(image).collect()
}

fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|count| status[count] == DESIRED)
}
