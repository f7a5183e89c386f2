//! Many objects, kinds and requests at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;
use testbed::fixture::object;
use testbed::{Call, ControlPlane, Crd, Fixture, Protocol, Proxy, TcpRelay, eventually};

use crate::faults::support::{
    Gate, apply_widget, forwards_for, logged, wait_for_running, watch_count,
};

const KINDS: usize = 100;

async fn reconcile_until_all_local(proxy: &Proxy, calls: &[Call]) {
    let client = proxy.client.with_protocol(Protocol::Http2);
    eventually("a whole round of local answers", async || {
        let replies = join_all(calls.iter().map(|call| client.send(call))).await;
        for reply in &replies {
            reply.ok();
        }
        replies.iter().all(|reply| reply.is_local())
    })
    .await;
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn five_hundred_objects_of_a_hundred_kinds_reconcile_and_reconnect_spread_out() {
    // So many definitions would slow every other test's discovery. The limit keeps flow control
    // from turning the bursts away.
    let plane = ControlPlane::with_flags(&["--max-mutating-requests-inflight=4000"]).await;
    let t = Fixture::on(plane).await;
    let installs = stream::iter(0..KINDS).map(|_| Crd::namespaced().install(&t.admin));
    let crds: Vec<_> = installs.buffered(25).collect().await;
    let calls: Vec<_> = (crds.iter())
        .flat_map(|crd| ["a", "b", "c", "d", "e"].map(|name| apply_widget(&t, crd, name)))
        .collect();
    let relay = t.relay();
    let link = TcpRelay::start(relay.server.address);
    let proxy = t.proxy_via(&link.url(), &[]).await;

    reconcile_until_all_local(&proxy, &calls).await;
    assert_eq!(proxy.metrics().await.watches("running"), KINDS);
    let forwarded = t.forwarded().len();
    reconcile_until_all_local(&proxy, &calls).await;
    assert_eq!(t.forwarded().len(), forwarded);

    // Each watch starts over with a discovery request.
    let returns = Arc::new(Mutex::new(Vec::new()));
    let log = returns.clone();
    relay.intercept(move |call, upstream| {
        log.lock()
            .extend(call.path().ends_with("/v1").then(Instant::now));
        async move { upstream.forward(call).await }
    });
    link.cut();
    eventually("every watch to return", async || {
        returns.lock().len() >= KINDS
    })
    .await;
    wait_for_running(&proxy, KINDS).await;
    let returns = returns.lock().clone();
    // They spread over 3 s. Backoff alone would bring them all back within 250 ms.
    assert!(returns[KINDS - 1] - returns[0] > Duration::from_secs(1));
    assert_eq!(logged(&proxy, "dropping a watch's proofs").len(), 1);

    let drift = Call::merge_patch(calls[0].path(), &json!({"spec": {"size": 2}}));
    t.admin.send(&drift).await.ok();
    assert_eq!(
        proxy.send(&calls[0]).await.forwarded().ok()["spec"]["size"],
        1
    );
}

#[tokio::test]
async fn slow_writes_delay_no_other_request() {
    // More than one connection to the relay can carry.
    const SLOW: usize = 250;
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let (slow, other) = (
        t.apply_config_map("slow", "1"),
        t.apply_config_map("a", "1"),
    );
    proxy.until_local(&slow).await;
    proxy.until_local(&other).await;

    let gate = Gate::hold(&relay, |call| call.target.contains("fieldManager=held"));
    let held = Call::merge_patch(slow.path(), &json!({})).query("fieldManager=held");
    let http2 = proxy.client.with_protocol(Protocol::Http2);
    let mut writes: FuturesUnordered<_> = (0..SLOW).map(|_| http2.send(&held)).collect();
    tokio::select! {
        () = gate.wait_for(SLOW) => {}
        reply = writes.next() => panic!("a held write returned: {reply:?}"),
    }

    proxy.send(&other).await.local();
    proxy.until_local(&t.apply_config_map("b", "1")).await;
    // Not even a request on the same object waits.
    proxy.send(&slow).await.forwarded().ok();
    assert_eq!(forwards_for(&proxy, "in_flight").await, 1);
}

#[tokio::test]
async fn past_max_watches_requests_are_forwarded_and_the_log_says_so() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-watches", "1"]).await;
    let watched = t.apply_config_map("a", "1");
    proxy.until_local(&watched).await;

    let secret = object("v1", "Secret", "a", json!({"stringData": {"key": "1"}}));
    let unwatched = Call::apply(&t.path("v1", "secrets", "a"), &secret);
    t.assert_always_forwarded(&proxy, &unwatched).await;

    assert_eq!(watch_count(&proxy).await, 1);
    assert_eq!(t.plane.audit.open_watches(&t.user.name).len(), 1);
    assert!(forwards_for(&proxy, "watch_limit").await > 0);
    assert_eq!(logged(&proxy, "--max-watches").len(), 1);
    proxy.send(&watched).await.local();
}
