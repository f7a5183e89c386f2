//! An apiserver that restarts, loses etcd, or comes back on older data.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use testbed::{Call, ControlPlane, Crd, Fixture, PlaneOptions, Proxy, TcpRelay, eventually};
use tokio::time::sleep;

use crate::faults::support::{
    apply_widget, assert_no_complaints, assert_ready, drift, forwards_for, logged, own_failure,
    refusal, stored_value, wait_for_log, wait_for_running,
};

/// However long a restart takes, the proxy sits out the silence.
const PATIENT: &[&str] = &["--link-timeout", "1h"];

/// One private control plane serves all three, since each start costs seconds.
#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn drift_is_repaired_after_every_outage() {
    let options = PlaneOptions {
        relay_etcd: true,
        ..Default::default()
    };
    let plane = ControlPlane::start(options).await;
    etcd_is_cut_off(&Fixture::on(plane.clone()).await).await;
    the_apiserver_restarts(&Fixture::on(plane.clone()).await).await;
    etcd_is_restored(&Fixture::on(plane).await).await;
}

async fn etcd_is_cut_off(t: &Fixture) {
    let proxy = t.proxy(&["--health-interval", "500ms"]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;

    t.plane.etcd_link().go_silent();
    // A forward can only time out now.
    let hurried = apply.clone().query("timeout=1s");
    assert!(
        proxy
            .until_forwarded(&hurried)
            .await
            .status
            .is_server_error()
    );
    wait_for_log(&proxy, "fails its health check").await;
    assert_eq!(proxy.metrics().await.watches("running"), 1);
    assert_eq!(forwards_for(&proxy, "unhealthy").await, 1);
    assert_ready(&proxy).await;

    t.plane.etcd_link().resume();
    wait_for_log(&proxy, "healthy again").await;
    proxy.until_local(&t.apply_config_map("b", "1")).await;
}

async fn the_apiserver_restarts(t: &Fixture) {
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let link = TcpRelay::start(t.plane.address());
    let (direct, relayed) = (t.proxy(&[]).await, t.proxy_via(&link.url(), PATIENT).await);
    let cases = [(&direct, "direct"), (&relayed, "relayed")];
    for (proxy, name) in cases {
        proxy.until_local(&t.apply_config_map(name, "1")).await;
        proxy.until_local(&apply_widget(t, &crd, name)).await;
    }

    // One proxy lives through the restart. The other's watches resume only after it, and after
    // a change that the new apiserver's cache has never held.
    link.go_silent();
    drift(t, "relayed").await;
    t.plane.stop_apiserver();
    wait_for_running(&direct, 0).await;
    own_failure(&direct, &t.apply_config_map("direct", "1"), "cannot reach").await;
    assert_ready(&direct).await;
    t.plane.start_apiserver().await;
    drift(t, "direct").await;
    link.cut();
    link.resume();

    for (proxy, name) in cases {
        let (config_map, widget) = (t.apply_config_map(name, "1"), apply_widget(t, &crd, name));
        eventually("the cut to be noticed", async || {
            !logged(proxy, "dropping a watch's proofs").is_empty()
        })
        .await;
        proxy.send(&config_map).await.forwarded().ok();
        assert_eq!(stored_value(t, name).await, "1");
        proxy.until_local(&config_map).await;
        proxy.until_local(&widget).await;
        let patch = Call::merge_patch(widget.path(), &json!({"spec": {"size": 2}}));
        t.admin.send(&patch).await.ok();
        assert_eq!(proxy.until_forwarded(&widget).await.ok()["spec"]["size"], 1);
    }
}

async fn etcd_is_restored(t: &Fixture) {
    let link = TcpRelay::start(t.plane.address());
    let (direct, relayed) = (t.proxy(&[]).await, t.proxy_via(&link.url(), PATIENT).await);
    let cases = [(&direct, "direct"), (&relayed, "relayed")];
    for (_, name) in cases {
        t.admin.send(&t.apply_config_map(name, "old")).await.ok();
    }
    let snapshot = t.plane.snapshot_etcd().await;
    // More versions than the restart and the rest of this test will use again.
    for value in 0..200 {
        let filler = t.apply_config_map("filler", &value.to_string());
        t.admin.send(&filler).await.ok();
    }
    for (proxy, name) in cases {
        proxy.until_local(&t.apply_config_map(name, "new")).await;
    }

    // Behind a load balancer, a proxy may never find the apiserver down.
    link.go_silent();
    t.plane.restore_etcd(&snapshot).await;
    link.cut();
    link.resume();
    wait_for_log(&relayed, "versions have gone back").await;

    for (proxy, name) in cases {
        assert_eq!(stored_value(t, name).await, "old");
        assert_repairs_now_and_later(t, proxy, name).await;
    }
}

/// The later drift has a lower version than the proxy once saw for the object.
async fn assert_repairs_now_and_later(t: &Fixture, proxy: &Proxy, name: &str) {
    let apply = t.apply_config_map(name, "new");
    proxy.send(&apply).await.forwarded().ok();
    assert_eq!(stored_value(t, name).await, "new");
    proxy.until_local(&apply).await;
    drift(t, name).await;
    proxy.until_forwarded(&apply).await;
    assert_eq!(stored_value(t, name).await, "new");
}

#[tokio::test]
async fn health_is_checked_on_the_watches_connection_and_only_while_answering() {
    const INTERVAL: Duration = Duration::from_millis(300);
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t
        .proxy_via(&link.url(), &["--health-interval", "300ms"])
        .await;
    let checks = || {
        let requests = t.own_requests().into_iter();
        requests.filter(|request| request.uri == "/healthz").count()
    };
    let apply = t.apply_config_map("a", "1");
    proxy.send(&apply).await.ok();
    proxy.send(&apply).await.ok();
    wait_for_running(&proxy, 1).await;
    sleep(3 * INTERVAL).await;
    assert_eq!(checks(), 0);

    // With no way to open another, a check that passes has used the watch's connection.
    link.refuse().await;
    let started = Instant::now();
    eventually("three checks", async || {
        proxy.until_local(&apply).await;
        checks() >= 3
    })
    .await;
    assert!(checks() as u128 <= 1 + started.elapsed().as_millis() / INTERVAL.as_millis());
    assert_no_complaints(&proxy);

    // One may be under way, and one due for the last answer.
    let before = checks();
    sleep(6 * INTERVAL).await;
    assert!(checks() <= before + 2);
}

#[tokio::test]
async fn a_hidden_healthz_costs_no_savings_and_a_failing_one_does() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let code = Arc::new(Mutex::new(403));
    let given = code.clone();
    relay.intercept(move |call, upstream| {
        let code = *given.lock();
        async move {
            match call.path() {
                "/healthz" => refusal(code, None),
                _ => upstream.forward(call).await,
            }
        }
    });
    let proxy = t
        .proxy_via(&relay.url(), &["--health-interval", "100ms"])
        .await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    eventually("three checks", async || {
        proxy.send(&apply).await.local();
        let seen = relay.seen().into_iter();
        seen.filter(|(_, call)| call.path() == "/healthz").count() >= 3
    })
    .await;

    *code.lock() = 500;
    proxy.until_forwarded(&apply).await;
    t.assert_always_forwarded(&proxy, &apply).await;
    assert_eq!(logged(&proxy, "fails its health check").len(), 1);

    *code.lock() = 200;
    proxy.until_local(&apply).await;
}
