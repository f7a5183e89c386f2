//! Injected pods, admitted by the apiserver and run as a kubelet would run them.

use std::fs;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::{kubelet::Pod, support::*};
use crate::testbed::*;

/// The containers, each named after how its client finds the apiserver and after its ConfigMap.
const CLIENTS: [&str; 2] = ["kubeconfig", "in-cluster"];

async fn operator_pod(test: &Fixture, ports: &[Port; 2]) -> (Value, User) {
    let account = test.service_account("operator").await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch", "patch"]}]);
    test.grant(&account, Some(&test.namespace), rules).await;
    for name in CLIENTS {
        test.admin
            .send(&test.apply_config_map(name, "old"))
            .await
            .ok();
    }
    let container = |name| {
        let args = [
            "-c",
            include_str!("fixtures/operator.py"),
            name,
            &test.namespace,
        ];
        with(restricted_container(name), json!({"args": args}))
    };
    let change = json!({
        "metadata": {"annotations": {
            "kube-hush/listen": ports[0].address(),
            "kube-hush/admin-listen": format!("[::]:{}", ports[1].number),
        }},
        "spec": {"serviceAccountName": "operator", "containers": CLIENTS.map(container)},
    });
    (with(labelled_pod(), change), account)
}

/// Waits until each client gets a run of local answers, none of which the audit log saw.
async fn both_save(test: &Fixture, pod: &Pod<'_>, account: &User) {
    for client in CLIENTS {
        let process = pod.process(client);
        let audited = || {
            let requests = test.plane.audit.requests(&account.name);
            requests
                .iter()
                .filter(|it| it.is_write() && it.object.name == client)
                .count()
        };
        eventually("a client to save requests", async || {
            let (audited_before, printed) = (audited(), process.stdout().lines().count());
            let outcomes = eventually_some("five more requests", async || {
                process.assert_running();
                let output = process.stdout();
                let outcomes: Vec<_> = output.lines().skip(printed).map(String::from).collect();
                (outcomes.len() >= 5).then_some(outcomes)
            })
            .await;
            outcomes.iter().all(|it| it.starts_with("local")) && audited() == audited_before
        })
        .await;
        assert!(audited() > 0, "the writes are not the service account's");
    }
}

fn published(pod: &Pod, file: &str) -> String {
    fs::read_to_string(pod.volumes.path("kube-hush-shared").join(file)).unwrap()
}

/// The token that the proxy presents for a client of its kubeconfig, by its id.
async fn upstream_credential(pod: &Pod<'_>) -> Value {
    let kubeconfig = Kubeconfig::read(&pod.volumes.path("kube-hush-shared").join("kubeconfig"));
    let review = Call::post(
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        &json!({}),
    );
    let client = Client::new(kubeconfig.server(), &published(pod, "ca.crt"));
    let mut review = client
        .with_token(kubeconfig.token())
        .send(&review)
        .await
        .ok();
    review["status"]["userInfo"]["extra"]["authentication.kubernetes.io/credential-id"][0].take()
}

fn credential_id(token: &str) -> String {
    let claims = URL_SAFE_NO_PAD
        .decode(token.split('.').nth(1).unwrap())
        .unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    format!("JTI={}", claims["jti"].as_str().unwrap())
}

#[tokio::test]
async fn both_kinds_of_client_save_across_a_token_rotation_and_a_sidecar_restart() {
    let test = restricted().await;
    let _webhook = start_webhook(&test, &[]).await;
    let ports = [Port::reserve(), Port::reserve()];
    let (wanted, account) = operator_pod(&test, &ports).await;
    let mut pod = Pod::run(&test, &create(&test, &wanted).await).await;
    both_save(&test, &pod, &account).await;
    assert!(pod.probe("kube-hush", "livenessProbe").await);
    let [old_token, ca, kubeconfig] =
        ["token", "ca.crt", "kubeconfig"].map(|it| published(&pod, it));
    assert!(ca.contains(test.plane.ca.cert().trim()));

    pod.refresh_volumes().await;
    eventually("the mirror to follow", async || {
        published(&pod, "token") != old_token
    })
    .await;
    let token = published(&pod, "token");
    pod.process("in-cluster")
        .wait_for_output(&format!("local {}", &token[token.len() - 12..]))
        .await;
    eventually("the proxy to use the new token", async || {
        upstream_credential(&pod).await == credential_id(&token)
    })
    .await;
    both_save(&test, &pod, &account).await;
    for client in CLIENTS {
        assert_eq!(
            pod.process(client).stderr(),
            "",
            "a request of {client} failed"
        );
    }

    pod.restart("kube-hush").await;
    both_save(&test, &pod, &account).await;
    // Most clients read these two once.
    assert_eq!(
        [published(&pod, "ca.crt"), published(&pod, "kubeconfig")],
        [ca, kubeconfig]
    );

    for name in CLIENTS {
        let path = test.config_map_path(name);
        let drift = Call::merge_patch(&path, &json!({"data": {"key": "drifted"}}));
        test.admin.send(&drift).await.ok();
        eventually("a repair", async || {
            test.admin.get(&path).await["data"]["key"] == "wanted"
        })
        .await;
    }
}

#[tokio::test]
async fn a_pod_injected_from_a_file_works_with_an_assigned_user_and_its_own_ca() {
    let test = restricted().await;
    let ca = Authority::new("the platform's CA");
    let secret = json!({"metadata": {"name": "ca"}, "stringData": {"tls.crt": ca.cert(), "tls.key": ca.key()}});
    test.admin
        .send(&Call::post(&test.collection("v1", "secrets"), &secret))
        .await
        .ok();
    let ports = [Port::reserve(), Port::reserve()];
    let (wanted, account) = operator_pod(&test, &ports).await;
    let change = json!({
        "metadata": {"annotations": {
            "kube-hush/secret": "ca",
            "kube-hush/ca-cert": "/etc/kube-hush/tls.crt",
            "kube-hush/ca-key": "/etc/kube-hush/tls.key",
        }},
        "spec": {"securityContext": {"runAsUser": 1_000_680_000}},
    });
    let injected = inject(&with(wanted, change).to_string(), &[])
        .await
        .success();
    let admitted = create(&test, &serde_json::from_str(&injected).unwrap()).await;
    let pod = Pod::run(&test, &admitted).await;
    both_save(&test, &pod, &account).await;
    assert!(published(&pod, "ca.crt").contains(ca.cert().trim()));

    // Whatever the operator's uid, no volume that it mounts holds a key.
    for mount in list(&admitted["spec"]["containers"][0]["volumeMounts"]) {
        for file in fs::read_dir(pod.volumes.path(mount["name"].as_str().unwrap())).unwrap() {
            assert!(
                !fs::read_to_string(file.unwrap().path())
                    .unwrap()
                    .contains("PRIVATE KEY")
            );
        }
    }
    let version = pod
        .exec("kube-hush", &["kube-hush", "--version"])
        .await
        .success();
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");
}
