//! Renewals that one upstream watch serves.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::join_all, stream};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use serde_json::json;
use testbed::wire::{JSON, PROTOBUF, PROTOBUF_METADATA};
use testbed::{Protocol, Relay};

use super::*;

const PROTOCOLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

async fn renew_as_client_go_does(protocol: Protocol, accept: &str) {
    const RENEWALS: usize = 3;
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let client = proxy.client.with_protocol(protocol);
    let mut versions = vec![edit(&t, 0).await];
    let direct = watch(&t, &versions[0], LONG).accept(accept);
    let mut direct = Events::open(&t.admin, &direct).await;
    let (mut received, mut watches) = (Vec::new(), 0);
    while watches <= RENEWALS || received.len() + 1 < versions.len() {
        let call = watch(&t, &versions[received.len()], 1).query("timeout=1s");
        let sent = Instant::now();
        let events = Events::open(&client, &call.accept(accept).accept_gzip()).await;
        assert_eq!(events.is_joined(), watches > 0);
        for name in ["content-type", "content-encoding", "cache-control"] {
            let [ours, theirs] = [&events, &direct].map(|it| it.stream.headers.get(name));
            assert_eq!(ours, theirs, "{name}");
        }
        watches += 1;
        // One change comes during the watch, and one between two.
        if watches <= RENEWALS {
            versions.push(edit(&t, versions.len() as u32).await);
        }
        received.extend(events.rest().await);
        assert!(sent.elapsed() >= Duration::from_secs(1));
        if watches <= RENEWALS {
            versions.push(edit(&t, versions.len() as u32).await);
        }
    }
    assert_eq!(received, direct.take(2 * RENEWALS).await);
    assert_eq!(upstream(&t).len(), 1);
    assert_eq!(proxy.metrics().await.saved(), watches - 1);
}

#[tokio::test]
async fn one_upstream_watch_serves_many_renewals_byte_for_byte() {
    let forms = PROTOCOLS
        .into_iter()
        .flat_map(|it| [(it, JSON), (it, PROTOBUF)]);
    let forms = forms.chain([(Protocol::Http2, PROTOBUF_METADATA)]);
    join_all(forms.map(|(protocol, accept)| renew_as_client_go_does(protocol, accept))).await;
}

#[tokio::test]
async fn a_client_that_names_no_timeout_and_hangs_up_misses_nothing() {
    for (protocol, above) in PROTOCOLS.into_iter().zip(PROTOCOLS.into_iter().rev()) {
        let t = Fixture::new().await;
        let relay = Relay::start(&t.plane, &[above]);
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        let client = proxy.client.with_protocol(protocol);
        let mut version = edit(&t, 0).await;
        for round in 0..4 {
            let mut versions = edits(&t, 3 * round + 1..=3 * round + 2).await;
            let call = Call::get(&t.collection("v1", "configmaps"))
                .query(&format!("resourceVersion={version}&watch=1"));
            let mut events = Events::open(&client, &call).await;
            version = edit(&t, 3 * round + 3).await;
            versions.push(version.clone());
            events.expect(&versions).await;
            events.hang_up(&client).await;
        }
        assert_eq!(upstream(&t).len(), 1);
    }
}

#[tokio::test]
async fn an_older_resume_gets_the_events_again_while_they_are_held() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let client = &proxy.client;
    let versions = edits(&t, 0..=5).await;
    let resume = async |from: usize| {
        let mut events = Events::open(client, &watch(&t, &versions[from], LONG)).await;
        events.expect(&versions[from + 1..]).await;
        events.hang_up(client).await;
        upstream(&t).len()
    };
    assert_eq!(resume(1).await, 1);
    assert_eq!(resume(1).await, 1);
    assert_eq!(resume(3).await, 1);
    // The stream began after this version.
    assert_eq!(resume(0).await, 2);
}

