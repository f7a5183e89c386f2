//! Watches that deliver nothing more, while pings, `/healthz` and all other requests work.

use futures_util::future::join_all;
use testbed::hanging::{Hang, HangingWatches};
use testbed::{Call, Fixture, Proxy, Relay, TcpRelay, eventually_some};

use super::support::*;

const HANGS: [Hang; 2] = [Hang::BetweenEvents, Hang::WithinEvent];

struct Hanging {
    t: Fixture,
    proxy: Proxy,
    watches: HangingWatches,
    _relay: Relay,
}

impl Hanging {
    async fn new() -> Self {
        let t = Fixture::new().await;
        let relay = t.relay();
        let watches = HangingWatches::on(&relay);
        let proxy = t.proxy_via(&relay.url(), SHORT_INTERVAL).await;
        Self {
            t,
            proxy,
            watches,
            _relay: relay,
        }
    }
}

/// Drifts the last of `applies`, lets the interval pass, and sends them all once.
async fn assert_drift_is_repaired(t: &Fixture, proxy: &Proxy, applies: &[Call]) {
    let drifted = applies.last().unwrap().path();
    drift(t, drifted).await;
    let_the_interval_pass().await;
    for apply in applies {
        proxy.send(apply).await.ok();
    }
    assert_eq!(t.admin.get(drifted).await["data"]["key"], "wanted");
}

#[tokio::test]
async fn a_repair_behind_a_hung_watch_arrives_within_the_interval_and_savings_return() {
    join_all(HANGS.map(async |hang| {
        let Hanging {
            t,
            proxy,
            watches,
            _relay,
        } = Hanging::new().await;
        let applies = ["a", "b", "c"].map(|name| t.apply_config_map(name, "wanted"));
        prove(&proxy, &applies).await;

        watches.hang(hang);
        assert_drift_is_repaired(&t, &proxy, &applies).await;
        prove(&proxy, &applies).await;
    }))
    .await;
}

#[tokio::test]
async fn a_delete_behind_a_hung_watch_arrives_within_the_interval_and_savings_return() {
    join_all(HANGS.map(async |hang| {
        let Hanging {
            t,
            proxy,
            watches,
            _relay,
        } = Hanging::new().await;
        let deletes = ["a", "b"].map(|name| Call::delete(&t.config_map_path(name)));
        prove(&proxy, &deletes).await;

        watches.hang(hang);
        t.admin
            .send(&t.apply_config_map("b", "unwanted"))
            .await
            .ok();
        let_the_interval_pass().await;
        assert_eq!(proxy.send(&deletes[0]).await.status, 404);
        assert_eq!(proxy.send(&deletes[1]).await.status, 200, "{hang:?}");
        prove(&proxy, &deletes).await;
    }))
    .await;
}

#[tokio::test]
async fn a_renewal_gets_what_a_hung_stream_missed_within_the_interval_and_joins_again() {
    join_all(HANGS.map(async |hang| {
        let Hanging {
            t,
            proxy,
            watches,
            _relay,
        } = Hanging::new().await;
        let config_maps = t.collection("v1", "configmaps");
        let apply = t.apply_config_map("a", "wanted");
        let start = t.admin.send(&apply).await.resource_version();
        until_joined(&proxy, &watch(&config_maps, &start, 1)).await;

        watches.hang(hang);
        let missed = drift(&t, apply.path()).await;
        let_the_interval_pass().await;
        let mut renewal = proxy.client.stream(&watch(&config_maps, &start, 10)).await;
        let event = renewal.event().await.expect("the missed event");
        assert_eq!(event["object"]["metadata"]["resourceVersion"], missed);
        drop(renewal);
        until_joined(&proxy, &watch(&config_maps, &missed, 1)).await;
    }))
    .await;
}

#[tokio::test]
async fn a_joined_watch_that_hangs_while_it_is_read_does_not_wait_out_its_timeout() {
    join_all(HANGS.map(async |hang| {
        let Hanging {
            t,
            proxy,
            watches,
            _relay,
        } = Hanging::new().await;
        let config_maps = t.collection("v1", "configmaps");
        let apply = t.apply_config_map("a", "wanted");
        let start = t.admin.send(&apply).await.resource_version();
        let long = watch(&config_maps, &start, 600);
        let mut reading = eventually_some("a joined watch", async || {
            proxy.send(&watch(&config_maps, &start, 1)).await;
            Some(proxy.client.stream(&long).await).filter(is_joined)
        })
        .await;

        watches.hang(hang);
        let missed = drift(&t, apply.path()).await;
        // The proxy may deliver the event on this watch, or end it so that the operator renews.
        let mut event = reading.event().await;
        if event.is_none() {
            event = proxy.client.stream(&long).await.event().await;
        }
        let event = event.expect("the missed event");
        assert_eq!(event["object"]["metadata"]["resourceVersion"], missed);
    }))
    .await;
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn repairs_arrive_within_the_interval_when_a_gateway_hides_that_the_watch_lost_etcd() {
    let t = Fixture::on(RollingCluster::shared().await.plane.clone()).await;
    let etcd_link = TcpRelay::start(t.plane.etcd_address());
    let for_watches = t.plane.start_peer(etcd_link.address(), &[]).await;
    // New watches go to the same apiserver, so replacing one does not mend it.
    let gateway = t.relay();
    let client = for_watches.client.clone();
    gateway.intercept(move |call, mut upstream| {
        if call.is_watch() {
            upstream = upstream.towards(&client);
        }
        async move { upstream.forward(call).await }
    });
    let proxy = t.proxy_via(&gateway.url(), SHORT_INTERVAL).await;
    let applies = ["a", "b", "c"].map(|name| t.apply_config_map(name, "wanted"));
    prove(&proxy, &applies).await;

    etcd_link.go_silent();
    for _ in 0..2 {
        assert_drift_is_repaired(&t, &proxy, &applies).await;
        // Enough passes for new proofs, if the proxy trusts a new watch.
        for apply in applies.iter().cycle().take(5 * applies.len()) {
            proxy.send(apply).await.ok();
        }
    }

    etcd_link.resume();
    prove(&proxy, &applies).await;
}
