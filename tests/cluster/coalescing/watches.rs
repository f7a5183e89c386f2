use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::{fixture::object, server::respond, *};

use super::absorbed;

/// No test outlasts this window, so only a flush lets a held event out.
const HOLDING: &[&str] = &["--coalesce", "configmaps=1h"];

/// Makes the ConfigMap `a`, and watches it from then on.
async fn watch(t: &Fixture, client: &Client) -> Stream {
    let created = t.admin.send(&t.apply_config_map("a", "value-0")).await;
    client
        .watch_from(
            &t.collection("v1", "configmaps"),
            &created.resource_version(),
        )
        .await
}

async fn edit(t: &Fixture, values: impl Iterator<Item = u32>) {
    for value in values {
        t.admin
            .send(&t.apply_config_map("a", &format!("value-{value}")))
            .await
            .ok();
    }
}

async fn wait_for_absorbed(proxy: &Proxy, events: usize) {
    eventually("events to be absorbed", async || {
        absorbed(proxy).await == events
    })
    .await;
}

async fn next(stream: &mut Stream) -> String {
    let event = stream.event().await.expect("an event");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    format!(
        "{} {}",
        text(&event["type"]),
        text(&event["object"]["data"]["key"])
    )
}

#[tokio::test]
async fn only_the_named_resource_is_thinned_and_none_by_default() {
    let t = Fixture::new().await;
    for flags in [&[][..], &["--coalesce", "secrets=1h,configmaps.apps=1h"]] {
        let proxy = t.proxy(flags).await;
        let mut stream = watch(&t, &proxy.client).await;
        edit(&t, 1..=3).await;
        for value in 1..=3 {
            assert_eq!(next(&mut stream).await, format!("MODIFIED value-{value}"));
        }
        assert_eq!(absorbed(&proxy).await, 0);
    }
}

#[tokio::test]
async fn the_first_change_passes_and_a_deletion_brings_the_last_along() {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let t = Fixture::new().await;
        let proxy = t.proxy(HOLDING).await;
        let client = proxy.client.with_protocol(protocol);
        let mut stream = watch(&t, &client).await;
        edit(&t, 1..=9).await;
        assert_eq!(next(&mut stream).await, "MODIFIED value-1");
        t.admin
            .send(&Call::delete(&t.config_map_path("a")))
            .await
            .ok();
        edit(&t, 10..=10).await;
        for expected in ["MODIFIED value-9", "DELETED value-9", "ADDED value-10"] {
            assert_eq!(next(&mut stream).await, expected);
        }
        let labels = [("resource", "configmaps")];
        assert_eq!(
            proxy
                .metrics()
                .await
                .count("kube_hush_coalesced_events_total", &labels),
            7
        );
    }
}

#[tokio::test]
async fn the_last_state_arrives_when_the_window_ends() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--coalesce", "configmaps=3s"]).await;
    let created = t.admin.send(&t.apply_config_map("a", "value-0")).await;
    edit(&t, 1..=9).await;
    // From an old version, all nine come in one burst.
    let collection = t.collection("v1", "configmaps");
    let started = Instant::now();
    let mut stream = proxy
        .client
        .watch_from(&collection, &created.resource_version())
        .await;
    assert_eq!(next(&mut stream).await, "MODIFIED value-1");
    assert_eq!(next(&mut stream).await, "MODIFIED value-9");
    assert!(started.elapsed() >= Duration::from_secs(3));
    assert_eq!(absorbed(&proxy).await, 7);
}

#[tokio::test]
async fn protobuf_is_thinned_into_the_apiservers_own_frames() {
    async fn frames(stream: &mut Stream, count: usize) -> Vec<Vec<u8>> {
        let (mut bytes, mut frames) = (Vec::new(), Vec::new());
        while frames.len() < count {
            match bytes
                .first_chunk()
                .map(|length| 4 + u32::from_be_bytes(*length) as usize)
            {
                Some(length) if length <= bytes.len() => {
                    frames.push(bytes.drain(..length).collect())
                }
                _ => bytes.extend(stream.chunk().await.expect("more frames")),
            }
        }
        frames
    }
    let t = Fixture::new().await;
    let proxy = t.proxy(HOLDING).await;
    let version = t
        .admin
        .send(&t.apply_config_map("a", "value-0"))
        .await
        .resource_version();
    edit(&t, 1..=5).await;
    t.admin
        .send(&Call::delete(&t.config_map_path("a")))
        .await
        .ok();
    let call = Call::get(&t.collection("v1", "configmaps"))
        .query(&format!("watch=true&resourceVersion={version}"))
        .header("accept", "application/vnd.kubernetes.protobuf");
    let mut all = frames(&mut t.admin.stream(&call).await, 6).await;
    all.drain(1..4);
    assert_eq!(frames(&mut proxy.client.stream(&call).await, 3).await, all);
}

