//! A watch that is open but behind: after a cut, a widening, a pause or a rest.

use std::time::{Duration, Instant};

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use testbed::fixture::config_map;
use testbed::{Call, Fixture, Proxy, Signal, TcpRelay, eventually};
use tokio::time::sleep;

use super::lagging::Lagging;
use crate::faults::support::{Gate, drift, refusal, send_later, stored_value};

fn is_own_watch(call: &Call) -> bool {
    call.is_own() && call.is_watch()
}

/// Time is the subject here: no delay, however long, makes such a watch synced.
async fn assert_each_drift_is_repaired(t: &Fixture, proxy: &Proxy) {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(3) {
        drift(t, "a").await;
        for _ in 0..3 {
            proxy.send(&t.apply_config_map("a", "1")).await.forwarded();
        }
        assert_eq!(stored_value(t, "a").await, "1");
        sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
async fn a_resumed_watch_is_not_synced_until_it_has_replayed_its_backlog() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    // A watch by name would have no other object in its backlog.
    t.use_many_config_maps(&proxy).await;
    let [drifting, steady] = ["a", "b"].map(|name| t.apply_config_map(name, "1"));
    proxy.until_local(&drifting).await;
    proxy.until_local(&steady).await;

    let gate = Gate::hold(&relay, is_own_watch);
    link.cut();
    gate.wait_for(1).await;
    t.admin.send(&t.apply_config_map("backlog", "1")).await.ok();
    relay.hold_own_watches();
    gate.open();
    assert_each_drift_is_repaired(&t, &proxy).await;

    relay.release_own_watches();
    t.assert_saved(&proxy, &steady).await;
}

#[tokio::test]
async fn a_watch_that_widens_replays_no_history_and_leaves_no_gap() {
    let Lagging { t, relay, proxy } = Lagging::new().await;
    t.use_many_config_maps(&proxy).await;
    let in_new_namespace = async || {
        let path = format!(
            "/api/v1/namespaces/{}/configmaps/a",
            t.new_namespace().await
        );
        Call::apply(&path, &config_map("a", "1"))
    };
    let [first, second, third] = [
        t.apply_config_map("a", "1"),
        in_new_namespace().await,
        in_new_namespace().await,
    ];
    proxy.until_local(&first).await;
    proxy.until_local(&second).await;
    let history = t
        .admin
        .send(&in_new_namespace().await)
        .await
        .resource_version();

    // The wide watch opens, and delivers nothing.
    let is_wide = |call: &Call| is_own_watch(call) && call.path() == "/api/v1/configmaps";
    relay.intercept(move |call, upstream| async move {
        let is_held = is_wide(&call);
        let reply = upstream.forward(call).await?;
        Ok(reply.map(|body| {
            if is_held {
                StreamBody::new(stream::pending()).boxed_unsync()
            } else {
                body
            }
        }))
    });
    proxy.until_local(&third).await;
    let (_, wide) = relay
        .seen()
        .into_iter()
        .find(|(_, call)| is_wide(call))
        .unwrap();
    let from = wide
        .target
        .split(['?', '&'])
        .find_map(|pair| pair.strip_prefix("resourceVersion="));
    assert!(
        from.unwrap().parse::<u64>().unwrap() >= history.parse().unwrap(),
        "{}",
        wide.target
    );

    let patch = Call::merge_patch(first.path(), &json!({"data": {"key": "drifted"}}));
    t.admin.send(&patch).await.ok();
    assert_eq!(proxy.until_forwarded(&first).await.ok()["data"]["key"], "1");
    let open = || t.plane.audit.open_watches(&t.user.name);
    eventually("the narrow watches to end", async || {
        open().iter().all(|watch| watch.object.namespace.is_empty())
    })
    .await;
    proxy.send_after_pause(&second).await.local();
}

#[tokio::test]
async fn a_repair_that_waited_out_a_pause_does_not_overtake_the_event() {
    let l = Lagging::new().await;
    let [drifting, steady] = ["a", "b"].map(|name| l.t.apply_config_map(name, "1"));
    l.proxy.until_local(&steady).await;
    l.prove_and_hold(&drifting).await;

    l.proxy.process.signal(Signal::SIGSTOP);
    drift(&l.t, "a").await;
    let repair = send_later(&l.proxy, &drifting);
    sleep(Duration::from_secs(2)).await;
    l.proxy.process.signal(Signal::SIGCONT);
    repair.await.unwrap().unwrap().forwarded();
    assert_eq!(stored_value(&l.t, "a").await, "1");

    l.relay.release_own_watches();
    l.t.assert_saved(&l.proxy, &steady).await;
}

/// The relay stands for two apiservers, of which the one with the proxy's watch loses etcd.
#[tokio::test]
async fn the_first_repair_after_a_rest_does_not_rely_on_an_old_health_check() {
    const INTERVAL: Duration = Duration::from_millis(300);
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t
        .proxy_via(&relay.url(), &["--health-interval", "300ms"])
        .await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    sleep(5 * INTERVAL).await;

    relay.hold_own_watches();
    relay.intercept(|call, upstream| async move {
        match call.path() {
            "/healthz" => refusal(500, None),
            _ => upstream.forward(call).await,
        }
    });
    drift(&t, "a").await;
    sleep(5 * INTERVAL).await;
    proxy.send(&apply).await.forwarded();
    assert_each_drift_is_repaired(&t, &proxy).await;
}
