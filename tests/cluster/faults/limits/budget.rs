//! At the budget for traffic, requests get slower or go unexamined, and all of them finish.

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use testbed::crowd::{Crowd, Gateway, KINDS};
use testbed::{Call, Fixture, Protocol, ProxyBuilder};

use crate::faults::support::{MIB, drift, forwards_for};

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn a_full_store_and_200_large_requests_stay_under_96_mib() {
    let crowd = Crowd::gather(&["--coalesce", "secrets=1s"], |_| ()).await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        crowd.press(protocol, &KINDS).await;
        let peak = crowd.peak();
        assert!(peak < 96 * MIB, "{peak}");
    }
    assert!(forwards_for(&crowd.proxy, "over_budget").await > 0);
    assert_eq!(forwards_for(&crowd.proxy, "unexamined").await, 0);
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn unread_replies_are_charged_until_they_are_written() {
    const REPLIES: usize = 150;
    let t = Fixture::new().await;
    // The apiserver's flow control turns none of this user's requests away.
    let upstream = t.plane.kubeconfig(&t.plane.admin_user());
    // It spares the replies the apiserver's timeout, however slow this machine is.
    let gateway = Gateway::start(&t);
    let upstream = upstream.with_server(&gateway.server.url());
    let proxy = ProxyBuilder::new(&upstream).start().await;
    let protobuf = |call: Call| call.header("accept", "application/vnd.kubernetes.protobuf");
    let apply = protobuf(t.apply_config_map("a", &"x".repeat(950_000)));
    let whole = proxy.until_local(&apply).await.body;
    let at_rest = proxy.peak_memory();

    let client = proxy.client.with_protocol(Protocol::Http2).reading_slowly();
    let mut unread = Vec::new();
    for _ in 0..REPLIES {
        unread.push(client.stream(&protobuf(Call::get(apply.path()))).await);
    }
    let repeat = client.send(&apply).await;
    for mut reply in unread {
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await {
            body.extend_from_slice(&chunk);
        }
        assert!(body == whole);
    }
    let growth = proxy.peak_memory() - at_rest;
    println!("the peak grew by {} KiB", growth / 1024);
    assert!(growth < 12 * MIB + REPLIES * 160 * 1024, "{growth}");
    // With no room for another, not even the store's copy was queued.
    assert!(repeat.forwarded().body == whole);
    assert!(forwards_for(&proxy, "over_budget").await > 0);
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn an_event_without_room_drops_the_proofs_and_the_next_is_read_again() {
    const UNFINISHED: usize = 400_000;
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let [drifting, steady] = ["a", "b"].map(|name| t.apply_config_map(name, "1"));
    let mut watch = proxy.client.watch(&t.collection("v1", "configmaps")).await;
    proxy.until_local(&drifting).await;
    proxy.until_local(&steady).await;

    // The apiserver never stops within an event, so the relay plays the watches that fill up.
    relay.intercept(async |call, upstream| {
        if !call.path().ends_with("/secrets") {
            return upstream.forward(call).await;
        }
        let start = stream::iter([Ok(Frame::data(Bytes::from(vec![b' '; UNFINISHED])))]);
        let body = StreamBody::new(start.chain(stream::pending()));
        Ok(http::Response::new(body.boxed_unsync()))
    });
    let secrets = Call::get(&t.collection("v1", "secrets")).query("watch=true");
    let mut unfinished = Vec::new();
    for _ in 0..12 * MIB / UNFINISHED {
        let (mut stream, mut length) = (proxy.client.stream(&secrets).await, 0);
        while length < UNFINISHED {
            length += stream.chunk().await.unwrap().len();
        }
        unfinished.push(stream);
    }

    relay.hold_own_watches();
    let large = json!({"data": {"key": "x".repeat(1_000_000)}});
    t.admin
        .send(&Call::merge_patch(drifting.path(), &large))
        .await
        .ok();
    let is_change = |event: &serde_json::Value| event["type"] == "MODIFIED";
    let event = watch.event_where(is_change).await;
    assert!(event["object"]["data"] == large["data"]);
    // Only an event that went unread costs another object's proof.
    for reply in join_all([&drifting, &steady].map(|call| proxy.send(call))).await {
        assert_eq!(reply.forwarded().ok()["data"]["key"], "1");
    }
    watch.event_where(is_change).await;

    relay.release_own_watches();
    proxy.until_local(&drifting).await;
    proxy.until_local(&steady).await;
    relay.hold_own_watches();
    drift(&t, "a").await;
    watch.event_where(is_change).await;
    proxy.send(&steady).await.local();
    proxy.send(&drifting).await.forwarded().ok();
}
