//! The sidecar's resources, in pods and namespaces that constrain them.

use super::*;

/// The sidecar's requests and limits, as CPU and memory, and any lowered `--max-memory`. Or why there is no room.
fn fitted(pod: &Value, around: &AdmissionContext) -> String {
    let sidecar = match injector().inject(pod, around) {
        Ok(mut pod) => pod["spec"]["initContainers"][0].take(),
        Err(refusal) => return refusal.to_string(),
    };
    let amounts = [
        "requests/cpu",
        "requests/memory",
        "limits/cpu",
        "limits/memory",
    ];
    let amounts = amounts.map(|it| {
        sidecar["resources"]
            .pointer(&format!("/{it}"))
            .and_then(Value::as_str)
            .unwrap_or("-")
    });
    let max_memory = list(&sidecar["args"])
        .iter()
        .filter_map(|it| it.as_str()?.strip_prefix("--max-memory="));
    Vec::from_iter(amounts.into_iter().chain(max_memory)).join(" ")
}

fn ranged(items: Value) -> AdmissionContext {
    let limit_ranges = Some(vec![json!({"spec": {"limits": items}})]);
    AdmissionContext {
        limit_ranges,
        ..PENDING
    }
}

/// As kubebuilder's template has it.
fn usual() -> Value {
    let resources = json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}});
    operator_with(pod(), json!({"resources": resources}))
}

#[test]
fn resources_follow_max_memory_the_pod_and_the_annotations() {
    let chosen = [
        ("cpu-request", "1"),
        ("cpu-limit", "2"),
        ("memory-request", "1Gi"),
    ];
    for (pod, expected) in [
        (pod(), "10m 16Mi - 128Mi"),
        (usual(), "10m 16Mi 500m 128Mi"),
        (
            annotated(pod(), &[("max-memory", "268435456")]),
            "10m 16Mi - 576Mi 268435456",
        ),
        (annotated(pod(), &chosen), "1 1Gi 2 1024Mi"),
    ] {
        assert_eq!(fitted(&pod, &ranged(json!([]))), expected);
    }
}

#[test]
fn a_limit_range_is_met_or_named() {
    for (kind, bounds, expected) in [
        (
            "Container",
            json!({"min": {"cpu": "50m", "memory": "32Mi"}}),
            "50m 32Mi 500m 128Mi",
        ),
        (
            "Container",
            json!({"min": {"cpu": 1, "memory": "200M"}}),
            "1000m 191Mi 1000m 191Mi",
        ),
        (
            "Container",
            json!({"maxLimitRequestRatio": {"cpu": "2", "memory": 4}}),
            "50m 32Mi 100m 128Mi",
        ),
        (
            "Container",
            json!({"max": {"cpu": "5m", "memory": "96Mi"}}),
            "5m 16Mi 5m 96Mi 16MiB",
        ),
        (
            "Container",
            json!({"max": {"memory": "64Mi"}}),
            "its limit could be only 64Mi",
        ),
        (
            "Container",
            json!({"max": {"ephemeral-storage": "1Gi"}}),
            "10m 16Mi 500m 128Mi",
        ),
        (
            "Pod",
            json!({"max": {"cpu": "600m", "memory": "228Mi"}}),
            "10m 16Mi 100m 100Mi 18MiB",
        ),
        (
            "Pod",
            json!({"max": {"cpu": "500m"}}),
            "its limit may be at most 0m",
        ),
        (
            "Pod",
            json!({"max": {"cpu": "400m"}}),
            "its limit may be at most 0m",
        ),
        (
            "Pod",
            json!({"max": {"ephemeral-storage": "1Gi"}}),
            "bounds \"ephemeral-storage\"",
        ),
    ] {
        let found = fitted(
            &usual(),
            &ranged(json!([with(bounds, json!({"type": kind}))])),
        );
        assert!(found.contains(expected), "{expected}: {found}");
    }
    let defaulted = json!([{"type": "Container", "default": {"memory": "512Mi"}}, {"type": "Pod", "max": {"memory": "600Mi"}}]);
    assert_eq!(fitted(&pod(), &ranged(defaulted)), "10m 16Mi - 88Mi 12MiB");
    let chosen = annotated(usual(), &[("cpu-request", "20m")]);
    let found = fitted(
        &chosen,
        &ranged(json!([{"type": "Container", "min": {"cpu": "50m"}}])),
    );
    assert!(
        found.contains("its request must be at least 50m"),
        "{found}"
    );
}

#[test]
fn without_the_limit_ranges_the_sidecar_stays_within_what_the_pods_own_containers_show() {
    let with_resources = |resources| operator_with(pod(), json!({"resources": resources}));
    let defaulted = json!({"metadata": {"annotations": {"kubernetes.io/limit-ranger": "set"}}});
    let small = with_resources(json!({"limits": {"memory": "100Mi"}}));
    for (pod, expected) in [
        (usual(), "10m 64Mi 500m 128Mi"),
        (
            with_resources(json!({"requests": {"cpu": "50m", "memory": "32Mi"}})),
            "50m 32Mi - 128Mi",
        ),
        (
            with_resources(json!({"limits": {"cpu": 4, "memory": "8Gi"}})),
            "100m 128Mi 100m 128Mi",
        ),
        (small.clone(), "10m 128Mi - 128Mi"),
        (with(small, defaulted), "10m 100Mi - 100Mi 18MiB"),
    ] {
        assert_eq!(fitted(&pod, &PENDING), expected);
    }
}

#[test]
fn the_sidecar_takes_only_what_the_pods_own_resources_leave() {
    let whole = |pod, memory: &str| {
        let amounts = json!({"cpu": "10m", "memory": memory});
        with(
            pod,
            json!({"spec": {"resources": {"requests": amounts, "limits": {"cpu": 1, "memory": memory}}}}),
        )
    };
    for (pod, expected) in [
        (whole(usual(), "256Mi"), "0m 16Mi 500m 128Mi"),
        (whole(usual(), "128Mi"), "its limit may be at most 0Mi"),
        (whole(pod(), "200Mi"), "10m 16Mi - 100Mi 18MiB"),
    ] {
        let found = fitted(&pod, &ranged(json!([])));
        assert!(found.contains(expected), "{expected}: {found}");
    }
}

#[test]
fn a_quota_must_have_room_beside_the_pod_or_the_one_that_it_replaces() {
    let other_class = json!({"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]});
    for (used, selector, fits) in [
        ("744Mi", json!(null), true),
        ("745Mi", json!(null), false),
        ("1000Mi", json!(null), false),
        ("1000Mi", other_class, true),
    ] {
        let quota = json!({
            "metadata": {"name": "q"},
            "spec": {"hard": {"limits.memory": "1000Mi"}, "scopeSelector": selector},
            "status": {"used": {"limits.memory": used}},
        });
        let found = fitted(
            &usual(),
            &AdmissionContext {
                quotas: vec![quota],
                ..PENDING
            },
        );
        assert_eq!(
            !found.contains("no room for the sidecar's limits.memory"),
            fits,
            "{used}"
        );
    }
}

#[test]
fn a_cluster_without_native_sidecars_gets_none() {
    let found = |minor| {
        fitted(
            &pod(),
            &AdmissionContext {
                minor_version: Some(minor),
                ..PENDING
            },
        )
    };
    assert!(found(28).contains("need 1.29") && !found(29).contains("1.29"));
}
