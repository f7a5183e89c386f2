//! The webhook, as the apiserver calls it.

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

#[tokio::test]
async fn only_labelled_pods_are_injected_and_only_once() {
    let test = restricted().await;
    let (webhook, _port) = start_webhook(&test, &["--set=max-age=1h"]).await;
    let unlabelled = unlabelled_pod();
    let own_name = json!({"metadata": {"labels": {"app.kubernetes.io/name": "kube-hush-webhook"}}});
    for pod in [&unlabelled, &with(labelled_pod(), own_name)] {
        assert!(!has_sidecar(&dry_run(&test, pod).await.ok()));
    }

    let admitted = dry_run(&test, &labelled_pod()).await.ok();
    assert!(list(&admitted["spec"]["initContainers"][0]["args"]).contains(&json!("--max-age=1h")));
    // As a restore from a backup would create it.
    let copy = with(
        admitted.clone(),
        json!({"metadata": {"uid": null, "managedFields": null}}),
    );
    assert_eq!(dry_run(&test, &copy).await.ok()["spec"], admitted["spec"]);

    create(&test, &unlabelled).await;
    let label = json!({"metadata": labelled_pod()["metadata"]});
    let relabel = Call::merge_patch(&test.path("v1", "pods", "operator"), &label);
    assert!(!has_sidecar(&test.admin.send(&relabel).await.ok()));
    assert!(!webhook.stderr().contains("not injected"));
}

#[tokio::test]
async fn each_way_of_asking_is_followed_or_gets_a_warning() {
    let test = restricted().await;
    let _webhook = start_webhook(&test, &[]).await;
    let saying = |map: &str, value: &str| {
        with(
            unlabelled_pod(),
            json!({"metadata": {map: {"kube-hush/inject": value}}}),
        )
    };
    let gets_one = async |pod: Value| has_sidecar(&dry_run(&test, &pod).await.ok());
    for map in ["labels", "annotations"] {
        assert!(gets_one(saying(map, "true")).await && gets_one(saying(map, "enabled")).await);
        let slip = dry_run(&test, &saying(map, "yes")).await;
        assert!(!has_sidecar(&slip.ok()));
        assert!(
            slip.header("warning")
                .unwrap()
                .contains("expected enabled or disabled")
        );
    }
    assert!(!gets_one(unlabelled_pod()).await);

    label_namespace(&test, "kube-hush/inject", "enabled").await;
    eventually("the namespace's label to count", async || {
        gets_one(unlabelled_pod()).await
    })
    .await;
    for (map, value) in [
        ("labels", "disabled"),
        ("labels", "false"),
        ("annotations", "disabled"),
    ] {
        assert!(!gets_one(saying(map, value)).await, "{map}");
    }
}

#[tokio::test]
async fn a_pod_that_cannot_be_injected_is_admitted_as_it_was_with_a_warning() {
    let test = Fixture::new().await;
    test.service_account("default").await;
    let tokenless =
        json!({"metadata": {"name": "tokenless"}, "automountServiceAccountToken": false});
    test.admin
        .send(&Call::post(
            &test.collection("v1", "serviceaccounts"),
            &tokenless,
        ))
        .await
        .ok();
    let (webhook, _port) = start_webhook(&test, &[]).await;
    let container =
        |change| json!({"spec": {"containers": [with(restricted_container("manager"), change)]}});
    for (change, cause) in [
        (
            container(json!({"ports": [{"containerPort": 9444}]})),
            "uses port 9444",
        ),
        (
            container(json!({"env": [{"name": "KUBECONFIG", "value": "/k"}]})),
            "already sets KUBECONFIG",
        ),
        (json!({"spec": {"hostNetwork": true}}), "hostNetwork"),
        (
            json!({"spec": {"serviceAccountName": "tokenless"}}),
            "no service-account token",
        ),
        (
            json!({"metadata": {"annotations": {"kube-hush/maxage": "1h"}}}),
            "kube-hush/max-age",
        ),
        (
            json!({"metadata": {"annotations": {"kube-hush/max-age": "1\nyear?"}}}),
            "expected a duration",
        ),
    ] {
        let pod = with(labelled_pod(), change);
        let reply = dry_run(&test, &pod).await;
        let admitted = reply.ok();
        assert!(
            !admitted["spec"].to_string().contains("kube-hush"),
            "{cause}"
        );
        assert_eq!(
            admitted["metadata"]["annotations"],
            pod["metadata"]["annotations"]
        );
        assert!(
            reply.header("warning").expect(cause).contains(cause),
            "{cause}: {reply:?}"
        );
        assert!(webhook.stderr().contains(cause), "{cause}");
    }
}

#[tokio::test]
async fn pods_are_admitted_without_the_sidecar_once_the_webhook_has_stopped() {
    let test = restricted().await;
    let (webhook, _port) = start_webhook(&test, &["--shutdown-delay=1ms"]).await;
    webhook.signal(Signal::SIGTERM);
    webhook.wait().await.success();
    assert!(!has_sidecar(&create(&test, &labelled_pod()).await));
}

#[tokio::test]
async fn the_webhook_outlasts_bad_requests_and_serves_on_while_it_is_being_stopped() {
    let test = restricted().await;
    let (webhook, port) = start_webhook(&test, &["--shutdown-delay=1h"]).await;
    webhook.signal(Signal::SIGTERM);
    let client = webhook_client(&port, &published_ca(&test, &test.namespace).await);
    let post =
        |body: Vec<u8>| Call::new(http::Method::POST, "/inject").body("application/json", body);
    for (call, status) in [
        (Call::get("/inject"), 404),
        (post(b"{\"request\":".to_vec()), 400),
        (post(b"[".repeat(100_000)), 400),
        (post(b" ".repeat((7 << 20) + 1)), 413),
    ] {
        assert_eq!(client.send(&call).await.status, status);
    }
    until_injecting(&test).await;
}
