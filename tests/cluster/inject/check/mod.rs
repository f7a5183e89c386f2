//! `kube-hush check`, as far as it needs no running pod.

mod port_forward;

use serde_json::{Value, json};
use testbed::{fixture::object, *};

use super::support::*;

async fn assert_found(test: &Fixture, arguments: &str, problem: &str, remedy: &str) {
    let finished = in_cluster(test, &format!("check {arguments} --json")).await;
    assert_eq!(finished.status.code(), Some(1), "{finished:?}");
    let found: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let says = |finding: &Value, key: &str, words| finding[key].as_str().unwrap().contains(words);
    let is_it = |it: &Value| {
        it["is_problem"] == true && says(it, "what", problem) && says(it, "remedy", remedy)
    };
    assert!(
        list(&found["findings"]).iter().any(is_it),
        "{problem}: {found:#}"
    );
}

#[tokio::test]
async fn before_injection_it_names_what_would_go_wrong_and_changes_nothing() {
    let test = restricted().await;
    let deploy = async |change| {
        store(
            &test,
            "deployments",
            &deployment_of(with(unlabelled_pod(), change)),
        )
        .await
    };
    deploy(json!({})).await;
    let healthy = in_cluster(&test, "check deployment/operator")
        .await
        .success();
    let lines = Vec::from_iter(healthy.lines());
    assert!(
        lines[0].contains("note: `kubectl drain`") && lines[1].contains("--delete-emptydir-data")
    );
    assert_eq!(lines[2..], ["Checked 1 workload, and found 0 problems."]);

    let account = object(
        "v1",
        "ServiceAccount",
        "bare",
        json!({"automountServiceAccountToken": false}),
    );
    store(&test, "serviceaccounts", &account).await;
    let writer = test.service_account("writer").await;
    let rules =
        json!([{"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["patch", "list"]}]);
    test.grant(&writer, Some(&test.namespace), rules).await;
    let lax = json!([{"name": "manager", "image": "a"}]);
    for (change, problem, remedy) in [
        (
            json!({"spec": {"serviceAccountName": "bare"}}),
            "no service-account token",
            "automountServiceAccountToken",
        ),
        (
            json!({"spec": {"serviceAccountName": "writer"}}),
            "may write statefulsets.apps",
            "verbs: [list, watch]",
        ),
        (
            json!({"spec": {"containers": lax}}),
            "violates PodSecurity",
            "mend that first",
        ),
        (
            json!({"metadata": {"labels": {"kube-hush/inject": "yes"}}}),
            "kube-hush/inject is \"yes\"",
            "",
        ),
        (
            json!({"metadata": {"labels": {"kube-hush.io/inject": "enabled"}}}),
            "does nothing",
            "is kube-hush/inject",
        ),
    ] {
        deploy(change).await;
        assert_found(&test, "deployment/operator", problem, remedy).await;
    }
    deploy(json!({"spec": {"serviceAccountName": "writer"}})).await;
    for remedy in ["max-stale=5m", "exclude=statefulsets"] {
        in_cluster(&test, &format!("check operator --set {remedy}"))
            .await
            .success();
    }
    let small = json!({"spec": {"limits": [{"type": "Container", "max": {"memory": "64Mi"}}]}});
    store(
        &test,
        "limitranges",
        &object("v1", "LimitRange", "a", small),
    )
    .await;
    assert_found(
        &test,
        "deployment/operator",
        "LimitRange",
        "kube-hush/memory-limit",
    )
    .await;

    let mut writes = test.plane.audit.requests(&test.user.name);
    writes.retain(|it| {
        it.is_write() && !it.uri.contains("dryRun=All") && !it.uri.contains("reviews")
    });
    assert!(writes.is_empty(), "{writes:?}");
}

#[tokio::test]
async fn it_finds_a_labelled_pod_without_a_sidecar_and_a_webhook_that_is_down() {
    let test = restricted().await;
    let (workload, namespace) = ("deployment/operator", &format!("-n {}", test.namespace));
    let misplaced = with(
        deployment_of(unlabelled_pod()),
        json!({"metadata": labelled_pod()["metadata"]}),
    );
    store(&test, "deployments", &misplaced).await;
    assert_found(&test, namespace, "is on the workload", "pod template").await;
    store(&test, "deployments", &deployment_of(labelled_pod())).await;
    create(
        &test,
        &with(labelled_pod(), json!({"metadata": {"name": "early"}})),
    )
    .await;

    let (webhook, _port) = start_webhook(&test, &[]).await;
    in_cluster(&test, &format!("check {workload}"))
        .await
        .success();
    assert_found(
        &test,
        namespace,
        "pod early has no sidecar",
        "replace the pod",
    )
    .await;
    webhook.kill();
    assert_found(
        &test,
        workload,
        "ask for the sidecar, and get none",
        "webhook",
    )
    .await;
    assert_found(&test, namespace, "it is unhealthy", "kubectl logs").await;
}

#[tokio::test]
async fn what_the_user_may_not_do_is_a_note_and_what_is_absent_an_error() {
    let mut test = restricted().await;
    store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    test.user = test.plane.new_unprivileged_user();
    let reads = json!([{"apiGroups": ["", "apps"], "resources": ["pods", "deployments"], "verbs": ["get", "list"]}]);
    test.grant(&test.user, Some(&test.namespace), reads).await;
    let notes = in_cluster(&test, "check operator --context test")
        .await
        .success();
    assert!(
        notes.contains("the right to create pods") && notes.contains("the right to impersonate"),
        "{notes}"
    );
    for (arguments, error) in [
        ("check absent", "cannot get deployment/absent"),
        ("check operator --context other", "other"),
        (
            "report operator",
            "there is no running pod of deployment/operator",
        ),
    ] {
        let finished = in_cluster(&test, arguments).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(error),
            "{finished:?}"
        );
    }
}

#[tokio::test]
async fn it_advises_only_the_rights_that_would_save_something() {
    let test = restricted().await;
    let account = test.service_account("default").await;
    let tokens = Crd::cluster_scoped().install(&test.admin).await;
    let rules = json!([
        // As OpenShift's default roles: the second kind is served, and the others are not.
        {"apiGroups": [""], "resources": ["oauthaccesstokens", "oauthauthorizetokens"], "verbs": ["delete"]},
        {"apiGroups": [tokens.group], "resources": ["widgets"], "verbs": ["delete"]},
        {"apiGroups": ["", "authorization.openshift.io"], "resources": ["selfsubjectrulesreviews"], "verbs": ["create"]},
        {"apiGroups": ["", "extensions"], "resources": ["deployments"], "verbs": ["patch"]},
        {"apiGroups": ["*"], "resources": ["*/scale"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["update"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["update"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["tls"], "verbs": ["patch"]},
    ]);
    test.grant(&account, None, rules).await;
    store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    let found = in_cluster(&test, "check operator").await.stdout;
    let advice = Vec::from_iter(found.lines().filter(|line| line.contains("RBAC rule")));
    assert_eq!(advice.len(), 1, "{found}");
    assert!(advice[0].contains(r#"resources: ["secrets"], resourceNames: ["tls"], verbs"#));
}

#[tokio::test]
async fn it_names_what_the_component_ignores_or_wastes() {
    let test = restricted().await;
    let annotations = json!({"kube-hush/mode": "observe", "kube-hush/exclude": "secrets"});
    let pod = with(
        unlabelled_pod(),
        json!({"metadata": {"annotations": annotations}}),
    );
    let mut manifest = deployment_of(pod);
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "2"}, "limits": {"memory": "30Mi"}});
    let manifest = manifest.to_string();
    let dir =
        overlay(json!({"resources": ["a.json"], "components": ["repository/manifests/component"]}));
    std::fs::write(dir.path().join("a.json"), &manifest).unwrap();
    store(&test, "deployments", &kustomize(dir.path()).await[0]).await;
    let found = in_cluster(&test, "check operator").await.stdout;
    assert!(
        found.contains("kube-hush/exclude") && found.contains("found 2 problems."),
        "{found}"
    );
    assert!(found.contains("limit, 30Mi, is too low"), "{found}");
    assert!(found.contains("as much cpu as the operator, 2"), "{found}");

    let built = kustomize(dir.path()).await[0].to_string();
    store(
        &test,
        "deployments",
        &documents(&inject(&built, &[]).await.success())[0],
    )
    .await;
    let found = in_cluster(&test, "check operator").await.success();
    assert!(!found.contains("as the operator"), "{found}");
}

#[tokio::test]
async fn a_check_of_nothing_does_not_pass() {
    let test = restricted().await;
    for arguments in ["check -n no-such", "-n no-such check deployment operator"] {
        let finished = in_cluster(&test, arguments).await;
        assert_eq!(finished.status.code(), Some(1), "{finished:?}");
        assert!(
            finished.stderr.contains("there is no namespace no-such"),
            "{finished:?}"
        );
    }
    store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    let namespace = format!("-n {}", test.namespace);
    let remedy = format!("kube-hush check deployment/NAME {namespace}");
    assert_found(&test, &namespace, "no workload in the namespace", &remedy).await;
}

#[tokio::test]
async fn a_webhook_that_answers_passes_before_any_workload_asks_it() {
    let test = restricted().await;
    let _webhook = start_webhook(&test, &[]).await;
    let found = in_cluster(&test, "check").await.success();
    assert!(
        found.contains("note: the webhook answers, but no workload"),
        "{found}"
    );
}

#[tokio::test]
async fn it_acts_as_another_user_and_still_reviews_the_pods_own_rights() {
    let test = restricted().await;
    store(&test, "deployments", &deployment_of(unlabelled_pod())).await;
    let refused = in_cluster(&test, "--as nobody check deployment operator").await;
    assert!(
        refused.stderr.contains(r#"User "nobody" cannot get"#),
        "{refused:?}"
    );

    let account = test.service_account("default").await;
    let rules = json!([{"apiGroups": [""], "resources": ["services"], "verbs": ["patch"]}]);
    test.grant(&account, Some(&test.namespace), rules).await;
    // Were the group added to the account's, the account would seem to have every right.
    let as_admin = "operator --as nobody --as-group system:masters";
    assert_found(&test, as_admin, "may write services", "list, watch").await;
    let yaml = in_cluster(&test, "check operator -o yaml").await.stdout;
    assert_eq!(documents(&yaml)[0]["workloads"], 1);
}
