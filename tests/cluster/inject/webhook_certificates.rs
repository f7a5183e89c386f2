//! How the webhook gets its certificate, and keeps it.

use serde_json::{Value, json};

use super::{kubelet::Pod, support::*};
use crate::testbed::*;

const OFTEN: &str = "--check-interval=100ms";

/// The shipped Deployment's pod, admitted to `namespace`, and listening on `port`.
async fn replica(test: &Fixture, namespace: &str, deployment: &Value, port: &Port) -> Value {
    let mut pod = deployment["spec"]["template"].clone();
    pod["metadata"]["name"] = format!("replica-{}", port.number).into();
    let args = pod["spec"]["containers"][0]["args"].as_array_mut().unwrap();
    args.extend([format!("--listen={}", port.address()).into(), OFTEN.into()]);
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    test.admin.send(&Call::post(&pods, &pod)).await.ok()
}

#[tokio::test]
async fn the_manifests_install_two_replicas_that_agree_on_a_ca_with_the_least_rights() {
    let test = restricted().await;
    let ports = [Port::reserve(), Port::reserve()];
    let mut redirect = on_loopback(&test, &ports[0]);
    redirect["name"] = "inject.kube-hush.internal".into();
    let patch = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "kube-hush"},
        "webhooks": [redirect],
    });
    // There is no network behind a Service here, so only the dry run sees the real reference.
    let local = overlay(
        json!({"resources": ["repository/manifests"], "patches": [{"patch": patch.to_string()}]}),
    );
    let apply = async |flags: &[&str], dir: &std::path::Path| {
        Process::run(
            kubectl(&test)
                .await
                .arg("apply")
                .args(flags)
                .arg("-k")
                .arg(dir),
        )
        .await
    };
    let applied = apply(&[], local.path()).await;
    assert_eq!(applied.stderr, "");
    applied.success();
    apply(&["--dry-run=server"], &in_repository("manifests"))
        .await
        .success();

    let deployment = test
        .admin
        .get("/apis/apps/v1/namespaces/kube-hush/deployments/kube-hush-webhook")
        .await;
    let first = replica(&test, "kube-hush", &deployment, &ports[0]).await;
    let second = replica(&test, "kube-hush", &deployment, &ports[1]).await;
    let (first, second) = tokio::join!(Pod::run(&test, &first), Pod::run(&test, &second));
    for pod in [&first, &second] {
        pod.process("webhook").wait_for_output("listening").await;
    }
    let ca = published_ca(&test, "kube-hush").await;
    assert!(is_trusted(&ports[0], &ca).await && is_trusted(&ports[1], &ca).await);
    until_injecting(&test).await;

    apply(&[], local.path()).await.success();
    assert_eq!(published_ca(&test, "kube-hush").await, ca);
    let account = "system:serviceaccount:kube-hush:kube-hush-webhook";
    let requests = test.plane.audit.requests(account);
    let writes = requests
        .iter()
        .filter(|it| it.is_write() && it.response.code == 200);
    assert_eq!(writes.count(), 2, "one CA, published once");
    for (verb, group, resource, name) in [
        ("get", "", "secrets", "another"),
        ("create", "", "secrets", ""),
        (
            "patch",
            "admissionregistration.k8s.io",
            "mutatingwebhookconfigurations",
            "another",
        ),
    ] {
        let asked = json!({"namespace": "kube-hush", "verb": verb, "group": group, "resource": resource, "name": name});
        let review = json!({"spec": {"user": account, "resourceAttributes": asked}});
        let review = Call::post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &review,
        );
        assert_eq!(
            test.admin.send(&review).await.ok()["status"]["allowed"],
            false
        );
    }
}

