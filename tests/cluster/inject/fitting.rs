//! A pod that the apiserver admits without the sidecar is admitted with it, or left as it was.

use serde_json::{Value, json};
use testbed::{fixture::object, *};

use super::support::*;

fn sized(cpu: &str, memory: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": "200m", "memory": "128Mi"}});
    let container = with(
        restricted_container("manager"),
        json!({"resources": resources}),
    );
    with(labelled_pod(), json!({"spec": {"containers": [container]}}))
}

/// Returns once admission goes by it, which `rejected` shows.
async fn limit(test: &Fixture, item: Value, rejected: &Value) {
    let range = object("v1", "LimitRange", "a", json!({"spec": {"limits": [item]}}));
    store(test, "limitranges", &range).await;
    let rejected = with(rejected.clone(), json!({"metadata": {"labels": null}}));
    eventually("the LimitRange to apply", async || {
        dry_run(test, &rejected).await.status == 403
    })
    .await;
}

async fn assert_left_for(test: &Fixture, pod: &Value, cause: &str) {
    let reply = dry_run(test, pod).await;
    assert!(
        !has_sidecar(&reply.ok()) && reply.header("warning").unwrap().contains(cause),
        "{reply:?}"
    );
}

async fn assert_ordinary_ranges_are_met(test: &Fixture) {
    let least = json!({"type": "Container", "min": {"cpu": "50m", "memory": "32Mi"}});
    let ratio = json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "2", "memory": "4"}});
    for (item, rejected) in [(least, sized("10m", "64Mi")), (ratio, sized("50m", "64Mi"))] {
        limit(test, item, &rejected).await;
        let pod = sized("100m", "32Mi");
        assert!(has_sidecar(&dry_run(test, &pod).await.ok()));
        let injected = inject(&pod.to_string(), &[]).await.success();
        dry_run(test, &serde_json::from_str(&injected).unwrap())
            .await
            .ok();
    }
}

#[tokio::test]
async fn the_webhook_fits_limit_ranges_quotas_and_the_pods_own_resources() {
    let test = restricted().await;
    let _webhook = start_webhook(&test, &[]).await;
    let whole = |memory| {
        let amounts = json!({"cpu": "200m", "memory": memory});
        with(
            sized("200m", "64Mi"),
            json!({"spec": {"resources": {"requests": amounts, "limits": amounts}}}),
        )
    };
    assert!(has_sidecar(&dry_run(&test, &whole("256Mi")).await.ok()));
    // Older apiservers drop the field.
    if test.plane.minor_version().await >= 34 {
        assert_left_for(&test, &whole("128Mi"), "the pod's own resources").await;
    }
    assert_ordinary_ranges_are_met(&test).await;

    let small = json!({"type": "Pod", "max": {"memory": "160Mi"}});
    limit(&test, small, &labelled_pod()).await;
    assert_left_for(
        &test,
        &sized("100m", "32Mi"),
        "its limit could be only 32Mi",
    )
    .await;
    test.admin
        .send(&Call::delete(&test.path("v1", "limitranges", "a")))
        .await
        .ok();

    let (hard, used) = (
        json!({"requests.cpu": "105m"}),
        json!({"requests.cpu": "0"}),
    );
    let quota = object("v1", "ResourceQuota", "a", json!({"spec": {"hard": hard}}));
    store(&test, "resourcequotas", &quota).await;
    let status = json!({"status": {"hard": hard, "used": used}});
    test.admin
        .send(&Call::merge_patch(
            &test.path("v1", "resourcequotas", "a/status"),
            &status,
        ))
        .await
        .ok();
    let pod = sized("100m", "32Mi");
    eventually("the quota's status to be seen", async || {
        dry_run(&test, &pod).await.status == 201
    })
    .await;
    assert_left_for(&test, &pod, "no room for the sidecar's requests.cpu").await;
}

#[tokio::test]
async fn without_the_right_to_read_them_it_still_meets_ordinary_limit_ranges() {
    let mut test = restricted().await;
    test.user = test.plane.new_unprivileged_user();
    let own = json!([{"apiGroups": ["*"], "resources": ["secrets", "mutatingwebhookconfigurations"], "verbs": ["get", "patch"]}]);
    test.grant(&test.user, None, own).await;
    let (webhook, _port) = start_webhook(&test, &[]).await;
    assert_ordinary_ranges_are_met(&test).await;
    assert!(
        webhook
            .stderr()
            .contains("cannot read a namespace's limits")
    );
}
