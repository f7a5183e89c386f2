//! What stays in memory. Peaks are the kernel's high-water mark of the whole process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::{StreamExt, stream};
use serde_json::json;
use testbed::server::{Server, read_call, respond};
use testbed::{
    Authority, Call, Crd, Fixture, Kubeconfig, Protocol, Proxy, ProxyBuilder, eventually,
};

use crate::faults::support::{MIB, apply_widget, drift, forwards_for, send_later, stored_value};

/// Counts the forwards that a stalled machine can cause for an object whose proof is still kept.
async fn forwards_for_timing(proxy: &Proxy) -> usize {
    let mut count = 0;
    for reason in ["unusual_pause", "lagging", "no_watch"] {
        count += forwards_for(proxy, reason).await;
    }
    count
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn the_store_evicts_the_least_recently_used_and_that_only_causes_forwards() {
    const OBJECTS: usize = 30;
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-memory", "256KiB"]).await;
    // Random text, so that no store could hold it in less.
    let value: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(32 * 1024)
        .collect();
    let apply = |name: usize| t.apply_config_map(&name.to_string(), &value);
    let busy = t.apply_config_map("busy", &value);
    proxy.until_local(&busy).await;
    for name in 0..OBJECTS {
        proxy.until_local(&apply(name)).await;
        let before = forwards_for_timing(&proxy).await;
        let is_local = proxy.send(&busy).await.is_local();
        if !is_local && forwards_for_timing(&proxy).await == before {
            proxy.print_reasons().await;
            panic!("the busy object lost its proof after object {name}");
        }
    }

    drift(&t, "0").await;
    let mut is_local = Vec::new();
    for name in (0..OBJECTS).rev() {
        let reply = proxy.send(&apply(name)).await;
        assert_eq!(reply.ok()["data"]["key"], value);
        is_local.push(reply.is_local());
    }
    let kept = is_local.iter().take_while(|is_local| **is_local).count();
    assert!((1..256 / 32).contains(&kept), "{is_local:?}");
    assert!(!is_local[kept..].contains(&true), "{is_local:?}");
    assert_eq!(stored_value(&t, "0").await, value);
    proxy.until_local(&apply(0)).await;
}

#[tokio::test]
async fn an_object_larger_than_the_store_is_forwarded_and_evicts_nothing() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--max-memory", "64KiB"]).await;
    let small = t.apply_config_map("small", "1");
    proxy.until_local(&small).await;
    let value: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(100_000)
        .collect();
    t.assert_always_forwarded(&proxy, &t.apply_config_map("large", &value))
        .await;
    proxy.send(&small).await.local();
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn a_list_of_120_mb_is_inspected_in_under_48_mib() {
    const OBJECTS: usize = 120;
    let t = Fixture::new().await;
    // With a status subresource, the proxy's own watch gets whole objects too.
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let collection = crd.collection(&t.namespace);
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    // These two come last in the list.
    let [steady, drifting] = ["y", "z"].map(|name| apply_widget(&t, &crd, name));
    let drift = Call::merge_patch(drifting.path(), &json!({"spec": {"size": 2}}));
    proxy.until_local(&steady).await;
    proxy.until_local(&drifting).await;

    let text = "x".repeat(1_000_000);
    let creates = stream::iter(0..OBJECTS).map(async |name| {
        let widget = crd.object(&name.to_string(), json!({"spec": {"text": "TEXT"}}));
        let body = widget.to_string().replace("TEXT", &text);
        let create = Call::post(&collection, &widget).body("application/json", body);
        assert_eq!(t.admin.send(&create).await.status, 201);
    });
    creates.buffered(2).count().await;
    // The proxy's watch has delivered all of them once it shows a later change.
    t.admin.send(&drift).await.ok();
    proxy.until_forwarded(&drifting).await;
    proxy.until_local(&drifting).await;
    proxy.until_local(&steady).await;

    // From here on, only the list can tell the proxy of a change.
    relay.hold_own_watches();
    t.admin.send(&drift).await.ok();
    proxy.send(&drifting).await.local();
    let mut list = proxy.client.stream(&Call::get(&collection)).await;
    let mut length = 0;
    while let Some(chunk) = list.chunk().await {
        length += chunk.len();
    }
    assert!(length > OBJECTS * 1_000_000, "{length}");
    assert_eq!(
        proxy.send(&drifting).await.forwarded().ok()["spec"]["size"],
        1
    );
    // Had it given up on the list, it would have dropped this proof as well.
    proxy.send(&steady).await.local();

    let peak = proxy.peak_memory();
    println!("the proxy peaked at {} KiB", peak / 1024);
    assert!(peak < 48 * MIB, "{peak}");
}

#[tokio::test]
async fn large_writes_to_a_stalled_upstream_do_not_pile_up_in_memory() {
    const WRITES: usize = 60;
    const LENGTH: usize = 2 * MIB;
    let ca = Authority::new("stand-in");
    let arrived = Arc::new(AtomicUsize::new(0));
    let (reading, may_read) = tokio::sync::watch::channel(false);
    let count = arrived.clone();
    let server = Server::start(&ca.loopback_cert(), &[Protocol::Http2], move |request| {
        count.fetch_add(1, Relaxed);
        let mut may_read = may_read.clone();
        async move {
            may_read.wait_for(|may| *may).await?;
            let length = read_call(request).await?.body.len();
            Ok(respond(200, "application/json", length.to_string()))
        }
    });
    let upstream = Kubeconfig::new(&server.url(), &ca.cert(), "token");
    // On a loaded machine, so many handshakes at once can outlast the default.
    let builder = ProxyBuilder::new(&upstream).flags(&["--header-timeout", "5m"]);
    let proxy = builder.start().await;
    let at_rest = proxy.peak_memory();
    let path = "/api/v1/namespaces/a/configmaps/a";
    let write = Call::put(path, &json!({"data": {"key": "x".repeat(LENGTH)}}));

    let replies: Vec<_> = (0..WRITES).map(|_| send_later(&proxy, &write)).collect();
    eventually("every write to start", async || {
        arrived.load(Relaxed) == WRITES
    })
    .await;
    reading.send_replace(true);
    for reply in replies {
        assert_eq!(reply.await.unwrap().unwrap().ok(), write.body.len());
    }
    // The budget for bodies, and five buffers of 128 KiB for each: under half of what was sent.
    let growth = proxy.peak_memory() - at_rest;
    assert!(growth < 16 * MIB + WRITES * 640 * 1024, "{growth}");
}