#[tokio::test]
async fn replicas_that_start_together_end_up_with_one_ca() {
    let test = Fixture::new().await;
    let ports = [
        Port::reserve(),
        Port::reserve(),
        Port::reserve(),
        Port::reserve(),
    ];
    // They start before their objects exist, and so all retry when those appear.
    let replicas = ports
        .each_ref()
        .map(|port| spawn_webhook(&test, port, &["--check-interval=20ms"]));
    for replica in &replicas {
        replica
            .wait_for_output("cannot get MutatingWebhookConfiguration")
            .await;
    }
    register(&test, &ports[0]).await;
    for replica in &replicas {
        replica.wait_for_output("listening").await;
    }
    let ca = published_ca(&test, &test.namespace).await;
    for port in &ports {
        assert!(is_trusted(port, &ca).await);
    }
    let makers = replicas
        .iter()
        .filter(|it| it.stderr().contains("made a CA"));
    assert_eq!(makers.count(), 1);
}

#[tokio::test]
async fn the_certificate_is_renewed_under_the_same_ca() {
    let test = restricted().await;
    let (webhook, port) = start_webhook(&test, &["--cert-lifetime=3s"]).await;
    let ca = published_ca(&test, &test.namespace).await;
    // The first certificate has expired by the time of the fourth.
    eventually("three renewals", async || {
        webhook
            .stderr()
            .matches("serving a new certificate")
            .count()
            >= 4
    })
    .await;
    eventually("a valid certificate", async || is_trusted(&port, &ca).await).await;
    assert_eq!(published_ca(&test, &test.namespace).await, ca);
}

#[tokio::test]
async fn a_lost_bundle_is_restored_a_damaged_ca_is_kept_and_an_emptied_secret_gets_a_new_one() {
    let test = restricted().await;
    let (webhook, port) = start_webhook(&test, &[OFTEN]).await;
    let published = async || published_ca(&test, &test.namespace).await;
    let old = published().await;
    let wipe = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    let wipe = Call::json_patch(&format!("{CONFIGURATIONS}/{}", test.namespace), &wipe);
    test.admin.send(&wipe).await.ok();
    eventually("the bundle to return", async || published().await == old).await;

    let secret = test.path("v1", "secrets", "kube-hush-webhook-ca");
    let damage = json!({"stringData": {"ca.key": "damaged"}});
    test.admin
        .send(&Call::merge_patch(&secret, &damage))
        .await
        .ok();
    webhook.wait_for_output("no usable private key").await;
    assert_eq!(
        decoded(&test.admin.get(&secret).await["data"]["ca.key"]),
        "damaged"
    );
    assert!(is_trusted(&port, &old).await);

    test.admin
        .send(&Call::merge_patch(&secret, &json!({"data": null})))
        .await
        .ok();
    eventually("a new CA to be served", async || {
        let ca = published().await;
        ca != old && is_trusted(&port, &ca).await
    })
    .await;
    until_injecting(&test).await;
}

#[tokio::test]
async fn with_cert_manager_the_pod_reloads_its_secret_and_survives_a_bad_pair() {
    let test = restricted().await;
    test.service_account("kube-hush-webhook").await;
    let objects = kustomize(&in_repository("certs")).await;
    let secret = test.path("v1", "secrets", "kube-hush-webhook-tls");
    let store = async |cert: &str, key: &str| {
        let data = json!({"stringData": {"tls.crt": cert, "tls.key": key}});
        let object = fixture::object("v1", "Secret", "kube-hush-webhook-tls", data);
        test.admin.send(&Call::apply(&secret, &object)).await.ok();
    };
    let (old_ca, new_ca) = (Authority::new("old"), Authority::new("new"));
    let (old, new) = (old_ca.loopback_cert(), new_ca.loopback_cert());
    store(&old.cert, &old.key).await;
    let port = Port::reserve();
    let pod = replica(
        &test,
        &test.namespace,
        of_kind(&objects, "Deployment"),
        &port,
    )
    .await;
    let pod = Pod::run(&test, &pod).await;
    pod.process("webhook").wait_for_output("listening").await;

    store(&new.cert, &old.key).await;
    pod.refresh_volumes().await;
    pod.process("webhook")
        .wait_for_output("not a usable pair")
        .await;
    assert!(is_trusted(&port, &old_ca.cert()).await);

    store(&new.cert, &new.key).await;
    pod.refresh_volumes().await;
    eventually("the new certificate", async || {
        is_trusted(&port, &new_ca.cert()).await
    })
    .await;
}
