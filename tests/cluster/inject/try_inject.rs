//! `kube-hush try`, beside whoever deploys the workload.

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

const TRY: &str = "try deployment/operator --timeout 0";

/// The sidecar displaces its variable, and adds to each of its lists.
fn manifest() -> Value {
    let env = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "api.internal"}]);
    let container = with(restricted_container("manager"), json!({"env": env}));
    deployment_of(with(
        unlabelled_pod(),
        json!({"spec": {"containers": [container]}}),
    ))
}

fn path(test: &Fixture) -> String {
    test.path("apps/v1", "deployments", "operator")
}

async fn template(test: &Fixture) -> Value {
    test.admin.get(&path(test)).await["spec"]["template"].take()
}

/// Without force, so that a conflict fails.
async fn deploy(test: &Fixture, object: &Value) -> Value {
    let apply = Call::new(http::Method::PATCH, &path(test)).query("fieldManager=deployer");
    let apply = apply.body("application/apply-patch+yaml", object.to_string());
    test.admin.send(&apply).await.ok()["spec"]["template"].take()
}

async fn with_image(object: &Value, image: &str) -> Value {
    let injected = inject(&object.to_string(), &[&format!("--set=image={image}")]).await;
    serde_json::from_str(&injected.success()).unwrap()
}

#[tokio::test]
async fn the_next_server_side_apply_removes_or_replaces_the_sidecar_without_a_conflict() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    let tried = in_cluster(&test, TRY).await;
    assert!(
        tried.stderr.contains("until deployer next applies it"),
        "{tried:?}"
    );
    assert!(has_sidecar(&template(&test).await));
    assert_eq!(deploy(&test, &manifest()).await, original);

    in_cluster(&test, TRY).await.success();
    let upgraded = deploy(&test, &with_image(&manifest(), "hush:2").await).await;
    assert_eq!(upgraded["spec"]["initContainers"][0]["image"], "hush:2");
    in_cluster(&test, "try --undo operator").await.success();
    assert_eq!(template(&test).await, original);
    let mut moved = manifest();
    moved["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "elsewhere".into();
    deploy(&test, &moved).await;
}

#[tokio::test]
async fn it_takes_over_from_a_replace_which_inject_warns_of() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    let replaced = inject(
        &test.admin.get(&path(&test)).await.to_string(),
        &["--set=image=hush:0"],
    )
    .await;
    assert!(replaced.stderr.contains("`kube-hush try` avoids that"));
    let replace = Call::put(
        &path(&test),
        &serde_json::from_str(&replaced.success()).unwrap(),
    );
    test.admin
        .send(&replace.query("fieldManager=kubectl-replace"))
        .await
        .ok();
    in_cluster(&test, TRY).await.success();
    assert_eq!(deploy(&test, &manifest()).await, original);
}

#[tokio::test]
async fn without_an_applier_it_displaces_nothing_and_owns_nothing() {
    let test = restricted().await;
    let create = Call::post(&test.collection("apps/v1", "deployments"), &manifest());
    test.admin.send(&create).await.ok();
    assert!(
        in_cluster(&test, TRY)
            .await
            .stderr
            .contains("so it gets only KUBECONFIG")
    );
    let stored = test.admin.get(&path(&test)).await;
    assert!(has_sidecar(&stored["spec"]["template"]));
    assert_eq!(
        stored["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"],
        "api.internal"
    );
    assert!(
        !stored["metadata"]["managedFields"]
            .to_string()
            .contains("kube-hush")
    );
}

#[tokio::test]
async fn a_workload_whose_pods_would_not_start_keeps_its_template() {
    let test = restricted().await;
    let original = deploy(&test, &manifest()).await;
    for (flags, cause) in [
        ("--timeout 1ms", "no pod has started"),
        ("--set listen=127.0.0.1:9444", "another port"),
    ] {
        let finished = in_cluster(&test, &format!("try operator {flags}")).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(cause),
            "{finished:?}"
        );
        assert_eq!(template(&test).await, original);
    }
    let lax = with(
        manifest(),
        json!({"spec": {"template": {"spec": {"hostPID": true}}}}),
    );
    let lax = deploy(&test, &lax).await;
    assert!(
        in_cluster(&test, TRY)
            .await
            .stderr
            .contains("violates PodSecurity")
    );
    assert_eq!(template(&test).await, lax);
}
