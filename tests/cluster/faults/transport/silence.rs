//! Links that go silent, and streams that are merely quiet.

use std::time::{Duration, Instant};

use testbed::{Call, Fixture, Protocol, TcpRelay, eventually};
use tokio::time::sleep;

use crate::faults::support::{
    Gate, assert_hung_up, assert_no_complaints, assert_ready, drift, logged, own_failure,
    send_later, stored_value, wait_for_log, wait_for_running, wait_until_open,
};

/// A pong gets two fifths of it, which a loaded machine must be able to meet.
const LINK_TIMEOUT: [&str; 2] = ["--link-timeout", "6s"];

#[tokio::test]
async fn no_timeout_cuts_a_quiet_watch_or_a_slow_reply() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let flags = [LINK_TIMEOUT, ["--header-timeout", "3s"]].concat();
    let proxy = t.proxy_via(&relay.url(), &flags).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let collection = t.collection("v1", "configmaps");
    let http2 = proxy.client.with_protocol(Protocol::Http2);
    let watches = [
        proxy.client.watch(&collection).await,
        http2.watch(&collection).await,
    ];
    let gate = Gate::hold(&relay, |call| call.path().ends_with("/slow"));
    let slow = send_later(&proxy, &t.apply_config_map("slow", "1"));

    sleep(Duration::from_secs(8)).await;

    proxy.send_after_pause(&apply).await.local();
    gate.open();
    slow.await.unwrap().unwrap().ok();
    for mut watch in watches {
        watch.event_where(|event| event["type"] == "ADDED").await;
    }
    assert_no_complaints(&proxy);
}

#[tokio::test]
async fn a_silent_link_ends_local_answers_and_the_operators_watches() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &LINK_TIMEOUT).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let collection = t.collection("v1", "configmaps");
    let mut watch = proxy.client.watch(&collection).await;

    let silenced = Instant::now();
    link.go_silent();
    drift(&t, "a").await;
    let lost = send_later(&proxy, &t.apply_config_map("b", "1"));
    watch.wait_for_end().await;
    wait_for_running(&proxy, 0).await;
    // Room for a loaded machine, and yet well under the default.
    assert!(silenced.elapsed() < Duration::from_secs(25));

    assert_hung_up(&proxy, lost.await.unwrap(), "went silent");
    own_failure(&proxy, &apply, "timed out").await;
    assert!(!logged(&proxy, "gone silent").is_empty());
    assert_ready(&proxy).await;

    link.resume();
    wait_until_open(&proxy).await;
    proxy.send(&apply).await.forwarded().ok();
    assert_eq!(stored_value(&t, "a").await, "1");
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn connections_that_a_nat_forgot_are_replaced() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &LINK_TIMEOUT).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;

    link.silence_open_connections();
    drift(&t, "a").await;
    // One line for the operator's connection, which is idle, and one for the watch's.
    eventually("both connections to be given up", async || {
        logged(&proxy, "gone silent").len() >= 2
    })
    .await;

    proxy.send(&Call::get("/version")).await.ok();
    proxy.send(&apply).await.forwarded().ok();
    assert_eq!(stored_value(&t, "a").await, "1");
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn a_request_takes_an_open_connection_when_a_new_one_hangs() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &["--link-timeout", "1h"]).await;
    // A list and an object would each have a connection of their own.
    proxy.client.get(&t.collection("v1", "configmaps")).await;
    link.silence_new_connections();
    proxy
        .send(&t.apply_config_map("a", "1"))
        .await
        .forwarded()
        .ok();
}

#[tokio::test]
async fn a_probe_that_hangs_on_a_dead_backend_does_not_prolong_an_outage() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &["--link-timeout", "1h"]).await;
    let version = Call::get("/version");
    link.refuse().await;
    assert!(proxy.client.try_send(&version).await.is_err());
    wait_for_log(&proxy, "refusing connections").await;

    // Nothing is accepted between these two, so the next probe finds the dead backend.
    link.resume();
    link.silence_new_connections();
    eventually("a probe to hang", async || link.accepted() > 0).await;
    link.admit_new_connections();
    eventually("a request to get through", async || {
        proxy.client.try_send(&version).await.is_ok()
    })
    .await;
}
