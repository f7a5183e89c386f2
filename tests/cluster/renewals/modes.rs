//! The ways to turn joining off, and observe mode.

use futures_util::future::join_all;

use super::socket::{WebSocket, upgrading};
use super::*;

/// Two renewals, after a timeout and after a hang-up. Asserts that all goes upstream as it came.
async fn assert_relayed(flags: &[&str], header: (&str, &str)) -> (Fixture, Proxy) {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), flags).await;
    let versions = edits(&t, 0..=1).await;
    let calls = [(0, 1), (0, LONG), (1, LONG)].map(|(from, seconds)| {
        let call = watch(&t, &versions[from], seconds).accept_gzip();
        call.header(header.0, header.1)
    });
    Events::open(&proxy.client, &calls[0])
        .await
        .forwarded()
        .rest()
        .await;
    for (call, missed) in calls[1..].iter().zip([&versions[1..], &[]]) {
        let mut events = Events::open(&proxy.client, call).await.forwarded();
        events.expect(missed).await;
        events.hang_up(&proxy.client).await;
    }

    let sent: Vec<_> = upstream(&t).into_iter().map(|record| record.uri).collect();
    assert_eq!(sent, calls.map(|call| call.target));
    let seen = relay.seen();
    let mut watches = seen.iter().filter(|(_, call)| call.is_watch());
    assert!(watches.all(|(_, call)| call.headers["accept-encoding"] == "gzip"));
    assert!(seen.iter().all(|(_, call)| call.path() != "/healthz"));
    assert_eq!(proxy.metrics().await.saved(), 0);
    (t, proxy)
}

async fn saveable(proxy: &Proxy) -> usize {
    let metrics = proxy.metrics().await;
    metrics.count("kube_hush_saveable_requests_total", &[])
}

#[tokio::test]
async fn the_flag_an_exclusion_and_no_cache_each_leave_watches_as_they_are() {
    let usual = ("accept", "application/json");
    join_all([
        assert_relayed(&["--join-watches=false"], usual),
        assert_relayed(&["--exclude", "configmaps"], usual),
        assert_relayed(&[], ("cache-control", "no-cache")),
    ])
    .await;
}

#[tokio::test]
async fn observe_mode_changes_nothing_and_counts_the_renewals() {
    let flags = ["--mode", "observe", "--health-interval", "1ms"];
    let (_t, proxy) = assert_relayed(&flags, ("accept", "application/json")).await;
    // The second watch counts even if the first had ended before its event came.
    assert_eq!(saveable(&proxy).await, 2);
}

#[tokio::test]
async fn observe_mode_keeps_no_watch_open_and_leaves_websockets_to_the_apiserver() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--mode", "observe"]).await;
    let version = park_a_stream(&t, &proxy).await;
    wait_for_open_upstream(&t, 0).await;

    let selecting = watch(&t, &version, LONG).query("labelSelector=app");
    Events::open(&proxy.client, &selecting).await.forwarded();
    assert_eq!(saveable(&proxy).await, 0);
    let call = upgrading(watch(&t, &version, LONG));
    let mut socket = WebSocket::open(&proxy.client, &call).await;
    socket.expect(&edits(&t, 2..=2).await).await;
    assert_eq!(upstream(&t)[2].uri, call.target);
    assert_eq!(saveable(&proxy).await, 1);
}
