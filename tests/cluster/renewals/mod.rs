//! Watch renewals, and watches over WebSocket.

mod coalescing;
mod endings;
mod joining;
mod modes;
mod scripted;
mod socket;
mod strangers;
mod websockets;

use std::ops::RangeInclusive;

use bytes::Bytes;
use testbed::{Call, Client, Fixture, Proxy, Record, Stream, eventually};

/// Longer than any test, and well within the default `--max-age`.
const LONG: u32 = 600;

/// A watch of the test's ConfigMaps.
fn watch(t: &Fixture, version: &str, seconds: u32) -> Call {
    Call::get(&t.collection("v1", "configmaps")).query(&format!(
        "watch=true&resourceVersion={version}&timeoutSeconds={seconds}"
    ))
}

/// Somebody else writes the ConfigMap `a`. Gives its new version.
async fn edit(t: &Fixture, value: u32) -> String {
    let apply = t.apply_config_map("a", &format!("value-{value}"));
    t.admin.send(&apply).await.resource_version()
}

async fn edits(t: &Fixture, values: RangeInclusive<u32>) -> Vec<String> {
    let mut versions = Vec::new();
    for value in values {
        versions.push(edit(t, value).await);
    }
    versions
}

/// The operator's watches that have reached the apiserver.
fn upstream(t: &Fixture) -> Vec<Record> {
    let mut records = t.forwarded();
    records.retain(|record| record.verb == "watch");
    records
}

async fn wait_for_open_upstream(t: &Fixture, count: usize) {
    eventually(&format!("{count} open upstream watches"), async || {
        let open = t.plane.audit.open_watches(&t.user.name);
        open.iter().filter(|record| !record.is_own()).count() == count
    })
    .await;
}

/// Reads a watch in JSON or protobuf as whole events.
struct Events {
    stream: Stream,
    unread: Vec<u8>,
}

impl Events {
    async fn open(client: &Client, call: &Call) -> Self {
        let stream = client.stream(call).await;
        assert_eq!(stream.status, 200, "{}", call.target);
        let unread = Vec::new();
        Self { stream, unread }
    }

    #[track_caller]
    fn joined(self) -> Self {
        assert!(self.is_joined(), "the watch was forwarded");
        self
    }

    #[track_caller]
    fn forwarded(self) -> Self {
        assert!(!self.is_joined(), "the watch joined a stream");
        self
    }

    fn is_joined(&self) -> bool {
        self.stream.headers.contains_key("x-kube-hush")
    }

    /// `None` at the watch's end, which must not be within an event.
    async fn next(&mut self) -> Option<Bytes> {
        let is_json = self.stream.headers["content-type"] == "application/json";
        loop {
            let length = match is_json {
                true => memchr::memchr(b'\n', &self.unread).map(|end| end + 1),
                false => (self.unread.first_chunk()).map(|it| 4 + u32::from_be_bytes(*it) as usize),
            };
            if let Some(length) = length.filter(|length| *length <= self.unread.len()) {
                return Some(self.unread.drain(..length).collect());
            }
            let Some(chunk) = self.stream.chunk().await else {
                assert!(self.unread.is_empty(), "the watch ended within an event");
                return None;
            };
            self.unread.extend(chunk);
        }
    }

    async fn take(&mut self, count: usize) -> Vec<Bytes> {
        let mut events = Vec::new();
        while events.len() < count {
            events.push(self.next().await.expect("the watch ended early"));
        }
        events
    }

    async fn rest(mut self) -> Vec<Bytes> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }

    /// The next events of a JSON watch must have exactly these versions.
    async fn expect(&mut self, versions: &[String]) {
        let events = self.take(versions.len()).await;
        assert_eq!(versions_of(&events), versions);
    }

    /// Returns once the proxy has noticed.
    async fn hang_up(self, client: &Client) {
        drop(self);
        let sync = Call::get("/version");
        // On HTTP/2 the first request can overtake the reset, and the second cannot.
        for _ in 0..2 {
            client.send(&sync).await;
        }
    }
}

fn versions_of(events: &[Bytes]) -> Vec<String> {
    let version = |event: &Bytes| {
        let event: serde_json::Value = serde_json::from_slice(event).unwrap();
        let version = event["object"]["metadata"]["resourceVersion"].as_str();
        version.expect("an event with a version").to_owned()
    };
    events.iter().map(version).collect()
}

/// Leaves a stream without a reader. Gives the version that it has reached.
async fn park_a_stream(t: &Fixture, proxy: &Proxy) -> String {
    let start = edit(t, 0).await;
    let mut events = Events::open(&proxy.client, &watch(t, &start, LONG)).await;
    let mut versions = edits(t, 1..=1).await;
    events.expect(&versions).await;
    events.hang_up(&proxy.client).await;
    versions.remove(0)
}