#[tokio::test]
async fn shutdown_and_a_lost_apiserver_let_the_held_event_out() {
    for is_shutdown in [true, false] {
        let t = Fixture::new().await;
        let link = TcpRelay::start(t.plane.address());
        let proxy = t.proxy_via(&link.url(), HOLDING).await;
        let mut stream = watch(&t, &proxy.client).await;
        edit(&t, 1..=3).await;
        wait_for_absorbed(&proxy, 1).await;
        match is_shutdown {
            true => proxy.process.signal(Signal::SIGTERM),
            false => link.cut(),
        }
        assert_eq!(next(&mut stream).await, "MODIFIED value-1");
        assert_eq!(next(&mut stream).await, "MODIFIED value-3");
        assert_eq!(stream.event().await, None);
    }
}

#[tokio::test]
async fn a_full_buffer_lets_its_events_out() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[HOLDING, &["--max-memory=4MiB"]].concat()).await;
    let mut stream = watch(&t, &proxy.client).await;
    let write = async |name: &str, value: String| {
        t.admin
            .send(&t.apply_config_map(name, &value))
            .await
            .resource_version()
    };
    let mut last = String::new();
    for (name, value) in [("b", "0"), ("a", "1"), ("b", "1")] {
        write(name, value.into()).await;
    }
    for name in ["a", "b"] {
        last = write(name, "x".repeat(600_000)).await;
    }
    stream
        .event_where(|event| event["object"]["metadata"]["resourceVersion"] == last)
        .await;
}

#[tokio::test]
async fn a_held_event_already_takes_a_proof_away() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), HOLDING).await;
    let mut stream = watch(&t, &proxy.client).await;
    let apply = t.apply_config_map("a", "ours");
    proxy.until_local(&apply).await;
    assert_eq!(next(&mut stream).await, "MODIFIED ours");
    relay.hold_own_watches();
    edit(&t, 1..=3).await;
    wait_for_absorbed(&proxy, 1).await;
    assert_eq!(
        proxy.send(&apply).await.forwarded().ok()["data"]["key"],
        "ours"
    );
}

#[tokio::test]
async fn a_compressed_or_unreadable_stream_passes_unchanged() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), HOLDING).await;
    let fields = json!({"metadata": {"resourceVersion": "7"}});
    let event = json!({"type": "MODIFIED", "object": object("v1", "ConfigMap", "a", fields)});
    let events = format!("{event}\n").repeat(4);
    let mut compressed = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(events.as_bytes(), Default::default());
    std::io::copy(&mut encoder, &mut compressed).unwrap();
    // A watch with no version begins with a list, which the proxy inflates itself.
    let watch = Call::get(&t.collection("v1", "configmaps")).query("watch=true&resourceVersion=1");
    for (coding, sent, expected) in [
        ("gzip", compressed, None),
        (
            "identity",
            format!("not an event\n{events}{{").into_bytes(),
            None,
        ),
        (
            "identity",
            events.into_bytes(),
            Some(format!("{event}\n").repeat(2).into_bytes()),
        ),
    ] {
        let body = sent.clone();
        relay.intercept(move |_, _| {
            let mut reply = respond(200, "application/json", body.clone());
            reply
                .headers_mut()
                .insert("content-encoding", coding.parse().unwrap());
            async { Ok(reply) }
        });
        let reply = proxy
            .send(&watch.clone().header("accept-encoding", "gzip"))
            .await;
        assert_eq!(reply.body, expected.unwrap_or(sent));
    }
}
