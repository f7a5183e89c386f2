//! Watches that begin with every object. This etcd is too old for `sendInitialEvents`, and this
//! apiserver gzips no watch, so a relay plays those streams.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use testbed::server::respond;
use testbed::{Call, Client, Fixture, Protocol, Proxy, Relay, Stream, TcpRelay, eventually};

const MIB: usize = 1 << 20;
const STREAMING: &str = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan";

fn watch(t: &Fixture, query: &str) -> Call {
    let watch = Call::get(&t.collection("v1", "configmaps"));
    watch.query(&format!("watch=true&allowWatchBookmarks=true&{query}"))
}

fn event(kind: &str, version: usize, padding: usize) -> Bytes {
    let metadata = json!({"name": format!("c{version}"), "resourceVersion": version.to_string()});
    let object = json!({"metadata": metadata, "data": {"key": "x".repeat(padding)}});
    format!("{}\n", json!({"type": kind, "object": object})).into()
}

/// Plays events without end to each request with `x-play`. Gives the count of bytes that it has sent.
fn play_endlessly(relay: &Relay) -> Arc<AtomicUsize> {
    play_in_frames(relay, event("ADDED", 1, 60_000))
}

fn play_in_frames(relay: &Relay, frame: Bytes) -> Arc<AtomicUsize> {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    relay.intercept(move |call, upstream| {
        let (counter, frame) = (counter.clone(), frame.clone());
        async move {
            if !call.headers.contains_key("x-play") {
                return upstream.forward(call).await;
            }
            let events = stream::repeat(frame).map(move |event| {
                counter.fetch_add(event.len(), Relaxed);
                Ok(Frame::data(event))
            });
            let body = StreamBody::new(events).boxed_unsync();
            Ok(respond(200, "application/json", "").map(|_| body))
        }
    });
    sent
}

/// It takes 64 KiB of a watch that is not read.
fn slow_reader(proxy: &Proxy) -> Client {
    proxy.client.with_protocol(Protocol::Http2).reading_slowly()
}

async fn open_all(client: &Client, call: &Call, count: usize) -> Vec<Stream> {
    futures_util::future::join_all((0..count).map(|_| client.stream(call))).await
}

#[tokio::test]
async fn the_twenty_first_has_a_window_as_wide_as_client_gos() {
    for query in [STREAMING, "resourceVersion=0"] {
        let t = Fixture::new().await;
        let relay = t.relay();
        let sent = play_endlessly(&relay);
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        let client = slow_reader(&proxy);
        let _others = open_all(&client, &watch(&t, "resourceVersion=0"), 20).await;
        let _unread = client.stream(&watch(&t, query).header("x-play", "")).await;
        eventually("4 MiB to be on their way", async || {
            sent.load(Relaxed) >= 4 * MIB
        })
        .await;
    }
}

#[tokio::test]
async fn stalled_ones_share_one_window_and_hold_up_no_other_watch() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let sent = play_endlessly(&relay);
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let client = slow_reader(&proxy);
    let mut live = client.stream(&watch(&t, "resourceVersion=0")).await;
    let played = watch(&t, STREAMING).header("x-play", "");
    let mut stalled = open_all(&client, &played, 10).await;
    eventually("a full window", async || sent.load(Relaxed) >= 8 * MIB).await;
    tokio::time::sleep(Duration::from_millis(300)).await;

    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    live.event_where(|event| event["type"] == "ADDED").await;
    // Beyond the 8 MiB, each stream has some bytes in the relay's buffers and the client's.
    assert!(sent.load(Relaxed) < (8 + 10) * MIB);
    for _ in 0..200 {
        assert_eq!(stalled[0].event().await.unwrap()["type"], "ADDED");
    }

    stalled.clear();
    eventually("a later one to get the window", async || {
        let before = sent.load(Relaxed);
        let _unread = client.stream(&played).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        sent.load(Relaxed) - before >= 4 * MIB
    })
    .await;
}

#[tokio::test]
async fn a_stalled_one_of_small_events_cuts_no_other_watch() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let sent = play_in_frames(&relay, event("ADDED", 1, 0));
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let client = slow_reader(&proxy);
    let mut live = client.stream(&watch(&t, "resourceVersion=0")).await;
    let played = watch(&t, STREAMING).header("x-play", "");
    let _stalled = client.stream(&played).await;
    eventually("a full window", async || sent.load(Relaxed) >= 6 * MIB).await;

    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    live.event_where(|event| event["type"] == "ADDED").await;
}

#[tokio::test]
async fn a_stalled_one_keeps_the_window_after_its_connection_is_cut() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let sent = play_endlessly(&relay);
    let link = TcpRelay::start(relay.url()["https://".len()..].parse().unwrap());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let client = slow_reader(&proxy);
    let mut live = client.stream(&watch(&t, "resourceVersion=0")).await;
    let played = watch(&t, STREAMING).header("x-play", "");
    let stalled = client.stream(&played).await;
    eventually("a full window", async || sent.load(Relaxed) >= 6 * MIB).await;
    // This event comes behind all that the stalled one was sent.
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    live.event_where(|event| event["type"] == "ADDED").await;
    link.cut();
    live.wait_for_end().await;

    let sent_to_another = async || {
        let before = sent.load(Relaxed);
        let _unread = client.stream(&played).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        sent.load(Relaxed) - before
    };
    assert!(sent_to_another().await < 2 * MIB);
    drop(stalled);
    eventually("a later one to get the window", async || {
        sent_to_another().await >= 4 * MIB
    })
    .await;
}

#[tokio::test]
async fn one_stays_gzipped_upstream_and_its_renewal_still_joins_it() {
    let t = Fixture::new().await;
    let relay = t.relay();
    // The second shrinks a thousandfold, which is past what the proxy would inflate only to inspect.
    let events = [("ADDED", 1, 10), ("ADDED", 2, 1 << 20), ("BOOKMARK", 3, 0)];
    let events = events.map(|(kind, version, padding)| event(kind, version, padding));
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&events.concat()).unwrap();
    encoder.flush().unwrap();
    let gzipped = Bytes::copy_from_slice(encoder.get_ref());
    relay.intercept(move |call, upstream| {
        let gzipped = gzipped.clone();
        async move {
            if !call.is_watch() {
                return upstream.forward(call).await;
            }
            assert_eq!(call.headers["accept-encoding"], "gzip");
            let frames = stream::iter([Ok(Frame::data(gzipped))]).chain(stream::pending());
            let mut reply = respond(200, "application/json", "");
            let headers = reply.headers_mut();
            headers.insert("content-encoding", "gzip".parse().unwrap());
            Ok(reply.map(|_| StreamBody::new(frames).boxed_unsync()))
        }
    });
    for flags in [&[][..], &["--calm"]] {
        let proxy = t.proxy_via(&relay.url(), flags).await;
        let send = async |query: &str| {
            let call = watch(&t, query).query("timeoutSeconds=2");
            proxy.send(&call.header("accept-encoding", "gzip")).await
        };
        let first = send(STREAMING).await;
        assert_eq!(first.header("content-encoding"), None);
        assert!(first.body == events.concat());
        assert!(send("resourceVersion=3").await.local().body.is_empty());
    }
}
