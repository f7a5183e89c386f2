//! `--max-stale` on a resource that RBAC does not let the proxy watch.

use std::time::Duration;

use serde_json::json;
use testbed::{Call, Fixture};

use super::{assert_replayed, config_maps, names};
use crate::writes::relayed_proxy;

async fn without_watch() -> Fixture {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    let verbs = ["get", "list", "create", "patch", "delete"];
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    t.grant(&t.user, Some(&t.namespace), rules).await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    t
}

/// A no-op apply, a delete of an absent object, a GET and a list.
fn habits(t: &Fixture) -> [Call; 4] {
    [
        t.apply_config_map("a", "1"),
        Call::delete(&t.config_map_path("absent")),
        Call::get(&t.config_map_path("a")),
        config_maps(t),
    ]
}

#[tokio::test]
async fn its_no_ops_need_max_stale_and_its_reads_their_own_flags_too() {
    let t = without_watch().await;
    let proxy = t.proxy(&["--cache-reads", "--cache-lists"]).await;
    for call in habits(&t) {
        t.assert_always_forwarded(&proxy, &call).await;
    }
    let proxy = t.proxy(&["--max-stale", "5m"]).await;
    let [apply, delete, get, list] = habits(&t);
    t.assert_saved(&proxy, &apply).await;
    t.assert_saved(&proxy, &delete).await;
    t.assert_always_forwarded(&proxy, &get).await;
    t.assert_always_forwarded(&proxy, &list).await;
}

#[tokio::test]
async fn what_passes_through_counts_at_once() {
    let t = without_watch().await;
    let proxy = t.proxy(&["--preset=quiet", "--max-stale=5m"]).await;
    // The first sight of each object outdates the reads before it.
    for call in habits(&t) {
        proxy.send(&call).await;
    }
    for call in habits(&t) {
        assert_replayed(&t, &proxy, &call).await;
    }
    assert!(
        t.own_requests()
            .iter()
            .all(|it| it.verb != "watch" || it.response.code == 403)
    );
    let [apply, _, get, list] = habits(&t);

    t.admin.send(&Call::delete(get.path())).await.ok();
    // This is the price.
    for call in [&apply, &get, &list] {
        proxy.send(call).await.local();
    }
    let fresh = get.clone().header("cache-control", "no-cache");
    assert_eq!(proxy.send(&fresh).await.status, 404);
    assert_eq!(names(&proxy.send(&list).await.forwarded()), [""; 0]);
    assert_eq!(proxy.send(&apply).await.forwarded().status, 201);
    assert_eq!(names(&proxy.send(&list).await.forwarded()), ["a"]);
}

#[tokio::test]
async fn drift_is_repaired_after_max_stale() {
    let t = without_watch().await;
    let proxy = t.proxy(&["--preset", "quiet", "--max-stale", "2s"]).await;
    let [apply, _, get, list] = habits(&t);
    for call in [&apply, &get, &list] {
        proxy.until_local(call).await;
    }
    t.admin.send(&Call::delete(get.path())).await.ok();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert_eq!(proxy.send(&apply).await.forwarded().status, 201);
}

#[tokio::test]
async fn where_a_watch_is_allowed_age_does_not_stand_in_for_it() {
    let (t, relay, proxy) = relayed_proxy(&["--preset", "quiet"]).await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    relay.intercept(
        async |call, upstream| match call.is_own() && call.is_watch() {
            true => std::future::pending().await,
            false => upstream.forward(call).await,
        },
    );
    for call in habits(&t).iter().cycle().take(32) {
        proxy.send(call).await.forwarded();
    }
    assert!(
        relay
            .seen()
            .iter()
            .any(|(_, it)| it.is_own() && it.is_watch())
    );
}

#[tokio::test]
async fn the_preset_alone_answers_its_no_ops_and_none_of_its_reads() {
    let t = without_watch().await;
    let proxy = t.proxy(&["--preset=quiet"]).await;
    let [apply, delete, get, list] = habits(&t);
    t.assert_saved(&proxy, &apply).await;
    t.assert_saved(&proxy, &delete).await;
    t.assert_always_forwarded(&proxy, &get).await;
    t.assert_always_forwarded(&proxy, &list).await;
}
