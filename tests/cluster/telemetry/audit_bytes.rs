//! The estimates of audit bytes, against a real audit log under the same policy.

use std::sync::Arc;

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};
use testbed::{
    audit::EKS_POLICY,
    fixture::{deployment, object},
    *,
};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// One control plane serves all profiles: a service account's namespace picks its level.
fn policy() -> String {
    let rules = "rules:
  - {level: Metadata, userGroups: ['system:serviceaccounts:metadata']}
  - {level: RequestResponse, userGroups: ['system:serviceaccounts:request-response']}";
    EKS_POLICY.replace("rules:", rules)
}

/// A fixture whose user is a pod's service account in `namespace`, with every right.
async fn pod_in(plane: &Arc<ControlPlane>, namespace: &str) -> Fixture {
    let mut t = Fixture::on(plane.clone()).await;
    let create = async |path: &str, object| t.admin.send(&Call::post(path, &object)).await.ok();
    let node = format!("ip-10-0-1-23.{namespace}.compute.internal");
    create(
        "/api/v1/namespaces",
        json!({"metadata": {"name": namespace}}),
    )
    .await;
    create("/api/v1/nodes", json!({"metadata": {"name": node}})).await;
    t.namespace = namespace.into();
    t.user = t.service_account("website-operator").await;
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    t.grant(&t.user, None, everything).await;
    let name = "website-operator-5d8f7c9b6d-x7k2p";
    let pod = json!({"metadata": {"name": name}, "spec": {
        "nodeName": node,
        "serviceAccountName": "website-operator",
        "containers": [{"name": "main", "image": "example.invalid/app:1"}],
    }});
    let pod = Call::post(&t.collection("v1", "pods"), &pod);
    // Admission's cache may not hold the account yet.
    eventually("a pod", async || t.admin.send(&pod).await.status == 201).await;
    let binding =
        json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": name}}});
    let path = t.path("v1", "serviceaccounts", "website-operator/token");
    let issued = t.admin.send(&Call::post(&path, &binding)).await.ok();
    t.user.token = issued["status"]["token"].as_str().unwrap().into();
    t
}

/// Writes an object back as it is.
async fn put_protobuf(t: &Fixture, path: &str) -> Call {
    let call = |method| Call::new(method, path).header("accept", PROTOBUF);
    let stored = t.admin.send(&call(Method::GET)).await;
    call(Method::PUT).body(PROTOBUF, stored.body)
}

async fn no_ops(t: &Fixture, crd: &Crd) -> Vec<(&'static str, Call)> {
    let path = |name| t.path("apps/v1", "deployments", name);
    let ports = json!({"spec": {"selector": {"app": "a"}, "ports": [{"port": 80}]}});
    let service = |name| object("v1", "Service", name, ports.clone());
    let widget = crd.object("a", json!({"spec": {"size": 1}}));
    t.admin
        .send(&Call::apply(&path("put"), &deployment("put")))
        .await
        .ok();
    let read = Call::get(&path("put"));
    let service_path = t.path("v1", "services", "put");
    t.admin
        .send(&Call::apply(&service_path, &service("put")))
        .await
        .ok();
    let mut template = deployment("a")["spec"]["template"].clone();
    template["spec"]["restartPolicy"] = "Never".into();
    let job = object(
        "batch/v1",
        "Job",
        "a",
        json!({"spec": {"template": template}}),
    );
    let account = object("v1", "ServiceAccount", "a", json!({}));
    let label = json!({"metadata": {"labels": {"app": "test"}}});
    vec![
        (
            "apply a ConfigMap",
            t.apply_config_map("a", &"x".repeat(2000)),
        ),
        (
            "patch a ConfigMap",
            Call::merge_patch(&t.config_map_path("a"), &label),
        ),
        (
            "apply a Deployment",
            Call::apply(&path("a"), &deployment("a")),
        ),
        (
            "apply a Service",
            Call::apply(&t.path("v1", "services", "a"), &service("a")),
        ),
        (
            "apply a custom resource",
            Call::apply(&crd.path(&t.namespace, "a"), &widget),
        ),
        (
            "put JSON",
            Call::put(&path("put"), &t.admin.send(&read).await.ok()),
        ),
        ("put protobuf", put_protobuf(t, &path("put")).await),
        (
            "create what exists",
            Call::post(&t.collection("apps/v1", "deployments"), &deployment("a")),
        ),
        ("delete what is absent", Call::delete(&path("absent"))),
        ("get", read),
        (
            "create a Job that exists",
            Call::post(&t.collection("batch/v1", "jobs"), &job),
        ),
        (
            "create an account that exists",
            Call::post(&t.collection("v1", "serviceaccounts"), &account),
        ),
        (
            "put a Service in protobuf",
            put_protobuf(t, &service_path).await,
        ),
    ]
}

