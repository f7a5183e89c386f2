//! Whatever ends a stream reaches the client, and nothing joins it afterwards.

use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::server::respond;
use testbed::{Crd, Signal, TcpRelay};

use super::*;

#[tokio::test]
async fn a_version_that_is_too_old_gets_its_410_every_time() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let call = watch(&t, "1", LONG);
    // A kind's cache holds nothing from before its CRD.
    let crd = Crd::namespaced().install(&t.admin).await;
    let call = Call::get(
        &call
            .target
            .replace(call.path(), &crd.collection(&t.namespace)),
    );
    let is_cached = async || t.admin.stream(&call).await.status == 200;
    eventually("the kind's cache to start", is_cached).await;
    for _ in 0..2 {
        let events = Events::open(&proxy.client, &call)
            .await
            .forwarded()
            .rest()
            .await;
        let [error] = &events[..] else {
            panic!("{events:?}")
        };
        let error: Value = serde_json::from_slice(error).unwrap();
        assert_eq!(
            (&error["type"], &error["object"]["code"]),
            (&"ERROR".into(), &410.into())
        );
    }
    assert_eq!(upstream(&t).len(), 2);
}

#[tokio::test]
async fn a_cut_ends_a_joined_watch_and_its_renewal_is_forwarded() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let version = park_a_stream(&t, &proxy).await;
    let call = watch(&t, &version, LONG);
    let joined = Events::open(&proxy.client, &call).await.joined();

    link.cut();
    assert!(joined.rest().await.is_empty());
    let missed = edits(&t, 2..=3).await;
    Events::open(&proxy.client, &call)
        .await
        .forwarded()
        .expect(&missed)
        .await;
    assert_eq!(upstream(&t).len(), 2);
}

#[tokio::test]
async fn max_age_bounds_a_stream_and_cuts_no_watch_short() {
    const MAX_AGE: Duration = Duration::from_secs(4);
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-age", "4s"]).await;
    let version = edit(&t, 0).await;
    let call = watch(&t, &version, 1);
    let first = Events::open(&proxy.client, &call).await.forwarded();
    let opened = Instant::now();
    first.rest().await;
    loop {
        let sent = Instant::now();
        let events = Events::open(&proxy.client, &call).await;
        if !events.is_joined() {
            break;
        }
        assert!(sent + Duration::from_secs(1) < opened + MAX_AGE);
        events.rest().await;
        assert!(sent.elapsed() >= Duration::from_secs(1));
    }
    let longer = watch(&t, &version, 4);
    Events::open(&proxy.client, &longer).await.forwarded();
    let sent: Vec<_> = upstream(&t).into_iter().map(|record| record.uri).collect();
    let stream = watch(&t, &version, 5).target;
    assert_eq!(sent, [stream.clone(), stream, longer.target]);
}

#[tokio::test]
async fn a_failed_health_check_ends_a_joined_watch() {
    let t = Fixture::new().await;
    let relay = t.relay();
    relay.intercept(async |call, upstream| match call.path() {
        "/healthz" => Ok(respond(500, "text/plain", "[-]etcd failed")),
        _ => upstream.forward(call).await,
    });
    let proxy = t
        .proxy_via(&relay.url(), &["--health-interval", "100ms"])
        .await;
    let version = park_a_stream(&t, &proxy).await;
    // A stream that has had an event within the interval needs no check.
    tokio::time::sleep(Duration::from_millis(100)).await;
    let (call, sent) = (watch(&t, &version, LONG), Instant::now());

    assert!(
        Events::open(&proxy.client, &call)
            .await
            .joined()
            .rest()
            .await
            .is_empty()
    );
    // After a shorter watch, fabric8 would list everything again.
    assert!(sent.elapsed() > Duration::from_secs(2));
    wait_for_open_upstream(&t, 0).await;
    Events::open(&proxy.client, &call).await.forwarded();
}

#[tokio::test]
async fn shutdown_ends_streams_with_and_without_a_reader() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--drain-timeout", "1h"]).await;
    let version = park_a_stream(&t, &proxy).await;
    let selecting = watch(&t, &version, LONG).query("labelSelector=app");
    let running = Events::open(&proxy.client, &selecting).await;

    proxy.process.signal(Signal::SIGTERM);
    assert!(running.rest().await.is_empty());
    assert!(proxy.process.wait().await.status.success());
}
