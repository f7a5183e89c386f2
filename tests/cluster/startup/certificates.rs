//! The proxy's serving certificate, as its clients see it.

use std::path::Path;

use http::Version;
use testbed::{Authority, Call, Client, Fixture, Process, Protocol, Proxy, Tool};

/// Fetches the serving certificate, and verifies it as strictly as Python does from 3.13 on.
async fn assert_strictly_valid(t: &Fixture, proxy: &Proxy, ca: &Path) {
    let address = proxy.kubeconfig.server().trim_start_matches("https://");
    let mut fetch = Tool::Openssl.command().await;
    let handshake = Process::run(fetch.args(["s_client", "-connect", address]))
        .await
        .success();
    let served = t.write("served.pem", handshake);
    for (check, name) in [
        ("-verify_ip", "127.0.0.1"),
        ("-verify_ip", "::1"),
        ("-verify_hostname", "localhost"),
    ] {
        let mut verify = Tool::Openssl.command().await;
        verify.args([
            "verify",
            "-x509_strict",
            "-purpose",
            "sslserver",
            check,
            name,
            "-CAfile",
        ]);
        Process::run(verify.arg(ca).arg(&served)).await.success();
    }
}

#[tokio::test]
async fn the_certificate_passes_strict_verification_for_every_loopback_name() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    assert_strictly_valid(&t, &proxy, &proxy.state_dir().join("ca.crt")).await;
}

#[tokio::test]
async fn a_ca_of_ones_own_signs_the_certificate() {
    let t = Fixture::new().await;
    let ca = Authority::new("the platform team's");
    let cert = t.write("own.crt", ca.cert());
    let key = t.write("own.key", ca.key());
    let proxy = t
        .proxy(&[
            "--ca-cert",
            cert.to_str().unwrap(),
            "--ca-key",
            key.to_str().unwrap(),
        ])
        .await;
    assert_strictly_valid(&t, &proxy, &cert).await;
    proxy.send(&Call::get("/api")).await.ok();
}

#[tokio::test]
async fn both_http_versions_are_served() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    for (protocol, version) in [
        (Protocol::Http1, Version::HTTP_11),
        (Protocol::Http2, Version::HTTP_2),
    ] {
        let client = proxy.client.with_protocol(protocol);
        let response = client.request(&Call::get("/api")).await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.version()),
            (200, version)
        );
        client.send(&apply).await.local().ok();
    }
}

#[tokio::test]
async fn the_proxy_serves_on_ipv6_loopback() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--listen", "[::1]:0"]).await;
    assert!(proxy.kubeconfig.server().starts_with("https://[::1]:"));
    proxy.send(&Call::get("/api")).await.forwarded().ok();
}

#[tokio::test]
async fn each_proxy_has_its_own_ca_and_token() {
    let t = Fixture::new().await;
    let one = t.proxy(&[]).await;
    let other = t.proxy(&[]).await;
    assert_ne!(one.kubeconfig.token(), other.kubeconfig.token());
    assert_ne!(one.kubeconfig.token(), t.user.token);
    let misled = Client::new(one.kubeconfig.server(), &other.kubeconfig.ca());
    assert!(misled.connect().await.is_err());
}
