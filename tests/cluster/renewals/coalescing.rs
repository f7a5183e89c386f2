//! Renewals of a watch that `--coalesce` thins.

use testbed::server::respond;
use testbed::wire::{JSON, gzip};

use super::socket::{WebSocket, upgrading};
use super::*;

/// No test outlasts this window, so only a flush lets a held event out.
const HOLDING: &str = "--coalesce=configmaps=1h";

async fn wait_for_absorbed(proxy: &Proxy, events: usize) {
    eventually("events to be absorbed", async || {
        let metrics = proxy.metrics().await;
        metrics.count("kube_hush_coalesced_events_total", &[]) == events
    })
    .await;
}

#[tokio::test]
async fn what_was_held_at_a_hang_up_comes_in_the_renewal_and_leaves_at_its_end() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[HOLDING]).await;
    let client = &proxy.client;
    let versions = edits(&t, 0..=5).await;
    let mut events = Events::open(client, &watch(&t, &versions[0], LONG)).await;
    events.expect(&versions[1..=1]).await;
    wait_for_absorbed(&proxy, 3).await;
    events.hang_up(client).await;

    let renewal = Events::open(client, &watch(&t, &versions[1], 1))
        .await
        .joined();
    assert_eq!(
        versions_of(&renewal.rest().await),
        [&*versions[2], &*versions[5]]
    );
    let mut last = Events::open(client, &watch(&t, &versions[5], LONG))
        .await
        .joined();
    last.expect(&edits(&t, 6..=6).await).await;
    assert_eq!(upstream(&t).len(), 1);
}

#[tokio::test]
async fn a_client_that_accepts_gzip_is_thinned_by_a_server_that_would_compress() {
    let event = |version: u32| {
        let object = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "a", "resourceVersion": version.to_string()}});
        format!(
            "{}\n",
            serde_json::json!({"type": "MODIFIED", "object": object})
        )
    };
    let t = Fixture::new().await;
    let relay = t.relay();
    relay.intercept(move |call, _| async move {
        let events: String = (2..=9).map(event).collect();
        if !call.headers.contains_key("accept-encoding") {
            return Ok(respond(200, JSON, events));
        }
        let mut reply = respond(200, JSON, gzip(events.as_bytes()));
        reply
            .headers_mut()
            .insert("content-encoding", "gzip".parse()?);
        Ok(reply)
    });
    for joining in ["--join-watches=true", "--join-watches=false"] {
        let proxy = t.proxy_via(&relay.url(), &[HOLDING, joining]).await;
        let reply = proxy.send(&watch(&t, "1", LONG).accept_gzip()).await;
        assert_eq!(reply.inflated().text(), event(2) + &event(9));
    }
}

#[tokio::test]
async fn a_websocket_is_thinned_with_and_without_joining() {
    for (joining, watches) in [("--join-watches=true", 1), ("--join-watches=false", 2)] {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[HOLDING, joining]).await;
        let mut versions = vec![edit(&t, 0).await];
        for round in 0..2 {
            let call = upgrading(watch(&t, versions.last().unwrap(), LONG));
            let mut socket = WebSocket::open(&proxy.client, &call).await;
            versions = edits(&t, 5 * round + 1..=5 * round + 5).await;
            // The last is held, and a change of another object overtakes them.
            versions.truncate(1);
            let added = t
                .admin
                .send(&t.apply_config_map(&format!("b{round}"), "1"))
                .await;
            versions.push(added.resource_version());
            socket.expect(&versions).await;
            socket.close().await;
        }
        wait_for_absorbed(&proxy, 7).await;
        assert_eq!(upstream(&t).len(), watches);
    }
}
