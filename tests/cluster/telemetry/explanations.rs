//! What the report says of the traffic that is not writes, and of requests that fail.

use serde_json::{Value, json};
use testbed::{
    fixture::{config_map, object},
    *,
};

use super::{line, report::report_after_an_hour, report_text};

async fn repeat(proxy: &Proxy, call: &Call, times: usize) -> Reply {
    for _ in 1..times {
        proxy.send(call).await;
    }
    proxy.send(call).await
}

#[tokio::test]
async fn each_class_that_is_left_has_its_path_its_cost_and_what_its_flag_would_save() {
    let t = Fixture::new().await;
    let (proxy, lists) = (t.proxy(&[]).await, t.collection("v1", "configmaps"));
    let leases = t.collection("coordination.k8s.io/v1", "leases");
    let spec = json!({"spec": {"holderIdentity": "b", "leaseDurationSeconds": 15, "acquireTime": "2031-01-01T00:00:00.000000Z", "leaseTransitions": 0}});
    let lease = object("coordination.k8s.io/v1", "Lease", "a", spec);
    let mut lease = t.admin.send(&Call::post(&leases, &lease)).await.ok();
    let lease_path = format!("{leases}/a");
    for second in 0..10 {
        lease["spec"]["renewTime"] = format!("2031-01-01T00:00:0{second}.000000Z").into();
        let renewal =
            Call::put(&lease_path, &lease).header("user-agent", "m/v1 (linux/amd64) kubernetes/1");
        lease = proxy.send(&renewal).await.ok();
        proxy.send(&Call::get(&lists)).await.ok();
        proxy.send(&Call::get("/apis/apps/v1")).await.ok();
    }

    let report = report_after_an_hour(&proxy, &["--json"]).await;
    let report: Value = serde_json::from_str(&report).unwrap();
    let table = report_after_an_hour(&proxy, &[]).await;
    for (cause, class, path, flag, avoidable) in [
        ("lease", "leases", &*lease_path, "--stretch-leases 2m", 0.7),
        ("repeated_list", "lists", &lists, "--cache-lists", 0.7),
        (
            "repeated_discovery",
            "discovery",
            "/apis/apps/v1",
            "--max-stale 5m",
            0.9,
        ),
    ] {
        let line = line(&proxy, cause).await;
        assert_eq!(
            (&line["path"], &line["requests"]),
            (&json!(path), &json!(10))
        );
        assert!(line["explanation"].as_str().unwrap().ends_with(flag));
        let mut classes = report["classes"].as_array().unwrap().iter();
        let class = classes.find(|it| it["class"] == class).unwrap();
        let rate = |of: &str| class["recent"][of]["requests_per_day"].as_f64().unwrap();
        assert!((rate("avoidable") / rate("forwarded") - avoidable).abs() < 1e-9);
        assert!(
            table.contains(&format!("{flag} would save up to")),
            "{table}"
        );
    }
    assert_eq!(report["verdict"], "does_not_pay");
    assert!(
        table.starts_with("kube-hush saves 0% of all requests"),
        "{table}"
    );
    assert!(table.contains("The sidecar is not paying for itself."));
}

/// It denies every Secret of the test's namespace.
async fn deny_secrets(t: &Fixture) {
    let (api, name) = ("/apis/admissionregistration.k8s.io/v1", &t.namespace);
    let policy = json!({"metadata": {"name": name}, "spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
        },
        "validations": [{"expression": "false", "message": "private-words"}],
    }});
    let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    for (resource, object) in [("policies", policy), ("policybindings", binding)] {
        let create = Call::post(&format!("{api}/validatingadmission{resource}"), &object);
        t.admin.send(&create).await.ok();
    }
}

/// With the status that the quota controller would give it.
async fn allow_no_config_map(t: &Fixture) {
    let (none, path) = (
        json!({"configmaps": "0"}),
        t.path("v1", "resourcequotas", "a"),
    );
    let quota = object("v1", "ResourceQuota", "a", json!({"spec": {"hard": none}}));
    t.admin.send(&Call::apply(&path, &quota)).await.ok();
    let status = json!({"status": {"hard": none, "used": none}});
    let status = Call::merge_patch(&format!("{path}/status"), &status);
    t.admin.send(&status).await.ok();
}

#[tokio::test]
async fn a_failing_request_is_explained_by_its_code_and_reason_and_never_by_its_message() {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    let writes = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["create", "patch"]}]);
    t.grant(&t.user, Some(&t.namespace), writes).await;
    tokio::join!(deny_secrets(&t), allow_no_config_map(&t));
    let proxy = t.proxy(&[]).await;
    let create = |resource, object: Value| Call::post(&t.collection("v1", resource), &object);
    let secret = create("secrets", object("v1", "Secret", "a", json!({})));
    let unserved = Call::merge_patch(&t.path("absent.example.com/v1", "things", "a"), &json!({}));
    let cases = [
        (unserved, 404, "Not Found: the cluster does not serve it"),
        (
            create("configmaps", config_map("a", "1")),
            403,
            "Forbidden: a quota is full",
        ),
        (secret, 422, "Invalid: an admission policy denies it"),
        (
            Call::get(&t.collection("v1", "pods")),
            403,
            "Forbidden: RBAC does not allow it",
        ),
    ];
    let direct = t.plane.client(&t.user);
    for (call, code, words) in cases {
        let dry_run = call.clone().query("dryRun=All");
        eventually("a refusal", async || {
            direct.send(&dry_run).await.status == code
        })
        .await;
        assert_eq!(repeat(&proxy, &call, 4).await.status, code);
        let table = report_text(&proxy).await;
        assert!(
            table.contains(&format!("fails with {code} {words}; ")),
            "{table}"
        );
        assert!(!table.contains("private-words"));
    }
}
