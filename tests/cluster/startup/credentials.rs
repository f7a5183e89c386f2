//! Each kind of upstream credential, as the apiserver sees it.

use http::Version;
use serde_json::{Value, json};
use testbed::control_plane::OPERATORS_GROUP;
use testbed::{Authority, Call, Fixture, Kubeconfig, Protocol, ProxyBuilder, Relay, eventually};

/// The apiserver must see `t.user`, both on forwarded requests and on the proxy's watch.
async fn assert_saves_with(t: &Fixture, upstream: &Kubeconfig) {
    let proxy = ProxyBuilder::new(upstream).start().await;
    t.assert_saved(&proxy, &t.apply_config_map("a", "1")).await;
    assert!(t.forwarded().iter().any(|record| record.verb == "patch"));
    assert!(t.own_requests().iter().any(|record| record.verb == "watch"));
}

/// A kubeconfig whose plugin prints `status`, and adds a line to the file `runs` each time.
fn with_plugin(t: &Fixture, status: Value) -> Kubeconfig {
    let api = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": api, "kind": "ExecCredential", "status": status});
    t.write("credential", credential.to_string());
    t.kubeconfig().with_user(json!({"exec": {
        "apiVersion": api,
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", r#"echo >> "$DIR/runs"; cat "$DIR/credential""#],
        "env": [{"name": "DIR", "value": t.dir.path()}],
    }}))
}

#[tokio::test]
async fn an_inline_token_authenticates_the_proxy() {
    let t = Fixture::new().await;
    assert_saves_with(&t, &t.kubeconfig()).await;
}

#[tokio::test]
async fn a_token_file_may_end_in_a_newline() {
    let t = Fixture::new().await;
    let file = t.write("token", format!("{}\n", t.user.token));
    assert_saves_with(&t, &t.kubeconfig().with_user(json!({"tokenFile": file}))).await;
}

#[tokio::test]
async fn a_service_account_with_rights_in_one_namespace_gets_savings() {
    let mut t = Fixture::new().await;
    t.user = t.service_account("operator").await;
    let verbs = ["list", "watch", "create", "patch"];
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    t.grant(&t.user, Some(&t.namespace), rules).await;
    assert_saves_with(&t, &t.kubeconfig()).await;
}

#[tokio::test]
async fn a_client_certificate_authenticates_the_proxy() {
    let t = Fixture::new().await;
    let pair = t.plane.ca.client_cert(&t.user.name, OPERATORS_GROUP);
    assert_saves_with(&t, &t.kubeconfig().with_client_cert(&pair)).await;
}

#[tokio::test]
async fn relative_paths_start_at_the_kubeconfigs_directory() {
    let t = Fixture::new().await;
    let pair = t.plane.ca.client_cert(&t.user.name, OPERATORS_GROUP);
    t.write("ca.crt", t.plane.ca.cert());
    t.write("user.crt", pair.cert);
    t.write("user.key", pair.key);
    let config = Kubeconfig {
        cluster: json!({"server": t.plane.url(), "certificate-authority": "ca.crt"}),
        user: json!({"client-certificate": "user.crt", "client-key": "user.key"}),
        namespace: None,
    };
    let path = config.write(t.dir.path().join("config"));
    let proxy = ProxyBuilder::without_kubeconfig()
        .env("KUBE_HUSH_KUBECONFIG", path)
        .start()
        .await;
    t.assert_saved(&proxy, &t.apply_config_map("a", "1")).await;
}

#[tokio::test]
async fn an_exec_plugin_that_gives_a_token_is_not_run_for_each_request() {
    let t = Fixture::new().await;
    let status = json!({"token": t.user.token, "expirationTimestamp": "2100-01-01T00:00:00Z"});
    let proxy = ProxyBuilder::new(&with_plugin(&t, status)).start().await;
    t.assert_saved(&proxy, &t.apply_config_map("a", "1")).await;
    let runs = || std::fs::read(t.dir.path().join("runs")).unwrap().len();
    let before = runs();
    t.assert_always_forwarded(&proxy, &Call::get("/api")).await;
    assert_eq!(runs(), before);
}

#[tokio::test]
async fn an_exec_plugin_is_run_again_once_its_token_has_expired() {
    let t = Fixture::new().await;
    let expired =
        |token: &str| json!({"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
    let proxy = ProxyBuilder::new(&with_plugin(&t, expired(&t.user.token)))
        .start()
        .await;
    proxy.send(&Call::get("/api")).await.ok();
    let successor = t.plane.new_operator();
    with_plugin(&t, expired(&successor.token));
    eventually("the new token to be used", async || {
        proxy.send(&Call::get("/api")).await.ok();
        !t.plane.audit.requests(&successor.name).is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_client_certificate_from_an_exec_plugin_authenticates_the_proxy() {
    let t = Fixture::new().await;
    let pair = t.plane.ca.client_cert(&t.user.name, OPERATORS_GROUP);
    let status = json!({"clientCertificateData": pair.cert, "clientKeyData": pair.key});
    assert_saves_with(&t, &with_plugin(&t, status)).await;
}

#[tokio::test]
async fn the_upstream_is_spoken_to_in_the_best_version_that_it_offers() {
    for (offer, version) in [
        (&[Protocol::Http2, Protocol::Http1][..], Version::HTTP_2),
        (&[Protocol::Http1], Version::HTTP_11),
        (&[], Version::HTTP_11),
    ] {
        let t = Fixture::new().await;
        let relay = Relay::start(&t.plane, offer);
        assert_saves_with(&t, &t.kubeconfig().with_server(&relay.url())).await;
        assert!(
            relay.seen().iter().all(|(seen, _)| *seen == version),
            "{offer:?}"
        );
    }
}

#[tokio::test]
async fn an_upstream_with_an_untrusted_certificate_is_sent_nothing() {
    let t = Fixture::new().await;
    let upstream = Kubeconfig::new(
        &t.plane.url(),
        &Authority::new("another").cert(),
        &t.user.token,
    );
    let proxy = ProxyBuilder::new(&upstream).start().await;
    assert!(proxy.client.try_send(&Call::get("/api")).await.is_err());
    assert!(proxy.log().contains("peer certificate"), "{}", proxy.log());
    assert!(t.plane.audit.requests(&t.user.name).is_empty());
}