/// Kinds on which no constant of the estimator was chosen: each is applied, and put in protobuf.
async fn unfitted(t: &Fixture) -> Vec<(String, Call)> {
    let mut calls = Vec::new();
    for object in serde_saphyr::from_multiple::<Value>(include_str!("unfitted.yaml")).unwrap() {
        let [version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap());
        let plural = kind
            .to_lowercase()
            .replace("policy", "policie")
            .replace("ingress", "ingresse")
            + "s";
        let path = t.path(version, &plural, "a");
        let apply = Call::apply(&path, &object);
        t.admin.send(&apply).await.ok();
        calls.push((
            format!("unfitted: put a {kind} in protobuf"),
            put_protobuf(t, &path).await,
        ));
        calls.push((format!("unfitted: apply a {kind}"), apply));
    }
    calls
}

/// Each estimate's name, and its ratio to the log.
async fn compare(t: Fixture, crd: &Crd, profile: &str) -> Vec<(String, f64)> {
    let proxy = t
        .proxy(&["--audit-profile", profile, "--cache-reads"])
        .await;
    let estimate = async |kind| {
        let name = format!("kube_hush_{kind}_audit_bytes_total");
        proxy.metrics().await.sum(&name, &[])
    };
    let logged = |is_own: bool| {
        let records = t.plane.audit.records(&t.user.name);
        let records = records.iter().filter(|record| record.is_own() == is_own);
        records.map(|record| record.bytes as f64).sum::<f64>()
    };
    let (mut ratios, mut direct) = (Vec::new(), 0.0);
    let calls = no_ops(&t, crd).await.into_iter();
    let mut calls: Vec<_> = calls.map(|(what, call)| (what.to_owned(), call)).collect();
    // The other profiles differ only in which bodies they count.
    if t.namespace == "eks" {
        calls.extend(unfitted(&t).await);
    }
    for (what, call) in calls {
        let call = call.header("user-agent", "website-operator/v1.2.3 (linux/amd64)");
        let before = estimate("saved").await;
        proxy.until_local(&call).await;
        let saved = estimate("saved").await - before;
        let before = logged(false);
        t.plane.client(&t.user).send(&call).await;
        let real = logged(false) - before;
        direct += real;
        ratios.push((what, saved / real));
    }
    ratios.push((
        "all forwards".into(),
        estimate("forwarded").await / (logged(false) - direct),
    ));
    let update = put_protobuf(&t, &t.path("apps/v1", "deployments", "put")).await;
    let before = (estimate("forwarded").await, logged(false));
    let impersonated = update
        .header("impersonate-user", "admin")
        .header("impersonate-group", "system:masters");
    assert_eq!(proxy.send(&impersonated).await.forwarded().status, 200);
    ratios.push((
        "another caller's update in protobuf".into(),
        (estimate("forwarded").await - before.0) / (logged(false) - before.1),
    ));
    proxy.wait_for_watches(6).await;
    let own = estimate("own").await;
    proxy.stop().await;
    let have_ended = async || t.plane.audit.open_watches(&t.user.name).is_empty();
    eventually("the watches' last records", have_ended).await;
    ratios.push(("the proxy's own requests".into(), own / logged(true)));
    let named = |(what, ratio)| (format!("{profile}, {}: {what}", t.user.name), ratio);
    ratios.into_iter().map(named).collect()
}

#[tokio::test]
async fn each_profile_is_within_15_percent_of_the_real_log() {
    let options = PlaneOptions {
        audit_policy: Some(policy()),
        ..Default::default()
    };
    let plane = ControlPlane::start(options).await;
    let crd = Crd::namespaced()
        .with_status()
        .install(&plane.admin())
        .await;
    let mut cases = vec![compare(Fixture::on(plane.clone()).await, &crd, "eks")];
    for profile in ["eks", "metadata", "request-response"] {
        cases.push(compare(pod_in(&plane, profile).await, &crd, profile));
    }
    let mut ratios = join_all(cases).await.concat();
    for (what, ratio) in &ratios {
        println!("{ratio:.3} {what}");
    }
    ratios.retain(|(_, ratio)| !(0.85..=1.15).contains(ratio));
    assert!(ratios.is_empty(), "{ratios:#?}");
}
