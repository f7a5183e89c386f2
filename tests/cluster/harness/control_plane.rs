use serde_json::json;
use testbed::{Call, ControlPlane, Crd, Fixture, Protocol, eventually};

#[tokio::test]
async fn the_audit_log_has_each_request_once_its_reply_has_arrived() {
    let t = Fixture::new().await;
    let mut sent = 0;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let client = t.plane.client(&t.user).with_protocol(protocol);
        for round in 0..20 {
            client
                .send(&t.apply_config_map("a", &"x".repeat(round * 5000)))
                .await
                .ok();
            sent += 1;
            assert_eq!(t.forwarded().len(), sent);
        }
    }
}

#[tokio::test]
async fn a_service_account_has_only_the_rights_that_it_was_granted() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced()
        .with_status()
        .with_scale()
        .install(&t.admin)
        .await;
    let account = t.service_account("reader").await;
    let client = t.plane.client(&account);
    let list = Call::get(&crd.collection(&t.namespace));
    assert_eq!(client.send(&list).await.status, 403);
    let rules = json!([{"apiGroups": [crd.group], "resources": ["widgets"], "verbs": ["list"]}]);
    t.grant(&account, Some(&t.namespace), rules).await;
    assert_eq!(client.send(&list).await.status, 200);
}

#[tokio::test]
async fn restoring_etcd_takes_objects_and_versions_back() {
    let t = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    let old = t.admin.send(&t.apply_config_map("a", "old")).await.ok();
    let snapshot = t.plane.snapshot_etcd().await;
    t.admin.send(&t.apply_config_map("a", "new")).await.ok();
    t.plane.restore_etcd(&snapshot).await;
    assert_eq!(t.admin.get(&t.config_map_path("a")).await, old);
}

#[tokio::test]
async fn the_audit_log_shows_a_watch_as_one_request_that_is_open_until_it_ends() {
    let t = Fixture::new().await;
    let client = t.plane.client(&t.user);
    let watch = client
        .watch_from(&t.collection("v1", "configmaps"), "0")
        .await;
    let open = || t.plane.audit.open_watches(&t.user.name).len();
    assert_eq!((open(), t.plane.audit.records(&t.user.name).len()), (1, 1));
    drop(watch);
    eventually("the watch to end", async || open() == 0).await;
    assert_eq!(t.forwarded().len(), 1);
}
