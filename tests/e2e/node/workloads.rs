//! What the tests on the node deploy.

use serde_json::{Value, json};
use testbed::fixture::object;

use super::machine::OPERATOR_IMAGE;
use crate::operator::Operator;

pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn with(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

pub fn grant_operator(namespace: &str) -> Vec<Value> {
    let (rbac, roles) = (
        "rbac.authorization.k8s.io/v1",
        Operator::ControllerRuntime.roles(),
    );
    let rules: Vec<_> = roles
        .iter()
        .flat_map(|it| it["rules"].as_array().unwrap())
        .collect();
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": namespace}],
    });
    let site = json!({"spec": {"content": "hello", "port": 80, "replicas": 0}});
    vec![
        object("v1", "ServiceAccount", "operator", json!({})),
        object(rbac, "Role", "operator", json!({"rules": rules})),
        object(rbac, "RoleBinding", "operator", binding),
        object("kube-hush.example/v1", "Site", "blog", site),
    ]
}

/// The controller-runtime operator, without an election. It passes the `restricted` standard.
pub fn operator(name: &str) -> Value {
    let env = json!([
        {"name": "WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "RESYNC_SECONDS", "value": "0.5"},
        {"name": "LEADER_ELECT", "value": "false"},
    ]);
    let context = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {
        "serviceAccountName": "operator",
        "terminationGracePeriodSeconds": 5,
        "securityContext": {"runAsUser": 1000, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "manager", "image": OPERATOR_IMAGE, "env": env, "securityContext": context}],
    }});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

/// It never calls the apiserver.
pub fn sleeper(name: &str) -> Value {
    let mut deployment = in_template(
        operator(name),
        json!({"spec": {"terminationGracePeriodSeconds": 1}}),
    );
    manager(&mut deployment)["command"] = json!(["/busybox", "sleep", "inf"]);
    deployment
}

pub fn job(name: &str) -> Value {
    let mut done = in_template(operator(name), json!({"spec": {"restartPolicy": "Never"}}));
    manager(&mut done)["command"] = json!(["/busybox", "cat", format!("{ACCOUNT_DIR}/namespace")]);
    object(
        "batch/v1",
        "Job",
        name,
        json!({"spec": {"template": done["spec"]["template"]}}),
    )
}

pub fn in_template(workload: Value, change: Value) -> Value {
    with(workload, json!({"spec": {"template": change}}))
}

pub fn manager(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]["containers"][0]
}

pub fn sidecar_image(pod: &Value) -> Option<&str> {
    pod["spec"]["initContainers"][0]["image"].as_str()
}

pub fn restarts(pod: &Value) -> [&Value; 2] {
    ["initContainerStatuses", "containerStatuses"]
        .map(|list| &pod["status"][list][0]["restartCount"])
}
