//! What `kube-hush check` finds in running pods.

use serde_json::json;
use testbed::fixture::object;

use super::machine::NEWER_IMAGE;
use super::space::Space;
use super::workloads::*;

async fn until_found(space: &Space, arguments: &str, problem: &str) {
    let script = format!(
        "status=0; kube-hush check {arguments} >found || status=$?; cat found; [ $status = 1 ] && grep -A1 -F \"{problem}\" found | grep remedy:"
    );
    space.until(&script).await;
}

#[tokio::test]
async fn a_pod_without_a_token_runs_and_its_idle_sidecar_is_found() {
    let space = Space::restricted("tokenless").await;
    let account = object(
        "v1",
        "ServiceAccount",
        "operator",
        json!({"automountServiceAccountToken": false}),
    );
    space.apply(&[account]).await;
    space.apply_injected(&[sleeper("sleeper")]).await;
    assert_eq!(restarts(&space.rolled_out("sleeper").await), [0, 0]);
    until_found(
        &space,
        "deployment/sleeper",
        "the pod has no service-account token",
    )
    .await;
    space.end().await;
}

#[tokio::test]
async fn a_pod_without_the_clusters_ca_runs_and_keeps_its_token() {
    let space = Space::restricted("no-ca").await;
    let volume = json!({"name": "own", "projected": {"sources": [{"serviceAccountToken": {"path": "token", "audience": "vault"}}]}});
    let mut deployment = in_template(sleeper("sleeper"), json!({"spec": {"volumes": [volume]}}));
    manager(&mut deployment)["volumeMounts"] = json!([{"name": "own", "mountPath": ACCOUNT_DIR}]);
    space.apply_injected(&[deployment]).await;
    space.rolled_out("sleeper").await;
    space
        .run(&format!(
            "kubectl exec deployment/sleeper -- /busybox grep -q ^ey {ACCOUNT_DIR}/token"
        ))
        .await;
    until_found(&space, "deployment/sleeper", "has no ca.crt").await;
    space.end().await;
}

#[tokio::test]
async fn bypassed_outdated_missing_and_failing_sidecars_are_found() {
    let space = Space::restricted("after").await;
    let bad_ca = json!({"metadata": {"annotations": {
        "kube-hush/secret": "empty",
        "kube-hush/ca-cert": "/etc/kube-hush/tls.crt",
        "kube-hush/ca-key": "/etc/kube-hush/tls.key",
    }}});
    let empty = object("v1", "Secret", "empty", json!({}));
    space
        .apply_injected(&[
            sleeper("bypassed"),
            empty,
            in_template(sleeper("failing"), bad_ca),
        ])
        .await;
    space.apply(&[sleeper("late")]).await;
    space.rolled_out("late").await;
    space.rolled_out("bypassed").await;
    let change = format!(
        "kubectl rollout pause deployment/bypassed; kubectl set image deployment/bypassed kube-hush={NEWER_IMAGE}
        kubectl label namespace after kube-hush/inject=enabled"
    );
    space.run(&change).await;
    for problem in [
        "bypasses its sidecar",
        "has an outdated sidecar: localhost/kube-hush:1",
        "has no sidecar, and a new one would",
        "cannot read /etc/kube-hush/tls.crt",
    ] {
        until_found(&space, "-n after", problem).await;
    }
    until_found(&space, "-A", "after/deployment/late: problem").await;
    space.end().await;
}
