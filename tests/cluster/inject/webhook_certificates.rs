//! How the webhook gets its certificate, and keeps it.

use std::path::Path;

use serde_json::{Value, json};
use testbed::*;

use super::support::*;

const OFTEN: &str = "--check-interval=100ms";

/// Runs the shipped Deployment's command on `port`. `mount` stands for its Secret's directory.
fn replica(kubeconfig: &Path, objects: &[Value], port: &Port, mount: &Path) -> Process {
    let container = &of_kind(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    let args = list(&container["args"]).iter();
    let args = args.map(|it| {
        it.as_str()
            .unwrap()
            .replace("/etc/kube-hush", mount.to_str().unwrap())
    });
    let mut command = kube_hush();
    command
        .env("KUBECONFIG", kubeconfig)
        .env("KUBE_HUSH_IMAGE", IMAGE);
    Process::spawn(
        command
            .args(args)
            .args([&format!("--listen={}", port.address()), OFTEN]),
    )
}

#[tokio::test]
async fn the_manifests_install_two_replicas_that_agree_on_a_ca_with_the_least_rights() {
    let test = restricted().await;
    let ports = [Port::reserve(), Port::reserve()];
    let mut objects = kustomize(&in_repository("manifests")).await;
    // There is no network behind a Service here, so only the dry run sees the real reference.
    let is_registration = |it: &&mut Value| it["kind"] == "MutatingWebhookConfiguration";
    on_loopback(
        &test,
        &ports[0],
        objects.iter_mut().find(is_registration).unwrap(),
    );
    let local = test.write(
        "all.json",
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    );
    let apply = async |flags: &[&str], path: &Path| {
        Process::run(kubectl(&test).await.arg("apply").args(flags).arg(path)).await
    };
    let applied = apply(&["-f"], &local).await;
    assert_eq!(applied.stderr, "");
    applied.success();
    apply(&["--dry-run=server", "-k"], &in_repository("manifests"))
        .await
        .success();

    let request = Call::post(
        "/api/v1/namespaces/kube-hush/serviceaccounts/kube-hush-webhook/token",
        &json!({}),
    );
    let token = test.admin.send(&request).await.ok()["status"]["token"].take();
    let mut kubeconfig = test.kubeconfig().with_user(json!({"token": token}));
    kubeconfig.namespace = Some("kube-hush".into());
    let kubeconfig = kubeconfig.write(test.dir.path().join("account"));
    let replicas = ports
        .each_ref()
        .map(|port| replica(&kubeconfig, &objects, port, test.dir.path()));
    for replica in &replicas {
        replica.wait_for_output("listening").await;
    }
    let ca = published_ca(&test, "kube-hush").await;
    assert!(is_trusted(&ports[0], &ca).await && is_trusted(&ports[1], &ca).await);
    until_injecting(&test).await;

    apply(&["-f"], &local).await.success();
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
async fn a_secret_whose_ca_is_not_text_is_not_overwritten() {
    let (test, port) = (Fixture::new().await, Port::reserve());
    register(&test, &port).await;
    let secret = test.path("v1", "secrets", "kube-hush-webhook-ca");
    // As a certificate and a key in DER begin.
    let binary = json!({"ca.crt": "MIIB", "ca.key": "MIGH"});
    let store = Call::merge_patch(&secret, &json!({"data": binary}));
    test.admin.send(&store).await.ok();
    let webhook = spawn_webhook(&test, &port, &[]);
    webhook.wait_for_output("no readable PEM certificate").await;
    assert_eq!(test.admin.get(&secret).await["data"], binary);
}

#[tokio::test]
async fn with_cert_manager_it_reloads_its_files_and_survives_a_bad_pair() {
    let (test, port) = (Fixture::new().await, Port::reserve());
    let objects = kustomize(&in_repository("certs")).await;
    let (old_ca, new_ca) = (Authority::new("old"), Authority::new("new"));
    let (old, new) = (old_ca.loopback_cert(), new_ca.loopback_cert());
    test.write("tls.crt", &old.cert);
    test.write("tls.key", &old.key);
    // It needs no cluster.
    let webhook = replica(Path::new("/dev/null"), &objects, &port, test.dir.path());
    webhook.wait_for_output("listening").await;

    std::fs::rename(
        test.write("next", &new.cert),
        test.dir.path().join("tls.crt"),
    )
    .unwrap();
    webhook.wait_for_output("not a usable pair").await;
    assert!(is_trusted(&port, &old_ca.cert()).await);

    test.write("tls.key", &new.key);
    eventually("the new certificate", async || {
        is_trusted(&port, &new_ca.cert()).await
    })
    .await;
}
