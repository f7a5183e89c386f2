//! Watches that are slow to start, are turned away, or break together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use testbed::server::respond;
use testbed::{Call, Fixture, Relay, TcpRelay, eventually};

use crate::faults::support::{
    Gate, assert_no_complaints, assert_ready, complaints, drift, refusal, stored_value,
    wait_for_log, wait_for_running,
};

fn is_own_watch(call: &Call) -> bool {
    call.is_own() && call.is_watch()
}

/// Refuses the proxy's next `count` own requests, as an apiserver that is starting does.
fn refuse_own_lists(relay: &Relay, count: usize) {
    let seen = Arc::new(AtomicUsize::new(0));
    relay.intercept(move |call, upstream| {
        let is_list = call.is_own() && call.target.contains("limit=1");
        let is_refused = is_list && seen.fetch_add(1, Relaxed) < count;
        async move {
            match is_refused {
                true => refusal(403, None),
                false => upstream.forward(call).await,
            }
        }
    });
}

#[tokio::test]
async fn a_watch_that_is_starting_or_restarting_delays_nothing() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let apply = t.apply_config_map("a", "1");
    // The proxy gives up on its own request after a minute. A forward that waited would show.
    let assert_forwards_at_once = async || {
        let started = Instant::now();
        for _ in 0..5 {
            proxy.send(&apply).await.forwarded().ok();
            assert_ready(&proxy).await;
        }
        assert!(started.elapsed() < Duration::from_secs(30));
    };

    let gate = Gate::hold(&relay, Call::is_own);
    assert_forwards_at_once().await;
    gate.wait_for(1).await;
    assert_eq!(proxy.metrics().await.watches("starting"), 1);
    gate.open();
    proxy.until_local(&apply).await;

    let gate = Gate::hold(&relay, Call::is_own);
    link.cut();
    gate.wait_for(1).await;
    assert_forwards_at_once().await;
    assert_eq!(proxy.metrics().await.watches("down"), 1);
    gate.open();
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn a_429_is_retried_after_retry_after_with_jitter() {
    const PROXIES: usize = 6;
    let t = Fixture::new().await;
    let apply = t.apply_config_map("a", "1");
    let waits = (0..PROXIES).map(async |_| {
        let relay = t.relay();
        let asked = Arc::new(Mutex::new(Vec::new()));
        let log = asked.clone();
        relay.intercept(move |call, upstream| {
            let mut log = log.lock();
            log.extend(call.is_own().then(Instant::now));
            let is_refused = call.is_own() && log.len() == 1;
            async move {
                match is_refused {
                    true => refusal(429, Some(3)),
                    false => upstream.forward(call).await,
                }
            }
        });
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        proxy.until_local(&apply).await;
        assert_no_complaints(&proxy);
        let asked = asked.lock();
        asked[1] - asked[0]
    });
    let mut waits = futures_util::future::join_all(waits).await;
    waits.sort();
    assert!(waits[0] >= Duration::from_secs(3), "{waits:?}");
    let range = waits[PROXIES - 1] - waits[0];
    assert!(range > Duration::from_millis(30), "{waits:?}");
}

#[tokio::test]
async fn a_watch_that_keeps_failing_backs_off_and_says_why_once() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = t.apply_config_map("a", "1");
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    relay.intercept(move |call, upstream| {
        let mut log = log.lock();
        log.extend(is_own_watch(&call).then(Instant::now));
        let is_refused = is_own_watch(&call) && log.len() <= 3;
        async move {
            match is_refused {
                true => refusal(500, None),
                false => upstream.forward(call).await,
            }
        }
    });

    proxy.until_local(&apply).await;
    let entry = wait_for_log(&proxy, "cannot start a watch").await;
    assert!(entry["resource"].as_str().unwrap().contains("configmaps"));
    assert!(entry["error"].as_str().unwrap().contains("watch with 500"));
    assert_eq!(complaints(&proxy).len(), 1);
    let asked = asked.lock();
    assert!(asked[3] - asked[2] >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_403_from_an_apiserver_that_is_starting_is_not_final() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    t.use_many_config_maps(&proxy).await;
    let apply = t.apply_config_map("a", "1");

    // Both the namespace and the name are refused.
    refuse_own_lists(&relay, 2);
    proxy.until_local(&apply).await;
    assert_eq!(proxy.metrics().await.watches("forbidden"), 0);
    // The retry asked for one name. The next object gets a watch of the namespace, which replaces it.
    proxy.until_local(&t.apply_config_map("b", "1")).await;
    wait_for_running(&proxy, 1).await;

    // A watch that has run comes back by itself, and as wide as it was.
    refuse_own_lists(&relay, 3);
    link.cut();
    wait_for_log(&proxy, "cannot resume").await;
    wait_for_running(&proxy, 1).await;
    let watches = relay
        .seen()
        .into_iter()
        .filter(|(_, call)| is_own_watch(call));
    let targets: Vec<_> = watches.map(|(_, call)| call.target).collect();
    let are_narrow: Vec<_> = (targets.iter())
        .map(|target| target.contains("fieldSelector"))
        .collect();
    assert_eq!(are_narrow, [true, false, false], "{targets:?}");
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn a_watch_that_resumes_costs_each_proof_one_forward_and_misses_no_drift() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    t.use_many_config_maps(&proxy).await;
    let (steady, drifting) = (t.apply_config_map("a", "1"), t.apply_config_map("b", "1"));
    proxy.until_local(&steady).await;
    proxy.until_local(&drifting).await;

    let gate = Gate::hold(&relay, is_own_watch);
    link.cut();
    gate.wait_for(1).await;
    drift(&t, "b").await;
    gate.open();
    wait_for_running(&proxy, 1).await;

    proxy.send(&steady).await.forwarded();
    proxy.send(&steady).await.local();
    proxy.until_forwarded(&drifting).await;
    assert_eq!(stored_value(&t, "b").await, "1");
}

#[tokio::test]
async fn after_a_410_drift_is_repaired_by_the_next_write() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;

    let has_expired = Arc::new(AtomicUsize::new(0));
    let count = has_expired.clone();
    relay.intercept(move |call, upstream| {
        let expires = is_own_watch(&call) && count.fetch_add(1, Relaxed) == 0;
        async move {
            if !expires {
                return upstream.forward(call).await;
            }
            let status = json!({"kind": "Status", "reason": "Expired", "code": 410});
            let event = json!({"type": "ERROR", "object": status});
            Ok(respond(200, "application/json", format!("{event}\n")))
        }
    });
    link.silence_open_connections();
    drift(&t, "a").await;
    link.cut();
    eventually("a new watch", async || has_expired.load(Relaxed) == 2).await;
    wait_for_running(&proxy, 1).await;

    proxy.send(&apply).await.forwarded().ok();
    assert_eq!(stored_value(&t, "a").await, "1");
    wait_for_log(&proxy, "410").await;
    proxy.until_local(&apply).await;
}
