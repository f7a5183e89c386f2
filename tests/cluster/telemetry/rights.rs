//! What the report says of missing rights, and that it mends them.

use serde_json::{Value, json};
use testbed::*;

use super::{line, report_text, run_report};

/// Its user may write and read ConfigMaps and Namespaces, and watch neither.
async fn unable_to_watch(user: impl AsyncFnOnce(&Fixture) -> User) -> Fixture {
    let mut t = Fixture::new().await;
    t.user = user(&t).await;
    let (resources, verbs) = (["configmaps", "namespaces"], ["create", "patch", "get"]);
    let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": verbs}]);
    t.grant(&t.user, None, rules).await;
    t
}

async fn until_refused(proxy: &Proxy, call: &Call, resource: &str) {
    eventually("a forward for want of a right", async || {
        proxy.send(call).await.forwarded().ok();
        let labels = [("reason", "watch_forbidden"), ("resource", resource)];
        let metrics = proxy.metrics().await;
        metrics.count("kube_hush_forwarded_requests_total", &labels) > 0
    })
    .await;
}

#[tokio::test]
async fn a_missing_right_comes_with_the_rule_that_mends_it() {
    let t = unable_to_watch(async |t| t.plane.new_unprivileged_user()).await;
    let (mut proxy, apply) = (t.proxy(&[]).await, t.apply_config_map("a", "1"));
    until_refused(&proxy, &apply, "configmaps").await;
    let line = line(&proxy, "watch_forbidden").await;
    let advice = line["explanation"].as_str().unwrap();
    let rule = advice.strip_prefix("no right to watch configmaps: add the RBAC rule ");
    let rule: Value = serde_saphyr::from_str(rule.expect(advice)).unwrap();
    t.grant(&t.user, Some(&t.namespace), json!([rule])).await;
    proxy.restart().await;
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn the_printed_roles_apply_as_they_are_and_are_enough() {
    let t = unable_to_watch(async |t| t.service_account("operator").await).await;
    let (mut proxy, apply) = (t.proxy(&[]).await, t.apply_config_map("a", "1"));
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    let label = Call::merge_patch(&format!("/api/v1/namespaces/{}", t.namespace), &label);
    until_refused(&proxy, &apply, "configmaps").await;
    until_refused(&proxy, &label, "namespaces").await;

    let roles = run_report(&proxy.admin_url, &["--rbac"]).await.success();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&roles).unwrap();
    let kinds: Vec<_> = objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(
        kinds,
        ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"]
    );
    let admin = t.plane.kubeconfig(&t.plane.admin_user());
    let mut kubectl = Tool::Kubectl.command().await;
    kubectl
        .env("KUBECONFIG", admin.write(t.dir.path().join("admin")))
        .env("HOME", t.dir.path())
        .args(["apply", "--validate=false", "-f"])
        .arg(t.write("roles.yaml", roles));
    Process::run(&mut kubectl).await.success();
    // The authorizer sees roles in the order of their creation.
    t.grant(&t.user, Some(&t.namespace), json!([])).await;
    t.grant(&t.user, None, json!([])).await;
    proxy.restart().await;
    proxy.until_local(&apply).await;
    proxy.until_local(&label).await;
    let none = run_report(&proxy.admin_url, &["--rbac"]).await;
    assert!(
        none.stderr
            .contains("no right to watch is known to be missing")
    );
    assert_eq!(none.success(), "");
}

#[tokio::test]
async fn a_read_that_could_not_be_watched_gets_the_rule_before_the_flag() {
    let t = unable_to_watch(async |t| t.plane.new_unprivileged_user()).await;
    let (proxy, apply) = (t.proxy(&[]).await, t.apply_config_map("a", "1"));
    until_refused(&proxy, &apply, "configmaps").await;
    for _ in 0..3 {
        proxy.send(&Call::get(apply.path())).await.ok();
    }
    let table = report_text(&proxy).await;
    assert!(
        table.contains("verbs: [list, watch]}; then use --cache-reads"),
        "{table}"
    );
    assert!(!table.contains("repeated read"), "{table}");
}
