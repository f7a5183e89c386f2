//! etcd goes back to an older copy.

use serde_json::json;
use testbed::fixture::config_map;
use testbed::{Call, ControlPlane, Fixture};

#[tokio::test]
async fn a_create_is_not_lost_to_a_version_from_before_the_restore() {
    let t = Fixture::on(ControlPlane::with_flags(&[]).await).await;
    let proxy = t.proxy(&[]).await;
    let create = Call::post(&t.collection("v1", "configmaps"), &config_map("a", "1"));
    let delete = Call::delete(&t.config_map_path("a"));
    t.admin.send(&create).await.ok();
    let snapshot = t.plane.snapshot_etcd().await;
    // More versions than the restart and the rest of this test will use again.
    for value in 0..200 {
        let filler = Call::merge_patch(delete.path(), &json!({"data": {"key": value.to_string()}}));
        t.admin.send(&filler).await.ok();
    }
    t.admin.send(&delete).await.ok();
    assert_eq!(proxy.send(&create).await.status, 201);

    t.plane.restore_etcd(&snapshot).await;
    assert_eq!(proxy.until_local(&create).await.status, 409);
    t.admin.send(&delete).await.ok();
    assert_eq!(proxy.until_forwarded(&create).await.status, 201);
}
