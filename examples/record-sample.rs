//! Records `examples/audit.jsonl.gz`: what a real apiserver logs while the demo's operator runs in
//! four namespaces, with no sidecar. `scripts/record-sample` builds and starts it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use testbed::audit::EKS_POLICY;
use testbed::operator::{Operator, create_websites, example};
use testbed::{Call, ControlPlane, Fixture, PlaneOptions, Process};
use tokio::time::{Instant, sleep, sleep_until};

/// `estimate` gives no verdict on less than ten minutes.
const LENGTH: Duration = Duration::from_secs(615);
const LOOP_STARTS_AFTER: Duration = Duration::from_secs(30);
/// No kubelet runs this pod. A token that is bound to it puts its name into the log.
const POD: &str = "website-operator-5d8f7c9b6d-x7k2p";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let path = std::env::args().nth(1).expect("the file to write");
    let program = example("operator").await;
    let plane = ControlPlane::start(PlaneOptions {
        audit_policy: Some(EKS_POLICY.into()),
        ..Default::default()
    })
    .await;
    let shop = prepare(&plane, "shop", 10).await;
    let blog = prepare(&plane, "blog", 4).await;
    let wiki = prepare(&plane, "wiki", 1).await;
    let staging = prepare(&plane, "staging", 1).await;

    let set_up_records = plane.audit.lines_with("auditID").len();
    let start = Instant::now();
    let _idle = [
        launch(&program, &shop, "--requeue=20s"),
        launch(&program, &blog, "--requeue=30s"),
        launch(&program, &wiki, "--requeue=5m"),
    ];
    println!("Recording for {LENGTH:?}");

    sleep(LOOP_STARTS_AFTER).await;
    let looping = launch(&program, &staging, "--stamp-status");
    until_flood(&looping).await;
    drop(looping);
    println!("The hot loop has ended after {:?}", start.elapsed());
    sleep_until(start + LENGTH).await;

    let mut file = GzEncoder::new(File::create(path).unwrap(), Compression::best());
    for line in &plane.audit.lines_with("auditID")[set_up_records..] {
        file.write_all(line.as_bytes()).unwrap();
    }
    file.finish().unwrap();
}

/// `estimate` names a flood that has 600 writes in its first minute, or that lasts five minutes.
async fn until_flood(operator: &Operator) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(320) {
        operator.process.assert_running();
        if operator.reconciles() >= 650 && start.elapsed() < Duration::from_mins(1) {
            return;
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Makes a namespace with its Websites, and a user that is the operator's pod.
async fn prepare(plane: &Arc<ControlPlane>, namespace: &str, websites: usize) -> Fixture {
    let mut t = Fixture::on(plane.clone()).await;
    let create = json!({"metadata": {"name": namespace}});
    let create = Call::post("/api/v1/namespaces", &create);
    t.admin.send(&create).await.ok();
    t.namespace = namespace.into();
    create_websites(&t, websites).await;

    t.user = t.service_account("website-operator").await;
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    t.grant(&t.user, Some(namespace), everything).await;
    let pod = json!({"metadata": {"name": POD}, "spec": {
        "serviceAccountName": "website-operator",
        "containers": [{"name": "operator", "image": "example.invalid/operator:1"}],
    }});
    let create = Call::post(&t.collection("v1", "pods"), &pod);
    t.admin.send(&create).await.ok();
    let bound =
        json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": POD}}});
    let account = t.path("v1", "serviceaccounts", "website-operator");
    let request = Call::post(&format!("{account}/token"), &bound);
    let issued = t.admin.send(&request).await.ok();
    t.user.token = issued["status"]["token"].as_str().unwrap().into();
    t
}

fn launch(program: &Path, t: &Fixture, flag: &str) -> Operator {
    let kubeconfig = t.kubeconfig().write(t.dir.path().join("config"));
    let mut command = Command::new(program);
    command.env_clear().env("KUBECONFIG", kubeconfig).arg(flag);
    Operator {
        process: Process::spawn(&mut command),
    }
}