#[tokio::test]
async fn a_resume_from_before_more_than_is_held_is_forwarded() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let client = &proxy.client;
    let start = edit(&t, 0).await;
    let mut events = Events::open(client, &watch(&t, &start, LONG)).await;
    let large = t.apply_config_map("large", &"x".repeat(200_000));
    let versions = [
        t.admin.send(&large).await.resource_version(),
        edit(&t, 1).await,
    ];
    events.expect(&versions).await;
    events.hang_up(client).await;

    let mut behind = Events::open(client, &watch(&t, &start, LONG))
        .await
        .forwarded();
    behind.expect(&versions).await;
    let mut after = Events::open(client, &watch(&t, &versions[0], LONG))
        .await
        .joined();
    after.expect(&versions[1..]).await;
    assert_eq!(upstream(&t).len(), 2);
}

#[tokio::test]
async fn a_watch_that_begins_with_every_object_starts_a_stream_and_joins_none() {
    for version in ["", "0"] {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[]).await;
        let client = &proxy.client;
        let added = [park_a_stream(&t, &proxy).await];
        let mut events = Events::open(client, &watch(&t, version, LONG))
            .await
            .forwarded();
        let mut parked = Events::open(client, &watch(&t, &added[0], LONG))
            .await
            .joined();
        events.expect(&added).await;
        let modified = edits(&t, 2..=3).await;
        events.expect(&modified).await;
        events.hang_up(client).await;

        let mut renewal = Events::open(client, &watch(&t, &modified[0], LONG))
            .await
            .joined();
        renewal.expect(&modified[1..]).await;
        parked.expect(&modified).await;
        assert_eq!(upstream(&t).len(), 2);
    }
}

#[tokio::test]
async fn a_change_that_only_a_parked_stream_has_seen_takes_a_proof_away() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = t.apply_config_map("a", "ours");
    let version = proxy.until_local(&apply).await.resource_version();
    relay.hold_own_watches();
    let events = Events::open(&proxy.client, &watch(&t, &version, LONG)).await;
    events.hang_up(&proxy.client).await;

    let drift = edits(&t, 1..=1).await;
    proxy.until_forwarded(&apply).await;
    let mut events = Events::open(&proxy.client, &watch(&t, &version, LONG))
        .await
        .joined();
    events.expect(&drift).await;
}

/// The tests' etcd cannot serve a streaming list, so the relay puts its start before a real watch.
#[tokio::test]
async fn the_plain_renewals_of_a_streaming_list_join_it() {
    const STREAMING: &str = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&";
    let t = Fixture::new().await;
    let listed = edit(&t, 0).await;
    let added = json!({"type": "ADDED", "object": t.admin.get(&t.config_map_path("a")).await});
    let end = json!({"type": "BOOKMARK", "object": {"metadata": {
        "resourceVersion": listed,
        "annotations": {"k8s.io/initial-events-end": "true"},
    }}});
    let (relay, start) = (t.relay(), Bytes::from(format!("{added}\n{end}\n")));
    relay.intercept(move |mut call, upstream| {
        let start = call
            .target
            .contains(STREAMING)
            .then(|| Ok(Frame::data(start.clone())));
        call.target = call.target.replace(STREAMING, "");
        async move {
            let reply = upstream.forward(call).await?;
            let whole = |rest| stream::iter(start).chain(BodyStream::new(rest));
            Ok(reply.map(|rest| StreamBody::new(whole(rest)).boxed_unsync()))
        }
    });
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let client = proxy.client.with_protocol(Protocol::Http2);
    let plain = watch(&t, &listed, LONG).query("allowWatchBookmarks=true");
    let streaming = Call::get(&plain.target.replace('?', &format!("?{STREAMING}")));

    for _ in 0..2 {
        let mut events = Events::open(&client, &streaming).await.forwarded();
        events.expect(&[listed.clone(), listed.clone()]).await;
        events.hang_up(&client).await;
    }
    let missed = edits(&t, 1..=2).await;
    Events::open(&client, &plain)
        .await
        .joined()
        .expect(&missed)
        .await;
    assert_eq!(upstream(&t).len(), 2);
}
