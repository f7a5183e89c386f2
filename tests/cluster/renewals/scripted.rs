//! What the apiserver can't be made to send at a chosen moment, from a relay that stands in for it.

use std::time::Duration;

use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use testbed::server::respond;
use testbed::wire::{JSON, gzip};
use testbed::{Relay, within};
use tokio::sync::mpsc;

use super::*;

const ERROR: &str = "{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410}}\n";

struct Script {
    t: Fixture,
    proxy: Proxy,
    watches: mpsc::UnboundedReceiver<Feed>,
    _relay: Relay,
}

/// The body of one upstream watch. Dropping it ends that.
struct Feed {
    call: Call,
    sender: mpsc::Sender<Bytes>,
}

impl Script {
    /// Health checks fail. A watch with the header `x-coding` gets that content coding.
    async fn new(flags: &[&str]) -> Self {
        let t = Fixture::new().await;
        let (relay, (opened, watches)) = (t.relay(), mpsc::unbounded_channel());
        relay.intercept(move |call, _| {
            let mut reply = respond(500, JSON, "");
            if call.is_watch() {
                let (sender, mut receiver) = mpsc::channel(1);
                let pieces = stream::poll_fn(move |cx| {
                    receiver
                        .poll_recv(cx)
                        .map(|piece| Some(Ok(Frame::data(piece?))))
                });
                reply = respond(200, JSON, "").map(|_| StreamBody::new(pieces).boxed_unsync());
                if let Some(coding) = call.headers.get("x-coding") {
                    reply
                        .headers_mut()
                        .insert("content-encoding", coding.clone());
                }
                opened.send(Feed { call, sender }).unwrap();
            }
            async { Ok(reply) }
        });
        let proxy = t.proxy_via(&relay.url(), flags).await;
        Self {
            t,
            proxy,
            watches,
            _relay: relay,
        }
    }

    fn watch(&self, version: u32, seconds: u32) -> Call {
        watch(&self.t, &version.to_string(), seconds)
    }

    async fn forward(&mut self, call: &Call) -> (Events, Feed) {
        let events = Events::open(&self.proxy.client, call).await.forwarded();
        (events, self.watches.try_recv().expect("an upstream watch"))
    }

    async fn join(&self, call: &Call) -> Events {
        let events = Events::open(&self.proxy.client, call).await.joined();
        assert!(self.watches.is_empty());
        events
    }
}

impl Feed {
    async fn send(&self, bytes: impl AsRef<[u8]>) {
        let sent = self.sender.send(Bytes::copy_from_slice(bytes.as_ref()));
        within("the proxy to read", sent)
            .await
            .expect("an open watch");
    }

    async fn wait_for_close(&self) {
        within("the proxy to close the stream", self.sender.closed()).await;
    }
}

fn event(kind: &str, version: u32, padding: usize) -> String {
    let metadata = json!({"name": "a", "resourceVersion": version.to_string()});
    let object = json!({"metadata": metadata, "data": {"key": "x".repeat(padding)}});
    format!("{}\n", json!({"type": kind, "object": object}))
}

fn modified(version: u32) -> String {
    event("MODIFIED", version, 0)
}

#[tokio::test]
async fn a_timeout_within_an_event_waits_for_its_end_and_leaves_the_next_whole() {
    let mut script = Script::new(&[]).await;
    let (mut events, feed) = script.forward(&script.watch(1, 1)).await;
    let all = modified(2) + &modified(3) + &modified(4);
    let [first, second] = [1, 2].map(|whole| whole * modified(2).len() + 20);
    feed.send(&all[..first]).await;
    // On a busy machine a watch can end before that arrives.
    while events.next().await.is_none() {
        events = script.join(&script.watch(1, 1)).await;
    }
    tokio::time::sleep(Duration::from_millis(1200)).await;
    feed.send(&all[first..second]).await;
    assert_eq!(events.rest().await, [modified(3)]);

    let mut renewal = script.join(&script.watch(3, LONG)).await;
    feed.send(&all[second..]).await;
    assert_eq!(renewal.take(1).await, [modified(4)]);
}

#[tokio::test]
async fn a_bookmark_is_asked_for_only_by_the_client_and_is_a_place_to_resume() {
    let mut script = Script::new(&[]).await;
    let (_plain, feed) = script.forward(&script.watch(1, LONG)).await;
    assert!(!feed.call.target.contains("Bookmarks"));

    let asking = |script: &Script, from| script.watch(from, LONG).query("allowWatchBookmarks=true");
    let (mut events, feed) = script.forward(&asking(&script, 1)).await;
    assert!(feed.call.target.contains("allowWatchBookmarks=true"));
    let sent = [modified(2), event("BOOKMARK", 7, 0), modified(9)];
    feed.send(sent.concat()).await;
    assert_eq!(events.take(3).await, sent);
    events.hang_up(&script.proxy.client).await;

    script.forward(&script.watch(7, LONG)).await;
    for (from, missed) in [(2, &sent[1..]), (7, &sent[2..])] {
        let mut events = script.join(&asking(&script, from)).await;
        assert_eq!(events.take(missed.len()).await, missed);
        events.hang_up(&script.proxy.client).await;
    }
}

#[tokio::test]
async fn an_error_and_an_early_end_reach_a_joined_watch() {
    let mut script = Script::new(&[]).await;
    let call = script.watch(1, LONG);
    for last in [ERROR.to_owned(), modified(2)] {
        let (events, feed) = script.forward(&call).await;
        events.hang_up(&script.proxy.client).await;
        let joined = script.join(&call).await;
        feed.send(&last).await;
        drop(feed);
        assert_eq!(joined.rest().await, [last]);
    }
    script.forward(&call).await;
}

#[tokio::test]
async fn a_stream_without_a_reader_keeps_being_read() {
    const EVENTS: u32 = 40;
    let mut script = Script::new(&[]).await;
    let (events, feed) = script.forward(&script.watch(1, LONG)).await;
    events.hang_up(&script.proxy.client).await;
    // Several times what the windows and buffers on the way can take.
    for version in 2..EVENTS {
        feed.send(event("MODIFIED", version, 100_000)).await;
    }
    assert!(!feed.sender.is_closed());
}

#[tokio::test]
async fn a_stream_that_stalls_within_an_event_is_still_closed() {
    let mut script = Script::new(&["--health-interval", "1s"]).await;
    let (mut events, feed) = script.forward(&script.watch(1, LONG)).await;
    feed.send(modified(2) + "{\"type\":").await;
    events.take(1).await;
    events.hang_up(&script.proxy.client).await;
    let joined = script.join(&script.watch(2, LONG)).await;
    joined.hang_up(&script.proxy.client).await;
    feed.wait_for_close().await;
}

#[tokio::test]
async fn a_stream_that_comes_compressed_unasked_ends_on_time_and_is_never_joined() {
    let mut script = Script::new(&[]).await;
    let call = |seconds| script.watch(1, seconds).header("x-coding", "gzip");
    let (short, long) = (call(1), call(LONG));
    let (mut events, feed) = script.forward(&short).await;
    feed.send(gzip(modified(2).as_bytes())).await;
    events.stream.wait_for_end().await;
    feed.wait_for_close().await;

    let (events, feed) = script.forward(&long).await;
    events.hang_up(&script.proxy.client).await;
    script.forward(&long).await;
    feed.wait_for_close().await;
}
