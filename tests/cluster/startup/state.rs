//! The state directory and the publish directory, across restarts and releases.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde_json::json;
use testbed::{Call, Client, Fixture, Kubeconfig, Process, ProxyBuilder, Tool};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn kubectl_works_with_the_kubeconfig_in_the_upstreams_default_namespace() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut kubectl = Tool::Kubectl.command().await;
    kubectl
        .env("KUBECONFIG", proxy.kubeconfig_path())
        .env("HOME", t.dir.path());
    Process::run(kubectl.args(["create", "configmap", "made"]))
        .await
        .success();
    t.admin.get(&t.config_map_path("made")).await;
}

#[tokio::test]
async fn the_default_namespace_is_carried_over_as_text() {
    let t = Fixture::new().await;
    for (upstream, written) in [(None, "default"), (Some("no"), "no"), (Some("010"), "010")] {
        let config = Kubeconfig {
            namespace: upstream.map(Into::into),
            ..t.kubeconfig()
        };
        let proxy = ProxyBuilder::new(&config).start().await;
        assert_eq!(proxy.kubeconfig.namespace.as_deref(), Some(written));
    }
}

#[tokio::test]
async fn secrets_in_the_state_directory_are_for_its_owner_alone() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    assert_eq!(mode(&proxy.kubeconfig_path()), 0o600);
    for entry in fs::read_dir(proxy.state_dir()).unwrap() {
        let path = entry.unwrap().path();
        let content = fs::read_to_string(&path).unwrap();
        assert!(
            !content.contains(&t.user.token),
            "{path:?} holds the upstream's token"
        );
        if content.contains("PRIVATE KEY") || content.contains(proxy.kubeconfig.token()) {
            assert_eq!(mode(&path) & 0o077, 0, "{path:?}");
        }
    }
}

#[tokio::test]
async fn the_publish_directory_gets_a_readable_kubeconfig_and_no_key() {
    let t = Fixture::new().await;
    let published = t.dir.path().join("published");
    let _proxy = t
        .proxy(&["--publish-dir", published.to_str().unwrap()])
        .await;
    assert_eq!(fs::read_dir(&published).unwrap().count(), 2);
    for path in ["ca.crt", "kubeconfig"].map(|name| published.join(name)) {
        assert_eq!(mode(&path), 0o644);
        assert!(!fs::read_to_string(path).unwrap().contains("PRIVATE KEY"));
    }

    // The operator's container mounts the directory at another path.
    let mounted = t.dir.path().join("mounted");
    fs::rename(published, &mounted).unwrap();
    let mut kubectl = Tool::Kubectl.command().await;
    kubectl
        .env("KUBECONFIG", mounted.join("kubeconfig"))
        .env("HOME", t.dir.path());
    Process::run(kubectl.args(["get", "--raw", "/api"]))
        .await
        .success();
}

#[tokio::test]
async fn the_ca_and_the_token_survive_a_restart() {
    let t = Fixture::new().await;
    let mut proxy = t.proxy(&[]).await;
    let before = fs::read_to_string(proxy.kubeconfig_path()).unwrap();
    assert!(proxy.stop().await.status.success());
    proxy.restart().await;
    assert_eq!(fs::read_to_string(proxy.kubeconfig_path()).unwrap(), before);
    t.assert_saved(&proxy, &t.apply_config_map("a", "1")).await;
}

#[tokio::test]
async fn a_changed_kubeconfig_is_replaced_whole_and_never_rewritten_in_place() {
    let t = Fixture::new().await;
    let mut proxy = t.proxy(&[]).await;
    proxy.stop().await;
    fs::write(proxy.kubeconfig_path(), "stale").unwrap();
    let reader = fs::File::open(proxy.kubeconfig_path()).unwrap();
    proxy.restart().await;
    assert_ne!(
        fs::metadata(proxy.kubeconfig_path()).unwrap().ino(),
        reader.metadata().unwrap().ino()
    );
    assert_eq!(
        Kubeconfig::read(&proxy.kubeconfig_path()).token(),
        proxy.kubeconfig.token()
    );
}

#[tokio::test]
async fn drift_while_the_proxy_was_down_is_repaired() {
    let t = Fixture::new().await;
    let mut proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    proxy.stop().await;
    t.admin
        .send(&Call::merge_patch(
            apply.path(),
            &json!({"data": {"key": "2"}}),
        ))
        .await
        .ok();
    proxy.restart().await;
    assert_eq!(
        proxy.send(&apply).await.forwarded().ok()["data"]["key"],
        "1"
    );
}

/// A rustls client does not look at a CA's dates, so this holds on any date.
#[tokio::test]
async fn a_client_of_an_earlier_release_carries_on_with_its_ca_and_token() {
    let t = Fixture::new().await;
    for content in [
        include_str!("../../../src/pki/fixtures/a32c93e/identity.json"),
        include_str!("../../../src/pki/fixtures/f6433a4/identity.json"),
    ] {
        let builder = ProxyBuilder::new(&t.kubeconfig());
        fs::create_dir(builder.state_dir()).unwrap();
        fs::write(builder.state_dir().join("identity.json"), content).unwrap();
        let proxy = builder.start().await;

        let stored: serde_json::Value = serde_json::from_str(content).unwrap();
        let [ca, token] = ["ca_cert", "token"].map(|key| stored[key].as_str().unwrap());
        let client = Client::new(proxy.kubeconfig.server(), ca).with_token(token);
        client.send(&Call::get("/api")).await.ok();
    }
}
