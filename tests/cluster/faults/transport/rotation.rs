//! Tokens and certificates that change under a running proxy.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use testbed::{Authority, Call, Fixture, Protocol, ProxyBuilder, eventually};

use crate::faults::support::{logged, own_failure, wait_for_log};

/// Writes a file as the kubelet does: into a new directory, to which `..data` is then switched.
fn project(volume: &Path, name: &str, content: &str) -> PathBuf {
    let version = format!("..{}", fastrand::u64(..));
    fs::create_dir(volume.join(&version)).unwrap();
    fs::write(volume.join(&version).join(name), content).unwrap();
    let earlier = fs::read_link(volume.join("..data"));
    symlink(&version, volume.join("..next")).unwrap();
    fs::rename(volume.join("..next"), volume.join("..data")).unwrap();
    match earlier {
        Ok(earlier) => fs::remove_dir_all(volume.join(earlier)).unwrap(),
        Err(_) => symlink(Path::new("..data").join(name), volume.join(name)).unwrap(),
    }
    volume.join(name)
}

#[tokio::test]
async fn a_rotated_token_is_used_and_proofs_survive_it() {
    let t = Fixture::new().await;
    let old = t.service_account("operator").await;
    let new = t.service_account("operator").await;
    assert_ne!(old.token, new.token);
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]);
    t.grant(&old, Some(&t.namespace), rules).await;
    let relay = t.relay();
    let file = project(t.dir.path(), "token", &old.token);
    let upstream = t.kubeconfig().with_server(&relay.url());
    let upstream = upstream.with_user(json!({"tokenFile": file}));
    let proxy = ProxyBuilder::new(&upstream).start().await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let is_sent = async |token: &str| {
        proxy.send(&Call::get("/api")).await.ok();
        relay.seen().pop().unwrap().1.headers["authorization"] == format!("Bearer {token}")
    };

    project(t.dir.path(), "token", &new.token);
    eventually("the new token to be sent", async || {
        is_sent(&new.token).await
    })
    .await;
    // The apiserver has to show that the replaced token is still good.
    let stale = proxy.client.with_token(&old.token);
    stale.send(&Call::get("/api")).await.forwarded().ok();
    for token in [proxy.kubeconfig.token(), &old.token, &new.token] {
        proxy.client.with_token(token).send(&apply).await.local();
    }

    project(t.dir.path(), "token", "");
    wait_for_log(&proxy, "keeping the last usable").await;
    assert!(is_sent(&new.token).await);
}

#[tokio::test]
async fn a_rotated_ca_file_is_trusted_in_place_of_the_old_one() {
    let t = Fixture::new().await;
    let other = Authority::new("another cluster").cert();
    let mut upstream = t.kubeconfig();
    let file = project(t.dir.path(), "ca.crt", &other);
    upstream.cluster = json!({"server": t.plane.url(), "certificate-authority": file});
    let proxy = ProxyBuilder::new(&upstream).start().await;
    let version = Call::get("/version");
    let rotate = async |content: &str| {
        let before = logged(&proxy, "reloaded").len();
        project(t.dir.path(), "ca.crt", content);
        eventually("the CA to be reloaded", async || {
            logged(&proxy, "reloaded").len() > before
        })
        .await;
    };
    // A twin takes the failure, since a proxy refuses connections for a moment after an outage.
    own_failure(
        &ProxyBuilder::new(&upstream).start().await,
        &version,
        "peer certificate",
    )
    .await;

    rotate(&t.plane.ca.cert()).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let mut watch = proxy.client.watch(&t.collection("v1", "configmaps")).await;

    // A rotation ends neither a watch nor a proof.
    rotate(&format!("{other}{}", t.plane.ca.cert())).await;
    proxy.send(&apply).await.local();
    proxy.send(&t.apply_config_map("b", "1")).await.ok();
    watch.event_where(|event| event["type"] == "ADDED").await;

    project(t.dir.path(), "ca.crt", "damaged");
    wait_for_log(&proxy, "keeping the last usable").await;
    proxy.send(&version).await.ok();

    rotate(&other).await;
    own_failure(&proxy, &version, "peer certificate").await;
}

#[tokio::test]
async fn the_serving_certificate_is_renewed_before_it_expires() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--cert-lifetime", "8s"]).await;
    let mut watch = proxy.client.watch(&t.collection("v1", "configmaps")).await;
    // Each new client verifies the certificate, until well after the first one has expired.
    for _ in 0..10 {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let client = proxy.client.with_protocol(Protocol::Http1);
        client.get("/version").await;
    }
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    watch.event_where(|event| event["type"] == "ADDED").await;
}
