//! Jobs, rollouts, crashes and upgrades.

use serde_json::{Value, json};

use super::machine::{IMAGE, NEWER_IMAGE};
use super::space::Space;
use super::workloads::*;

#[tokio::test]
async fn a_job_ends() {
    let space = Space::restricted("job").await;
    space.apply_injected(&[job("once")]).await;
    space
        .until("kubectl wait job/once --for=condition=Complete --timeout=5s")
        .await;
    assert_eq!(space.run("kubectl logs job/once -c manager").await, "job");
    let code = "kubectl get pods -o jsonpath='{.items[0].status.initContainerStatuses[0].state.terminated.exitCode}'";
    assert_eq!(space.run(code).await, "0");
}

#[tokio::test]
async fn a_rollout_does_not_wait_for_the_stretched_lease() {
    let space = Space::restricted("election").await;
    let stretch = json!({"metadata": {"annotations": {"kube-hush/stretch-leases": "2m"}}});
    let mut pair = with(
        in_template(operator("pair"), stretch),
        json!({"spec": {"replicas": 2}}),
    );
    manager(&mut pair)["env"][2]["value"] = "true".into();
    space.apply_injected(&[pair]).await;
    let stretched = "kubectl get lease site-operator -o json | jq -er '.spec | select(.leaseDurationSeconds == 135) | .holderIdentity'";
    let first = space.until(stretched).await;
    space.rolled_out("pair").await;

    space.run("kubectl rollout restart deployment/pair").await;
    space.until(&format!("{stretched} | grep -v {first}")).await;
    space.rolled_out("pair").await;
    space.repairs().await;
    let leaders = r#"for pod in $(kubectl get pods -o name); do kubectl logs "$pod" -c manager | grep -c '^reconciled ' || true; done"#;
    let passes = space.run(leaders).await;
    assert_eq!(
        passes.lines().filter(|count| *count != "0").count(),
        1,
        "{passes}"
    );
    space.end().await;
}

#[tokio::test]
async fn the_operator_outlives_a_crash_and_a_kill_of_the_sidecar() {
    let space = Space::restricted("crash").await;
    space.apply_injected(&[operator("operator")]).await;
    space.saving("deployment/operator").await;
    space.signal_sidecar(".items[0]", "SIGABRT").await;
    space
        .until("kubectl logs deployment/operator -c kube-hush | grep 'starting afresh'")
        .await;
    space.saving("deployment/operator").await;
    assert_eq!(restarts(&space.rolled_out("operator").await), [0, 0]);

    space.signal_sidecar(".items[0]", "SIGKILL").await;
    space.until("kubectl get pods -o json | jq -e '.items[0].status.initContainerStatuses[0] | .restartCount == 1 and .started'").await;
    space.saving("deployment/operator").await;
    space.repairs().await;
    assert_eq!(restarts(&space.rolled_out("operator").await), [1, 0]);
    space.end().await;
}

#[tokio::test]
async fn the_released_injection_runs_the_new_image_and_is_injected_afresh() {
    let space = Space::restricted("upgrade").await;
    let (mut released, mut own): (Value, _) = (
        serde_saphyr::from_str(include_str!("released.yaml")).unwrap(),
        operator("operator"),
    );
    let wiring = manager(&mut released)["env"].take();
    manager(&mut own)["env"]
        .as_array_mut()
        .unwrap()
        .extend(wiring.as_array().unwrap().clone());
    manager(&mut own)["volumeMounts"] = manager(&mut released)["volumeMounts"].take();
    released["spec"]["template"]["spec"]["initContainers"][0]["image"] = IMAGE.into();
    space.apply(&[with(released, own)]).await;
    space.saving("deployment/operator").await;

    space
        .run(&format!(
            "kube-hush inject objects.json --image {NEWER_IMAGE} | kubectl apply -f -"
        ))
        .await;
    assert_eq!(
        sidecar_image(&space.rolled_out("operator").await),
        Some(NEWER_IMAGE)
    );
    space.saving("deployment/operator").await;
    space
        .run("kube-hush uninject objects.json | kubectl apply -f -")
        .await;
    assert_eq!(sidecar_image(&space.rolled_out("operator").await), None);
    space.repairs().await;
    space.end().await;
}

#[tokio::test]
async fn a_trial_whose_image_cannot_be_pulled_is_undone() {
    let space = Space::restricted("unpullable").await;
    let recreated = with(
        sleeper("recreated"),
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
    );
    let ordered = with(
        sleeper("ordered"),
        json!({"kind": "StatefulSet", "spec": {"serviceName": "none"}}),
    );
    space.apply_injected(&[recreated]).await;
    space.apply(&[ordered]).await;
    let all_ready = "kubectl get pods -o json | jq -e '.items | length == 2 and all(.status.containerStatuses[0].ready and .metadata.deletionTimestamp == null)'";
    for workload in ["deployment/recreated", "statefulset/ordered"] {
        space.until(all_ready).await;
        // It differs from the image that runs only in its registry.
        let trial = space
            .attempt(&format!(
                "kube-hush try {workload} --image localhost:1/kube-hush:1"
            ))
            .await;
        assert!(
            !trial.status.success() && trial.stderr.contains("has its earlier template again"),
            "{trial:?}"
        );
        assert!(trial.stderr.contains("ImagePull"), "{trial:?}");
    }
    space.until(all_ready).await;
    space.end().await;
}

#[tokio::test]
async fn a_trial_under_which_the_operator_keeps_exiting_is_undone() {
    let space = Space::restricted("exiting").await;
    let mut picky = sleeper("picky");
    manager(&mut picky)["command"] = json!([
        "/busybox",
        "sh",
        "-c",
        r#"/busybox sleep 3; [ -z "$KUBECONFIG" ] && exec /busybox sleep inf"#
    ]);
    space.apply(&[picky]).await;
    let trial = space
        .attempt("kube-hush try deployment/picky --timeout 30s")
        .await;
    assert!(
        trial.stderr.contains("kept running within 30s"),
        "{trial:?}"
    );
    assert_eq!(sidecar_image(&space.rolled_out("picky").await), None);
    space.end().await;
}
