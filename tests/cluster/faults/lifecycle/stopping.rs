//! Watches that are no longer needed.

use std::time::{Duration, Instant};

use testbed::{Call, Crd, Fixture, Proxy, eventually};
use tokio::time::sleep;

use crate::faults::support::{
    apply_widget, assert_no_complaints, drift, stored_value, watch_count,
};

/// Longer than the first steps of any backoff.
const A_WHILE: Duration = Duration::from_secs(3);

async fn wait_for_no_watch(t: &Fixture, proxy: &Proxy) {
    eventually("the watch to stop", async || {
        watch_count(proxy).await == 0 && t.plane.audit.open_watches(&t.user.name).is_empty()
    })
    .await;
}

async fn assert_stops_when_idle_and_starts_again(t: &Fixture, proxy: &Proxy) {
    let apply = t.apply_config_map("a", "1");
    wait_for_no_watch(t, proxy).await;
    let asked = t.own_requests().len();
    drift(t, "a").await;
    sleep(A_WHILE).await;
    assert_eq!(
        (watch_count(proxy).await, t.own_requests().len()),
        (0, asked)
    );

    proxy.send(&apply).await.forwarded().ok();
    assert_eq!(stored_value(t, "a").await, "1");
    proxy.until_local(&apply).await;
    assert_no_complaints(proxy);
}

#[tokio::test]
async fn local_answers_keep_a_watch_and_idleness_stops_it() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--watch-idle", "4s"]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(5) {
        proxy.send(&apply).await.local();
        sleep(Duration::from_millis(100)).await;
    }
    assert_stops_when_idle_and_starts_again(&t, &proxy).await;
}

#[tokio::test]
async fn the_idle_time_is_max_age_by_default() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-age", "3s"]).await;
    proxy.until_local(&t.apply_config_map("a", "1")).await;
    assert_stops_when_idle_and_starts_again(&t, &proxy).await;
}

#[tokio::test]
async fn a_watch_stops_with_its_crd_and_returns_with_it() {
    let t = Fixture::new().await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let proxy = t.proxy(&[]).await;
    let apply = apply_widget(&t, &crd, "a");
    let delete = Call::delete(&crd.path(&t.namespace, "absent"));
    proxy.until_local(&apply).await;
    proxy.until_local(&delete).await;

    t.admin
        .send(&Call::delete(&crd.definition_path()))
        .await
        .ok();
    wait_for_no_watch(&t, &proxy).await;

    // The operator carries on, and that starts nothing either.
    let (asked, started) = (t.own_requests().len(), Instant::now());
    while started.elapsed() < A_WHILE {
        for call in [&apply, &delete] {
            assert_eq!(proxy.send(call).await.forwarded().status, 404);
        }
        sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(
        (watch_count(&proxy).await, t.own_requests().len()),
        (0, asked)
    );
    assert_no_complaints(&proxy);

    crd.install(&t.admin).await;
    assert_eq!(proxy.send(&apply).await.forwarded().status, 201);
    t.assert_saved(&proxy, &apply).await;
}
